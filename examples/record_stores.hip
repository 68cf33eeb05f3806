// A probe that tells the host what each work-item of the last workgroup stores.
#include <hip/hip_runtime.h>

#include "wavetap.h"

extern "C" __device__ __attribute__((used)) void record_store(float value) {
  if (blockIdx.x != gridDim.x - 1) return;
  unsigned record[] = {threadIdx.x, unsigned(value)};
  wavetap_emit(record, sizeof record);
}
