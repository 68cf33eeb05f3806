// The program that GDB debugs. Its argument picks what it does.

#include <unistd.h>

#include <cassert>
#include <csignal>

#include "check.h"

constexpr int GROUP = 128;

// These are globals on the host because GDB cannot read a kernel's variables, and finds the buffers through them.
int *results;
int *gate;

// The debugger stops at `landmark`, where v10 and s20 have known values. Changing them there changes the result.
__global__ void marked(int *out) {
  __shared__ int shared[GROUP];
  volatile int own[4] = {0, 0, 0, 1000};
  shared[threadIdx.x] = threadIdx.x;
  __syncthreads();
  int sum;
  asm volatile(
    "v_mov_b32 v10, %1\n"
    "s_mov_b32 s20, 7\n"
    ".globl landmark\n.type landmark,@function\nlandmark:\n"
    "v_xor_b32 v10, s20, v10\n"
    "s_mov_b32 s20, 0x12345\n"
    "v_mov_b32 %0, v10"
    : "=v"(sum)
    : "v"(3 * (blockIdx.x * GROUP + threadIdx.x))
    : "v10", "s20");
  __syncthreads();
  out[blockIdx.x * GROUP + threadIdx.x] = sum + shared[GROUP - 1 - threadIdx.x] + own[3];
}

__global__ void store(int *address) { *address = 5; }

__global__ void fail(int *out) { assert(out == nullptr); }

__global__ void illegal() { asm volatile(".long 0xffffffff"); }

// The first instruction asks for a trap on division by zero.
__global__ void divide() {
  asm volatile("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 14, 1), 1");
  asm volatile("s_nop 2\nv_rcp_f32 v1, 0\ns_nop 2" : : : "v1");
}

__global__ void pause_here(int *out) {
  __builtin_debugtrap();
  *out = 5;
}

__global__ void spin(int *gate, int *out) {
  if (threadIdx.x == 0) __atomic_fetch_add(gate + 1, 1, __ATOMIC_SEQ_CST);
  // The registers are the same at `lap` in every iteration, so two debuggers can read them in turn and compare.
  do {
    asm volatile(".globl lap\n.type lap,@function\nlap:\ns_sleep 8" : : "v"(3 * threadIdx.x + 1));
  } while (!__atomic_load_n(gate, __ATOMIC_SEQ_CST));
  out[blockIdx.x] = 5;
}

extern "C" __attribute__((noinline)) void ready() { asm volatile(""); }

int main(int count, char **words) {
  auto is = [&](const char *mode) { return !strcmp(words[1], mode); };
  int groups = count > 2 ? atoi(words[2]) : 2;
  results = allocate<int>(groups * GROUP);
  HIP(hipHostMalloc(&gate, 2 * sizeof(int)));
  gate[0] = gate[1] = 0;
  HIP(hipDeviceSynchronize());
  ready();

  if (is("marked")) marked<<<groups, GROUP>>>(results);
  if (is("store")) store<<<1, 1>>>(results + 1);
  if (is("wild")) store<<<1, 1>>>((int *)0x1000);
  if (is("far")) store<<<1, 1>>>((int *)0x7000000000000000);
  if (is("assert")) fail<<<1, 1>>>(results);
  if (is("illegal")) illegal<<<1, 1>>>();
  if (is("divide")) divide<<<1, 1>>>();
  if (is("debugtrap")) pause_here<<<1, 1>>>(results);
  if (is("spin") || is("fork")) {
    spin<<<groups, 20>>>(gate, results);
    while (__atomic_load_n(gate + 1, __ATOMIC_SEQ_CST) < groups) usleep(1000);
    if (is("fork") && fork() == 0) _exit(0);
    signal(SIGINT, [](int) {});
    printf("spinning in %d %d\n", getpid(), driver_process());
    fflush(stdout);
    // Let the kernel finish once standard input ends.
    while (getchar() != EOF) {}
    __atomic_store_n(gate, 1, __ATOMIC_SEQ_CST);
  }
  HIP(hipDeviceSynchronize());

  long sum = 0;
  for (int result : fetch(results, groups * GROUP)) sum += result;
  printf("sum %ld\n", sum);
}
