//! Tells the races that Triton's compiler adds, and that do no harm, from those of the program.
//!
//! If a block has fewer elements than the workgroup has lanes, Triton replicates it: several waves load each element
//! and compute with it, and only the first of them stores the result. An update in place is then a race between that
//! store and the loads of the other waves, but those throw their value away.
//!
//! So such a race is in doubt until the dispatch has ended, and is reported only on evidence that it matters:
//!
//! - A load after the store gets a value that is followed like an undefined one. The evidence is a use of it.
//! - A load before the store has not been followed. The evidence is that only one other wave has loaded the element,
//!   or that the last wave of the workgroup makes the store too, which it never does for a replicated block.

use smallvec::SmallVec;
use wavetap_emu::{MemoryAccess, MemorySpace, Source, Treatment, Undefined, Wave};
use wavetap_isa::Direction;

use crate::class::Class;
use crate::dispatch::{DispatchChecker, Evidence};
use crate::lines::{LINE_SIZE, LineBytes};
use crate::race::Actor;
use crate::sites::Site;

/// What the checker of a workgroup keeps for this.
#[derive(Default)]
pub(super) struct Replicas {
    last_wave: u32,
    /// The wave and the instruction of the latest access, which the emulator can show twice.
    latest: (u32, u64),
    /// The bytes of that load that have raced with a store.
    racing: SmallVec<[LineBytes; 4]>,
}

impl Replicas {
    pub(super) fn start(&mut self, waves: usize) {
        *self = Self { last_wave: waves as u32 - 1, ..Self::default() };
    }

    /// Comes before the access is checked for races.
    pub(super) fn begin_access(&mut self, dispatch: &DispatchChecker, wave: &Wave, access: &MemoryAccess, site: &Site) {
        if self.latest != (wave.index(), access.pc) {
            self.latest = (wave.index(), access.pc);
            self.racing.clear();
        }
        if access.direction == Direction::Store && wave.index() == self.last_wave {
            dispatch.add_evidence(site.number, Evidence::IsStoredByLastWave);
        }
    }

    /// Whether a race between two waves of the workgroup is in doubt. The later access comes first in `sites` and
    /// `classes`, and `earlier` has made the other.
    pub(super) fn doubts(
        &mut self,
        dispatch: &DispatchChecker,
        (sites, classes): ([u16; 2], [Class; 2]),
        earlier: Actor,
        (space, shared): (MemorySpace, LineBytes),
    ) -> bool {
        match (classes, earlier) {
            _ if !dispatch.kernel.is_from_triton || space != MemorySpace::Global => return false,
            ([Class::Load, store], _) if store.is_plain_store() => {
                if !self.racing.contains(&shared) {
                    self.racing.push(shared);
                }
            }
            ([store, Class::Load], Actor::SeveralWaves { .. }) if store.is_plain_store() => {
                dispatch.add_evidence(sites[1], Evidence::PrecedesRacingStore);
            }
            _ => return false,
        }
        true
    }

    pub(super) fn has_racing_load(&self) -> bool {
        !self.racing.is_empty()
    }

    /// The value to follow, if any of the `size` bytes at `address` that the latest load reads has raced.
    pub(super) fn racing_value(&self, site: &Site, address: u64, size: u32) -> Option<Undefined> {
        let has_raced =
            |at: u64| self.racing.iter().any(|it| it.line == at / LINE_SIZE && it.bytes >> (at % LINE_SIZE) & 1 != 0);
        let bytes = (0..u64::from(size)).filter(|byte| has_raced(address.wrapping_add(*byte)));
        let bits = bytes.map(|byte| 0xff << (8 * byte)).sum();
        (bits != 0).then_some(Undefined {
            bits,
            source: Source::RacingLoad { site: site.number },
            treatment: Treatment::Copied,
        })
    }
}
