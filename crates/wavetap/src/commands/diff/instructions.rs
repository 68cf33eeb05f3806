//! Compares the instructions of two builds of a kernel.

use std::collections::HashMap;
use std::fmt::Write;
use std::hash::Hash;
use std::time::{Duration, Instant};

use anyhow::Result;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};
use wavetap_disasm::{Line, PortableListings};
use wavetap_object::{KernelPair, KernelSummary};

use super::build::Build;

const CONTEXT_LINES: usize = 3;
/// After this long on one kernel, the diff is still right but may be longer than it has to be.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Differ<'a> {
    sides: [Side<'a>; 2],
}

struct Side<'a> {
    build: &'a Build,
    /// The code object that was read last, with its URI. The next kernel is usually in the same.
    current: Option<(&'a str, PortableListings<'a>)>,
}

impl<'a> Differ<'a> {
    pub fn new(old: &'a Build, new: &'a Build) -> Self {
        Self { sides: [old, new].map(|build| Side { build, current: None }) }
    }

    /// The hunks of a unified diff. There are none for a kernel that only one build has.
    pub fn diff(&mut self, pair: &KernelPair<'a>) -> Result<String> {
        let Some((old, new)) = pair.old.zip(pair.new) else { return Ok(String::new()) };
        let (old, new) = (self.sides[0].listing(old)?, self.sides[1].listing(new)?);
        // A first diff without the labels' numbers tells which labels are the same. The second also sees a branch that
        // has got another target.
        let aligned = compare(old.iter().map(Line::without_label), new.iter().map(Line::without_label));
        let equal = aligned.iter().map(|step| step.as_tag_tuple()).filter(|(tag, ..)| *tag == DiffTag::Equal);
        let lines = equal.flat_map(|(_, in_old, in_new)| new[in_new].iter().zip(&old[in_old]));
        // A line without a label has an empty one in both builds.
        let old_labels: HashMap<_, _> = lines
            .filter(|(line, _)| line.is_label())
            .map(|(new, old)| (new.label(), old.label()))
            .chain([("", "")])
            .collect();
        let steps = compare(
            old.iter().map(|line| (line.without_label(), Some(line.label()))),
            new.iter().map(|line| (line.without_label(), old_labels.get(line.label()).copied())),
        );

        let mut text = String::new();
        for hunk in group_diff_ops(steps, CONTEXT_LINES) {
            writeln!(text, "{}", similar::udiff::UnifiedHunkHeader::new(&hunk))?;
            for (tag, in_old, in_new) in hunk.iter().map(|step| step.as_tag_tuple()) {
                let (removed, sign) = if tag == DiffTag::Equal { (0..0, ' ') } else { (in_old, '+') };
                old[removed].iter().try_for_each(|line| writeln!(text, "-{}", line.text()))?;
                new[in_new].iter().try_for_each(|line| writeln!(text, "{sign}{}", line.text()))?;
            }
        }
        Ok(text)
    }
}

fn compare<K: Hash + Ord>(old: impl Iterator<Item = K>, new: impl Iterator<Item = K>) -> Vec<DiffOp> {
    let (old, new) = (Vec::from_iter(old), Vec::from_iter(new));
    capture_diff_slices_deadline(Algorithm::Patience, &old, &new, Some(Instant::now() + PATIENCE))
}

impl<'a> Side<'a> {
    fn listing(&mut self, kernel: &'a KernelSummary) -> Result<Vec<Line>> {
        let listings = match self.current.take().filter(|(uri, _)| **uri == *kernel.uri) {
            Some((_, listings)) => listings,
            None => PortableListings::new(self.build.entries[&kernel.uri].code_object()?)?,
        };
        Ok(self.current.insert((&kernel.uri, listings)).1.of_kernel(&kernel.name)?)
    }
}
