// Loads, stores and atomics, in every address space and by every way of addressing it.

// The kernel copies a wave's `global` bytes to this address. They straddle a 4 GiB boundary, to catch lost carries.
constexpr u64 GLOBAL = GLOBAL_ADDRESS;

// A way to address memory. Data is in v8 on, results go to v0 on, and v4, v5 and s4 on form the address.
struct Route {
  string prefix;
  // What follows the data in the assembly. For the others, the address comes before the data.
  string before_data, after_data;
  // Sets the registers so that a lane reaches `offset`.
  function<void(Wave &, int lane, u32 offset)> aim;
  enum { IN_GLOBAL, IN_LDS, IN_SCRATCH } space = IN_GLOBAL;

  // Each lane has 32 bytes of its own, in no special order.
  u32 offset(int lane) const { return space == IN_SCRATCH ? 16 : (lane * 37 + 11) % 64 * 32; }
  u8 *bytes(Wave &wave, int lane) const { return (space == IN_GLOBAL ? wave.global : space == IN_LDS ? wave.lds : wave.scratch[lane]) + offset(lane); }

  string text(string name, string result, string data, string modifiers = "") const {
    string all;
    // A buffer instruction has one operand for both data and result.
    for (string operand : {prefix == "buffer_" && !data.empty() ? data : result, before_data, prefix == "buffer_" ? "" : data, after_data})
      if (!operand.empty()) all += (all.empty() || operand[0] == ' ' ? "" : ", ") + operand;
    return prefix + name + " " + all + modifiers;
  }

  Case &add(string assembly, function<void(Wave &, int lane, u8 *)> each, function<void(Wave &, int lane, u8 *)> prepare = nullptr) const {
    Case &added = ::add(assembly, [*this, each](Wave &wave, const Wave &) { EACH_ACTIVE_LANE(wave) each(wave, lane, bytes(wave, lane)); },
                        [*this, prepare](Wave &wave) {
                          EACH_LANE {
                            aim(wave, lane, offset(lane));
                            if (prepare) prepare(wave, lane, bytes(wave, lane));
                          }
                        });
    return added.window = MEMORY, added.rounds = 2, added;
  }
};

void set_resource(Wave &wave, u32 stride, u32 records) {
  u32 bounds = generation == 9 ? 0 : (stride ? 1 : 3) << 28;
  wave.set_pair(4, (GLOBAL - 24) | u64(stride) << 48), wave.s[6] = records;
  wave.s[7] = bounds | (generation == 9 ? 0x27fac : generation == 10 ? 0x1016fac : 0x16fac);
}

vector<Route> routes() {
  auto pointer = [](u64 base) { return [=](Wave &wave, int lane, u32 offset) { wave.set(A, lane, 0, 64, base + offset - 8); }; };
  auto based = [](Wave &wave, int lane, u32 offset) { wave.set_pair(4, GLOBAL - 24), wave.v[A][lane] = offset + 32; };
  auto offset_only = [](Wave &wave, int lane, u32 offset) { wave.v[A][lane] = offset - 8, wave.s[4] = offset - 8; };
  return {
      {"global_", "v[4:5]", "off offset:8", pointer(GLOBAL)},
      {"global_", "v4", "s[4:5] offset:-8", based},
      {"flat_", "v[4:5]", " offset:8", pointer(GLOBAL)},
      {"flat_", "v[4:5]", "", pointer(SHARED_APERTURE + 8), Route::IN_LDS},
      {"flat_", "v[4:5]", "", pointer(PRIVATE_APERTURE + 8), Route::IN_SCRATCH},
      {"scratch_", "v4", "off offset:8", offset_only, Route::IN_SCRATCH},
      {"scratch_", "off", "s4 offset:8", offset_only, Route::IN_SCRATCH},
      {"scratch_", "v4", "s4 offset:4", [](Wave &wave, int lane, u32) { wave.v[A][lane] = 4, wave.s[4] = 8; }, Route::IN_SCRATCH},
      {"buffer_", "v4", "s[4:7], s8 offen offset:8", [](Wave &wave, int lane, u32 offset) { set_resource(wave, 0, 4096), wave.s[8] = 16, wave.v[A][lane] = offset; }},
      {"buffer_", "v[4:5]", "s[4:7], s8 idxen offen offset:8", [](Wave &wave, int lane, u32 offset) {
         set_resource(wave, 64, 32), wave.s[8] = 16, wave.v[A][lane] = offset / 64, wave.v[A + 1][lane] = offset % 64;
       }},
  };
}

const Route LDS = {"ds_", "v4", " offset:8", [](Wave &wave, int lane, u32 offset) { wave.v[A][lane] = offset - 8; }, Route::IN_LDS};

u64 peek(const u8 *bytes, int size) {
  u64 value = 0;
  return memcpy(&value, bytes, size), value;
}

// `half` is 0 or 1 for a load into half a register. With ECC, which the tests turn on for CDNA 3, that clears the other.
void load(const Route &route, string name, int size, bool is_signed = false, int half = -1) {
  auto each = [=](Wave &wave, int lane, u8 *bytes) {
    if (half >= 0 && is_cdna3()) wave.v[D][lane] = 0;
    if (size < 4) wave.set(D, lane, half > 0 ? 16 : 0, half < 0 ? 32 : 16, is_signed ? sign_extend(peek(bytes, size), 8 * size) : peek(bytes, size));
    for (int i = 0; i < size / 4; i++) wave.v[D + i][lane] = peek(bytes + 4 * i, 4);
  };
  route.add(route.text(name, registers("v", D, (size + 3) / 4), ""), each);
}

void store(const Route &route, string name, int size, int first_byte = 0) {
  route.add(route.text(name, "", registers("v", B, (size + 3) / 4)), [=](Wave &wave, int lane, u8 *bytes) {
    for (int i = 0; i < size; i++) bytes[i] = wave.get(B, lane, 8 * (first_byte + i), 8);
  });
}

void loads_and_stores(const Route &route) {
  bool ds = route.prefix == "ds_";
  string get = ds ? "read_" : "load_", put = ds ? "write_" : "store_";
  vector<string> parts = split(ds ? "u8 i8 u16 i16 u16 b8 b16" : "ubyte sbyte ushort sshort short byte short");
  for (int i = 0; i < 4; i++) load(route, get + parts[i], 1 + i / 2, i % 2);
  for (int half : {0, 1})
    for (int i : {0, 1, 4}) load(route, get + parts[i] + (half ? "_d16_hi" : "_d16"), 1 + i / 4, i == 1, half);
  for (int size : {1, 2}) store(route, put + parts[4 + size], size), store(route, put + parts[4 + size] + "_d16_hi", size, 2);
  for (int count = 1; count <= 4; count++) {
    string type = ds ? "b" + to_string(32 * count) : count == 1 ? "dword" : "dwordx" + to_string(count);
    load(route, get + type, 4 * count), store(route, put + type, 4 * count);
  }
}

// The new value of memory, from its old one and the instruction's data.
struct Atomic {
  string global_names, lds_names;
  int bits;
  function<u64(u64 old, u64 data, u64 second)> apply;
  Format format = BITS;
  bool has_second = false;
};

template <class T> void integer_atomics(vector<Atomic> &all, string size) {
  using Signed = std::make_signed_t<T>;
  auto both = [&](string global, string lds, T (*apply)(T, T)) {
    all.push_back({global.empty() ? "" : global + (sizeof(T) == 8 ? "_x2" : ""), lds + size, 8 * sizeof(T), [=](u64 old, u64 data, u64) { return apply(old, data); }});
  };
  both("add", "add_u", [](T old, T data) { return old + data; });
  both("sub", "sub_u", [](T old, T data) { return old - data; });
  both("", "rsub_u", [](T old, T data) { return data - old; });
  both("and", "and_b", [](T old, T data) { return old & data; });
  both("or", "or_b", [](T old, T data) { return old | data; });
  both("xor", "xor_b", [](T old, T data) { return old ^ data; });
  both("swap", "wrxchg_b", [](T, T data) { return data; });
  both("umin", "min_u", [](T old, T data) { return std::min(old, data); });
  both("umax", "max_u", [](T old, T data) { return std::max(old, data); });
  both("smin", "min_i", [](T old, T data) { return T(std::min<Signed>(old, data)); });
  both("smax", "max_i", [](T old, T data) { return T(std::max<Signed>(old, data)); });
  both("inc", "inc_u", [](T old, T limit) { return old >= limit ? 0 : old + 1; });
  both("dec", "dec_u", [](T old, T limit) { return old == 0 || old > limit ? limit : old - 1; });
  int bits = 8 * sizeof(T);
  all.push_back({sizeof(T) == 8 ? "cmpswap_x2" : "cmpswap", "cmpstore_b" + size, bits, [](u64 old, u64 data, u64 expected) { return old == expected ? data : old; }, BITS, true});
  // Before gfx11, LDS takes the expected value first.
  if (generation < 11) all.push_back({"", "cmpst_b" + size, bits, [](u64 old, u64 expected, u64 data) { return old == expected ? data : old; }, BITS, true});
  all.push_back({"", "mskor_b" + size, bits, [](u64 old, u64 mask, u64 data) { return (old & ~mask) | data; }, BITS, true});
}

vector<Atomic> atomics() {
  vector<Atomic> all;
  integer_atomics<u32>(all, "32"), integer_atomics<u64>(all, "64");
  all.push_back({"csub csub_u32 sub_clamp_u32", "sub_clamp_u32", 32, [](u64 old, u64 data, u64) { return old < data ? 0 : old - data; }});
  all.push_back({"cond_sub_u32", "cond_sub_u32", 32, [](u64 old, u64 data, u64) { return old < data ? old : old - data; }});
  all.push_back({"", "condxchg32_b64", 64, [](u64 old, u64 data, u64) {
                   auto each = [](u32 old, u32 data) { return data >> 31 ? data & 0x7fffffff : old; };
                   return each(old, data) | u64(each(old >> 32, data >> 32)) << 32;
                 }});
  all.push_back({"", "wrap_b32", 32, [](u64 old, u64 data, u64 second) { return old >= data ? old - data : old + second; }, BITS, true});
  for (Format format : {F32, F64}) {
    int bits = width(format);
    string type = "_f" + to_string(bits), x2 = format == F64 ? "_x2" : "";
    auto value = [=](u64 code) { return value_of(format, code); };
    all.push_back({"add" + type, "add" + type, bits, [=](u64 old, u64 data, u64) {
                     return format == F32 ? bits_of(F32, value(old) + value(data)) : to_bits(from_bits<f64>(old) + from_bits<f64>(data));
                   }, format});
    all.push_back({"fmin" + x2 + " min" + type, "min" + type, bits, [=](u64 old, u64 data, u64) { return value(data) < value(old) ? data : old; }, format});
    all.push_back({"fmax" + x2 + " max" + type, "max" + type, bits, [=](u64 old, u64 data, u64) { return value(data) > value(old) ? data : old; }, format});
    all.push_back({"fcmpswap" + x2, "cmpstore" + type, bits, [=](u64 old, u64 data, u64 expected) { return value(old) == value(expected) ? data : old; }, format, true});
    if (generation < 11) all.push_back({"", "cmpst" + type, bits, [=](u64 old, u64 expected, u64 data) { return value(old) == value(expected) ? data : old; }, format, true});
  }
  for (Format format : {F16, BF16}) {
    string name = format == F16 ? "pk_add_f16" : "pk_add_bf16";
    auto sum = [=](u16 a, u16 b) { return bits_of(format, value_of(format, a) + value_of(format, b)); };
    all.push_back({name, name, 32, [=](u64 old, u64 data, u64) { return pack(sum(old, data), sum(old >> 16, data >> 16)); }, format});
  }
  return all;
}

// Memory, data and second datum, each often equal to the one before.
std::array<u64, 3> atomic_inputs(const Atomic &atomic) {
  std::array<u64, 3> values;
  for (int i = 0; i < 3; i++) {
    values[i] = !atomic.format ? random_integer(atomic.bits) : random_float(atomic.format, true);
    if (atomic.format && width(atomic.format) == 16) values[i] |= random_float(atomic.format, true) << 16;
    if (i && below(3) == 0) values[i] = values[0];
  }
  return values;
}

void atomic(const Route &route, const Atomic &atomic, string name, bool returns) {
  bool ds = route.prefix == "ds_", buffer = route.prefix == "buffer_";
  int count = atomic.bits / 32, second = ds ? C : B + count;
  string data = registers("v", B, count * (!ds && atomic.has_second ? 2 : 1)) + (ds && atomic.has_second ? ", " + registers("v", C, count) : "");
  if (ds && returns) name.insert(name.rfind('_'), "_rtn");
  string flag = ds || !returns ? "" : generation == 12 ? " th:TH_ATOMIC_RETURN" : is_cdna3() ? " sc0" : " glc";
  route.add(route.text((ds ? "" : "atomic_") + name, returns ? registers("v", D, count) : "", data, flag), [=](Wave &wave, int lane, u8 *bytes) {
    u64 old = peek(bytes, 4 * count), result = atomic.apply(old, wave.get(B, lane, 0, atomic.bits), wave.get(second, lane, 0, atomic.bits));
    memcpy(bytes, &result, 4 * count);
    if (returns) wave.set(buffer ? B : D, lane, 0, atomic.bits, old);
  }, [=](Wave &wave, int lane, u8 *bytes) {
    auto [old, data, other] = atomic_inputs(atomic);
    memcpy(bytes, &old, 4 * count), wave.set(B, lane, 0, atomic.bits, data), wave.set(second, lane, 0, atomic.bits, other);
  });
}

Case &add_memory(string assembly, function<void(Wave &, const Wave &)> run, function<void(Wave &)> prepare) {
  Case &added = add(assembly, run, prepare);
  return added.window = MEMORY, added;
}

u32 &word(u8 *bytes, u32 offset) { return *(u32 *)(bytes + offset); }

void two_addresses() {
  for (int size : {4, 8})
    for (int stride : {1, 64})
      for (string kind : {"read", "write", "wrxchg"}) {
        bool reads = kind != "write", writes = kind != "read";
        int count = size / 4, offsets[] = {stride == 1 ? 3 : 2, stride == 1 ? 1 : 0};
        string text = "ds_" + kind + (stride == 1 ? "2" : "2st64") + (reads && writes ? "_rtn_b" : "_b") + to_string(8 * size) + " " +
                      (reads ? registers("v", D, 2 * count) + ", v4" : "v4") + (writes ? ", " + registers("v", B, count) + ", " + registers("v", C, count) : "");
        add_memory(text + " offset0:" + to_string(offsets[0]) + " offset1:" + to_string(offsets[1]), [=](Wave &wave, const Wave &) {
          EACH_ACTIVE_LANE(wave) for (int which : {0, 1}) for (int i = 0; i < count; i++) {
            u32 &cell = word(wave.lds, wave.v[A][lane] + offsets[which] * stride * size + 4 * i);
            if (reads) wave.v[D + which * count + i][lane] = cell;
            if (writes) cell = wave.v[(which ? C : B) + i][lane];
          }
        }, [=](Wave &wave) { EACH_LANE wave.v[A][lane] = lane * (stride == 1 ? 32 : size); });
      }
}

// The datum lies two dwords after the cell.
void datum_in_lds(Atomic atomic) {
  Route route = {"ds_", "v4", " offset:2", [](Wave &wave, int lane, u32 offset) { wave.v[A][lane] = offset; }, Route::IN_LDS};
  string name = atomic.lds_names.starts_with("wrxchg") ? "write" + atomic.lds_names.substr(6) : atomic.lds_names;
  int size = atomic.bits / 8;
  route.add(route.text(name.insert(name.rfind('_'), "_src2"), "", ""), [=](Wave &, int, u8 *bytes) {
    u64 result = atomic.apply(peek(bytes, size), peek(bytes + 8, size), 0);
    memcpy(bytes, &result, size);
  }, [=](Wave &, int, u8 *bytes) { memcpy(bytes, atomic_inputs(atomic).data(), 16); });
}

// What a group of lanes loads, end to end, is a matrix stored by rows. Each of those lanes gets a column.
void transposing_load(const Route &route, string name, int bits, int size, int columns) {
  int sharers = generation == 12 ? lanes / 32 : 1, loaded = 8 * size / bits, kept = loaded / sharers, loaders = lanes / sharers;
  add_memory(route.text(name, registers("v", D, size / 4 / sharers), ""), [=](Wave &wave, const Wave &) {
    EACH_LANE for (int item = 0; item < kept; item++) {
      int position = (lane / loaders * kept + item) * columns + lane % columns;
      u128 row = 0;
      memcpy(&row, route.bytes(wave, lane % loaders / columns * columns + position / loaded), size);
      wave.set(D, lane, item * bits, bits, row >> position % loaded * bits);
    }
  }, [=](Wave &wave) {
    wave.exec = all_lanes();
    for (int lane = 0; lane < loaders; lane++) route.aim(wave, lane, route.offset(lane));
  });
}

void transposing_loads() {
  for (int bits : {4, 6, 8, 16}) transposing_load(LDS, (bits == 6 ? "read_b96_tr_b" : "read_b64_tr_b") + to_string(bits), bits, bits == 6 ? 12 : 8, 16);
  for (int bits : {8, 16}) transposing_load(routes()[0], "load_tr_b" + to_string(8 * bits), bits, bits, 8);
}

// M0 says which of 32 registers move.
void register_blocks(const Route &route) {
  for (bool loads : {true, false})
    route.add(loads ? route.text("load_block", "v[8:39]", "") : route.text("store_block", "", "v[8:39]"), [=](Wave &wave, int lane, u8 *bytes) {
      for (int i = 0; i < 4; i++)
        if (wave.m0 >> i & 1) loads ? wave.v[B + i][lane] = word(bytes, 4 * i) : word(bytes, 4 * i) = wave.v[B + i][lane];
    }, [](Wave &wave, int, u8 *) { wave.m0 = below(16); });
}

void lds_without_memory() {
  // The kernel's copy of LDS is not touched. An inactive lane supplies zero.
  auto pulled = [](const Wave &before, int reg, int from) { return before.active(from) ? before.v[reg][from] : 0; };
  int span = generation == 9 ? 64 : generation < 12 ? 32 : lanes;
  auto target = [=](const Wave &wave, int lane) { return lane / span * span + (wave.v[A][lane] + 8) / 4 % span; };
  add("ds_bpermute_b32 v0, v4, v8 offset:8", [=](Wave &wave, const Wave &before) { EACH_ACTIVE_LANE(wave) wave.v[D][lane] = pulled(before, B, target(before, lane)); });
  add("ds_bpermute_fi_b32 v0, v4, v8 offset:8", [=](Wave &wave, const Wave &before) { EACH_ACTIVE_LANE(wave) wave.v[D][lane] = before.v[B][target(before, lane)]; });
  add("ds_permute_b32 v0, v4, v8 offset:8", [=](Wave &wave, const Wave &before) {
    u32 received[64] = {};
    EACH_ACTIVE_LANE(wave) received[target(before, lane)] = before.v[B][lane];
    EACH_ACTIVE_LANE(wave) wave.v[D][lane] = received[lane];
  });
  std::pair<string, function<int(int)>> swizzles[] = {
      {"QUAD_PERM,3,1,0,0", [](int lane) { return lane / 4 * 4 + "\3\1\0\0"[lane % 4]; }},
      {"BITMASK_PERM,\"01pip\"", [](int lane) { return (lane & 32) | 8 | ((lane & 7) ^ 2); }},
      {"SWAP,4", [](int lane) { return lane ^ 4; }},
      {"REVERSE,16", [](int lane) { return lane / 16 * 16 + 15 - lane % 16; }},
      {"BROADCAST,8,5", [](int lane) { return lane / 8 * 8 + 5; }},
      {"ROTATE,0,3", [](int lane) { return (lane & 32) + (lane + 3) % 32; }},
      {"ROTATE,1,3", [](int lane) { return (lane & 32) + (lane + 29) % 32; }},
      {"FFT,0", [](int lane) { return (lane & 32) + reversed(lane, 5); }},
  };
  for (auto [pattern, from] : swizzles)
    add("ds_swizzle_b32 v0, v4 offset:swizzle(" + pattern + ")", [=](Wave &wave, const Wave &before) { EACH_ACTIVE_LANE(wave) wave.v[D][lane] = pulled(before, A, from(lane)); });
}

void lane_numbered() {
  auto in_m0 = [](Wave &wave) { wave.m0 = 16 * below(16); };
  add_memory("ds_read_addtid_b32 v0 offset:8", [](Wave &wave, const Wave &) { EACH_ACTIVE_LANE(wave) wave.v[D][lane] = word(wave.lds, wave.m0 + 8 + 4 * lane); }, in_m0);
  add_memory("ds_write_addtid_b32 v8 offset:8", [](Wave &wave, const Wave &) { EACH_ACTIVE_LANE(wave) word(wave.lds, wave.m0 + 8 + 4 * lane) = wave.v[B][lane]; }, in_m0);
  for (int step : {1, -1})
    add_memory(string(step > 0 ? "ds_append" : "ds_consume") + " v0 offset:8", [=](Wave &wave, const Wave &) {
      EACH_ACTIVE_LANE(wave) wave.v[D][lane] = word(wave.lds, wave.m0 + 8);
      word(wave.lds, wave.m0 + 8) += step * std::popcount(wave.exec);
    }, in_m0);
  auto in_s4 = [](Wave &wave) { wave.set_pair(4, GLOBAL + 896); };
  add_memory("global_load_dword_addtid v0, s[4:5] offset:8", [](Wave &wave, const Wave &) { EACH_ACTIVE_LANE(wave) wave.v[D][lane] = word(wave.global, 904 + 4 * lane); }, in_s4);
  add_memory("global_store_dword_addtid v8, s[4:5] offset:8", [](Wave &wave, const Wave &) { EACH_ACTIVE_LANE(wave) word(wave.global, 904 + 4 * lane) = wave.v[B][lane]; }, in_s4);
  // All lanes add to one word.
  add_memory("global_atomic_add v4, v8, s[4:5]", [](Wave &wave, const Wave &) { EACH_ACTIVE_LANE(wave) word(wave.global, 896) += wave.v[B][lane]; },
             [=](Wave &wave) { in_s4(wave), std::ranges::fill(wave.v[A], 0); });
}

// Beyond its size, a buffer gives zeros and drops stores.
void buffer_bounds() {
  auto prepare = [](Wave &wave) {
    set_resource(wave, 0, 1024), wave.s[8] = 0;
    EACH_LANE wave.v[A][lane] = 32 * (lane * 37 % 64) + 24;
  };
  add_memory("buffer_load_dword v0, v4, s[4:7], s8 offen", [](Wave &wave, const Wave &) {
    EACH_ACTIVE_LANE(wave) wave.v[D][lane] = wave.v[A][lane] < 1024 ? word(wave.global, wave.v[A][lane] - 24) : 0;
  }, prepare);
  add_memory("buffer_store_dword v8, v4, s[4:7], s8 offen", [](Wave &wave, const Wave &) {
    EACH_ACTIVE_LANE(wave) if (wave.v[A][lane] < 1024) word(wave.global, wave.v[A][lane] - 24) = wave.v[B][lane];
  }, prepare);
}

// A load that goes to LDS at M0, plus the instruction's offset, plus a dword (or 16 bytes) for each lane.
void loads_into_lds(const Route &route) {
  bool has_offset = route.after_data.find("offset") != string::npos;
  if (route.space != Route::IN_GLOBAL ? route.prefix != "scratch_" : !has_offset || route.prefix == "flat_") return;
  int offset = stoi(route.after_data.substr(route.after_data.rfind(':') + 1));
  for (auto [type, size] : {std::pair{"ubyte", 1}, {"sbyte", -1}, {"ushort", 2}, {"sshort", -2}, {"dword", 4}, {"dwordx3", 12}, {"dwordx4", 16}})
    for (string text : {route.text(string("load_lds_") + type, "", ""), route.text(string("load_") + type, "", "", " lds")})
      route.add(text, [=](Wave &wave, int lane, u8 *bytes) {
        u8 *to = wave.lds + wave.m0 + offset + lane * (size > 4 ? 16 : 4);
        if (size >= 4) memcpy(to, bytes, size);
        else word(to, 0) = size < 0 ? sign_extend(peek(bytes, -size), -8 * size) : peek(bytes, size);
      }, [](Wave &wave, int, u8 *) { wave.m0 = 64; });
}

void scalar_memory() {
  // Here the offset in the register counts runs of 64 bytes.
  for (int count : {1, 2, 4}) {
    string type = count == 1 ? "dword " : "dwordx" + to_string(count) + " ", address = ", s[4:5], s16 offset:64";
    auto prepare = [](Wave &wave) { wave.set_pair(4, GLOBAL - 24), wave.s[16] = 15; };
    add_memory("s_scratch_load_" + type + registers("s", 0, count) + address, [=](Wave &wave, const Wave &) { memcpy(wave.s, wave.global + 1000, 4 * count); }, prepare);
    add_memory("s_scratch_store_" + type + registers("s", 8, count) + address, [=](Wave &wave, const Wave &) { memcpy(wave.global + 1000, wave.s + 8, 4 * count); }, prepare);
  }
  for (bool buffer : {false, true}) {
    string prefix = buffer ? "s_buffer_" : "s_", address = buffer ? ", s[4:7], " : ", s[4:5], ";
    auto prepare = [=](Wave &wave) { set_resource(wave, 0, 2048), wave.s[16] = 1016; };
    for (string offset : {"0x400", "s16 offset:8"}) {
      for (int count : {1, 2, 3, 4, 8, 16}) {
        string type = count == 1 ? "dword" : count == 3 ? "b96" : "dwordx" + to_string(count);
        add_memory(prefix + "load_" + type + " " + registers("s", 0, count) + address + offset, [=](Wave &wave, const Wave &) { memcpy(wave.s, wave.global + 1000, 4 * count); }, prepare);
        add_memory(prefix + "store_" + type + " " + registers("s", 8, count) + address + offset, [=](Wave &wave, const Wave &) { memcpy(wave.global + 1000, wave.s + 8, 4 * count); }, prepare);
      }
      for (string type : split("u8 i8 u16 i16"))
        add_memory(prefix + "load_" + type + " s0" + address + offset, [=, bits = stoi(type.substr(1))](Wave &wave, const Wave &) {
          wave.s[0] = type[0] == 'i' ? sign_extend(word(wave.global, 1000), bits) : low_bits(word(wave.global, 1000), bits);
        }, prepare);
    }
    for (const Atomic &atomic : atomics())
      for (bool returns : {false, true}) {
        int count = atomic.bits / 32;
        if (atomic.format || split(atomic.global_names).size() != 1) continue;
        add_memory(prefix + "atomic_" + atomic.global_names + " " + registers("s", 8, count << atomic.has_second) + address + (returns ? "0x400 glc" : "0x400"), [=](Wave &wave, const Wave &) {
          u64 old = peek(wave.global + 1000, 4 * count), result = atomic.apply(old, low_bits(wave.pair(8), atomic.bits), low_bits(wave.pair(8 + count), atomic.bits));
          memcpy(wave.global + 1000, &result, 4 * count);
          if (returns) memcpy(wave.s + 8, &old, 4 * count);
        }, [=](Wave &wave) {
          auto [old, data, other] = atomic_inputs(atomic);
          prepare(wave), memcpy(wave.global + 1000, &old, 4 * count), wave.set_pair(8, data), wave.set_pair(8 + count, other);
        }).rounds = 6;
      }
  }
}

void memory() {
  for (const Route &route : routes()) {
    loads_and_stores(route), loads_into_lds(route), register_blocks(route);
    for (const Atomic &each : atomics())
      for (string name : split(each.global_names))
        for (bool returns : {false, true})
          if (route.space != Route::IN_SCRATCH) atomic(route, each, name, returns);
  }
  loads_and_stores(LDS);
  for (const Atomic &each : atomics())
    for (bool returns : {false, true}) atomic(LDS, each, each.lds_names, returns);
  for (const Atomic &each : atomics()) datum_in_lds(each);
  transposing_loads(), two_addresses(), lds_without_memory(), lane_numbered(), buffer_bounds(), scalar_memory();
}
