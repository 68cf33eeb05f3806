//! Faults that packagers have shipped, each as a small case that the release gate must fail.

use wavetap_testkit::Compile;
use wavetap_testkit::packages::kpack::{Scheme, archive, host};
use wavetap_testkit::packages::pack;

use crate::support::{Expect, Scratch, bundle_for, host_with, json_lines, small_object};

/// Writes a wheel with these files.
fn wheel(scratch: &Scratch, name: &str, files: &[(&str, Vec<u8>)]) {
    files.iter().for_each(|(path, bytes)| _ = scratch.write(format!("{name}.tree/{path}"), bytes));
    scratch.write(name, pack("app.whl", &scratch.path(format!("{name}.tree"))));
}

fn library(targets: &[&str]) -> Vec<u8> {
    std::fs::read(host_with(".hip_fatbin", &bundle_for(targets))).unwrap()
}

/// ROCm/rocm-systems 6362.
#[test]
fn an_archive_was_overwritten_by_a_smaller_one() {
    let packed = |target, kernels: usize| {
        let source: String =
            (0..kernels).map(|n| format!("__attribute__((amdgpu_kernel)) void k{n}(void) {{}}\n")).collect();
        archive(Scheme::Zstd, &[("app#0", target, &Compile::c(source).gpu(target).bytes())])
    };
    let scratch = Scratch::new();
    for (name, kernels) in [("old.whl", 646), ("new.whl", 3)] {
        let archives = [("gfx90a", 646), ("gfx942", kernels), ("gfx1100", 646)].map(|(target, n)| packed(target, n));
        let [first, second, third] = archives;
        let app = host("app", "@GFXARCH@.kpack", 1);
        wheel(
            &scratch,
            name,
            &[("app", app), ("gfx90a.kpack", first), ("gfx942.kpack", second), ("gfx1100.kpack", third)],
        );
    }
    scratch.wavetap("diff --fail-on removed old.whl new.whl").fails(3, "643 kernels removed");

    let (said, _) = scratch.wavetap("ls --needs gfx942 new.whl").ends_with(0);
    assert!(["warning", "gfx942", " 3 kernels", "646"].iter().all(|part| said.contains(part)), "{said}");
    let answers = json_lines(&scratch.wavetap("ls --json --needs gfx942,gfx90a new.whl").ends_with(0).0);
    assert_eq!(Vec::from_iter(answers.iter().map(|it| it["warnings"].as_array().unwrap().len())), [1, 0]);
    assert!(!scratch.wavetap("ls --needs gfx942 old.whl").ends_with(0).0.contains("warning"));
}

/// ROCm/rocm-systems 7645.
#[test]
fn the_xnack_variants_were_dropped() {
    let scratch = Scratch::new();
    wheel(&scratch, "old.whl", &[("libapp.so", library(&["gfx90a:xnack+", "gfx90a:xnack-"]))]);
    wheel(&scratch, "new.whl", &[("libapp.so", library(&["gfx90a:xnack-"]))]);
    scratch.wavetap("ls --needs gfx90a:xnack+,gfx90a:xnack- old.whl").ends_with(0);
    let (answer, _) = scratch.wavetap("ls --needs gfx90a:xnack+,gfx90a:xnack- new.whl").ends_with(3);
    assert!(answer.contains("gfx90a:xnack+: no: ") && answer.contains("libapp.so"), "{answer}");
    scratch.wavetap("diff --fail-on removed old.whl new.whl").fails(3, "the target gfx90a:xnack+ was removed");
}

/// tobocop2/lilbee 630.
#[test]
fn a_wheel_holds_no_gpu_code() {
    let scratch = Scratch::new();
    wheel(&scratch, "old.whl", &[("libapp.so", library(&["gfx942"]))]);
    wheel(&scratch, "new.whl", &[("libapp.so", std::fs::read(host_with(".rodata", b"for the CPU")).unwrap())]);
    for command in ["ls --needs gfx942", "diff --fail-on removed old.whl", "lint"] {
        scratch.wavetap(command).arg("new.whl").fails(1, "new.whl: no AMD GPU code found");
    }
    // Beside a good wheel, as in a folder of releases.
    scratch.wavetap("ls --needs gfx942 old.whl new.whl").fails(1, "new.whl: no AMD GPU code found");
}

/// tobocop2/lilbee 633.
#[test]
fn a_wheel_claims_a_gpu_that_its_blas_has_no_kernels_for() {
    let scratch = Scratch::new();
    let files = [
        ("libapp.so", library(&["gfx906", "gfx1100"])),
        ("rocblas/library/Kernels.so-000-gfx1100.hsaco", small_object("gfx1100")),
    ];
    wheel(&scratch, "app.whl", &files);
    scratch.wavetap("ls --needs gfx1100 app.whl").ends_with(0);
    let (answer, _) = scratch.wavetap("ls --needs gfx906 app.whl").ends_with(3);
    assert!(answer.contains("rocblas/library/Kernels.so-000-") && answer.contains("gfx906:xnack-: no: "), "{answer}");
}

/// ggml-org/llama.cpp 20430 and ROCm/llvm-project 4434. A limit on registers stands in for the new compiler.
#[test]
fn a_new_compiler_adds_spills() {
    let source = "__attribute__((amdgpu_kernel, amdgpu_num_vgpr(LIMIT))) void heavy(volatile int *p) {
        int x[48];
        for (int i = 0; i < 48; i++) x[i] = p[i + __builtin_amdgcn_workitem_id_x()];
        for (int i = 0; i < 48; i++) p[i] = x[47 - i];
    }";
    let scratch = Scratch::new();
    for (name, limit) in [("old.whl", "-DLIMIT=128"), ("new.whl", "-DLIMIT=24")] {
        wheel(&scratch, name, &[("heavy.co", Compile::c(source).gpu("gfx1100").flags(["-O3", limit]).bytes())]);
    }
    scratch.wavetap("diff --fail-on spills old.whl new.whl").fails(3, "1 kernel with more spills: heavy for gfx1100");
    scratch.wavetap("diff --fail-on spills new.whl old.whl").ends_with(0);
}
