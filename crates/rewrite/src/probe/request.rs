//! Requests for probes, as users write them on the command line, and the files that they name.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use wavetap_isa::{Reg, Regs, Target};
use wavetap_object::{Entry, EntryKind, Input, Uri};

use super::point::Point;
use crate::callee::{Link, is_compatible};
use crate::error::{Error, Result, SyntaxError};
use crate::site::{Destination, NAMED_VALUES, Value};

/// One probe with the places and the arguments of its calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// The code object or bundle that holds the function. Without one, it is a function of the rewritten object.
    pub file: Option<PathBuf>,
    /// The function's name.
    pub function: String,
    /// Where to call it. An instruction that several points match is one site.
    pub points: Vec<Point>,
    /// Whether the calls come after those places.
    pub after: bool,
    /// What to pass.
    pub arguments: Vec<Argument>,
    /// Where the return value goes.
    pub result: Option<Destination>,
    /// The bytes of stack for each lane, in place of the estimate from the probe's code.
    pub stack: Option<u32>,
}

/// Reads `FILE:FUNCTION` or `FUNCTION`. The `::` of a C++ name does not end the file.
impl FromStr for Request {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let is_single = |&at: &usize| !text[..at].ends_with(':') && !text[at + 1..].starts_with(':');
        let colon = text.rmatch_indices(':').map(|it| it.0).find(is_single);
        let (file, function) = colon.map_or((None, text), |at| (Some(&text[..at]), &text[at + 1..]));
        if file == Some("") || function.is_empty() {
            return Err(SyntaxError("expected FILE:FUNCTION, or just FUNCTION for a function of the input".into()));
        }
        Ok(Self { file: file.map(PathBuf::from), function: function.into(), ..Self::default() })
    }
}

/// An argument in the text of `--arg`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Argument {
    text: String,
    /// `None` for the number of the site.
    pub(super) value: Option<Value>,
    /// The registers that it is to take, as in `dst:64`.
    pub(super) width: Option<u8>,
}

impl FromStr for Argument {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let named = |name: &str| NAMED_VALUES.iter().find(|named| named.0 == name).map(|named| named.1);
        let argument = |value, width| Ok(Self { text: text.into(), value, width });
        if let Some(value) = named(text).or_else(|| registers(text).map(Value::Registers)) {
            return argument(Some(value), None);
        }
        match text.split_once(':') {
            None if text == "site" => argument(None, None),
            Some((name, bits)) if let Some(value) = named(name) => {
                let width = bits.parse::<u16>().ok().filter(|bits| bits % 32 == 0 && (32..=512).contains(bits));
                let width =
                    width.ok_or_else(|| SyntaxError("expected a width of 32, 64 and so on up to 512".into()))?;
                argument(Some(value), Some((width / 32) as u8))
            }
            Some((ty, number)) if !ty.contains('[') => match scalar(ty, number) {
                Some(value) => argument(Some(value), None),
                None => Err(SyntaxError(format!(
                    "`{number}` is no `{ty}`; the types are u8 to u64, i8 to i64, f16, bf16, f32 and f64"
                ))),
            },
            _ => Err(SyntaxError(format!(
                "expected a scalar such as u32:7, a register such as s4 or v[2:3], site, or one of {}",
                NAMED_VALUES.map(|named| named.0).join(", ")
            ))),
        }
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

as_text!(Argument);

/// A number as the convention passes it: narrow integers are extended to a register.
fn scalar(ty: &str, text: &str) -> Option<Value> {
    let ty = wavetap_object::NumberType::named(ty)?;
    let value = ty.extend(&ty.parse(text)?);
    Some(if ty.size == 8 { Value::U64(value) } else { Value::U32(value as u32) })
}

fn registers(text: &str) -> Option<Regs> {
    let named =
        [Regs::VCC, Reg::VccLo.into(), Reg::VccHi.into(), Reg::ExecLo.into(), Reg::ExecHi.into(), Reg::M0.into()];
    if let Some(regs) = named.into_iter().find(|regs| regs.to_string() == text) {
        return Some(regs);
    }
    let (file, numbers) = text.split_at_checked(1)?;
    let range = numbers.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')?.split_once(':'));
    let (first, last) = range.unwrap_or((numbers, numbers));
    let (first, last): (u8, u8) = (first.parse().ok()?, last.parse().ok()?);
    let make = match file {
        "s" if last < 106 => Reg::Sgpr,
        "v" => Reg::Vgpr,
        "a" => Reg::Agpr,
        _ => return None,
    };
    Some(Regs::new(make(first), last.checked_sub(first)?.checked_add(1)?))
}

impl FromStr for Destination {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let regs = registers(text).filter(|regs| !regs.overlaps(Regs::EXEC)).map(Self::Registers);
        let found = regs.or((text == "dst").then_some(Self::Result));
        found.ok_or_else(|| SyntaxError("expected dst, or a register such as s4, v[2:3] or vcc".into()))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registers(regs) => regs.fmt(f),
            Self::Result => f.write_str("dst"),
        }
    }
}

as_text!(Destination);

/// Requests whose files have been read. It serves any number of code objects.
pub struct Probes {
    pub(super) requests: Vec<Request>,
    pub(super) link: Link,
    /// For each request, the code objects of its file.
    files: Vec<Vec<Entry>>,
}

impl Probes {
    /// Reads the files that `requests` name.
    pub fn open(requests: Vec<Request>, link: Link) -> Result<Self> {
        let open = |path: &PathBuf| {
            // Under `run`, the user's program keeps the probes for as long as it runs, and they may be rebuilt
            // meanwhile.
            let input = Input::read(&Uri::from_argument(path.as_os_str())?)?;
            let mut entries = input.entries().collect::<Result<Vec<_>, _>>()?;
            entries.retain(|entry| entry.kind() == EntryKind::Elf);
            let empty = || Error::Invalid(format!("{} holds no AMD GPU machine code", path.display()));
            if entries.is_empty() { Err(empty()) } else { Ok(entries) }
        };
        let files = requests.iter().map(|it| it.file.as_ref().map_or(Ok(Vec::new()), open)).collect::<Result<_>>()?;
        Ok(Self { requests, link, files })
    }

    /// What was asked for.
    pub fn requests(&self) -> &[Request] {
        &self.requests
    }

    /// Fails unless each file has code that kernels for `target` can call.
    pub fn check_target(&self, target: Target) -> Result<()> {
        (0..self.requests.len()).try_for_each(|request| self.entry(request, target).map(drop))
    }

    /// The code object from which a request's probe comes, unless it is the rewritten one.
    pub fn entry(&self, request: usize, target: Target) -> Result<Option<&Entry>> {
        let (Some(file), entries) = (&self.requests[request].file, &self.files[request]) else { return Ok(None) };
        let fitting = entries.iter().filter(|entry| entry.target().is_some_and(|own| is_compatible(target, own)));
        let best =
            fitting.rev().max_by_key(|entry| entry.target().and_then(|own| target.with_defaults().preference(own)));
        best.map(Some).ok_or_else(|| {
            let targets: Vec<_> = entries.iter().map(Entry::target_name).collect();
            Error::Invalid(format!(
                "{} is built for {}, but the kernels for {target}",
                file.display(),
                targets.join(", ")
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scalars_are_extended_to_registers_and_checked() {
        let value = |text: &str| text.parse::<Argument>().ok().and_then(|argument| argument.value);
        assert_eq!(value("i8:-1"), Some(Value::U32(u32::MAX)));
        assert_eq!(value("u64:0xffffffffffffffff"), Some(Value::U64(u64::MAX)));
        assert_eq!(value("f16:1"), Some(Value::U32(0x3c00)));
        assert_eq!(value("v[2:3]"), Some(Value::Registers(Regs::new(Reg::Vgpr(2), 2))));
        for wrong in ["u8:256", "i8:128", "u32:-1", "u7:1", "s106", "v[3:2]", "dst:33", "é", ""] {
            assert_eq!(value(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn the_colons_of_a_name_do_not_end_the_file() {
        let parts = |text: &str| text.parse::<Request>().map(|request| (request.file, request.function)).unwrap();
        assert_eq!(parts("gfx90a:xnack-.co:tool::count"), (Some("gfx90a:xnack-.co".into()), "tool::count".into()));
        assert_eq!(parts("tool::count"), (None, "tool::count".into()));
    }
}
