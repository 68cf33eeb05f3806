//! The checks of strict mode that follow a wave's instructions.

use wavetap_isa::Inst;

use crate::wave::{Grant, Wave};

/// A rule that code has broken.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {}

impl Violation {
    /// The earlier instruction that the offending one depends on, with its address.
    pub fn earlier(&self) -> Option<(u64, Inst)> {
        match *self {}
    }
}

/// Follows one wave.
pub(crate) struct Checker;

impl Checker {
    pub(crate) fn new(_: &Grant) -> Self {
        Self
    }

    pub(crate) fn before(&mut self, _: &Wave, _: u64, _: &Inst) -> Result<(), Violation> {
        Ok(())
    }
}
