//! Writes inserted code with the waits that it needs: for the kernel before it, within itself, and for the kernel
//! after it.
//!
//! More instructions only lengthen the distance between two of the kernel's own, and more operations in flight only
//! make its waits stricter. So the kernel's instructions need nothing new among themselves.

use wavetap_isa::hazard::{Pipeline, disarm, drain};
use wavetap_isa::{Class, Flow, Generation, Inst, Isa, Op, Operand, RegSet, Role};

use super::loading::Loading;
use super::stream::{Literal, Stream, aim, branch};
use crate::code::{Code, Item};
use crate::{Error, Result};

/// The most wait states that gfx9 needs after an instruction other than a matrix multiplication.
const PLAIN_WAIT_STATES: u32 = 5;

/// What may be under way when inserted code begins.
pub(super) enum Prior<'a> {
    /// Nothing that concerns it.
    Nothing,
    /// Any instruction of the kernel, and these loads.
    Kernel(&'a Loading),
}

pub(super) struct Pacer {
    isa: Isa,
    /// Settled between two pieces of code.
    pipeline: Pipeline,
    loading: Loading,
    is_loading: bool,
    drain: Vec<Inst>,
    disarm: Vec<Inst>,
}

impl Pacer {
    pub fn new(isa: Isa) -> Self {
        let pipeline = Pipeline::midway(isa);
        Self { isa, pipeline, loading: Loading::default(), is_loading: false, drain: drain(isa), disarm: disarm(isa) }
    }

    pub fn write(&mut self, stream: &mut Stream, code: &Code<'_>, prior: Prior<'_>) -> Result<()> {
        let is_gfx9 = self.isa.chip().generation() == Generation::Gfx9;
        let (mut owes_wait_states, mut elapsed, mut has_branched) = (false, 0, false);
        if let Prior::Kernel(loading) = prior {
            let waits = loading.waits_for(code.touched);
            if !waits.is_empty() {
                self.isa.wait(waits).iter().for_each(|wait| stream.push(wait));
                elapsed += 1;
            }
            owes_wait_states = is_gfx9 && code.items.iter().any(is_sensitive);
            if !is_gfx9 {
                self.drain.iter().for_each(|inst| stream.push(inst));
            }
        }
        let (mut anchor, mut labels, mut branches) = (0, Vec::new(), Vec::new());
        let (mut arms, own) = (code.is_call, code.kernel.own_registers() | self.isa.vcc().into());
        for item in &code.items {
            // A probe's only branch before its first vector instruction leads past all of it.
            let is_branch = matches!(item, Item::Branch(..)) && (has_branched || !code.is_call);
            if owes_wait_states && (is_sensitive(item) || is_branch) {
                self.pay(stream, code.kernel.has_matrices, elapsed)?;
                owes_wait_states = false;
            }
            elapsed += 1;
            match *item {
                Item::Inst(inst) | Item::Fixed(inst, _) => {
                    self.issue(stream, &inst);
                    if inst.op() == Op::SGetpcB64 {
                        anchor = stream.words.len();
                    } else if let Item::Fixed(_, fixup) = *item {
                        stream.literals.push(Literal { position: stream.words.len() - 1, anchor, fixup });
                    }
                    arms = arms || !self.disarm.is_empty() && arms_pairs(&inst, own);
                }
                Item::Branch(op, label) => {
                    self.settle(stream);
                    branches.push((stream.words.len(), label));
                    stream.push(&branch(self.isa, op)?);
                    has_branched = true;
                }
                Item::Bind(label) => {
                    self.settle(stream);
                    labels.push((label, stream.words.len()));
                }
                Item::Stack { .. } => unreachable!("preserving the code has placed its stack"),
            }
        }
        self.settle(stream);
        if arms {
            self.disarm.iter().for_each(|inst| stream.push(inst));
        }
        branches.into_iter().try_for_each(|(from, label)| {
            let bound = labels.iter().find(|bound| bound.0 == label);
            let unbound = || Error::Invalid("the inserted code branches to a label that it never binds".into());
            aim(&mut stream.words, from, bound.ok_or_else(unbound)?.1)
        })
    }

    /// Lets enough wait states pass for whatever the kernel did last.
    fn pay(&self, stream: &mut Stream, after_matrices: bool, elapsed: u32) -> Result<()> {
        if after_matrices {
            self.drain.iter().for_each(|inst| stream.push(inst));
        } else if let Some(more) = (PLAIN_WAIT_STATES - 1).checked_sub(elapsed) {
            stream.push(&self.isa.build(Op::SNop).operand(Role::Imm, Operand::Imm(more)).finish()?);
        }
        Ok(())
    }

    fn issue(&mut self, stream: &mut Stream, inst: &Inst) {
        if inst.flow() == Flow::IndirectCall {
            self.settle(stream);
        } else if self.is_loading {
            self.await_loads(stream, inst.reads() | inst.writes());
        }
        self.pipeline.pad(inst).iter().for_each(|padding| stream.push(padding));
        stream.push(inst);
        if self.is_loading || !inst.counters().is_empty() {
            self.loading.issue(inst);
            self.is_loading = !self.loading.registers().is_empty();
        }
    }

    fn await_loads(&mut self, stream: &mut Stream, used: RegSet) {
        let waits = self.loading.waits_for(used);
        for wait in if waits.is_empty() { Vec::new() } else { self.isa.wait(waits) } {
            self.pipeline.issue(&wait, 0);
            self.loading.issue(&wait);
            stream.push(&wait);
        }
    }

    /// Waits until any instruction may follow.
    fn settle(&mut self, stream: &mut Stream) {
        if std::mem::take(&mut self.is_loading) {
            self.await_loads(stream, self.loading.registers());
        }
        self.pipeline.settle().iter().for_each(|padding| stream.push(padding));
    }
}

/// Whether gfx9 may need wait states before the item. Plain scalar work never does.
fn is_sensitive(item: &Item) -> bool {
    let Item::Inst(inst) = item else { return false };
    match inst.class() {
        Class::ScalarAlu => {
            matches!(inst.op(), Op::SGetregB32 | Op::SSetregB32 | Op::SSetregImm32B32) || inst.indexes_registers()
        }
        Class::ScalarMemory => false,
        _ => inst.waits().is_empty(),
    }
}

/// Whether `inst` may make gfx12's rule on SGPRs hold for a pair that the kernel takes to be free of it.
fn arms_pairs(inst: &Inst, own: RegSet) -> bool {
    let partners = inst.reads().scalars().iter().filter_map(|reg| wavetap_isa::Reg::from_index(reg.index() & !1));
    matches!(inst.class(), Class::VectorAlu | Class::Matrix) && partners.collect::<RegSet>().intersects(&own)
}
