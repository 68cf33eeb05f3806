//! The GPU memory of a launch. Each buffer is exact to the byte and has a name for findings.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use wavetap_emu::{Memory, Protection};
use wavetap_findings::BufferMap;
use wavetap_runtime::job::{Argument, BufferContents, MISSING_HOST_SERVICES, Output};

use crate::arrays::MappedArrays;
use crate::error::Error;
use crate::hostcall::Hostcalls;

pub(crate) struct Buffers {
    memory: Arc<Memory>,
    /// Those of the current dispatch.
    pub(crate) names: BufferMap,
    pub(crate) saved: Saved,
    pub(crate) hostcalls: Option<Hostcalls>,
    arrays: Option<MappedArrays>,
    /// What a runtime provides for each dispatch, by name. Allocating these again would take longer than a short
    /// kernel.
    reused: Vec<(&'static str, Range<u64>)>,
}

/// The memory that is saved after a launch.
#[derive(Clone)]
pub(crate) struct Saved {
    memory: Arc<Memory>,
    parts: Vec<(Range<u64>, Output)>,
}

impl Buffers {
    pub(crate) fn new(memory: Arc<Memory>) -> Self {
        let saved = Saved { memory: memory.clone(), parts: Vec::new() };
        Self { memory, names: BufferMap::default(), saved, hostcalls: None, arrays: None, reused: Vec::new() }
    }

    /// Forgets the buffers of a dispatch that has ended, and gives the caller's arrays back.
    pub(crate) fn end_dispatch(&mut self) {
        (self.names, self.arrays) = (BufferMap::default(), None);
        self.saved.parts.clear();
    }

    /// Puts `bytes` into the buffer with this name, and returns its address.
    pub(crate) fn fill(&mut self, name: &'static str, bytes: &[u8], protection: Protection) -> Result<u64, Error> {
        let size = bytes.len() as u64;
        let known = self.reused.iter().find(|(known, range)| *known == name && range.end - range.start == size);
        let address = match known {
            Some((_, range)) => range.start,
            None => {
                let address = self.memory.allocate(size, protection)?;
                self.reused.push((name, address..address + size));
                address
            }
        };
        self.memory.write(address, bytes)?;
        self.names.insert(address..address + size, name.to_owned());
        Ok(address)
    }

    /// Maps the caller's arrays, which must come before [`Self::encode`].
    pub(crate) fn map_arrays(&mut self, arguments: &[Argument]) -> Result<(), Error> {
        let arrays = arguments.iter().flat_map(Argument::arrays).map(|(_, array)| array);
        let mapped = self.arrays.insert(MappedArrays::new(self.memory.clone(), arrays)?);
        mapped.names().for_each(|(addresses, name)| self.names.insert(addresses, name));
        Ok(())
    }

    pub(crate) fn hostcall_address(&self) -> u64 {
        self.hostcalls.as_ref().map_or(MISSING_HOST_SERVICES, Hostcalls::addresses).start
    }

    /// Allocates the buffers in `argument`, and returns its bytes with their addresses filled in. `owner` says whose
    /// they are, as in `argument 1`, and `check` can refuse a buffer's contents.
    pub(crate) fn encode(
        &mut self,
        argument: &Argument,
        owner: impl Display,
        check: impl Fn(&BufferContents) -> Result<(), Error>,
    ) -> Result<Vec<u8>, Error> {
        let mut bytes = argument.bytes();
        let mut point = |offset: usize, address: u64| bytes[offset..][..8].copy_from_slice(&address.to_le_bytes());
        for (offset, text, buffer) in argument.buffers() {
            let address = buffer.with_contents(|contents| {
                check(&contents)?;
                let address = self.memory.allocate(contents.size, Protection::ReadWrite)?;
                self.memory.write(address, contents.data)?;
                self.names.insert(address..address + contents.size, format!("{owner} ({text})"));
                self.saved.parts.extend(contents.result.map(|output| (address..address + contents.size, output)));
                Ok::<_, Error>(address)
            })??;
            point(offset, address);
        }
        if let Some(mapped) = &self.arrays {
            argument.arrays().for_each(|(offset, array)| point(offset, mapped.pointer_to(array)));
        }
        Ok(bytes)
    }
}

impl Saved {
    pub(crate) fn add(&mut self, addresses: Range<u64>, output: Output) {
        self.parts.push((addresses, output));
    }

    /// Copies the memory as it is now.
    pub(crate) fn outputs(&self) -> Result<Vec<Output>, Error> {
        let copy = |(addresses, output): &(_, Output)| Ok(output.clone().with_bytes(read(&self.memory, addresses)?));
        self.parts.iter().map(copy).collect()
    }
}

pub(crate) fn read(memory: &Memory, addresses: &Range<u64>) -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0; addresses.end.wrapping_sub(addresses.start) as usize];
    memory.read(addresses.start, &mut bytes)?;
    Ok(bytes)
}
