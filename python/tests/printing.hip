// Prints through hostcalls. With `main`, AMD's own runtime serves them, which is the judge for `launch`.
#include <hip/hip_runtime.h>

#include <cassert>

__global__ void formats(int n) {
  printf("%d %5d|%-5d|%05d %+d %u %x %#X %#o %c%%\n", n, n, n, n, -n, n, n, -n, -n, 'a' - n);
  printf("%ld %llu %hhd %hu %zu %*d|%-*.*f|\n", n * 10000000000L, ~0ull, n * 40, n, sizeof n, 6, n, 9, 2, n / 3.0);
  printf("%f %.3e %g %G %a %8.1f %f\n", n / 3.0f, n * 1e30, 1e-7 * n, 1e21, 0.75, -0.04, 1.0 / (n - n));
  printf("%s and %s, %p\n", "short", "a string that is too long for one packet of a hostcall, and takes three of them, "
         "since each has only seven words", (void *)0x1234);
}

__global__ void everyone() { printf("%d\n", int(blockIdx.x * blockDim.x + threadIdx.x)); }

__global__ void escapes() { printf("\x1b[2J%s\n", "\a"); }

__global__ void asserts(int n) { assert(threadIdx.x != n); }

int main() {
  formats<<<1, 1>>>(-7);
  return hipDeviceSynchronize();
}
