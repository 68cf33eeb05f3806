//! Random programs as assembly: arithmetic, accesses and cross-lane operations, inside branches, loops and changes of EXEC.
//!
//! [`KERNEL`] says what each register holds.

use fastrand::Rng;
use wavetap_isa::{Generation, Isa};

use super::templates::Template;

/// Gives a program random registers, global memory, LDS and scratch, calls it, and saves all of them.
///
/// v32 is the lane's number, and v33 to v37 are free. v38 points to scratch, and v[40:41] and v[42:43] are flat pointers
/// to LDS and scratch. s[36:37] points to global memory, s[40:43] is a buffer over a part of that, and s38 has the bits
/// that may disturb the patterns of addresses. s39 and s44 to s55 are free.
pub const KERNEL: &str = r#"
  typedef u32 vectors __attribute__((vector_size(128)));
  typedef u32 scalars __attribute__((vector_size(64)));
  typedef u32 quad __attribute__((vector_size(16)));
  struct wave { vectors v[64]; quad global[256], lds[256], own[64][4]; scalars s; u32 disturbance, padding[15]; };
  extern __attribute__((visibility("hidden"))) const char programs[];
  KERNEL run(struct wave *waves, u64 offset) {
    struct wave *w = waves + GROUP;
    LDS quad lds[256];
    quad own[4], buffer = {(u64)w->global, (u64)w->global >> 32, 1500, BUFFER_FORMAT};
    for (int i = ITEM; i < 256; i += LANES) lds[i] = w->lds[i];
    for (int i = 0; i < 4; i++) own[i] = w->own[ITEM][i];
    vectors v = w->v[ITEM];
    scalars s = w->s;
    __asm__ volatile(".irp n, 33, 34, 35, 36, 37\n v_mov_b32 v\\n, 0\n .endr\n"
                     "s_mov_b64 s[32:33], exec\n s_mov_b64 vcc, s[30:31]\n s_mov_b64 exec, s[28:29]\n"
                     ".irp n, 39, 48, 49, 50, 51\n s_mov_b32 s\\n, 0\n .endr\n s_bitcmp1_b32 s27, 0\n s_swappc_b64 s[34:35], %2\n s_addc_u32 s27, s27, 0\n"
                     "s_mov_b64 s[28:29], exec\n s_mov_b64 s[30:31], vcc\n s_mov_b64 exec, s[32:33]"
                     : "+{v[0:31]}"(v), "+{s[16:31]}"(s)
                     : "{s[56:57]}"(programs + offset), "{v32}"(ITEM), "{v38}"((__attribute__((address_space(5))) quad *)own),
                       "{v[40:41]}"((u64)(quad *)lds), "{v[42:43]}"((u64)(quad *)own), "{s[36:37]}"(w->global), "{s[40:43]}"(buffer),
                       "{s38}"(__builtin_amdgcn_readfirstlane(w->disturbance))
                     : "v33", "v34", "v35", "v36", "v37", "s32", "s33", "s34", "s35", "s39", "s44", "s45", "s46", "s47", "s48",
                       "s49", "s50", "s51", "s52", "s53", "s54", "s55", "vcc", "scc", "memory");
    w->v[ITEM] = v, w->s = s;
    for (int i = ITEM; i < 256; i += LANES) w->lds[i] = lds[i];
    for (int i = 0; i < 4; i++) w->own[ITEM][i] = own[i];
  }"#;

/// The dwords of a `struct wave`, and where its EXEC and its disturbance are.
pub const WAVE_DWORDS: usize = 5 * 1024 + 32;
pub const EXEC: usize = 5 * 1024 + 12;
pub const DISTURBANCE: usize = 5 * 1024 + 16;

pub struct Writer<'a> {
    pub isa: Isa,
    pub rng: &'a mut Rng,
    /// The operations still to be used, from the last. Then any of `all` are.
    pub deck: Vec<Template>,
    pub all: &'a [Template],
    pub masking: &'a [Template],
    /// Out of a hundred statements, how many are not arithmetic.
    pub variety: u32,
}

impl Writer<'_> {
    pub fn program(&mut self) -> String {
        self.statements(0)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn statements(&mut self, depth: usize) -> String {
        (0..self.rng.usize(1..[40, 12, 6][depth])).map(|_| self.statement(depth) + "\n").collect()
    }

    fn statement(&mut self, depth: usize) -> String {
        let template = match (self.rng.u32(..100) < self.variety).then(|| self.rng.u8(..12)) {
            Some(0..6) => return self.accesses(),
            Some(6..8) => return self.cross_lane(),
            Some(8..11) if depth < 2 => return self.control(depth),
            Some(11) => self.pick(self.masking),
            _ => self.deck.pop().unwrap_or_else(|| self.pick(self.all)),
        };
        // LLVM refuses some operands that the hardware has no use for, so it gets the words.
        let inst = template.instruction(self.isa, self.rng, self.all);
        let words: Vec<_> = inst.words().iter().map(|word| format!("{word:#x}")).collect();
        format!(".long {} ; {inst}", words.join(", "))
    }

    fn is_wave64(&self) -> bool {
        self.isa.wave_size().lanes() == 64
    }

    fn control(&mut self, depth: usize) -> String {
        let (body, label, [a, b]) = (self.statements(depth + 1), 2 * depth + 1, [(); 2].map(|()| self.rng.u8(..32)));
        let (first, counter, next) = (48 + 2 * depth, 52 + depth, label + 1);
        let (bits, exec, vcc, saved) = match self.is_wave64() {
            true => ("b64", "exec", "vcc", format!("s[{first}:{}]", first + 1)),
            false => ("b32", "exec_lo", "vcc_lo", format!("s{first}")),
        };
        let (compare, restore) =
            (format!("v_cmp_lt_i32 {vcc}, v{a}, v{b}"), format!("s_or_{bits} {exec}, {exec}, {saved}"));
        let narrow = format!("{compare}\n s_and_saveexec_{bits} {saved}, {vcc}");
        let repeat = format!("s_sub_u32 s{counter}, s{counter}, 1\n s_cbranch_scc0 {label}b");
        match self.rng.u8(..5) {
            0 => format!("{narrow}\n s_cbranch_execz {label}f\n{body}{label}: {restore}"),
            1 => format!(
                "{narrow}\n{body} s_xor_{bits} {exec}, {exec}, {saved}\n{}{restore}",
                self.statements(depth + 1)
            ),
            2 => format!("s_cbranch_{} {label}f\n{body}{label}:", self.pick(&["scc0", "scc1", "vccz", "vccnz"])),
            3 => format!("s_mov_b32 s{counter}, 2\n{label}:\n{body}{repeat}"),
            // Lanes leave this loop one after another.
            _ => format!(
                "s_mov_{bits} {saved}, {exec}\n s_mov_b32 s{counter}, 3\n{label}:\n{body}{compare}\n \
                 s_andn2_{bits} {exec}, {exec}, {vcc}\n s_cbranch_execz {next}f\n {repeat}\n{next}: {restore}"
            ),
        }
    }

    fn cross_lane(&mut self) -> String {
        let ([to, a, b], scalar) = ([(); 3].map(|()| self.rng.u8(..32)), self.rng.u8(16..28));
        let (number, is_gfx9) = (self.rng.u8(1..16), self.isa.chip().generation() == Generation::Gfx9);
        match self.rng.u8(..12) {
            10 | 11 if let Some(product) = self.matrix_product() => product,
            0 => format!("ds_bpermute_b32 v{to}, v{a}, v{b}"),
            1 => format!("ds_permute_b32 v{to}, v{a}, v{b}"),
            2 => format!("ds_swizzle_b32 v{to}, v{a} offset:{}", self.rng.u16(..0x8100)),
            3 => format!("v_readlane_b32 s{scalar}, v{a}, {}", self.pick(&["3", "31", "s20"])),
            4 => format!("v_writelane_b32 v{to}, s{scalar}, {number}"),
            5 => format!("v_readfirstlane_b32 s{scalar}, v{a}"),
            _ => {
                let own = if is_gfx9 {
                    ["wave_shr:1", "row_bcast:15", "row_bcast:31"]
                } else {
                    ["row_share:5", "row_xmask:9", "row_xmask:1"]
                };
                let control = match self.rng.usize(..9) {
                    kind @ 0..3 => format!("row_{}:{number}", ["shl", "shr", "ror"][kind]),
                    kind => [own, ["row_mirror", "row_half_mirror", "quad_perm:[2,0,3,3]"]].concat()[kind - 3].into(),
                };
                let ([rows, banks], bound) =
                    ([(); 2].map(|()| self.pick(&[15, 15, number])), self.pick(&["", "bound_ctrl:1"]));
                format!(
                    "v_{}_dpp v{to}, v{a}, v{b} {control} row_mask:{rows} bank_mask:{banks} {bound}",
                    self.pick(&["xor_b32", "add_f32"])
                )
            }
        }
    }

    fn matrix_product(&mut self) -> Option<String> {
        let (name, factors, sums) = match self.isa.chip().generation() {
            Generation::Gfx9 => self.pick(&[
                ("mfma_f32_16x16x4_f32", 1, 4),
                ("mfma_f32_16x16x4_f32", 1, 4),
                ("mfma_f32_32x32x2_f32", 1, 16),
                ("mfma_f32_16x16x1_4b_f32", 1, 16),
                ("mfma_f32_4x4x4_16b_f16", 2, 4),
                ("mfma_f64_16x16x4_f64", 2, 8),
            ]),
            Generation::Gfx10 => return None,
            Generation::Gfx11 => ("wmma_f32_16x16x16_f16", 8, 8),
            _ => ("wmma_f32_16x16x16_bf16", 2, 4),
        };
        let [d, a, b, c] = [sums, factors, factors, sums].map(|count: u8| {
            let first = self.rng.u8(..32 / count) * count;
            format!("v[{first}:{}]", first + count - 1)
        });
        Some(format!("v_{name} {d}, {a}, {b}, {}", if self.rng.bool() { &c } else { &d }))
    }

    /// Puts an offset into v33. It is below 3,500 unless the disturbance is large.
    fn offsets(&mut self) -> String {
        let ([random, noise], scalar) = ([(); 2].map(|()| self.rng.u8(..32)), self.rng.u8(16..28));
        let stride = self.pick(&[0, 1, 2, 4, 4, 4, 8, 8, 12, 16, 16, 20, 32]);
        let pattern = match self.rng.u8(..8) {
            0 => format!("v_and_b32 v33, {}, v{random}", self.pick(&[0x7ff, 0x7fc, 0x7f0, 0x1c])),
            1 => format!("v_xor_b32 v33, {}, v32\n v_mul_u32_u24 v33, {stride}, v33", self.rng.u8(..64)),
            2 => format!("v_and_b32 v33, {}, v32\n v_mul_u32_u24 v33, {stride}, v33", self.pick(&[3, 7, 60, 56, 21])),
            _ => format!("v_mul_u32_u24 v33, {stride}, v32"),
        };
        format!(
            "{pattern}\n s_and_b32 s39, s{scalar}, 0x1f0\n v_and_b32 v34, s38, v{noise}\n v_add3_u32 v33, v33, v34, s39\n"
        )
    }

    /// A few accesses with the same address and different constant offsets.
    fn accesses(&mut self) -> String {
        let (add, add_with_carry, vcc) = match (self.isa.chip().generation(), self.is_wave64()) {
            (Generation::Gfx9, _) => ("v_add_co_u32", "v_addc_co_u32", "vcc"),
            (_, is_wave64) => ("v_add_co_u32", "v_add_co_ci_u32", if is_wave64 { "vcc" } else { "vcc_lo" }),
        };
        let pointer = |low: &str, high: &str| {
            format!(
                "v_mov_b32 v37, {high}\n {add} v36, {vcc}, {low}, v33\n {add_with_carry} v37, {vcc}, 0, v37, {vcc}\n"
            )
        };
        let within_scratch = format!("v_and_b32 v33, {}, v33\n", self.pick(&[0x1c, 0x1c, 0x10, 0x1f]));
        let has_flat_scratch = self.isa.chip().has_architected_flat_scratch();
        let (setup, kind, address, rest) = match self.rng.u8(..12) {
            0..3 => (String::new(), "ds", "v33", ""),
            3..5 => (String::new(), "global", "v33", ", s[36:37]"),
            5 => (pointer("s36", "s37"), "global", "v[36:37]", ", off"),
            6 => (pointer("s36", "s37"), "flat", "v[36:37]", ""),
            7 => (pointer("v40", "v41"), "flat", "v[36:37]", ""),
            8 if has_flat_scratch => (within_scratch + &pointer("v42", "v43"), "flat", "v[36:37]", ""),
            9 if has_flat_scratch => (within_scratch + "v_add3_u32 v33, v33, v38, 0\n", "scratch", "v33", ", off"),
            // The compiler keeps the resource of scratch in these registers.
            8 | 9 => (within_scratch + "v_add3_u32 v33, v33, v38, 0\n", "buffer", "v33", ", s[0:3], 0 offen"),
            10 if self.rng.bool() => {
                return format!(
                    "s_and_b32 s39, s{}, 0x1fc\n s_load_dwordx4 s[20:23], s[36:37], s39",
                    self.rng.u8(16..28)
                );
            }
            _ => (String::new(), "buffer", "v33", ", s[40:43], s39 offen"),
        };
        let mut text = self.offsets() + &setup;
        for _ in 0..self.rng.usize(1..4) {
            let is_private = setup.starts_with("v_and");
            let offset = self.pick(if is_private { &[0, 0, 4, 16] } else { &[0, 0, 8, 16, 64, 128, 136, 256] });
            text += &format!("{}{rest} offset:{offset}\n", self.access(kind, address));
        }
        text
    }

    fn access(&mut self, kind: &str, address: &str) -> String {
        let (first, is_store) = (2 * self.rng.u8(..15), self.rng.u8(..3) == 0);
        let (dwords, load, store, [lds_load, lds_store]) = self.pick(&[
            (1, "ubyte", "byte", ["u8", "b8"]),
            (1, "sshort", "short", ["i16", "b16"]),
            (1, "short_d16_hi", "short_d16_hi", ["u16_d16_hi", "b16_d16_hi"]),
            (1, "dword", "dword", ["b32"; 2]),
            (1, "dword", "dword", ["b32"; 2]),
            (2, "dwordx2", "dwordx2", ["b64"; 2]),
            (3, "dwordx3", "dwordx3", ["b96"; 2]),
            (4, "dwordx4", "dwordx4", ["b128"; 2]),
        ]);
        let data = format!("v[{first}:{}]", first + dwords - 1);
        let [is_atomic, is_sum] = [16, 8].map(|rarity| self.rng.u8(..rarity) == 0);
        match (kind, is_store) {
            ("ds", _) if is_atomic => {
                format!("v_and_b32 v35, -4, v33\n ds_{}_rtn_u32 v{first}, v35, v7", self.pick(&["add", "max"]))
            }
            ("ds", _) if is_sum => format!("v_and_b32 v35, -4, v33\n ds_add_u32 v35, v{first}"),
            ("global", _) if is_sum && address == "v33" => {
                let (name, alignment, last) = self.pick(&[("add", -4, first), ("add_x2", -8, first + 1)]);
                format!("v_and_b32 v35, {alignment}, v33\n global_atomic_{name} v35, v[{first}:{last}]")
            }
            ("ds", true) => format!("ds_write_{lds_store} {address}, {data}"),
            ("ds", false) => format!("ds_read_{lds_load} {data}, {address}"),
            ("buffer", true) => format!("buffer_store_{store} {data}, {address}"),
            (_, true) => format!("{kind}_store_{store} {address}, {data}"),
            (_, false) => format!("{kind}_load_{load} {data}, {address}"),
        }
    }
}
