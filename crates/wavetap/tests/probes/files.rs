//! What `instrument` writes, as other tools see it.

use std::fs;

use wavetap_testkit::{Compile, Run, llvm, sample};

use crate::support::{Expect, Scratch, column};
use crate::{GPUS, compile, numbers};

const KERNELS: &str = "static inline unsigned square(unsigned x) {
        return x * x;
    }
    KERNEL void k(unsigned *out) {
        out[ID] = square(ID);
    }
    KERNEL void other(unsigned *out) { *out = 1; }";
const PROBE: &str = "unsigned total; unsigned weights[] = {1, 2}; unsigned *volatile weight = &weights[1];
    void add(unsigned n) { __atomic_fetch_add(&total, n * *weight, __ATOMIC_RELAXED); }";
const LAUNCH: &str = "launch out --strict --kernel k --grid 1 --block 4 out:-:u32x4 --dump total:-";

fn prepared(gpu: crate::Gpu) -> Scratch {
    let scratch = Scratch::new();
    for (name, source) in [("in", KERNELS), ("probe", PROBE)] {
        fs::copy(compile(source, gpu, &["-g"]), scratch.path(name)).unwrap();
    }
    scratch
}

/// The output of a tool of LLVM that must not complain.
fn judged(scratch: &Scratch, tool: &str, arguments: &str) -> String {
    let (out, said) = llvm(tool).current_dir(scratch.root()).args(arguments.split(' ')).ends_with(0);
    assert!(said.is_empty() && !out.contains("<unknown>"), "{tool} {arguments}: {said}");
    out
}

#[test]
fn merging_a_probe_keeps_elf_tables_and_line_numbers_correct() {
    for gpu in [GPUS[1], GPUS[2], GPUS[9]] {
        let scratch = prepared(gpu);
        scratch.wavetap("instrument in -o out --kernel k --probe probe:add --at entry --arg u32:5").text();
        assert_eq!(numbers(&scratch.wavetap(LAUNCH).text()), [0, 1, 4, 9, 40]);
        assert!(judged(&scratch, "llvm-readelf", "--all out").contains("wavetap"));
        assert!(judged(&scratch, "llvm-dwarfdump", "--verify out").contains("No errors"));

        let listing = judged(&scratch, "llvm-objdump", "--disassemble-symbols=k out");
        let multiply = listing.lines().find(|line| line.contains("v_mul")).unwrap();
        let address = multiply.split("// ").nth(1).unwrap().split(':').next().unwrap();
        let frames =
            judged(&scratch, "llvm-symbolizer", &format!("--obj=out --basenames --output-style=GNU 0x{address}"));
        assert!(listing.contains("s_swappc_b64"), "{listing}");
        assert_eq!(Vec::from_iter(frames.lines()), ["square", "source.c:2", "k", "source.c:5"]);

        let [before, after] = ["in", "out"].map(|file| scratch.wavetap("kernels --json").arg(file).json());
        assert!(after[0]["sgprs"].as_u64() >= Some(32) && before[1]["sgprs"] == after[1]["sgprs"]);
        scratch
            .wavetap("instrument out -o twice --probe probe:add --at exit --arg u32:1")
            .fails(1, "instrumented already");
    }
}

#[test]
fn an_external_probe_is_reached_through_one_slot() {
    let scratch = prepared(GPUS[1]);
    fs::copy(compile("unsigned more; void second(void) { more = 7; }", GPUS[1], &[]), scratch.path("second")).unwrap();
    let probes = "--probe probe:add --at entry --arg u32:5 --probe probe:add --at exit --arg u32:1 --probe second:second --at exit";
    scratch.wavetap(&format!("instrument in -o out --link external --provider provider {probes}")).text();
    assert_eq!(
        numbers(&scratch.wavetap(LAUNCH).args(["--load=provider", "--dump=more:-"]).text()),
        [0, 1, 4, 9, 48, 7]
    );
    scratch.wavetap(LAUNCH).fails(1, ".wavetap.add is undefined");

    let rows = |arguments: &str| -> Vec<Vec<String>> {
        let text = judged(&scratch, "llvm-readelf", arguments);
        let lines = text.lines().filter(|line| line.ends_with(" add") || line.contains(".wavetap.add"));
        lines.map(|line| line.split_whitespace().map(str::to_owned).collect()).collect()
    };
    assert_eq!(Vec::from_iter(rows("--relocations out").iter().map(|row| &row[2])), ["R_AMDGPU_ABS64"]);
    assert_eq!(rows("--dyn-symbols out")[0][3..7], ["NOTYPE", "GLOBAL", "DEFAULT", "UND"]);
    let provided = rows("--symbols provider");
    assert_eq!(Vec::from_iter(provided.iter().map(|row| &row[3])), ["OBJECT", "FUNC", "OBJECT"]);
    assert!(provided.iter().all(|row| row[1] == provided[0][1]), "{provided:?}");
}

#[test]
fn bundles_and_host_files_keep_their_other_code() {
    for name in ["bare-bundle.hipfb", "bare-compressed-v3.hipfb", "two-bundles.so", "plain-and-compressed.so"] {
        let scratch = Scratch::new();
        scratch.write("in", fs::read(sample(name)).unwrap());
        let before = scratch.wavetap("ls --json in").json();
        let target = column(&before, "target")[0];
        let probe = Compile::hip("__attribute__((device, used)) void nothing() {}").gpu(target).flags(["-O2"]);
        scratch.write("probe", probe.bytes());
        let (_, said) = scratch.wavetap("instrument in -o out --probe probe:nothing --at entry").ends_with(0);
        assert!(said.contains("stays unchanged"), "{name}: {said}");

        let after = scratch.wavetap("ls --json out").json();
        assert_eq!(column(&before, "target"), column(&after, "target"), "{name}");
        for (before, after) in before.iter().zip(&after) {
            assert_eq!(before["size"] != after["size"], before["target"] == target, "{name}: {after}");
        }
        assert!(scratch.wavetap("disasm out --target").arg(target).text().contains("s_swappc_b64"));
        if name.ends_with(".so") {
            judged(&scratch, "llvm-readelf", "--all out");
            let external = "instrument in -o out --probe probe:nothing --at entry --link external --provider provider";
            scratch.wavetap(external).fails(1, "only --link merge");
        }
    }
}

#[test]
fn refused_kernels_can_be_left_as_they_are() {
    let scratch = prepared(GPUS[2]);
    let wild = format!("{KERNELS} KERNEL void wild(long to) {{ __asm__ volatile(\"s_setpc_b64 %0\" :: \"s\"(to)); }}");
    scratch.write("in", fs::read(compile(&wild, GPUS[2], &[])).unwrap());
    let instrument = "instrument in -o out --probe probe:add --at entry --arg u32:1";
    scratch.wavetap(instrument).fails(4, "cannot instrument wild");
    scratch.wavetap(instrument).arg("--skip-refused").fails(0, "left unchanged: wild");
    assert_eq!(numbers(&scratch.wavetap(LAUNCH).text()), [0, 1, 4, 9, 8]);
}
