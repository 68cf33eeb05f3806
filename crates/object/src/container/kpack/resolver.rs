//! Puts the bundles of host files together again from their archives.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use super::archive::Key;
use super::reference::Match;
use super::{Archive, PackedEntry, Part, Reference};
use crate::container::bundle::Body;
use crate::container::{Bundle, Contents, Region};
use crate::{Error, Origin, Uri};

/// Collects archives and references, in any order. Each code object is then given once: with the host file that leads
/// to it, or else with its archive.
#[derive(Default)]
pub(in crate::container) struct Resolver {
    references: Vec<Reference>,
    archives: Vec<KnownArchive>,
    /// The symbolic links in packages that are named like archives, with the paths that they lead to.
    links: Vec<(Uri, PathBuf)>,
    /// The index of each archive on disk by its canonical path. `None` if the file cannot be read.
    on_disk: HashMap<PathBuf, Option<usize>>,
}

struct KnownArchive {
    archive: Archive,
    /// Whether it is among the inputs. Otherwise it counts only as far as a host file leads to it.
    is_input: bool,
    /// The keys and targets that have been given with a host file.
    claimed: HashSet<(Key, String)>,
}

impl Resolver {
    pub fn add(&mut self, part: Part) {
        match part {
            Part::Reference(reference) => self.references.push(reference),
            Part::Archive(archive) => {
                let path = archive.uri.as_whole_file().and_then(|path| path.canonicalize().ok());
                let index = self.add_archive(archive, true);
                self.on_disk.extend(path.map(|path| (path, Some(index))));
            }
        }
    }

    pub fn add_link(&mut self, link: Uri, target: &Path) {
        if link.member_path().and_then(Path::extension).is_some_and(|it| it == "kpack") {
            self.links.push((link, target.to_owned()));
        }
    }

    fn add_archive(&mut self, archive: Archive, is_input: bool) -> usize {
        self.archives.push(KnownArchive { archive, is_input, claimed: HashSet::new() });
        self.archives.len() - 1
    }

    /// Lets the references lead to the archives that `other` has collected.
    pub fn borrow_archives(&mut self, other: Self) {
        self.links.extend(other.links);
        other.archives.into_iter().for_each(|known| _ = self.add_archive(known.archive, false));
    }

    pub fn reference_count(&self) -> usize {
        self.references.len()
    }

    /// Gives `sink` the bundles of each host file, and then what is left in each archive.
    pub fn resolve(&mut self, sink: &mut dyn FnMut(Contents) -> ControlFlow<()>) -> ControlFlow<()> {
        let references = std::mem::take(&mut self.references);
        let hosts: HashSet<Uri> = references.iter().map(|it| it.host.clone()).collect();
        for reference in references {
            sink(self.follow(&reference, &hosts))?;
        }
        for KnownArchive { archive, claimed, .. } in self.archives.drain(..).filter(|known| known.is_input) {
            let mut contents = Contents::default();
            for ((key, mut entries), number) in archive.entries.into_iter().zip(1..) {
                entries.retain(|entry| !claimed.contains(&(key.clone(), entry.target.clone())));
                contents.bundles.extend((!entries.is_empty()).then(|| bundle(&archive.uri, &key, number, entries)));
            }
            sink(contents)?;
        }
        ControlFlow::Continue(())
    }

    fn follow(&mut self, reference: &Reference, hosts: &HashSet<Uri>) -> Contents {
        let (mut contents, mut matches) = (Contents::default(), Vec::new());
        for Match { archive, spelling } in reference.matches_on_disk() {
            matches.extend(self.open(&archive, &mut contents.errors).map(|archive| Match { archive, spelling }));
        }
        let archives = self.archives.iter().map(|known| &known.archive.uri).enumerate();
        let linked = self.links.iter().filter_map(|(link, target)| {
            Some((
                archives.clone().find(|(_, uri)| uri.member_path() == Some(target) && uri.path() == link.path())?.0,
                link,
            ))
        });
        // A package with its own copy of the host file is another version, and its archives belong to that copy.
        let is_foreign = |archive: &Uri| match (archive.origin(), reference.host.member_path()) {
            (Origin::Member(package, _), Some(path)) => {
                package.member(path) != reference.host && hosts.contains(&package.member(path))
            }
            _ => false,
        };
        matches.extend(reference.matches_among(archives.clone().chain(linked).filter(|(_, uri)| !is_foreign(uri))));
        if matches.is_empty() && contents.errors.is_empty() {
            contents.errors.push(Error::MovedToKpack(reference.search_paths.clone()).within(reference.host.label()));
        }
        if matches.is_empty() {
            return contents;
        }

        // A bundle that no archive has is kept, with no entries, so that it counts as missing.
        let indices = reference.indices.iter().copied().chain(reference.indices.is_empty().then_some(0));
        let mut bundles: BTreeMap<u32, Vec<PackedEntry>> = indices.map(|index| (index, Vec::new())).collect();
        for Match { archive, spelling } in matches {
            let KnownArchive { archive, claimed, .. } = &mut self.archives[archive];
            let keys = (reference.name.clone(), 0)..=(reference.name.clone(), u32::MAX);
            for (key, entry) in
                archive.entries.range(keys).flat_map(|(key, entries)| entries.iter().map(move |it| (key, it)))
            {
                let is_found = archive.targets.contains(&entry.target)
                    && spelling.as_deref().is_none_or(|spelling| chip_of(spelling) == chip_of(&entry.target));
                if !is_found {
                    continue;
                }
                let entries = bundles.entry(key.1).or_default();
                if entries.iter().all(|known| known.target != entry.target) {
                    entries.push(entry.clone());
                    claimed.insert((key.clone(), entry.target.clone()));
                }
            }
        }
        let of_host =
            |(index, entries)| bundle(&reference.host, &(reference.name.clone(), index), index as usize + 1, entries);
        contents.bundles.extend(bundles.into_iter().map(of_host));
        contents
    }

    /// The index of the archive at `path`, which is read only once.
    fn open(&mut self, path: &Path, errors: &mut Vec<Error>) -> Option<usize> {
        let path = path.canonicalize().ok()?;
        if !self.on_disk.contains_key(&path) {
            let archive = Region::open(&path).and_then(|file| match file.starts_with(super::MAGIC) {
                true => Archive::parse(&file, errors),
                false => Err(Error::malformed(0, "a host file refers to this as a .kpack archive, but it is none")),
            });
            let archive = archive.map_err(|error| errors.push(error.located(path.display())));
            let index = archive.ok().map(|archive| self.add_archive(archive, false));
            self.on_disk.insert(path.clone(), index);
        }
        self.on_disk[&path]
    }
}

fn chip_of(target: &str) -> Option<&str> {
    target.split(':').next()
}

fn bundle(file: &Uri, (name, index): &Key, number: usize, entries: Vec<PackedEntry>) -> Bundle {
    Bundle::new(
        Region::owned(Vec::new(), file.clone()),
        Body::Kpack(entries),
        number,
        Some(format!("{name}#{index}").into()),
        0,
    )
}
