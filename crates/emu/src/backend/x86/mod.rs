//! Compiles IR to x86-64 code with AVX2 or AVX-512.
//!
//! Host code is made for the usual case. Where a part meets another, such as an address off its pattern, a fault, or a
//! NaN that the host would get wrong, a *guard* fails before the part has changed anything that it reads. The
//! interpreter then takes over the rest of that part, and host code goes on with the next. So host code has no slow
//! paths of its own, and faults are found and described in one place.
//!
//! [`select`] turns a part into instructions on virtual registers, [`allocate`] gives those real registers, and
//! [`layout`] puts loops, counters and jumps around them.

mod allocate;
mod assembler;
mod layout;
mod machine;
mod runtime;
mod select;

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;

use memmap2::Mmap;

pub(super) use self::layout::compile;
pub(super) use self::runtime::{FailedGuard, Runtime};
pub(super) use self::select::is_native;
use super::profile::Profile;
use crate::lift::BlockKey;
use crate::passes::Part;
use crate::state::PAGE_SIZE;
use crate::state::Tier;

/// The lanes in one host vector.
pub(super) fn vector_width(tier: Tier) -> usize {
    if tier == Tier::Avx512 { 16 } else { 8 }
}

/// What a guard takes for granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub(super) enum Assumption {
    /// No multiply-add gives a NaN. Without this, they handle NaNs themselves.
    NoNans,
    /// Addresses follow their patterns. Without this, each lane of each access has a range check of its own.
    Patterns,
    /// A call's shortcut holds in every lane. Without this, such calls are left to the interpreter.
    Shortcuts,
}

impl Assumption {
    const ALL: [Self; 3] = [Self::NoNans, Self::Patterns, Self::Shortcuts];
}

/// The assumptions that the host code of a block may no longer make.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Caution([bool; Assumption::ALL.len()]);

impl Caution {
    pub(super) fn allows(self, assumption: Assumption) -> bool {
        !self.0[assumption as usize]
    }

    pub(super) fn forbid(&mut self, assumption: Assumption) {
        self.0[assumption as usize] = true;
    }
}

/// A block that has been through the passes, for waves with one kind of EXEC.
pub(super) struct Source {
    pub(super) key: BlockKey,
    pub(super) is_full: bool,
    /// The address of each instruction.
    pub(super) addresses: Vec<u64>,
    /// The fuel that one run takes.
    pub(super) cost: i64,
    pub(super) polls: bool,
    pub(super) changes_exec: bool,
    pub(super) parts: Vec<Part>,
    pub(super) profile: Profile,
    pub(super) caution: Caution,
}

/// How host code gets to the next block.
pub(super) enum Link<'a> {
    /// It is the source at this position.
    Inside(usize),
    /// This holds its [`Entry`] or zero, for as long as the host code lives.
    Through(&'a AtomicUsize),
    Unknown,
}

/// The address of a block's host code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Entry(NonZeroUsize);

impl Entry {
    #[inline(always)]
    pub(super) fn new(address: usize) -> Option<Self> {
        NonZeroUsize::new(address).map(Self)
    }

    pub(super) fn address(self) -> usize {
        self.0.get()
    }
}

/// The host code of some blocks, in memory that can be executed and is never written again.
pub(super) struct HostCode {
    pages: Mmap,
    /// Where each block is in the pages.
    blocks: Vec<Range<usize>>,
    /// What the code hands to the interpreter.
    #[expect(clippy::vec_box, reason = "the code holds their addresses")]
    fallbacks: Vec<Box<runtime::Fallback>>,
}

impl HostCode {
    /// The host addresses of a block's code.
    pub(super) fn range(&self, position: usize) -> Range<usize> {
        let start = self.pages.as_ptr().expose_provenance();
        start + self.blocks[position].start..start + self.blocks[position].end
    }

    pub(super) fn entry(&self, position: usize) -> Entry {
        Entry::new(self.range(position).start).expect("no mapping is at address zero")
    }

    /// About how many bytes it takes.
    pub(super) fn size(&self) -> usize {
        self.pages.len().next_multiple_of(PAGE_SIZE as usize)
            + self.fallbacks.iter().map(|fallback| fallback.size()).sum::<usize>()
    }
}
