//! Branches, calls, barriers, traps and the end of a wave.

use wavetap_isa::Op::*;
use wavetap_isa::{Flow, Property, Role};

use crate::fault::FaultKind;
use crate::ir::{Exit, Op, Type, Value};
use crate::lift::{Lifted, Lifter};
use crate::state::{Call, Slot, Status};

/// Calls are remembered for reports only, so endless recursion need not be followed to its end.
const MAX_CALLS: usize = 1024;
/// `llvm.debugtrap`, which the trap handler ignores if no debugger is attached.
const DEBUG_TRAP: u8 = 3;
/// The number by which gfx12 names its workgroup's barrier.
const WORKGROUP_BARRIER: u16 = 0xffff;

pub(super) fn lift(lifter: &Lifter) -> Option<Lifted> {
    let op = lifter.inst.op();
    let lowest_bit = || lifter.immediate(Role::Imm) & 1 != 0;
    match op {
        // Every load has arrived when it is issued, there is no instruction cache, and nothing sets the flags that a
        // debugger could have the wave branch on.
        _ if op.is(Property::Hint) || op.is(Property::Wait) || op.is(Property::DebuggerBranch) || op == SIcacheInv => {}
        SBranch => lifter.end(Exit::Jump(target(lifter)), None),
        SCbranchScc0 => branch(lifter, !lifter.scc()),
        SCbranchScc1 => branch(lifter, lifter.scc()),
        SCbranchVccz => branch(lifter, lifter.mask(Slot::VCC).equals(0)),
        SCbranchVccnz => branch(lifter, lifter.mask(Slot::VCC).differs(0)),
        SCbranchExecz => branch(lifter, lifter.mask(Slot::EXEC).equals(0)),
        SCbranchExecnz => branch(lifter, lifter.mask(Slot::EXEC).differs(0)),
        SGetpcB64 => lifter.put_scalar(Role::Dst, lifter.ir.constant(Type::B64, lifter.next_pc())),
        SSetpcB64 => jump(lifter),
        SSwappcB64 | SCallB64 => call(lifter),
        SSleep | SSleepVar => lifter.polls.set(true),
        SBarrier => {
            lifter.ir.effect(Op::Arrive, &[]);
            stop(lifter, Status::AtBarrier);
        }
        SBarrierSignal | SBarrierSignalIsfirst | SBarrierWait | SGetBarrierState => return Some(split_barrier(lifter)),
        SSethalt if lowest_bit() => stop(lifter, Status::Halted),
        SSetkill if lowest_bit() => stop(lifter, Status::Ended),
        SSethalt | SSetkill => {}
        STrap => trap(lifter, lifter.immediate(Role::Imm) as u8),
        SCodeEnd => return Some(Err(FaultKind::Illegal("the padding after the end of the code"))),
        _ if lifter.inst.flow() == Flow::End => stop(lifter, Status::Ended),
        _ => return None,
    }
    Some(Ok(()))
}

pub(super) fn stop(lifter: &Lifter, status: Status) {
    lifter.end(Exit::Stop { status, next: lifter.next_pc() }, None);
}

fn trap(lifter: &Lifter, number: u8) {
    lifter.ir.routine(&[], move |wave, _, _| {
        if number == DEBUG_TRAP && !wave.debug.attached { Ok(0) } else { Err(FaultKind::Trap(number)) }
    });
    // A breakpoint covers only the first dword of its instruction, so what follows need not be code.
    lifter.end(Exit::Indirect, Some(lifter.ir.constant(Type::B64, lifter.next_pc())));
}

fn target(lifter: &Lifter) -> u64 {
    lifter.checked(lifter.inst.branch_target(lifter.pc()).ok_or(FaultKind::Illegal("a branch with no target")), 0)
}

fn branch<'b>(lifter: &Lifter<'b>, is_taken: Value<'b>) {
    lifter.end(Exit::Branch { taken: target(lifter), not_taken: lifter.next_pc() }, Some(is_taken));
}

fn jump(lifter: &Lifter) {
    let target = lifter.scalar(Role::Src0).resized(Type::B64);
    lifter.ir.routine(&[target], |wave, _, [target, _]| {
        wave.calls.pop_if(|call| call.returns_to == target);
        Ok(0)
    });
    lifter.end(Exit::Indirect, Some(target));
}

fn call(lifter: &Lifter) {
    let call = Call { pc: lifter.pc(), returns_to: lifter.next_pc() };
    lifter.ir.routine(&[], move |wave, _, _| {
        if wave.calls.len() < MAX_CALLS {
            wave.calls.push(call);
        }
        Ok(0)
    });
    lifter.put_scalar(Role::Dst, lifter.ir.constant(Type::B64, call.returns_to));
    match lifter.inst.flow() {
        Flow::Call => lifter.end(Exit::Jump(target(lifter)), None),
        _ => lifter.end(Exit::Indirect, Some(lifter.scalar(Role::Src0).resized(Type::B64))),
    }
}

/// gfx12 arrives at a barrier with one instruction, and waits for it with another.
fn split_barrier(lifter: &Lifter) -> Lifted {
    let role = if lifter.has_operand(Role::Imm) { Role::Imm } else { Role::Src0 };
    if lifter.immediate(role) as u16 != WORKGROUP_BARRIER {
        return Err(FaultKind::Unsupported("a barrier other than the workgroup's"));
    }
    let state = || {
        lifter
            .ir
            .routine(&[], |_, context, _| Ok((context.barrier.arrived << 16 | context.barrier.members << 4 | 1).into()))
    };
    match lifter.inst.op() {
        SBarrierWait => stop(lifter, Status::AtBarrier),
        SGetBarrierState => lifter.put_scalar(Role::Dst, state()),
        op => {
            if op == SBarrierSignalIsfirst {
                lifter.put_scc((state() >> 16).equals(0));
            }
            lifter.ir.effect(Op::Arrive, &[]);
        }
    }
    Ok(())
}
