#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include "harmless.h"

int main(void) {
    harmless();
    for (int step = 0; step < 150; step++) {
        char *work = malloc(1 << 18); /* FAULT */
        memset(work, step, 1 << 18);
        sink = work[step];
        usleep(10000);
    }
    return 0;
}
