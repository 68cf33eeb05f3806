// The program of the debugger's scripted sessions. Its argument names a kernel, or something else to do.
// A comment with an @ names its line for the scripts.

#include <unistd.h>

#include <cassert>
#include <fstream>
#include <sstream>

#include "check.h"

constexpr int GROUP = 128;

struct Point {
  int id;
  float half;
  short digits[3];
};

__device__ int total;

__device__ __attribute__((noinline)) int store(int *p, int v) {
  int old = *p;  // @load
  *p = v;        // @store
  return old + 2 * v;
}

__device__ __forceinline__ int put(int *base, int index, int value) {
  return store(base + index, value);  // @put
}

__global__ void walk(int *out, int scale) {
  __shared__ int tile[GROUP];
  int i = blockIdx.x * GROUP + threadIdx.x;
  Point point = {i, i * 0.5f, {short(i / 100), short(i / 10 % 10), short(i % 10)}};
  tile[threadIdx.x] = i * scale;  // @fill
  __syncthreads();                // @barrier
  int mirror = tile[GROUP - 1 - threadIdx.x];  // @mirror
  if (i % 2)                                   // @test
    point.id += mirror;                        // @odd
  int result = put(out, i, point.id);          // @call
  if (i == 3) total = result;                  // @total
}  // @end

__global__ void wild(int *out, long address) {
  store(threadIdx.x == 5 ? (int *)address : out + threadIdx.x, 15);  // @wild
}

__global__ void failed(int *out) {
  assert(threadIdx.x != 2);  // @assert
}

__global__ void aborted(int *out) {
  __builtin_trap();  // @abort
}

__global__ void illegal(int *out) {
  asm volatile(".long 0xffffffff");  // @illegal
}

__global__ void divided(int *out) {
  // Bit 14 of MODE lets a division by zero trap.
  float zero = *out;
  asm volatile("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 14, 1), 1\ns_nop 2\nv_rcp_f32 %0, %0" : "+v"(zero));  // @divide
  *out = zero;
}

__global__ void paused(int *out) {
  __builtin_debugtrap();  // @pause
  out[threadIdx.x] = 1;
}

__global__ void spin(int *out, int *gate) {
  gate[1] = 1;
  while (!__atomic_load_n(gate, __ATOMIC_SEQ_CST)) __builtin_amdgcn_s_sleep(8);  // @spin
  out[threadIdx.x] = 1;  // @released
}

__device__ __attribute__((noinline)) int descend(int depth) { return depth ? descend(depth - 1) * 3 + 1 : 0; }

__global__ void overflowed(int *out) { *out = descend(100000); }

__global__ void jumped(void (*function)()) {
  function();  // @jump
}

__managed__ int shared_with_host = 77;

__global__ void outlasted(int *out) {
  __shared__ int last;
  if (threadIdx.x == 0) shared_with_host++, last = 1;
  __syncthreads();
  if (threadIdx.x < GROUP - 1) return;  // @leave
  for (int i = 0; i < 20; i++) *out += i;
  last = *out;
}

__global__ void waited(int *out) {
  if (blockIdx.x == 1) __atomic_store_n(out, 1, __ATOMIC_SEQ_CST);
  while (!__atomic_load_n(out, __ATOMIC_SEQ_CST)) continue;  // @wait
  out[1] = 2;                                                // @woken
}

__global__ void printed(int *out) {
  int kept = 1;
  printf("from the GPU\n");  // @print
  out[0] = kept;             // @after
}

// Loads a code object, runs its kernel `scale` and unloads it.
void visit(const char *file, int *out) {
  std::stringstream bytes;
  bytes << std::ifstream(file).rdbuf();
  std::string image = bytes.str();
  hipModule_t module;
  hipFunction_t kernel;
  void *arguments[] = {&out};
  HIP(hipModuleLoadData(&module, image.data()));
  HIP(hipModuleGetFunction(&kernel, module, "scale"));
  HIP(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
  HIP(hipDeviceSynchronize());
  HIP(hipModuleUnload(module));
}

int main(int count, char **words) {
  auto is = [&](const char *mode) { return !strcmp(words[1], mode); };
  int *out = allocate<int>(GROUP), *gate;
  if (is("walk")) walk<<<1, GROUP>>>(out, 3);
  if (is("wild")) wild<<<1, 8>>>(out, strtol(words[2], nullptr, 0));
  if (is("failed")) failed<<<1, 8>>>(out);
  if (is("aborted")) aborted<<<1, 8>>>(out);
  if (is("illegal")) illegal<<<1, 8>>>(out);
  if (is("divided")) divided<<<1, 8>>>(out);
  if (is("paused")) paused<<<1, 8>>>(out);
  if (is("overflowed")) overflowed<<<1, 8>>>(out);
  if (is("jumped")) jumped<<<1, 8>>>(nullptr);
  if (is("outlasted")) outlasted<<<1, GROUP>>>(out);
  if (is("waited")) waited<<<2, 1>>>(out);
  if (is("printed")) printed<<<1, 1>>>(out);
  if (is("modules")) {
    for (int i = 2; i < count; i++) visit(words[i], out);
    paused<<<1, 8>>>(out);
  }
  if (is("spin")) {
    HIP(hipHostMalloc(&gate, 2 * sizeof(int)));
    gate[0] = gate[1] = 0;
    spin<<<1, 8>>>(out, gate);
    while (!__atomic_load_n(gate + 1, __ATOMIC_SEQ_CST)) usleep(1000);
    printf("spinning in %d\n", getpid());
    fflush(stdout);
    // Let the kernel finish once standard input ends.
    while (getchar() != EOF) {}
    __atomic_store_n(gate, 1, __ATOMIC_SEQ_CST);
  }
  HIP(hipDeviceSynchronize());
  // Print the buffer in the format of `wavetap launch`, so that one script serves both back ends.
  for (int result : fetch(out, GROUP)) printf("%d\n", result);
  return is("status") ? 9 : 0;
}
