//! Says why a wave has stopped with a signal.
//!
//! Through amd-dbgapi a GPU reports only the signal, and neither the address nor the lane. So the fault is
//! reconstructed here from the wave's code and registers, and then explained as `launch` and `run` would explain it.

use wavetap_emu::FaultKind;
use wavetap_findings::BufferMap;
use wavetap_isa::{Direction, Inst, Modifier, Reg, Role, Space as Reach};
use wavetap_object::text::counted;
use wavetap_runtime::explain::Explainer;
use wavetap_runtime::modules::Modules;

use super::Session;
use crate::target::{Address, Lane, Register, Signal, Space, Stop, Wave};

/// The trap of `abort` and of a failed `assert`, which is the only one that gives `SIGABRT`.
const ABORT_TRAP: u8 = 2;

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
            Reach::Flat => (Space::Generic, self.addresses(wave, &instruction)?),
            Reach::Global => (Space::Global, self.addresses(wave, &instruction)?),
            Reach::Scratch | Reach::Buffer => (Space::Private, self.private_addresses(wave, &instruction)?),
            _ => return None,
        };
        let address_of = |lane: u32| Address { space, offset: addresses[lane as usize] };
        let is_unreadable = |&index: &u32| {
            let lane = Some(Lane { wave: wave.id, index });
            self.state().read(address_of(index), lane, &mut vec![0; access.bytes.into()]).is_err()
        };
        let lanes: Vec<u32> = wave.active_lanes().filter(is_unreadable).collect();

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
                let (offset, limit) = (i64::from(offset as i32), dispatch()?.scratch_size as u32);
                FaultKind::Scratch { offset, size, limit, direction }
            }
        };
        Some(Reconstructed { kind, lanes })
    }

    /// The first lane that has just stored into a range, if the wave has stopped right after that instruction.
    pub(super) fn storer(&self, wave: &Wave, start: u64, size: u64) -> Option<u32> {
        let isa = wave.isa().ok()?;
        let instruction = self.instruction(isa, self.instruction_start(isa, wave.pc.checked_sub(1)?).ok()?).ok()??;
        let access = instruction.memory().filter(|access| access.direction != Direction::Load)?;
        let addresses =
            self.addresses(wave, &instruction).filter(|_| matches!(access.space, Reach::Flat | Reach::Global))?;
        let hit = start.saturating_sub(u64::from(access.bytes).saturating_sub(1))..start.saturating_add(size);
        wave.active_lanes().find(|&lane| hit.contains(&addresses[lane as usize]))
    }

    /// Each lane's address: a scalar base, a vector register or pair, and a constant.
    fn addresses(&self, wave: &Wave, instruction: &Inst) -> Option<Vec<u64>> {
        self.sum_of(wave, instruction, &[Role::Base, Role::Addr])
    }

    /// The same in the lane's scratch. `None` for a buffer that is not the scratch.
    fn private_addresses(&self, wave: &Wave, instruction: &Inst) -> Option<Vec<u64>> {
        /// In the last word of a buffer's descriptor, the bit that gives each lane memory of its own.
        const ADD_TID: u32 = 1 << 23;
        let last_word = |role| match instruction.operand(role)?.regs()?.iter().last()? {
            Reg::Sgpr(number) => self.state().register(wave.id, &Register::Scalar(number)).ok()?.try_into().ok(),
            _ => None,
        };
        let (addresses, frame) = if instruction.memory()?.space == Reach::Scratch {
            (self.addresses(wave, instruction)?, 0)
        } else {
            last_word(Role::Base).filter(|&word| u32::from_le_bytes(word) & ADD_TID != 0)?;
            // The scalar offset counts for the whole wave.
            let frame = last_word(Role::SOffset).map_or(0, u32::from_le_bytes) / wave.size.lanes();
            (self.sum_of(wave, instruction, &[Role::Addr])?, frame)
        };
        Some(addresses.into_iter().map(|address| (address as u32).wrapping_add(frame).into()).collect())
    }

    /// For each lane, the instruction's constant plus these operands.
    fn sum_of(&self, wave: &Wave, instruction: &Inst, roles: &[Role]) -> Option<Vec<u64>> {
        let mut addresses = vec![i64::from(instruction.modifier(Modifier::Offset)) as u64; wave.size.lanes() as usize];
        let parts = roles.iter().filter_map(|&role| instruction.operand(role)?.regs());
        for (shift, register) in parts.flat_map(|registers| [0, 32].into_iter().zip(registers.iter())) {
            let register = match register {
                Reg::Sgpr(number) => Register::Scalar(number),
                Reg::Vgpr(number) => Register::Vector(number),
                _ => return None,
            };
            let bytes = self.state().register(wave.id, &register).ok()?;
            for (address, word) in addresses.iter_mut().zip(bytes.as_chunks().0.iter().cycle()) {
                *address = address.wrapping_add(u64::from(u32::from_le_bytes(*word)) << shift);
            }
        }
        Some(addresses)
    }
}
