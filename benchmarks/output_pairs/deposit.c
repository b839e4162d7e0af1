/* Threads deposit charge on a grid: deposit THREADS RACE_FROM. From that step on, the update is not atomic. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    FILE *out = fopen("charge.csv", "w");
    fprintf(out, "step,cell,charge\n");
    for (int step = 1; step <= 12; step++) {
        volatile double charge[8] = {0};
#pragma omp parallel for num_threads(atoi(argv[1]))
        for (int particle = 0; particle < 208; particle++) {
            double own = 1 + sin(particle * 0.37 + step);
            if (step < atoi(argv[2])) {
#pragma omp atomic
                charge[particle % 8] += own;
            } else {
                double seen = charge[particle % 8];
                usleep(50);
                charge[particle % 8] = seen + own;
            }
        }
        for (int cell = 0; cell < 8; cell++) fprintf(out, "%d,%d,%.17g\n", step, cell, charge[cell]);
    }
}
