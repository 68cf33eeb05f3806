//! `wavetap diff`. Each build is assembly that states its own figures.

use wavetap_testkit::{Compile, Run, bundle, llvm};

use crate::support::{Expect, Scratch, column, json_lines, replaced, small_object};

#[derive(Clone, Copy)]
struct Kernel {
    name: &'static str,
    vgprs: u32,
    lds: u32,
    scratch: u32,
    spills: u32,
    body: &'static str,
}

const fn plain(name: &'static str) -> Kernel {
    Kernel { name, vgprs: 8, lds: 0, scratch: 0, spills: 0, body: "" }
}

fn object(kernels: &[Kernel]) -> Vec<u8> {
    let (mut code, mut metadata) = (String::new(), String::new());
    for Kernel { name, vgprs, lds, scratch, spills, body } in kernels {
        code += &format!(
            ".text\n.p2align 8\n.type {name}, @function\n{name}:\n{}\ns_endpgm\n.size {name}, . - {name}
             .rodata\n.p2align 6\n.amdhsa_kernel {name}\n.amdhsa_next_free_vgpr {vgprs}\n.amdhsa_next_free_sgpr 8
             .amdhsa_group_segment_fixed_size {lds}\n.amdhsa_private_segment_fixed_size {scratch}\n.end_amdhsa_kernel\n",
            body.replace(';', "\n")
        );
        metadata += &format!(
            "  - {{.name: {name}, .symbol: {name}.kd, .vgpr_count: {vgprs}, .sgpr_count: 8, .vgpr_spill_count: {spills}, \
             .group_segment_fixed_size: {lds}, .private_segment_fixed_size: {scratch}, .kernarg_segment_size: 0, \
             .kernarg_segment_align: 4, .wavefront_size: 64, .max_flat_workgroup_size: 256}}\n"
        );
    }
    let source =
        format!("{code}.amdgpu_metadata\namdhsa.version: [1, 2]\namdhsa.kernels:\n{metadata}.end_amdgpu_metadata");
    Compile::assembly(source).gpu("gfx906").bytes()
}

fn builds(old: &[Kernel], new: &[Kernel]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("old", object(old));
    scratch.write("new", object(new));
    scratch
}

/// Each is named for the way in which it is worse than [`plain`], and they stand in the order of seriousness.
const WORSE: [Kernel; 6] = [
    Kernel { spills: 2, ..plain("spills") },
    Kernel { scratch: 16, ..plain("scratch") },
    Kernel { vgprs: 128, ..plain("occupancy") },
    Kernel { vgprs: 12, ..plain("vgprs") },
    Kernel { lds: 64, ..plain("lds") },
    Kernel { body: "s_nop 0", ..plain("size") },
];

#[test]
fn the_worst_change_comes_first_and_json_has_the_rows_of_kernels() {
    let old = Vec::from_iter(WORSE.iter().map(|it| it.name).chain(["same", "gone"]).map(plain));
    let new = Vec::from_iter([plain("fresh"), plain("same")].into_iter().chain(WORSE.into_iter().rev()));
    let scratch = builds(&old, &new);
    let rows = scratch.wavetap("diff --json old new").json();
    assert_eq!(column(&rows, "name"), ["gone", "spills", "scratch", "occupancy", "vgprs", "lds", "size", "fresh"]);
    assert_eq!(column(&rows, "change"), [&["removed"][..], &["changed"; 6], &["added"]].concat());
    assert!(rows[0]["new"].is_null() && rows[7]["old"].is_null());
    for side in ["old", "new"] {
        assert!(scratch.wavetap("kernels --json").arg(side).json().contains(&rows[3][side]));
    }
    let text = scratch.wavetap("diff old new").text();
    assert!(text.contains("8 → 128") && text.contains("10 → 2") && text.contains("4 → 8"), "{text}");
    assert!(text.ends_with("9 kernels: 1 removed, 6 worse, 1 added, 1 unchanged\n"), "{text}");
}

#[test]
fn fail_on_fails_only_for_what_it_names() {
    for worse in WORSE {
        let scratch = builds(&[plain(worse.name)], &[worse]);
        for way in WORSE.map(|it| it.name).into_iter().chain(["removed"]) {
            let fails = way == worse.name || (way, worse.name) == ("vgprs", "occupancy");
            scratch.wavetap("diff old new --fail-on").arg(way).ends_with(if fails { 3 } else { 0 });
            scratch.wavetap("diff new old --fail-on").arg(way).ends_with(0);
        }
        scratch.wavetap("diff old new").ends_with(0);
    }
}

#[test]
fn a_target_that_is_gone_is_one_line() {
    let scratch = Scratch::new();
    let (first, second) = (small_object("gfx942"), small_object("gfx1100"));
    scratch.write("old", bundle(&[("gfx942", &first), ("gfx1100", &second)]));
    scratch.write("new", first);
    let (text, _) = scratch.wavetap("diff --fail-on removed old new").ends_with(3);
    assert_eq!(text, "removed target gfx1100, with 1 kernel\n2 kernels: 1 removed, 1 unchanged\n");
    scratch.wavetap("diff --fail-on removed --target gfx942 old new").ends_with(0);
    scratch.wavetap("diff --fail-on removed --target gfx1100 old new").ends_with(3);
    scratch.wavetap("diff --target gfx900 old new").fails(1, "no code for gfx900");
}

#[test]
fn one_worse_copy_of_a_kernel_is_found_among_several() {
    let scratch = Scratch::new();
    for (path, spills) in [("old/a", 0), ("old/b", 9), ("new/a", 4), ("new/b", 9), ("moved/x", 9), ("moved/y", 0)] {
        scratch.write(path, object(&[Kernel { spills, ..plain("k") }]));
    }
    let rows = json_lines(&scratch.wavetap("diff --json --fail-on spills old new").ends_with(3).0);
    assert_eq!((rows.len(), &rows[0]["old"]["vgpr_spills"], &rows[0]["new"]["vgpr_spills"]), (1, &0.into(), &4.into()));
    assert!(scratch.wavetap("diff --json old moved").json().is_empty());
    for (path, spills) in [("before/x/k", 0), ("before/y/k", 9), ("after/x/k", 9), ("after/y/k", 0)] {
        scratch.write(path, object(&[Kernel { spills, ..plain("k") }]));
    }
    scratch.wavetap("diff --fail-on spills before after").ends_with(3);
}

#[test]
fn instructions_are_compared_whatever_their_addresses_and_labels() {
    let source = "#define EXPORTED __attribute__((visibility(\"protected\")))
        EXPORTED int table[64];
        __attribute__((noinline)) static int callee(int x) { return table[x]; }
        EXPORTED __attribute__((amdgpu_kernel)) void before(int *p) { for (int i = 0; i < *p; i++) { EXTRA; } }
        EXPORTED __attribute__((amdgpu_kernel)) void k(int *p) { for (int i = 0; i < *p; i++) p[i] = callee(i) + table[i]; }";
    let scratch = Scratch::new();
    for (name, extra) in [("old", ""), ("new", "__asm__ volatile(\".fill 300, 4, 0xbf800000\")")] {
        scratch.write(name, Compile::c(source).gpu("gfx942").flags(["-O1", &format!("-DEXTRA={extra}")]).bytes());
    }
    let address =
        |name| llvm("llvm-nm").arg(scratch.path(name)).text().lines().find(|it| it.ends_with(" k")).unwrap().to_owned();
    assert_ne!(address("old"), address("new"));
    assert_eq!(scratch.wavetap("diff -k k old new").text(), "1 kernel: 1 unchanged\n");

    let with = |body| [Kernel { body, ..plain("k") }];
    let changed_lines = |old, new| {
        let text = builds(&with(old), &with(new)).wavetap("diff -k k old new").text();
        let changed = text.lines().filter(|line| line.starts_with("+\t") || line.starts_with("-\t"));
        changed.map(|line| line.replace('\t', "")).collect::<Vec<_>>()
    };
    let old = "s_cbranch_scc0 1f; v_mov_b32 v0, 1; 1: s_cbranch_scc1 2f; v_mov_b32 v0, 2; 2:";
    let longer = "s_cbranch_scc0 1f; v_mov_b32 v0, 1; s_nop 3; 1: s_cbranch_scc1 2f; v_mov_b32 v0, 2; 2:";
    assert_eq!(changed_lines(old, longer), ["+s_nop 3"]);
    let another_branch =
        "s_cbranch_vccz 0f; 0: s_cbranch_scc0 1f; v_mov_b32 v0, 1; 1: s_cbranch_scc1 2f; v_mov_b32 v0, 2; 2:";
    assert_eq!(changed_lines(old, another_branch).len(), 1);
    let same_size = "s_cbranch_scc0 1f; v_mov_b32 v0, 1; 1: s_cbranch_scc1 2f; v_mov_b32 v0, 3; 2:";
    assert_eq!(changed_lines(old, same_size), ["-v_mov_b32_e32 v0, 2", "+v_mov_b32_e32 v0, 3"]);
    let swapped = "s_cbranch_scc0 2f; v_mov_b32 v0, 1; 1: s_cbranch_scc1 1b; v_mov_b32 v0, 3; 2:";
    assert_eq!(changed_lines(old, swapped).iter().filter(|line| line.starts_with("+s_cbranch")).count(), 2);
}

#[test]
fn markdown_is_a_table_in_which_names_stay_text() {
    let (name, hostile) = ("PLACEHOLDER_0123456789", "a|b`c [x](y) <b>@me **");
    let scratch = Scratch::new();
    for (side, vgprs) in [("old", 8), ("new", 12)] {
        scratch.write(side, replaced(&object(&[Kernel { vgprs, ..plain(name) }]), name.as_bytes(), hostile.as_bytes()));
    }
    let html = wavetap_testkit::manual::to_html(&scratch.wavetap("diff --markdown old new").text());
    assert_eq!(
        (html.matches("<th>").count() + html.matches("<th ").count(), html.matches("<td").count()),
        (4, 4),
        "{html}"
    );
    assert!(
        html.contains("<code>a|b`c [x](y) &lt;b&gt;@me **</code>") && html.contains("<strong>8 → 12</strong>"),
        "{html}"
    );
}

#[test]
fn a_damaged_side_never_passes() {
    let scratch = Scratch::new();
    scratch.write("old/a", object(&[plain("k")]));
    scratch.write("new/a", object(&[plain("k")]));
    scratch.write("new/b", &object(&[plain("other")])[..300]);
    scratch.wavetap("diff --fail-on spills old new").fails(1, "new/b");
    assert!(scratch.wavetap("diff --markdown old new").ends_with(1).0.contains("leaves out what could not be read"));
    scratch.wavetap("diff old absent").fails(1, "absent");
}

#[test]
fn the_figures_are_compared_where_the_instructions_cannot_be() {
    let scratch = Scratch::new();
    scratch.write("k", small_object("gfx700"));
    let (text, said) = scratch.wavetap("diff --kernel one k k").ends_with(0);
    assert!(text == "1 kernel: 1 unchanged\n" && said.contains("not compared"), "{text}{said}");
}
