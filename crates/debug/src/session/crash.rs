//! Explains a wave's stop. A GPU says only that some lane has touched bad or watched memory, so that is searched for.

use wavetap_isa::{AddressBase, AddressForm, Direction, Inst, Reg, Role, Space as Reach};

use super::Session;
use crate::target::{Address, Lane, Register, Signal, Space, Stop, Wave};

impl Session {
    /// The lane at fault, if one is known, and sentences for the user.
    pub(super) fn explain(
        &self,
        wave: &Wave,
        signal: Signal,
        cause: Option<String>,
        lane: Option<u32>,
    ) -> (Option<u32>, Vec<String>) {
        let find = || self.find_bad_jump(wave).or_else(|| self.find_bad_access(wave, cause.is_some()));
        let found = [Signal::SEGV, Signal::BUS].contains(&signal).then(find).flatten();
        let (lane, cause) = match found {
            Some((found, cause)) if lane.zip(found).is_none_or(|(lane, found)| lane == found) => (found, Some(cause)),
            _ => (lane, cause.map(|cause| format!("Cause: {cause}."))),
        };
        let same = |stop: &&Stop| matches!(stop, Stop::Signal { signal: other, .. } if *other == signal);
        let others = match self.run_state.pending_stops.values().filter(same).count() {
            0 => None,
            1 => Some("1 other wave has stopped with this signal.".into()),
            count => Some(format!("{count} other waves have stopped with this signal.")),
        };
        (lane, cause.into_iter().chain(others).collect())
    }

    fn find_bad_jump(&self, wave: &Wave) -> Option<(Option<u32>, String)> {
        let is_unmapped = self.state().read(Address::global(wave.pc), None, &mut [0]).is_err();
        is_unmapped.then(|| (None, format!("The wave has jumped to {:#x}, in unmapped memory.", wave.pc)))
    }

    /// Finds nothing unless the PC is at an access to memory that the debugger cannot read either.
    fn find_bad_access(&self, wave: &Wave, has_cause: bool) -> Option<(Option<u32>, String)> {
        let instruction = self.instruction(wave.isa().ok()?, wave.pc).ok()??;
        let access = instruction.memory()?;
        let (space, addresses) = match access.space {
            Reach::Flat => (Space::Generic, self.addresses(wave, &instruction)?),
            Reach::Global => (Space::Global, self.addresses(wave, &instruction)?),
            Reach::Scratch | Reach::Buffer => (Space::Private, self.private_addresses(wave, &instruction)?),
            _ => return None,
        };
        let mut bad = wave.active_lanes().filter(|&index| {
            let (address, lane) = (Address { space, offset: addresses[index as usize] }, Lane { wave: wave.id, index });
            self.state().read(address, Some(lane), &mut vec![0; access.bytes.into()]).is_err()
        });
        let (lane, more) = (bad.next()?, bad.count());
        let verb = match access.direction {
            Direction::Load => "loads",
            Direction::Store => "stores",
            _ => "changes",
        };
        let unit = if access.bytes == 1 { "byte" } else { "bytes" };
        let others = match more {
            0 => String::new(),
            1 => " So does 1 other lane.".into(),
            _ => format!(" So do {more} other lanes."),
        };
        let address = Address { space, offset: addresses[lane as usize] }.specific();
        let (place, advice) = match address.space {
            // A target that knows the cause also knows the size, and how to change it.
            Space::Private if has_cause => return None,
            Space::Private => ("beyond its scratch", " The stack has overflowed, or an index is out of range."),
            Space::Local => ("beyond the workgroup's LDS", ""),
            Space::Global | Space::Generic => ("in unmapped memory", ""),
        };
        Some((Some(lane), format!("Lane {lane} {verb} {} {unit} at {address}, {place}.{others}{advice}", access.bytes)))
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
        let (addresses, frame) = if instruction.memory()?.space == Reach::Scratch {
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
        let read = |register, lane: u32| {
            let (register, word) = match register {
                Reg::Sgpr(number) => (Register::Scalar(number), 0),
                Reg::Vgpr(number) => (Register::Vector(number), lane as usize),
                _ => return None,
            };
            let bytes = self.state().register(wave.id, &register).ok()?;
            bytes.as_chunks().0.get(word).copied().map(u32::from_le_bytes)
        };
        (0..wave.size.lanes()).map(|lane| form.evaluate(lane, |register| read(register, lane))).collect()
    }
}
