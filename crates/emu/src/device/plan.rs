//! The state in which waves start, worked out once for each dispatch from its kernel's descriptor.

use std::array;
use std::sync::Arc;

use wavetap_isa::{Generation, Isa, Setting};
use wavetap_object::{Field, KernelDescriptor, UserSgpr};

use super::shuffle::Shuffle;
use super::{Checks, Device, Dispatch, StartError};
use crate::backend::ProgramKey;
use crate::lift::Settings;
use crate::state::{Grant, Memory, Mode, Monitor, Row, SCRATCH_AREA, Slot, Status, Wave};
use crate::strict::Automaton;
use crate::undefined::Registers;

/// An MI300X holds 9,728.
pub(super) const MAX_WAVES: usize = 16384;
/// For the LDS and the scratch of all workgroups in flight.
const MAX_BYTES: usize = 2 << 30;
const MAX_SCRATCH: u32 = 1 << 18;
const MAX_USER_SGPRS: usize = 16;
/// Firmware that preloads arguments skips the code that would load them.
const PRELOAD_ENTRY: u64 = 256;
/// What strict mode leaves in registers and LDS that nothing has written.
pub(super) const POISON: u32 = 0xdead_beef;

/// The work-item IDs and EXEC of each wave in a workgroup of one shape.
#[derive(Default)]
pub(super) struct WorkItems {
    key: ([u32; 3], u32, u32, bool),
    waves: Vec<(u64, [[u32; 64]; 3])>,
}

/// Where the values that differ from wave to wave go. Those that the kernel does not ask for are discarded.
struct SystemSgprs {
    workgroup: [Slot; 3],
    info: Slot,
    scratch_offset: Slot,
    /// The number of the first SGPR after them.
    end: u8,
}

pub(super) struct Plan {
    pub(super) dispatch: Dispatch,
    pub(super) grant: Grant,
    pub(super) groups: u64,
    pub(super) waves_per_group: u32,
    pub(super) lds_size: usize,
    /// How many workgroups can be in flight at once.
    pub(super) capacity: usize,
    /// LDS and scratch have the sizes that the dispatch gives, and an access beyond LDS is a fault.
    pub(super) has_exact_sizes: bool,
    pub(super) monitor: Option<Arc<dyn Monitor>>,
    pub(super) shuffle: Option<Shuffle>,
    /// What the rules of strict mode have found out, if that is on.
    pub(super) strict: Option<Automaton>,
    /// The program to run it with, if there is no debugger.
    pub(super) program: ProgramKey,
    /// The exceptions that the descriptor enables, with the bits of `MODE.EXCP_EN`. Only a debugger sees them.
    pub(super) exceptions: u8,
    counts: [u32; 3],
    mode: Mode,
    scratch_per_wave: u32,
    user_sgprs: [u32; MAX_USER_SGPRS],
    system: SystemSgprs,
    /// How many work-item IDs the kernel asks for.
    id_count: u32,
    packed_ids: bool,
    sets_flat_scratch: bool,
    ids_in_ttmps: bool,
    /// The workgroup's information has the wave's own number.
    numbers_waves: bool,
}

impl Plan {
    pub(super) fn new(
        dispatch: &Dispatch,
        device: &Device,
        Checks { strict, monitor }: Checks,
    ) -> Result<Self, StartError> {
        let Device { target, ref memory, options, .. } = *device;
        let chip = target.chip();
        let descriptor = match dispatch.registers {
            Some(registers) => KernelDescriptor::from_registers(registers.resources, registers.wave_size, chip),
            None => {
                let (address, mut bytes) = (dispatch.kernel_object, [0; KernelDescriptor::SIZE]);
                memory.read(address, &mut bytes).map_err(|_| StartError::Descriptor(address))?;
                KernelDescriptor::new(bytes, chip)
            }
        };
        let items = dispatch.block.iter().map(|&size| u64::from(size)).product::<u64>();
        if !(1..=1024).contains(&items) {
            return Err(StartError::Block(dispatch.block));
        }
        if dispatch.lds_size > chip.max_lds() {
            return Err(StartError::Lds { size: dispatch.lds_size, limit: chip.max_lds(), chip });
        }
        if dispatch.scratch_size > MAX_SCRATCH {
            return Err(StartError::Scratch { size: dispatch.scratch_size, limit: MAX_SCRATCH });
        }
        let counts: [u32; 3] = array::from_fn(|axis| dispatch.grid[axis].div_ceil(dispatch.block[axis].into()));
        let groups = counts.iter().try_fold(1i64, |product, &count| product.checked_mul(count.into()));
        let grant = Grant::of(&descriptor);
        let skipped = if descriptor.is_set(Field::KernargPreloadLength) { PRELOAD_ENTRY } else { 0 };
        let watch = monitor.as_ref().map(|monitor| monitor.watch());
        // The hardware hands out more than was asked for.
        let has_exact_sizes = watch.map_or(strict, |watch| watch.exact_sizes);
        let (lds_granule, scratch_granule) =
            if has_exact_sizes { (1, 4) } else { (chip.lds_granule(), grant.size.scratch_granule()) };
        let groups = groups.ok_or(StartError::Grid)? as u64;
        let waves_per_group = (items as u32).div_ceil(grant.size.lanes());
        let lds_size = dispatch.lds_size.next_multiple_of(lds_granule) as usize;
        let scratch_per_wave = dispatch.scratch_size.next_multiple_of(scratch_granule) * grant.size.lanes();
        let bytes_per_group = lds_size + scratch_per_wave as usize * waves_per_group as usize;
        let max_bytes = if dispatch.is_cooperative { usize::MAX } else { MAX_BYTES };
        let capacity =
            (options.resident_waves / waves_per_group as usize).min(max_bytes / bytes_per_group.max(1)).max(1);
        let isa = Isa::new(chip, grant.size).map_err(|_| StartError::Target(target))?;
        let ecc = chip.supports_sramecc() && target.sramecc() != Setting::Off;
        let settings = Settings {
            isa,
            first_agpr: grant.first_agpr,
            ecc,
            strict,
            single_step: false,
            watch: watch.unwrap_or_default(),
        };
        let entry = dispatch.kernel_object.wrapping_add_signed(descriptor.entry_offset()).wrapping_add(skipped);
        Ok(Self {
            dispatch: *dispatch,
            grant,
            groups,
            waves_per_group,
            lds_size,
            capacity,
            has_exact_sizes,
            monitor,
            shuffle: options.shuffle.map(|seed| Shuffle::new(seed, groups, capacity)),
            strict: strict.then(|| Automaton::new(isa, &grant, dispatch.quirks)),
            program: ProgramKey { entry, settings, is_debugged: false },
            exceptions: exceptions_of(&descriptor),
            counts,
            mode: mode_of(&descriptor),
            scratch_per_wave,
            user_sgprs: user_sgprs(&descriptor, dispatch, memory)?,
            system: system_sgprs(&descriptor),
            id_count: descriptor.get(Field::EnableVgprWorkitemId).min(2) + 1,
            packed_ids: chip.has_packed_workitem_ids(),
            sets_flat_scratch: chip.has_architected_flat_scratch() && descriptor.is_set(Field::EnablePrivateSegment),
            ids_in_ttmps: chip.has_architected_sgprs(),
            numbers_waves: chip.generation() >= Generation::Gfx10,
        })
    }

    /// Whether registers and LDS start with garbage. A monitor has better ways to find a use of that.
    pub(super) fn poisons(&self) -> bool {
        self.strict.is_some() && self.monitor.is_none()
    }

    /// Marks the registers that a wave starts without as undefined.
    pub(super) fn start_definedness(&self, registers: &mut Registers) {
        registers.start(&self.grant, self.system.end.into(), self.id_rows());
    }

    /// How many VGPRs hold work-item IDs.
    fn id_rows(&self) -> usize {
        if self.packed_ids { 1 } else { self.id_count as usize }
    }

    /// Fits a wave to this dispatch, whatever it ran before.
    pub(super) fn adopt(&self, wave: &mut Wave) {
        wave.grant = self.grant;
        // No wave's offset is zero, so code that forgets to add it fails.
        wave.scratch_base = SCRATCH_AREA + u64::from((wave.index + 1) * self.scratch_per_wave);
        if wave.scratch.len() != self.scratch_per_wave as usize {
            wave.scratch = vec![0; self.scratch_per_wave as usize];
        }
    }

    /// Starts the waves of workgroup `number`, and says how many there are.
    pub(super) fn start(&self, number: u64, waves: &mut [Wave], items: &mut WorkItems) -> usize {
        let [x, y, _] = self.counts.map(u64::from);
        let workgroup = if number < x { [number, 0, 0] } else { [number % x, number / x % y, number / x / y] };
        let workgroup = workgroup.map(|coordinate| coordinate as u32);
        let extent = |axis: usize| {
            let block = u32::from(self.dispatch.block[axis]);
            block.min(self.dispatch.grid[axis] - workgroup[axis] * block)
        };
        let shape = [extent(0), extent(1), extent(2)];
        let key = (shape, self.grant.size.lanes(), self.id_count, self.packed_ids);
        if items.key != key {
            *items = WorkItems { key, waves: self.work_items(shape) };
        }
        for (wave, (exec, ids)) in waves.iter_mut().zip(&items.waves) {
            if self.poisons() {
                self.poison(wave);
            }
            self.start_wave(wave, workgroup, items.waves.len() as u32);
            wave.scalars.set_pair(Slot::EXEC, *exec);
            let first = Row::new(0);
            for (axis, ids) in ids.iter().enumerate().take(self.id_rows()) {
                let halves = wave.row_mut(first.plus(axis)).as_chunks_mut::<32>().0.iter_mut();
                halves.zip(ids.as_chunks().0).for_each(|(half, ids)| *half = *ids);
            }
        }
        items.waves.len()
    }

    #[inline(always)]
    fn start_wave(&self, wave: &mut Wave, workgroup: [u32; 3], waves: u32) {
        (wave.pc, wave.mode, wave.status, wave.workgroup) = (self.program.entry, self.mode, Status::Running, workgroup);
        (wave.barriers_passed, wave.last_read, wave.trap_status) = (0, None, 0);
        wave.calls.clear();
        let scalars = &mut wave.scalars;
        scalars.set_all(Slot::sgpr(0), self.user_sgprs);
        for (slot, coordinate) in self.system.workgroup.into_iter().zip(workgroup) {
            scalars[slot] = coordinate;
        }
        let own_number = if self.numbers_waves { wave.index << 20 } else { 0 };
        scalars[self.system.info] = u32::from(wave.index == 0) << 31 | own_number | waves;
        scalars[self.system.scratch_offset] = (wave.scratch_base - SCRATCH_AREA) as u32;
        scalars.set_pair(Slot::FLAT_SCRATCH, if self.sets_flat_scratch { wave.scratch_base } else { 0 });
        if self.ids_in_ttmps {
            scalars[Slot::ttmp(7)] = workgroup[2] << 16 | workgroup[1] & 0xffff;
            scalars[Slot::ttmp(8)] = 1 << 30 | wave.index << 25 | self.dispatch.id as u32 & 0x1ff_ffff;
            scalars[Slot::ttmp(9)] = workgroup[0];
        }
    }

    /// Registers start with garbage on the hardware, so code must not get by on zeros.
    #[cold]
    fn poison(&self, wave: &mut Wave) {
        wave.scalars.set_all(Slot::sgpr(0), [POISON; 108]);
        self.grant.rows().for_each(|row| wave.row_mut(row).fill(POISON));
    }

    #[cold]
    fn work_items(&self, [width, height, depth]: [u32; 3]) -> Vec<(u64, [[u32; 64]; 3])> {
        let lanes = self.grant.size.lanes() as usize;
        let mut waves = vec![(0, [[0; 64]; 3]); ((width * height * depth) as usize).div_ceil(lanes)];
        let items = (0..depth).flat_map(|z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])));
        for (number, item) in items.enumerate() {
            let ((exec, ids), lane) = (&mut waves[number / lanes], number % lanes);
            *exec |= 1 << lane;
            for (axis, id) in item.into_iter().enumerate().take(self.id_count as usize) {
                if self.packed_ids { ids[0][lane] |= id << (10 * axis) } else { ids[axis][lane] = id }
            }
        }
        waves
    }
}

fn mode_of(descriptor: &KernelDescriptor) -> Mode {
    let fields = [
        (Field::FloatRoundMode32, 1),
        (Field::FloatRoundMode16_64, 1 << 2),
        (Field::FloatDenormMode32, 1 << 4),
        (Field::FloatDenormMode16_64, 1 << 6),
        (Field::EnableDx10Clamp, Mode::DX10_CLAMP),
        (Field::EnableIeeeMode, Mode::IEEE),
        (Field::Fp16Ovfl, Mode::FP16_OVERFLOW),
    ];
    Mode(fields.into_iter().map(|(field, unit)| descriptor.get(field) * unit).sum())
}

fn exceptions_of(descriptor: &KernelDescriptor) -> u8 {
    let fields = [
        Field::EnableExceptionFpInvalidOperation,
        Field::EnableExceptionFpDenormalSource,
        Field::EnableExceptionFpDivisionByZero,
        Field::EnableExceptionFpOverflow,
        Field::EnableExceptionFpUnderflow,
        Field::EnableExceptionFpInexact,
        Field::EnableExceptionIntDivideByZero,
    ];
    fields.into_iter().rev().fold(0, |bits, field| bits << 1 | u8::from(descriptor.is_set(field)))
}

fn user_sgprs(
    descriptor: &KernelDescriptor,
    dispatch: &Dispatch,
    memory: &Memory,
) -> Result<[u32; MAX_USER_SGPRS], StartError> {
    let mut values = Vec::with_capacity(MAX_USER_SGPRS);
    for (kind, _) in descriptor.user_sgprs() {
        let value = match kind {
            UserSgpr::PrivateSegmentBuffer => scratch_resource(descriptor),
            UserSgpr::DispatchPtr => dispatch.packet.into(),
            UserSgpr::QueuePtr => dispatch.queue.into(),
            UserSgpr::KernargSegmentPtr => dispatch.kernarg.into(),
            UserSgpr::DispatchId => dispatch.id.into(),
            UserSgpr::FlatScratchInit => SCRATCH_AREA.into(),
            UserSgpr::PrivateSegmentSize => dispatch.scratch_size.next_multiple_of(4).into(),
        };
        values.extend((0..kind.dwords()).map(|dword| (value >> (32 * dword)) as u32));
    }
    let mut preloaded = vec![0u32; descriptor.get(Field::KernargPreloadLength) as usize];
    let address = dispatch.kernarg.wrapping_add(u64::from(descriptor.get(Field::KernargPreloadOffset)) * 4);
    memory.read(address, bytemuck::cast_slice_mut(&mut preloaded)).map_err(|_| StartError::Preload(address))?;
    values.extend(preloaded);
    values.extend(dispatch.registers.iter().flat_map(|registers| registers.user_data));
    let count = descriptor.user_sgpr_count();
    if count as usize > MAX_USER_SGPRS {
        return Err(StartError::UserSgprs(count));
    }
    values.truncate(count as usize);
    Ok(array::from_fn(|number| values.get(number).copied().unwrap_or(POISON)))
}

/// A buffer that interleaves the lanes' dwords, and has no limit.
fn scratch_resource(descriptor: &KernelDescriptor) -> u128 {
    const SWIZZLE: u128 = 1 << 63;
    const ADD_LANE: u128 = 1 << 119;
    const NO_RANGE_CHECK: u128 = 2 << 124;
    let index_stride = u128::from(descriptor.wave_size().lanes().ilog2() - 3) << 117;
    let range = if descriptor.chip().generation() >= Generation::Gfx10 { NO_RANGE_CHECK } else { 0 };
    u128::from(SCRATCH_AREA) | SWIZZLE | 0xffff_ffff << 64 | 0x24fac << 96 | index_stride | ADD_LANE | range
}

fn system_sgprs(descriptor: &KernelDescriptor) -> SystemSgprs {
    let chip = descriptor.chip();
    let mut next = descriptor.user_sgpr_count() as u8;
    let mut take = |field, possible: bool| {
        let wanted = possible && descriptor.is_set(field);
        next += u8::from(wanted);
        if wanted { Slot::sgpr(next - 1) } else { Slot::DISCARD }
    };
    let axes = [Field::EnableSgprWorkgroupIdX, Field::EnableSgprWorkgroupIdY, Field::EnableSgprWorkgroupIdZ];
    SystemSgprs {
        workgroup: axes.map(|field| take(field, !chip.has_architected_sgprs())),
        info: take(Field::EnableSgprWorkgroupInfo, true),
        scratch_offset: take(Field::EnablePrivateSegment, !chip.has_architected_flat_scratch()),
        end: next,
    }
}
