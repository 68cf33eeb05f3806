//! One small file of each kind of container, built from `samples/source.hip` and kept in the repository, because
//! several come from compilers and formats that are no longer packaged.

use std::fs;
use std::path::PathBuf;

use crate::workspace_root;

/// The path of a file in `crates/testkit/samples`, such as `two-bundles.so`.
pub fn sample(name: &str) -> PathBuf {
    workspace_root().join("crates/testkit/samples").join(name)
}

/// A sample with what it is known to hold: a row of `samples/expected.tsv`.
#[derive(Clone, Debug)]
pub struct Sample {
    /// The file.
    pub path: PathBuf,
    /// How many code objects it holds.
    pub objects: usize,
    /// How many entries of bitcode or SPIR-V it holds.
    pub other_entries: usize,
    /// The kernels of all its code objects.
    pub kernels: usize,
    /// The distinct targets of its code objects, sorted.
    pub targets: Vec<String>,
}

impl Sample {
    /// Every sample.
    pub fn all() -> Vec<Self> {
        let parse = |line: &str| {
            let cells: Vec<&str> = line.split('\t').collect();
            let [objects, other_entries, kernels] = [1, 2, 3].map(|column| cells[column].parse().expect("a count"));
            let targets = cells[4].split_whitespace().map(str::to_owned).collect();
            Self { path: sample(cells[0]), objects, other_entries, kernels, targets }
        };
        fs::read_to_string(sample("expected.tsv")).expect("the samples' table").lines().skip(1).map(parse).collect()
    }
}
