//! What the checks find, in addresses and numbers.

use std::hash::BuildHasher;
use std::sync::Arc;

use wavetap_emu::{FaultKind, MemorySpace, Purpose, Rule, Wave};
use wavetap_findings::{Kind, WavePosition};
use wavetap_isa::{Direction, Reg, Scope};

use crate::allocations::Allocation;
use crate::class::Class;

/// An instruction, and a wave that has executed it.
#[derive(Clone, Debug, Default)]
pub struct Place {
    /// The instruction's address.
    pub pc: u64,
    /// The addresses of the calls that led there, innermost first.
    pub callers: Vec<u64>,
    /// The wave, if it is known.
    pub wave: Option<WavePosition>,
}

impl Place {
    pub(crate) fn of(wave: &Wave, pc: u64, lane: Option<u32>) -> Self {
        let position = WavePosition { workgroup: wave.workgroup(), index: wave.index(), lane };
        Self { pc, callers: wave.callers().collect(), wave: Some(position) }
    }

    /// See [`place_key`].
    pub(crate) fn key(&self) -> u64 {
        hash_of(self.pc, self.callers.iter().copied())
    }
}

/// A hash of an instruction and of the calls that have led a wave there.
#[inline(always)]
pub(crate) fn place_key(wave: &Wave, pc: u64) -> u64 {
    hash_of(pc, wave.callers())
}

#[inline(always)]
fn hash_of(pc: u64, callers: impl Iterator<Item = u64>) -> u64 {
    /// Beyond this many calls, recursion would make ever new places.
    const MAX_CALLERS: usize = 12;
    callers.take(MAX_CALLERS).fold(pc, |key, call| foldhash::quality::FixedState::default().hash_one((key, call)))
}

/// A byte of memory.
#[derive(Clone, Debug)]
pub struct Address {
    /// The kind of memory.
    pub space: MemorySpace,
    /// In scratch, this is an offset in the lane's own part.
    pub address: u64,
    /// The buffer that it is in or was meant to be in.
    pub allocation: Option<Arc<Allocation>>,
}

/// Something that a dispatch has done wrong. The fields describe the first time.
#[derive(Clone, Debug)]
pub struct Defect {
    /// What it is.
    pub problem: Problem,
    /// Where it has happened.
    pub place: Place,
    /// How often.
    pub count: u64,
    /// What its repeats have in common.
    pub key: DefectKey,
}

/// Defects of one kernel with equal keys are repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DefectKey {
    /// The kind of its finding.
    pub kind: Kind,
    /// A hash of the instruction and of the calls that led there.
    pub(crate) place: u64,
    /// What tells the defects of one kind at one place apart, such as the other access of a race.
    pub(crate) detail: u64,
}

/// The sorts of defects.
#[derive(Clone, Debug)]
pub enum Problem {
    /// A fault that the wave went on after: an access beyond LDS or scratch, or a broken rule of strict mode.
    Fault(FaultKind),
    /// An access to global memory beyond its buffer, or to a buffer that has been freed.
    Stray {
        /// Whether it loads or stores.
        direction: Direction,
        /// Its bytes.
        size: u32,
        /// Its start.
        address: Address,
    },
    /// A `free` of something that is not a live buffer from `malloc`.
    InvalidFree(Address),
    /// A use of a value that is not initialised.
    Uninitialized(Use, Origin),
    /// Two accesses with no order between them.
    Race(Box<Race>),
    /// The wave has come to another barrier instruction than this wave of its workgroup.
    Barrier(Place),
}

/// What makes an uninitialised value matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    /// It is an operand.
    Operand(Purpose),
    /// It is what an atomic finds in memory.
    AtomicTarget,
    /// The result of arithmetic on it is stored to global memory.
    StoredResult,
    /// It is stored as it is. That is a mistake only if it comes from beyond a buffer's end.
    StoredCopy,
}

/// Where an uninitialised value comes from.
#[derive(Clone, Debug)]
pub enum Origin {
    /// A register that nothing has written.
    Register(Reg),
    /// Memory, with the load unless the use itself reads it.
    Memory(Address, Option<Place>),
}

/// A data race. The defect's own place is that of the later access.
#[derive(Clone, Debug)]
pub struct Race {
    /// A byte that both accesses touch.
    pub address: Address,
    /// The later access and the earlier one.
    pub classes: [Class; 2],
    /// Where the earlier one is.
    pub earlier: Place,
    /// The narrowest group that both belong to.
    pub within: Scope,
    /// Why it may be harmless.
    pub doubt: Doubt,
}

/// A reason for which a race may be harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// There is none.
    None,
    /// Both store the same bytes.
    SameValue,
    /// The load may be one that the compiler has replicated. Such a race is only reported once it has been seen to
    /// matter.
    Replicated,
}

/// The kind of finding for a broken rule of strict mode.
pub fn kind_of_rule(rule: Rule) -> Kind {
    match rule {
        Rule::Wait => Kind::Wait,
        Rule::Hazard => Kind::Hazard,
        Rule::Registers => Kind::UnallocatedRegister,
    }
}
