// A case is some assembly, and what it does to a wave, written as plain host code.
#include <algorithm>
#include <array>
#include <bit>
#include <cfenv>
#include <cfloat>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <vector>

using std::bit_cast, std::function, std::string, std::to_string, std::vector;
using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using u128 = unsigned __int128;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using i128 = __int128;
using f16 = _Float16;
using f32 = float;
using f64 = double;
using real = long double;

string chip;
int generation, lanes;

bool is_cdna3() { return chip == "gfx942" || chip == "gfx950"; }
u64 all_lanes() { return lanes == 64 ? ~0ull : ~0u; }

// Which floats a result holds. Their NaN payloads are not compared.
enum Format : u32 { BITS, F16, BF16, F32, F64 };

// How much state a case needs. kernel.rs loads and stores the same parts.
enum Window : u32 { NARROW, WIDE, MEMORY };

// Operands D, A, B and C start at these registers, vector or scalar. In the wide window they are 8 times as far apart.
enum { D = 0, A = 4, B = 8, C = 12, MASK_OUT = 16, MASK_IN = 18, AGPR = 128 };

enum : u32 { DX10_CLAMP = 1 << 8, IEEE = 1 << 9, FP16_OVFL = 1 << 23, USUAL_MODE = 0xf0 | DX10_CLAMP | IEEE };

struct Wave {
  u32 index, window, format, ulps;
  u64 exec, vcc;
  u32 m0, scc, mode, unused;
  u32 s[20];
  u32 v[192][64];
  u8 global[2048], lds[2048], scratch[64][32];

  bool active(int lane) const { return exec >> lane & 1; }
  u64 pair(int reg) const { return s[reg] | u64(s[reg + 1]) << 32; }
  void set_pair(int reg, u64 value) { s[reg] = value, s[reg + 1] = value >> 32; }

  // The registers from `reg` on, as one little-endian string of bits in each lane.
  u64 get(int reg, int lane, int first, int count) const {
    int at = reg + first / 32;
    u128 window = 0;
    for (int i = 0; 32 * i < first % 32 + count; i++) window |= u128(v[at + i][lane]) << 32 * i;
    return window >> first % 32 & ((u128(1) << count) - 1);
  }

  void set(int reg, int lane, int first, int count, u64 value) {
    int at = reg + first / 32;
    u128 mask = ((u128(1) << count) - 1) << first % 32, bits = u128(value) << first % 32 & mask;
    for (int i = 0; 32 * i < first % 32 + count; i++) v[at + i][lane] = (v[at + i][lane] & ~(mask >> 32 * i)) | bits >> 32 * i;
  }
};

struct Case {
  string assembly;
  // Turns the wave into what it must be afterwards. The second argument stays as it was before.
  function<void(Wave &, const Wave &)> run;
  // Replaces random bits with more telling inputs.
  function<void(Wave &)> prepare;
  Window window = NARROW;
  Format format = BITS;
  u32 ulps = 0, rounds = 4;
  bool varies_mode = false;
};

std::deque<Case> cases;

Case &add(string assembly, function<void(Wave &, const Wave &)> run, function<void(Wave &)> prepare = nullptr) {
  return cases.emplace_back(Case{assembly, run, prepare});
}

#define EACH_LANE for (int lane = 0; lane < lanes; lane++)
#define EACH_ACTIVE_LANE(wave) EACH_LANE if ((wave).active(lane))

string registers(string file, int first, int count = 1) {
  return file + (count == 1 ? to_string(first) : "[" + to_string(first) + ":" + to_string(first + count - 1) + "]");
}

string lane_mask(int first) { return registers("s", first, lanes / 32); }
string vcc() { return lanes == 64 ? "vcc" : "vcc_lo"; }

// A modifier such as op_sel:[0,1,1].
string bit_list(string name, u32 bits, int count) {
  string text = " " + name + ":[";
  for (int i = 0; i < count; i++) text += to_string(bits >> i & 1) + (i + 1 < count ? "," : "]");
  return text;
}

i64 sign_extend(u64 value, int bits) { return i64(value << (64 - bits)) >> (64 - bits); }
u64 low_bits(u64 value, int bits) { return bits == 64 ? value : value & ((1ull << bits) - 1); }

u64 random_state;

u64 random_bits() {
  random_state += 0x9e3779b97f4a7c15;
  u64 mixed = (random_state ^ random_state >> 32) * 0xd6e8feb86659fd93;
  mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93;
  return mixed ^ mixed >> 32;
}

u32 below(u32 limit) { return random_bits() % limit; }

u64 random_integer(int bits) {
  switch (below(6)) {
    case 0: return low_bits(i64(below(9)) - 4, bits);
    case 1: return low_bits(i64(below(300)) - 150, bits);
    case 2: return low_bits((1ull << (bits - 1)) + below(3) - 1, bits);
    case 3: return low_bits(random_bits(), bits) >> below(bits);
    default: return low_bits(random_bits(), bits);
  }
}

int width(Format format) { return format == F64 ? 64 : format == F32 ? 32 : 16; }
int mantissa_bits(Format format) { return format == F64 ? 52 : format == F32 ? 23 : format == F16 ? 10 : 7; }

// Zeros, denormals, infinities, both kinds of NaN, near-overflows and ties, besides ordinary values.
u64 random_float(Format format, bool tame = false) {
  int places = mantissa_bits(format), top = (1 << (width(format) - 1 - places)) - 1, bias = top / 2;
  u64 mantissa = low_bits(random_bits(), places);
  int exponent = bias - 4 + below(9);
  if (below(3) == 0) mantissa &= ~0ull << (places - below(6));
  if (!tame) {
    int exponents[] = {0, 0, 1, top, top - 1, int(below(top)), int(below(top)), std::min(bias + int(below(34)), top),
                       std::max(bias - int(below(28)), 0)};
    u64 mantissas[] = {0, 0, 0, 1, low_bits(~0ull, places)};
    if (below(2)) exponent = exponents[below(std::size(exponents))];
    if (below(3) == 0) mantissa = mantissas[below(std::size(mantissas))];
  }
  return u64(below(2)) << (width(format) - 1) | u64(exponent) << places | mantissa;
}

real value_of(Format format, u64 bits) {
  switch (format) {
    case F16: return f32(bit_cast<f16>(u16(bits)));
    case BF16: return bit_cast<f32>(u32(bits) << 16);
    case F32: return bit_cast<f32>(u32(bits));
    default: return bit_cast<f64>(bits);
  }
}

// Rounds in the host's present rounding mode.
u64 bits_of(Format format, real value) {
  if (format == F16) return bit_cast<u16>(f16(value));
  if (format == F32) return bit_cast<u32>(f32(value));
  if (format == F64) return bit_cast<u64>(f64(value));
  if (std::isfinite(value) && value != 0) {
    int last_place = std::max(ilogbl(value), -126) - 7;
    value = ldexpl(nearbyintl(ldexpl(value, -last_place)), last_place);
  }
  return bit_cast<u32>(f32(value)) >> 16;
}

u64 flushed(Format format, u64 bits) {
  u64 magnitude = low_bits(bits, width(format) - 1);
  return magnitude >> mantissa_bits(format) ? bits : bits - magnitude;
}

// MODE has one rounding field and one denormal field for f32, and one of each for the other widths.
int mode_field(u32 mode, int first, Format format) { return mode >> (format == F32 ? first : first + 2) & 3; }
bool keeps_inputs(u32 mode, Format format) { return mode_field(mode, 4, format) & 1; }
bool keeps_outputs(u32 mode, Format format) { return mode_field(mode, 4, format) & 2; }

void round_as(u32 mode, Format format) {
  int directions[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
  fesetround(directions[mode_field(mode, 0, format)]);
}
