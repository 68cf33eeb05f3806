//! Rust functions that the IR calls, for operations too rare to deserve a formula. Both back ends share them.

use crate::fault::FaultKind;
use crate::state::{Context, Lanes, Wave};

/// A value in each lane. Only one of 64 bits uses `high`.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Vector {
    pub(crate) low: Lanes,
    pub(crate) high: Lanes,
}

impl Vector {
    pub(crate) const ZERO: Self = Self { low: [0; 64], high: [0; 64] };

    #[inline(always)]
    pub(crate) fn wide(&self, lane: usize) -> u64 {
        u64::from(self.low[lane]) | u64::from(self.high[lane]) << 32
    }

    #[inline(always)]
    pub(crate) fn set_wide(&mut self, lane: usize, value: u64) {
        (self.low[lane], self.high[lane]) = (value as u32, (value >> 32) as u32);
    }
}

/// The arguments of a helper in one lane. The bits beyond an argument's type can be anything.
pub(crate) type HelperArguments = [u64; 4];

/// A function of one lane. It also runs on whatever inactive lanes hold, so it must not panic.
pub(crate) trait Helper: Send + Sync {
    fn one_lane(&self, arguments: HelperArguments) -> u64;

    /// The same for the first `lanes` lanes, in a loop that can become host vector instructions.
    ///
    /// # Safety
    ///
    /// On x86-64, [`Tier::Avx2`](crate::Tier::Avx2) must be available.
    unsafe fn all_lanes(&self, arguments: [&Vector; 4], result: &mut Vector, lanes: usize);
}

impl<F: Fn(HelperArguments) -> u64 + Send + Sync> Helper for F {
    fn one_lane(&self, arguments: HelperArguments) -> u64 {
        self(arguments)
    }

    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt"))]
    unsafe fn all_lanes(&self, [a, b, c, d]: [&Vector; 4], result: &mut Vector, lanes: usize) {
        for lane in 0..lanes.min(64) {
            result.set_wide(lane, self([a.wide(lane), b.wide(lane), c.wide(lane), d.wide(lane)]));
        }
    }
}

/// A function of the whole wave and of two uniform values, which gives a uniform value.
pub(crate) type Routine = dyn Fn(&mut Wave, &mut Context, [u64; 2]) -> Result<u64, FaultKind> + Send + Sync;
