//! `.kpack` archives, into which AMD's newer packages move the GPU code of their host files.
//!
//! There is usually one archive for each GPU, shared by many host files. A host file keeps only a [`Reference`]: its
//! key in the archives, and the paths at which to look for them.

mod archive;
mod reference;
mod resolver;

pub(super) use archive::{Archive, MAGIC, PackedEntry};
pub(super) use reference::Reference;
pub(super) use resolver::Resolver;

#[derive(Debug)]
pub(super) enum Part {
    Archive(Archive),
    Reference(Reference),
}
