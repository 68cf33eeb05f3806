// Turns a function of one lane into cases for every form of its instruction: both encodings, modifiers, constants,
// register halves, DPP, SDWA and dual issue. The assembler rejects the forms that a chip lacks.

// What a lane function can see besides its arguments, and the carry that it can set.
u32 mode, old_result;
int lane_id;
bool clamps, carry;

struct bf16 { u16 bits; };

struct Type {
  int bits;
  Format format;
};

template <class T> constexpr Type type_of = {std::is_same_v<T, bool> ? 1 : 8 * sizeof(T), BITS};
template <> constexpr Type type_of<f16> = {16, F16};
template <> constexpr Type type_of<bf16> = {16, BF16};
template <> constexpr Type type_of<f32> = {32, F32};
template <> constexpr Type type_of<f64> = {64, F64};

template <class T> T from_bits(u64 bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T> u64 to_bits(T value) {
  u64 bits = 0;
  memcpy(&bits, &value, sizeof value);
  return bits;
}

// Wraps around, or saturates if the instruction says clamp.
template <class T> T fit(i128 value) {
  return clamps ? std::clamp<i128>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()) : value;
}

enum Trait {
  SATURATES = 1,
  CARRY_IN = 2,
  CARRY_OUT = 4,
  READS_VCC = 8,       // without naming it
  ACCUMULATES = 16,    // the last source is the destination
  WRITES_EXEC = 32,
  FLUSHES = 64,        // whatever MODE says
  KEEPS_INPUTS = 128,  // denormal ones, whatever MODE says
  KEEPS_OUTPUTS = 256,
  APPROXIMATE = 512,   // within 1 ULP
  PACKED = 1024,
  PLAIN = 2048,        // takes no modifiers but its own
  LITERAL_1 = 4096,    // this source is always a literal
  LITERAL_2 = 8192,
  KEEPS_HIGH_HALF = 16384,  // even on gfx9
  SIGN_ONLY = 32768,   // takes abs and neg, but otherwise only moves bits
  SCALAR = 65536,      // runs once, on scalar registers
  NEAREST = 131072,    // whatever MODE says
  OWN_NANS = 262144,   // the function decides whether a NaN stays signaling
  SCALES = 524288,     // omod works even if MODE keeps denormal results
};

struct Operation {
  string name, modifiers;
  u32 traits;
  Type result;
  vector<Type> sources;
  function<u64(const u64 *)> apply;
  // For operands that are passed as raw words: the floats that they hold.
  Format holds[4] = {};

  bool is(u32 trait) const { return traits & trait; }
  bool writes_mask() const { return is(CARRY_OUT) || (result.bits == 1 && !is(SCALAR) && !(is(WRITES_EXEC) && generation >= 10)); }
  int dpp_source() const {
    bool reversed = name.find("rev_") != string::npos && !result.format && sources.size() > 1;
    return reversed && (name.starts_with("v_sub") || generation < 11);
  }
  int named_sources() const { return sources.size() - is(ACCUMULATES); }
  Operation &with(string text) { return modifiers = text, traits |= PLAIN, *this; }
  Operation &holding(Format d, Format a, Format b = BITS, Format c = BITS) {
    return holds[0] = d, holds[1] = a, holds[2] = b, holds[3] = c, *this;
  }
};

std::deque<Operation> operations;

// Registers a function under each of the space-separated names that generations have for it.
template <class R, class... S> Operation &define(string names, function<R(S...)> lane, u32 traits) {
  auto apply = [lane](const u64 *bits) {
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return to_bits(lane(from_bits<S>(bits[I])...));
    }(std::index_sequence_for<S...>());
  };
  return operations.emplace_back(Operation{names, "", traits, type_of<R>, {type_of<S>...}, apply});
}

template <class Lane> Operation &op(string names, Lane lane, u32 traits = 0) {
  if constexpr (requires { +lane; }) return define(names, function(+lane), traits);
  else return define(names, function(lane), traits);
}

enum Select { BYTE_0, BYTE_1, BYTE_2, BYTE_3, WORD_0, WORD_1, DWORD };
const string SELECTS[] = {"BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"};
int select_first(Select select) { return select == DWORD ? 0 : select >= WORD_0 ? 16 * (select - WORD_0) : 8 * select; }
int select_bits(Select select) { return select == DWORD ? 32 : select >= WORD_0 ? 16 : 8; }

struct Form {
  string suffix, modifiers;
  u32 rounds = 2;
  // One bit a source; in `high`, bit 3 is the result. The `_hi` ones are for the upper half of a packed operation.
  u32 neg = 0, abs = 0, high = 0, neg_hi = 0, high_hi = 7;
  bool clamp = false, scalar_first = false;
  real omod = 1;
  string constant;
  u64 constant_bits = 0;
  // DPP: where a lane's moved source comes from (-1 for nowhere), and which lanes may be written.
  function<int(int)> from;
  bool zero_fill = false, fetch_inactive = false;
  u64 writable = ~0ull;
  bool sdwa = false, sext = false;
  Select selects[2] = {DWORD, DWORD}, result_select = DWORD;
  string unused = "PAD";
  // Added to every register number, for the second of a dual pair.
  int offset = 0;
};

u64 literal(Type type) { return type.bits == 16 ? 0x4248 : type.format == F64 ? 0x40490fdbull << 32 : 0x40490fdb; }
string literal_text(Type type) { return type.bits == 16 ? "0x4248" : "0x40490fdb"; }
int words(const Operation &op, Type type) { return (type.bits * (1 + op.is(PACKED)) + 31) / 32; }
int source_register(const Operation &op, int i) { return i >= op.named_sources() ? D : A + 4 * i; }
bool is_literal(const Operation &op, int i) { return (i == 1 && op.is(LITERAL_1)) || (i == 2 && op.is(LITERAL_2)); }

string spell(const Operation &op, const Form &form, string name) {
  auto operand = [&](int reg, Type type, bool high) {
    if (op.is(SCALAR)) return registers("s", reg);
    bool half = generation >= 11 && type.bits == 16 && !op.is(PACKED);
    return registers("v", reg + form.offset, words(op, type)) + (half ? high ? ".h" : ".l" : "");
  };
  auto mask = [&](int first) { return form.suffix == "_e64" ? lane_mask(first) : vcc(); };
  vector<string> operands;
  if (op.result.bits > 1) operands.push_back(operand(D, op.result, form.high & 8));
  if (op.writes_mask()) operands.push_back(mask(MASK_OUT));
  for (int i = 0; i < op.named_sources(); i++) {
    string text = is_literal(op, i) ? literal_text(op.sources[i]) : operand(A + 4 * i, op.sources[i], form.high >> i & 1);
    if (i == 0 && form.scalar_first) text = registers("s", A, words(op, op.sources[0]));
    if (i == 0 && !form.constant.empty()) text = form.constant;
    if (i == 0 && form.sext) text = "sext(" + text + ")";
    if (form.abs >> i & 1) text = "|" + text + "|";
    if (form.neg >> i & 1 && !op.is(PACKED)) text = "-" + text;
    operands.push_back(text);
  }
  if (op.is(CARRY_IN) && !name.starts_with("v_dual")) operands.push_back(mask(MASK_IN));
  string text = name + form.suffix;
  for (size_t i = 0; i < operands.size(); i++) text += (i ? ", " : " ") + operands[i];
  return text + op.modifiers + form.modifiers;
}

// Source `i` as the lane function gets it, for one half of a packed operation.
u64 fetch(const Operation &op, const Form &form, const Wave &wave, int i, int lane, int half) {
  Type type = op.sources[i];
  int reg = source_register(op, i) + form.offset;
  bool high = (half ? form.high_hi : form.high) >> (reg == D && !op.is(PACKED) ? 3 : i) & 1;
  int first = high ? type.bits : 0;
  u64 bits = wave.get(reg, lane, first, type.bits);
  if (op.is(SCALAR) || (i == 0 && form.scalar_first)) bits = low_bits(wave.pair(reg) >> first, type.bits);
  if (i == 0 && !form.constant.empty()) bits = form.constant_bits;
  // These take the low half of the single-precision constant.
  if (form.constant == "-4.0" && op.name.starts_with("v_s_") && type.bits == 16) bits = 0;
  if (is_literal(op, i)) bits = literal(type);
  if (i == op.dpp_source() && form.from) {
    int from = form.from(lane);
    bits = from >= 0 && (form.fetch_inactive || wave.active(from)) ? wave.get(reg, from, first, type.bits) : 0;
  }
  if (form.sdwa && i < 2) {
    bits = wave.get(reg, lane, select_first(form.selects[i]), select_bits(form.selects[i]));
    bits = low_bits(i == 0 && form.sext ? sign_extend(bits, select_bits(form.selects[i])) : bits, type.bits);
  }
  u64 sign = 1ull << (type.bits - 1);
  if (form.abs >> i & 1) bits &= ~sign;
  if ((half ? form.neg_hi : form.neg) >> i & 1) bits ^= sign;
  if (!type.format || op.is(KEEPS_INPUTS | SIGN_ONLY)) return bits;
  return op.is(FLUSHES) || !keeps_inputs(mode, type.format) ? flushed(type.format, bits) : bits;
}

u64 clamped(Format format, u64 bits) {
  real value = value_of(format, bits);
  if (std::isnan(value)) return mode & DX10_CLAMP || generation >= 12 ? 0 : bits;
  return bits_of(format, value <= 0 ? 0 : std::min<real>(value, 1));
}

u64 saturated_half(u64 bits) {
  return mode & FP16_OVFL && fetestexcept(FE_OVERFLOW) && (bits & 0x7fff) == 0x7c00 ? bits - 1 : bits;
}

bool quiets_nans() { return generation >= 12 || mode & IEEE; }
u64 quiet_bit(Format format) { return 1ull << (mantissa_bits(format) - 1); }

// With IEEE mode off, a NaN result is signaling if the first NaN among the sources is. Narrowing always makes it quiet.
u64 with_signaling_kept(const Operation &op, const u64 *sources, u64 bits) {
  if (quiets_nans() || op.is(OWN_NANS) || !std::isnan(value_of(op.result.format, bits))) return bits;
  for (size_t i = 0; i < op.sources.size(); i++) {
    Format format = op.sources[i].format;
    if (!format || !std::isnan(value_of(format, sources[i]))) continue;
    bool signals = !(sources[i] & quiet_bit(format)) && width(format) <= op.result.bits;
    return signals ? (bits & ~quiet_bit(op.result.format)) | 1 : bits;
  }
  return bits;
}

// A result is flushed if it underflows, even one that is then rounded up to a normal number. A GPU decides that as x86
// does, after rounding to the full precision, so the host's flag tells.
template <class Compute> u64 flushed_result(Format format, u64 bits, Compute again) {
  u64 smallest_normal = 1ull << mantissa_bits(format);
  if (low_bits(bits, width(format) - 1) != smallest_normal) return flushed(format, bits);
  feclearexcept(FE_UNDERFLOW);
  volatile u64 same = again();
  return fetestexcept(FE_UNDERFLOW) ? same - smallest_normal : bits;
}

// omod makes a zero or a denormal +0, and flushes what it makes tiny.
u64 scaled(Format format, u64 bits, real factor) {
  real value = value_of(format, flushed(format, bits));
  if (std::isnan(value)) return bits;
  if (value == 0) return 0;
  auto scale = [&] { return bits_of(format, value_of(format, bits) * factor); };
  u64 result = flushed_result(format, scale(), scale);
  return format == F16 ? saturated_half(result) : result;
}

u64 compute(const Operation &op, const Form &form, const u64 *sources) {
  Format format = op.result.format;
  if (!format || op.is(SIGN_ONLY)) return op.apply(sources);
  if (mode & 15 && !op.is(APPROXIMATE | NEAREST)) round_as(mode, format);
  if (mode & FP16_OVFL) feclearexcept(FE_OVERFLOW);
  u64 bits = with_signaling_kept(op, sources, op.apply(sources));
  // In the transcendental unit a pole counts as an overflow.
  if (op.is(APPROXIMATE) && mode & FP16_OVFL && std::isfinite(value_of(format, sources[0]))) feraiseexcept(FE_OVERFLOW);
  if (format == F16) bits = saturated_half(bits);
  bool mode_flushes = !keeps_outputs(mode, format);
  bool scales = form.omod != 1 && (generation >= 12 || (!(mode & IEEE) && (mode_flushes || op.is(FLUSHES | SCALES))));
  if (scales || op.is(FLUSHES) || (mode_flushes && !op.is(KEEPS_OUTPUTS)))
    bits = op.is(APPROXIMATE) ? flushed(format, bits) : flushed_result(format, bits, [&] { return op.apply(sources); });
  if (scales) bits = scaled(format, bits, form.omod);
  if (mode & 15) fesetround(FE_TONEAREST);
  return form.clamp ? clamped(format, bits) : bits;
}

void store(const Operation &op, const Form &form, Wave &wave, int lane, int half, u64 bits) {
  int reg = D + form.offset, size = op.result.bits;
  if (op.is(SCALAR)) {
    wave.s[D] = bits;
  } else if (form.sdwa) {
    int first = select_first(form.result_select), count = select_bits(form.result_select);
    if (form.unused == "PRESERVE") wave.set(reg, lane, first, count, bits);
    else wave.v[reg][lane] = (form.unused == "SEXT" ? sign_extend(bits, count) : low_bits(bits, count)) << first;
  } else if (size == 16 && generation == 9 && !op.is(PACKED | KEEPS_HIGH_HALF)) {
    wave.v[reg][lane] = bits;
  } else {
    wave.set(reg, lane, half || form.high & 8 ? size : 0, size, bits);
  }
}

void evaluate(const Operation &op, const Form &form, Wave &wave, const Wave &before) {
  mode = before.mode, clamps = form.clamp;
  bool named_masks = form.suffix == "_e64";
  u64 carries = named_masks && op.is(CARRY_IN) ? before.pair(MASK_IN) : before.vcc, flags = 0;
  EACH_LANE {
    if (op.is(SCALAR) ? lane > 0 : !before.active(lane) || !(form.writable >> lane & 1)) continue;
    if (int from = form.from ? form.from(lane) : lane; form.from && !form.zero_fill)
      if (from < 0 || !(form.fetch_inactive || before.active(from))) continue;
    for (int half = 0; half <= op.is(PACKED); half++) {
      u64 sources[3];
      for (size_t i = 0; i < op.sources.size(); i++) sources[i] = fetch(op, form, before, i, lane, half);
      lane_id = lane, carry = carries >> lane & 1, old_result = before.v[D][lane];
      u64 bits = compute(op, form, sources);
      flags |= u64(op.result.bits == 1 ? bits : carry) << lane;
      if (op.result.bits > 1) store(op, form, wave, lane, half, bits);
    }
  }
  if (op.is(WRITES_EXEC)) wave.exec = flags;
  if (op.is(SCALAR) && op.result.bits == 1) wave.scc = flags;
  if (op.writes_mask()) {
    if (named_masks) wave.set_pair(MASK_OUT, (before.pair(MASK_OUT) & ~all_lanes()) | flags);
    else wave.vcc = (before.vcc & ~all_lanes()) | flags;
  }
}

void choose_inputs(const Operation &op, const Form &form, Wave &wave) {
  for (size_t i = 0; i < op.sources.size(); i++) {
    Format format = op.holds[i + 1] ? op.holds[i + 1] : op.sources[i].format;
    int reg = source_register(op, i) + form.offset, bits = format ? width(format) : op.sources[i].bits;
    bool like_first = i > 0 && op.sources[i].bits == op.sources[0].bits && op.sources[i].format == op.sources[0].format;
    EACH_LANE for (int first = 0; first < 32 * words(op, op.sources[i]); first += bits) {
      u64 value = format ? random_float(format) : random_integer(bits);
      // Equal and opposite operands are the edge cases of comparisons and sums.
      if (like_first && below(8) == 0) value = wave.get(A + form.offset, lane, first, bits) ^ u64(below(2)) << (bits - 1);
      wave.set(reg, lane, first, bits, value);
    }
    wave.set_pair(reg, wave.get(reg, 0, 0, 64));
  }
}

Case &add_form(const Operation &op, const Form &form, string name) {
  Case &added = add(
      spell(op, form, name), [&op, form](Wave &wave, const Wave &before) { evaluate(op, form, wave, before); },
      [&op, form](Wave &wave) { choose_inputs(op, form, wave); });
  added.format = op.is(SIGN_ONLY) ? BITS : op.holds[0] ? op.holds[0] : op.result.format;
  added.ulps = op.is(APPROXIMATE), added.rounds = form.rounds;
  added.varies_mode = added.format || op.sources[0].format || op.holds[1];
  return added;
}

vector<Form> packed_forms(const Operation &op) {
  int count = op.named_sources();
  auto selecting = [&](u32 high, u32 high_hi) {
    return Form{.modifiers = bit_list("op_sel", high, count) + bit_list("op_sel_hi", high_hi, count), .high = high, .high_hi = high_hi};
  };
  vector<Form> forms = {{.rounds = 8}, selecting(5, 2), selecting(2, 5), selecting(0, 6), selecting(0, 6), selecting(0, 6)};
  Type first = op.sources[0];
  forms[3].scalar_first = true;
  forms[4].constant = first.format ? "-4.0" : "7", forms[4].constant_bits = first.format ? bits_of(first.format, -4) : 7;
  forms[5].constant = literal_text(first), forms[5].constant_bits = literal(first);
  forms.push_back({.scalar_first = true});
  if (first.format) forms.push_back({.modifiers = bit_list("neg_lo", 5, count) + bit_list("neg_hi", 3, count), .neg = 5, .neg_hi = 3});
  if (first.format || op.is(SATURATES)) forms.push_back({.modifiers = " clamp", .clamp = true});
  return forms;
}

vector<Form> forms_of(const Operation &op) {
  if (op.is(PACKED)) return packed_forms(op);
  bool float_result = op.result.format && !op.is(SIGN_ONLY);
  vector<Form> forms = {{.rounds = op.is(SCALAR) ? 32u : float_result || op.is(PLAIN) ? 8u : 3u}};
  if (op.is(SATURATES)) forms.push_back({.modifiers = " clamp", .clamp = true});
  if (op.is(PLAIN | SCALAR)) return forms;
  forms.push_back({.suffix = "_e64"});
  // The comparisons that write EXEC differ from the others in nothing else.
  if (op.is(WRITES_EXEC)) return forms;

  u32 floats = 0, halves = op.result.bits == 16 ? 8 : 0;
  for (int i = 0; i < op.named_sources(); i++) floats |= !!op.sources[i].format << i, halves |= (op.sources[i].bits == 16) << i;
  if (floats) forms.push_back({.suffix = "_e64", .neg = floats & 5, .abs = floats & 6});
  if (float_result) {
    forms.push_back({.modifiers = " clamp", .rounds = 3, .clamp = true});
    forms.push_back({.modifiers = " mul:4", .rounds = 3, .omod = 4});
    forms.push_back({.modifiers = " div:2", .rounds = 3, .omod = 0.5});
  }
  for (u32 high : {halves & 13, halves & 2}) {
    if (!high) continue;
    int count = op.named_sources();
    string op_sel = bit_list("op_sel", (high & 7) | (high >> 3) << count, count + 1);
    if (generation >= 11) forms.push_back({.high = high}), forms.push_back({.suffix = "_e64", .high = high});
    else if (generation == 10 || op.is(KEEPS_HIGH_HALF) || op.result.bits == 32) forms.push_back({.modifiers = op_sel, .high = high});
  }

  Type first = op.sources[0];
  forms.push_back({.rounds = 1, .scalar_first = true});
  if (!op.is(LITERAL_1 | LITERAL_2)) forms.push_back({.rounds = 1, .constant = literal_text(first), .constant_bits = literal(first)});
  if (!first.format) forms.push_back({.rounds = 1, .constant = "-3", .constant_bits = low_bits(-3, first.bits)});
  else if (!op.is(SIGN_ONLY)) forms.push_back({.rounds = 1, .constant = "-4.0", .constant_bits = bits_of(first.format, -4)});

  if (first.bits == 64) forms.push_back({.modifiers = " row_newbcast:3 bound_ctrl:1", .from = [](int lane) { return lane / 16 * 16 + 3; }, .zero_fill = true});
  else forms.push_back({.modifiers = " row_shr:1 bound_ctrl:1", .from = [](int lane) { return lane % 16 ? lane - 1 : -1; }, .zero_fill = true});

  Form sdwa = {.suffix = "_sdwa", .sdwa = true, .selects = {first.format == F32 ? DWORD : WORD_1, floats & 2 ? DWORD : BYTE_2}};
  if (op.result.bits == 16) sdwa.result_select = WORD_1, sdwa.unused = "PRESERVE";
  if (op.result.bits > 1) sdwa.modifiers = " dst_sel:" + SELECTS[sdwa.result_select] + " dst_unused:UNUSED_" + sdwa.unused;
  for (int i = 0; i < op.named_sources() && i < 2; i++) sdwa.modifiers += " src" + to_string(i) + "_sel:" + SELECTS[sdwa.selects[i]];
  if (generation <= 10) forms.push_back(sdwa);
  return forms;
}

vector<string> split(string names) {
  vector<string> parts;
  for (size_t at = 0, end; at < names.size(); at = end + 1) parts.push_back(names.substr(at, (end = std::min(names.find(' ', at), names.size())) - at));
  return parts;
}

const Operation &operation(string name) {
  for (const Operation &each : operations)
    if (std::ranges::count(split(each.name), name)) return each;
  fprintf(stderr, "no operation is named %s\n", name.c_str());
  exit(1);
}

// Every operation that can be issued in a pair, as the first and as the second.
void add_dual_pairs() {
  string firsts = "fmac_f32 fmaak_f32 fmamk_f32 mul_f32 add_f32 sub_f32 subrev_f32 mul_dx9_zero_f32 mov_b32 cndmask_b32 "
                  "max_f32 min_f32 max_num_f32 min_num_f32 dot2acc_f32_f16 dot2acc_f32_bf16";
  for (string first : split(firsts))
    for (string second : split(firsts + " add_nc_u32 lshlrev_b32 and_b32")) {
      const Operation &x = operation("v_" + first), &y = operation("v_" + second);
      Form other = {.offset = 1};
      Case &added = add(
          spell(x, {}, "v_dual_" + first) + " :: " + spell(y, other, "v_dual_" + second),
          [&x, &y, other](Wave &wave, const Wave &before) { evaluate(x, {}, wave, before), evaluate(y, other, wave, before); },
          [&x, &y, other](Wave &wave) { choose_inputs(x, {}, wave), choose_inputs(y, other, wave); });
      added.format = F32, added.rounds = 2, added.varies_mode = true;
    }
  // Each half reads the register that the other writes.
  add("v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v0", [](Wave &wave, const Wave &) {
    EACH_ACTIVE_LANE(wave) std::swap(wave.v[0][lane], wave.v[1][lane]);
  });
}

void add_lane_operations() {
  for (const Operation &op : operations)
    for (const Form &form : forms_of(op))
      for (string name : split(op.name)) add_form(op, form, name);
  if (generation >= 11 && lanes == 32) add_dual_pairs();
}
