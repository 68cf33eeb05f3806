//! Says why a wave has stopped with a signal.
//!
//! Through amd-dbgapi a GPU reports only the signal, and neither the address nor the lane. So the fault is
//! reconstructed here from the wave's code and registers, and then explained as `launch` and `run` would explain it.

use std::cell::RefCell;
use std::collections::HashMap;

use wavetap_emu::{ABORT_TRAP, FaultKind};
use wavetap_findings::BufferMap;
use wavetap_isa::{AddressBase, AddressForm, Direction, Inst, Reg, Role, Space as AccessSpace};
use wavetap_object::text::counted;
use wavetap_runtime::explain::Explainer;
use wavetap_runtime::modules::Modules;

use super::Session;
use crate::target::{Address, Lane, Register, Signal, Space, Stop, Wave};

/// A fault, as far as the state of its wave shows it.
struct Reconstructed {
    kind: FaultKind,
    /// The lanes whose accesses fail, if it is a fault of single lanes.
    lanes: Vec<u32>,
}

impl Session {
    /// The lane at fault, if one is known, and sentences for the user. `cause` and `lane` are what the target knows.
    pub(super) fn explain(
        &mut self,
        wave: &Wave,
        signal: Signal,
        cause: Option<String>,
        lane: Option<u32>,
    ) -> (Option<u32>, Vec<String>) {
        let (kind, mut lanes) =
            self.reconstruct(wave, signal).map_or((None, Vec::new()), |it| (Some(it.kind), it.lanes));
        // A store to read-only memory cannot be found by reading, so the target may blame a lane that was not found.
        if lane.is_some() && lane != lanes.first().copied() {
            lanes = Vec::from_iter(lane);
        }
        // The cause of a fault needs neither the code nor the kernel, only its location would.
        let explainer =
            Explainer { modules: &Modules::default(), buffers: &BufferMap::default(), has_runtime: true, kernel: 0 };
        let cause = cause.or_else(|| Some(explainer.cause(&kind?).explanation()));

        let mut sentences = Vec::from_iter(cause.map(|cause| format!("Cause: {cause}")));
        match lanes[..] {
            [] => {}
            [lane] => sentences.push(format!("The fault is in lane {lane}.")),
            [lane, ref others @ ..] => {
                sentences.push(format!("The fault is in lane {lane}, and in {}.", counted(others.len(), "other lane")));
            }
        }
        let same = |stop: &&Stop| matches!(stop, Stop::Signal { signal: other, .. } if *other == signal);
        match self.run_state.pending_stops.values().filter(same).count() {
            0 => {}
            1 => sentences.push("1 other wave has stopped with this signal.".into()),
            count => sentences.push(format!("{count} other waves have stopped with this signal.")),
        }
        (lanes.first().copied(), sentences)
    }

    fn reconstruct(&mut self, wave: &Wave, signal: Signal) -> Option<Reconstructed> {
        let mut word = [0; 4];
        let has_code = self.state().read(Address::global(wave.pc), None, &mut word).is_ok();
        let kind = match signal {
            Signal::SEGV | Signal::BUS if has_code => return self.find_bad_access(wave),
            Signal::SEGV | Signal::BUS => FaultKind::Fetch,
            Signal::ABRT => FaultKind::Trap(ABORT_TRAP),
            Signal::ILL if self.instruction(wave.isa().ok()?, wave.pc).ok()?.is_none() => {
                FaultKind::Undecodable { word: u32::from_le_bytes(word) }
            }
            _ => return None,
        };
        Some(Reconstructed { kind, lanes: Vec::new() })
    }

    /// Finds nothing unless the PC is at an access to memory that the debugger cannot read either.
    fn find_bad_access(&mut self, wave: &Wave) -> Option<Reconstructed> {
        let instruction = self.instruction(wave.isa().ok()?, wave.pc).ok()??;
        let access = instruction.memory()?;
        let (space, addresses) = match access.space {
            AccessSpace::Flat => (Space::Generic, self.addresses(wave, &instruction)?),
            AccessSpace::Global | AccessSpace::Constant => (Space::Global, self.addresses(wave, &instruction)?),
            AccessSpace::Scratch | AccessSpace::Buffer => (Space::Private, self.private_addresses(wave, &instruction)?),
            _ => return None,
        };
        let address_of = |lane: u32| Address { space, offset: addresses[lane as usize] };
        let is_unreadable = |&index: &u32| {
            let lane = Some(Lane { wave: wave.id, index });
            self.state().read(address_of(index), lane, &mut vec![0; access.bytes.into()]).is_err()
        };
        // A scalar load is the whole wave's, and happens even if no lane is active.
        let is_scalar = access.space == AccessSpace::Constant;
        let candidates = if is_scalar { vec![0] } else { wave.active_lanes().collect() };
        let lanes: Vec<u32> = candidates.into_iter().filter(is_unreadable).collect();

        let Address { space, offset } = address_of(*lanes.first()?).specific();
        let (size, direction) = (access.bytes.into(), access.direction);
        let mut dispatch =
            || self.target().ok()?.dispatches().ok()?.into_iter().find(|it| Some(it.id) == wave.dispatch);
        let kind = match space {
            Space::Global | Space::Generic => FaultKind::Memory { address: offset, size, direction },
            Space::Local => {
                FaultKind::Lds { offset: offset as u32, size, limit: dispatch()?.lds_size as u32, direction }
            }
            Space::Private => {
                let limit = (dispatch()?.scratch_size as u32).next_multiple_of(wave.size.scratch_granule());
                FaultKind::Scratch { offset: i64::from(offset as i32), size, limit, direction }
            }
        };
        Some(Reconstructed { kind, lanes: if is_scalar { Vec::new() } else { lanes } })
    }

    /// The first lane that has just stored into a range, if the wave has stopped right after that instruction.
    pub(super) fn storer(&self, wave: &Wave, start: u64, size: u64) -> Option<u32> {
        let isa = wave.isa().ok()?;
        let instruction = self.instruction(isa, self.instruction_start(isa, wave.pc.checked_sub(1)?).ok()?).ok()??;
        let access = instruction.memory().filter(|access| access.direction != Direction::Load)?;
        let addresses = self
            .addresses(wave, &instruction)
            .filter(|_| matches!(access.space, AccessSpace::Flat | AccessSpace::Global))?;
        let hit = start.saturating_sub(u64::from(access.bytes).saturating_sub(1))..start.saturating_add(size);
        wave.active_lanes().find(|&lane| hit.contains(&addresses[lane as usize]))
    }

    /// Each lane's address.
    fn addresses(&self, wave: &Wave, instruction: &Inst) -> Option<Vec<u64>> {
        self.evaluate_address(wave, instruction.address(0)?)
    }

    /// The same in the lane's scratch. `None` for a buffer that is not the scratch.
    fn private_addresses(&self, wave: &Wave, instruction: &Inst) -> Option<Vec<u64>> {
        /// In the last word of a buffer's descriptor, the bit that gives each lane memory of its own.
        const ADD_TID: u32 = 1 << 23;
        let last_word = |role| match instruction.operand(role)?.regs()?.iter().last()? {
            Reg::Sgpr(number) => self.state().register(wave.id, &Register::Scalar(number)).ok()?.try_into().ok(),
            _ => None,
        };
        let (addresses, frame) = if instruction.memory()?.space == AccessSpace::Scratch {
            (self.addresses(wave, instruction)?, 0)
        } else {
            last_word(Role::Base).filter(|&word| u32::from_le_bytes(word) & ADD_TID != 0)?;
            // The scalar offset counts for the whole wave.
            let frame = last_word(Role::SOffset).map_or(0, u32::from_le_bytes) / wave.size.lanes();
            let mut in_frame = instruction.address(0)?;
            (in_frame.base, in_frame.scalar_offset) = (AddressBase::None, None);
            (self.evaluate_address(wave, in_frame)?, frame)
        };
        Some(addresses.into_iter().map(|address| (address as u32).wrapping_add(frame).into()).collect())
    }

    fn evaluate_address(&self, wave: &Wave, form: AddressForm) -> Option<Vec<u64>> {
        // Reading a register takes several calls of amd-dbgapi, so each is read once for all lanes.
        let contents = RefCell::new(HashMap::new());
        let read = |register, lane: u32| {
            let (name, word) = match register {
                Reg::Sgpr(number) => (Register::Scalar(number), 0),
                Reg::Vgpr(number) => (Register::Vector(number), lane as usize),
                _ => return None,
            };
            let mut contents = contents.borrow_mut();
            let bytes = contents.entry(register).or_insert_with(|| self.state().register(wave.id, &name).ok());
            bytes.as_ref()?.as_chunks().0.get(word).copied().map(u32::from_le_bytes)
        };
        (0..wave.size.lanes()).map(|lane| form.evaluate(lane, |register| read(register, lane))).collect()
    }
}
