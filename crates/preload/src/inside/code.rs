//! Names for the addresses of the code that this process has loaded.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::process;
use std::sync::{Mutex, PoisonError};

use wavetap_emu::predates_alu_waits;
use wavetap_object::elf::Elf;
use wavetap_object::{CodeObject, Input, LoadedObject, Process, Provenance, demangle};

/// Copies of the objects that were loaded from buffers. One that is loaded again costs nothing more.
static IMAGES: Mutex<BTreeSet<&'static [u8]>> = Mutex::new(BTreeSet::new());

pub(crate) fn keep_image(bytes: &[u8]) {
    let mut images = IMAGES.lock().unwrap_or_else(PoisonError::into_inner);
    if !images.contains(bytes) {
        images.insert(bytes.to_vec().leak());
    }
}

enum Image {
    Kept(&'static [u8]),
    Opened(Input),
}

impl Image {
    /// By now, the place that the loader names can hold nothing, or another object.
    fn find(loaded: &LoadedObject) -> Option<Self> {
        let is_loaded = |bytes| {
            let has_loaded =
                Elf::parse(bytes).and_then(|elf| Process::new(process::id()).has_loaded(&elf, loaded.load_address));
            has_loaded.unwrap_or(false)
        };
        let kept =
            IMAGES.lock().unwrap_or_else(PoisonError::into_inner).iter().copied().find(|&bytes| is_loaded(bytes));
        kept.map(Self::Kept).or_else(|| loaded.open().ok().map(Self::Opened))
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Kept(bytes) => bytes,
            Self::Opened(input) => input.bytes(),
        }
    }
}

/// The code objects of this process. The kernels with which ROCr copies memory are in none.
pub(super) struct Code(Vec<(LoadedObject, OnceCell<Option<Image>>)>);

impl Code {
    pub(super) fn loaded() -> Self {
        let objects = Process::new(process::id()).code_objects().ok().flatten().unwrap_or_default();
        Self(objects.into_iter().map(|object| (object, OnceCell::new())).collect())
    }

    /// Gives `look` the object that may hold `address`, and that address within it.
    fn at<T>(&self, address: u64, look: impl FnOnce(&CodeObject, u64) -> Option<T>) -> Option<T> {
        let below = self.0.iter().filter(|(loaded, _)| loaded.load_address <= address);
        let (loaded, image) = below.max_by_key(|(loaded, _)| loaded.load_address)?;
        let image = image.get_or_init(|| Image::find(loaded)).as_ref()?;
        look(&CodeObject::parse(image.bytes()).ok()?, address - loaded.load_address)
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
