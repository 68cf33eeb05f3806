//! The abstract state of the analysis: what each register and each word of the stack holds, in terms of the values that
//! the function was called with.
//!
//! Here a lane is *active* or *inactive* according to EXEC at the function's entry, whatever EXEC is later on.

use std::collections::BTreeMap;

use wavetap_analysis::convention::{STACK_POINTER, is_callee_saved};
use wavetap_isa::{Reg, RegSet};

/// The symbolic value of 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Word {
    Unknown,
    /// What the register held when the function was called. Of a vector register, what the same lane held.
    Initial(Reg),
    Constant(u32),
    Stack(StackAddress),
    /// This half of a lane mask that is a subset of EXEC at the function's entry.
    Mask(Half),
    /// The complement of such a mask.
    InvertedMask(Half),
    /// The complement of EXEC at the function's entry.
    InvertedEntryMask(Half),
}

/// Lanes 0 to 31, or 32 to 63.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Half {
    Low,
    High,
}

impl Half {
    pub(crate) const BOTH: [Self; 2] = [Self::Low, Self::High];

    pub(crate) fn exec(self) -> Reg {
        [Reg::ExecLo, Reg::ExecHi][self as usize]
    }
}

/// An address in the function's frame, in the units of the stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StackAddress {
    /// The offset is relative to the initial stack pointer, rounded up to a multiple of this.
    pub(crate) alignment: u32,
    pub(crate) offset: i32,
}

impl StackAddress {
    pub(crate) const START: Self = Self { alignment: 1, offset: 0 };

    pub(super) fn plus(self, amount: u32) -> Self {
        Self { offset: self.offset.wrapping_add_unsigned(amount), ..self }
    }

    /// The address, given the initial stack pointer.
    pub(crate) fn resolve(self, initial: u32) -> Option<u32> {
        Some(initial.checked_next_multiple_of(self.alignment)?.wrapping_add_signed(self.offset))
    }
}

impl Word {
    pub(super) fn initial(reg: Reg) -> Self {
        if reg == STACK_POINTER { Self::Stack(StackAddress::START) } else { Self::Initial(reg) }
    }

    /// Whether, as this half of a lane mask, it is a subset of EXEC at the function's entry.
    pub(crate) fn is_entry_subset(self, half: Half) -> bool {
        [Self::Mask(half), Self::Initial(half.exec()), Self::Constant(0)].contains(&self)
    }

    /// What is known of a word that may be either of the two.
    pub(super) fn join(self, other: Self) -> Self {
        if self == other {
            return self;
        }
        let half = Half::BOTH.into_iter().find(|&half| self.is_entry_subset(half) && other.is_entry_subset(half));
        half.map_or(Self::Unknown, Self::Mask)
    }
}

/// What each lane of a vector is known to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Lanes {
    pub(super) rest: Word,
    /// Only those that differ from the rest.
    pub(super) exceptions: BTreeMap<u32, Word>,
}

impl Lanes {
    pub(super) fn all(word: Word) -> Self {
        Self { rest: word, exceptions: BTreeMap::new() }
    }

    pub(super) fn get(&self, lane: u32) -> Word {
        self.exceptions.get(&lane).copied().unwrap_or(self.rest)
    }

    pub(super) fn set(&mut self, lane: u32, word: Word) {
        if word == self.rest {
            self.exceptions.remove(&lane);
        } else {
            self.exceptions.insert(lane, word);
        }
    }

    pub(super) fn join(&self, other: &Self) -> Self {
        let mut either = Self::all(self.rest.join(other.rest));
        for &lane in self.exceptions.keys().chain(other.exceptions.keys()) {
            either.set(lane, self.get(lane).join(other.get(lane)));
        }
        either
    }
}

/// The contents of a vector register or of a word of the stack. A function saves and changes its active lanes
/// separately from its inactive ones. Which lanes those are is known only at run time, so each lane is described for
/// both cases.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Vector {
    pub(super) active: Lanes,
    pub(super) inactive: Lanes,
}

impl Vector {
    pub(super) fn all(word: Word) -> Self {
        Self { active: Lanes::all(word), inactive: Lanes::all(word) }
    }

    pub(super) fn get(&self, lane: u32) -> Word {
        self.active.get(lane).join(self.inactive.get(lane))
    }

    pub(super) fn set(&mut self, lane: u32, word: Word) {
        self.active.set(lane, word);
        self.inactive.set(lane, word);
    }
}

/// Storage that has a word for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum VectorLocation {
    Register(Reg),
    Stack(StackAddress),
}

impl VectorLocation {
    fn initial(self) -> Vector {
        Vector::all(match self {
            Self::Register(reg) => Word::Initial(reg),
            Self::Stack(_) => Word::Unknown,
        })
    }
}

/// Where a scalar value, which is the same for the whole wave, is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScalarLocation {
    Register(Reg),
    Lane(VectorLocation, u32),
    /// In each of the active lanes.
    ActiveLanes(VectorLocation),
}

/// The scalar registers come first in [`Reg::index`].
const SCALARS: usize = Reg::Scc.index() + 1;

/// What is known at one instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RegisterState {
    scalars: [Word; SCALARS],
    /// Only those that no longer have their initial contents.
    vectors: BTreeMap<VectorLocation, Vector>,
    /// The register in which an `s_*_saveexec` instruction has last saved EXEC, while both are unchanged since.
    pub(crate) saved_exec: Option<Reg>,
}

impl RegisterState {
    pub(crate) fn at_entry() -> Self {
        let scalars = std::array::from_fn(|index| Reg::from_index(index).map_or(Word::Unknown, Word::initial));
        Self { scalars, vectors: BTreeMap::new(), saved_exec: None }
    }

    pub(crate) fn scalar(&self, reg: Reg) -> Word {
        self.scalars.get(reg.index()).copied().unwrap_or(Word::Unknown)
    }

    pub(super) fn set_scalar(&mut self, reg: Reg, word: Word) {
        if let Some(known) = self.scalars.get_mut(reg.index()) {
            *known = word;
        }
    }

    pub(super) fn vector(&self, location: VectorLocation) -> Vector {
        self.vectors.get(&location).cloned().unwrap_or_else(|| location.initial())
    }

    /// What a vector register holds in all active lanes.
    pub(crate) fn in_active_lanes(&self, reg: Reg) -> Word {
        let lanes = self.vector(VectorLocation::Register(reg)).active;
        if lanes.exceptions.is_empty() { lanes.rest } else { Word::Unknown }
    }

    pub(super) fn set_vector(&mut self, location: VectorLocation, vector: Vector) {
        if vector == location.initial() {
            self.vectors.remove(&location);
        } else {
            self.vectors.insert(location, vector);
        }
    }

    /// Keeps only what is also true on another path. Returns whether anything has changed.
    pub(super) fn join(&mut self, other: &Self) -> bool {
        let before = self.clone();
        for (word, &other) in self.scalars.iter_mut().zip(&other.scalars) {
            *word = word.join(other);
        }
        for &location in before.vectors.keys().chain(other.vectors.keys()) {
            let (this, other) = (before.vector(location), other.vector(location));
            let (active, inactive) = (this.active.join(&other.active), this.inactive.join(&other.inactive));
            self.set_vector(location, Vector { active, inactive });
        }
        self.saved_exec = self.saved_exec.filter(|_| self.saved_exec == other.saved_exec);
        *self != before
    }

    /// The scalar values that are known, each with its location. Registers come first.
    pub(crate) fn known_scalars(&self) -> impl Iterator<Item = (Word, ScalarLocation)> {
        let scalars =
            (0..SCALARS).filter_map(Reg::from_index).map(|reg| (self.scalar(reg), ScalarLocation::Register(reg)));
        let vectors = self.vectors.iter().flat_map(|(&location, vector)| {
            let lanes = vector
                .active
                .exceptions
                .keys()
                .map(move |&lane| (vector.get(lane), ScalarLocation::Lane(location, lane)));
            lanes.chain(
                vector
                    .active
                    .exceptions
                    .is_empty()
                    .then_some((vector.active.rest, ScalarLocation::ActiveLanes(location))),
            )
        });
        scalars.chain(vectors).filter(|&(word, _)| word != Word::Unknown)
    }

    /// Where the initial value of one lane of a vector register is, given whether that lane is an active one.
    pub(crate) fn locations_of_initial(
        &self,
        reg: Reg,
        lane: u32,
        is_active: bool,
    ) -> impl Iterator<Item = VectorLocation> {
        let initial = Some(VectorLocation::Register(reg)).filter(|own| !self.vectors.contains_key(own));
        let holds =
            move |it: &Vector| if is_active { &it.active } else { &it.inactive }.get(lane) == Word::Initial(reg);
        initial.into_iter().chain(self.vectors.iter().filter(move |(_, it)| holds(it)).map(|(&location, _)| location))
    }

    /// The registers that do not hold their initial values.
    pub(super) fn clobbers(&self) -> Clobbers {
        let scalars = (0..SCALARS).filter_map(Reg::from_index).filter(|&reg| self.scalar(reg) != Word::initial(reg));
        let mut clobbers = Clobbers { active: scalars.collect(), inactive: RegSet::EMPTY };
        for (&location, vector) in &self.vectors {
            let VectorLocation::Register(reg) = location else { break };
            for (lanes, set) in [(&vector.active, &mut clobbers.active), (&vector.inactive, &mut clobbers.inactive)] {
                if *lanes != Lanes::all(Word::Initial(reg)) {
                    set.insert(reg);
                }
            }
        }
        clobbers
    }
}

/// The registers that a call may overwrite.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clobbers {
    /// Scalar registers, and vector registers in the lanes that are active at the call.
    pub(super) active: RegSet,
    /// Vector registers in the other lanes.
    pub(super) inactive: RegSet,
}

impl Clobbers {
    pub(super) const NONE: Self = Self { active: RegSet::EMPTY, inactive: RegSet::EMPTY };

    pub(super) fn union(self, other: Self) -> Self {
        Self { active: self.active | other.active, inactive: self.inactive | other.inactive }
    }

    /// What the calling convention lets a callee overwrite. Before LLVM 21, it preserved all SGPRs from s32 on.
    pub(super) fn conventional(keeps_all_sgprs: bool) -> Self {
        let is_kept = |reg| is_callee_saved(reg) || keeps_all_sgprs && matches!(reg, Reg::Sgpr(32..));
        let active = (0..Reg::INDICES).filter_map(Reg::from_index).filter(|&reg| !is_kept(reg)).collect();
        Self { active, inactive: RegSet::EMPTY }
    }
}
