//! Checks the numbers of code objects and kernels in the real files, and the bytes that `extract` writes.

use std::fs;

use anyhow::{Result, ensure};
use wavetap_object::{BundleFormat, Input, Uri};
use wavetap_testkit::{RealFile, Run, unbundle};

use super::Depth;

/// The numbers of code objects and of kernels in each file, as LLVM's tools count them in the extracted objects.
const COUNTS: [(RealFile, usize, usize); RealFile::ALL.len()] = [
    (RealFile::Rocrand, 7, 560),
    (RealFile::Rocsparse, 777, 88_137),
    (RealFile::HsaRuntime, 29, 290),
    (RealFile::Bitsandbytes64, 28, 2_450),
    (RealFile::Bitsandbytes715, 50, 4_375),
    (RealFile::CupyCub, 9, 3_753),
    (RealFile::Aiter, 2_501, 2_501),
];

pub fn check(depth: Depth) -> Result<String> {
    let mut compared = 0;
    for (file, objects, kernels) in COUNTS {
        let path = file.path();
        for (command, expected) in [("ls", objects), ("kernels", kernels)] {
            let found = depth.wavetap().args([command, "--json"]).arg(&path).text().lines().count();
            ensure!(found == expected, "`{command}` has {found} rows for {file:?}, not {expected}");
        }
        if path.is_file() {
            let bundles = Input::open(&Uri::file(path))?.contents().bundles;
            let bundles = bundles.iter().filter(|bundle| bundle.format() != BundleFormat::Embedded);
            for bundle in bundles.take(if depth == Depth::Full { usize::MAX } else { 2 }) {
                compared += compare_bytes(depth, bundle.uri())?;
            }
        }
    }
    Ok(format!("all counts match in {} files, and {compared} extracted objects equal the bundler's", COUNTS.len()))
}

fn compare_bytes(depth: Depth, bundle: &Uri) -> Result<usize> {
    let directory = tempfile::tempdir()?;
    let paths = depth.wavetap().args(["extract", &bundle.to_string(), "-o"]).arg(directory.path()).text();
    let mut ours = paths.lines().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    let mut theirs: Vec<_> = unbundle(Input::open(bundle)?.bytes()).into_iter().map(|(_, bytes)| bytes).collect();
    ours.sort();
    theirs.sort();
    ensure!(ours == theirs, "the objects of {bundle} differ from the bundler's");
    Ok(ours.len())
}
