//! Each rule of strict mode lets a correct kernel pass, and stops it once the wait is gone or too short.

mod grants;
mod lds_loads;
mod loads;
mod wait_states;

use std::fmt::Write;

use wavetap_emu::{Fault, FaultKind, Tier};
use wavetap_isa::{Chip, Generation};
use wavetap_testkit::Compile;

use crate::gpu::{Gpu, on_tier};

/// One chip of each family with rules of its own.
const CHIPS: [&str; 8] = ["gfx900", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"];

/// Whether `chip` is in a list such as `900 90a-950`, whose ranges follow [`CHIPS`].
fn is_among(chip: &str, list: &str) -> bool {
    let place = |name: &str| CHIPS.iter().position(|chip| chip[3..] == *name).expect("a chip of the list");
    list.split_whitespace().any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        (place(first)..=place(last)).contains(&place(&chip[3..]))
    })
}

/// The rows of a table whose first column lists `chip`, without that column.
fn rows<const N: usize>(table: &'static str, chip: &str) -> Vec<[&'static str; N]> {
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let cells = lines.map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    cells.filter(|cells| is_among(chip, cells[0])).map(|cells| cells[1..].try_into().unwrap()).collect()
}

/// Runs each piece of assembly as a kernel with one wave in each workgroup. `;` separates instructions.
///
/// `s[0:1]` and `v[2:3]` point to a buffer, `v1` and M0 are zero, and there are 128 bytes of LDS and 16 of scratch.
pub fn run_all(chip: &str, pieces: &[String]) -> Vec<Option<Box<Fault>>> {
    run_in_workgroups(chip, 32, pieces)
}

/// Like [`run_all`], with so many work-items.
fn run_in_workgroups(chip: &str, size: u16, pieces: &[String]) -> Vec<Option<Box<Fault>>> {
    let facts = Chip::from_name(chip).unwrap();
    let mut descriptor = String::from(".amdhsa_next_free_vgpr 128\n");
    if facts.has_unified_vgprs() {
        descriptor += ".amdhsa_accum_offset 96\n";
    }
    if facts.has_architected_flat_scratch() {
        descriptor += ".amdhsa_enable_private_segment 1\n";
    }
    if facts.generation() == Generation::Gfx9 {
        descriptor += ".amdhsa_reserve_vcc 1\n";
    }
    let mut source = String::new();
    for (number, piece) in pieces.iter().enumerate() {
        let piece = piece.replace(';', "\n");
        writeln!(
            source,
            ".text
            .p2align 8
            k{number}:
            s_mov_b32 m0, 0
            v_mov_b32 v1, 0
            v_mov_b32 v2, s0
            v_mov_b32 v3, s1
            s_nop 7
            {piece}
            s_endpgm
            .rodata
            .p2align 6
            .amdhsa_kernel k{number}
            .amdhsa_user_sgpr_kernarg_segment_ptr 1
            .amdhsa_next_free_sgpr 26
            .amdhsa_group_segment_fixed_size 128
            .amdhsa_private_segment_fixed_size 16
            {descriptor}
            .end_amdhsa_kernel"
        )
        .unwrap();
    }
    // The later workgroups run as host code, with the verdicts that the first has left.
    let [expected, compiled] = [Tier::Reference, Tier::fastest()].map(|tier| {
        let mut options = on_tier(tier, 0);
        options.strict = true;
        let gpu = Gpu::new(&Compile::assembly(&source).gpu(chip), options);
        Vec::from_iter(
            (0..pieces.len()).map(|number| gpu.run(&gpu.dispatch(&format!("k{number}"), 3, size, &[])).err()),
        )
    });
    for ((piece, expected), compiled) in pieces.iter().zip(&expected).zip(compiled) {
        assert_eq!(format!("{compiled:?}"), format!("{expected:?}"), "`{piece}` on {chip}");
    }
    expected
}

/// Runs pairs of a correct piece and a broken one, and gives the faults of the broken ones.
fn faults_of_broken(chip: &str, pairs: &[[String; 2]]) -> Vec<Fault> {
    let mut results = run_all(chip, pairs.as_flattened()).into_iter();
    let (mut faults, mut failures) = (Vec::new(), Vec::new());
    for [correct, broken] in pairs {
        failures.extend(results.next().unwrap().map(|fault| format!("`{correct}` fails: {fault}")));
        match results.next().unwrap() {
            Some(fault) => faults.push(*fault),
            None => failures.push(format!("`{broken}` passes")),
        }
    }
    assert!(failures.is_empty(), "on {chip}:\n{}", failures.join("\n"));
    faults
}

/// The address of the earlier instruction that a violation names.
#[track_caller]
fn earlier(fault: &Fault) -> u64 {
    let FaultKind::Strict(violation) = &fault.kind else { panic!("not a violation: {fault}") };
    violation.earlier().expect("the violation names an earlier instruction").0
}

/// Whether `address` is that of a piece's first instruction.
fn starts_piece(address: u64) -> bool {
    address % 256 == 20
}
