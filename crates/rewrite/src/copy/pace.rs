//! Writes inserted code with the waits that it needs: for the kernel before it, within itself, and for the kernel
//! after it. This module knows which loads are under way. All other hazards are the business of `isa`'s [`Padder`].
//!
//! More instructions only lengthen the distance between two of the kernel's own, and more operations in flight only
//! make its waits stricter. So the kernel's instructions need nothing new among themselves.

use wavetap_isa::hazard::{Facts, Padder, waits_for_all};
use wavetap_isa::{Flow, Inst, Isa, Op, RegSet, Waits};

use super::loading::Loading;
use super::stream::{Stream, Unresolved, aim};
use crate::code::{Code, HashMap, Item, Known, Patch};
use crate::{Error, Kernel, Result};

/// What may be under way when inserted code begins.
pub(super) enum Prior<'a> {
    /// Nothing that concerns it.
    Nothing,
    /// Any instruction of the kernel, and these loads.
    Kernel(&'a Loading),
}

pub(super) struct Pacer {
    isa: Isa,
    padder: Padder,
    /// The loads of the inserted code itself, and all that they write.
    loading: (Loading, RegSet),
    /// The pairs that gfx12's kernel may take to be free of its rule on SGPRs.
    own_pairs: RegSet,
    waits: HashMap<Waits, Vec<Facts>>,
}

impl Pacer {
    pub fn new(kernel: &Kernel) -> Self {
        let isa = kernel.isa();
        Self {
            isa,
            padder: Padder::new(isa, kernel.traits),
            loading: Default::default(),
            own_pairs: kernel.own_registers() | isa.vcc().into(),
            waits: HashMap::default(),
        }
    }

    pub fn write(&mut self, stream: &mut Stream, code: &Code<'_>, prior: Prior<'_>) -> Result<()> {
        if let Prior::Kernel(loading) = prior {
            stream.extend(self.padder.leave_kernel());
            self.wait(stream, loading.waits_for(code.touched));
        }
        let (mut anchor, mut labels, mut branches, mut arms) = (0, Vec::new(), Vec::new(), code.is_call);
        for item in &code.items {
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
                    self.finish_loads(stream);
                    // A call's first branch leads past all of it.
                    let pad = if code.is_call && branches.is_empty() { Padder::pad_exit } else { Padder::pad };
                    stream.extend(pad(&mut self.padder, &known.facts));
                    branches.push((stream.words.len(), label));
                    stream.push(known.inst());
                }
                Item::Bind(label) => {
                    self.finish_loads(stream);
                    stream.extend(self.padder.label());
                    stream.avoid_faulty_offset(|_, from| branches.contains(&(from, label)));
                    labels.push((label, stream.words.len()));
                }
                Item::Stack { .. } => unreachable!("preserving the code has placed its stack"),
            }
        }
        self.finish_loads(stream);
        stream.extend(self.padder.return_to_kernel(arms));
        stream.has_new_label |= !labels.is_empty();
        branches.into_iter().try_for_each(|(from, label)| {
            let bound = labels.iter().find(|bound| bound.0 == label);
            let unbound = || Error::Invalid("the inserted code branches to a label that it never binds".into());
            aim(&mut stream.words, from, bound.ok_or_else(unbound)?.1)
        })
    }

    /// The padding before the jump around an island.
    pub fn before_island(&mut self) -> Vec<Inst> {
        self.padder.before_lone_jump()
    }

    fn wait(&mut self, stream: &mut Stream, waits: Waits) {
        if waits.is_empty() {
            return;
        }
        for wait in self.waits.entry(waits).or_insert_with(|| self.isa.wait(waits).iter().map(Facts::new).collect()) {
            stream.extend(self.padder.pad(wait));
            stream.push(wait.inst());
        }
        self.loading.0.complete(waits);
        self.loading.1 = self.loading.0.registers();
    }

    fn issue(&mut self, stream: &mut Stream, known: &Known) {
        let used = known.effect.reads | known.effect.writes;
        if known.inst().flow() == Flow::IndirectCall {
            self.finish_loads(stream);
        } else if known.inst().op() == Op::SBarrier {
            self.wait(stream, waits_for_all(known.inst()));
        } else if self.loading.1.intersects(&used) {
            self.wait(stream, self.loading.0.waits_for(used));
        }
        stream.extend(self.padder.pad(&known.facts));
        stream.push(known.inst());
        if known.effect.concerns_loads {
            self.loading.0.issue(&known.effect);
            self.loading.1 = self.loading.0.registers();
        }
    }

    /// Waits for every load of the inserted code.
    fn finish_loads(&mut self, stream: &mut Stream) {
        if !self.loading.1.is_empty() {
            self.wait(stream, self.loading.0.waits_for(self.loading.1));
        }
    }
}
