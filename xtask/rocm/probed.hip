// Prints the sum of what 300 threads store. -DLIBRARY builds all but `main`, and -DUSER builds only `main`.
#include "check.h"

#include <numeric>

unsigned sum();

#ifndef USER
__global__ void fill(unsigned *values) {
  unsigned id = global_id(), value = id;
  // A rare instruction, so that `--at mnemonic:` matches only this place.
  asm("v_bfrev_b32 %0, %1" : "=v"(value) : "v"(values[id]));
  values[id] = value + id;
}

unsigned sum() {
  auto *values = allocate<unsigned>(300);
  fill<<<3, 100>>>(values);
  auto host = fetch(values, 300);
  return std::accumulate(host.begin(), host.end(), 0u);
}
#endif

#ifndef LIBRARY
int main() { printf("%u\n", sum()); }
#endif
