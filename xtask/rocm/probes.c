// The probes that `tools.hip` and `host.hip` are run with.
#include "wavetap.h"

#define VARIABLE __attribute__((visibility("protected")))

VARIABLE unsigned long lanes;
VARIABLE unsigned *tally;

// This probe uses the stack, so the rewriter must add scratch that the kernel did not ask for.
void count(unsigned weight) {
  volatile unsigned weights[300];
  unsigned slot = __builtin_amdgcn_workitem_id_x() % 300;
  weights[slot] = weight;
  __atomic_fetch_add(&lanes, weights[slot], __ATOMIC_RELAXED);
  if (tally) __atomic_fetch_add(&tally[__builtin_amdgcn_workgroup_id_x()], 1, __ATOMIC_RELAXED);
}

// Emits each number below the final value of `lanes` once.
void number(unsigned records) {
  for (unsigned long first = __atomic_fetch_add(&lanes, records, __ATOMIC_RELAXED), n = first; n < first + records; n++)
    wavetap_emit(&n, sizeof n);
}
