//! The test cases: the kernels that are rewritten, and the code that is inserted into them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use wavetap_isa::hazard::Traits;
use wavetap_isa::{Generation, Inst, Isa, Op};
use wavetap_object::CodeObject;
use wavetap_rewrite::{Code, Rewriter, When};
use wavetap_testkit::{Compile, RandomKernels, Run, clobbering_probe, llvm};

use super::mir::wave_feature;
use crate::conformance::Depth;

/// The options of `instrument` for a compiled kernel. Together they use every kind of argument and both link modes.
const TOOLS: [&str; 7] = [
    "--probe=PROBES:empty --at=instruction",
    "--probe=PROBES:access --at=memory --after --arg=address --arg=size --arg=site --arg=scc --link=external",
    "--probe=PROBES:state --at=block --arg=pc --arg=exec --arg=vcc --arg=s1 --arg=v1 --arg=u32:1234567",
    "--probe=PROBES:replace --at=mnemonic:v_lshl*b32 --at=mnemonic:s_add*32 --after --arg=dst --arg=src0 --result=dst",
    "--probe=CLOBBER:clobber_with_stack --at=function --at=call --link=external",
    "--tool=profile",
    "--tool=memtrace",
];

/// One code object before and after rewriting.
pub struct TestCase {
    pub name: String,
    pub original: PathBuf,
    pub rewritten: Vec<u8>,
}

/// A chip, wave size and scheduling mode to compile the test cases for.
#[derive(Clone, Copy)]
pub struct Build {
    pub isa: Isa,
    /// Whether the kernels use gfx12's expert scheduling mode.
    pub is_expert: bool,
    pub depth: Depth,
}

impl Build {
    /// The test cases for this build. `has_long_branches` adds the kernel with long branches, which is slow to check.
    pub fn cases(self, has_long_branches: bool) -> Result<Vec<TestCase>> {
        let mut kernels = vec![self.compile(Compile::c(include_str!("kernel.c")), "-O2")];
        if self.depth == Depth::Full {
            // In expert mode, LLVM's passes add waits even to its own unoptimised code.
            kernels.extend((!self.is_expert).then(|| self.compile(Compile::c(include_str!("kernel.c")), "-O0")));
            kernels.push(self.compile(RandomKernels::new(0..2).compile(), "-O2"));
        }
        let all = include_str!("hazardous.txt");
        let (plain, _) = all.split_once("# The rest").context("hazardous.txt has two parts")?;
        let mut cases = vec![self.hazardous(plain)?, self.hazardous(all)?];
        for kernel in kernels {
            for tool in TOOLS {
                cases.push(self.instrument(&kernel, tool)?);
            }
        }
        cases.push(self.instrument(&self.with_all_registers_live(), "--probe=CLOBBER:clobber --at=mnemonic:s_sleep")?);
        if has_long_branches {
            cases.push(self.instrument(&self.with_long_branches(), "--probe=PROBES:empty --at=block")?);
        }
        Ok(cases)
    }

    fn compile(self, source: Compile, level: &str) -> PathBuf {
        let expert = ["-mllvm", "-amdgpu-expert-scheduling-mode"].into_iter().filter(|_| self.is_expert);
        source.gpu(self.isa.chip().name()).wave_size(self.isa.wave_size().lanes()).flags([level]).flags(expert).path()
    }

    /// A kernel for workgroups of 1,024 work-items that consists of `body`.
    fn assemble(self, body: &str) -> PathBuf {
        let source = format!("__attribute__((amdgpu_kernel)) void k(void) {{ __asm__ volatile({body:?}); }}");
        self.compile(Compile::c(source), "-O2")
    }

    fn instrument(self, kernel: &Path, options: &str) -> Result<TestCase> {
        let (chip, lanes) = (self.isa.chip().name(), self.isa.wave_size().lanes());
        let probes = Compile::c(include_str!("probes.c")).gpu(chip).wave_size(lanes).flags(["-O2"]).path();
        let clobber = clobbering_probe(chip, lanes).path();
        let with_paths = |option: &str| {
            option.replace("PROBES", &probes.to_string_lossy()).replace("CLOBBER", &clobber.to_string_lossy())
        };
        let directory = tempfile::tempdir()?;
        let (mut command, output) = (self.depth.wavetap(), directory.path().join("rewritten"));
        command.arg("instrument").arg(kernel).arg("-o").arg(&output).args(options.split(' ').map(with_paths));
        if options.contains("--link=external") {
            command.arg("--provider").arg(directory.path().join("provider"));
        }
        command.text();
        Ok(TestCase { name: options.into(), original: kernel.into(), rewritten: fs::read(output)? })
    }

    /// A kernel in which every register is live at `s_sleep`, so that a call there has to spill.
    fn with_all_registers_live(self) -> PathBuf {
        let (chip, size) = (self.isa.chip(), self.isa.wave_size());
        let waves_per_simd = 1024 / size.lanes() / 4;
        let granule = chip.vgpr_allocation_granule(size);
        let vgprs = (chip.vgprs_per_simd(size) / waves_per_simd / granule * granule).min(256);
        // On gfx101x, the rewriter refuses a kernel that leaves no register free to address scratch, so M0 stays dead.
        let m0 = if matches!(chip.version(), (10, 1, _)) { "" } else { "s_xor_b32 s0, s0, m0\n" };
        let scalars: String = (1..chip.max_sgprs()).map(|number| format!("s_xor_b32 s0, s0, s{number}\n")).collect();
        let vectors: String = (1..vgprs).map(|number| format!("v_xor_b32 v0, v0, v{number}\n")).collect();
        self.assemble(&format!(
            "s_sleep 0\ns_addc_u32 s0, s0, vcc_lo\ns_xor_b32 s0, s0, vcc_hi\n{m0}{scalars}{vectors}"
        ))
    }

    /// A kernel so long that its rewritten copy needs branch islands. One island lands between an LDS access and a
    /// global access.
    fn with_long_branches(self) -> PathBuf {
        let stores = "ds_write2_b32 v0, v1, v2\nglobal_store_dword v[0:1], v2, off\n";
        let wait = if matches!(self.isa.chip().version(), (10, 1, _)) { "s_waitcnt_vscnt null, 0\n" } else { "" };
        let far = format!(".rept 6500\n{stores}.endr\n{wait}");
        self.assemble(&format!("1: s_cbranch_scc0 2f\n{far}2: s_cbranch_scc1 1b\n.rept 2000\n{stores}.endr"))
    }

    /// A kernel of the instructions in `source`, with random runs of them inserted right before and after each.
    fn hazardous(self, source: &str) -> Result<TestCase> {
        let (rounds, separator) = (if self.depth == Depth::Full { 20 } else { 1 }, self.separator());
        let lines = self.accepted(source);
        let body: String = lines.iter().map(|line| format!("s_sleep 0\n{line}\n{separator}\n")).collect();
        let original = self.assemble(&body.repeat(rounds));

        let bytes = fs::read(&original)?;
        let rewriter = Rewriter::new(&CodeObject::parse(&bytes)?, |_| true)?;
        let kernel = rewriter.program().functions()[0].instructions();
        let marked = kernel.array_windows().filter(|[mark, _]| mark.inst.op() == Op::SSleep);
        let mut pool: Vec<Inst> = marked.map(|[_, hazardous]| hazardous.inst).collect();
        ensure!(pool.len() == rounds * lines.len(), "the kernel lacks some of its instructions");
        // Tools never insert these instructions, so they appear in the kernel but not in the inserted code.
        pool.retain(|inst| !Traits::of(inst).uses_export_counter);
        let rewritten = rewriter.rewrite(|site| {
            let previous = site.index().checked_sub(1).map(|index| site.function().instructions()[index].inst);
            let mut rng = Rng::with_seed(site.index() as u64);
            let mut places =
                [When::Before, When::After].into_iter().filter(|_| previous.is_some_and(|it| it.op() == Op::SSleep));
            places.try_for_each(|when| site.insert(when, |code| random_run(code, &pool, &mut rng)))
        })?;
        ensure!(rewritten.refusals().is_empty(), "{}", rewritten.refusals()[0]);
        Ok(TestCase { name: "random runs of hazardous instructions".into(), original, rewritten: rewritten.finish()? })
    }

    /// Instructions that end every hazard.
    fn separator(self) -> &'static str {
        match self.isa.chip().generation() {
            Generation::Gfx9 => "s_waitcnt 0\ns_nop 7\ns_nop 7\ns_nop 3",
            Generation::Gfx12 => {
                "s_wait_alu 0\ns_wait_loadcnt_dscnt 0\ns_wait_kmcnt 0\ns_wait_expcnt 0\nv_mov_b32 v24, 0\ns_wait_alu 0"
            }
            _ => "s_waitcnt_depctr 0\ns_waitcnt 0\ns_waitcnt_vscnt null, 0\nv_mov_b32 v24, 0\ns_waitcnt_depctr 0",
        }
    }

    /// The instructions of `source` that the chip has.
    fn accepted(self, source: &str) -> Vec<&str> {
        let target = [format!("-mcpu={}", self.isa.chip().name()), format!("-mattr={}", wave_feature(self.isa))];
        let errors = llvm("llvm-mc").arg("-triple=amdgcn").args(target).feed(source).outcome().stderr;
        let errors = String::from_utf8_lossy(&errors);
        let lines = source.lines().zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        lines.filter(|(_, number)| !errors.contains(&format!("<stdin>:{number}:"))).map(|(line, _)| line).collect()
    }
}

/// Appends a few instructions of `pool`. Sometimes a branch leads past some of them, or back to the first.
fn random_run(code: &mut Code<'_>, pool: &[Inst], rng: &mut Rng) -> wavetap_rewrite::Result<()> {
    let (shape, label) = (rng.u8(..6), code.label());
    let mut append = |code: &mut Code<'_>| (0..rng.u8(1..4)).try_for_each(|_| code.push(pool[rng.usize(..pool.len())]));
    match shape {
        0 => code.branch(Op::SCbranchExecz, label).and_then(|()| append(code)).map(|()| code.bind(label))?,
        1 => {
            code.bind(label);
            append(code)?;
            code.branch(Op::SCbranchScc1, label)?;
        }
        _ => append(code)?,
    }
    append(code)
}
