//! The second tier: in a block that runs often, each run of plain vector instructions becomes one loop of host code.
//!
//! A step reads its sources from the register file and writes its result there, so a chain of steps waits for memory
//! at each link. A loop takes eight lanes through the whole run in host registers, and stores only final values.
//! Whatever has no formula stays a step, so this tier can be left out: it is, in strict mode and off x86-64.

mod emit;
mod formulas;
mod graph;
mod operands;
mod x86;

use std::sync::Arc;

use memmap2::{Mmap, MmapMut};
use wavetap_isa::{Class, Inst, Op, RegSet};

use self::emit::{Lanes, Program};
use self::graph::Graph;
use crate::code::{HostVectors, Lowering, Step};
use crate::scalar::is_hint;
use crate::wave::Wave;

/// Longer runs would mostly spill.
const MAX_INSTRUCTIONS: usize = 64;

/// The registers that some instructions use.
#[derive(Default)]
struct Footprint {
    reads: RegSet,
    writes: RegSet,
}

impl Footprint {
    fn add(&mut self, inst: &Inst) {
        self.reads |= inst.reads();
        self.writes |= inst.writes();
    }

    /// Whether a later instruction can go first with nobody able to tell.
    fn lets_pass(&self, inst: &Inst) -> bool {
        !inst.reads().intersects(&self.writes) && !inst.writes().intersects(&(self.reads | self.writes))
    }
}

/// Vector instructions that will share a step. The scalar ones between them go before that step, or else after it.
#[derive(Default)]
struct Run {
    graph: Graph,
    length: usize,
    own: Footprint,
    /// The number of its step, once something has to come after that.
    step: Option<usize>,
    after: Footprint,
}

impl Run {
    fn take(&mut self, code: &mut Lowering) -> bool {
        let inst = code.inst;
        if self.length == MAX_INSTRUCTIONS || !self.after.lets_pass(&inst) {
            return false;
        }
        // Both halves of a VOPD read their sources before either writes.
        let halves = inst.dual().map_or(vec![inst], Vec::from).into_iter().map(|half| {
            code.inst = half;
            operands::stores(code, &self.graph)
        });
        let stores = halves.collect::<Option<Vec<_>>>().map(|halves| halves.concat());
        code.inst = inst;
        let Some(stores) = stores else { return false };
        if self.graph.reads_own_mask(stores.iter().map(|&(place, _)| place), code.size().lanes() as usize / 32) {
            return false;
        }
        stores.into_iter().for_each(|(place, value)| self.graph.store(place, value));
        self.length += 1;
        self.own.add(&inst);
        self.own.reads.insert(inst.isa().exec());
        true
    }

    /// Makes room for the current instruction, which is scalar arithmetic.
    fn step_aside(&mut self, code: &mut Lowering) {
        if self.step.is_some() || !self.own.lets_pass(&code.inst) {
            self.place(code);
            self.after.add(&code.inst);
        }
    }

    /// Gives the run a step that does nothing, until the code has an address.
    fn place(&mut self, code: &mut Lowering) -> usize {
        *self.step.get_or_insert_with(|| {
            code.push(Step::new(|_, _| Ok(())));
            code.step_count() - 1
        })
    }
}

/// Makes the host code of one block.
pub(crate) struct Compiler {
    run: Run,
    program: Program,
    /// For each run, the number of its step and the positions of its two routines, if they could be made.
    finished: Vec<(usize, Option<[usize; 2]>)>,
}

impl Compiler {
    /// Nothing if the host cannot run what it would make.
    pub(crate) fn new(vectors: Option<HostVectors>) -> Option<Self> {
        let compiler = || Self { run: Run::default(), program: Program::default(), finished: Vec::new() };
        (vectors.is_some() && cfg!(all(target_arch = "x86_64", unix))).then(compiler)
    }

    /// Call for each instruction. If it is not taken, the caller lowers it to steps.
    pub(crate) fn take(&mut self, code: &mut Lowering) -> bool {
        let inst = code.inst;
        match inst.class() {
            Class::VectorAlu => {
                // What does not fit into this run can still start the next.
                for _ in 0..2 {
                    if self.run.take(code) {
                        return true;
                    }
                    self.end_run(code);
                }
            }
            Class::ScalarAlu if !inst.indexes_registers() && inst.op() != Op::SGetregB32 => self.run.step_aside(code),
            _ if is_hint(&inst) => {}
            _ => self.end_run(code),
        }
        false
    }

    fn end_run(&mut self, code: &mut Lowering) {
        let mut run = std::mem::take(&mut self.run);
        let Some(nodes) = std::mem::take(&mut run.graph).into_live_nodes() else { return };
        let [all, active] = [Lanes::All, Lanes::Active].map(|lanes| self.program.add(&nodes, code.size(), lanes));
        self.finished.push((run.place(code), all.zip(active).map(Into::into)));
    }

    /// Puts the host code among the block's steps. If that fails, the steps are incomplete and must not be run.
    pub(crate) fn finish(mut self, code: &mut Lowering) -> Option<()> {
        self.end_run(code);
        if self.finished.is_empty() {
            return Some(());
        }
        let loaded = Arc::new(Loaded::new(self.program, code.pc)?);
        for (step, routines) in self.finished {
            let ([all, active], loaded) = (routines?.map(|position| loaded.routine(position)), loaded.clone());
            let call = Step::new(move |wave, _| {
                loaded.call(if wave.is_full() { all } else { active }, wave);
                Ok(())
            });
            code.replace(step, call);
        }
        Some(())
    }
}

/// Takes the registers that [`x86::Base`] lists, and the end of its loop.
type Routine = unsafe extern "C" fn(*mut u8, *mut u8, *const u32, *mut u8, *mut u8);

/// A program in memory that can be executed, and is never written again.
struct Loaded {
    pages: Mmap,
    start: usize,
    constants: Vec<u32>,
}

impl Loaded {
    /// The guest's `pc` staggers programs, which would otherwise compete for the same cache sets.
    fn new(Program { code, constants }: Program, pc: u64) -> Option<Self> {
        let start = (pc as usize / 4 % 61) * 64;
        let mut pages = MmapMut::map_anon(start + code.bytes.len()).ok()?;
        pages[start..].copy_from_slice(&code.bytes);
        Some(Self { pages: pages.make_exec().ok()?, start, constants })
    }

    fn routine(&self, position: usize) -> Routine {
        // SAFETY: `Program::add` put a function of this type there, and only `call` calls it.
        unsafe { std::mem::transmute::<*const u8, Routine>(self.pages[self.start + position..].as_ptr()) }
    }

    #[inline(always)]
    fn call(&self, routine: Routine, wave: &mut Wave) {
        let (rows, scalars) = (wave.vectors.as_mut_ptr(), wave.scalars.as_mut_ptr());
        // SAFETY: `self` keeps the code, which the host has the instructions for. No address in it depends on a guest
        // value: it touches up to 64 lanes of a `Row` and 8 bytes from a `Slot`, and the wave has room for those.
        unsafe { routine(rows, scalars, self.constants.as_ptr(), scalars, scalars.wrapping_add(wave.lanes() / 8)) }
    }
}
