//! The counts of what a dispatch has executed.

use std::fmt;

/// A way to execute guest code. All give the same results, and each is faster than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// Interprets one lane at a time, and takes no shortcut. The other tiers are tested against it.
    Reference,
    /// Interprets whole registers at a time. It runs on any host.
    Interpreter,
    /// Compiles code that runs often to x86-64 with AVX2, and interprets the rest.
    Avx2,
    /// The same with AVX-512.
    Avx512,
}

impl Tier {
    /// Every tier, the slowest first.
    pub const ALL: [Self; 4] = [Self::Reference, Self::Interpreter, Self::Avx2, Self::Avx512];

    /// The fastest tier that this host can run.
    pub fn fastest() -> Self {
        Self::available().last().unwrap_or(Self::Interpreter)
    }

    /// The tiers that this host can run, the slowest first.
    pub fn available() -> impl DoubleEndedIterator<Item = Self> {
        Self::ALL.into_iter().filter(|tier| tier.is_available())
    }

    /// Whether the host has the instructions that the tier needs.
    pub fn is_available(self) -> bool {
        match self {
            Self::Reference | Self::Interpreter => true,
            #[cfg(all(target_arch = "x86_64", unix))]
            Self::Avx2 | Self::Avx512 => {
                use std::arch::is_x86_feature_detected as has;
                let scalar = has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt");
                let avx512 = || has!("avx512f") && has!("avx512bw") && has!("avx512cd") && has!("avx512dq");
                scalar
                    && has!("avx2")
                    && has!("fma")
                    && has!("f16c")
                    && (self == Self::Avx2 || avx512() && has!("avx512vl"))
            }
            #[cfg(not(all(target_arch = "x86_64", unix)))]
            Self::Avx2 | Self::Avx512 => false,
        }
    }

    /// Its name in options and statistics.
    pub fn name(self) -> &'static str {
        ["reference", "interpreter", "avx2", "avx512"][self as usize]
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// What a dispatch has executed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The waves that started.
    pub waves: u64,
    /// Instructions, once for each wave that executed them.
    pub wave_instructions: u64,
    /// The sum of the EXEC bits that were set before each instruction.
    pub lane_instructions: u64,
    /// Accesses by a lane beyond its workgroup's LDS, which read zero or were dropped.
    pub lds_out_of_range: u64,
    /// How `wave_instructions` divide among the tiers, in the order of [`Tier::ALL`].
    pub by_tier: [u64; Tier::ALL.len()],
    /// How often compiled code met a case that it was not made for, and left a few instructions to the interpreter.
    pub fallbacks: u64,
}

impl Stats {
    /// The wave instructions that one tier executed.
    pub fn instructions_in(&self, tier: Tier) -> u64 {
        self.by_tier[tier as usize]
    }

    #[inline(always)]
    pub(crate) fn count(&mut self, tier: Tier, wave_instructions: u64, lane_instructions: u64) {
        self.wave_instructions += wave_instructions;
        self.lane_instructions += lane_instructions;
        self.by_tier[tier as usize] += wave_instructions;
    }

    /// Takes back instructions that were counted with their block, but that a fault kept from running.
    pub(crate) fn uncount(&mut self, tier: Tier, wave_instructions: u64, lane_instructions: u64) {
        self.wave_instructions -= wave_instructions;
        self.lane_instructions -= lane_instructions;
        self.by_tier[tier as usize] -= wave_instructions;
    }
}

impl std::ops::AddAssign for Stats {
    fn add_assign(&mut self, other: Self) {
        self.waves += other.waves;
        self.wave_instructions += other.wave_instructions;
        self.lane_instructions += other.lane_instructions;
        self.lds_out_of_range += other.lds_out_of_range;
        self.fallbacks += other.fallbacks;
        self.by_tier.iter_mut().zip(other.by_tier).for_each(|(own, more)| *own += more);
    }
}
