// The device code that `loader.c` loads. Each kernel runs as one workgroup of 64 work-items.
#include "wavetap.h"

#define VARIABLE __attribute__((visibility("protected")))
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void

VARIABLE unsigned packet_header;
VARIABLE unsigned *tally;

KERNEL fill(unsigned *values) {
  unsigned id = __builtin_amdgcn_workitem_id_x();
  values[id] = id * FACTOR;
  packet_header = *(__attribute__((address_space(4))) unsigned short *)__builtin_amdgcn_dispatch_ptr();
  if (tally) __atomic_fetch_add(tally, 1, __ATOMIC_RELAXED);
  wavetap_emit(&id, sizeof id);
}

// The dispatch has no LDS, so each of its 64 stores is out of range.
KERNEL overrun(void) {
  extern __attribute__((address_space(3))) unsigned shared[];
  shared[__builtin_amdgcn_workitem_id_x()] = 7;
}

KERNEL spin(volatile unsigned *values) {
  while (values[0] == 0) __builtin_amdgcn_s_sleep(100);
}

// A probe, which the checks insert into other programs.
void count(void) {
  if (tally) __atomic_fetch_add(tally, 1, __ATOMIC_RELAXED);
}

// For `retention.c`. The loader does not put this section into GPU memory, so only a copy of the file can hold it.
#ifdef PADDING
__asm__(".pushsection .padding, \"\", @progbits\n.ascii \"PADDING\"\n.zero " PADDING "\n.popsection");
#endif
