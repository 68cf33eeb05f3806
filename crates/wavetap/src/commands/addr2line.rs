//! `wavetap addr2line`: maps code addresses to functions and source lines.

use std::ffi::OsString;
use std::io::{self, Write};
use std::str::FromStr;
use std::sync::Once;

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use wavetap_object::{DebugInfo, Function, demangle};

use crate::options::input::{self, Filter};
use crate::output;
use crate::status::{self, Status};
use crate::terminal::escape;

/// Show the function, source line and inlined frames at code addresses
#[derive(clap::Args)]
#[command(
    override_usage = "\
wavetap addr2line [OPTIONS] <INPUT> [ADDRESS]...
       wavetap addr2line [OPTIONS] -e <INPUT> [ADDRESS]...",
    after_help = "\
Examples:
  wavetap addr2line kernel.hsaco 0x1c10 0x1c48
  wavetap addr2line a.out --target gfx90a --bias 0x7f3a2c400000 0x7f3a2c401c10
  wavetap addr2line -Cfie kernel.hsaco 0x1c10"
)]
pub(crate) struct Options {
    // With `-e`, this holds the first address.
    #[arg(value_name = "INPUT", required_unless_present = "exe", help = input::HELP, value_hint = clap::ValueHint::AnyPath)]
    input: Option<OsString>,
    /// Addresses in hex, with or without 0x, or in decimal from wavetap's JSON [default: read from standard input]
    #[arg(value_name = "ADDRESS")]
    addresses: Vec<Address>,
    /// The address at which the object was loaded, in hex; it is subtracted from each address
    #[arg(long, visible_alias = "load-bias", value_name = "ADDRESS", value_parser = hex, default_value = "0")]
    bias: u64,
    #[command(flatten)]
    filter: Filter,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    binutils: Option<BinutilsOptions>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options of binutils' addr2line (with any of them, the output is in its format)")]
struct BinutilsOptions {
    /// The input, in place of the INPUT argument
    #[arg(short, long, value_name = "INPUT", value_hint = clap::ValueHint::AnyPath)]
    exe: Option<OsString>,
    /// Print the function before each line
    #[arg(short, long)]
    functions: bool,
    /// Also print the frames that the code was inlined into
    #[arg(short, long)]
    inlines: bool,
    /// Demangle the names of functions
    #[arg(short = 'C', long)]
    demangle: bool,
    /// Print each address before its answer
    #[arg(short = 'a', long = "addresses")]
    shows_addresses: bool,
    /// Print each frame on one line
    #[arg(short, long)]
    pretty_print: bool,
    /// Leave the directories out of paths
    #[arg(short = 's', long)]
    basenames: bool,
}

fn hex(text: &str) -> Result<u64> {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
    u64::from_str_radix(digits, 16).map_err(|_| anyhow!("{text:?} is not a hexadecimal address"))
}

/// An address as it was typed, which may be in either base: disassemblers print hex without `0x`, but the numbers in
/// JSON are decimal.
#[derive(Clone, Copy)]
struct Address {
    hex: u64,
    /// Its value in decimal, if it could be a number from JSON: only decimal digits, and no leading zero.
    decimal: Option<u64>,
}

impl FromStr for Address {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self { hex: hex(text)?, decimal: text.parse().ok().filter(|_| !text.starts_with('0')) })
    }
}

#[derive(Default, Serialize)]
struct Answer {
    address: u64,
    /// The mangled name of the function around the address.
    symbol: Option<String>,
    /// How far into that function the address lies.
    offset: Option<u64>,
    /// From the innermost outwards.
    frames: Vec<FrameRow>,
}

#[derive(Default, Serialize)]
struct FrameRow {
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    column: Option<u32>,
}

impl Options {
    pub fn run(mut self) -> Result<()> {
        let input = match (self.binutils.as_mut().and_then(|it| it.exe.take()), self.input.take()) {
            (Some(input), Some(first)) => {
                let first = first.to_string_lossy().parse().map_err(|error| Status::Usage.error(error))?;
                self.addresses.insert(0, first);
                input
            }
            (named, positional) => named.or(positional).expect("clap requires one of them"),
        };
        let entry = self.filter.search([&input])?.including_functions().one_object()?.entry;
        let object = entry.code_object()?;
        let tables = object.functions().and_then(|functions| Ok((functions, object.debug_info()?)));
        let (functions, lines) = tables.map_err(|error| entry.blame(error))?;
        if !lines.has_lines() {
            status::note("the object has no line table; compile with -g or -gline-tables-only");
        }
        let demangles = self.json || self.binutils.as_ref().is_none_or(|binutils| binutils.demangle);
        let (decimal_note, ambiguity_note) = (Once::new(), Once::new());
        let symbolizer = Symbolizer { functions, lines, bias: self.bias, demangles, decimal_note, ambiguity_note };

        let mut out = output::stdout();
        let mut print = |address: Result<Address>| {
            let answer = address.and_then(|address| symbolizer.answer(symbolizer.choose_base(address)));
            match (answer.inspect_err(status::report), &self.binutils) {
                (Ok(answer), _) if self.json => output::json_line(&mut out, &answer)?,
                (Ok(answer), None) => write_answer(&mut out, &answer)?,
                // Programs that drive binutils' addr2line expect an answer for every address, even a bad one.
                (answer, Some(binutils)) if !self.json => binutils.write(&mut out, &answer.unwrap_or_default())?,
                _ => {}
            }
            // Another program may wait for this answer before it asks again.
            out.flush()
        };
        if self.addresses.is_empty() {
            for line in io::stdin().lines() {
                line?.split_whitespace().try_for_each(|word| print(word.parse()))?;
            }
        }
        Ok(self.addresses.iter().try_for_each(|&address| print(Ok(address)))?)
    }
}

struct Symbolizer<'a> {
    functions: Vec<Function<'a>>,
    lines: DebugInfo,
    bias: u64,
    demangles: bool,
    /// Each note is printed only once, since there can be millions of addresses.
    decimal_note: Once,
    ambiguity_note: Once,
}

impl Symbolizer<'_> {
    /// Reads an address as hex, unless only its decimal value is the address of an instruction.
    fn choose_base(&self, Address { hex, decimal }: Address) -> u64 {
        let is_code = |address: u64| {
            address.checked_sub(self.bias).is_some_and(|it| self.functions.iter().any(|f| f.range().contains(&it)))
        };
        let Some(decimal) = decimal.filter(|&it| it != hex && it % 4 == 0 && is_code(it)) else { return hex };
        if is_code(hex) {
            let note = format_args!("{decimal} is read as {hex:#x}; if it is a decimal number, give {decimal:#x}");
            self.ambiguity_note.call_once(|| status::note(note));
            hex
        } else {
            let note = format_args!("{decimal} is read as a decimal number, since no code lies at {hex:#x}");
            self.decimal_note.call_once(|| status::note(note));
            decimal
        }
    }

    fn answer(&self, address: u64) -> Result<Answer> {
        let Self { functions, lines, .. } = self;
        let display_name = |name: &str| if self.demangles { demangle(name).into_owned() } else { name.to_owned() };
        let in_file = address
            .checked_sub(self.bias)
            .with_context(|| format!("{address:#x} lies below the bias, so it is not in the loaded object"))?;
        let mut containing = functions.iter().filter(|function| function.range().contains(&in_file));
        let function = containing.next();
        if function.is_some_and(|first| containing.any(|other| other.section != first.section)) {
            let message = format!("{address:#x} lies in several sections of this relocatable object; link it first");
            return Err(Status::Unsupported.error(message));
        }
        let mut frames = Vec::new();
        for frame in lines.frames(in_file)? {
            let (file, line, column) =
                frame.location.map(|it| (Some(it.file), Some(it.line), Some(it.column))).unwrap_or_default();
            frames.push(FrameRow { function: frame.function.map(|name| display_name(&name)), file, line, column });
        }
        // The symbol has the full name even where the debug information has a short one, or none.
        let mut outermost = frames.pop().unwrap_or_default();
        outermost.function = function.map(|function| display_name(&function.name)).or(outermost.function);
        frames.push(outermost);
        let (symbol, offset) = function.map(|it| (it.name.to_string(), in_file - it.address)).unzip();
        Ok(Answer { address, symbol, offset, frames })
    }
}

fn write_answer(out: &mut dyn Write, answer: &Answer) -> io::Result<()> {
    for (depth, frame) in answer.frames.iter().enumerate() {
        let prefix = if depth == 0 { format!("{:#x}:", answer.address) } else { "  inlined into".to_owned() };
        let location = match (&frame.file, frame.line, frame.column) {
            (Some(file), Some(line), Some(column @ 1..)) => format!(" at {file}:{line}:{column}"),
            (Some(file), Some(line), _) => format!(" at {file}:{line}"),
            _ => ", no line".to_owned(),
        };
        writeln!(out, "{prefix} {}{}", escape(frame.function.as_deref().unwrap_or("no function")), escape(&location))?;
    }
    Ok(())
}

impl BinutilsOptions {
    fn write(&self, out: &mut dyn Write, answer: &Answer) -> io::Result<()> {
        if self.shows_addresses {
            write!(out, "{:#018x}{}", answer.address, if self.pretty_print { ": " } else { "\n" })?;
        }
        let unknown = [FrameRow::default()];
        let frames = if answer.frames.is_empty() { &unknown[..] } else { &answer.frames };
        for (depth, frame) in frames.iter().enumerate().take(if self.inlines { usize::MAX } else { 1 }) {
            if self.pretty_print && depth > 0 {
                write!(out, " (inlined by) ")?;
            }
            if self.functions {
                let separator = match (self.pretty_print, &frame.function) {
                    (false, _) => "\n",
                    (true, Some(_)) => " at ",
                    (true, None) => " ",
                };
                write!(out, "{}{separator}", escape(frame.function.as_deref().unwrap_or("??")))?;
            }
            let path = frame.file.as_deref().unwrap_or("??");
            let shown = if self.basenames { path.rsplit('/').next().unwrap_or(path) } else { path };
            writeln!(out, "{}:{}", escape(shown), frame.line.unwrap_or(0))?;
        }
        Ok(())
    }
}
