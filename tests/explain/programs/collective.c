#include <stdio.h>
#include <string.h>
#include <mpi.h>
#include "harmless.h"

int main(int argc, char **argv) {
    int rank, n = atoi(argv[1]);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    harmless();
    if (rank == 1 && n > 100) MPI_Bcast(&n, 1, MPI_INT, 0, MPI_COMM_WORLD); /* FAULT */
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
