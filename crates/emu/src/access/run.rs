//! Runs of LDS loads, as tiled code has them: many offsets from a few address registers.
//!
//! Finding the pattern in a register's addresses costs more than a load that knows it. So the loads of a run are
//! grouped by address register, and each group looks once. Outside strict mode an LDS load cannot fault, so nobody
//! can tell that their order has changed.

use wavetap_isa::{DataLayout, Direction, Inst, LaneAddress, Reg, RegSet, Role, Space};

use super::bulk::progresses;
use crate::code::{Lowered, Lowering, Step};
use crate::memory::Window;
use crate::scalar::is_hint;
use crate::wave::{Half, Location, Row, Wave};

/// The loads through one address register.
struct Group {
    address: Row,
    /// Each dword's offset from the address, and where it goes.
    dwords: Vec<(u32, Row)>,
    /// The same loads as ordinary steps, for addresses with no pattern.
    steps: Vec<Step>,
}

/// LDS loads that have been lowered, and whose steps are held back.
#[derive(Default)]
pub(crate) struct LdsRun {
    groups: Vec<Group>,
    addresses: RegSet,
    written: RegSet,
}

/// The address register of a load of whole dwords from LDS.
fn plain_load(inst: &Inst) -> Option<Reg> {
    let access =
        inst.memory().filter(|it| it.space == Space::Lds && it.direction == Direction::Load && it.bytes >= 4)?;
    let LaneAddress::Offset { register, .. } = inst.address(0)?.lane else { return None };
    (access.layout == DataLayout::Plain && access.bytes.is_multiple_of(4)).then_some(register)
}

impl LdsRun {
    /// Call before lowering each instruction. Gives back the held steps unless it can be moved among them.
    pub(crate) fn prepare(&mut self, code: &mut Lowering) {
        let independent = plain_load(&code.inst).is_some_and(|address| {
            let others = self.addresses - RegSet::from(address);
            !self.written.contains(address) && (code.inst.writes() & (self.written | others)).is_empty()
        });
        if !independent && !is_hint(&code.inst) {
            self.finish(code);
        }
    }

    /// Call after lowering it. If it is such a load, takes the steps from `first_step` on.
    pub(crate) fn take(&mut self, code: &mut Lowering, first_step: usize) -> Lowered {
        let (Some(register), Some(access)) = (plain_load(&code.inst), code.inst.memory()) else { return Ok(()) };
        let (address, destination, size) = (code.row(Role::Addr)?, code.row(Role::Dst)?, u32::from(access.bytes));
        let inst = code.inst;
        let starts = (0..access.addresses).filter_map(|nth| inst.address(nth)).map(|form| form.offset as u32);
        let offsets = starts.flat_map(|start| (start..start + size).step_by(4));
        let index = self.groups.iter().position(|group| group.address == address).unwrap_or_else(|| {
            self.groups.push(Group { address, dwords: Vec::new(), steps: Vec::new() });
            self.groups.len() - 1
        });
        self.groups[index]
            .dwords
            .extend(offsets.enumerate().map(|(number, offset)| (offset, destination.plus(number))));
        self.groups[index].steps.extend(code.take_steps(first_step));
        self.addresses |= RegSet::from(register);
        self.written |= code.inst.writes();
        Ok(())
    }

    /// Gives back the held steps.
    pub(crate) fn finish(&mut self, code: &mut Lowering) {
        for group in std::mem::take(self).groups {
            if group.dwords.len() == 1 {
                group.steps.into_iter().for_each(|step| code.push(step));
                continue;
            }
            let reach = group.dwords.iter().fold(0, |reach, &(offset, _)| offset.max(reach));
            code.push(Step::vector(
                code.vectors,
                #[inline(always)]
                move |wave, context| match group.load(wave, Window::over(0, context.lds), reach) {
                    Some(()) => Ok(()),
                    None => group.steps.iter().try_for_each(|step| step.run(wave, context)),
                },
            ));
        }
    }
}

/// The first address of each eight lanes, if within each eight they go up by `step` and end before `limit`.
#[inline(always)]
fn pattern(addresses: &Half, step: u32, limit: u64) -> Option<[u64; 4]> {
    let eights = addresses.as_chunks::<8>().0;
    let mut firsts = [0; 4];
    for (first, eight) in firsts.iter_mut().zip(eights) {
        *first = eight[0].into();
        if !progresses(eight, step) || *first + u64::from(7 * step + 4) > limit {
            return None;
        }
    }
    Some(firsts)
}

impl Group {
    /// Does all the loads, or none. `reach` is the highest offset.
    #[inline(always)]
    fn load(&self, wave: &mut Wave, lds: Window, reach: u32) -> Option<()> {
        if !wave.is_full() {
            return None;
        }
        let (addresses, limit) = (wave.vectors.half(self.address, 0), lds.remaining(reach.into()));
        let step = if addresses[0] == addresses[1] { 0 } else { 4 };
        let low = pattern(addresses, step, limit)?;
        let high = if wave.halves == 2 { pattern(wave.vectors.half(self.address, 1), step, limit)? } else { low };
        for (half, firsts) in [low, high].into_iter().enumerate().take(wave.halves) {
            if step == 0 {
                self.fill(wave, half, firsts, |address| lds.read(address).map(|value| [value; 8]))?;
            } else {
                self.fill(wave, half, firsts, |address| lds.read(address))?;
            }
        }
        wave.last_read = Some(Location::Lds(low[0] as u32 + reach));
        Some(())
    }

    #[inline(always)]
    fn fill(
        &self,
        wave: &mut Wave,
        half: usize,
        firsts: [u64; 4],
        read: impl Fn(u64) -> Option<[u32; 8]>,
    ) -> Option<()> {
        for &(offset, row) in &self.dwords {
            for (eight, first) in wave.vectors.half_mut(row, half).as_chunks_mut().0.iter_mut().zip(firsts) {
                *eight = read(first + u64::from(offset))?;
            }
        }
        Some(())
    }
}
