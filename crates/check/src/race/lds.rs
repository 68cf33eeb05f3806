//! The history of a line of LDS, which is dropped once every wave is ordered after all of it.

use super::history::{Current, History, Meeting, Stamp};
use crate::class::Class;

/// Where a wave stands among the rounds of the barrier.
#[derive(Clone, Copy)]
pub(super) struct Rounds {
    /// The round that its accesses belong to.
    pub(super) current: u64,
    /// It is ordered after all rounds before this one.
    pub(super) first_unknown: u64,
}

#[derive(Default)]
pub(super) struct LdsLine {
    /// The latest round in which it was touched.
    round: u64,
    /// It has accesses from several rounds, as it can if arriving at the barrier and passing it are two instructions.
    spans_rounds: bool,
    /// The bytes that have a history.
    touched: u64,
    repeats: Repeats,
    history: History,
}

/// The accesses that would add nothing to the history, because an equivalent one is there.
#[derive(Default)]
struct Repeats {
    class: Option<Class>,
    /// The bytes that any wave can access again with that class.
    for_all: u64,
    /// The ones that `wave` can.
    for_wave: u64,
    wave: u8,
}

impl LdsLine {
    /// Adds an access to some bytes. `meet` hears of earlier accesses, with the bytes that they share.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        current: &Current,
        (wave, class, rounds): (u8, Class, Rounds),
        bytes: u64,
        meet: impl FnMut(Meeting, Stamp, u64),
    ) {
        if self.round < rounds.first_unknown {
            self.history.clear();
            (self.round, self.spans_rounds, self.touched, self.repeats) =
                (rounds.current, false, 0, Repeats::default());
        } else if self.round != rounds.current {
            (self.round, self.spans_rounds, self.repeats) = (self.round.max(rounds.current), true, Repeats::default());
        }
        let repeats = &mut self.repeats;
        if repeats.class != Some(class) {
            *repeats = Repeats { class: Some(class), ..Repeats::default() };
        }
        if repeats.wave != wave {
            (repeats.wave, repeats.for_wave) = (wave, 0);
        }
        if bytes & !(repeats.for_all | repeats.for_wave) == 0 {
            return;
        }
        let (for_wave, for_all) = if self.touched & bytes == 0 {
            self.history.add_first(current.stamp, bytes);
            (bytes, 0)
        } else {
            let alike = self.history.add(current, bytes, meet);
            (alike.bytes, alike.of_other_waves)
        };
        self.touched |= bytes;
        if class != Class::Store && !self.spans_rounds && !current.stays_exact {
            repeats.for_wave |= for_wave;
            repeats.for_all |= for_all;
        }
    }
}
