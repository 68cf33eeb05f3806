// The program for the checks of `wavetap dap`. The checks find lines by the comments at their ends.

#include <unistd.h>

#include "check.h"

struct Pair {
  int low;
  float high[2];
};

__device__ int twice(int number) {
  return 2 * number;  // twice
}

extern "C" __global__ void fill(int *out, int base) {
  int item = blockIdx.x * blockDim.x + threadIdx.x;
  Pair pair = {item, {0.5f, 1.5f}};
  // blank
  int value = base + item;       // sum
  value = twice(value);          // call
  out[item] = value + pair.low;  // store
}

__device__ void wait_at(int *gate) {
  __atomic_store_n(gate + 1, 1, __ATOMIC_SEQ_CST);
  while (!__atomic_load_n(gate, __ATOMIC_SEQ_CST)) {
    __builtin_amdgcn_s_sleep(8);  // spin
  }
}

extern "C" __global__ void spin(int *gate) {
  wait_at(gate);
}  // opened

int main(int count, char **words) {
  const char *mode = count > 1 ? words[1] : "fill";
  if (!strcmp(mode, "spin")) {
    int *gate;
    HIP(hipHostMalloc(&gate, 2 * sizeof(int)));
    gate[0] = gate[1] = 0;
    spin<<<1, 1>>>(gate);
    while (!__atomic_load_n(gate + 1, __ATOMIC_SEQ_CST)) usleep(1000);
    printf("%d\n", getpid());
    fflush(stdout);
    HIP(hipDeviceSynchronize());
    puts("opened");
    return 0;
  }
  if (const char *greeting = getenv("GREETING")) fprintf(stderr, "%s\n", greeting);
  int *out = strcmp(mode, "wild") ? allocate<int>(4) : nullptr;
  fill<<<1, 4>>>(out, 100);
  HIP(hipDeviceSynchronize());
  for (int result : fetch(out, 4)) printf("%d\n", result);
}
