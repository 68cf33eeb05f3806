// Causes the fault that its argument names, in lane 5 of workgroup 2. A comment marks each faulting line.
#include "check.h"

#include <sys/mman.h>

#include <cassert>
#include <string>

__device__ bool chosen() { return blockIdx.x == 2 && threadIdx.x == 5; }

__global__ void stray(int *pointer) {
  if (chosen()) *pointer = 1; // stray
}

__global__ void null(int *pointer) {
  if (chosen()) atomicAdd(pointer, 1); // null
}

__global__ void scalar(const int *__restrict__ pointer) {
  if (chosen() && *pointer) __builtin_trap(); // scalar
}

__global__ void indexes(int index) {
  volatile int values[8] = {};
  if (chosen()) values[index] = 1; // indexes
}

__global__ void asserts(int value) {
  assert(!chosen() || value == 1); // asserts
}

__global__ void illegal() {
  if (chosen()) asm volatile(".long 0xffffffff"); // illegal
}

__device__ __noinline__ int descend(int depth) {
  volatile int kept = depth;
  return depth ? descend(depth - 1) ^ kept : 0;
}

__global__ void overflows(int *out) {
  if (chosen()) *out = descend(10'000); // overflows
}

__global__ void hasty(int *pointer) {
  int value;
  if (chosen()) asm volatile("global_load_dword %0, %1, off\nv_mov_b32 %0, %0" : "=v"(value) : "v"(pointer)); // hasty
}

__global__ void unwaited(int *out) {
  int value;
  asm volatile("v_mov_b32 %0, s20\ns_mov_b32 s20, 1\nv_mov_b32 %0, s20" : "=v"(value) : : "s20"); // unwaited
  *out = value;
}

__global__ void spins(volatile int *flag) {
  while (chosen() && !*flag) continue; // spins
}

int main(int, char **argv) {
  std::string what = argv[1];
  int *valid = allocate<int>(1), on_stack;
  if (what == "stray") stray<<<4, 64>>>(&on_stack);
  if (what == "protected" || what == "unmapped") {
    int *page = (int *)mmap(nullptr, 4096, what == "protected" ? PROT_READ : PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *seen;
    HIP(hipHostRegister(page, 4096, 0));
    HIP(hipHostGetDevicePointer((void **)&seen, page, 0));
    if (what == "unmapped") mprotect(page, 4096, PROT_NONE);
    stray<<<4, 64>>>(seen);
  }
  if (what == "null") null<<<4, 64>>>(nullptr);
  if (what == "scalar") scalar<<<4, 64>>>(nullptr);
  if (what == "indexes") indexes<<<4, 64>>>(1000);
  if (what == "asserts") asserts<<<4, 64>>>(0);
  if (what == "illegal") illegal<<<4, 64>>>();
  if (what == "overflows") overflows<<<4, 64>>>(valid);
  if (what == "hasty") hasty<<<4, 64>>>(valid);
  if (what == "unwaited") unwaited<<<4, 64>>>(valid);
  if (what == "spins") spins<<<4, 64>>>(valid);
  HIP(hipDeviceSynchronize());
  puts("ok");
}
