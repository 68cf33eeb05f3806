// Computes y = a * x + y on the GPU, and checks the result on the host.
#include <hip/hip_runtime.h>

#include <cstdio>

__global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

int main() {
  const int n = 1000;
  float *x, *y;
  hipDeviceProp_t gpu;
  if (hipGetDeviceProperties(&gpu, 0) != hipSuccess) return puts("no GPU"), 1;
  if (hipMallocManaged(&x, n * sizeof *x) != hipSuccess || hipMallocManaged(&y, n * sizeof *y) != hipSuccess) return 1;
  for (int i = 0; i < n; i++) x[i] = i, y[i] = 1;

  saxpy<<<4, 256>>>(n, 2, x, y);
  if (hipDeviceSynchronize() != hipSuccess) return 1;

  int wrong = 0;
  for (int i = 0; i < n; i++) wrong += y[i] != 2 * i + 1;
  printf("%s, %d lanes: %d of %d results are wrong\n", gpu.gcnArchName, gpu.warpSize, wrong, n);
  return wrong != 0;
}
