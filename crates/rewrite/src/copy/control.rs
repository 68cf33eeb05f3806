//! Copies the instructions that depend on where they stand.
//!
//! `s_getpc_b64` gives the address that the original would have, so whatever the kernel derives from it is right with
//! no need to understand it: data, function pointers and comparisons among them. Only where control is passed does an
//! original address have to become that of the copy.

use wavetap_isa::hazard::{vccz_update, waits_for_all};
use wavetap_isa::{Flow, Generation, Inst, Op, Operand, Reg, Regs, Role};
use wavetap_object::Provenance;

use super::pace::Prior;
use super::stream::{Target, branch};
use super::{Copier, Place};
use crate::analysis::{CallSite, Edge};
use crate::code::{Code, Fixup, PLACEHOLDER};
use crate::kernel::STACK_POINTER;
use crate::registers::nth;
use crate::site::{Site, When};
use crate::{Error, Result};

/// The trap that compilers use where control must not arrive.
const ABORT: u32 = 2;

impl Copier<'_> {
    /// Appends the site's own instruction.
    pub(super) fn instruction(&mut self, site: &Site<'_>, place: &Place<'_>) -> Result<()> {
        let (isa, inst) = (self.kernel.isa(), site.inst);
        let taken = place.block.taken.filter(|_| site.index() + 1 == place.block.instructions.end);
        self.update_vccz(site);
        if matches!(inst.op(), Op::SBarrier | Op::SSetpcB64) && taken.is_none() {
            // The kernel has waited for its own operations, but inserted code leaves its stores in flight.
            self.stream.mark(Provenance::Inserted(site.instruction().address));
            self.stream.extend(&isa.wait(waits_for_all(&inst)));
        }
        self.stream.mark(Provenance::Copied(site.instruction().address));
        match (inst.flow(), taken) {
            (Flow::Jump | Flow::Branch, Some(edge)) => self.stream.jump(&inst, place.target(edge)),
            (Flow::IndirectJump, Some(edge)) => self.stream.jump(&branch(isa, Op::SBranch)?, place.target(edge)),
            (Flow::Call | Flow::IndirectCall | Flow::IndirectJump, _) => match site.function().call_at(site.index()) {
                Some(call) => self.call(site, call)?,
                None => self.stream.push(&inst),
            },
            _ if inst.op() == Op::SGetpcB64 => self.program_counter(site)?,
            // The message only frees registers early, and inserted code may still need them.
            _ if releases_vgprs(&inst) => self.stream.push(&self.nop),
            _ if site.function().is_kernel() && self.kernel.frame.moves_stack(&inst) => {
                let start = isa.build(Op::SMovB32).operand(Role::Src0, Operand::Literal(PLACEHOLDER));
                self.stream.push(&start.operand(Role::Dst, STACK_POINTER).finish()?);
                self.stack_starts.push(self.stream.words.len() - 1);
            }
            _ => self.stream.push(&inst),
        }
        Ok(())
    }

    /// LLVM trusts VCCZ on gfx9 only in the block that wrote VCC, and a new label may have split that block.
    fn update_vccz(&mut self, site: &Site<'_>) {
        if !self.stream.has_new_label {
            return;
        }
        if matches!(site.inst.op(), Op::SCbranchVccz | Op::SCbranchVccnz) {
            self.stream.mark(Provenance::Inserted(site.instruction().address));
            self.stream.extend(vccz_update(self.kernel.isa()).as_slice());
        } else if !Regs::VCC.iter().all(|half| site.function().writes(site.index()).contains(half)) {
            return;
        }
        self.stream.has_new_label = false;
    }

    /// Stands for the code that follows a function, where compilers let control go only if it cannot get there.
    pub(super) fn dead_end(&mut self) -> Result<()> {
        let isa = self.kernel.isa();
        self.stream.push(&isa.build(Op::STrap).operand(Role::Imm, Operand::Imm(ABORT)).finish()?);
        self.stream.push(&branch(isa, Op::SEndpgm)?);
        Ok(())
    }

    fn program_counter(&mut self, site: &Site<'_>) -> Result<()> {
        let (pair, address) = (registers(&site.inst, Role::Dst)?, site.instruction().end());
        let correct = |code: &mut Code<'_>| {
            code.push(site.inst)?;
            code.fixed(Op::SAddU32, nth(pair, 0), Fixup::Low(address))?;
            code.fixed(Op::SAddcU32, nth(pair, 1), Fixup::High(address))
        };
        self.stream.mark(Provenance::Inserted(site.instruction().address));
        let mut code = site.code(When::Before);
        if site.live(When::After).active.contains(Reg::Scc) {
            code.keeping_scc(correct)?;
            return self.pacer.write(&mut self.stream, &code, Prior::Kernel(&site.loading(When::Before)));
        }
        // This only writes the pair again, and the kernel has waited for whatever the first write needs.
        correct(&mut code)?;
        self.pacer.write(&mut self.stream, &code, Prior::Nothing)
    }

    fn call(&mut self, site: &Site<'_>, call: &CallSite) -> Result<()> {
        let (isa, inst) = (self.kernel.isa(), site.inst);
        if let Some(callee) = call.callee {
            let direct = match call.is_tail {
                true => branch(isa, Op::SBranch)?,
                false => {
                    let call = isa.build(Op::SCallB64).operand(Role::Dst, registers(&inst, Role::Dst)?);
                    call.operand(Role::Imm, Operand::Imm(0)).finish()?
                }
            };
            self.stream.jump(&direct, Target(self.copies[&callee]));
            return Ok(());
        }
        // A call is about to overwrite its destination, and a jump is the last use of its source.
        let pointer = registers(&inst, Role::Src0)?;
        let target = if call.is_tail { pointer } else { registers(&inst, Role::Dst)? };
        let mut code = site.code(When::Before);
        code.change(target);
        code.op(Op::SMovB64, target, &[pointer.into()])?;
        let pair = code.sgprs(2)?;
        let (old, new) = (nth(pair, 0), nth(pair, 1));
        code.image_address(pair, 0)?;
        code.op(Op::SSubU32, old, &[nth(target, 0).into(), old.into()])?;
        code.op(Op::SSubbU32, new, &[nth(target, 1).into(), new.into()])?;
        code.test(Op::SCmpEqU32, &[new.into(), Operand::Int(0)])?;
        code.op(Op::SCselectB32, old, &[old.into(), Operand::Int(-1)])?;
        code.mov(new, old)?;
        for callee in self.context.program.callees(call) {
            let address = self.context.program.function(*callee).address();
            code.test(Op::SCmpEqU32, &[old.into(), Operand::constant(address as u32)])?;
            code.fixed(Op::SCselectB32, new, Fixup::CopyOf(self.copies[callee]))?;
        }
        code.op(Op::SSubU32, new, &[new.into(), old.into()])?;
        code.add_to_pair(target, target, new.into())?;
        self.insert(site, When::Before, vec![code])?;
        self.stream.mark(Provenance::Copied(site.instruction().address));
        self.stream.push(&inst.rebuild().operand(Role::Src0, target).finish()?);
        Ok(())
    }
}

impl Place<'_> {
    pub(super) fn target(&self, edge: Edge) -> Target {
        Target(match edge {
            Edge::Block(index) => self.first_target + index,
            Edge::Outside(_) => self.first_target + self.block_count,
        })
    }
}

fn registers(inst: &Inst, role: Role) -> Result<Regs> {
    let regs = inst.operand(role).and_then(Operand::regs).filter(|regs| regs.count == 2);
    regs.ok_or_else(|| Error::Unsupported(format!("`{inst}` does not lead to code of this object")))
}

fn releases_vgprs(inst: &Inst) -> bool {
    const MSG_DEALLOC_VGPRS: Operand = Operand::Imm(3);
    inst.op() == Op::SSendmsg
        && inst.isa().chip().generation() >= Generation::Gfx11
        && inst.operand(Role::Imm) == Some(MSG_DEALLOC_VGPRS)
}
