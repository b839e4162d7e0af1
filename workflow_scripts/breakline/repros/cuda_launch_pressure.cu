// Size a launch from cudaFuncGetAttributes while the device is short of memory.
// https://github.com/shankar1729/jdftx/issues/353
//
// Usage: cuda_launch_pressure FREE_MIB POOL_MIB checked|unchecked cold|warm COMPETITORS SECONDS
//
// As in JDFTx, the pool's size comes from the environment: MEMPOOL_MIB. POOL_MIB says what should
// arrive there. A warm kernel is queried once before memory runs short.
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

constexpr size_t MIB = 1 << 20;
constexpr size_t BUFFER_BYTES = 4 * MIB;
constexpr size_t COMPETITOR_BYTES = 32 * MIB;
constexpr int ELEMENTS = BUFFER_BYTES / sizeof(unsigned);
constexpr int TABLE_ELEMENTS = 64 * MIB / sizeof(unsigned);

// Loading the kernel's module takes this much device memory. It holds zeros.
__device__ unsigned table[TABLE_ELEMENTS];

__host__ __device__ unsigned value_at(int i, unsigned step) { return i * 2654435761u + step; }

__global__ void fill(unsigned *buffer, unsigned step) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < ELEMENTS) buffer[i] = value_at(i, step) + table[i * (TABLE_ELEMENTS / ELEMENTS)];
}

[[noreturn]] void skip(const std::string &reason) {
    printf("SKIPPED: %s\n", reason.c_str());
    exit(77);
}

// A failure during set-up says nothing about the bug.
void require(cudaError_t status, const std::string &what) {
    if (status != cudaSuccess) skip("needs " + what + ": " + cudaGetErrorString(status));
}

void check(cudaError_t status, const char *call) {
    if (status == cudaSuccess) return;
    printf("%s failed: %s (%s)\n", call, cudaGetErrorString(status), cudaGetErrorName(status));
    exit(1);
}

double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Takes and returns memory at random until the parent's end of the socket closes.
[[noreturn]] void compete(int parent) {
    char signal = 0;
    if (cudaFree(nullptr) != cudaSuccess) _exit(0);
    if (write(parent, &signal, 1) != 1 || read(parent, &signal, 1) != 1) _exit(0);
    srand(getpid());
    void *held = nullptr;
    pollfd closed = {parent, POLLIN, 0};
    do {
        if (held) cudaFree(held);
        if (rand() % 2 || cudaMalloc(&held, COMPETITOR_BYTES) != cudaSuccess) held = nullptr;
    } while (poll(&closed, 1, 1 + rand() % 10) == 0);
    _exit(0);
}

// Must run before any CUDA call: a forked child cannot use its parent's context.
std::vector<int> fork_competitors(int count) {
    std::vector<int> sockets;
    for (int i = 0; i < count; i++) {
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) skip("cannot open a socket pair");
        sockets.push_back(ends[0]);
        pid_t child = fork();
        if (child < 0) skip("cannot start a competing process");
        if (child == 0) {
            for (int socket : sockets) close(socket);
            compete(ends[1]);
        }
        close(ends[1]);
    }
    return sockets;
}

// The mode that the driver uses, whatever CUDA_MODULE_LOADING asked for.
const char *loading_mode() {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    auto query = reinterpret_cast<int (*)(int *)>(driver ? dlsym(driver, "cuModuleGetLoadingMode") : nullptr);
    int mode = 0;
    if (!query || query(&mode) != 0) return "unknown";
    return mode == 2 ? "LAZY" : "EAGER";  // CU_MODULE_LAZY_LOADING
}

void open_device() {
    cudaDeviceProp device;
    int driver = 0;
    require(cudaGetDeviceProperties(&device, 0), "a CUDA GPU and driver");
    if (device.integrated) skip("this GPU shares the host's memory, which must not be filled");
    require(cudaDriverGetVersion(&driver), "a CUDA driver");
    require(cudaFree(nullptr), "a context on the GPU");
    printf("device=%s\ndriver=CUDA %d.%d\n", device.name, driver / 1000, driver % 1000 / 10);
    printf("loading_seen=%s\n", loading_mode());
}

size_t free_bytes() {
    size_t free = 0, total = 0;
    require(cudaMemGetInfo(&free, &total), "the amount of free device memory");
    return free;
}

// Holds all device memory but `target` bytes until the process ends.
void leave_free(size_t target) {
    size_t unclaimed = free_bytes();  // Ends the loop even if a driver's free count never falls.
    if (unclaimed < target) skip("the GPU has less free memory than this trial should leave");
    for (size_t piece = 1024 * MIB; piece >= 2 * MIB; piece /= 2) {  // The driver hands out 2 MiB pages.
        void *ballast = nullptr;
        while (std::min(unclaimed, free_bytes()) >= target + piece) {
            if (cudaMalloc(&ballast, piece) != cudaSuccess) break;
            unclaimed -= piece;
        }
    }
    cudaGetLastError();  // Forget a refused piece.
    size_t left = free_bytes();
    printf("left_mib=%zu\n", left / MIB);
    if (left > target + 8 * MIB) skip("cannot fill the GPU's memory far enough");
}

int block_size(bool checked) {
    cudaFuncAttributes attributes = {};  // JDFTx leaves this uninitialised. Zero makes the fault repeatable.
    cudaError_t status = cudaFuncGetAttributes(&attributes, fill);
    // These would divide by zero too, but with any amount of free memory.
    if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction ||
        status == cudaErrorUnsupportedPtxVersion || status == cudaErrorJitCompilerNotFound) {
        require(status, "a build that runs on this GPU");
    }
    if (status != cudaSuccess) printf("query_status=%d\n", static_cast<int>(status));
    if (checked) check(status, "cudaFuncGetAttributes");
    return attributes.maxThreadsPerBlock;
}

void verify(const unsigned *buffer, unsigned step) {
    std::vector<unsigned> host(ELEMENTS);
    check(cudaMemcpy(host.data(), buffer, BUFFER_BYTES, cudaMemcpyDeviceToHost), "cudaMemcpy");
    for (int i = 0; i < ELEMENTS; i++) {
        if (host[i] == value_at(i, step)) continue;
        printf("MISMATCH: element %d is wrong at step %u\n", i, step);
        exit(1);
    }
}

void run_steps(unsigned *pool, bool checked, double seconds) {
    const double start = now();
    unsigned step = 0;
    for (bool last = false; !last;) {
        step++;
        unsigned *buffer = pool;
        if (!pool) check(cudaMalloc(&buffer, BUFFER_BYTES), "cudaMalloc");
        int threads = block_size(checked);
        int blocks = (ELEMENTS + threads - 1) / threads;  // The reported division.
        void *arguments[] = {&buffer, &step};
        check(cudaLaunchKernel(fill, dim3(blocks), dim3(threads), arguments), "the launch");
        check(cudaDeviceSynchronize(), "the kernel");
        last = now() - start >= seconds;
        if (step == 1 || last) verify(buffer, step);
        if (!pool) check(cudaFree(buffer), "cudaFree");
    }
    printf("rate=%.1f\n", step / (now() - start));
}

int main(int argc, char **argv) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    const std::string query = argc == 7 ? argv[3] : "", kernel = argc == 7 ? argv[4] : "";
    if ((query != "checked" && query != "unchecked") || (kernel != "cold" && kernel != "warm")) {
        fprintf(stderr, "usage: %s FREE_MIB POOL_MIB checked|unchecked cold|warm COMPETITORS SECONDS\n", argv[0]);
        return 2;
    }
    const char *variable = getenv("MEMPOOL_MIB");
    const size_t pool_mib = variable ? atol(variable) : 0;
    printf("pool_seen=%zu\n", pool_mib);
    if (pool_mib != strtoul(argv[2], nullptr, 10)) skip("MEMPOOL_MIB did not reach the process as set");
    if (pool_mib && pool_mib * MIB < BUFFER_BYTES) skip("the pool is smaller than one buffer");

    const std::vector<int> competitors = fork_competitors(atoi(argv[5]));
    open_device();
    char signal = 0;
    for (int socket : competitors) {
        if (read(socket, &signal, 1) != 1) skip("a competing process cannot open the GPU");
    }
    if (kernel == "warm") block_size(true);
    leave_free(atol(argv[1]) * MIB);

    unsigned *pool = nullptr;
    if (pool_mib) check(cudaMalloc(&pool, pool_mib * MIB), "cudaMalloc of the pool");
    for (int socket : competitors) {
        if (send(socket, &signal, 1, MSG_NOSIGNAL) != 1) skip("a competing process has ended");
    }
    if (!competitors.empty()) usleep(50000);  // Lets them reach a random state.
    run_steps(pool, query == "checked", atof(argv[6]));
    puts("VERIFIED");
}
