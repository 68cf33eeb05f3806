//! Lays out a kernel's arguments, with the hidden ones.

use wavetap_emu::{Dispatch, PRIVATE_APERTURE, Protection, SHARED_APERTURE};
use wavetap_object::{ArgumentKind, NumberType};
use wavetap_runtime::job::{self, ArgumentValue, BufferContents, MISSING_HOST_SERVICES, Request};

use crate::buffers::Buffers;
use crate::error::Error;
use crate::interface::Interface;

/// Compilers read past the last argument, up to the end of a cache line.
const PADDING: usize = 64;
/// No runtime takes more bytes of arguments. The limit keeps a damaged size from being allocated.
const MAX_SEGMENT_SIZE: usize = 1 << 24;

/// The kernarg segment for a request. It adds any `lds:` arguments to the dispatch's LDS.
pub(crate) fn build(
    kernel: &Interface,
    request: &Request,
    dispatch: &mut Dispatch,
    buffers: &mut Buffers,
) -> Result<Vec<u8>, Error> {
    let offsets = kernel.offsets(&request.arguments)?;
    buffers.map_arrays(&request.arguments)?;

    let mut fields = Vec::new();
    for (index, (argument, offset)) in request.arguments.iter().zip(offsets).enumerate() {
        let check_file = |contents: &BufferContents| match (argument.value(), contents.array) {
            (ArgumentValue::Buffer(_), Some((path, element))) => check_element(kernel, index, element, "save it with")
                .map_err(|problem| job::Error::Array { path: path.into(), problem: format!("it {problem}") }.into()),
            // Nothing tells the types of a struct's members.
            _ => Ok(()),
        };
        let mut bytes = buffers.encode(argument, format_args!("argument {}", index + 1), check_file)?;
        match *argument.value() {
            ArgumentValue::Lds(size) => {
                let align = kernel.parameter(index).and_then(|it| it.pointee_align).unwrap_or(16).max(1);
                let start = dispatch.lds_size.checked_next_multiple_of(align).unwrap_or(u32::MAX);
                (bytes, dispatch.lds_size) = (start.to_le_bytes().to_vec(), start.saturating_add(size));
            }
            ArgumentValue::Array(ref array) => {
                let checked = array.element.map_or(Ok(()), |it| check_element(kernel, index, it, "convert it with"));
                checked.map_err(|problem| kernel.refuse(format!("the array {problem}")))?;
            }
            _ => {}
        }
        fields.push((offset, bytes));
    }
    for parameter in &kernel.hidden {
        let value = match parameter.kind {
            ArgumentKind::HiddenMultigridSyncArg => grid_state(request, buffers)?,
            ArgumentKind::HiddenHostcallBuffer => buffers.hostcall_address(),
            kind => hidden_value(kind, request, dispatch),
        };
        fields.push((parameter.offset, value.to_le_bytes()[..parameter.size.min(8)].to_vec()));
    }

    let size = fields.iter().map(|(offset, bytes)| offset + bytes.len()).fold(kernel.kernarg_size, usize::max);
    if size > MAX_SEGMENT_SIZE {
        return Err(Error::Shape(format!("the kernel claims to take {size} bytes of arguments")));
    }
    let mut segment = vec![0; size.max(1).next_multiple_of(PADDING)];
    for (offset, bytes) in fields {
        segment[offset..][..bytes.len()].copy_from_slice(&bytes);
    }
    Ok(segment)
}

/// Refuses an array whose elements the kernel would misread, such as NumPy's usual `float64` for a `float *`.
fn check_element(kernel: &Interface, index: usize, given: NumberType, remedy: &str) -> Result<(), String> {
    let wanted = kernel.parameter(index).and_then(|parameter| parameter.number);
    let Some(wanted) = wanted.filter(|&wanted| given.is_misread_as(wanted)) else { return Ok(()) };
    let (given, wanted, number) = (given.numpy_name(), wanted.numpy_name(), index + 1);
    Err(format!(
        "holds {given}, but argument {number} points to {wanted}; {remedy} .astype('{wanted}'), or with .view('uint8') \
         to pass the same bytes"
    ))
}

/// What HIP's cooperative groups keep for the only grid: its number, its size, and a barrier's counter.
fn grid_state(request: &Request, buffers: &mut Buffers) -> Result<u64, Error> {
    let product = |sizes: [u32; 3]| sizes.into_iter().fold(1u64, |product, size| product.wrapping_mul(size.into()));
    let (groups, one_grid) = (product(request.grid), 1 << 32);
    let fields = [0, one_grid, 0, groups.wrapping_mul(product(request.block)), 0, groups].map(u64::to_le_bytes);
    buffers.fill("the grid's barrier", fields.as_flattened(), Protection::ReadWrite)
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
        ArgumentKind::HiddenPrintfBuffer | ArgumentKind::HiddenHeapV1 => MISSING_HOST_SERVICES.start,
        _ => 0,
    }
}
