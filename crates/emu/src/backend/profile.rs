//! Learns where the accesses of a block go, while the block is interpreted.
//!
//! Most accesses have the same pattern every time: all lanes read one address, or consecutive ones, or a tile. Seeing
//! that is simpler than proving it, and it also works for addresses that went through a mask, a division or memory. The
//! compiler then emits one check that the pattern still holds, one range check, and plain moves.

use foldhash::HashMap;

use super::interpreter::{LaneAddresses, Observer};
use crate::fault::Raised;
use crate::ir::{Access, AddressSpace, Node};
use crate::state::{Context, LaneTarget, Resource, Wave, is_scratch, lanes_of};

/// No host vector has more lanes.
const MAX_WIDTH: usize = 16;
/// Lanes that are further apart than this are not worth a pattern.
const MAX_DISTANCE: u64 = 1 << 24;

/// The memory that an access goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Global,
    Lds,
    Scratch,
    /// More than one, or one that only the interpreter knows.
    Mixed,
}

/// What has been seen of one access.
#[derive(Clone, PartialEq)]
struct Seen {
    route: Option<Route>,
    /// The [`Resource::LAYOUT_BITS`] of a buffer.
    layout: Option<[u64; 2]>,
    /// The distance of each lane's address from that of some lane in the same host vector, as far as it has been seen.
    /// `None` once two vectors have disagreed.
    distances: Option<[Option<i32>; MAX_WIDTH]>,
}

/// What compiled code may expect of an access.
pub(crate) struct Expectation {
    pub(crate) route: Route,
    pub(crate) layout: Option<[u64; 2]>,
    /// For each lane of a host vector, how far its address is from the lowest.
    pub(crate) pattern: Option<Vec<u32>>,
}

/// What has been seen of a block.
#[derive(Clone, PartialEq)]
pub(crate) struct Profile {
    /// The lanes of a host vector.
    width: usize,
    /// The lanes of a wave.
    lanes: usize,
    /// By the position of the instruction, and by whether the access names LDS, since a load into LDS makes two.
    accesses: HashMap<(usize, bool), Seen>,
}

impl Profile {
    pub(crate) fn new(width: usize, lanes: usize) -> Self {
        Self { width, lanes, accesses: HashMap::default() }
    }

    pub(crate) fn lanes(&self) -> usize {
        self.lanes
    }

    pub(crate) fn expectation(&self, node: &Node, access: &Access) -> Expectation {
        let seen = self.accesses.get(&(node.instruction.into(), access.space == AddressSpace::Lds));
        let by_space = match access.space {
            AddressSpace::Lds => Route::Lds,
            AddressSpace::Scratch => Route::Scratch,
            _ => Route::Global,
        };
        Expectation {
            route: seen.and_then(|seen| seen.route).unwrap_or(by_space),
            layout: seen.and_then(|seen| seen.layout),
            pattern: seen.and_then(|seen| completed(&seen.distances?[..self.width])),
        }
    }
}

/// Guesses the lanes that were never active, by continuing the step between the first two that were.
fn completed(distances: &[Option<i32>]) -> Option<Vec<u32>> {
    let mut known = distances.iter().zip(0..).filter_map(|(distance, lane)| Some((lane, (*distance)?)));
    let (first_lane, first) = known.next()?;
    let step = known.next().map_or(0, |(lane, distance)| (distance - first) / (lane - first_lane));
    let all: Vec<i32> =
        distances.iter().zip(0..).map(|(it, lane)| it.unwrap_or(first + (lane - first_lane) * step)).collect();
    let lowest = *all.iter().min()?;
    Some(all.into_iter().map(|distance| distance.abs_diff(lowest)).collect())
}

impl Observer for Profile {
    fn access(
        &mut self,
        position: usize,
        _: &mut Wave,
        _: &mut Context,
        addresses: &LaneAddresses,
    ) -> Result<(), Raised> {
        let space = addresses.access.space;
        if space == AddressSpace::Scalar {
            return Ok(());
        }
        let unseen = Seen { route: None, layout: None, distances: Some([None; MAX_WIDTH]) };
        let seen = self.accesses.entry((position, space == AddressSpace::Lds)).or_insert(unseen);
        if let Some(bits) = addresses.resource_bits() {
            let layout = [0, 1].map(|half| bits[half] & Resource::LAYOUT_BITS[half]);
            if *seen.layout.get_or_insert(layout) != layout {
                seen.route = Some(Route::Mixed);
            }
        }
        let target_of = addresses.targets();
        for first in (0..self.lanes).step_by(self.width) {
            let mut vector = [None; MAX_WIDTH];
            for lane in lanes_of(addresses.lanes >> first & ((1 << self.width) - 1)) {
                vector[lane] = seen.add_lane(target_of(first + lane));
            }
            seen.distances = seen.distances.and_then(|known| merged(known, vector));
        }
        Ok(())
    }
}

impl Seen {
    /// Gives the lane's address.
    #[inline(always)]
    fn add_lane(&mut self, target: LaneTarget) -> Option<u64> {
        let route = match target {
            LaneTarget::Nowhere => {
                self.distances = None;
                return None;
            }
            LaneTarget::Lds(_) => Route::Lds,
            LaneTarget::Global(address) if !is_scratch(address) => Route::Global,
            LaneTarget::Interleaved { base, .. } if is_scratch(base) => Route::Scratch,
            _ => Route::Mixed,
        };
        self.route = Some(if self.route.is_none_or(|earlier| earlier == route) { route } else { Route::Mixed });
        if let LaneTarget::Lds(offset) = target { Some(offset.into()) } else { target.global_address() }
    }
}

/// Adds the addresses of one vector's active lanes. Gives nothing if they contradict what is known.
fn merged(
    mut known: [Option<i32>; MAX_WIDTH],
    addresses: [Option<u64>; MAX_WIDTH],
) -> Option<[Option<i32>; MAX_WIDTH]> {
    let in_both =
        known.iter().zip(addresses).find_map(|(distance, address)| Some(address?.wrapping_sub((*distance)? as u64)));
    let is_first = known.iter().all(Option::is_none);
    let Some(origin) = in_both.or(addresses.into_iter().flatten().find(|_| is_first)) else { return Some(known) };
    for (known, address) in known.iter_mut().zip(addresses) {
        let Some(distance) = address.map(|address| address.wrapping_sub(origin) as i64) else { continue };
        if distance.unsigned_abs() > MAX_DISTANCE || i64::from(*known.get_or_insert(distance as i32)) != distance {
            return None;
        }
    }
    Some(known)
}
