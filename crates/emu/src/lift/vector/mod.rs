//! Vector ALU instructions.
//!
//! An operation's meaning is a formula from its sources to its [`Results`], written once for all generations. What
//! operations share is built around that formula: DPP, SDWA, `op_sel`, `abs`, `neg`, the flushing of denormals, `omod`
//! and `clamp`. So no formula knows about them.

mod cross_lane;
mod dpp;
mod env;
mod exceptions;
mod floats;
mod indexing;
mod operations;
mod results;
mod scaled;
mod sources;

use std::cell::{Cell, RefCell};

use wavetap_isa::{Class, Op, Operand, Role};

pub(super) use self::cross_lane::{read_active_lane, shuffle, source as source_with_inactive_lanes};
pub(super) use self::env::Env;
pub(super) use self::results::Part;
use self::sources::Pick;
use super::helper::OperandType;
use super::{Lifted, Lifter, NOT_EMULATED};
use crate::fault::FaultKind;
use crate::ir::Value;
use crate::state::Slot;

/// What happens to denormal sources and results of types `F16`, `F32` and `F64`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Denormals {
    #[default]
    ByMode,
    Keep,
    Flush,
}

/// How an operation departs from the usual handling of operands. The methods of [`Alu`] explain each field.
#[derive(Clone, Copy, Default)]
struct Handling {
    denormals: Denormals,
    raw: bool,
    scales_in_any_denormal_mode: bool,
    ignores_clamp: bool,
    repeats_constants: bool,
    half: Option<Part>,
}

/// What fetching the sources has found out.
#[derive(Default)]
struct Fetched<'b> {
    /// The lanes that DPP lets the instruction write.
    written_lanes: Cell<Option<Value<'b>>>,
    /// The float sources in order, if exceptions are to be detected.
    floats: RefCell<Vec<(Value<'b>, OperandType)>>,
}

/// Fetches the sources of one operation for its formula.
#[derive(Clone, Copy)]
struct Alu<'a, 'b> {
    lifter: &'a Lifter<'b>,
    fetched: &'a Fetched<'b>,
    env: Env,
    pick: Pick,
    handling: Handling,
}

/// What a formula gives: a value, a bit of a lane mask, or both.
#[derive(Clone, Copy)]
struct Results<'a, 'b> {
    alu: Alu<'a, 'b>,
    value: Option<(Value<'b>, OperandType)>,
    flag: Option<Value<'b>>,
}

/// Lifts a vector ALU instruction.
pub(super) fn lift(lifter: &mut Lifter) -> Lifted {
    if let Some(halves) = lifter.inst.dual() {
        let whole = lifter.inst;
        for half in halves {
            lifter.inst = half;
            lift_with(lifter, half.op(), Env { dual: true, ..Env::of(lifter) })?;
        }
        lifter.inst = whole;
        return Ok(());
    }
    match lifter.inst.op() {
        Op::VNop | Op::VPipeflush | Op::VClrexcp => Ok(()),
        Op::VIllegal => Err(FaultKind::Illegal("v_illegal, or zeros where code should be")),
        _ if lifter.inst.indexes_registers() => indexing::lift(lifter),
        op => lift_as(lifter, op),
    }
}

/// Lifts the instruction with the meaning of `op`. Scalar floats borrow their meanings in this way.
pub(super) fn lift_as(lifter: &Lifter, op: Op) -> Lifted {
    lift_with(lifter, op, Env::of(lifter))
}

/// The same, on the high half of the source. An inline float is passed on as the number that it is.
pub(super) fn lift_high_half_as(lifter: &Lifter, op: Op) -> Lifted {
    match lifter.inst.operand(Role::Src0) {
        Some(Operand::Float(_)) => lift_as(lifter, Op::VMovB32),
        _ => lift_with(lifter, op, Env { op_sel: 1, ..Env::of(lifter) }),
    }
}

fn lift_with(lifter: &Lifter, op: Op, env: Env) -> Lifted {
    let alu = Alu { lifter, fetched: &Fetched::default(), env, pick: Pick::Plain, handling: Handling::default() };
    if let Some(each_half) = op.each_half() {
        alu.packed(each_half)
    } else if let Some(results) = alu.results_of(op) {
        results.write(op);
        Ok(())
    } else {
        cross_lane::lift(alu, op)
            .or_else(|| scaled::lift(alu, op))
            .or_else(|| operations::wide_sliding_distances(alu, op))
            .ok_or(NOT_EMULATED)
    }
}

impl<'a, 'b> Alu<'a, 'b> {
    fn results_of(self, op: Op) -> Option<Results<'a, 'b>> {
        self.fetched.floats.borrow_mut().clear();
        let results = operations::results(self, op)?;
        if self.lifter.settings.single_step {
            exceptions::detect(self, op, results);
        }
        Some(results)
    }

    /// Applies an operation to both halves of a register if its types have 16 bits, or to a pair if they have 32.
    fn packed(self, op: Op) -> Lifted {
        let half = |pick| Self { pick, ..self }.results_of(op).and_then(Results::finished_value).ok_or(NOT_EMULATED);
        let ((low, ty), (high, _)) = (half(Pick::Low)?, half(Pick::High)?);
        self.put(0, if ty.bits() == 16 { low | high << 16 } else { low.pack(high) });
        Ok(())
    }

    /// Writes the destination from its dword `first` on.
    fn put(self, first: usize, value: Value<'b>) {
        self.lifter.put_rows_where(self.fetched.written_lanes.get(), self.lifter.row(Role::Dst).plus(first), value);
    }

    fn gives(self, ty: OperandType, value: Value<'b>) -> Results<'a, 'b> {
        Results { alu: self, value: Some((value, ty)), flag: None }
    }

    fn gives_with_flag(self, ty: OperandType, (value, flag): (Value<'b>, Value<'b>)) -> Results<'a, 'b> {
        Results { flag: Some(flag), ..self.gives(ty, value) }
    }

    fn holds(self, flag: Value<'b>) -> Results<'a, 'b> {
        Results { alu: self, value: None, flag: Some(flag) }
    }

    /// The operation never flushes denormals, whatever MODE says.
    fn keep_denormals(mut self) -> Self {
        self.handling.denormals = Denormals::Keep;
        self
    }

    /// The operation always flushes denormals, whatever MODE says.
    fn flush_denormals(mut self) -> Self {
        self.handling.denormals = Denormals::Flush;
        self.scale_in_any_denormal_mode()
    }

    /// `omod` works even where MODE keeps denormal results.
    fn scale_in_any_denormal_mode(mut self) -> Self {
        self.handling.scales_in_any_denormal_mode = true;
        self
    }

    /// The operation and its `omod` round to nearest, whatever MODE says.
    fn round_to_nearest(mut self) -> Self {
        self.env.mode = self.env.mode.rounding_to_nearest();
        self
    }

    /// The `clamp` bit has no effect on the float result.
    fn ignore_clamp(mut self) -> Self {
        self.handling.ignores_clamp = true;
        self
    }

    /// An inline constant fills both halves of each source that holds 16-bit floats.
    fn repeat_constants(mut self) -> Self {
        self.handling.repeats_constants = true;
        self
    }

    /// The 16-bit result always goes to this half of the destination, and the other half is kept.
    fn write_to(mut self, half: Part) -> Self {
        self.handling.half = Some(half);
        self
    }

    /// `op_sel`, `abs` and `neg` are not applied to the sources: the formula reads them from [`Env`].
    fn raw(mut self) -> Self {
        self.handling.raw = true;
        self
    }
}

impl Results<'_, '_> {
    fn write(self, op: Op) {
        let lifter = self.alu.lifter;
        match self.finished_value() {
            Some((value, ty)) if lifter.is_vector(Role::Dst) => self.alu.put_result(value, ty),
            Some((value, _)) if value.is_uniform() => lifter.put_scalar(Role::Dst, value),
            Some(_) => lifter.checked(Err(FaultKind::Illegal("an operand that must be a scalar register is none")), ()),
            None => {}
        }
        let Some(flag) = self.flag else { return };
        if lifter.inst.class() == Class::ScalarAlu {
            return lifter.put_scc(flag);
        }
        let mask = self.alu.fetched.written_lanes.get().map_or(flag, |written| flag & written).ballot();
        lifter
            .slot(if self.value.is_some() { Role::CarryOut } else { Role::Dst })
            .into_iter()
            .for_each(|slot| lifter.put_slot(slot, mask));
        if op.comparison().is_some_and(|comparison| comparison.writes_exec) {
            lifter.put_slot(Slot::EXEC, mask);
        }
    }
}
