//! Blocks: runs of instructions during which MODE and the flow of control stay as they are.
//!
//! So does EXEC, for the sake of counting lanes, except in a block with host code, which can count them itself.

use wavetap_isa::{Class, Flow, Inst, Isa, Reg, WaveSize};

use super::{HostVectors, Lowered, Lowering, Step};
use crate::fault::FaultKind;
use crate::memory::Window;
use crate::native::Compiler;
use crate::wave::{Constants, Mode, Slot, Wave};
use crate::{access, scalar, vector};

const MAX_INSTRUCTIONS: usize = 256;
/// No instruction is longer.
const LONGEST: usize = 20;

/// The state of a wave that lowering takes for granted. The same code gets a block for each flavor.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Flavor(u64);

impl Flavor {
    #[inline(always)]
    pub(crate) fn of(wave: &Wave) -> Self {
        let indexing = if wave.mode.has(Mode::GPR_INDEXING) { wave.scalars[Slot::M0] & 0xf0ff } else { 0 };
        let layout = wave.grant.first_agpr << 2 | wave.halves as u32;
        Self(u64::from(wave.mode.0) | u64::from(indexing) << 32 | u64::from(layout) << 48)
    }

    fn indexing(self) -> u16 {
        (self.0 >> 32) as u16
    }
}

/// An instruction of a block.
pub(crate) struct Member {
    pub(crate) pc: u64,
    pub(crate) inst: Inst,
    /// Its steps, among those of the block. Hints have none, nor do instructions that share theirs.
    pub(crate) steps: std::ops::Range<usize>,
    /// Strict mode fills this in.
    pub(crate) facts: std::sync::OnceLock<Box<wavetap_isa::hazard::Facts>>,
}

pub(crate) struct Block {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) steps: Box<[Step]>,
    pub(crate) members: Box<[Member]>,
    /// How many of them run under the EXEC that it starts with. The lanes of the rest go to [`Slot::LANE_COUNT`].
    pub(crate) head: u32,
    /// Whether it sleeps, uses atomics or bypasses the caches, as waves do while they wait for one another.
    pub(crate) polls: bool,
    /// It has run often enough to be given host code, so nobody counts its runs any more.
    pub(crate) hot: bool,
    bytes: Box<[u8]>,
}

impl Block {
    fn new(Lowering { pc: end, steps, polls, .. }: Lowering, members: Vec<Member>, head: usize) -> Self {
        let bytes = members.iter().flat_map(|member| member.inst.bytes()).collect();
        let (start, head) = (members[0].pc, head as u32);
        Self { start, end, steps: steps.into(), members: members.into(), head, polls, hot: false, bytes }
    }

    /// The address of the instruction that a step belongs to.
    #[cold]
    pub(crate) fn pc_of_step(&self, step: &Step) -> u64 {
        let owns = |member: &&Member| self.steps[member.steps.clone()].iter().any(|own| std::ptr::eq(own, step));
        self.members.iter().find(owns).map_or(self.start, |member| member.pc)
    }

    /// Whether memory still holds the code that the block was made from.
    pub(super) fn matches(&self, memory: Window) -> bool {
        let mut buffer = [0; 64];
        self.bytes.chunks(64).zip((self.start..).step_by(64)).all(|(expected, address)| {
            let found = &mut buffer[..expected.len()];
            memory.read_into(address, found).is_some() && found == expected
        })
    }
}

/// Makes blocks for one GPU.
#[derive(Clone, Copy)]
pub(crate) struct Translator {
    pub(crate) wave32: Isa,
    pub(crate) wave64: Isa,
    pub(crate) vectors: Option<HostVectors>,
    pub(crate) ecc: bool,
    /// Whether each instruction must keep its own steps, for strict mode to look between them.
    pub(crate) strict: bool,
    /// Whether each block is one instruction, for a debugger to look between them.
    pub(crate) single: bool,
}

impl Translator {
    pub(crate) fn decode(&self, memory: Window, pc: u64, size: WaveSize) -> Result<Inst, FaultKind> {
        let mut buffer = [0; LONGEST];
        let bytes = &mut buffer[..memory.remaining(pc).min(LONGEST as u64) as usize];
        if bytes.len() < 4 || !pc.is_multiple_of(4) || memory.read_into(pc, bytes).is_none() {
            return Err(FaultKind::Fetch);
        }
        let isa = if size == WaveSize::Wave32 { self.wave32 } else { self.wave64 };
        isa.decode(bytes).map_err(|_| FaultKind::Undecodable { word: bytemuck::pod_read_unaligned(&bytes[..4]) })
    }

    /// Makes the block that `wave` is about to run. It ends before an instruction that cannot be lowered.
    pub(super) fn translate(&self, memory: Window, wave: &Wave, constants: &mut Constants) -> Lowered<Block> {
        let mut code = self.begin(memory, wave, constants)?;
        let members = self.lower_all(memory, &mut code, None)?;
        let head = members.len();
        Ok(Block::new(code, members, head))
    }

    /// The same with host code in it, if the host can have that.
    pub(super) fn compile(&self, memory: Window, wave: &Wave, constants: &mut Constants) -> Option<Block> {
        let mut compiler = Compiler::new(self.vectors).filter(|_| self.may_merge(wave.mode))?;
        let mut code = self.begin(memory, wave, constants).ok()?;
        let mut members = self.lower_all(memory, &mut code, Some(&mut compiler)).ok()?;
        let head = members.len();
        while let Some(sequel) =
            self.sequel(memory, wave, &code).filter(|it| members.len() + it.len() <= MAX_INSTRUCTIONS)
        {
            compiler.count_lanes(&mut code, sequel.len());
            code.advance(sequel[0].inst);
            let more = self.lower_all(memory, &mut code, Some(&mut compiler)).ok();
            members.extend(more.filter(|more| more.len() == sequel.len())?);
        }
        compiler.finish(&mut code)?;
        Some(Block::new(code, members, head))
    }

    /// The instructions of the block that follows `code`, if nothing but a write to EXEC has ended that.
    fn sequel(&self, memory: Window, wave: &Wave, code: &Lowering) -> Option<Vec<Member>> {
        if code.ends_block || code.inst.flow() != Flow::Next || code.mode.has(Mode::GPR_INDEXING) {
            return None;
        }
        let constants = &mut Constants::default();
        let mut trial = Lowering { pc: code.pc, ..self.begin(memory, wave, constants).ok()? };
        trial.advance(self.decode(memory, code.pc, code.size()).ok()?);
        self.lower_all(memory, &mut trial, None).ok()
    }

    /// Whether several instructions may share a step.
    fn may_merge(&self, mode: Mode) -> bool {
        !self.strict && !self.single && !mode.has(Mode::VSKIP)
    }

    fn begin<'a>(&self, memory: Window, wave: &Wave, constants: &'a mut Constants) -> Lowered<Lowering<'a>> {
        Ok(Lowering {
            pc: wave.pc,
            mode: wave.mode,
            vectors: self.vectors,
            ecc: self.ecc,
            strict: self.strict,
            single: self.single,
            first_agpr: wave.grant.first_agpr,
            indexing: Flavor::of(wave).indexing(),
            ..Lowering::new(self.decode(memory, wave.pc, wave.size())?, constants)
        })
    }

    fn lower_all(&self, memory: Window, code: &mut Lowering, mut host: Option<&mut Compiler>) -> Lowered<Vec<Member>> {
        let (mut members, mut loads) = (Vec::new(), access::LdsRun::default());
        loop {
            loads.prepare(code);
            let compiled = host.as_mut().is_some_and(|compiler| compiler.take(code));
            let (inst, first_step) = (code.inst, code.steps.len());
            if !compiled && let Err(error) = lower(code) {
                if members.is_empty() {
                    return Err(error);
                }
                code.steps.truncate(first_step);
                break;
            }
            if self.may_merge(code.mode) {
                loads.take(code, first_step)?;
            }
            members.push(Member { pc: code.pc, inst, steps: first_step..code.steps.len(), facts: Default::default() });
            code.pc = code.next_pc();
            if code.ends_block || self.single || changes_course(&inst, code.mode) || members.len() == MAX_INSTRUCTIONS {
                break;
            }
            let Ok(next) = self.decode(memory, code.pc, code.size()) else { break };
            code.advance(next);
        }
        loads.finish(code);
        Ok(members)
    }
}

pub(crate) fn can_lower(inst: &Inst) -> bool {
    lower(&mut Lowering::new(*inst, &mut Constants::default())).is_ok()
}

fn lower(code: &mut Lowering) -> Lowered {
    if code.single && !code.mode.has(Mode::VSKIP) {
        access::lower_footprint(code)?;
        (code.next_row, code.next_slot) = (0, 0);
    }
    if code.strict {
        access::lower_lds_use(code)?;
        (code.next_row, code.next_slot) = (0, 0);
    }
    match code.inst.class() {
        Class::ScalarAlu | Class::Branch | Class::Control => scalar::lower(code),
        Class::ScalarMemory => access::lower_scalar(code),
        _ if code.mode.has(Mode::VSKIP) => Ok(()),
        Class::VectorAlu | Class::Matrix => vector::lower(code),
        Class::VectorMemory | Class::Lds => access::lower_vector(code),
        _ => Err(FaultKind::Unsupported("an instruction of graphics shaders")),
    }
}

fn changes_course(inst: &Inst, mode: Mode) -> bool {
    let writes = inst.writes();
    inst.flow() != Flow::Next
        || writes.contains(Reg::ExecLo)
        || writes.contains(Reg::ExecHi)
        || writes.contains(Reg::M0) && mode.has(Mode::GPR_INDEXING)
}
