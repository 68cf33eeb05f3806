//! Calls every reader on arbitrary bytes. The seeded tests and the fuzzer share this file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use wavetap_object::elf::SectionKind;
use wavetap_object::{CodeObject, Input, Result, Uri, demangle};

/// Reads `bytes` as a file, and returns how many kernels could be read in it.
pub fn file(bytes: &[u8]) -> usize {
    // The path leads nowhere, so that a thin archive finds no members beside it.
    let input = Input::from_bytes(bytes.to_vec(), Uri::file("/nonexistent/input"));
    let mut kernels = 0;
    for entry in input.entries().flatten() {
        assert_eq!(entry.uri().to_string().parse::<Uri>().ok().as_ref(), Some(entry.uri()));
        _ = (entry.target_name(), entry.required_target());
        if let Ok(object) = entry.code_object() {
            _ = (tables(&object), lines(&object), object.metadata().map(|tree| tree.map(|it| it.to_msgpack())));
            kernels += each_kernel(&object).unwrap_or(0);
        }
    }
    kernels
}

fn tables(object: &CodeObject<'_>) -> Result<()> {
    let elf = object.elf();
    assert!(elf.size() <= object.bytes().len() as u64);
    for section in elf.sections() {
        match section.kind {
            SectionKind::SYMTAB | SectionKind::DYNSYM => _ = elf.symbols_in(section),
            SectionKind::REL | SectionKind::RELA => _ = elf.relocations_in(section),
            _ => {}
        }
    }
    _ = elf.dynamic_entries();
    object.notes()?.iter().for_each(|note| _ = note.isa_version());
    Ok(())
}

fn lines(object: &CodeObject<'_>) -> Result<()> {
    let (functions, lines) = (object.functions()?, object.debug_info()?);
    for function in functions.iter().take(8) {
        _ = (lines.frames(function.address), lines.rows(function.range()), object.provenance(function.address));
    }
    Ok(())
}

fn each_kernel(object: &CodeObject<'_>) -> Result<usize> {
    let kernels = object.kernels()?;
    for kernel in &kernels {
        _ = (demangle(&kernel.name), kernel.arguments(), kernel.descriptor.reserved_bits());
        _ = kernel.contradictions(object.version());
        for (block, lds) in [(None, 0), (Some(256), 1024), (Some(1), u32::MAX)] {
            assert!(kernel.occupancy(block, lds).waves_per_simd <= object.chip().max_waves_per_simd());
        }
    }
    Ok(kernels.len())
}

/// Reads `bytes` as a symbol's name and as a URI.
pub fn text(bytes: &[u8]) {
    _ = demangle(&String::from_utf8_lossy(bytes));
    if let Ok(uri) = Uri::from_argument(OsStr::from_bytes(bytes)) {
        assert_eq!(uri.to_string().parse::<Uri>().ok(), Some(uri));
    }
}
