//! Writes inserted code with the waits that it needs: for the kernel before it, within itself, and for the kernel
//! after it.
//!
//! More instructions only lengthen the distance between two of the kernel's own, and more operations in flight only
//! make its waits stricter. So the kernel's instructions need nothing new among themselves.

use wavetap_isa::hazard::{Pipeline, disarm, drain};
use wavetap_isa::{Flow, Generation, Inst, Isa, Op, Operand, RegSet, Role, Waits};

use super::loading::Loading;
use super::stream::{Stream, Unresolved, aim};
use crate::code::{Code, HashMap, Item, Known, Patch, Recipe};
use crate::{Error, Kernel, Result};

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
    /// The loads of the inserted code itself, and all that they write.
    loading: (Loading, RegSet),
    /// The pairs that gfx12's kernel may take to be free of its rule on SGPRs.
    own_pairs: RegSet,
    waits: HashMap<Waits, Vec<Inst>>,
    drain: Vec<Inst>,
    disarm: Vec<Inst>,
}

impl Pacer {
    pub fn new(kernel: &Kernel) -> Self {
        let isa = kernel.isa();
        Self {
            isa,
            pipeline: Pipeline::midway(isa),
            loading: Default::default(),
            own_pairs: kernel.own_registers() | isa.vcc().into(),
            waits: HashMap::default(),
            drain: drain(isa),
            disarm: disarm(isa),
        }
    }

    pub fn write(&mut self, stream: &mut Stream, code: &Code<'_>, prior: Prior<'_>) -> Result<()> {
        let is_sensitive = |item: &Item| matches!(item, Item::Inst(known, _) if known.is_sensitive);
        let (mut owes_wait_states, mut elapsed) = (false, 0);
        if let Prior::Kernel(loading) = prior {
            elapsed += self.wait(stream, loading.waits_for(code.touched));
            match self.isa.chip().generation() {
                Generation::Gfx9 => owes_wait_states = code.items.iter().any(is_sensitive),
                _ => self.drain.iter().for_each(|inst| stream.push(inst)),
            }
        }
        let (mut anchor, mut labels, mut branches, mut arms) = (0, Vec::new(), Vec::new(), code.is_call);
        for item in &code.items {
            // A call's first branch leads past all of it. Any other could lead past the wait states.
            let is_branch = matches!(item, Item::Branch(..)) && !(code.is_call && branches.is_empty());
            if owes_wait_states && (is_sensitive(item) || is_branch) {
                self.pay(stream, code, elapsed)?;
                owes_wait_states = false;
            }
            elapsed += u32::from(!matches!(item, Item::Bind(_)));
            match item {
                Item::Inst(known, patch) => {
                    self.issue(stream, known);
                    let position = stream.words.len() - 1;
                    match *patch {
                        Patch::Nothing if known.inst().op() == Op::SGetpcB64 => anchor = position + 1,
                        Patch::Nothing => {}
                        Patch::Literal(value) => stream.words[position] = value,
                        Patch::LaterLiteral(fixup) => stream.literals.push(Unresolved { position, anchor, fixup }),
                        Patch::Offset(inst) => stream.replace_last(&inst),
                    }
                    arms |= known.vector_pairs.intersects(&self.own_pairs);
                }
                Item::Branch(known, label) => {
                    self.settle(stream);
                    branches.push((stream.words.len(), label));
                    stream.push(known.inst());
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
    fn pay(&self, stream: &mut Stream, code: &Code<'_>, elapsed: u32) -> Result<()> {
        if code.kernel.has_matrices {
            self.drain.iter().for_each(|inst| stream.push(inst));
        } else if let Some(more) = (PLAIN_WAIT_STATES - 1).checked_sub(elapsed) {
            let nop = Recipe::new(Op::SNop, &[]).with(Role::Imm, Operand::Imm(more));
            stream.push(code.cache.cook(self.isa, nop)?.inst());
        }
        Ok(())
    }

    /// Returns the number of instructions that it took.
    fn wait(&mut self, stream: &mut Stream, waits: Waits) -> u32 {
        if waits.is_empty() {
            return 0;
        }
        let instructions = self.waits.entry(waits).or_insert_with(|| self.isa.wait(waits));
        instructions.iter().for_each(|wait| stream.push(wait));
        self.loading.0.complete(waits);
        self.loading.1 = self.loading.0.registers();
        instructions.len() as u32
    }

    fn issue(&mut self, stream: &mut Stream, known: &Known) {
        let used = known.effect.reads | known.effect.writes;
        if known.inst().flow() == Flow::IndirectCall {
            self.settle(stream);
        } else if self.loading.1.intersects(&used) {
            self.wait(stream, self.loading.0.waits_for(used));
        }
        // Before gfx12 one remedy is enough. The pipeline does not learn of it, which can only make it wait longer.
        let padding = match self.disarm.is_empty() {
            true => self.pipeline.issue_known(&known.facts, 0).map(|hazard| hazard.remedy()).unwrap_or_default(),
            false => self.pipeline.pad(known.inst()),
        };
        padding.iter().chain([known.inst()]).for_each(|inst| stream.push(inst));
        if known.effect.concerns_loads {
            self.loading.0.issue(&known.effect);
            self.loading.1 = self.loading.0.registers();
        }
    }

    /// Waits until any instruction may follow.
    fn settle(&mut self, stream: &mut Stream) {
        if !self.loading.1.is_empty() {
            self.wait(stream, self.loading.0.waits_for(self.loading.1));
        }
        self.pipeline.settle().iter().for_each(|padding| stream.push(padding));
    }
}
