//! Unwinds physical frames, which are the frames of real calls as opposed to inlined ones.
//!
//! clang emits no usable call frame information for AMD GPUs, so a data-flow analysis of each function's code tells
//! where the return address and the caller's registers are saved.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use wavetap_isa::{Isa, Reg};

use crate::Result;

use crate::source::Program;
use crate::source::flow::{
    self, FrameAnalysis, Half, RETURN_ADDRESS, RegisterState, STACK_POINTER, ScalarLocation, StackAddress,
    VectorLocation, Word,
};
use crate::target::{Address, Lane, Register, Space, State, Storage, Wave};

/// A function's data-flow analysis, and its facts at the frame's instruction. After a call to an unmapped address there
/// is no function, and so there are only the facts.
type Analysis = (Option<Rc<FrameAnalysis>>, Rc<RegisterState>);

/// The frame of a kernel or of a real call, with what is needed to find its registers and its caller.
pub(crate) struct PhysicalFrame {
    /// The address at which the frame resumes.
    pub(crate) pc: u64,
    /// The address by which the frame's line and variables are looked up. In a caller, that of the call instruction.
    pub(crate) lookup_pc: u64,
    pub(crate) is_kernel: bool,
    wave: Wave,
    isa: Option<Isa>,
    callee: Option<Rc<Self>>,
    /// Computed on first use, because a kernel that is not in a call needs it only to read its variables.
    analysis: OnceCell<Option<Analysis>>,
    /// The stack pointer on entry to the function.
    entry_stack_pointer: Option<u32>,
    /// EXEC on entry to the function: the lanes that made the call.
    entry_exec: Option<u64>,
    /// A cache of [`Self::entry_value`], by register and lane.
    saved_registers: RefCell<HashMap<(Reg, u32), Option<Storage>>>,
}

impl PhysicalFrame {
    pub(super) fn innermost(program: &Program, state: &dyn State, wave: &Wave, lookup_pc: u64) -> Self {
        Self::new(program, state, wave, (wave.pc, lookup_pc), None)
    }

    fn new(program: &Program, state: &dyn State, wave: &Wave, at: (u64, u64), callee: Option<Rc<Self>>) -> Self {
        let (pc, lookup_pc) = at;
        let function = program.image_at(lookup_pc).and_then(|image| image.function_at(lookup_pc));
        let mut this = Self {
            pc,
            lookup_pc,
            is_kernel: function.is_some_and(|function| function.is_kernel),
            wave: wave.clone(),
            isa: wave.isa().ok(),
            callee,
            analysis: OnceCell::new(),
            entry_stack_pointer: None,
            entry_exec: None,
            saved_registers: RefCell::default(),
        };
        if function.is_none() && this.callee.is_none() && state.read(Address::global(pc), None, &mut [0]).is_err() {
            // The PC is unmapped, so no instruction has run since the call, and the registers are as on entry.
            this.analysis.get_or_init(|| Some((None, Rc::new(RegisterState::at_entry()))));
        } else if !this.is_kernel || this.callee.is_some() {
            this.analyse(program);
        }
        if !this.is_kernel {
            this.entry_stack_pointer = this.find_entry_stack_pointer(state);
            this.entry_exec = this.find_entry_exec(state);
        }
        this
    }

    fn analyse(&self, program: &Program) -> Option<&RegisterState> {
        self.analysis.get_or_init(|| {
            let flow = flow_at(program, self.lookup_pc, self.isa?)?;
            let facts =
                if self.callee.is_some() { flow.state_in_call(self.lookup_pc) } else { flow.state_at(self.lookup_pc) };
            Some((Some(flow), facts?))
        });
        self.facts()
    }

    pub(crate) fn flow(&self) -> Option<&FrameAnalysis> {
        self.analysis.get()?.as_ref()?.0.as_deref()
    }

    fn facts(&self) -> Option<&RegisterState> {
        Some(&self.analysis.get()?.as_ref()?.1)
    }

    /// Unwinds to the caller. Returns `None` for the kernel's frame. The error says why the caller cannot be found.
    pub(super) fn caller(self: &Rc<Self>, program: &Program, state: &dyn State) -> Result<Option<Self>, String> {
        if self.is_kernel {
            return Ok(None);
        }
        if self.facts().is_none() {
            return Err(format!("{:#x} is not reachable code of any known function", self.pc));
        }
        let half = |reg| match self.entry_value(state, reg, 0) {
            Some(storage) => storage.word(state).map(u64::from).map_err(|error| error.to_string()),
            None => Err("frame did not save the PC".into()),
        };
        let pc = RETURN_ADDRESS
            .iter()
            .zip([0, 32])
            .try_fold(0, |pc, (reg, shift)| half(reg).map(|bits| pc | bits << shift))?;
        let lookup_pc = self.isa.and_then(|isa| flow_at(program, pc.wrapping_sub(1), isa)?.call_before(pc));
        let lookup_pc =
            lookup_pc.ok_or_else(|| format!("the return address {pc:#x} follows no call (corrupt stack?)"))?;
        Ok(Some(Self::new(program, state, &self.wave, (pc, lookup_pc), Some(Rc::clone(self)))))
    }

    pub(crate) fn is_innermost(&self) -> bool {
        self.callee.is_none()
    }

    /// Where this frame's value of a register is stored. `lane` matters only for a vector register. Returns `None` if a
    /// callee has overwritten the register without saving it.
    pub(crate) fn register(&self, state: &dyn State, reg: Reg, lane: u32) -> Option<Storage> {
        let lane = if reg.is_vector() { lane } else { 0 };
        if let Some(callee) = &self.callee {
            // Check the call as well as the callee's facts: the callee may have been reached through a tail call from a
            // function that has changed the register.
            self.flow().filter(|flow| flow.call_preserves(self.lookup_pc, reg))?;
            return callee.entry_value(state, reg, lane);
        }
        let (register, word) = match reg {
            Reg::Sgpr(number) => (Register::Scalar(number), 0),
            Reg::Vgpr(number) => (Register::Vector(number), lane),
            Reg::Agpr(number) => (Register::Accumulator(number), lane),
            Reg::ExecLo | Reg::ExecHi => (Register::Exec, u32::from(reg == Reg::ExecHi)),
            Reg::VccLo | Reg::VccHi => (Register::Vcc, u32::from(reg == Reg::VccHi)),
            Reg::M0 => (Register::named("m0"), 0),
            _ => return None,
        };
        Some(Storage::Register(self.wave.id, register, 4 * word as usize))
    }

    /// Whether a vector register has not been written since the function's entry, and did not pass an argument either.
    pub(crate) fn is_unwritten(&self, program: &Program, reg: Reg) -> bool {
        // The first VGPRs are inputs: the work-item's coordinates in a kernel, and the arguments in a function.
        let coordinates = if self.isa.is_some_and(|isa| isa.chip().has_packed_workitem_ids()) { 1 } else { 3 };
        let inputs = if self.is_kernel { coordinates } else { 32 };
        let word = self.analyse(program).filter(|_| reg.is_vector()).map(|facts| facts.in_active_lanes(reg));
        match word {
            Some(Word::Initial(Reg::Vgpr(number))) => number >= inputs,
            other => matches!(other, Some(Word::Initial(Reg::Agpr(_)))),
        }
    }

    /// Where the value that a register had on entry to this function is stored now.
    pub(crate) fn entry_value(&self, state: &dyn State, reg: Reg, lane: u32) -> Option<Storage> {
        if let Some(known) = self.saved_registers.borrow().get(&(reg, lane)) {
            return known.clone();
        }
        let (facts, computed) = (self.facts()?, |word: u32| Storage::Computed(word.to_le_bytes().into()));
        let storage = match reg {
            STACK_POINTER => self.entry_stack_pointer.map(computed),
            Reg::ExecLo => self.entry_exec.map(|lanes| computed(lanes as u32)),
            Reg::ExecHi => self.entry_exec.map(|lanes| computed((lanes >> 32) as u32)),
            _ if reg.is_vector() => {
                let holders = |has_entered| facts.locations_of_initial(reg, lane, has_entered);
                let mut holders = holders(self.entry_exec? >> lane & 1 == 1);
                holders.find_map(|holder| self.lane_of(state, holder, lane))
            }
            _ => facts
                .known_scalars()
                .filter(|kept| kept.0 == Word::Initial(reg))
                .find_map(|kept| self.storage_of(state, kept.1)),
        };
        self.saved_registers.borrow_mut().insert((reg, lane), storage.clone());
        storage
    }

    fn storage_of(&self, state: &dyn State, keeper: ScalarLocation) -> Option<Storage> {
        match keeper {
            ScalarLocation::Register(reg) => self.register(state, reg, 0),
            ScalarLocation::Lane(holder, lane) => self.lane_of(state, holder, lane),
            ScalarLocation::ActiveLanes(holder) => self.lane_of(state, holder, self.entry_exec?.trailing_zeros()),
        }
    }

    fn lane_of(&self, state: &dyn State, holder: VectorLocation, lane: u32) -> Option<Storage> {
        (lane < self.wave.size.lanes()).then_some(())?;
        match holder {
            VectorLocation::Register(reg) => self.register(state, reg, lane),
            VectorLocation::Stack(address) => {
                let address = Address { space: Space::Private, offset: self.private_offset(address)? };
                Some(Storage::Memory(address, Some(Lane { wave: self.wave.id, index: lane })))
            }
        }
    }

    /// Converts a stack address to an offset in each lane's private memory.
    fn private_offset(&self, address: StackAddress) -> Option<u64> {
        Some(u64::from(address.resolve(self.entry_stack_pointer?)? / flow::stack_scale(self.isa?)))
    }

    /// Recovers the stack pointer on entry, from any saved value that is a known offset from it.
    fn find_entry_stack_pointer(&self, state: &dyn State) -> Option<u32> {
        self.facts()?.known_scalars().find_map(|kept| match kept {
            (Word::Stack(StackAddress { alignment: 1, offset }), keeper) => {
                Some(self.storage_of(state, keeper)?.word(state).ok()?.wrapping_sub(offset.cast_unsigned()))
            }
            _ => None,
        })
    }

    /// Recovers EXEC on entry. A function must be able to reactivate every lane that called it, so the union of the
    /// masks that it has derived from EXEC is exactly those lanes.
    fn find_entry_exec(&self, state: &dyn State) -> Option<u64> {
        let facts = self.facts()?;
        let read = |keeper| self.storage_of(state, keeper)?.word(state).ok();
        let lanes = |half: Half| {
            let holding =
                |word| facts.known_scalars().filter(move |kept| kept.0 == word).filter_map(|kept| read(kept.1));
            holding(Word::Initial(half.exec())).next().or_else(|| holding(Word::Mask(half)).reduce(|all, it| all | it))
        };
        flow::halves(self.isa?)
            .iter()
            .try_fold(0, |all, &half| Some(all | u64::from(lanes(half)?) << (32 * half as u32)))
    }

    /// Whether a lane was active when the function was called.
    pub(crate) fn has_entered(&self, lane: u32) -> bool {
        self.is_kernel || self.entry_exec.is_some_and(|lanes| lanes >> lane & 1 == 1)
    }

    /// The lanes that execute the frame's source line. This differs from EXEC while the code has changed EXEC to save a
    /// register for all lanes.
    pub(crate) fn active_lanes(&self, program: &Program, state: &dyn State) -> Option<u64> {
        if let Some(callee) = &self.callee {
            return callee.entry_exec;
        }
        let is_exec_overridden = |facts: &&RegisterState| {
            matches!(
                facts.scalar(Reg::ExecLo),
                Word::Constant(u32::MAX) | Word::InvertedEntryMask(_) | Word::InvertedMask(_)
            )
        };
        let Some(saved) = self.analyse(program).filter(is_exec_overridden).and_then(|facts| facts.saved_exec) else {
            return Some(self.wave.exec);
        };
        wavetap_isa::Regs::new(saved, self.isa?.exec().count).iter().zip([0, 32]).try_fold(0, |all, (reg, shift)| {
            Some(all | u64::from(self.register(state, reg, 0)?.word(state).ok()?) << shift)
        })
    }

    /// The private address that `reg` holds in the function's body, if it points into the stack frame. It is known even
    /// in the prologue and the epilogue, where the register itself has the caller's value.
    pub(crate) fn frame_address(&self, reg: Reg) -> Option<u64> {
        if self.is_kernel {
            return (reg == flow::FRAME_POINTER).then_some(0);
        }
        let (flow, facts) = self.analysis.get()?.as_ref()?;
        match (reg, facts.scalar(reg)) {
            (flow::FRAME_POINTER, _) => self.private_offset(flow.as_ref()?.frame?),
            (_, Word::Stack(address)) => self.private_offset(address),
            _ => None,
        }
    }
}

fn flow_at(program: &Program, pc: u64, isa: Isa) -> Option<Rc<FrameAnalysis>> {
    let image = program.image_at(pc)?;
    image.flow(image.function_at(pc)?, isa)
}
