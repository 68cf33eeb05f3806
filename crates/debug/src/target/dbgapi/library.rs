//! Finds amd-dbgapi, checks its version, and calls it.

use std::ffi::{CStr, c_char};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, iter, ptr};

use wavetap_object::Process;

use super::abi::{Functions, LOG_WARNING, List, ProcessId, Query, Status};
use super::callbacks::{self, CALLBACKS};
use crate::{Error, Result};

const NAMES: [&str; 2] = ["librocm-dbgapi.so.0", "librocm-dbgapi.so"];
const USUAL_ROCM: &str = "/opt/rocm";
const OLDEST: (u32, u32) = (0, 75);
const NEWEST_TESTED: (u32, u32) = (0, 77);
/// The environment variable that sets the library's log level.
const LOG_VARIABLE: &str = "WAVETAP_DBGAPI_LOG";
const LOG_LEVELS: [&str; 6] = ["off", "error", "warning", "info", "trace", "verbose"];

/// The library has global state and no locking, so only one session of a process may use it.
static IN_USE: AtomicBool = AtomicBool::new(false);

/// A failed call to the library.
#[derive(Debug)]
pub(super) struct CallError {
    pub(super) status: Status,
    text: String,
}

impl From<CallError> for Error {
    fn from(failure: CallError) -> Self {
        Self::Target(failure.text)
    }
}

/// Turns a failure with the expected `status` into `None`.
pub(super) fn none_if<T>(status: Status, result: Result<T, CallError>) -> Result<Option<T>, CallError> {
    result.map(Some).or_else(|failure| if failure.status == status { Ok(None) } else { Err(failure) })
}

/// Calls a function of the library, and turns its status into a `Result` whose error names the function.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),*)) => {
        $library.check(($library.functions.$function)($($argument),*), stringify!($function))
    };
}
pub(super) use call;

/// The loaded and initialised amd-dbgapi.
pub(super) struct Library {
    pub(super) functions: Functions,
}

impl Library {
    /// Loads the library with which to debug `process`.
    pub(super) fn load(process: Process) -> Result<Self> {
        let (library, path) = open(process)?;
        let unusable = |problem: String| {
            let (major, minor) = OLDEST;
            Error::Target(format!(
                "{} {problem}. Install amd-dbgapi {major}.{minor} or later (ROCm 6.2), \
                 and put it first in LD_LIBRARY_PATH.",
                path.display()
            ))
        };
        // SAFETY: the function has had this signature in every version.
        let get_version =
            unsafe { library.get::<extern "C" fn(&mut u32, &mut u32, &mut u32)>("amd_dbgapi_get_version") };
        let (mut major, mut minor, mut patch) = (0, 0, 0);
        get_version.map_err(|_| unusable("is not amd-dbgapi".into()))?(&mut major, &mut minor, &mut patch);
        if (major, minor) < OLDEST {
            return Err(unusable(format!("is amd-dbgapi {major}.{minor}.{patch}, which is too old")));
        } else if (major, minor) > NEWEST_TESTED {
            let (tested_major, tested_minor) = NEWEST_TESTED;
            callbacks::log(format!(
                "warning: amd-dbgapi {major}.{minor}.{patch} is newer than {tested_major}.{tested_minor}, \
                 the newest that wavetap was tested with"
            ));
        }
        // SAFETY: the version has been checked, and the library is never unloaded.
        let functions = unsafe { Functions::find(Box::leak(Box::new(library))) };
        let functions = functions.map_err(|error| unusable(format!("lacks a function ({})", cause(&error))))?;
        let level = env::var(LOG_VARIABLE).map_or(Ok(LOG_WARNING), |name| {
            let unknown = || Error::Target(format!("{LOG_VARIABLE} must be one of {}.", LOG_LEVELS.join(", ")));
            LOG_LEVELS.iter().position(|&level| level == name).map(|level| level as _).ok_or_else(unknown)
        })?;
        if IN_USE.swap(true, Ordering::Acquire) {
            return Err(Error::Target("Another session of this process is using amd-dbgapi.".into()));
        }
        let this = Self { functions };
        (this.functions.set_log_level)(level);
        call!(this, initialize(&CALLBACKS))?;
        Ok(this)
    }

    pub(super) fn check(&self, status: Status, function: &str) -> Result<(), CallError> {
        if status == Status::SUCCESS {
            return Ok(());
        }
        let mut text = c"unknown error".as_ptr();
        _ = (self.functions.get_status_string)(status, &mut text);
        // SAFETY: `text` points to a static C string, either the default above or the library's.
        let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
        Err(CallError { status, text: format!("amd_dbgapi_{function} failed: {text}.") })
    }

    pub(super) fn get<H, T: Default>(&self, handle: H, query: Query<H, T>) -> Result<T, CallError> {
        let mut answer = T::default();
        let get_info = (query.function)(&self.functions);
        // SAFETY: the library writes at most `size_of::<T>()` bytes, and every bit pattern is a valid `T`.
        let status = unsafe { get_info(handle, query.number, size_of::<T>(), (&raw mut answer).cast()) };
        self.check(status, query.name).map(|()| answer)
    }

    pub(super) fn text<H>(&self, handle: H, query: Query<H, *mut c_char>) -> Result<String, CallError> {
        let text = self.get(handle, query)?;
        // SAFETY: a query for text returns a C string that the caller must free.
        let bytes = unsafe { take_allocation(text.cast::<u8>(), libc::strlen(text)) };
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(super) fn list<H: Copy>(&self, function: List<H>, process: ProcessId) -> Result<Vec<H>, CallError> {
        // SAFETY: the `changed` pointer is null, so the function always stores a count and a whole list.
        unsafe { self.collect(|count, items| function(process, count, items, ptr::null_mut())) }
    }

    /// Calls a function that returns a list, and copies the list.
    ///
    /// # Safety
    /// If `list` succeeds, it must have stored a count and an allocation of that many items, which the caller must
    /// free.
    pub(super) unsafe fn collect<H: Copy>(
        &self,
        list: impl FnOnce(*mut usize, *mut *mut H) -> Status,
    ) -> Result<Vec<H>, CallError> {
        let (mut count, mut items) = (0, ptr::null_mut());
        self.check(list(&mut count, &mut items), "*_list")?;
        // SAFETY: the caller guarantees that `list` has stored an allocation of `count` items.
        Ok(unsafe { take_allocation(items, count) })
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        _ = (self.functions.finalize)();
        IN_USE.store(false, Ordering::Release);
    }
}

/// Copies an array that the library has allocated for its caller, and frees it.
///
/// # Safety
/// `items` must be null, or point to `count` items allocated by the `allocate_memory` callback.
pub(super) unsafe fn take_allocation<T: Copy>(items: *mut T, count: usize) -> Vec<T> {
    if items.is_null() {
        return Vec::new();
    }
    // SAFETY: the caller guarantees that `items` has `count` items, and came from the matching allocator.
    unsafe {
        let copy = std::slice::from_raw_parts(items, count).to_vec();
        (CALLBACKS.deallocate_memory)(items.cast());
        copy
    }
}

/// The folder of the HIP or HSA runtime that `process` has loaded, or is linked with.
fn runtime_folder(process: Process) -> Option<PathBuf> {
    let is_runtime = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("libamdhip64") || name.starts_with("libhsa-runtime64")
    };
    let mut mapped = process.mappings().unwrap_or_default().into_iter().filter_map(|mapping| Some(mapping.file?.0));
    let runtime = mapped.find(is_runtime).or_else(|| process.linked_libraries().into_iter().find(is_runtime))?;
    runtime.parent().map(PathBuf::from)
}

/// Opens the library from the library path, from `ROCM_PATH`, from beside the runtime, or from ROCm's usual place.
fn open(process: Process) -> Result<(libloading::Library, PathBuf)> {
    let in_rocm = |root: PathBuf| [root.join("lib"), root.join("lib64")];
    let chosen = env::var_os("ROCM_PATH").filter(|path| !path.is_empty()).map(PathBuf::from);
    let folders = iter::once(PathBuf::new())
        .chain(chosen.clone().into_iter().flat_map(in_rocm))
        .chain(iter::once(process).filter_map(runtime_folder))
        .chain(chosen.is_none().then(|| USUAL_ROCM.into()).into_iter().flat_map(in_rocm));
    let mut broken = None;
    for path in folders.flat_map(|folder| NAMES.map(|name| folder.join(name))) {
        // SAFETY: loading runs the library's constructors. They are trusted, because the user chose the search path.
        match unsafe { libloading::Library::new(&path) } {
            Ok(library) => return Ok((library, path)),
            // Try the next path only if this very file is missing. A missing dependency gives the same error with
            // another name, and means a broken installation.
            Err(error) if cause(&error).starts_with(&format!("{}: cannot open", path.display())) => {}
            Err(error) => broken = broken.or(Some(cause(&error))),
        }
    }
    Err(Error::Target(match broken {
        Some(problem) => format!("Cannot load amd-dbgapi: {problem}. Repair it, or set ROCM_PATH to another ROCm."),
        None => format!(
            "Cannot find amd-dbgapi: {} is not on the library path, beside the program's HIP runtime, or in {}. \
             Install ROCm's rocm-dbgapi, and set ROCM_PATH or LD_LIBRARY_PATH. A single kernel can be debugged \
             without ROCm: see `wavetap help debug`.",
            NAMES[0],
            chosen.unwrap_or(USUAL_ROCM.into()).join("lib").display()
        ),
    }))
}

/// The dynamic loader's message for an error.
fn cause(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}
