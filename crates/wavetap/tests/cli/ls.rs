//! `wavetap ls`, its filters and `--needs`.

use wavetap_testkit::{Run, llvm, sample};

use crate::support::{Expect, Scratch, bundle_for, column, host_with, json_lines, small_object, wavetap};

#[test]
fn the_table_has_a_row_for_each_object_and_none_for_the_host() {
    let table = wavetap("ls").arg(sample("bare-bundle.hipfb")).text();
    let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split_whitespace().take(3).collect()).collect();
    assert_eq!(rows, [["BUNDLE", "TARGET", "KIND"], ["1", "gfx1100", "elf"], ["1", "gfx90a:xnack+", "elf"]]);
}

#[test]
fn a_target_matches_by_the_rules_of_the_runtime() {
    let scratch = Scratch::new();
    let targets = ["gfx906:sramecc+", "gfx906:sramecc-", "gfx908", "gfx90a:xnack+", "gfx90a:xnack-", "gfx11-generic"];
    scratch.write("app", bundle_for(&targets));
    for (wanted, matches) in [
        ("gfx90a", &["gfx90a:xnack+", "gfx90a:xnack-"][..]),
        ("gfx90a:sramecc+:xnack-", &["gfx90a:xnack-"]),
        ("gfx908:xnack+", &["gfx908"]),
        ("gfx906:sramecc-", &["gfx906:sramecc-"]),
        ("gfx1151", &["gfx11-generic"]),
    ] {
        assert_eq!(column(&scratch.wavetap("ls --json app --target").arg(wanted).json(), "target"), matches);
    }
    scratch.wavetap("ls app --target gfx1200").fails(1, "no code for gfx1200; the input has gfx11-generic, gfx906");
    scratch.wavetap("ls app --target gfx9999").fails(1, "unknown target \"gfx9999\"");
}

#[test]
fn the_kernel_option_lists_only_objects_with_that_kernel() {
    let list = |name| wavetap("ls --json --kernel").arg(name).arg(sample("two-bundles.so")).outcome();
    assert_eq!(json_lines(&String::from_utf8(list("a::saxpy").stdout).unwrap()).len(), 2);
    wavetap("ls --kernel nonesuch").arg(sample("two-bundles.so")).fails(1, "no kernel matches \"nonesuch\"");
}

#[test]
fn needs_names_the_one_bundle_that_lacks_the_gpu() {
    let (both, one) = (bundle_for(&["gfx942", "gfx11-generic"]), bundle_for(&["gfx942"]));
    let host = host_with(".hip_fatbin", &[&both[..], &one, &both].concat());
    assert_eq!(wavetap("ls --needs gfx942").arg(&host).text(), "gfx942:xnack-: yes: code in 3 of 3 bundles\n");

    let (text, _) = wavetap("ls --needs gfx1151").arg(&host).ends_with(3);
    assert!(text.contains("(bundle 2, has gfx942)\ngfx1151: no: no code in 1 of 3 bundles"), "{text}");

    let answers = json_lines(&wavetap("ls --json --needs gfx942,gfx1151 --needs gfx900").arg(&host).ends_with(3).0);
    assert_eq!(column(&answers, "verdict"), ["present", "missing", "missing"]);
    let place = answers[1]["gaps"][0]["place"].as_str().unwrap();
    assert_eq!(column(&wavetap("ls --json").arg(place).json(), "target"), ["gfx942"]);
}

#[test]
fn needs_takes_xnack_as_off_unless_it_is_set() {
    wavetap("ls --needs gfx90a").arg(sample("two-bundles.so")).ends_with(3);
    wavetap("ls --needs gfx90a:xnack+").arg(sample("two-bundles.so")).ends_with(0);
    wavetap("ls --needs gfx90z").arg(sample("two-bundles.so")).fails(1, "unknown target");
}

/// The sample's `e_flags` have the `xnack` bit set.
#[test]
fn filters_and_needs_agree_on_the_features_of_old_objects() {
    let list = |arguments: &str| {
        let mut command = wavetap(arguments);
        command.arg(sample("code-object-v3.hsaco"));
        command
    };
    list("ls --target gfx900").ends_with(0);
    list("ls --target gfx900:xnack+").ends_with(0);
    list("ls --needs gfx900:xnack+").ends_with(0);
    list("ls --target gfx900:xnack-").fails(1, "the input has gfx900:xnack+");
    list("ls --needs gfx900:xnack-").ends_with(3);
}

#[test]
fn needs_counts_files_that_differ_only_by_target_as_one_set() {
    let scratch = Scratch::new();
    for (name, target) in [
        ("Kernels-gfx90a-xnack-.hsaco", "gfx90a:xnack-"),
        ("Kernels-gfx1100.hsaco", "gfx1100"),
        ("Tensile_gfx90a.co", "gfx90a"),
        ("Tensile_gfx942.co", "gfx942"),
    ] {
        scratch.write(name, small_object(target));
    }
    assert!(scratch.wavetap("ls --needs gfx90a .").text().ends_with("yes: code in 2 of 2 bundles\n"));
    let (text, _) = scratch.wavetap("ls --needs gfx1100 .").ends_with(3);
    assert!(text.contains("Tensile_*.co (has gfx90a gfx942)") && !text.contains("Kernels"), "{text}");
}

#[test]
fn needs_counts_spirv_as_compiled_at_run_time() {
    let answers = wavetap("ls --json --needs gfx1100,gfx942").arg(sample("with-spirv.o")).json();
    assert_eq!(column(&answers, "verdict"), ["present", "compiled at run time"]);
}

#[test]
fn bare_bitcode_is_for_the_chip_that_it_was_compiled_for() {
    let scratch = Scratch::new();
    // Attributes of other lengths move the chip's name to other bits of the file.
    for (length, target) in (1..=8).zip(["gfx90a", "gfx11-generic"].into_iter().cycle()) {
        let module = format!(
            "target triple = \"amdgcn-amd-amdhsa\"
             define void @f() \"a\"=\"{}\" \"target-cpu\"=\"{target}\" {{ ret void }}",
            "\\01".repeat(length)
        );
        scratch.write("code.bc", llvm("llvm-as").feed(module).bytes());
        assert_eq!(column(&scratch.wavetap("ls --json code.bc").json(), "target"), [target]);
    }
    scratch.wavetap("ls --needs gfx1151 code.bc").ends_with(0);
    scratch.wavetap("ls --needs gfx942 code.bc").ends_with(3);
}

#[test]
fn needs_never_passes_a_damaged_file_or_one_without_code() {
    let scratch = Scratch::new();
    let whole = bundle_for(&["gfx942"]);
    scratch.write("lib/whole", &whole);
    scratch.write("lib/cut", &whole[..whole.len() - 100]);
    let answer = &json_lines(&scratch.wavetap("ls --json --needs gfx942 lib").ends_with(1).0)[0];
    assert_eq!((&answer["verdict"], &answer["bundles"]), (&"unknown".into(), &1.into()));
    scratch.write("doc/README", "text");
    scratch.wavetap("ls --needs gfx942 doc").fails(1, "no AMD GPU code found");
}
