//! What a probe needs besides registers: stack, LDS, and hidden arguments that the runtime must fill.

use wavetap_analysis::addresses::{self, Origin};
use wavetap_analysis::convention::{FRAME_POINTER, STACK_POINTER};
use wavetap_analysis::{Edge, Function, Program};
use wavetap_isa::{AddressBase, Inst, LaneAddress, Op, Operand, Reg, RegSet, Regs, Role, Space, Type};
use wavetap_object::{ArgumentKind, CodeObject, demangle};

use super::Callee;
use crate::error::{Error, Result};
use crate::kernel::{ImplicitArgument, Kernel};

/// The extra bytes of stack for a probe whose code does not show how much it needs.
const UNKNOWN_STACK: u32 = 4096;
/// About all the scratch that a lane can have on gfx9.
const LARGEST_STACK: u32 = 120 << 10;
/// Where the convention passes the number by which a function looks its LDS variables up.
const LDS_KERNEL_ID: Reg = Reg::Sgpr(15);

/// The bytes of stack that the first function of `program` needs in each lane.
pub(super) fn stack(program: &Program, scale: u32) -> u32 {
    let frames: Vec<_> = program.functions().iter().map(|function| frame_size(function, scale)).collect();
    let recurses = |function: &Function| {
        let mut callees = function.calls().iter().flat_map(|call| program.callees(call));
        callees.any(|&callee| program.reachable(callee).contains(&function.id()))
    };
    let is_known = frames.iter().all(|frame| frame.1) && !program.functions().iter().any(recurses);
    frames.iter().fold(if is_known { 0 } else { UNKNOWN_STACK }, |sum, frame| sum.saturating_add(frame.0))
}

/// The bytes of one function's frame that its code shows, and whether the frame is known to be no larger.
fn frame_size(function: &Function, scale: u32) -> (u32, bool) {
    let (mut pointer_growth, mut highest_access, mut has_unknown_accesses, mut is_dynamic) = (0, 0, false, false);
    for inst in function
        .instructions()
        .iter()
        .map(|it| &it.inst)
        .filter(|it| it.reads().contains(STACK_POINTER) || it.writes().contains(STACK_POINTER))
    {
        if inst.writes().contains(STACK_POINTER) {
            match increment(inst) {
                Some(amount) => pointer_growth = pointer_growth.max(amount.max(0) as u32 / scale),
                None => is_dynamic |= inst.operand(Role::Src0) != Some(FRAME_POINTER.into()),
            }
        } else if let Some((access, form)) = inst.memory().zip(inst.address(0))
            && form.index.is_none()
            && form.lane == LaneAddress::None
        {
            highest_access = highest_access.max(form.offset.max(0) as u32 + u32::from(access.bytes));
        } else {
            has_unknown_accesses = true;
        }
    }
    // A leaf function does not move the stack pointer, so nothing tells the size of an array that it indexes.
    (pointer_growth + highest_access, !is_dynamic && (pointer_growth > 0 || !has_unknown_accesses))
}

/// The constant by which `inst` raises the stack pointer. A subtraction counts as zero.
fn increment(inst: &Inst) -> Option<i32> {
    match (inst.op(), inst.operand(Role::Imm)) {
        (Op::SAddkI32, Some(Operand::Imm(amount))) => Some((amount as i16).into()),
        (Op::SAddI32 | Op::SAddU32, _) => Some(inst.operand(Role::Src1)?.bits(Type::B32)? as i32),
        (Op::SSubU32 | Op::SSubI32, _) => inst.operand(Role::Src1)?.bits(Type::B32).map(|_| 0),
        _ => None,
    }
}

/// The LDS variables of a probe.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lds {
    /// Their bytes, from address 0 on.
    pub size: u32,
    /// The kernels of the probe's object for which the compiler has laid them out.
    kernels: Vec<String>,
    /// Whether the probe finds them through a table of those kernels.
    uses_table: bool,
}

/// Finds the probe's LDS variables. A compiler allocates those only in the kernels that call the function, so the
/// descriptors of these kernels give the size.
pub(super) fn lds(object: &CodeObject<'_>, probe: &Program, uses_lds: bool, inputs: RegSet) -> Result<Lds> {
    if probe.functions().iter().any(has_unplaced_lds) {
        let why =
            "it has LDS variables, which the compiler has replaced with a trap because no kernel in its file calls it";
        return Err(Error::Invalid(format!("the probe {} cannot run: {why}", demangle(probe.functions()[0].name()))));
    }
    let mut kernels = if uses_lds { object.kernels()? } else { Vec::new() };
    kernels.retain(|kernel| kernel.descriptor.lds_size() > 0);
    let program = Program::with_roots(object, |function| kernels.iter().any(|it| it.entry == function.address))?;
    let root = probe.functions()[0].address();
    kernels.retain(|kernel| {
        let functions = program.function_at(kernel.section, kernel.entry).map(|it| program.reachable(it.id()));
        functions.into_iter().flatten().any(|id| program.function(id).address() == root)
    });
    Ok(Lds {
        size: kernels.iter().map(|kernel| kernel.descriptor.lds_size()).max().unwrap_or(0),
        kernels: kernels.iter().map(|kernel| kernel.name.to_string()).collect(),
        uses_table: inputs.contains(LDS_KERNEL_ID),
    })
}

/// Whether some LDS access directly follows a trap. LLVM emits that for a variable that no kernel has allocated.
fn has_unplaced_lds(function: &Function) -> bool {
    let (instructions, blocks) = (function.instructions(), function.blocks());
    let starts_with_trap = |block| function.first_of(block).inst.op() == Op::STrap;
    let traps = |&index: &usize| match instructions[index].inst.op() {
        Op::SCbranchExecnz => {
            blocks[function.block_of(index)].taken.and_then(Edge::block).is_some_and(starts_with_trap)
        }
        op => op == Op::STrap && blocks[function.block_of(index)].instructions.end > index + 1,
    };
    (0..instructions.len()).filter(traps).any(|index| {
        let end = blocks.get(function.block_of(index + 1)).map_or(index + 1, |block| block.instructions.end);
        let mut rest = instructions[index + 1..end].iter().take_while(|it| !it.inst.writes().contains(Reg::ExecLo));
        rest.any(|it| it.inst.memory().is_some_and(|access| access.space == Space::Lds))
    })
}

/// The hidden arguments that a runtime fills only for kernels that ask, by their offset from version 5 on.
const RUNTIME_ARGUMENTS: [(u64, ArgumentKind); 7] = [
    (72, ArgumentKind::HiddenPrintfBuffer),
    (80, ArgumentKind::HiddenHostcallBuffer),
    (88, ArgumentKind::HiddenMultigridSyncArg),
    (96, ArgumentKind::HiddenHeapV1),
    (104, ArgumentKind::HiddenDefaultQueue),
    (112, ArgumentKind::HiddenCompletionAction),
    (120, ArgumentKind::HiddenDynamicLdsSize),
];

/// Before code object version 5, the hidden arguments start with the global offsets. This is the offset of those in
/// the newer layout.
pub(crate) const OLD_LAYOUT_OFFSET: u32 = 40;
/// In the old layout, the buffer for `printf` follows the global offsets, and all later arguments are also ones that
/// the runtime fills on request.
const OLD_PRINTF: u64 = 24;

/// The hidden arguments that the probe reads and that the runtime fills only on request.
pub(super) fn runtime_arguments(object: &CodeObject<'_>, program: &Program) -> Result<Vec<ArgumentKind>> {
    let (pointer, is_old): (Regs, _) = (ImplicitArgument::HiddenArguments.registers(), object.version() < Some(5));
    let mut found = Vec::new();
    for function in program.functions() {
        addresses::follow_argument(function, pointer, |index, values| {
            let inst = &function.instructions()[index].inst;
            if let Some((access, form)) = inst.memory().zip(inst.address(0))
                && let AddressBase::Scalar(registers) | AddressBase::Resource(Some(registers)) = form.base
                && let Some((Origin::Argument, base)) = values.address(registers)
            {
                let start = base.wrapping_add_signed(form.offset.into());
                let read = start..start.saturating_add(access.bytes.into());
                match is_old {
                    true => found.extend((read.end > OLD_PRINTF).then_some(ArgumentKind::HiddenPrintfBuffer)),
                    false => found.extend(RUNTIME_ARGUMENTS.iter().filter(|it| read.contains(&it.0)).map(|it| it.1)),
                }
            }
        });
    }
    // Unoptimised code passes the pointer through memory, where it is lost to the analysis. But such code also
    // does not inline the device library's functions, so their names tell.
    let calls_hostcall = program.functions().iter().any(|function| function.name().contains("__ockl_hostcall"));
    found.extend(calls_hostcall.then_some(ArgumentKind::HiddenHostcallBuffer));
    let calls_pointer = program.functions().iter().flat_map(|it| it.calls()).any(|call| call.callee.is_none());
    let imports = object.dynamic_symbols()?.into_iter().any(|it| !it.is_defined() && it.name.contains("printf"));
    let allocates = program.functions().iter().any(|function| function.name() == "__printf_alloc");
    found.extend((calls_pointer && imports || allocates).then_some(ArgumentKind::HiddenPrintfBuffer));
    Ok(found)
}

impl Callee {
    /// Fails if `kernel` cannot give what the probe needs. Returns the LDS that the kernel has to gain.
    pub fn check(&self, kernel: &Kernel) -> Result<u32> {
        let refuse = |problem: String| Err(Error::Invalid(format!("the probe {} {problem}", self.name())));
        let [own, other] = [self.wave_size, kernel.isa().wave_size()].map(|size| size.lanes());
        if own != other {
            return refuse(format!("is built for waves of {own} lanes, but the kernel for {other}"));
        }
        if self.stack > LARGEST_STACK {
            return refuse(format!("needs {} bytes of stack, and can have {LARGEST_STACK}", self.stack));
        }
        kernel.check_fits(self.register_counts, || format!("the probe {}", self.name()))?;
        let is_given = |kind: &&ArgumentKind| {
            !self.has_old_layout && kernel.hidden_offset().is_some() && kernel.hidden.iter().any(|it| it.0 == **kind)
        };
        if let Some(kind) = self.runtime_arguments.iter().find(|kind| !is_given(kind)) {
            let what = match kind {
                ArgumentKind::HiddenPrintfBuffer | ArgumentKind::HiddenHostcallBuffer => "a printf buffer",
                _ => "a hidden argument",
            };
            return refuse(format!("needs {what} ({kind}), which the runtime does not give this kernel"));
        }
        let (Lds { size, kernels, uses_table }, has) = (&self.lds, kernel.descriptor.lds_size());
        if *size == 0 || self.is_own && !uses_table && kernels.iter().any(|name| name == kernel.name()) {
            Ok(0)
        } else if size.saturating_add(has) > kernel.isa().chip().max_lds() {
            let most = kernel.isa().chip().max_lds();
            refuse(format!("needs {size} bytes of LDS and the kernel {has}, but a workgroup can have {most}"))
        } else if has > 0 || kernel.uses_lds {
            let used = if has > 0 { format!("{has} bytes") } else { "dynamic LDS".into() };
            refuse(format!("needs {size} bytes of LDS from address 0 on, where the kernel has {used} of its own"))
        } else if *uses_table {
            refuse(format!("finds its {size} bytes of LDS through a table that has no row for this kernel"))
        } else {
            Ok(*size)
        }
    }
}
