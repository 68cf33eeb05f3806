//! A code object of over a million instructions. No shipped one is that large, so it joins several of rocSPARSE's.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use wavetap_isa::{Isa, Op};
use wavetap_object::CodeObject;
use wavetap_testkit::{Compile, RealFile, llvm};

use super::cost::Cost;
use super::table::Table;
use crate::objects;

const TARGET: &str = "gfx90a:xnack-";
const WANTED: usize = 1_000_000;
const OBJDUMP_RUNS: usize = 3;

pub struct LargeObject {
    pub path: PathBuf,
    instructions: usize,
}

/// Assembly that includes the kernels' code, descriptors and metadata as they are.
#[derive(Default)]
struct Joined {
    source: String,
    bytes: Vec<u8>,
    names: HashSet<String>,
    instructions: usize,
}

impl LargeObject {
    pub fn find() -> Result<LargeObject> {
        let mut joined = Joined::default();
        objects::for_each(&[RealFile::Rocsparse.path()], |entry, object| {
            let is_wanted = object.target().to_string() == TARGET && entry.bytes().len() > 5 << 20;
            if is_wanted && joined.instructions < WANTED { joined.add(object) } else { Ok(()) }
        })?;
        ensure!(joined.instructions >= WANTED, "rocSPARSE has only {} instructions to join", joined.instructions);
        let compile = Compile::assembly(joined.source).with_file("bytes", joined.bytes).gpu(TARGET);
        Ok(LargeObject { path: compile.flags(["-mcode-object-version=4"]).path(), instructions: joined.instructions })
    }

    /// Measures `llvm-objdump -d` on the object, and starts a table with that row. `method` describes the other rows.
    pub fn objdump_table(&self, method: &str) -> Result<(Table, Cost)> {
        let mut table = Cost::table(format!(
            "The input is one code object of {:.2} million instructions, joined from rocSPARSE's gfx90a kernels. \
             {method} llvm-objdump's row is the fastest of {OBJDUMP_RUNS} runs.",
            self.instructions as f64 / 1e6
        ));
        let cost = Cost::of(llvm("llvm-objdump").arg("-d").arg(&self.path), OBJDUMP_RUNS)?;
        table.add("`llvm-objdump -d`", cost.figures(None));
        Ok((table, cost))
    }
}

impl Joined {
    /// Adds the kernels of `object`, unless its code reads the PC and so cannot move, or one of its names is taken.
    fn add(&mut self, object: &CodeObject) -> Result<()> {
        let (isa, functions) = (Isa::new(object.chip(), object.chip().default_wave_size())?, object.functions()?);
        let code = functions.iter().flat_map(|function| isa.instructions(function.code));
        if code.clone().any(|(_, inst)| inst.is_ok_and(|inst| inst.op() == Op::SGetpcB64))
            || functions.iter().any(|function| self.names.contains(&*function.name))
        {
            return Ok(());
        }
        self.instructions += code.count();
        let section = |name| object.sections().iter().find(|section| section.name == name).context(name);
        let rodata = section(".rodata")?;
        for kernel in object.kernels()? {
            let name = &kernel.name;
            let function = functions.iter().find(|function| function.name == *name).context("a kernel has no code")?;
            let descriptor = &rodata.data[(kernel.descriptor_address - rodata.address) as usize..][..64];
            let [code, head, tail] = [function.code, &descriptor[..16], &descriptor[24..]].map(|it| self.include(it));
            writeln!(
                self.source,
                ".text\n.p2align 8\n.globl {name}\n.protected {name}\n.type {name},@function\n\
                 {name}: {code}\n.size {name}, .-{name}\n\
                 .rodata\n.p2align 6\n.globl {name}.kd\n.protected {name}.kd\n.type {name}.kd,@object\n\
                 {name}.kd: {head}\n.quad {name}-{name}.kd\n{tail}\n.size {name}.kd, 64"
            )?;
            self.names.insert(name.to_string());
        }
        let note = self.include(section(".note")?.data);
        Ok(writeln!(self.source, ".section .note,\"a\",@note\n.p2align 2\n{note}")?)
    }

    fn include(&mut self, bytes: &[u8]) -> String {
        self.bytes.extend(bytes);
        format!(".incbin \"bytes\", {}, {}", self.bytes.len() - bytes.len(), bytes.len())
    }
}
