// Kernels for the tests of `wavetap check`. A comment with a kernel's name marks the line of its bug, and one with
// `NAME, other` marks the line that the finding must also mention. `bad` is the workgroup that has the bug.
typedef unsigned u32;
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
#define SHARED static volatile __attribute__((address_space(3), loader_uninitialized))
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define LOCAL __builtin_amdgcn_workitem_id_x()
#define ITEM (GROUP * 128 + LOCAL)
#define BARRIER \
  (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))

KERNEL overrun(u32 *out, u32 bad) {
  out[ITEM + (GROUP == bad && LOCAL == 127)] = 1;  // overrun
}

KERNEL unset(u32 *out, u32 bad) {
  SHARED u32 tile[128];
  if (GROUP != bad || LOCAL != 77) tile[LOCAL] = LOCAL;
  BARRIER;
  u32 value = tile[127 - LOCAL];  // unset, other
  out[ITEM] = value * 3;          // unset
}

KERNEL no_barrier(u32 *out, u32 bad) {
  SHARED u32 tile[128];
  tile[LOCAL] = 0;
  BARRIER;
  tile[LOCAL] = LOCAL;  // no_barrier
  if (GROUP != bad) BARRIER;
  out[ITEM] = tile[127 - LOCAL];  // no_barrier, other
}

KERNEL shared_word(u32 *out, u32 bad) {
  if (LOCAL == 0) out[GROUP == bad ? 0 : ITEM] = GROUP + 1;  // shared_word
}

// Each wave appends its number, so the result shows the order in which they ran.
KERNEL order(u32 *out) {
  if (LOCAL % 64 == 0) out[1 + __atomic_fetch_add(out, 1, __ATOMIC_RELAXED)] = ITEM / 64;
}
