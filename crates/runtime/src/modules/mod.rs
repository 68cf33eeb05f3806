//! The code objects that are loaded on a GPU, which HIP calls modules.
//!
//! `launch` adds each object as it loads it. Under `run`, AMD's runtime does the loading, and the list is made from
//! its loader's list when something must be explained.

mod host;
mod perf_map;
mod quirks;
mod symbolizer;
mod variables;

use std::fmt;
use std::sync::{Arc, LazyLock};

pub(crate) use host::HostSymbolizer;
pub use perf_map::wants_perf_map;
pub(crate) use symbolizer::Symbolizer;
pub use variables::{DeviceVariable, VariableError, device_variables, find_variable};
use wavetap_object::elf::SegmentKind;
use wavetap_object::{CodeObject, Entry, Kernel};

/// The bytes of a code object, wherever they are stored.
pub type Bytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

self_cell::self_cell! {
    struct Parsed {
        owner: Bytes,
        #[covariant]
        dependent: CodeObject,
    }
}

/// A parsed code object that owns its bytes, and knows where they came from. Clones share it.
#[derive(Clone)]
pub struct Code {
    uri: String,
    parsed: Arc<Parsed>,
}

impl Code {
    /// Parses `bytes`. Findings and debuggers show `uri` as the object's name.
    pub fn new(uri: impl Into<String>, bytes: Bytes) -> wavetap_object::Result<Self> {
        let parsed = Parsed::try_new(bytes, |bytes| CodeObject::parse((**bytes).as_ref()))?;
        Ok(Self { uri: uri.into(), parsed: Arc::new(parsed) })
    }

    /// The code object that a search has found. Its bytes are not copied.
    pub fn of_entry(entry: Entry) -> wavetap_object::Result<Self> {
        struct Found(Entry);
        impl AsRef<[u8]> for Found {
            fn as_ref(&self) -> &[u8] {
                self.0.bytes()
            }
        }
        // The entry's own error names its file, and says so if it holds bitcode.
        entry.code_object()?;
        Self::new(entry.uri().to_string(), Arc::new(Found(entry)))
    }

    /// Where it came from.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// Its contents.
    pub fn object(&self) -> &CodeObject<'_> {
        self.parsed.borrow_dependent()
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Code").field(&self.uri).finish()
    }
}

/// A code object at the address where it is loaded.
#[derive(Clone, Copy, Debug)]
pub struct Module<'a> {
    /// What the loader has added to the object's own addresses.
    pub base: u64,
    /// The object.
    pub code: &'a Code,
}

type LazyCode = LazyLock<Option<Code>, Box<dyn FnOnce() -> Option<Code> + Send>>;

/// The modules of one GPU or process, in the order of their loading.
#[derive(Default)]
pub struct Modules {
    loaded: Vec<(u64, LazyCode)>,
}

impl Modules {
    /// Adds a module.
    pub fn add(&mut self, base: u64, code: Code) {
        self.add_lazily(base, || Some(code));
    }

    /// Adds a module that is only read if it is asked about, since a process can have gigabytes of them.
    pub fn add_lazily(&mut self, base: u64, read: impl FnOnce() -> Option<Code> + Send + 'static) {
        self.loaded.push((base, LazyLock::new(Box::new(read))));
    }

    /// Every module that can be read.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Module<'_>> {
        self.loaded.iter().filter_map(|(base, code)| Some(Module { base: *base, code: code.as_ref()? }))
    }

    /// The module whose segments hold `address`. The kernels with which AMD's runtime copies memory are in none.
    pub fn containing(&self, address: u64) -> Option<Module<'_>> {
        let (base, code) = self.loaded.iter().filter(|(base, _)| *base <= address).max_by_key(|(base, _)| base)?;
        let code = code.as_ref()?;
        let mut segments = code.object().segments().iter().filter(|segment| segment.kind == SegmentKind::LOAD);
        let is_inside = segments.any(|segment| (address - base).wrapping_sub(segment.address) < segment.memory_size);
        is_inside.then_some(Module { base: *base, code })
    }

    /// The kernel whose descriptor is at `descriptor`, which is how a dispatch names it.
    pub fn kernel_at(&self, descriptor: u64) -> Option<Kernel<'_>> {
        let Module { base, code } = self.containing(descriptor)?;
        code.object().kernels_where(|kernel| kernel.descriptor_address == descriptor - base).ok()?.pop()
    }
}
