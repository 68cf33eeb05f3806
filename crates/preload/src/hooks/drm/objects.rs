//! Hooks on libdrm's buffer objects, on which ROCr builds its virtual memory API and a part of IPC.

use std::ffi::{c_int, c_void};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;

use wavetap_emu::PAGE_SIZE;
use wavetap_kfd::{BufferObject, Driver, Errno, METADATA_WORDS};

use super::{Handle, Tagged, VirtualDevice};
use crate::hooks::hooks;
use crate::inside::Process;

// `amdgpu_bo_handle_type`.
const GEM_HANDLE: c_int = 1;
const DMA_BUF: c_int = 2;

// Operations on a GPU's address space, and the rights that go with them.
const MAP: u32 = 1;
const UNMAP: u32 = 2;
const READABLE: u64 = 1 << 1;
const WRITABLE: u64 = 1 << 2;

/// `struct amdgpu_bo_import_result`.
#[repr(C)]
struct Imported {
    handle: Handle,
    size: u64,
}

/// `struct amdgpu_bo_metadata`.
#[repr(C)]
struct Metadata {
    flags_and_tiling: [u64; 2],
    bytes: u32,
    words: [u32; METADATA_WORDS],
}

/// `struct amdgpu_bo_info`.
#[repr(C)]
struct Info {
    size: u64,
    alignment: u64,
    heap: u32,
    flags: u64,
    metadata: Metadata,
}

struct VirtualObject {
    object: BufferObject,
    size: u64,
    /// Where `amdgpu_bo_cpu_map` has put it.
    mapping: Option<*mut c_void>,
}

hooks! {
    fn amdgpu_bo_import(device: Handle, kind: c_int, file: u32, result: *mut Imported) -> c_int {
        let Some(&mut VirtualDevice { gpu, .. }) = Tagged::get(device) else {
            return amdgpu_bo_import(device, kind, file, result);
        };
        status(import(gpu, kind, file as c_int).map(|imported| write(result, imported)))
    }

    fn amdgpu_bo_free(handle: Handle) -> c_int {
        let Some(VirtualObject { object, size, mapping }) = Tagged::take(handle) else { return amdgpu_bo_free(handle) };
        let released = driver().release_object(object);
        // SAFETY: the mapping ends with its object.
        mapping.inspect(|&address| _ = unsafe { libc::munmap(address, size as usize) });
        status(released)
    }

    fn amdgpu_bo_export(handle: Handle, kind: c_int, result: *mut u32) -> c_int {
        match Tagged::get(handle) {
            Some(VirtualObject { object, .. }) if kind == GEM_HANDLE => {
                write(result, object.0);
                0
            }
            Some(_) => status(Err(driver().unsupported(format_args!("behind amdgpu_bo_export with type {kind}")))),
            None => amdgpu_bo_export(handle, kind, result),
        }
    }

    fn amdgpu_bo_va_op(handle: Handle, offset: u64, size: u64, address: u64, rights: u64, operation: u32) -> c_int {
        let Some(&mut VirtualObject { object, .. }) = Tagged::get(handle) else {
            return amdgpu_bo_va_op(handle, offset, size, address, rights, operation);
        };
        let end = size.checked_next_multiple_of(PAGE_SIZE).and_then(|size| address.checked_add(size));
        status(match (operation, end) {
            // ROCr names no rights at all for memory that it attaches to.
            (MAP, Some(end)) => driver().map_object(object, offset, address..end, rights & (READABLE | WRITABLE) != READABLE),
            (UNMAP, _) => driver().unmap_object(object, address),
            _ => Err(Errno(libc::EINVAL)),
        })
    }

    fn amdgpu_bo_cpu_map(handle: Handle, result: *mut *mut c_void) -> c_int {
        let Some(object) = Tagged::get(handle) else { return amdgpu_bo_cpu_map(handle, result) };
        status(map_for_cpu(object).map(|address| write(result, address)))
    }

    fn amdgpu_bo_cpu_unmap(handle: Handle) -> c_int {
        // The mapping stays until the object is freed.
        if Tagged::<VirtualObject>::get(handle).is_some() { 0 } else { amdgpu_bo_cpu_unmap(handle) }
    }

    fn amdgpu_bo_query_info(handle: Handle, result: *mut Info) -> c_int {
        let Some(&mut VirtualObject { object, .. }) = Tagged::get(handle) else {
            return amdgpu_bo_query_info(handle, result);
        };
        status(describe(object).map(|info| write(result, info)))
    }

    fn amdgpu_bo_set_metadata(handle: Handle, metadata: *const Metadata) -> c_int {
        let Some(&mut VirtualObject { object, .. }) = Tagged::get(handle) else {
            return amdgpu_bo_set_metadata(handle, metadata);
        };
        // SAFETY: libdrm's callers pass that struct.
        let Metadata { bytes, words, .. } = unsafe { &*metadata };
        status(driver().set_metadata(object, words, *bytes))
    }
}

fn driver() -> &'static Driver {
    Process::start().driver()
}

/// libdrm returns an error as a negative number.
fn status(result: Result<(), Errno>) -> c_int {
    result.map_or_else(|errno| -errno.0, |()| 0)
}

fn write<T>(result: *mut T, value: T) {
    // SAFETY: libdrm's callers pass room for the result.
    unsafe { result.write(value) };
}

fn import(gpu: u32, kind: c_int, file: c_int) -> Result<Imported, Errno> {
    if kind != DMA_BUF {
        return Err(driver().unsupported(format_args!("behind amdgpu_bo_import with type {kind}")));
    } else if file < 0 {
        return Err(Errno(libc::EBADF));
    }
    // SAFETY: the caller keeps the descriptor during its call. If it is not open, the first use of it fails.
    let object = driver().import_object(gpu, unsafe { BorrowedFd::borrow_raw(file) })?;
    let size = driver().describe_object(object)?.size;
    Ok(Imported { handle: Tagged::new_handle(VirtualObject { object, size, mapping: None }), size })
}

fn map_for_cpu(object: &mut VirtualObject) -> Result<*mut c_void, Errno> {
    if let Some(address) = object.mapping {
        return Ok(address);
    }
    let (offset, file) = (driver().describe_object(object.object)?.mmap_offset, driver().open()?);
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the kernel picks a free range. In this library the name leads to the hook, which completes the mapping.
    match unsafe {
        libc::mmap(ptr::null_mut(), object.size as usize, access, libc::MAP_SHARED, file.as_raw_fd(), offset as _)
    } {
        libc::MAP_FAILED => Err(std::io::Error::last_os_error().into()),
        address => Ok(*object.mapping.insert(address)),
    }
}

fn describe(object: BufferObject) -> Result<Info, Errno> {
    const HOST_HEAP: u32 = 2;
    const DEVICE_HEAP: u32 = 4;

    let info = driver().describe_object(object)?;
    let mut metadata =
        Metadata { flags_and_tiling: [0; 2], bytes: info.metadata.len() as u32, words: [0; METADATA_WORDS] };
    for (index, &byte) in info.metadata.iter().enumerate() {
        metadata.words[index / 4] |= u32::from(byte) << (8 * (index % 4));
    }
    let heap = if info.is_device_memory { DEVICE_HEAP } else { HOST_HEAP };
    Ok(Info { size: info.size, alignment: PAGE_SIZE, heap, flags: 0, metadata })
}
