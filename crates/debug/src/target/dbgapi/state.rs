//! Reads and writes registers and memory through amd-dbgapi.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::abi::{self, ArchitectureId, GLOBAL_SPACE, NO_LANE, RegisterId, SpaceId, Status};
use super::gpus::Gpus;
use super::library::{CallError, call};
use crate::error::command_error;
use crate::target::{Address, Lane, Register, Space, WaveId};
use crate::{Error, Result};

/// A cache of each architecture's register IDs by name. A name can have several IDs, such as one for each wave size.
#[derive(Default)]
pub(super) struct Registers(RefCell<HashMap<ArchitectureId, HashMap<Register, Vec<RegisterId>>>>);

impl Gpus {
    pub(super) fn registers(&self, wave: WaveId) -> Result<Vec<Register>> {
        let list = self.library.functions.wave_register_list;
        // SAFETY: the function stores a count and a list that the caller must free.
        let ids = unsafe { self.library.collect(|count, items| list(wave, count, items)) }?;
        ids.into_iter().map(|id| self.name(id)).collect()
    }

    pub(super) fn register(&self, wave: WaveId, register: &Register) -> Result<Vec<u8>> {
        let id = self.find(wave, register)?;
        let mut bytes = vec![0; self.library.get(id, abi::register::SIZE)?];
        // SAFETY: the length passed is that of `bytes`.
        unsafe { call!(self.library, read_register(wave, id, 0, bytes.len() as u64, bytes.as_mut_ptr())) }?;
        Ok(bytes)
    }

    pub(super) fn set_register(&self, wave: WaveId, register: &Register, bytes: &[u8]) -> Result<()> {
        let id = self.find(wave, register)?;
        // SAFETY: the length passed is that of `bytes`.
        Ok(unsafe { call!(self.library, write_register(wave, id, 0, bytes.len() as u64, bytes.as_ptr())) }?)
    }

    fn name(&self, id: RegisterId) -> Result<Register> {
        Ok(Register::named(&self.library.text(id, abi::register::NAME)?))
    }

    fn find(&self, wave: WaveId, register: &Register) -> Result<RegisterId> {
        let architecture = self.library.get(wave, abi::wave::ARCHITECTURE)?;
        let mut known = self.registers.0.borrow_mut();
        let names = match known.entry(architecture) {
            Entry::Occupied(names) => names.into_mut(),
            Entry::Vacant(vacant) => {
                let (list, mut names) =
                    (self.library.functions.architecture_register_list, HashMap::<_, Vec<_>>::new());
                // SAFETY: the function stores a count and a list that the caller must free.
                for id in unsafe { self.library.collect(|count, items| list(architecture, count, items)) }? {
                    names.entry(self.name(id)?).or_default().push(id);
                }
                vacant.insert(names)
            }
        };
        for &id in names.get(register).into_iter().flatten() {
            let mut exists = 0;
            call!(self.library, wave_register_exists(wave, id, &mut exists))?;
            if exists != 0 {
                return Ok(id);
            }
        }
        Err(command_error!("This wave has no register ${register}."))
    }

    pub(super) fn read(&self, address: Address, lane: Option<Lane>, bytes: &mut [u8]) -> Result<()> {
        self.transfer(address, lane, bytes.len(), |wave, lane, space, size| {
            // SAFETY: `size` is the length of `bytes`.
            unsafe {
                call!(
                    self.library,
                    read_memory(self.process, wave, lane, space, address.offset, size, bytes.as_mut_ptr())
                )
            }
        })
    }

    pub(super) fn write(&self, address: Address, lane: Option<Lane>, bytes: &[u8]) -> Result<()> {
        self.transfer(address, lane, bytes.len(), |wave, lane, space, size| {
            // SAFETY: `size` is the length of `bytes`.
            unsafe {
                call!(self.library, write_memory(self.process, wave, lane, space, address.offset, size, bytes.as_ptr()))
            }
        })
    }

    /// Calls `copy` to read or write `size` bytes. The error has the address of the first byte that failed.
    fn transfer(
        &self,
        address: Address,
        lane: Option<Lane>,
        size: usize,
        copy: impl FnOnce(WaveId, u32, SpaceId, &mut usize) -> Result<(), CallError>,
    ) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        let (wave, index, space) = match (address.space, lane) {
            (Space::Global, _) | (Space::Generic, None) => (WaveId(0), NO_LANE, GLOBAL_SPACE),
            (space, Some(Lane { wave, index })) => (wave, index, self.space(wave, space)?),
            (_, None) => return Err(command_error!("Accessing {address} needs a wave. Select one with `thread`.")),
        };
        let mut moved = size;
        match copy(wave, index, space, &mut moved) {
            Ok(()) if moved == size => Ok(()),
            Ok(()) => Err(Error::Memory(address.plus(moved as u64).to_string())),
            Err(failure)
                if [Status::MEMORY_ACCESS, Status::INVALID_ADDRESS_SPACE_CONVERSION].contains(&failure.status) =>
            {
                Err(Error::Memory(address.to_string()))
            }
            Err(failure) => Err(failure.into()),
        }
    }

    fn space(&self, wave: WaveId, space: Space) -> Result<SpaceId> {
        // The `DW_ASPACE` numbers of LLVM's AMDGPU guide.
        let number = match space {
            Space::Global => 0,
            Space::Generic => 1,
            Space::Local => 3,
            Space::Private => 5,
        };
        let (architecture, mut id) = (self.library.get(wave, abi::wave::ARCHITECTURE)?, SpaceId::default());
        call!(self.library, dwarf_address_space_to_address_space(architecture, number, &mut id))?;
        Ok(id)
    }
}
