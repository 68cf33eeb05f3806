//! Maps the caller's own arrays into the GPU's address space.
//!
//! An array is moved away from its neighbours by adding a multiple of [`DISTANCE`] to its host address. That keeps its
//! alignment. It also means that a GPU address can only ever stand for one byte of the host, so a pointer that is left
//! over from an earlier launch may fault, but never leads into another array.

use std::ops::Range;
use std::sync::Arc;

use wavetap_emu::{Memory, MemoryError, Protection};
use wavetap_findings::INDEX_REACH;
use wavetap_runtime::job::{HostArray, Placement};

use crate::error::Error;

/// So far that a wrong index leads to an address that is nearer to the array which was meant than to any other.
const DISTANCE: u64 = 4 * INDEX_REACH;
/// The host's addresses fill the lower half of the GPU's, which leaves room for this many multiples of [`DISTANCE`].
const PLACES: u64 = (1 << 47) / DISTANCE;

/// Arrays that are mapped. They are unmapped when this is dropped.
pub(crate) struct MappedArrays {
    memory: Arc<Memory>,
    regions: Vec<Region>,
}

/// One array, or several that overlap. Those must have the same distances on the GPU, or races between them go unseen.
struct Region {
    host: Range<u64>,
    protection: Protection,
    placement: Placement,
    name: String,
    /// What is added to a host address.
    shift: u64,
}

impl MappedArrays {
    pub(crate) fn new<'a>(memory: Arc<Memory>, arrays: impl IntoIterator<Item = &'a HostArray>) -> Result<Self, Error> {
        let mut mapped = Self { memory, regions: Vec::new() };
        let mut places = 1..PLACES;
        for mut region in regions_of(arrays) {
            let own_place = (region.placement == Placement::AtHostAddress).then_some(0);
            let mut shifts = own_place.into_iter().chain(&mut places).map(|place| place * DISTANCE);
            region.shift = shifts.find(|&shift| mapped.map(&region, shift).is_ok()).ok_or(Error::TooManyArrays)?;
            mapped.regions.push(region);
        }
        Ok(mapped)
    }

    fn map(&self, Region { host, protection, .. }: &Region, shift: u64) -> Result<(), MemoryError> {
        let bytes = std::ptr::with_exposed_provenance_mut(host.start as usize);
        // SAFETY: the region consists of `HostArray`s, whose makers vouch for their bytes while a launch uses them. The
        // launch drops `self` once its waves have stopped, which unmaps the region.
        unsafe { self.memory.map(host.start + shift, host.end - host.start, bytes, *protection) }
    }

    /// The pointer that a kernel gets for one of the arrays.
    pub(crate) fn pointer_to(&self, array: &HostArray) -> u64 {
        let own = array.addresses();
        let holds = |it: &&Region| {
            (it.protection, it.host.is_empty()) == (array.protection(), own.is_empty())
                && it.host.start <= own.start
                && own.end <= it.host.end
        };
        self.regions.iter().find(holds).map_or(0, |region| own.start + region.shift + array.pointer_offset)
    }

    /// The GPU addresses of each region, with its name.
    pub(crate) fn names(&self) -> impl Iterator<Item = (Range<u64>, String)> {
        self.regions.iter().map(|it| (it.host.start + it.shift..it.host.end + it.shift, it.name.clone()))
    }
}

impl Drop for MappedArrays {
    fn drop(&mut self) {
        self.regions.iter().for_each(|region| _ = self.memory.unmap(region.host.start + region.shift));
    }
}

/// Joins the arrays that overlap. A read-only view stays apart from a writable one, so that it stays read-only.
fn regions_of<'a>(arrays: impl IntoIterator<Item = &'a HostArray>) -> Vec<Region> {
    let mut arrays = Vec::from_iter(arrays);
    let class = |array: &HostArray| (array.addresses().is_empty(), array.protection() == Protection::ReadOnly);
    arrays.sort_by_key(|array| (class(array), array.addresses().start));
    let mut regions: Vec<Region> = Vec::new();
    for array in arrays {
        let (host, protection, name) = (array.addresses(), array.protection(), &array.name);
        let overlaps = |last: &Region| last.protection == protection && !host.is_empty() && host.start < last.host.end;
        if let Some(last) = regions.last_mut().filter(|last| overlaps(last)) {
            last.host.end = last.host.end.max(host.end);
            last.name = format!("{} and {name}", last.name);
        } else {
            // An empty array must not pass for the start of another that has the same address.
            let placement = if host.is_empty() { Placement::Apart } else { array.placement };
            regions.push(Region { host, protection, placement, name: name.clone(), shift: 0 });
        }
    }
    regions
}
