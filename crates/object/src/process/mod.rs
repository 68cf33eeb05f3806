//! Reads the memory mappings of a live process, and the list of code objects that ROCr has loaded in it.

mod loaded;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Command;

use crate::elf::{Elf, SectionKind, SegmentKind};
use crate::{Error, Input, Result, Uri};

/// The `r_debug` that ROCr keeps for debuggers. It has the layout of the host's dynamic loader's.
const LIST_SYMBOL: &str = "_amdgpu_r_debug";
/// No process has this many code objects, so a longer list is a cycle.
const MAX_OBJECTS: usize = 1 << 20;
const MAX_NAME: usize = 1 << 14;

/// A process on this machine, read through `/proc`. It is never stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(u32);

/// A range of a process's addresses.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mapping {
    /// The addresses.
    pub range: Range<u64>,
    /// Whether the process can load from them.
    pub readable: bool,
    /// Whether it can store to them.
    pub writable: bool,
    /// The file that is mapped there, and the file offset of the first address.
    pub file: Option<(PathBuf, u64)>,
}

/// An entry of the list that ROCr's loader keeps.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadedObject {
    /// The URI that the loader gives it.
    pub uri: String,
    /// What to add to an address in the object to get its address on the GPU.
    pub load_address: u64,
}

impl Process {
    /// The process with this ID.
    pub fn new(pid: u32) -> Self {
        Self(pid)
    }

    /// Its mappings, by address.
    pub fn mappings(self) -> Result<Vec<Mapping>> {
        let maps = fs::read(format!("/proc/{}/maps", self.0)).map_err(|error| self.access_error(error))?;
        Ok(maps.split(|&byte| byte == b'\n').filter_map(parse_mapping).collect())
    }

    /// The `NAME=VALUE` entries of the environment with which it was started. Empty if they cannot be read.
    pub fn environment(self) -> Vec<Vec<u8>> {
        let entries = fs::read(format!("/proc/{}/environ", self.0)).unwrap_or_default();
        entries.split(|&byte| byte == 0).map(Vec::from).collect()
    }

    /// The libraries that the dynamic loader gives its program, as `ldd` lists them. It need not have loaded them yet.
    pub fn linked_libraries(self) -> Vec<PathBuf> {
        let (program, environment) = (fs::read_link(format!("/proc/{}/exe", self.0)), self.environment());
        let search_path = environment.iter().find_map(|entry| entry.strip_prefix(b"LD_LIBRARY_PATH="));
        let mut ldd = Command::new("ldd");
        ldd.arg(program.unwrap_or_default()).env_remove("LD_PRELOAD");
        ldd.env("LD_LIBRARY_PATH", OsStr::from_bytes(search_path.unwrap_or_default()));
        let listing = ldd.output().map(|output| output.stdout).unwrap_or_default();
        let path = |line: &str| Some(line.split_once(" => ")?.1.rsplit_once(" (")?.0.into());
        String::from_utf8_lossy(&listing).lines().filter_map(path).collect()
    }

    /// The code objects that it has loaded, oldest first, or `None` if it does not use ROCr.
    pub fn code_objects(self) -> Result<Option<Vec<LoadedObject>>> {
        let Some(list) = self.find_r_debug()? else { return Ok(None) };
        let memory = self.memory()?;
        // The process keeps running and can change the list meanwhile, so it is read until two readings agree.
        let mut last = None;
        for _ in 0..100 {
            let objects = read_list(&memory, list);
            if objects.is_some() && objects == last {
                return Ok(objects);
            }
            last = objects;
        }
        Err(Error::Invalid(format!("the list of code objects in process {} is damaged, or keeps changing", self.0)))
    }

    /// Whether the code and constants of `elf` are what the process has at `load_address`, breakpoints aside.
    fn has_loaded(self, elf: &Elf, load_address: u64) -> Result<bool> {
        let memory = self.memory()?;
        let mut read_only = elf.segments().iter().filter(|it| it.kind == SegmentKind::LOAD && !it.is_writable());
        Ok(read_only.all(|segment| {
            let mut bytes = vec![0; segment.data.len()];
            memory.read_exact_at(&mut bytes, load_address.wrapping_add(segment.address)).is_ok()
                && (bytes == segment.data || bytes.chunks(4).zip(segment.data.chunks(4)).all(is_same_or_breakpoint))
        }))
    }

    fn memory(self) -> Result<File> {
        File::open(format!("/proc/{}/mem", self.0)).map_err(|error| self.access_error(error))
    }

    fn find_r_debug(self) -> Result<Option<u64>> {
        let is_runtime =
            |path: &PathBuf| path.file_name().is_some_and(|it| it.as_bytes().starts_with(b"libhsa-runtime64"));
        let mut files = self.mappings()?.into_iter().filter_map(|mapping| Some((mapping.range.start, mapping.file?)));
        let Some((base, (path, _))) = files.find(|(_, (path, offset))| *offset == 0 && is_runtime(path)) else {
            return Ok(None);
        };
        // The path goes through the process's own root directory, in case it runs in a container.
        let mut rooted = std::ffi::OsString::from(format!("/proc/{}/root", self.0));
        rooted.push(&path);
        let library = Input::open(&Uri::file(rooted))?;
        let elf = Elf::parse(library.bytes()).map_err(|error| error.within(path.display()))?;
        let symbols = elf.section_by_kind(SectionKind::DYNSYM).map_or(Ok(Vec::new()), |table| elf.symbols_in(table))?;
        let missing = || Error::Unsupported(format!("{} is too old to list its code objects", path.display()));
        let symbol = symbols.iter().find(|symbol| symbol.name == LIST_SYMBOL).ok_or_else(missing)?;
        Ok(Some(base.wrapping_add(symbol.value)))
    }

    fn access_error(self, error: io::Error) -> Error {
        Error::Invalid(match error.kind() {
            io::ErrorKind::NotFound => format!("there is no process {}", self.0),
            io::ErrorKind::PermissionDenied => {
                format!("reading process {} needs permission to trace it; see kernel.yama.ptrace_scope", self.0)
            }
            _ => format!("cannot read process {}: {error}", self.0),
        })
    }
}

fn is_same_or_breakpoint((loaded, stored): (&[u8], &[u8])) -> bool {
    /// `s_trap 1`, before gfx11 and from it on.
    const BREAKPOINTS: [u32; 2] = [0xbf92_0001, 0xbf90_0001];
    loaded == stored || BREAKPOINTS.iter().any(|trap| loaded == trap.to_le_bytes())
}

fn parse_mapping(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let number = |text| u64::from_str_radix(text, 16).ok();
    let ((start, end), rights, offset) = (text()?.split_once('-')?, text()?, number(text()?)?);
    let path = fields.nth(2).map(<[u8]>::trim_ascii_start).filter(|path| path.starts_with(b"/"));
    Some(Mapping {
        range: number(start)?..number(end)?,
        readable: rights.contains('r'),
        writable: rights.contains('w'),
        file: path.map(|path| (OsStr::from_bytes(path).into(), offset)),
    })
}

fn read_list(memory: &File, list: u64) -> Option<Vec<LoadedObject>> {
    let words = |address: u64| {
        let mut bytes = [[0; 8]; 4];
        memory.read_exact_at(bytes.as_flattened_mut(), address).ok().map(|()| bytes.map(u64::from_le_bytes))
    };
    let [_version, mut next, ..] = words(list)?;
    let (mut objects, mut text) = (Vec::new(), vec![0; MAX_NAME]);
    while next != 0 && objects.len() < MAX_OBJECTS {
        let [load_address, name, _dynamic, after] = words(next)?;
        let length = memory.read_at(&mut text, name).ok()?;
        let uri = std::ffi::CStr::from_bytes_until_nul(&text[..length]).ok()?.to_string_lossy().into_owned();
        objects.push(LoadedObject { uri, load_address });
        next = after;
    }
    (next == 0).then_some(objects)
}
