// Floats of 8, 6 and 4 bits. A format is a list of its values, and rounding is a search of that list.

struct Small {
  int bits;
  // The finite magnitudes in the order of their codes, and then the one that would come next.
  vector<real> values;
  bool has_infinity = false, has_nan = false, fnuz = false;

  real value(u32 code) const {
    u32 sign = 1 << (bits - 1), magnitude = code & (sign - 1);
    if (fnuz && low_bits(code, bits) == sign) return NAN;
    real result = magnitude + 1 < values.size() ? values[magnitude] : has_infinity && magnitude + 1 == values.size() ? INFINITY : NAN;
    return code & sign ? -result : result;
  }

  // With `random`, rounds stochastically.
  u32 code(real value, bool saturate, const u32 *random = nullptr, Format source = F32) const {
    u32 sign = std::signbit(value) << (bits - 1), beyond = values.size() - 1, nan = fnuz ? 128 : sign | (has_infinity ? 126 : 127);
    // gfx12 gives the negative NaN for every NaN, and saturates only what is finite.
    if (generation >= 12 && std::isnan(value)) return nan | 128;
    if (generation >= 12 && std::isinf(value)) saturate = false;
    if (std::isnan(value)) return has_nan ? nan : sign | (beyond - 1);
    u32 code = std::upper_bound(values.begin(), values.end(), fabsl(value)) - values.begin() - 1;
    if (code < beyond) {
      real fraction = (fabsl(value) - values[code]) / (values[code + 1] - values[code]);
      code += random ? rounds_up(fraction, *random, mantissa_bits(source) - mantissa) : fraction > 0.5 || (fraction == 0.5 && code % 2);
    }
    if (code == beyond && (saturate || !has_nan)) code--;
    if (code == beyond && !has_infinity) return nan;
    return fnuz && code == 0 ? 0 : sign | code;
  }

  // The random fraction is added to as many bits as the source has below the format's last place.
  static bool rounds_up(real fraction, u32 random, int bits) { return floorl(ldexpl(fraction, bits)) + (random >> (32 - bits)) >= ldexpl(1, bits); }

  int mantissa;
};

Small make_small(int bits, int mantissa, int bias, real largest) {
  Small format = {bits};
  format.mantissa = mantissa;
  real step = ldexpl(1, 1 - bias - mantissa);
  for (real value = 0; format.values.empty() || format.values.back() <= largest; value += step) {
    format.values.push_back(value);
    if (value == ldexpl(step, mantissa + 1)) step *= 2;
  }
  return format;
}

const Small &small(string name) {
  static std::map<string, Small> formats;
  if (formats.empty()) {
    bool fnuz = chip == "gfx942";
    formats = {{"fp8", fnuz ? make_small(8, 3, 8, 240) : make_small(8, 3, 7, 448)}, {"bf8", make_small(8, 2, fnuz ? 16 : 15, 57344)},
               {"fp6", make_small(6, 3, 1, 7.5)}, {"bf6", make_small(6, 2, 3, 28)}, {"fp4", make_small(4, 1, 1, 6)}};
    for (string eight : {"fp8", "bf8"}) formats[eight].has_nan = true, formats[eight].fnuz = fnuz;
    formats["bf8"].has_infinity = !fnuz;
  }
  return formats.at(name);
}

// The host's NaNs have no payload to speak of, so those in the inputs get the one that it would give them.
f32 plain_nan(f32 value) { return is_nan(value) ? copysign(NAN, value) : value; }

void unscaled_conversions(string type) {
  const Small *format = &small(type);
  auto without_payloads = [](Case &added) {
    added.prepare = [](Wave &wave) { EACH_LANE for (int reg : {A, B}) wave.v[reg][lane] = to_bits(plain_nan(from_bits<f32>(random_float(F32)))); };
    added.varies_mode = true, added.rounds = 12;
  };
  auto define_now = [&](Operation &op, string modifiers, Form form = {.rounds = 4}) -> Case & {
    static std::deque<Operation> kept;
    kept.push_back(op.with(modifiers)), operations.pop_back();
    return add_form(kept.back(), form, kept.back().name);
  };
  for (int byte = 0; byte < 4; byte++) {
    string from = generation == 9 ? " src0_sel:BYTE_" : " byte_sel:";
    define_now(op("v_cvt_f32_" + type, [=](u32 a) { return f32(format->value(byte_of(a, byte))); }), byte ? from + to_string(byte) : "");
    string to = generation == 9 ? bit_list("op_sel", byte << 2, 4) : " byte_sel:" + to_string(byte);
    without_payloads(define_now(op("v_cvt_sr_" + type + "_f32", [=](f32 a, u32 random) {
      return (old_result & ~(255u << 8 * byte)) | format->code(a, mode & FP16_OVFL, &random) << 8 * byte;
    }), to));
  }
  for (u32 high : {0, 1}) {
    auto widen = [=](u32 a) { return to_bits(f32(format->value(a & 255))) | to_bits(f32(format->value(a >> 8 & 255))) << 32; };
    string name = "v_cvt_pk_f32_" + type;
    if (generation == 9) define_now(op(name, [=](u32 a) { return widen(a >> 16 * high); }), high ? " src0_sel:WORD_1" : "").format = F32;
    else define_now(op(name, [=](u16 a) { return widen(a); }), "", {.high = high}).format = F32;
    without_payloads(define_now(op("v_cvt_pk_" + type + "_f32", [=](f32 a, f32 b) {
      return u16(format->code(a, mode & FP16_OVFL) | format->code(b, mode & FP16_OVFL) << 8);
    }, KEEPS_HIGH_HALF), high && generation == 9 ? " op_sel:[0,0,1]" : "", {.high = high << 3}));
  }
  for (string other : {"fp8", "bf8"})
    op("v_dot4_f32_" + type + "_" + other, [=](u32 a, u32 b, f32 c) {
      auto exponent = [](string name, real value) { return stored_exponent(value, name == "fp8" ? -6 : -14); };
      vector<Factors> pairs;
      for (int i = 0; i < 4; i++) {
        real x = format->value(byte_of(a, i)), y = small(other).value(byte_of(b, i));
        pairs.push_back({x, y, exponent(type, x) + exponent(other, y)});
      }
      return f32(fixed_point_dot(pairs, -fabs(c), F32));
    }, KEEPS_INPUTS | KEEPS_OUTPUTS | NEAREST).with(" neg_lo:[0,0,1] neg_hi:[0,0,1]");
}

u16 stochastic_half(Format format, f32 value, u32 random) {
  fesetround(FE_TOWARDZERO);
  volatile u16 truncated = bits_of(format, value);
  fesetround(FE_TONEAREST);
  if (!std::isfinite(value)) return truncated - (std::isinf(value) && mode & FP16_OVFL);
  real low = fabsl(value_of(format, truncated)), step = ldexpl(1, std::max(ilogbl(low), format == F16 ? -14 : -126) - mantissa_bits(format));
  u16 bits = truncated + Small::rounds_up((fabs(value) - low) / step, random, 23 - mantissa_bits(format));
  if (mode & FP16_OVFL && std::isinf(value_of(format, bits))) bits--;
  return format == BF16 || keeps_outputs(mode, F16) ? bits : flushed(F16, bits);
}

real scale_of(u8 exponent) { return exponent == 255 ? NAN : ldexpl(1, exponent - 127); }
u8 random_scale() { return below(16) ? 122 + below(11) : below(3) ? below(255) : 0; }

// `select` picks the byte or the half that the small values take, where they do not fill a register.
void scaled_conversion(bool narrows, bool stochastic, string packing, string small_name, Format wide, u32 select) {
  const Small *format = &small(small_name);
  string wide_name = wide == F32 ? "f32" : wide == F16 ? "f16" : "bf16";
  int count = packing == "" ? 1 : packing == "pk_" ? 2 : 32, small_bits = count * format->bits, bits = width(wide);
  if (select >= std::max(32 / small_bits, 1)) return;
  bool two_sources = narrows && (packing == "2xpk16_" || (count == 2 && wide == F32 && !stochastic));
  int spacing = count == 32 ? 8 : 1, a = A * spacing, b = B * spacing, scale = (two_sources || stochastic ? C : B) * spacing;
  int small_words = (small_bits + 31) / 32, wide_words = (count * bits + 31) / 32 / (1 + two_sources), sources = 2 + (two_sources || stochastic);
  bool high_result = !narrows && count == 1 && bits == 16 && select % 2;

  string text = "v_cvt_scalef32_" + string(stochastic ? "sr_" : "") + packing + (narrows ? small_name + "_" + wide_name : wide_name + "_" + small_name);
  text += " " + registers("v", D, narrows ? small_words : wide_words) + ", " + registers("v", a, narrows ? wide_words : small_words);
  if (sources == 3) text += ", " + registers("v", b, two_sources ? wide_words : 1);
  text += ", " + registers("v", scale);
  if (select && narrows) text += small_bits == 8 ? bit_list("op_sel", select << 2, 4) : bit_list("op_sel", 1 << sources, sources + 1);
  if (select && !narrows) text += bit_list("op_sel", select | high_result << 2, 3);

  Format precision = wide == F16 ? F16 : F32;
  auto place = [=](int i) { return two_sources ? std::pair{i % 2 ? b : a, i / 2 * bits} : std::pair{a, i * bits}; };
  Case &added = add(text, [=](Wave &wave, const Wave &before) {
    mode = wave.mode;
    EACH_ACTIVE_LANE(wave) {
      real factor = scale_of(before.v[scale][lane] >> 23);
      u32 random = before.v[b][lane];
      for (int i = 0; i < count; i++, random = next_random(random)) {
        int at = select * small_bits + i * format->bits;
        if (narrows) {
          u64 source = before.get(place(i).first, lane, place(i).second, bits);
          real value = value_of(wide, keeps_inputs(mode, precision) ? source : flushed(wide, source)), quotient = value / factor;
          if (std::isnan(quotient)) quotient = copysignl(NAN, format->has_nan ? -1 : value);
          wave.set(D, lane, at, format->bits, format->code(quotient, mode & FP16_OVFL, stochastic ? &random : nullptr, wide));
        } else {
          feclearexcept(FE_OVERFLOW);
          auto widen = [&] { return bits_of(wide, format->value(before.get(a, lane, at, format->bits)) * factor); };
          u64 result = wide == F16 ? saturated_half(widen()) : widen();
          wave.set(D, lane, (i + high_result) * bits, bits, keeps_outputs(mode, precision) ? result : flushed_result(wide, result, widen));
        }
      }
    }
  }, [=](Wave &wave) {
    EACH_LANE {
      wave.set(scale, lane, 23, 8, below(32) == 0 ? 255 : random_scale());
      for (int i = 0; i < count && narrows; i++)
        wave.set(place(i).first, lane, place(i).second, bits, bits_of(wide, [](real value) { return std::isnan(value) ? NAN : value; }(value_of(wide, random_float(wide)))));
    }
  });
  added.window = count == 32 ? WIDE : NARROW, added.format = narrows ? BITS : wide, added.varies_mode = true;
}

void small_floats() {
  unscaled_conversions("fp8"), unscaled_conversions("bf8");
  for (Format format : {F16, BF16})
    op(format == F16 ? "v_cvt_sr_f16_f32" : "v_cvt_sr_bf16_f32", [=](f32 a, u32 random) { return stochastic_half(format, a, random); }, KEEPS_HIGH_HALF)
        .holding(format, F32);
  if (chip != "gfx950") return;
  for (string name : split("fp8 bf8 fp6 bf6 fp4"))
    for (Format wide : {F32, F16, BF16})
      for (string packing : {"", "pk_", "pk32_", "2xpk16_"})
        for (u32 select = 0; select < 4; select++) {
          if ((small(name).bits == 6) != (packing.size() > 3)) continue;
          scaled_conversion(false, false, packing, name, wide, select);
          for (bool stochastic : {false, true}) scaled_conversion(true, stochastic, packing, name, wide, select);
        }
}
