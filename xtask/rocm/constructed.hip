// Prints the sum of two device variables that a constructor has set.
#include "check.h"

__device__ int first, second;

__attribute__((constructor)) __device__ void construct() { first = second = 42; }

__global__ void add(int *sum) { *sum = first + second; }

int main() {
  int *sum = allocate<int>(1);
  add<<<1, 1>>>(sum);
  printf("%d\n", fetch(sum, 1)[0]);
}
