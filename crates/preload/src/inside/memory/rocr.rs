//! Wraps ROCr's functions that allocate and free, to add guard space and to hold freed memory back.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use wavetap_emu::PAGE_SIZE;
use wavetap_live::rocr::{
    Agent, AmdApi, COARSE_GRAINED, CoreApi, INFO_GLOBAL_FLAGS, INVALID_ALLOCATION, Pool, SUCCESS, Status, Tables,
};
use wavetap_runtime::checking::{Allocation, Contents, guard_size};
use wavetap_runtime::lock;

use super::{Buffers, RocrBuffer};

/// The runtime's own functions, and whether HIP is there to say which buffers are the program's.
static RUNTIME: Mutex<Option<(CoreApi, AmdApi, bool)>> = Mutex::new(None);

/// Puts the hooks in place, if this process runs under `check`.
///
/// # Safety
///
/// `tables` must be what ROCr has passed to `OnLoad`, which must not have returned yet.
pub(crate) unsafe fn install(tables: *const Tables, has_hip: bool) {
    let Some(buffers) = Buffers::get() else { return };
    // SAFETY: the caller vouches for the tables.
    unsafe {
        match CoreApi::read(tables).and_then(|core| Ok((core, AmdApi::read(tables)?))) {
            Ok((mut core, mut amd)) => {
                *lock(&RUNTIME) = Some((core, amd, has_hip));
                (amd.pool_allocate, amd.pool_free, core.memory_free) = (pool_allocate, pool_free, memory_free);
                (amd.memory_lock, amd.memory_lock_to_pool, amd.memory_unlock) = (pin, pin_to_pool, unpin);
                amd.ipc_memory_create = share;
                core.write(tables);
                amd.write(tables);
            }
            Err(error) => buffers.add_gap(&format!("the bounds of buffers, since {error}")),
        }
    }
}

fn runtime() -> (CoreApi, AmdApi, bool) {
    lock(&RUNTIME).expect("it is set before the hooks are installed")
}

/// ROCr rounds a size up to pages, and a large one to its blocks. What that adds lies just before the next buffer, so it
/// must be guard space too.
pub(super) fn rounded_guard(size: u64) -> u64 {
    const BLOCK_SIZE: u64 = 2 << 20;
    let total = size.saturating_add(guard_size(size));
    total.checked_next_multiple_of(if total > BLOCK_SIZE { BLOCK_SIZE } else { PAGE_SIZE }).unwrap_or(total) - size
}

unsafe extern "C" fn pool_allocate(pool: Pool, size: usize, flags: u32, address: *mut u64) -> Status {
    let (_, amd, has_hip) = runtime();
    // SAFETY: these are the caller's arguments, apart from a larger size.
    let allocate =
        |guard: u64| unsafe { (amd.pool_allocate)(pool, size.saturating_add(guard as usize), flags, address) };
    let Some(buffers) = Buffers::get().filter(|_| size > 0) else { return allocate(0) };
    let mut guard = rounded_guard(size as u64);
    if allocate(guard) != SUCCESS {
        // The last buffer that fits has no room for guard space.
        guard = 0;
        if let status @ 1.. = allocate(0) {
            return status;
        }
    }
    // SAFETY: the call has succeeded, and so has written the address.
    let (start, size) = (unsafe { *address }, size as u64);
    lock(buffers.held).of_rocr.insert(start, RocrBuffer { size, guard, is_in_quarantine: false });
    if has_hip {
        let allocation =
            Allocation::new(start..start + size, guard, "a buffer that HIP has allocated", Contents::Initialized)
                .of_runtime();
        buffers.insert(allocation);
    } else {
        let mut kind = 0;
        // SAFETY: this attribute has 32 bits.
        unsafe { (amd.pool_get_info)(pool, INFO_GLOBAL_FLAGS, &mut kind) };
        let contents = if kind & COARSE_GRAINED != 0 { Contents::Uninitialized } else { Contents::Initialized };
        buffers.claim("hsa_amd_memory_pool_allocate", start, size, guard, contents);
    }
    SUCCESS
}

unsafe extern "C" fn pool_free(address: u64) -> Status {
    // SAFETY: the argument is the caller's.
    hold_back("hsa_amd_memory_pool_free", address).unwrap_or_else(|| unsafe { (runtime().1.pool_free)(address) })
}

unsafe extern "C" fn memory_free(address: u64) -> Status {
    // SAFETY: the argument is the caller's.
    hold_back("hsa_memory_free", address).unwrap_or_else(|| unsafe { (runtime().0.memory_free)(address) })
}

/// `None` if the buffer does not come from [`pool_allocate`].
fn hold_back(function: &str, address: u64) -> Option<Status> {
    let buffers = Buffers::get()?;
    let RocrBuffer { size, guard, is_in_quarantine } = lock(buffers.held)
        .of_rocr
        .get_mut(&address)
        .map(|buffer| std::mem::replace(buffer, RocrBuffer { is_in_quarantine: true, ..*buffer }))?;
    if is_in_quarantine {
        buffers.check_free(function, address);
        return Some(INVALID_ALLOCATION);
    }
    buffers.mark_freed(address);
    buffers.driver.exempt_memory(address, size + guard);
    let released = lock(buffers.held).rocr.add(address, size);
    release(buffers, released);
    Some(SUCCESS)
}

fn release(buffers: Buffers, addresses: Vec<u64>) {
    for address in addresses {
        buffers.driver.exempt_memory(address, 0);
        lock(buffers.held).of_rocr.remove(&address);
        buffers.recorder.checking.allocations().remove(address);
        // SAFETY: the program has freed this buffer, and ROCr has not heard of that yet.
        unsafe { (runtime().1.pool_free)(address) };
    }
}

/// ROCr shares only whole buffers, and to it the guard space is a part of one.
unsafe extern "C" fn share(address: u64, size: usize, handle: *mut c_void) -> Status {
    let buffer = Buffers::get().and_then(|buffers| lock(buffers.held).of_rocr.get(&address).copied());
    let is_whole = |buffer: &RocrBuffer| buffer.size.div_ceil(PAGE_SIZE) == (size as u64).div_ceil(PAGE_SIZE);
    let size = buffer.filter(is_whole).map_or(size, |buffer| (buffer.size + buffer.guard) as usize);
    Buffers::get().inspect(|buffers| buffers.share(address));
    // SAFETY: these are the caller's arguments, apart from a larger size.
    unsafe { (runtime().1.ipc_memory_create)(address, size, handle) }
}

unsafe extern "C" fn pin(address: u64, size: usize, agents: *mut Agent, count: c_int, result: *mut u64) -> Status {
    // SAFETY: the arguments are the caller's.
    pin_with(address, size, || unsafe { (runtime().1.memory_lock)(address, size, agents, count, result) })
}

unsafe extern "C" fn pin_to_pool(
    address: u64,
    size: usize,
    agents: *mut Agent,
    count: c_int,
    pool: Pool,
    flags: u32,
    result: *mut u64,
) -> Status {
    let real = runtime().1.memory_lock_to_pool;
    // SAFETY: the arguments are the caller's.
    pin_with(address, size, || unsafe { real(address, size, agents, count, pool, flags, result) })
}

fn pin_with(address: u64, size: usize, real: impl FnOnce() -> Status) -> Status {
    let Some(buffers) = Buffers::get() else { return real() };
    // This comes first, or another thread that unpins the same pages could take them away in between.
    lock(buffers.held).pinned.push(address..address.saturating_add(size as u64));
    let status = real();
    if status != SUCCESS {
        let pinned = &mut lock(buffers.held).pinned;
        pinned.iter().rposition(|it| it.start == address).map(|index| pinned.remove(index));
    }
    status
}

/// ROCr leaves the GPU its access to memory that it unpins. A kernel that used such memory would go unnoticed.
unsafe extern "C" fn unpin(address: u64) -> Status {
    // SAFETY: the argument is the caller's.
    let status = unsafe { (runtime().1.memory_unlock)(address) };
    let Some(buffers) = Buffers::get() else { return status };
    let pinned = &mut lock(buffers.held).pinned;
    let pages =
        |range: &std::ops::Range<u64>| range.start / PAGE_SIZE * PAGE_SIZE..range.end.next_multiple_of(PAGE_SIZE);
    // Of two ranges with one start, the longer may be the one that is still in use.
    let shortest =
        (0..pinned.len()).filter(|&index| pinned[index].start == address).min_by_key(|&index| pinned[index].end);
    if let Some(unpinned) = shortest.map(|index| pages(&pinned.remove(index))) {
        let overlaps = |other: std::ops::Range<u64>| other.start < unpinned.end && unpinned.start < other.end;
        if !pinned.iter().map(pages).any(overlaps) && buffers.recorder.checking.allocations().at(address).is_none() {
            buffers.driver.forget_host_pages(unpinned);
        }
    }
    status
}
