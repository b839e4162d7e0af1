// Rebuild a small device array at every step, and read it through a texture object.
// https://github.com/lammps/lammps/issues/1473
//
// Usage: cuda_texture_leak VARIANT STEPS
//   leak     reallocate, create a texture object, never destroy it (Kokkos before 2.9)
//   destroy  the same, but destroy it
//   reuse    keep one allocation and one texture object (the fix in LAMMPS)
//   plain    reallocate, and read device memory directly (the fix in Kokkos)
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

constexpr int ELEMENTS = 1024;
constexpr int BLOCK_SIZE = 256;
constexpr size_t BYTES = ELEMENTS * sizeof(int);
constexpr long MAX_STEPS = 1L << 23;  // Caps the leak on a driver that sets no limit.
constexpr long REPORT_EVERY = 100;

long step = 0;
long objects = 0;

__global__ void reverse_texture(cudaTextureObject_t source, int *result) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    result[i] = tex1Dfetch<int>(source, ELEMENTS - 1 - i);
}

__global__ void reverse_plain(const int *source, int *result) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    result[i] = source[ELEMENTS - 1 - i];
}

// A failure during set-up says nothing about the leak.
void require(cudaError_t status, const char *what) {
    if (status == cudaSuccess) return;
    printf("SKIPPED: needs %s: %s\n", what, cudaGetErrorString(status));
    exit(77);
}

void check(cudaError_t status, const char *call) {
    if (status == cudaSuccess) return;
    printf("failed_step=%ld objects=%ld\n", step, objects);
    printf("%s failed: %s (%s)\n", call, cudaGetErrorString(status), cudaGetErrorName(status));
    exit(1);
}

void open_device() {
    cudaDeviceProp device;
    cudaFuncAttributes attributes;
    int driver = 0;
    require(cudaGetDeviceProperties(&device, 0), "a CUDA GPU and driver");
    require(cudaDriverGetVersion(&driver), "a CUDA driver");
    require(cudaFuncGetAttributes(&attributes, reverse_texture), "a build that runs on this GPU");
    printf("device=%s\ndriver=CUDA %d.%d\n", device.name, driver / 1000, driver % 1000 / 10);
}

cudaTextureObject_t create_texture(int *array) {
    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear.devPtr = array;
    resource.res.linear.desc = cudaCreateChannelDesc<int>();
    resource.res.linear.sizeInBytes = BYTES;
    cudaTextureDesc reading = {};
    reading.readMode = cudaReadModeElementType;
    cudaTextureObject_t texture = 0;
    check(cudaCreateTextureObject(&texture, &resource, &reading, nullptr), "cudaCreateTextureObject");
    objects++;
    return texture;
}

template <typename Source>
void launch(void (*kernel)(Source, int *), Source source, int *result) {
    void *arguments[] = {&source, &result};
    check(cudaLaunchKernel(kernel, dim3(ELEMENTS / BLOCK_SIZE), dim3(BLOCK_SIZE), arguments), "the launch");
}

int value_at(int i) { return static_cast<int>(step * 131 + i); }

void upload(int *array) {
    std::vector<int> host(ELEMENTS);
    for (int i = 0; i < ELEMENTS; i++) host[i] = value_at(i);
    check(cudaMemcpy(array, host.data(), BYTES, cudaMemcpyHostToDevice), "cudaMemcpy");
}

void verify(const int *result) {
    std::vector<int> host(ELEMENTS);
    check(cudaMemcpy(host.data(), result, BYTES, cudaMemcpyDeviceToHost), "cudaMemcpy");
    for (int i = 0; i < ELEMENTS; i++) {
        if (host[i] == value_at(ELEMENTS - 1 - i)) continue;
        printf("MISMATCH: element %d is wrong at step %ld\n", i, step);
        exit(1);
    }
}

void report() {
    size_t free_bytes = 0, total_bytes = 0;
    check(cudaMemGetInfo(&free_bytes, &total_bytes), "cudaMemGetInfo");
    printf("step=%ld objects=%ld device_bytes=%zu\n", step, objects, total_bytes - free_bytes);
}

int main(int argc, char **argv) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    const std::string variant = argc == 3 ? argv[1] : "";
    const long steps = argc == 3 ? atol(argv[2]) : 0;
    const bool known = variant == "leak" || variant == "destroy" || variant == "reuse" || variant == "plain";
    if (!known || steps < 1 || steps > MAX_STEPS) {
        fprintf(stderr, "usage: %s leak|destroy|reuse|plain STEPS (1 to %ld)\n", argv[0], MAX_STEPS);
        return 2;
    }
    open_device();

    int *array = nullptr, *result = nullptr;
    cudaTextureObject_t texture = 0;
    require(cudaMalloc(&result, BYTES), "free device memory");
    for (step = 1; step <= steps; step++) {
        if (!array) {
            check(cudaMalloc(&array, BYTES), "cudaMalloc");
            if (variant != "plain") texture = create_texture(array);
        }
        upload(array);
        if (variant == "plain") {
            launch<const int *>(reverse_plain, array, result);
        } else {
            launch(reverse_texture, texture, result);
        }
        verify(result);
        if (variant == "destroy") {
            check(cudaDestroyTextureObject(texture), "cudaDestroyTextureObject");
            objects--;
        }
        if (variant != "reuse") {
            check(cudaFree(array), "cudaFree");
            array = nullptr;
        }
        if (step % REPORT_EVERY == 0) report();
    }
    puts("VERIFIED");
}
