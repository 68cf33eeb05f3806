//! Analyses a probe's code for what it overwrites and requires, and links it to the rewritten object.

mod link;
mod requirements;
mod shared_variables;
mod signature;

use wavetap_analysis::convention::STACK_POINTER;
use wavetap_analysis::{Effect, ExecChange, Function, Program};
use wavetap_isa::{Encoding, Inst, Op, Operand, Reg, RegSet, Regs, Role, Type, WaveSize};
use wavetap_object::elf::FileKind;
use wavetap_object::{ArgumentKind, CodeObject, demangle};

use crate::error::{Error, Result};
use crate::kernel::{ImplicitArguments, Kernel};
use crate::registers::{RegisterCounts, set};

pub use link::Link;
pub(crate) use link::{Linker, is_compatible};
pub(crate) use requirements::OLD_LAYOUT_OFFSET;
pub(crate) use signature::ARGUMENT_REGISTERS;

/// A function that the kernels of one [`Rewriter`](crate::Rewriter) can call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe(pub(crate) usize);

/// How a call finds its callee.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    /// At this address of the image.
    Direct(u64),
    /// By the pointer that the loader stores at this address.
    Slot(u64),
}

/// What the rewriter knows about a probe.
#[derive(Clone, Debug)]
pub(crate) struct Callee {
    /// Its mangled name.
    pub symbol: String,
    pub entry: Entry,
    /// Whether it is a function of the object that is being rewritten.
    pub is_own: bool,
    /// Its address in its own object, followed by those of all that it can call.
    pub functions: Vec<u64>,
    pub wave_size: WaveSize,
    /// What it may change. It is trusted to restore only EXEC and the stack pointer, since compilers drop the rest of
    /// the convention where they see all callers.
    pub clobbers: RegSet,
    /// All that it reads or writes.
    pub touched: RegSet,
    pub register_counts: RegisterCounts,
    /// Whether it may write lanes that were inactive at its call.
    pub whole_wave: bool,
    pub writes_mode: bool,
    pub implicit_arguments: ImplicitArguments,
    /// Whether its hidden arguments are laid out as before code object version 5.
    pub has_old_layout: bool,
    /// The hidden arguments that it reads and that only a runtime can give.
    pub runtime_arguments: Vec<ArgumentKind>,
    /// The bytes of stack for each lane.
    pub stack: u32,
    /// If it reads the stack pointer, by how much that grows for one byte in each lane.
    pub stack_scale: Option<u32>,
    pub lds: requirements::Lds,
    /// The registers that each parameter takes, if its mangled name tells.
    pub parameters: Option<Vec<u8>>,
    /// How many argument registers its code is certain to read.
    pub arguments_read: u8,
}

impl Callee {
    /// `caller` is a kernel that will call it.
    pub fn new(object: &CodeObject<'_>, name: &str, caller: Option<&Kernel>) -> Result<Self> {
        if object.elf().header().kind != FileKind::DYN {
            return Err(Error::Invalid(format!("the file of the probe {name} is not linked; compile it without -c")));
        }
        let symbols = object.functions()?;
        let root = find(&symbols, name)?.clone();
        let analyse = |size: WaveSize| {
            let mut symbols = symbols.clone();
            symbols.iter_mut().filter(|it| !it.is_kernel).for_each(|it| it.wave_size = size);
            Program::with_symbols(object, &symbols, |function| function.address == root.address)
        };
        // A file records the wave size only for kernels. Without one, decode the probe as wave32, which works for any
        // code, and look for instructions that reveal the size.
        let wave_size =
            match symbols.iter().any(|it| it.is_kernel) || !object.chip().supports_wave_size(WaveSize::Wave32) {
                true => root.wave_size,
                false => {
                    let evident = instructions(&analyse(WaveSize::Wave32)?).filter_map(evident_wave_size).max();
                    evident.or(caller.map(|kernel| kernel.isa().wave_size())).unwrap_or(root.wave_size)
                }
            };
        let program = analyse(wave_size)?;
        if let Some((function, defect)) = program.functions().iter().find_map(|it| Some((it, it.defect()?))) {
            return Err(Error::Unsupported(format!("the probe {}: {defect}", demangle(function.name()))));
        }
        let ids: Vec<_> = program.functions().iter().map(Function::id).collect();
        let (summary, inputs) = (program.summary(&ids), program.inputs(ids[0]).active);
        let implicit_arguments = ImplicitArguments::read_by(inputs, object.chip());
        let passed: RegSet = implicit_arguments.iter().map(|implicit| implicit.registers()).collect();
        let is_flat = object.chip().has_architected_flat_scratch()
            || instructions(&program).any(|inst| inst.encoding() == Encoding::Scratch);
        let scale = if is_flat { 1 } else { wave_size.lanes() };
        let register_counts = RegisterCounts::of(summary.reads | summary.writes | passed);
        let written = if summary.is_indexed { summary.writes | register_counts.registers() } else { summary.writes };
        Ok(Self {
            symbol: root.name.to_string(),
            entry: Entry::Direct(root.address),
            is_own: false,
            functions: program.functions().iter().map(Function::address).collect(),
            wave_size,
            clobbers: written - set(Regs::EXEC) - set(STACK_POINTER),
            touched: summary.reads | written,
            register_counts,
            whole_wave: program.functions().iter().flat_map(|it| it.effects()).any(writes_inactive_lanes),
            writes_mode: summary.writes_mode,
            implicit_arguments,
            has_old_layout: object.version().is_some_and(|version| version < 5),
            runtime_arguments: requirements::runtime_arguments(object, &program)?,
            stack: requirements::stack(&program, scale),
            stack_scale: inputs.contains(STACK_POINTER).then_some(scale),
            lds: requirements::lds(object, &program, summary.uses_lds, inputs)?,
            parameters: signature::parameters(&demangle(&root.name)),
            arguments_read: signature::registers_read(&program.functions()[0]),
        })
    }

    /// Its name for messages.
    pub fn name(&self) -> String {
        demangle(&self.symbol).into_owned()
    }
}

fn instructions(program: &Program) -> impl Iterator<Item = &Inst> {
    program.functions().iter().flat_map(Function::instructions).map(|instruction| &instruction.inst)
}

/// Changing EXEC counts, since only the convention says that the function enables no more lanes than it was given.
fn writes_inactive_lanes(effect: &Effect) -> bool {
    effect.exec != ExecChange::None || effect.writes_inactive_lanes()
}

/// The wave size that an instruction must have been compiled for, if it shows one. It was decoded for wave32.
fn evident_wave_size(inst: &Inst) -> Option<WaveSize> {
    let operands = || inst.operands().filter_map(|(role, operand)| Some((role, operand.regs()?)));
    let touched = inst.reads() | inst.writes();
    let is_scalar = matches!(inst.encoding(), Encoding::Sop1 | Encoding::Sop2 | Encoding::Sopc);
    let is_odd_mask =
        |(role, regs): (Role, Regs)| inst.operand_type(role) == Some(Type::Mask) && regs.first.index() % 2 == 1;
    let is_constant_zero = inst.operand(Role::Src0) == Some(Operand::Int(0));
    if touched.contains(Reg::ExecHi) && is_scalar || inst.op() == Op::VMbcntHiU32B32 && !is_constant_zero {
        Some(WaveSize::Wave64)
    } else if is_scalar && touched.contains(Reg::ExecLo) || inst.dual().is_some() || operands().any(is_odd_mask) {
        Some(WaveSize::Wave32)
    } else {
        None
    }
}

/// The device function that a user means by `name`.
fn find<'s, 'a>(symbols: &'s [wavetap_object::Function<'a>], name: &str) -> Result<&'s wavetap_object::Function<'a>> {
    const LISTED: usize = 8;
    let list = |functions: &[&wavetap_object::Function<'_>]| {
        let names: Vec<_> = functions.iter().take(LISTED).map(|it| demangle(&it.name).into_owned()).collect();
        names.join(", ") + if functions.len() > LISTED { " and more" } else { "" }
    };
    let mut found: Vec<_> = symbols.iter().filter(|it| it.name == name).collect();
    if found.is_empty() {
        found.extend(symbols.iter().filter(|it| signature::is_named(&demangle(&it.name), name)));
    }
    let devices: Vec<_> = symbols.iter().filter(|it| !it.is_kernel).collect();
    Err(Error::Invalid(match found[..] {
        [function] if !function.is_kernel => return Ok(function),
        [_] => format!("{name} is a kernel, and a probe must be a device function"),
        [] => format!(
            "no device function is named {name}; the file has {} (HIP drops those that are not `__attribute__((used))`)",
            if devices.is_empty() { "none".into() } else { list(&devices) }
        ),
        _ => format!("several functions are named {name}: {}", list(&found)),
    }))
}
