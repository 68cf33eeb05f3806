// Probes as a HIP user writes them.
#include <hip/hip_runtime.h>

extern "C" {
__device__ unsigned long long counted;
__device__ void *entry;

__device__ __attribute__((used)) void count() {
  atomicAdd(&counted, 1000ull + threadIdx.x + blockDim.x);
  entry = (void *)count;
}

__device__ __attribute__((used)) unsigned shift(unsigned value) {
  return value + threadIdx.x + 1000 * blockIdx.x + blockDim.x;
}
}
