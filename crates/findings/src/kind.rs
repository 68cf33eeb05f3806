//! The kinds of findings. Scripts match on their names, so a name never changes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Declares each kind once, with its name and with the description that both rustdoc and SARIF show.
macro_rules! kinds {
    ($($variant:ident, $name:literal, $description:literal;)*) => {
        /// What sort of problem a finding is.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Kind {
            $(#[doc = $description] #[serde(rename = $name)] $variant,)*
        }

        impl Kind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in messages and files, such as `memory-fault`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// One sentence that says what findings of this kind mean.
            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$variant => $description,)*
                }
            }
        }
    };
}

kinds! {
    MemoryFault, "memory-fault", "An access or a jump went to memory that the wave may not use in that way.";
    Trap, "trap", "A wave executed a trap, as a failed assertion or an abort does.";
    IllegalInstruction, "illegal-instruction", "A wave reached an instruction that its GPU cannot execute.";
    Deadlock, "deadlock", "Every wave waits for something that no wave can do.";
    Wait, "wait", "The result of a load was used before a wait instruction had covered the load.";
    Hazard, "hazard", "Two instructions are closer together than the hardware allows.";
    OutOfBounds, "out-of-bounds", "An access went beyond its buffer, beyond LDS or beyond scratch.";
    UseAfterFree, "use-after-free", "An access went to a buffer that had been freed.";
    InvalidFree, "invalid-free", "A pointer was freed twice, or was never allocated.";
    Uninitialized, "uninitialized", "A result depends on memory or on a register that nothing had written.";
    Race, "race", "Two waves or lanes accessed the same bytes in no fixed order, and at least one wrote them.";
    Barrier, "barrier", "The waves of a workgroup met at different barrier instructions.";
    Leak, "leak", "The program never freed a buffer.";
    UnallocatedRegister, "unallocated-register", "An instruction used a register that its wave does not own.";
    InvalidPacket, "invalid-packet", "The program put a packet into a queue that the GPU must refuse.";
    Unsupported, "unsupported", "The program needs something that wavetap cannot provide. It may well be correct.";
    Timeout, "timeout", "A kernel was still running at the time limit.";
    Interrupted, "interrupted", "A kernel was still running when it was told to stop, as by Ctrl-C.";
    Metadata, "metadata", "A kernel's metadata, its descriptor and its code contradict each other.";
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A set of kinds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kinds(u32);

impl Kinds {
    /// The empty set.
    pub const NONE: Self = Self(0);
    /// The kinds that strict mode has rules for.
    pub const STRICT: Self = Self::of(&[Kind::Wait, Kind::Hazard, Kind::UnallocatedRegister]);
    /// The kinds that a run can go on after, and that `check` looks for.
    pub const CHECKED: Self = {
        use Kind::*;
        Self::of(&[OutOfBounds, UseAfterFree, InvalidFree, Uninitialized, Race, Barrier, Leak]).with(Self::STRICT)
    };
    /// The kinds that `lint` looks for.
    pub const STATIC: Self = Self::of(&[Kind::Metadata]).with(Self::STRICT);
    /// Only these can be chosen and suppressed.
    pub const SELECTABLE: Self = Self::CHECKED.with(Self::STATIC);

    /// The set of these kinds.
    pub const fn of(kinds: &[Kind]) -> Self {
        match kinds {
            [] => Self::NONE,
            [first, rest @ ..] => Self(1 << *first as u32).with(Self::of(rest)),
        }
    }

    /// The union.
    #[must_use]
    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The difference.
    #[must_use]
    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Those that are looked for unless the user chooses: all but leaks.
    #[must_use]
    pub const fn by_default(self) -> Self {
        self.without(Self::of(&[Kind::Leak]))
    }

    /// Whether it has this kind.
    pub fn contains(self, kind: Kind) -> bool {
        self.0 >> kind as u32 & 1 != 0
    }

    /// Its members.
    pub fn iter(self) -> impl Iterator<Item = Kind> {
        Kind::ALL.iter().copied().filter(move |&kind| self.contains(kind))
    }
}

impl FromStr for Kinds {
    type Err = String;

    /// Reads names of [`Kinds::SELECTABLE`], with commas between them.
    fn from_str(names: &str) -> Result<Self, String> {
        names.split(',').map(str::trim).try_fold(Self::NONE, |all, name| {
            if name.is_empty() {
                return Err("a kind is missing; write them with a comma and no space in between".into());
            }
            let kind =
                Self::SELECTABLE.iter().find(|kind| kind.name() == name.replace("ised", "ized")).ok_or_else(|| {
                    let known: Vec<_> = Self::SELECTABLE.iter().map(Kind::name).collect();
                    format!("{name:?} is no kind of check; they are {}", known.join(", "))
                })?;
            Ok(all.with(Self::of(&[kind])))
        })
    }
}

/// Whether a finding makes the run a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The run has failed.
    Error,
    /// The program may have meant it. The exit status does not change.
    Warning,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Error => "error",
            Self::Warning => "warning",
        })
    }
}
