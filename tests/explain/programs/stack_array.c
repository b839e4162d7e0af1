#include <stdio.h>
#include <string.h>
#include "harmless.h"

static double first(int n) {
    double work[n]; work[0] = n; /* FAULT */
    return work[0];
}

int main(int argc, char **argv) {
    harmless();
    return first(8192 * atoi(argv[1])) < 0;
}
