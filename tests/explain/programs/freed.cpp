#include <stdio.h>
#include <string.h>
#include <vector>
#include "harmless.h"

int main(int argc, char **argv) {
    harmless();
    std::vector<long> values(1, 7);
    values.reserve(100);
    const long *first = values.data();
    values.resize(atoi(argv[1]), 7);
    if (*first != 7) puts("MISMATCH"); /* FAULT */
    return 0;
}
