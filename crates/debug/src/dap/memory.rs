//! `readMemory`, `writeMemory` and `disassemble`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use wavetap_isa::{Inst, Isa};

use super::Adapter;
use crate::Result;
use crate::error::command_error;
use crate::target::{Address, Lane, Space};

/// The limits for one request, far above what an editor shows at once.
const MAX_BYTES: usize = 16 << 20;
const MAX_INSTRUCTIONS: u64 = 1 << 16;
/// Instructions are made of words of this size.
const WORD: u64 = 4;

/// The arguments of `readMemory`, `writeMemory` and `disassemble`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct MemoryArguments {
    memory_reference: String,
    #[serde(default)]
    offset: i64,
    #[serde(default)]
    count: usize,
    #[serde(default)]
    data: String,
    #[serde(default)]
    instruction_offset: i64,
    #[serde(default)]
    instruction_count: u64,
}

impl MemoryArguments {
    fn address(&self) -> Result<Address> {
        parse_reference(&self.memory_reference, self.offset)
    }
}

/// Parses a memory reference such as `0x1000` or `local#0x10`, and adds `offset`.
pub(super) fn parse_reference(text: &str, offset: i64) -> Result<Address> {
    let (space, number) = text.trim().split_once('#').unwrap_or(("generic", text.trim()));
    let space = Space::NAMES.iter().find(|(name, _)| *name == space).map(|&(_, space)| space);
    let start: Option<u64> = wavetap_object::parse_integer(number);
    let (space, start) = space.zip(start).ok_or_else(|| command_error!("`{text}` is not an address."))?;
    Ok(Address { space, offset: start.wrapping_add_signed(offset) })
}

impl Adapter {
    /// The selected lane, to which LDS and private addresses refer.
    fn lane(&self) -> Option<Lane> {
        self.session.focused_wave().ok().map(|(at, wave)| Lane { wave: wave.id, index: at.lane })
    }

    pub(super) fn read_memory(&self, arguments: MemoryArguments) -> Result<Json> {
        let (address, mut bytes) = (arguments.address()?, vec![0; arguments.count.min(MAX_BYTES)]);
        let (wanted, lane) = (bytes.len(), self.lane());
        // Read the longest readable prefix, halving the size after each failure.
        let (mut done, mut piece) = (0, wanted);
        while piece > 0 {
            match self.session.state().read(address.plus(done as u64), lane, &mut bytes[done..done + piece]) {
                Ok(()) => (done, piece) = (done + piece, piece.min(wanted - done - piece)),
                Err(crate::Error::Memory(_)) => piece /= 2,
                Err(error) => return Err(error),
            }
        }
        let data = BASE64_STANDARD.encode(&bytes[..done]);
        Ok(json!({ "address": format!("{:#x}", address.offset), "data": data, "unreadableBytes": wanted - done }))
    }

    pub(super) fn write_memory(&self, arguments: MemoryArguments) -> Result<Json> {
        let bytes = BASE64_STANDARD
            .decode(&arguments.data)
            .map_err(|error| command_error!("The data is not base64: {error}"))?;
        self.session.state().write(arguments.address()?, self.lane(), &bytes)?;
        Ok(json!({ "bytesWritten": bytes.len() }))
    }

    /// Returns exactly as many entries as were requested, as the protocol demands. Where there is no valid instruction,
    /// an entry stands for one word.
    pub(super) fn disassemble(&mut self, arguments: MemoryArguments) -> Result<Json> {
        let (skip, count) = (arguments.instruction_offset, arguments.instruction_count);
        if count.max(skip.unsigned_abs()) > MAX_INSTRUCTIONS {
            return Err(command_error!("At most {MAX_INSTRUCTIONS} instructions are disassembled at once."));
        }
        let (isa, origin) = (self.session.isa()?, arguments.address()?.offset);
        let start = if skip < 0 { self.back_from(isa, origin, skip.unsigned_abs() as usize) } else { origin };
        let listed = self.walk(isa, start).skip(skip.max(0) as usize).take(count as usize);
        let describe = |(address, instruction): (u64, Option<Inst>)| {
            let (source, text) = (self.session.program().source_location(address), format!("{address:#x}"));
            let Some(instruction) = instruction else {
                return json!({ "address": text, "instruction": "??", "presentationHint": "invalid" });
            };
            let bytes: Vec<_> = instruction.bytes().map(|byte| format!("{byte:02x}")).collect();
            json!({
                "address": text,
                "instruction": instruction.to_string(),
                "instructionBytes": bytes.join(" "),
                "symbol": source.symbol.filter(|symbol| symbol.range.start == address).map(|symbol| symbol.name),
                "location": source.line.as_ref().map(super::stack::source),
                "line": source.line.as_ref().map(|line| self.client_options.line_to_editor(line.number)),
            })
        };
        Ok(json!({ "instructions": listed.map(describe).collect::<Vec<_>>() }))
    }

    /// The instructions from `start` on. Addresses outside the code objects are not decoded, because instruction
    /// boundaries are not known there.
    fn walk(&self, isa: Isa, start: u64) -> impl Iterator<Item = (u64, Option<Inst>)> {
        let at = move |address| {
            let is_code = self.session.program().image_at(address).is_some();
            (address, is_code.then(|| self.session.instruction(isa, address).ok()?).flatten())
        };
        std::iter::successors(Some(at(start)), move |(address, instruction)| {
            Some(at(address.wrapping_add(instruction.map_or(WORD, |instruction| instruction.size() as u64))))
        })
    }

    /// The address `count` instructions before `end`. Instructions differ in length, so each function must be decoded
    /// from its start.
    fn back_from(&self, isa: Isa, mut end: u64, mut count: usize) -> u64 {
        while count > 0 {
            let last = end.wrapping_sub(WORD);
            let start = self.session.program().symbol_at(last).map_or(last, |symbol| symbol.range.start);
            let addresses = self.walk(isa, start).map(|(address, _)| address);
            let addresses: Vec<_> =
                addresses.take_while(|it| it.wrapping_sub(start) < end.wrapping_sub(start)).collect();
            let taken = count.min(addresses.len());
            (end, count) = (addresses[addresses.len() - taken], count - taken);
        }
        end
    }
}
