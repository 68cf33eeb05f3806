//! A shipped code object of over a million instructions, in a file of its own.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use wavetap_isa::Isa;
use wavetap_testkit::{RealFile, cache_dir};

use crate::objects;

pub struct LargeObject {
    pub path: PathBuf,
    pub instructions: usize,
}

impl LargeObject {
    /// The smallest of rocSPARSE's gfx90a objects that has a million instructions.
    pub fn find() -> Result<LargeObject> {
        const WANTED: usize = 1_000_000;
        let mut best = LargeObject { path: cache_dir().join("large.hsaco"), instructions: usize::MAX };
        objects::for_each(&[RealFile::Rocsparse.path()], |entry, object| {
            if object.target().to_string() != "gfx90a:xnack-" || entry.bytes().len() < 4 * WANTED {
                return Ok(());
            }
            let isa = Isa::new(object.chip(), object.chip().default_wave_size())?;
            let instructions = object.functions()?.iter().map(|function| isa.instructions(function.code).count()).sum();
            if (WANTED..best.instructions).contains(&instructions) {
                fs::write(&best.path, entry.bytes())?;
                best.instructions = instructions;
            }
            Ok(())
        })?;
        ensure!(best.instructions != usize::MAX, "rocSPARSE has no object of {WANTED} instructions");
        Ok(best)
    }
}
