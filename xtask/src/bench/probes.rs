//! What a probe costs: in instructions when it is called, and in time and memory when it is inserted.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use wavetap_object::CodeObject;
use wavetap_testkit::{Compile, KnownLaunch, Profile, Run, llvm, wavetap_binary};

use super::cost::Cost;
use super::large::LargeObject;

const PROBES: &str = "void empty(void) {}
    unsigned long last; void trace(unsigned long address, unsigned site) { last = address + site; }";

pub fn run() -> Result<()> {
    let wavetap = || Command::new(wavetap_binary(Profile::Release));
    let probe = |target: &str, function: &str| {
        format!("--probe={}:{function}", Compile::c(PROBES).gpu(target).flags(["-O2"]).path().display())
    };

    println!(
        "wave instructions for one call of an empty probe, its own two included, over every instruction of matmul"
    );
    for target in ["gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"] {
        let known = KnownLaunch::benchmarks(target).pop().context("no benchmark kernels")?;
        let count = |options: &[&str]| {
            let stats =
                wavetap().arg("launch").arg(&known.input).args(known.arguments()).args(options).arg("--stats=-").text();
            serde_json::from_str::<serde_json::Value>(&stats)?["wave_instructions"].as_f64().context("no count")
        };
        let plain = count(&[])?;
        let cost = |link| anyhow::Ok(count(&[&probe(target, "empty"), "--at=instruction", link])? / plain - 1.0);
        println!("{target:8} merge {:4.1}, external {:4.1}", cost("--link=merge")?, cost("--link=external")?);
    }

    let (LargeObject { path, instructions }, directory) = (LargeObject::find()?, tempfile::tempdir()?);
    let chip = CodeObject::parse(&std::fs::read(&path)?)?.chip().name();
    let instrument = |function: &str, arguments: &[&str], output: &Path| {
        let mut command = wavetap();
        command.arg("instrument").arg(&path).arg("-o").arg(output).arg(probe(chip, function));
        Cost::of(command.arg("--at=memory").args(arguments), 3)
    };
    let peer = Cost::of(llvm("llvm-objdump").arg("-d").arg(&path), 2)?;
    println!("\na probe before each memory access in {instructions} instructions for {chip}");
    println!("llvm-objdump-22 -d     {peer}");
    for (name, function, arguments) in
        [("empty", "empty", &[][..]), ("with address and site", "trace", &["--arg=address", "--arg=site"])]
    {
        let cost = instrument(function, arguments, &directory.path().join("out"))?;
        println!("{name:22} {cost}, {:.1} times as fast", peer.seconds / cost.seconds);
    }
    Ok(())
}
