// Buffer loads and stores that convert. llvm-mc turns the names of formats into each generation's numbers.

struct Layout {
  string name;
  vector<int> widths;
};


real component_value(string kind, int bits, u64 code) {
  real number = kind[0] == 'S' ? real(sign_extend(code, bits)) : code;
  if (kind == "FLOAT") return value_of(bits == 16 ? F16 : F32, code);
  if (kind == "UNORM") return number / low_bits(~0ull, bits);
  return kind == "SNORM" ? std::max<real>(number / low_bits(~0ull, bits - 1), -1) : number;
}

// Stores are given values that the format holds exactly, so they must write back what a load would have read.
void formatted(string name, string modifier, const Layout &layout, string kind, bool loads, int first_half, u32 resource_format) {
  int count = layout.widths.size(), bits = first_half < 0 ? 32 : 16, first = std::max(first_half, 0), size = 0;
  for (int width : layout.widths) size += width;
  // From gfx11 on, a store treats a scaled format as the normalised one.
  if (!loads && generation >= 11 && kind.ends_with("SCALED")) kind = kind.substr(0, 1) + "NORM";
  bool integer = kind.ends_with("INT");
  auto in_register = [=](real value) { return integer ? u64(i64(value)) : bits_of(bits == 32 ? F32 : F16, f32(value)); };
  auto each_component = [=](const u8 *bytes, function<void(int, u64)> visit) {
    u128 all;
    memcpy(&all, bytes, sizeof all);
    for (int i = 0; i < count; all >>= layout.widths[i++]) visit(i, in_register(component_value(kind, layout.widths[i], low_bits(all, layout.widths[i]))));
  };
  string text = name + " " + registers("v", loads ? D : B, (count * bits + 31) / 32) + ", v4, s[4:7], s8" + modifier + " offen";
  add_memory(text, [=](Wave &wave, const Wave &before) {
    EACH_ACTIVE_LANE(wave) {
      if (!loads) memcpy(wave.global + 32 * lane, before.lds + 32 * lane, size / 8);
      if (loads && bits == 16 && count % 2 && is_cdna3()) wave.v[D + count / 2][lane] = 0;
      if (loads) each_component(before.global + 32 * lane, [&](int i, u64 value) { wave.set(D, lane, (first + i) * bits, bits, value); });
    }
  }, [=](Wave &wave) {
    set_resource(wave, 0, 4096), wave.s[8] = 24;
    wave.s[7] = (wave.s[7] & ~0x7f000) | resource_format << 12;
    // A store of two components takes y as the second only if the resource selects a constant for z.
    if (count == 2) wave.s[7] &= ~0700;
    EACH_LANE {
      // A store's bytes wait in LDS, which the instruction does not touch.
      u8 *bytes = (loads ? wave.global : wave.lds) + 32 * lane;
      u128 all = 0;
      for (int i = count; i--;) {
        int width = layout.widths[i];
        u64 code = kind == "FLOAT" ? bits_of(width == 16 ? F16 : F32, value_of(F16, random_float(F16, true))) : random_integer(width);
        // The two lowest codes of SNORM both mean -1.
        all = all << width | (code + (kind == "SNORM" && !loads && code == 1ull << (width - 1)));
      }
      memcpy(bytes, &all, 16), wave.v[A][lane] = 32 * lane;
      if (!loads) each_component(bytes, [&](int i, u64 value) { wave.set(B, lane, (first + i) * bits, bits, value); });
    }
  }).rounds = 2;
}

void buffer_formats() {
  const Layout layouts[] = {
      {"32", {32}}, {"32_32", {32, 32}}, {"32_32_32", {32, 32, 32}}, {"32_32_32_32", {32, 32, 32, 32}},
      {"8", {8}}, {"8_8", {8, 8}}, {"8_8_8_8", {8, 8, 8, 8}}, {"16", {16}}, {"16_16", {16, 16}}, {"16_16_16_16", {16, 16, 16, 16}},
      {"2_10_10_10", {10, 10, 10, 2}}, {"10_10_10_2", {2, 10, 10, 10}},
  };
  // One to four floats, as a resource spells them on gfx9, on gfx10, and later.
  const u32 floats[3][4] = {{4 << 3 | 7, 11 << 3 | 7, 13 << 3 | 7, 14 << 3 | 7}, {22, 64, 74, 77}, {22, 50, 60, 63}};
  for (bool loads : {true, false})
    for (const Layout &layout : layouts)
      for (string kind : split("UNORM SNORM USCALED SSCALED UINT SINT FLOAT")) {
        int count = layout.widths.size(), width = layout.widths[0];
        if (kind == "FLOAT" ? width < 16 : width == 32 && !kind.ends_with("INT")) continue;
        string name = string("buffer_") + (loads ? "load" : "store") + "_format_", parts = string("xyzw").substr(0, count);
        string modifier = " format:[BUF_DATA_FORMAT_" + layout.name + ",BUF_NUM_FORMAT_" + kind + "]";
        u32 in_resource = floats[std::min(generation - 9, 2)][count - 1];
        formatted("t" + name + parts, modifier, layout, kind, loads, -1, in_resource);
        if (kind != "FLOAT") continue;
        formatted("t" + name + "d16_" + parts, modifier, layout, kind, loads, 0, in_resource);
        if (width != 32) continue;
        formatted(name + parts, "", layout, kind, loads, -1, in_resource), formatted(name + "d16_" + parts, "", layout, kind, loads, 0, in_resource);
        if (count == 1) formatted(name + "d16_hi_x", "", layout, kind, loads, 1, in_resource);
      }
}
