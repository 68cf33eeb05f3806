//! Replaces the bundles in a linked host program or library. The new bundles may be larger than the old ones.
//!
//! All bundles move to a new segment at the end of the file, followed by the program headers. The section header of
//! `.hip_fatbin` is updated, so that other tools find the new bundles. So are the records through which the program
//! registers them with HIP.

use std::collections::HashMap;
use std::io::{self, Seek, SeekFrom, Write};

use super::container::unsupported_container;
use super::records::{self, ENTRY_SIZE, PAGE, PROGRAM_HEADER_SIZE, ProgramHeader, SECTION_HEADER_SIZE, push_u64s};
use crate::elf::{Elf, FileKind, Section, SectionKind, SegmentKind, SymbolSection};
use crate::{Bundle, Error, Result};

/// A registration record is a magic word, a version, the bundle's address and 8 unused bytes.
const RECORD_SIZE: usize = 24;
const RECORD_POINTER: usize = 8;
const READ: u32 = 4;

pub(super) fn write<E: From<Error>>(
    file: &[u8],
    bundles: &[(u64, &Bundle)],
    out: &mut (impl Write + Seek),
    mut rebuild: impl FnMut(&Bundle) -> Result<Option<Vec<u8>>, E>,
) -> Result<(), E> {
    let host = Host::new(file, bundles)?;
    let (old, mut patch) = (&host.fatbin, |offset: u64, bytes: &[u8]| write_at(out, offset, bytes));
    // The old bundles are not copied, which leaves a hole in the output file.
    patch(0, &file[..old.offset as usize])?;
    patch(old.offset + old.size, &file[(old.offset + old.size) as usize..])?;

    let (mut end, mut moved) = (host.start, HashMap::new());
    for &(offset, bundle) in bundles {
        let new = rebuild(bundle)?;
        let bytes = new.as_deref().unwrap_or(bundle.bytes());
        end = end.next_multiple_of(PAGE);
        moved.insert(old.address + (offset - old.offset), end + host.bias);
        patch(end, bytes)?;
        end += bytes.len() as u64;
        bundle.release();
    }
    for (offset, bytes) in host.header_patches(end).into_iter().chain(host.pointer_patches(&moved)?) {
        patch(offset, &bytes)?;
    }
    Ok(())
}

fn write_at(out: &mut (impl Write + Seek), offset: u64, bytes: &[u8]) -> Result<()> {
    let written: io::Result<()> = out.seek(SeekFrom::Start(offset)).and_then(|_| out.write_all(bytes));
    Ok(written?)
}

/// A file offset, and the bytes to write there.
type Patch = (u64, Vec<u8>);

fn u64_patch(offset: u64, values: &[u64]) -> Patch {
    let mut bytes = Vec::new();
    push_u64s(&mut bytes, values);
    (offset, bytes)
}

struct Host<'a> {
    elf: Elf<'a>,
    fatbin: Section<'a>,
    /// The file offset of the new segment.
    start: u64,
    /// The new segment's address minus its file offset. This must be the same as for the first segment, because older
    /// Linux kernels use that difference to compute the address of the program headers.
    bias: u64,
    align: u64,
}

impl<'a> Host<'a> {
    fn new(file: &'a [u8], bundles: &[(u64, &Bundle)]) -> Result<Self> {
        let elf = Elf::parse(file)?;
        let is_linked = matches!(elf.header().kind, FileKind::DYN | FileKind::EXEC) && elf.header().is_64();
        let fatbin = elf.section_by_name(".hip_fatbin").filter(|it| is_linked && !it.data.is_empty());
        let fatbin = fatbin.filter(|section| bundles.iter().all(|it| it.0.wrapping_sub(section.offset) < section.size));
        let loads = || elf.segments().iter().filter(|segment| segment.kind == SegmentKind::LOAD);
        let (fatbin, first) = fatbin.cloned().zip(loads().next()).ok_or_else(unsupported_container)?;
        let bias = first.address.wrapping_sub(first.offset);
        let align = loads().map(|segment| segment.align).fold(PAGE, u64::max);
        let memory_end = loads().map(|it| it.address.saturating_add(it.memory_size)).max().unwrap_or(0);
        let start = memory_end.checked_sub(bias).filter(|&size| size.max(bias) < 1 << 48 && align <= 1 << 30);
        let start =
            start.ok_or_else(|| Error::malformed(elf.header().segments_offset, "the program headers are damaged"))?;
        Ok(Self { start: start.max(file.len() as u64).next_multiple_of(align), elf, fatbin, bias, align })
    }

    /// The patches that write the new program headers after the bundles, which end at `end`, and that update the file
    /// header and the section header of `.hip_fatbin`.
    fn header_patches(&self, end: u64) -> Vec<Patch> {
        let mut headers: Vec<_> = self.elf.segments().iter().map(ProgramHeader::of).collect();
        let (table, table_size) = (end.next_multiple_of(8), (headers.len() as u64 + 1) * PROGRAM_HEADER_SIZE);
        let segment = |kind, offset: u64, align| {
            ProgramHeader::file_backed(kind, READ, (offset, offset + self.bias), table + table_size - offset, align)
        };
        let after_loads = headers.iter().rposition(|it| it.kind == SegmentKind::LOAD).map_or(0, |last| last + 1);
        headers.insert(after_loads, segment(SegmentKind::LOAD, self.start, self.align));
        for header in headers.iter_mut().filter(|header| header.kind == SegmentKind::PHDR) {
            *header = segment(SegmentKind::PHDR, table, 8);
        }
        let mut bytes = Vec::new();
        headers.iter().for_each(|header| header.write(&mut bytes));
        let section = self.elf.header().sections_offset + self.fatbin.index as u64 * SECTION_HEADER_SIZE;
        vec![
            (table, bytes),
            u64_patch(records::SEGMENTS_OFFSET as u64, &[table]),
            (records::SEGMENT_COUNT as u64, (headers.len() as u16).to_le_bytes().into()),
            u64_patch(section + 16, &[self.start + self.bias, self.start, end - self.start]),
        ]
    }

    /// The patches that point the registration records and the symbols to the moved bundles. A record's address is
    /// either in a relocation or in the record itself.
    fn pointer_patches(&self, moved: &HashMap<u64, u64>) -> Result<Vec<Patch>> {
        let unregistered =
            || Error::Unsupported("the host file does not register its bundles in the way that clang does".into());
        let records = self.elf.section_by_name(".hipFatBinSegment").ok_or_else(unregistered)?;
        let mut patches = Vec::new();
        let mut relocated = HashMap::new();
        for table in self.elf.relocation_sections().filter(|it| it.kind == SectionKind::RELA && it.is_allocated()) {
            for (index, relocation) in self.elf.relocations_in(table)?.into_iter().enumerate() {
                if relocation.offset.wrapping_sub(records.address) < records.size {
                    relocated.insert(relocation.offset, (table.offset + index as u64 * ENTRY_SIZE + 16, relocation));
                }
            }
        }
        for (index, record) in records.data.chunks_exact(RECORD_SIZE).enumerate() {
            let within = (index * RECORD_SIZE + RECORD_POINTER) as u64;
            let stored = u64::from_le_bytes(std::array::from_fn(|byte| record[RECORD_POINTER + byte]));
            let new = |old: u64| moved.get(&old).copied().ok_or_else(unregistered);
            match relocated.get(&(records.address + within)) {
                // This relocation is relative to a symbol, and the symbol is patched below.
                Some((_, relocation)) if relocation.symbol != 0 => {}
                Some(&(addend, relocation)) => {
                    let new = new(relocation.addend as u64)?;
                    patches.extend([u64_patch(addend, &[new]), u64_patch(records.offset + within, &[new])]);
                }
                None => patches.push(u64_patch(records.offset + within, &[new(stored)?])),
            }
        }
        let tables =
            self.elf.sections().iter().filter(|it| matches!(it.kind, SectionKind::SYMTAB | SectionKind::DYNSYM));
        for table in tables {
            for (index, symbol) in self.elf.symbols_in(table)?.into_iter().enumerate() {
                if let Some(&new) = moved.get(&symbol.value)
                    && symbol.section == SymbolSection::Index(self.fatbin.index)
                {
                    patches.push(u64_patch(table.offset + index as u64 * ENTRY_SIZE + 8, &[new, 0]));
                }
            }
        }
        Ok(patches)
    }
}
