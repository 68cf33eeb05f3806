//! `--findings` and `--sarif`. Expected lines come from `kernels.c`, and addresses from llvm-objdump.

use std::fs;
use std::sync::Arc;

use serde_json::{Value, json};
use wavetap_findings::Kind;
use wavetap_runtime::job::{Job, Request};
use wavetap_runtime::modules::Code;
use wavetap_testkit::{Compile, Run, llvm, sarif_violations, workspace_root};
use wavetap_tools::Tool;

use super::{Bench, line_number_of};
use crate::support::{Expect, json_lines};

impl Bench {
    /// The findings of a launch that must end with `status`, and its SARIF results, which must fit the schema.
    fn findings(&self, words: &str, status: i32) -> (Vec<Value>, Vec<Value>) {
        self.command(&format!("{words} --findings findings --sarif sarif")).ends_with(status);
        assert_eq!(sarif_violations(&self.directory.path("sarif")), "", "{words}");
        let log: Value = serde_json::from_slice(&self.read("sarif")).unwrap();
        let findings = json_lines(str::from_utf8(&self.read("findings")).unwrap());
        let results = log["runs"][0]["results"].as_array().unwrap().clone();
        assert_eq!(results.len(), findings.len());
        (findings, results)
    }
}

#[test]
fn a_finding_names_its_instruction_line_wave_and_buffer() {
    let bench = Bench::new("gfx90a");
    let (findings, results) = bench.findings("fill --grid 3 --block 64 --threads 1 out:a:659", 3);
    let listing = llvm("llvm-objdump").arg("--disassemble-symbols=fill").arg(&bench.object).text();
    let store = listing.lines().find(|line| line.contains("global_store")).unwrap();
    let (instruction, address) = store.split_once("// ").unwrap();
    let address = u64::from_str_radix(address.split(':').next().unwrap(), 16).unwrap();

    let [finding] = &findings[..] else { panic!("{findings:?}") };
    let expected = json!({
        "version": 1, "kind": "memory-fault", "severity": "error", "count": 1, "kernel": "fill", "address": address,
        "instruction": instruction.trim(), "line": line_number_of("fill"), "related": [],
        "wave": { "workgroup": [2, 0, 0], "index": 0, "lane": 36 },
        "buffer": { "name": "argument 1 (out:a:659)", "offset": 656, "size": 659 },
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&finding[key], value, "{key}"));
    assert!(finding["file"].as_str().unwrap().ends_with("kernels.c"));
    assert_eq!((&results[0]["ruleId"], &results[0]["level"]), (&json!("memory-fault"), &json!("error")));
    assert_eq!(results[0]["locations"][0]["physicalLocation"]["region"]["startLine"], line_number_of("fill"));
}

#[test]
fn each_failure_has_its_kind_line_and_status() {
    let bench = Bench::new("gfx90a");
    for (words, kind, status) in [
        ("illegal null", "illegal-instruction", 3),
        ("image null", "unsupported", 4),
        ("heap out:a:8", "unsupported", 4),
        ("spin --block 256 out:a:8", "deadlock", 3),
        ("endless --timeout 0.2 out:a:4", "timeout", 124),
        ("reverse --block 4 --strict out:a:16", "out-of-bounds", 3),
    ] {
        let (findings, _) = bench.findings(words, status);
        let (last, kernel) = (findings.last().unwrap(), words.split(' ').next().unwrap());
        assert_eq!((&last["kind"], &last["line"]), (&json!(kind), &json!(line_number_of(kernel))), "{words}");
    }
}

#[test]
fn the_frames_hold_every_call_of_a_recursion() {
    let (findings, results) = Bench::new("gfx90a").findings("recurse out:a:4 u32:100", 3);
    let frames = findings[0]["frames"].as_array().unwrap();
    let (outermost, inner) = frames.split_last().unwrap();
    assert!(inner.len() > 10 && inner.iter().all(|frame| frame["function"] == "depth"), "{frames:?}");
    assert_eq!((&outermost["function"], &outermost["line"]), (&json!("recurse"), &json!(line_number_of("recurse"))));
    assert_eq!(results[0]["stacks"][0]["frames"].as_array().unwrap().len(), frames.len());
}

#[test]
fn the_rules_of_strict_mode_have_kinds_of_their_own() {
    let source = |code: &str| {
        let kernel = r#"__attribute__((amdgpu_kernel, visibility("protected"))) void k(int *p)"#;
        format!("{kernel} {{ int x; __asm__ volatile(\"{code}\" : \"=&v\"(x) : \"v\"(p)); }}")
    };
    for (code, kind, earlier) in [
        (r"global_load_dword %0, %1, off\nv_mov_b32 %0, %0", "wait", Some("global_load_dword")),
        (r"v_mov_b32 %0, 1\nv_mov_b32_dpp %0, %0 row_shr:1", "hazard", Some("v_mov_b32_e32")),
        (r"v_mov_b32 v200, 1", "unallocated-register", None),
        (r"s_trap 2", "trap", None),
    ] {
        let bench = Bench::of(Compile::c(source(code)).gpu("gfx90a").flags(["-O2"]));
        let (findings, _) = bench.findings("k --strict out:a:4", 3);
        let related = findings[0]["related"][0]["instruction"].as_str().and_then(|text| text.split(' ').next());
        assert_eq!((&findings[0]["kind"], related), (&json!(kind), earlier));
        assert_eq!(findings[0]["file"], Value::Null, "there is no debug information");
    }
}

#[test]
fn a_warning_keeps_the_status_and_a_clean_launch_empties_the_files() {
    let bench = Bench::new("gfx90a");
    let (findings, results) = bench.findings("reverse --block 4 out:a:16", 0);
    assert_eq!([&findings[0]["severity"], &results[0]["level"]], ["warning"; 2]);
    // gfx90a allocates LDS in units of 512 bytes. Items 128 to 191 store beyond that, and all but four load below zero.
    let rounded = bench.findings("reverse --block 192 --lds 16 out:a:768", 0).0;
    assert_eq!(rounded[0]["message"], "252 accesses were beyond the workgroup's 512 bytes of LDS");
    assert_eq!(bench.findings("reverse --block 4 --lds 16 out:a:16", 0), (vec![], vec![]));
    assert_eq!(bench.read("findings"), b"");
}

#[test]
fn a_constructors_fault_is_a_finding() {
    let source = r#"struct Wild { Wild() { *(volatile int *)16 = 1; } } wild;
        extern "C" __attribute__((amdgpu_kernel, visibility("protected"))) void k() {}"#;
    let bench = Bench::of(Compile::named("k.cpp", source).gpu("gfx90a").flags(["-O2", "-g"]));
    assert_eq!(bench.findings("k", 3).0[0]["line"], 1);
}

#[test]
fn sarif_has_uris_relative_to_the_project_and_its_judge_can_fail() {
    let bench = Bench::new("gfx90a");
    let source = "__attribute__((amdgpu_kernel, visibility(\"protected\"))) void k(int *p) { *p = 1; }";
    bench.write("my src/k #1.c", source.as_bytes());
    fs::create_dir(bench.directory.path("build")).unwrap();
    let mut clang = llvm("clang");
    clang.args(["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib", "-O2", "-g", "../my src/k #1.c", "-o", "k"]);
    clang.current_dir(bench.directory.path("build")).bytes();

    let bench = Bench { object: bench.directory.path("build/k"), ..bench };
    let artifact = &bench.findings("k null", 3).1[0]["locations"][0]["physicalLocation"]["artifactLocation"];
    assert_eq!(artifact, &json!({ "uri": "my%20src/k%20%231.c", "uriBaseId": "SRCROOT" }));
    let unescaped = String::from_utf8(bench.read("sarif")).unwrap().replace("%20", " ");
    assert!(sarif_violations(&bench.directory.write("broken", unescaped)).contains("uri-reference"));
}

#[test]
fn one_library_call_gives_the_results_the_report_and_the_findings() {
    let code = Code::new("kernels", Arc::new(fs::read(Bench::new("gfx90a").object).unwrap())).unwrap();
    let launch = |argument: &str| {
        let mut job = Job::new(code.clone(), Request::new("fill", [1; 3], [3, 1, 1], vec![argument.parse().unwrap()]));
        job.instrumentation.tools.insert(Tool::Profile);
        wavetap_launch::launch(&job, Default::default()).unwrap()
    };
    let fits = launch("out:-:u32x3");
    assert!(fits.has_finished && fits.findings.iter().next().is_none() && fits.report.is_some());
    assert_eq!(fits.outputs().unwrap()[0].to_string(), "0\n1\n2\n");
    let overruns = launch("out:-:u32x2");
    let finding = overruns.findings.iter().next().unwrap();
    assert!(!overruns.has_finished);
    assert_eq!((finding.kind, finding.location.line), (Kind::MemoryFault, Some(line_number_of("fill") as u32)));
}

#[test]
fn findings_never_replace_an_input_or_each_other() {
    let bench = Bench::new("gfx90a");
    bench.write("data", &[0; 4]);
    bench.fails("twice in:data --findings data", 1, &["data"]);
    bench.fails("twice in:data --findings same --sarif same", 2, &["same"]);
}

#[test]
fn the_reference_describes_every_kind() {
    let page = fs::read_to_string(workspace_root().join("docs/reference/findings.md")).unwrap();
    Kind::ALL.iter().for_each(|kind| assert!(page.contains(&format!("| `{kind}` |")), "{kind} is missing"));
}
