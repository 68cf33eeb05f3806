//! How arguments and device variables are written on a command line.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use wavetap_object::{NumberType, parse_integer};

use super::array::{InputFile, Layout};
use super::host_array::HostArray;

/// Text that does not spell what was asked for.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SyntaxError(String);

fn syntax_error<T>(message: impl Into<String>) -> Result<T, SyntaxError> {
    Err(SyntaxError(message.into()))
}

/// Where a buffer's initial contents come from.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Contents {
    File(InputFile),
    Zeros { size: u64, layout: Option<Layout> },
}

/// A buffer in global memory that an argument points to.
#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    pub(super) contents: Contents,
    /// The file that it is saved to afterwards; `-` to print it.
    pub(super) result: Option<PathBuf>,
}

/// What an [`Argument`] passes.
#[derive(Clone, Debug, PartialEq)]
pub enum ArgumentValue {
    /// A number, as its little-endian bytes.
    Scalar(Vec<u8>),
    /// Bytes that need no alignment.
    Bytes(Vec<u8>),
    /// A null pointer.
    Null,
    /// A pointer to a buffer.
    Buffer(Buffer),
    /// A pointer into the caller's own memory. No text stands for it.
    Array(HostArray),
    /// A struct by value. Its members are no structs.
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
    value: ArgumentValue,
    /// For a scalar, its type, if that is to be checked against the kernel's. On a command line it never is, since
    /// an integer there can give the bits of a float.
    pub number: Option<NumberType>,
}

impl Argument {
    /// An argument that does not come from a command line. Messages show it as `text`.
    pub fn new(text: String, value: ArgumentValue) -> Self {
        Self { text, value, number: None }
    }

    /// What it passes.
    pub fn value(&self) -> &ArgumentValue {
        &self.value
    }
}

impl FromStr for Argument {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let value = match text.split_once(':').unwrap_or((text, "")) {
            ("null", "") => ArgumentValue::Null,
            ("bytes", digits) => match hex::decode(digits) {
                Ok(bytes) => ArgumentValue::Bytes(bytes),
                Err(_) => return syntax_error("bytes: takes two hexadecimal digits for each byte"),
            },
            ("in", "") => return syntax_error("expected in:FILE"),
            ("in", file) => {
                ArgumentValue::Buffer(Buffer { contents: Contents::File(InputFile::parse(file)), result: None })
            }
            ("out", rest) => {
                let (file, size) =
                    file_and_rest(rest, "expected out:FILE:BYTES, or a type and count as in out:FILE:f32x300")?;
                ArgumentValue::Buffer(Buffer { contents: parse_size(size)?, result: Some(result_file(file)?) })
            }
            ("io", rest) => {
                let (file, result) = file_and_rest(rest, "expected io:FILE:RESULT")?;
                let input = InputFile::parse(file);
                let result = if result == file { input.path.clone() } else { result_file(result)? };
                ArgumentValue::Buffer(Buffer { contents: Contents::File(input), result: Some(result) })
            }
            ("struct", "") => ArgumentValue::Struct(Vec::new()),
            ("struct", members) => {
                ArgumentValue::Struct(members.split(',').map(parse_member).collect::<Result<_, _>>()?)
            }
            ("lds", size) => match parse_integer(size) {
                Some(size) => ArgumentValue::Lds(size),
                None => return syntax_error("expected lds:BYTES"),
            },
            (name, value) => match NumberType::named(name).map(|ty| ty.parse(value)) {
                Some(Some(bytes)) => ArgumentValue::Scalar(bytes),
                Some(None) if name.contains('f') && value.contains(['x', 'X']) => {
                    return syntax_error(format!(
                        "'{value}' could be a number or its bits: write bits as an integer of that size, such as \
                         u32:0x3fc00000, and a hexadecimal float with its exponent, such as f32:0x1.8p0"
                    ));
                }
                Some(None) => return syntax_error(format!("'{value}' is not a value of type {name}")),
                None => {
                    return syntax_error(
                        "expected a scalar such as u32:7 or f32:2.5, or in:FILE, out:FILE:BYTES, io:FILE:RESULT, null, \
                         bytes:HEX, struct:ARG,... or lds:BYTES",
                    );
                }
            },
        };
        Ok(Self::new(text.to_owned(), value))
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

/// Splits at the last colon, so that the name of a file can have colons of its own.
fn file_and_rest<'a>(text: &'a str, expected: &str) -> Result<(&'a str, &'a str), SyntaxError> {
    text.rsplit_once(':')
        .filter(|(file, rest)| !file.is_empty() && !rest.is_empty())
        .map_or_else(|| syntax_error(expected), Ok)
}

fn result_file(name: &str) -> Result<PathBuf, SyntaxError> {
    let path = InputFile::parse(name).path;
    if path.as_os_str() == name {
        Ok(path)
    } else {
        syntax_error(format!("only an input takes a suffix with #; name the result {}", path.display()))
    }
}

fn parse_member(text: &str) -> Result<Argument, SyntaxError> {
    match text.parse::<Argument>() {
        Ok(Argument { value: ArgumentValue::Struct(_), .. }) => {
            syntax_error("structs do not nest: list the inner members, with bytes: for padding")
        }
        Ok(Argument { value: ArgumentValue::Lds(_), .. }) => syntax_error("a struct cannot hold lds:"),
        parsed => parsed.map_err(|error| SyntaxError(format!("in member '{text}': {error}"))),
    }
}

/// Reads `1200`, `f32x300` or `f32x10x30`.
fn parse_size(text: &str) -> Result<Contents, SyntaxError> {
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
        || syntax_error(format!("'{text}' is neither a number of bytes nor a type and count such as f32x300")),
        Ok,
    )
}

/// Splits at the first colon that is not half of a C++ `::`.
fn symbol_and_rest<'a>(text: &'a str, expected: &str) -> Result<(&'a str, &'a str), SyntaxError> {
    let split = text.replace("::", "..").find(':').map(|colon| (&text[..colon], &text[colon + 1..]));
    split.filter(|(symbol, rest)| !symbol.is_empty() && !rest.is_empty()).map_or_else(|| syntax_error(expected), Ok)
}

/// A value for a device variable, parsed from `SYMBOL:ARG`.
///
/// A buffer gives its address to a variable of 8 bytes. `in:FILE` fills a variable of any other size.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub(super) symbol: String,
    pub(super) value: Argument,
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
    pub(super) symbol: String,
    pub(super) file: PathBuf,
    pub(super) ty: Option<NumberType>,
}

impl FromStr for Dump {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let (symbol, rest) = symbol_and_rest(text, "expected SYMBOL:FILE")?;
        if let Some((_, shape)) = rest
            .rsplit_once(':')
            .filter(|(_, last)| matches!(parse_size(last), Ok(Contents::Zeros { layout: Some(_), .. })))
        {
            return syntax_error(format!("a variable has its own size, so give a type such as f32, not {shape}"));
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
        let ArgumentValue::Buffer(Buffer { contents, result }) = "out:c:/a:b:0x10".parse::<Argument>().unwrap().value
        else {
            panic!()
        };
        assert_eq!((contents, result), (Contents::Zeros { size: 16, layout: None }, Some("c:/a:b".into())));
    }

    #[test]
    fn counts_can_be_hexadecimal() {
        for (text, same) in [("f32x0x10", "f32x16"), ("u8x2x0x1fx0x3", "u8x2x31x3")] {
            assert_eq!(parse_size(text).unwrap(), parse_size(same).unwrap());
        }
    }

    #[test]
    fn a_symbol_can_have_a_namespace() {
        let assignment: Assignment = "a::b:u8:1".parse().unwrap();
        assert_eq!((assignment.symbol.as_str(), assignment.value.value), ("a::b", ArgumentValue::Scalar(vec![1])));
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
