//! The known cases in which LLVM's description of an instruction differs from AMD's manuals.
//! `docs/internals/instruction-description.md` has the same list.

use wavetap_isa::{Encoding, Extension, Generation, Inst, Modifier, Operand, Reg, Role, WaveSize};

use super::Difference::{self, *};

/// Why the difference is expected, if it is.
#[expect(
    clippy::disallowed_methods,
    reason = "a known difference must not be recognised by the facts that are being checked"
)]
pub(super) fn reason(inst: &Inst, difference: Difference, reg: Reg) -> Option<&'static str> {
    let (chip, name) = (inst.isa().chip(), inst.op().name());
    let named = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let flag = |modifier| inst.modifier(modifier) != 0;
    let is_in = |role| inst.operand(role).and_then(Operand::regs).is_some_and(|regs| regs.overlaps(reg.into()));
    let is_constant = |role| matches!(inst.operand(role), Some(Operand::Special(_)));
    let is_wave32 = inst.isa().wave_size() == WaveSize::Wave32;
    let keeps = inst.extension().is_some()
        || flag(Modifier::Tfe)
        || inst.is_half(Role::Dst)
        || reg.is_vector() && named(&["16", "fp8", "bf8", "fp4"])
        || named(&["s_cmov", "s_bitset", "_load_block", "v_interp_p2", "pkaccum", "v_ashr_pk", "permlane64"]);

    Some(match (difference, reg) {
        (OurRead, _) if is_in(Role::Dst) && keeps => "the old value that a result keeps",
        (OurRead, Reg::M0) if name == "s_set_gpr_idx_mode" => "the old value that a result keeps",
        (OurRead, Reg::M0) if flag(Modifier::Gds) || name == "v_interp_p2_f16" => "M0 for GDS and one interpolation",
        (LlvmRead, Reg::M0) if inst.encoding() == Encoding::Ds && chip.generation() > Generation::Gfx8 => "M0 for LDS",
        (LlvmRead | LlvmWrite, Reg::ExecHi | Reg::VccHi) if is_wave32 || named(&["exec_b32"]) => {
            "the high half of a 32-bit mask"
        }
        (LlvmRead, Reg::FlatScratchLo | Reg::FlatScratchHi) if chip.has_architected_flat_scratch() => {
            "a scratch base that is no register"
        }
        (OurRead, Reg::FlatScratchLo | Reg::FlatScratchHi) if flag(Modifier::Lds) => "the base of scratch to LDS",
        (OurRead | OurWrite, Reg::ExecLo | Reg::ExecHi) if named(&["_fork", "_join", "relsd_2", "swaprel"]) => {
            "EXEC of a few rare operations"
        }
        (LlvmRead | OurWrite, _) if is_in(Role::Dst) && named(&["movreld", "movrelsd", "s_subvector"]) => {
            "a result that is listed as a source"
        }
        (LlvmRead, Reg::Vgpr(_)) if inst.encoding() == Encoding::Export => "sources that are switched off",
        (LlvmWrite, _) if is_in(Role::Data) && named(&["cmpswap", "image_atomic"]) => "what an atomic returns",
        (LlvmWrite, Reg::Scc) if name == "s_setvskip" => "SCC of s_setvskip",
        (LlvmWrite, Reg::VccLo | Reg::VccHi) if inst.extension() == Some(Extension::Sdwa) && named(&["class"]) => {
            "VCC of a class test that names another result"
        }
        (LlvmWrite, _) if is_constant(Role::Dst) || is_constant(Role::Src0) && named(&["swap"]) => {
            "a result in a constant"
        }
        _ => return None,
    })
}
