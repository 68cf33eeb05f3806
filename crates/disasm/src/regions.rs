//! Divides the code sections into functions and the bytes between them, and scans each for its instructions.

use std::collections::HashMap;

use wavetap_isa::{Flow, Isa};
use wavetap_object::{CodeObject, Function, KernelDescriptor};

use crate::error::Result;
use crate::symbols::Symbols;
use crate::table::{GUESSED_WORDS, InstructionTable, Role, RowId};

/// A function, a variable in a code section, or the bytes between two of those.
pub(crate) struct Region<'a> {
    pub section: usize,
    pub address: u64,
    pub bytes: &'a [u8],
    /// `None` for data.
    pub isa: Option<Isa>,
    /// `None` for padding, data and code without a symbol.
    pub function: Option<&'a Function<'a>>,
    pub descriptor: Option<KernelDescriptor>,
}

/// What a first pass over a region finds.
#[derive(Default)]
pub(crate) struct Scan {
    /// The row of each instruction in the thread's table, if it has one.
    pub rows: Vec<Option<RowId>>,
    /// The address of each branch and direct call, with its target.
    pub branches: Vec<(u64, u64)>,
    /// Whether it has an `s_getpc_b64`.
    pub reads_pc: bool,
}

/// Every byte of the code sections, in order, apart from zero padding and the headers of old kernels.
pub(crate) fn find<'a>(
    object: &CodeObject<'a>,
    functions: &'a [Function<'a>],
    symbols: &Symbols<'a>,
) -> Result<Vec<Region<'a>>> {
    let mut isa = Isa::new(object.chip(), object.chip().default_wave_size())?;
    let (kernels, elf) = (object.kernels()?, object.elf());
    let descriptors: HashMap<_, _> =
        kernels.iter().map(|kernel| ((kernel.section, kernel.entry), kernel.descriptor)).collect();

    let mut named = Vec::new();
    for function in functions {
        let (section, address, bytes) = (function.section, function.address, function.code);
        let (isa, descriptor) =
            (Isa::new(object.chip(), function.wave_size)?, descriptors.get(&(section, address)).copied());
        named.push(Region { section, address, bytes, isa: Some(isa), function: Some(function), descriptor });
    }
    for symbol in &symbols.variables_in_code {
        if let Some((section, bytes)) = elf.section_of(symbol).zip(elf.bytes_from(symbol)) {
            let bytes = &bytes[..symbol.size.min(bytes.len() as u64) as usize];
            named.push(Region::unnamed(section.index, elf.address_of(symbol), bytes, None));
        }
    }
    named.sort_by_key(|region| (region.section, region.address));
    let header_of = |next: &Region<'_>| {
        let kernel = kernels.iter().find(|kernel| {
            kernel.legacy_header.is_some() && (kernel.section, kernel.entry) == (next.section, next.address)
        });
        kernel.map(|kernel| kernel.descriptor_address)
    };
    let has_headers = kernels.iter().any(|kernel| kernel.legacy_header.is_some());

    let (mut regions, mut named) = (Vec::new(), named.into_iter().peekable());
    for section in object.sections() {
        let offset = |address: u64| address.saturating_sub(section.address).min(section.data.len() as u64) as usize;
        let mut covered = if section.is_executable() { 0 } else { section.data.len() };
        loop {
            let next = named.next_if(|region| region.section == section.index);
            let end = next
                .as_ref()
                .map_or(u64::MAX, |next| has_headers.then(|| header_of(next)).flatten().unwrap_or(next.address));
            let gap = section.data.get(covered..offset(end)).unwrap_or_default();
            let gap = &gap[..without_zeros(gap)];
            if !gap.is_empty() {
                regions.push(Region::unnamed(
                    section.index,
                    section.address.wrapping_add(covered as u64),
                    gap,
                    Some(isa),
                ));
            }
            let Some(next) = next else { break };
            covered = covered.max(offset(next.address) + next.bytes.len());
            isa = next.isa.unwrap_or(isa);
            regions.push(next);
        }
    }
    Ok(regions)
}

/// The length of `bytes` without the words of zeros at its end.
fn without_zeros(bytes: &[u8]) -> usize {
    // The last instruction can end in a word of zeros.
    bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| (last / 4 * 4 + 8).min(bytes.len()))
}

impl<'a> Region<'a> {
    fn unnamed(section: usize, address: u64, bytes: &'a [u8], isa: Option<Isa>) -> Self {
        Region { section, address, bytes, isa, function: None, descriptor: None }
    }

    pub fn address_at(&self, offset: usize) -> u64 {
        self.address.wrapping_add(offset as u64)
    }

    /// A linear sweep, since a listing also shows the code that control never reaches.
    pub fn scan(&self, table: &mut InstructionTable, scan: &mut Scan) {
        scan.rows.clear();
        scan.branches.clear();
        scan.reads_pc = false;
        let (Some(isa), mut offset) = (self.isa, 0) else { return };
        let (mut guessed_from, mut lengths) = (0, table.guess_lengths(isa, self.bytes));
        while offset < self.bytes.len() {
            if (offset - guessed_from) / 4 >= GUESSED_WORDS {
                (guessed_from, lengths) = (offset, table.guess_lengths(isa, &self.bytes[offset..]));
            }
            let words = lengths[(offset - guessed_from) / 4 % GUESSED_WORDS].into();
            let (size, role, row) = table.intern(isa, &self.bytes[offset..], words);
            scan.rows.push(row);
            match role {
                Role::Plain => {}
                Role::ReadsPc => scan.reads_pc = true,
                Role::Branch(distance) => {
                    let address = self.address_at(offset);
                    scan.branches.push((address, address.wrapping_add_signed(distance)));
                }
            }
            offset += size;
        }
    }

    pub fn is_indirect_jump_at(&self, address: u64) -> bool {
        let bytes = self.bytes.get(address.wrapping_sub(self.address) as usize..).unwrap_or_default();
        self.isa.and_then(|isa| isa.decode(bytes).ok()).is_some_and(|inst| inst.flow() == Flow::IndirectJump)
    }
}
