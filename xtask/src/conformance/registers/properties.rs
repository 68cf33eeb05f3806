//! Compares the typed facts of an instruction with the flags of LLVM's `MCInstrDesc`.

use wavetap_isa::{Class, Direction, Encoding, Extension, Inst, NumberType, Op, Property, Role, Type};

/// The flags that `describe.cpp` prints.
pub(super) struct Flags {
    may_load: bool,
    may_store: bool,
    /// `TSFlags`, whose bits LLVM lists in `SIDefines.h`.
    target: u64,
}

const TRANS: u32 = 16;
const FLOAT_ATOMIC: u32 = 53;
const MFMA: u32 = 54;
const DOT: u32 = 55;
const ATOMIC_WITHOUT_RETURN: u32 = 57;
const ATOMIC_WITH_RETURN: u32 = 58;
const WMMA: u32 = 59;
const SPARSE_WMMA: u32 = 63;

impl Flags {
    pub fn parse(text: &str) -> Option<Flags> {
        let [load, store, target] = text.split(' ').collect::<Vec<_>>()[..] else { return None };
        Some(Flags { may_load: load == "1", may_store: store == "1", target: target.parse().ok()? })
    }

    fn has(&self, bit: u32) -> bool {
        self.target >> bit & 1 != 0
    }
}

/// The facts about which LLVM disagrees.
pub(super) fn differences(inst: &Inst, llvm: &Flags) -> Vec<&'static str> {
    let (op, access, atomic) = (inst.op(), inst.memory(), inst.atomic());
    let llvm_is_atomic = llvm.has(ATOMIC_WITH_RETURN) || llvm.has(ATOMIC_WITHOUT_RETURN);
    let llvm_is_matrix = llvm.has(MFMA) || llvm.has(WMMA) || llvm.has(SPARSE_WMMA);
    // LLVM counts the moves to and from AGPRs among the matrix operations.
    let is_matrix = op.matrix_shape().is_some() || matches!(op, Op::VAccvgprReadB32 | Op::VAccvgprWriteB32);
    let mut facts = vec![
        ("matrix", is_matrix == llvm_is_matrix),
        ("sparse", !llvm.has(SPARSE_WMMA) || op.matrix_shape().is_some_and(|shape| shape.sparse)),
        ("source type", source_type_agrees(inst)),
    ];
    // Many of LLVM's DPP and dual forms lack the flags of their operation.
    if !matches!(inst.extension(), Some(Extension::Dpp16 | Extension::Dpp8)) && inst.dual().is_none() {
        facts.push(("transcendental", op.is(Property::Transcendental) == llvm.has(TRANS)));
        facts.push(("dot product", op.is(Property::DotProduct) == llvm.has(DOT)));
    }
    if let Some(access) = access {
        facts.push(("loads", llvm.may_load == (access.direction != Direction::Store || access.from_lds)));
        facts.push(("stores", llvm.may_store == (access.direction != Direction::Load || access.to_lds)));
    }
    // In LDS, LLVM gives the flags of atomics to plain stores too.
    if inst.class() == Class::VectorMemory {
        facts.push(("atomic", atomic.is_some() == llvm_is_atomic));
        facts.push(("float atomic", atomic.is_some_and(|it| it.ty.is_float()) == llvm.has(FLOAT_ATOMIC)));
        // LLVM's disassembler does not look at the bit by which an image atomic asks for the old value.
        let returns = atomic.is_some_and(|it| it.returns);
        facts.push(("returns", returns == llvm.has(ATOMIC_WITH_RETURN) || inst.encoding() == Encoding::Image));
    }
    facts.into_iter().filter(|(_, agrees)| !agrees).map(|(fact, _)| fact).collect()
}

/// Checks the operation's source type against its operand types, which come from how LLVM parses constants.
fn source_type_agrees(inst: &Inst) -> bool {
    let expected = match inst.operand_type(Role::Src0) {
        // LLVM reads these as `f16` because they can have 16 bits.
        _ if inst.op().is(Property::MixedPrecision) || matches!(inst.op(), Op::VCvtPkF32Fp8 | Op::VCvtPkF32Bf8) => {
            return true;
        }
        Some(Type::F16 | Type::PackedF16 | Type::SplatF16) => NumberType::F16,
        Some(Type::Bf16 | Type::PackedBf16) => NumberType::Bf16,
        Some(Type::F64) => NumberType::F64,
        _ => return true,
    };
    inst.op().source_type() == Some(expected)
}
