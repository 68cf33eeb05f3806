//! How arguments and device variables are written on a command line.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use wavetap_object::{NumberType, parse_integer};

use crate::array::{InputFile, Layout};

/// Text that does not spell what was asked for.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SyntaxError(String);

fn wrong<T>(message: impl Into<String>) -> Result<T, SyntaxError> {
    Err(SyntaxError(message.into()))
}

/// Where a buffer's first contents come from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Contents {
    File(InputFile),
    Zeros { size: u64, layout: Option<Layout> },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Scalar(Vec<u8>),
    Bytes(Vec<u8>),
    Null,
    Buffer {
        contents: Contents,
        result: Option<PathBuf>,
    },
    Struct(Vec<Argument>),
    /// An OpenCL `local` pointer to this many bytes.
    Lds(u32),
}

/// One argument of a kernel, parsed from text.
///
/// | Text | Meaning |
/// |---|---|
/// | `u8:1`, `i32:-3`, `f16:2.5` ... | A scalar |
/// | `bytes:HEX` | Raw bytes |
/// | `null` | No buffer |
/// | `in:FILE` | A buffer filled from raw bytes or a NumPy array. `FILE.npz#NAME` picks one of several |
/// | `out:FILE:BYTES`, `out:FILE:f32x300` | A zeroed buffer that is saved afterwards |
/// | `io:FILE:RESULT` | A buffer that is filled and saved |
/// | `struct:ARG,ARG,...` | A struct by value, laid out as in C |
/// | `lds:BYTES` | An OpenCL `local` pointer |
#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    text: String,
    pub(crate) kind: Kind,
}

impl FromStr for Argument {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let kind = match text.split_once(':').unwrap_or((text, "")) {
            ("null", "") => Kind::Null,
            ("bytes", digits) => match hex::decode(digits) {
                Ok(bytes) => Kind::Bytes(bytes),
                Err(_) => return wrong("bytes: takes two hexadecimal digits for each byte"),
            },
            ("in", "") => return wrong("expected in:FILE"),
            ("in", file) => Kind::Buffer { contents: Contents::File(InputFile::parse(file)), result: None },
            ("out", rest) => {
                let (file, size) =
                    file_and_rest(rest, "expected out:FILE:BYTES, or a type and count as in out:FILE:f32x300")?;
                Kind::Buffer { contents: zeros(size)?, result: Some(result_file(file)?) }
            }
            ("io", rest) => {
                let (file, result) = file_and_rest(rest, "expected io:FILE:RESULT")?;
                let input = InputFile::parse(file);
                let result = if result == file { input.path.clone() } else { result_file(result)? };
                Kind::Buffer { contents: Contents::File(input), result: Some(result) }
            }
            ("struct", "") => Kind::Struct(Vec::new()),
            ("struct", members) => Kind::Struct(members.split(',').map(member).collect::<Result<_, _>>()?),
            ("lds", size) => match parse_integer(size) {
                Some(size) => Kind::Lds(size),
                None => return wrong("expected lds:BYTES"),
            },
            (name, value) => match NumberType::named(name).map(|ty| ty.parse(value)) {
                Some(Some(bytes)) => Kind::Scalar(bytes),
                Some(None) if name.contains('f') && value.contains(['x', 'X']) => {
                    return wrong(format!(
                        "'{value}' could be a number or its bits: write bits as an integer of that size, such as \
                         u32:0x3fc00000, and a hexadecimal float with its exponent, such as f32:0x1.8p0"
                    ));
                }
                Some(None) => return wrong(format!("'{value}' is not a value of type {name}")),
                None => {
                    return wrong(
                        "expected a scalar such as u32:7 or f32:2.5, or in:FILE, out:FILE:BYTES, io:FILE:RESULT, null, \
                         bytes:HEX, struct:ARG,... or lds:BYTES",
                    );
                }
            },
        };
        Ok(Self { text: text.to_owned(), kind })
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

/// The last colon ends a file's name.
fn file_and_rest<'a>(text: &'a str, expected: &str) -> Result<(&'a str, &'a str), SyntaxError> {
    text.rsplit_once(':')
        .filter(|(file, rest)| !file.is_empty() && !rest.is_empty())
        .map_or_else(|| wrong(expected), Ok)
}

fn result_file(name: &str) -> Result<PathBuf, SyntaxError> {
    let path = InputFile::parse(name).path;
    if path.as_os_str() == name {
        Ok(path)
    } else {
        wrong(format!("only an input takes a suffix with #; name the result {}", path.display()))
    }
}

fn member(text: &str) -> Result<Argument, SyntaxError> {
    match text.parse::<Argument>() {
        Ok(Argument { kind: Kind::Struct(_), .. }) => {
            wrong("structs do not nest: list the inner members, with bytes: for padding")
        }
        Ok(Argument { kind: Kind::Lds(_), .. }) => wrong("a struct cannot hold lds:"),
        parsed => parsed.map_err(|error| SyntaxError(format!("in member '{text}': {error}"))),
    }
}

/// Reads `1200`, `f32x300` or `f32x10x30`.
fn zeros(text: &str) -> Result<Contents, SyntaxError> {
    if let Some(size) = parse_integer(text) {
        return Ok(Contents::Zeros { size, layout: None });
    }
    let typed = || {
        let (name, counts) = text.split_once('x')?;
        let (ty, mut counts, mut shape) = (NumberType::named(name)?, counts.split('x'), Vec::<u64>::new());
        while let Some(count) = counts.next() {
            // The `x` of `0x` separates nothing.
            let digits = if count == "0" { counts.next() } else { None };
            shape.push(parse_integer(&digits.map_or(count.to_owned(), |digits| format!("0x{digits}")))?);
        }
        let size = shape.iter().try_fold(ty.size as u64, |size, &count| size.checked_mul(count))?;
        Some(Contents::Zeros { size, layout: Some(Layout::new(ty, shape)) })
    };
    typed().map_or_else(
        || wrong(format!("'{text}' is neither a number of bytes nor a type and count such as f32x300")),
        Ok,
    )
}

/// Splits at the first colon that is not half of a C++ `::`.
fn symbol_and_rest<'a>(text: &'a str, expected: &str) -> Result<(&'a str, &'a str), SyntaxError> {
    let split = text.replace("::", "..").find(':').map(|colon| (&text[..colon], &text[colon + 1..]));
    split.filter(|(symbol, rest)| !symbol.is_empty() && !rest.is_empty()).map_or_else(|| wrong(expected), Ok)
}

/// A value for a device variable, parsed from `SYMBOL:ARG`.
///
/// A buffer gives its address to a variable of 8 bytes. `in:FILE` fills a variable of any other size.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub(crate) symbol: String,
    pub(crate) value: Argument,
}

impl FromStr for Assignment {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let (symbol, value) = symbol_and_rest(text, "expected SYMBOL:ARG, such as limit:u32:7")?;
        Ok(Self { symbol: symbol.to_owned(), value: value.parse()? })
    }
}

/// A device variable to save, parsed from `SYMBOL:FILE` or, with the type of its elements, `SYMBOL:FILE:f32`.
#[derive(Clone, Debug, PartialEq)]
pub struct Dump {
    pub(crate) symbol: String,
    pub(crate) file: PathBuf,
    pub(crate) ty: Option<NumberType>,
}

impl FromStr for Dump {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let (symbol, rest) = symbol_and_rest(text, "expected SYMBOL:FILE")?;
        if let Some((_, shape)) =
            rest.rsplit_once(':').filter(|(_, last)| matches!(zeros(last), Ok(Contents::Zeros { layout: Some(_), .. })))
        {
            return wrong(format!("a variable has its own size, so give a type such as f32, not {shape}"));
        }
        let typed = rest.rsplit_once(':').and_then(|(file, name)| Some((file, Some(NumberType::named(name)?))));
        let (file, ty) = typed.unwrap_or((rest, None));
        Ok(Self { symbol: symbol.to_owned(), file: file.into(), ty })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_colon_ends_a_file_name() {
        let Kind::Buffer { contents, result } = "out:c:/a:b:0x10".parse::<Argument>().unwrap().kind else { panic!() };
        assert_eq!((contents, result), (Contents::Zeros { size: 16, layout: None }, Some("c:/a:b".into())));
    }

    #[test]
    fn counts_can_be_hexadecimal() {
        for (text, same) in [("f32x0x10", "f32x16"), ("u8x2x0x1fx0x3", "u8x2x31x3")] {
            assert_eq!(zeros(text).unwrap(), zeros(same).unwrap());
        }
    }

    #[test]
    fn a_symbol_can_have_a_namespace() {
        let assignment: Assignment = "a::b:u8:1".parse().unwrap();
        assert_eq!((assignment.symbol.as_str(), assignment.value.kind), ("a::b", Kind::Scalar(vec![1])));
    }

    #[test]
    fn malformed_arguments_are_refused() {
        let texts = [
            "",
            "7",
            "in",
            "out:f",
            "out:f:f32",
            "out:f:f33x1",
            "io:f",
            "bytes:abc",
            "struct:u8:1,",
            "null:1",
            "out:a.npz#x:4",
            "io:a.npz#x:b.npz#x",
        ];
        for text in texts {
            assert!(text.parse::<Argument>().is_err(), "{text}");
        }
    }
}
