// Device variables, dynamic LDS, recursion, grid barriers, and device printf and malloc.
#include "check.h"

#include <hip/hip_cooperative_groups.h>

__device__ int total = 5;
__constant__ int weights[4];
__managed__ int managed = 7;

__global__ void variables() {
  atomicAdd(&total, weights[threadIdx.x % 4]);
  atomicAdd(&managed, 1);
}

__global__ void reverse(int *out, int count) {
  extern __shared__ int tile[];
  for (int i = threadIdx.x; i < count; i += blockDim.x) tile[i] = i + blockIdx.x;
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += blockDim.x) out[blockIdx.x * count + i] = tile[count - 1 - i];
}

__host__ __device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

__global__ void recurse(int *out) { out[global_id()] = fibonacci(global_id() % 13); }

__global__ void greet() {
  if (global_id() == 70) printf("lane %d of block %d: %s %.2f\n", threadIdx.x, blockIdx.x, "hello", 2.5);
}

__global__ void chatter() { printf("%d\n", blockIdx.x); }

__global__ void meet(int *arrived, int *out) {
  atomicAdd(arrived, 1);
  cooperative_groups::this_grid().sync();
  out[global_id()] = *(volatile int *)arrived;
}

// The largest grid that the runtime allows.
void cooperative() {
  int supported, units, per_unit;
  HIP(hipDeviceGetAttribute(&supported, hipDeviceAttributeCooperativeLaunch, 0));
  if (!supported) return;
  HIP(hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, 0));
  HIP(hipOccupancyMaxActiveBlocksPerMultiprocessor(&per_unit, meet, 256, 0));
  int items = units * per_unit * 256, *arrived = allocate<int>(1), *out = allocate<int>(items);
  void *arguments[] = {&arrived, &out};
  HIP(hipLaunchCooperativeKernel(meet, items / 256, 256, arguments, 0, nullptr));
  HIP(hipDeviceSynchronize());
  EXPECT(fetch(out, items) == std::vector<int>(items, items));
  puts("cooperative");
}

// One allocation is too large for the heap's slabs, so the host maps memory while the kernel runs.
__global__ void take(int **blocks) {
  int count = global_id() == 0 ? 100'000 : global_id();
  int *block = blocks[global_id()] = (int *)malloc(count * sizeof(int));
  block[0] = block[count - 1] = 3 * global_id();
}

__global__ void give_back(int **blocks, int *out) {
  out[global_id()] = blocks[global_id()][0];
  free(blocks[global_id()]);
}

int main(int count, char **argv) {
  if (count > 1) {
    chatter<<<atoi(argv[1]), 1>>>();
    return hipDeviceSynchronize();
  }

  int host_weights[4] = {1, 10, 100, 1000}, host_total;
  HIP(hipMemcpyToSymbol(weights, host_weights, sizeof host_weights));
  managed += 1;
  variables<<<3, 100>>>();
  HIP(hipMemcpyFromSymbol(&host_total, total, sizeof host_total));
  EXPECT(host_total == 5 + 75 * 1111 && managed == 308);

  constexpr int WORDS = 16384;
  int *out = allocate<int>(2 * WORDS);
  reverse<<<2, 256, WORDS * sizeof(int)>>>(out, WORDS);
  std::vector<int> result = fetch(out, 2 * WORDS);
  for (int i = 0; i < 2 * WORDS; i++) EXPECT(result[i] == WORDS - 1 - i % WORDS + i / WORDS);

  HIP(hipDeviceSetLimit(hipLimitStackSize, 4096));
  recurse<<<2, 100>>>(out);
  result = fetch(out, 200);
  for (int i = 0; i < 200; i++) EXPECT(result[i] == fibonacci(i % 13));

  int **blocks = allocate<int *>(80);
  take<<<2, 40>>>(blocks);
  give_back<<<2, 40>>>(blocks, out);
  result = fetch(out, 80);
  for (int i = 0; i < 80; i++) EXPECT(result[i] == 3 * i);

  cooperative();
  greet<<<2, 64>>>();
  HIP(hipDeviceSynchronize());
  puts("ok");
}
