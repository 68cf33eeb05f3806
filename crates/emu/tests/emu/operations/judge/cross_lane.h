// Moves between lanes and registers, every DPP pattern, and every SDWA selector.

void lane_access() {
  add("v_readfirstlane_b32 s0, v4", [](Wave &wave, const Wave &) { wave.s[0] = wave.v[A][wave.exec ? std::countr_zero(wave.exec) : 0]; }).rounds = 16;
  add("v_readlane_b32 s0, v4, s8", [](Wave &wave, const Wave &) { wave.s[0] = wave.v[A][wave.s[B] % lanes]; }).rounds = 16;
  add("v_readlane_b32 s0, v4, 17", [](Wave &wave, const Wave &) { wave.s[0] = wave.v[A][17]; });
  add("v_writelane_b32 v0, s4, m0", [](Wave &wave, const Wave &) { wave.v[D][wave.m0 % lanes] = wave.s[A]; }).rounds = 16;
  add("v_writelane_b32 v0, -7, 3", [](Wave &wave, const Wave &) { wave.v[D][3] = -7; });
  for (int half : {0, 1})
    op(half ? "v_mbcnt_hi_u32_b32" : "v_mbcnt_lo_u32_b32", [=](u32 mask, u32 sum) {
      for (int bit = 0; bit < 32; bit++) sum += mask >> bit & 1 && 32 * half + bit < lane_id;
      return sum;
    });
}

// Copies from lane `from` of `source` as it was, under the rules for a lane that is not active.
void fetch_lane(Wave &wave, const Wave &before, int to, int lane, int source, int from, u32 controls) {
  if (before.active(from) || controls & 1) wave.v[to][lane] = before.v[source][from];
  else if (controls & 2) wave.v[to][lane] = 0;
}

void permutations() {
  for (u32 controls = 0; controls < 4; controls++) {
    for (int cross : {0, 16}) {
      string name = cross ? "v_permlanex16" : "v_permlane16", modifiers = bit_list("op_sel", controls, 2);
      add(name + "_b32 v0, v4, s8, s12" + modifiers, [=](Wave &wave, const Wave &before) {
        EACH_ACTIVE_LANE(wave) fetch_lane(wave, before, D, lane, A, (lane / 16 * 16 ^ cross) + (wave.s[lane & 8 ? C : B] >> lane % 8 * 4 & 15), controls);
      });
      add(name + "_var_b32 v0, v4, v8" + modifiers, [=](Wave &wave, const Wave &before) {
        EACH_ACTIVE_LANE(wave) fetch_lane(wave, before, D, lane, A, (lane / 16 * 16 ^ cross) + wave.v[B][lane] % 16, controls);
      });
    }
    for (int row : {16, 32})
      add("v_permlane" + to_string(row) + "_swap_b32 v0, v4" + (controls & 2 ? " bound_ctrl:1" : "") + (controls & 1 ? " fi:1" : ""), [=](Wave &wave, const Wave &before) {
        EACH_ACTIVE_LANE(wave) lane / row % 2 ? fetch_lane(wave, before, D, lane, A, lane - row, controls) : fetch_lane(wave, before, A, lane, D, lane + row, controls);
      });
  }
  add("v_permlane64_b32 v0, v4", [](Wave &wave, const Wave &) { EACH_ACTIVE_LANE(wave) if (lanes == 64) wave.v[D][lane] = wave.v[A][(lane + 32) % 64]; });
}

void register_moves() {
  add("v_swap_b32 v0, v4", [](Wave &wave, const Wave &) { EACH_ACTIVE_LANE(wave) std::swap(wave.v[D][lane], wave.v[A][lane]); });
  for (int other : {D, A})
    add("v_swap_b16 v0.h, v" + to_string(other) + ".l", [=](Wave &wave, const Wave &before) {
      EACH_ACTIVE_LANE(wave) wave.set(D, lane, 16, 16, before.v[other][lane]), wave.set(other, lane, 0, 16, before.v[D][lane] >> 16);
    });
  for (auto [text, to, from] : {std::tuple{"v_accvgpr_read_b32 v0, a4", 0, AGPR + 4}, {"v_accvgpr_write_b32 a0, v4", AGPR, 4}, {"v_accvgpr_mov_b32 a0, a4", AGPR, AGPR + 4}})
    add(text, [=](Wave &wave, const Wave &) { EACH_ACTIVE_LANE(wave) wave.v[to][lane] = wave.v[from][lane]; }).window = WIDE;

  auto relative = [](string name, int to_shift, int from_shift, bool swaps = false) {
    add(name + " v0, v8", [=](Wave &wave, const Wave &before) {
      auto index = [&](int shift) { return shift < 0 ? 0 : wave.m0 >> shift & 1023; };
      int to = D + index(to_shift), from = B + index(from_shift);
      EACH_ACTIVE_LANE(wave) wave.v[to][lane] = before.v[from][lane], wave.v[from][lane] = before.v[swaps ? to : from][lane];
    }, [=](Wave &wave) { wave.m0 = below(8) | (to_shift > 0 ? below(8) << 16 : 0); });
  };
  relative("v_movreld_b32", 0, -1), relative("v_movrels_b32", -1, 0), relative("v_movrelsd_b32", 0, 0);
  relative("v_movrelsd_2_b32", 16, 0), relative("v_swaprel_b32", 16, 0, true);

  // gfx9 indexes registers through a mode, which leaves the index and the chosen operands in M0.
  add("s_set_gpr_idx_on s4, gpr_idx(SRC0); v_mov_b32 v0, v8; s_set_gpr_idx_mode gpr_idx(SRC1,DST); s_set_gpr_idx_idx s5; v_xor_b32 v1, v7, v12; s_set_gpr_idx_off",
      [](Wave &wave, const Wave &before) {
        EACH_ACTIVE_LANE(wave) wave.v[0][lane] = before.v[8 + wave.s[4]][lane], wave.v[1 + wave.s[5]][lane] = before.v[7][lane] ^ before.v[12 + wave.s[5]][lane];
        wave.m0 = (wave.m0 & ~0xf0ffu) | 0xa000 | wave.s[5];
      }, [](Wave &wave) { wave.s[4] = below(8), wave.s[5] = below(4); });
}

void data_parallel_patterns() {
  vector<std::pair<string, function<int(int)>>> patterns = {
      {"quad_perm:[2,0,3,3]", [](int lane) { return lane / 4 * 4 + "\2\0\3\3"[lane % 4]; }},
      {"wave_shl:1", [](int lane) { return lane < 63 ? lane + 1 : -1; }},
      {"wave_shr:1", [](int lane) { return lane - 1; }},
      {"wave_rol:1", [](int lane) { return (lane + 1) % 64; }},
      {"wave_ror:1", [](int lane) { return (lane + 63) % 64; }},
      {"row_mirror", [](int lane) { return lane / 16 * 16 + 15 - lane % 16; }},
      {"row_half_mirror", [](int lane) { return lane / 8 * 8 + 7 - lane % 8; }},
      {"row_bcast:15", [](int lane) { return lane / 16 * 16 - 1; }},
      {"row_bcast:31", [](int lane) { return lane < 32 ? -1 : 31; }},
  };
  for (int by : {1, 6, 15}) {
    string amount = to_string(by);
    patterns.push_back({"row_shl:" + amount, [=](int lane) { return lane % 16 + by < 16 ? lane + by : -1; }});
    patterns.push_back({"row_shr:" + amount, [=](int lane) { return lane % 16 >= by ? lane - by : -1; }});
    patterns.push_back({"row_ror:" + amount, [=](int lane) { return lane / 16 * 16 + (lane + 16 - by) % 16; }});
    patterns.push_back({"row_xmask:" + amount, [=](int lane) { return lane ^ by; }});
    for (string name : {"row_share:", "row_newbcast:"}) patterns.push_back({name + amount, [=](int lane) { return lane / 16 * 16 + by; }});
  }
  for (string name : {"v_mov_b32", "v_add_co_u32", "v_fmac_f32", "v_cmp_lt_u32"})
    for (bool fi : {false, true}) {
      string fetch = fi ? " fi:1" : "";
      for (auto [pattern, from] : patterns) {
        // The rows that a broadcast does not reach are always masked off in practice, and the manuals are silent on them.
        bool broadcast = pattern.starts_with("row_bcast");
        for (bool zero : {false, true})
          if (!broadcast) add_form(operation(name), {.modifiers = " " + pattern + (zero ? " bound_ctrl:1" : "") + fetch, .from = from, .zero_fill = zero, .fetch_inactive = fi}, name);
        bool low_rows = pattern != "row_bcast:31";
        add_form(operation(name), {.modifiers = " " + pattern + (low_rows ? " row_mask:0xa" : " row_mask:0xc") + " bank_mask:0xd" + fetch, .from = from, .fetch_inactive = fi,
                                   .writable = low_rows ? 0xff0f0000ff0f0000 : 0xff0fff0f00000000}, name);
      }
      add_form(operation(name), {.modifiers = " dpp8:[7,0,0,5,2,3,6,1]" + fetch, .from = [](int lane) { return lane / 8 * 8 + "\7\0\0\5\2\3\6\1"[lane % 8]; }, .zero_fill = true, .fetch_inactive = fi}, name);
    }
}

void sub_dword_selectors() {
  for (int select = BYTE_0; select <= DWORD; select++)
    for (string unused : {"PAD", "SEXT", "PRESERVE"})
      for (bool sext : {false, true}) {
        Form form = {.suffix = "_sdwa", .sdwa = true, .sext = sext, .selects = {Select((select + 3) % 7), Select((select + 5) % 7)}, .result_select = Select(select), .unused = unused};
        form.modifiers = " dst_sel:" + SELECTS[select] + " dst_unused:UNUSED_" + unused + " src0_sel:" + SELECTS[form.selects[0]] + " src1_sel:" + SELECTS[form.selects[1]];
        for (string name : {"v_xor_b32", "v_add_u16"}) add_form(operation(name), form, name);
      }
}

void cross_lane() { lane_access(), permutations(), register_moves(), data_parallel_patterns(), sub_dword_selectors(); }
