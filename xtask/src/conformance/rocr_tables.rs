//! wavetap's description of ROCr's API tables, against the headers of each supported release.
//!
//! Each offset, size and constant that `wavetap_live::rocr` relies on becomes a `static_assert`, which clang checks.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use wavetap_live::rocr::{Assumption, assumptions};
use wavetap_testkit::Run;

use super::Depth;
use crate::rocm::{Debian, PinnedTree, stack};

const PRELUDE: &str = r#"
// With this, the headers look for each other in their own folder, which is how they are installed.
#define AMD_INTERNAL_BUILD
#include "hsa_api_trace.h"
#include "amd_hsa_signal.h"
#include "hsa_ven_amd_loader.h"

template <class T> constexpr size_t size_or_zero = sizeof(T);
template <> constexpr size_t size_or_zero<void> = 0;

template <class Result, class... Parameters> constexpr size_t nth_size(Result (*)(Parameters...), size_t n) {
  const size_t sizes[] = {size_or_zero<Result>, sizeof(Parameters)...};
  return n <= sizeof...(Parameters) ? sizes[n] : 0;
}

template <class F> constexpr size_t size_in_signature(size_t n) { return nth_size(F(), n); }
"#;

pub fn check(_: Depth) -> Result<String> {
    let releases = [
        ("6.1", Debian::with("libhsa-runtime-dev").path("usr/include/hsa")),
        ("6.3", stack().join("conda/include/hsa")),
        ("7.2", PinnedTree::rocm7().path("usr/include/hsa")),
    ];
    let assumptions = assumptions();
    for (release, headers) in &releases {
        let (wrong, said) = refuted(headers, &assumptions)?;
        ensure!(wrong.is_empty(), "the headers of ROCr {release} contradict {wrong:#?}\n{said}");
    }
    mistakes_are_noticed(&releases[1].1, &assumptions)?;
    let names = releases.map(|(release, _)| release).join(", ");
    Ok(format!(
        "{} offsets, sizes and constants hold in ROCr {names}, and each fails if it is changed",
        assumptions.len()
    ))
}

/// Shows that the check can fail, both for a wrong assumption and for a changed header.
fn mistakes_are_noticed(headers: &Path, assumptions: &[Assumption]) -> Result<()> {
    let off_by_one: Vec<_> = assumptions.iter().map(|it| Assumption { value: it.value + 1, ..it.clone() }).collect();
    let all: BTreeSet<_> = assumptions.iter().map(|it| it.expression.clone()).collect();
    let (noticed, _) = refuted(headers, &off_by_one)?;
    ensure!(noticed == all, "wrong values pass for {:?}", all.difference(&noticed).collect::<Vec<_>>());

    // A release that puts a new function in the middle of a table moves the entries after it.
    let (changed, entry) = (tempfile::tempdir()?, "decltype(hsa_amd_queue_set_priority)*");
    for header in fs::read_dir(headers)? {
        let header = header?;
        let text = fs::read_to_string(header.path())?.replace(entry, &format!("void *inserted; {entry}"));
        fs::write(changed.path().join(header.file_name()), text)?;
    }
    let (noticed, _) = refuted(changed.path(), assumptions)?;
    let moved =
        ["memory_lock_to_pool", "queue_set_priority"].map(|it| format!("offsetof(AmdExtTable, hsa_amd_{it}_fn)"));
    ensure!(noticed.iter().eq(&moved), "an inserted entry should refute only {moved:?}, not {noticed:?}");
    Ok(())
}

/// Returns the assumptions that are false for these headers, as expressions, and clang's diagnostics.
fn refuted(headers: &Path, assumptions: &[Assumption]) -> Result<(BTreeSet<String>, String)> {
    let assertion = |(index, Assumption { expression, value }): (usize, &Assumption)| {
        format!("static_assert(({expression}) == {value}, \"assumption {index}\");\n")
    };
    let source = tempfile::NamedTempFile::with_suffix(".cpp")?;
    fs::write(&source, PRELUDE.to_owned() + &assumptions.iter().enumerate().map(assertion).collect::<String>())?;
    let mut clang = Command::new("clang++-22");
    clang.args(["-std=c++17", "-fsyntax-only", "-ferror-limit=0", "-fno-caret-diagnostics", "-w", "-I"]);
    let output = clang.arg(headers).arg(source.path()).outcome();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();

    let mut wrong = BTreeSet::new();
    for error in said.lines().filter(|line| line.contains("error: ")) {
        let index = error.rsplit_once(": assumption ").and_then(|(_, index)| index.parse::<usize>().ok());
        wrong.insert(
            assumptions[index.with_context(|| format!("the check does not compile: {error}"))?].expression.clone(),
        );
    }
    ensure!(output.status.success() == wrong.is_empty(), "clang ended with {}: {said}", output.status);
    Ok((wrong, said))
}
