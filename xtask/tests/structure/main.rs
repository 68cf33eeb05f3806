//! Dependencies point one way: between crates, and between the top-level modules of each crate.
//!
//! Run these tests with `cargo test --workspace --test structure`. They read the source as text and use only the
//! standard library, so they also run without building the workspace, from its top directory:
//!
//! ```text
//! rustc --edition 2024 --test xtask/tests/structure/main.rs -o target/structure && target/structure
//! ```

mod crates;
mod imports;
mod modules;
mod tokens;

use std::path::{Path, PathBuf};
use std::{env, fs};

/// The name and path of each folder in `crates/`.
fn crate_folders() -> Vec<(String, PathBuf)> {
    let current = env::current_dir().unwrap();
    let root = current.ancestors().find(|folder| folder.join("Cargo.lock").exists()).expect("run this in the checkout");
    let folders = children(&root.join("crates")).into_iter().filter(|folder| folder.join("Cargo.toml").exists());
    folders.map(|folder| (folder.file_name().unwrap().to_str().unwrap().to_owned(), folder)).collect()
}

/// What a folder holds, sorted so that failures read the same on every machine.
fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}
