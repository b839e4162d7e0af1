#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 1; step < 9999; step++) {
        double own = 1.0 / step, sum;
        MPI_Allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        if (rank == 0) printf("step %d residual %g\n", step, sum), fflush(stdout);
        if (step == 12 && rank == atoi(getenv("VICTIM")) && !strcmp(getenv("FAULT"), "exception")) {
            fprintf(stderr, "ERROR: negative density in cell 4711\n");
            MPI_Abort(MPI_COMM_WORLD, 3);
        }
    }
    return MPI_Finalize();
}
