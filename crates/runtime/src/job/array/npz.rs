//! NumPy's `.npz` files: a zip archive with one `.npy` file for each array.

use std::io::{self, Cursor, Read, Write};
use std::path::Path;
use std::sync::Arc;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// Where in an archive an array came from, so that a result can take its place among the others.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    member: String,
    /// The whole archive, if it holds anything else.
    archive: Option<Arc<[u8]>>,
}

/// Other zip files are only bytes to us. One that is named `.npz` counts even if it is damaged, so that we say so.
pub(super) fn is_archive(file: &[u8], path: &Path) -> bool {
    let holds_arrays = || ZipArchive::new(Cursor::new(file)).is_ok_and(|zip| !array_names(&zip).is_empty());
    file.starts_with(b"PK") && (super::has_ending(path, ".npz") || holds_arrays())
}

fn array_names(zip: &ZipArchive<Cursor<&[u8]>>) -> Vec<String> {
    zip.file_names().filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.to_owned())).collect()
}

/// The `.npy` file of the array with this name, or of the only array.
pub(super) fn extract(file: &[u8], wanted: Option<&str>) -> Result<(Vec<u8>, Origin), String> {
    let damaged = |error: &dyn std::error::Error| format!("the archive is damaged: {error}");
    let mut zip = ZipArchive::new(Cursor::new(file)).map_err(|error| damaged(&error))?;
    let names = array_names(&zip);
    let name = match (wanted, &names[..]) {
        (_, []) => return Err("the archive holds no array".into()),
        (None, [only]) => only,
        (None, [first, ..]) => {
            let (count, list) = (names.len(), names.join(", "));
            return Err(format!(
                "it holds {count} arrays ({list}); choose one by adding its name, as in FILE.npz#{first}"
            ));
        }
        (Some(name), _) if names.iter().any(|known| known == name) => name,
        (Some(name), _) => return Err(format!("it has no array named {name}, only {}", names.join(", "))),
    };
    let origin = Origin { member: format!("{name}.npy"), archive: (zip.len() > 1).then(|| file.into()) };
    let mut member = zip.by_name(&origin.member).map_err(|error| damaged(&error))?;
    let mut bytes = Vec::new();
    bytes
        .try_reserve_exact(member.size() as usize)
        .map_err(|_| format!("{name} claims to have {} bytes", member.size()))?;
    // One byte more than is stated lets the reader reach the end, where it compares the checksum.
    let limit = member.size().saturating_add(1);
    member.by_ref().take(limit).read_to_end(&mut bytes).map_err(|error| damaged(&error))?;
    Ok((bytes, origin))
}

/// Writes an archive whose array consists of `parts`. It keeps the other members of the archive that it came from.
pub(super) fn write(file: &mut dyn Write, origin: Option<&Origin>, parts: &[&[u8]]) -> io::Result<()> {
    // This is the name that `numpy.savez` gives an array that has none.
    let member = origin.map_or("arr_0.npy", |origin| &origin.member);
    // The writer must seek, and `file` may be a pipe.
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let add_array = |zip: &mut ZipWriter<_>| {
        zip.start_file(
            member,
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true),
        )?;
        parts.iter().try_for_each(|part| zip.write_all(part))
    };
    match origin.and_then(|origin| origin.archive.as_deref()) {
        None => add_array(&mut zip)?,
        Some(archive) => {
            let mut archive = ZipArchive::new(Cursor::new(archive))?;
            let replaced = archive.index_for_name(member);
            for index in 0..archive.len() {
                if Some(index) == replaced {
                    add_array(&mut zip)?
                } else {
                    zip.raw_copy_file(archive.by_index_raw(index)?)?
                }
            }
        }
    }
    file.write_all(zip.finish()?.get_ref())
}
