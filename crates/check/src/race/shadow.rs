//! Where the history of each line is kept, and what has been released there.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use smallvec::SmallVec;
use wavetap_emu::lock;

use super::clock::Clock;
use super::history::History;
use crate::lines::{LINE_SIZE, LineBytes};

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
    /// For each line, the bytes that two workgroups have loaded and nothing else has touched. Further loads of those
    /// need no record, and so no lock. It changes only under the lock.
    widely_read: [AtomicU64; LINES_PER_PAGE as usize],
    pub(crate) histories: Mutex<Histories>,
}

pub(crate) struct Histories {
    pub(crate) lines: [History; LINES_PER_PAGE as usize],
    pub(crate) releases: Releases,
}

impl Page {
    #[inline(always)]
    pub(crate) fn is_widely_read(&self, LineBytes { line, bytes }: LineBytes) -> bool {
        bytes & !self.widely_read[(line % LINES_PER_PAGE) as usize].load(Relaxed) == 0
    }

    /// Says which of the bytes of an access are widely read now.
    #[inline(always)]
    pub(crate) fn set_widely_read(&self, LineBytes { line, bytes }: LineBytes, widely_read: u64) {
        let word = &self.widely_read[(line % LINES_PER_PAGE) as usize];
        word.store(word.load(Relaxed) & !bytes | widely_read, Relaxed);
    }
}

type SharedPage = Arc<Page>;

/// The pages that a dispatch has touched, in several maps so that threads seldom wait for one another.
#[derive(Default)]
pub(crate) struct GlobalShadow([Mutex<HashMap<u64, SharedPage>>; 16]);

impl GlobalShadow {
    /// Drops the history of some addresses, which now belong to a new buffer.
    pub(crate) fn forget(&self, addresses: Range<u64>) {
        let lines = addresses.start / LINE_SIZE..addresses.end.div_ceil(LINE_SIZE);
        for number in lines.start / LINES_PER_PAGE..lines.end.div_ceil(LINES_PER_PAGE) {
            let Some(page) = lock(&self.0[number as usize % self.0.len()]).get(&number).cloned() else { continue };
            let histories = &mut lock(&page.histories).lines;
            for (history, line) in
                histories.iter_mut().zip(number * LINES_PER_PAGE..).filter(|it| lines.contains(&it.1))
            {
                history.clear();
                page.set_widely_read(LineBytes { line, bytes: u64::MAX }, 0);
            }
        }
    }

    fn page(&self, number: u64) -> SharedPage {
        let new = || {
            let histories =
                Histories { lines: std::array::from_fn(|_| History::default()), releases: Releases::default() };
            Arc::new(Page { widely_read: [const { AtomicU64::new(0) }; _], histories: Mutex::new(histories) })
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
    pub(crate) fn get(&mut self, shadow: &GlobalShadow, line: u64) -> &Page {
        let number = line / LINES_PER_PAGE;
        // Buffers often lie a power of two apart.
        let recent = &mut self.0[(number ^ number >> 8 ^ number >> 16 ^ number >> 23) as usize % 256];
        if recent.as_ref().is_none_or(|(known, _)| *known != number) {
            Self::replace(recent, shadow, number);
        }
        &recent.as_ref().expect("it has just been filled").1
    }

    #[cold]
    fn replace(recent: &mut Option<(u64, SharedPage)>, shadow: &GlobalShadow, number: u64) {
        *recent = Some((number, shadow.page(number)));
    }
}
