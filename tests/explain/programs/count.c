#include <stdio.h>
#include <string.h>
#include <mpi.h>
#include "harmless.h"

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int n = atoi(argv[1]);
    harmless();
    int count = n * 65536; /* FAULT */
    MPI_Send(argv, count, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
