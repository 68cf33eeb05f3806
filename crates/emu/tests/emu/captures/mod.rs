//! The emulator gives the results that were captured on real cards, in each of its ways of running an instruction.
//!
//! The `.txt` files in this folder hold the cases. They are read when the test runs, so a new case needs no rebuild.
//! `WAVETAP_CAPTURES=FOLDER` reads those of another folder instead. A heading names the cards and the instruction, and
//! each indented line below it is a case:
//!
//! ```text
//! gfx1100 gfx1201: v_add_f32 v6, v0, v1
//!   0,f0   3f800000 7f801abc -> 7f801abc / 7fc01abc
//! ```
//!
//! - Numbers are hexadecimal. The first column lists the values of MODE under which the case holds. From its lowest
//!   bit up, MODE has two bits each for the rounding of `f32`, the rounding of `f16` and `f64`, and the denormals of
//!   the same. 100 is DX10_CLAMP, 200 is IEEE and 800000 is FP16_OVFL.
//! - The inputs go to `v0` and `s0`, `v1` and `s1`, and so on up to `v5` and `s5`. One of 16 digits takes a pair.
//! - The result is in `v6`, or in `v[6:7]` if it has 16 digits. Both start as a5a5a5a5. A result of 4 digits is the low
//!   half, and the high half must be kept. If the cards differ, there is a result for each.
//! - A result that ends in `~N` is one that the emulator is known to miss, by exactly N in the last place.
//! - `;` separates instructions. For memory, `v8` is zero and `s[8:9]` points to 8 free bytes.

use std::path::PathBuf;
use std::{env, fs};

use wavetap_testkit::workspace_root;

use wavetap_emu::Tier;

use crate::gpu::{Gpu, compile, on_tier};

const CARDS: [&str; 6] = ["gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1201"];
const UNWRITTEN: u64 = 0xa5a5_a5a5_a5a5_a5a5;
/// A case has this many dwords of memory: six inputs and the two of the result.
const DWORDS: usize = 8;

/// One instruction, with one set of inputs, under one MODE, on one card.
struct Case {
    /// The file and the line.
    place: String,
    card: String,
    assembly: String,
    mode: u32,
    inputs: Vec<u32>,
    expected: Expected,
}

#[derive(Clone, Copy)]
struct Expected {
    bits: u64,
    /// The bits of `v[6:7]` that are compared.
    mask: u64,
    known_error: u64,
}

impl Expected {
    fn parse(text: &str) -> Option<Self> {
        let (digits, known_error) = text.split_once('~').unwrap_or((text, "0"));
        let (bits, known_error) = (hex(digits)?, known_error.parse().ok()?);
        let (bits, mask) = match digits.len() {
            4 => (UNWRITTEN & 0xffff_0000 | bits, u32::MAX.into()),
            8 => (bits, u32::MAX.into()),
            16 => (bits, u64::MAX),
            _ => return None,
        };
        Some(Self { bits, mask, known_error })
    }
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok()
}

/// The cases of one line, or `None` if it or its heading is malformed.
fn parse_line(place: &str, heading: &str, line: &str) -> Option<Vec<Case>> {
    let (cards, assembly) = heading.split_once(": ")?;
    let cards: Vec<_> = cards.split_whitespace().collect();
    let (given, results) = line.split_once("->")?;
    let results: Vec<_> = results.split('/').map(|text| Expected::parse(text.trim())).collect::<Option<_>>()?;
    let mut columns = given.split_whitespace();
    let modes: Vec<_> = columns.next()?.split(',').map(hex).collect::<Option<_>>()?;
    let mut inputs = Vec::new();
    for digits in columns {
        let bits = hex(digits)?;
        inputs.extend([bits as u32, (bits >> 32) as u32].into_iter().take(digits.len().div_ceil(8)));
    }
    if inputs.len() > 6 || ![1, cards.len()].contains(&results.len()) || !cards.iter().all(|it| CARDS.contains(it)) {
        return None;
    }
    let mut cases = Vec::new();
    for (card, &expected) in cards.into_iter().zip(results.iter().cycle()) {
        cases.extend(modes.iter().map(|&mode| Case {
            place: place.to_owned(),
            card: card.to_owned(),
            assembly: assembly.to_owned(),
            mode: mode as u32,
            inputs: inputs.clone(),
            expected,
        }));
    }
    Some(cases)
}

fn read_cases() -> Vec<Case> {
    let own_folder = || workspace_root().join("crates/emu/tests/emu/captures");
    let folder = env::var_os("WAVETAP_CAPTURES").map_or_else(own_folder, PathBuf::from);
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "txt"));
    paths.sort();
    let mut cases = Vec::new();
    for path in paths {
        let (text, mut heading) = (fs::read_to_string(&path).unwrap(), "");
        for (number, line) in (1..).zip(text.lines()) {
            let place = format!("{}:{number}", path.file_name().unwrap().display());
            if line.starts_with(' ') {
                cases.extend(parse_line(&place, heading, line).unwrap_or_else(|| panic!("{place} is malformed")));
            } else if !line.is_empty() && !line.starts_with('#') {
                heading = line;
            }
        }
    }
    cases
}

/// Whether the card's assembly has names such as `v0.l` for the halves of a register.
fn names_halves(card: &str) -> bool {
    matches!(card, "gfx1100" | "gfx1201")
}

/// Loads the inputs from the memory at `s[10:11]`, runs the case, and stores the result after them.
fn assembly_of(case: &Case) -> String {
    let body = if names_halves(&case.card) {
        case.assembly.clone()
    } else {
        format!("{} ", case.assembly).replace(".l,", ",").replace(".l ", " ")
    };
    let moves: String = (0..6).map(|register| format!("v_mov_b32 v{register}, s{register};")).collect();
    format!(
        "s_load_dwordx8 s[0:7], s[10:11], 0; s_add_u32 s8, s10, 24; s_addc_u32 s9, s11, 0; s_waitcnt 0; {moves}\
         v_mov_b32 v6, {unwritten}; v_mov_b32 v7, {unwritten}; s_mov_b32 vcc_lo, 0;\
         s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 24), {mode}; {body}; s_waitcnt 0;\
         global_store_dwordx2 v8, v[6:7], s[8:9]; s_mov_b32 exec_lo, -1;\
         s_add_u32 s10, s10, {size}; s_addc_u32 s11, s11, 0;",
        unwritten = UNWRITTEN as u32,
        mode = case.mode,
        size = 4 * DWORDS,
    )
}

fn source_of(cases: &[Case]) -> String {
    let lines: String = cases.iter().map(|case| format!("\"{}\"\n", assembly_of(case).replace(';', "\\n"))).collect();
    let clobbers: String = (0..12).map(|number| format!(r#""s{number}", "v{number}", "#)).collect();
    format!(
        r#"LDS u64 shared;
           KERNEL run(u32 *cases) {{
             __asm__ volatile("s_mov_b64 s[10:11], %0\n v_mov_b32 v8, 0\n" {lines}
                              : : "s"(cases), "v"(&shared) : {clobbers} "vcc", "scc", "memory");
           }}"#
    )
}

fn check(card: &str) {
    let mut cases = read_cases();
    cases.retain(|case| case.card == card);
    assert!(!cases.is_empty(), "there are no cases for {card}");
    let register_halves = ["-Xclang", "-target-feature", "-Xclang", "+real-true16"];
    let kernel =
        compile(&source_of(&cases), (card, 32)).flags(register_halves.into_iter().filter(|_| names_halves(card)));
    let mut memory = vec![0; DWORDS * cases.len()];
    for (case, dwords) in cases.iter().zip(memory.chunks_mut(DWORDS)) {
        dwords[..case.inputs.len()].copy_from_slice(&case.inputs);
    }
    let mut failures = Vec::new();
    for tier in Tier::available() {
        let gpu = Gpu::new(&kernel, on_tier(tier, 0));
        let buffer = gpu.buffer(memory.len() as u32);
        gpu.memory.write(buffer, bytemuck::cast_slice(&memory)).unwrap();
        gpu.run(&gpu.dispatch("run", 1, 32, &[buffer])).unwrap();
        for (case, dwords) in cases.iter().zip(gpu.read(buffer, memory.len() as u32).chunks(DWORDS)) {
            let Case { place, assembly, mode, expected: Expected { bits, mask, known_error }, .. } = case;
            let found = (u64::from(dwords[6]) | u64::from(dwords[7]) << 32) & mask;
            if found.abs_diff(*bits) != *known_error {
                failures.push(format!("{place}: {assembly}, {tier} with MODE {mode:x}, gives {found:x}, not {bits:x}"));
            }
        }
    }
    println!("{card}: {} cases", cases.len());
    assert!(failures.is_empty(), "{} failures on {card}:\n{}", failures.len(), failures.join("\n"));
}

#[test]
fn results_are_those_of_cdna_cards() {
    check("gfx942");
    check("gfx950");
}

#[test]
fn results_are_those_of_a_gfx1010_card() {
    check("gfx1010");
}

#[test]
fn results_are_those_of_a_gfx1030_card() {
    check("gfx1030");
}

#[test]
fn results_are_those_of_a_gfx1100_card() {
    check("gfx1100");
}

#[test]
fn results_are_those_of_a_gfx1201_card() {
    check("gfx1201");
}
