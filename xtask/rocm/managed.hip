// `__managed__` variables, for `--set` and `--dump`.
//
//   managed launch    runs `bump` once on each GPU, prints `counter`, and then adds 1000 to it on the host
//   managed idle      loads its code, but runs no kernel
//   managed MODULE    twice loads that build of this file, runs its `bump`, and unloads it
#include "check.h"

#include <cstring>

__managed__ int counter = 7;
__managed__ float table[4] = {1, 2, 3, 4};
__device__ int plain;

extern "C" __global__ void bump() {
  atomicAdd(&counter, 1);
  table[threadIdx.x] *= 2;
}

int main(int, char **arguments) {
  if (!strcmp(arguments[1], "launch")) {
    int gpus;
    HIP(hipGetDeviceCount(&gpus));
    for (int gpu = 0; gpu < gpus; gpu++) {
      HIP(hipSetDevice(gpu));
      bump<<<1, 4>>>();
      HIP(hipDeviceSynchronize());
    }
    printf("%d\n", counter);
    counter += 1000;
  } else if (!strcmp(arguments[1], "idle")) {
    int one = 1;
    HIP(hipMemcpyToSymbol(HIP_SYMBOL(plain), &one, sizeof one));
  } else {
    for (int round = 0; round < 2; round++) {
      hipModule_t module;
      hipFunction_t function;
      HIP(hipModuleLoad(&module, arguments[1]));
      HIP(hipModuleGetFunction(&function, module, "bump"));
      HIP(hipModuleLaunchKernel(function, 1, 1, 1, 4, 1, 1, 0, nullptr, nullptr, nullptr));
      HIP(hipDeviceSynchronize());
      HIP(hipModuleUnload(module));
    }
  }
}
