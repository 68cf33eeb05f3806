//! `x`, `disassemble` and `info symbol`.

use std::ops::Range;

use wavetap_isa::Isa;

use super::arguments::{split_format_letters, undefined_format};
use super::{Interpreter, outln};
use crate::Result;
use crate::error::command_error;
use crate::target::{Address, Lane, Space};
use crate::value::{Format, format_unit};

/// The address, count, format and unit size with which `x` continues when it is given none.
#[derive(Clone, Copy)]
pub(super) struct ExamineOptions {
    next: Option<Address>,
    count: u32,
    letter: char,
    size: usize,
}

impl Default for ExamineOptions {
    fn default() -> Self {
        Self { next: None, count: 1, letter: 'x', size: 4 }
    }
}

impl ExamineOptions {
    /// Applies the count, format and size after the slash, such as `8xw`.
    fn with(mut self, letters: &str) -> Result<Self> {
        let is_hex = letters.strip_prefix("0x").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        let rest = letters[if is_hex { 2 } else { 0 }..].trim_start_matches(|c: char| c.is_ascii_digit());
        let (digits, letters) = letters.split_at(letters.len() - rest.len());
        if is_hex && letters.starts_with(|c: char| c.is_ascii_hexdigit()) {
            return Err(command_error!(
                "The letter after {digits} could be a digit or a format. Give the count in decimal."
            ));
        }
        self.count = match digits {
            "" => 1,
            _ => wavetap_object::parse_integer(digits)
                .ok_or_else(|| command_error!("The count {digits} is too large."))?,
        };
        let mut size = None;
        for letter in letters.chars() {
            match "bhwg".find(letter) {
                Some(log) => size = Some(1 << log),
                None if "is".contains(letter) || Format::from_letter(letter).is_some() => self.letter = letter,
                None => return Err(undefined_format(letter)),
            }
        }
        self.size = size.unwrap_or(match self.letter {
            'a' => 8,
            'c' => 1,
            'f' if self.size == 1 => 4,
            _ => self.size,
        });
        Ok(self)
    }

    fn per_line(self) -> u32 {
        match self.size {
            1 | 2 => 8,
            4 => 4,
            _ => 2,
        }
    }
}

/// A line of disassembly.
struct Decoded {
    size: u64,
    text: String,
    words: String,
}

impl Interpreter<'_> {
    pub(super) fn examine(&mut self, text: &str) -> Result<()> {
        let (letters, expression) = split_format_letters(text);
        let mut options = if text.is_empty() { self.state.examine } else { self.state.examine.with(letters)? };
        let mut address = match expression {
            "" => options.next.ok_or_else(|| command_error!("Argument required (starting display address)."))?,
            _ => self.address(expression)?,
        };
        let mut left = options.count;
        while left > 0 {
            self.check_interrupt()?;
            let (units, size) = self.examine_line(address, options, left)?;
            (left, address) = (left - units, address.plus(size));
        }
        options.next = Some(address);
        self.state.examine = options;
        Ok(())
    }

    /// Prints one line of at most `most` units. Returns the number of units printed, and their total size in bytes.
    fn examine_line(&mut self, address: Address, options: ExamineOptions, most: u32) -> Result<(u32, u64)> {
        let is_global = matches!(address.space, Space::Global | Space::Generic);
        let label = if is_global { self.symbolic(address.offset) } else { address.to_string() };
        let lane = self.session.focused_wave().ok().map(|(at, wave)| Lane { wave: wave.id, index: at.lane });
        let Some(format) = Format::from_letter(options.letter) else {
            if options.letter == 's' {
                self.session.state().read(address, lane, &mut [0])?;
                let (text, size) =
                    self.session.with_scope(self.session.focus(), |scope| Ok(scope.string_at(address)))?;
                outln!(self, "{label}:\t{text}");
                return Ok((1, size as u64));
            } else if !is_global {
                return Err(command_error!("Instructions are in global memory only."));
            }
            let isa = self.session.isa()?;
            let Decoded { size, text, .. } = self.decode(isa, address.offset)?;
            outln!(self, "{} {label}:\t{text}", self.arrow(address.offset));
            return Ok((1, size));
        };
        let (count, mut bytes, mut units) = (most.min(options.per_line()), vec![0; options.size], Vec::new());
        let read = (0..u64::from(count)).try_for_each(|index| {
            self.session.state().read(address.plus(index * options.size as u64), lane, &mut bytes)?;
            units.push(match format {
                Format::Address => self.symbolic(crate::value::unsigned(&bytes) as u64),
                _ => format_unit(&bytes, format),
            });
            Ok(())
        });
        if !units.is_empty() {
            outln!(self, "{label}:\t{}", units.join("\t"));
        }
        read.map(|()| (count, u64::from(count) * options.size as u64))
    }

    pub(super) fn disassemble(&mut self, mut text: &str) -> Result<()> {
        let mut flags = String::new();
        while text.starts_with('/') {
            let (more, rest) = split_format_letters(text);
            (flags, text) = (flags + more, rest);
        }
        if let Some(flag) = flags.chars().find(|flag| !"smrb".contains(*flag)) {
            return Err(command_error!("Invalid disassembly modifier `{flag}`: there are /s and /r."));
        }
        let (isa, (range, function)) = (self.session.isa()?, self.code_range(text)?);
        match &function {
            Some(name) => outln!(self, "Dump of assembler code for function {name}:"),
            None => outln!(self, "Dump of assembler code from {:#x} to {:#x}:", range.start, range.end),
        }
        let (mut address, mut shown) = (range.start, None);
        while address < range.end {
            self.check_interrupt()?;
            if let Some(line) =
                flags.contains(['s', 'm']).then(|| self.session.program().source_location(address).line).flatten()
            {
                let before = shown.replace((line.path.clone(), line.number));
                if before.as_ref().is_none_or(|(path, _)| *path != line.path) {
                    outln!(self, "{}:", line.file);
                }
                if before != shown {
                    self.show_line("", &line)?;
                }
            }
            let Decoded { size, text, words } = self.decode(isa, address)?;
            let suffix = if function.is_some() {
                format!(" <+{}>", address - range.start)
            } else {
                self.session.program().symbol_suffix(address)
            };
            let words = if flags.contains(['r', 'b']) { format!("{words:26}\t") } else { String::new() };
            outln!(self, "{} {address:#018x}{suffix}:\t{words}{text}", self.arrow(address));
            address = address.saturating_add(size);
        }
        outln!(self, "End of assembler dump.");
        Ok(())
    }

    pub(super) fn info_symbol(&mut self, text: &str) -> Result<()> {
        let address = self.address(text)?.offset;
        match self.session.program().symbol_at(address) {
            Some(symbol) if symbol.range.start == address => outln!(self, "{}", symbol.name),
            Some(symbol) => outln!(self, "{} + {}", symbol.name, address - symbol.range.start),
            None => outln!(self, "No symbol matches {text}."),
        }
        Ok(())
    }

    /// An address with its symbol, as in `0x1004 <kernel+4>`.
    pub(super) fn symbolic(&self, address: u64) -> String {
        format!("{address:#x}{}", self.session.program().symbol_suffix(address))
    }

    fn arrow(&self, address: u64) -> &'static str {
        let pc = self.session.focus().and_then(|at| self.session.frame(at).ok()).map(|frame| frame.pc);
        if pc == Some(address) { "=>" } else { "  " }
    }

    fn address(&self, expression: &str) -> Result<Address> {
        self.session.with_scope(self.session.focus(), |scope| scope.evaluate(expression)?.as_address())
    }

    /// The range that the arguments of `disassemble` name, and the function's name if it is a whole function.
    fn code_range(&self, text: &str) -> Result<(Range<u64>, Option<String>)> {
        let address = match text.rsplit_once(',').filter(|(_, end)| !end.ends_with([')', '>', '\''])) {
            Some((start, end)) => {
                let start = self.address(start)?.offset;
                let end = match end.trim().strip_prefix('+') {
                    Some(length) => start.saturating_add(self.integer(length)?),
                    None => self.address(end)?.offset,
                };
                return Ok((start..end, None));
            }
            None if text.is_empty() => self.session.frame(self.session.focused_wave()?.0)?.pc,
            None => self.address(text)?.offset,
        };
        let symbol = self.session.program().source_location(address).symbol;
        symbol
            .map(|it| (it.range, Some(it.name)))
            .ok_or_else(|| command_error!("No function contains specified address."))
    }

    fn decode(&self, isa: Isa, address: u64) -> Result<Decoded> {
        let Some(instruction) = self.session.instruction(isa, address)? else {
            let mut bytes = [0; 4];
            self.session.state().read(Address::global(address), None, &mut bytes)?;
            let word = u32::from_le_bytes(bytes);
            return Ok(Decoded { size: 4, text: format!(".long {word:#010x}"), words: format!("{word:08x}") });
        };
        let target = instruction.branch_target(address).map(|target| format!("  # {}", self.symbolic(target)));
        let words: Vec<_> = instruction.words().iter().map(|word| format!("{word:08x}")).collect();
        let text = format!("{instruction}{}", target.unwrap_or_default());
        Ok(Decoded { size: instruction.size() as u64, text, words: words.join(" ") })
    }
}
