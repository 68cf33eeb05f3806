//! Makes and unpacks bundles with clang-offload-bundler.

use std::fs;
use std::process::Command;

use crate::{Run, llvm};

const HOST: &str = "host-x86_64-unknown-linux-gnu-";

/// A bundle that holds an empty host entry and each of `entries` under its target ID, such as `gfx90a:xnack+`.
pub fn bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    bundle_with(entries, None)
}

/// Like [`bundle`], compressed with zstd under a header of `version` 2 or 3.
pub fn compressed_bundle(entries: &[(&str, &[u8])], version: u16) -> Vec<u8> {
    bundle_with(entries, Some(version))
}

fn bundle_with(entries: &[(&str, &[u8])], compression: Option<u16>) -> Vec<u8> {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let mut bundler = llvm("clang-offload-bundler");
    bundler.current_dir(&directory).args(["--type=o", "--output=bundle", "--input=/dev/null"]);
    let mut ids = vec![HOST.to_owned()];
    for (index, (target, bytes)) in entries.iter().enumerate() {
        fs::write(directory.path().join(index.to_string()), bytes).expect("room for a temporary file");
        bundler.arg(format!("--input={index}"));
        ids.push(format!("hipv4-amdgcn-amd-amdhsa--{target}"));
    }
    if let Some(version) = compression {
        bundler.arg("--compress").env("COMPRESSED_BUNDLE_FORMAT_VERSION", version.to_string());
    }
    bundler.arg(format!("--targets={}", ids.join(","))).bytes();
    fs::read(directory.path().join("bundle")).expect("the bundler wrote its output")
}

/// The ID and bytes of each GPU entry of one bundle, as the bundler reads them, sorted by ID.
pub fn unbundle(bundle: &[u8]) -> Vec<(String, Vec<u8>)> {
    let directory = tempfile::tempdir().expect("a temporary directory");
    fs::write(directory.path().join("bundle"), bundle).expect("room for a temporary file");
    let bundler = |version: u32| {
        let mut bundler = Command::new(format!("clang-offload-bundler-{version}"));
        bundler.current_dir(&directory).args(["--type=o", "--input=bundle"]);
        bundler
    };
    let listing = bundler(22).arg("--list").text();
    let (hosts, mut ids): (Vec<&str>, Vec<&str>) = listing.lines().partition(|id| id.starts_with("host-"));
    ids.sort_unstable();
    // LLVM 22 refuses the host triple of three parts that older compilers wrote.
    let version = if hosts.iter().any(|id| id.split('-').count() < 5) { 19 } else { 22 };
    let outputs = (0..ids.len()).map(|index| format!("--output={index}"));
    bundler(version).arg("--unbundle").arg(format!("--targets={}", ids.join(","))).args(outputs).bytes();
    let read = |index: usize| fs::read(directory.path().join(index.to_string())).expect("the bundler wrote its output");
    ids.iter().enumerate().map(|(index, &id)| (id.to_owned(), read(index))).collect()
}
