// Transposes a matrix in three ways, which `--tool memtrace` tells apart.
#include <hip/hip_runtime.h>

constexpr int N = 128, TILE = 32;

__global__ void direct(const float *in, float *out) {
  int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
  out[x * N + y] = in[y * N + x];
}

template <int PADDING> __global__ void tiled(const float *in, float *out) {
  __shared__ float tile[TILE][TILE + PADDING];
  int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * TILE, top = blockIdx.y * TILE;
  tile[y][x] = in[(top + y) * N + left + x];
  __syncthreads();
  out[(left + y) * N + top + x] = tile[x][y];
}

int main() {
  float *in, *out;
  if (hipMallocManaged(&in, N * N * sizeof *in) != hipSuccess) return 1;
  if (hipMallocManaged(&out, N * N * sizeof *out) != hipSuccess) return 1;
  for (int i = 0; i < N * N; i++) in[i] = i;

  for (auto kernel : {direct, tiled<0>, tiled<1>}) {
    for (int i = 0; i < N * N; i++) out[i] = -1;
    kernel<<<dim3(N / TILE, N / TILE), dim3(TILE, TILE)>>>(in, out);
    if (hipDeviceSynchronize() != hipSuccess) return 1;
    for (int i = 0; i < N * N; i++)
      if (out[i] != in[i % N * N + i / N]) return 1;
  }
}
