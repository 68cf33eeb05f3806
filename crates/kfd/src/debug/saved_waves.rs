//! Writes the waves of one kernel into the save area, and reads them back.
//!
//! A debugger suspends and resumes a queue for every step, while thousands of other waves may be halted. So a halted
//! wave is *frozen*: it stays in the save area, where the debugger may edit it, and is read back only when it is to
//! run again. A workgroup's LDS stays there as long as all its waves do.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use wavetap_emu::debug::{Stop, Workgroup};
use wavetap_emu::{ABORT_TRAP, Execution, Fault, Status, Wave};
use zerocopy::IntoBytes;

use super::context::Context;
use super::format::{Format, Shape};
use super::save_area::SaveArea;
use crate::config::MAX_DEBUGGED_WAVES;

/// A workgroup's number, and a wave's index in it.
type WaveId = (u64, u32);

pub(crate) struct SavedWaves {
    format: Format,
    /// The index of the dispatch packet in its ring.
    packet: u32,
    /// The work-items of a whole workgroup.
    items: u32,
    /// Both are known from the first save on.
    area: Option<Arc<SaveArea>>,
    shape: Option<Shape>,
    /// From the highest address down.
    groups: Vec<SavedGroup>,
    /// The waves whose stops the debugger has been told of.
    reported: HashSet<WaveId>,
}

/// Offsets are into [`SaveArea::wave_bytes`].
struct SavedGroup {
    number: u64,
    lds: usize,
    waves: Vec<SavedWave>,
}

struct SavedWave {
    index: usize,
    record: usize,
    frozen: bool,
}

/// Where a debugger finds scratch. It looks these up in the queue's `amd_queue_t`.
pub(crate) struct ScratchRing {
    pub address: u64,
    pub size_register: u32,
}

impl SavedWaves {
    pub(crate) fn new(format: Format, packet: u32, items: u32) -> Self {
        Self { format, packet, items, area: None, shape: None, groups: Vec::new(), reported: HashSet::new() }
    }

    pub(crate) fn area(&self) -> Option<Arc<SaveArea>> {
        self.area.clone()
    }

    /// Calls `visit` for each wave that has stopped by itself since the last call.
    pub(crate) fn new_stops(&mut self, execution: &mut Execution, mut visit: impl FnMut(&Wave, Stop)) {
        for group in execution.workgroups() {
            for wave in &*group.waves {
                if let Some(stop) = wave.stop().filter(|&stop| stop != Stop::Requested)
                    && self.reported.insert((group.number, wave.index()))
                {
                    visit(wave, stop);
                }
            }
        }
    }

    pub(crate) fn save(
        &mut self,
        execution: &mut Execution,
        area: &Arc<SaveArea>,
        precise_memory: bool,
    ) -> Option<ScratchRing> {
        self.area = Some(area.clone());
        // SAFETY: this is the queue's thread, and the debugger waits for it.
        let bytes = unsafe { area.wave_bytes() };
        // Workgroups keep their order and new ones come last, so what is frozen only ever moves up, over what has
        // ended.
        let mut before: HashMap<_, _> = self.groups.drain(..).enumerate().map(|it| (it.1.number, it)).collect();
        let mut groups: Vec<_> = execution.workgroups().map(|group| (before.remove(&group.number), group)).collect();
        groups.sort_by_key(|(before, _)| before.as_ref().map_or(usize::MAX, |(position, _)| *position));

        // The debugger skips the control stack's first two words, in which the hardware has PM4 packets.
        let (mut stack, mut end) = (vec![0, 0], bytes.len());
        for (before, group) in groups {
            let shape = *self.shape.get_or_insert_with(|| self.format.shape(&group.waves[0], group.lds.len()));
            if stack.len() == 2 {
                stack.extend(self.format.state_words(&shape));
            }
            let Self { format, packet, items, .. } = *self;
            let mut writer = Writer { area, bytes, format, shape, packet, items, precise_memory };
            self.groups.extend(writer.group(group, before.map(|(_, saved)| saved), &mut end, &mut stack));
        }
        let stack = stack.as_bytes();
        bytes[end - stack.len()..end].copy_from_slice(stack);
        area.write_header(stack.len(), bytes.len() - end);

        let shape = self.shape.filter(|shape| shape.scratch_bytes <= SaveArea::WAVE_SCRATCH)?;
        Some(ScratchRing { address: area.scratch(), size_register: self.format.scratch_ring(&shape) })
    }

    /// Takes back the waves that are not halted.
    pub(crate) fn restore(&mut self, execution: &mut Execution) {
        self.read_back(execution, |context, _| !context.is_halted());
    }

    /// Takes back every wave, because the debugger has gone. Returns a fault that it has not handled.
    pub(crate) fn release(mut self, execution: &mut Execution) -> Option<Box<Fault>> {
        let code = self.area.as_ref().map_or(0..0, |area| area.code());
        let mut unhandled = None;
        let mut finish_stop = |wave: &Wave, pc: &mut u64| match (wave.stop(), wave.fault()) {
            // The instruction that a breakpoint stood for has yet to run. If the trap is still there, it now counts.
            (Some(Stop::Trap(number)), Some(fault)) if number != ABORT_TRAP && *pc == wave.pc() => *pc = fault.pc,
            (Some(Stop::Trap(number)), _) if number != ABORT_TRAP => {}
            (Some(_), Some(fault)) => _ = unhandled.get_or_insert_with(|| Box::new(fault.clone())),
            _ => {}
        };
        self.read_back(execution, |context, wave| {
            if context.is_stopped() {
                context.undo_debugger(|pc| code.contains(&pc));
                finish_stop(wave, &mut context.pc);
            }
            true
        });
        for wave in execution.workgroups().flat_map(|group| group.waves).filter(|wave| wave.status() != Status::Ended) {
            let mut context = Context::of(wave, self.format, self.packet);
            context.undo_debugger(|_| false);
            finish_stop(wave, &mut context.pc);
            context.apply(wave);
        }
        unhandled
    }

    /// Reads back each wave in the save area for which `is_wanted` holds, and freezes the others.
    fn read_back(&mut self, execution: &mut Execution, mut is_wanted: impl FnMut(&mut Context, &Wave) -> bool) {
        let (Some(area), Some(shape)) = (&self.area, &self.shape) else { return };
        // SAFETY: this is the queue's thread, and the queue is not suspended.
        let bytes = unsafe { area.wave_bytes() };
        for saved in &mut self.groups {
            let Some(group) = execution.workgroup(saved.number) else { continue };
            let was_frozen = saved.is_frozen();
            for saved_wave in saved.waves.iter_mut().filter(|wave| wave.frozen) {
                let (wave, record) =
                    (&mut group.waves[saved_wave.index], &bytes[saved_wave.record..][..shape.record_bytes()]);
                let mut context = Context::read(record, self.format);
                if is_wanted(&mut context, wave) {
                    context.apply(wave);
                    shape.read_registers(record, self.format, wave);
                    saved_wave.frozen = false;
                    self.reported.remove(&(saved.number, wave.index()));
                } else {
                    wave.interrupt();
                }
            }
            if was_frozen && !saved.is_frozen() {
                group.lds.copy_from_slice(&bytes[saved.lds..][..group.lds.len()]);
            }
        }
    }
}

impl Drop for SavedWaves {
    fn drop(&mut self) {
        self.area.as_ref().inspect(|area| area.write_header(0, 0));
    }
}

impl SavedGroup {
    fn is_frozen(&self) -> bool {
        self.waves.iter().all(|wave| wave.frozen)
    }
}

struct Writer<'a> {
    area: &'a SaveArea,
    bytes: &'a mut [u8],
    format: Format,
    shape: Shape,
    packet: u32,
    items: u32,
    precise_memory: bool,
}

impl Writer<'_> {
    /// Writes a workgroup below `end`, and its words onto `stack`. All of it is then frozen.
    fn group(
        &mut self,
        group: Workgroup,
        before: Option<SavedGroup>,
        end: &mut usize,
        stack: &mut Vec<u32>,
    ) -> Option<SavedGroup> {
        let Self { format, shape, .. } = *self;
        let slots = group.slot * self.items.div_ceil(shape.size.lanes())..;
        // The emulator can let in a few more workgroups than it holds. If a debugger comes then, it does not see them.
        if slots.start + group.waves.len() as u32 > MAX_DEBUGGED_WAVES {
            return None;
        }
        let last = group.waves.iter().rposition(|wave| wave.status() != Status::Ended)?;
        let mut saved = SavedGroup { number: group.number, lds: 0, waves: Vec::new() };
        for ((index, wave), slot) in group.waves.iter_mut().enumerate().zip(slots) {
            if wave.status() == Status::Ended {
                continue;
            }
            *end -= format.gap();
            stack.push(format.wave_word(&shape, slot, saved.waves.is_empty(), index == last));
            if saved.waves.is_empty() {
                *end -= shape.lds_bytes;
                saved.lds = *end;
                match before.as_ref().filter(|before| before.is_frozen()) {
                    Some(before) => self.move_up(before.lds, *end, shape.lds_bytes),
                    None => self.bytes[*end..][..group.lds.len()].copy_from_slice(group.lds),
                }
            }
            *end -= shape.record_bytes();
            match before.iter().flat_map(|before| &before.waves).find(|it| it.index == index && it.frozen) {
                Some(before) => {
                    self.move_up(before.record, *end, shape.record_bytes());
                    let record = &mut self.bytes[*end..][..shape.record_bytes()];
                    Context::read(record, format).write(record);
                }
                None => self.wave(wave, slot, *end),
            }
            saved.waves.push(SavedWave { index, record: *end, frozen: true });
        }
        Some(saved)
    }

    fn move_up(&mut self, from: usize, to: usize, size: usize) {
        if from != to {
            self.bytes.copy_within(from..from + size, to);
        }
    }

    fn wave(&mut self, wave: &mut Wave, slot: u32, record: usize) {
        if (1..=SaveArea::WAVE_SCRATCH).contains(&self.shape.scratch_bytes) {
            let address = self.area.scratch() + u64::from(slot) * self.shape.scratch_bytes as u64;
            wave.place_scratch(self.area.memory(), address).expect("the area has scratch for every slot");
        }
        let mut context = Context::of(wave, self.format, self.packet);
        if let Some(stop) = wave.stop() {
            context.enter_trap_handler(wave, stop, self.precise_memory);
        }
        let record = &mut self.bytes[record..][..self.shape.record_bytes()];
        self.shape.write_registers(wave, self.format, record);
        context.write(record);
    }
}
