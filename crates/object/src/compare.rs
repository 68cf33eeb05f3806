//! Compares the kernels of two builds, as `wavetap diff` does.

use std::collections::HashMap;
use std::hash::Hash;

use crate::{KernelSummary, Resources, Uri};

/// A kernel for one target, in the old build and in the new. It is in at least one of them.
#[derive(Clone, Copy, Debug)]
pub struct KernelPair<'a> {
    /// `None` if it was added.
    pub old: Option<&'a KernelSummary>,
    /// `None` if it was removed.
    pub new: Option<&'a KernelSummary>,
}

/// A way in which a kernel can get worse, from the most serious to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Regression {
    /// The new build lacks it.
    Removed,
    /// It spills more VGPRs, or more registers in all.
    Spills,
    /// It needs more scratch, or has come to need a dynamic stack.
    Scratch,
    /// Fewer of its waves fit on a SIMD.
    Occupancy,
    /// It needs more vector registers.
    Vgprs,
    /// It needs more LDS.
    Lds,
    /// Its code is longer.
    Size,
}

impl Regression {
    /// All of them, in order.
    pub const ALL: [Self; 7] =
        [Self::Removed, Self::Spills, Self::Scratch, Self::Occupancy, Self::Vgprs, Self::Lds, Self::Size];

    /// Its name in `--fail-on`.
    pub fn name(self) -> &'static str {
        ["removed", "spills", "scratch", "occupancy", "vgprs", "lds", "size"][self as usize]
    }
}

impl<'a> KernelPair<'a> {
    /// The kernel as it is now, or as it was before it was removed.
    pub fn latest(&self) -> &'a KernelSummary {
        self.new.or(self.old).expect("a pair has at least one side")
    }

    /// Whether the kernel is in both builds, with the same figures.
    pub fn is_unchanged(&self) -> bool {
        self.old.map(|it| it.resources) == self.new.map(|it| it.resources)
    }

    /// By how much the kernel has got worse in this way. It is 0 if it has not.
    pub fn worsening(&self, way: Regression) -> u64 {
        let Some((old, new)) = self.old.zip(self.new) else {
            return (way == Regression::Removed && self.new.is_none()).into();
        };
        let (old, new) = (&old.resources, &new.resources);
        let growth = |figure: fn(&Resources) -> u64| figure(new).saturating_sub(figure(old));
        match way {
            Regression::Removed => 0,
            Regression::Spills => growth(|it| it.vgpr_spills.into())
                .max(growth(|it| u64::from(it.vgpr_spills) + u64::from(it.sgpr_spills))),
            Regression::Scratch => growth(|it| it.scratch.into()).max(growth(|it| it.dynamic_stack.into())),
            Regression::Occupancy => old.waves_per_simd.saturating_sub(new.waves_per_simd).into(),
            Regression::Vgprs => growth(|it| it.vgprs.into()),
            Regression::Lds => growth(|it| it.lds.into()),
            Regression::Size => growth(|it| it.code_size),
        }
    }

    /// Of two pairs, the worse has the greater key.
    pub fn severity(&self) -> [u64; Regression::ALL.len()] {
        Regression::ALL.map(|way| self.worsening(way))
    }
}

/// Pairs the kernels of two builds by name and target, in the order of the new build. Those that were removed come
/// last.
///
/// A build can have several copies of a kernel, as of a template that many files use. Those are paired one to one, and
/// of pairs with the same figures only one is kept. A kernel is not removed as long as any copy remains.
pub fn pair_kernels<'a>(old: &'a [KernelSummary], new: &'a [KernelSummary]) -> Vec<KernelPair<'a>> {
    let mut indices = HashMap::<_, usize, foldhash::fast::RandomState>::default();
    let mut groups: Vec<[Vec<&KernelSummary>; 2]> = Vec::new();
    for (side, kernel) in new.iter().map(|it| (1, it)).chain(old.iter().map(|it| (0, it))) {
        let index = *indices.entry((stable_name(&kernel.name), &*kernel.target)).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Default::default);
        groups[index][side].push(kernel);
    }
    let mut pairs = Vec::with_capacity(groups.len());
    for [old, new] in groups {
        if old.len().min(new.len()) == 0 || old.len().max(new.len()) == 1 {
            pairs.push(KernelPair { old: old.first().copied(), new: new.first().copied() });
        } else {
            pairs.extend(pair_copies(old, new));
        }
    }
    pairs
}

/// clang makes the name of a kernel with internal linkage unique by a hash, which differs from build to build.
fn stable_name(name: &str) -> &str {
    let stem = name.trim_end_matches(|it: char| it.is_ascii_hexdigit());
    [".intern.", ".static.", "__intern__", "__static__"].iter().find_map(|it| stem.strip_suffix(it)).unwrap_or(name)
}

fn pair_copies<'a>(all_old: Vec<&'a KernelSummary>, mut new: Vec<&'a KernelSummary>) -> Vec<KernelPair<'a>> {
    let (mut old, mut pairs) = (all_old.clone(), Vec::new());
    // The two builds lie in different places, so only the ends of their paths can agree.
    for parts in (1..=4).rev() {
        pair_by(&mut old, &mut new, &mut pairs, |it| (Uri::path_end_in(&it.uri, parts), it.resources));
        pair_by(&mut old, &mut new, &mut pairs, |it| Uri::path_end_in(&it.uri, parts));
    }
    pair_by(&mut old, &mut new, &mut pairs, |it| it.resources);
    pair_by(&mut old, &mut new, &mut pairs, |_| ());
    // A further copy is news only if it is unlike all that there were.
    let known: HashMap<_, _> = all_old.iter().map(|it| (it.resources, *it)).collect();
    let like = |new: &KernelSummary| known.get(&new.resources).copied().unwrap_or(all_old[0]);
    pairs.extend(new.into_iter().map(|new| KernelPair { old: Some(like(new)), new: Some(new) }));

    let figures = |pair: &KernelPair<'_>| [pair.old, pair.new].map(|side| side.map(|it| it.resources));
    let (has_change, mut seen) = (!pairs.iter().all(KernelPair::is_unchanged), std::collections::HashSet::new());
    pairs.retain(|pair| pair.is_unchanged() != has_change && seen.insert(has_change.then(|| figures(pair))));
    pairs
}

/// Moves the copies that have a partner with the same key into `pairs`.
fn pair_by<'a, K: Eq + Hash>(
    old: &mut Vec<&'a KernelSummary>,
    new: &mut Vec<&'a KernelSummary>,
    pairs: &mut Vec<KernelPair<'a>>,
    key: impl Fn(&'a KernelSummary) -> K,
) {
    let mut waiting = HashMap::<K, Vec<usize>, foldhash::fast::RandomState>::default();
    old.iter().enumerate().rev().for_each(|(index, kernel)| waiting.entry(key(kernel)).or_default().push(index));
    let mut unpaired: Vec<_> = old.drain(..).map(Some).collect();
    new.retain(|kernel| {
        let partner = waiting.get_mut(&key(kernel)).and_then(Vec::pop).and_then(|index| unpaired[index].take());
        pairs.extend(partner.map(|old| KernelPair { old: Some(old), new: Some(kernel) }));
        partner.is_none()
    });
    old.extend(unpaired.into_iter().flatten());
}
