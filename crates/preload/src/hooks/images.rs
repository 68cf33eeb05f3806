//! Keeping the code objects that a program loads from its own buffers.
//!
//! The loader remembers only where they were, and a program may free them at once. A fault report needs their
//! names and lines later.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::{PoisonError, RwLock};

use crate::inside;

type CreateReader = unsafe extern "C" fn(image: *const u8, size: usize, reader: *mut u64) -> u32;

/// The start of `CoreApiTable`.
#[repr(C)]
struct CoreTable {
    version: [u32; 4],
    before: [*const c_void; 116],
    code_object_reader_create_from_memory: CreateReader,
}

static NEXT: RwLock<Option<CreateReader>> = RwLock::new(None);

/// # Safety
/// `core` is the table that ROCr passed to `OnLoad`.
pub(super) unsafe fn install(core: *mut c_void) {
    // SAFETY: the caller vouches for the table, which no other thread uses yet.
    let entry = unsafe { &mut (*core.cast::<CoreTable>()).code_object_reader_create_from_memory };
    if !std::ptr::fn_addr_eq(*entry, create_reader as CreateReader) {
        *NEXT.write().unwrap_or_else(PoisonError::into_inner) = Some(std::mem::replace(entry, create_reader));
    }
}

unsafe extern "C" fn create_reader(image: *const u8, size: usize, reader: *mut u64) -> u32 {
    let next = NEXT.read().unwrap_or_else(PoisonError::into_inner).expect("`install` has run");
    // SAFETY: these are the caller's arguments. If the runtime accepts them, `image` has `size` bytes.
    unsafe {
        let status = next(image, size, reader);
        // What lies in a program or library stays in its file.
        if status == 0 && libc::dladdr(image.cast(), MaybeUninit::uninit().as_mut_ptr()) == 0 {
            inside::keep_image(std::slice::from_raw_parts(image, size));
        }
        status
    }
}
