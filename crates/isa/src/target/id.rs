//! Target IDs such as `gfx90a:sramecc+:xnack-`, and the rules that match them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use super::{Chip, spelling};

/// The state of `xnack` or `sramecc` in a target ID.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Setting {
    /// Left open, or not a feature of the chip.
    #[default]
    Any,
    /// Written `-`.
    Off,
    /// Written `+`.
    On,
}

impl Setting {
    fn agrees_with(self, other: Self) -> bool {
        self == Self::Any || other == Self::Any || self == other
    }

    fn or(self, default: Self) -> Self {
        if self == Self::Any { default } else { self }
    }
}

/// Why a target ID cannot be parsed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TargetError {
    /// The part before the first colon names no chip.
    #[error("unknown target {0:?}; a target looks like gfx1100, gfx90a:xnack-, gfx11-generic or MI300X")]
    UnknownChip(String),
    /// A part after a colon is not a feature with its sign.
    #[error("unknown target feature {0:?}; the features are xnack+, xnack-, sramecc+ and sramecc-")]
    UnknownFeature(String),
    /// The chip lacks the feature.
    #[error("{0} has no {1} setting")]
    UnsupportedFeature(Chip, &'static str),
    /// A feature occurs twice.
    #[error("{0} is set twice")]
    RepeatedFeature(&'static str),
}

/// A chip with its `xnack` and `sramecc` settings. It describes either compiled code or a GPU.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    chip: Chip,
    sramecc: Setting,
    xnack: Setting,
}

impl Target {
    /// The chip with both features left open.
    pub fn new(chip: Chip) -> Self {
        Self { chip, sramecc: Setting::Any, xnack: Setting::Any }
    }

    /// Reads an ID from a file, exactly as the runtime would. It may start with a triple.
    pub fn from_id(text: &str) -> Result<Self, TargetError> {
        let id = Self::without_triple(text);
        let mut parts = id.split(':');
        Self::with_features(parts.next().unwrap_or_default().parse()?, parts)
    }

    /// The target ID in a longer name, such as `hipv4-amdgcn-amd-amdhsa--gfx908:xnack+`, even if its chip is unknown.
    ///
    /// Newer triples carry the chip's version, as `amdgpu9.08-amd-amdhsa` does, and then need not name it again.
    pub fn without_triple(text: &str) -> Cow<'_, str> {
        let Some((start, rest)) = text.split_once("-amd-amdhsa") else { return text.into() };
        // Counting dashes would not find the ID: the environment can be missing, and the ID can hold dashes of its own.
        let id = rest.find("-gfx").map_or(rest.trim_start_matches('-'), |dash| &rest[dash + 1..]);
        let id = id.strip_prefix("unknown").map_or(id, |rest| rest.trim_start_matches('-'));
        match start.rsplit('-').next().and_then(Chip::from_architecture) {
            Some(chip) if id.is_empty() || id.starts_with(':') => format!("{chip}{id}").into(),
            _ => id.into(),
        }
    }

    /// Each of `features` is a name with its sign, such as `xnack+`.
    pub(super) fn with_features<'a>(chip: Chip, features: impl Iterator<Item = &'a str>) -> Result<Self, TargetError> {
        let mut target = Self::new(chip);
        for feature in features {
            let (name, supported, slot) = match feature.strip_suffix(['+', '-']) {
                Some("xnack") => ("xnack", chip.supports_xnack(), &mut target.xnack),
                Some("sramecc") => ("sramecc", chip.supports_sramecc(), &mut target.sramecc),
                _ => return Err(TargetError::UnknownFeature(feature.to_owned())),
            };
            if !supported {
                return Err(TargetError::UnsupportedFeature(chip, name));
            }
            if *slot != Setting::Any {
                return Err(TargetError::RepeatedFeature(name));
            }
            *slot = if feature.ends_with('+') { Setting::On } else { Setting::Off };
        }
        Ok(target)
    }

    /// Sets `xnack`, if the chip has it.
    pub fn with_xnack(self, xnack: Setting) -> Self {
        if self.chip.supports_xnack() { Self { xnack, ..self } } else { self }
    }

    /// Sets `sramecc`, if the chip has it.
    pub fn with_sramecc(self, sramecc: Setting) -> Self {
        if self.chip.supports_sramecc() { Self { sramecc, ..self } } else { self }
    }

    /// The chip.
    pub fn chip(self) -> Chip {
        self.chip
    }

    /// Whether memory accesses can be replayed after a page fault.
    pub fn xnack(self) -> Setting {
        self.xnack
    }

    /// Whether on-chip memory has error correction.
    pub fn sramecc(self) -> Setting {
        self.sramecc
    }

    /// This GPU as a default system has it: open features become `xnack-` and `sramecc+`.
    pub fn with_defaults(self) -> Self {
        self.with_xnack(self.xnack.or(Setting::Off)).with_sramecc(self.sramecc.or(Setting::On))
    }

    /// Whether this GPU runs code that was compiled for `code`, by the runtime's rules: the same chip or its generic
    /// target, and no feature set the opposite way. A feature that `self` leaves open matches both ways.
    pub fn runs(self, code: Self) -> bool {
        self.chip.runs(code.chip) && self.xnack.agrees_with(code.xnack) && self.sramecc.agrees_with(code.sramecc)
    }

    /// How well `code` suits this GPU, or `None` if it does not run there. Of several that run, take the highest:
    /// the chip's own code beats generic code, and then code that sets more features wins.
    pub fn preference(self, code: Self) -> Option<u32> {
        let set = |setting| u32::from(setting != Setting::Any);
        self.runs(code).then(|| 4 * u32::from(self.chip == code.chip) + set(code.xnack) + set(code.sramecc))
    }
}

impl From<Chip> for Target {
    fn from(chip: Chip) -> Self {
        Self::new(chip)
    }
}

impl FromStr for Target {
    type Err = TargetError;

    /// Reads a target as people write it: an ID in any case (`GFX90A`), with its features as in file names
    /// (`gfx90a-xnack-`), without `gfx` (`1100`), as a version (`11.0.0`), or as a product (`MI300X`, `RX 7900 XTX`).
    fn from_str(text: &str) -> Result<Self, TargetError> {
        spelling::parse(text)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.chip.name().to_owned();
        for (name, setting) in [(":sramecc", self.sramecc), (":xnack", self.xnack)] {
            match setting {
                Setting::Any => {}
                Setting::Off => text.extend([name, "-"]),
                Setting::On => text.extend([name, "+"]),
            }
        }
        f.pad(&text)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(text: &str) -> Target {
        text.parse().unwrap()
    }

    #[test]
    fn prints_features_in_canonical_order() {
        assert_eq!(target("amdgcn-amd-amdhsa--gfx90a:xnack-:sramecc+").to_string(), "gfx90a:sramecc+:xnack-");
    }

    /// The pairs are those of LLVM's `Triple.cpp` and `AMDGPUTargetParser.cpp`.
    #[test]
    fn a_triple_with_a_version_names_its_chip() {
        for (id, expected) in [
            ("hipv4-amdgpu9.08-amd-amdhsa--gfx908:xnack+", "gfx908:xnack+"),
            ("hip-amdgpu9.0a-amd-amdhsa-unknown-gfx90a", "gfx90a"),
            ("hip-amdgpu9.4-amd-amdhsa--gfx942", "gfx942"),
            ("hip-amdgpu9.0c-amd-amdhsa", "gfx90c"),
            ("hip-amdgpu12.00-amd-amdhsa--", "gfx1200"),
            ("amdgpu9.42-amd-amdhsa--:xnack-", "gfx942:xnack-"),
            ("amdgpu11.7-amd-amdhsa-unknown", "gfx11-7-generic"),
            ("amdgpu13-amd-amdhsa", "gfx13-generic"),
        ] {
            assert_eq!(Target::from_id(id).map(|target| target.to_string()).as_deref(), Ok(expected), "{id}");
        }
    }

    #[test]
    fn rejects_malformed_ids() {
        for text in ["", "gfx999", "gfx90a:", "gfx90a:xnack", "gfx1100:xnack+", "gfx90a:xnack+:xnack-"] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }

    #[test]
    fn matches_as_the_runtime_does() {
        for (gpu, code, runs) in [
            ("gfx90a", "gfx90a:xnack+", true),
            ("gfx90a:xnack-", "gfx90a", true),
            ("gfx90a:xnack-", "gfx90a:xnack+", false),
            ("gfx906:sramecc-", "gfx906:sramecc+:xnack-", false),
            ("gfx1151", "gfx11-generic", true),
            ("gfx11-generic", "gfx1151", false),
            ("gfx908", "gfx9-generic", false),
            ("gfx1250", "gfx12-generic", false),
        ] {
            assert_eq!(target(gpu).runs(target(code)), runs, "{code} on {gpu}");
        }
    }

    #[test]
    fn names_and_machines_are_unique() {
        for chip in Chip::all() {
            assert_eq!(Chip::from_name(chip.name()), Some(chip));
            assert_eq!(Chip::from_machine(chip.machine()), Some(chip));
        }
    }
}
