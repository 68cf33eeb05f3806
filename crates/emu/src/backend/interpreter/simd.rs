//! Lets one piece of Rust be compiled for several sets of vector instructions, and picks among them at run time.

use crate::state::Tier;

/// The widest vectors that the interpreter may use. Only [`Simd::of`] makes one, so the host has them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Simd(Tier);

impl Simd {
    pub(super) fn of(tier: Tier) -> Self {
        Self(match tier {
            Tier::Interpreter if Tier::Avx2.is_available() => Tier::Avx2,
            _ if tier.is_available() => tier,
            _ => Tier::Interpreter,
        })
    }

    /// Whether lanes are to be taken one by one, with no shortcut.
    pub(super) fn is_reference(self) -> bool {
        self.0 == Tier::Reference
    }

    /// Whether [`Helper::all_lanes`](crate::ir::Helper::all_lanes) may be called.
    pub(super) fn runs_helpers(self) -> bool {
        self.0 >= if cfg!(target_arch = "x86_64") { Tier::Avx2 } else { Tier::Interpreter }
    }

    /// Runs a closure, which must be `#[inline(always)]`, with up to AVX2.
    #[inline(always)]
    pub(super) fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        if self.0 >= Tier::Avx2 {
            #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt,f16c")]
            fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
                work()
            }
            // SAFETY: the tier is available.
            return unsafe { with_avx2(work) };
        }
        work()
    }

    /// The same with up to AVX-512, for the few loops that are worth a third copy.
    #[inline(always)]
    pub(super) fn run_widest<R>(self, work: impl FnOnce() -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        if self.0 == Tier::Avx512 {
            #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi1,bmi2")]
            fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
                work()
            }
            // SAFETY: the tier is available.
            return unsafe { with_avx512(work) };
        }
        self.run(work)
    }
}
