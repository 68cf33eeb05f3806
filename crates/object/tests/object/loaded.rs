//! Finding a loaded object whose URI leads elsewhere. This process plays the program, and does as ROCr's loader would.

use std::sync::Mutex;
use std::{env, fs, process};

use wavetap_object::elf::{Elf, SegmentKind};
use wavetap_object::{Process, Uri};
use wavetap_testkit::Compile;

const ROOM: usize = 1 << 15;

static IN_BSS: Mutex<[u8; ROOM]> = Mutex::new([0; ROOM]);
static IN_DATA: Mutex<[u8; ROOM]> = Mutex::new([1; ROOM]);

fn object(value: u32) -> Vec<u8> {
    Compile::c(format!("__attribute__((amdgpu_kernel)) void k(int *out) {{ *out = {value}; }}")).gpu("gfx90a").bytes()
}

fn load(object: &[u8]) -> Vec<u8> {
    let mut memory = vec![0; ROOM];
    for segment in Elf::parse(object).unwrap().segments().iter().filter(|it| it.kind == SegmentKind::LOAD) {
        memory[segment.address as usize..][..segment.data.len()].copy_from_slice(segment.data);
    }
    memory
}

fn open(uri: &Uri, loaded: &[u8]) -> Result<Vec<u8>, String> {
    let input = Process::new(process::id()).open_loaded(&uri.to_string(), loaded.as_ptr() as u64);
    input.map(|input| input.bytes().to_vec()).map_err(|error| error.to_string())
}

/// The URI that ROCr gives a static buffer: the offset in this program's file that its segment's header leads to.
fn uri_of_static(buffer: &[u8]) -> Uri {
    let (path, mappings) = (env::current_exe().unwrap(), Process::new(process::id()).mappings().unwrap());
    let first = mappings.iter().find(|mapping| mapping.file == Some((path.clone(), 0))).unwrap();
    let (address, program) = (buffer.as_ptr() as u64 - first.range.start, fs::read(&path).unwrap());
    let elf = Elf::parse(&program).unwrap();
    let segment = elf.segments().iter().rfind(|it| it.kind == SegmentKind::LOAD && it.address <= address).unwrap();
    Uri::file(path).part(address - segment.address + segment.offset, buffer.len() as u64)
}

#[test]
fn an_object_in_a_static_buffer_is_found_until_the_buffer_is_overwritten() {
    let (first, second) = (object(1), object(2));
    for buffer in [&IN_BSS, &IN_DATA] {
        let buffer = &mut buffer.lock().unwrap()[..first.len()];
        buffer.copy_from_slice(&first);
        let (uri, loaded) = (uri_of_static(buffer), load(&first));
        assert_eq!(open(&uri, &loaded), Ok(first.clone()));
        buffer.copy_from_slice(&second);
        assert!(open(&uri, &loaded).is_err());
    }
}

#[test]
fn a_file_matches_loaded_code_with_breakpoints_but_not_after_it_is_replaced() {
    let (file, first) = (tempfile::NamedTempFile::new().unwrap(), object(3));
    let (uri, mut loaded) = (Uri::file(file.path()), load(&first));
    let code = Elf::parse(&first).unwrap().section_by_name(".text").unwrap().address as usize;
    // `s_trap 1`, as llvm-mc encodes it for gfx90a.
    loaded[code..][..4].copy_from_slice(&[0x01, 0x00, 0x92, 0xbf]);
    fs::write(&file, &first).unwrap();
    assert_eq!(open(&uri, &loaded), Ok(first));
    fs::write(&file, object(4)).unwrap();
    assert_eq!(open(&uri, &loaded), Err("it has changed since the program loaded it".into()));
}
