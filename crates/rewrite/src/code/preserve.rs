//! Hides inserted code from the kernel: saves what is both live and overwritten, and restores it afterwards.
//!
//! Each value goes to the cheapest home that is left. For a scalar that is a free SGPR, or else a lane of a VGPR. For
//! a vector it is a free VGPR, or else a slot in scratch. If not even the VGPR for the scalars is free, `spill` makes
//! room first.

use wavetap_isa::hazard::{SCHEDULING_MODE, vccz_update};
use wavetap_isa::{Op, Operand, Reg, RegSet, Regs, Role};

use super::spill::Eviction;
use super::{Code, Item, MODE, Recipe, hardware_register};
use crate::analysis::{Indexing, Live, Modes};
use crate::kernel::Slot;
use crate::registers::{set, vgprs};
use crate::{Error, Result};

/// Rounding, denormals, clamping and exception masks.
const FLOAT_MODE: Operand = hardware_register(MODE, 0, 24);
const VSKIP: Operand = hardware_register(MODE, 28, 1);

/// The kernel's state around inserted code.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings {
    pub live: Live,
    /// The registers that a load may be about to fill.
    pub loading: RegSet,
    pub modes: Modes,
    /// The first slot that is free for saving.
    pub first_slot: Slot,
}

#[derive(Clone, Copy, PartialEq)]
enum Scalar {
    Register(Reg),
    Scc,
    /// The bits of a hardware register that this operand of `s_getreg` names.
    Mode(Operand),
}

#[derive(Clone, Copy)]
enum ScalarHome {
    Sgpr(Reg),
    Lane(Reg, i8),
}

#[derive(Clone, Copy)]
enum VectorHome {
    Vgpr(Reg),
    Slots(Slot),
}

/// Where everything is while the inserted code runs.
#[derive(Default)]
struct Homes {
    /// In the order of saving. `helper` comes first if it is among them, since the others may pass through it.
    scalars: Vec<(Scalar, ScalarHome)>,
    vectors: Vec<(Regs, VectorHome)>,
    /// An SGPR for the moves themselves.
    helper: Option<Reg>,
    /// A VGPR through which gfx908's AGPRs reach memory.
    ferry: Option<Reg>,
    eviction: Option<Eviction>,
    /// Whether the vectors are saved in all lanes.
    all_lanes: bool,
    end: Slot,
}

/// Registers in the order in which they are best given out.
pub(super) struct Pool([RegSet; 2]);

impl Pool {
    pub fn new(registers: RegSet, second_choice: RegSet) -> Self {
        Self([registers - second_choice, registers & second_choice])
    }

    pub fn take(&mut self) -> Option<Reg> {
        self.0.iter_mut().find_map(|set| set.iter().next().inspect(|&reg| set.remove(reg)))
    }

    fn len(&self) -> usize {
        self.0[0].len() + self.0[1].len()
    }
}

impl Code<'_> {
    /// Wraps the code in all that keeps the kernel from noticing it. Returns the bytes of the frame that it uses.
    pub(crate) fn preserve(&mut self, around: &Surroundings) -> Result<u32> {
        let mut live = around.live;
        let indexing = match around.modes.indexing {
            Indexing::Off => None,
            Indexing::On(mode) => Some(mode),
            Indexing::Unknown => return Err(Error::Unsupported("it is not known whether VGPR indexing is on".into())),
        };
        if indexing.is_some() {
            live.active.insert(Reg::M0);
        }
        let vskip = around.modes.may_skip.then(|| self.hold_vskip(&mut live)).transpose()?;
        let (homes, merged) = (self.find_homes(live, around)?, self.merged);
        let is_bare = homes.scalars.is_empty() && homes.vectors.is_empty() && homes.eviction.is_none();
        if is_bare && !self.is_call && self.changed.is_empty() && around.modes == Modes::default() {
            return Ok(Slot(self.slots).offset());
        }
        let body = std::mem::replace(&mut self.items, Vec::with_capacity(16));

        let skip = self.label();
        if self.is_call {
            self.branch(Op::SCbranchExecz, skip)?;
        }
        if let Some(vskip) = vskip {
            self.build(self.isa().build(Op::SGetregB32).operand(Role::Dst, vskip).operand(Role::Imm, VSKIP))?;
            self.test(Op::SSetvskip, &[Operand::Int(0); 2])?;
        }
        if indexing.is_some() {
            self.test(Op::SSetGprIdxOff, &[])?;
        }
        self.save(&homes)?;
        let mut frame_bytes = 0;
        for item in body {
            let Item::Stack { bytes, scale } = item else {
                self.items.push(item);
                continue;
            };
            let top = homes.end.offset().next_multiple_of(16);
            self.mov(Reg::Sgpr(32), Operand::constant((self.kernel.frame.start + top) * scale))?;
            frame_bytes = top + bytes;
        }
        self.restore(&homes, merged)?;
        if let Some(mode) = indexing {
            let resume = Recipe::new(Op::SSetGprIdxOn, &[Reg::M0.into()]);
            self.emit(resume.with(Role::Imm, Operand::Imm(mode)))?;
        }
        if let Some(vskip) = vskip {
            self.test(Op::SSetvskip, &[vskip.into(), Operand::Int(0)])?;
        }
        if self.is_call {
            self.bind(skip);
        }
        Ok(frame_bytes.max(Slot(self.slots).offset()))
    }

    /// Finds an SGPR for VSKIP, under which not even a lane of a VGPR could be written.
    fn hold_vskip(&mut self, live: &mut Live) -> Result<Reg> {
        let free = self.kernel.room.scalars() - live.all() - self.touched;
        let holder = free.iter().next().ok_or_else(|| Error::Unsupported("no SGPR is free to hold VSKIP".into()))?;
        live.active.insert(holder);
        self.inputs.insert(holder);
        Ok(holder)
    }

    fn changed_modes(&self) -> impl Iterator<Item = Operand> {
        let scheduling = self.sets_scheduling_mode.then_some(Operand::Imm(SCHEDULING_MODE));
        self.writes_mode.then_some(FLOAT_MODE).into_iter().chain(scheduling)
    }

    fn find_homes(&self, live: Live, around: &Surroundings) -> Result<Homes> {
        let (isa, room) = (self.isa(), self.kernel.room);
        let exec = set(isa.exec());
        let tool_state = if self.is_call { RegSet::EMPTY } else { self.kernel.reserved };
        let lost = self.clobbered - self.changed - tool_state;
        let whole_wave = self.whole_wave || self.clobbered.intersects(&exec);
        let mut vectors = if whole_wave { (lost | self.merged) & live.all() } else { lost & live.active }.vectors();
        let mut scalars = (lost & (live.active | exec)).scalars();
        let mut homes = Homes { end: around.first_slot, ..Homes::default() };
        if vectors.is_empty() && scalars.is_empty() && self.changed_modes().next().is_none() {
            return Ok(homes);
        }

        let pinned = self.inputs | self.changed;
        let (dead, free) = (room - live.all() - pinned, room - live.all() - pinned - self.touched);
        let mut free_sgprs = Pool::new(free.scalars(), around.loading);
        let mut free_vgprs = Pool::new(free & vgprs(0..256), around.loading);
        homes.all_lanes = whole_wave && !vectors.is_empty();
        if homes.all_lanes {
            scalars |= exec;
        }
        // The helper needs to last only through the moves, so the code may overwrite it in between.
        homes.helper = (dead & self.touched).scalars().iter().next().or_else(|| free_sgprs.take());
        let count = |scalars: RegSet| scalars.len() + self.changed_modes().count();
        let mut spare = Vec::new();
        if homes.helper.is_none() || count(scalars) > free_sgprs.len() {
            if homes.helper.is_none() {
                homes.helper = Pool::new(room.scalars() - pinned, room - scalars).take();
                scalars |= homes.helper.into_iter().collect();
            }
            let lanes = count(scalars | exec).saturating_sub(free_sgprs.len()).max(1);
            spare.resize(lanes.div_ceil(isa.wave_size().lanes() as usize), None);
        }
        let moves_agprs = !(vectors - vgprs(0..256)).is_empty() && !isa.chip().has_unified_vgprs();
        let needs_ferry = moves_agprs && vectors.len() + spare.len() > free_vgprs.len();
        spare.extend(needs_ferry.then_some(None));

        spare.fill_with(|| free_vgprs.take());
        let mut victims = Pool::new((room & vgprs(0..256)) - free - pinned, self.touched);
        let spare: Option<Vec<Reg>> = spare.into_iter().map(|reg| reg.or_else(|| victims.take())).collect();
        let mut spare = spare.ok_or_else(|| Error::Invalid("the inserted code reads too many VGPRs".into()))?;
        let evicted = spare.iter().copied().collect::<RegSet>() & live.all();
        if !evicted.is_empty() {
            homes.eviction = Some(Eviction::new(self, evicted, live.active | pinned, &mut homes.end)?);
        }
        vectors -= evicted;
        homes.ferry = needs_ferry.then(|| spare.pop()).flatten();
        let overwritten = spare.iter().copied().collect::<RegSet>() & self.touched;
        if !overwritten.is_empty() {
            (vectors, scalars, homes.all_lanes) = (vectors | overwritten, scalars | exec, true);
        }

        let ordinary = scalars - exec - set(Reg::Scc) - homes.helper.into_iter().collect();
        let registers = homes.helper.filter(|&it| scalars.contains(it)).into_iter().chain((scalars & exec).iter());
        let in_order = (registers.map(Scalar::Register))
            .chain(scalars.contains(Reg::Scc).then_some(Scalar::Scc))
            .chain(self.changed_modes().map(Scalar::Mode))
            .chain(ordinary.iter().map(Scalar::Register));
        let lanes = spare.iter().flat_map(|&reg| (0..isa.wave_size().lanes()).map(move |lane| (reg, lane as i8)));
        let sgprs = std::iter::from_fn(|| free_sgprs.take()).map(ScalarHome::Sgpr);
        homes.scalars = in_order.zip(sgprs.chain(lanes.map(|(reg, lane)| ScalarHome::Lane(reg, lane)))).collect();
        homes.place_vectors(vectors, free_vgprs, self.merged);
        Ok(homes)
    }

    fn save(&mut self, homes: &Homes) -> Result<()> {
        homes.eviction.as_ref().map_or(Ok(()), |eviction| eviction.store(self))?;
        self.move_scalars(homes, &homes.scalars, true)?;
        if homes.all_lanes {
            self.enable_all_lanes()?;
        }
        self.move_vectors(homes, true, |_| true)?;
        if homes.all_lanes {
            let is_exec = |scalar| matches!(scalar, Scalar::Register(Reg::ExecLo | Reg::ExecHi));
            let exec: Vec<_> = homes.scalars.iter().copied().filter(|it| is_exec(it.0)).collect();
            self.move_scalars(homes, &exec, false)?;
        }
        Ok(())
    }

    fn restore(&mut self, homes: &Homes, merged: RegSet) -> Result<()> {
        if homes.vectors.iter().any(|(regs, _)| merged.contains(regs.first)) {
            self.invert_lanes()?;
            self.move_vectors(homes, false, |regs| merged.contains(regs.first))?;
        }
        if homes.all_lanes {
            self.enable_all_lanes()?;
        }
        self.move_vectors(homes, false, |regs| !merged.contains(regs.first))?;
        self.move_scalars(homes, &homes.scalars, false)?;
        let is_vcc = |scalar| matches!(scalar, Scalar::Register(Reg::VccLo | Reg::VccHi));
        let writes_vcc = homes.scalars.iter().any(|it| is_vcc(it.0)) || self.changed.intersects(&set(Regs::VCC));
        if writes_vcc && let Some(update) = vccz_update(self.isa()) {
            self.push(update)?;
        }
        homes.eviction.as_ref().map_or(Ok(()), |eviction| eviction.load(self))
    }

    fn move_scalars(&mut self, homes: &Homes, scalars: &[(Scalar, ScalarHome)], saving: bool) -> Result<()> {
        let is_pair =
            |low: Reg, high: Reg| low.index().is_multiple_of(2) && high.index() == low.index() + 1 && low != Reg::M0;
        let mut groups: Vec<_> = scalars
            .chunk_by(|one, next| match (*one, *next) {
                ((Scalar::Register(a), ScalarHome::Sgpr(b)), (Scalar::Register(c), ScalarHome::Sgpr(d))) => {
                    is_pair(a, c) && is_pair(b, d)
                }
                _ => false,
            })
            .collect();
        if !saving {
            groups.reverse();
        }
        for group in groups {
            match group[0] {
                (Scalar::Register(reg), ScalarHome::Sgpr(home)) if group.len() == 2 => {
                    let (to, from) = if saving { (home, reg) } else { (reg, home) };
                    self.op(Op::SMovB64, Regs::new(to, 2), &[Regs::new(from, 2).into()])?;
                }
                (scalar, ScalarHome::Sgpr(home)) => self.move_scalar(scalar, home, saving)?,
                (scalar, ScalarHome::Lane(vgpr, lane)) => {
                    let carrier = match scalar {
                        Scalar::Register(reg @ (Reg::Sgpr(_) | Reg::VccLo | Reg::VccHi)) => reg,
                        _ => homes.helper(),
                    };
                    if saving {
                        self.move_scalar(scalar, carrier, true)?;
                        self.op(Op::VWritelaneB32, vgpr, &[carrier.into(), Operand::Int(lane)])?;
                    } else {
                        self.op(Op::VReadlaneB32, carrier, &[vgpr.into(), Operand::Int(lane)])?;
                        self.move_scalar(scalar, carrier, false)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn move_scalar(&mut self, scalar: Scalar, sgpr: Reg, saving: bool) -> Result<()> {
        let mode = |op, role, bits| self.isa().build(op).operand(role, sgpr).operand(Role::Imm, bits);
        match (scalar, saving) {
            (Scalar::Register(reg), true) => self.mov(sgpr, reg),
            (Scalar::Register(reg), false) => self.mov(reg, sgpr),
            (Scalar::Scc, true) => self.copy_scc(sgpr),
            (Scalar::Scc, false) => self.test(Op::SCmpLgU32, &[sgpr.into(), Operand::Int(0)]),
            (Scalar::Mode(bits), true) => self.build(mode(Op::SGetregB32, Role::Dst, bits)),
            (Scalar::Mode(bits), false) => self.build(mode(Op::SSetregB32, Role::Src0, bits)),
        }
    }

    fn move_vectors(&mut self, homes: &Homes, saving: bool, wanted: impl Fn(Regs) -> bool) -> Result<()> {
        let vectors = || homes.vectors.iter().copied().filter(|it| wanted(it.0));
        let uses_slots = vectors().any(|it| matches!(it.1, VectorHome::Slots(_)));
        let base = if uses_slots { self.frame_base(|_| Ok(homes.helper()))? } else { None };
        for (regs, home) in vectors() {
            let ferry = homes.ferry.filter(|_| matches!(regs.first, Reg::Agpr(_)));
            match (home, ferry, saving) {
                (VectorHome::Vgpr(home), _, true) => self.mov(home, regs.first)?,
                (VectorHome::Vgpr(home), _, false) => self.mov(regs.first, home)?,
                (VectorHome::Slots(slot), None, true) => self.store_slots(regs, slot, base)?,
                (VectorHome::Slots(slot), None, false) => self.load_slots(regs, slot, base)?,
                (VectorHome::Slots(slot), Some(ferry), true) => {
                    self.mov(ferry, regs.first)?;
                    self.store_slots(ferry.into(), slot, base)?;
                }
                (VectorHome::Slots(slot), Some(ferry), false) => {
                    self.load_slots(ferry.into(), slot, base)?;
                    self.mov(regs.first, ferry)?;
                }
            }
        }
        Ok(())
    }
}

impl Homes {
    fn helper(&self) -> Reg {
        self.helper.expect("code reads too few SGPRs to leave none for a helper")
    }

    fn place_vectors(&mut self, vectors: RegSet, mut free: Pool, merged: RegSet) {
        for reg in vectors.iter() {
            if let Some(home) = free.take() {
                self.vectors.push((reg.into(), VectorHome::Vgpr(home)));
                continue;
            }
            let alone = |reg: Reg| merged.contains(reg) || self.ferry.is_some() && matches!(reg, Reg::Agpr(_));
            match self.vectors.last_mut() {
                Some((run, VectorHome::Slots(_)))
                    if run.first.index() + usize::from(run.count) == reg.index()
                        && run.first.index() % 2 == 0
                        && run.count < 4
                        && !(alone(run.first) || alone(reg) || reg == Reg::Agpr(0)) =>
                {
                    run.count += 1;
                }
                _ => self.vectors.push((reg.into(), VectorHome::Slots(self.end))),
            }
            self.end.0 += 1;
        }
    }
}
