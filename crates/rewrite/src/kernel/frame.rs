//! The part of each lane's scratch that belongs to inserted code.
//!
//! This frame lies above the kernel's own fixed scratch. A dynamic stack has no known top, so in a kernel with one the
//! frame goes below the stack, and the start of the stack moves up. From the bottom, the frame holds the implicit
//! arguments of probes, the registers that are saved around one call, and the probe's stack.

use wavetap_analysis::convention::STACK_POINTER;
use wavetap_analysis::{EffectSummary, Function};
use wavetap_isa::{Generation, Inst, Op, Regs, Role, Type};
use wavetap_object::{Field, UserSgpr};

use super::implicit::ImplicitArguments;
use crate::error::{Error, Result};

/// HIP gives a kernel with a dynamic stack the larger of this and its fixed size, not their sum.
const DEFAULT_STACK: u32 = 1024;
const STACK_ALIGNMENT: u32 = 16;
/// An upper bound on the slots that a site needs besides those for vector registers.
const OTHER_SLOTS: u32 = 96;

/// Four bytes of each lane's frame, by number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Slot(pub u32);

impl Slot {
    pub fn offset(self) -> u32 {
        4 * self.0
    }
}

#[derive(Debug)]
pub(crate) struct Frame {
    /// Its offset in a lane's scratch.
    pub start: u32,
    /// The implicit arguments that have a slot.
    pub implicit_arguments: ImplicitArguments,
    /// For a dynamic stack, the first value of the stack pointer, and by how much that grows for one byte
    /// in each lane.
    stack: Option<(u32, u32)>,
    lanes: u32,
    needs_base: bool,
    /// Why the kernel cannot have a frame.
    why_impossible: Option<&'static str>,
}

impl Frame {
    pub fn new(kernel: &wavetap_object::Kernel<'_>, function: &Function, summary: &EffectSummary) -> Self {
        let (descriptor, chip) = (&kernel.descriptor, kernel.descriptor.chip());
        let lanes = descriptor.wave_size().lanes();
        let scale = if descriptor.user_sgpr(UserSgpr::PrivateSegmentBuffer).is_some() { lanes } else { 1 };
        let is_dynamic = kernel.uses_dynamic_stack();
        let instructions = if is_dynamic { function.instructions() } else { &[] };
        let mut starts: Vec<_> = instructions.iter().filter_map(|it| stack_start(&it.inst)).collect();
        starts.dedup();
        let stack = starts.first().map(|&start| (start, scale));
        let why_impossible =
            if is_dynamic && starts.len() != 1 && (summary.reads | summary.writes).contains(STACK_POINTER) {
                Some("the start of its dynamic stack is not known")
            } else if summary.writes.intersects(&Regs::FLAT_SCRATCH.into())
                && !descriptor.is_set(Field::EnablePrivateSegment)
                && !descriptor.is_set(Field::EnableSgprFlatScratchInit)
            {
                Some("it keeps values of its own in FLAT_SCRATCH")
            } else {
                None
            };
        let used = stack.map_or(descriptor.scratch_size(), |(start, scale)| start.div_ceil(scale));
        let start = used.min(1 << 24).next_multiple_of(STACK_ALIGNMENT);
        // The range of the immediate offset, in a scratch access that has no address register.
        let reach = match (chip.generation(), chip.version()) {
            (Generation::Gfx12, _) => 1 << 23,
            (Generation::Gfx10, (_, 3.., _)) => 1 << 11,
            _ if chip.has_architected_flat_scratch() => 1 << 12,
            _ => 0,
        };
        let needs_base = start + Slot(OTHER_SLOTS + chip.max_vgprs()).offset() > reach;
        Self { start, implicit_arguments: ImplicitArguments::default(), stack, lanes, needs_base, why_impossible }
    }

    /// Whether an access needs an SGPR that holds [`Frame::start`].
    pub fn needs_base(&self) -> bool {
        self.needs_base
    }

    /// How far the first lane's part of `slot` is from the start of the wave's scratch. The other lanes follow it.
    pub fn linear_offset(&self, slot: Slot) -> u32 {
        (self.start + slot.offset()) * self.lanes
    }

    /// Whether `inst` of the kernel itself starts a stack that has to move.
    pub fn moves_stack(&self, inst: &Inst) -> bool {
        self.stack.is_some() && stack_start(inst).is_some()
    }

    /// For a frame of `bytes`, the kernel's new fixed scratch size and the new start of its dynamic stack.
    pub fn grown(&self, scratch_size: u32, bytes: u32) -> Result<(u32, Option<u32>)> {
        if bytes == 0 {
            return Ok((scratch_size, self.stack.map(|(start, _)| start)));
        }
        if let Some(why_impossible) = self.why_impossible {
            return Err(Error::Unsupported(format!("the inserted code needs scratch, but {why_impossible}")));
        }
        let end = self.start + bytes.next_multiple_of(STACK_ALIGNMENT);
        Ok(match self.stack {
            Some((start, scale)) => {
                (scratch_size.max(DEFAULT_STACK).saturating_sub(start / scale) + end, Some(end * scale))
            }
            None => (end, None),
        })
    }
}

/// The constant that `inst` puts into the stack pointer.
fn stack_start(inst: &Inst) -> Option<u32> {
    let role = match inst.op() {
        Op::SMovB32 => Role::Src0,
        Op::SMovkI32 => Role::Imm,
        _ => return None,
    };
    let value = inst.operand(role).filter(|_| inst.operand(Role::Dst) == Some(STACK_POINTER.into()))?;
    Some(value.bits(Type::B32)? as u32)
}
