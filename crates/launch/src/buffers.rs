//! The GPU memory that a launch allocates. Each buffer is exact to the byte and has a name for findings.

use std::sync::Arc;

use wavetap_emu::{Memory, Protection};
use wavetap_findings::BufferMap;
use wavetap_runtime::job::{Argument, BufferContents, Output};

use crate::error::Error;

/// Memory that is saved after the launch.
struct Saved {
    address: u64,
    size: u64,
    output: Output,
}

pub(crate) struct Buffers {
    memory: Arc<Memory>,
    pub(crate) names: BufferMap,
    saved: Vec<Saved>,
}

impl Buffers {
    pub(crate) fn new(memory: Arc<Memory>) -> Self {
        Self { memory, names: BufferMap::default(), saved: Vec::new() }
    }

    /// Allocates `size` bytes that start with `data`, and returns their address.
    pub(crate) fn allocate(
        &mut self,
        name: String,
        size: u64,
        data: &[u8],
        protection: Protection,
    ) -> Result<u64, Error> {
        let address = self.memory.allocate(size, protection)?;
        self.memory.write(address, data)?;
        self.names.insert(address..address + size, name);
        Ok(address)
    }

    /// Allocates the buffers in `argument`, and returns its bytes with their addresses filled in. `owner` says whose
    /// they are, as in `argument 1`, and `check` can refuse a buffer's contents.
    pub(crate) fn encode(
        &mut self,
        argument: &Argument,
        owner: &str,
        check: impl Fn(&BufferContents) -> Result<(), Error>,
    ) -> Result<Vec<u8>, Error> {
        let mut bytes = argument.bytes();
        for (offset, text, buffer) in argument.buffers() {
            let address = buffer.with_contents(|contents| {
                check(&contents)?;
                let name = format!("{owner} ({text})");
                let address = self.allocate(name, contents.size, contents.data, Protection::ReadWrite)?;
                if let Some(output) = contents.result {
                    self.save(address, contents.size, output);
                }
                Ok::<_, Error>(address)
            })??;
            bytes[offset..][..8].copy_from_slice(&address.to_le_bytes());
        }
        Ok(bytes)
    }

    /// Adds memory to the [outputs](Self::outputs).
    pub(crate) fn save(&mut self, address: u64, size: u64, output: Output) {
        self.saved.push(Saved { address, size, output });
    }

    pub(crate) fn read(&self, address: u64, size: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; size as usize];
        self.memory.read(address, &mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn outputs(&self) -> Result<Vec<Output>, Error> {
        self.saved.iter().map(|it| Ok(it.output.clone().with_bytes(self.read(it.address, it.size)?))).collect()
    }
}
