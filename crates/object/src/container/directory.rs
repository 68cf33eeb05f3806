//! Lists the files under a directory, each only once.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// Every regular file under `root`, sorted by name. A symbolic link is followed only where it leads to something
/// new, so that `libfoo.so` does not repeat `libfoo.so.1`.
pub(super) fn files_under(root: &Path) -> Vec<Result<PathBuf>> {
    let mut files = Vec::new();
    let mut covered: HashSet<PathBuf> = root.canonicalize().into_iter().collect();
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        if path.is_file() {
            files.push(Ok(path));
        } else if path.is_dir() {
            match children(&path) {
                Ok(mut children) => {
                    children.retain(|child| !child.is_symlink() || leads_somewhere_new(child, &mut covered));
                    pending.extend(children.into_iter().rev());
                }
                Err(error) => files.push(Err(Error::from(error).within(path.display()))),
            }
        }
    }
    files
}

fn children(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut children = directory.read_dir()?.map(|child| Ok(child?.path())).collect::<io::Result<Vec<_>>>()?;
    children.sort();
    Ok(children)
}

fn leads_somewhere_new(link: &Path, covered: &mut HashSet<PathBuf>) -> bool {
    let Ok(target) = link.canonicalize() else { return false };
    let leads_back = target.is_dir() && covered.iter().any(|known| known.starts_with(&target));
    !leads_back && !target.ancestors().any(|above| covered.contains(above)) && covered.insert(target)
}
