// A library that uses the GPU while `dlopen` holds the dynamic loader's lock.
#include "check.h"

__global__ void count(int *total) {
  for (int i = 0; i < 10000; i++) atomicAdd(total, 1);
}

// HIP registers the kernel in a constructor of its own, which must come first.
extern "C" void run() {
  int *total = allocate<int>(1);
  count<<<8, 1>>>(total);
  printf("total %d\n", fetch(total, 1)[0]);
  fflush(stdout);
}
