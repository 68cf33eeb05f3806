//! What a probe's code does to the state around it.

use wavetap_isa::{Encoding, Inst, Op, Operand, Reg, RegSet, Regs, Role, Type, WaveSize};
use wavetap_object::elf::FileKind;
use wavetap_object::{ArgumentKind, CodeObject, demangle};

use super::{needs, signature};
use crate::analysis::{Effect, ExecChange, Function, Program};
use crate::kernel::{Implicits, STACK_POINTER, Survey};
use crate::registers::{Extent, set};
use crate::{Error, Kernel, Result};

/// How a call finds its callee.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    /// At this address of the image.
    Direct(u64),
    /// By the pointer that the loader stores at this address.
    Slot(u64),
}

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
    pub extent: Extent,
    /// Whether it may write lanes that were inactive at its call.
    pub whole_wave: bool,
    pub writes_mode: bool,
    pub implicits: Implicits,
    /// Whether its hidden arguments are laid out as before code object version 5.
    pub has_old_layout: bool,
    /// The hidden arguments that it reads and that only a runtime can give.
    pub services: Vec<ArgumentKind>,
    /// The bytes of stack for each lane.
    pub stack: u32,
    /// What a byte of each lane counts in the stack pointer, if it reads that.
    pub stack_scale: Option<u32>,
    pub lds: needs::Lds,
    /// The registers that each parameter takes, if the name tells.
    pub parameters: Option<Vec<u8>>,
    /// How many registers of arguments its code surely reads.
    pub arguments_read: u8,
}

impl Callee {
    /// `caller` is a kernel that will call it.
    pub fn new(object: &CodeObject<'_>, name: &str, caller: Option<&Kernel>) -> Result<Self> {
        if object.elf().header().kind != FileKind::DYN {
            return Err(Error::Invalid(format!("the file of the probe {name} is not linked; compile it without -c")));
        }
        let named = object.functions()?;
        let root = find(&named, name)?.clone();
        let analyse = |size: WaveSize| {
            let mut named = named.clone();
            named.iter_mut().filter(|it| !it.is_kernel).for_each(|it| it.wave_size = size);
            Program::of_functions(object, named, |function| function.address == root.address)
        };
        // Only kernels record their wave size. Any code decodes as wave32, and most shows what it was built for.
        let wave_size = match named.iter().any(|it| it.is_kernel) || !object.chip().supports_wave_size(WaveSize::Wave32)
        {
            true => root.wave_size,
            false => {
                let shown = instructions(&analyse(WaveSize::Wave32)?).filter_map(shown_wave_size).max();
                shown.or(caller.map(|kernel| kernel.isa().wave_size())).unwrap_or(root.wave_size)
            }
        };
        let program = analyse(wave_size)?;
        if let Some((function, defect)) = program.functions().iter().find_map(|it| Some((it, it.defect()?))) {
            return Err(Error::Unsupported(format!("the probe {}: {defect}", demangle(function.name()))));
        }
        let ids: Vec<_> = program.functions().iter().map(Function::id).collect();
        let (survey, inputs) = (Survey::of(&program, &ids), program.inputs(ids[0]).active);
        let implicits = Implicits::read_by(inputs, object.chip());
        let passed: RegSet = implicits.iter().map(|implicit| implicit.registers()).collect();
        let is_flat = object.chip().has_architected_flat_scratch()
            || instructions(&program).any(|inst| inst.encoding() == Encoding::Scratch);
        let scale = if is_flat { 1 } else { wave_size.lanes() };
        let extent = Extent::of(survey.read | survey.written | passed);
        let indexes = instructions(&program).any(|inst| inst.indexes_registers() || inst.op() == Op::SSetGprIdxOn);
        let written = if indexes { survey.written | extent.registers() } else { survey.written };
        Ok(Self {
            symbol: root.name.to_string(),
            entry: Entry::Direct(root.address),
            is_own: false,
            functions: program.functions().iter().map(Function::address).collect(),
            wave_size,
            clobbers: written - set(Regs::EXEC) - set(STACK_POINTER),
            touched: survey.read | written,
            extent,
            whole_wave: program.functions().iter().flat_map(Function::effects).any(writes_inactive_lanes),
            writes_mode: survey.writes_mode,
            implicits,
            has_old_layout: object.version().is_some_and(|version| version < 5),
            services: needs::services(object, &program)?,
            stack: needs::stack(&program, scale),
            stack_scale: inputs.contains(STACK_POINTER).then_some(scale),
            lds: needs::lds(object, &program, &survey, inputs)?,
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

/// What an instruction that was decoded for wave32 tells about the size that it was compiled for.
fn shown_wave_size(inst: &Inst) -> Option<WaveSize> {
    let named = || inst.operands().filter_map(|(role, operand)| Some((role, operand.regs()?)));
    let touched = inst.reads() | inst.writes();
    let is_scalar = matches!(inst.encoding(), Encoding::Sop1 | Encoding::Sop2 | Encoding::Sopc);
    let is_odd_mask =
        |(role, regs): (Role, Regs)| inst.operand_type(role) == Some(Type::Mask) && regs.first.index() % 2 == 1;
    let is_constant_zero = inst.operand(Role::Src0) == Some(Operand::Int(0));
    if touched.contains(Reg::ExecHi) && is_scalar || inst.op() == Op::VMbcntHiU32B32 && !is_constant_zero {
        Some(WaveSize::Wave64)
    } else if is_scalar && touched.contains(Reg::ExecLo) || inst.dual().is_some() || named().any(is_odd_mask) {
        Some(WaveSize::Wave32)
    } else {
        None
    }
}

fn find<'s, 'a>(named: &'s [wavetap_object::Function<'a>], name: &str) -> Result<&'s wavetap_object::Function<'a>> {
    const LISTED: usize = 8;
    let list = |functions: &[&wavetap_object::Function<'_>]| {
        let names: Vec<_> = functions.iter().take(LISTED).map(|it| demangle(&it.name).into_owned()).collect();
        names.join(", ") + if functions.len() > LISTED { " and more" } else { "" }
    };
    let mut found: Vec<_> = named.iter().filter(|it| it.name == name).collect();
    if found.is_empty() {
        found.extend(named.iter().filter(|it| signature::is_named(&demangle(&it.name), name)));
    }
    let devices: Vec<_> = named.iter().filter(|it| !it.is_kernel).collect();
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
