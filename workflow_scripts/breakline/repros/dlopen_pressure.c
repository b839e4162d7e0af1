// Size a loop from a module that may fail to load, while address space is short.
// A CPU analogue of https://github.com/shankar1729/jdftx/issues/353, with the sizes of its CUDA twin.
//
// Build it twice: with `-DMODULE -shared -fPIC` for the module, and with `-ldl` for the program.
// Usage: dlopen_pressure MODULE FREE_MIB POOL_MIB checked|unchecked LAZY|EAGER SECONDS
//
// The pool's size comes from the environment: MEMPOOL_MIB. POOL_MIB says what should arrive there.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define MIB (1UL << 20)
#define BUFFER_BYTES (4 * MIB)
#define ELEMENTS ((int)(BUFFER_BYTES / sizeof(unsigned)))

struct kernel {
    int block_size;
    void (*fill_block)(unsigned *buffer, int block, unsigned step);
};

static unsigned value_at(int i, unsigned step) { return i * 2654435761u + step; }

#ifdef MODULE

#define BLOCK_SIZE 1024

unsigned table[64 * MIB / sizeof(unsigned)];  // Loading the module takes this much address space.

static void fill_block(unsigned *buffer, int block, unsigned step) {
    for (int i = block * BLOCK_SIZE; i < (block + 1) * BLOCK_SIZE; i++) buffer[i] = value_at(i, step);
}

const struct kernel fill = {BLOCK_SIZE, fill_block};

#else

static void skip(const char *reason) {
    printf("SKIPPED: %s\n", reason);
    exit(77);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

// Like cudaFuncGetAttributes: loads the module on first use, and leaves `kernel` alone if it cannot.
static int query_kernel(struct kernel *kernel, const char *path) {
    void *module = dlopen(path, RTLD_NOW);
    const struct kernel *found = module ? dlsym(module, "fill") : NULL;
    if (!found) return 1;
    *kernel = *found;
    return 0;
}

static void leave_free(size_t bytes) {
    size_t pages = 0;
    FILE *usage = fopen("/proc/self/statm", "r");
    if (!usage || fscanf(usage, "%zu", &pages) != 1) skip("cannot read /proc/self/statm");
    fclose(usage);
    size_t total = pages * sysconf(_SC_PAGESIZE) + bytes;
    if (setrlimit(RLIMIT_AS, &(struct rlimit){total, total}) != 0) skip("cannot limit the address space");
}

static unsigned *allocate(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED) return memory;
    perror("mmap failed");
    exit(1);
}

static void verify(const unsigned *buffer, unsigned step) {
    for (int i = 0; i < ELEMENTS; i++) {
        if (buffer[i] == value_at(i, step)) continue;
        printf("MISMATCH: element %d is wrong at step %u\n", i, step);
        exit(1);
    }
}

static void run_steps(const char *module, unsigned *pool, int checked, double seconds) {
    const double start = now();
    unsigned step = 0;
    for (int last = 0; !last;) {
        step++;
        unsigned *buffer = pool ? pool : allocate(BUFFER_BYTES);
        struct kernel kernel = {0};
        int status = query_kernel(&kernel, module);
        if (status) printf("query_status=%d\n", status);
        if (status && checked) {
            printf("dlopen failed: %s\n", dlerror());
            exit(1);
        }
        // Volatile, or the compiler may replace a division that it knows to be by zero with another trap.
        volatile int block_size = kernel.block_size;
        int blocks = (ELEMENTS + block_size - 1) / block_size;
        for (int block = 0; block < blocks; block++) kernel.fill_block(buffer, block, step);
        last = now() - start >= seconds;
        if (step == 1 || last) verify(buffer, step);
        if (!pool) munmap(buffer, BUFFER_BYTES);
    }
    printf("rate=%.1f\n", step / (now() - start));
}

static int is_either(const char *word, const char *one, const char *other) {
    return !strcmp(word, one) || !strcmp(word, other);
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc != 7 || !is_either(argv[4], "checked", "unchecked") || !is_either(argv[5], "LAZY", "EAGER")) {
        fprintf(stderr, "usage: %s MODULE FREE_MIB POOL_MIB checked|unchecked LAZY|EAGER SECONDS\n", argv[0]);
        return 2;
    }
    const char *variable = getenv("MEMPOOL_MIB");
    const size_t pool_mib = variable ? atol(variable) : 0;
    printf("pool_seen=%zu\nloading_seen=%s\n", pool_mib, argv[5]);
    if (pool_mib != strtoul(argv[3], NULL, 10)) skip("MEMPOOL_MIB did not reach the process as set");
    if (pool_mib && pool_mib * MIB < BUFFER_BYTES) skip("the pool is smaller than one buffer");

    // A module that cannot load at all would divide by zero too, but with any amount of free memory.
    void *module = dlopen(argv[1], RTLD_NOW);
    if (!module || !dlsym(module, "fill")) skip(dlerror());
    if (!strcmp(argv[5], "LAZY")) dlclose(module);

    leave_free(atol(argv[2]) * MIB);
    run_steps(argv[1], pool_mib ? allocate(pool_mib * MIB) : NULL, !strcmp(argv[4], "checked"), atof(argv[6]));
    puts("VERIFIED");
}

#endif
