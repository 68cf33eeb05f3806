//! Names for the addresses of the code that this process has loaded.

use std::cell::OnceCell;
use std::process;
use std::sync::Arc;

use wavetap_emu::predates_alu_waits;
use wavetap_object::{CodeObject, LoadedObject, Process, Provenance, demangle};

use crate::images::{Bytes, Image};

/// A runtime that loads no tools gives the hooks no chance to keep an object, so then its URI must do.
fn bytes_of(loaded: &LoadedObject) -> Option<Bytes> {
    Image::at(loaded.load_address).and_then(|image| image.bytes()).or_else(|| {
        let input = Process::new(process::id()).open_loaded(&loaded.uri, loaded.load_address).ok()?;
        Some(Arc::new(input.bytes().to_vec()))
    })
}

/// The code objects of this process. The kernels with which ROCr copies memory are in none.
pub(super) struct Code(Vec<(LoadedObject, OnceCell<Option<Bytes>>)>);

impl Code {
    pub(super) fn loaded() -> Self {
        let objects = Process::new(process::id()).code_objects().ok().flatten().unwrap_or_default();
        Self(objects.into_iter().map(|object| (object, OnceCell::new())).collect())
    }

    /// Gives `look` the object that may hold `address`, and that address within it.
    fn at<T>(&self, address: u64, look: impl FnOnce(&CodeObject, u64) -> Option<T>) -> Option<T> {
        let below = self.0.iter().filter(|(loaded, _)| loaded.load_address <= address);
        let (loaded, image) = below.max_by_key(|(loaded, _)| loaded.load_address)?;
        let image = image.get_or_init(|| bytes_of(loaded)).as_deref()?;
        look(&CodeObject::parse(image.as_ref()).ok()?, address - loaded.load_address)
    }

    pub(super) fn kernel(&self, descriptor: u64) -> String {
        let name = self.at(descriptor, |object, address| {
            let kernel = object.kernels().ok()?.into_iter().find(|kernel| kernel.descriptor_address == address)?;
            Some(format!("kernel {}", demangle(&kernel.name)))
        });
        name.unwrap_or_else(|| format!("the kernel at {descriptor:#x}"))
    }

    /// Whether a kernel is from an old compiler, or is one of ROCr's own, which a user cannot mend either.
    pub(super) fn predates_alu_waits(&self, descriptor: u64) -> bool {
        self.at(descriptor, |object, address| object.bytes_at(address).map(|_| predates_alu_waits(object)))
            .unwrap_or(true)
    }

    /// The function that holds `address`, after those that were inlined there, each with its source line.
    pub(super) fn frames(&self, address: u64) -> Vec<String> {
        self.at(address, frames).unwrap_or_else(|| vec![format!("{address:#x}")])
    }
}

/// The function and the offset in it. For rewritten code, those of the original follow.
fn symbol(object: &CodeObject, address: u64) -> Option<String> {
    let functions = object.functions().ok()?;
    let place = |address| {
        let function = functions.iter().find(|function| function.range().contains(&address))?;
        let name = [".original", ".wavetap"].iter().find_map(|suffix| function.name.strip_suffix(suffix));
        Some((demangle(name.unwrap_or(&function.name)), address - function.address))
    };
    let (name, offset) = place(address)?;
    let original = object.provenance(address).ok().flatten().and_then(|provenance| {
        let (old_name, old_offset) = place(provenance.address())?;
        let relation =
            if matches!(provenance, Provenance::Copied(_)) { "originally" } else { "inserted at the original" };
        Some(format!(", {relation} {}+{old_offset:#x}", if old_name == name { "" } else { &old_name }))
    });
    Some(format!("{name}+{offset:#x}{}", original.unwrap_or_default()))
}

fn frames(object: &CodeObject, address: u64) -> Option<Vec<String>> {
    let symbol = symbol(object, address)?;
    let mut frames = object.debug_info().and_then(|info| info.frames(address)).unwrap_or_default();
    let outermost = frames.pop().and_then(|frame| frame.location);
    let line = |name: &str, location: Option<_>| location.map_or(name.to_owned(), |it| format!("{it} in {name}"));
    let inlined = frames.into_iter().map(|frame| line(&demangle(&frame.function.unwrap_or_default()), frame.location));
    Some(inlined.chain([line(&symbol, outermost)]).collect())
}
