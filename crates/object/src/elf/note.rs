//! ELF notes, which hold a code object's metadata and, in old versions, its target.

use std::borrow::Cow;

use super::{Elf, NoteKind, SectionKind, SegmentKind};
use crate::Result;
use crate::bytes::{Reader, c_string};

/// One note.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Note<'a> {
    /// Who defines its type, such as `AMDGPU` or `GNU`.
    pub owner: Cow<'a, str>,
    /// Its type. The named constants hold only where [`Note::is_amd`].
    pub kind: NoteKind,
    /// Its contents, which ELF calls the descriptor.
    pub data: &'a [u8],
    /// Where `data` lies in the file.
    pub offset: u64,
}

/// The contents of `NT_AMD_HSA_ISA_VERSION`, which names the GPU in code objects of versions 1 and 2.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IsaVersion<'a> {
    /// Usually `AMD`.
    pub vendor: Cow<'a, str>,
    /// Usually `AMDGPU`.
    pub architecture: Cow<'a, str>,
    /// Major version, minor version and stepping.
    pub version: [u32; 3],
}

impl<'a> Note<'a> {
    /// Reads the notes of one section or segment, which lies at `offset` and claims the alignment `align`.
    pub fn parse_all(bytes: &'a [u8], offset: u64, align: u64) -> Result<Vec<Self>> {
        let mut reader = Reader::new(bytes, offset, "a note");
        let mut notes = Vec::new();
        while reader.rest().iter().any(|&byte| byte != 0) {
            let (owner_size, size, kind) = (reader.u32()?, reader.u32()?, NoteKind(reader.u32()?));
            let owner = c_string(reader.take(owner_size.into())?);
            // Code objects of version 1 claim an alignment of 8, but pad their notes to 4.
            let align = if align == 8 && !owner.starts_with("AMD") { 8 } else { 4 };
            let pad = |reader: &mut Reader<'_>| {
                let padding = (offset.wrapping_sub(reader.offset()) % align).min(reader.rest().len() as u64);
                reader.take(padding).map(drop)
            };
            pad(&mut reader)?;
            notes.push(Self { owner, kind, offset: reader.offset(), data: reader.take(size.into())? });
            pad(&mut reader)?;
        }
        Ok(notes)
    }

    /// Whether the owner is `AMD` or `AMDGPU`.
    pub fn is_amd(&self) -> bool {
        matches!(&*self.owner, "AMD" | "AMDGPU")
    }

    /// Whether this is AMD's note of the given type.
    pub fn is(&self, kind: NoteKind) -> bool {
        self.kind == kind && self.is_amd()
    }

    /// Reads the note's data as text, up to the first NUL.
    pub fn text(&self) -> Cow<'a, str> {
        c_string(self.data)
    }

    /// Decodes the note's data as that of `NT_AMD_HSA_ISA_VERSION`.
    pub fn isa_version(&self) -> Result<IsaVersion<'a>> {
        let mut reader = Reader::new(self.data, self.offset, "the ISA version note");
        let (vendor_size, _) = (reader.u16()?, reader.u16()?);
        let version = [reader.u32()?, reader.u32()?, reader.u32()?];
        let vendor = c_string(reader.take(vendor_size.into())?);
        // The stated length of the architecture is ignored, because some producers count a final NUL that they do not
        // write.
        Ok(IsaVersion { vendor, architecture: c_string(reader.rest()), version })
    }
}

impl<'a> Elf<'a> {
    /// The notes of all note sections, or of all note segments if there are no sections.
    pub fn notes(&self) -> Result<Vec<Note<'a>>> {
        let mut notes = Vec::new();
        for section in self.sections.iter().filter(|section| section.kind == SectionKind::NOTE) {
            notes.extend(Note::parse_all(section.data, section.offset, section.align)?);
        }
        for segment in self.segments.iter().filter(|it| it.kind == SegmentKind::NOTE && self.sections.is_empty()) {
            notes.extend(Note::parse_all(segment.data, segment.offset, segment.align)?);
        }
        Ok(notes)
    }
}
