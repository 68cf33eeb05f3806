//! `--set` and `--dump` for `__managed__` variables.
//!
//! Such a variable is not in its code object. The object has a pointer with the variable's name, and the initial value
//! under that name with `.managed` appended. HIP allocates memory that the host and all GPUs share, and stores its
//! address in the pointer some time after the object is loaded: at once for a module, and at the first kernel launch
//! for the program's own code. So the variable's address is looked up again at each launch until it is known, and
//! `--set` takes effect just before that kernel runs.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use super::process::{ProcessState, Result};
use super::snapshots::{self, Contents, Owner};
use super::{OWN_MEMORY, ending, lock};
use crate::protocol::Event;
use crate::rocr::Executable;

/// A `__managed__` variable that the options name, in one loaded object.
pub(super) struct ManagedVariable {
    pub name: String,
    pub executable: Executable,
    pub gpu: usize,
    /// The address of the pointer that HIP sets.
    pub pointer: u64,
    pub size: u64,
    /// What `--set` gives it.
    pub value: Option<Vec<u8>>,
}

#[derive(Default)]
pub(super) struct ManagedVariables {
    /// Those whose pointer was still null when it was last read.
    unlocated: Vec<ManagedVariable>,
    /// The others, by their address and name. Each GPU's object points to the same variable, which must be set and
    /// saved only once.
    located: HashMap<(u64, String), Executable>,
    /// The located ones that no kernel has followed yet, with their addresses.
    unset: Vec<(u64, ManagedVariable)>,
}

/// The address of each pointer to a variable that the options name. No other lock is ever taken under this one.
static POINTERS: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

/// Takes the last snapshot of a variable at `address`, which the process is about to unmap. Where the driver has shared
/// virtual memory, HIP frees `__managed__` variables in that way, without a call to ROCr.
pub fn before_unmap(address: u64) {
    // wavetap unmaps memory too, while it holds the locks that a snapshot needs.
    let is_variable = |&pointer: &u64| follow(pointer).is_ok_and(|variable| variable == address);
    let pointers = lock(&POINTERS).clone();
    if let Some(process) = pointers.iter().any(is_variable).then(ProcessState::own).flatten() {
        lock(&process.managed).release(process, address);
    }
}

fn follow(pointer: u64) -> Result<u64> {
    Ok(u64::from_le_bytes(snapshots::read(pointer..pointer + 8)?[..].try_into()?))
}

impl ManagedVariables {
    pub fn add(&mut self, variable: ManagedVariable) {
        lock(&POINTERS).insert(variable.pointer);
        self.unlocated.push(variable);
    }

    /// Sets and starts to watch the variables that HIP has allocated since the last call. A kernel is about to run.
    pub fn locate_and_set(&mut self, process: &ProcessState) {
        self.locate(process);
        for (address, variable) in self.unset.drain(..) {
            ending::save_early_at_exit();
            process.check(variable.set(address));
        }
    }

    /// Starts to watch the variables that HIP has allocated since the last call. They are not set yet, since HIP may
    /// still be about to copy their initial values.
    pub fn locate(&mut self, process: &ProcessState) {
        for (address, variable) in self.take_located(process) {
            variable.watch(process, address);
            self.unset.push((address, variable));
        }
    }

    /// Takes the last snapshot of any variable at `address`, which is about to be freed.
    pub fn release(&mut self, process: &ProcessState, address: u64) {
        self.locate(process);
        self.unset.retain(|(start, _)| *start != address);
        if self.located.extract_if(|(start, _), _| *start == address).count() > 0 {
            lock(&process.watched).release(process, |watch| watch.addresses.start == address);
        }
    }

    /// Forgets the variables of an executable that is about to be destroyed.
    pub fn forget(&mut self, process: &ProcessState, executable: Executable) {
        self.locate(process);
        self.unlocated.retain(|variable| variable.executable != executable);
        self.unset.retain(|(_, variable)| variable.executable != executable);
        self.located.retain(|_, owner| *owner != executable);
    }

    fn take_located(&mut self, process: &ProcessState) -> Vec<(u64, ManagedVariable)> {
        let mut found = Vec::new();
        for variable in std::mem::take(&mut self.unlocated) {
            match process.check(follow(variable.pointer)) {
                Some(0) => self.unlocated.push(variable),
                Some(address) if !self.located.contains_key(&(address, variable.name.clone())) => {
                    self.located.insert((address, variable.name.clone()), variable.executable);
                    let event = Event::Located { symbol: variable.name.clone() };
                    process.check(process.journal.add(&event).map_err(Into::into));
                    found.push((address, variable));
                }
                _ => {}
            }
        }
        found
    }
}

impl ManagedVariable {
    /// The runtime is in the middle of a launch, so the value is written without its help.
    fn set(&self, address: u64) -> Result<()> {
        let Some(value) = &self.value else { return Ok(()) };
        let written =
            File::options().write(true).open(OWN_MEMORY).and_then(|memory| memory.write_all_at(value, address));
        Ok(written.map_err(|error| format!("cannot set {} through {OWN_MEMORY}: {error}", self.name))?)
    }

    fn watch(&self, process: &ProcessState, address: u64) {
        for output in process.options.dumps_of(&self.name) {
            let contents = Contents::Output { output, gpu: self.gpu };
            lock(&process.watched).add(Owner::Managed(self.executable), address..address + self.size, contents);
        }
    }
}
