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

use super::segment::Segment;
use super::{Bytes, IMAGES, Image, READERS, Source, copies, lock};
use crate::hsa::{
    Agent, Api, Executable, Failure, LOADER_EXTENSION, LoadedObject, LoaderExtension, ReadPartOfFile, Reader, SUCCESS,
    Status, Tables,
};

/// The entries that the hooks hide, and the address of the tables.
static NEXT: Mutex<Option<(Api, usize)>> = Mutex::new(None);
/// This one is in no table that tools can change. Programs ask for it, and get the hook instead.
static NEXT_READ_PART: Mutex<Option<ReadPartOfFile>> = Mutex::new(None);

/// # Safety
///
/// The tables must be those that ROCr gives to `OnLoad`, during that call, and must not have these hooks yet.
pub(crate) unsafe fn install(tables: &Tables) {
    // SAFETY: the caller vouches for the tables.
    let Some(next) = (unsafe { Api::read(tables) }) else { return };
    *lock(&NEXT) = Some((next, ptr::from_ref(tables) as usize));
    let hooked = Api {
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
    // SAFETY: as above.
    unsafe { hooked.write(tables) };
}

/// The runtime is about to shut down, which unloads everything.
pub(crate) fn uninstall() {
    super::take(|_| true);
    copies::drop_unused();
}

fn next() -> Api {
    lock(&NEXT).expect("`install` has run").0
}

/// The entries that the program reaches, with every hook that came after these.
fn outermost() -> Option<Api> {
    let (_, tables) = (*lock(&NEXT))?;
    // SAFETY: ROCr's tables are static.
    unsafe { Api::read(&*(tables as *const Tables)) }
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
    if let Ok(copy) = copies::of_file(&file, offset, size) {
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
    // SAFETY: the arguments are the caller's, and `loaded` is null or has room.
    unsafe {
        match Source::of(reader) {
            Some(source) => Failure::answer(load((executable, agent), reader, &source, options), loaded),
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
) -> Result<LoadedObject, Failure> {
    let (runtime, (copy, has_right_uri)) = (next(), keep(source));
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
    lock(&IMAGES).insert(placement.bias, Arc::new(image));
    Ok(placement.handle)
}

/// A copy of the source if it needs one, and whether the URI that the runtime gives the source can stay.
fn keep(source: &Source) -> (Option<Bytes>, bool) {
    match source {
        Source::File(copy) => (Some(copy.clone()), true),
        Source::Buffer(buffer) => match Segment::around(buffer) {
            Some(segment) if !segment.is_writable => (None, true),
            Some(segment) => (Some(copies::of_buffer(buffer)), segment.file_holds(buffer)),
            // With this variable, the user has asked ROCr to name a mapped file by its path.
            None => (Some(copies::of_buffer(buffer)), env::var("HSA_LOADER_ENABLE_MMAP_URI").is_ok_and(|it| it == "1")),
        },
    }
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
    // Once the executable is gone, another thread's can get its handle. The copies must still outlast the call.
    let images = super::take(|other| other == executable);
    // SAFETY: the argument is the caller's.
    let status = unsafe { (next().executable_destroy)(executable) };
    drop(images);
    copies::drop_unused();
    status
}
