// Every kind of memory, and every way of copying it.
#include "check.h"

#include <sys/resource.h>

#include <numeric>

constexpr int N = 3001;

__global__ void twice(int *values) {
  if (global_id() < N) values[global_id()] *= 2;
}

// `host` and `device` point to the same memory.
void shared_with_host(int *host, int *device) {
  std::iota(host, host + N, 0);
  twice<<<N / 128 + 1, 128>>>(device);
  HIP(hipDeviceSynchronize());
  for (int i = 0; i < N; i++) EXPECT(host[i] == 2 * i);
}

void pinned_and_managed() {
  int *host, *device;
  HIP(hipHostMalloc(&host, N * sizeof(int)));
  shared_with_host(host, host);
  HIP(hipHostFree(host));

  HIP(hipMallocManaged(&host, N * sizeof(int)));
  HIP(hipMemPrefetchAsync(host, N * sizeof(int), 0));
  HIP(hipDeviceSynchronize());
  shared_with_host(host, host);
  HIP(hipFree(host));

  std::vector<int> ordinary(N);
  HIP(hipHostRegister(ordinary.data(), N * sizeof(int), hipHostRegisterMapped));
  HIP(hipHostGetDevicePointer((void **)&device, ordinary.data(), 0));
  shared_with_host(ordinary.data(), device);
  HIP(hipHostUnregister(ordinary.data()));

  int pageable;
  HIP(hipDeviceGetAttribute(&pageable, hipDeviceAttributePageableMemoryAccess, 0));
  if (pageable) {
    int stack[N];
    for (int *memory : {stack, ordinary.data()}) shared_with_host(memory, memory);
    puts("pageable");
  }
}

// The runtime copies with the CPU, a kernel or SDMA, depending on the size.
void copies() {
  for (size_t size : {1, 4099, 300'001, 9'000'001}) {
    std::vector<char> bytes(size);
    for (size_t i = 0; i < size; i++) bytes[i] = i % 251;
    char *first, *second;
    HIP(hipMalloc(&first, size + 1));
    HIP(hipMemcpy(first + 1, bytes.data(), size, hipMemcpyHostToDevice));
    EXPECT(fetch(first + 1, size) == bytes);
    if (size < 1'000'000) {
      HIP(hipMallocAsync((void **)&second, size, 0));
      HIP(hipMemcpyAsync(second, first + 1, size, hipMemcpyDeviceToDevice));
      HIP(hipMemsetAsync(second, 7, size / 2));
      memset(bytes.data(), 7, size / 2);
      EXPECT(fetch(second, size) == bytes);
      HIP(hipFreeAsync(second, 0));
    }
    HIP(hipFree(first));
  }
}

void boxes() {
  constexpr size_t X = 100, Y = 30, Z = 4, PITCH = 112;
  char *in, *out;
  for (char **host : {&in, &out}) HIP(hipHostMalloc(host, PITCH * Y * Z));
  for (size_t i = 0; i < PITCH * Y * Z; i++) in[i] = i % 127 + 1, out[i] = 0;
  hipMemcpy3DParms there{}, back{};
  HIP(hipMalloc3D(&there.dstPtr, make_hipExtent(X, Y, Z)));
  there.srcPtr = make_hipPitchedPtr(in, PITCH, X, Y), there.extent = make_hipExtent(X, Y, Z);
  there.kind = hipMemcpyHostToDevice;
  HIP(hipMemcpy3D(&there));
  back.srcPtr = there.dstPtr, back.srcPos = make_hipPos(3, 2, 1), back.extent = make_hipExtent(90, 20, 2);
  back.dstPtr = make_hipPitchedPtr(out, PITCH, X, Y), back.kind = hipMemcpyDeviceToHost;
  HIP(hipMemcpy3D(&back));
  for (size_t i = 0; i < PITCH * Y * Z; i++) {
    bool inside = i % PITCH < 90 && i / PITCH % Y < 20 && i / PITCH / Y < 2;
    EXPECT(out[i] == (inside ? in[i + 3 + 2 * PITCH + PITCH * Y] : 0));
  }
}

void untouched_memory_is_free() {
  size_t size = size_t{40} << 30, before, after, total;
  char *huge, *more;
  HIP(hipMemGetInfo(&before, &total));
  HIP(hipMalloc(&huge, size));
  HIP(hipMemGetInfo(&after, &total));
  EXPECT(before - after >= size);
  EXPECT(hipMalloc(&more, size) == hipErrorOutOfMemory);
  HIP(hipMemset(huge + size - 16, 5, 16));
  EXPECT(fetch(huge + size - 16, 16) == std::vector<char>(16, 5));
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  EXPECT(usage.ru_maxrss < 1 << 20);
  HIP(hipFree(huge));
  HIP(hipMalloc(&more, size));
}

int main() {
  pinned_and_managed();
  copies();
  boxes();
  untouched_memory_is_free();
  puts("ok");
}
