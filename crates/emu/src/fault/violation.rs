//! The faults that only strict mode raises.

use std::fmt;

use wavetap_isa::hazard::{Hazard, Need};
use wavetap_isa::{Inst, Reg};

/// An instruction broke a rule that hardware relies on.
#[derive(Clone, Debug)]
pub struct Violation(Box<Cause>);

#[derive(Clone, Debug)]
pub(crate) enum Cause {
    Hazard(Hazard),
    /// This other wave came to the last barrier with a load into LDS under way.
    OtherWave(u32, Hazard),
    Grant(Excess),
}

impl From<Cause> for Violation {
    fn from(cause: Cause) -> Self {
        Self(Box::new(cause))
    }
}

impl From<Hazard> for Violation {
    fn from(hazard: Hazard) -> Self {
        Cause::Hazard(hazard).into()
    }
}

impl From<Excess> for Violation {
    fn from(excess: Excess) -> Self {
        Cause::Grant(excess).into()
    }
}

/// A use of registers that the kernel's descriptor does not grant.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Excess {
    #[error("{register} is beyond the {granted} {kind} that the kernel's descriptor grants")]
    Register { register: Reg, granted: u32, kind: &'static str },
    #[error(
        "s{sgpr} overlaps {special}, which lies in the last {reserved} of the {granted} SGPRs that the kernel's descriptor grants"
    )]
    Reserved { sgpr: u32, special: &'static str, reserved: u32, granted: u32 },
    #[error("{register} is used after the wave has given its VGPRs back")]
    Released { register: Reg, by: (u64, Inst) },
    #[error("an index of {index} takes {register} beyond the last register")]
    Index { register: Reg, index: u32 },
}

/// The groups of rules that strict mode checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// What a load writes may not be used until a wait covers the load.
    Wait,
    /// Some pairs of instructions need wait states, or another instruction, between them.
    Hazard,
    /// A wave may only use the registers that its kernel declares, and none once it has released them.
    Registers,
}

impl Rule {
    /// What to call [the earlier instruction](Violation::earlier) of a violation.
    pub fn role_of_earlier(self) -> &'static str {
        match self {
            Self::Wait => "the load",
            Self::Hazard => "the earlier instruction",
            Self::Registers => "the instruction that released the registers",
        }
    }
}

impl Violation {
    /// Which sort of rule was broken.
    pub fn rule(&self) -> Rule {
        match &*self.0 {
            Cause::Hazard(Hazard { need: Need::Load { .. } | Need::LoadIntoLds { .. }, .. }) => Rule::Wait,
            Cause::OtherWave(..) => Rule::Wait,
            Cause::Hazard(_) => Rule::Hazard,
            Cause::Grant(_) => Rule::Registers,
        }
    }

    /// The address of the earlier instruction that this one depends on, and that instruction.
    pub fn earlier(&self) -> Option<(u64, Inst)> {
        match &*self.0 {
            Cause::Hazard(hazard) | Cause::OtherWave(_, hazard) => Some((hazard.address, hazard.earlier)),
            Cause::Grant(Excess::Released { by, .. }) => Some(*by),
            Cause::Grant(_) => None,
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Cause::Hazard(hazard) => hazard.fmt(f),
            Cause::OtherWave(wave, hazard) => {
                let wait: Vec<_> = hazard.remedy().iter().map(Inst::to_string).collect();
                write!(f, "LDS is used while a load into it by wave {wave} may be under way")?;
                write!(f, " (that wave needs `{}` before the barrier)", wait.join("; "))
            }
            Cause::Grant(excess) => excess.fmt(f),
        }
    }
}
