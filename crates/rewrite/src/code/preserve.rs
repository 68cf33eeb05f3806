//! Hides inserted code from the kernel: saves what is both live and overwritten, and restores it afterwards.
//!
//! Each value is saved in the cheapest location that is left. For a scalar that is a free SGPR, or else a lane of a
//! VGPR. For a vector it is a free VGPR, or else a slot in scratch. If the scalars need a VGPR and none is free, one is
//! spilled first.

use wavetap_analysis::convention::STACK_POINTER;
use wavetap_analysis::{Indexing, Live, Modes};
use wavetap_isa::hazard::vccz_update;
use wavetap_isa::{HardwareField, HardwareRegister, Op, Operand, Reg, RegSet, Regs, Role};

use super::spill::Spill;
use super::{Code, InstTemplate, Item};
use crate::error::{Error, Result};
use crate::kernel::Slot;
use crate::registers::{set, vgprs};

/// Rounding, denormals, clamping and exception masks.
const FLOAT_MODE: Operand = HardwareRegister::MODE.field(0, 24).operand();
const VSKIP: Operand = HardwareRegister::MODE.field(28, 1).operand();

/// The kernel's state around inserted code.
#[derive(Clone, Copy)]
pub(crate) struct KernelState {
    pub live: Live,
    /// The destinations of pending loads.
    pub pending_loads: RegSet,
    pub modes: Modes,
    /// The first slot that is free for saving.
    pub first_slot: Slot,
}

/// A value of the whole wave that may have to be saved.
#[derive(Clone, Copy, PartialEq)]
enum Scalar {
    Register(Reg),
    Scc,
    /// The bits of a hardware register that this operand of `s_getreg` names.
    Mode(Operand),
}

#[derive(Clone, Copy)]
enum ScalarLocation {
    Sgpr(Reg),
    Lane(Reg, i8),
}

#[derive(Clone, Copy)]
enum VectorLocation {
    Vgpr(Reg),
    Slots(Slot),
}

/// Where each saved value is while the inserted code runs.
#[derive(Default)]
struct SavePlan {
    /// In the order of saving. `temp_sgpr` comes first if it is among them, since the others may pass through it.
    scalars: Vec<(Scalar, ScalarLocation)>,
    vectors: Vec<(Regs, VectorLocation)>,
    /// A temporary SGPR for the saves and restores themselves.
    temp_sgpr: Option<Reg>,
    /// A temporary VGPR for AGPRs, which gfx908 cannot store or load directly.
    temp_vgpr: Option<Reg>,
    spill: Option<Spill>,
    /// Whether the vectors are saved in all lanes.
    all_lanes: bool,
    /// The first slot above those that are used.
    end: Slot,
}

/// Free registers: the preferred ones, and those that are taken only after them.
struct Pool([RegSet; 2]);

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
    /// Adds the saves before the code and the restores after it. Returns the bytes of the frame that it uses.
    pub(crate) fn preserve(&mut self, state: &KernelState) -> Result<u32> {
        let mut live = state.live;
        let indexing = match state.modes.indexing {
            Indexing::Off => None,
            Indexing::On(mode) => Some(mode),
            Indexing::Unknown => return Err(Error::Unsupported("it is not known whether VGPR indexing is on".into())),
        };
        if indexing.is_some() {
            live.active.insert(Reg::M0);
        }
        let vskip = state.modes.may_skip.then(|| self.reserve_for_vskip(&mut live)).transpose()?;
        let (plan, merged) = (self.plan_saves(live, state)?, self.merged);
        let saves_nothing = plan.scalars.is_empty() && plan.vectors.is_empty() && plan.spill.is_none();
        if saves_nothing && !self.is_call && self.changed.is_empty() && state.modes == Modes::default() {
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
        self.save(&plan)?;
        let mut frame_bytes = 0;
        for item in body {
            let Item::Stack { bytes, scale } = item else {
                self.items.push(item);
                continue;
            };
            let top = plan.end.offset().next_multiple_of(16);
            self.mov(STACK_POINTER, Operand::constant((self.kernel.frame.start + top) * scale))?;
            frame_bytes = top + bytes;
        }
        self.restore(&plan, merged)?;
        if let Some(mode) = indexing {
            let resume = InstTemplate::new(Op::SSetGprIdxOn, &[Reg::M0.into()]);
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

    /// Finds an SGPR to save VSKIP in. A lane of a VGPR will not do, since vector instructions are skipped while it is
    /// set.
    fn reserve_for_vskip(&mut self, live: &mut Live) -> Result<Reg> {
        let free = self.kernel.usable.scalars() - live.all() - self.touched;
        let sgpr = free.iter().next().ok_or_else(|| Error::Unsupported("no SGPR is free to hold VSKIP".into()))?;
        live.active.insert(sgpr);
        self.inputs.insert(sgpr);
        Ok(sgpr)
    }

    fn changed_modes(&self) -> impl Iterator<Item = Operand> {
        let scheduling = self.sets_scheduling_mode.then_some(HardwareField::SCHEDULING_MODE.operand());
        self.writes_mode.then_some(FLOAT_MODE).into_iter().chain(scheduling)
    }

    /// Decides what must be saved, and where.
    fn plan_saves(&self, live: Live, state: &KernelState) -> Result<SavePlan> {
        let (isa, usable) = (self.isa(), self.kernel.usable);
        let exec = set(isa.exec());
        let tool_state = if self.is_call { RegSet::EMPTY } else { self.kernel.reserved };
        let lost = self.clobbered - self.changed - tool_state;
        let whole_wave = self.whole_wave || self.clobbered.intersects(&exec);
        let mut vectors = if whole_wave { (lost | self.merged) & live.all() } else { lost & live.active }.vectors();
        let mut scalars = (lost & (live.active | exec)).scalars();
        let mut plan = SavePlan { end: state.first_slot, ..SavePlan::default() };
        if vectors.is_empty() && scalars.is_empty() && self.changed_modes().next().is_none() {
            return Ok(plan);
        }

        // These can hold no saved value: the code reads them, or leaves results in them.
        let pinned = self.inputs | self.changed;
        let (dead, free) = (usable - live.all() - pinned, usable - live.all() - pinned - self.touched);
        let mut free_sgprs = Pool::new(free.scalars(), state.pending_loads);
        let mut free_vgprs = Pool::new(free & vgprs(0..256), state.pending_loads);
        plan.all_lanes = whole_wave && !vectors.is_empty();
        if plan.all_lanes {
            scalars |= exec;
        }
        // The temporary SGPR needs to last only through the moves, so the code may overwrite it in between.
        plan.temp_sgpr = (dead & self.touched).scalars().iter().next().or_else(|| free_sgprs.take());
        let count = |scalars: RegSet| scalars.len() + self.changed_modes().count();
        // The VGPRs that the saves themselves need: for the lanes that hold scalars, and as the temporary for AGPRs.
        let mut spare = Vec::new();
        if plan.temp_sgpr.is_none() || count(scalars) > free_sgprs.len() {
            if plan.temp_sgpr.is_none() {
                plan.temp_sgpr = Pool::new(usable.scalars() - pinned, usable - scalars).take();
                scalars |= plan.temp_sgpr.into_iter().collect();
            }
            let lanes = count(scalars | exec).saturating_sub(free_sgprs.len()).max(1);
            spare.resize(lanes.div_ceil(isa.wave_size().lanes() as usize), None);
        }
        let moves_agprs = !(vectors - vgprs(0..256)).is_empty() && !isa.chip().has_unified_vgprs();
        let needs_temp_vgpr = moves_agprs && vectors.len() + spare.len() > free_vgprs.len();
        spare.extend(needs_temp_vgpr.then_some(None));

        spare.fill_with(|| free_vgprs.take());
        let mut spill_candidates = Pool::new((usable & vgprs(0..256)) - free - pinned, self.touched);
        let spare: Option<Vec<Reg>> = spare.into_iter().map(|reg| reg.or_else(|| spill_candidates.take())).collect();
        let mut spare = spare.ok_or_else(|| {
            Error::Invalid("the inserted code reads so many VGPRs that none is left for saving registers".into())
        })?;
        let spilled = spare.iter().copied().collect::<RegSet>() & live.all();
        if !spilled.is_empty() {
            plan.spill = Some(Spill::new(self, spilled, live.active | pinned, &mut plan.end)?);
        }
        vectors -= spilled;
        plan.temp_vgpr = needs_temp_vgpr.then(|| spare.pop()).flatten();
        let overwritten = spare.iter().copied().collect::<RegSet>() & self.touched;
        if !overwritten.is_empty() {
            (vectors, scalars, plan.all_lanes) = (vectors | overwritten, scalars | exec, true);
        }

        let ordinary = scalars - exec - set(Reg::Scc) - plan.temp_sgpr.into_iter().collect();
        let registers = plan.temp_sgpr.filter(|&it| scalars.contains(it)).into_iter().chain((scalars & exec).iter());
        let in_order = (registers.map(Scalar::Register))
            .chain(scalars.contains(Reg::Scc).then_some(Scalar::Scc))
            .chain(self.changed_modes().map(Scalar::Mode))
            .chain(ordinary.iter().map(Scalar::Register));
        let lanes = spare.iter().flat_map(|&reg| (0..isa.wave_size().lanes()).map(move |lane| (reg, lane as i8)));
        let sgprs = std::iter::from_fn(|| free_sgprs.take()).map(ScalarLocation::Sgpr);
        plan.scalars = in_order.zip(sgprs.chain(lanes.map(|(reg, lane)| ScalarLocation::Lane(reg, lane)))).collect();
        plan.place_vectors(vectors, free_vgprs, self.merged);
        Ok(plan)
    }

    fn save(&mut self, plan: &SavePlan) -> Result<()> {
        plan.spill.as_ref().map_or(Ok(()), |spill| spill.store(self))?;
        self.move_scalars(plan, &plan.scalars, true)?;
        if plan.all_lanes {
            self.enable_all_lanes()?;
        }
        self.move_vectors(plan, true, |_| true)?;
        if plan.all_lanes {
            let is_exec = |scalar| matches!(scalar, Scalar::Register(Reg::ExecLo | Reg::ExecHi));
            let exec: Vec<_> = plan.scalars.iter().copied().filter(|it| is_exec(it.0)).collect();
            self.move_scalars(plan, &exec, false)?;
        }
        Ok(())
    }

    fn restore(&mut self, plan: &SavePlan, merged: RegSet) -> Result<()> {
        if plan.vectors.iter().any(|(regs, _)| merged.contains(regs.first)) {
            self.invert_lanes()?;
            self.move_vectors(plan, false, |regs| merged.contains(regs.first))?;
        }
        if plan.all_lanes {
            self.enable_all_lanes()?;
        }
        self.move_vectors(plan, false, |regs| !merged.contains(regs.first))?;
        self.move_scalars(plan, &plan.scalars, false)?;
        let is_vcc = |scalar| matches!(scalar, Scalar::Register(Reg::VccLo | Reg::VccHi));
        let writes_vcc = plan.scalars.iter().any(|it| is_vcc(it.0)) || self.changed.intersects(&set(Regs::VCC));
        if writes_vcc && let Some(update) = vccz_update(self.isa()) {
            self.push(update)?;
        }
        plan.spill.as_ref().map_or(Ok(()), |spill| spill.load(self))
    }

    fn move_scalars(&mut self, plan: &SavePlan, scalars: &[(Scalar, ScalarLocation)], saving: bool) -> Result<()> {
        let is_pair =
            |low: Reg, high: Reg| low.index().is_multiple_of(2) && high.index() == low.index() + 1 && low != Reg::M0;
        let mut groups: Vec<_> = scalars
            .chunk_by(|one, next| match (*one, *next) {
                ((Scalar::Register(a), ScalarLocation::Sgpr(b)), (Scalar::Register(c), ScalarLocation::Sgpr(d))) => {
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
                (Scalar::Register(reg), ScalarLocation::Sgpr(location)) if group.len() == 2 => {
                    let (to, from) = if saving { (location, reg) } else { (reg, location) };
                    self.op(Op::SMovB64, Regs::new(to, 2), &[Regs::new(from, 2).into()])?;
                }
                (scalar, ScalarLocation::Sgpr(location)) => self.move_scalar(scalar, location, saving)?,
                (scalar, ScalarLocation::Lane(vgpr, lane)) => {
                    let via = match scalar {
                        Scalar::Register(reg @ (Reg::Sgpr(_) | Reg::VccLo | Reg::VccHi)) => reg,
                        _ => plan.temp_sgpr(),
                    };
                    if saving {
                        self.move_scalar(scalar, via, true)?;
                        self.op(Op::VWritelaneB32, vgpr, &[via.into(), Operand::Int(lane)])?;
                    } else {
                        self.op(Op::VReadlaneB32, via, &[vgpr.into(), Operand::Int(lane)])?;
                        self.move_scalar(scalar, via, false)?;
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

    fn move_vectors(&mut self, plan: &SavePlan, saving: bool, wanted: impl Fn(Regs) -> bool) -> Result<()> {
        let vectors = || plan.vectors.iter().copied().filter(|it| wanted(it.0));
        let uses_slots = vectors().any(|it| matches!(it.1, VectorLocation::Slots(_)));
        let base = if uses_slots { self.frame_base(|_| Ok(plan.temp_sgpr()))? } else { None };
        for (regs, location) in vectors() {
            let temp_vgpr = plan.temp_vgpr.filter(|_| matches!(regs.first, Reg::Agpr(_)));
            match (location, temp_vgpr, saving) {
                (VectorLocation::Vgpr(location), _, true) => self.mov(location, regs.first)?,
                (VectorLocation::Vgpr(location), _, false) => self.mov(regs.first, location)?,
                (VectorLocation::Slots(slot), None, true) => self.store_slots(regs, slot, base)?,
                (VectorLocation::Slots(slot), None, false) => self.load_slots(regs, slot, base)?,
                (VectorLocation::Slots(slot), Some(temp_vgpr), true) => {
                    self.mov(temp_vgpr, regs.first)?;
                    self.store_slots(temp_vgpr.into(), slot, base)?;
                }
                (VectorLocation::Slots(slot), Some(temp_vgpr), false) => {
                    self.load_slots(temp_vgpr.into(), slot, base)?;
                    self.mov(regs.first, temp_vgpr)?;
                }
            }
        }
        Ok(())
    }
}

impl SavePlan {
    fn temp_sgpr(&self) -> Reg {
        self.temp_sgpr.expect("code reads too few SGPRs to leave none as a temporary")
    }

    fn place_vectors(&mut self, vectors: RegSet, mut free: Pool, merged: RegSet) {
        for reg in vectors.iter() {
            if let Some(location) = free.take() {
                self.vectors.push((reg.into(), VectorLocation::Vgpr(location)));
                continue;
            }
            let alone = |reg: Reg| merged.contains(reg) || self.temp_vgpr.is_some() && matches!(reg, Reg::Agpr(_));
            match self.vectors.last_mut() {
                Some((run, VectorLocation::Slots(_)))
                    if run.first.index() + usize::from(run.count) == reg.index()
                        && run.first.index() % 2 == 0
                        && run.count < 4
                        && !(alone(run.first) || alone(reg) || reg == Reg::Agpr(0)) =>
                {
                    run.count += 1;
                }
                _ => self.vectors.push((reg.into(), VectorLocation::Slots(self.end))),
            }
            self.end.0 += 1;
        }
    }
}
