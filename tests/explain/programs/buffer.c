#include <stdio.h>
#include <string.h>
#include "harmless.h"

static int fill(int n) {
    char name[64];
    for (int at = 0; at < n; at++) name[at] = 'x'; /* FAULT */
    return name[0] != 'x';
}

int main(int argc, char **argv) {
    harmless();
    return fill(atoi(argv[1]));
}
