// The device code that `host.hip` loads, built once for each value of FACTOR.
#include <hip/hip_runtime.h>

extern "C" {
__device__ int bias = 0;
__global__ void scale(int *values) { values[threadIdx.x] = threadIdx.x * FACTOR + bias; }
}
