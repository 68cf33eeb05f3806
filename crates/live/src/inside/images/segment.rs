//! Whether a buffer is part of the program or of one of its libraries.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::slice;

/// The loaded segment that a buffer lies in. ROCr names such a buffer by `file` and `offset`, whatever it holds.
pub(super) struct Segment {
    pub is_writable: bool,
    file: PathBuf,
    /// Where the buffer would be in the file.
    offset: u64,
}

impl Segment {
    pub fn around(buffer: &[u8]) -> Option<Self> {
        let mut search = (buffer.as_ptr() as u64, None);
        // SAFETY: `search` has the type that `visit` expects, and outlives the iteration.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }

    /// Whether the file has the same bytes as the buffer.
    pub fn file_holds(&self, buffer: &[u8]) -> bool {
        let mut stored = vec![0; buffer.len()];
        File::open(&self.file).and_then(|file| file.read_exact_at(&mut stored, self.offset)).is_ok() && stored == buffer
    }
}

unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _size: usize, search: *mut c_void) -> c_int {
    // SAFETY: `search` is the pair in `around`. The dynamic loader passes an object with a name and so many headers.
    let ((address, found), bias, name, headers) = unsafe {
        let libc::dl_phdr_info { dlpi_addr, dlpi_name, dlpi_phdr, dlpi_phnum, .. } = *object;
        let headers = slice::from_raw_parts(dlpi_phdr, dlpi_phnum.into());
        (&mut *search.cast::<(u64, Option<Segment>)>(), dlpi_addr, CStr::from_ptr(dlpi_name), headers)
    };
    *found = headers.iter().filter(|header| header.p_type == libc::PT_LOAD).find_map(|header| {
        let within = address.wrapping_sub(bias).wrapping_sub(header.p_vaddr);
        (within < header.p_memsz).then(|| Segment {
            is_writable: header.p_flags & libc::PF_W != 0,
            // The program itself has no name here.
            file: if name.is_empty() { "/proc/self/exe".into() } else { OsStr::from_bytes(name.to_bytes()).into() },
            offset: header.p_offset + within,
        })
    });
    found.is_some().into()
}
