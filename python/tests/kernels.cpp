// Kernels for the tests of `wavetap.launch`. A comment at the end of a line names it for the tests.
#define KERNEL __attribute__((amdgpu_kernel)) void
#define ITEM \
  (__builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + __builtin_amdgcn_workitem_id_x())

KERNEL saxpy(unsigned n, float a, const float *x, float *y) {
  if (ITEM < n) y[ITEM] += a * x[ITEM];  // saxpy
}

extern "C" KERNEL copy(const unsigned char *from, unsigned char *to) {
  to[ITEM] = from[ITEM];  // copy
}

struct Span {
  int *first;
  short step;
  double start;
};

extern "C" KERNEL fill(Span span) { span.first[ITEM] = span.start + span.step * int(ITEM); }

__attribute__((address_space(1))) int launches = 40;

extern "C" KERNEL count(int *out) { *out = ++launches; }

// Only the last workgroup never ends, so that it is likely to run on another thread than the caller's.
extern "C" KERNEL spin(volatile unsigned *flags, unsigned last) {
  for (int round = 0; round < 20000; round++) flags[2 + ITEM]++;
  if (__builtin_amdgcn_workgroup_id_x() != last) return;
  flags[1] = 1;
  while (!flags[0]) flags[2 + ITEM]++;
}

extern "C" KERNEL poke(char *base, long offset) { base[offset] = 1; }

extern "C" KERNEL add_narrow(unsigned short *counts) { __atomic_fetch_add(counts + ITEM % 3, 1, __ATOMIC_RELAXED); }

extern "C" KERNEL add_wide(unsigned *counts) { __atomic_fetch_add(counts + 1, 1, __ATOMIC_RELAXED); }

extern "C" KERNEL swap_wide(unsigned *cells) { cells[0] = __atomic_exchange_n(cells + 1, 1, __ATOMIC_RELAXED); }

extern "C" KERNEL load_wide(const unsigned *from, unsigned *to) { to[ITEM] = from[ITEM]; }

extern "C" KERNEL vote(unsigned *winner) { *winner = 7; }
