//! An allocator with which the virtual driver's threads never wait for a thread of the program.
//!
//! A debugger stops the program's threads anywhere, and still needs answers from the driver. Such a thread can
//! hold the locks of `malloc`; one that is stopped in `fork` holds them all. So the driver's threads allocate from
//! lock-free lists in an arena of their own, and leave it to the program's threads to free what came from `malloc`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use std::{process, ptr};

/// Blocks are powers of two from this size, and are identified by an index: their offset in such units.
const UNIT: usize = 16;
/// As much as an index of 32 bits can reach. Only pages that are touched cost memory.
const ARENA_SIZE: usize = UNIT << 32;
const PAGE: usize = 4096;
/// From this size on, a free block's pages go back to the system.
const LARGE: usize = 4 << 20;

/// The process that has opened the GPU, and the start of the arena. Both are 0 in any other process.
static PROGRAM: AtomicU32 = AtomicU32::new(0);
static START: AtomicUsize = AtomicUsize::new(0);
/// The bytes that have been handed out. Offset 0 is never used, so it ends a list.
static USED: AtomicUsize = AtomicUsize::new(UNIT);
/// For each size, the first free block, which holds the index of the next. The high half counts changes, which
/// prevents the ABA problem: a compare-and-swap notices a block that was taken and put back meanwhile.
static FREE: [AtomicU64; usize::BITS as usize] = [const { AtomicU64::new(0) }; _];
/// Blocks of `malloc` that the driver's threads are done with. Each holds the address of the next.
static TO_FREE: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());

/// The global allocator for an executable that exports the hooks. Outside the virtual driver it is the system's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Heap;

/// Reserves the arena. From now on, the driver's threads allocate from it. They are told apart by their process ID,
/// since they share this process's memory without belonging to it.
pub(crate) fn open() {
    if START.load(Acquire) == 0 {
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the kernel picks a free range, and the advice concerns only that range.
        unsafe {
            let start = libc::mmap(ptr::null_mut(), ARENA_SIZE, libc::PROT_READ | libc::PROT_WRITE, kind, -1, 0);
            if start == libc::MAP_FAILED {
                return;
            }
            libc::madvise(start, ARENA_SIZE, libc::MADV_DONTDUMP);
            START.store(start as usize, Release);
        }
    }
    PROGRAM.store(process::id(), Release);
}

#[inline]
fn is_driver_thread() -> bool {
    thread_local!(static IS_DRIVER: Cell<Option<bool>> = const { Cell::new(None) });
    let program = PROGRAM.load(Acquire);
    program != 0
        && IS_DRIVER.get().unwrap_or_else(|| {
            IS_DRIVER.set(Some(process::id() != program));
            process::id() != program
        })
}

fn is_ours(block: *mut u8) -> bool {
    let start = START.load(Relaxed);
    start != 0 && (block as usize).wrapping_sub(start) < ARENA_SIZE
}

fn block_size(layout: Layout) -> usize {
    layout.size().max(layout.align()).max(UNIT).next_power_of_two()
}

fn next_link(block: *mut u8) -> &'static AtomicU32 {
    // SAFETY: blocks are aligned, and the arena is never unmapped. A reader that comes after another thread has taken
    // the block sees that thread's data, and then fails its compare-and-swap.
    unsafe { AtomicU32::from_ptr(block.cast()) }
}

/// The value of a free list after its first block has changed to the one with the index `first`.
fn list_with_head(list: u64, first: u32) -> u64 {
    (list | u64::from(u32::MAX)).wrapping_add(1) | u64::from(first)
}

/// Takes a block from its free list, or else from the unused end of the arena. Also says whether it is all zeros.
fn allocate_block(layout: Layout) -> Option<(*mut u8, bool)> {
    let size = Some(block_size(layout)).filter(|_| layout.align() <= PAGE)?;
    let block_at = |offset: usize| (START.load(Relaxed) + offset) as *mut u8;
    let first = |list: u64| block_at(list as u32 as usize * UNIT);
    let pop = |list: u64| (list as u32 != 0).then(|| list_with_head(list, next_link(first(list)).load(Relaxed)));
    if let Ok(list) = FREE[size.ilog2() as usize].fetch_update(AcqRel, Acquire, pop) {
        next_link(first(list)).store(0, Relaxed);
        return Some((first(list), size >= LARGE));
    }
    let aligned = |used: usize| used.next_multiple_of(size.min(PAGE));
    let used =
        USED.fetch_update(Relaxed, Relaxed, |used| aligned(used).checked_add(size).filter(|&end| end <= ARENA_SIZE));
    Some((block_at(aligned(used.ok()?)), true))
}

/// # Safety
/// [`allocate_block`] gave `block` for `layout`, and nothing uses it any more.
unsafe fn free_block(block: *mut u8, layout: Layout) {
    let size = block_size(layout);
    if size >= LARGE {
        // SAFETY: such a block is made of whole pages. This also zeroes them.
        unsafe { libc::madvise(block.cast(), size, libc::MADV_DONTNEED) };
    }
    let index = ((block as usize - START.load(Relaxed)) / UNIT) as u32;
    let _ = FREE[size.ilog2() as usize].fetch_update(AcqRel, Acquire, |list| {
        next_link(block).store(list as u32, Relaxed);
        Some(list_with_head(list, index))
    });
}

#[cold]
fn free_deferred() {
    let mut block = TO_FREE.swap(ptr::null_mut(), Acquire);
    while !block.is_null() {
        // SAFETY: this thread has taken the whole list. The system's allocator frees every block with `free`.
        unsafe {
            let next = block.cast::<*mut u8>().read_unaligned();
            libc::free(block.cast());
            block = next;
        }
    }
}

// SAFETY: a block is on at most one list, and only while nothing uses it. Its address tells which heap it is from.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match is_driver_thread().then(|| allocate_block(layout)).flatten() {
            Some((block, _)) => block,
            // SAFETY: the caller vouches for the layout.
            None => unsafe { System.alloc(large_enough_for_link(layout)) },
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller vouches for the layout, and the block has its size.
        unsafe {
            match is_driver_thread().then(|| allocate_block(layout)).flatten() {
                Some((block, is_zero)) => {
                    block.write_bytes(0, if is_zero { 0 } else { layout.size() });
                    block
                }
                None => System.alloc_zeroed(large_enough_for_link(layout)),
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives up the block, which has room for a link.
        unsafe {
            if is_ours(block) {
                free_block(block, layout);
            } else if is_driver_thread() {
                let _ = TO_FREE.fetch_update(Release, Relaxed, |next| {
                    block.cast::<*mut u8>().write_unaligned(next);
                    Some(block)
                });
            } else {
                System.dealloc(block, large_enough_for_link(layout));
                if !TO_FREE.load(Relaxed).is_null() {
                    free_deferred();
                }
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the block and for the new size.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            if !is_ours(block) && !is_driver_thread() {
                return System.realloc(block, large_enough_for_link(layout), large_enough_for_link(wanted).size());
            } else if is_ours(block) && block_size(wanted) == block_size(layout) {
                return block;
            }
            let new = self.alloc(wanted);
            if !new.is_null() {
                ptr::copy_nonoverlapping(block, new, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            new
        }
    }
}

/// Every block of `malloc` must be able to hold the link of [`TO_FREE`].
#[inline]
fn large_enough_for_link(layout: Layout) -> Layout {
    // SAFETY: a size that small cannot overflow when it is rounded up.
    unsafe { Layout::from_size_align_unchecked(layout.size().max(size_of::<usize>()), layout.align()) }
}

#[cfg(test)]
mod tests {
    use std::{slice, thread};

    use super::*;

    #[test]
    fn threads_never_share_a_block() {
        open();
        let churn = |mark: u8| {
            let layouts = [(1, 1), (24, 8), (100, 64), (5000, 4096)]
                .map(|(size, align)| Layout::from_size_align(size, align).unwrap());
            for _ in 0..20_000 {
                // SAFETY: each block has its layout's size, and is not used after it is put back.
                unsafe {
                    let blocks = layouts.map(|layout| (allocate_block(layout).unwrap().0, layout));
                    blocks.iter().for_each(|(block, layout)| block.write_bytes(mark, layout.size()));
                    for (block, layout) in blocks {
                        assert!(is_ours(block) && (block as usize).is_multiple_of(layout.align()));
                        assert!(slice::from_raw_parts(block, layout.size()).iter().all(|&byte| byte == mark));
                        free_block(block, layout);
                    }
                }
            }
        };
        thread::scope(|scope| (1..=4).for_each(|mark| _ = scope.spawn(move || churn(mark))));
    }

    #[test]
    fn a_large_block_comes_back_as_zeros() {
        open();
        let layout = Layout::new::<[u8; LARGE]>();
        // SAFETY: the blocks have the layout's size, and are not used after they are put back.
        unsafe {
            let blocks = [(); 2].map(|()| allocate_block(layout).unwrap().0);
            for block in blocks {
                block.write_bytes(1, LARGE);
                free_block(block, layout);
            }
            assert_eq!(allocate_block(layout), Some((blocks[1], true)));
            assert!(slice::from_raw_parts(blocks[1], LARGE).iter().all(|&byte| byte == 0));
        }
    }
}
