// Counts the steps that take each number from 1 to n down to 1, by halving it if it is even and otherwise tripling it
// and adding one. Neighbouring lanes need very different numbers of steps, which a profile shows as half-empty waves.
//
// collatz.hsaco is this file, built in this directory with:
//
//   clang-22 -O2 -gline-tables-only -fdebug-compilation-dir=examples --target=amdgcn-amd-amdhsa -mcpu=gfx90a \
//     -nogpulib -nostdlib -fno-ident collatz.c -o collatz.hsaco

__attribute__((amdgpu_kernel, visibility("protected"))) void collatz(unsigned *steps, unsigned n) {
  unsigned i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + __builtin_amdgcn_workitem_id_x();
  if (i >= n) return;

  unsigned count = 0;
  for (unsigned long x = i + 1; x != 1; count++) {
    if (x % 2 == 0)
      x /= 2;
    else
      x = 3 * x + 1;
  }
  steps[i] = count;
}
