//! Checks the numbers of code objects and kernels in the real files, and the bytes that `extract` writes.

use std::ffi::OsStr;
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
    let shipped = [RealFile::Rocrand, RealFile::Bitsandbytes715, RealFile::CupyCub, RealFile::Aiter];
    let packed: usize = shipped.into_iter().map(|file| compare_package(depth, file)).sum::<Result<_>>()?;
    Ok(format!(
        "all counts match in {} files, {compared} extracted objects equal the bundler's, and {packed} in packages equal \
         those unpacked",
        COUNTS.len()
    ))
}

fn compare_package(depth: Depth, file: RealFile) -> Result<usize> {
    let ours = extracted(depth, file.package())?;
    ensure!(ours == extracted(depth, file.tree())?, "the package of {file:?} differs from its unpacked tree");
    Ok(ours.len())
}

/// The code objects of an input, sorted.
fn extracted(depth: Depth, input: impl AsRef<OsStr>) -> Result<Vec<Vec<u8>>> {
    let directory = tempfile::tempdir()?;
    let paths = depth.wavetap().arg("extract").arg(input).arg("-o").arg(directory.path()).text();
    let mut objects = paths.lines().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    objects.sort();
    Ok(objects)
}

fn compare_bytes(depth: Depth, bundle: &Uri) -> Result<usize> {
    let ours = extracted(depth, bundle.to_string())?;
    let mut theirs: Vec<_> = unbundle(Input::open(bundle)?.bytes()).into_iter().map(|(_, bytes)| bytes).collect();
    theirs.sort();
    ensure!(ours == theirs, "the objects of {bundle} differ from the bundler's");
    Ok(ours.len())
}
