// Just enough of the CUDA runtime to run the CUDA repros' own logic on a CPU.
// It models the suspected causes, so it tests the programs and shows nothing about a real driver.
#pragma once
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#define __global__
#define __device__
#define __host__

enum cudaError_t {
    cudaSuccess = 0,
    cudaErrorMemoryAllocation = 2,
    cudaErrorInvalidDeviceFunction = 98,
    cudaErrorNoKernelImageForDevice = 209,
    cudaErrorJitCompilerNotFound = 221,
    cudaErrorUnsupportedPtxVersion = 222,
};
enum { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaResourceTypeLinear, cudaReadModeElementType };
using cudaTextureObject_t = const int *;
struct cudaDeviceProp { const char *name = "Fake GPU"; int integrated = 0; };
struct cudaFuncAttributes { int maxThreadsPerBlock; };
struct cudaResourceDesc { int resType; struct { struct { void *devPtr; int desc; size_t sizeInBytes; } linear; } res; };
struct cudaTextureDesc { int readMode; };
struct dim3 { unsigned x; explicit dim3(unsigned x = 0) : x(x) {} };
inline dim3 blockIdx, blockDim, threadIdx;

namespace fake {
constexpr size_t TOTAL_BYTES = 4UL << 30, MODULE_BYTES = 64 << 20;
constexpr int MAX_TEXTURES = 500;
inline std::map<void *, size_t> allocations;
inline bool module_loaded = false;
inline int textures = 0;
// Shared with forked competitors.
inline auto &used = *static_cast<std::atomic<size_t> *>(
    mmap(nullptr, sizeof(size_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));

inline bool reserve(size_t bytes) {
    size_t before = used;
    while (before + bytes <= TOTAL_BYTES) {
        if (used.compare_exchange_weak(before, before + bytes)) return true;
    }
    return false;
}

template <typename... Parameters, size_t... Index>
void call(void (*kernel)(Parameters...), void **arguments, std::index_sequence<Index...>) {
    kernel(*static_cast<Parameters *>(arguments[Index])...);
}
}  // namespace fake

inline const char *cudaGetErrorString(cudaError_t status) { return status == 2 ? "out of memory" : "other"; }
inline const char *cudaGetErrorName(cudaError_t status) { return status == 2 ? "cudaErrorMemoryAllocation" : "other"; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp *, int) { return cudaSuccess; }
inline cudaError_t cudaDriverGetVersion(int *version) { return *version = 13000, cudaSuccess; }
template <typename T> int cudaCreateChannelDesc() { return 0; }
template <typename T> T tex1Dfetch(cudaTextureObject_t texture, int index) { return texture[index]; }

inline cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    *total = fake::TOTAL_BYTES;
    *free = *total - fake::used;
    return cudaSuccess;
}

template <typename T>
cudaError_t cudaMalloc(T **pointer, size_t bytes) {
    if (!fake::reserve(bytes)) return cudaErrorMemoryAllocation;
    *pointer = static_cast<T *>(malloc(bytes));
    fake::allocations[*pointer] = bytes;
    return cudaSuccess;
}

inline cudaError_t cudaFree(void *pointer) {
    fake::used -= std::exchange(fake::allocations[pointer], 0);
    free(pointer);
    return cudaSuccess;
}

inline cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, int direction) {
    memcpy(to, from, bytes);
    if (direction == cudaMemcpyDeviceToHost && getenv("FAKE_CUDA_CORRUPTS")) ++*static_cast<char *>(to);
    return cudaSuccess;
}

template <typename Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, Kernel) {
    if (getenv("FAKE_CUDA_WRONG_ARCHITECTURE")) return cudaErrorNoKernelImageForDevice;
    if (!fake::module_loaded && !fake::reserve(fake::MODULE_BYTES)) return cudaErrorMemoryAllocation;
    fake::module_loaded = true;
    attributes->maxThreadsPerBlock = 1024;
    return cudaSuccess;
}

template <typename... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void **arguments) {
    blockDim = block;
    for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) {
        for (threadIdx.x = 0; threadIdx.x < block.x; threadIdx.x++) {
            fake::call(kernel, arguments, std::index_sequence_for<Parameters...>());
        }
    }
    return cudaSuccess;
}

inline cudaError_t cudaCreateTextureObject(cudaTextureObject_t *texture, cudaResourceDesc *resource, void *, void *) {
    if (fake::textures == fake::MAX_TEXTURES) return cudaErrorMemoryAllocation;
    fake::textures++;
    *texture = static_cast<const int *>(resource->res.linear.devPtr);
    return cudaSuccess;
}

inline cudaError_t cudaDestroyTextureObject(cudaTextureObject_t) { return fake::textures--, cudaSuccess; }
