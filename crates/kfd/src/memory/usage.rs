//! How much of each GPU's memory is in use.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::config::{Config, GpuId};

pub(super) struct Usage {
    capacity: u64,
    /// The allocated device memory of each GPU.
    used: Vec<u64>,
    /// The end and the GPU of each range of addresses that leads to device memory, by its start.
    ranges: BTreeMap<u64, (u64, GpuId)>,
    /// The bytes that do not count as used, by the address of the program's buffer that they belong to.
    exempt: BTreeMap<u64, u64>,
    exempt_by_gpu: Vec<u64>,
}

impl Usage {
    pub(super) fn new(config: &Config) -> Self {
        let zeros = vec![0; config.gpus as usize];
        Self {
            capacity: config.memory,
            used: zeros.clone(),
            ranges: BTreeMap::new(),
            exempt: BTreeMap::new(),
            exempt_by_gpu: zeros,
        }
    }

    pub(super) fn available(&self, gpu: GpuId) -> u64 {
        self.capacity.saturating_sub(self.used[gpu.index()].saturating_sub(self.exempt_by_gpu[gpu.index()]))
    }

    pub(super) fn take(&mut self, gpu: GpuId, bytes: u64) {
        self.used[gpu.index()] += bytes;
    }

    pub(super) fn give_back(&mut self, gpu: GpuId, bytes: u64) {
        self.used[gpu.index()] -= bytes;
    }

    /// Notes that these addresses lead to memory of `gpu`.
    pub(super) fn add_range(&mut self, gpu: GpuId, range: Range<u64>) {
        self.ranges.insert(range.start, (range.end, gpu));
    }

    /// Forgets the range that starts at `address`, and what is exempt in it.
    pub(super) fn remove_range(&mut self, address: u64) {
        let Some((end, gpu)) = self.ranges.remove(&address) else { return };
        let exempt = self.exempt.extract_if(address..end, |_, _| true);
        self.exempt_by_gpu[gpu.index()] -= exempt.map(|(_, bytes)| bytes).sum::<u64>();
    }

    /// Replaces the number of bytes that are exempt for a buffer. It is ignored unless the buffer is in device memory.
    pub(super) fn exempt(&mut self, buffer: u64, bytes: u64) {
        if let Some((_, &(_, gpu))) = self.ranges.range(..=buffer).next_back().filter(|it| buffer < it.1.0) {
            let total = &mut self.exempt_by_gpu[gpu.index()];
            *total = *total + bytes - self.exempt.insert(buffer, bytes).unwrap_or(0);
        }
    }
}
