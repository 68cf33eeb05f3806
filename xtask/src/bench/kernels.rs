//! `kernels` on all of rocSPARSE beside `llvm-readelf --notes`, and how its cost grows with the input.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use wavetap_object::{Input, Uri};
use wavetap_testkit::{RealFile, Run, cache_dir, llvm};

use super::cost::Cost;
use super::table::Table;
use super::wavetap;

const RUNS: usize = 3;

pub fn measure() -> Result<Vec<Table>> {
    let library = RealFile::Rocsparse.path();
    // Hard links need the file system of the cache.
    let directory = tempfile::tempdir_in(cache_dir())?;
    let directory = directory.path();
    let objects = wavetap("extract").arg(&library).arg("-o").arg(directory.join("objects")).text();
    let copies = directory.join("copies");
    fs::create_dir(&copies)?;
    (0..10).try_for_each(|copy| fs::hard_link(&library, copies.join(copy.to_string())))?;

    let mut table = Cost::table(format!(
        "`kernels` lists all 88,137 kernels of Debian 12's rocSPARSE, a file of 1.3 GB that is in the page cache. \
         llvm-readelf gets the same {} code objects already extracted. The later rows show how the cost grows with \
         the input; the compressed bundles are those of bitsandbytes, 24 MB when decompressed. Each row is the fastest of \
         {RUNS} runs.",
        objects.lines().count()
    ));
    let peer = Cost::of(llvm("llvm-readelf").arg("--notes").args(objects.lines()), RUNS)?;
    table.add("`llvm-readelf --notes`", peer.figures(None));
    let mut add = |arguments: &str, about: &str, input: &Path, peer: Option<Cost>| {
        let cost = Cost::of(wavetap(arguments).arg(input), RUNS)?;
        table.add(format!("`{arguments}`{about}"), cost.figures(peer));
        anyhow::Ok(())
    };
    add("kernels", "", &library, Some(peer))?;
    add("kernels --json", "", &library, Some(peer))?;
    add("kernels", " on 10 copies", &copies, None)?;
    add("kernels --json", " on 10 copies", &copies, None)?;
    add("kernels", " on compressed bundles", &compressed(directory, 1)?, None)?;
    add("kernels", " on 10 copies of those in one file", &compressed(directory, 10)?, None)?;
    Ok(vec![table])
}

/// A file with `count` copies of the compressed bundles of bitsandbytes.
fn compressed(directory: &Path, count: usize) -> Result<PathBuf> {
    let mut bytes = Vec::new();
    for bundle in Input::open(&Uri::file(RealFile::Bitsandbytes715.path()))?.contents().bundles {
        bytes.extend(Input::open(bundle.uri())?.bytes());
    }
    let path = directory.join("compressed");
    fs::write(&path, bytes.repeat(count)).context("cannot write to the cache")?;
    Ok(path)
}
