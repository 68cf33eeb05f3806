// Accesses whose cost follows from a stride. A comment marks each line that a test looks at.
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected")))
#define LDS static volatile __attribute__((address_space(3), loader_uninitialized))
#define LANE __builtin_amdgcn_workitem_id_x()

typedef unsigned quad __attribute__((vector_size(16)));
typedef unsigned loose_quad __attribute__((vector_size(16), aligned(4)));
typedef volatile __attribute__((address_space(1))) unsigned global;

KERNEL void strided(global *words, unsigned stride, unsigned lanes) {
  if (LANE < lanes) words[LANE * stride] = 1; // strided
}

KERNEL void straddling(global *words, unsigned stride, unsigned start) {
  *(volatile __attribute__((address_space(1))) loose_quad *)(words + start + LANE * stride) = (loose_quad){0}; // straddling
}

KERNEL void banked(global *unused, unsigned stride, unsigned lanes) {
  LDS unsigned words[64 * 64];
  if (LANE < lanes) (void)words[LANE * stride]; // banked
}

KERNEL void banked_wide(global *unused, unsigned stride, unsigned lanes) {
  LDS quad quads[64 * 16];
  if (LANE < lanes) (void)quads[LANE * stride]; // banked_wide
}

// The first lanes go to LDS, and the rest to global memory.
KERNEL void flat(global *words, unsigned stride, unsigned lanes) {
  LDS unsigned shared[64 * 64];
  volatile unsigned *either = LANE < lanes ? (volatile unsigned *)shared : (volatile unsigned *)words;
  __asm__("" : "+v"(either));
  either[LANE * stride] = 1; // flat
}

KERNEL void private(global *unused, unsigned stride, unsigned start) {
  unsigned words[64];
  *(volatile __attribute__((address_space(5))) unsigned *)&words[start + LANE * stride] = 1; // private
}

// Each lane takes the number of its element from a table, which has a part for each workgroup.
#define TABLED(name, type)                                                                                             \
  KERNEL void name(const unsigned *table, unsigned lanes) {                                                            \
    LDS type elements[2048];                                                                                           \
    unsigned number = table[__builtin_amdgcn_workgroup_id_x() * lanes + LANE];                                         \
    if (number < 2048) (void)elements[number];                                                                         \
  }
TABLED(tabled_4, unsigned)
TABLED(tabled_8, unsigned long)
TABLED(tabled_16, quad)
