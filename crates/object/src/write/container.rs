//! Puts changed code objects back into their container.

use std::io::{Seek, Write};

use super::host;
use super::records::{PAGE, push_u64s};
use crate::container::BUNDLE_MAGIC;
use crate::elf::MAGIC;
use crate::{Bundle, BundleFormat, Entry, Error, Input, Result};

/// Writes `input` to the empty file `out`, with each entry for which `replace` returns new bytes replaced by them.
///
/// The input can be a code object, a bundle, or a linked HIP program or library for Linux. A compressed bundle with a
/// changed entry is written uncompressed. Memory use depends on the largest bundle, not on the file.
pub fn replace_entries<E: From<Error>>(
    input: &Input,
    out: &mut (impl Write + Seek),
    mut replace: impl FnMut(&Entry) -> Result<Option<Vec<u8>>, E>,
) -> Result<(), E> {
    let mut contents = input.contents();
    if let Some(problem) = contents.errors.pop() {
        return Err(problem.into());
    }
    let mut rebuild = |bundle: &Bundle| rebuild(bundle, &mut replace);
    match &contents.bundles[..] {
        [] => Err(Error::NothingReadable.into()),
        bundles if bundles.iter().any(|it| it.format() == BundleFormat::Kpack || !lies_in(input, it)) => {
            Err(unsupported_container().into())
        }
        [bundle]
            if bundle.format() == BundleFormat::Bare
                || is_clang_bundle(bundle) && !input.bytes().starts_with(MAGIC) =>
        {
            let start = offset_in(input, bundle);
            if start != 0 {
                return Err(unsupported_container().into());
            }
            let bytes = rebuild(bundle)?;
            Ok(out.write_all(bytes.as_deref().unwrap_or(input.bytes())).map_err(Error::from)?)
        }
        bundles if input.bytes().starts_with(MAGIC) => {
            let bundles: Vec<_> =
                bundles.iter().filter(|it| is_clang_bundle(it)).map(|it| (offset_in(input, it), it)).collect();
            host::write(input.bytes(), &bundles, out, rebuild)
        }
        _ => Err(unsupported_container().into()),
    }
}

pub(super) fn unsupported_container() -> Error {
    let kinds = "a code object, a bundle, or a linked HIP program or library for Linux";
    Error::Unsupported(format!(
        "only {kinds} can be rewritten; name one code object or member by its URI, or link the file first"
    ))
}

fn is_clang_bundle(bundle: &Bundle) -> bool {
    matches!(bundle.format(), BundleFormat::Plain | BundleFormat::Compressed)
}

/// Whether the bundle is stored as it is in the input itself, and not in a member or in compressed data.
fn lies_in(input: &Input, bundle: &Bundle) -> bool {
    bundle.uri().origin() == input.uri().origin() && offset_in(input, bundle) < input.bytes().len() as u64
}

fn offset_in(input: &Input, bundle: &Bundle) -> u64 {
    bundle.bytes().as_ptr().addr().wrapping_sub(input.bytes().as_ptr().addr()) as u64
}

/// The bundle's new bytes, or `None` if nothing in it changes.
fn rebuild<E: From<Error>>(
    bundle: &Bundle,
    replace: &mut impl FnMut(&Entry) -> Result<Option<Vec<u8>>, E>,
) -> Result<Option<Vec<u8>>, E> {
    let entries = bundle.all_entries().into_iter().collect::<Result<Vec<_>>>()?;
    let mut replaced = entries.iter().map(replace).collect::<Result<Vec<_>, E>>()?;
    if bundle.format() == BundleFormat::Bare || replaced.iter().all(Option::is_none) {
        return Ok(replaced.pop().flatten());
    }
    let id = |entry: &Entry| entry.id().unwrap_or_default().to_owned();
    let mut table = BUNDLE_MAGIC.to_vec();
    push_u64s(&mut table, &[entries.len() as u64]);
    let mut bytes = vec![0; table.len() + entries.iter().map(|entry| 24 + id(entry).len()).sum::<usize>()];
    for (entry, new) in entries.iter().zip(replaced) {
        let contents = new.as_deref().unwrap_or(entry.bytes());
        bytes.resize(bytes.len().next_multiple_of(PAGE as usize), 0);
        push_u64s(&mut table, &[bytes.len() as u64, contents.len() as u64, id(entry).len() as u64]);
        table.extend(id(entry).bytes());
        bytes.extend(contents);
    }
    bytes[..table.len()].copy_from_slice(&table);
    Ok(Some(bytes))
}
