// Float arithmetic, comparisons and conversions, in the host's matching rounding mode.

template <class F> constexpr Format format_of = type_of<F>.format;
template <class F> bool is_nan(F a) { return a != a; }
template <class F> bool is_signaling(F a) { return is_nan(a) && !(to_bits(a) >> (mantissa_bits(format_of<F>) - 1) & 1); }
template <class F> F flush(F a) { return from_bits<F>(flushed(format_of<F>, to_bits(a))); }
template <class F> F quiet(F a) { return is_nan(a) ? from_bits<F>(to_bits(a) | quiet_bit(format_of<F>)) : a; }
template <class F> F passed_on(F a) { return quiets_nans() ? quiet(a) : a; }

// The result of a * b + c, or the NaN that it passes on. That of zero times infinity comes before the addend's.
template <class F> F with_nan_of_sum(F result, F a, F b, F c) {
  if (is_nan(a) || is_nan(b)) return passed_on(is_nan(a) ? a : b);
  return is_nan(c) && !std::isnan(real(a) * real(b)) ? passed_on(c) : result;
}

// The x87 holds any half-precision a * b + c to within a rounding that cannot change the final one.
f16 fused(f16 a, f16 b, f16 c) { return real(a) * real(b) + real(c); }
f32 fused(f32 a, f32 b, f32 c) { return fmaf(a, b, c); }
f64 fused(f64 a, f64 b, f64 c) { return fma(a, b, c); }

// Multiplies and adds in two roundings, and has no denormals.
template <class F> F unfused(F a, F b, F c) {
  F product = from_bits<F>(sizeof(F) == 2 ? saturated_half(to_bits(F(real(a) * real(b)))) : to_bits(F(a * b)));
  feclearexcept(FE_OVERFLOW | FE_UNDERFLOW);
  return with_nan_of_sum<F>(flush(product) + c, a, b, c);
}

template <class F> F number_or_nan(F a, F b, bool larger, bool nan_wins) {
  if (nan_wins ? is_nan(a) || is_nan(b) : is_nan(a) && is_nan(b)) return F(NAN);
  if (is_nan(a) || is_nan(b)) return is_nan(a) ? b : a;
  if (a == b) return std::signbit(real(a)) == larger ? b : a;
  return (a > b) == larger ? a : b;
}

template <class F> bool signals(F a, F b) { return mode & IEEE && (is_signaling(a) || is_signaling(b)); }
template <class F> F smaller(F a, F b) { return number_or_nan(a, b, false, signals(a, b)); }
template <class F> F larger(F a, F b) { return number_or_nan(a, b, true, signals(a, b)); }
template <class F> F minimum(F a, F b) { return number_or_nan(a, b, false, true); }
template <class F> F maximum(F a, F b) { return number_or_nan(a, b, true, true); }

template <class F> F middle(F a, F b, F c) {
  if (is_nan(a) || is_nan(b) || is_nan(c)) return smaller(smaller(a, b), c);
  F sorted[] = {a, b, c};
  std::ranges::sort(sorted, [](F x, F y) { return x == y ? std::signbit(real(x)) > std::signbit(real(y)) : x < y; });
  return sorted[1];
}

template <class F> bool in_class(F a, u32 mask) {
  real value = a;
  bool negative = std::signbit(value);
  if (is_nan(a)) return mask >> !is_signaling(a) & 1;
  if (std::isinf(value)) return mask >> (negative ? 2 : 9) & 1;
  if (value == 0) return mask >> (negative ? 5 : 6) & 1;
  if (flush(a) == 0) return mask >> (negative ? 4 : 7) & 1;
  return mask >> (negative ? 3 : 8) & 1;
}

// Each predicate as the outcomes that satisfy it: less, equal, greater, unordered.
const std::pair<string, string> PREDICATES[] = {
    {"f", ""}, {"lt", "<"}, {"eq", "="}, {"le", "<="}, {"gt", ">"}, {"lg", "<>"}, {"ge", ">="}, {"o", "<=>"},
    {"u", "?"}, {"nge", "<?"}, {"nlg", "=?"}, {"ngt", "<=?"}, {"nle", ">?"}, {"neq", "<>?"}, {"nlt", ">=?"},
    {"t", "<=>?"}, {"tru", "<=>?"},
};

bool satisfies(real a, real b, const string &outcomes) { return outcomes.find(a < b ? '<' : a == b ? '=' : a > b ? '>' : '?') != string::npos; }

template <class F> void float_order(string type) {
  for (auto [name, outcomes] : PREDICATES) comparison<F>(name + "_" + type, [outcomes](F a, F b) { return satisfies(a, b, outcomes); });
  using Mask = std::conditional_t<sizeof(F) == 2, u16, u32>;
  op("v_cmp_class_" + type, [](F a, Mask mask) { return in_class(a, mask); }, KEEPS_INPUTS);
  op("v_cmpx_class_" + type, [](F a, Mask mask) { return in_class(a, mask); }, KEEPS_INPUTS | WRITES_EXEC);

  auto named = [&](string name) { return "v_" + name + "_" + type + " v_" + name + "_num_" + type; };
  u32 two = KEEPS_OUTPUTS, three = KEEPS_OUTPUTS | KEEPS_HIGH_HALF;
  op(named("min"), [](F a, F b) { return smaller(a, b); }, two);
  op(named("max"), [](F a, F b) { return larger(a, b); }, two);
  op("v_minimum_" + type, [](F a, F b) { return minimum(a, b); }, two | OWN_NANS);
  op("v_maximum_" + type, [](F a, F b) { return maximum(a, b); }, two | OWN_NANS);
  if constexpr (sizeof(F) < 8) {
    op(named("min3"), [](F a, F b, F c) { return smaller(smaller(a, b), c); }, three);
    op(named("max3"), [](F a, F b, F c) { return larger(larger(a, b), c); }, three);
    op(named("med3"), [](F a, F b, F c) { return middle(a, b, c); }, three);
    op(named("minmax"), [](F a, F b, F c) { return larger(smaller(a, b), c); }, three);
    op(named("maxmin"), [](F a, F b, F c) { return smaller(larger(a, b), c); }, three);
    op("v_minimum3_" + type, [](F a, F b, F c) { return minimum(minimum(a, b), c); }, three | OWN_NANS);
    op("v_maximum3_" + type, [](F a, F b, F c) { return maximum(maximum(a, b), c); }, three | OWN_NANS);
    op("v_minimummaximum_" + type, [](F a, F b, F c) { return maximum(minimum(a, b), c); }, three);
    op("v_maximumminimum_" + type, [](F a, F b, F c) { return minimum(maximum(a, b), c); }, three);
  }
}

real nearest_even(real a) { return fabsl(a - truncl(a)) == 0.5 ? 2 * roundl(a / 2) : roundl(a); }

real sine_of_turns(real turns) {
  if (std::isfinite(turns) && turns != 0 && 2 * turns == truncl(2 * turns)) return 0;
  return sinl(2 * M_PIl * fmodl(turns, 1));
}

real cosine_of_turns(real turns) { return fabsl(fmodl(turns, 0.5)) == 0.25 ? 0 : cosl(2 * M_PIl * fmodl(turns, 1)); }

template <class F> void float_arithmetic(string type) {
  using Exponent = std::conditional_t<sizeof(F) == 2, i16, i32>;
  op("v_add_" + type, [](F a, F b) { return F(a + b); });
  op("v_sub_" + type, [](F a, F b) { return F(a - b); });
  op("v_subrev_" + type, [](F a, F b) { return F(b - a); });
  op("v_mul_" + type, [](F a, F b) { return F(a * b); });
  auto fma = [](F a, F b, F c) { return with_nan_of_sum(quiet(fused(a, b, c)), a, b, c); };
  op("v_fma_" + type, fma, OWN_NANS | KEEPS_HIGH_HALF), op("v_fmac_" + type, fma, OWN_NANS | ACCUMULATES);
  op("v_ldexp_" + type, [](F a, Exponent b) { return F(ldexpl(a, std::clamp<int>(b, -5000, 5000))); });
  op("v_trunc_" + type, [](F a) { return F(truncl(a)); });
  op("v_floor_" + type, [](F a) { return F(floorl(a)); });
  op("v_ceil_" + type, [](F a) { return F(ceill(a)); });
  op("v_rndne_" + type, [](F a) { return F(nearest_even(a)); });
  op("v_fract_" + type, [](F a) {
    F fraction = a - F(floorl(a));
    return fraction == 0 ? F(0) : fraction == 1 ? from_bits<F>(to_bits(fraction) - 1) : fraction;
  });
  op("v_frexp_mant_" + type, [](F a) {
    int exponent;
    return F(frexpl(a, &exponent));
  });
  op("v_frexp_exp_i" + string(sizeof(F) == 2 ? "16_" : "32_") + type, [](F a) {
    return Exponent(std::isfinite(real(a)) && a != 0 ? ilogbl(a) + 1 : 0);
  });

  u32 approximate = APPROXIMATE | (sizeof(F) == 4 ? FLUSHES : 0);
  auto both_units = [&](string name, F (*lane)(F)) {
    op("v_" + name + "_" + type, lane, approximate);
    if (sizeof(F) < 8) op("v_s_" + name + "_" + type, lane, approximate | SCALAR);
  };
  both_units("rcp", [](F a) { return F(1 / real(a)); });
  both_units("rsq", [](F a) { return F(1 / sqrtl(a)); });
  both_units("sqrt", [](F a) { return F(sqrtl(a)); });
  if constexpr (sizeof(F) < 8) {
    both_units("exp", [](F a) { return F(exp2l(a)); });
    both_units("log", [](F a) { return F(log2l(a)); });
    u32 unfused_traits = FLUSHES | OWN_NANS;
    op("v_sin_" + type, [](F a) { return F(sine_of_turns(a)); }, APPROXIMATE);
    op("v_cos_" + type, [](F a) { return F(cosine_of_turns(a)); }, APPROXIMATE | (sizeof(F) == 4 ? SCALES : 0));
    op("v_fmamk_" + type, fma, OWN_NANS | LITERAL_1), op("v_fmaak_" + type, fma, OWN_NANS | LITERAL_2);
    auto mad = [](F a, F b, F c) { return unfused(a, b, c); };
    op("v_mad_" + type, mad, unfused_traits | KEEPS_HIGH_HALF), op("v_mac_" + type, mad, unfused_traits | ACCUMULATES);
    op("v_madmk_" + type, mad, unfused_traits | LITERAL_1), op("v_madak_" + type, mad, unfused_traits | LITERAL_2);
  }
}

// Captures pin what each division helper does. Here the sequence that compilers emit is held against the host's `/`.
template <class F> void division(string type) {
  auto v = [](int reg) { return registers("v", reg, sizeof(F) / 4); };
  string n = v(A), d = v(B), scaled_d = v(2), scaled_n = v(6), r = v(10), e = v(12), q = v(14);
  auto line = [&](string name, vector<string> operands) {
    string text = "v_" + name + "_" + type;
    for (size_t i = 0; i < operands.size(); i++) text += (i ? ", " : " ") + operands[i];
    return text + ";";
  };
  string refine = line("fma", {e, "-" + scaled_d, r, "1.0"}) + line("fma", {r, e, r, r});
  string residual = line("fma", {e, "-" + scaled_d, q, scaled_n});
  string text = line("div_scale", {scaled_d, vcc(), d, d, n}) + line("div_scale", {scaled_n, vcc(), n, d, n}) + line("rcp", {r, scaled_d}) + refine;
  if (sizeof(F) == 8) text += refine + line("mul", {q, scaled_n, r});
  else text += line("mul", {q, scaled_n, r}) + residual + line("fma", {q, e, r, q});
  text += residual + line("div_fmas", {q, e, r, q}) + line("div_fixup", {v(D), q, d, n});
  vector<int> temporaries;
  for (int first : {2, 6, 10, 12, 14})
    for (size_t i = 0; i < sizeof(F) / 4; i++) temporaries.push_back(first + i), text += "v_mov_b32 v" + to_string(first + i) + ", 0;";
  text += (lanes == 64 ? "s_mov_b64 " : "s_mov_b32 ") + vcc() + ", 0";
  int bits = 8 * sizeof(F);
  Case &added = add(text, [=](Wave &wave, const Wave &) {
    EACH_ACTIVE_LANE(wave) {
      F a = from_bits<F>(wave.get(A, lane, 0, bits)), b = from_bits<F>(wave.get(B, lane, 0, bits));
      wave.set(D, lane, 0, bits, to_bits(is_nan(a) || is_nan(b) ? passed_on(is_nan(a) ? a : b) : a / b));
      for (int reg : temporaries) wave.v[reg][lane] = 0;
    }
    wave.vcc &= ~all_lanes();
  }, [=](Wave &wave) { EACH_LANE for (int reg : {A, B}) wave.set(reg, lane, 0, bits, random_float(format_of<F>)); });
  added.format = format_of<F>, added.rounds = 200;
}

// The bits of 2/π, from Machin's formula and long division on numbers of 48 words.
const vector<bool> &two_over_pi() {
  static vector<bool> bits;
  if (!bits.empty()) return bits;
  using Number = vector<i64>;
  auto divide = [](Number n, i64 by) {
    for (size_t i = 0; i < n.size(); i++) {
      if (i + 1 < n.size()) n[i + 1] += n[i] % by << 32;
      n[i] /= by;
    }
    return n;
  };
  auto plus = [](Number a, const Number &b, i64 times) {
    i64 carried = 0;
    for (size_t i = a.size(); i--;) a[i] += times * b[i] + carried, carried = a[i] >> 32, a[i] = i ? u32(a[i]) : a[i];
    return a;
  };
  Number pi(48), one(48);
  one[0] = 1;
  for (auto [weight, n] : {std::pair{16, 5}, {-4, 239}}) {
    Number power = divide(one, n);
    for (int k = 0; k < 400; k++) pi = plus(pi, divide(power, 2 * k + 1), k % 2 ? -weight : weight), power = divide(power, n * n);
  }
  for (Number rest = plus(one, one, 1); bits.size() < 1184;) {
    rest = plus(rest, rest, 1);
    bits.push_back(rest >= pi);
    if (bits.back()) rest = plus(rest, pi, -1);
  }
  return bits;
}

f64 trig_preop(f64 angle, u32 segment) {
  int exponent = to_bits(angle) >> 52 & 2047;
  size_t first = 53 * (segment % 32) + std::max(exponent - 1077, 0);
  real sum = 0;
  for (size_t i = first; i < first + 53 && i < 1184; i++) sum += ldexpl(two_over_pi()[i], -1 - int(i));
  fesetround(FE_TOWARDZERO);
  volatile f64 result = ldexpl(sum, exponent >= 1968 ? 128 : 0);
  fesetround(FE_TONEAREST);
  return result;
}

struct CubeFace { f32 id, s, t, major; };

CubeFace cube_face(f32 x, f32 y, f32 z) {
  f32 fx = flush(x), fy = flush(y), fz = flush(z);
  if (fabs(fz) >= fabs(fx) && fabs(fz) >= fabs(fy)) return fz < 0 ? CubeFace{5, -x, -y, fz} : CubeFace{4, x, -y, fz};
  if (fabs(fy) >= fabs(fx)) return fy < 0 ? CubeFace{3, x, -z, fy} : CubeFace{2, x, z, fy};
  return fx < 0 ? CubeFace{1, z, -y, fx} : CubeFace{0, -z, -y, fx};
}

void single_precision_oddities() {
  op("v_mul_legacy_f32 v_mul_dx9_zero_f32", [](f32 a, f32 b) { return a == 0 || b == 0 ? 0 : a * b; });
  u32 legacy = FLUSHES | OWN_NANS;
  auto zero_wins = [](f32 a, f32 b, f32 c) {
    if (a == 0 || b == 0) a = b = 0;
    return with_nan_of_sum(fmaf(a, b, c), a, b, c);
  };
  op("v_fma_legacy_f32 v_fma_dx9_zero_f32", zero_wins, legacy), op("v_fmac_legacy_f32 v_fmac_dx9_zero_f32", zero_wins, legacy | ACCUMULATES);
  auto mad = [](f32 a, f32 b, f32 c) { return a == 0 || b == 0 ? unfused(0.f, 0.f, c) : unfused(a, b, c); };
  op("v_mad_legacy_f32", mad, legacy), op("v_mac_legacy_f32", mad, legacy | ACCUMULATES);
  op("v_fma_legacy_f16", [](f16 a, f16 b, f16 c) { return with_nan_of_sum(fused(a, b, c), a, b, c); }, OWN_NANS);
  op("v_mad_legacy_f16", [](f16 a, f16 b, f16 c) { return unfused(a, b, c); }, legacy);
  op("v_mullit_f32", [](f32 a, f32 b, f32 c) {
    f32 lowest = std::numeric_limits<f32>::lowest();
    return b > lowest && c > 0 ? (a == 0 || b == 0 ? 0 : a * b) : lowest;
  });
  op("v_rcp_iflag_f32", [](f32 a) { return 1 / a; }, APPROXIMATE | FLUSHES);
  op("v_exp_legacy_f32", [](f32 a) { return f32(exp2l(a)); }, APPROXIMATE | FLUSHES);
  op("v_log_legacy_f32", [](f32 a) { return f32(log2l(a)); }, APPROXIMATE | FLUSHES);
  u32 cube = KEEPS_INPUTS | KEEPS_OUTPUTS | OWN_NANS | SCALES;
  op("v_cubeid_f32", [](f32 x, f32 y, f32 z) { return cube_face(x, y, z).id; }, cube);
  op("v_cubesc_f32", [](f32 x, f32 y, f32 z) { return passed_on(cube_face(x, y, z).s); }, cube);
  op("v_cubetc_f32", [](f32 x, f32 y, f32 z) { return passed_on(cube_face(x, y, z).t); }, cube);
  op("v_cubema_f32", [](f32 x, f32 y, f32 z) {
    f32 major = cube_face(x, y, z).major;
    return is_nan(major) ? passed_on(major) : 2 * major + 0.f;
  }, cube);
}

template <class T> T saturate(real value) {
  return std::isnan(value) ? 0 : std::clamp<real>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
}

u16 unorm(real value) { return saturate<u16>(nearest_even(value * 65535)); }
u16 snorm(real value) { return std::max<i16>(saturate<i16>(nearest_even(value * 32767)), -32767); }
u32 pack(u16 low, u16 high) { return low | high << 16; }

u16 narrowed(Format format, f32 value, int direction) {
  fesetround(direction), feclearexcept(FE_OVERFLOW);
  auto narrow = [&] { return bits_of(format, value); };
  volatile u64 bits = narrow();
  if (format == F16) bits = keeps_outputs(mode, F16) ? saturated_half(bits) : flushed_result(F16, saturated_half(bits), narrow);
  if (format == BF16 && mode & FP16_OVFL && std::isfinite(value) && (bits & 0x7fff) == 0x7f80) bits = bits - 1;
  fesetround(FE_TONEAREST);
  return bits;
}

real nan_as_infinity(f32 a) { return is_nan(a) ? copysign(INFINITY, a) : a; }

u8 rounded_byte(f32 a) {
  round_as(mode, F32);
  volatile real whole = nearbyintl(a);
  fesetround(FE_TONEAREST);
  return saturate<u8>(whole);
}

void conversions() {
  op("v_cvt_f32_i32", [](i32 a) { return f32(a); });
  op("v_cvt_f32_u32", [](u32 a) { return f32(real(a)); });
  op("v_cvt_f64_i32", [](i32 a) { return f64(a); });
  op("v_cvt_f64_u32", [](u32 a) { return f64(real(a)); });
  op("v_cvt_f16_i16", [](i16 a) { return f16(real(a)); });
  op("v_cvt_f16_u16", [](u16 a) { return f16(real(a)); });
  op("v_cvt_i32_f32", [](f32 a) { return saturate<i32>(a); });
  op("v_cvt_u32_f32", [](f32 a) { return saturate<u32>(a); });
  op("v_cvt_i32_f64", [](f64 a) { return saturate<i32>(a); });
  op("v_cvt_u32_f64", [](f64 a) { return saturate<u32>(a); });
  op("v_cvt_i16_f16", [](f16 a) { return saturate<i16>(a); });
  op("v_cvt_u16_f16", [](f16 a) { return saturate<u16>(a); });
  op("v_cvt_flr_i32_f32 v_cvt_floor_i32_f32", [](f32 a) { return saturate<i32>(floorl(nan_as_infinity(a))); });
  op("v_cvt_rpi_i32_f32 v_cvt_nearest_i32_f32", [](f32 a) { return saturate<i32>(floorl(nan_as_infinity(a) + 0.5l)); });
  op("v_cvt_f32_f64", [](f64 a) { return f32(a); });
  op("v_cvt_f64_f32", [](f32 a) { return f64(a); });
  op("v_cvt_f16_f32", [](f32 a) { return f16(a); });
  op("v_cvt_f32_f16", [](f16 a) { return f32(a); });
  op("v_cvt_f32_bf16", [](u16 a) {
    f32 value = quiet(from_bits<f32>(u32(a) << 16));
    return u32(to_bits(keeps_inputs(mode, F32) && keeps_outputs(mode, F32) ? value : flush(value)));
  }, PLAIN);
  op("v_cvt_i32_i16", [](i16 a) { return i32(a); });
  op("v_cvt_u32_u16", [](u16 a) { return u32(a); });
  op("v_cvt_off_f32_i4", [](u32 a) { return sign_extend(a, 4) / 16.f; });
  for (int i = 0; i < 4; i++) op("v_cvt_f32_ubyte" + to_string(i), [i](u32 a) { return f32(byte_of(a, i)); });
  op("v_cvt_norm_u16_f16", [](f16 a) { return unorm(a); });
  op("v_cvt_norm_i16_f16", [](f16 a) { return snorm(a); });
  op("v_cvt_pknorm_u16_f32 v_cvt_pk_norm_u16_f32", [](f32 a, f32 b) { return pack(unorm(a), unorm(b)); });
  op("v_cvt_pknorm_i16_f32 v_cvt_pk_norm_i16_f32", [](f32 a, f32 b) { return pack(snorm(a), snorm(b)); });
  op("v_cvt_pknorm_u16_f16 v_cvt_pk_norm_u16_f16", [](f16 a, f16 b) { return pack(unorm(a), unorm(b)); });
  op("v_cvt_pknorm_i16_f16 v_cvt_pk_norm_i16_f16", [](f16 a, f16 b) { return pack(snorm(a), snorm(b)); });
  op("v_cvt_pk_u16_u32", [](u32 a, u32 b) { return pack(saturate<u16>(a), saturate<u16>(b)); });
  op("v_cvt_pk_i16_i32", [](i32 a, i32 b) { return pack(saturate<i16>(a), saturate<i16>(b)); });
  op("v_cvt_pk_u16_f32", [](f32 a, f32 b) { return pack(saturate<u16>(a), saturate<u16>(b)); });
  op("v_cvt_pk_i16_f32", [](f32 a, f32 b) { return pack(saturate<i16>(a), saturate<i16>(b)); });
  auto into_byte = [](f32 a, u32 b, u32 c) { return (c & ~(255u << b % 4 * 8)) | rounded_byte(a) << b % 4 * 8; };
  op("v_cvt_pk_u8_f32", into_byte), op("v_cvt_pkaccum_u8_f32", into_byte, ACCUMULATES);
  op("v_pack_b32_f16", [](f16 a, f16 b) { return pack(to_bits(passed_on(a)), to_bits(passed_on(b))); });
  op("v_cvt_pkrtz_f16_f32 v_cvt_pk_rtz_f16_f32", [](f32 a, f32 b) {
    return pack(narrowed(F16, a, FE_TOWARDZERO), narrowed(F16, b, FE_TOWARDZERO));
  }).holding(F16, F32, F32);
  op("v_cvt_pk_f16_f32", [](f32 a, f32 b) {
    round_as(mode, F16);
    int direction = fegetround();
    return pack(narrowed(F16, a, direction), narrowed(F16, b, direction));
  }).holding(F16, F32, F32);
  op("v_cvt_pk_bf16_f32", [](f32 a, f32 b) { return pack(narrowed(BF16, a, FE_TONEAREST), narrowed(BF16, b, FE_TONEAREST)); }).holding(BF16, F32, F32);
}

void floats() {
  float_order<f16>("f16"), float_order<f32>("f32"), float_order<f64>("f64");
  float_arithmetic<f16>("f16"), float_arithmetic<f32>("f32"), float_arithmetic<f64>("f64");
  division<f32>("f32"), division<f64>("f64");
  // The first source is a quotient, which stands unless the true one is decided by a zero, an infinity or a NaN. One
  // that is not finite has overflowed.
  auto fixup = [](f16 quotient, f16 denominator, f16 numerator) {
    if (!keeps_inputs(mode, F16)) denominator = flush(denominator), numerator = flush(numerator);
    if (is_nan(numerator) || is_nan(denominator)) return passed_on(is_nan(numerator) ? numerator : denominator);
    real truth = real(numerator) / real(denominator);
    if (!std::isfinite(truth) || truth == 0) return f16(truth);
    return f16(copysignl(std::isfinite(real(quotient)) ? real(quotient) : 1e9l, truth));
  };
  u32 fixes = KEEPS_INPUTS | KEEPS_OUTPUTS | OWN_NANS;
  op("v_div_fixup_f16", fixup, fixes | KEEPS_HIGH_HALF), op("v_div_fixup_legacy_f16", fixup, fixes);
  op("v_trig_preop_f64", [](f64 a, u32 b) { return trig_preop(a, b); });
  single_precision_oddities(), conversions();
}
