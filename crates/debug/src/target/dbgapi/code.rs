//! The loaded code objects, and the breakpoints in them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use wavetap_isa::Chip;
use wavetap_object::{Input, Process};

use super::abi::{self, ArchitectureId, ObjectId};
use super::gpus::Gpus;
use super::library::take_allocation;
use crate::Result;
use crate::error::command_error;
use crate::target::{Address, Object, Space, Tid};

/// A breakpoint instruction, and the bytes that it replaced.
struct Patch {
    trap: Vec<u8>,
    replaced: Vec<u8>,
}

struct Segment {
    end: u64,
    /// The chip that the code was compiled for.
    chip: Chip,
}

/// The code objects of a process, and the breakpoints that are inserted in them.
pub(super) struct Code {
    process: Process,
    /// The objects by amd-dbgapi's ID, which increases in load order.
    objects: BTreeMap<ObjectId, Object>,
    /// The executable segments of all objects, by start address.
    segments: BTreeMap<u64, Segment>,
    breakpoints: RefCell<BTreeMap<u64, Patch>>,
    /// Set after attaching. The objects were loaded some time ago, so the memory or file that a URI names may hold
    /// something else by now.
    may_be_stale: bool,
}

impl Code {
    pub(super) fn new(process: Tid) -> Self {
        let process = Process::new(process.as_raw() as u32);
        let (objects, segments, breakpoints) = Default::default();
        Self { process, objects, segments, breakpoints, may_be_stale: false }
    }

    pub(super) fn mark_stale(&mut self) {
        self.may_be_stale = true;
    }

    /// The bytes that the breakpoint at `address` replaced, if there is one.
    pub(super) fn original_bytes(&self, address: u64) -> Option<Vec<u8>> {
        self.breakpoints.borrow().get(&address).map(|patch| patch.replaced.clone())
    }

    /// Restores the original code in `bytes`, which were read from `address`, wherever a breakpoint has replaced it.
    pub(super) fn hide_breakpoints(&self, address: Address, bytes: &mut [u8]) {
        self.for_each_overlap(address, bytes.len(), |_, patch, within, at| bytes[at] = patch.replaced[within]);
    }

    /// Calls `visit` for each byte of a breakpoint that lies in the `size` bytes at `address`. It gets the breakpoint's
    /// address and patch, and the byte's index in the breakpoint and in the range.
    fn for_each_overlap(&self, address: Address, size: usize, mut visit: impl FnMut(u64, &mut Patch, usize, usize)) {
        const LONGEST_TRAP: u64 = 8;
        if !matches!(address.space, Space::Global | Space::Generic) {
            return;
        }
        let near = address.offset.saturating_sub(LONGEST_TRAP)..address.offset.saturating_add(size as u64);
        for (&start, patch) in self.breakpoints.borrow_mut().range_mut(near) {
            for within in 0..patch.trap.len() {
                let at = (start + within as u64).wrapping_sub(address.offset);
                if at < size as u64 {
                    visit(start, patch, within, at as usize);
                }
            }
        }
    }

    fn read(&self, uri: &str, base: u64) -> Result<Arc<[u8]>, wavetap_object::Error> {
        // `open_loaded` checks the bytes against the loaded code, which fails if the loader has patched that. Right
        // after a load, what the URI names can be trusted without the check.
        let guess = |error| if self.may_be_stale { Err(error) } else { Input::open(&uri.parse()?) };
        Ok(self.process.open_loaded(uri, base).or_else(guess)?.bytes().into())
    }

    fn add(&mut self, id: ObjectId, uri: String, base: u64) {
        let object = Object { bytes: self.read(&uri, base).map_err(|error| error.to_string()), uri, base };
        if let Some((chip, ranges)) = object.code() {
            self.segments.extend(ranges.into_iter().map(|range| (range.start, Segment { end: range.end, chip })));
        }
        self.objects.insert(id, object);
    }

    /// Forgets the objects that are not in `loaded`, which is sorted, and the breakpoints in them.
    fn forget_unloaded(&mut self, loaded: &[ObjectId]) {
        for (_, object) in self.objects.extract_if(.., |id, _| loaded.binary_search(id).is_err()) {
            for range in object.code().into_iter().flat_map(|(_, ranges)| ranges) {
                self.segments.remove(&range.start);
                // The memory of unloaded code may have been reused, so the original bytes are not written back.
                self.breakpoints.get_mut().extract_if(range, |_, _| true).for_each(drop);
            }
        }
    }

    /// The chip that the code at `address` was compiled for.
    fn chip_at(&self, address: u64) -> Option<Chip> {
        let (_, segment) = self.segments.range(..=address).next_back()?;
        (address < segment.end).then_some(segment.chip)
    }
}

impl Gpus {
    /// Lists the loaded code objects. This is called after every load, so it reads only the new ones.
    pub(super) fn objects(&mut self) -> Result<Vec<Object>> {
        let ids = self.sorted_ids(self.library.functions.process_code_object_list)?;
        self.code.forget_unloaded(&ids);
        for id in ids {
            if !self.code.objects.contains_key(&id) {
                let uri = self.library.text(id, abi::object::URI)?;
                self.code.add(id, uri, self.library.get(id, abi::object::LOAD_ADDRESS)?);
            }
        }
        self.code.may_be_stale = false;
        Ok(self.code.objects.values().cloned().collect())
    }

    pub(super) fn insert_breakpoint(&mut self, address: u64) -> Result<()> {
        let trap = self.breakpoint_instruction(self.architecture_at(address)?)?;
        let mut replaced = vec![0; trap.len()];
        self.read(Address::global(address), None, &mut replaced)?;
        self.write(Address::global(address), None, &trap)?;
        self.code.breakpoints.get_mut().insert(address, Patch { trap, replaced });
        Ok(())
    }

    pub(super) fn remove_breakpoint(&mut self, address: u64) -> Result<()> {
        let patch = self.code.breakpoints.get_mut().remove(&address);
        patch.map_or(Ok(()), |patch| self.write(Address::global(address), None, &patch.replaced))
    }

    pub(super) fn remove_all_breakpoints(&mut self) -> Result<()> {
        let patches = self.code.breakpoints.take().into_iter();
        let results: Vec<_> =
            patches.map(|(at, patch)| self.write(Address::global(at), None, &patch.replaced)).collect();
        results.into_iter().collect()
    }

    /// Inserts again the breakpoints that a write of `bytes` has overwritten. The new bytes become their original code.
    pub(super) fn reinsert_breakpoints(&self, address: Address, bytes: &[u8]) -> Result<()> {
        let mut damaged = BTreeMap::new();
        self.code.for_each_overlap(address, bytes.len(), |start, patch, within, at| {
            patch.replaced[within] = bytes[at];
            damaged.insert(start, patch.trap.clone());
        });
        damaged.iter().try_for_each(|(&start, trap)| self.write(Address::global(start), None, trap))
    }

    /// Whether memory has a breakpoint instruction at `address`. It may be the program's own.
    pub(super) fn is_trap(&self, architecture: ArchitectureId, address: u64) -> Result<bool> {
        let trap = self.breakpoint_instruction(architecture)?;
        let mut bytes = vec![0; trap.len()];
        self.read(Address::global(address), None, &mut bytes).map(|()| bytes == trap)
    }

    fn breakpoint_instruction(&self, architecture: ArchitectureId) -> Result<Vec<u8>> {
        let size = self.library.get(architecture, abi::architecture::BREAKPOINT_SIZE)?;
        // SAFETY: the query returns an allocation of `size` bytes, which the caller must free.
        Ok(unsafe { take_allocation(self.library.get(architecture, abi::architecture::BREAKPOINT)?, size) })
    }

    /// The architecture of a GPU that can run the code at `address`. A process can have GPUs of several kinds, each
    /// with its own breakpoint instruction.
    fn architecture_at(&self, address: u64) -> Result<ArchitectureId> {
        let code =
            self.code.chip_at(address).ok_or_else(|| command_error!("{address:#x} is not in loaded GPU code."))?;
        for agent in self.library.list(self.library.functions.process_agent_list, self.process)? {
            if let Some((architecture, chip)) = self.architecture_of(agent)?
                && chip.runs(code)
            {
                return Ok(architecture);
            }
        }
        Err(command_error!("This amd-dbgapi cannot debug {code}. A newer one may."))
    }
}
