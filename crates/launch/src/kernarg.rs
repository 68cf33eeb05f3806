//! Checks arguments against a kernel's metadata, and lays them out with the hidden ones.

use std::fmt::Write;

use wavetap_emu::{Dispatch, PRIVATE_APERTURE, Protection, SHARED_APERTURE};
use wavetap_object::text::{counted, escape};
use wavetap_object::{ArgumentKind, Field, Kernel, demangle};
use wavetap_runtime::job::{self, Argument, ArgumentValue, BufferContents, MISSING_HOST_SERVICES, Request};

use crate::buffers::Buffers;
use crate::error::Error;
use crate::pointee::pointee_type;

/// What the kernel's metadata says about one of its arguments.
type Parameter<'a> = wavetap_object::Argument<'a>;

/// Compilers read past the last argument, up to the end of a cache line.
const PADDING: usize = 64;
/// No runtime takes more bytes of arguments. The limit keeps a damaged size from being allocated.
const MAX_SEGMENT_SIZE: usize = 1 << 24;

/// The kernarg segment for a request. It adds any `lds:` arguments to the dispatch's LDS.
pub(crate) fn build(
    kernel: &Kernel,
    request: &Request,
    dispatch: &mut Dispatch,
    buffers: &mut Buffers,
) -> Result<Vec<u8>, Error> {
    let parameters = kernel.arguments()?;
    let (hidden, explicit): (Vec<_>, Vec<_>) = parameters.iter().partition(|parameter| parameter.kind.is_hidden());
    let declared = kernel.metadata.kernarg_size.max(kernel.descriptor.get(Field::KernargSize)) as usize;
    // Handwritten kernels often take arguments without describing them.
    let described = !parameters.is_empty() || declared == 0 && kernel.metadata.is_recorded();
    let offsets = if described {
        check(kernel, &explicit, &request.arguments)?
    } else {
        lay_out(kernel, declared, &request.arguments)?
    };

    let mut fields = Vec::new();
    for (number, (argument, offset)) in request.arguments.iter().zip(offsets).enumerate() {
        let check_type = |contents: &BufferContents| match argument.value() {
            ArgumentValue::Buffer(_) => check_array_type(kernel, &explicit, number, contents),
            // Nothing tells the types of a struct's members.
            _ => Ok(()),
        };
        let mut bytes = buffers.encode(argument, &format!("argument {}", number + 1), check_type)?;
        if let ArgumentValue::Lds(size) = *argument.value() {
            let align = explicit.get(number).and_then(|parameter| parameter.pointee_align).unwrap_or(16).max(1);
            let start = dispatch.lds_size.checked_next_multiple_of(align).unwrap_or(u32::MAX);
            (bytes, dispatch.lds_size) = (start.to_le_bytes().to_vec(), start.saturating_add(size));
        }
        fields.push((offset, bytes));
    }
    for parameter in hidden {
        let value = match parameter.kind {
            ArgumentKind::HiddenMultigridSyncArg => grid_state(request, buffers)?,
            kind => hidden_value(kind, request, dispatch),
        };
        fields.push((parameter.offset as usize, value.to_le_bytes()[..(parameter.size as usize).min(8)].to_vec()));
    }

    let size = fields.iter().map(|(offset, bytes)| offset + bytes.len()).fold(declared, usize::max);
    if size > MAX_SEGMENT_SIZE {
        return Err(Error::Shape(format!("the kernel claims to take {size} bytes of arguments")));
    }
    let mut segment = vec![0; size.max(1).next_multiple_of(PADDING)];
    for (offset, bytes) in fields {
        segment[offset..][..bytes.len()].copy_from_slice(&bytes);
    }
    Ok(segment)
}

/// What HIP's cooperative groups keep for the only grid: its number, its size, and a barrier's counter.
fn grid_state(request: &Request, buffers: &mut Buffers) -> Result<u64, Error> {
    let product = |sizes: [u32; 3]| sizes.into_iter().fold(1u64, |product, size| product.wrapping_mul(size.into()));
    let (groups, one_grid) = (product(request.grid), 1 << 32);
    let fields = [0, one_grid, 0, groups.wrapping_mul(product(request.block)), 0, groups].map(u64::to_le_bytes);
    let bytes = fields.as_flattened();
    buffers.allocate("the grid's barrier".into(), bytes.len() as u64, bytes, Protection::ReadWrite)
}

fn hidden_value(kind: ArgumentKind, request: &Request, dispatch: &Dispatch) -> u64 {
    match kind {
        ArgumentKind::HiddenBlockCountX => request.grid[0].into(),
        ArgumentKind::HiddenBlockCountY => request.grid[1].into(),
        ArgumentKind::HiddenBlockCountZ => request.grid[2].into(),
        ArgumentKind::HiddenGroupSizeX => request.block[0].into(),
        ArgumentKind::HiddenGroupSizeY => request.block[1].into(),
        ArgumentKind::HiddenGroupSizeZ => request.block[2].into(),
        ArgumentKind::HiddenGridDims => dispatch.dimensions().into(),
        ArgumentKind::HiddenDynamicLdsSize => request.lds.into(),
        ArgumentKind::HiddenPrivateBase => PRIVATE_APERTURE >> 32,
        ArgumentKind::HiddenSharedBase => SHARED_APERTURE >> 32,
        ArgumentKind::HiddenQueuePtr => dispatch.queue,
        ArgumentKind::HiddenHostcallBuffer | ArgumentKind::HiddenPrintfBuffer | ArgumentKind::HiddenHeapV1 => {
            MISSING_HOST_SERVICES.start
        }
        _ => 0,
    }
}

/// The offset of each argument. Fails unless each has the kind and the size of its parameter.
fn check(kernel: &Kernel, parameters: &[&Parameter], arguments: &[Argument]) -> Result<Vec<usize>, Error> {
    let refuse = |problem| Err(Error::Arguments { problem, signature: signature(kernel, parameters) });
    let takes = |kinds: &[ArgumentKind]| parameters.iter().find(|parameter| kinds.contains(&parameter.kind));
    if let Some(parameter) =
        takes(&[ArgumentKind::Image, ArgumentKind::Sampler, ArgumentKind::Pipe, ArgumentKind::Queue])
    {
        return Err(Error::Unsupported(format!("a kernel that takes an OpenCL {}", parameter.kind)));
    }
    if arguments.len() != parameters.len() {
        return refuse(format!("expected {}, got {}", counted(parameters.len(), "argument"), arguments.len()));
    }
    for (number, (argument, parameter)) in (1..).zip(arguments.iter().zip(parameters)) {
        let size = argument.size();
        let right_kind = match (argument.value(), parameter.kind) {
            // The compiler passes a struct that holds only a pointer as that pointer.
            (ArgumentValue::Bytes(_) | ArgumentValue::Struct(_), _) => true,
            (ArgumentValue::Null | ArgumentValue::Buffer(_), kind) => kind == ArgumentKind::GlobalBuffer,
            (ArgumentValue::Lds(_), kind) => kind == ArgumentKind::DynamicSharedPointer,
            (ArgumentValue::Scalar(_), kind) => {
                !matches!(kind, ArgumentKind::GlobalBuffer | ArgumentKind::DynamicSharedPointer)
            }
        };
        if !right_kind {
            return refuse(format!("argument {number} is {argument}, but must be {}", expectation(parameter)));
        } else if size != parameter.size as usize {
            let (has, wanted) = (counted(size, "byte"), expectation(parameter));
            return refuse(format!("argument {number} is {argument}, which has {has}, but must be {wanted}"));
        }
    }
    Ok(parameters.iter().map(|parameter| parameter.offset as usize).collect())
}

/// Refuses an array whose elements the kernel would misread, such as NumPy's usual `float64` for a `float *`.
fn check_array_type(
    kernel: &Kernel,
    parameters: &[&Parameter],
    index: usize,
    contents: &BufferContents,
) -> Result<(), Error> {
    match contents.array.and_then(|array| Some((array, pointee_type(kernel, parameters, index)?))) {
        Some(((path, given), wanted)) if given.is_misread_as(wanted) => {
            let (given, wanted, number) = (given.numpy_name(), wanted.numpy_name(), index + 1);
            let problem = format!(
                "it holds {given}, but argument {number} points to {wanted}; save it with .astype('{wanted}'), or with \
                 .view('uint8') to pass the same bytes"
            );
            Err(job::Error::Array { path: path.into(), problem }.into())
        }
        _ => Ok(()),
    }
}

/// The offsets that a C struct would give, for a kernel whose metadata lists no arguments. `declared` is the size that
/// it states for all of them, or 0.
fn lay_out(kernel: &Kernel, declared: usize, arguments: &[Argument]) -> Result<Vec<usize>, Error> {
    let (offsets, end) = Argument::lay_out(arguments);
    if declared > 0 && (end > declared || arguments.is_empty()) {
        let name = demangle(&kernel.name);
        let signature = format!("{} takes {declared} bytes, which its metadata does not describe", escape(&name));
        return Err(Error::Arguments { problem: format!("the arguments have {}", counted(end, "byte")), signature });
    }
    Ok(offsets)
}

fn expectation(parameter: &Parameter) -> String {
    match parameter.kind {
        ArgumentKind::GlobalBuffer => "a buffer (in:, out:, io: or null)".into(),
        ArgumentKind::DynamicSharedPointer => "an LDS pointer (lds:BYTES)".into(),
        _ => format!("a value of {}", counted(parameter.size as usize, "byte")),
    }
}

fn signature(kernel: &Kernel, parameters: &[&Parameter]) -> String {
    let name = demangle(&kernel.name);
    let mut text = format!("{} takes{}", escape(&name), if parameters.is_empty() { " none" } else { ":" });
    for (number, parameter) in (1..).zip(parameters) {
        let source: Vec<_> = [&parameter.type_name, &parameter.name].into_iter().flatten().map(|it| &**it).collect();
        let separator = if source.is_empty() { "" } else { ": " };
        _ = write!(text, "\n{number:>4}  {}{separator}{}", escape(&source.join(" ")), expectation(parameter));
    }
    text
}
