/* Heat, a tracer and a Lorenz-96 wind on a ring. A global mean feeds back, so the ranks change the round-off.
   stencil FORMAT STEPS EVERY FORCING FAULT FROM; a forcing of 8 is chaotic. A fault needs several ranks. */
#include <hdf5.h>
#include <math.h>
#include <mpi.h>
#include <netcdf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define N 601
#define IS(text, word) (!strcmp(text, word))
static const char *names[] = {"heat", "tracer", "wind"};
static REAL now[3][N], next[3][N];

static void save(const char *format, int step) {
    static int file, ids[4];
    static size_t frame;
    static hid_t h5;
    char name[64];
    double wide[3][N];
    for (int f = 0; f < 3; f++) for (int i = 0; i < N; i++) wide[f][i] = now[f][i];
    if (IS(format, "csv")) {
        sprintf(name, "state_%05d.csv", step);
        FILE *out = fopen(name, "w");
        fprintf(out, "cell,heat,tracer,wind\n");
        for (int i = 0; i < N; i++) fprintf(out, "%d,%.9e,%.9e,%.9e\n", i, wide[0][i], wide[1][i], wide[2][i]);
        fclose(out);
    } else if (IS(format, "h5")) {
        hsize_t length = N;
        if (!step) h5 = H5Fcreate("state.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
        sprintf(name, "step_%d", step);
        hid_t group = H5Gcreate2(h5, name, 0, 0, 0), space = H5Screate_simple(1, &length, NULL);
        for (int f = 0; f < 3; f++) {
            hid_t set = H5Dcreate2(group, names[f], sizeof(REAL) == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE, space, 0, 0, 0);
            H5Dwrite(set, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, 0, wide[f]);
        }
        H5Fflush(h5, H5F_SCOPE_GLOBAL);
    } else {
        if (!step) {
            int axes[2];
            nc_create("state.nc", IS(format, "nc4") ? NC_NETCDF4 : NC_CLOBBER, &file);
            nc_def_dim(file, "time", NC_UNLIMITED, axes);
            nc_def_dim(file, "x", N, axes + 1);
            nc_def_var(file, "step", NC_INT, 1, axes, ids + 3);
            for (int f = 0; f < 3; f++) nc_def_var(file, names[f], sizeof(REAL) == 4 ? NC_FLOAT : NC_DOUBLE, 2, axes, ids + f);
            nc_enddef(file);
        }
        nc_put_var1_int(file, ids[3], &frame, &step);
        for (int f = 0; f < 3; f++) nc_put_vara_double(file, ids[f], (size_t[]){frame, 0}, (size_t[]){1, N}, wide[f]);
        nc_sync(file);
        frame++;
    }
}

int main(int argc, char **argv) {
    int rank, ranks, steps = atoi(argv[2]), every = atoi(argv[3]);
    REAL forcing = atof(argv[4]), *heat = now[0], *tracer = now[1], *wind = now[2];
    MPI_Datatype type = sizeof(REAL) == 4 ? MPI_FLOAT : MPI_DOUBLE;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int first = rank * N / ranks, end = (rank + 1) * N / ranks;
    for (int i = 0; i < N; i++) heat[i] = 2 + sin(0.07 * i), tracer[i] = 1 + 0.5 * cos(0.11 * i), wind[i] = forcing + sin(1.0 * i * i);
    double began = MPI_Wtime();
    if (!rank) printf("running on %d ranks\n", ranks), save(argv[1], 0);
    for (int step = 1; step <= steps; step++) {
        const char *fault = ranks > 1 && step >= atoi(argv[6]) ? argv[5] : "";
        REAL mean = 0;
        for (int i = first; i < end - (IS(fault, "sum") && rank == ranks - 1); i++) mean += heat[i] / N;
        MPI_Allreduce(MPI_IN_PLACE, &mean, 1, type, MPI_SUM, MPI_COMM_WORLD);
        memset(next, 0, sizeof next);
        for (int i = first; i < end; i++) {
            int left = (i + N - 1) % N, right = (i + 1) % N, on_edge = rank && i == first;
            REAL upwind = tracer[left];
            if (on_edge && IS(fault, "halo")) upwind = tracer[i];
            if (on_edge && IS(fault, "narrow")) upwind = (float)upwind;
            if (on_edge && IS(fault, "slight")) upwind *= 1.0005;
            next[0][i] = heat[i] + 0.2 * (heat[left] - 2 * heat[i] + heat[right]) + 0.05 * (mean - heat[i]);
            next[1][i] = tracer[i] - 0.4 * (tracer[i] - upwind);
            next[2][i] = wind[i] + 0.01 * ((wind[right] - wind[(i + N - 2) % N]) * wind[left] - wind[i] + forcing * mean / 2);
            if (IS(fault, "remainder") && i >= N / ranks * ranks) next[0][i] = heat[i];
            if (IS(fault, "gust") && on_edge) next[2][i] = wind[i];
        }
        MPI_Allreduce(next, now, 3 * N, type, MPI_SUM, MPI_COMM_WORLD);
        if (rank || step % every) continue;
        save(argv[1], step);
        printf("step %d mean=%.8g elapsed=%.4f\n", step, mean, MPI_Wtime() - began);
    }
    MPI_Finalize();
}
