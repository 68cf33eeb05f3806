// The program for the debugger's benchmark. It launches a given number of waves, which never end.

#include <unistd.h>

#include <csignal>

#include "check.h"

__global__ void count_for_ever(int *started, unsigned *out, unsigned step) {
  if (threadIdx.x == 0) __atomic_fetch_add(started, 1, __ATOMIC_SEQ_CST);
  for (unsigned sum = threadIdx.x;; sum = sum * 3 + step) {
    __atomic_store_n(out + threadIdx.x, sum, __ATOMIC_RELAXED);
    __builtin_amdgcn_s_sleep(1);
  }
}

int main(int, char **words) {
  int waves = atoi(words[1]), *started;
  HIP(hipHostMalloc(&started, sizeof(int)));
  *started = 0;
  count_for_ever<<<waves, 64>>>(started, allocate<unsigned>(64), 7);
  while (waves == 1 || __atomic_load_n(started, __ATOMIC_SEQ_CST) < waves) usleep(1000);
  raise(SIGINT);
}
