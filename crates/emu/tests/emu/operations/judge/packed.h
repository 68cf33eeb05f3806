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
        in[i] = value_of(format(i), keeps_inputs(mode, format(i)) ? bits : flushed(format(i), bits));
      }
      in[2] = last == "2.0" ? 2 : -fabs(in[2]);
      round_as(mode, F32);
      volatile f32 sum = kind == "fma" ? fused(in[0], in[1], in[2]) : flush(unfused(flush(in[0]), flush(in[1]), flush(in[2])));
      Format out = result == "_f32" ? F32 : F16;
      round_as(mode, out), feclearexcept(FE_OVERFLOW);
      u64 bits = out == F32 ? bits_of(F32, sum) : saturated_half(bits_of(F16, sum));
      if (!keeps_outputs(mode, out)) bits = flushed(out, bits);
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

real float_dot(Format format, u32 a, u32 b, real sum, bool flushes, Selectors selectors = {0, 7}) {
  auto part = [&](u32 word, int source, int high) {
    u16 bits = selectors.half(word, source, high);
    return value_of(format, flushes ? flushed(format, bits) : bits);
  };
  // The emulator promises a sum in double precision, and no more.
  for (int high : {0, 1}) sum = f64(sum + part(a, 0, high) * part(b, 1, high));
  return sum;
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
  bool flushes = chip == "gfx90a" || is_cdna3();
  u32 traits = PLAIN | NEAREST | (flushes ? FLUSHES : KEEPS_INPUTS | KEEPS_OUTPUTS);
  for (Format format : {F16, BF16}) {
    string type = format == F16 ? "f16" : "bf16";
    for (Selectors selectors : {Selectors{0, 7}, {0, 7, 1, 2}, {1, 6}})
      op("v_dot2_f32_" + type, [=](u32 a, u32 b, f32 c) { return f32(float_dot(format, a, b, c, flushes, selectors)); }, traits)
          .with(selectors.text(3)).holding(F32, format, format);
    op("v_dot2c_f32_" + type + " v_dot2acc_f32_" + type, [=](u32 a, u32 b, f32 c) { return f32(float_dot(format, a, b, c, flushes)); }, traits | ACCUMULATES)
        .holding(F32, format, format);
  }
  op("v_dot2_f16_f16", [](u32 a, u32 b, u16 c) { return u16(bits_of(F16, float_dot(F16, a, b, value_of(F16, c), false))); }, PLAIN).holding(F16, F16, F16, F16);
  op("v_dot2_bf16_bf16", [](u32 a, u32 b, u16 c) {
    return u16(flushed(BF16, bits_of(BF16, float_dot(BF16, a, b, value_of(BF16, flushed(BF16, c)), true))));
  }, PLAIN).holding(BF16, BF16, BF16, BF16);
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
