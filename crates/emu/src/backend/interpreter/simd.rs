//! Lets one piece of Rust be compiled for several sets of vector instructions, and picks among them at run time.

use crate::numeric::F16;
use crate::state::Tier;

/// The widest vectors that code may use. Only [`Simd::of`] makes one, so the host has them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Simd(Tier);

impl Simd {
    /// Those that go with a tier.
    pub fn of(tier: Tier) -> Self {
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

    /// The width of its vectors, or zero if it has none.
    #[inline(always)]
    pub(super) fn vector_bytes(self) -> usize {
        [0, 0, 32, 64][self.0 as usize]
    }

    /// The halves at bit `shift` of some dwords, as singles. Stable Rust has no way to the host's instruction but this.
    #[inline(always)]
    pub(super) fn widen_halves(self, words: &[u32; 32], shift: u32) -> [f32; 32] {
        let mut halves = [0u16; 32];
        for lane in 0..32 {
            halves[lane] = (words[lane] >> shift) as u16;
        }
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the tier is available.
        unsafe {
            use bytemuck::must_cast;
            use std::arch::x86_64::{_mm256_cvtph_ps, _mm512_cvtph_ps};
            if self.0 == Tier::Avx512 {
                let [a, b] = must_cast(halves);
                return must_cast([_mm512_cvtph_ps(a), _mm512_cvtph_ps(b)]);
            } else if self.0 == Tier::Avx2 {
                let [a, b, c, d] = must_cast(halves);
                return must_cast([_mm256_cvtph_ps(a), _mm256_cvtph_ps(b), _mm256_cvtph_ps(c), _mm256_cvtph_ps(d)]);
            }
        }
        halves.map(|half| F16(half).to_f32())
    }

    /// Runs a closure, which must be `#[inline(always)]`, with up to AVX2.
    #[inline(always)]
    pub fn run<R>(self, work: impl FnOnce() -> R) -> R {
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

    /// The same with up to AVX-512, for the few loops that are worth a third copy. The closure gets `self` as a
    /// constant, so that each copy keeps only its own branches.
    #[inline(always)]
    pub(super) fn run_widest<R>(self, work: impl FnOnce(Self) -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        if self.0 == Tier::Avx512 {
            #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,f16c,bmi1,bmi2")]
            fn with_avx512<R>(work: impl FnOnce(Simd) -> R) -> R {
                work(Simd(Tier::Avx512))
            }
            // SAFETY: the tier is available.
            return unsafe { with_avx512(work) };
        }
        match self.0 {
            Tier::Avx2 => Self(Tier::Avx2).run(
                #[inline(always)]
                || work(Self(Tier::Avx2)),
            ),
            _ => work(self.min(Self(Tier::Interpreter))),
        }
    }
}
