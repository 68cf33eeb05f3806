//! Writes a draft as a file, in this order: the original's loaded bytes, the new segments, the program headers, the
//! sections that are not loaded, and the section headers.

use std::borrow::Cow;

use super::Draft;
use super::draft::DraftSection;
use super::records::{self, PAGE, PROGRAM_HEADER_SIZE, ProgramHeader, StringTable, overwrite};
use crate::elf::{Section, SectionKind, SegmentKind};
use crate::{Error, Result};

const HEADER_SIZE: u64 = 64;
/// From here on, section indices have special meanings.
const MAX_SECTIONS: usize = 0xff00;
const READ: u32 = 4;

impl Draft<'_> {
    /// Writes the file.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.write_tables()?;
        let names_section = self.find_or_add_table(".shstrtab", SectionKind::STRTAB, 0, (0, 1), 0);
        if self.sections.len() >= MAX_SECTIONS {
            return Err(Error::Unsupported(format!(
                "the code object has {} sections, which is too many",
                self.sections.len()
            )));
        }
        let mut strings = StringTable(Vec::new());
        let names: Vec<u32> = self.sections.iter().map(|section| strings.add(&section.header.name)).collect();
        self.set_bytes(names_section, strings.0);

        let mut file = self.original_image();
        let segments = self.append_segments(&mut file);
        self.append_program_headers(segments, &mut file);
        for DraftSection { header, bytes, .. } in
            self.sections.iter_mut().skip(1).filter(|section| !section.header.is_allocated())
        {
            header.offset = (file.len() as u64).next_multiple_of(header.align.max(1));
            file.resize(header.offset as usize, 0);
            file.extend_from_slice(bytes);
        }
        let offset = file.len().next_multiple_of(8);
        file.resize(offset, 0);
        self.sections
            .iter()
            .zip(names)
            .for_each(|(section, name)| records::section_header(&mut file, name, &section.header));
        overwrite(&mut file, records::SECTIONS_OFFSET, &(offset as u64).to_le_bytes());
        overwrite(&mut file, records::SECTION_COUNT, &(self.sections.len() as u16).to_le_bytes());
        overwrite(&mut file, records::SECTION_COUNT + 2, &(names_section as u16).to_le_bytes());
        Ok(file)
    }

    /// The loaded part of the original with its changes, and with zeros where a table has moved away.
    fn original_image(&self) -> Vec<u8> {
        let loads = self.object.segments().iter().filter(|segment| segment.kind == SegmentKind::LOAD);
        let end = loads
            .filter(|it| !it.data.is_empty())
            .map(|it| it.offset + it.data.len() as u64)
            .fold(HEADER_SIZE, u64::max);
        let mut file =
            Vec::with_capacity(end as usize + self.sections.iter().map(|section| section.bytes.len()).sum::<usize>());
        file.extend(&self.object.bytes()[..end as usize]);
        for (old, section) in self.object.sections().iter().zip(&self.sections).filter(|(old, _)| old.is_allocated()) {
            match file.get_mut(old.offset as usize..).and_then(|rest| rest.get_mut(..old.data.len())) {
                Some(_) if section.in_place && matches!(section.bytes, Cow::Borrowed(_)) => {}
                Some(bytes) if section.in_place => bytes.copy_from_slice(&section.bytes),
                Some(bytes) => bytes.fill(0),
                None => {}
            }
        }
        file
    }

    /// Writes the loaded sections that are new or have moved, and returns their segments.
    fn append_segments(&mut self, file: &mut Vec<u8>) -> Vec<ProgramHeader> {
        let mut added: Vec<_> =
            self.sections.iter_mut().filter(|it| it.header.is_allocated() && !it.in_place).collect();
        added.sort_by_key(|section| section.header.address);
        let mut segments: Vec<ProgramHeader> = Vec::new();
        for DraftSection { header, bytes, .. } in added {
            let flags = segment_flags(header);
            let continues = |last: &ProgramHeader| {
                let gap = header.address.wrapping_sub(last.address + last.memory_size);
                last.flags == flags && gap < PAGE && (last.file_size == last.memory_size || bytes.is_empty())
            };
            if !segments.last().is_some_and(continues) {
                let position = (congruent_offset(file.len() as u64, header.address), header.address);
                segments.push(ProgramHeader::file_backed(SegmentKind::LOAD, flags, position, 0, PAGE));
                file.resize(position.0 as usize, 0);
            }
            let Some(segment) = segments.last_mut() else { continue };
            header.offset = segment.offset + (header.address - segment.address);
            segment.memory_size = header.address + header.size - segment.address;
            if header.kind != SectionKind::NOBITS {
                segment.file_size = segment.memory_size;
                file.resize(header.offset as usize, 0);
                file.extend_from_slice(&std::mem::take(bytes));
            }
        }
        segments
    }

    fn append_program_headers(&mut self, added: Vec<ProgramHeader>, file: &mut Vec<u8>) {
        let describe = |kind, of: SectionKind| {
            let sections = self
                .sections
                .iter()
                .map(|section| &section.header)
                .filter(move |it| it.kind == of && it.is_allocated());
            sections.map(move |it| {
                ProgramHeader::file_backed(kind, segment_flags(it), (it.offset, it.address), it.size, it.align)
            })
        };
        let old = self.object.segments().iter().map(ProgramHeader::of);
        let (mut loads, mut others): (Vec<_>, Vec<_>) = old.partition(|it| it.kind == SegmentKind::LOAD);
        others.retain(|it| !matches!(it.kind, SegmentKind::PHDR | SegmentKind::DYNAMIC | SegmentKind::NOTE));
        others.splice(0..0, describe(SegmentKind::DYNAMIC, SectionKind::DYNAMIC));
        others.extend(describe(SegmentKind::NOTE, SectionKind::NOTE));
        loads.extend(added);

        // The program headers no longer fit where they were, so they get a segment of their own.
        let count = loads.len() + others.len() + 2;
        let (size, offset) = (count as u64 * PROGRAM_HEADER_SIZE, (file.len() as u64).next_multiple_of(8));
        let position = (offset, self.reserve(PAGE + size, PAGE) + offset % PAGE);
        loads.insert(0, ProgramHeader::file_backed(SegmentKind::PHDR, READ, position, size, 8));
        loads.push(ProgramHeader::file_backed(SegmentKind::LOAD, READ, position, size, PAGE));
        file.resize(offset as usize, 0);
        loads.iter().chain(&others).for_each(|header| header.write(file));
        overwrite(file, records::SEGMENTS_OFFSET, &offset.to_le_bytes());
        overwrite(file, records::SEGMENT_COUNT, &(count as u16).to_le_bytes());
    }
}

fn segment_flags(section: &Section<'_>) -> u32 {
    READ | u32::from(section.is_writable()) << 1 | u32::from(section.is_executable())
}

/// The first file offset from `offset` on that equals `address` modulo the page size, as the loader requires.
fn congruent_offset(offset: u64, address: u64) -> u64 {
    offset + address.wrapping_sub(offset) % PAGE
}
