//! What is known at one instruction about where the values are that a function was called with.

use std::collections::BTreeMap;

use wavetap_isa::{Reg, RegSet};

/// What 32 bits are known to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Word {
    Unknown,
    /// What the register held when the function was called. Of a vector register, what the same lane held.
    Initial(Reg),
    Constant(u32),
    Stack(StackAddress),
    /// This half of a lane mask, with no lane that was inactive at the call.
    Lanes(Half),
    /// The complement of such a mask.
    OtherLanes(Half),
    /// The complement of EXEC as it was at the call.
    IdleLanes(Half),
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
    /// It counts from the initial stack pointer, rounded up to a multiple of this.
    pub(crate) alignment: u32,
    pub(crate) offset: i32,
}

impl StackAddress {
    pub(crate) const START: Self = Self { alignment: 1, offset: 0 };

    pub(super) fn plus(self, amount: u32) -> Self {
        Self { offset: self.offset.wrapping_add_unsigned(amount), ..self }
    }

    pub(crate) fn resolve(self, initial: u32) -> Option<u32> {
        Some(initial.checked_next_multiple_of(self.alignment)?.wrapping_add_signed(self.offset))
    }
}

pub(crate) const STACK_POINTER: Reg = Reg::Sgpr(32);
pub(crate) const FRAME_POINTER: Reg = Reg::Sgpr(33);

impl Word {
    pub(super) fn initial(reg: Reg) -> Self {
        if reg == STACK_POINTER { Self::Stack(StackAddress::START) } else { Self::Initial(reg) }
    }

    /// Whether as this half of a mask it has no lane that was inactive at the call.
    pub(crate) fn is_within(self, half: Half) -> bool {
        [Self::Lanes(half), Self::Initial(half.exec()), Self::Constant(0)].contains(&self)
    }

    /// What is known of a word that may be either.
    pub(super) fn or_else(self, other: Self) -> Self {
        if self == other {
            return self;
        }
        let half = Half::BOTH.into_iter().find(|&half| self.is_within(half) && other.is_within(half));
        half.map_or(Self::Unknown, Self::Lanes)
    }
}

/// What each lane of a vector is known to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Lanes {
    pub(super) rest: Word,
    /// Only those that differ from the rest.
    pub(super) single: BTreeMap<u32, Word>,
}

impl Lanes {
    pub(super) fn all(word: Word) -> Self {
        Self { rest: word, single: BTreeMap::new() }
    }

    pub(super) fn get(&self, lane: u32) -> Word {
        self.single.get(&lane).copied().unwrap_or(self.rest)
    }

    pub(super) fn set(&mut self, lane: u32, word: Word) {
        if word == self.rest {
            self.single.remove(&lane);
        } else {
            self.single.insert(lane, word);
        }
    }

    pub(super) fn or_else(&self, other: &Self) -> Self {
        let mut either = Self::all(self.rest.or_else(other.rest));
        for &lane in self.single.keys().chain(other.single.keys()) {
            either.set(lane, self.get(lane).or_else(other.get(lane)));
        }
        either
    }
}

/// A vector register or a word of the stack. A function saves and changes the lanes that were active at its call
/// apart from the others, and which those are is only known when it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Vector {
    pub(super) entered: Lanes,
    pub(super) idle: Lanes,
}

impl Vector {
    pub(super) fn all(word: Word) -> Self {
        Self { entered: Lanes::all(word), idle: Lanes::all(word) }
    }

    pub(super) fn get(&self, lane: u32) -> Word {
        self.entered.get(lane).or_else(self.idle.get(lane))
    }

    pub(super) fn set(&mut self, lane: u32, word: Word) {
        self.entered.set(lane, word);
        self.idle.set(lane, word);
    }
}

/// Something with a word for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holder {
    Register(Reg),
    Stack(StackAddress),
}

impl Holder {
    fn untouched(self) -> Vector {
        Vector::all(match self {
            Self::Register(reg) => Word::Initial(reg),
            Self::Stack(_) => Word::Unknown,
        })
    }
}

/// Where a value of the whole wave is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Keeper {
    Scalar(Reg),
    Lane(Holder, u32),
    /// Each of the lanes that were active at the call.
    Entered(Holder),
}

/// The scalar registers come first in [`Reg::index`].
const SCALARS: usize = Reg::Scc.index() + 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Facts {
    scalars: [Word; SCALARS],
    /// Only those that have been touched.
    vectors: BTreeMap<Holder, Vector>,
    /// Where EXEC was last put aside, to work on lanes that it does not have.
    pub(crate) saved_exec: Option<Reg>,
    /// The carry, if it is known.
    pub(super) carry: Option<bool>,
}

impl Facts {
    pub(crate) fn at_entry() -> Self {
        let scalars = std::array::from_fn(|index| Reg::from_index(index).map_or(Word::Unknown, Word::initial));
        Self { scalars, vectors: BTreeMap::new(), saved_exec: None, carry: None }
    }

    pub(crate) fn scalar(&self, reg: Reg) -> Word {
        self.scalars.get(reg.index()).copied().unwrap_or(Word::Unknown)
    }

    pub(super) fn set_scalar(&mut self, reg: Reg, word: Word) {
        if let Some(known) = self.scalars.get_mut(reg.index()) {
            *known = word;
        }
    }

    pub(super) fn vector(&self, holder: Holder) -> Vector {
        self.vectors.get(&holder).cloned().unwrap_or_else(|| holder.untouched())
    }

    /// What a vector register holds in all lanes that entered the function.
    pub(crate) fn entered(&self, reg: Reg) -> Word {
        let lanes = self.vector(Holder::Register(reg)).entered;
        if lanes.single.is_empty() { lanes.rest } else { Word::Unknown }
    }

    pub(super) fn set_vector(&mut self, holder: Holder, vector: Vector) {
        if vector == holder.untouched() {
            self.vectors.remove(&holder);
        } else {
            self.vectors.insert(holder, vector);
        }
    }

    /// Keeps what also holds on another path. Says whether anything was given up.
    pub(super) fn merge(&mut self, other: &Self) -> bool {
        let before = self.clone();
        for (word, &other) in self.scalars.iter_mut().zip(&other.scalars) {
            *word = word.or_else(other);
        }
        for &holder in before.vectors.keys().chain(other.vectors.keys()) {
            let (this, other) = (before.vector(holder), other.vector(holder));
            let (entered, idle) = (this.entered.or_else(&other.entered), this.idle.or_else(&other.idle));
            self.set_vector(holder, Vector { entered, idle });
        }
        self.saved_exec = self.saved_exec.filter(|_| self.saved_exec == other.saved_exec);
        self.carry = self.carry.filter(|_| self.carry == other.carry);
        *self != before
    }

    /// The values of the whole wave that are known, with where they are. Registers come first.
    pub(crate) fn kept(&self) -> impl Iterator<Item = (Word, Keeper)> {
        let scalars = (0..SCALARS).filter_map(Reg::from_index).map(|reg| (self.scalar(reg), Keeper::Scalar(reg)));
        let vectors = self.vectors.iter().flat_map(|(&holder, vector)| {
            let lanes = vector.entered.single.keys().map(move |&lane| (vector.get(lane), Keeper::Lane(holder, lane)));
            lanes.chain(vector.entered.single.is_empty().then_some((vector.entered.rest, Keeper::Entered(holder))))
        });
        scalars.chain(vectors).filter(|&(word, _)| word != Word::Unknown)
    }

    /// What holds the initial value of one lane of a vector register, given whether that lane entered the function.
    pub(crate) fn holders(&self, reg: Reg, lane: u32, has_entered: bool) -> impl Iterator<Item = Holder> {
        let untouched = Some(Holder::Register(reg)).filter(|own| !self.vectors.contains_key(own));
        let holds = move |it: &Vector| if has_entered { &it.entered } else { &it.idle }.get(lane) == Word::Initial(reg);
        untouched.into_iter().chain(self.vectors.iter().filter(move |(_, it)| holds(it)).map(|(&holder, _)| holder))
    }

    /// The registers that do not hold their initial values.
    pub(super) fn changes(&self) -> Changes {
        let scalars = (0..SCALARS).filter_map(Reg::from_index).filter(|&reg| self.scalar(reg) != Word::initial(reg));
        let mut changes = Changes { entered: scalars.collect(), idle: RegSet::EMPTY };
        for (&holder, vector) in &self.vectors {
            let Holder::Register(reg) = holder else { break };
            for (lanes, set) in [(&vector.entered, &mut changes.entered), (&vector.idle, &mut changes.idle)] {
                if *lanes != Lanes::all(Word::Initial(reg)) {
                    set.insert(reg);
                }
            }
        }
        changes
    }
}

/// What a call does to its caller's registers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Changes {
    /// Scalar registers, and vector registers in the lanes that make the call.
    pub(super) entered: RegSet,
    /// Vector registers in the other lanes.
    pub(super) idle: RegSet,
}

impl Changes {
    pub(super) const NONE: Self = Self { entered: RegSet::EMPTY, idle: RegSet::EMPTY };

    /// What the calling convention allows. It once kept all SGPRs from s32 on.
    pub(super) fn conventional(keeps_all_sgprs: bool) -> Self {
        let is_kept = |reg| is_callee_saved(reg) || keeps_all_sgprs && matches!(reg, Reg::Sgpr(32..));
        let entered = (0..Reg::INDICES).filter_map(Reg::from_index).filter(|&reg| !is_kept(reg)).collect();
        Self { entered, idle: RegSet::EMPTY }
    }
}

pub(super) fn is_callee_saved(reg: Reg) -> bool {
    match reg {
        Reg::Sgpr(number) => number >= 96 || number >= 32 && number % 16 < 8,
        Reg::Vgpr(number) => number >= 40 && number % 16 >= 8,
        Reg::Agpr(number) => number >= 32,
        _ => matches!(reg, Reg::ExecLo | Reg::ExecHi),
    }
}
