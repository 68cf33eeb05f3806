//! `wavetap addr2line`

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use wavetap_object::{DebugInfo, Function, demangle};

use crate::input::{self, Filter};
use crate::output;
use crate::status::{self, Status};
use crate::terminal::escape;

/// Give the function, source line and inlined frames of addresses
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wavetap addr2line kernel.hsaco 0x1c10 0x1c48
  wavetap addr2line a.out --target gfx90a --bias 0x7f3a2c400000 0x7f3a2c401c10")]
pub(crate) struct Options {
    #[arg(value_name = "INPUT", help = input::HELP, value_hint = clap::ValueHint::AnyPath)]
    input: OsString,
    /// Addresses in hex, with or without 0x [default: read from standard input]
    #[arg(value_name = "ADDRESS", value_parser = hex)]
    addresses: Vec<u64>,
    /// Where the object was loaded, in hex; it is subtracted from each address
    #[arg(long, visible_alias = "load-bias", value_name = "ADDRESS", value_parser = hex, default_value = "0")]
    bias: u64,
    #[command(flatten)]
    filter: Filter,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

fn hex(text: &str) -> Result<u64> {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
    u64::from_str_radix(digits, 16).map_err(|_| anyhow!("{text:?} is no hexadecimal address"))
}

#[derive(Serialize)]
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
    pub fn run(self) -> Result<()> {
        let entry = self.filter.search([&self.input])?.including_functions().one_object()?.entry;
        let object = entry.code_object()?;
        let tables = object.functions().and_then(|functions| Ok((functions, object.debug_info()?)));
        let (functions, lines) = tables.map_err(|error| entry.blame(error))?;
        if !lines.has_lines() {
            status::note("the object has no line table; compile with -g or -gline-tables-only");
        }
        let mut out = output::stdout();
        let mut print = |address: Result<u64>| {
            match address.and_then(|address| self.answer(address, &functions, &lines)) {
                Ok(answer) if self.json => output::json_line(&mut out, &answer)?,
                Ok(answer) => write_answer(&mut out, &answer)?,
                Err(error) => status::report(&error),
            }
            // Another program may wait for this answer before it asks again.
            out.flush()
        };
        if self.addresses.is_empty() {
            for line in io::stdin().lines() {
                line?.split_whitespace().try_for_each(|word| print(hex(word)))?;
            }
        }
        Ok(self.addresses.iter().try_for_each(|&address| print(Ok(address)))?)
    }

    fn answer(&self, address: u64, functions: &[Function<'_>], lines: &DebugInfo) -> Result<Answer> {
        let in_file = address.checked_sub(self.bias).with_context(|| format!("{address:#x} lies below the bias"))?;
        let mut around = functions.iter().filter(|function| function.range().contains(&in_file));
        let function = around.next();
        if function.is_some_and(|first| around.any(|other| other.section != first.section)) {
            let message = format!("{address:#x} lies in several sections of this relocatable object; link it first");
            return Err(Status::Unsupported.error(message));
        }
        let mut frames = Vec::new();
        for frame in lines.frames(in_file)? {
            let (file, line, column) =
                frame.location.map(|it| (Some(it.file), Some(it.line), Some(it.column))).unwrap_or_default();
            frames.push(FrameRow {
                function: frame.function.map(|name| demangle(&name).into_owned()),
                file,
                line,
                column,
            });
        }
        // The symbol has the full name even where the debug information has a short one, or none.
        let mut outermost = frames.pop().unwrap_or_default();
        outermost.function = function.map(|function| demangle(&function.name).into_owned()).or(outermost.function);
        frames.push(outermost);
        let (symbol, offset) = function.map(|it| (it.name.to_string(), in_file - it.address)).unzip();
        Ok(Answer { address, symbol, offset, frames })
    }
}

fn write_answer(out: &mut dyn Write, answer: &Answer) -> io::Result<()> {
    for (depth, frame) in answer.frames.iter().enumerate() {
        let lead = if depth == 0 { format!("{:#x}:", answer.address) } else { "  inlined into".to_owned() };
        let place = match (&frame.file, frame.line, frame.column) {
            (Some(file), Some(line), Some(column @ 1..)) => format!(" at {file}:{line}:{column}"),
            (Some(file), Some(line), _) => format!(" at {file}:{line}"),
            _ => ", no line".to_owned(),
        };
        writeln!(out, "{lead} {}{}", escape(frame.function.as_deref().unwrap_or("no function")), escape(&place))?;
    }
    Ok(())
}
