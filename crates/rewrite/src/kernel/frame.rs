//! The part of each lane's scratch that belongs to inserted code.
//!
//! It lies above the kernel's own fixed scratch. Below a dynamic stack, which has no known top, it lies between the
//! kernel's frame and the stack, whose start moves up. From the bottom it holds what probes are told about the
//! dispatch, what is saved around one call, and the probe's stack.

use wavetap_isa::{Generation, Inst, Op, Reg, Role, Type};
use wavetap_object::{Field, UserSgpr};

use super::{Implicits, Survey};
use crate::analysis::Function;
use crate::{Error, Result};

pub(crate) const STACK_POINTER: Reg = Reg::Sgpr(32);
/// HIP gives a kernel with a dynamic stack the larger of this and its fixed size, not their sum.
const DEFAULT_STACK: u32 = 1024;
const STACK_ALIGNMENT: u32 = 16;
/// More slots than any site needs beside those for vector registers.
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
    pub implicits: Implicits,
    /// For a dynamic stack, the first value of the stack pointer, and what a byte of each lane counts in it.
    stack: Option<(u32, u32)>,
    lanes: u32,
    needs_base: bool,
    /// Why the kernel cannot have a frame.
    obstacle: Option<&'static str>,
}

impl Frame {
    pub fn new(kernel: &wavetap_object::Kernel<'_>, function: &Function, survey: &Survey) -> Self {
        let (descriptor, chip) = (&kernel.descriptor, kernel.descriptor.chip());
        let lanes = descriptor.wave_size().lanes();
        let scale = if descriptor.user_sgpr(UserSgpr::PrivateSegmentBuffer).is_some() { lanes } else { 1 };
        let is_dynamic = kernel.metadata.uses_dynamic_stack || descriptor.is_set(Field::UsesDynamicStack);
        let instructions = if is_dynamic { function.instructions() } else { &[] };
        let mut starts: Vec<_> = instructions.iter().filter_map(|it| stack_start(&it.inst)).collect();
        starts.dedup();
        let stack = starts.first().map(|&start| (start, scale));
        let obstacle = if is_dynamic && starts.len() != 1 && (survey.read | survey.written).contains(STACK_POINTER) {
            Some("the start of its dynamic stack is not known")
        } else if survey.writes_flat_scratch()
            && !descriptor.is_set(Field::EnablePrivateSegment)
            && !descriptor.is_set(Field::EnableSgprFlatScratchInit)
        {
            Some("it keeps values of its own in FLAT_SCRATCH")
        } else {
            None
        };
        let used = stack.map_or(descriptor.scratch_size(), |(start, scale)| start.div_ceil(scale));
        let start = used.min(1 << 24).next_multiple_of(STACK_ALIGNMENT);
        // The offsets that an access with no address register can have.
        let reach = match (chip.generation(), chip.version()) {
            (Generation::Gfx12, _) => 1 << 23,
            (Generation::Gfx10, (_, 3.., _)) => 1 << 11,
            _ if chip.has_architected_flat_scratch() => 1 << 12,
            _ => 0,
        };
        let needs_base = start + Slot(OTHER_SLOTS + chip.max_vgprs()).offset() > reach;
        Self { start, implicits: Implicits::default(), stack, lanes, needs_base, obstacle }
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
        if let Some(obstacle) = self.obstacle {
            return Err(Error::Unsupported(format!("the inserted code needs scratch, but {obstacle}")));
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

fn stack_start(inst: &Inst) -> Option<u32> {
    let role = match inst.op() {
        Op::SMovB32 => Role::Src0,
        Op::SMovkI32 => Role::Imm,
        _ => return None,
    };
    let value = inst.operand(role).filter(|_| inst.operand(Role::Dst) == Some(STACK_POINTER.into()))?;
    Some(value.bits(Type::B32)? as u32)
}
