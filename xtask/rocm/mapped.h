// HIP's virtual memory API, for the programs that use it.
#pragma once
#include "check.h"

constexpr size_t CHUNK = 2 << 20, INTS = CHUNK / sizeof(int);

inline hipMemGenericAllocationHandle_t create_chunk(hipMemAllocationHandleType export_as = hipMemHandleTypeNone) {
  hipMemAllocationProp properties{};
  properties.type = hipMemAllocationTypePinned;
  properties.requestedHandleType = export_as;
  properties.location = {hipMemLocationTypeDevice, 0};
  hipMemGenericAllocationHandle_t handle;
  HIP(hipMemCreate(&handle, CHUNK, &properties, 0));
  return handle;
}

inline int *reserve_chunks(size_t count) {
  void *address;
  HIP(hipMemAddressReserve(&address, count * CHUNK, 0, nullptr, 0));
  return (int *)address;
}

inline void map_chunk(int *address, hipMemGenericAllocationHandle_t handle,
                      hipMemAccessFlags rights = hipMemAccessFlagsProtReadWrite) {
  hipMemAccessDesc access{{hipMemLocationTypeDevice, 0}, rights};
  HIP(hipMemMap(address, CHUNK, 0, handle, 0));
  HIP(hipMemSetAccess(address, CHUNK, &access, 1));
}

__global__ void count_from(int *values, int first) {
  values[global_id()] = first + global_id();
}

inline void expect_count(const int *device, int first) {
  std::vector<int> values = fetch(device, 256);
  for (int i = 0; i < 256; i++) EXPECT(values[i] == first + i);
}
