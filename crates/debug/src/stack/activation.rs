//! One real call that has not returned, and where its registers are now.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use wavetap_isa::{Isa, Reg};

use crate::Result;
use crate::error::refusal;
use crate::source::Program;
use crate::source::flow::{
    self, FrameAnalysis, Half, RETURN_ADDRESS, RegisterState, STACK_POINTER, ScalarLocation, StackAddress,
    VectorLocation, Word,
};
use crate::target::{Address, Lane, Register, Space, State, Wave, WaveId};

/// Where some bytes are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// From this byte of the register on.
    Register(WaveId, Register, usize),
    Memory(Address, Option<Lane>),
    /// Nowhere, but they are known.
    Computed(Vec<u8>),
}

impl Storage {
    pub(crate) fn read(&self, state: &dyn State, bytes: &mut [u8]) -> Result<()> {
        let (all, start) = match self {
            Self::Memory(address, lane) => return state.read(*address, *lane, bytes),
            Self::Register(wave, register, start) => (&state.register(*wave, register)?, *start),
            Self::Computed(all) => (all, 0),
        };
        bytes.copy_from_slice(all.get(start..start + bytes.len()).ok_or_else(too_short)?);
        Ok(())
    }

    pub(crate) fn write(&self, state: &dyn State, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Memory(address, lane) => state.write(*address, *lane, bytes),
            Self::Register(wave, register, start) => {
                let mut all = state.register(*wave, register)?;
                all.get_mut(*start..start + bytes.len()).ok_or_else(too_short)?.copy_from_slice(bytes);
                state.set_register(*wave, register, &all)
            }
            Self::Computed(_) => Err(refusal!("Left operand of assignment is not an lvalue.")),
        }
    }

    /// What lies this many bytes further on.
    pub(crate) fn plus(&self, bytes: usize) -> Self {
        match self {
            Self::Register(wave, register, start) => Self::Register(*wave, register.clone(), start + bytes),
            Self::Memory(address, lane) => Self::Memory(address.plus(bytes as u64), *lane),
            Self::Computed(all) => Self::Computed(all.get(bytes..).unwrap_or_default().to_vec()),
        }
    }

    pub(crate) fn word(&self, state: &dyn State) -> Result<u32> {
        let mut bytes = [0; 4];
        self.read(state, &mut bytes).map(|()| u32::from_le_bytes(bytes))
    }
}

fn too_short() -> crate::Error {
    refusal!("The value is larger than the place that holds it.")
}

/// A function's analysis, and what holds at one instruction. A call that has led nowhere has only the latter.
type Analysis = (Option<Rc<FrameAnalysis>>, Rc<RegisterState>);

pub(crate) struct Activation {
    /// Where it goes on.
    pub(crate) pc: u64,
    /// The instruction that it is at: in a caller, the call.
    pub(crate) site: u64,
    pub(crate) is_kernel: bool,
    wave: Wave,
    isa: Option<Isa>,
    callee: Option<Rc<Self>>,
    /// Made on first use, since a kernel that has made no call needs it only for its variables.
    analysis: OnceCell<Option<Analysis>>,
    /// The stack pointer at the call.
    stack: Option<u32>,
    /// The lanes that made the call.
    entered: Option<u64>,
    /// Where the caller's registers have been found.
    found: RefCell<HashMap<(Reg, u32), Option<Storage>>>,
}

impl Activation {
    pub(super) fn innermost(program: &Program, state: &dyn State, wave: &Wave, site: u64) -> Self {
        Self::new(program, state, wave, (wave.pc, site), None)
    }

    fn new(program: &Program, state: &dyn State, wave: &Wave, at: (u64, u64), callee: Option<Rc<Self>>) -> Self {
        let (pc, site) = at;
        let function = program.image_at(site).and_then(|image| image.function_at(site));
        let mut this = Self {
            pc,
            site,
            is_kernel: function.is_some_and(|function| function.is_kernel),
            wave: wave.clone(),
            isa: wave.isa().ok(),
            callee,
            analysis: OnceCell::new(),
            stack: None,
            entered: None,
            found: RefCell::default(),
        };
        if function.is_none() && this.callee.is_none() && state.read(Address::global(pc), None, &mut [0]).is_err() {
            // Nothing can have run here, so the registers are still as the call has left them.
            this.analysis.get_or_init(|| Some((None, Rc::new(RegisterState::at_entry()))));
        } else if !this.is_kernel || this.callee.is_some() {
            this.analyse(program);
        }
        if !this.is_kernel {
            this.stack = this.find_stack(state);
            this.entered = this.find_entered(state);
        }
        this
    }

    fn analyse(&self, program: &Program) -> Option<&RegisterState> {
        self.analysis.get_or_init(|| {
            let flow = flow_at(program, self.site, self.isa?)?;
            let facts = if self.callee.is_some() { flow.state_in_call(self.site) } else { flow.state_at(self.site) };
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

    /// `None` for the kernel. The error says why the caller is not known.
    pub(super) fn caller(self: &Rc<Self>, program: &Program, state: &dyn State) -> Result<Option<Self>, String> {
        if self.is_kernel {
            return Ok(None);
        }
        if self.facts().is_none() {
            return Err(format!("no known function leads to {:#x}", self.pc));
        }
        let half = |reg| match self.initial(state, reg, 0) {
            Some(storage) => storage.word(state).map(u64::from).map_err(|error| error.to_string()),
            None => Err("frame did not save the PC".into()),
        };
        let pc = half(RETURN_ADDRESS[0])? | half(RETURN_ADDRESS[1])? << 32;
        let site = self.isa.and_then(|isa| flow_at(program, pc.wrapping_sub(1), isa)?.call_before(pc));
        let site = site.ok_or_else(|| format!("the return address {pc:#x} follows no call (corrupt stack?)"))?;
        Ok(Some(Self::new(program, state, &self.wave, (pc, site), Some(Rc::clone(self)))))
    }

    pub(crate) fn is_innermost(&self) -> bool {
        self.callee.is_none()
    }

    /// Where this frame's value of a register is, in one lane if it has lanes. `None` if a callee has not saved it.
    pub(crate) fn register(&self, state: &dyn State, reg: Reg, lane: u32) -> Option<Storage> {
        let lane = if reg.is_vector() { lane } else { 0 };
        if let Some(callee) = &self.callee {
            // The callee's own facts do not suffice, for it may have been reached through a tail call.
            self.flow().filter(|flow| flow.call_preserves(self.site, reg))?;
            return callee.initial(state, reg, lane);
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

    /// Whether a vector register holds what was there before the function, and was no argument.
    pub(crate) fn is_unwritten(&self, program: &Program, reg: Reg) -> bool {
        // A kernel gets the work-item's coordinates.
        let coordinates = if self.isa.is_some_and(|isa| isa.chip().has_packed_workitem_ids()) { 1 } else { 3 };
        let inputs = if self.is_kernel { coordinates } else { 32 };
        let word = self.analyse(program).filter(|_| reg.is_vector()).map(|facts| facts.in_active_lanes(reg));
        match word {
            Some(Word::Initial(Reg::Vgpr(number))) => number >= inputs,
            other => matches!(other, Some(Word::Initial(Reg::Agpr(_)))),
        }
    }

    /// Where the value is that a register had when this function was called.
    pub(crate) fn initial(&self, state: &dyn State, reg: Reg, lane: u32) -> Option<Storage> {
        if let Some(known) = self.found.borrow().get(&(reg, lane)) {
            return known.clone();
        }
        let (facts, computed) = (self.facts()?, |word: u32| Storage::Computed(word.to_le_bytes().into()));
        let storage = match reg {
            STACK_POINTER => self.stack.map(computed),
            Reg::ExecLo => self.entered.map(|lanes| computed(lanes as u32)),
            Reg::ExecHi => self.entered.map(|lanes| computed((lanes >> 32) as u32)),
            _ if reg.is_vector() => {
                let holders = |has_entered| facts.locations_of_initial(reg, lane, has_entered);
                let mut holders = holders(self.entered? >> lane & 1 == 1);
                holders.find_map(|holder| self.lane_of(state, holder, lane))
            }
            _ => facts
                .known_scalars()
                .filter(|kept| kept.0 == Word::Initial(reg))
                .find_map(|kept| self.keeper(state, kept.1)),
        };
        self.found.borrow_mut().insert((reg, lane), storage.clone());
        storage
    }

    fn keeper(&self, state: &dyn State, keeper: ScalarLocation) -> Option<Storage> {
        match keeper {
            ScalarLocation::Register(reg) => self.register(state, reg, 0),
            ScalarLocation::Lane(holder, lane) => self.lane_of(state, holder, lane),
            ScalarLocation::ActiveLanes(holder) => self.lane_of(state, holder, self.entered?.trailing_zeros()),
        }
    }

    fn lane_of(&self, state: &dyn State, holder: VectorLocation, lane: u32) -> Option<Storage> {
        (lane < self.wave.size.lanes()).then_some(())?;
        match holder {
            VectorLocation::Register(reg) => self.register(state, reg, lane),
            VectorLocation::Stack(address) => {
                let address = Address { space: Space::Private, offset: self.private(address)? };
                Some(Storage::Memory(address, Some(Lane { wave: self.wave.id, index: lane })))
            }
        }
    }

    /// An address of the frame as each lane sees it.
    fn private(&self, address: StackAddress) -> Option<u64> {
        Some(u64::from(address.resolve(self.stack?)? / flow::stack_scale(self.isa?)))
    }

    fn find_stack(&self, state: &dyn State) -> Option<u32> {
        self.facts()?.known_scalars().find_map(|kept| match kept {
            (Word::Stack(StackAddress { alignment: 1, offset }), keeper) => {
                Some(self.keeper(state, keeper)?.word(state).ok()?.wrapping_sub(offset.cast_unsigned()))
            }
            _ => None,
        })
    }

    /// A function must be able to switch on again every lane that called it. So each such lane is in one of the
    /// masks that it has made from EXEC, and no other lane is.
    fn find_entered(&self, state: &dyn State) -> Option<u64> {
        let facts = self.facts()?;
        let read = |keeper| self.keeper(state, keeper)?.word(state).ok();
        let lanes = |half: Half| {
            let holding =
                |word| facts.known_scalars().filter(move |kept| kept.0 == word).filter_map(|kept| read(kept.1));
            holding(Word::Initial(half.exec())).next().or_else(|| holding(Word::Mask(half)).reduce(|all, it| all | it))
        };
        flow::halves(self.isa?)
            .iter()
            .try_fold(0, |all, &half| Some(all | u64::from(lanes(half)?) << (32 * half as u32)))
    }

    /// Whether a lane has taken part in the call.
    pub(crate) fn has_entered(&self, lane: u32) -> bool {
        self.is_kernel || self.entered.is_some_and(|lanes| lanes >> lane & 1 == 1)
    }

    /// The lanes that run the frame's source line. EXEC differs from this while a register is saved for all lanes.
    pub(crate) fn active_lanes(&self, program: &Program, state: &dyn State) -> Option<u64> {
        if let Some(callee) = &self.callee {
            return callee.entered;
        }
        let is_borrowed = |facts: &&RegisterState| {
            matches!(
                facts.scalar(Reg::ExecLo),
                Word::Constant(u32::MAX) | Word::InvertedEntryMask(_) | Word::InvertedMask(_)
            )
        };
        let Some(saved) = self.analyse(program).filter(is_borrowed).and_then(|facts| facts.saved_exec) else {
            return Some(self.wave.exec);
        };
        wavetap_isa::Regs::new(saved, self.isa?.exec().count).iter().zip([0, 32]).try_fold(0, |all, (reg, shift)| {
            Some(all | u64::from(self.register(state, reg, 0)?.word(state).ok()?) << shift)
        })
    }

    /// The private address that a register holds in the function's body, if it is one that points into the frame.
    /// That is known even in the prologue and the epilogue, where the register itself is still or again the caller's.
    pub(crate) fn frame_address(&self, reg: Reg) -> Option<u64> {
        if self.is_kernel {
            return (reg == flow::FRAME_POINTER).then_some(0);
        }
        let (flow, facts) = self.analysis.get()?.as_ref()?;
        match (reg, facts.scalar(reg)) {
            (flow::FRAME_POINTER, _) => self.private(flow.as_ref()?.frame?),
            (_, Word::Stack(address)) => self.private(address),
            _ => None,
        }
    }
}

fn flow_at(program: &Program, pc: u64, isa: Isa) -> Option<Rc<FrameAnalysis>> {
    let image = program.image_at(pc)?;
    image.flow(image.function_at(pc)?, isa)
}
