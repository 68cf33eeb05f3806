//! Loads, stores and atomics.
//!
//! Each first tries to do all lanes within one buffer. If that fails, it goes lane by lane through a [`Port`], which
//! knows every special case and raises the faults.

use super::Run;
use super::addresses::{LaneAddresses, Linear};
use crate::fault::Raised;
use crate::ir::{Access, AddressSpace, Id, Node, Type, Update, Vector};
use crate::state::{Context, LaneTarget, Lanes, Location, Port, Wave, Window, is_scratch, lanes_of};

/// The dwords that a load gives.
pub(super) struct Loaded {
    pub(super) vectors: [Lanes; 4],
    pub(super) scalars: [u32; 16],
}

impl Default for Loaded {
    fn default() -> Self {
        Self { vectors: [[0; 64]; 4], scalars: [0; 16] }
    }
}

/// Calls a function with the size of an access as a constant.
macro_rules! with_size {
    ($size:expr, $function:ident $arguments:tt) => {
        match $size {
            1 => $function::<1> $arguments,
            2 => $function::<2> $arguments,
            4 => $function::<4> $arguments,
            8 => $function::<8> $arguments,
            12 => $function::<12> $arguments,
            _ => $function::<16> $arguments,
        }
    };
}

impl Run<'_, '_> {
    #[inline(always)]
    pub(super) fn load(&mut self, access: &Access, node: &Node) -> Result<(), Raised> {
        let addresses = LaneAddresses::new(access, node, &self.values, self.active);
        if access.space == AddressSpace::Scalar {
            return load_scalars(&addresses, self.wave, self.context, &mut self.loaded.scalars);
        }
        let rows = &mut self.loaded.vectors;
        rows[..access.dwords()].fill([0; 64]);
        if !self.simd.is_reference()
            && let Some(linear) = addresses.linear(self.linear)
            && let Some((window, location)) = window_of(linear, access, self.context)
            && with_size!(access.size, gather(window, linear, rows)).is_some()
        {
            self.wave.last_read = Some(location);
            return Ok(());
        }
        load_lane_by_lane(&addresses, port_for(&addresses, self.wave, self.context), rows)
    }

    #[inline(always)]
    pub(super) fn store(&mut self, access: &Access, node: &Node) -> Result<(), Raised> {
        let addresses = LaneAddresses::new(access, node, &self.values, self.active);
        let data = &node.operands[access.address_operands()..];
        if !self.simd.is_reference()
            && let Some(linear) = addresses.linear(self.linear)
            && let Some((window, _)) = window_of(linear, access, self.context)
        {
            let rows = std::array::from_fn(|at| &self.values.vector(data[at.min(data.len() - 1)]).low);
            // Storing the first lanes again does no harm.
            if with_size!(access.size, scatter(window, linear, rows)).is_some() {
                self.context.changed |= !linear.is_lds;
                return Ok(());
            }
        }
        store_lane_by_lane(&addresses, port_for(&addresses, self.wave, self.context))
    }

    #[inline(always)]
    pub(super) fn atomic(&mut self, id: Id, access: &Access, update: &Update, node: &Node) -> Result<(), Raised> {
        let addresses = LaneAddresses::new(access, node, &self.values, self.active);
        let data = [0, 1].map(|at| node.operands[access.address_operands() + at]);
        let (mut olds, mut left) = (Vector::ZERO, addresses.lanes);
        // A debugger can have the instruction tried again, so no lane may be done if another faults.
        let may_retry = self.wave.debug.attached && access.may_reach_memory();
        if !self.simd.is_reference()
            && !may_retry
            && let Some(linear) = addresses.linear(self.linear)
            && let Some((window, location)) = window_of(linear, access, self.context)
        {
            let data = data.map(|it| self.values.vector(it));
            let has_changed;
            (left, has_changed) = match (access.size, update) {
                (4, Update::Add) => update_all::<false>(window, linear, &Update::Add, data, &mut olds),
                (4, _) => update_all::<false>(window, linear, update, data, &mut olds),
                (_, Update::Add) => update_all::<true>(window, linear, &Update::Add, data, &mut olds),
                _ => update_all::<true>(window, linear, update, data, &mut olds),
            };
            self.context.changed |= has_changed;
            self.wave.last_read = Some(location);
        }
        if left != 0 {
            let mut port = port_for(&addresses, self.wave, self.context);
            let mut update_lane = |lane, change: &dyn Fn(u64) -> u64| {
                let target = addresses.target(lane, 0..access.size.into());
                port.attempt(lane_of(access, lane), |port| port.update(target, access.size == 8, change))
            };
            for lane in lanes_of(if may_retry { left } else { 0 }) {
                update_lane(lane, &|old| old)?;
            }
            for lane in lanes_of(left) {
                let [data, other] = data.map(|it| self.values.in_lane(it, lane));
                olds.set_wide(lane, update_lane(lane, &|old| update.apply(old, data, other))?);
            }
        }
        match node.is_uniform {
            _ if node.ty == Type::Nothing => {}
            true => self.values.set_uniform(id, node.ty, olds.wide(0)),
            false => *self.values.vector_mut(id) = olds,
        }
        Ok(())
    }
}

fn lane_of(access: &Access, lane: usize) -> Option<usize> {
    (access.space != AddressSpace::Scalar).then_some(lane)
}

/// Prepares to go lane by lane.
#[inline(never)]
fn port_for<'a, 'c>(addresses: &LaneAddresses, wave: &'a mut Wave, context: &'a mut Context<'c>) -> Port<'a, 'c> {
    if matches!(addresses.access.space, AddressSpace::Global | AddressSpace::Flat) {
        let mut room = Linear::EMPTY;
        addresses.show(wave, context, &mut room, |monitor, piece| monitor.scatter(wave, piece));
    }
    Port::new(wave, context, addresses.access.site, addresses.access.pc)
}

/// The memory that the first lane goes to.
#[inline(always)]
fn window_of<'a>(linear: &Linear, access: &Access, context: &'a mut Context) -> Option<(Window<'a>, Location)> {
    let first = linear.addresses[lanes_of(linear.lanes).next()?];
    match linear.is_lds {
        true => Some((Window::over(0, context.lds), Location::Lds(first as u32))),
        false => (!is_scratch(first)).then(|| (context.memory.window(access.site, first), Location::Global(first))),
    }
}

/// Whether 32 lanes from `first` on all take part, and have consecutive dwords.
#[inline(always)]
fn is_contiguous(linear: &Linear, first: usize) -> bool {
    let mut differences = 0;
    for lane in 0..32 {
        differences |= linear.addresses[first + lane].wrapping_sub(4 * lane as u64) ^ linear.addresses[first];
    }
    differences == 0 && (linear.lanes >> first) as u32 == u32::MAX
}

#[inline(always)]
fn gather<const SIZE: usize>(window: Window, linear: &Linear, rows: &mut [Lanes; 4]) -> Option<()> {
    for first in [0, 32] {
        if SIZE == 4 && is_contiguous(linear, first) {
            rows[0][first..first + 32].copy_from_slice(&window.read::<[u32; 32]>(linear.addresses[first])?);
            continue;
        }
        for lane in lanes_of(linear.lanes & 0xffff_ffff << first) {
            let mut dwords = [0u32; 4];
            bytemuck::bytes_of_mut(&mut dwords)[..SIZE]
                .copy_from_slice(&window.read::<[u8; SIZE]>(linear.addresses[lane])?);
            for number in 0..SIZE.div_ceil(4) {
                rows[number][lane] = dwords[number];
            }
        }
    }
    Some(())
}

/// Of lanes with the same address, the highest wins.
#[inline(always)]
fn scatter<const SIZE: usize>(window: Window, linear: &Linear, rows: [&Lanes; 4]) -> Option<()> {
    for first in [0, 32] {
        if SIZE == 4 && is_contiguous(linear, first) {
            window.write(linear.addresses[first], rows[0].as_chunks::<32>().0[first / 32])?;
            continue;
        }
        for lane in lanes_of(linear.lanes & 0xffff_ffff << first) {
            let dwords = [rows[0][lane], rows[1][lane], rows[2][lane], rows[3][lane]];
            window.write::<[u8; SIZE]>(linear.addresses[lane], *bytemuck::bytes_of(&dwords).first_chunk()?)?;
        }
    }
    Some(())
}

/// Goes on while lanes are aligned and inside the window. Gives those that are left, and whether global memory changed.
#[inline(always)]
fn update_all<const WIDE: bool>(
    window: Window,
    linear: &Linear,
    update: &Update,
    data: [&Vector; 2],
    olds: &mut Vector,
) -> (u64, bool) {
    let (size, width) = if WIDE { (8, u64::MAX) } else { (4, u32::MAX.into()) };
    let mut has_changed = false;
    for lane in lanes_of(linear.lanes) {
        let (address, data, other) = (linear.addresses[lane], data[0].wide(lane) & width, data[1].wide(lane) & width);
        let change = |old| update.apply(old, data, other) & width;
        let old = match linear.is_lds {
            _ if address % size != 0 => None,
            // Only this thread can see a workgroup's LDS.
            true if WIDE => window.read(address).filter(|&old| window.write(address, change(old)).is_some()),
            true => window
                .read::<u32>(address)
                .map(u64::from)
                .filter(|&old| window.write(address, change(old) as u32).is_some()),
            false if matches!(update, Update::Add) => window.add(address, WIDE, data),
            false => window.update(address, WIDE, change),
        };
        let Some(old) = old else { return (linear.lanes >> lane << lane, has_changed) };
        has_changed = has_changed || !linear.is_lds && change(old) != old;
        olds.low[lane] = old as u32;
        if WIDE {
            olds.high[lane] = (old >> 32) as u32;
        }
    }
    (0, has_changed)
}

#[inline(never)]
fn load_lane_by_lane(addresses: &LaneAddresses, mut port: Port, rows: &mut [Lanes; 4]) -> Result<(), Raised> {
    for lane in lanes_of(addresses.lanes) {
        let mut dwords = [0u32; 4];
        for (target, bytes) in addresses.pieces(lane) {
            let bytes = &mut bytemuck::bytes_of_mut(&mut dwords)[bytes];
            port.attempt(Some(lane), |port| port.read(target, bytes))?;
        }
        rows.iter_mut().zip(dwords).for_each(|(row, dword)| row[lane] = dword);
    }
    Ok(())
}

#[inline(never)]
fn store_lane_by_lane(addresses: &LaneAddresses, mut port: Port) -> Result<(), Raised> {
    for lane in lanes_of(addresses.lanes) {
        let data = addresses.stored_by(lane).to_le_bytes();
        for (target, bytes) in addresses.pieces(lane) {
            port.attempt(lane_of(addresses.access, lane), |port| port.write(target, &data[bytes.clone()]))?;
        }
    }
    Ok(())
}

#[inline(never)]
fn load_scalars(
    addresses: &LaneAddresses,
    wave: &mut Wave,
    context: &mut Context,
    dwords: &mut [u32; 16],
) -> Result<(), Raised> {
    let (size, site) = (addresses.size(), addresses.access.site);
    *dwords = [0; 16];
    let (target @ LaneTarget::Global(address), 1) = (addresses.target(0, 0..size), addresses.lanes) else {
        return Ok(());
    };
    // LLVM widens a load as far as its alignment allows, which can be past the end of a buffer.
    let mapped = if is_scratch(address) { 0 } else { context.memory.window(site, address).remaining(address) };
    let is_widened = (1..size.into()).contains(&mapped) && address.is_multiple_of(size.next_power_of_two().into());
    let wanted = if is_widened { mapped as usize } else { size as usize };
    let bytes = &mut bytemuck::bytes_of_mut(dwords)[..wanted];
    Port::new(wave, context, site, addresses.access.pc).attempt(None, |port| port.read(target, bytes))
}
