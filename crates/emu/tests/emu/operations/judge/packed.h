// Packed operations, mixed precision and dot products.

void both_halves(string names, string single) {
  Operation copy = operation(single);
  copy.name = names, copy.traits |= PACKED;
  operations.push_back(copy);
}

// Bit i of each is for source i.
struct Selectors {
  u32 op_sel, op_sel_hi, neg, neg_hi;
  string text(int count) const {
    string selects = op_sel == 0 && op_sel_hi == 7 ? "" : bit_list("op_sel", op_sel, count) + bit_list("op_sel_hi", op_sel_hi, count);
    return selects + (neg ? bit_list("neg_lo", neg, count) : "") + (neg_hi ? bit_list("neg_hi", neg_hi, count) : "");
  }
  u16 half(u32 word, int source, int high) const {
    return word >> 16 * ((high ? op_sel_hi : op_sel) >> source & 1) ^ ((high ? neg_hi : neg) >> source & 1) << 15;
  }
};

u64 significand_of(real value) {
  int exponent;
  return std::isfinite(value) ? u64(ldexpl(frexpl(fabsl(value), &exponent), 64)) : 0;
}

// a * b + c, rounded to odd if it is inexact, so that a later rounding is the only one that counts.
real sticky_fma(f32 a, f32 b, f32 c) {
  int direction = fegetround();
  volatile real product = real(a) * b, sum = product + c;
  fesetround(FE_DOWNWARD);
  volatile real below = product + c;
  fesetround(FE_UPWARD);
  volatile real above = product + c;
  fesetround(direction);
  return below < above ? (significand_of(below) & 1 ? below : above) : sum;
}

// A source is a half if its op_sel_hi is set. The last source is written as -|x|, or as a constant.
void mixed_precision(string kind, string result, Selectors selectors, string last, bool clamp) {
  string text = "v_" + kind + "_mix" + result + " v0, v4, v8, " + last + bit_list("op_sel", selectors.op_sel, 3) +
                bit_list("op_sel_hi", selectors.op_sel_hi, 3) + (clamp ? " clamp" : "");
  auto format = [=](int i) { return selectors.op_sel_hi >> i & 1 ? F16 : F32; };
  Case &added = add(text, [=](Wave &wave, const Wave &) {
    mode = wave.mode;
    EACH_ACTIVE_LANE(wave) {
      f32 in[3];
      for (int i = 0; i < 3; i++) {
        u32 bits = format(i) == F16 ? selectors.half(wave.v[A + 4 * i][lane], i, 0) : wave.v[A + 4 * i][lane];
        if (!keeps_inputs(mode, format(i))) bits = flushed(format(i), bits);
        in[i] = format(i) == F32 ? from_bits<f32>(bits) : f32(value_of(F16, bits));
        if (format(i) == F16 && is_signaling(from_bits<f16>(bits))) in[i] = from_bits<f32>(0x7f800001);
      }
      in[2] = last == "2.0" ? 2 : from_bits<f32>(to_bits(in[2]) | 1u << 31);
      if (kind == "mad") for (f32 &source : in) source = flush(source);
      Format out = result == "_f32" ? F32 : F16;
      round_as(mode, kind == "fma" ? out : F32);
      volatile real sum = kind == "fma" ? sticky_fma(in[0], in[1], in[2]) : flush(unfused(in[0], in[1], in[2]));
      round_as(mode, out), feclearexcept(FE_OVERFLOW);
      auto narrow = [&] { return bits_of(out, sum); };
      u64 bits = out == F32 ? narrow() : saturated_half(narrow());
      if (!keeps_outputs(mode, out)) bits = flushed_result(out, bits, narrow);
      if (out == F32 && kind == "fma") bits = to_bits(with_nan_of_sum(from_bits<f32>(bits), in[0], in[1], in[2]));
      wave.set(D, lane, result == "hi_f16" ? 16 : 0, width(out), clamp ? clamped(out, bits) : bits);
    }
  }, [=](Wave &wave) {
    EACH_LANE for (int i = 0; i < 3; i++) wave.v[A + 4 * i][lane] = format(i) == F16 ? pack(random_float(F16), random_float(F16)) : random_float(F32);
  });
  added.format = result == "_f32" ? F32 : F16, added.varies_mode = true, added.rounds = 6;
}

i64 integer_dot(u32 a, u32 b, int bits, u32 signs) {
  i64 sum = 0;
  for (int first = 0; first < 32; first += bits) {
    auto part = [&](u32 word, bool is_signed) -> i64 { return is_signed ? sign_extend(word >> first, bits) : low_bits(word >> first, bits); };
    sum += part(a, signs & 1) * part(b, signs & 2);
  }
  return sum;
}

// Two factors, and the sum of their exponents as they are stored.
struct Factors {
  real a, b;
  int exponent;
};

int stored_exponent(real value, int smallest) { return value == 0 || !std::isfinite(value) ? smallest : std::max(ilogbl(value), smallest); }
int smallest_exponent(Format format) { return format == F16 ? -14 : -126; }

// What the fixed-point adders of gfx11 and gfx12 make of a dot product, before it is rounded to `format`.
real fixed_point_dot(const vector<Factors> &pairs, real addend, Format format) {
  int lowest = smallest_exponent(format), product_place = -1000;
  real plain = addend;
  for (auto [a, b, exponent] : pairs) {
    plain += a * b;
    if (a * b != 0) product_place = std::max(product_place, exponent - 24);
  }
  if (!std::isfinite(plain)) return plain;
  int place = std::max(product_place, stored_exponent(addend, lowest) - 26);
  i64 sum = 0;
  if (generation == 11) {
    sum = ldexpl(fabsl(addend), -place);
    for (auto [a, b, _] : pairs) {
      i64 magnitude = ldexpl(fabsl(a * b), -place);
      sum += std::signbit(a * b) == std::signbit(addend) ? magnitude : ~magnitude;
    }
    if (std::signbit(addend)) sum = -sum;
    // Only f16 has denormal sums. The others must be normal once they are rounded to 24 bits.
    if (format != F16 && ldexpl(f32(std::abs(sum)), place) < FLT_MIN) sum = 0;
  } else {
    for (auto [a, b, _] : pairs) sum += i64(floorl(ldexpl(a * b, -product_place)));
    sum >>= std::min(place - product_place, 63);
    if (place <= lowest || ldexpl(fabsl(addend), -place) >= 1) sum += i64(floorl(ldexpl(addend, -place)));
  }
  real value = ldexpl(sum, place);
  return (format == F16 ? f32(f16(value)) : f32(value)) == 0 ? 0 : value;
}

// The same for gfx950, whose results are all single precision.
real gfx950_dot(const vector<Factors> &pairs, real addend) {
  int product_place = -1000;
  real plain = addend;
  for (auto [a, b, exponent] : pairs) {
    plain += fabsl(a * b) >= 0x1p128L ? copysignl(INFINITY, a * b) : a * b;
    if (a * b != 0) product_place = std::max(product_place, exponent - 24);
  }
  if (!std::isfinite(plain)) return plain;
  i64 products = 0;
  for (auto [a, b, _] : pairs) products += i64(ldexpl(a * b, -product_place));
  int addend_place = std::max(product_place, stored_exponent(addend, -126) - 24), place = addend_place - 8;
  i64 sum = i64(floorl(ldexpl(products, product_place - place))) + 256 * i64(floorl(ldexpl(addend, -addend_place)));
  int last_place = std::max(place, stored_exponent(ldexpl(sum, place), -126) - 31);
  real value = ldexpl(sum >> (last_place - place), last_place);
  return f32(value) == 0 ? 0 : value;
}

bool dot_flushes() { return chip == "gfx90a" || chip == "gfx942"; }

// Two products of 16-bit floats and an addend, all as bits. The result has the addend's format.
u64 float_dot(Format format, u32 a, u32 b, Format result, u64 c, Selectors selectors = {0, 7}) {
  auto part = [&](u32 word, int source, int high) {
    u16 bits = selectors.half(word, source, high);
    return value_of(format, dot_flushes() || (generation == 11 && format == BF16) ? flushed(format, bits) : bits);
  };
  real sum = value_of(result, generation == 11 && result != F16 ? flushed(result, c) : c);
  if (generation < 11 && chip != "gfx950") {
    // On these the emulator promises a sum in double precision, and no more.
    for (int high : {0, 1}) sum = f64(sum + part(a, 0, high) * part(b, 1, high));
    return bits_of(result, sum);
  }
  vector<Factors> pairs;
  for (int high : {0, 1}) {
    real x = part(a, 0, high), y = part(b, 1, high);
    pairs.push_back({x, y, stored_exponent(x, smallest_exponent(format)) + stored_exponent(y, smallest_exponent(format))});
  }
  sum = chip == "gfx950" ? gfx950_dot(pairs, sum) : fixed_point_dot(pairs, sum, result);
  if (result == BF16) return bits_of(F32, sum) >> 16;
  u64 bits = bits_of(result, sum);
  return result == F16 && mode & FP16_OVFL && std::isfinite(sum) && std::isinf(value_of(F16, bits)) ? bits - 1 : bits;
}

void dot_products() {
  for (int bits : {16, 8, 4}) {
    string name = "v_dot" + to_string(32 / bits), size = to_string(bits);
    auto is_signed = [=](u32 a, u32 b, i32 c) { return fit<i32>(integer_dot(a, b, bits, 3) + c); };
    // From gfx11 on, llvm-mc takes this name for the operation with selectable signs.
    if (generation < 11) op(name + "_i32_i" + size, is_signed, SATURATES | PLAIN), op(name + "c_i32_i" + size, is_signed, ACCUMULATES | PLAIN);
    op(name + "_u32_u" + size, [=](u32 a, u32 b, u32 c) { return fit<u32>(integer_dot(a, b, bits, 0) + c); }, SATURATES | PLAIN);
    for (u32 signs = 0; signs < 4; signs++)
      op(name + "_i32_iu" + size, [=](u32 a, u32 b, i32 c) { return fit<i32>(integer_dot(a, b, bits, signs) + c); }, SATURATES).with(bit_list("neg_lo", signs, 3));
  }
  u32 traits = PLAIN | NEAREST | OWN_NANS | (dot_flushes() ? FLUSHES : KEEPS_INPUTS | KEEPS_OUTPUTS);
  for (Format format : {F16, BF16}) {
    string type = format == F16 ? "f16" : "bf16";
    for (Selectors selectors : {Selectors{0, 7}, {0, 7, 1, 2}, {1, 6}})
      op("v_dot2_f32_" + type, [=](u32 a, u32 b, f32 c) { return from_bits<f32>(float_dot(format, a, b, F32, to_bits(c), selectors)); }, traits)
          .with(selectors.text(3)).holding(F32, format, format);
    op("v_dot2c_f32_" + type + " v_dot2acc_f32_" + type, [=](u32 a, u32 b, f32 c) { return from_bits<f32>(float_dot(format, a, b, F32, to_bits(c))); }, traits | ACCUMULATES)
        .holding(F32, format, format);
  }
  op("v_dot2_f16_f16", [](u32 a, u32 b, u16 c) { return u16(float_dot(F16, a, b, F16, c)); }, PLAIN).holding(F16, F16, F16, F16);
  op("v_dot2_bf16_bf16", [](u32 a, u32 b, u16 c) { return u16(float_dot(BF16, a, b, BF16, c)); }, PLAIN).holding(BF16, BF16, BF16, BF16);
}

void packed_operations() {
  for (string name : split("add_u16 add_i16 sub_u16 sub_i16 mul_lo_u16 mad_u16 mad_i16 lshlrev_b16 lshrrev_b16 ashrrev_i16 min_u16 min_i16 "
                           "max_u16 max_i16 add_f16 mul_f16 fma_f16 min_f16 max_f16 min_num_f16 max_num_f16 minimum_f16 maximum_f16 "
                           "minimum3_f16 maximum3_f16 add_f32 mul_f32 fma_f32"))
    both_halves("v_pk_" + name, "v_" + name);
  both_halves("v_pk_fmac_f16", "v_fmac_f16");
  for (u32 op_sel = 0; op_sel < 4; op_sel++)
    op("v_pk_mov_b32", [=](u64 a, u64 b) { return u32(a >> 32 * (op_sel & 1)) | b >> 32 * (op_sel >> 1) << 32; }).with(bit_list("op_sel", op_sel, 2));
  for (string kind : {"fma", "mad"})
    for (string result : {"_f32", "lo_f16", "hi_f16"}) {
      for (Selectors selectors : {Selectors{0, 0}, {1, 3}, {6, 7}, {4, 5}}) mixed_precision(kind, result, selectors, "-|v12|", selectors.op_sel == 4);
      for (u32 op_sel_hi : {3, 7}) mixed_precision(kind, result, {0, op_sel_hi}, "2.0", false);
    }
  dot_products();
}
