//! The table of wait states. Where AMD's manuals and LLVM differ it follows LLVM.
//! docs/reference/strict.md lists the cases.

use std::sync::LazyLock;

use super::facts::{Facts, sgprs};
use super::kind::*;
use super::registers;
use crate::{Chip, Generation, HardwareRegister, Reg, RegSet, Regs, Role};

use First::*;
use Second::*;
use Wait::*;

/// Each row reads: on these chips, if an instruction of the first kinds does this to some registers, and one of the
/// second kinds then uses one of them in that way, this must come between the two.
#[rustfmt::skip]
const RULES: &[Rule] = &[
    // Hardware registers and M0
    rule("s_getreg follows a write of its register",   GCN,   (SETREG | SETVSKIP, Runs), (GETREG, SameHardwareRegister), States(2)),
    rule("s_setreg follows a write of its register",   GCN,   (SETREG, Runs),            (SETREG, SameHardwareRegister), States(2)),
    rule("s_rfe follows a write of TRAPSTS",           GCN,   (SETREG, WritesTrapStatus), (RFE, Follows),                States(1)),
    rule("a message follows a write of M0",            GCN,   (SALU, WritesM0),          (MESSAGE, Follows),             States(1)),
    rule("s_movrel follows a write of M0",             GFX9,  (SALU, WritesM0),          (S_MOVREL, Follows),            States(1)),
    rule("an LDS access by M0 follows a write of M0",  GFX9,  (SALU, WritesM0),          (LDS_BY_M0, Follows),           States(1)),

    // Scalar results of the vector ALU
    rule("vector memory reads an SGPR from the VALU",  GCN,   (VALU, WritesSgprs),     (VMEM, Reads),                       States(5)),
    rule("a lane is selected by an SGPR from the VALU", GCN,  (VALU, WritesSgprs),     (READLANE | WRITELANE, SelectsLane), States(4)),
    rule("v_div_fmas follows a VALU write of VCC",     GCN,   (VALU, WritesVcc),       (DIV_FMAS, Follows),                 States(4)),
    rule("vccz or execz follows a VALU write",         GCN,   (VALU, WritesVccOrExec), (READS_ZERO_FLAG, Follows),          States(5)),
    rule("DPP follows a VALU write of EXEC",           GCN,   (VALU, WritesExec),      (DPP, Follows),                      States(5)),
    rule("the VALU reads an SGPR from the VALU",       GFX94, (VALU, WritesSgprs),     (VALU, ReadsValue),                  States(2)),
    rule("the VALU reads EXEC from the VALU",          GFX94, (VALU, WritesExec),      (VALU, ReadsValue),                  States(2)),
    rule("a lane access follows a VALU write of EXEC", GFX94, (VALU, WritesExec),      (LANE_ACCESS, Follows),              States(4)),
    rule("v_permlane follows v_cmpx",                  CDNA4, (VALU, WritesExec),      (PERMLANE, Follows),                 States(4)),
    rule("v_permlane follows v_cmpx", RDNA1 | RDNA3 | RDNA4,  (VALU, WritesExec),      (PERMLANE, Follows),                 VectorWork),

    // Vector results
    rule("DPP reads a VALU result",                    GCN,   (VALU, WritesVectors),    (DPP, Reads),                      States(2)),
    rule("a lane is read from a VALU result",          GFX94, (VALU, WritesVectors),    (READLANE | READFIRSTLANE, Reads), States(1)),
    rule("v_permlane reads a VALU result",             CDNA4, (VALU, WritesVectors),    (PERMLANE, Reads),                 States(2)),
    rule("the VALU reads a transcendental result",     GFX94, (TRANS, WritesVectors),   (PLAIN | DOT, Reads),              States(1)),
    rule("the VALU reads a result moved by dst_sel",   GFX94, (DST_SEL, WritesVectors), (VALU, Reads),                     States(1)),
    rule("a dot product multiplies a dot product",     CDNA2_4, (DOT, WritesVectors),   (DOT, Multiplies),                 States(3)),
    rule("another operation uses a dot product",       CDNA2_4, (DOT, WritesVectors),   (VALU | MEMORY, UsesAsAnotherOp),  States(3)),
    rule("the VALU overwrites a wide store's data",    GCN & !GFX94, (WIDE_STORE, Stores), (VALU, Writes),                 States(1)),
    rule("the VALU overwrites a wide store's data",    GFX94, (WIDE_STORE, Stores),     (VALU, Writes),                    States(2)),
    rule("WMMA multiplies a WMMA result",    RDNA3 | RDNA4,   (WMMA, WritesVectors),    (WMMA, Multiplies),                VectorInstruction),

    // gfx908, where only MFMA and the two moves reach the AGPRs
    rule("an AGPR write follows a VALU write of EXEC", CDNA1, (VALU, WritesExec),         (MFMA | ACC_WRITE, Follows),     States(4)),
    rule("an AGPR write reads a VALU result",          CDNA1, (VALU, WritesVgprs),        (MFMA | ACC_WRITE, Reads),       States(2)),
    rule("MFMA adds to a part of an MFMA result",      CDNA1, (MFMA, WritesVectors),      (MFMA, AddsToPart),              States(2)),
    rule("MFMA multiplies an MFMA result",             CDNA1, (MFMA, WritesVectors),      (MFMA, Multiplies),              States(4)),
    rule("v_accvgpr_read reads an MFMA result",        CDNA1, (MFMA, WritesVectors),      (ACC_READ, Reads),               Passes(2)),
    rule("v_accvgpr_write overwrites an MFMA result",  CDNA1, (MFMA, WritesVectors),      (ACC_WRITE, Writes),             Passes(-1)),
    rule("v_accvgpr_write overwrites an MFMA's addend", CDNA1, (MFMA, Accumulates),       (ACC_WRITE, Writes),             Passes(-3)),
    rule("MFMA adds to a v_accvgpr_write",             CDNA1, (ACC_WRITE, WritesVectors), (MFMA, Reads),                   States(1)),
    rule("a v_accvgpr_write is multiplied or read",    CDNA1, (ACC_WRITE, WritesVectors), (MFMA | ACC_READ, Multiplies),   States(3)),
    rule("vector memory reads a v_accvgpr_read",       CDNA1, (ACC_READ, WritesVectors),  (MEMORY, Reads),                 States(2)),

    // MFMA from gfx90a on: what comes before it
    rule("MFMA follows a VALU write of EXEC",          CDNA2_4, (VALU, WritesExec),            (MFMA, Follows), States(4)),
    rule("MFMA reads a VALU result",                   CDNA2_4, (PLAIN | TRANS, WritesVectors), (MFMA, Reads),  States(2)),

    // Its addend
    rule("the VALU overwrites an MFMA's addend",       CDNA2_4, (XDL, Accumulates),         (VALU, Writes),              Passes(-1)),
    rule("MFMA adds to a short MFMA's result",         GFX94,   (SHORT, WritesVectors),     (MFMA, AddsToWhole),         States(2)),
    rule("a 4x4 DGEMM adds to another's result",       CDNA2_4, (DGEMM_4X4, WritesVectors), (DGEMM_4X4, AddsToWhole),    States(4)),
    rule("XDL adds to a part of an XDL result",        CDNA2,   (XDL, WritesVectors),       (XDL, AddsToPart),           Passes(0)),
    rule("XDL adds to a part of an XDL result",        CDNA3,   (XDL, WritesVectors),       (XDL, AddsToPart),           Passes(1)),
    rule("XDL adds to a part of an XDL result",        CDNA4,   (XDL, WritesVectors),       (XDL, AddsToPart),           Passes(2)),
    rule("GEMM adds to a part of an XDL result",       CDNA2_4, (XDL, WritesVectors),       (SGEMM | DGEMM, AddsToPart), Passes(1)),
    rule("GEMM adds to a part of a long XDL result",   CDNA4,   (XDL_LONG, WritesVectors),  (SGEMM | DGEMM, AddsToPart), Passes(2)),
    rule("GEMM adds to a part of an SGEMM result",     GFX94,   (SGEMM, WritesVectors),     (SGEMM | DGEMM, AddsToPart), Passes(0)),
    rule("GEMM adds to a part of a 4x4 DGEMM result",  CDNA2_4, (DGEMM_4X4, WritesVectors), (SGEMM | DGEMM, AddsToPart), States(4)),
    rule("GEMM adds to a part of a DGEMM result",      CDNA2_3, (DGEMM_16X16, WritesVectors), (SGEMM | DGEMM, AddsToPart), States(9)),
    rule("GEMM adds to a part of a DGEMM result",      CDNA4,   (DGEMM_16X16, WritesVectors), (SGEMM | DGEMM, AddsToPart), States(17)),

    // Its result, anywhere but in another MFMA's addend
    rule("an XDL result is used",                      CDNA2_4, (XDL, WritesVectors),         (MFMA | VALU | MEMORY, Uses), Passes(3)),
    rule("a long XDL result is used",                  CDNA4,   (XDL_LONG, WritesVectors),    (MFMA | VALU | MEMORY, Uses), Passes(4)),
    rule("an SGEMM result is used",                    GFX94,   (SGEMM, WritesVectors),       (MFMA | VALU | MEMORY, Uses), Passes(2)),
    rule("a 4x4 DGEMM result is used",                 CDNA2_4, (DGEMM_4X4, WritesVectors),   (MFMA | VALU | MEMORY, Uses), States(6)),
    rule("a 4x4 DGEMM result goes to memory",          CDNA2_4, (DGEMM_4X4, WritesVectors),   (MEMORY, Reads),              States(9)),
    rule("a DGEMM result is used",                     CDNA2_4, (DGEMM_16X16, WritesVectors), (MFMA | VALU | MEMORY, Uses), States(11)),
    rule("a DGEMM result is read",                     CDNA4,   (DGEMM_16X16, WritesVectors), (MFMA | VALU, Multiplies),    States(19)),
    rule("a DGEMM result goes to memory",              CDNA2_4, (DGEMM_16X16, WritesVectors), (MEMORY, Reads),              States(18)),
    rule("a double-precision FMA follows DGEMM",       CDNA2_4, (DGEMM, Runs),                (FMA_F64, Follows),           States(2)),

    // LLVM has this rule since after its release 22, so compiled code still breaks it. It was measured on gfx950.
    advisory("the VALU overwrites a wide buffer store's data", GFX94, (WIDE_STORE_BY_SGPR, Stores), (VALU, Writes), States(1)),

    // Only one of LLVM and the manuals has these. Inserted code is padded for them, and strict mode lets them pass.
    padding("vector work follows a write of VSKIP",       GCN,   (SETREG | SETVSKIP, Runs),          (ANY_VALU | MEMORY, Follows), States(2)),
    padding("vector memory follows a VALU write of EXEC", GCN,   (VALU, WritesExec),                 (VMEM, Follows),        States(5)),
    padding("DPP reads or keeps a new value",             GCN,   (ANY_VALU | MEMORY, WritesVectors), (DPP, Touches),         States(2)),
    padding("the VALU takes a mask from the VALU",        GFX94, (VALU, WritesSgprs),                (ANY_VALU, Depends),    States(2)),
    padding("the VALU touches a partly written VGPR",     GFX94, (DST_SEL | PACKS, WritesVectors), (ANY_VALU, Touches),   States(1)),
    padding("the VALU keeps a transcendental result",     GFX94, (TRANS, WritesVectors),             (PLAIN | DOT, Depends), States(1)),
    padding("a load into LDS reads a late result",        GFX94, (DST_SEL | PACKS | TRANS, WritesVectors), (INTO_LDS, Reads), States(1)),
    padding("MFMA overwrites a wide store's data",        CDNA2, (WIDE_STORE, Stores),               (MFMA, Writes),         States(1)),
    padding("MFMA overwrites a wide store's data",        GFX94, (WIDE_STORE, Stores),               (MFMA, Writes),         States(2)),
    padding("v_accvgpr_write overwrites another",         CDNA1, (ACC_WRITE, WritesVectors),         (ACC_WRITE, Writes),    States(3)),
    padding("memory follows a move of an AGPR",           CDNA1, (ACC_READ | ACC_WRITE, Runs),       (MEMORY, Follows),      States(1)),
    padding("memory follows DGEMM",                       CDNA2, (DGEMM, Runs),                      (MEMORY, Follows),      States(1)),
    padding("a buffer access follows a long image access", RDNA1, (LONG_IMAGE, Runs),                (BUFFER, Follows),      States(1)),
    padding("s_denorm_mode follows a float atomic", RDNA1 | RDNA2, (FLOAT_ATOMIC, Runs),             (DENORM_MODE, Follows), States(3)),
    padding("v_permlane follows v_cmpx",                  RDNA2, (VALU, WritesExec),                 (PERMLANE, Follows),    VectorWork),
];

const LANE_ACCESS: Kinds = READLANE | READFIRSTLANE | WRITELANE;
const SHORT: Kinds = XDL_SHORT | SGEMM_SHORT;

/// A set of chip families, one bit each.
type Families = u16;

const GFX8: Families = 1 << 0;
const VEGA: Families = 1 << 1;
const CDNA1: Families = 1 << 2;
const CDNA2: Families = 1 << 3;
const CDNA3: Families = 1 << 4;
const CDNA4: Families = 1 << 5;
const RDNA1: Families = 1 << 6;
const RDNA2: Families = 1 << 7;
const RDNA3: Families = 1 << 8;
const RDNA4: Families = 1 << 9;
const GFX94: Families = CDNA3 | CDNA4;
const CDNA2_3: Families = CDNA2 | CDNA3;
const CDNA2_4: Families = CDNA2 | GFX94;
const GFX9: Families = VEGA | CDNA1 | CDNA2_4;
const GCN: Families = GFX8 | GFX9;

/// Some rows of the table, one bit each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct RuleSet(u128);

impl RuleSet {
    /// The rules of one chip.
    pub fn of(chip: Chip) -> Self {
        let family: Families = match (chip.generation(), chip.version()) {
            (Generation::Gfx8, _) => GFX8,
            (Generation::Gfx9, (_, 5, _)) => CDNA4,
            (Generation::Gfx9, _) if chip.is_gfx94x() => CDNA3,
            (Generation::Gfx9, _) if chip.has_unified_vgprs() => CDNA2,
            (Generation::Gfx9, _) if chip.has_agprs() => CDNA1,
            (Generation::Gfx9, _) => VEGA,
            (Generation::Gfx10, (_, 1, _)) => RDNA1,
            (Generation::Gfx10, _) => RDNA2,
            (Generation::Gfx11, _) => RDNA3,
            (Generation::Gfx12, _) => RDNA4,
            _ => 0,
        };
        /// The rules of each family, by the number of its bit.
        static BY_FAMILY: LazyLock<[RuleSet; Families::BITS as usize + 1]> = LazyLock::new(|| {
            let all = RuleSet((1 << RULES.len()) - 1);
            std::array::from_fn(|bit| all.filter(|rule| u32::from(rule.families) >> bit & 1 != 0))
        });
        BY_FAMILY[family.trailing_zeros() as usize]
    }

    /// The rules that strict mode checks on one chip.
    pub fn checked_on(chip: Chip) -> Self {
        Self::of(chip).filter(|rule| rule.level == Level::Checked)
    }

    /// The rules that `lint` checks on one chip.
    pub fn linted_on(chip: Chip) -> Self {
        Self::of(chip).filter(|rule| rule.level != Level::Padded)
    }

    /// The most wait states that any of the rules asks for, whatever the first instruction is.
    pub fn most_wait_states(self) -> u8 {
        const MOST_PASSES: u8 = 16;
        self.iter().map(|rule| rule.wait.states(MOST_PASSES)).max().unwrap_or(0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn filter(self, wanted: impl Fn(&Rule) -> bool) -> Self {
        Self(self.rows().filter(|&row| wanted(&RULES[row])).map(|row| 1 << row).sum())
    }

    pub fn iter(self) -> impl Iterator<Item = &'static Rule> {
        self.rows().map(|row| &RULES[row])
    }

    fn rows(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let row = (self.0 != 0).then(|| self.0.trailing_zeros() as usize);
            self.0 &= self.0.wrapping_sub(1);
            row
        })
    }
}

#[derive(Debug)]
pub(super) struct Rule {
    pub name: &'static str,
    families: Families,
    pub first: (Kinds, First),
    pub second: (Kinds, Second),
    pub wait: Wait,
    pub level: Level,
}

/// Who obeys a rule. Inserted code is padded for all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Level {
    /// Strict mode and `lint` report an error.
    Checked,
    /// `lint` warns.
    Advisory,
    /// Nothing reports it.
    Padded,
}

const fn rule(
    name: &'static str,
    families: Families,
    first: (Kinds, First),
    second: (Kinds, Second),
    wait: Wait,
) -> Rule {
    Rule { name, families, first, second, wait, level: Level::Checked }
}

const fn advisory(
    name: &'static str,
    families: Families,
    first: (Kinds, First),
    second: (Kinds, Second),
    wait: Wait,
) -> Rule {
    Rule { level: Level::Advisory, ..rule(name, families, first, second, wait) }
}

const fn padding(
    name: &'static str,
    families: Families,
    first: (Kinds, First),
    second: (Kinds, Second),
    wait: Wait,
) -> Rule {
    Rule { level: Level::Padded, ..rule(name, families, first, second, wait) }
}

/// What the first instruction does.
#[derive(Clone, Copy, Debug)]
pub(super) enum First {
    Runs,
    WritesTrapStatus,
    WritesM0,
    /// Writes scalar registers other than EXEC.
    WritesSgprs,
    WritesVcc,
    WritesExec,
    WritesVccOrExec,
    WritesVgprs,
    /// Writes VGPRs or AGPRs.
    WritesVectors,
    /// Reads its data, to send it to memory.
    Stores,
    /// Reads the matrix that it adds to.
    Accumulates,
}

/// What the second instruction does with the registers of the first.
#[derive(Clone, Copy, Debug)]
pub(super) enum Second {
    /// The rule applies whichever registers it uses.
    Follows,
    SameHardwareRegister,
    Reads,
    /// Reads one, other than as a carry or a mask.
    ReadsValue,
    /// Reads one in any way, even without naming it.
    Depends,
    /// Reads or writes one in any way.
    Touches,
    SelectsLane,
    Writes,
    /// Reads one, other than as its accumulator.
    Multiplies,
    /// Reads or writes one. For an MFMA only the factors count.
    Uses,
    /// Reads or writes one, and is not the same operation as the first.
    UsesAsAnotherOp,
    /// Has exactly the first's result as its accumulator.
    AddsToWhole,
    /// Has an accumulator that overlaps the first's result, but is not exactly that.
    AddsToPart,
}

/// What must come between the two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wait {
    States(u8),
    /// As many wait states as the first instruction has passes, and this many more.
    Passes(i8),
    /// Any vector ALU instruction.
    VectorInstruction,
    /// A vector ALU instruction other than `v_nop`.
    VectorWork,
}

impl Wait {
    /// The wait states after an instruction with so many passes.
    fn states(self, passes: u8) -> u8 {
        match self {
            States(count) => count,
            Passes(more) => passes.saturating_add_signed(more),
            VectorInstruction | VectorWork => 0,
        }
    }

    pub fn is_vector(self) -> bool {
        matches!(self, VectorInstruction | VectorWork)
    }
}

impl Rule {
    /// The registers that `first` puts at risk, or `None` if it cannot begin this hazard.
    pub fn at_risk(&self, first: &Facts) -> Option<RegSet> {
        let registers = match self.first.1 {
            Runs => return Some(RegSet::EMPTY),
            WritesTrapStatus => {
                return (first.hardware_register() == Some(HardwareRegister::TRAP_STATUS)).then_some(RegSet::EMPTY);
            }
            WritesM0 => first.writes & Reg::M0.into(),
            WritesSgprs => sgprs(first.writes),
            WritesVcc => first.writes & Regs::VCC.into(),
            WritesExec => first.writes & Regs::EXEC.into(),
            WritesVccOrExec => first.writes & RegSet::from_iter([Regs::VCC, Regs::EXEC]),
            WritesVgprs if first.is(ACC_WRITE) => return None,
            WritesVgprs | WritesVectors => first.writes.vectors(),
            Stores => registers(&first.inst, Role::Data),
            Accumulates => first.accumulator(),
        };
        (!registers.is_empty()).then_some(registers)
    }

    /// Whether `second` completes the hazard that `first` began.
    pub fn is_met(&self, first: &Facts, at_risk: &RegSet, second: &Facts) -> bool {
        let result = || registers(&first.inst, Role::Dst);
        let used = match self.second.1 {
            Follows => return true,
            SameHardwareRegister => return first.hardware_register() == second.hardware_register(),
            Reads => second.sources(),
            ReadsValue => second.values(),
            Depends => second.reads,
            Touches => second.registers(),
            SelectsLane => registers(&second.inst, Role::Src1),
            Writes => second.writes,
            Multiplies => second.factors(),
            Uses if second.is(MFMA) => second.factors(),
            UsesAsAnotherOp if first.inst.op() == second.inst.op() => return false,
            Uses | UsesAsAnotherOp => second.sources() | second.writes,
            AddsToWhole if second.accumulator() != result() => return false,
            AddsToPart if second.accumulator() == result() => return false,
            AddsToWhole | AddsToPart => second.accumulator(),
        };
        used.intersects(at_risk)
    }

    /// The wait states that the rule asks for after `first`.
    pub fn wait_states(&self, first: &Facts) -> u8 {
        self.wait.states(first.passes)
    }
}
