//! Lines, inlined frames and where breakpoints go.

use wavetap_testkit::{Compile, Run, llvm};

use super::{Fixture, GPUS, build};
use crate::source::{Linespec, Program};
use crate::target::Object;

const BASE: u64 = 0x7f00_0000_0000;

fn loaded(bytes: Vec<u8>) -> Object {
    Object { uri: "file:///names.hsaco".into(), base: BASE, bytes: Ok(bytes.into()) }
}

fn names(level: &str) -> (Compile, Program) {
    let (code, mut program) =
        (build("names.hip", include_str!("programs/names.hip"), GPUS[0], level), Program::default());
    assert_eq!(program.update(vec![loaded(code.bytes())]), [""; 0]);
    (code, program)
}

#[test]
fn every_address_has_the_frames_of_llvm_symbolizer() {
    for level in ["-O0", "-O2", "-gdwarf-4", "-gz"] {
        let (code, program) = names(level);
        let addresses = program.images().flat_map(|image| image.functions()).flat_map(|it| it.range.clone().step_by(4));
        let addresses: Vec<_> = addresses.collect();
        let input: String = addresses.iter().map(|address| format!("{:#x}\n", address - BASE)).collect();
        let text = llvm("llvm-symbolizer").arg("--functions=short").arg("--obj").arg(code.path()).feed(input).text();
        assert_eq!(text.split_terminator("\n\n").count(), addresses.len());
        for (&address, frames) in addresses.iter().zip(text.split("\n\n")) {
            let (sources, lines) = (program.source_locations(address), frames.lines().collect::<Vec<_>>());
            assert_eq!(2 * sources.len(), lines.len(), "{frames}");
            for (source, [function, location]) in sources.iter().zip(lines.as_chunks().0) {
                assert!(source.function.as_ref().unwrap().ends_with(function), "{source:?} is not in {function}");
                let line = source.line.as_ref().unwrap();
                let is_same =
                    location.replace("/./", "/").starts_with(&format!("{}:{}:", line.path.display(), line.number));
                assert!(is_same || location.contains(":0:") && !line.is_statement, "{line:?} is not {location}");
            }
        }
    }
}

#[test]
fn breakpoints_go_to_every_copy_past_its_prologue() {
    let (_, program) = names("-O0");
    let stops = |spec: Linespec| {
        let source = |address| {
            let source = program.source_location(address);
            format!("{}:{}", source.function.unwrap(), source.line.unwrap().number)
        };
        let mut sources: Vec<_> = program.resolve(&spec).into_iter().map(source).collect();
        sources.sort();
        sources.join(" ")
    };
    let both = "outer::twice<float>:5 outer::twice<int>:5";
    for (name, expected) in [
        ("kernel", "kernel:26"),
        ("twice", both),
        ("outer::twice", both),
        ("twice<int>", "outer::twice<int>:5"),
        ("_ZN5outer5twiceIfEET_S1_", "outer::twice<float>:5"),
        ("Counter::next", "outer::Counter::next:9"),
        ("pick", "pick:12 pick:13"),
        ("pick(const int *)", "pick:12"),
        ("::pick(float)", "pick:13"),
        ("square", "square:16 square:16"),
        ("::twice", ""),
        ("ice", ""),
    ] {
        assert_eq!(stops(Linespec::Function(name.into())), expected, "{name}");
    }
    for (file, line, expected) in [
        ("names.hip", 4, both),
        ("./names.hip", 5, both),
        ("../build/../names.hip", 5, both),
        ("names.hip", 16, "square:16 square:16"),
        ("names.hip", 21, "sum_of_squares:22"),
        ("names.hip", 27, "kernel:27"),
        ("names.hip", 31, ""),
        ("ames.hip", 27, ""),
    ] {
        assert_eq!(stops(Linespec::Line { file: file.into(), line }), expected, "{file}:{line}");
    }
}

#[test]
fn an_object_that_cannot_be_debugged_gets_one_warning() {
    let (code, mut program) = names("-O2");
    let edited = |at: usize, byte| {
        let mut bytes = code.bytes();
        bytes[at] = byte;
        Object { uri: format!("memory://{at}"), ..loaded(bytes) }
    };
    let objects = vec![loaded(code.bytes()), edited(7, 65), edited(8, 0)];
    let expected = [
        "skipping the code object memory://7: its OS ABI is pal, not HSA",
        "skipping the code object memory://8: its version is 2, and 3 is the oldest",
    ];
    assert_eq!(program.update(objects.clone()), expected);
    assert_eq!((program.update(objects).len(), program.images().count()), (0, 1));
    assert_eq!((program.update(Vec::new()).len(), program.images().count()), (0, 0));
}

#[test]
fn unoptimised_code_runs_its_lines_in_order_although_clang_hoists_constants() {
    const SOURCE: &str = r#"#include "gpu.h"
      DEVICE int total;
      INLINED int half(int n) { return n / 2; }
      KERNEL kernel(int *out) {
        SHARED int first[4][5], second[4][5];
        int x = ITEM, y = half(6);
        first[y][x] = total;
        second[y][x] = -first[y][x];
        int *own = &first[y][x];
        total = half(*own);
        *out = first[x][y] + second[x][y] + total + half(6);
      }"#;
    for (gpu, compiler) in [(GPUS[0], "clang-22"), (GPUS[2], "clang-22"), (GPUS[0], "clang-19")] {
        let code = build("hoisted.hip", SOURCE, gpu, "-O0").compiler(compiler);
        let (mut fixture, mut lines) = (Fixture::start(&code.bytes(), "kernel", 1, &["out:-:i32x1"]), Vec::new());
        let stops = fixture.program.resolve(&Linespec::Line { file: "hoisted.hip".into(), line: 11 });
        while fixture.step() {
            lines.push(fixture.frames().last().unwrap().line.as_ref().unwrap().number);
            assert!(!stops.contains(&fixture.wave.pc) || lines.contains(&10), "{}", code.path().display());
        }
        lines.dedup();
        assert_eq!(lines, [4, 6, 7, 8, 9, 10, 11, 12], "{}", code.path().display());
    }
}
