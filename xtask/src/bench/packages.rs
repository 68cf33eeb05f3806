//! Reading packages in place beside unpacking them, and the cost of `diff` and `lint`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::process::Command;

use anyhow::{Context, Result};
use wavetap_testkit::{RealFile, Run, cache_dir};

use super::cost::Cost;
use super::large::LargeObject;
use super::table::{Figure, Table};
use super::wavetap;

const RUNS: usize = 3;
const LINT_RUNS: usize = 10;

pub fn measure() -> Result<Vec<Table>> {
    Ok(vec![packages()?, diff()?, lint()?])
}

fn packages() -> Result<Table> {
    let directory = tempfile::tempdir_in(cache_dir())?;
    let mut table = Cost::table(format!(
        "`kernels` reads the wheel of bitsandbytes 0.50.2, and Debian 12's package of rocSPARSE, which expands to 1.3 GB. \
         For the wheel, the peer is `unzip`, then clang-offload-bundler, which is told where the bundles are, and \
         `llvm-readelf --notes`. For the other, it is only the unpacking. Each row is the fastest of {RUNS} runs."
    ));
    for (file, script, peer_name, about) in [
        (
            RealFile::Bitsandbytes715,
            &*script_with_llvm(RealFile::Bitsandbytes715)?,
            "`unzip` and LLVM's tools",
            "the wheel",
        ),
        (RealFile::Rocsparse, r#"dpkg-deb -x "$0" tree"#, "`dpkg-deb -x`", "the `.deb`"),
    ] {
        let package = file.package();
        let peer = Cost::of(Command::new("sh").args(["-c", script]).arg(&package).current_dir(&directory), RUNS)?;
        table.add(peer_name, peer.figures(None));
        table.add(
            format!("`kernels` on {about}"),
            Cost::of(wavetap("kernels").arg(&package), RUNS)?.figures(Some(peer)),
        );
    }
    Ok(table)
}

/// A script that unpacks the wheel `$0`, and prints the metadata of each code object in it.
fn script_with_llvm(wheel: RealFile) -> Result<String> {
    let mut bundles = BTreeMap::<_, Vec<_>>::new();
    for line in wavetap("ls --json").arg(wheel.package()).text().lines() {
        let row: serde_json::Value = serde_json::from_str(line)?;
        let text = |key: &str| row[key].as_str().map(str::to_owned).context("a key is missing");
        let uri = text("uri")?;
        let number =
            |key: &str| uri.split('&').find_map(|part| part.strip_prefix(key)).map(str::to_owned).context("no range");
        bundles.entry((text("path")?, number("offset=")?, number("size=")?)).or_default().push(text("id")?);
    }
    let mut script = String::from("set -e; rm -rf tree; unzip -q \"$0\" -d tree; cd tree\n");
    for (number, ((path, offset, size), ids)) in bundles.into_iter().enumerate() {
        let outputs: String = (0..ids.len()).map(|index| format!(" --output={number}-{index}.co")).collect();
        writeln!(script, "dd if={path} of=bundle bs=1M iflag=skip_bytes,count_bytes skip={offset} count={size}")?;
        writeln!(
            script,
            "clang-offload-bundler-22 --unbundle --type=o --input=bundle --targets={}{outputs}",
            ids.join(",")
        )?;
    }
    Ok(script + "llvm-readelf-22 --notes *.co")
}

fn diff() -> Result<Table> {
    let (library, directory) = (RealFile::Rocsparse.path(), tempfile::tempdir_in(cache_dir())?);
    // Under another chip's number, the same code has other figures.
    for path in wavetap("extract").arg(&library).arg("-o").arg(directory.path()).text().lines() {
        let mut code = std::fs::read(path)?;
        code[MACHINE_OFFSET] = if code[MACHINE_OFFSET] == GFX908 { GFX90C } else { code[MACHINE_OFFSET] };
        std::fs::write(path, code)?;
    }
    let mut table = Table::new(
        format!(
            "`diff` compares the library of rocSPARSE with a directory of its 777 code objects, in which one target has \
             been replaced. The last column compares with `kernels` on the library. Each row is the fastest of {RUNS} runs."
        ),
        &["Command", "Time", "Peak memory", "Slowdown"],
    );
    let one = Cost::of(wavetap("kernels").arg(&library), RUNS)?;
    let both = Cost::of(wavetap("diff").arg(&library).arg(directory.path()), RUNS)?;
    for (label, cost, ratio) in
        [("`kernels`", one, Figure::Blank), ("`diff`", both, Figure::Ratio(both.seconds / one.seconds))]
    {
        table.add(label, [Figure::Seconds(cost.seconds), Figure::Megabytes(cost.peak_megabytes), ratio]);
    }
    Ok(table)
}

/// Where an ELF header has `EF_AMDGPU_MACH`, and two of its values.
const MACHINE_OFFSET: usize = 0x30;
const GFX908: u8 = 0x30;
const GFX90C: u8 = 0x32;

fn lint() -> Result<Table> {
    let mut table = Table::new(
        format!("`lint` runs on one thread, and each time is the fastest of {LINT_RUNS} runs of the whole command."),
        &["Input", "Time", "Peak memory", "Million instructions a second"],
    );
    for (label, input) in [
        ("rocSPARSE's gfx90a kernels, in one object", LargeObject::find()?.path),
        ("rocRAND, for 7 targets from gfx803 to gfx1030", RealFile::Rocrand.path()),
        ("bitsandbytes, for 14 targets from gfx908 to gfx1201", RealFile::Bitsandbytes64.path()),
    ] {
        let mut instructions = 0;
        crate::objects::for_each(std::slice::from_ref(&input), |_, object| {
            let isa = wavetap_isa::Isa::new(object.chip(), object.chip().default_wave_size())?;
            instructions += object.functions()?.iter().map(|it| isa.instructions(it.code).count()).sum::<usize>();
            Ok(())
        })?;
        let cost = Cost::of(wavetap("lint").arg(&input).env("RAYON_NUM_THREADS", "1"), LINT_RUNS)?;
        let rate = Figure::Instructions(instructions as f64 / 1e6 / cost.seconds);
        table.add(label, [Figure::Seconds(cost.seconds), Figure::Megabytes(cost.peak_megabytes), rate]);
    }
    Ok(table)
}
