// Matrix products: each element is fetched from where the manuals put it, and the product is the schoolbook one.

struct Place {
  int item, lane;
};

struct Number {
  int bits;
  Format format = BITS;
  const Small *small = nullptr;
  bool is_signed = true;

  real value(u64 code) const { return format ? value_of(format, code) : small ? small->value(code) : is_signed ? real(sign_extend(code, bits)) : code; }

  // `kind` 0 is ordinary, 1 adds a few infinities and NaNs, and 2 is all denormals.
  u64 random(int kind) const {
    if (!format && !small) return random_integer(bits);
    if (kind == 2) return low_bits(random_bits(), format ? mantissa_bits(format) : small->mantissa) | u64(below(2)) << (bits - 1);
    if (kind == 1 && below(200) == 0) return format ? bits_of(format, below(3) ? below(2) ? INFINITY : -INFINITY : NAN) : small->code(below(2) ? INFINITY : NAN, false);
    return format ? random_float(format, true) : small->code(value_of(F32, random_float(F32, true)), true);
  }
};

Number number(string name) {
  if (name[0] == 'i') return {stoi(name.substr(name.find_first_not_of("iu")))};
  if (name.size() == 3 && name[0] != 'x' && !isdigit(name[1])) return {small(name).bits, BITS, &small(name)};
  Format format = name == "f64" ? F64 : name == "f16" ? F16 : name == "bf16" ? BF16 : F32;
  return {width(format), format};
}

struct Product {
  string name, modifiers;
  int side, depth, blocks = 1;
  Number a, b, d;
  bool sparse = false, in_agprs = false, constant_c = false, scaled = false, clamp = false;
  u32 cbsz = 0, abid = 0, blgp = 0, neg = 0, neg_hi = 0, index_set = 0, high_half = 0, scale_bytes[2] = {};

  // For A, `k` counts only the values that are stored.
  Place factor(bool is_b, int block, int line, int k, int result_lane) const {
    int bits = is_b ? b.bits : a.bits, stored = sparse && !is_b ? depth / 2 : depth;
    if (generation == 11) return {k, result_lane / 16 * 16 + line};
    if (generation == 12) return rdna4_factor(is_b, bits, line, k);
    if (!is_b) block = (block >> cbsz << cbsz) + abid;
    int groups = 64 / (side * blocks), in_lane = stored / groups;
    // An operand of eight registers is two operands of four, one after the other.
    int parts = in_lane * bits == 256 ? 2 : 1, run = in_lane / parts, part = k / (stored / parts);
    int lane = line + side * (block + blocks * (k % (stored / parts) / run));
    int permuted[] = {lane, lane % 32, lane % 32 + 32, (lane + 16) % 64, lane % 16, lane % 16 + 16, lane % 16 + 32, lane % 16 + 48};
    return {part * run + k % run, permuted[is_b ? blgp : 0]};
  }

  // The manual gives lanes and items as bits of k.
  Place rdna4_factor(bool is_b, int bits, int line, int k) const {
    bool packed = sparse && !is_b;
    int dense = packed ? k / 2 * 4 + k % 2 : k, first, second;
    if (bits == 16) first = sparse ? 3 : 2, second = first + 1;
    else first = std::countr_zero(u32(depth)) - 1, second = first - 1;
    if (lanes == 32 || (bits == 4 && (packed ? depth / 2 : depth) == 16)) second = -1;
    int item = 0, place = 0;
    for (int bit = 0; bit < 7; bit++)
      if (bit != first && bit != second && !(packed && bit == 1)) item |= (dense >> bit & 1) << place++;
    return {item, line + 16 * (dense >> first & 1) + (second < 0 ? 0 : 32 * (dense >> second & 1))};
  }

  Place result(int block, int i, int j) const {
    if (generation == 11) return {d.bits == 16 ? 2 * (i / (lanes / 16)) + int(high_half) : i / (lanes / 16), i % (lanes / 16) * 16 + j};
    if (generation == 12) return lanes == 32 ? Place{i % 8, i / 8 * 16 + j} : Place{i % 4, i / 4 % 2 * 32 + i / 8 * 16 + j};
    // The manual's formula does not cover the four blocks of doubles, which AMD's matrix calculator lays out thus.
    if (d.bits == 64 && side == 4) return {0, j + 4 * block + 16 * i};
    int height = d.bits == 64 ? 1 : 4, blocks_in_item = (64 * height + side * side - 1) / (side * side);
    int rows_in_item = 64 / blocks_in_item / side, row_groups = side / (height * rows_in_item);
    return {i % height + height * (i / (height * rows_in_item) + row_groups * (block / blocks_in_item)),
            j + side * (i / height % rows_in_item + rows_in_item * (block % blocks_in_item))};
  }

  int items(bool is_b) const {
    int most = 0;
    for (int k = 0; k < (sparse && !is_b ? depth / 2 : depth); k++) most = std::max(most, factor(is_b, 0, 0, k, 0).item + 1);
    return most;
  }

  int d_register() const { return in_agprs ? AGPR : 0; }
  int c_register() const { return sparse ? d_register() : in_agprs ? AGPR + 32 : 96; }
  int d_words() const { return side * side * blocks / lanes * (generation == 11 ? 32 : d.bits) / 32; }

  string text() const {
    string file = in_agprs ? "a" : "v", c = sparse ? "v96" : constant_c ? d.format ? "2.0" : "5" : registers(file, c_register() % AGPR, d_words());
    return name + " " + registers(file, 0, d_words()) + ", " + registers("v", 32, items(false) * a.bits / 32) + ", " +
           registers("v", 64, items(true) * b.bits / 32) + ", " + c + (scaled ? ", v48, v80" : "") + modifiers;
  }

  real read(const Wave &wave, int operand, Place place) const {
    const Number &type = operand == 0 ? a : operand == 1 ? b : d;
    u64 code = wave.get(operand == 2 ? c_register() : 32 + 32 * operand, place.lane, place.item * type.bits, type.bits);
    bool xf32 = operand < 2 && name.ends_with("xf32");
    if (xf32) code &= ~0x1fff;
    else if (type.format && (flushes() || (operand < 2 && type.format == F32 && !keeps_inputs(wave.mode, F32)))) code = flushed(type.format, code);
    real value = operand == 2 && constant_c ? d.format ? 2 : 5 : type.value(code);
    if (operand == 2 && neg_hi & 4) value = fabsl(value);
    return (operand < 2 && place.item % 2 ? neg_hi : neg) >> operand & 1 ? -value : value;
  }

  bool flushes() const { return chip == "gfx90a" && a.bits == 16; }

  u64 element(const Wave &wave, int block, int i, int j) const {
    Place out = result(block, i, j);
    real sum = read(wave, 2, out);
    bool saturates = clamp || (wave.mode & FP16_OVFL && (is_cdna3() || d.format == F16));
    for (int stored = 0; stored < (sparse ? depth / 2 : depth); stored++) {
      Place from = factor(false, block, i, stored, out.lane);
      int k = sparse ? stored / 2 * 4 + wave.get(96, from.lane, 2 * (index_set * items_of_a + from.item), 2) : stored;
      real x = read(wave, 0, from), y = read(wave, 1, factor(true, block, j, k, out.lane));
      if (scaled) x *= scale_of(byte_of(wave.v[48][i + k / 32 * side], scale_bytes[0])), y *= scale_of(byte_of(wave.v[80][j + k / 32 * side], scale_bytes[1]));
      sum = d.format == F32 && !name.ends_with("f8f6f4") ? fmaf(x, y, sum) : fma(f64(x), f64(y), f64(sum));
    }
    if (!d.format) return saturates ? saturate<i32>(sum) : i64(sum);
    if (saturates && std::isfinite(sum) && d.format != F64) sum = std::clamp<real>(sum, d.format == F16 ? -65504 : -FLT_MAX, d.format == F16 ? 65504 : FLT_MAX);
    return flushes() ? flushed(F32, bits_of(F32, sum)) : bits_of(d.format, sum);
  }

  void choose_inputs(Wave &wave, int kind) const {
    EACH_LANE {
      for (int item = 0; item < items_of_a; item++) wave.set(32, lane, item * a.bits, a.bits, a.random(kind));
      for (int item = 0; item < items_of_b; item++) wave.set(64, lane, item * b.bits, b.bits, b.random(kind % 2));
      for (int item = 0; item < d_words() * 32 / d.bits; item++) wave.set(c_register(), lane, item * d.bits, d.bits, d.random(kind));
      for (int pair = 0; pair < 8 && sparse; pair++) wave.set(96, lane, 4 * pair, 4, "\x4\x8\xc\x9\xd\xe"[below(6)]);
      for (int byte = 0; byte < 8 && scaled; byte++) wave.set(byte < 4 ? 48 : 80, lane, byte % 4 * 8, 8, kind == 1 && below(64) == 0 ? 255 : 124 + below(7));
      for (int reg = 32; reg < 96 && generation == 11; reg++) wave.v[reg][lane] = wave.v[reg][lane % 16];
    }
  }

  int items_of_a, items_of_b;
};

// Adds a product, after `change` has set what its `modifiers` mean.
void add_product(Product product, string modifiers = "", function<void(Product &)> change = nullptr) {
  product.modifiers += modifiers;
  if (change) change(product);
  product.items_of_a = product.items(false), product.items_of_b = product.items(true);
  Case &added = add(product.text(), [=](Wave &wave, const Wave &before) {
    for (int block = 0; block < product.blocks; block++)
      for (int i = 0; i < product.side; i++)
        for (int j = 0; j < product.side; j++) {
          Place out = product.result(block, i, j);
          wave.set(product.d_register(), out.lane, out.item * product.d.bits, product.d.bits, product.element(before, block, i, j));
        }
  }, [=, round = 0](Wave &wave) mutable { product.choose_inputs(wave, round++ % 3); });
  added.window = WIDE, added.format = product.d.format, added.rounds = change ? 1 : 3, added.varies_mode = true;
}

Product product(string kind, string sum, int side, int depth, int blocks, string types) {
  vector<string> factors = split(types.substr(0, types.find('_')) + " " + types.substr(types.find('_') + 1));
  if (factors[1] == "1k") factors[1] = "bf16";
  string shape = to_string(side) + "x" + to_string(side) + "x" + to_string(depth);
  string separator = generation > 9 || is_cdna3() ? (blocks > 1 ? "_" + to_string(blocks) + "b_" : "_") : "";
  return {.name = "v_" + kind + "_" + sum + "_" + shape + separator + types, .side = side, .depth = depth, .blocks = blocks,
          .a = number(factors[0]), .b = number(factors[1]), .d = number(sum), .sparse = kind[0] == 's', .in_agprs = chip == "gfx908"};
}

string sum_of(string types) { return types[0] == 'i' ? "i32" : types == "f64" ? "f64" : "f32"; }
const string EIGHT_BIT_PAIRS = "fp8_fp8 fp8_bf8 bf8_fp8 bf8_bf8";

void dense_mfma(string types, int side, int depth, int blocks) {
  Product base = product("mfma", sum_of(types), side, depth, blocks, types);
  add_product(base);
  add_product(base, "", [](Product &p) { p.in_agprs = true; });
  add_product(base, "", [](Product &p) { p.constant_c = true; });
  if (types == "f64") return add_product(base, " neg:[1,0,1]", [](Product &p) { p.neg = 5; });
  for (u32 blgp = 1; blgp < 8; blgp += types == "f32" ? 1 : 4) add_product(base, " blgp:" + to_string(blgp), [=](Product &p) { p.blgp = blgp; });
  for (u32 cbsz = 1; 1 << cbsz <= blocks; cbsz++)
    add_product(base, " cbsz:" + to_string(cbsz) + " abid:" + to_string(cbsz), [=](Product &p) { p.cbsz = p.abid = cbsz; });
}

void selectable_formats(int side) {
  vector<string> formats = split("fp8 bf8 fp6 bf6 fp4");
  for (auto [a, b] : {std::pair{0, 0}, {1, 4}, {2, 3}, {3, 1}, {4, 2}}) {
    Product base = product("mfma", "f32", side, 2048 / side, 1, "fp8");
    string shape = base.name.substr(6, base.name.size() - 9), selects = " cbsz:" + to_string(a) + " blgp:" + to_string(b);
    base.name = "v_mfma" + shape + "f8f6f4", base.a = number(formats[a]), base.b = number(formats[b]);
    add_product(base, selects);
    base.name = "v_mfma_scale" + shape + "f8f6f4", base.scaled = true, base.scale_bytes[0] = a % 4, base.scale_bytes[1] = b % 4;
    add_product(base, bit_list("op_sel", a % 2 + b % 2 * 2, 3) + bit_list("op_sel_hi", a / 2 % 2 + b / 2 % 2 * 2, 3) + selects);
  }
}

void cdna_products() {
  // Every type comes with 1, 2 or 4 registers of factors in each lane, as far as the chip has them.
  for (string types : split("f32 xf32 f16 bf16 bf16_1k i8 " + EIGHT_BIT_PAIRS))
    for (int words : {1, 2, 4})
      for (auto [side, blocks] : {std::pair{32, 1}, {16, 1}, {32, 2}, {16, 4}, {4, 16}}) {
        // The older names do not tell the number of blocks, so only the true sizes may be tried.
        if (!is_cdna3() && words != (types == "f16" || types == "bf16_1k" ? 2 : 1)) continue;
        dense_mfma(types, side, words * 32 / number(types.substr(0, types.find('_'))).bits * 64 / (side * blocks), blocks);
      }
  dense_mfma("f64", 16, 4, 1), dense_mfma("f64", 4, 4, 4);
  if (!is_cdna3()) return;
  for (int side : {16, 32}) {
    selectable_formats(side);
    for (string types : split("f16 bf16 i8 " + EIGHT_BIT_PAIRS))
      for (int words : {2, 4}) {
        int items = words * 32 / number(types.substr(0, types.find('_'))).bits, last_set = 16 / items - 1;
        Product base = product("smfmac", sum_of(types), side, 2 * items * 64 / side, 1, types);
        add_product(base);
        add_product(base, " abid:" + to_string(last_set), [=](Product &p) { p.index_set = last_set, p.in_agprs = true; });
        add_product(base, " cbsz:1 abid:1", [](Product &) {});
      }
  }
}

void rdna_product(Product base) {
  add_product(base);
  if (!base.sparse) add_product(base, "", [](Product &p) { p.constant_c = true; });
  if (base.sparse) add_product(base, " index_key:1", [](Product &p) { p.index_set = 1; });
  if (base.sparse && lanes == 64 && base.a.bits > 4) add_product(base, " index_key:3", [](Product &p) { p.index_set = 3; });
  int count = base.sparse ? 2 : 3;
  if (base.a.format) add_product(base, bit_list("neg_lo", 5, count) + bit_list("neg_hi", 6, count), [=](Product &p) { p.neg = low_bits(5, count), p.neg_hi = low_bits(6, count); });
  if (generation == 11 && base.d.bits == 16) add_product(base, " op_sel:[0,0,1]", [](Product &p) { p.high_half = 1; });
  for (u32 signs = 1; signs < 4 && !base.d.format; signs++)
    add_product(base, bit_list("neg_lo", signs, 3) + " clamp", [=](Product &p) { p.a.is_signed = signs & 1, p.b.is_signed = signs & 2, p.clamp = true; });
}

void matrices() {
  if (chip == "gfx908" || chip == "gfx90a" || is_cdna3()) cdna_products();
  if (generation < 11) return;
  for (string kind : {"wmma", "swmmac"}) {
    int depth = kind == "wmma" ? 16 : 32;
    for (string types : split("f16 bf16 " + EIGHT_BIT_PAIRS)) rdna_product(product(kind, "f32", 16, depth, 1, types));
    for (string types : {"f16", "bf16"}) rdna_product(product(kind, types, 16, depth, 1, types));
    for (auto [types, k] : {std::pair{"iu8", depth}, {"iu4", depth}, {"iu4", 2 * depth}}) {
      Product integers = product(kind, "i32", 16, k, 1, types);
      integers.a.is_signed = integers.b.is_signed = false;
      rdna_product(integers);
    }
  }
}
