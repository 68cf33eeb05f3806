//! What the rules ask about an instruction: its kinds, and how it uses its registers.

use super::kind::*;
use super::rules::RuleSet;
use super::{immediate, registers};
use crate::{
    Class, Counters, Encoding, Extension, Flow, HardwareRegister, Inst, Modifier, NumberType, Op, Operand, Property,
    Reg, RegSet, Role, Space, Special, Waits,
};

/// The kinds that follow from the operation alone.
fn operation_kinds(op: Op) -> Kinds {
    const BY_PROPERTY: [(Property, Kinds); 10] = [
        (Property::Transcendental, TRANS),
        (Property::DotProduct, DOT | PACKS),
        (Property::Packed, PACKS),
        (Property::MixedPrecision, PACKS),
        (Property::StochasticRounding, PACKS),
        (Property::Permlane, PERMLANE),
        (Property::Interpolation, LDS_BY_M0),
        (Property::Accumulates, ACCUMULATES),
        (Property::Exchanges, ACCUMULATES),
        (Property::Message, MESSAGE),
    ];
    let own = match op {
        Op::VReadlaneB32 => READLANE,
        Op::VReadfirstlaneB32 => READFIRSTLANE,
        Op::VWritelaneB32 => WRITELANE,
        Op::VDivFmasF32 | Op::VDivFmasF64 => DIV_FMAS,
        Op::VFmaF64 | Op::VFmacF64 => FMA_F64,
        Op::VAccvgprReadB32 => ACC_READ,
        Op::VAccvgprWriteB32 => ACC_WRITE,
        Op::VNop => V_NOP,
        Op::SDenormMode => DENORM_MODE,
        Op::SSetregB32 | Op::SSetregImm32B32 => SETREG,
        Op::SGetregB32 => GETREG,
        Op::SSetvskip => SETVSKIP,
        Op::SRfeB64 | Op::SRfeRestoreB64 => RFE,
        Op::DsLoadAddtidB32 | Op::DsStoreAddtidB32 => LDS_BY_M0,
        _ if op.scaled_conversion().is_some() => PACKS,
        _ => 0,
    };
    BY_PROPERTY.iter().filter(|row| op.is(row.0)).fold(own, |kinds, row| kinds | row.1)
}

/// An instruction, with all that the hazard rules need to know about it.
///
/// Working this out costs more than checking the rules, so keep it for an instruction that is issued often.
#[derive(Clone, Debug)]
pub struct Facts {
    pub(super) inst: Inst,
    kinds: Kinds,
    /// How long an MFMA takes, in passes of four cycles.
    pub(super) passes: u8,
    /// The rules in which it can be the first instruction, and those in which it can be the second.
    pub(super) begins: RuleSet,
    pub(super) ends: RuleSet,
    /// The most wait states that any instruction could need after it.
    pub(super) most_wait_states: u8,
    pub(super) reads: RegSet,
    pub(super) writes: RegSet,
    pub(super) waits: Waits,
    pub(super) counters: Counters,
}

impl Facts {
    /// Works out the facts of an instruction.
    pub fn new(inst: &Inst) -> Self {
        Self::with_effects(inst, [inst.reads(), inst.writes()], inst.waits(), inst.counters())
    }

    /// The same as [`Facts::new`], for a caller that knows what the instruction's methods of these names give.
    pub fn with_effects(inst: &Inst, [reads, writes]: [RegSet; 2], waits: Waits, counters: Counters) -> Self {
        let of_operation = operation_kinds(inst.op());
        let (kinds, passes) = match inst.class() {
            Class::ScalarAlu if inst.indexes_registers() => (SALU | S_MOVREL, 0),
            Class::ScalarAlu => (SALU, 0),
            Class::VectorAlu => (vector_kinds(inst) | if of_operation & (TRANS | DOT) == 0 { PLAIN } else { 0 }, 0),
            Class::Matrix if inst.isa().chip().has_agprs() => mfma(inst),
            Class::Matrix => (WMMA, 0),
            Class::ScalarMemory => (SMEM, 0),
            Class::VectorMemory => (VMEM | memory_kinds(inst) | gfx10_memory_kinds(inst), 0),
            Class::Lds => (LDS | memory_kinds(inst), 0),
            _ => (0, 0),
        };
        let mut facts = Self {
            inst: *inst,
            kinds: of_operation | kinds,
            passes,
            begins: RuleSet::default(),
            ends: RuleSet::default(),
            most_wait_states: 0,
            reads,
            writes,
            waits,
            counters,
        };
        let rules = RuleSet::of(inst.isa().chip());
        facts.begins = rules.filter(|rule| facts.is(rule.first.0) && rule.at_risk(&facts).is_some());
        facts.ends = rules.filter(|rule| facts.is(rule.second.0));
        facts.most_wait_states = facts.begins.iter().map(|rule| rule.wait_states(&facts)).max().unwrap_or(0);
        facts
    }

    /// The registers that the instruction reads or writes.
    #[inline]
    pub fn registers(&self) -> RegSet {
        self.reads | self.writes
    }

    /// The instruction itself.
    #[inline]
    pub fn inst(&self) -> &Inst {
        &self.inst
    }

    /// What [`Inst::writes`] gives.
    #[inline]
    pub fn writes(&self) -> &RegSet {
        &self.writes
    }

    /// What [`Inst::waits`] gives.
    #[inline]
    pub fn waits(&self) -> &Waits {
        &self.waits
    }

    /// What [`Inst::flow`] gives.
    #[inline]
    pub fn flow(&self) -> Flow {
        self.inst.flow()
    }

    /// The wait states that the instruction puts between its neighbours.
    pub(super) fn wait_states(&self) -> u8 {
        if self.inst.op() == Op::SNop { (immediate(&self.inst) & 0xf) as u8 + 1 } else { 1 }
    }

    pub(super) fn is(&self, kinds: Kinds) -> bool {
        self.kinds & kinds != 0
    }

    /// The operand that a dot product or a matrix multiplication adds to.
    fn accumulator_role(&self) -> Option<Role> {
        self.is(DOT | MFMA | WMMA).then_some(if self.is(ACCUMULATES) { Role::Dst } else { Role::Src2 })
    }

    pub(super) fn accumulator(&self) -> RegSet {
        self.accumulator_role().map_or(RegSet::EMPTY, |role| registers(&self.inst, role))
    }

    /// The registers that the instruction names in order to read them.
    pub(super) fn sources(&self) -> RegSet {
        self.sources_where(|_| true)
    }

    /// The sources apart from the accumulator.
    pub(super) fn factors(&self) -> RegSet {
        self.sources_where(|role| Some(role) != self.accumulator_role())
    }

    /// The sources apart from a carry.
    pub(super) fn values(&self) -> RegSet {
        let has_carry_in = matches!(self.inst.op(), Op::VAddCoCiU32 | Op::VSubCoCiU32 | Op::VSubrevCoCiU32);
        self.sources_where(|role| !(has_carry_in && role == Role::Src2))
    }

    fn sources_where(&self, wanted: impl Fn(Role) -> bool) -> RegSet {
        let is_read = |role| role != Role::CarryOut && (role != Role::Dst || self.is(ACCUMULATES));
        let operands = self.inst.operands().filter(|&(role, _)| is_read(role) && wanted(role));
        operands.filter_map(|(_, operand)| operand.regs()).collect()
    }

    /// The hardware register that `s_getreg`, `s_setreg` or `s_setvskip` accesses.
    pub(super) fn hardware_register(&self) -> Option<HardwareRegister> {
        if self.is(SETVSKIP) { Some(HardwareRegister::MODE) } else { self.inst.hardware_field().map(|it| it.register) }
    }
}

fn vector_kinds(inst: &Inst) -> Kinds {
    const WHOLE_REGISTER: i32 = 6;
    let mut kinds = match inst.extension() {
        Some(Extension::Sdwa)
            if inst.has_modifier(Modifier::DstSel) && inst.modifier(Modifier::DstSel) != WHOLE_REGISTER =>
        {
            DST_SEL
        }
        Some(Extension::Dpp16 | Extension::Dpp8) => DPP,
        None if inst.encoding() == Encoding::Vop3 && inst.flag(Modifier::OpSelDst) => DST_SEL,
        _ => 0,
    };
    for (_, operand) in inst.operands() {
        kinds |= match operand {
            Operand::Special(Special::Vccz | Special::Execz) => READS_ZERO_FLAG,
            Operand::Special(Special::LdsDirect) => LDS_BY_M0,
            _ => 0,
        };
    }
    kinds
}

fn memory_kinds(inst: &Inst) -> Kinds {
    let Some(access) = inst.memory() else { return 0 };
    let offset_in_sgpr = !registers(inst, Role::SOffset).is_empty();
    match access.space {
        Space::Gds => MESSAGE,
        Space::Lds | Space::Image => 0,
        _ if access.to_lds => LDS_BY_M0 | INTO_LDS,
        _ if registers(inst, Role::Data).len() <= 2 => 0,
        _ if offset_in_sgpr => WIDE_STORE_BY_SGPR,
        _ => WIDE_STORE,
    }
}

/// The kinds of vector memory instruction that only gfx10's rules tell apart.
fn gfx10_memory_kinds(inst: &Inst) -> Kinds {
    let by_encoding = match inst.encoding() {
        Encoding::Buffer => BUFFER,
        Encoding::Image if inst.size() >= 16 => LONG_IMAGE,
        _ => 0,
    };
    by_encoding | if inst.atomic().is_some_and(|atomic| atomic.ty.is_float()) { FLOAT_ATOMIC } else { 0 }
}

/// The kind and the passes of an MFMA.
fn mfma(inst: &Inst) -> (Kinds, u8) {
    // The prefix that loads the scales of an MFMA multiplies nothing, and counts as the shortest MFMA.
    let Some(shape) = inst.op().matrix_shape() else { return (XDL_SHORT, 2) };
    if shape.a == NumberType::F64 {
        return if shape.m == 4 { (DGEMM_4X4, 4) } else { (DGEMM_16X16, 8) };
    }
    let is_gfx94x = inst.isa().chip().is_gfx94x();
    let is_sgemm = is_gfx94x && shape.a == NumberType::F32;
    // Formats 0 and 1 are the 8-bit floats, which take twice as long as the narrower ones.
    let is_slow_format =
        shape.a == NumberType::F8f6f4 && inst.modifier(Modifier::Cbsz).min(inst.modifier(Modifier::Blgp)) < 2;
    let is_double_rate = is_gfx94x && shape.blocks == 1 && !is_sgemm && !is_slow_format;
    let passes = shape.m / if is_double_rate { 4 } else { 2 };
    let kind = match (is_sgemm, passes) {
        (true, 2) => SGEMM_SHORT,
        (true, _) => SGEMM_LONG,
        (false, 2) => XDL_SHORT,
        (false, _) => XDL_LONG,
    };
    (kind, passes)
}

/// The scalar registers of `set` apart from EXEC and SCC, which have rules of their own or none.
pub(super) fn sgprs(set: RegSet) -> RegSet {
    set.scalars() - RegSet::from_iter([Reg::ExecLo, Reg::ExecHi, Reg::Scc])
}
