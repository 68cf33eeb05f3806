//! Kernels that others wrote, and the benchmarks, against plain computations on the host.

use wavetap_testkit::{KnownLaunch, Run};

use super::launch;

fn check(known: KnownLaunch) {
    launch().arg(&known.input).args(known.arguments()).arg("--strict").bytes();
    known.assert_result();
    launch().arg(&known.input).args(known.arguments()).bytes();
    known.assert_result();
}

#[test]
fn rocsparse_and_rocrand_kernels_are_exact() {
    ["gfx900", "gfx906", "gfx908", "gfx90a:xnack-", "gfx90a:xnack+", "gfx1030"]
        .into_iter()
        .flat_map(KnownLaunch::shipped)
        .for_each(check);
}

#[test]
fn benchmark_kernels_are_exact() {
    let targets =
        ["gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201"];
    targets.into_iter().flat_map(KnownLaunch::benchmarks).for_each(check);
}
