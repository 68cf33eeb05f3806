//! Guest memory: byte-exact ranges of GPU addresses, each backed by host memory.

mod view;
mod window;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use memmap2::{MmapOptions, MmapRaw};

pub(crate) use view::{Site, View};
pub(crate) use window::Window;

/// The unit in which hosts and GPUs map memory.
pub const PAGE_SIZE: u64 = 4096;

/// Flat addresses from here to 4 GiB above lead to the workgroup's LDS.
pub const SHARED_APERTURE: u64 = 1 << 48;
/// Flat addresses from here to 4 GiB above lead to the lane's scratch.
pub const PRIVATE_APERTURE: u64 = 2 << 48;

/// Where [`Memory::reserve`] starts. Fixed addresses make a run repeat exactly.
const FIRST_RESERVED: u64 = 0x1000_0010_0000;
/// Reserved ranges lie this far apart, so that no 32-bit index leads from one into another.
const SPACING: u64 = 1 << 36;

/// What kernels may do with a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// Loads only.
    ReadOnly,
    /// Loads, stores and atomics.
    ReadWrite,
}

/// Narrows what kernels may reach of a [`Memory`], to the allocations within its ranges.
pub trait Bounds: Send + Sync {
    /// The addresses that an access which starts at `address` must stay within. `None` if it may not start there.
    fn around(&self, address: u64) -> Option<std::ops::Range<u64>>;
}

/// Why a request to [`Memory`] failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum MemoryError {
    #[error("{len} bytes at {address:#x} overlap a mapped range or leave the address space")]
    Occupied { address: u64, len: u64 },
    #[error("{len} bytes at {address:#x} are not inside one mapped range that allows the access")]
    Inaccessible { address: u64, len: u64 },
    #[error("cannot allocate {len} bytes")]
    Exhausted { len: u64, source: std::io::Error },
}

#[derive(Clone)]
struct Region {
    start: u64,
    len: u64,
    /// The exposed address of the host's bytes.
    host: usize,
    protection: Protection,
    /// Keeps allocated bytes alive for as long as any snapshot names them.
    owner: Option<Arc<MmapRaw>>,
}

/// Regions in order of address. A running wave holds a snapshot, so that it takes no lock.
type Regions = Arc<Vec<Region>>;

fn region_at(regions: &[Region], address: u64) -> Option<&Region> {
    let region = regions[..regions.partition_point(|region| region.start <= address)].last()?;
    (address - region.start < region.len).then_some(region)
}

/// A GPU's address space. It can change while kernels run.
///
/// Ranges are exact to the byte. An access must lie inside one, unless a kernel's crosses into the next at the end of a
/// page.
#[derive(Default)]
pub struct Memory {
    regions: Mutex<Regions>,
    bounds: OnceLock<Arc<dyn Bounds>>,
    /// Counts changes to `regions` and to `bounds`.
    version: AtomicU64,
    reserved: AtomicU64,
}

impl Memory {
    /// An address space with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Maps `len` zeroed bytes at an address of its own choice. They cost host memory once touched.
    pub fn allocate(&self, len: u64, protection: Protection) -> Result<u64, MemoryError> {
        let address = self.reserve(len);
        self.allocate_at(address, len, protection)?;
        Ok(address)
    }

    /// Chooses an address for `len` bytes, far from all that it chose before.
    pub(crate) fn reserve(&self, len: u64) -> u64 {
        let span = (len / SPACING + 2).saturating_mul(SPACING);
        FIRST_RESERVED.wrapping_add(self.reserved.fetch_add(span, Ordering::Relaxed))
    }

    /// Maps `len` zeroed bytes at `address`.
    pub fn allocate_at(&self, address: u64, len: u64, protection: Protection) -> Result<(), MemoryError> {
        // Atomics are aligned by guest address, so the host's bytes keep the same place in a cache line.
        let skew = address as usize % 64;
        let size = usize::try_from(len).unwrap_or(usize::MAX).saturating_add(skew + 1);
        let pages = MmapOptions::new().len(size).map_anon().map_err(|source| MemoryError::Exhausted { len, source })?;
        // Lanes that stride through a matrix would each miss the host's TLB. This is only advice, and may fail.
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
        let pages = MmapRaw::from(pages);
        let host = pages.as_mut_ptr().expose_provenance() + skew;
        self.insert(Region { start: address, len, host, protection, owner: Some(Arc::new(pages)) })
    }

    /// Makes the `len` bytes at `host` appear at `address`.
    ///
    /// # Safety
    ///
    /// The bytes must stay valid for the accesses that `protection` allows until they are unmapped and every wave has
    /// left the block of up to 1,024 instructions that it was in by then. No Rust reference may cover them in that time.
    pub unsafe fn map(&self, address: u64, len: u64, host: *mut u8, protection: Protection) -> Result<(), MemoryError> {
        self.insert(Region { start: address, len, host: host.expose_provenance(), protection, owner: None })
    }

    /// Removes the range that starts at `address`, and says whether there was one. It does not wait for kernels.
    pub fn unmap(&self, address: u64) -> bool {
        let mut regions = self.lock();
        let Ok(index) = regions.binary_search_by_key(&address, |region| region.start) else { return false };
        Arc::make_mut(&mut regions).remove(index);
        self.version.fetch_add(1, Ordering::Release);
        true
    }

    /// Holds kernels to `bounds` from now on. Only the first call counts.
    pub fn restrict(&self, bounds: Arc<dyn Bounds>) {
        self.bounds.get_or_init(|| bounds);
        self.notice_new_bounds();
    }

    /// Makes kernels ask the bounds again, because their answers have changed.
    pub fn notice_new_bounds(&self) {
        self.version.fetch_add(1, Ordering::Release);
    }

    /// The mapped range that holds `address`.
    pub fn range_at(&self, address: u64) -> Option<std::ops::Range<u64>> {
        region_at(&self.lock(), address).map(|region| region.start..region.start + region.len)
    }

    /// The host's bytes from `address` to the end of its range. Kernels may be using them.
    pub fn translate(&self, address: u64) -> Option<(*mut [u8], Protection)> {
        region_at(&self.lock(), address).map(|region| {
            let skipped = (address - region.start) as usize;
            let first = std::ptr::with_exposed_provenance_mut(region.host + skipped);
            (std::ptr::slice_from_raw_parts_mut(first, region.len as usize - skipped), region.protection)
        })
    }

    /// Copies guest memory into `bytes`.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), MemoryError> {
        self.access(address, bytes.len(), |region| Window::of(region).read_into(address, bytes))
    }

    /// Copies `bytes` into guest memory. Ranges that were allocated here take it even if kernels can only read them.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), MemoryError> {
        self.access(address, bytes.len(), |region| Window::for_host(region).write_from(address, bytes))
    }

    /// Replaces the 8 aligned bytes at `address` atomically, and returns what they were.
    pub fn exchange(&self, address: u64, value: u64) -> Result<u64, MemoryError> {
        let mut old = 0;
        self.access(address, 8, |region| Window::of(region).update(address, true, |_| value).map(|it| old = it))?;
        Ok(old)
    }

    fn access(&self, address: u64, len: usize, copy: impl FnOnce(&Region) -> Option<()>) -> Result<(), MemoryError> {
        if len == 0 {
            return Ok(());
        }
        let region = region_at(&self.lock(), address).cloned();
        region.as_ref().and_then(copy).ok_or(MemoryError::Inaccessible { address, len: len as u64 })
    }

    fn insert(&self, region: Region) -> Result<(), MemoryError> {
        let mut regions = self.lock();
        let index = regions.partition_point(|other| other.start < region.start);
        let clear_below = regions[..index].last().is_none_or(|below| region.start - below.start >= below.len);
        let clear_above = regions.get(index).is_none_or(|above| above.start - region.start >= region.len.max(1));
        let canonical = region.start.checked_add(region.len).is_some_and(|end| end <= SHARED_APERTURE);
        if !(clear_below && clear_above && canonical) {
            return Err(MemoryError::Occupied { address: region.start, len: region.len });
        }
        Arc::make_mut(&mut regions).insert(index, region);
        self.version.fetch_add(1, Ordering::Release);
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, Regions> {
        self.regions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
