//! What a kernel takes, and whether a request fits it. This is read from the metadata once, for any number of launches.

use std::fmt::Write;

use wavetap_emu::Quirks;
use wavetap_object::text::{counted, escape};
use wavetap_object::{ArgumentKind, Field, Kernel, KernelDescriptor, NumberType, demangle};
use wavetap_runtime::job::{Argument, ArgumentValue, Request};
use wavetap_runtime::modules::Modules;

use crate::error::Error;
use crate::source_types::number_type;

/// No GPU has larger workgroups.
const MAX_WORK_ITEMS: u32 = 1024;

pub(crate) struct Interface {
    pub(crate) descriptor: KernelDescriptor,
    /// The address of the descriptor in the GPU's memory.
    pub(crate) kernel_object: u64,
    pub(crate) has_dynamic_stack: bool,
    pub(crate) quirks: Quirks,
    /// The parameters that the caller gives. `None` for a handwritten kernel that takes some without describing them.
    explicit: Option<Vec<Parameter>>,
    /// Those that the runtime fills in.
    pub(crate) hidden: Vec<Parameter>,
    /// The bytes that the kernel states for all its arguments, or 0.
    pub(crate) kernarg_size: usize,
    max_work_items: u32,
    required_block: Option<[u32; 3]>,
    demangled: String,
}

pub(crate) struct Parameter {
    pub(crate) kind: ArgumentKind,
    pub(crate) offset: usize,
    pub(crate) size: usize,
    /// For an LDS pointer, the alignment of what it points to.
    pub(crate) pointee_align: Option<u32>,
    /// The type of number that it is or points to, if that is known.
    pub(crate) number: Option<NumberType>,
    /// Its type and its name in the source, as far as they are recorded.
    source: String,
}

impl Interface {
    /// `base` is where the kernel's object is loaded, among the `modules`.
    pub(crate) fn of(kernel: &Kernel, base: u64, modules: &Modules) -> Result<Self, Error> {
        let (all, metadata) = (kernel.arguments()?, &kernel.metadata);
        let (hidden, explicit): (Vec<_>, Vec<_>) = all.iter().partition(|parameter| parameter.kind.is_hidden());
        let opencl_objects = [ArgumentKind::Image, ArgumentKind::Sampler, ArgumentKind::Pipe, ArgumentKind::Queue];
        if let Some(parameter) = explicit.iter().find(|parameter| opencl_objects.contains(&parameter.kind)) {
            return Err(Error::Unsupported(format!("a kernel that takes an OpenCL {}", parameter.kind)));
        }
        let parameter = |it: &wavetap_object::Argument, number| Parameter {
            kind: it.kind,
            offset: it.offset as usize,
            size: it.size as usize,
            pointee_align: it.pointee_align,
            number,
            source: [&it.type_name, &it.name].into_iter().flatten().map(|it| &**it).collect::<Vec<_>>().join(" "),
        };
        let kernarg_size = metadata.kernarg_size.max(kernel.descriptor.get(Field::KernargSize)) as usize;
        let is_described = !all.is_empty() || kernarg_size == 0 && metadata.is_recorded();
        let demangled = demangle(&kernel.name).into_owned();
        let typed = |index| parameter(explicit[index], number_type(&demangled, &explicit, index));
        Ok(Self {
            descriptor: kernel.descriptor,
            kernel_object: base + kernel.descriptor_address,
            has_dynamic_stack: kernel.uses_dynamic_stack(),
            quirks: modules.quirks_of(base + kernel.descriptor_address),
            explicit: is_described.then(|| (0..explicit.len()).map(typed).collect()),
            hidden: hidden.into_iter().map(|it| parameter(it, None)).collect(),
            kernarg_size,
            max_work_items: metadata.max_flat_workgroup_size.filter(|&limit| limit > 0).unwrap_or(MAX_WORK_ITEMS),
            required_block: metadata.required_workgroup_size.filter(|required| !required.contains(&0)),
            demangled,
        })
    }

    /// The explicit parameter with this index, if the kernel describes it.
    pub(crate) fn parameter(&self, index: usize) -> Option<&Parameter> {
        self.explicit.as_ref()?.get(index)
    }

    /// The size of the grid in work-items, and that of a workgroup. Fails if the kernel was not compiled for them.
    pub(crate) fn shape(&self, Request { grid, block, .. }: &Request) -> Result<([u32; 3], [u16; 3]), Error> {
        let refuse = |message| Err(Error::Shape(message));
        let spelled = |sizes: [u32; 3]| sizes.map(|size| size.to_string()).join(",");
        let items = block.iter().fold(1u64, |items, &size| items.saturating_mul(size.into()));
        let limit = self.max_work_items.min(MAX_WORK_ITEMS);
        if items == 0 || grid.contains(&0) {
            return refuse("every dimension of the grid and of the block must be at least 1".into());
        } else if let Some(required) = self.required_block.filter(|required| required != block) {
            return refuse(format!("the kernel requires a block of {}, not {}", spelled(required), spelled(*block)));
        } else if items > limit.into() {
            return refuse(format!("the kernel takes at most {limit} work-items in a block, not {items}"));
        }
        match std::array::from_fn(|axis| grid[axis].checked_mul(block[axis])) {
            [Some(x), Some(y), Some(z)] => Ok(([x, y, z], block.map(|size| size as u16))),
            _ => refuse("a dimension of the grid cannot have 2^32 work-items or more".into()),
        }
    }

    /// The offset of each argument. Fails unless each has the kind and the size of its parameter.
    pub(crate) fn offsets(&self, arguments: &[Argument]) -> Result<Vec<usize>, Error> {
        let Some(parameters) = &self.explicit else {
            // They get the offsets that the members of a C struct would have.
            let (offsets, end) = Argument::lay_out(arguments);
            let fits = self.kernarg_size == 0 || end <= self.kernarg_size && !arguments.is_empty();
            return fits.then_some(offsets).ok_or_else(|| self.refuse(format!("the arguments have {}", bytes(end))));
        };
        if arguments.len() != parameters.len() {
            let expected = counted(parameters.len(), "argument");
            return Err(self.refuse(format!("expected {expected}, got {}", arguments.len())));
        }
        for (number, (argument, parameter)) in (1..).zip(arguments.iter().zip(parameters)) {
            let has = match argument.size() {
                _ if !parameter.takes(argument.value()) => String::new(),
                size if size != parameter.size => format!(" which has {},", bytes(size)),
                _ if parameter.misreads(argument) => String::new(),
                _ => continue,
            };
            let wanted = match parameter.number.filter(|_| has.is_empty() && parameter.misreads(argument)) {
                Some(number) => number.numpy_name(),
                None => parameter.expectation(),
            };
            return Err(self.refuse(format!("argument {number} is {argument},{has} but must be {wanted}")));
        }
        Ok(parameters.iter().map(|parameter| parameter.offset).collect())
    }

    /// An error about the arguments, which goes on to show what the kernel takes.
    pub(crate) fn refuse(&self, problem: String) -> Error {
        let name = escape(&self.demangled);
        let Some(parameters) = &self.explicit else {
            let signature = format!("{name} takes {} bytes, which its metadata does not describe", self.kernarg_size);
            return Error::Arguments { problem, signature };
        };
        let mut signature = format!("{name} takes{}", if parameters.is_empty() { " none" } else { ":" });
        for (number, parameter) in (1..).zip(parameters) {
            let separator = if parameter.source.is_empty() { "" } else { ": " };
            _ = write!(signature, "\n{number:>4}  {}{separator}{}", escape(&parameter.source), parameter.expectation());
        }
        Error::Arguments { problem, signature }
    }
}

impl Parameter {
    fn takes(&self, value: &ArgumentValue) -> bool {
        match value {
            // The compiler passes a struct that holds only a pointer as that pointer.
            ArgumentValue::Bytes(_) | ArgumentValue::Struct(_) => true,
            ArgumentValue::Null | ArgumentValue::Buffer(_) | ArgumentValue::Array(_) => {
                self.kind == ArgumentKind::GlobalBuffer
            }
            ArgumentValue::Lds(_) => self.kind == ArgumentKind::DynamicSharedPointer,
            ArgumentValue::Scalar(_) => {
                !matches!(self.kind, ArgumentKind::GlobalBuffer | ArgumentKind::DynamicSharedPointer)
            }
        }
    }

    /// Whether a number whose type is meant is an integer in place of a float, or the other way round.
    fn misreads(&self, argument: &Argument) -> bool {
        let types = argument.number.zip(self.number).filter(|_| self.kind == ArgumentKind::ByValue);
        types.is_some_and(|(given, wanted)| given.size == wanted.size && given.is_float() != wanted.is_float())
    }

    fn expectation(&self) -> String {
        match self.kind {
            ArgumentKind::GlobalBuffer => "a buffer (in:, out:, io: or null)".into(),
            ArgumentKind::DynamicSharedPointer => "an LDS pointer (lds:BYTES)".into(),
            _ => format!("a value of {}", bytes(self.size)),
        }
    }
}

fn bytes(count: usize) -> String {
    counted(count, "byte")
}
