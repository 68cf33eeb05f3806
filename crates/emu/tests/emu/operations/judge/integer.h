// Integer arithmetic, bit operations and integer comparisons.

template <class T> void comparison(string name, function<bool(T, T)> holds) {
  define("v_cmp_" + name, holds, 0);
  define("v_cmpx_" + name, holds, WRITES_EXEC);
}

template <class T> void integer_order(string type) {
  comparison<T>("f_" + type, [](T, T) { return false; });
  comparison<T>("lt_" + type, [](T a, T b) { return a < b; });
  comparison<T>("eq_" + type, [](T a, T b) { return a == b; });
  comparison<T>("le_" + type, [](T a, T b) { return a <= b; });
  comparison<T>("gt_" + type, [](T a, T b) { return a > b; });
  comparison<T>("ne_" + type, [](T a, T b) { return a != b; });
  comparison<T>("ge_" + type, [](T a, T b) { return a >= b; });
  comparison<T>("t_" + type, [](T, T) { return true; });
  if constexpr (sizeof(T) < 8) {
    op("v_min_" + type, [](T a, T b) { return a < b ? a : b; });
    op("v_max_" + type, [](T a, T b) { return a > b ? a : b; });
    op("v_min3_" + type, [](T a, T b, T c) { return std::min({a, b, c}); }, KEEPS_HIGH_HALF);
    op("v_max3_" + type, [](T a, T b, T c) { return std::max({a, b, c}); }, KEEPS_HIGH_HALF);
    op("v_med3_" + type, [](T a, T b, T c) { return T(i64(a) + b + c - std::min({a, b, c}) - std::max({a, b, c})); }, KEEPS_HIGH_HALF);
    op("v_minmax_" + type, [](T a, T b, T c) { return std::max(std::min(a, b), c); });
    op("v_maxmin_" + type, [](T a, T b, T c) { return std::min(std::max(a, b), c); });
  }
}

u32 with_carry(i128 value) { return carry = value != u32(value), fit<u32>(value); }
i64 i24(u32 value) { return sign_extend(value, 24); }
i64 u24(u32 value) { return value & 0xffffff; }
int byte_of(u64 value, int index) { return value >> 8 * index & 255; }

// The position of the first of `count` bits for which `found` holds, or -1.
i32 first_where(int count, function<bool(int)> found) {
  for (int i = 0; i < count; i++)
    if (found(i)) return i;
  return -1;
}

u64 reversed(u64 value, int bits) {
  u64 result = 0;
  for (int i = 0; i < bits; i++) result |= (value >> i & 1) << (bits - 1 - i);
  return result;
}

i64 byte_differences(u32 a, u32 reference, bool masked) {
  i64 sum = 0;
  for (int i = 0; i < 4; i++)
    if (!masked || byte_of(reference, i)) sum += abs(byte_of(a, i) - byte_of(reference, i));
  return sum;
}

u64 sliding_differences(u64 a, u32 reference, u64 sums, bool masked) {
  u64 result = 0;
  for (int i = 0; i < 4; i++) result |= u64(fit<u16>(byte_differences(a >> 8 * i, reference, masked) + u16(sums >> 16 * i))) << 16 * i;
  return result;
}

u32 permuted_bytes(u32 a, u32 b, u32 selectors) {
  u64 data = u64(a) << 32 | b;
  u32 result = 0;
  for (int i = 0; i < 4; i++) {
    int selector = byte_of(selectors, i);
    int byte = selector < 8 ? byte_of(data, selector) : selector == 12 ? 0 : selector > 12 ? 255 : byte_of(data, 2 * selector - 15) >= 128 ? 255 : 0;
    result |= byte << 8 * i;
  }
  return result;
}

u32 truth_table(u32 table, u32 a, u32 b, u32 c) {
  u32 result = 0;
  for (int i = 0; i < 32; i++) result |= (table >> ((a >> i & 1) * 4 + (b >> i & 1) * 2 + (c >> i & 1)) & 1) << i;
  return result;
}

u32 next_random(u32 seed) { return seed * 2 ^ (i32(seed) < 0 ? 197 : 0); }

void integer_arithmetic() {
  op("v_add_u32 v_add_nc_u32", [](u32 a, u32 b) { return fit<u32>(i128(a) + b); }, SATURATES);
  op("v_sub_u32 v_sub_nc_u32", [](u32 a, u32 b) { return fit<u32>(i128(a) - b); }, SATURATES);
  op("v_subrev_u32 v_subrev_nc_u32", [](u32 a, u32 b) { return fit<u32>(i128(b) - a); }, SATURATES);
  op("v_add_i32 v_add_nc_i32", [](i32 a, i32 b) { return fit<i32>(i128(a) + b); }, SATURATES);
  op("v_sub_i32 v_sub_nc_i32", [](i32 a, i32 b) { return fit<i32>(i128(a) - b); }, SATURATES);
  op("v_add_u16 v_add_nc_u16", [](u16 a, u16 b) { return fit<u16>(a + b); }, SATURATES);
  op("v_sub_u16 v_sub_nc_u16", [](u16 a, u16 b) { return fit<u16>(a - b); }, SATURATES);
  op("v_subrev_u16", [](u16 a, u16 b) { return fit<u16>(b - a); }, SATURATES);
  op("v_add_i16 v_add_nc_i16", [](i16 a, i16 b) { return fit<i16>(a + b); }, SATURATES | KEEPS_HIGH_HALF);
  op("v_sub_i16 v_sub_nc_i16", [](i16 a, i16 b) { return fit<i16>(a - b); }, SATURATES | KEEPS_HIGH_HALF);
  u32 carries = SATURATES | CARRY_OUT;
  op("v_add_co_u32", [](u32 a, u32 b) { return with_carry(i128(a) + b); }, carries);
  op("v_sub_co_u32", [](u32 a, u32 b) { return with_carry(i128(a) - b); }, carries);
  op("v_subrev_co_u32", [](u32 a, u32 b) { return with_carry(i128(b) - a); }, carries);
  op("v_addc_co_u32 v_add_co_ci_u32", [](u32 a, u32 b) { return with_carry(i128(a) + b + carry); }, carries | CARRY_IN);
  op("v_subb_co_u32 v_sub_co_ci_u32", [](u32 a, u32 b) { return with_carry(i128(a) - b - carry); }, carries | CARRY_IN);
  op("v_subbrev_co_u32 v_subrev_co_ci_u32", [](u32 a, u32 b) { return with_carry(i128(b) - a - carry); }, carries | CARRY_IN);
  op("v_add3_u32", [](u32 a, u32 b, u32 c) { return a + b + c; });
  op("v_xad_u32", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
  op("v_lshl_add_u32", [](u32 a, u32 b, u32 c) { return (a << b % 32) + c; });
  op("v_add_lshl_u32", [](u32 a, u32 b, u32 c) { return (a + b) << c % 32; });
  op("v_lshl_add_u64", [](u64 a, u32 b, u64 c) { return (a << (b % 8 > 4 ? 0 : b % 8)) + c; });

  op("v_mul_lo_u32", [](u32 a, u32 b) { return a * b; });
  op("v_mul_hi_u32", [](u32 a, u32 b) { return u32(u64(a) * b >> 32); });
  op("v_mul_hi_i32", [](i32 a, i32 b) { return i32(i64(a) * b >> 32); });
  op("v_mul_lo_u16", [](u16 a, u16 b) { return fit<u16>(i64(a) * b); }, SATURATES);
  op("v_mul_u32_u24", [](u32 a, u32 b) { return fit<u32>(u24(a) * u24(b)); }, SATURATES);
  op("v_mul_i32_i24", [](u32 a, u32 b) { return fit<i32>(i24(a) * i24(b)); }, SATURATES);
  op("v_mul_hi_u32_u24", [](u32 a, u32 b) { return u32(u24(a) * u24(b) >> 32); });
  op("v_mul_hi_i32_i24", [](u32 a, u32 b) { return i32(i24(a) * i24(b) >> 32); });
  op("v_mad_u32_u24", [](u32 a, u32 b, u32 c) { return fit<u32>(u24(a) * u24(b) + c); }, SATURATES);
  op("v_mad_i32_i24", [](u32 a, u32 b, i32 c) { return fit<i32>(i24(a) * i24(b) + c); }, SATURATES);
  op("v_mad_u32_u16", [](u16 a, u16 b, u32 c) { return fit<u32>(i64(a) * b + c); }, SATURATES);
  op("v_mad_i32_i16", [](i16 a, i16 b, i32 c) { return fit<i32>(i64(a) * b + c); }, SATURATES);
  for (bool legacy : {false, true}) {
    string name = legacy ? "v_mad_legacy_" : "v_mad_";
    u32 traits = SATURATES | (legacy ? 0 : KEEPS_HIGH_HALF);
    op(name + "u16", [](u16 a, u16 b, u16 c) { return fit<u16>(i64(a) * b + c); }, traits);
    op(name + "i16", [](i16 a, i16 b, i16 c) { return fit<i16>(i64(a) * b + c); }, traits);
  }
  op("v_mad_u64_u32 v_mad_co_u64_u32", [](u32 a, u32 b, u64 c) {
    i128 sum = i128(a) * b + c;
    return carry = sum >> 64 & 1, fit<u64>(sum);
  }, carries);
  op("v_mad_i64_i32 v_mad_co_i64_i32", [](i32 a, i32 b, i64 c) {
    i128 sum = i128(a) * b + c;
    return carry = sum >> 64 & 1, fit<i64>(sum);
  }, carries);
}

void byte_operations() {
  op("v_sad_u8", [](u32 a, u32 b, u32 c) { return fit<u32>(byte_differences(a, b, false) + c); }, SATURATES);
  op("v_msad_u8", [](u32 a, u32 b, u32 c) { return fit<u32>(byte_differences(a, b, true) + c); }, SATURATES);
  op("v_sad_hi_u8", [](u32 a, u32 b, u32 c) { return fit<u32>(byte_differences(a, b, false) * 65536 + c); }, SATURATES);
  op("v_sad_u16", [](u32 a, u32 b, u32 c) { return fit<u32>(i64(c) + abs(u16(a) - u16(b)) + abs(i32(a >> 16) - i32(b >> 16))); }, SATURATES);
  op("v_sad_u32", [](u32 a, u32 b, u32 c) { return fit<u32>(labs(i64(a) - b) + c); }, SATURATES);
  op("v_qsad_pk_u16_u8", [](u64 a, u32 b, u64 c) { return sliding_differences(a, b, c, false); }, SATURATES);
  op("v_mqsad_pk_u16_u8", [](u64 a, u32 b, u64 c) { return sliding_differences(a, b, c, true); }, SATURATES);
  add("v_mqsad_u32_u8 v[0:3], v[4:5], v8, v[12:15]", [](Wave &wave, const Wave &) {
    EACH_ACTIVE_LANE(wave) for (int i = 0; i < 4; i++)
      wave.v[D + i][lane] = byte_differences(wave.get(A, lane, 8 * i, 32), wave.v[B][lane], true) + wave.v[C + i][lane];
  }, [](Wave &wave) { EACH_LANE wave.v[B][lane] = random_integer(32); });
  op("v_lerp_u8", [](u32 a, u32 b, u32 c) {
    u32 result = 0;
    for (int i = 0; i < 4; i++) result |= (byte_of(a, i) + byte_of(b, i) + byte_of(c, i) % 2) / 2 << 8 * i;
    return result;
  });
  op("v_perm_b32", [](u32 a, u32 b, u32 c) { return permuted_bytes(a, b, c); });
  add_form(operations.back(), {}, "v_perm_b32").prepare = [](Wave &wave) { EACH_LANE wave.v[C][lane] &= 0x0f0f0f0f; };
  op("v_sat_pk_u8_i16", [](u32 a) { return u16(std::clamp<int>(i16(a), 0, 255) + 256 * std::clamp<int>(i16(a >> 16), 0, 255)); });
  op("v_ashr_pk_u8_i32", [](i32 a, i32 b, u32 c) {
    return u16(std::clamp(a >> c % 32, 0, 255) + 256 * std::clamp(b >> c % 32, 0, 255));
  }, KEEPS_HIGH_HALF);
  op("v_ashr_pk_i8_i32", [](i32 a, i32 b, u32 c) {
    return u16(u8(std::clamp(a >> c % 32, -128, 127)) + 256 * std::clamp(b >> c % 32, -128, 127));
  }, KEEPS_HIGH_HALF);
}

void bit_operations() {
  for (string name : split("v_nop v_pipeflush v_clrexcp")) add(name, [](Wave &, const Wave &) {}).rounds = 1;
  op("v_mov_b32", [](u32 a) { return a; });
  op("v_mov_b64", [](u64 a) { return a; });
  op("v_mov_b16", [](u16 a) { return a; });
  op("v_cndmask_b32", [](f32 a, f32 b) { return carry ? b : a; }, CARRY_IN | SIGN_ONLY);
  op("v_cndmask_b16", [](f16 a, f16 b) { return carry ? b : a; }, CARRY_IN | SIGN_ONLY);
  op("v_not_b32", [](u32 a) { return ~a; });
  op("v_and_b32", [](u32 a, u32 b) { return a & b; });
  op("v_or_b32", [](u32 a, u32 b) { return a | b; });
  op("v_xor_b32", [](u32 a, u32 b) { return a ^ b; });
  op("v_xnor_b32", [](u32 a, u32 b) { return ~a ^ b; });
  op("v_not_b16", [](u16 a) { return u16(~a); });
  op("v_and_b16", [](u16 a, u16 b) { return u16(a & b); });
  op("v_or_b16", [](u16 a, u16 b) { return u16(a | b); });
  op("v_xor_b16", [](u16 a, u16 b) { return u16(a ^ b); });
  op("v_or3_b32", [](u32 a, u32 b, u32 c) { return a | b | c; });
  op("v_xor3_b32", [](u32 a, u32 b, u32 c) { return a ^ b ^ c; });
  op("v_and_or_b32", [](u32 a, u32 b, u32 c) { return (a & b) | c; });
  op("v_lshl_or_b32", [](u32 a, u32 b, u32 c) { return a << b % 32 | c; });
  op("v_bfi_b32", [](u32 a, u32 b, u32 c) { return truth_table(0xca, a, b, c); });
  for (u32 table : {0x96, 0xe4, 0x1b, 0x80}) {
    op("v_bitop3_b32", [=](u32 a, u32 b, u32 c) { return truth_table(table, a, b, c); }).with(" bitop3:" + to_string(table));
    op("v_bitop3_b16", [=](u16 a, u16 b, u16 c) { return u16(truth_table(table, a, b, c)); }, KEEPS_HIGH_HALF).with(" bitop3:" + to_string(table));
  }
  op("v_lshlrev_b16", [](u16 a, u16 b) { return u16(b << a % 16); });
  op("v_lshrrev_b16", [](u16 a, u16 b) { return u16(b >> a % 16); });
  op("v_ashrrev_i16", [](u16 a, i16 b) { return i16(b >> a % 16); });
  op("v_lshlrev_b32", [](u32 a, u32 b) { return b << a % 32; });
  op("v_lshrrev_b32", [](u32 a, u32 b) { return b >> a % 32; });
  op("v_ashrrev_i32", [](u32 a, i32 b) { return b >> a % 32; });
  op("v_lshlrev_b64", [](u32 a, u64 b) { return b << a % 64; });
  op("v_lshrrev_b64", [](u32 a, u64 b) { return b >> a % 64; });
  op("v_ashrrev_i64", [](u32 a, i64 b) { return b >> a % 64; });
  // From gfx11 on, the assembler takes the shift as half a register.
  op("v_alignbit_b32", [](u32 a, u32 b, u32 c) { return u32((u64(a) << 32 | b) >> c % 32); });
  op("v_alignbit_b32", [](u32 a, u32 b, u16 c) { return u32((u64(a) << 32 | b) >> c % 32); });
  op("v_alignbyte_b32", [](u32 a, u32 b, u32 c) { return u32((u64(a) << 32 | b) >> c % 4 * 8); });
  op("v_alignbyte_b32", [](u32 a, u32 b, u16 c) { return u32((u64(a) << 32 | b) >> c % 4 * 8); });
  op("v_bfe_u32", [](u32 a, u32 b, u32 c) { return u32(low_bits(a >> b % 32, c % 32)); });
  op("v_bfe_i32", [](i32 a, u32 b, u32 c) { return i32(c % 32 ? sign_extend(a >> b % 32, c % 32) : 0); });
  op("v_bfm_b32", [](u32 a, u32 b) { return u32(low_bits(~0u, a % 32) << b % 32); });
  op("v_bfrev_b32", [](u32 a) { return u32(reversed(a, 32)); });
  op("v_bcnt_u32_b32", [](u32 a, u32 b) { return std::popcount(a) + b; });
  op("v_ffbh_u32 v_clz_i32_u32", [](u32 a) { return first_where(32, [=](int i) { return a >> (31 - i) & 1; }); });
  op("v_ffbl_b32 v_ctz_i32_b32", [](u32 a) { return first_where(32, [=](int i) { return a >> i & 1; }); });
  op("v_ffbh_i32 v_cls_i32", [](u32 a) { return first_where(32, [=](int i) { return (a >> (31 - i) & 1) != a >> 31; }); });
  op("v_prng_b32", [](u32 a) { return next_random(a); });
}

void integers() {
  integer_order<u16>("u16"), integer_order<u32>("u32"), integer_order<u64>("u64");
  integer_order<i16>("i16"), integer_order<i32>("i32"), integer_order<i64>("i64");
  integer_arithmetic(), byte_operations(), bit_operations();
}
