//! Lays out the host code of a region: the counters at the start of each block, the loops around its parts, and the
//! jumps between blocks. What seldom runs is put after all of that.

use std::mem::offset_of;
use std::sync::Arc;

use foldhash::HashMap;
use iced_x86::Code::{Add_rm32_r32, Add_rm64_r64, Mov_rm8_r8, Mov_rm16_r16, Mov_rm32_r32};
use iced_x86::Register::{AL, AX, EAX, ECX, EDX, ESI, R12D, RAX, RCX, RDI, RDX, RSI, XMM0};

use super::assembler::Operand::{Byte, Dword, Lock, Qword, SignedDword};
use super::assembler::{Assembler, Label, Memory, emit};
use super::runtime::{FRAME, FUEL, Fallback, Frame, HostVector, LANE, WAVE, take_over};
use super::select::{self, ScatterLoop, Target, Write, home_of};
use super::{Assumption, HostCode, Link, Source, allocate, vector_width};
use crate::backend::interpreter::Prepared;
use crate::ir::{Exit, Op, Storage};
use crate::passes::{Part, PartKind};
use crate::state::{Slot, Tier, Wave};

/// Code that is put at the end.
enum Stub {
    /// Leaves host code, with the wave at this address.
    Leave(u64),
    /// Goes to a block of another region, given the address of its entry, or else leaves.
    Through(u64, usize),
    /// Goes to one of these, for a partial and for a full EXEC.
    ByExec([Label; 2]),
    /// Has the interpreter take over a part, and then goes on at the label, or else leaves.
    Fallback { part: *const Fallback, failed: Assumption, is_loop: bool, resume: Option<Label> },
}

struct Layout<L> {
    assembler: Assembler,
    tier: Tier,
    lanes: usize,
    link: L,
    starts: Vec<Label>,
    stubs: Vec<(Label, Stub)>,
    /// The stubs that are shared, by address and by whether EXEC is full. `None` is for leaving.
    edges: HashMap<(u64, Option<bool>), Label>,
    take_over: Label,
    #[expect(clippy::vec_box, reason = "the code holds their addresses")]
    fallbacks: Vec<Box<Fallback>>,
}

/// Compiles blocks that belong together. `link` tells how to reach the block at an address, for each kind of EXEC.
pub(in crate::backend) fn compile<'a>(
    tier: Tier,
    sources: Vec<Source>,
    link: impl Fn(u64, bool) -> Link<'a>,
) -> Option<HostCode> {
    let (first, mut assembler) = (sources.first()?, Assembler::new());
    let (lanes, stagger) = (first.parts.first()?.code.lanes, first.key.pc as usize / 4);
    let (starts, take_over) = (sources.iter().map(|_| assembler.label()).collect(), assembler.label());
    let (stubs, edges, fallbacks) = Default::default();
    let mut layout = Layout { assembler, tier, lanes, link, starts, stubs, edges, take_over, fallbacks };
    let mut blocks = Vec::new();
    for (position, source) in sources.into_iter().enumerate() {
        let start = layout.assembler.position();
        layout.block(position, source)?;
        blocks.push(start..layout.assembler.position());
    }
    while let Some((label, stub)) = layout.stubs.pop() {
        layout.assembler.bind(label);
        layout.stub(stub);
    }
    layout.call_to_interpreter();
    let (pages, start) = layout.assembler.finish(stagger).ok()?;
    let blocks = blocks.into_iter().map(|block| start + block.start..start + block.end).collect();
    Some(HostCode { pages, blocks, fallbacks: layout.fallbacks })
}

fn frame(offset: usize) -> Memory {
    Memory::at(FRAME, offset)
}

impl<'a, L: Fn(u64, bool) -> Link<'a>> Layout<L> {
    fn block(&mut self, position: usize, mut source: Source) -> Option<()> {
        self.assembler.bind(self.starts[position]);
        self.count(&source);
        let addresses: Arc<[u64]> = std::mem::take(&mut source.addresses).into();
        for Part { kind, code } in std::mem::take(&mut source.parts) {
            let block = (source.key, source.is_full);
            let fallback = Box::new(Fallback { code: Prepared::new(code), block, addresses: addresses.clone() });
            let is_needed = match kind {
                PartKind::Interpreted => {
                    self.interpret(&raw const *fallback, None, false);
                    true
                }
                _ => self.part(position, &source, kind, &fallback)?,
            };
            self.fallbacks.extend(is_needed.then_some(fallback));
        }
        Some(())
    }

    /// Leaves if the block may not run now, and otherwise counts it.
    fn count(&mut self, source: &Source) {
        let leave = self.leave_at(source.key.pc);
        let assembler = &mut self.assembler;
        emit!(assembler, Test_rm64_r64, FUEL, FUEL);
        emit!(assembler, Jle_rel32_64, leave);
        let mut nodes = source.parts.iter().flat_map(|part| &part.code.nodes);
        if nodes.any(|node| node.op.access().is_some_and(|access| access.may_reach_memory())) {
            // A buffer may have been unmapped.
            emit!(assembler, Mov_r64_rm64, RAX, frame(offset_of!(Frame, memory_version)));
            emit!(assembler, Mov_r64_rm64, RAX, Memory::at(RAX, 0));
            emit!(assembler, Cmp_r64_rm64, RAX, frame(offset_of!(Frame, expected_version)));
            emit!(assembler, Jne_rel32_64, leave);
        }
        emit!(assembler, Sub_rm64_imm32, FUEL, SignedDword(source.cost as i32));
        if source.polls {
            emit!(assembler, Inc_rm64, frame(offset_of!(Frame, polls)));
        }
        if !source.is_full {
            match self.lanes {
                64 => emit!(assembler, Popcnt_r64_rm64, RAX, exec()),
                _ => emit!(assembler, Popcnt_r32_rm32, EAX, exec()),
            }
            emit!(assembler, Sub_rm64_imm32, RAX, SignedDword(self.lanes as i32));
            emit!(assembler, Imul_r64_rm64_imm32, RAX, RAX, SignedDword(source.addresses.len() as i32));
            emit!(assembler, Sub_rm64_r64, frame(offset_of!(Frame, idle_lanes)), RAX);
        }
    }

    /// Says whether the part has a guard.
    fn part(&mut self, position: usize, source: &Source, kind: PartKind, fallback: &Fallback) -> Option<bool> {
        let (code, is_loop) = (&fallback.code.code, kind == PartKind::Lanes);
        let [failures @ .., top, next, end] = [(); 6].map(|()| self.assembler.label());
        let successors = match code.exit() {
            Some(Exit::Jump(target)) => [Some(self.edge(source, target)), None],
            Some(Exit::Branch { taken, not_taken }) => [not_taken, taken].map(|target| Some(self.edge(source, target))),
            _ => [None; 2],
        };
        let target = Target {
            tier: self.tier,
            is_loop,
            failures,
            successors,
            following: self.starts.get(position + 1).copied(),
        };
        let selected = select::select(code, source, &target, &mut self.assembler);
        let (assembler, width) = (&mut self.assembler, vector_width(self.tier));
        if is_loop {
            emit!(assembler, Xor_r32_rm32, R12D, R12D);
            for node in &code.nodes {
                if let Op::Put { storage: ballot @ Storage::ScalarTemporary(_), .. } = node.op {
                    emit!(assembler, Mov_rm64_r64, home_of(ballot, self.lanes), LANE);
                }
            }
            assembler.bind(top);
            if !source.is_full {
                emit!(assembler, VEX_Shrx_r64_rm64_r64, RAX, exec(), LANE);
                emit!(assembler, Test_rm32_imm32, EAX, Dword((1 << width) - 1));
                emit!(assembler, Je_rel32_64, next);
            }
        }
        allocate::emit(&selected.machine, assembler, self.tier == Tier::Avx512)?;
        selected.scatter_loop.into_iter().for_each(|scatter| scatter_loop(assembler, scatter, next));
        if is_loop {
            assembler.bind(next);
            emit!(assembler, Add_rm32_imm32, R12D, Dword(width as u32));
            emit!(assembler, Cmp_rm32_imm32, R12D, Dword(self.lanes as u32));
            emit!(assembler, Jb_rel32_64, top);
        }
        assembler.bind(end);
        let resume = code.exit().is_none().then_some(end);
        for failed in Assumption::ALL.into_iter().filter(|&it| selected.guards[it as usize]) {
            self.stubs.push((failures[failed as usize], Stub::Fallback { part: fallback, failed, is_loop, resume }));
        }
        Some(selected.guards.contains(&true))
    }

    /// Where to jump for the block at `pc`.
    fn edge(&mut self, source: &Source, pc: u64) -> Label {
        if !source.changes_exec {
            return self.entry_of(pc, source.is_full);
        }
        let versions = [false, true].map(|is_full| self.entry_of(pc, is_full));
        self.new_stub(Stub::ByExec(versions))
    }

    fn entry_of(&mut self, pc: u64, is_full: bool) -> Label {
        match (self.link)(pc, is_full) {
            Link::Inside(position) => self.starts[position],
            Link::Through(entry) => {
                self.shared_stub((pc, Some(is_full)), Stub::Through(pc, entry.as_ptr().expose_provenance()))
            }
            Link::Unknown => self.leave_at(pc),
        }
    }

    fn leave_at(&mut self, pc: u64) -> Label {
        self.shared_stub((pc, None), Stub::Leave(pc))
    }

    fn shared_stub(&mut self, key: (u64, Option<bool>), stub: Stub) -> Label {
        let label = self.edges.get(&key).copied().unwrap_or_else(|| self.new_stub(stub));
        *self.edges.entry(key).or_insert(label)
    }

    fn new_stub(&mut self, stub: Stub) -> Label {
        let label = self.assembler.label();
        self.stubs.push((label, stub));
        label
    }

    fn stub(&mut self, stub: Stub) {
        match stub {
            Stub::Leave(pc) => {
                emit!(self.assembler, Mov_r64_imm64, RAX, Qword(pc));
                emit!(self.assembler, Mov_rm64_r64, Memory::at(WAVE, offset_of!(Wave, pc)), RAX);
                emit!(self.assembler, VEX_Vzeroupper);
                emit!(self.assembler, Retnq);
            }
            Stub::Through(pc, entry) => {
                let leave = self.leave_at(pc);
                emit!(self.assembler, Mov_r64_imm64, RAX, Qword(entry as u64));
                emit!(self.assembler, Mov_r64_rm64, RAX, Memory::at(RAX, 0));
                emit!(self.assembler, Test_rm64_r64, RAX, RAX);
                emit!(self.assembler, Je_rel32_64, leave);
                emit!(self.assembler, Jmp_rm64, RAX);
            }
            Stub::ByExec([partial, full]) => {
                match self.lanes {
                    64 => emit!(self.assembler, Cmp_rm64_imm32, exec(), SignedDword(-1)),
                    _ => emit!(self.assembler, Cmp_rm32_imm32, exec(), Dword(u32::MAX)),
                }
                emit!(self.assembler, Je_rel32_64, full);
                emit!(self.assembler, Jmp_rel32_64, partial);
            }
            Stub::Fallback { part, failed, is_loop, resume } => {
                self.interpret(part, Some(failed), is_loop);
                match resume {
                    Some(label) => emit!(self.assembler, Jmp_rel32_64, label),
                    None => emit!(self.assembler, Retnq),
                }
            }
        }
    }

    /// Interprets a part from the current lane on if in a loop, and otherwise whole.
    fn interpret(&mut self, part: *const Fallback, failed: Option<Assumption>, is_in_loop: bool) {
        if !is_in_loop {
            emit!(self.assembler, Xor_r32_rm32, R12D, R12D);
        }
        emit!(self.assembler, Mov_r64_imm64, RSI, Qword(part.expose_provenance() as u64));
        emit!(self.assembler, Mov_r32_imm32, ECX, Dword(failed.map_or(u32::MAX, |it| it as u32)));
        emit!(self.assembler, Call_rel32_64, self.take_over);
    }

    /// The subroutine behind [`Self::interpret`]. Having been called, it finds the stack aligned for a call of its own.
    fn call_to_interpreter(&mut self) {
        let (fault, assembler) = (self.assembler.label(), &mut self.assembler);
        assembler.bind(self.take_over);
        emit!(assembler, VEX_Vzeroupper);
        emit!(assembler, Mov_r64_rm64, RDI, FRAME);
        emit!(assembler, Mov_r64_rm64, RDX, LANE);
        emit!(assembler, Mov_r64_imm64, RAX, Qword((take_over as *const ()).expose_provenance() as u64));
        emit!(assembler, Call_rm64, RAX);
        emit!(assembler, Test_rm8_r8, AL, AL);
        emit!(assembler, Jne_rel32_64, fault);
        emit!(assembler, Retnq);
        // After a fault it drops its own return address, and so returns from host code altogether.
        assembler.bind(fault);
        emit!(assembler, Pop_r64, RAX);
        emit!(assembler, Retnq);
    }
}

fn exec() -> Memory {
    home_of(Storage::Scalar(Slot::EXEC), 0)
}

/// Writes the lanes that have been staged, one by one and lowest first. No virtual register is live any more.
fn scatter_loop(assembler: &mut Assembler, ScatterLoop { size, write }: ScatterLoop, done: Label) {
    let (top, of_lane) = (assembler.label(), |offset: usize| frame(offset).indexed(RCX, 4));
    emit!(assembler, Mov_r64_rm64, RDI, frame(offset_of!(Frame, staged_pointer)));
    emit!(assembler, Mov_r32_rm32, ESI, frame(offset_of!(Frame, staged_mask)));
    emit!(assembler, Test_rm32_r32, ESI, ESI);
    emit!(assembler, Je_rel32_64, done);
    assembler.bind(top);
    emit!(assembler, Tzcnt_r32_rm32, ECX, ESI);
    emit!(assembler, Mov_r32_rm32, EDX, of_lane(offset_of!(Frame, staged_offsets)));
    let (destination, own) = (Memory::at(RDI, 0).indexed(RDX, 1), |dword: usize| {
        of_lane(offset_of!(Frame, staged_dwords) + dword * size_of::<HostVector>())
    });
    match write {
        // Any aligned store can be an atomic one, of which another thread must not see a part.
        Write::Store { dword_stride: 4 } if size == 8 || size == 16 => {
            emit!(assembler, VEX_Vmovd_xmm_rm32, XMM0, own(0));
            for dword in 1..size / 4 {
                emit!(assembler, VEX_Vpinsrd_xmm_xmm_rm32_imm8, XMM0, XMM0, own(dword), Byte(dword as u8));
            }
            match size {
                8 => emit!(assembler, VEX_Vmovq_xmmm64_xmm, destination, XMM0),
                _ => emit!(assembler, VEX_Vmovdqu_xmmm128_xmm, destination, XMM0),
            }
        }
        Write::Store { dword_stride } => {
            let (store, value) = [(Mov_rm8_r8, AL), (Mov_rm16_r16, AX), (Mov_rm32_r32, EAX)][size.min(4) / 2];
            for dword in 0..size.div_ceil(4) {
                emit!(assembler, Mov_r32_rm32, EAX, own(dword));
                assembler.emit(store, &[destination.plus((dword * dword_stride) as i32).into(), value.into()], None);
            }
        }
        Write::Add { is_locked } => {
            emit!(assembler, Mov_r32_rm32, EAX, own(0));
            if size == 8 {
                emit!(assembler, Mov_r32_rm32, ECX, own(1));
                emit!(assembler, Shl_rm64_imm8, RCX, Byte(32));
                emit!(assembler, Or_r64_rm64, RAX, RCX);
            }
            let (add, term) = if size == 8 { (Add_rm64_r64, RAX) } else { (Add_rm32_r32, EAX) };
            assembler.emit(add, &[destination.into(), term.into(), Lock][..2 + usize::from(is_locked)], None);
        }
    }
    emit!(assembler, VEX_Blsr_r32_rm32, ESI, ESI);
    emit!(assembler, Jne_rel32_64, top);
}
