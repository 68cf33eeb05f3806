//! Turns a vector ALU instruction into steps.
//!
//! What an operation means is in [`crate::valu`]. Everything that operations share is here, each as a step of its
//! own around the lane function: so a plain instruction is one step, and no lane function knows about modifiers.

mod dpp;
mod exceptions;
mod function;
mod indexing;
mod kernel;
mod meaning;
mod operation;
mod results;
mod sources;

use wavetap_isa::{Extension, Generation, Inst, Modifier, Op, Role};

pub(crate) use function::{Lane, LaneFunction, MAX_ARGUMENTS, Old, Origin, Output, Type, Value};
pub(crate) use meaning::{Env, Meaning, lanes, packed, whole};
pub(crate) use operation::Operation;
pub(crate) use results::Part;

use self::kernel::{Kernel, Operands};
use self::meaning::{Form, Handling};
use self::operation::Place;
use self::sources::Pick;
use crate::code::{Lowered, Lowering, Step};
use crate::fault::FaultKind;
use crate::valu;
use crate::wave::{Mode, Row, Slot, Source};

const OP_SEL: [Modifier; 4] = [Modifier::OpSel0, Modifier::OpSel1, Modifier::OpSel2, Modifier::OpSelDst];
const OP_SEL_HI: [Modifier; 3] = [Modifier::OpSelHi0, Modifier::OpSelHi1, Modifier::OpSelHi2];

/// The low and the high dword of a value in every lane.
type Pair = [Source; 2];

/// A vector instruction on its way to steps.
struct VectorLowering<'a, 'b> {
    code: &'a mut Lowering<'b>,
    env: Env,
    /// The lanes that the instruction writes.
    active: Slot,
    handling: Handling,
}

/// Lowers the current instruction, which is a vector ALU or matrix instruction.
pub(crate) fn lower(code: &mut Lowering) -> Lowered {
    if let Some(pair) = code.inst.dual() {
        return lower_dual(code, pair);
    }
    match code.inst.op() {
        Op::VNop | Op::VPipeflush | Op::VClrexcp => Ok(()),
        Op::VIllegal => Err(FaultKind::Illegal("v_illegal, or zeros where code should be")),
        _ if code.inst.indexes_registers() => indexing::lower(code),
        op => lower_as(code, op),
    }
}

/// Lowers the current instruction with the meaning of `op`. Scalar floats borrow their meanings in this way.
pub(crate) fn lower_as(code: &mut Lowering, op: Op) -> Lowered {
    lower_with(code, op, env_of(code))
}

/// The same, on the high half of the source. An inline float is passed on as the number that it is.
pub(crate) fn lower_high_half_as(code: &mut Lowering, op: Op) -> Lowered {
    match code.inst.operand(Role::Src0) {
        Some(wavetap_isa::Operand::Float(_)) => lower_as(code, Op::VMovB32),
        _ => lower_with(code, op, Env { op_sel: 1, ..env_of(code) }),
    }
}

fn lower_with(code: &mut Lowering, op: Op, env: Env) -> Lowered {
    let meaning = valu::meaning(op, env).ok_or(FaultKind::Unsupported("this instruction"))?;
    let handling = meaning.handling;
    let mode = if handling.rounds_to_nearest { env.mode.rounding_to_nearest() } else { env.mode };
    let mut this = VectorLowering { code, env: Env { mode, ..env }, active: Slot::EXEC, handling };
    match meaning.form {
        Form::Lanes(kernel) => this.lanes(&kernel),
        Form::Packed(kernel) => this.packed(&kernel),
        Form::Whole(build) => {
            let step = build(this.operation()?, this.code.vectors);
            this.code.push(step);
            Ok(())
        }
    }
}

/// Both halves of a VOPD read their sources before either writes.
fn lower_dual(code: &mut Lowering, [x, y]: [Inst; 2]) -> Lowered {
    let pair = code.inst;
    let mut saved = None;
    code.inst = x;
    if let Some(regs) = x.operand(Role::Dst).and_then(|operand| operand.regs())
        && y.reads().contains(regs.first)
    {
        let old = code.row(Role::Dst)?;
        saved = Some((regs.first, code.map(old.into(), |value| value)));
    }
    lower_with(code, x.op(), Env { dual: true, ..env_of(code) })?;
    (code.inst, code.renamed) = (y, saved);
    lower_with(code, y.op(), Env { dual: true, ..env_of(code) })?;
    (code.inst, code.renamed) = (pair, None);
    Ok(())
}

pub(crate) fn env_of(code: &Lowering) -> Env {
    let bits = |modifiers: &[Modifier]| modifiers.iter().rev().fold(0, |all, &one| all << 1 | u8::from(code.has(one)));
    let implied = if code.generation() >= Generation::Gfx12 { Mode::IEEE | Mode::DX10_CLAMP } else { 0 };
    // `v_pk_fmac_f16` is packed, but its encoding has no selectors.
    let op_sel_hi = if code.inst.obeys(Modifier::OpSelHi0) { bits(&OP_SEL_HI) } else { 7 };
    Env {
        chip: code.chip(),
        mode: Mode(code.mode.0 | implied),
        clamp: code.has(Modifier::Clamp),
        op_sel: bits(&OP_SEL),
        op_sel_hi,
        neg: bits(&[Modifier::Neg0, Modifier::Neg1, Modifier::Neg2]),
        neg_hi: bits(&[Modifier::NegHi0, Modifier::NegHi1, Modifier::NegHi2]),
        abs: bits(&[Modifier::Abs0, Modifier::Abs1, Modifier::Abs2]),
        byte_sel: code.inst.modifier(Modifier::ByteSel) as u8,
        bitop3: code.inst.modifier(Modifier::Bitop3) as u8,
        dual: false,
    }
}

impl VectorLowering<'_, '_> {
    fn lanes(&mut self, kernel: &Kernel) -> Lowered {
        let inst = self.code.inst;
        let compares = kernel.value.is_none();
        let scalar_result = !compares && !self.code.is_vector(Role::Dst);
        let scalar_compare = compares && inst.class() == wavetap_isa::Class::ScalarAlu;
        if scalar_result || scalar_compare {
            self.active = Slot::ALL_LANES;
        }
        let mut operands = self.operands(kernel, Pick::Plain)?;
        let writes_exec = inst.op().comparison().is_some_and(|comparison| comparison.writes_exec);
        let mask_role = if compares { Role::Dst } else { Role::CarryOut };
        operands.mask_out = match inst.operand(mask_role) {
            _ if scalar_compare => Slot::temporary(7),
            None if writes_exec => Slot::EXEC,
            _ => self.code.scalar_destination(mask_role)?.first(),
        };
        let mask = operands.mask_out;
        match kernel.value {
            Some(ty) if scalar_result => self.scalar_result(kernel, operands, ty)?,
            Some(ty) => self.vector_result(kernel, operands, ty)?,
            None => self.code.push(kernel.step(self.code.vectors, operands)),
        }
        if scalar_compare {
            self.code.push(Step::new(move |wave, _| {
                wave.scalars[Slot::SCC] = wave.scalars[mask] & 1;
                Ok(())
            }));
        } else if writes_exec && mask != Slot::EXEC {
            self.code.push(Step::new(move |wave, _| {
                wave.set_mask(Slot::EXEC, wave.mask(mask));
                Ok(())
            }));
        }
        Ok(())
    }

    fn packed(&mut self, kernel: &Kernel) -> Lowered {
        let ty = kernel.value.ok_or(FaultKind::Unsupported("a packed comparison"))?;
        let mut results = [self.code.temporary(); 2];
        for (result, pick) in results.iter_mut().zip([Pick::Low, Pick::High]) {
            let operands = self.operands(kernel, pick)?;
            *result = self.code.temporary();
            self.finished_value(kernel, operands, ty, *result);
        }
        let destination = self.code.row(Role::Dst)?;
        if ty.bits() == 16 {
            self.emit(&Kernel::new(|low: u32, high: u32| low | high << 16), &results.map(pair_at), destination);
        } else {
            self.emit(&Kernel::new(|both: u64| both), &[results.map(Source::from)], destination);
        }
        Ok(())
    }

    /// Fetches a kernel's arguments. Its results go nowhere until the caller says.
    fn operands(&mut self, kernel: &Kernel, pick: Pick) -> Lowered<Operands> {
        let mut operands = self.blank_operands();
        let mut next_source = 0;
        for (position, &origin) in kernel.origins.iter().enumerate() {
            match origin {
                Origin::Source(ty) => {
                    operands.sources[position] = self.source(next_source, ty, pick)?;
                    next_source += 1;
                }
                Origin::Destination(ty) => operands.sources[position] = self.old_destination(ty, pick)?,
                Origin::Mask => operands.mask_in = self.mask_source()?,
                Origin::Lane | Origin::Env => {}
            }
        }
        // Fetching the first source is what finds out which lanes DPP disables.
        operands.active = self.active;
        Ok(operands)
    }

    fn blank_operands(&self) -> Operands {
        let nowhere = Row::temporary(0, self.code.size());
        Operands {
            sources: [pair_at(nowhere); MAX_ARGUMENTS],
            destination: [nowhere; 2],
            active: self.active,
            mask_in: Slot::ZERO,
            mask_out: Slot::DISCARD,
            env: self.env,
            correction: None,
        }
    }

    /// Runs a helper function on the active lanes.
    fn emit(&mut self, kernel: &Kernel, sources: &[Pair], destination: Row) {
        let mut operands = self.blank_operands();
        operands.sources[..sources.len()].copy_from_slice(sources);
        operands.destination = [destination, destination.plus(1)];
        self.code.push(kernel.step(self.code.vectors, operands));
    }

    fn operation(&mut self) -> Lowered<Operation> {
        let inst = self.code.inst;
        let mut places = [None; Operation::ROLES.len()];
        for (index, role) in Operation::ROLES.into_iter().enumerate() {
            let rearranged = match inst.extension() {
                Some(Extension::Sdwa) => index < 2,
                Some(_) => index == 0,
                None => false,
            };
            places[index] = match inst.operand(role) {
                None => None,
                Some(_) if rearranged => Some(Place::Rows(self.rearranged_rows(index)?)),
                Some(_) if self.code.is_vector(role) => Some(Place::Rows(self.code.row(role)?)),
                Some(_) => Some(Place::Uniform { value: self.code.scalar(role)?, wide: self.code.is_wide(role) }),
            };
        }
        let role = if self.code.is_vector(Role::Dst) { Role::CarryOut } else { Role::Dst };
        let scalar_destination = self.code.scalar_destination(role)?;
        Ok(Operation { inst, env: self.env, places, scalar_destination, active: self.active })
    }
}

/// A row and the next one.
fn pair_at(row: Row) -> Pair {
    [row.into(), row.plus(1).into()]
}
