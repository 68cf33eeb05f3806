//! One buffer, and which of its bytes are initialised.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::lines::{LINE_SIZE, LineBytes, lines_of};

/// The code that has allocated or freed a buffer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Caller {
    /// The return addresses of a host thread, innermost first.
    Host(Vec<u64>),
    /// The call instructions of a wave, innermost first.
    Device(Vec<u64>),
}

/// What a buffer holds when it is allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// All of it counts as initialised for ever, as does all memory that the host writes directly.
    Initialized,
    /// Nothing is initialised until it is written.
    Uninitialized,
}

/// A buffer of the program or of its runtime.
#[derive(Debug)]
pub struct Allocation {
    /// Its bytes.
    pub addresses: Range<u64>,
    /// A phrase for messages, such as `a buffer from hipMalloc`.
    pub name: Cow<'static, str>,
    /// `None` unless the program itself has asked for it, and so has to free it.
    pub allocated_by: Option<Caller>,
    /// The runtime has allocated it for itself.
    pub(crate) belongs_to_runtime: bool,
    /// Nothing may be accessed from the end of `addresses` up to here.
    pub(super) guard_end: u64,
    pub(super) freed_by: OnceLock<Caller>,
    /// For each line, its bytes that are initialised. Pages that hold only zeros cost no memory.
    initialized: Option<Box<[AtomicU64]>>,
}

impl Allocation {
    /// A buffer with `guard` bytes after it that belong to nothing else.
    pub fn new(addresses: Range<u64>, guard: u64, name: impl Into<Cow<'static, str>>, contents: Contents) -> Self {
        let lines = addresses.end.div_ceil(LINE_SIZE) - addresses.start / LINE_SIZE;
        // SAFETY: zeros are valid atomic integers.
        let zeros = || unsafe { Box::new_zeroed_slice(lines as usize).assume_init() };
        Self {
            guard_end: addresses.end.saturating_add(guard),
            addresses,
            name: name.into(),
            allocated_by: None,
            belongs_to_runtime: false,
            freed_by: OnceLock::new(),
            initialized: (contents == Contents::Uninitialized).then(zeros),
        }
    }

    /// The same buffer, as one that the program has asked for.
    #[must_use]
    pub fn allocated_by(self, caller: Caller) -> Self {
        Self { allocated_by: Some(caller), ..self }
    }

    /// The same buffer, as one that the runtime has allocated for itself.
    #[must_use]
    pub fn of_runtime(self) -> Self {
        Self { belongs_to_runtime: true, ..self }
    }

    /// The number of its bytes.
    pub fn size(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }

    /// The number of bytes after it that belong to nothing else.
    pub fn guard(&self) -> u64 {
        self.guard_end - self.addresses.end
    }

    /// What has freed it, if it is freed.
    pub fn freed_by(&self) -> Option<&Caller> {
        self.freed_by.get()
    }

    #[inline(always)]
    fn word(&self, line: u64) -> Option<&AtomicU64> {
        self.initialized.as_ref()?.get(line.wrapping_sub(self.addresses.start / LINE_SIZE) as usize)
    }

    /// Its own bytes of a line.
    #[inline(always)]
    pub(crate) fn bytes_in(&self, line: u64) -> u64 {
        LineBytes::of_range(line, &self.addresses).bytes
    }

    /// Those of some bytes that are not initialised. Bytes beyond the end never are.
    #[inline(always)]
    pub(crate) fn undefined(&self, LineBytes { line, bytes }: LineBytes) -> u64 {
        bytes & !(self.bytes_in(line) & self.word(line).map_or(u64::MAX, |word| word.load(Relaxed)))
    }

    /// Whether all 64 bytes of each of these lines are its own.
    #[inline(always)]
    pub(crate) fn holds_whole(&self, lines: &[LineBytes]) -> bool {
        let first = self.addresses.start.div_ceil(LINE_SIZE);
        let count = (self.addresses.end / LINE_SIZE).saturating_sub(first);
        lines.iter().all(|it| it.line.wrapping_sub(first) < count)
    }

    /// Whether any of these bytes, which must all be its own, is not initialised.
    #[inline(always)]
    pub(crate) fn has_unwritten(&self, lines: &[LineBytes]) -> bool {
        let is_unwritten = |it: &LineBytes| self.word(it.line).is_some_and(|word| it.bytes & !word.load(Relaxed) != 0);
        self.initialized.is_some() && lines.iter().any(is_unwritten)
    }

    #[inline(always)]
    pub(crate) fn define(&self, LineBytes { line, bytes }: LineBytes) {
        match self.word(line) {
            Some(word) if bytes == u64::MAX => word.store(bytes, Relaxed),
            Some(word) if bytes & !word.load(Relaxed) != 0 => _ = word.fetch_or(bytes, Relaxed),
            _ => {}
        }
    }

    pub(crate) fn undefine(&self, LineBytes { line, bytes }: LineBytes) {
        self.word(line).map(|word| word.fetch_and(!bytes, Relaxed));
    }

    /// Like [`Allocation::undefine`], but a page that holds only zeros goes on costing no memory.
    pub(super) fn undefine_if_defined(&self, bytes: LineBytes) {
        if self.word(bytes.line).is_some_and(|word| word.load(Relaxed) != 0) {
            self.undefine(bytes);
        }
    }

    /// Marks the part of a range that lies in this buffer as initialised.
    pub(crate) fn define_range(&self, range: &Range<u64>) {
        if self.initialized.is_some() {
            lines_of(range.start.max(self.addresses.start)..range.end.min(self.addresses.end))
                .for_each(|it| self.define(it));
        }
    }
}
