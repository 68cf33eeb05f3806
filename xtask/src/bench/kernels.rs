//! `kernels` on all of rocSPARSE beside `llvm-readelf --notes`, and how its cost grows with the input.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use wavetap_object::{Input, Uri};
use wavetap_testkit::{Profile, RealFile, Run, cache_dir, llvm, wavetap_binary};

use super::cost::Cost;

const RUNS: usize = 3;

pub fn run() -> Result<()> {
    let wavetap = |arguments: &str, input: &Path| {
        let mut command = Command::new(wavetap_binary(Profile::Release));
        command.args(arguments.split(' ')).arg(input);
        command
    };
    let measure = |label: &str, arguments: &str, input: &Path| {
        let cost = Cost::of(&mut wavetap(arguments, input), RUNS)?;
        println!("{label:44}{cost}");
        anyhow::Ok(cost)
    };
    let library = RealFile::Rocsparse.path();
    // Hard links need the file system of the cache.
    let directory = tempfile::tempdir_in(cache_dir())?;
    let directory = directory.path();

    println!("The best of {RUNS} runs");
    let objects = wavetap("extract", &library).arg("-o").arg(directory.join("objects")).text();
    let peer = Cost::of(llvm("llvm-readelf").arg("--notes").args(objects.lines()), RUNS)?;
    println!("{:44}{peer}", "llvm-readelf --notes, on extracted objects");
    let ours = measure("kernels, on rocSPARSE", "kernels", &library)?;
    measure("kernels --json", "kernels --json", &library)?;
    println!(
        "{:.1} times as fast (the goal is 10), {:.1} by CPU time; the goal for memory is 400 MB\n",
        peer.seconds / ours.seconds,
        peer.cpu_seconds / ours.cpu_seconds
    );

    let copies = directory.join("copies");
    fs::create_dir(&copies)?;
    (0..10).try_for_each(|copy| fs::hard_link(&library, copies.join(copy.to_string())))?;
    measure("kernels, on 10 copies", "kernels", &copies)?;
    measure("kernels --json, on 10 copies", "kernels --json", &copies)?;
    for count in [1, 10] {
        measure(&format!("kernels, on {count} x the compressed bundles"), "kernels", &compressed(directory, count)?)?;
    }
    Ok(())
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
