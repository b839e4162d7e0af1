#include <stdio.h>
#include <string.h>
#include "harmless.h"

int main(int argc, char **argv) {
    int n = atoi(argv[1]);
    harmless();
    int bytes = n * 4096; /* FAULT */
    char *pages = malloc(bytes);
    pages[0] = 1;
    return pages[0] != 1;
}
