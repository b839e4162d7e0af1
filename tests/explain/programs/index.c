#include <stdio.h>
#include <string.h>
#include "harmless.h"

int main(int argc, char **argv) {
    int n = atoi(argv[1]);
    harmless();
    char *cells = malloc((size_t)n * n + 1);
    int last = n * n; /* FAULT */
    cells[last] = 1;
    return cells[last] != 1;
}
