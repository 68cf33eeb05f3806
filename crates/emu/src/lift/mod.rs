//! From instructions to IR. This is the only place that says what an instruction means.

mod formats;
mod helper;
mod integers;
mod lifter;
mod matrix;
mod memory;
mod scalar;
mod vector;

use wavetap_isa::{Class, Counter, Encoding, Inst, Isa, Op as IsaOp};

use self::lifter::{Lifted, Lifter};
use crate::fault::FaultKind;
use crate::ir::{Builder, Code, Exit, Op, Type};
use crate::state::{Mode, Site, Slot, View, Watch, Wave};

/// A longer block would seldom be faster, and a wave gives way to others only between blocks.
const MAX_INSTRUCTIONS: usize = 1024;
/// Far below what an [`Id`](crate::ir::Id) can number, since passes add nodes.
const MAX_NODES: usize = 8192;

/// What all the code of a dispatch is lifted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Settings {
    pub(crate) isa: Isa,
    /// Where `a0` is in the register file.
    pub(crate) first_agpr: u32,
    /// Whether 16-bit loads clear the other half of their register, as they do with ECC.
    pub(crate) ecc: bool,
    /// Flat accesses and moves relative to M0 start a block, because strict mode has to see where they point.
    pub(crate) strict: bool,
    /// Each instruction is a block, and records its arithmetic exceptions, for a debugger to look between them.
    pub(crate) single_step: bool,
    /// What a monitor is told of.
    pub(crate) watch: Watch,
}

/// The address of a block, and the state of the wave that its meaning depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BlockKey {
    pub(crate) pc: u64,
    mode: Mode,
    /// The bits of M0 that index registers, while gfx9's register indexing is on. Otherwise zero.
    indexing: u16,
}

impl BlockKey {
    /// That of the block which `wave` runs next.
    #[inline(always)]
    pub(crate) fn of(wave: &Wave) -> Self {
        let indexing = if wave.mode.has(Mode::GPR_INDEXING) { wave.scalars[Slot::M0] as u16 & 0xf0ff } else { 0 };
        Self { pc: wave.pc, mode: wave.mode, indexing }
    }

    /// That of a block which this one leads to directly.
    pub(crate) fn at(self, pc: u64) -> Self {
        Self { pc, ..self }
    }

    pub(crate) fn indexes_registers(self) -> bool {
        self.mode.has(Mode::GPR_INDEXING)
    }
}

/// A run of instructions during which EXEC, MODE and the flow of control stay as they are.
pub(crate) struct LiftedBlock {
    /// Each with its address.
    pub(crate) instructions: Vec<(u64, Inst)>,
    pub(crate) code: Code,
    /// Whether it sleeps, uses atomics or bypasses the caches, as waves do while they wait for one another.
    pub(crate) polls: bool,
}

/// Lifts the block at `key`. It ends before an instruction that cannot be lifted, which is an error only if that comes
/// first.
pub(crate) fn lift_block(memory: &mut View, key: BlockKey, settings: &Settings) -> Lifted<LiftedBlock> {
    let ir = Builder::new(settings.isa.wave_size().lanes() as usize);
    let (mut instructions, mut pc, mut polls) = (Vec::new(), key.pc, false);
    let limit = if settings.single_step { 1 } else { MAX_INSTRUCTIONS };
    let mut exit = None;
    while exit.is_none() && instructions.len() < limit && ir.len() < MAX_NODES {
        let first_node = ir.len();
        ir.set_instruction(instructions.len() as u16);
        ir.pc.set(pc);
        let lifted = match decode(memory, settings.isa, pc) {
            Ok(inst)
                if settings.strict
                    && !instructions.is_empty()
                    && (inst.encoding() == Encoding::Flat || inst.indexes_registers()) =>
            {
                break;
            }
            Ok(inst) => lift(Lifter::new(&ir, inst, key.at(pc), settings)),
            Err(error) => Err(error),
        };
        match lifted {
            Ok(lifter) => {
                instructions.push((pc, lifter.inst));
                (pc, exit) = (lifter.next_pc(), lifter.exit.get());
                polls |= lifter.polls.get();
            }
            Err(error) if instructions.is_empty() => return Err(error),
            Err(_) => {
                ir.truncate(first_node);
                break;
            }
        }
    }
    ir.set_instruction(instructions.len() as u16 - 1);
    let (exit, operand) = exit.unwrap_or((Exit::Jump(pc), None));
    ir.add(Op::Exit(exit), operand.as_slice(), Type::Nothing);
    Ok(LiftedBlock { instructions, code: ir.finish().verified("the lifter"), polls })
}

/// The instruction at a guest address.
pub(crate) fn decode(memory: &mut View, isa: Isa, pc: u64) -> Lifted<Inst> {
    /// No instruction is longer.
    const LONGEST: usize = 20;
    let (window, mut buffer) = (memory.window(Site::SHARED, pc), [0; LONGEST]);
    let bytes = &mut buffer[..window.remaining(pc).min(LONGEST as u64) as usize];
    if bytes.len() < 4 || !pc.is_multiple_of(4) || window.read_into(pc, bytes).is_none() {
        return Err(FaultKind::Fetch);
    }
    isa.decode(bytes).map_err(|_| FaultKind::Undecodable { word: bytemuck::pod_read_unaligned(&bytes[..4]) })
}

/// Whether the lifter knows what `inst` does.
pub(crate) fn can_lift(inst: &Inst) -> bool {
    let settings = Settings {
        isa: inst.isa(),
        first_agpr: 256,
        ecc: false,
        strict: false,
        single_step: false,
        watch: Watch::default(),
    };
    let ir = Builder::new(inst.isa().wave_size().lanes() as usize);
    let key = BlockKey { pc: 0, mode: Mode::default(), indexing: 0 };
    lift(Lifter::new(&ir, *inst, key, &settings)).is_ok()
}

fn lift(mut lifter: Lifter<'_>) -> Lifted<Lifter<'_>> {
    show_synchronization(&lifter);
    match lifter.inst.class() {
        Class::ScalarAlu | Class::Branch | Class::Control => scalar::lift(&lifter),
        Class::ScalarMemory => memory::lift_scalar(&lifter),
        _ if lifter.mode().has(Mode::VSKIP) => Ok(()),
        Class::VectorAlu | Class::Matrix if lifter.inst.op().matrix_shape().is_some() => matrix::lift(&lifter),
        Class::VectorAlu | Class::Matrix => vector::lift(&mut lifter),
        Class::VectorMemory | Class::Lds => memory::lift_vector(&lifter),
        _ => Err(FaultKind::Unsupported("an instruction of graphics shaders")),
    }?;
    lifter.finish()?;
    Ok(lifter)
}

/// Tells a monitor of the instruction, if that orders memory in a way that it watches.
fn show_synchronization(lifter: &Lifter) {
    let (pc, inst, watch) = (lifter.pc(), lifter.inst, lifter.settings.watch);
    let is_barrier = matches!(inst.op(), IsaOp::SBarrier | IsaOp::SBarrierSignal | IsaOp::SBarrierSignalIsfirst);
    let is_fence = || {
        let waits_for_all = |counter| inst.waits().get(counter) == Some(0);
        [Counter::Load, Counter::Store].into_iter().any(waits_for_all)
            || inst.cache_operation().is_some_and(|operation| operation.action.orders_memory())
    };
    if watch.barriers && is_barrier || watch.fences && is_fence() {
        lifter.ir.routine(&[], move |wave, context, _| {
            match context.monitor.as_deref_mut() {
                Some(monitor) if is_barrier => monitor.arrive(wave, pc),
                Some(monitor) => monitor.fence(wave, &inst),
                None => {}
            }
            Ok(0)
        });
    }
}

const NOT_EMULATED: FaultKind = FaultKind::Unsupported("this instruction");
