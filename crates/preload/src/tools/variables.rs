//! The device variables that are set when their object is loaded, or brought back at its end.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;

use wavetap_object::elf::SymbolKind;
use wavetap_object::{CodeObject, demangle};
use wavetap_tools::Channel;

use super::exchange::{Buffer, Event, Setting};
use super::hsa::{Agent, Executable};
use super::keeper::{self, Contents};
use super::memory::{Allocation, NO_ATOMICS};
use super::process::{Process, Result, lock};
use super::trace::Trace;

/// The variables of one object that the orders concern.
pub(super) struct Variables {
    named: HashMap<String, Range<u64>>,
    /// Those that must point to the channel.
    channels: Vec<u64>,
    needs_host_atomics: bool,
}

/// The buffers that exist, by the index of their setting and their offset in its value.
pub(super) type Buffers = HashMap<(usize, usize), Allocation>;

impl Variables {
    pub fn find(process: &Process, object: &CodeObject, bias: u64) -> Result<Self> {
        let orders = &process.orders;
        let names = orders.settings.iter().map(|setting| setting.symbol.as_str());
        let names: Vec<_> = names.chain(orders.dumps.iter().map(|(symbol, _)| symbol.as_str())).collect();
        let mut found = HashMap::new();
        let symbols = if names.is_empty() { Vec::new() } else { object.symbols()? };
        for symbol in &symbols {
            if symbol.kind != SymbolKind::OBJECT || !symbol.is_defined() || symbol.name.ends_with(".kd") {
                continue;
            }
            let (demangled, start) = (demangle(&symbol.name), bias.wrapping_add(symbol.value));
            for &name in names.iter().filter(|&&name| name == symbol.name || name == demangled) {
                // Its symbols are its initialiser, and a pointer that HIP sets later.
                let stem = symbol.name.strip_suffix(".managed").unwrap_or(&symbol.name);
                if symbols.iter().any(|other| other.name.strip_suffix(".managed") == Some(stem)) {
                    let problem = format!("{name} is __managed__, and only __device__ variables can be reached");
                    process.check::<()>(Err(problem.into()));
                    continue;
                }
                let range = start..start.saturating_add(symbol.size);
                if found.insert(name.to_owned(), range.clone()).is_some_and(|other| other != range) {
                    return Err(format!("several device variables of one code object are named {name}").into());
                }
            }
        }
        let channels = if orders.trace.is_some() { Channel::variables(object)? } else { Vec::new() };
        let needs_host_atomics = !channels.is_empty() && Channel::needs_host_atomics(object)?;
        let channels = channels.iter().map(|address| bias.wrapping_add(*address)).collect();
        Ok(Self { named: found, channels, needs_host_atomics })
    }

    /// Sets and watches the variables, whose object has just reached the GPU.
    pub fn start(
        &self,
        process: &Process,
        (executable, agent): (Executable, Agent),
        buffers: &mut Buffers,
    ) -> Result<()> {
        if self.named.is_empty() && self.channels.is_empty() {
            return Ok(());
        }
        keeper::start()?;
        let symbols = self.named.keys().map(String::as_str).chain(self.channels.first().map(|_| Channel::VARIABLE));
        symbols.into_iter().try_for_each(|symbol| process.journal.add(&Event::Found { symbol: symbol.into() }))?;
        for (symbol, output) in &process.orders.dumps {
            if let Some(range) = self.named.get(symbol) {
                let contents = Contents::Output { output: *output, gpu: process.runtime.gpu_number(agent) };
                lock(&process.watched).add(Some(executable), range.clone(), contents);
            }
        }
        if self.needs_host_atomics && !process.runtime.has_host_atomics(agent) {
            let advice = "compile it again with the one that `wavetap header` prints";
            return Err(format!("cannot trace code that has an older wavetap.h, since {NO_ATOMICS}; {advice}").into());
        }
        for &pointer in &self.channels {
            write(process, Channel::VARIABLE, &(pointer..pointer + 8), &Trace::address(process, agent)?.to_le_bytes())?;
        }
        self.set(process, agent, buffers)
    }

    /// Gives the variables of `--set` their values.
    pub fn set(&self, process: &Process, agent: Agent, buffers: &mut Buffers) -> Result<()> {
        for (index, setting) in process.orders.settings.iter().enumerate() {
            if let Some(range) = self.named.get(&setting.symbol) {
                let bytes = match &setting.buffers[..] {
                    [only] if setting.may_fill && range.end - range.start != 8 => {
                        fs::read(process.exchange.data_of(index, only))?
                    }
                    _ => value(process, agent, index, setting, buffers)?,
                };
                write(process, &setting.symbol, range, &bytes)?;
            }
        }
        Ok(())
    }
}

fn write(process: &Process, symbol: &str, range: &Range<u64>, bytes: &[u8]) -> Result<()> {
    let size = range.end - range.start;
    if size != bytes.len() as u64 {
        return Err(format!("{symbol} has {size} bytes, but its value has {}", bytes.len()).into());
    }
    // SAFETY: the range is that of a variable of a loaded object.
    Ok(unsafe { process.runtime.write_device(range.start, bytes) }?)
}

/// The bytes of a setting, with the addresses of its buffers filled in.
fn value(process: &Process, agent: Agent, index: usize, setting: &Setting, buffers: &mut Buffers) -> Result<Vec<u8>> {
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

fn allocate(process: &Process, agent: Agent, setting: usize, buffer: &Buffer) -> Result<Allocation> {
    let data = fs::read(process.exchange.data_of(setting, buffer))?;
    let allocation = Allocation::new(process, agent, buffer.size, &data)?;
    if let Some(output) = buffer.output {
        let addresses = allocation.address..allocation.address + buffer.size as u64;
        lock(&process.watched).add(None, addresses, Contents::Output { output, gpu: 0 });
    }
    Ok(allocation)
}
