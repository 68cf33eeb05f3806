//! Where the history of each line is kept, and what has been released there.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::clock::Clock;
use super::history::History;
use crate::lines::{LINE_SIZE, LineBytes};
use crate::lock;

pub(crate) const LINES_PER_PAGE: u64 = 64;

/// For each byte that has been written by a release, what a wave learns by reading it.
#[derive(Default)]
pub(crate) struct Releases(HashMap<u64, SmallVec<[(u64, Clock); 1]>>);

impl Releases {
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    pub(crate) fn at(&self, LineBytes { line, bytes }: LineBytes) -> impl Iterator<Item = &Clock> {
        self.0.get(&line).into_iter().flatten().filter(move |(own, _)| own & bytes != 0).map(|(_, clock)| clock)
    }

    /// Makes some bytes release `clock`, and also what they did before if `is_kept` says so.
    pub(crate) fn set(
        &mut self,
        LineBytes { line, bytes }: LineBytes,
        clock: &Clock,
        is_kept: impl Fn(&Clock) -> bool,
    ) {
        let (parts, mut left) = (self.0.entry(line).or_default(), bytes);
        for at in 0..parts.len() {
            let shared = parts[at].0 & bytes;
            parts[at].0 &= !shared;
            if shared != 0 && is_kept(&parts[at].1) {
                let mut joined = parts[at].1.clone();
                joined.join(clock);
                parts.push((shared, joined));
                left &= !shared;
            }
        }
        parts.retain(|(own, _)| *own != 0);
        match parts.iter_mut().find(|(_, known)| known.is(clock)) {
            Some((own, _)) => *own |= left,
            None => parts.extend((left != 0).then(|| (left, clock.clone()))),
        }
    }
}

/// The shadow of 4 KiB of global memory.
pub(crate) struct Page {
    pub(crate) lines: [History; LINES_PER_PAGE as usize],
    pub(crate) releases: Releases,
}

pub(crate) type SharedPage = Arc<Mutex<Page>>;

/// The pages that a dispatch has touched, in several maps so that threads seldom wait for one another.
#[derive(Default)]
pub(crate) struct GlobalShadow([Mutex<HashMap<u64, SharedPage>>; 16]);

impl GlobalShadow {
    /// Drops the history of some addresses, which now belong to a new buffer.
    pub(crate) fn forget(&self, addresses: Range<u64>) {
        let lines = addresses.start / LINE_SIZE..addresses.end.div_ceil(LINE_SIZE);
        for number in lines.start / LINES_PER_PAGE..lines.end.div_ceil(LINES_PER_PAGE) {
            let Some(page) = lock(&self.0[number as usize % self.0.len()]).get(&number).cloned() else { continue };
            let histories = &mut lock(&page).lines;
            let numbered = histories.iter_mut().zip(number * LINES_PER_PAGE..);
            numbered.filter(|(_, line)| lines.contains(line)).for_each(|(history, _)| history.clear());
        }
    }

    fn page(&self, number: u64) -> SharedPage {
        let new = || {
            Arc::new(Mutex::new(Page {
                lines: std::array::from_fn(|_| History::default()),
                releases: Releases::default(),
            }))
        };
        lock(&self.0[number as usize % self.0.len()]).entry(number).or_insert_with(new).clone()
    }
}

/// The pages that one workgroup has used lately, which it finds with no lock.
pub(crate) struct RecentPages([Option<(u64, SharedPage)>; 256]);

impl Default for RecentPages {
    fn default() -> Self {
        Self([const { None }; _])
    }
}

impl RecentPages {
    #[inline(always)]
    pub(crate) fn get(&mut self, shadow: &GlobalShadow, line: u64) -> &Mutex<Page> {
        let number = line / LINES_PER_PAGE;
        // Buffers often lie a power of two apart.
        let recent = &mut self.0[(number ^ number >> 8 ^ number >> 16 ^ number >> 23) as usize % 256];
        recent.take_if(|(known, _)| *known != number);
        &recent.get_or_insert_with(|| (number, shadow.page(number))).1
    }
}
