// Kernels that reach, through clang's builtins and vector types, the families that plain C does not. Built for a GPU,
// each is one wave that fills `out`. Built for the host, each is the plain computation of the same thing:
//
//   kernels CHIP LANES inputs      writes struct Inputs
//   kernels CHIP LANES KERNEL      writes what that kernel must leave in `out`
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef _Float16 f16;
#define VECTOR(name, type, count) typedef type name __attribute__((ext_vector_type(count), aligned(1)))
VECTOR(f16x2, f16, 2);
VECTOR(f16x4, f16, 4);
VECTOR(f16x8, f16, 8);
VECTOR(f16x16, f16, 16);
VECTOR(i16x2, short, 2);
VECTOR(i16x4, short, 4);
VECTOR(i32x2, int, 2);
VECTOR(i32x4, int, 4);
VECTOR(i32x8, int, 8);
VECTOR(f32x2, float, 2);
VECTOR(f32x4, float, 4);
VECTOR(f32x8, float, 8);
VECTOR(f64x4, double, 4);
#define BITS(value) __builtin_bit_cast(u32, value)

enum { OUT_WORDS = 4096 };

// Matrices are [row][k] for A and [column][k] for B. Their products are exact in any order.
typedef struct {
  f16 halves[2][16][32];
  signed char bytes[2][16][32];
  u8 codes[2][16][128], scales[2][16][4];
  float addends[16][16];
  // Which two of every four k the sparse A has: the lower in bits 0 and 1, the higher in bits 2 and 3.
  u8 kept[16][8];
  float floats[3][64];
  f16x2 pairs[3][64];
  u32 words[64];
} Inputs;

// Some lanes stay out, so that EXEC is partial.
static int takes_part(int lane) { return lane % 5 != 3; }

// The same source serves both sides: the compiler alone decides how constants and halves are encoded.
static void vector_expressions(const Inputs *in, u32 *out, int lane) {
  f16x2 a = in->pairs[0][lane], b = in->pairs[1][lane], c = in->pairs[2][lane];
  i16x2 n = __builtin_bit_cast(i16x2, in->words[lane] & 0xbfffbfff);
  float x = in->floats[0][lane], y = in->floats[1][lane], z = in->floats[2][lane];
  f16x2 halves[] = {
      a + b, a * (f16x2){2, 2}, a + (f16x2){1, 0}, a + (f16x2){0, 4}, a.yx * -b, a * (f16x2){3, -5}, a / b,
      __builtin_elementwise_fma(a, (f16x2){0.5, 0.5}, c), __builtin_elementwise_fma(a, b, c) + b,
      (f16x2){(f16)x, (f16)y}, (f16x2){a.y, b.x * c.y}, __builtin_elementwise_sqrt(a),
      (f16x2){(f16)__builtin_fmaf(a.x, x, b.y), (f16)__builtin_fmaf(a.y, 2, c.x)},
  };
  i16x2 shorts[] = {n + (i16x2){1, 1}, n + (i16x2){-3, -3}, n + (i16x2){0, 7}, n + (i16x2){-1, 0}, n - (i16x2){0x3c00, 0x3c00},
                    n + (i16x2){0, 0x3f80}, n >> (i16x2){3, 3}, __builtin_elementwise_max(n, n.yx), __builtin_elementwise_add_sat(n, n)};
  f32x2 pair = {x, y}, scaled = pair * (f32x2){2, 2}, shifted = pair.yx + (f32x2){1, 0}, fused = __builtin_elementwise_fma(pair, -pair.yx, (f32x2){z, z});
  float singles[] = {
      scaled.x, scaled.y, shifted.x, shifted.y, fused.x, fused.y, x / y, __builtin_sqrtf(x), (double)x / y, __builtin_sqrt(z),
      __builtin_fmaf(a.x, b.y, x), __builtin_fmaf(a.y, 2, x), __builtin_fmaf(a.x, b.x, 1), __builtin_fmaf(-a.x, x, 0.5), a.x + x, (float)a.x * b.y,
  };
  out += lane;
  for (unsigned i = 0; i < sizeof halves / 4; i++, out += 128) out[0] = BITS((float)halves[i].x), out[64] = BITS((float)halves[i].y);
  for (unsigned i = 0; i < sizeof shorts / 4; i++, out += 64) *out = BITS((float)shorts[i].x) ^ (u16)shorts[i].y;
  for (unsigned i = 0; i < sizeof singles / 4; i++, out += 64) *out = BITS(singles[i]);
}

#ifdef __AMDGCN__
#define KERNEL(name)                                                                                       \
  static void name##_lane(const Inputs *in, u32 *out, int lane);                                           \
  __attribute__((amdgpu_kernel, visibility("protected"))) void name(const Inputs *in, u32 *out) {          \
    name##_lane(in, out, __builtin_amdgcn_workitem_id_x());                                                \
  }                                                                                                        \
  static void name##_lane(const Inputs *in, u32 *out, int lane)
// Some MFMA builtins claim to exist on every chip with any MFMA, so a newer sibling stands in for them.
#define HAS(builtin) __has_builtin(__builtin_amdgcn_##builtin)
// The vector of `type` that starts at `k` in this lane's row of A (0) or column of B (1).
#define FRAGMENT(type, matrices, which, k) *(const type *)&in->matrices[which][lane % 16][k]
// Loads C, applies `product` to it as `sum`, and stores D. `row` is the row of item `i`.
#define ACCUMULATE(type, row, product)                                                                     \
  type sum;                                                                                                \
  enum { COUNT = __builtin_vectorelements(type) };                                                         \
  for (int i = 0; i < COUNT; i++) sum[i] = in->addends[row][lane % 16];                                    \
  product;                                                                                                 \
  for (int i = 0; i < COUNT; i++) out[16 * (row) + lane % 16] = BITS((float)sum[i]);
#define GROUP (lane / 16)

KERNEL(expressions) {
  if (takes_part(lane)) vector_expressions(in, out, lane);
}

// The usual scan of a row of 16 lanes, after which each lane also gets its mirror image's sum.
KERNEL(row_scan) {
  int sum = takes_part(lane) ? in->words[lane] : 0;
#define STEP(control) sum += __builtin_amdgcn_update_dpp(0, sum, control, 15, 15, 0)
  STEP(0x111), STEP(0x112), STEP(0x114), STEP(0x118);
  out[lane] = sum;
  if (takes_part(lane)) out[64 + lane] = __builtin_amdgcn_update_dpp(7, sum, 0x140, 15, 15, 0);
}

KERNEL(lane_counts) {
  if (!takes_part(lane)) return;
  unsigned long long odd = __builtin_amdgcn_ballot_w64(in->words[lane] & 1);
  out[lane] = __builtin_amdgcn_mbcnt_hi(odd >> 32, __builtin_amdgcn_mbcnt_lo(odd, 0));
  out[64 + lane] = __builtin_amdgcn_readlane(in->words[lane], 17) ^ __builtin_amdgcn_readfirstlane(in->words[lane]);
}

#if HAS(permlanex16)
KERNEL(other_row_reversed) { out[lane] = __builtin_amdgcn_permlanex16(0, in->words[lane], 0x89abcdef, 0x01234567, 0, 0); }
#endif

#if HAS(fdot2)
KERNEL(dot_products) {
  if (!takes_part(lane)) return;
  f16x2 a = FRAGMENT(f16x2, halves, 0, 2 * GROUP), b = FRAGMENT(f16x2, halves, 1, 2 * GROUP);
  float c = in->addends[lane % 16][GROUP];
  out[lane] = BITS(__builtin_amdgcn_fdot2(a, b, c, 0));
  out[64 + lane] = BITS(__builtin_amdgcn_fdot2(a, (f16x2){2, 2}, c, 0));
  out[128 + lane] = BITS(__builtin_amdgcn_fdot2((f16x2){1, 0}, b, c, 0));
  out[192 + lane] = BITS(__builtin_amdgcn_fdot2(a.yx, -b, 1, 0));
  out[256 + lane] = __builtin_amdgcn_udot4(in->words[lane], in->words[63 - lane], -70000, 1);
}
#endif

#if HAS(cvt_pk_fp8_f32)
KERNEL(fp8_round_trip) {
  if (!takes_part(lane)) return;
  int codes = __builtin_amdgcn_cvt_pk_fp8_f32(in->floats[0][lane], in->floats[1][lane], 0, 0);
  codes = __builtin_amdgcn_cvt_pk_fp8_f32(in->floats[2][lane], 1, codes, 1);
  out[lane] = BITS(__builtin_amdgcn_cvt_f32_fp8(codes, 0));
  out[64 + lane] = BITS(__builtin_amdgcn_cvt_f32_fp8(codes, 1));
  out[128 + lane] = BITS(((f32x2)__builtin_amdgcn_cvt_pk_f32_fp8(codes, 1))[0]);
}
#endif

#if HAS(mfma_f32_16x16x16f16)
KERNEL(half_product) {
  ACCUMULATE(f32x4, 4 * GROUP + i, sum = __builtin_amdgcn_mfma_f32_16x16x16f16(FRAGMENT(f16x4, halves, 0, 4 * GROUP), FRAGMENT(f16x4, halves, 1, 4 * GROUP), sum, 0, 0, 0))
}

KERNEL(single_product) {
  ACCUMULATE(f32x4, 4 * GROUP + i, for (int k = GROUP; k < 16; k += 4) sum = __builtin_amdgcn_mfma_f32_16x16x4f32(FRAGMENT(f16, halves, 0, k), FRAGMENT(f16, halves, 1, k), sum, 0, 0, 0))
}
#endif

#if HAS(mfma_f64_16x16x4f64) && !defined(__gfx908__)
KERNEL(double_product) {
  ACCUMULATE(f64x4, GROUP + 4 * i, for (int k = GROUP; k < 16; k += 4) sum = __builtin_amdgcn_mfma_f64_16x16x4f64(FRAGMENT(f16, halves, 0, k), FRAGMENT(f16, halves, 1, k), sum, 0, 0, 0))
}
#endif

#if HAS(mfma_f32_16x16x32_fp8_fp8) || (defined(__GFX12__) && LANES == 64)
KERNEL(sparse_product) {
  f16x4 a;
  int indices = in->kept[lane % 16][2 * GROUP] | in->kept[lane % 16][2 * GROUP + 1] << 4;
  for (int i = 0; i < 4; i++) a[i] = FRAGMENT(f16, halves, 0, 8 * GROUP + i / 2 * 4 + (indices >> 2 * i & 3));
  f16x8 b = FRAGMENT(f16x8, halves, 1, 8 * GROUP);
#ifdef __GFX12__
  ACCUMULATE(f32x4, GROUP % 2 * 8 + GROUP / 2 * 4 + i, sum = __builtin_amdgcn_swmmac_f32_16x16x32_f16_w64(a, b, sum, indices))
#else
  ACCUMULATE(f32x4, 4 * GROUP + i, sum = __builtin_amdgcn_smfmac_f32_16x16x32_f16(a, b, sum, indices << 8, 0, 1))
#endif
}
#endif

#if HAS(mfma_f32_16x16x32_fp8_fp8)
KERNEL(byte_product) {
  ACCUMULATE(i32x4, 4 * GROUP + i, sum = __builtin_amdgcn_mfma_i32_16x16x32_i8(FRAGMENT(long, bytes, 0, 8 * GROUP), FRAGMENT(long, bytes, 1, 8 * GROUP), sum, 0, 0, 0))
}

KERNEL(fp8_product) {
  ACCUMULATE(f32x4, 4 * GROUP + i, sum = __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(FRAGMENT(long, codes, 0, 8 * GROUP), FRAGMENT(long, codes, 1, 8 * GROUP), sum, 0, 0, 0))
}
#endif

#if HAS(mfma_scale_f32_16x16x128_f8f6f4)
KERNEL(scaled_product) {
  i32x8 factors[2];
  for (int which = 0; which < 2; which++)
    factors[which].lo = FRAGMENT(i32x4, codes, which, 16 * GROUP), factors[which].hi = FRAGMENT(i32x4, codes, which, 64 + 16 * GROUP);
  int a_scale = FRAGMENT(u8, scales, 0, GROUP) << 8, b_scale = FRAGMENT(u8, scales, 1, GROUP) << 16;
  ACCUMULATE(f32x4, 4 * GROUP + i, sum = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(factors[0], factors[1], sum, 0, 0, 1, a_scale, 2, b_scale))
}
#endif

#if defined(__GFX11__) && LANES == 32
KERNEL(half_product) {
  ACCUMULATE(f32x8, 2 * i + GROUP, sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(FRAGMENT(f16x16, halves, 0, 0), FRAGMENT(f16x16, halves, 1, 0), sum))
}

KERNEL(byte_product) {
  ACCUMULATE(i32x8, 2 * i + GROUP, for (int k = 0; k < 32; k += 16) sum = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(1, FRAGMENT(i32x4, bytes, 0, k), 1, FRAGMENT(i32x4, bytes, 1, k), sum, 0))
}
#elif defined(__GFX11__)
KERNEL(half_product) {
  ACCUMULATE(f32x4, 4 * i + GROUP, sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w64(FRAGMENT(f16x16, halves, 0, 0), FRAGMENT(f16x16, halves, 1, 0), sum))
}
#elif defined(__GFX12__) && LANES == 32
KERNEL(half_product) {
  ACCUMULATE(f32x8, 8 * GROUP + i, sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(FRAGMENT(f16x8, halves, 0, 8 * GROUP), FRAGMENT(f16x8, halves, 1, 8 * GROUP), sum))
}

KERNEL(fp8_product) {
  ACCUMULATE(f32x8, 8 * GROUP + i, for (int k = 8 * GROUP; k < 32; k += 16) sum = __builtin_amdgcn_wmma_f32_16x16x16_fp8_fp8_w32_gfx12(FRAGMENT(i32x2, codes, 0, k), FRAGMENT(i32x2, codes, 1, k), sum))
}
#endif

#else
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static Inputs in;
static u32 out[OUT_WORDS];
static const char *chip, *kernel;

static int is(const char *name) { return !strcmp(kernel, name); }
static int on(const char *name) { return !strcmp(chip, name); }

static float awkward(void) {
  static const float values[] = {0, -0.f, INFINITY, -INFINITY, NAN, 1e-40f, -3e-6f, 0x1p-9f, 248, 464, 65520, 3e38f};
  return rand() % 4 ? (rand() % 20001 - 10000) / 777.f : values[rand() % (sizeof values / 4)];
}

static void choose_inputs(void) {
  for (int which = 0; which < 2; which++)
    for (int line = 0; line < 16; line++)
      for (int k = 0; k < 128; k++) {
        // Row 3 of A is all denormals.
        int tiny = which == 0 && line == 3;
        in.halves[which][line][k % 32] = (rand() % 33 - 16) * (tiny ? 0x1p-24 : 0.25);
        in.bytes[which][line][k % 32] = rand();
        in.codes[which][line][k] = (tiny ? 1 + rand() % 7 : 48 + rand() % 16) | rand() % 2 << 7;
        in.scales[which][line][k % 4] = 126 + rand() % 3;
        in.addends[line][k % 16] = line == 3 ? 0 : rand() % 64 - 32;
        in.kept[line][k % 8] = "\x4\x8\xc\x9\xd\xe"[rand() % 6];
      }
  in.halves[0][5][2] = INFINITY, in.halves[1][9][7] = NAN, in.codes[0][5][2] = on("gfx942") ? 0x80 : 0x7f;
  for (int lane = 0; lane < 64; lane++) {
    for (int i = 0; i < 3; i++) in.floats[i][lane] = awkward(), in.pairs[i][lane] = (f16x2){awkward(), awkward()};
    in.words[lane] = rand() ^ (u32)rand() << 16;
  }
}

static double fp8(u8 code) {
  if (on("gfx942") ? code == 0x80 : code % 128 == 127) return NAN;
  int exponent = code >> 3 & 15;
  return ldexp(code % 8 + (exponent ? 8 : 0), (exponent ? exponent : 1) - (on("gfx942") ? 11 : 10)) * (code & 128 ? -1 : 1);
}

static float nearest_fp8(float value) {
  int last_place = fmax(logbf(value), on("gfx942") ? -7 : -6) - 3;
  float rounded = isfinite(value) ? ldexpf(nearbyintf(ldexpf(value, -last_place)), last_place) : NAN;
  return fabsf(rounded) > (on("gfx942") ? 240 : 448) ? NAN : on("gfx942") ? rounded + 0 : rounded;
}

static double half(f16 value, int flushes) { return flushes && fabs(value) < 0x1p-14 ? 0 * value : value; }

static double term(int row, int column, int k) {
  if (is("byte_product")) return in.bytes[0][row][k] * in.bytes[1][column][k];
  if (is("fp8_product")) return fp8(in.codes[0][row][k]) * fp8(in.codes[1][column][k]);
  if (is("scaled_product")) return ldexp(fp8(in.codes[0][row][k]) * fp8(in.codes[1][column][k]), in.scales[0][row][k / 32] + in.scales[1][column][k / 32] - 254);
  if (is("sparse_product") && k % 4 != in.kept[row][k / 4] % 4 && k % 4 != in.kept[row][k / 4] / 4) return 0;
  return half(in.halves[0][row][k], is("half_product") && on("gfx90a")) * in.halves[1][column][k];
}

static void product(void) {
  int depth = is("scaled_product") ? 128 : is("byte_product") || is("fp8_product") || is("sparse_product") ? 32 : 16;
  for (int row = 0; row < 16; row++)
    for (int column = 0; column < 16; column++) {
      double sum = in.addends[row][column];
      for (int k = 0; k < depth; k++) sum += term(row, column, k);
      out[16 * row + column] = BITS((float)sum);
    }
}

static u32 dot(f16x2 a, f16x2 b, float c) {
  int flushes = on("gfx90a") || on("gfx942");
  return BITS((float)(c + half(a.x, flushes) * half(b.x, flushes) + half(a.y, flushes) * half(b.y, flushes)));
}

static void dot_products(int lane) {
  f16x2 a = *(f16x2 *)&in.halves[0][lane % 16][lane / 16 * 2], b = *(f16x2 *)&in.halves[1][lane % 16][lane / 16 * 2];
  float c = in.addends[lane % 16][lane / 16];
  out[lane] = dot(a, b, c), out[64 + lane] = dot(a, (f16x2){2, 2}, c), out[128 + lane] = dot((f16x2){1, 0}, b, c), out[192 + lane] = dot(a.yx, -b, 1);
  unsigned long sum = -70000u;
  for (int first = 0; first < 32; first += 8) sum += (u8)(in.words[lane] >> first) * (u8)(in.words[63 - lane] >> first);
  out[256 + lane] = sum > -1u ? -1u : sum;
}

static void one_lane(int lane) {
  if (is("other_row_reversed")) out[lane] = in.words[lane ^ 31];
  for (int other = lane / 16 * 16; is("row_scan") && other <= lane; other++) out[lane] += takes_part(other) ? in.words[other] : 0;
  if (!takes_part(lane)) return;
  if (is("expressions")) vector_expressions(&in, out, lane);
  if (is("dot_products")) dot_products(lane);
  for (int i = 0; is("fp8_round_trip") && i < 3; i++) out[64 * i + lane] = BITS(nearest_fp8(in.floats[i][lane]));
  if (is("lane_counts")) {
    for (int other = 0; other < lane; other++) out[lane] += takes_part(other) && in.words[other] & 1;
    out[64 + lane] = in.words[17] ^ in.words[0];
  }
}

int main(int argc, char **argv) {
  int lanes = atoi(argv[2]);
  chip = argv[1], kernel = argv[3];
  choose_inputs();
  if (is("inputs")) return !fwrite(&in, sizeof in, 1, stdout);
  if (strstr(kernel, "_product") && !is("dot_products")) product();
  for (int lane = 0; lane < lanes; lane++) one_lane(lane);
  for (int lane = 0; is("row_scan") && lane < lanes; lane++)
    if (takes_part(lane)) out[64 + lane] = takes_part(lane ^ 15) ? out[lane ^ 15] : 7;
  return !fwrite(out, sizeof out, 1, stdout);
}
#endif
