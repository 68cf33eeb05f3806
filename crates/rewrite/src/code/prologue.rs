//! The prologue of a rewritten kernel.
//!
//! The new descriptor may ask for more initial registers than the old one. The prologue saves the values that probes
//! need, and then moves the others to where the kernel's own code expects them.

use wavetap_isa::{Generation, Op, Operand, Reg, Regs, Role};
use wavetap_object::{Field, KernelDescriptor, UserSgpr};

use super::{Code, InstTemplate, SCRATCH_BASE};
use crate::error::Result;
use crate::kernel::{ImplicitArgument, ResourceUsage};
use crate::registers::nth;

/// The SGPRs that follow the user SGPRs, in order.
const SYSTEM_SGPRS: [Field; 5] = [
    Field::EnableSgprWorkgroupIdX,
    Field::EnableSgprWorkgroupIdY,
    Field::EnableSgprWorkgroupIdZ,
    Field::EnableSgprWorkgroupInfo,
    Field::EnablePrivateSegment,
];

/// The SGPRs in which a wave starts, each with the field that asks for it.
struct InitialSgprs(Vec<(Field, Regs)>);

impl InitialSgprs {
    fn of(descriptor: &KernelDescriptor) -> Self {
        let chip = descriptor.chip();
        let run = |first: u32, count: u32| Regs::new(Reg::Sgpr(first as u8), count as u8);
        let user = descriptor.user_sgprs().map(|(value, first)| (value.field(), run(first, value.dwords())));
        let is_passed = |field: &Field| match field {
            Field::EnableSgprWorkgroupInfo => true,
            Field::EnablePrivateSegment => !chip.has_architected_flat_scratch(),
            _ => !chip.has_architected_sgprs(),
        };
        let system = SYSTEM_SGPRS.into_iter().filter(is_passed).filter(|&field| descriptor.is_set(field));
        Self(user.chain(system.zip((descriptor.user_sgpr_count()..).map(|number| run(number, 1)))).collect())
    }

    fn find(&self, field: Field) -> Option<Regs> {
        self.0.iter().find(|value| value.0 == field).map(|value| value.1)
    }

    fn get(&self, field: Field) -> Regs {
        self.find(field).expect("the new descriptor asks for all that the prologue reads")
    }
}

impl Code<'_> {
    /// Emits the prologue for a kernel that now starts as `new` says.
    pub(crate) fn prologue(&mut self, new: &KernelDescriptor, usage: &ResourceUsage) -> Result<()> {
        let (old, given) = (self.kernel.descriptor, InitialSgprs::of(new));
        self.reading(Regs::new(Reg::Sgpr(0), (new.user_sgpr_count() as usize + SYSTEM_SGPRS.len()) as u8));
        self.reading(Regs::new(Reg::Vgpr(0), 3));
        if usage.frame_bytes > 0 {
            let resource = self.set_up_scratch(&given)?;
            self.store_implicits(&given, resource, usage)?;
        }

        let preloaded = old.get(Field::KernargPreloadLength);
        let arguments = if preloaded > 0 { Some(self.sgprs(2)?) } else { None };
        if let Some(pair) = arguments {
            self.op(Op::SMovB64, pair, &[given.get(Field::EnableSgprKernargSegmentPtr).into()])?;
        }
        // The new layout only adds values, so each moves to a lower register or stays. No move overwrites a later
        // source.
        for (field, regs) in InitialSgprs::of(&old).0 {
            regs.iter().zip(given.get(field).iter()).try_for_each(|(to, from)| self.mov(to, from))?;
        }
        let first: u32 = old.user_sgprs().map(|(value, _)| value).map(UserSgpr::dwords).sum();
        for (index, pair) in (0..preloaded).zip(arguments.into_iter().cycle()) {
            let offset = 4 * (old.get(Field::KernargPreloadOffset) + index);
            self.scalar_load(Reg::Sgpr((first + index) as u8).into(), pair, offset)?;
        }
        let axes = old.get(Field::EnableVgprWorkitemId);
        if self.isa().chip().has_packed_workitem_ids() && axes < new.get(Field::EnableVgprWorkitemId) {
            let mask = Operand::constant((1 << (10 * (axes + 1))) - 1);
            self.op(Op::VAndB32, Reg::Vgpr(0), &[mask, Reg::Vgpr(0).into()])?;
        }
        Ok(())
    }

    /// Points FLAT_SCRATCH at the wave's scratch where the hardware does not, and returns the wave's buffer resource.
    ///
    /// A kernel that sets FLAT_SCRATCH itself gives it the same value.
    fn set_up_scratch(&mut self, given: &InitialSgprs) -> Result<Option<Regs>> {
        if self.isa().chip().has_architected_flat_scratch() {
            return Ok(None);
        }
        let (shared, offset) =
            (given.get(Field::EnableSgprPrivateSegmentBuffer), given.get(Field::EnablePrivateSegment));
        let (resource, base) = (self.sgprs(4)?, self.sgprs(2)?);
        self.add_to_pair(resource, shared, offset.into())?;
        self.op(Op::SMovB64, Regs::new(nth(resource, 2), 2), &[Regs::new(nth(shared, 2), 2).into()])?;
        match given.find(Field::EnableSgprFlatScratchInit) {
            Some(init) => self.add_to_pair(base, init, offset.into())?,
            None => {
                self.mov(nth(base, 0), nth(resource, 0))?;
                self.op(Op::SAndB32, nth(base, 1), &[nth(resource, 1).into(), Operand::constant(0xffff)])?;
            }
        }
        if self.isa().chip().generation() == Generation::Gfx9 {
            self.op(Op::SMovB64, Regs::FLAT_SCRATCH, &[base.into()])?;
        } else {
            for (half, field) in base.iter().zip(SCRATCH_BASE) {
                self.emit(InstTemplate::new(Op::SSetregB32, &[half.into()]).with(Role::Imm, field))?;
            }
        }
        Ok(Some(resource))
    }

    fn store_implicits(&mut self, given: &InitialSgprs, resource: Option<Regs>, usage: &ResourceUsage) -> Result<()> {
        let kernel = self.kernel;
        let implicit_arguments: Vec<_> =
            usage.implicit_arguments.iter().filter(|&implicit| kernel.stores(implicit)).collect();
        if implicit_arguments.is_empty() {
            return Ok(());
        }
        // A kernel can enable lanes that started disabled.
        let (exec, value) = (self.sgprs(self.isa().exec().count)?, self.vgprs(1)?.first);
        exec.iter().zip(self.isa().exec().iter()).try_for_each(|(to, from)| self.mov(to, from))?;
        self.enable_all_lanes()?;
        let base = self.frame_base(|code| Ok(code.sgprs(1)?.first))?;
        for implicit in implicit_arguments {
            let source = match implicit {
                ImplicitArgument::ScratchResource => {
                    resource.expect("only chips that pass the resource have probes that read it")
                }
                ImplicitArgument::Dispatch => given.get(Field::EnableSgprDispatchPtr),
                ImplicitArgument::Queue => given.get(Field::EnableSgprQueuePtr),
                ImplicitArgument::HiddenArguments => self.hidden_arguments(given, base)?,
                ImplicitArgument::DispatchId => given.get(Field::EnableSgprDispatchId),
                ImplicitArgument::WorkgroupX => given.get(Field::EnableSgprWorkgroupIdX),
                ImplicitArgument::WorkgroupY => given.get(Field::EnableSgprWorkgroupIdY),
                ImplicitArgument::WorkgroupZ => given.get(Field::EnableSgprWorkgroupIdZ),
                ImplicitArgument::WorkItem => self.packed_work_item(value)?.into(),
            };
            for (from, (_, slot)) in source.iter().zip(kernel.frame.implicit_arguments.slots(implicit)) {
                self.mov(value, from)?;
                self.store_slots(value.into(), slot, base)?;
            }
        }
        self.exec_op([Op::SMovB32, Op::SMovB64], exec)
    }

    fn hidden_arguments(&mut self, given: &InitialSgprs, base: Option<Reg>) -> Result<Regs> {
        let Some(offset) = self.kernel.hidden_offset() else {
            return self.make_hidden_arguments(given.get(Field::EnableSgprDispatchPtr), base);
        };
        let pair = self.sgprs(2)?;
        self.add_to_pair(pair, given.get(Field::EnableSgprKernargSegmentPtr), Operand::constant(offset))?;
        Ok(pair)
    }

    /// The register with all three work-item IDs, ten bits each.
    fn packed_work_item(&mut self, spare: Reg) -> Result<Reg> {
        let [x, y, z] = [0, 1, 2].map(Reg::Vgpr);
        if self.isa().chip().has_packed_workitem_ids() {
            return Ok(x);
        }
        self.op(Op::VLshlOrB32, spare, &[y.into(), Operand::Int(10), x.into()])?;
        self.op(Op::VLshlOrB32, spare, &[z.into(), Operand::Int(20), spare.into()])?;
        Ok(spare)
    }
}
