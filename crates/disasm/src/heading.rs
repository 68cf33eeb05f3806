//! The lines above a function: its name, what it is allocated, and the fields of its descriptor.

use std::collections::HashMap;
use std::io::Write;

use wavetap_isa::Chip;
use wavetap_object::text::escape;
use wavetap_object::{KernelDescriptor, demangle};

use crate::lines::{Palette, append};
use crate::live::LiveRegisters;
use crate::regions::Region;

/// The descriptor's fields are wrapped at this column.
const WIDTH: usize = 116;
const MAX_CACHED: usize = 1 << 12;

/// Keeps the text of each descriptor, since many kernels have the same.
#[derive(Default)]
pub(crate) struct Headings(HashMap<(Chip, [u8; KernelDescriptor::SIZE]), Vec<String>>);

impl Headings {
    pub fn write(
        &mut self,
        out: &mut Vec<u8>,
        region: &Region<'_>,
        live: Option<&LiveRegisters<'_>>,
        palette: &Palette,
    ) {
        let Some(function) = region.function else { return };
        _ = writeln!(out, "\n{}{:016x} <{}>:{}", palette.name, region.address, escape(&function.name), palette.reset);
        let mut comment = |text: &str| append(out, [&palette.comment, "; ", &escape(text), &palette.reset, "\n"]);
        let demangled = demangle(&function.name);
        if demangled != function.name {
            comment(&demangled);
        }
        if let Some(mut descriptor) = region.descriptor {
            descriptor.set_entry_offset(0);
            if self.0.len() == MAX_CACHED {
                self.0.clear();
            }
            let lines =
                self.0.entry((descriptor.chip(), descriptor.to_bytes())).or_insert_with(|| describe(&descriptor));
            lines.iter().for_each(|line| comment(line));
        }
        live.into_iter().flat_map(LiveRegisters::summary).for_each(|line| comment(&line));
    }
}

/// The resources that the descriptor declares, and then its fields that are not zero.
fn describe(descriptor: &KernelDescriptor) -> Vec<String> {
    let (lanes, vgprs, sgprs) = (descriptor.wave_size().lanes(), descriptor.vgprs(), descriptor.sgprs());
    let (lds, scratch) = (descriptor.lds_size(), descriptor.scratch_size());
    let mut lines = vec![format!(
        "kernel: wave{lanes}, allocated {vgprs} VGPRs, {sgprs} SGPRs, {lds} bytes of LDS, {scratch} of scratch"
    )];
    let mut line = String::from("descriptor:");
    for (field, value) in descriptor.fields().filter(|&(_, value)| value != 0) {
        let entry = format!(" {}={value}", field.name());
        if line.len() + entry.len() > WIDTH {
            lines.push(std::mem::replace(&mut line, " ".into()));
        }
        line += &entry;
    }
    lines.push(line);
    let reserved = descriptor.reserved_bits().into_iter();
    lines.extend(
        reserved.map(|(offset, bits)| format!("reserved bits are set at byte {offset} of the descriptor: {bits:#x}")),
    );
    lines
}
