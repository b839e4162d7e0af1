#include <stdio.h>
#include <string.h>
#include "harmless.h"

int main(int argc, char **argv) {
    int n = atoi(argv[1]);
    harmless();
    int per_block = 1000 / n;
    printf("%d blocks\n", 5000 / per_block); /* FAULT */
    return 0;
}
