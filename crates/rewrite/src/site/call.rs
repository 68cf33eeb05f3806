//! Emits the call of a probe, by the AMDGPU calling convention.

use wavetap_analysis::convention::{RETURN_ADDRESS, STACK_POINTER};
use wavetap_isa::{Flow, HardwareField, HardwareRegister, Inst, Op, Operand, Reg, RegSet, Regs, Role, Type};
use wavetap_object::Field;

use super::value::{Destination, Value, name_of};
use super::{Site, When};
use crate::callee::{ARGUMENT_REGISTERS, Callee, Entry, OLD_LAYOUT_OFFSET, Probe};
use crate::code::{Code, Item};
use crate::error::{Error, Result};
use crate::kernel::{ImplicitArgument, Slot};
use crate::registers::{set, vgprs};

/// One call at a site.
pub(crate) struct Call<'a> {
    pub when: When,
    pub probe: Probe,
    /// Each with the number of registers that it is truncated or zero-extended to, if not its own.
    pub arguments: &'a [(Value, Option<u8>)],
    pub result: Option<Destination>,
    /// Which half of a dual instruction, or which address of an LDS access with two, the values refer to.
    pub part: u8,
}

/// The half `part` of a dual instruction; any other instruction as it is.
pub(crate) fn half(inst: &Inst, part: u8) -> Inst {
    inst.dual().map_or(*inst, |halves| halves[usize::from(part)])
}

impl Site<'_> {
    /// Calls a probe with the lanes that are active, unless none is.
    ///
    /// Values and the result refer to the first half of a dual instruction, and the first address of an LDS access
    /// that has two.
    pub fn call(&mut self, when: When, probe: Probe, arguments: &[Value], result: Option<Destination>) -> Result<()> {
        let arguments: Vec<_> = arguments.iter().map(|&value| (value, None)).collect();
        self.add_call(&Call { when, probe, arguments: &arguments, result, part: 0 })
    }

    pub(crate) fn add_call(&mut self, call: &Call<'_>) -> Result<()> {
        let (callee, kernel) = (&self.context.rewrite.callees[call.probe.0], self.context.kernel);
        let checked = &self.context.probe_lds[call.probe.0];
        let lds = checked.get().map_or_else(|| callee.check(kernel), |&lds| Ok(lds))?;
        self.lds = self.lds.max(*checked.get_or_init(|| lds));
        self.implicit_arguments = self.implicit_arguments.union(callee.implicit_arguments);
        let mut code = self.code(call.when);
        code.is_call = true;
        code.clobbered |= callee.clobbers;
        code.touched |= callee.touched;
        code.whole_wave = callee.whole_wave;
        code.writes_mode = callee.writes_mode;
        let at_instruction = |error: Error| error.within(self.instruction());
        let result = call.result.map(|it| destination(&code, it, &half(&code.inst, call.part))).transpose();
        let result = result.map_err(at_instruction)?;
        result.into_iter().for_each(|regs| code.reading(regs));
        let count = self.pass_arguments(&mut code, call).map_err(|error| error.within(self.instruction()))?;
        if count < callee.arguments_read {
            let (name, read) = (callee.name(), callee.arguments_read);
            return Err(Error::Invalid(format!(
                "the probe {name} reads {} bits of arguments, but gets {}",
                32 * u32::from(read),
                32 * u32::from(count)
            )));
        }
        code.pass_implicits(callee)?;
        code.emit_call(callee)?;
        if let Some(regs) = result {
            let returned = vgprs(0..regs.count.into());
            if !(returned - callee.clobbers - vgprs(0..count.into())).is_empty() {
                return Err(Error::Invalid(format!("the probe {} returns no value as wide as {regs}", callee.name())));
            }
            code.merged = set(regs) & code.clobbered;
            code.change(regs);
            code.move_all(regs.iter().zip(returned.iter().map(Operand::from)).collect())?;
        }
        self.add(call.when, code)
    }

    /// Moves the arguments to their registers, and returns how many those are.
    fn pass_arguments(&mut self, code: &mut Code<'_>, call: &Call<'_>) -> Result<u8> {
        let (inst, kernel) = (half(&self.inst, call.part), code.kernel);
        for &(value, _) in call.arguments {
            if let Value::Registers(regs) = value {
                kernel.check_own(regs)?;
                code.reading(regs);
            }
        }
        // Computing another argument can overwrite SCC, so it is copied first.
        let wants_scc = call.arguments.iter().any(|argument| argument.0 == Value::Registers(Reg::Scc.into()));
        let scc = wants_scc.then(|| code.sgprs(1)).transpose()?;
        scc.map_or(Ok(()), |copy| code.copy_scc(copy.first))?;
        let earlier = self.reload_sources(code, call)?;
        let earlier = |reg: Reg| earlier.iter().find(|pair| pair.0 == reg).map_or(reg, |pair| pair.1);
        let constant = |bits: u64| vec![Operand::constant(bits as u32), Operand::constant((bits >> 32) as u32)];
        let each = |regs: Regs| regs.iter().map(Operand::from).collect::<Vec<_>>();
        let mut sources = Vec::new();
        for &(value, width) in call.arguments {
            let lacks = || Error::Invalid(format!("the instruction has no {}", name_of(value)));
            let width = width.unwrap_or(value.width(&inst).ok_or_else(lacks)?);
            let mut words = match value {
                Value::U32(bits) => constant(bits.into()),
                Value::U64(bits) => constant(bits),
                Value::Pc => constant(self.instruction().address),
                Value::Exec => each(code.isa().exec()),
                Value::Address => each(code.address_from(call.part, &earlier)?),
                Value::Size => constant(inst.memory().ok_or_else(lacks)?.bytes.into()),
                Value::Registers(Regs { first: Reg::Scc, .. }) if let Some(copy) = scc => each(copy),
                Value::Registers(regs) => each(kernel.rename_regs(regs)),
                Value::Data(data, offset) => each(code.address_of(data, offset)?),
                Value::Operand(role) => match inst.operand(role).ok_or_else(lacks)? {
                    Operand::Regs(regs) if role == Role::Dst => each(regs),
                    Operand::Regs(regs) => regs.iter().map(|reg| earlier(reg).into()).collect(),
                    other => match other.bits(inst.operand_type(role).unwrap_or(Type::B32)) {
                        Some(bits) => constant(bits),
                        None => vec![other],
                    },
                },
            };
            words.resize(width.into(), Operand::Int(0));
            sources.extend(words);
        }
        let count = u8::try_from(sources.len()).ok().filter(|&count| count <= ARGUMENT_REGISTERS).ok_or_else(|| {
            Error::Invalid(format!(
                "the arguments take {} registers, and a call has {ARGUMENT_REGISTERS}",
                sources.len()
            ))
        })?;
        code.reading(Regs::new(Reg::Vgpr(0), count));
        code.move_all((0..count).map(Reg::Vgpr).zip(sources).collect())?;
        Ok(count)
    }

    /// For a call after the instruction, reloads the source registers that it has overwritten and that the arguments
    /// need. Returns each such register with the VGPR that now holds its old value.
    fn reload_sources(&mut self, code: &mut Code<'_>, call: &Call<'_>) -> Result<Vec<(Reg, Reg)>> {
        if !self.follows(call.when) {
            return Ok(Vec::new());
        }
        let inst = half(&self.inst, call.part);
        let roles = call.arguments.iter().flat_map(|&(value, _)| match value {
            Value::Address => vec![Role::Addr, Role::Base, Role::SOffset],
            Value::Operand(role) if role != Role::Dst => vec![role],
            _ => Vec::new(),
        });
        let read: RegSet = roles.filter_map(|role| inst.operand(role)?.regs()).collect();
        if !read.is_empty() && matches!(inst.flow(), Flow::Call | Flow::IndirectCall) {
            return Err(Error::Invalid(
                "a probe after a call cannot get the operands of the call, which the callee may overwrite".into(),
            ));
        }
        let lost = read & self.inst.writes();
        let base = if lost.is_empty() { None } else { code.frame_base(|code| Ok(code.sgprs(1)?.first))? };
        let reloaded = lost.iter().map(|reg| {
            let index = self.saved_sources.iter().position(|&it| it == reg).unwrap_or_else(|| {
                self.saved_sources.push(reg);
                self.saved_sources.len() - 1
            });
            let copy = code.vgprs(1)?;
            code.load_slots(copy, Slot(self.first_saved_source().0 + index as u32), base)?;
            Ok((reg, copy.first))
        });
        reloaded.collect()
    }

    /// Saves those source registers just before the instruction. All lanes are saved, since it may change EXEC.
    pub(super) fn save_sources(&mut self) -> Result<()> {
        let mut code = self.code(When::Before);
        let mut sources = self.saved_sources.clone();
        for source in sources.iter_mut().filter(|source| matches!(source, Reg::ExecLo | Reg::ExecHi)) {
            let copy = code.sgprs(1)?.first;
            code.mov(copy, std::mem::replace(source, copy))?;
        }
        code.enable_all_lanes()?;
        let (base, mut temp_vgpr) = (code.frame_base(|code| Ok(code.sgprs(1)?.first))?, None);
        for (source, slot) in sources.into_iter().zip((self.first_saved_source().0..).map(Slot)) {
            let vgpr = match (source, temp_vgpr) {
                (Reg::Vgpr(_), _) => source,
                (_, Some(temp_vgpr)) => temp_vgpr,
                (_, None) => *temp_vgpr.insert(code.vgprs(1)?.first),
            };
            code.mov(vgpr, source)?;
            code.store_slots(vgpr.into(), slot, base)?;
        }
        self.add(When::Before, code)
    }
}

fn destination(code: &Code<'_>, destination: Destination, inst: &Inst) -> Result<Regs> {
    let regs =
        destination.registers(inst).ok_or_else(|| Error::Invalid("the instruction has no result to replace".into()))?;
    if let Destination::Registers(regs) = destination {
        code.kernel.check_own(regs)?;
    }
    Ok(code.kernel.rename_regs(regs))
}

impl Code<'_> {
    fn pass_implicits(&mut self, callee: &Callee) -> Result<()> {
        const LOADS_AT_ONCE: usize = 4;
        let (kernel, frame) = (self.kernel, self.kernel.frame.implicit_arguments);
        let stored = || callee.implicit_arguments.iter().filter(|&implicit| kernel.stores(implicit));
        if stored().next().is_none() {
            return Ok(());
        }
        stored().for_each(|implicit| self.reading(implicit.registers()));
        let base = self.frame_base(|_| Ok(RETURN_ADDRESS.first))?;
        let (vectors, scalars): (Vec<_>, Vec<_>) =
            stored().flat_map(|it| frame.slots(it)).partition(|it| it.0.is_vector());
        vectors.into_iter().try_for_each(|(reg, slot)| self.load_slots(reg.into(), slot, base))?;
        let temp_vgprs = (0..scalars.len().min(LOADS_AT_ONCE)).map(|_| self.vgprs(1)).collect::<Result<Vec<_>>>()?;
        for batch in scalars.chunks(LOADS_AT_ONCE) {
            batch
                .iter()
                .zip(&temp_vgprs)
                .try_for_each(|(&(_, slot), &temp_vgpr)| self.load_slots(temp_vgpr, slot, base))?;
            batch.iter().zip(&temp_vgprs).try_for_each(|(&(reg, _), &temp_vgpr)| self.mov(reg, temp_vgpr))?;
        }
        if callee.has_old_layout && callee.implicit_arguments.contains(ImplicitArgument::HiddenArguments) {
            let pointer = ImplicitArgument::HiddenArguments.registers();
            self.add_to_pair(pointer, pointer, Operand::constant(OLD_LAYOUT_OFFSET))?;
        }
        Ok(())
    }

    fn set_hardware_register(&mut self, bits: Operand, value: u32) -> Result<()> {
        let set = self.isa().build(Op::SSetregImm32B32).operand(Role::Imm, bits);
        self.build(set.operand(Role::Constant, Operand::Literal(value)))
    }

    /// Sets up the stack pointer and the modes, and emits the call itself.
    fn emit_call(&mut self, callee: &Callee) -> Result<()> {
        if let Some(scale) = callee.stack_scale {
            self.clobbered.insert(STACK_POINTER);
            self.touched.insert(STACK_POINTER);
            self.items.push(Item::Stack { bytes: callee.stack, scale });
        }
        // The probe was compiled for the modes in which kernels start.
        if self.kernel.writes_mode {
            let fields = [
                Field::FloatRoundMode32,
                Field::FloatRoundMode16_64,
                Field::FloatDenormMode32,
                Field::FloatDenormMode16_64,
            ];
            let mode = fields.into_iter().rev().fold(0, |mode, field| mode << 2 | self.kernel.descriptor.get(field));
            self.set_hardware_register(HardwareRegister::MODE.field(0, 8).operand(), mode)?;
        }
        if self.kernel.traits.sets_scheduling_mode {
            self.set_hardware_register(HardwareField::SCHEDULING_MODE.operand(), 0)?;
        }
        let (Entry::Direct(address) | Entry::Slot(address)) = callee.entry;
        self.image_address(RETURN_ADDRESS, address)?;
        if let Entry::Slot(_) = callee.entry {
            self.scalar_load(RETURN_ADDRESS, RETURN_ADDRESS, 0)?;
        }
        self.op(Op::SSwappcB64, RETURN_ADDRESS, &[RETURN_ADDRESS.into()])?;
        self.define(callee.clobbers);
        Ok(())
    }
}
