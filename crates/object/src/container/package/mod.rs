//! Lists the members of packages: zip and tar archives, and Debian and RPM packages.

mod allowance;
mod deb;
pub(super) mod image;
mod rpm;
mod tar;
mod zip;

use std::collections::HashSet;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

pub(super) use allowance::Allowance;

use super::Region;
use super::format::{Format, PackageFormat, TAR_HEADER_SIZE, is_tar};
use super::uri::normalized;
use crate::bytes::Storage;
use crate::{Error, Result, Uri};

/// A file, link or directory in a package.
pub(super) struct Member<'a> {
    pub uri: Uri,
    pub kind: MemberKind,
    /// Its expanded size, as the package states it.
    pub size: u64,
    /// Roughly the share of the package that lies before the next member.
    pub progress: f64,
    data: Data<'a>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum MemberKind {
    File,
    Directory,
    /// Another name for the member with this path.
    HardLink(PathBuf),
    /// With the path in the package that it leads to.
    SymbolicLink(PathBuf),
    /// A device or a pipe.
    Special,
}

enum Data<'a> {
    /// It can be read at any time, and on any thread.
    Detached(Loader),
    /// It must be read before the next member.
    Streamed(&'a mut dyn Read),
}

/// Gives the bytes of a member, and expands them if that has not happened yet.
pub(super) type Loader = Box<dyn FnOnce() -> Result<Region> + Send>;

type Visitor<'v> = dyn FnMut(Member<'_>) -> ControlFlow<()> + 'v;

impl MemberKind {
    /// A symbolic link at `path` that holds `target`.
    fn symbolic_link(path: &Path, target: &Path) -> Self {
        Self::SymbolicLink(normalized(&path.with_file_name(target)))
    }
}

impl Member<'_> {
    /// Its path in the package.
    pub fn path(&self) -> &Path {
        self.uri.member_path().unwrap_or(Path::new(""))
    }

    /// Separates the member from its package, so that it can be read after the next ones have been listed.
    pub fn detach(self) -> Loader {
        let Self { uri, size, data, .. } = self;
        let load = match data {
            Data::Detached(load) => load,
            Data::Streamed(reader) => ready(Storage::read(reader, size).map(|it| Region::new(it, uri.clone()))),
        };
        Box::new(move || load().map_err(|error| error.located(&uri)).map(|region| region.named(uri)))
    }
}

fn ready(bytes: Result<Region>) -> Loader {
    Box::new(|| bytes)
}

/// The format of the package in `region`, if it is one. This looks through a compression for a tar archive.
pub(super) fn format_of(region: &Region) -> Option<PackageFormat> {
    match Format::of(region)?.0 {
        Format::Package(format) => Some(format),
        Format::Compressed(compression) => {
            let mut header = [0; TAR_HEADER_SIZE];
            compression.decoder(region.reader()).ok()?.read_exact(&mut header).ok()?;
            is_tar(&header).then_some(PackageFormat::Tar(Some(compression)))
        }
        _ => None,
    }
}

/// Shows `visit` the members in the order of the package. An error means that the rest of the package is unreadable.
pub(super) fn for_each_member(format: PackageFormat, package: &Region, visit: &mut Visitor<'_>) -> Result<()> {
    match format {
        PackageFormat::Zip => zip::for_each_member(package, visit),
        PackageFormat::Tar(None) => tar::for_each_stored_member(package, visit),
        PackageFormat::Tar(Some(compression)) => tar::for_each_compressed_member(package, compression, visit),
        PackageFormat::Deb => deb::for_each_member(package, visit),
        PackageFormat::Rpm => rpm::for_each_member(package, visit),
    }
}

/// Shows `visit` the members of a package that could be listed in advance. Of several with one name, only the last
/// counts, since unpacking would overwrite the others.
fn visit_listed(mut members: Vec<Member<'_>>, visit: &mut Visitor<'_>) {
    let mut names = HashSet::new();
    members.reverse();
    members.retain(|member| names.insert(member.path().to_owned()));
    let count = members.len() as f64;
    let mut numbered = members.into_iter().rev().zip(1..);
    _ = numbered.try_for_each(|(member, number)| visit(Member { progress: f64::from(number) / count, ..member }));
}

/// The bytes of the member with this path.
pub(super) fn open_member(package: &Region, path: &Path) -> Result<Region> {
    open_member_or_link(package, path, true)
}

fn open_member_or_link(package: &Region, path: &Path, follows_link: bool) -> Result<Region> {
    let not_a_package = || Error::Invalid("the URI names a member, but of something that is no package".into());
    let (format, allowance) = (format_of(package).ok_or_else(not_a_package)?, Allowance::new(package));
    let mut found = None;
    for_each_member(format, package, &mut |member| {
        found = Some(match (allowance.take_member(member.size), &member.kind) {
            (Err(error), _) => Err(error),
            _ if member.path() != path || member.kind == MemberKind::Special => return ControlFlow::Continue(()),
            (_, MemberKind::File) => member.detach()(),
            (_, MemberKind::HardLink(target)) if follows_link => {
                open_member_or_link(package, target, false).map(|bytes| bytes.named(member.uri.clone()))
            }
            (_, MemberKind::SymbolicLink(target)) => {
                Err(Error::Invalid(format!("it is a link to {}", target.display())))
            }
            _ => Err(Error::Invalid("it is no regular file".into())),
        });
        ControlFlow::Break(())
    })?;
    found.unwrap_or_else(|| Err(Error::Invalid(format!("the package has no member {}", path.display()))))
}

fn damaged(what: &str, error: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("damaged {what}: {error}"))
}
