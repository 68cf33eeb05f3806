// Streams, events, callbacks and graphs keep their order, and kernels on different streams run at once.
#include "check.h"

#include <unistd.h>

constexpr int N = 1000;

// The steps do not commute, so the result shows their order.
__global__ void step(int *values, int digit) {
  if (global_id() < N) values[global_id()] = values[global_id()] * 10 + digit;
}

__global__ void await(volatile int *flag, int value) {
  while (*flag != value) __builtin_amdgcn_s_sleep(10);
}

__global__ void store(volatile int *flag, int value) { *flag = value; }

void expect_all(const int *device, int expected) {
  for (int value : fetch(device, N)) EXPECT(value == expected);
}

int main() {
  hipStream_t a, b;
  HIP(hipStreamCreateWithFlags(&a, hipStreamNonBlocking));
  HIP(hipStreamCreateWithPriority(&b, hipStreamNonBlocking, -1));
  hipEvent_t start, middle, end;
  for (hipEvent_t *event : {&start, &middle}) HIP(hipEventCreate(event));
  HIP(hipEventCreateWithFlags(&end, hipEventBlockingSync));
  int *values = allocate<int>(N), *flag;
  HIP(hipHostMalloc(&flag, sizeof *flag, hipHostMallocCoherent));
  *flag = 0;
  HIP(hipDeviceSynchronize());

  // Stream b waits for a, which waits for the host.
  HIP(hipEventRecord(start, a));
  await<<<1, 1, 0, a>>>(flag, 1);
  step<<<4, 256, 0, a>>>(values, 1);
  HIP(hipEventRecord(middle, a));
  HIP(hipStreamWaitEvent(b, middle, 0));
  step<<<4, 256, 0, b>>>(values, 2);
  HIP(hipLaunchHostFunc(b, [](void *flag) { *(int *)flag = 2; }, flag));
  HIP(hipEventRecord(end, b));
  usleep(100'000);
  EXPECT(hipEventQuery(end) == hipErrorNotReady && hipStreamQuery(a) == hipErrorNotReady);
  *(volatile int *)flag = 1;
  HIP(hipEventSynchronize(end));
  EXPECT(*flag == 2);
  expect_all(values, 12);
  float milliseconds;
  HIP(hipEventElapsedTime(&milliseconds, start, end));
  EXPECT(milliseconds > 10 && milliseconds < 60'000);

  await<<<1, 1, 0, a>>>(flag, 3);
  store<<<1, 1, 0, b>>>(flag, 3);
  HIP(hipStreamSynchronize(a));

  uint64_t *signal;
  HIP(hipExtMallocWithFlags((void **)&signal, sizeof *signal, hipMallocSignalMemory));
  *signal = 0;
  HIP(hipStreamWaitValue64(a, signal, 5, hipStreamWaitValueEq));
  EXPECT(hipStreamQuery(a) == hipErrorNotReady);
  HIP(hipStreamWriteValue64(b, signal, 5, 0));
  HIP(hipStreamSynchronize(a));

  hipGraph_t graph;
  hipGraphExec_t ready;
  HIP(hipStreamBeginCapture(a, hipStreamCaptureModeGlobal));
  for (int digit : {3, 4}) step<<<4, 256, 0, a>>>(values, digit);
  HIP(hipStreamEndCapture(a, &graph));
  HIP(hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
  for (int i = 0; i < 2; i++) HIP(hipGraphLaunch(ready, a));
  HIP(hipStreamSynchronize(a));
  expect_all(values, 123434);

  // More packets than a queue's ring holds.
  for (int i = 0; i <= 20'000; i++) store<<<1, 1, 0, a>>>(flag, i);
  HIP(hipStreamSynchronize(a));
  EXPECT(*flag == 20'000);
  for (hipStream_t stream : {a, b}) HIP(hipStreamDestroy(stream));
  puts("ok");
}
