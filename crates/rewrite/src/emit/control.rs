//! Copies the kernel's own instructions, and adjusts those that depend on their address.
//!
//! The result of `s_getpc_b64` is corrected to the address that the original instruction would give. Whatever the
//! kernel computes from it is then right without being analysed: addresses of data, function pointers, and comparisons
//! of those. An original address is translated to that of the copy only when control is transferred to it.

use wavetap_analysis::convention::STACK_POINTER;
use wavetap_analysis::{CallSite, Edge};
use wavetap_isa::hazard::{vccz_update, waits_for_all};
use wavetap_isa::{Flow, Generation, Inst, Op, Operand, Reg, Regs, Role};
use wavetap_object::Provenance;

use super::assembler::{BranchTarget, branch};
use super::padding::Preceding;
use super::{CurrentBlock, Emitter};
use crate::code::{Code, Fixup, PLACEHOLDER};
use crate::error::{Error, Result};
use crate::registers::nth;
use crate::site::{Site, When};

/// The trap that compilers use where control must not arrive.
const ABORT: u32 = 2;

impl Emitter<'_> {
    /// Appends the site's own instruction.
    pub(super) fn emit_instruction(&mut self, site: &Site<'_>, current: &CurrentBlock<'_>) -> Result<()> {
        let (isa, inst) = (self.kernel.isa(), site.inst);
        let taken = current.block.taken.filter(|_| site.index() + 1 == current.block.instructions.end);
        self.update_vccz(site);
        if matches!(inst.op(), Op::SBarrier | Op::SSetpcB64) && taken.is_none() {
            // The kernel has waited for its own operations, but inserted code leaves its stores in flight.
            self.assembler.set_origin(Provenance::Inserted(site.instruction().address));
            self.assembler.extend(&isa.wait(waits_for_all(&inst)));
        }
        self.assembler.set_origin(Provenance::Copied(site.instruction().address));
        match (inst.flow(), taken) {
            (Flow::Jump | Flow::Branch, Some(edge)) => self.assembler.jump(&inst, current.target(edge)),
            (Flow::IndirectJump, Some(edge)) => self.assembler.jump(&branch(isa, Op::SBranch)?, current.target(edge)),
            (Flow::Call | Flow::IndirectCall | Flow::IndirectJump, _) => match site.function().call_at(site.index()) {
                Some(call) => self.emit_call(site, call)?,
                None => self.assembler.push(&inst),
            },
            _ if inst.op() == Op::SGetpcB64 => self.emit_getpc(site)?,
            // The message only frees registers early, and inserted code may still need them.
            _ if releases_vgprs(&inst) => self.assembler.push(&self.nop),
            _ if site.function().is_kernel() && self.kernel.frame.moves_stack(&inst) => {
                let start = isa.build(Op::SMovB32).operand(Role::Src0, Operand::Literal(PLACEHOLDER));
                self.assembler.push(&start.operand(Role::Dst, STACK_POINTER).finish()?);
                self.stack_starts.push(self.assembler.words.len() - 1);
            }
            _ => self.assembler.push(&inst),
        }
        Ok(())
    }

    /// LLVM trusts VCCZ on gfx9 only in the block that wrote VCC, and a new label may have split that block.
    fn update_vccz(&mut self, site: &Site<'_>) {
        if !self.assembler.has_new_label {
            return;
        }
        if matches!(site.inst.op(), Op::SCbranchVccz | Op::SCbranchVccnz) {
            self.assembler.set_origin(Provenance::Inserted(site.instruction().address));
            self.assembler.extend(vccz_update(self.kernel.isa()).as_slice());
        } else if !Regs::VCC.iter().all(|half| site.function().writes(site.index()).contains(half)) {
            return;
        }
        self.assembler.has_new_label = false;
    }

    /// Emits a trap for the edges that leave a function. Compilers produce those only on paths that are never taken.
    pub(super) fn emit_unreachable(&mut self) -> Result<()> {
        let isa = self.kernel.isa();
        self.assembler.push(&isa.build(Op::STrap).operand(Role::Imm, Operand::Imm(ABORT)).finish()?);
        self.assembler.push(&branch(isa, Op::SEndpgm)?);
        Ok(())
    }

    /// Emits `s_getpc_b64`, and two additions that turn its result into the address in the original code.
    fn emit_getpc(&mut self, site: &Site<'_>) -> Result<()> {
        let (pair, address) = (register_pair(&site.inst, Role::Dst)?, site.instruction().end());
        let correct = |code: &mut Code<'_>| {
            code.push(site.inst)?;
            code.op_with_fixup(Op::SAddU32, nth(pair, 0), Fixup::Low(address))?;
            code.op_with_fixup(Op::SAddcU32, nth(pair, 1), Fixup::High(address))
        };
        self.assembler.set_origin(Provenance::Inserted(site.instruction().address));
        let mut code = site.code(When::Before);
        if site.live(When::After).active.contains(Reg::Scc) {
            code.keeping_scc(correct)?;
            return self.padder.write(&mut self.assembler, &code, Preceding::Kernel(&site.pending_loads(When::Before)));
        }
        // The additions write only the registers that `s_getpc_b64` writes, and the kernel has waited for those.
        correct(&mut code)?;
        self.padder.write(&mut self.assembler, &code, Preceding::Nothing)
    }

    /// Emits a call or a tail call that leads to the copy of its callee.
    fn emit_call(&mut self, site: &Site<'_>, call: &CallSite) -> Result<()> {
        let (isa, inst) = (self.kernel.isa(), site.inst);
        if let Some(callee) = call.callee {
            let direct = match call.is_tail {
                true => branch(isa, Op::SBranch)?,
                false => {
                    let call = isa.build(Op::SCallB64).operand(Role::Dst, register_pair(&inst, Role::Dst)?);
                    call.operand(Role::Imm, Operand::Imm(0)).finish()?
                }
            };
            self.assembler.jump(&direct, BranchTarget(self.copies[&callee]));
            return Ok(());
        }
        // The callee is known only at run time, so the pointer is compared with each function that it may point to, and
        // moved by the distance to that function's copy. A pointer into another object stays as it is. The result
        // needs no new registers: a call is about to overwrite its destination, and a jump is its source's last use.
        let pointer = register_pair(&inst, Role::Src0)?;
        let target = if call.is_tail { pointer } else { register_pair(&inst, Role::Dst)? };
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
            code.op_with_fixup(Op::SCselectB32, new, Fixup::CopyOf(self.copies[callee]))?;
        }
        code.op(Op::SSubU32, new, &[new.into(), old.into()])?;
        code.add_to_pair(target, target, new.into())?;
        self.insert(site, When::Before, vec![code])?;
        self.assembler.set_origin(Provenance::Copied(site.instruction().address));
        self.assembler.push(&inst.rebuild().operand(Role::Src0, target).finish()?);
        Ok(())
    }
}

impl CurrentBlock<'_> {
    pub(super) fn target(&self, edge: Edge) -> BranchTarget {
        BranchTarget(match edge {
            Edge::Block(index) => self.first_target + index,
            Edge::Outside(_) => self.first_target + self.block_count,
        })
    }
}

fn register_pair(inst: &Inst, role: Role) -> Result<Regs> {
    let regs = inst.operand(role).and_then(Operand::regs).filter(|regs| regs.count == 2);
    regs.ok_or_else(|| Error::Unsupported(format!("`{inst}` does not lead to code of this object")))
}

fn releases_vgprs(inst: &Inst) -> bool {
    const MSG_DEALLOC_VGPRS: Operand = Operand::Imm(3);
    inst.op() == Op::SSendmsg
        && inst.isa().chip().generation() >= Generation::Gfx11
        && inst.operand(Role::Imm) == Some(MSG_DEALLOC_VGPRS)
}
