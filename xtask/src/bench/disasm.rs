//! `disasm` beside llvm-objdump.

use std::process::Command;

use anyhow::Result;
use wavetap_testkit::{Profile, RealFile, llvm, wavetap_binary};

use super::cost::Cost;
use super::large::LargeObject;

pub fn run() -> Result<()> {
    let LargeObject { path, instructions } = LargeObject::find()?;
    let disasm = || {
        let mut command = Command::new(wavetap_binary(Profile::Release));
        command.arg("disasm");
        command
    };
    let peer = Cost::of(llvm("llvm-objdump").arg("-d").arg(&path), 2)?;
    println!("{instructions} instructions of rocSPARSE for gfx90a; the goal is 50 times");
    println!("llvm-objdump-22 -d   {peer}");
    for (name, cost) in [
        ("disasm", Cost::of(disasm().arg(&path), 10)?),
        ("disasm, one thread", Cost::of(disasm().arg(&path).env("RAYON_NUM_THREADS", "1"), 10)?),
        ("disasm --json", Cost::of(disasm().arg(&path).arg("--json"), 10)?),
    ] {
        println!("{name:20} {cost}, {:.0} times as fast", peer.seconds / cost.seconds);
    }
    println!("all of rocSPARSE     {}", Cost::of(disasm().arg(RealFile::Rocsparse.path()), 1)?);
    Ok(())
}
