/* Preloaded into an MPI program, this strikes the rank $VICTIM with $FAULT in its tenth MPI_Allreduce. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Waiting ranks sleep, so that fifty jobs fit on two cores. */
int sched_yield(void) { return usleep(20000); }

static void strike(const char *fault) {
    fclose(fopen("struck", "w"));
    if (!strcmp(fault, "crash")) *(volatile int *)0 = 1;
    if (!strcmp(fault, "deadlock")) PMPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 999, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; !strcmp(fault, "memory") && i < 60; i++, usleep(300000)) {
        char *volatile held = malloc(50 << 20);
        memset(held, 1, 50 << 20);
    }
}

void before_allreduce(void) {
    static int calls;
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (++calls == 10 && rank == atoi(getenv("VICTIM"))) strike(getenv("FAULT"));
    if (calls > 10) usleep(300000);
}

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    before_allreduce();
    return PMPI_Allreduce(in, out, count, type, op, comm);
}
