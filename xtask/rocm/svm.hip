// Shared virtual memory: managed variables and buffers, with advice and prefetches.
#include "check.h"

#include <sys/mman.h>

constexpr size_t PAGE = 4096, N = 4 * PAGE / sizeof(int);

__managed__ int total = 5;
__managed__ int table[N];

__global__ void sum(int *values) {
  atomicAdd(&total, values[global_id()]);
  values[global_id()] = -1;
}

void expect_shared(int *values) {
  for (size_t i = 0; i < N; i++) values[i] = i;
  total = 5;
  sum<<<N / 256, 256>>>(values);
  HIP(hipDeviceSynchronize());
  EXPECT(total == 5 + N * (N - 1) / 2);
  for (size_t i = 0; i < N; i++) EXPECT(values[i] == -1);
}

int attribute(hipMemRangeAttribute which, const void *start, size_t size) {
  int value = 99;
  HIP(hipMemRangeGetAttribute(&value, sizeof value, which, start, size));
  return value;
}

void advice() {
  char *bytes;
  HIP(hipMallocManaged(&bytes, 4 * PAGE));
  size_t size;
  HIP(hipMemPtrGetInfo(bytes, &size));
  EXPECT(size == 4 * PAGE && hipMemPrefetchAsync(bytes, 5 * PAGE, 0) == hipErrorInvalidValue);
  HIP(hipMemAdvise(bytes, 2 * PAGE, hipMemAdviseSetReadMostly, 0));
  EXPECT(attribute(hipMemRangeAttributeReadMostly, bytes, PAGE) == 1);
  EXPECT(attribute(hipMemRangeAttributeReadMostly, bytes, 3 * PAGE) == 0);
  HIP(hipMemAdvise(bytes, 2 * PAGE, hipMemAdviseUnsetReadMostly, 0));
  EXPECT(attribute(hipMemRangeAttributeReadMostly, bytes, PAGE) == 0);

  HIP(hipMemAdvise(bytes, PAGE, hipMemAdviseSetPreferredLocation, 0));
  HIP(hipMemAdvise(bytes + PAGE, PAGE, hipMemAdviseSetPreferredLocation, hipCpuDeviceId));
  EXPECT(attribute(hipMemRangeAttributePreferredLocation, bytes, PAGE) == 0);
  EXPECT(attribute(hipMemRangeAttributePreferredLocation, bytes + PAGE, PAGE) == hipCpuDeviceId);
  EXPECT(attribute(hipMemRangeAttributePreferredLocation, bytes, 2 * PAGE) == hipInvalidDeviceId);

  for (int place : {0, hipCpuDeviceId}) {
    HIP(hipMemPrefetchAsync(bytes, 4 * PAGE, place));
    HIP(hipDeviceSynchronize());
    EXPECT(attribute(hipMemRangeAttributeLastPrefetchLocation, bytes, 4 * PAGE) == place);
    expect_shared((int *)bytes);
  }
  HIP(hipFree(bytes));
}

// The pages are replaced between the rounds, so a GPU that kept the old ones would not be seen by the host.
void pages_at_a_reused_address() {
  void *address = nullptr;
  for (int round = 0; round < 3; round++) {
    address = mmap(address, 4 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    HIP(hipHostRegister(address, 4 * PAGE, 0));
    int *seen;
    HIP(hipHostGetDevicePointer((void **)&seen, address, 0));
    memset(address, 0, 4 * PAGE);
    sum<<<N / 256, 256>>>(seen);
    HIP(hipDeviceSynchronize());
    EXPECT(((int *)address)[N - 1] == -1);
    HIP(hipHostUnregister(address));
    munmap(address, 4 * PAGE);
  }
}

int main() {
  EXPECT(total == 5);
  expect_shared(table);
  advice();
  pages_at_a_reused_address();
  puts("ok");
}
