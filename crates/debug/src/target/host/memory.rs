//! A process's memory, and the breakpoints in its host code.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::ptrace::BREAKPOINT;
use crate::target::Tid;

/// The address space of a process. It must be opened again after an `exec`.
pub(crate) struct Memory {
    file: File,
    /// The bytes that each breakpoint replaced.
    breakpoints: RefCell<BTreeMap<u64, [u8; BREAKPOINT.len()]>>,
}

impl Memory {
    pub(crate) fn open(process: Tid) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(format!("/proc/{process}/mem"))?;
        Ok(Self { file, breakpoints: RefCell::default() })
    }

    /// Returns the number of bytes read. Zero means that the process has exited.
    pub(crate) fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(bytes, address)
    }

    /// Returns the number of bytes written. Zero means that the process has exited.
    pub(crate) fn write(&self, address: u64, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_at(bytes, address)
    }

    pub(crate) fn insert_breakpoint(&self, address: u64) -> io::Result<()> {
        if !self.has_breakpoint(address) {
            let mut replaced = [0; BREAKPOINT.len()];
            self.file.read_exact_at(&mut replaced, address)?;
            self.file.write_all_at(BREAKPOINT, address)?;
            self.breakpoints.borrow_mut().insert(address, replaced);
        }
        Ok(())
    }

    pub(crate) fn remove_breakpoint(&self, address: u64) -> io::Result<()> {
        self.breakpoints.borrow_mut().remove(&address).map_or(Ok(()), |bytes| self.file.write_all_at(&bytes, address))
    }

    pub(super) fn has_breakpoint(&self, address: u64) -> bool {
        self.breakpoints.borrow().contains_key(&address)
    }

    /// Restores the original code in `copy`, which is either this address space or that of a forked child.
    pub(super) fn remove_breakpoints_from(&self, copy: &Self) -> io::Result<()> {
        self.breakpoints.borrow().iter().try_for_each(|(&address, bytes)| copy.file.write_all_at(bytes, address))
    }
}
