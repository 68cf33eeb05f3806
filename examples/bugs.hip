// Kernels with one bug each. The program's argument chooses the kernel, and `main` checks no result.
#include <hip/hip_runtime.h>

#include <string>

// The host passes a null pointer for `total`.
__global__ void null_pointer(const int *values, int *total) {
  if (threadIdx.x == 5) *total = values[threadIdx.x];
}

// The tile has no room for the two extra elements at its edges.
__global__ void lds_overrun(int *out, int radius) {
  __shared__ int tile[256];
  for (int i = threadIdx.x; i < 256 + 2 * radius; i += 256) tile[i] = i;
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x + radius];
}

// The compiler adds no wait for a load in inline assembly, and the author has forgotten it.
__global__ void missing_wait(int *data) {
  int value;
  asm volatile("global_load_dword %0, %1, off" : "=v"(value) : "v"(data));
  data[1] = value + 1;
}

// The test should be `i < n`.
__global__ void off_by_one(int *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= n) out[i] = i;
}

// Each work-item reads the element that another one has written, with no __syncthreads() in between.
__global__ void no_barrier(int *out) {
  __shared__ int tile[256];
  tile[threadIdx.x] = threadIdx.x;
  out[threadIdx.x] = tile[255 - threadIdx.x];
}

// The host has not cleared the buffer.
__global__ void accumulate(int *sums) {
  int old = sums[threadIdx.x];
  sums[threadIdx.x] = old + threadIdx.x;
}

int main(int argc, char **argv) {
  std::string bug = argc > 1 ? argv[1] : "";
  const int n = 1000;
  int *data;
  if (hipMalloc(&data, n * sizeof *data) != hipSuccess) return 1;

  if (bug == "null_pointer") null_pointer<<<1, 64>>>(data, nullptr);
  else if (bug == "lds_overrun") lds_overrun<<<1, 256>>>(data, 1);
  else if (bug == "missing_wait") missing_wait<<<1, 1>>>(data);
  else if (bug == "off_by_one") off_by_one<<<4, 256>>>(data, n);
  else if (bug == "no_barrier") no_barrier<<<1, 256>>>(data);
  else if (bug == "accumulate") accumulate<<<1, 64>>>(data);
  else return 2;
  return hipDeviceSynchronize() != hipSuccess;
}
