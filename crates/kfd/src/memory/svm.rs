//! Shared virtual memory: the attributes that the runtime gives to ranges of ordinary host memory.
//!
//! Managed and pinned memory are made of those. No page ever moves, since the GPU's memory is the host's too. So only
//! the access rights have an effect, and locations are kept for those who ask for them.

use std::ops::Range;

use rangemap::RangeMap;
use wavetap_emu::Protection;
use wavetap_isa::Setting;

use crate::abi::{Errno, SvmAttribute};
use crate::config::{Config, GpuId, MAX_GPUS};

// The types of attributes.
const PREFERRED_LOCATION: u32 = 0;
const PREFETCH_LOCATION: u32 = 1;
const ACCESS: u32 = 2;
const ACCESS_IN_PLACE: u32 = 3;
const NO_ACCESS: u32 = 4;
const SET_FLAGS: u32 = 5;
const CLEAR_FLAGS: u32 = 6;
const GRANULARITY: u32 = 7;

// The locations that are not a GPU's ID.
const SYSTEM_MEMORY: u32 = 0;
const NO_LOCATION: u32 = u32::MAX;

// Flags.
const HOST_ACCESS: u32 = 1;
const COHERENT: u32 = 2;
const GPU_READ_ONLY: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Attributes {
    preferred: u32,
    prefetched: u32,
    /// For each GPU, [`ACCESS`], [`ACCESS_IN_PLACE`] or [`NO_ACCESS`].
    access: [u32; MAX_GPUS as usize],
    flags: u32,
    /// The base 2 logarithm of the number of pages that would move together.
    granularity: u32,
}

pub(crate) struct SharedVirtualMemory {
    config: Config,
    /// What a range has until something else is set.
    defaults: Attributes,
    ranges: RangeMap<u64, Attributes>,
}

impl SharedVirtualMemory {
    pub(crate) fn new(config: &Config) -> Self {
        let access = if config.target.xnack() == Setting::On { ACCESS } else { NO_ACCESS };
        let defaults = Attributes {
            preferred: NO_LOCATION,
            prefetched: NO_LOCATION,
            access: [access; MAX_GPUS as usize],
            flags: HOST_ACCESS | COHERENT,
            granularity: 9,
        };
        Self { config: config.clone(), defaults, ranges: RangeMap::new() }
    }

    pub(crate) fn overlaps(&self, range: &Range<u64>) -> bool {
        self.ranges.overlaps(range)
    }

    pub(crate) fn remove(&mut self, range: Range<u64>) {
        self.ranges.remove(range);
    }

    /// Changes all of the range or, after an error, none of it.
    pub(crate) fn set(&mut self, range: Range<u64>, changes: &[SvmAttribute]) -> Result<(), Errno> {
        let gaps = self.ranges.gaps(&range).map(|gap| (gap, self.defaults));
        let mut parts: Vec<_> = self.parts(&range).chain(gaps).collect();
        for (_, attributes) in &mut parts {
            changes.iter().try_for_each(|&change| self.apply(change, attributes))?;
        }
        self.ranges.extend(parts);
        Ok(())
    }

    fn apply(&self, SvmAttribute { kind, value }: SvmAttribute, attributes: &mut Attributes) -> Result<(), Errno> {
        let gpu = self.config.gpu_id(value);
        let is_location = gpu.is_some() || value == SYSTEM_MEMORY;
        match kind {
            PREFERRED_LOCATION if is_location || value == NO_LOCATION => attributes.preferred = value,
            PREFETCH_LOCATION if is_location => attributes.prefetched = value,
            ACCESS | ACCESS_IN_PLACE | NO_ACCESS => attributes.access[gpu.ok_or(Errno::INVALID)?.index()] = kind,
            SET_FLAGS => attributes.flags |= value,
            CLEAR_FLAGS => attributes.flags &= !value,
            GRANULARITY => attributes.granularity = value.min(63),
            _ => return Err(Errno::INVALID),
        }
        Ok(())
    }

    /// Answers each query with what holds for all of the range. As in Linux, parts that were never set do not count.
    pub(crate) fn get(&self, range: Range<u64>, queries: &mut [SvmAttribute]) -> Result<(), Errno> {
        let mut parts: Vec<_> = self.parts(&range).map(|(_, attributes)| attributes).collect();
        if parts.is_empty() {
            parts.push(self.defaults);
        }
        let common = |field: &dyn Fn(&Attributes) -> u32| {
            Some(field(&parts[0])).filter(|&first| parts.iter().all(|part| field(part) == first))
        };
        for SvmAttribute { kind, value } in queries {
            match *kind {
                PREFERRED_LOCATION => *value = common(&|part| part.preferred).unwrap_or(NO_LOCATION),
                PREFETCH_LOCATION => *value = common(&|part| part.prefetched).unwrap_or(NO_LOCATION),
                ACCESS => {
                    let gpu = self.config.gpu_id(*value).ok_or(Errno::INVALID)?;
                    *kind = common(&|part| part.access[gpu.index()]).unwrap_or(NO_ACCESS);
                }
                SET_FLAGS => *value = parts.iter().fold(u32::MAX, |all, part| all & part.flags),
                CLEAR_FLAGS => *value = parts.iter().fold(u32::MAX, |none, part| none & !part.flags),
                GRANULARITY => *value = parts.iter().fold(u32::MAX, |least, part| least.min(part.granularity)),
                _ => return Err(Errno::INVALID),
            }
        }
        Ok(())
    }

    /// What `gpu` may do with those parts of `range` that have attributes.
    pub(crate) fn rights(
        &self,
        gpu: GpuId,
        range: &Range<u64>,
    ) -> impl Iterator<Item = (Range<u64>, Option<Protection>)> {
        self.parts(range).map(move |(part, Attributes { access, flags, .. })| {
            let protection = if flags & GPU_READ_ONLY != 0 { Protection::ReadOnly } else { Protection::ReadWrite };
            (part, (access[gpu.index()] != NO_ACCESS).then_some(protection))
        })
    }

    fn parts(&self, range: &Range<u64>) -> impl Iterator<Item = (Range<u64>, Attributes)> {
        let within = |part: &Range<u64>| part.start.max(range.start)..part.end.min(range.end);
        self.ranges.overlapping(range.clone()).map(move |(part, &attributes)| (within(part), attributes))
    }
}
