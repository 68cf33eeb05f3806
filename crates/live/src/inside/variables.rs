//! The device variables that are set when their object is loaded, or saved when it is unloaded.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;

use wavetap_object::CodeObject;
use wavetap_runtime::modules::find_variable;
use wavetap_tools::Channel;

use super::managed::ManagedVariable;
use super::memory::{Allocation, NO_ATOMICS};
use super::process::{ProcessState, Result};
use super::snapshots::{Contents, Owner};
use super::trace::Trace;
use super::{ending, lock};
use crate::protocol::{Buffer, Event, Setting};
use crate::rocr::{Agent, Executable};

/// The variables of one object that the options concern.
pub(super) struct Variables {
    /// By the name that the user has given.
    named: HashMap<String, Variable>,
    /// The addresses of the pointers that must lead to the trace's channel.
    channels: Vec<u64>,
    needs_host_atomics: bool,
}

/// A variable at the addresses where its object is loaded.
struct Variable {
    /// Where the variable is. For a `__managed__` one, this is only its initial value.
    addresses: Range<u64>,
    /// For a `__managed__` variable, the address of the pointer to it.
    managed_pointer: Option<u64>,
}

/// The buffers of `--set` that have been allocated, by the index of their setting and their offset in its value.
pub(super) type Buffers = HashMap<(usize, usize), Allocation>;

impl Variables {
    pub fn find(process: &ProcessState, object: &CodeObject, bias: u64) -> Result<Self> {
        let mut named = HashMap::new();
        for name in process.options.variables() {
            if let Some(found) = find_variable(object, name)? {
                let start = bias.wrapping_add(found.addresses.start);
                let addresses = start..start.saturating_add(found.size());
                let managed_pointer = found.managed_pointer.map(|pointer| bias.wrapping_add(pointer));
                named.insert(name.to_owned(), Variable { addresses, managed_pointer });
            }
        }
        let channels = if process.options.trace.is_some() { Channel::variables(object)? } else { Vec::new() };
        let needs_host_atomics = !channels.is_empty() && Channel::needs_host_atomics(object)?;
        let channels = channels.iter().map(|address| bias.wrapping_add(*address)).collect();
        Ok(Self { named, channels, needs_host_atomics })
    }

    /// Sets and watches the variables, whose object has just reached the GPU.
    pub fn start(
        &self,
        process: &ProcessState,
        (executable, agent): (Executable, Agent),
        buffers: &mut Buffers,
    ) -> Result<()> {
        if self.named.is_empty() && self.channels.is_empty() {
            return Ok(());
        }
        ending::protect_results()?;
        for (name, variable) in &self.named {
            process
                .journal
                .add(&Event::Found { symbol: name.clone(), is_managed: variable.managed_pointer.is_some() })?;
        }
        if !self.channels.is_empty() {
            process.journal.add(&Event::Found { symbol: Channel::VARIABLE.into(), is_managed: false })?;
        }
        let gpu = process.runtime.core.gpu_number(agent);
        for (name, variable) in self.named.iter().filter(|(_, variable)| variable.managed_pointer.is_none()) {
            for output in process.options.dumps_of(name) {
                let contents = Contents::Output { output, gpu };
                lock(&process.watched).add(Owner::Executable(executable), variable.addresses.clone(), contents);
            }
        }
        if self.needs_host_atomics && !process.runtime.has_host_atomics(agent) {
            let advice = "compile it again with the one that `wavetap header` prints";
            return Err(format!("cannot trace code that has an older wavetap.h, since {NO_ATOMICS}; {advice}").into());
        }
        for &pointer in &self.channels {
            write(process, Channel::VARIABLE, &(pointer..pointer + 8), &Trace::address(process, agent)?.to_le_bytes())?;
        }
        // A value that does not fit must not cost the dump of a `__managed__` variable.
        let mut values = process.check(self.set(process, agent, buffers)).unwrap_or_default();
        for (name, Variable { addresses, managed_pointer }) in &self.named {
            if let &Some(pointer) = managed_pointer {
                let (size, value) = (addresses.end - addresses.start, values.remove(name));
                let name = name.clone();
                lock(&process.managed).add(ManagedVariable { name, executable, gpu, pointer, size, value });
            }
        }
        Ok(())
    }

    /// Writes the values of `--set` into the object, and returns them by name.
    pub fn set(&self, process: &ProcessState, agent: Agent, buffers: &mut Buffers) -> Result<HashMap<String, Vec<u8>>> {
        let mut values = HashMap::new();
        for (index, setting) in process.options.settings.iter().enumerate() {
            if let Some(Variable { addresses, .. }) = self.named.get(&setting.symbol) {
                let bytes = match &setting.buffers[..] {
                    [only] if setting.is_lone_input && addresses.end - addresses.start != 8 => {
                        fs::read(process.directory.data_of(index, only))?
                    }
                    _ => value(process, agent, index, setting, buffers)?,
                };
                write(process, &setting.symbol, addresses, &bytes)?;
                values.insert(setting.symbol.clone(), bytes);
            }
        }
        Ok(values)
    }
}

fn write(process: &ProcessState, symbol: &str, addresses: &Range<u64>, bytes: &[u8]) -> Result<()> {
    let size = addresses.end - addresses.start;
    if size != bytes.len() as u64 {
        return Err(format!("{symbol} has {size} bytes, but its value has {}", bytes.len()).into());
    }
    // SAFETY: the range is that of a variable of a loaded object.
    Ok(unsafe { process.runtime.core.write_device(addresses.start, bytes) }?)
}

/// The bytes of a setting, with the addresses of its buffers filled in.
fn value(
    process: &ProcessState,
    agent: Agent,
    index: usize,
    setting: &Setting,
    buffers: &mut Buffers,
) -> Result<Vec<u8>> {
    let mut bytes = setting.bytes.clone();
    for buffer in &setting.buffers {
        let allocation = match buffers.get(&(index, buffer.offset)) {
            Some(&allocation) => allocation,
            None => allocate(process, agent, index, buffer)?,
        };
        buffers.insert((index, buffer.offset), allocation);
        let address = allocation.address_for(agent, &setting.symbol)?;
        bytes[buffer.offset..][..8].copy_from_slice(&address.to_le_bytes());
    }
    Ok(bytes)
}

fn allocate(process: &ProcessState, agent: Agent, setting: usize, buffer: &Buffer) -> Result<Allocation> {
    let data = fs::read(process.directory.data_of(setting, buffer))?;
    let allocation = Allocation::new(process, agent, buffer.size, &data)?;
    if let Some(output) = buffer.output {
        let addresses = allocation.address..allocation.address + buffer.size as u64;
        lock(&process.watched).add(Owner::Runtime, addresses, Contents::Output { output, gpu: 0 });
    }
    Ok(allocation)
}
