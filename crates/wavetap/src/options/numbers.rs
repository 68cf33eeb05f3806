//! Parsers for the numbers in options. Each takes decimal and hexadecimal alike.

use std::num::NonZeroUsize;
use std::time::Duration;

use wavetap_object::parse_integer;

/// Any number that `T`, an unsigned type, holds.
pub(crate) fn unsigned<T: TryFrom<i128>>(text: &str) -> Result<T, String> {
    parse_integer(text)
        .ok_or_else(|| format!("expected a whole number from 0 to {}", u64::MAX >> (64 - 8 * size_of::<T>())))
}

/// A number from 1 to `MOST`.
pub(crate) fn up_to<const MOST: u32>(text: &str) -> Result<u32, String> {
    parse_integer(text)
        .filter(|number| (1..=MOST).contains(number))
        .ok_or_else(|| format!("expected a number from 1 to {MOST}"))
}

pub(crate) fn count(text: &str) -> Result<NonZeroUsize, &'static str> {
    parse_integer(text).and_then(NonZeroUsize::new).ok_or("expected a whole number above 0")
}

pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let fractional = || Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let duration = parse_integer(text).map(Duration::from_secs).or_else(fractional);
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a number of seconds above 0")
}

/// `X[,Y,Z]`. A size that is left out is 1.
pub(crate) fn dimensions(text: &str) -> Result<[u32; 3], &'static str> {
    let sizes: Option<Vec<u32>> = text.split(',').map(|size| parse_integer(size).filter(|&size| size > 0)).collect();
    let sizes = sizes.filter(|sizes| sizes.len() <= 3).ok_or("expected one to three numbers above 0, such as 16,16")?;
    Ok(std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(1)))
}
