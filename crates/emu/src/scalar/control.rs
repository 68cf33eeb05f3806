//! Branches, calls, barriers, traps and the end of a wave.

use wavetap_isa::{Flow, Inst, Op, Property, Role};

use crate::code::{Lowered, Lowering, Scalar, Step};
use crate::fault::FaultKind;
use crate::wave::{Call, Slot, Status, Wave};

/// Calls are remembered for reports only, so endless recursion need not be followed to its end.
const MAX_CALLS: usize = 1024;
/// `llvm.debugtrap`, which the trap handler ignores if no debugger is attached.
const DEBUG_TRAP: u8 = 3;
/// The number by which gfx12 names its workgroup's barrier.
const WORKGROUP_BARRIER: u16 = 0xffff;

/// Whether an instruction does nothing here. Every load has arrived when it is issued, there is no instruction cache,
/// and nothing sets the flags that a debugger could have the wave branch on.
pub(crate) fn is_hint(inst: &Inst) -> bool {
    let op = inst.op();
    op.is(Property::Hint) || op.is(Property::Wait) || op.is(Property::DebuggerBranch) || op == Op::SIcacheInv
}

pub(super) fn lower(code: &mut Lowering) -> Option<Lowered> {
    let op = code.inst.op();
    if is_hint(&code.inst) {
        return Some(Ok(()));
    }
    let immediate = code.immediate(Role::Imm);
    Some(match op {
        Op::SBranch => branch(code, |_| true),
        Op::SCbranchScc0 => branch(code, |wave| wave.scalars[Slot::SCC] == 0),
        Op::SCbranchScc1 => branch(code, |wave| wave.scalars[Slot::SCC] != 0),
        Op::SCbranchVccz => branch(code, |wave| wave.mask(Slot::VCC) == 0),
        Op::SCbranchVccnz => branch(code, |wave| wave.mask(Slot::VCC) != 0),
        Op::SCbranchExecz => branch(code, |wave| wave.exec() == 0),
        Op::SCbranchExecnz => branch(code, |wave| wave.exec() != 0),
        Op::SGetpcB64 => set_destination(code, code.next_pc()),
        Op::SSetpcB64 => jump(code),
        Op::SSwappcB64 | Op::SCallB64 => call(code),
        Op::SSleep | Op::SSleepVar => {
            code.polls = true;
            Ok(())
        }
        Op::SBarrier => {
            signal(code, false);
            set_status(code, Status::AtBarrier)
        }
        Op::SBarrierSignal | Op::SBarrierSignalIsfirst | Op::SBarrierWait | Op::SGetBarrierState => split_barrier(code),
        Op::SSethalt if immediate & 1 != 0 => set_status(code, Status::Halted),
        Op::SSetkill if immediate & 1 != 0 => set_status(code, Status::Ended),
        Op::SSethalt | Op::SSetkill => Ok(()),
        Op::STrap => trap(code, immediate as u8),
        Op::SCodeEnd => Err(FaultKind::Illegal("the padding after the end of the code")),
        _ if code.inst.flow() == Flow::End => set_status(code, Status::Ended),
        _ => return None,
    })
}

fn trap(code: &mut Lowering, number: u8) -> Lowered {
    code.push(Step::new(move |wave, _| {
        if number == DEBUG_TRAP && !wave.debug.attached { Ok(()) } else { Err(FaultKind::Trap(number).into()) }
    }));
    Ok(())
}

fn target(code: &Lowering) -> Lowered<u64> {
    code.inst.branch_target(code.pc).ok_or(FaultKind::Illegal("a branch with no target"))
}

/// A block sets the PC to its end before it runs, so only a branch that is taken has anything to do.
fn branch(code: &mut Lowering, taken: impl Fn(&Wave) -> bool + Send + Sync + 'static) -> Lowered {
    let target = target(code)?;
    code.push(Step::new(move |wave, _| {
        if taken(wave) {
            wave.pc = target;
        }
        Ok(())
    }));
    Ok(())
}

fn set_destination(code: &mut Lowering, value: u64) -> Lowered {
    let destination = code.scalar_destination(Role::Dst)?;
    code.push(Step::new(move |wave, _| {
        destination.write(wave, value);
        Ok(())
    }));
    Ok(())
}

fn jump(code: &mut Lowering) -> Lowered {
    let target = code.scalar(Role::Src0)?;
    code.push(Step::new(move |wave, _| {
        let target = target.read(wave);
        wave.calls.pop_if(|call| call.returns_to == target);
        wave.pc = target;
        Ok(())
    }));
    Ok(())
}

fn call(code: &mut Lowering) -> Lowered {
    let direct = code.inst.flow() == Flow::Call;
    let target = if direct { Scalar::constant(target(code)?) } else { code.scalar(Role::Src0)? };
    let (link, call) = (code.scalar_destination(Role::Dst)?, Call { pc: code.pc, returns_to: code.next_pc() });
    code.push(Step::new(move |wave, _| {
        wave.pc = target.read(wave);
        link.write(wave, call.returns_to);
        if wave.calls.len() < MAX_CALLS {
            wave.calls.push(call);
        }
        Ok(())
    }));
    Ok(())
}

pub(super) fn set_status(code: &mut Lowering, status: Status) -> Lowered {
    code.ends_block = true;
    code.push(Step::new(move |wave, _| {
        wave.status = status;
        Ok(())
    }));
    Ok(())
}

fn signal(code: &mut Lowering, tell_if_first: bool) {
    code.push(Step::new(move |wave, context| {
        if tell_if_first {
            wave.scalars[Slot::SCC] = u32::from(context.barrier.arrived == 0);
        }
        context.barrier.arrive();
        Ok(())
    }));
}

/// gfx12 arrives at a barrier with one instruction, and waits for it with another.
fn split_barrier(code: &mut Lowering) -> Lowered {
    let role = if code.inst.operand(Role::Imm).is_some() { Role::Imm } else { Role::Src0 };
    if code.immediate(role) as u16 != WORKGROUP_BARRIER {
        return Err(FaultKind::Unsupported("a barrier other than the workgroup's"));
    }
    match code.inst.op() {
        Op::SBarrierWait => return set_status(code, Status::AtBarrier),
        Op::SGetBarrierState => {
            let destination = code.scalar_destination(Role::Dst)?;
            code.push(Step::new(move |wave, context| {
                destination.write(wave, (context.barrier.arrived << 16 | context.barrier.members << 4 | 1).into());
                Ok(())
            }));
        }
        op => signal(code, op == Op::SBarrierSignalIsfirst),
    }
    Ok(())
}
