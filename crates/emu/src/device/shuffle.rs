//! Another order for the workgroups of a dispatch, chosen by a seed.

use fastrand::Rng;

/// Shuffling more at once would show nothing new.
const MAX_WINDOW: usize = 256;

/// Workgroups are shuffled within windows that fit on the GPU. A kernel may wait for a workgroup with a lower number,
/// since hardware starts them roughly in order, and that one must then be able to start.
pub(super) struct Shuffle {
    seed: u64,
    groups: u64,
    /// The order within a whole window, and within the last one if that is shorter.
    orders: [Vec<u64>; 2],
}

impl Shuffle {
    /// `capacity` workgroups can be in flight at once.
    pub(super) fn new(seed: u64, groups: u64, capacity: usize) -> Self {
        let (mut random, window) = (Rng::with_seed(seed), capacity.min(MAX_WINDOW) as u64);
        let orders = [window, groups % window].map(|len| {
            let mut order = Vec::from_iter(0..len);
            random.shuffle(&mut order);
            order
        });
        Self { seed, groups, orders }
    }

    /// The number in the grid of the workgroup that starts at this position.
    pub(super) fn workgroup(&self, position: u64) -> u64 {
        let window = self.orders[0].len() as u64;
        let first = position - position % window;
        first + self.orders[usize::from(self.groups - first < window)][(position - first) as usize]
    }

    /// What decides the turns of that workgroup's waves.
    pub(super) fn for_waves(&self, position: u64) -> Rng {
        Rng::with_seed(self.seed ^ Rng::with_seed(position).u64(..))
    }
}
