/* What real programs are full of: a hash that overflows, a shift too far and a read just past a block. */
#include <stdlib.h>

static volatile int sink;

static void harmless(void) {
    int hash = 1 << 30, *block = (int *)calloc(3, sizeof *block);
    for (int round = 0; round < 3; round++) hash = hash * 31 + round;
    sink = hash << (sink & 0) << 4;
    sink = block[3];
    free(block);
}
