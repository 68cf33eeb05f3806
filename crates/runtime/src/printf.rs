//! C's `printf` formats, applied to values that come from a GPU.

use std::ffi::{CString, c_char, c_int};

/// A greater width or precision is cut down to this, so that a wrong one cannot use up the host's memory.
const MAX_FIELD: i64 = 1 << 16;

/// The values that follow a format. Each method gives `None` once they have run out.
pub trait Values {
    /// The bits of an integer or a pointer.
    fn integer(&mut self) -> Option<u64>;
    /// A floating-point number.
    fn float(&mut self) -> Option<f64>;
    /// A string, without its NUL.
    fn string(&mut self) -> Option<Vec<u8>>;
}

/// The text that `printf` makes of `format`. As under HIP, it ends where the values run out or the format is malformed.
pub fn format(mut format: &[u8], values: &mut impl Values) -> Vec<u8> {
    let mut text = Vec::new();
    loop {
        text.extend(take_while(&mut format, |byte| byte != b'%'));
        match format.split_off_first().and_then(|_| convert(&mut format, values)) {
            Some(converted) => text.extend(converted),
            None => return text,
        }
    }
}

fn take_while<'a>(text: &mut &'a [u8], is_wanted: impl Fn(u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *text) = text.split_at(text.iter().position(|&byte| !is_wanted(byte)).unwrap_or(text.len()));
    taken
}

/// A width or a precision: digits, or `*` for the next value.
fn field(format: &mut &[u8], values: &mut impl Values) -> Option<c_int> {
    let number = if let Some(rest) = format.strip_prefix(b"*") {
        *format = rest;
        i64::from(values.integer()? as i32)
    } else {
        let digits = take_while(format, |byte| byte.is_ascii_digit()).iter();
        digits.fold(0, |number, digit| (number * 10 + i64::from(digit - b'0')).min(MAX_FIELD))
    };
    Some(number.clamp(-MAX_FIELD, MAX_FIELD) as c_int)
}

/// Reads what follows a `%`, and formats its value.
fn convert(format: &mut &[u8], values: &mut impl Values) -> Option<Vec<u8>> {
    let flags = take_while(format, |byte| b"-+ #0".contains(&byte));
    let width = field(format, values)?;
    let precision = match format.strip_prefix(b".") {
        Some(rest) => {
            *format = rest;
            field(format, values)?
        }
        // A negative precision counts as none.
        None => -1,
    };
    let bits = match take_while(format, |byte| b"hljztL".contains(&byte)) {
        b"hh" => 8,
        b"h" => 16,
        b"" => 32,
        _ => 64,
    };
    let conversion = *format.split_off_first()?;

    // The C library only ever sees a specification that is put together here, with a value of the matching type.
    macro_rules! print {
        ($length:literal, $value:expr) => {{
            let specification = CString::new([b"%", flags, b"*.*", $length, &[conversion]].concat()).ok()?;
            let value = $value;
            // SAFETY: the buffer has `size` bytes, and the arguments are those that the specification takes.
            printed(|buffer, size| unsafe {
                libc::snprintf(buffer, size, specification.as_ptr(), width, precision, value)
            })
        }};
    }
    match conversion {
        b'%' => Some(b"%".to_vec()),
        b'd' | b'i' => print!(b"ll", (values.integer()? << (64 - bits)).cast_signed() >> (64 - bits)),
        b'o' | b'u' | b'x' | b'X' => print!(b"ll", values.integer()? << (64 - bits) >> (64 - bits)),
        b'c' => print!(b"", values.integer()? as c_int),
        b'p' => print!(b"", std::ptr::without_provenance::<u8>(values.integer()? as usize)),
        b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => print!(b"", values.float()?),
        b's' => {
            let string = CString::new(values.string()?).ok()?;
            print!(b"", string.as_ptr())
        }
        b'n' => values.integer().map(|_| Vec::new()),
        _ => None,
    }
}

/// Calls `snprintf` once for the length, and once for the text.
fn printed(snprintf: impl Fn(*mut c_char, usize) -> c_int) -> Option<Vec<u8>> {
    let mut text = vec![0; usize::try_from(snprintf(std::ptr::null_mut(), 0)).ok()? + 1];
    snprintf(text.as_mut_ptr().cast(), text.len());
    text.pop();
    Some(text)
}
