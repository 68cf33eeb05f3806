//! Hooks on each way that ROCr has of reading and loading a code object. The tools' hooks come on top of these.
//!
//! `hsa_executable_load_program_code_object` needs none: it loads for no GPU, so it gives no kernel that could run.

use std::ffi::{c_char, c_int, c_void};
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, process, ptr, slice};

use wavetap_object::Input;

use super::copies::ObjectCopy;
use super::segment::Segment;
use super::{IMAGES, Image, READERS, Source};
use crate::inside::lock;
use crate::rocr::{
    Agent, CoreApi, Executable, HsaError, LOADER_EXTENSION, LoadedObject, LoaderExtension, ReadPartOfFile, Reader,
    SUCCESS, Status, Tables,
};

/// The table entries that these hooks have replaced, and the address of the tables.
static NEXT: Mutex<Option<(CoreApi, usize)>> = Mutex::new(None);
/// The loader extension's function for part of a file. It is in no table that tools can change, so the hook is put into
/// the copy of the extension that a program asks for.
static NEXT_READ_PART: Mutex<Option<ReadPartOfFile>> = Mutex::new(None);

/// # Safety
///
/// As for [`crate::install`].
pub(in crate::inside) unsafe fn install(tables: *const Tables) {
    // SAFETY: the caller vouches for the tables.
    let Ok(next) = (unsafe { CoreApi::read(tables) }) else { return };
    *lock(&NEXT) = Some((next, tables as usize));
    let hooked = CoreApi {
        system_get_extension_table,
        system_get_major_extension_table,
        reader_create_from_memory,
        reader_create_from_file,
        reader_destroy,
        executable_load_agent_code_object,
        executable_load_code_object,
        executable_destroy,
        ..next
    };
    // SAFETY: the caller vouches for the tables.
    unsafe { hooked.write(tables) };
}

/// The runtime is about to shut down, which unloads everything.
pub(in crate::inside) fn uninstall() {
    super::remove(|_| true);
    lock(&READERS).clear();
}

fn next() -> CoreApi {
    lock(&NEXT).expect("`install` has run").0
}

/// The entries that the program reaches, with every hook that came after these.
fn outermost() -> Option<CoreApi> {
    let (_, tables) = (*lock(&NEXT))?;
    // SAFETY: ROCr's tables are static.
    unsafe { CoreApi::read(tables as *const Tables) }.ok()
}

unsafe extern "C" fn system_get_extension_table(extension: u16, major: u16, minor: u16, table: *mut c_void) -> Status {
    // SAFETY: the arguments are the caller's, who has room for the table of this version.
    unsafe {
        let status = (next().system_get_extension_table)(extension, major, minor, table);
        if status == SUCCESS && extension == LOADER_EXTENSION && minor >= LoaderExtension::MINOR_VERSION {
            hook_loader_extension(table.cast());
        }
        status
    }
}

unsafe extern "C" fn system_get_major_extension_table(
    extension: u16,
    major: u16,
    size: usize,
    table: *mut c_void,
) -> Status {
    // SAFETY: the arguments are the caller's, who has room for `size` bytes.
    unsafe {
        let status = (next().system_get_major_extension_table)(extension, major, size, table);
        if status == SUCCESS && extension == LOADER_EXTENSION && size >= size_of::<LoaderExtension>() {
            hook_loader_extension(table.cast());
        }
        status
    }
}

/// # Safety
///
/// The runtime must just have filled in the table.
unsafe fn hook_loader_extension(table: *mut LoaderExtension) {
    // SAFETY: the caller vouches for the table.
    if let Some(entry) = unsafe { &mut (*table).read_part_of_file } {
        *lock(&NEXT_READ_PART) = Some(std::mem::replace(entry, read_part_of_file));
    }
}

unsafe extern "C" fn reader_create_from_memory(bytes: *const u8, size: usize, reader: *mut Reader) -> Status {
    // SAFETY: the arguments are the caller's. A reader has been made only if they are valid, and the caller must keep
    // the bytes for as long as it lives.
    unsafe {
        let status = (next().reader_create_from_memory)(bytes, size, reader);
        if status == SUCCESS {
            lock(&READERS).insert(*reader, Source::Buffer(slice::from_raw_parts(bytes, size)));
        }
        status
    }
}

unsafe extern "C" fn reader_create_from_file(file: c_int, reader: *mut Reader) -> Status {
    // SAFETY: the arguments are the caller's, and valid if a reader has been made.
    unsafe {
        let status = (next().reader_create_from_file)(file, reader);
        if status == SUCCESS {
            keep_file(*reader, file, 0, u64::MAX);
        }
        status
    }
}

unsafe extern "C" fn read_part_of_file(file: c_int, offset: usize, size: usize, reader: *mut Reader) -> Status {
    let next = lock(&NEXT_READ_PART).expect("this hook is handed out only in place of the runtime's function");
    // SAFETY: the arguments are the caller's, and valid if a reader has been made.
    unsafe {
        let status = next(file, offset, size, reader);
        if status == SUCCESS {
            keep_file(*reader, file, offset as u64, size as u64);
        }
        status
    }
}

/// If the file cannot be copied, the object loads all the same, and the tools name its kernels as not covered.
///
/// # Safety
///
/// `file` must be open.
unsafe fn keep_file(reader: Reader, file: c_int, offset: u64, size: u64) {
    // SAFETY: the descriptor is open, and is not closed here.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(file) });
    if let Ok(copy) = ObjectCopy::of_file(&file, offset, size) {
        lock(&READERS).insert(reader, Source::File(copy));
    }
}

unsafe extern "C" fn reader_destroy(reader: Reader) -> Status {
    lock(&READERS).remove(&reader);
    // SAFETY: the argument is the caller's.
    unsafe { (next().reader_destroy)(reader) }
}

unsafe extern "C" fn executable_load_agent_code_object(
    executable: Executable,
    agent: Agent,
    reader: Reader,
    options: *const c_char,
    loaded: *mut LoadedObject,
) -> Status {
    // SAFETY: the arguments are the caller's, and `loaded` is null or writable.
    unsafe {
        match Source::of(reader) {
            Some(source) => HsaError::into_status(load((executable, agent), reader, &source, options), loaded),
            None => (next().executable_load_agent_code_object)(executable, agent, reader, options, loaded),
        }
    }
}

/// # Safety
///
/// `options` must be null or a C string.
unsafe fn load(
    destination: (Executable, Agent),
    reader: Reader,
    source: &Source,
    options: *const c_char,
) -> Result<LoadedObject, HsaError> {
    let (runtime, Retention { copy, has_right_uri }) = (next(), Retention::of(source));
    let bytes = copy.as_deref().map_or(source.bytes(), AsRef::as_ref);
    // SAFETY: the caller vouches for the options, and the image below keeps the copy until it is unloaded.
    let placement = unsafe {
        if has_right_uri {
            runtime.load(destination, reader, options)
        } else {
            let own = runtime.read_memory(bytes)?;
            let placement = runtime.load(destination, own, options);
            (runtime.reader_destroy)(own);
            placement
        }
    }?;
    let image = Image {
        executable: destination.0,
        uri: placement.uri,
        address: bytes.as_ptr() as u64,
        size: bytes.len() as u64,
        copy: if copy.is_some() { copy.into() } else { OnceLock::new() },
        last_comparison: Mutex::default(),
    };
    image.release_pages();
    lock(&IMAGES).insert(placement.bias, Arc::new(image));
    Ok(placement.handle)
}

/// What it takes to keep the bytes of an object available while it is loaded.
struct Retention {
    copy: Option<Arc<ObjectCopy>>,
    /// Whether the URI that the runtime gives the source can stay. If not, the copy is loaded in its place.
    has_right_uri: bool,
}

impl Retention {
    fn of(source: &Source) -> Self {
        let (copy, has_right_uri) = match *source {
            Source::File(ref copy) => (Some(copy.clone()), true),
            Source::Buffer(buffer) => match Segment::around(buffer) {
                Some(segment) if !segment.is_writable => (None, true),
                Some(segment) if segment.file_holds(buffer) => (Some(ObjectCopy::of_buffer(buffer)), true),
                _ if !names_mapped_files() => (Some(ObjectCopy::of_buffer(buffer)), false),
                None if is_in_mapped_file(buffer) => (Some(ObjectCopy::of_buffer(buffer)), true),
                // ROCr would name a mapped copy after its temporary file, which no debugger can open.
                _ => (Some(ObjectCopy::on_heap(buffer)), false),
            },
        };
        Self { copy, has_right_uri }
    }
}

/// Whether the user has asked ROCr to give a buffer that lies in a mapped file the URI of that file.
fn names_mapped_files() -> bool {
    env::var("HSA_LOADER_ENABLE_MMAP_URI").is_ok_and(|value| value == "1")
}

fn is_in_mapped_file(buffer: &[u8]) -> bool {
    let mappings = wavetap_object::Process::new(process::id()).mappings().unwrap_or_default();
    mappings.iter().any(|mapping| mapping.file.is_some() && mapping.range.contains(&(buffer.as_ptr() as u64)))
}

/// The deprecated call, whose handle is the address of the object. It becomes a load through a reader.
unsafe extern "C" fn executable_load_code_object(
    executable: Executable,
    agent: Agent,
    object: u64,
    options: *const c_char,
) -> Status {
    // Only the object's own headers say how long it is.
    let found = format!("memory://{}#offset={object:#x}", process::id()).parse().and_then(|uri| Input::open(&uri));
    // SAFETY: the arguments are the caller's, and so many bytes at `object` have just been read.
    unsafe {
        let (Ok(found), Some(runtime)) = (found, outermost()) else {
            return (next().executable_load_code_object)(executable, agent, object, options);
        };
        let reader = match runtime.read_memory(slice::from_raw_parts(object as *const u8, found.bytes().len())) {
            Ok(reader) => reader,
            Err(failure) => return failure.status,
        };
        let status = (runtime.executable_load_agent_code_object)(executable, agent, reader, options, ptr::null_mut());
        (runtime.reader_destroy)(reader);
        status
    }
}

unsafe extern "C" fn executable_destroy(executable: Executable) -> Status {
    // The images are removed first, since another thread's new executable can get the same handle as soon as this one
    // is gone. They are dropped last, since the runtime and debuggers may read them during the call.
    let images = super::remove(|other| other == executable);
    // SAFETY: the argument is the caller's.
    let status = unsafe { (next().executable_destroy)(executable) };
    drop(images);
    status
}
