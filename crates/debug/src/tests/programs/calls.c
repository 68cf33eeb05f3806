// Every kind of frame, called by some of the lanes.
#include "gpu.h"

CALLED int leaf(int n) { return n * 3 + 1; }

CALLED int through_pointer(int *p, int n) { return p[n & 3]; }

INLINED int inlined(int n) { return leaf(n) + leaf(n + 1); }

// Each level of the recursion has fewer active lanes, and lane 0 drops out first.
CALLED int recursive(int n) {
  if (n <= 0) return 1;
  return (recursive(n - 1) * n) ^ inlined(n);
}

// Overwrites the VGPRs in which its callers keep their return addresses, and saves only its active lanes of them.
CALLED int hungry(int n) {
  int rounds = 0;
  for (; n % 4; n++, rounds++)
    __asm__ volatile("v_mov_b32 v40, 1\n v_mov_b32 v41, 2\n v_mov_b32 v42, 3\n v_mov_b32 v43, 4\n s_mov_b32 s34, 5"
                     ::: "v40", "v41", "v42", "v43", "s34");
  return rounds;
}

CALLED int aligned(int n) {
  int table[4] __attribute__((aligned(128))) = {n, 1, 2, 3};
  return through_pointer(table, n) + hungry(n);
}

#if __clang_major__ >= 22
CALLED int growing(int n) {
  int table[4 + (n & 1)];
  table[n & 3] = n;
  return through_pointer(table, n) + n;
}
#else
#define growing aligned
#endif

CALLED int large(int n) {
  volatile int table[1500];
  table[n] = n;
  return hungry(table[n]) + table[n];
}

CALLED int tail(int n) { return aligned(n + 1); }

CALLED int indirect(int n) {
  int (*volatile chosen)(int) = n & 2 ? hungry : tail;
  return chosen(n) + leaf(n);
}

CALLED int branching(int n) {
  int sum = 0;
  for (int i = 0; i < (n & 3); i++) sum += i & n ? hungry(n + i) : recursive(i);
  return sum;
}

CALLED __attribute__((noreturn)) void fail(void) { __builtin_trap(); }

CALLED void check(int n) {
  if (n > 4) fail();
}

KERNEL kernel(int *out) {
  int item = ITEM;
  out[item] = recursive(item & 3);
  if (item % 3) out[item] += indirect(item) + growing(item) + large(item);
  out[item] += branching(item);
  check(item);
}
