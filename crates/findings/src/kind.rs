//! The kinds of findings. Scripts match on their names, so a name never changes.

use std::fmt;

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
    OutOfBounds, "out-of-bounds", "An access went beyond the LDS that the workgroup has.";
    UnallocatedRegister, "unallocated-register", "An instruction used a register that its wave does not own.";
    InvalidPacket, "invalid-packet", "The program put a packet into a queue that the GPU must refuse.";
    Unsupported, "unsupported", "The program needs something that wavetap cannot provide. It may well be correct.";
    Timeout, "timeout", "A kernel was still running at the time limit.";
    Interrupted, "interrupted", "A kernel was still running when it was told to stop, as by Ctrl-C.";
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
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
