//! The typed facts of an instruction, against the flags of LLVM's `MCInstrDesc`.

use wavetap_isa::{Class, Direction, Inst, NumberType, Property, Role, Type};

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
    let mut facts = vec![
        ("transcendental", op.is(Property::Transcendental) == llvm.has(TRANS)),
        ("dot product", op.is(Property::DotProduct) == llvm.has(DOT)),
        ("matrix", op.matrix_shape().is_some() == (llvm.has(MFMA) || llvm.has(WMMA) || llvm.has(SPARSE_WMMA))),
        ("sparse", !llvm.has(SPARSE_WMMA) || op.matrix_shape().is_some_and(|shape| shape.sparse)),
        ("atomic", !llvm_is_atomic || atomic.is_some()),
        ("source type", source_type_agrees(inst)),
    ];
    if let Some(access) = access {
        facts.push(("loads", llvm.may_load == (access.direction != Direction::Store)));
        facts.push(("stores", llvm.may_store == (access.direction != Direction::Load || access.to_lds)));
    }
    if let Some(atomic) = atomic.filter(|_| inst.class() == Class::VectorMemory) {
        facts.push(("returns", atomic.returns == llvm.has(ATOMIC_WITH_RETURN)));
        facts.push(("float atomic", atomic.ty.is_float() == llvm.has(FLOAT_ATOMIC)));
    }
    facts.into_iter().filter(|(_, agrees)| !agrees).map(|(fact, _)| fact).collect()
}

/// The types of operands are learned from the way in which LLVM reads their constants.
fn source_type_agrees(inst: &Inst) -> bool {
    let expected = match inst.operand_type(Role::Src0) {
        Some(Type::F16 | Type::PackedF16 | Type::SplatF16) => NumberType::F16,
        Some(Type::Bf16 | Type::PackedBf16) => NumberType::Bf16,
        Some(Type::F64) => NumberType::F64,
        _ => return true,
    };
    inst.op().source_type() == Some(expected)
}
