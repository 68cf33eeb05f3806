//! Arguments, device variables and files.

use wavetap_testkit::{Compile, Run, workspace_root};

use super::{Bench, launch};

/// The start of what `numpy.save` writes for `numpy.float32([[1.5, -2, 3], [4, 5, 6]])`.
fn matrix_header() -> Vec<u8> {
    let dictionary = "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }";
    [b"\x93NUMPY\x01\x00v\x00", format!("{dictionary:117}\n").as_bytes()].concat()
}

fn matrix(factor: f32) -> Vec<u8> {
    let values = [1.5f32, -2.0, 3.0, 4.0, 5.0, 6.0].map(|value| (value * factor).to_le_bytes());
    [&matrix_header(), values.as_flattened()].concat()
}

#[test]
fn the_example_counts_collatz_steps() {
    let mut command = launch();
    command
        .arg(workspace_root().join("examples/collatz.hsaco"))
        .args("--grid 2 --block 5 out:-:u32x9 u32:9".split(' '));
    assert_eq!(command.text(), "0\n1\n7\n2\n5\n8\n16\n3\n19\n");
}

#[test]
fn scalars_of_every_size_arrive() {
    let words = "scalars out:-:f64x7 u8:200 i16:-300 i32:-0x10 i64:-5000000000 f16:1.5 bytes:0000803e f64:1e100";
    assert_eq!(Bench::new("gfx90a").prints(words), "200, -300, -16, -5000000000, 1.5, 0.25, 1e100");
}

#[test]
fn a_struct_is_padded_as_in_c_and_can_hold_a_buffer() {
    let bench = Bench::new("gfx1100");
    bench.write("data", &[1, 0, 2, 0, 0, 1]);
    assert_eq!(bench.prints("sum_view struct:i8:-2,in:data,i16:3 out:-:i32x1 null"), "-518");
}

#[test]
fn numpy_arrays_keep_their_type_and_shape() {
    let bench = Bench::new("gfx942");
    bench.write("a.npy", &matrix(1.0));
    assert_eq!(bench.prints("twice --block 6 io:a.npy:-"), "3 -4 6, 8 10 12");
    bench.prints("twice --block 6 io:a.npy:raw");
    assert_eq!(bench.read("raw"), matrix(2.0)[128..]);
    bench.prints("twice --block 6 io:a.npy:a.npy");
    assert_eq!(bench.read("a.npy"), matrix(2.0));
    bench.prints("twice --block 6 out:zeros.npy:f32x2x3");
    assert_eq!(bench.read("zeros.npy"), [matrix_header(), vec![0; 24]].concat());

    bench.write("cut.npy", &matrix(1.0)[..140]);
    bench.fails("twice io:cut.npy:out", 1, &["cut.npy", "does not match the shape"]);
}

#[test]
fn bytes_without_a_type_print_in_hexadecimal() {
    assert_eq!(Bench::new("gfx90a").prints("fill --block 2 out:-:8"), "00 00 00 00 01 00 00 00");
}

#[test]
fn hidden_arguments_and_the_packet_describe_the_grid() {
    assert_eq!(Bench::new("gfx1201").prints("shape --grid 2,3,4 --block 5,6,7 out:-:u32x7"), "2, 3, 4, 5, 6, 18, 28");
}

#[test]
fn every_launch_is_cooperative() {
    assert_eq!(Bench::new("gfx942").prints("cooperate --grid 3 --threads 1 out:-:u32x3"), "3, 3, 3");
}

#[test]
fn dynamic_lds_is_added_and_its_lack_is_pointed_out() {
    let bench = Bench::new("gfx90a");
    assert_eq!(bench.prints("reverse --block 4 --lds 16 --strict out:-:u32x4"), "4, 3, 2, 1");
    let outcome = bench.command("reverse --block 4 out:-:u32x4").outcome();
    assert!(outcome.status.success() && String::from_utf8_lossy(&outcome.stderr).contains("--lds"));
    let parts = ["LDS store", "offset 12", "12 bytes", &super::line_of("reverse"), "lane 3"];
    bench.fails("reverse --block 4 --lds 12 --strict out:-:u32x4", 3, &parts);
}

#[test]
fn opencl_local_pointers_get_their_own_lds() {
    let source = "kernel void k(global int *out, volatile local char *a, volatile local int *b) {
      a[0] = 1, a[4] = 2, b[0] = 30; *out = a[0] + a[4] + b[0] + 100 * (int)(b - (local int *)a); }";
    let bench = Bench::of(Compile::named("k.cl", source).gpu("gfx90a").flags(["-O2"]));
    assert_eq!(bench.prints("k --strict out:-:i32x1 lds:5 lds:4"), "233");
}

#[test]
fn device_variables_are_set_and_dumped() {
    let bench = Bench::new("gfx90a");
    bench.write("table", &[1, 0, 2, 0, 4, 0]);
    assert_eq!(bench.prints("variables --set table:in:table --dump total:- --dump table:-:i16"), "21, 1, 2, 4");
    bench.prints(
        "variables --set factor:u32:2 --set table:struct:i16:5,i16:6,i16:7 --set sink:out:sunk:4 --dump total:total",
    );
    assert_eq!((bench.read("total"), bench.read("sunk")), (36u64.to_le_bytes().into(), 37u32.to_le_bytes().into()));
    bench.fails("variables --set factor:u64:2", 1, &["factor has 4 bytes, but u64:2 has 8"]);
    bench.fails("variables --dump table:file:i16x3", 2, &["not i16x3"]);
    bench.fails("variables --dump totl:file", 1, &["no device variable is named totl", "total"]);
}

#[test]
fn a_managed_variable_works_with_no_runtime() {
    let source = "__attribute__((managed)) long total = 40;
      extern \"C\" __attribute__((global)) void k() { total += 2; }";
    let bench = Bench::of(Compile::named("k.hip", source).gpu("gfx90a").flags(["-O2", "-nogpuinc", "-nogpulib"]));
    assert_eq!(bench.prints("k --dump total:-"), "42");
    assert_eq!(bench.prints("k --set total:i64:5 --dump total:-"), "7");
}

#[test]
fn a_loaded_object_supplies_symbols() {
    let provider = Compile::c("__attribute__((visibility(\"default\"))) int shared = 40;").gpu("gfx90a").path();
    let source = "extern __attribute__((visibility(\"default\"))) int shared;
      __attribute__((amdgpu_kernel, visibility(\"protected\"))) void k(void) { shared += 2; }";
    let bench = Bench::of(Compile::c(source).gpu("gfx90a").flags(["-O2", "-Wl,-z,undefs"]));
    assert_eq!(bench.command("k --dump shared:-").arg("--load").arg(provider).text(), "42\n");
    bench.fails("k", 1, &["shared is undefined"]);
}

#[test]
fn wrong_arguments_show_what_the_kernel_takes() {
    let bench = Bench::new("gfx90a");
    let takes = ["recurse takes:", "1  a buffer", "2  a value of 4 bytes"];
    for (words, problem) in [
        ("out:a:4", "expected 2 arguments, got 1"),
        ("u64:1 u32:1", "argument 1 is u64:1, but must be a buffer"),
        ("out:a:4 u64:1", "argument 2 is u64:1, which has 8 bytes"),
        ("out:a:4 null", "argument 2 is null"),
    ] {
        bench.fails(&format!("recurse {words}"), 1, &[&[problem], &takes[..]].concat());
    }
    bench.fails("recurse out:a:4 u32:-1", 2, &["'-1' is not a value of type u32"]);
    bench.fails("recurse in:missing u32:1", 1, &["cannot read missing"]);
    bench.fails("recurse out:no/such/place:4 u32:1", 1, &["cannot write no/such/place"]);
    bench.fails("recurse out:a:4 u32:1 --block 2000", 1, &["at most 1024"]);
    bench.fails("recurse out:a:4 u32:1 --grid 0", 2, &["--grid"]);
    bench.fails("recurse out:a:4 u32:1 --lds 100000", 1, &["LDS"]);
    bench.fails("sum_view struct:i8:1,null,i16:0 out:a:4 out:a:4", 2, &["a is named for two outputs"]);
}

#[test]
fn stats_count_waves_and_lanes() {
    let bench = Bench::new("gfx90a");
    bench.prints("fill --grid 3 --block 80 out:out:960 --stats stats.json");
    let stats: serde_json::Value = serde_json::from_slice(&bench.read("stats.json")).unwrap();
    // The kernel has no branch, so every wave runs what the disassembler lists up to `s_endpgm`.
    let listing = wavetap_testkit::llvm("llvm-objdump").arg("--disassemble-symbols=fill").arg(&bench.object).text();
    let length =
        listing.lines().filter(|line| line.starts_with('\t')).position(|line| line.contains("s_endpgm")).unwrap() + 1;
    assert_eq!([&stats["wave_instructions"], &stats["lane_instructions"]], [6 * length, 240 * length]);
}

#[test]
fn stats_say_which_tier_ran_the_instructions() {
    let bench = Bench::new("gfx90a");
    for tier in wavetap_emu::Tier::available() {
        // A second thread would interpret for as long as the first takes to compile, which depends on the machine's load.
        let options = format!("--stats stats.json --threads 1 --tier {tier}");
        bench.prints(&format!("fill --grid 1000 --block 64 out:out:256000 {options}"));
        let stats: serde_json::Value = serde_json::from_slice(&bench.read("stats.json")).unwrap();
        let counts = stats["tiers"].as_object().unwrap().values().map(|count| count.as_u64().unwrap());
        let (all, own) = (stats["wave_instructions"].as_u64().unwrap(), stats["tiers"][tier.name()].as_u64().unwrap());
        assert!(counts.sum::<u64>() == all && own > all / 2, "{tier}: {stats}");
    }
}
