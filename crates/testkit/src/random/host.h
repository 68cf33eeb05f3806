
// Reads the input from standard input, and writes each kernel's result to standard output.
#include <stdio.h>

_Static_assert(sizeof(struct Result) == RESULT_BYTES, "the result's layout");

int main(void) {
  static struct In in;
  void (*kernels[])(ARGUMENTS, u32 group) = {KERNELS};
  if (fread(&in, sizeof in, 1, stdin) != 1) return 1;
  for (u32 k = 0; k < sizeof kernels / sizeof *kernels; k++) {
    struct Result result = {0};
    for (u32 group = 0; group < GROUPS; group++) kernels[k](&in, &result, ARGUMENT, group);
    if (fwrite(&result, sizeof result, 1, stdout) != 1) return 1;
  }
}
