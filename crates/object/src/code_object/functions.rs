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
    /// Its instructions. Where the symbol has no size, as in handwritten assembly, they reach past any labels to the
    /// next function or variable, and so can end in padding.
    pub code: &'a [u8],
    /// The index of its section.
    pub section: usize,
    /// Whether a dispatch starts here.
    pub is_kernel: bool,
    /// A kernel's own wave size. Other functions get the one that all kernels share, or else the chip's default.
    pub wave_size: WaveSize,
}

impl Function<'_> {
    /// The addresses of its code.
    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.code.len() as u64)
    }
}

pub(super) fn find_all<'a>(object: &CodeObject<'a>) -> Result<Vec<Function<'a>>> {
    let (symbols, kernels) = (object.symbols()?, object.kept_kernels()?);
    let mut marks: Vec<Mark<'_, 'a>> = symbols.iter().filter_map(|symbol| Mark::of(object, symbol)).collect();
    marks.sort_by_key(|mark| (mark.place, mark.symbol.size == 0, mark.symbol.binding == Binding::LOCAL));
    let mut starts: Vec<Place> = marks.iter().map(|mark| mark.place).collect();
    starts.extend(kernels.iter().map(|kernel| (kernel.section, kernel.entry)));
    starts.sort_unstable();

    let code_at = |place @ (section, address): Place, stated_end: Option<u64>| {
        let section = object.sections().get(section)?;
        let rest = section.data.get(usize::try_from(address.checked_sub(section.address)?).ok()?..)?;
        let next = starts.get(starts.partition_point(|&start| start <= place)).filter(|next| next.0 == place.0);
        let end = stated_end.filter(|&end| end > address).or(next.map(|next| next.1));
        Some(&rest[..end.map_or(u64::MAX, |end| end - address).min(rest.len() as u64) as usize])
    };
    let stated_end = |place: Place| {
        let mark = marks.get(marks.partition_point(|mark| mark.place < place))?;
        (mark.place == place).then(|| place.1.saturating_add(mark.symbol.size))
    };

    let kernel_functions = kernels.iter().filter_map(|kernel| {
        // The symbol of an old kernel covers its header as well.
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
    let device_functions = marks.iter().filter(|mark| mark.symbol.kind == SymbolKind::FUNC).filter_map(|mark| {
        let ((section, address), name) = (mark.place, mark.symbol.name.clone());
        let code = code_at(mark.place, stated_end(mark.place))?;
        Some(Function { name, address, code, section, is_kernel: false, wave_size })
    });
    let mut functions: Vec<_> = kernel_functions.chain(device_functions).collect();
    functions.sort_by_key(|function| (function.section, function.address));
    functions.dedup_by_key(|function| (function.section, function.address));
    Ok(functions)
}

/// A section's index and an address in it.
type Place = (usize, u64);

/// A symbol in a code section that ends whatever comes before it, which a label does not.
struct Mark<'s, 'a> {
    place: Place,
    symbol: &'s Symbol<'a>,
}

impl<'s, 'a> Mark<'s, 'a> {
    fn of(object: &CodeObject<'a>, symbol: &'s Symbol<'a>) -> Option<Self> {
        let SymbolSection::Index(section) = symbol.section else { return None };
        let ends_code = matches!(symbol.kind, SymbolKind::FUNC | SymbolKind::OBJECT | SymbolKind::AMDGPU_HSA_KERNEL);
        (ends_code && object.sections().get(section)?.is_executable())
            .then(|| Self { place: (section, object.elf().address_of(symbol)), symbol })
    }
}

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
