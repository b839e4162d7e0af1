#include <stdio.h>
#include <string.h>
#include "harmless.h"

int main(int argc, char **argv) {
    int n = atoi(argv[1]);
    harmless();
    long leaves = 1 << n; /* FAULT */
    if (leaves != 1L << n) puts("MISMATCH");
    return 0;
}
