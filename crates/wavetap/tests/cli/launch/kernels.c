// Kernels for the tests of `wavetap launch`.
typedef unsigned u32;
typedef unsigned long u64;
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
#define VARIABLE __attribute__((visibility("protected"), used))
#define ITEM (__builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + __builtin_amdgcn_workitem_id_x())

KERNEL scalars(double *out, unsigned char a, short b, int c, long d, _Float16 e, float f, double g) {
  out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = f, out[6] = g;
}

struct view {
  char scale;
  const short *data;
  short count;
};

KERNEL sum_view(struct view view, int *out, int *optional) {
  for (int k = 0; k < view.count; k++) *out += view.scale * view.data[k];
  if (optional) *out += *optional;
}

KERNEL twice(float *values) { values[ITEM] *= 2; }

KERNEL fill(u32 *out) {
  out[ITEM] = ITEM;  // fill
}

KERNEL shape(u32 *out) {
  const __attribute__((address_space(4))) u32 *hidden = __builtin_amdgcn_implicitarg_ptr();
  out[0] = hidden[0], out[1] = hidden[1], out[2] = hidden[2];
  out[3] = __builtin_amdgcn_workgroup_size_x(), out[4] = __builtin_amdgcn_workgroup_size_y();
  out[5] = __builtin_amdgcn_grid_size_y(), out[6] = __builtin_amdgcn_grid_size_z();
}

extern __attribute__((address_space(3))) u32 dynamic[];

KERNEL reverse(u32 *out) {
  dynamic[ITEM] = ITEM + 1;  // reverse
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
  __builtin_amdgcn_s_barrier();
  out[ITEM] = dynamic[3 - ITEM];
}

__attribute__((noinline)) static u32 depth(u32 n) {
  volatile u32 frame[8] = {n};
  return n ? depth(n - 1) + (frame[0] == n) : 0;
}

KERNEL recurse(u32 *out, u32 n) {
  *out = depth(n);  // recurse
}

VARIABLE u32 factor = 3;
VARIABLE short table[3];
VARIABLE u32 *sink;
VARIABLE u64 total;

KERNEL variables(void) {
  total = factor * (table[0] + table[1] + table[2]);
  if (sink) *sink = total + 1;
}

KERNEL spin(u32 *flag) {
  if (__builtin_amdgcn_workitem_id_x() == 0)
    while (!__atomic_load_n(flag + 1, __ATOMIC_ACQUIRE)) {}  // spin
  __builtin_amdgcn_s_barrier();
}

KERNEL endless(volatile u32 *count) {
  for (;;) ++*count;  // endless
}

// Follows the pointer that HIP's malloc uses.
KERNEL heap(u64 *out) {
  *out = ((u64 *const __attribute__((address_space(4))) *)__builtin_amdgcn_implicitarg_ptr())[12][3];  // heap
}

// Meets the other workgroups as HIP's cooperative groups do, by the counter and the count that a runtime provides.
KERNEL cooperate(u32 *out) {
  u32 *grid = ((u32 *const __attribute__((address_space(4))) *)__builtin_amdgcn_implicitarg_ptr())[11];
  __atomic_fetch_add(grid + 8, 1, __ATOMIC_RELAXED);
  while (__atomic_load_n(grid + 8, __ATOMIC_RELAXED) < grid[10]) {}
  out[ITEM] = grid[8];
}

KERNEL illegal(u32 *out) {
  __asm__ volatile(".long 0xffffffff");  // illegal
}

#ifdef __gfx90a__
KERNEL image(u32 *out) {
  __asm__ volatile("image_load v0, v0, s[0:7] dmask:1 unorm" : : : "v0");  // image
}
#endif
