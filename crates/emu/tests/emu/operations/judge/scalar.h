// Scalar arithmetic, control flow, and the instructions that change nothing that a program can see.

bool scc;
u64 old_scalar;

enum SccRule { OWN_SCC, NONZERO };

// `lane` can read and set `scc`. If it gives a bool, that is the new SCC and there is no other result.
template <class R, class... S> void define_scalar(string names, function<R(S...)> lane, SccRule rule) {
  const Operation &op = define("", lane, SCALAR);
  for (string name : split(names))
    for (string constant : {"", "-3", "0x40490fdb"}) {
      string text = name + (op.result.bits > 1 ? " " + registers("s", D, words(op, op.result)) + "," : "");
      for (size_t i = 0; i < op.sources.size(); i++)
        text += (i ? ", " : " ") + (i == 0 && !constant.empty() ? constant : registers("s", A + 4 * i, words(op, op.sources[i])));
      Case &added = add(text, [=, &op](Wave &wave, const Wave &) {
        u64 sources[] = {constant.empty() ? wave.pair(A) : stoll(constant, nullptr, 0), wave.pair(B)};
        scc = wave.scc, old_scalar = wave.pair(D);
        u64 result = op.apply(sources);
        wave.scc = op.result.bits == 1 ? result : rule == NONZERO ? result != 0 : scc;
        if (op.result.bits > 1) wave.set_pair(D, op.result.bits == 64 ? result : u64(wave.s[D + 1]) << 32 | result);
      }, [&op](Wave &wave) {
        for (size_t i = 0; i < op.sources.size(); i++) wave.set_pair(A + 4 * i, i && below(6) == 0 ? wave.pair(A) : random_integer(op.sources[i].bits));
      });
      added.rounds = constant.empty() ? 24 : 2;
    }
}

template <class Lane> void scalar(string names, Lane lane, SccRule rule = OWN_SCC) { define_scalar(names, function(lane), rule); }

template <class T> T with_scc(i128 value) { return scc = value != T(value), value; }

// An operation on s0 and the 16 bits in the instruction.
void immediate(string names, function<u32(u32, u16)> apply) {
  for (string name : split(names))
    for (u16 constant : {0x0123, 0xfedc})
      add(name + " s0, " + to_string(constant), [=](Wave &wave, const Wave &) { scc = wave.scc, wave.s[0] = apply(wave.s[0], constant), wave.scc = scc; },
          [=](Wave &wave) { wave.s[0] = below(2) ? random_integer(32) : (below(2) ? constant : i16(constant)) + below(3) - 1; }).rounds = 16;
}

template <class T> void scalar_order(string type) {
  using Short = std::conditional_t<std::is_signed_v<T>, i16, u16>;
  for (auto [name, outcomes] : PREDICATES) {
    if (!std::ranges::count(split("eq lg lt le gt ge"), name)) continue;
    scalar("s_cmp_" + name + "_" + type, [outcomes](T a, T b) { return satisfies(a, b, outcomes); });
    immediate("s_cmpk_" + name + "_" + type, [outcomes](u32 a, u16 b) { return scc = satisfies(T(a), Short(b), outcomes), a; });
  }
  // For equal operands, the maximum sets SCC only on CDNA 3.
  scalar("s_min_" + type, [](T a, T b) { return scc = a < b, std::min(a, b); });
  scalar("s_max_" + type, [](T a, T b) { return scc = is_cdna3() ? a >= b : a > b, std::max(a, b); });
}

template <class T> void scalar_bits(string size) {
  constexpr int bits = 8 * sizeof(T);
  using Signed = std::make_signed_t<T>;
  string b = "_b" + size;
  // Each is a function of the source and of either the second source or EXEC.
  std::pair<string, T (*)(T, T)> logic[] = {
      {"and", [](T a, T b) { return a & b; }}, {"or", [](T a, T b) { return a | b; }}, {"xor", [](T a, T b) { return a ^ b; }},
      {"nand", [](T a, T b) { return ~(a & b); }}, {"nor", [](T a, T b) { return ~(a | b); }}, {"xnor", [](T a, T b) { return ~(a ^ b); }},
      {"andn1", [](T a, T b) { return ~a & b; }}, {"andn2", [](T a, T b) { return a & ~b; }},
      {"orn1", [](T a, T b) { return ~a | b; }}, {"orn2", [](T a, T b) { return a | ~b; }},
  };
  for (auto [name, apply] : logic) {
    scalar("s_" + name + b, [apply](T a, T b) { return apply(a, b); }, NONZERO);
    for (bool saves : {true, false})
      if (bits <= lanes)
        add("s_" + name + (saves ? "_saveexec" : "_wrexec") + b + " " + registers("s", D, bits / 32) + ", " + registers("s", A, bits / 32), [=](Wave &wave, const Wave &) {
          T old = wave.exec, result = apply(wave.pair(A), old), written = saves ? old : result;
          wave.exec += u64(result) - old, wave.scc = result != 0;
          memcpy(wave.s, &written, sizeof written);
        }, [](Wave &wave) { if (below(3) == 0) wave.set_pair(A, below(2) ? wave.exec : ~wave.exec); }).rounds = 12;
  }
  scalar("s_mov" + b, [](T a) { return a; });
  scalar("s_cmov" + b, [](T a) { return scc ? a : T(old_scalar); });
  scalar("s_cselect" + b, [](T a, T b) { return scc ? a : b; });
  scalar("s_not" + b, [](T a) { return ~a; }, NONZERO);
  scalar("s_lshl" + b, [](T a, u32 by) { return a << by % bits; }, NONZERO);
  scalar("s_lshr" + b, [](T a, u32 by) { return a >> by % bits; }, NONZERO);
  scalar("s_ashr_i" + size, [](Signed a, u32 by) { return a >> by % bits; }, NONZERO);
  scalar("s_bfm" + b, [](u32 width, u32 first) { return T(low_bits(~0ull, width % bits) << first % bits); });
  auto field_width = [](u32 field) { return std::min<int>(field >> 16 & 127, 8 * sizeof(T)); };
  scalar("s_bfe_u" + size, [=](T a, u32 field) { return T(low_bits(a >> field % bits, field_width(field))); }, NONZERO);
  scalar("s_bfe_i" + size, [=](Signed a, u32 field) { return T(field_width(field) ? sign_extend(a >> field % bits, field_width(field)) : 0); }, NONZERO);
  scalar("s_brev" + b, [](T a) { return T(reversed(a, bits)); });
  scalar("s_bcnt0_i32" + b, [](T a) { return bits - std::popcount(a); }, NONZERO);
  scalar("s_bcnt1_i32" + b, [](T a) { return std::popcount(a); }, NONZERO);
  scalar("s_ff0_i32" + b, [](T a) { return first_where(bits, [=](int i) { return ~a >> i & 1; }); });
  scalar("s_ff1_i32" + b, [](T a) { return first_where(bits, [=](int i) { return a >> i & 1; }); });
  scalar("s_flbit_i32" + b, [](T a) { return first_where(bits, [=](int i) { return a >> (bits - 1 - i) & 1; }); });
  scalar(bits == 32 ? "s_flbit_i32" : "s_flbit_i32_i64", [](T a) { return first_where(bits, [=](int i) { return (a >> (bits - 1 - i) & 1) != a >> (bits - 1); }); });
  scalar("s_bitset0" + b, [](u32 bit) { return T(old_scalar) & ~(T(1) << bit % bits); });
  scalar("s_bitset1" + b, [](u32 bit) { return T(old_scalar) | T(1) << bit % bits; });
  scalar("s_bitcmp0" + b, [](T a, u32 bit) { return (a >> bit % bits & 1) == 0; });
  scalar("s_bitcmp1" + b, [](T a, u32 bit) { return (a >> bit % bits & 1) == 1; });
  auto by_quads = [](T a, T filled, int stride) {
    T result = 0;
    for (int quad = 0; quad < bits / 4; quad++) result |= (a >> 4 * quad & 15 ? filled : 0) << stride * quad;
    return result;
  };
  scalar("s_wqm" + b, [=](T a) { return by_quads(a, 15, 4); }, NONZERO);
  scalar("s_quadmask" + b, [=](T a) { return by_quads(a, 1, 1); }, NONZERO);
  for (bool source : {true, false})
    add(string(source ? "s_movrels" : "s_movreld") + b + " " + registers("s", D, bits / 32) + ", " + registers("s", B, bits / 32),
        [=](Wave &wave, const Wave &before) { memcpy(&wave.s[D + (source ? 0 : wave.m0)], &before.s[B + (source ? wave.m0 : 0)], sizeof(T)); },
        [](Wave &wave) { wave.m0 = 2 * below(4); });
}

void scalar_arithmetic() {
  scalar("s_add_u32", [](u32 a, u32 b) { return with_scc<u32>(i128(a) + b); });
  scalar("s_sub_u32", [](u32 a, u32 b) { return with_scc<u32>(i128(a) - b); });
  scalar("s_add_i32", [](i32 a, i32 b) { return with_scc<i32>(i128(a) + b); });
  scalar("s_sub_i32", [](i32 a, i32 b) { return with_scc<i32>(i128(a) - b); });
  scalar("s_addc_u32", [](u32 a, u32 b) { return with_scc<u32>(i128(a) + b + scc); });
  scalar("s_subb_u32", [](u32 a, u32 b) { return with_scc<u32>(i128(a) - b - scc); });
  for (int by = 1; by <= 4; by++) scalar("s_lshl" + to_string(by) + "_add_u32", [=](u32 a, u32 b) { return with_scc<u32>((i128(a) << by) + b); });
  scalar("s_add_nc_u64", [](u64 a, u64 b) { return a + b; });
  scalar("s_sub_nc_u64", [](u64 a, u64 b) { return a - b; });
  scalar("s_mul_u64", [](u64 a, u64 b) { return a * b; });
  scalar("s_mul_i32", [](u32 a, u32 b) { return a * b; });
  scalar("s_mul_hi_u32", [](u32 a, u32 b) { return u32(u64(a) * b >> 32); });
  scalar("s_mul_hi_i32", [](i32 a, i32 b) { return i32(i64(a) * b >> 32); });
  scalar("s_abs_i32", [](i32 a) { return u32(labs(a)); }, NONZERO);
  scalar("s_absdiff_i32", [](u32 a, u32 b) { return u32(labs(i32(a - b))); }, NONZERO);
  scalar("s_sext_i32_i8", [](u32 a) { return i32(i8(a)); });
  scalar("s_sext_i32_i16", [](u32 a) { return i32(i16(a)); });
  scalar("s_cmp_eq_u64", [](u64 a, u64 b) { return a == b; });
  scalar("s_cmp_lg_u64", [](u64 a, u64 b) { return a != b; });
  for (string halves : split("ll lh hl hh"))
    scalar("s_pack_" + halves + "_b32_b16", [=](u32 a, u32 b) { return pack(a >> 16 * (halves[0] == 'h'), b >> 16 * (halves[1] == 'h')); });
  scalar("s_bitreplicate_b64_b32", [](u32 a) {
    u64 result = 0;
    for (int i = 0; i < 64; i++) result |= u64(a >> i / 2 & 1) << i;
    return result;
  });
  immediate("s_movk_i32", [](u32, u16 b) { return i16(b); });
  immediate("s_cmovk_i32", [](u32 a, u16 b) { return scc ? i16(b) : a; });
  immediate("s_addk_i32", [](u32 a, u16 b) { return with_scc<i32>(i128(i32(a)) + i16(b)); });
  immediate("s_mulk_i32", [](u32 a, u16 b) { return a * i16(b); });
  add("s_movrelsd_2_b32 s0, s8", [](Wave &wave, const Wave &) { wave.s[wave.m0 >> 16] = wave.s[8 + wave.m0 % 16]; }, [](Wave &wave) { wave.m0 = below(8) << 16 | below(8); });
  add("s_mov_b32 s0, src_scc; s_mov_b32 s1, src_vccz; s_mov_b32 s2, src_execz", [](Wave &wave, const Wave &) {
    wave.s[0] = wave.scc, wave.s[1] = (wave.vcc & all_lanes()) == 0, wave.s[2] = wave.exec == 0;
  }, [](Wave &wave) { wave.vcc *= below(2); }).rounds = 12;
}

// The scalar unit's floats are the vector unit's. They go last, because they must not get the vector forms.
void scalar_floats() {
  auto borrow = [](string name, Operation vector) {
    vector.traits |= SCALAR;
    add_form(operations.emplace_back(vector), {.rounds = 32}, "s_" + name);
  };
  for (string type : {"f32", "f16"}) {
    for (string name : split("add sub mul min max minimum maximum fmac fmaak fmamk ceil floor trunc rndne")) borrow(name + "_" + type, operation("v_" + name + "_" + type));
    for (auto [name, outcomes] : PREDICATES) borrow("cmp_" + name + "_" + type, operation("v_cmp_" + name + "_" + type));
  }
  for (string name : split("f32_i32 f32_u32 i32_f32 u32_f32 f16_f32 f32_f16 pk_rtz_f16_f32")) borrow("cvt_" + name, operation("v_cvt_" + name));
  borrow("cvt_hi_f32_f16", op("", [](u32 a) {
    f16 half = from_bits<f16>(keeps_inputs(mode, F16) ? a >> 16 : flushed(F16, a >> 16));
    return is_signaling(passed_on(half)) ? from_bits<f32>(0x7f800001) : f32(half);
  }).holding(F32, F16));
}

void control_flow() {
  std::pair<string, function<bool(const Wave &)>> branches[] = {
      {"s_branch", [](const Wave &) { return true; }},
      {"s_cbranch_scc0", [](const Wave &wave) { return !wave.scc; }},
      {"s_cbranch_scc1", [](const Wave &wave) { return wave.scc; }},
      {"s_cbranch_vccz", [](const Wave &wave) { return !(wave.vcc & all_lanes()); }},
      {"s_cbranch_vccnz", [](const Wave &wave) { return wave.vcc & all_lanes(); }},
      {"s_cbranch_execz", [](const Wave &wave) { return !wave.exec; }},
      {"s_cbranch_execnz", [](const Wave &wave) { return wave.exec; }},
      // No debugger is attached.
      {"s_cbranch_cdbgsys s_cbranch_cdbguser s_cbranch_cdbgsys_or_user s_cbranch_cdbgsys_and_user", [](const Wave &) { return false; }},
  };
  for (auto [names, taken] : branches)
    for (string name : split(names))
      add(name + " 1; s_mulk_i32 s0, 3", [taken](Wave &wave, const Wave &) { wave.s[0] *= taken(wave) ? 1 : 3; },
          [](Wave &wave) { wave.vcc = below(2) ? 1ull << below(64) : 0, wave.exec *= below(2); }).rounds = 12;

  // Addresses depend on where the code is, so each case ends with their differences.
  string differences = "; s_sub_u32 s0, s0, s2; s_subb_u32 s1, s1, s3; s_mov_b64 s[2:3], 0";
  auto distance = [](u32 bytes, u32 factor) {
    return [=](Wave &wave, const Wave &) { wave.set_pair(0, bytes), wave.set_pair(2, 0), wave.s[4] *= factor, wave.scc = 0; };
  };
  add("s_getpc_b64 s[2:3]; s_nop 0; s_getpc_b64 s[0:1]" + differences, distance(8, 1));
  add("s_getpc_b64 s[2:3]; s_call_b64 s[0:1], 1; s_mulk_i32 s4, 3" + differences, distance(4, 1));
  string ahead = "s_getpc_b64 s[2:3]; s_add_u32 s0, s2, 16; s_addc_u32 s1, s3, 0; ";
  add(ahead + "s_setpc_b64 s[0:1]; s_mulk_i32 s4, 3; s_mulk_i32 s4, 5" + differences, distance(16, 5));
  add(ahead + "s_swappc_b64 s[0:1], s[0:1]; s_mulk_i32 s4, 3; s_mulk_i32 s4, 5" + differences, distance(12, 5));
  add("s_setvskip s4, 0; v_mov_b32 v0, 1; s_setvskip 0, 0", [](Wave &wave, const Wave &) { EACH_ACTIVE_LANE(wave) if (wave.s[4] % 2 == 0) wave.v[0][lane] = 1; }).rounds = 8;

  string mode_bits = "; s_getreg_b32 s0, hwreg(1, 0, 8)";
  add("s_setreg_b32 hwreg(1, 2, 4), s4" + mode_bits, [](Wave &wave, const Wave &) { wave.s[0] = 0xc0 | wave.s[4] % 16 << 2; });
  add("s_setreg_imm32_b32 hwreg(1, 1, 5), 10" + mode_bits, [](Wave &wave, const Wave &) { wave.s[0] = 0xd4; });
  add("s_round_mode 9" + mode_bits, [](Wave &wave, const Wave &) { wave.s[0] = 0xf9; });
  add("s_denorm_mode 6" + mode_bits, [](Wave &wave, const Wave &) { wave.s[0] = 0x60; });

  // A clock never runs backwards.
  string wait = generation < 12 ? "; s_waitcnt 0; " : "; s_wait_kmcnt 0; ";
  for (string read : {"s_memtime s[%]", "s_memrealtime s[%]", "s_sendmsg_rtn_b64 s[%], sendmsg(MSG_RTN_GET_REALTIME)"}) {
    auto into = [=](string pair) { return string(read).replace(read.find('%'), 1, pair) + wait; };
    add(into("0:1") + into("2:3") + "s_sub_u32 s0, s2, s0; s_subb_u32 s1, s3, s1; s_mov_b64 s[0:1], 0; s_mov_b64 s[2:3], 0",
        [](Wave &wave, const Wave &) { wave.set_pair(0, 0), wave.set_pair(2, 0), wave.scc = 0; });
  }
  // The test's queue has doorbell 0.
  add("s_sendmsg_rtn_b32 s0, sendmsg(MSG_RTN_GET_DOORBELL)", [](Wave &wave, const Wave &) { wave.s[0] = 0; });
}

void unobservable() {
  auto nothing = [](string names, string operands) {
    for (string name : split(names)) add(name + " " + operands, [](Wave &, const Wave &) {}).rounds = 1;
  };
  nothing("s_barrier s_wakeup s_icache_inv s_dcache_inv s_dcache_inv_vol s_dcache_wb s_dcache_wb_vol s_gl1_inv s_ttracedata s_wait_idle ds_nop "
          "buffer_wbinvl1 buffer_wbinvl1_vol buffer_gl0_inv buffer_gl1_inv buffer_wbl2 buffer_invl2 buffer_inv global_inv global_wb global_wbinv", "");
  nothing("s_nop s_sleep s_setprio s_incperflevel s_decperflevel s_ttracedata_imm s_inst_prefetch s_clause s_delay_alu s_version s_waitcnt "
          "s_waitcnt_depctr s_wait_event s_wait_loadcnt s_wait_storecnt s_wait_samplecnt s_wait_bvhcnt s_wait_expcnt s_wait_dscnt s_wait_kmcnt "
          "s_wait_loadcnt_dscnt s_wait_storecnt_dscnt s_sethalt s_setkill", "0");
  nothing("s_waitcnt_vscnt s_waitcnt_vmcnt s_waitcnt_expcnt s_waitcnt_lgkmcnt", "null, 0");
  nothing("s_sendmsg", "sendmsg(MSG_INTERRUPT)"), nothing("s_sleep_var", "0"), nothing("s_barrier_signal", "-1; s_barrier_wait -1");
  nothing("s_dcache_discard s_dcache_discard_x2", "s[4:5], 0"), nothing("s_atc_probe", "7, s[4:5], 0"), nothing("s_atc_probe_buffer", "7, s[4:7], 0");
  nothing("s_prefetch_inst s_prefetch_data", "s[4:5], 0, null, 0"), nothing("s_prefetch_inst_pc_rel s_prefetch_data_pc_rel", "0, null, 0");
  nothing("s_buffer_prefetch_data", "s[4:7], 0, null, 0");
  // The only wave of a workgroup is the first to signal.
  add("s_barrier_signal_isfirst -1; s_barrier_wait -1", [](Wave &wave, const Wave &) { wave.scc = 1; });
  // The barrier is valid, has one member, and no signal.
  add("s_get_barrier_state s0, -1; s_wait_kmcnt 0", [](Wave &wave, const Wave &) { wave.s[0] = 0x11; });
  add("s_alloc_vgpr 32", [](Wave &wave, const Wave &) { wave.scc = 1; });
}

void scalars() {
  scalar_order<u32>("u32"), scalar_order<i32>("i32"), scalar_bits<u32>("32"), scalar_bits<u64>("64");
  scalar_arithmetic(), scalar_floats(), control_flow(), unobservable();
}
