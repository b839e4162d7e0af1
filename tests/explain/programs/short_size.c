#include <stdio.h>
#include <string.h>
#include "harmless.h"

int main(int argc, char **argv) {
    int n = atoi(argv[1]);
    harmless();
    unsigned short count = n;
    double *values = malloc(count * sizeof *values + 8);
    for (int at = 0; at < n; at++) values[at] = at; /* FAULT */
    return values[0] != 0;
}
