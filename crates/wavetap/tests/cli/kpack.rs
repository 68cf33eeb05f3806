//! `.kpack` archives, and the host files whose code was moved into them.

use std::fs;

use wavetap_testkit::Run;
use wavetap_testkit::packages::kpack::{Scheme, archive, host};
use wavetap_testkit::packages::pack;

use crate::support::{Expect, Scratch, column, json_lines, small_object};

const SEARCH_PATH: &str = "../.kpack/app_@GFXARCH@.kpack";

/// `tree` has a program with two bundles, and an archive for each of two GPUs. One lacks the second bundle.
fn prepare(scheme: Scheme) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("tree/bin/app", host("bin/app", SEARCH_PATH, 2));
    for (target, keys) in [("gfx942", &["bin/app#0", "bin/app#1"][..]), ("gfx1100", &["bin/app#0"])] {
        let code = small_object(target);
        let entries = Vec::from_iter(keys.iter().map(|&key| (key, target, &code[..])));
        scratch.write(format!("tree/.kpack/app_{target}.kpack"), archive(scheme, &entries));
    }
    scratch
}

#[test]
fn each_object_is_listed_once_and_opens_again() {
    for scheme in [Scheme::Plain, Scheme::Zstd] {
        let scratch = prepare(scheme);
        scratch.write("app.whl", pack("app.whl", &scratch.path("tree")));
        scratch.write("app.deb", pack("xz.deb", &scratch.path("tree")));
        for input in ["tree", "tree/bin/app", "tree/.kpack", "app.whl", "app.deb"] {
            let rows = scratch.wavetap("ls --json").arg(input).json();
            assert_eq!(column(&rows, "container"), ["kpack"; 3], "{input}");
            for (uri, target) in column(&rows, "uri").into_iter().zip(column(&rows, "target")) {
                assert_eq!(scratch.wavetap("extract -o -").arg(uri).bytes(), small_object(target), "{uri}");
            }
        }
    }
}

#[test]
fn needs_names_the_bundle_that_an_archive_lacks() {
    let scratch = prepare(Scheme::Zstd);
    assert!(scratch.wavetap("ls --needs gfx942 tree").text().ends_with("yes: code in 2 of 2 bundles\n"));
    let (answer, _) = scratch.wavetap("ls --needs gfx1100 tree").ends_with(3);
    assert!(answer.contains("bin/app") && answer.contains("no code in 1 of 2 bundles"), "{answer}");
}

#[test]
fn a_reference_leads_from_one_package_to_another() {
    let scratch = prepare(Scheme::Zstd);
    fs::create_dir(scratch.path("device")).unwrap();
    fs::rename(scratch.path("tree/.kpack"), scratch.path("device/.kpack")).unwrap();
    scratch.write("dist/host.whl", pack("app.whl", &scratch.path("tree")));
    scratch.write("dist/device.whl", pack("app.whl", &scratch.path("device")));
    for inputs in ["dist", "dist/host.whl dist/device.whl", "dist/device.whl dist/host.whl"] {
        scratch.wavetap(&format!("ls --needs gfx942 {inputs}")).ends_with(0);
        scratch.wavetap(&format!("ls --needs gfx1100 {inputs}")).ends_with(3);
    }
    for input in ["dist/host.whl", "tree/bin/app"] {
        scratch.wavetap("ls").arg(input).fails(4, SEARCH_PATH);
        let (answer, _) = scratch.wavetap("ls --needs gfx942").arg(input).ends_with(4);
        assert!(answer.contains("unknown") && answer.contains(SEARCH_PATH), "{answer}");
    }
}

#[test]
fn a_package_does_not_borrow_the_archives_of_its_other_version() {
    let scratch = prepare(Scheme::Zstd);
    scratch.write("old.whl", pack("app.whl", &scratch.path("tree")));
    fs::remove_file(scratch.path("tree/.kpack/app_gfx942.kpack")).unwrap();
    scratch.write("new.whl", pack("app.whl", &scratch.path("tree")));
    let (answer, _) = scratch.wavetap("ls --needs gfx942 old.whl new.whl").ends_with(3);
    assert!(answer.contains("new.whl") && !answer.contains("old.whl"), "{answer}");
}

#[test]
fn an_archive_is_found_through_a_link_in_a_package() {
    let scratch = prepare(Scheme::Plain);
    fs::remove_file(scratch.path("tree/.kpack/app_gfx1100.kpack")).unwrap();
    fs::rename(scratch.path("tree/.kpack/app_gfx942.kpack"), scratch.path("tree/real")).unwrap();
    std::os::unix::fs::symlink("../real", scratch.path("tree/.kpack/app_gfx942.kpack")).unwrap();
    for kind in ["app.tar.gz", "zstd.rpm"] {
        scratch.write(kind, pack(kind, &scratch.path("tree")));
        assert!(scratch.wavetap("ls --needs gfx942").arg(kind).text().ends_with("yes: code in 2 of 2 bundles\n"));
    }
}

#[test]
fn the_runtimes_variables_replace_or_precede_the_search_paths() {
    let scratch = prepare(Scheme::Plain);
    let other =
        scratch.write("other.kpack", archive(Scheme::Plain, &[("bin/app#0", "gfx900", &small_object("gfx900"))]));
    let count = |variable| scratch.wavetap("ls --json tree/bin/app").env(variable, &other).json().len();
    assert_eq!([count("ROCM_KPACK_PATH"), count("ROCM_KPACK_PATH_PREFIX")], [1, 4]);
}

#[test]
fn a_damaged_archive_is_named_and_the_other_is_read() {
    let scratch = prepare(Scheme::Zstd);
    let whole = fs::read(scratch.path("tree/.kpack/app_gfx1100.kpack")).unwrap();
    scratch.write("tree/.kpack/app_gfx1100.kpack", &whole[..whole.len() - 20]);
    let (out, said) = scratch.wavetap("ls --json tree/bin/app").ends_with(1);
    assert!(column(&json_lines(&out), "target") == ["gfx942"; 2] && said.contains("app_gfx1100.kpack"), "{out}{said}");

    scratch.write("newer.kpack", [&whole[..4], &[2], &whole[5..]].concat());
    scratch.wavetap("ls newer.kpack").fails(4, "version 2");
}

#[test]
fn run_picks_a_gpu_that_the_archives_have_code_for() {
    let scratch = prepare(Scheme::Zstd);
    fs::remove_file(scratch.path("tree/.kpack/app_gfx942.kpack")).unwrap();
    fs::set_permissions(scratch.path("tree/bin/app"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let (_, said) = scratch.wavetap("run -- tree/bin/app /dev/dri/renderD224").ends_with(0);
    assert!(said.contains("gfx1100"), "{said}");
}
