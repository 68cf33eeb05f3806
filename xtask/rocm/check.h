// What the test programs share. Each computes its expected values on the host.
#pragma once
#include <glob.h>
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define EXPECT(condition)                                                 \
  do {                                                                    \
    if (!(condition)) {                                                   \
      fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
      _Exit(99);                                                          \
    }                                                                     \
  } while (0)

#define HIP(call) EXPECT((call) == hipSuccess)

template <typename T> T *allocate(size_t count) {
  T *device;
  HIP(hipMalloc(&device, count * sizeof(T)));
  HIP(hipMemset(device, 0, count * sizeof(T)));
  return device;
}

template <typename T> T *upload(const std::vector<T> &host) {
  T *device = allocate<T>(host.size());
  HIP(hipMemcpy(device, host.data(), host.size() * sizeof(T), hipMemcpyHostToDevice));
  return device;
}

template <typename T> std::vector<T> fetch(const T *device, size_t count) {
  std::vector<T> host(count);
  HIP(hipMemcpy(host.data(), device, count * sizeof(T), hipMemcpyDeviceToHost));
  return host;
}

// The ID of the process that runs the virtual driver's threads. The program must have no other child.
inline pid_t driver_process() {
  glob_t lists;
  pid_t child = 0;
  EXPECT(glob("/proc/self/task/*/children", 0, nullptr, &lists) == 0);
  for (size_t i = 0; i < lists.gl_pathc && !child; i++) {
    if (FILE *list = fopen(lists.gl_pathv[i], "r")) {
      if (fscanf(list, "%d", &child) != 1) child = 0;
      fclose(list);
    }
  }
  globfree(&lists);
  EXPECT(child);
  return child;
}

__device__ inline int global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }
