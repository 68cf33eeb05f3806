//! Saved container images, in Docker's layout and in OCI's.
//!
//! An image is a tar archive of layers, with a manifest that gives their order. A layer can replace or delete the files
//! of those below it, and only what is left counts.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Member, MemberKind};
use crate::container::Region;
use crate::container::uri::normalized;
use crate::limits::MAX_CONTAINER_DEPTH;
use crate::{Error, Result};

const DOCKER_MANIFEST: &str = "manifest.json";
const OCI_INDEX: &str = "index.json";
/// Registries refuse a larger manifest.
const MAX_MANIFEST_SIZE: u64 = 4 << 20;

/// An image has at most 128 layers. This bounds the memory for an archive that only looks like one.
const MAX_PARTS: usize = 1024;

/// The members of one tar archive that could be manifests or layers. Whether they are is known only at its end.
#[derive(Default)]
pub(in crate::container) struct Parts {
    /// In the order of the archive.
    files: Vec<Region>,
    /// Docker stores a layer that occurs twice as a link.
    links: HashMap<PathBuf, PathBuf>,
}

impl Parts {
    /// The image can lie at the top of the archive, or in one folder there.
    pub fn wants(&self, member: &Member<'_>) -> bool {
        let could_be_part = |path: &Path| {
            let is_tar = path.to_string_lossy().contains(".tar") || path.extension().is_some_and(|it| it == "tgz");
            is_manifest(path) || path.starts_with("blobs") || is_tar && path.iter().count() <= 2
        };
        let (path, in_folder) = (member.path(), PathBuf::from_iter(member.path().iter().skip(1)));
        self.files.len() + self.links.len() < MAX_PARTS && (could_be_part(path) || could_be_part(&in_folder))
    }

    pub fn add(&mut self, member: Member<'_>) -> Result<()> {
        match &member.kind {
            MemberKind::File => self.files.push(member.detach()()?),
            MemberKind::HardLink(target) | MemberKind::SymbolicLink(target) => {
                self.links.insert(member.path().to_owned(), target.clone());
            }
            _ => {}
        }
        Ok(())
    }

    /// The files that are no layers of these images.
    pub fn others(self, images: &[Vec<Region>]) -> Vec<Region> {
        let layers: HashSet<_> = images.iter().flatten().map(Region::uri).collect();
        self.files.into_iter().filter(|file| !layers.contains(file.uri())).collect()
    }

    /// The layers of each image, the lowest first. There are none if the archive is no image.
    pub fn images(&self) -> Result<Vec<Vec<Region>>> {
        let files: HashMap<&Path, &Region> =
            self.files.iter().filter_map(|it| Some((it.uri().member_path()?, it))).collect();
        let manifests = files.keys().filter(|path| path.file_name().is_some_and(|name| is_manifest(name.as_ref())));
        let root = manifests.filter_map(|path| path.parent()).min().unwrap_or(Path::new(""));
        let file = |path: &Path| files.get(&**self.links.get(&root.join(path)).unwrap_or(&root.join(path))).copied();
        let json = |path: &Path| serde_json::from_slice(file(path).filter(|it| it.size() <= MAX_MANIFEST_SIZE)?).ok();
        let mut images = json(DOCKER_MANIFEST.as_ref()).map(|manifest| docker_layers(&manifest)).unwrap_or_default();
        if images.is_empty() {
            images = oci_layers(json);
        }
        let missing = |path: &Path| Error::Invalid(format!("the image lacks its layer {}", path.display()));
        let layer = |path: &PathBuf| file(path).cloned().ok_or_else(|| missing(path));
        images.iter().map(|paths| paths.iter().map(layer).collect()).collect()
    }
}

fn is_manifest(path: &Path) -> bool {
    path == DOCKER_MANIFEST || path == OCI_INDEX
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn docker_layers(manifest: &Value) -> Vec<Vec<PathBuf>> {
    let paths =
        |image: &Value| items(&image["Layers"]).iter().map(|it| Some(normalized(it.as_str()?.as_ref()))).collect();
    items(manifest).iter().filter_map(paths).filter(|layers: &Vec<_>| !layers.is_empty()).collect()
}

/// An index lists manifests and further indices. Those of other platforms may be left out of the archive.
fn oci_layers(json: impl Fn(&Path) -> Option<Value>) -> Vec<Vec<PathBuf>> {
    let blobs = |list: &Value| -> Vec<PathBuf> {
        items(list)
            .iter()
            .filter_map(|it| Some(Path::new("blobs").join(it["digest"].as_str()?.replace(':', "/"))))
            .collect()
    };
    let (mut pending, mut seen, mut images) = (vec![PathBuf::from(OCI_INDEX)], HashSet::new(), Vec::new());
    for _ in 0..MAX_CONTAINER_DEPTH {
        let documents = std::mem::take(&mut pending).into_iter().filter(|path| seen.insert(path.clone()));
        for document in documents.filter_map(|path| json(&path)) {
            pending.extend(blobs(&document["manifests"]));
            images.extend(Some(blobs(&document["layers"])).filter(|layers| !layers.is_empty()));
        }
    }
    images
}

/// What the layers that have been read hide of those below them. Layers are read from the top down.
#[derive(Default)]
pub(in crate::container) struct Overlay {
    above: Hidden,
    current: Hidden,
}

#[derive(Default)]
struct Hidden {
    /// These are replaced or deleted, with all that lies in them.
    paths: HashSet<PathBuf>,
    /// These directories have lost their contents.
    emptied: HashSet<PathBuf>,
}

impl Overlay {
    /// Records a member of the current layer, and returns whether the image still has it.
    pub fn shows(&mut self, member: &Member<'_>) -> bool {
        let path = member.path();
        let name = path.file_name().unwrap_or_default().as_bytes();
        // A file that is named `.wh.NAME` is a whiteout: it deletes NAME from the layers below.
        match name.strip_prefix(b".wh.") {
            Some(b".wh..opq") => self.current.emptied.insert(path.with_file_name("")),
            Some(deleted) => self.current.paths.insert(path.with_file_name(std::ffi::OsStr::from_bytes(deleted))),
            None => member.kind != MemberKind::Directory && self.current.paths.insert(path.to_owned()),
        };
        !self.hides(path)
    }

    /// Whether a layer above has replaced or deleted this path.
    pub fn hides(&self, path: &Path) -> bool {
        let Hidden { paths, emptied } = &self.above;
        path.ancestors().any(|it| paths.contains(it) || it != path && emptied.contains(it))
    }

    /// Goes on to the layer below.
    pub fn descend(&mut self) {
        self.above.paths.extend(self.current.paths.drain());
        self.above.emptied.extend(self.current.emptied.drain());
    }
}
