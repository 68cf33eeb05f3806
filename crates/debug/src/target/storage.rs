//! Where a value's bytes are stored: in a register, in memory, or only in the debugger.

use super::{Address, Lane, Register, State, WaveId};
use crate::error::command_error;
use crate::{Error, Result};

/// Where the bytes of a value are stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// In a register, starting at this byte offset.
    Register(WaveId, Register, usize),
    Memory(Address, Option<Lane>),
    /// Not stored in the inferior. The debugger has computed these bytes.
    Computed(Vec<u8>),
}

impl Storage {
    pub(crate) fn read(&self, state: &dyn State, bytes: &mut [u8]) -> Result<()> {
        let (all, start) = match self {
            Self::Memory(address, lane) => return state.read(*address, *lane, bytes),
            Self::Register(wave, register, start) => (&state.register(*wave, register)?, *start),
            Self::Computed(all) => (all, 0),
        };
        bytes.copy_from_slice(all.get(start..start + bytes.len()).ok_or_else(too_short)?);
        Ok(())
    }

    pub(crate) fn write(&self, state: &dyn State, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Memory(address, lane) => state.write(*address, *lane, bytes),
            Self::Register(wave, register, start) => {
                let mut all = state.register(*wave, register)?;
                all.get_mut(*start..start + bytes.len()).ok_or_else(too_short)?.copy_from_slice(bytes);
                state.set_register(*wave, register, &all)
            }
            Self::Computed(_) => Err(command_error!("Left operand of assignment is not an lvalue.")),
        }
    }

    /// The storage that starts `bytes` further on.
    pub(crate) fn plus(&self, bytes: usize) -> Self {
        match self {
            Self::Register(wave, register, start) => Self::Register(*wave, register.clone(), start + bytes),
            Self::Memory(address, lane) => Self::Memory(address.plus(bytes as u64), *lane),
            Self::Computed(all) => Self::Computed(all.get(bytes..).unwrap_or_default().to_vec()),
        }
    }

    /// Reads the first 32 bits.
    pub(crate) fn word(&self, state: &dyn State) -> Result<u32> {
        let mut bytes = [0; 4];
        self.read(state, &mut bytes).map(|()| u32::from_le_bytes(bytes))
    }
}

fn too_short() -> Error {
    command_error!("The value is larger than the register or constant that holds it.")
}
