// A probe that adds up the sizes of memory accesses.
#include <hip/hip_runtime.h>

__device__ unsigned long long bytes;

extern "C" __device__ __attribute__((used)) void count(unsigned size) {
  atomicAdd(&bytes, size);
}
