// What the random kernels are made of. Each means the same on the GPU and on the host.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;
typedef u16 u16x2 __attribute__((vector_size(4)));
typedef i16 i16x2 __attribute__((vector_size(4)));
typedef f16 f16x2 __attribute__((vector_size(4)));
typedef f32 f32x2 __attribute__((vector_size(8)));
typedef u32 u32x4 __attribute__((vector_size(16), aligned(8)));

// One cell serves one kind of atomic operation, so the order of the work-items does not matter.
struct Cells { u32 u32[16]; u64 u64[16]; f32 f32[2]; f64 f64[1]; };
struct Own { u64 u64; u32 u32; u16 u16; u8 u8, unused; };
struct In { u64 u64[TABLE]; f64 f64[TABLE]; f32 f32[TABLE]; };
struct Out { struct { u64 sum, variables; struct Own own; u32x4 wide; } items[ITEMS]; struct Cells local; };
struct Result { struct Out groups[GROUPS]; struct Cells global; };

// A phase writes its item's slot of one half, and reads any slot of the other.
struct Shared { struct Own slots[2][ITEMS]; struct Cells cells; };

#define ARGUMENTS const struct In *restrict in, struct Result *restrict result, u32 argument
#define FUNCTION static __attribute__((noinline))

#ifdef __AMDGCN__
#define KERNEL(name, fields)                                                                     \
  __attribute__((amdgpu_kernel, visibility("protected"))) void name(ARGUMENTS) {                 \
    static __attribute__((address_space(3), loader_uninitialized)) struct Shared local;          \
    __attribute__((address_space(3))) struct Shared *shared = &local;                            \
    u32 group = __builtin_amdgcn_workgroup_id_x(), item = __builtin_amdgcn_workitem_id_x();      \
    struct { fields } s;
#define PHASE
#define BARRIER                                          \
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"); \
  __builtin_amdgcn_s_barrier();                          \
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
#else
// The host runs a phase for every work-item before it starts the next.
#define KERNEL(name, fields)                  \
  static void name(ARGUMENTS, u32 group) {    \
    struct Shared local, *shared = &local;    \
    struct { fields } states[ITEMS];
#define s states[item]
#define PHASE for (u32 item = 0; item < ITEMS; item++)
#define BARRIER
#endif

#define MINE result->groups[group].items[item]
#define BEGIN                                                                           \
  shared->slots[0][item] = shared->slots[1][item] = MINE.own =                          \
      (struct Own){in->u64[item % TABLE], item * 0x9e3779b9u, item * 771, item * 3};    \
  if (item < sizeof(struct Cells) / 4) ((u32 *)&shared->cells)[item] = item < 48 ? item * 0x85ebca6bu : 0;
#define END                                                                                              \
  PHASE if (item < sizeof(struct Cells) / 4)                                                             \
    ((u32 *)&result->groups[group].local)[item] = ((u32 *)&shared->cells)[item];                         \
  }

// No NaN's sign or payload reaches an integer, and no NaN signals.
#define CAST(T, x) __builtin_bit_cast(T, x)
#define BITS(U, x) ({ __auto_type x_ = (x); x_ != x_ ? (U)1 : CAST(U, x_); })
#define FLOAT(F, x) ({ F x_ = CAST(F, x); x_ != x_ ? (F)__builtin_nanf("") : x_; })
#define TO_INTEGER(T, F, x, low, high) ({ F x_ = (x); x_ > (F)(low) && x_ < (F)(high) ? (T)x_ : (T)7; })
#define DIVIDE(T, a, operator, b) ({ T a_ = (a), b_ = (b); b_ == 0 || b_ == (T)-1 ? a_ : a_ operator b_; })
#define MIN __builtin_elementwise_min
#define MAX __builtin_elementwise_max
#define OVERFLOWS(T, operation, a, b) ({ T r_; __builtin_##operation##_overflow(a, b, &r_); })
#define RELAXED __ATOMIC_RELAXED
#define FOLD(sum, x) sum = (sum << 7 | sum >> 57) + (x)

// Clang 22 miscompiles this builtin there: it copies each half of the operand with a 16-bit move.
#if defined(__GFX11__) && !defined(__OPTIMIZE__)
#define __builtin_bswap64(x) ({ u64 y_ = (x); (u64)__builtin_bswap32(y_) << 32 | __builtin_bswap32(y_ >> 32); })
#endif

static const u32 constants[8] = {0x243f6a88, 0x85a308d3, 0x13198a2e, 3, 0xa4093822, 0x299f31d0, 0, 0xec4e6c89};

// The pointer may lead to any address space.
FUNCTION u32 through(u32 *pointer, u32 value) {
  u32 old = *pointer;
  *pointer = old * 5 + value;
  return old;
}

FUNCTION u32 recurse(u32 depth, u32 value) {
  return depth ? (recurse(depth - 1, value * 3 + 1) ^ value) * 7 - depth : value;
}
