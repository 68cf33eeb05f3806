//! Where each function starts and ends.

use std::borrow::Cow;
use std::ops::Range;

use wavetap_isa::WaveSize;

use super::{CodeObject, OsAbi};
use crate::elf::{Binding, Symbol, SymbolKind, SymbolSection};
use crate::{Kernel, Result, Value};

/// The code of a kernel or device function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Function<'a> {
    /// Its mangled name. For a kernel this is [`Kernel::name`].
    pub name: Cow<'a, str>,
    /// The address of its first instruction.
    pub address: u64,
    /// Its instructions. If the symbol has no size, as in handwritten assembly, the code extends past any labels to the
    /// next function or variable, so it can end in padding.
    pub code: &'a [u8],
    /// The index of its section.
    pub section: usize,
    /// Whether a dispatch starts here.
    pub is_kernel: bool,
    /// The wave size. A kernel's comes from its descriptor. A device function has no descriptor, so it gets the size
    /// that all kernels of the object share, or else the chip's default.
    pub wave_size: WaveSize,
}

impl Function<'_> {
    /// The addresses of its code.
    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.code.len() as u64)
    }
}

pub(super) fn find_all<'a>(object: &CodeObject<'a>) -> Result<Vec<Function<'a>>> {
    let (symbols, kernels) = (object.symbols()?, object.cached_kernels()?);
    let mut boundaries: Vec<Boundary<'_, 'a>> =
        symbols.iter().filter_map(|symbol| Boundary::of(object, symbol)).collect();
    boundaries.sort_by_key(|boundary| {
        (boundary.position, boundary.symbol.size == 0, boundary.symbol.binding == Binding::LOCAL)
    });
    let mut starts: Vec<SectionAddress> = boundaries.iter().map(|boundary| boundary.position).collect();
    starts.extend(kernels.iter().map(|kernel| (kernel.section, kernel.entry)));
    starts.sort_unstable();

    let code_at = |position @ (section, address): SectionAddress, stated_end: Option<u64>| {
        let section = object.sections().get(section)?;
        let rest = section.data.get(usize::try_from(address.checked_sub(section.address)?).ok()?..)?;
        let next = starts.get(starts.partition_point(|&start| start <= position)).filter(|next| next.0 == position.0);
        let end = stated_end.filter(|&end| end > address).or(next.map(|next| next.1));
        Some(&rest[..end.map_or(u64::MAX, |end| end - address).min(rest.len() as u64) as usize])
    };
    let stated_end = |position: SectionAddress| {
        let boundary = boundaries.get(boundaries.partition_point(|boundary| boundary.position < position))?;
        (boundary.position == position).then(|| position.1.saturating_add(boundary.symbol.size))
    };

    let kernel_functions = kernels.iter().filter_map(|kernel| {
        // The symbol of a kernel with a legacy header starts at that header, not at the code.
        let start = if kernel.legacy_header.is_some() { kernel.descriptor_address } else { kernel.entry };
        Some(Function {
            name: kernel.name.clone(),
            address: kernel.entry,
            code: code_at((kernel.section, kernel.entry), stated_end((kernel.section, start)))?,
            section: kernel.section,
            is_kernel: true,
            wave_size: kernel.descriptor.wave_size(),
        })
    });
    let wave_size = shared_wave_size(object, kernels).unwrap_or(object.chip().default_wave_size());
    let device_functions =
        boundaries.iter().filter(|boundary| boundary.symbol.kind == SymbolKind::FUNC).filter_map(|boundary| {
            let ((section, address), name) = (boundary.position, boundary.symbol.name.clone());
            let code = code_at(boundary.position, stated_end(boundary.position))?;
            Some(Function { name, address, code, section, is_kernel: false, wave_size })
        });
    let mut functions: Vec<_> = kernel_functions.chain(device_functions).collect();
    functions.sort_by_key(|function| (function.section, function.address));
    functions.dedup_by_key(|function| (function.section, function.address));
    Ok(functions)
}

/// A section's index and an address in it.
type SectionAddress = (usize, u64);

/// A symbol in a code section that ends the function before it: a function, a variable or a kernel. A label is not one.
struct Boundary<'s, 'a> {
    position: SectionAddress,
    symbol: &'s Symbol<'a>,
}

impl<'s, 'a> Boundary<'s, 'a> {
    fn of(object: &CodeObject<'a>, symbol: &'s Symbol<'a>) -> Option<Self> {
        let SymbolSection::Index(section) = symbol.section else { return None };
        let ends_code = matches!(symbol.kind, SymbolKind::FUNC | SymbolKind::OBJECT | SymbolKind::AMDGPU_HSA_KERNEL);
        (ends_code && object.sections().get(section)?.is_executable())
            .then(|| Self { position: (section, object.elf().address_of(symbol)), symbol })
    }
}

/// The wave size of the object's kernels and graphics shaders, if they all have the same.
fn shared_wave_size(object: &CodeObject<'_>, kernels: &[Kernel<'_>]) -> Option<WaveSize> {
    let mut sizes: Vec<_> = kernels.iter().map(|kernel| kernel.descriptor.wave_size()).collect();
    if object.os_abi() == OsAbi::Pal {
        let metadata = object.metadata().ok()??;
        let pipelines = metadata.get("amdpal.pipelines")?.as_array()?;
        let stages = pipelines.iter().filter_map(|it| it.get(".hardware_stages")?.as_map()).flatten();
        let lanes = stages.filter_map(|(_, stage)| stage.get(".wavefront_size").and_then(Value::as_u32));
        sizes.extend(lanes.filter_map(WaveSize::from_lanes));
    }
    sizes.dedup();
    if let [size] = sizes[..] { Some(size) } else { None }
}
