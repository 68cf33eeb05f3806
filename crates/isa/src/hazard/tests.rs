//! Tests of the interface for code that inserts instructions. The command's tests run each rule on the emulator.

use wavetap_testkit::{Run, llvm};

use super::*;
use crate::{Chip, Class, NumberType};

fn isa(chip: &str) -> Isa {
    let chip = Chip::from_name(chip).unwrap();
    Isa::new(chip, chip.default_wave_size()).unwrap()
}

fn assemble<const N: usize>(chip: &str, lines: [&str; N]) -> [Inst; N] {
    let object =
        llvm("llvm-mc").args(["--triple=amdgcn", "--mcpu", chip, "--filetype=obj"]).feed(lines.join("\n")).bytes();
    let code = llvm("llvm-objcopy").args(["--dump-section=.text=/dev/stdout", "-", "/dev/null"]).feed(object).bytes();
    isa(chip).instructions(&code).map(|(_, inst)| inst.unwrap()).collect::<Vec<_>>().try_into().unwrap()
}

fn text(code: Vec<Inst>) -> String {
    code.iter().map(Inst::to_string).collect::<Vec<_>>().join("; ")
}

#[test]
fn a_return_from_a_trap_waits_only_for_trapsts() {
    let lines = ["s_setreg_b32 hwreg(HW_REG_TRAPSTS), s0", "s_setreg_b32 hwreg(HW_REG_MODE), s0", "s_rfe_b64 s[0:1]"];
    let [trapsts, mode, rfe] = assemble("gfx900", lines);
    let remedy_after = |first: Inst| {
        let mut pipeline = Pipeline::new(first.isa());
        pipeline.issue(&first, 0);
        pipeline.issue(&rfe, 4).map(|hazard| text(hazard.remedy()))
    };
    assert_eq!([remedy_after(trapsts), remedy_after(mode)], [Some("s_nop 0".into()), None]);
}

/// The lines as one piece of inserted code, in a kernel that has the instruction `kernel`.
fn padded<const N: usize>(chip: &str, kernel: &str, lines: [&str; N]) -> String {
    let [kernel] = assemble(chip, [kernel]);
    let mut padder = Padder::new(kernel.isa(), Traits::of(&kernel));
    let mut code = padder.leave_kernel().to_vec();
    for inst in assemble(chip, lines) {
        code.extend(padder.pad(&Facts::new(&inst)).iter().chain([&inst]));
    }
    code.extend(padder.return_to_kernel(false));
    text(code)
}

#[test]
fn only_a_kernel_with_matrices_costs_their_wait_states() {
    let (mfma, line) = ("v_mfma_f32_32x32x8f16 v[0:15], v[16:17], v[16:17], 0", "v_mov_b32_e32 v21, v0");
    assert_eq!(Facts::new(&assemble("gfx90a", [mfma])[0]).most_wait_states, 19);
    assert_eq!(padded("gfx90a", mfma, [line]), format!("s_nop 7; s_nop 7; s_nop 2; {line}; s_nop 1"));
    assert_eq!(padded("gfx90a", "s_endpgm", [line]), format!("s_nop 2; {line}; s_nop 1"));
    assert_eq!(padded("gfx90a", mfma, ["s_mov_b32 s3, 0"]), "s_mov_b32 s3, 0");
}

#[test]
fn inserted_code_waits_after_writing_any_sgpr_on_gfx12() {
    let expected = ["s_wait_alu 0", "s_mov_b32 s3, 0", "s_wait_alu 0xfffe", "s_cmp_eq_u32 s3, 0"];
    assert_eq!(padded("gfx1201", "s_endpgm", [expected[1], expected[3]]), text(assemble("gfx1201", expected).into()));
}

/// LLVM's scheduling model gives an MFMA's passes as its reciprocal throughput.
#[test]
fn every_mfma_has_the_passes_that_llvm_gives_it() {
    for chip in ["gfx908", "gfx90a", "gfx942", "gfx950"] {
        // Every VOP3P opcode, with a result in a0 and sources in v0.
        let words =
            (0..128).map(|opcode| 0x0002_0100_d380_8000_u64 | opcode << 16).flat_map(|bits| [bits, bits | 1 << 58]);
        let decoded = words.filter_map(|bits| isa(chip).decode(&bits.to_le_bytes()).ok());
        let is_dense =
            |inst: &Inst| inst.operand(Role::Src2).and_then(Operand::regs).is_some_and(|regs| regs.first.is_vector());
        let mut mfmas: Vec<_> = decoded.filter(|inst| inst.class() == Class::Matrix && is_dense(inst)).collect();
        // The rules on DGEMM do not count passes, and llvm-mca does not look at the formats of an f8f6f4.
        mfmas.retain(|inst| !matches!(inst.op().source_type(), Some(NumberType::F64 | NumberType::F8f6f4)));
        assert!(mfmas.len() >= 20, "{chip}");
        let source: String = mfmas.iter().map(|inst| format!("{inst}\n")).collect();
        let report = llvm("llvm-mca")
            .args(["--mtriple=amdgcn", "--mcpu", chip, "--instruction-tables", "--resource-pressure=0"])
            .feed(source)
            .text();
        let throughputs =
            report.lines().filter(|line| line.contains("v_")).map(|line| line.split_whitespace().nth(2).unwrap());
        assert_eq!(throughputs.clone().count(), mfmas.len());
        for (inst, throughput) in mfmas.iter().zip(throughputs) {
            assert_eq!(format!("{}.00", Facts::new(inst).passes), throughput, "{chip}: {inst}");
        }
    }
}
