//! Variables in optimised code, in other lanes and in LDS, and return values.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;
use std::process::Command;

use wavetap_testkit::Run;

use super::{Fixture, GPUS, build, host, one_workgroup};
use crate::source::Linespec;
use crate::value::{Format, Type};

#[test]
fn optimised_code_shows_the_hosts_values_or_none() {
    let source = include_str!("programs/optimised.c");
    let printed = Command::new(host("optimised.c", source).path()).text();
    let host_values: HashMap<_, _> = printed.lines().map(|line| line.rsplit_once(' ').unwrap()).collect();
    let mut wrong = BTreeMap::new();
    let builds = GPUS.map(|gpu| (gpu, "-O2", "clang-22"));
    for (gpu, level, compiler) in [(GPUS[0], "-O1", "clang-22"), (GPUS[2], "-O2", "clang-19")].into_iter().chain(builds)
    {
        let code = build("optimised.c", source, gpu, level).compiler(compiler);
        let (mut fixture, mut seen) =
            (Fixture::start(&code.bytes(), "kernel", 8, &["out:-:i32x64", "i32:5"]), BTreeSet::new());
        while fixture.step() {
            for (frame, lane) in fixture.frames().iter().flat_map(|frame| [(frame, 2), (frame, 7)]) {
                let scope = fixture.scope(frame, lane);
                for (name, value) in scope.arguments().unwrap().into_iter().chain(scope.locals().unwrap()) {
                    assert!(
                        !scope.format_in_list(&value).contains("<error"),
                        "{name} = {}",
                        scope.format_in_list(&value)
                    );
                    let Some(expected) = host_values.get(format!("{lane} {name}").trim_end_matches("@entry")) else {
                        continue;
                    };
                    for index in 0..value.ty.size() {
                        let Ok(byte) = value.part(index, Type::integer("char", 1, false)).bytes().map(|it| it[0])
                        else {
                            continue;
                        };
                        let context = || format!("{} at {}", code.path().display(), fixture.describe_pc());
                        if format!("{byte:02x}") != expected[2 * index..][..2] {
                            wrong.entry((name.clone(), compiler, gpu, level)).or_insert_with(context);
                        }
                        seen.insert((name.clone(), frame.pc != fixture.wave.pc));
                    }
                }
            }
        }
        for (name, in_caller) in [("result", false), ("dead", false), ("kept", true), ("a3", true)] {
            assert!(seen.contains(&(name.into(), in_caller)), "{name} is never known in {}", code.path().display());
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_parameter_is_right_where_clang_names_a_register_that_has_been_overwritten() {
    for gpu in GPUS {
        let code = build("optimised.c", include_str!("programs/optimised.c"), gpu, "-O2").bytes();
        let mut fixture = Fixture::start(&code, "kernel", 8, &["out:-:i32x64", "i32:5"]);
        fixture.run_to("recursive");
        assert_eq!(fixture.print(0, 7, "depth"), "7");
        while fixture.step() && fixture.frames().len() == 2 {
            assert!(["7", "<optimized out>"].contains(&&*fixture.print(0, 7, "depth")), "at {}", fixture.describe_pc());
        }
    }
}

const LANES: &str = r#"#include "gpu.h"
CALLED void stop(void) { __asm__ volatile(""); }
CALLED int some(int given) {
  int own = given * 10;
  if (given > 2) {
    int inner = own + 1;
    stop();
  }
  return own;
}
KERNEL kernel(int *out) {
  int item = ITEM;
  if (item > 0) out[item] = some(item);
}"#;

#[test]
fn a_lane_has_only_the_variables_of_the_code_that_it_has_reached() {
    for gpu in [GPUS[0], GPUS[2]] {
        let mut fixture = Fixture::start(&build("lanes.c", LANES, gpu, "-O0").bytes(), "kernel", 5, &["out:-:i32x8"]);
        assert_eq!(fixture.print(0, 1, "out"), "<unavailable>");
        assert_eq!(fixture.print(0, 1, "out + 1"), "value is not available");
        fixture.run_to("stop");
        let across = |frame, text| [0, 1, 3, 5].map(|lane| fixture.print(frame, lane, text));
        const OFF: &str = "<lane inactive>";
        assert_eq!(across(1, "inner"), [OFF, OFF, "31", OFF]);
        assert_eq!(across(1, "own"), [OFF, "10", "30", OFF]);
        assert_eq!(across(2, "item"), ["0", "1", "3", OFF]);
        assert_eq!(across(2, "threadIdx.x"), ["0", "1", "3", OFF]);
        assert_eq!(fixture.print(2, 0, "blockDim"), "{x = 5, y = 1, z = 1}");
        assert_eq!([0, 1, 2].map(|frame| fixture.print(frame, 0, "$exec")), ["24", "24", "30"]);
        assert_eq!(fixture.print(1, 0, "own = 1"), "value is not available in an inactive lane");
        assert_eq!([fixture.print(1, 4, "own = 7"), fixture.print(1, 3, "own")], ["7", "30"]);
    }
}

#[test]
fn pointers_keep_their_address_spaces_with_old_and_new_clang() {
    const SOURCE: &str = "
      __attribute__((noinline)) void stop(void) { __asm__ volatile(\"\"); }
      kernel void spaces(global int *out, local int *given) {
        int own[2] = {11, 12};
        private int *near = own;
        local int *none = 0;
        given[1] = 13, *out = 14;
        stop();
      }";
    for (compiler, gpu) in [("clang-22", GPUS[0]), ("clang-19", GPUS[2])] {
        let code = build("spaces.cl", SOURCE, gpu, "-O0").compiler(compiler).bytes();
        let mut fixture = Fixture::start(&code, "spaces", 1, &["out:-:i32x1", "lds:16"]);
        fixture.run_to("stop");
        let printed =
            ["near[1]", "given[1]", "*out", "given + 1", "*(int *)local#4", "!none", "near == own", "sizeof near"];
        assert_eq!(
            printed.map(|it| fixture.print(1, 0, it)),
            ["12", "13", "14", "(int *) local#0x4", "13", "1", "1", "4"]
        );
        assert_eq!(fixture.print(1, 0, "(out = given + 1)[0]"), "13");
        assert_eq!(
            fixture.print(1, 0, "near = given"),
            "Cannot convert local#0x0 to a pointer into another address space."
        );
    }
}

/// A random kernel with variables in LDS, and an expression for the last element of each with the value stored there.
fn shared_program(seed: u64, qualifier: &str) -> (String, Vec<(String, String)>) {
    let (mut rng, mut expected) = (fastrand::Rng::with_seed(seed), Vec::new());
    let mut declare = |count: std::ops::Range<usize>| {
        let (mut declarations, mut uses) = (String::new(), String::new());
        for _ in 0..rng.usize(count) {
            let name = format!("{}{}", rng.alphabetic().to_string().repeat(rng.usize(1..12)), expected.len());
            let (ty, length) = (["short", "int", "double"][rng.usize(..3)], [1, 1, 3, 17, 32, 32, 64][rng.usize(..7)]);
            let (bounds, subscript) =
                if length == 1 { Default::default() } else { (format!("[{length}]"), format!("[{length} - n]")) };
            write!(declarations, "{qualifier} {ty} {name}{bounds};").unwrap();
            let number = 100 + expected.len();
            write!(uses, "{name}{subscript} = {number} + n; FENCE; *out += {name}{subscript};").unwrap();
            expected.push((name + &subscript.replace('n', "1"), (101 + expected.len()).to_string()));
        }
        (declarations, uses)
    };
    let extra = if seed % 2 == 1 { 0..2 } else { 0..1 };
    let ((own, own_uses), (global, global_uses), (inner, inner_uses)) =
        (declare(1..6), declare(extra.clone()), declare(extra));
    let second = ["", "", "stop(out, n);", "*out = n;"][(seed / 4 % 4) as usize];
    let second =
        if second.is_empty() { String::new() } else { format!("KERNEL second(int *out, int n) {{ {second} }}") };
    let source = format!(
        "#include \"gpu.h\"
         #define FENCE __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, \"workgroup\")
         {global}
         CALLED void stop(int *out, int n) {{ {inner} {inner_uses} __builtin_debugtrap(); }}
         KERNEL kernel(int *out, int n) {{ {own} {own_uses} {global_uses} stop(out, n); __asm__ volatile(\"\"); }}
         {second}"
    );
    (source, expected)
}

fn check_shared(seeds: std::ops::Range<u64>) {
    let (mut known, mut all) = (0, 0);
    for seed in seeds {
        let (source, expected) = shared_program(seed, "SHARED");
        let (name, level) =
            (["shared.hip", "shared.c"][(seed % 5 / 4) as usize], ["-O0", "-O2"][(seed / 2 % 2) as usize]);
        let code = build(name, &source, GPUS[seed as usize % 3], level)
            .compiler(["clang-22", "clang-19"][(seed % 7 / 5) as usize]);
        let mut fixture = Fixture::start(&code.bytes(), "kernel", 1, &["out:-:i32x1", "i32:1"]);
        while fixture.step() {}
        for (expression, value) in expected {
            let answer = (0..2)
                .map(|frame| fixture.print(frame, 0, &expression))
                .find(|it| !it.starts_with("No symbol"))
                .unwrap();
            // In unoptimised code, the variables of a kernel that alone declares any must always be found.
            let may_be_unknown = seed % 2 == 1 || level != "-O0";
            assert!(
                answer == value || may_be_unknown && answer == "<address unknown>",
                "{expression} = {answer} in {:?}",
                code.path()
            );
            (known, all) = (known + usize::from(answer == value), all + 1);
        }
    }
    println!("{known} of {all} are known");
    assert!(2 * known > all);
}

#[test]
fn shared_variables_show_what_was_stored_or_nothing() {
    check_shared(0..16);
}

#[test]
fn a_functions_shared_variable_is_found_where_one_kernel_calls_it() {
    const SOURCE: &str = r#"#include "gpu.h"
      CALLED void stop(int n) { SHARED int small[17]; small[n] = 5; __builtin_debugtrap(); }
      KERNEL kernel(int n) { SHARED int large[64]; large[n] = 6; stop(n); }"#;
    let mut fixture = Fixture::start(&build("a.hip", SOURCE, GPUS[0], "-O0").bytes(), "kernel", 1, &["i32:1"]);
    while fixture.step() {}
    assert_eq!([fixture.print(0, 0, "small[1]"), fixture.print(1, 0, "large[1]")], ["5", "6"]);
}

#[test]
#[ignore = "takes minutes"]
fn shared_variables_show_what_was_stored_or_nothing_in_many_programs() {
    check_shared(16..416);
}

#[test]
fn a_return_value_is_read_from_the_registers_of_its_lane() {
    let cases = [
        ("char", "'a' + n", "98 'b'"),
        ("double", "n + 0.5", "1.5"),
        ("struct { char c; short s; float f; }", "{n, -2, 3}", "{c = 1 '\\001', s = -2, f = 3}"),
        ("struct { char c; double d; short s[2]; }", "{n, 2, {3, 4}}", "{c = 1 '\\001', d = 2, s = {3, 4}}"),
        ("struct { union { int i[4]; float f; }; }", "{{{0, n, 2, 3}}}", "{{i = {0, 1, 2, 3}, f = 0}}"),
        ("short __attribute__((ext_vector_type(4)))", "{n, 2, 3, 4}", "{1, 2, 3, 4}"),
        ("struct { int i[17]; }", "{{n}}", "<unavailable>"),
    ];
    let mut source = String::from("#include \"gpu.h\"\nvoid *memset(void *, int, unsigned long);\n");
    for (index, (ty, value, _)) in cases.iter().enumerate() {
        writeln!(source, "typedef {ty} T{index}; CALLED T{index} f{index}(int n) {{ __asm__ volatile(\"\"); return (T{index}){value}; }}").unwrap();
    }
    let calls: String = (0..cases.len()).map(|index| format!("volatile T{index} v{index} = f{index}(ITEM);")).collect();
    writeln!(source, "KERNEL kernel(void) {{ {calls} }}").unwrap();
    for level in ["-O0", "-O2"] {
        let mut fixture = Fixture::start(&build("results.c", &source, GPUS[2], level).bytes(), "kernel", 2, &[]);
        for (index, (_, _, expected)) in cases.iter().enumerate() {
            assert_eq!(fixture.program.resolve(&Linespec::Function(format!("f{index}"))).len(), 1);
            fixture.run_to(&format!("f{index}"));
            let [callee, caller] = &fixture.frames()[..] else { panic!("one call") };
            fixture.wave = super::run_to(&mut *fixture.target, &[caller.pc]);
            let frames = fixture.frames();
            let scope = fixture.scope(&frames[0], 1);
            assert_eq!(scope.format(&scope.return_value(callee).unwrap(), Format::Natural), *expected);
        }
    }
}

#[test]
fn entry_values_of_kernel_parameters_are_the_launch_arguments() {
    const SOURCE: &str = r#"#include "gpu.h"
      struct Pair { char tag; double weight; };
      CALLED void stop(int n) { __asm__ volatile("" :: "v"(n)); }
      KERNEL kernel(char step, int *out, Pair pair, int count) {
        *out = count * step + pair.weight;
        count = 0;
        stop(count);
        out[1] = count;
      }"#;
    for (gpu, level) in [(GPUS[0], "-O0"), (GPUS[1], "-O2"), (GPUS[2], "-O2")] {
        let arguments = ["i8:3", "out:-:i32x2", "struct:i8:97,f64:2.5", "i32:7"];
        let mut fixture = Fixture::start(&build("entry.hip", SOURCE, gpu, level).bytes(), "kernel", 1, &arguments);
        fixture.run_to("stop");
        let printed = ["count", "count@entry", "pair@entry", "out@entry[0]"].map(|it| fixture.print(1, 0, it));
        assert_eq!(printed, ["0", "7", "{tag = 97 'a', weight = 2.5}", "23"]);
        assert_eq!(fixture.print(1, 0, "count@entry = 1"), "Left operand of assignment is not an lvalue.");
        assert_eq!(fixture.print(0, 0, "n@entry"), "<optimized out>");
        let names: Vec<_> =
            fixture.scope(&fixture.frames()[1], 0).arguments().unwrap().into_iter().map(|it| it.0).collect();
        assert_eq!(names.contains(&"step@entry".into()), level == "-O2", "{names:?}");
    }
}

#[test]
fn dynamic_lds_follows_static_lds_and_a_shared_variable_hides_a_global() {
    const SOURCE: &str = r#"#include "gpu.h"
      DEVICE char flag[3] = {1, 2, 3};
      CALLED void stop(void) { __asm__ volatile(""); }
      KERNEL kernel(int *out) {
        SHARED char flag[3];
        extern SHARED double rest[];
        flag[1] = 42, rest[0] = 1.5, rest[1] = ::flag[1];
        stop();
      }"#;
    for gpu in [GPUS[0], GPUS[2]] {
        let code = build("dynamic.hip", SOURCE, gpu, "-O0").bytes();
        let mut fixture = Fixture::of(&one_workgroup(&code, "kernel", 1, &["out:-:i32x1"], 16));
        fixture.run_to("stop");
        let printed = ["*(double *)$_dynamic_lds@2", "+flag[1]", "+::flag[1]"].map(|it| fixture.print(1, 0, it));
        assert_eq!(printed, ["{1.5, 2}", "42", "2"]);
        let fixture = Fixture::start(&code, "kernel", 1, &["out:-:i32x1"]);
        assert_eq!(fixture.print(0, 0, "$_dynamic_lds"), "This dispatch has no dynamic LDS.");
    }
}

#[test]
fn hip_wrapper_types_print_as_numbers_and_a_lambda_sees_its_captures() {
    // Only the names and the layouts of HIP's types matter.
    const SOURCE: &str = r#"#include "gpu.h"
      struct __half { _Float16 data; };
      struct __half2 { __half halves[2]; };
      struct __hip_bfloat16 { unsigned short bits; };
      template <class T, unsigned N> struct HIP_vector_type { T data[N]; };
      CALLED void stop(void) { __asm__ volatile(""); }
      KERNEL kernel(int *out) {
        __half2 pair = {{{0.5}, {-2}}};
        __hip_bfloat16 brain = {0x4060};
        HIP_vector_type<int, 3> three = {{1, 2, 3}};
        int copied = 4, referred = 5;
        [copied, &referred](int given) { stop(), referred += copied + given; }(6);
      }"#;
    let mut fixture =
        Fixture::start(&build("wrappers.hip", SOURCE, GPUS[2], "-O0").bytes(), "kernel", 1, &["out:-:i32x1"]);
    fixture.run_to("stop");
    let printed = ["pair", "brain + 1", "three", "*(__half *)&pair", "sizeof('HIP_vector_type<int, 3U>')"];
    assert_eq!(
        printed.map(|it| fixture.print(2, 0, it)),
        ["{x = 0.5, y = -2}", "4.5", "{x = 1, y = 2, z = 3}", "0.5", "12"]
    );
    assert_eq!([fixture.print(2, 0, "three.z"), fixture.print(2, 0, "pair.y")], ["3", "-2"]);
    assert_eq!(fixture.print(1, 0, "copied * 100 + referred * 10 + given"), "456");
}

#[test]
fn variables_of_one_name_in_different_blocks_are_told_apart() {
    const SOURCE: &str = r#"#include "gpu.h"
      CALLED void stop() { __asm__ volatile(""); }
      KERNEL kernel(int *out, int n) {
        stop();
        { static int n = 10; stop(); out[0] = n++; }
        { SHARED int n; n = 20; stop();
          stop(); out[1] = n; }
        { int n = 30;
          stop(); }
      }"#;
    let mut fixture =
        Fixture::start(&build("a.hip", SOURCE, GPUS[0], "-O0").bytes(), "kernel", 1, &["out:-:i32x2", "i32:5"]);
    let unknown = "The debug information does not say which \"n\" is in scope. Name one by the line that declares it, \
                   as 'n:6' or 'n:5'.";
    for expected in ["5", "10", "20", unknown, "30"] {
        fixture.run_to("stop");
        assert_eq!(fixture.print(1, 0, "n"), expected);
    }
    assert_eq!(["'n:3'", "'n:5'", "'n:6' + 1"].map(|text| fixture.print(1, 0, text)), ["5", "11", "21"]);
}

/// GDB 13 wrongly finds the global here, so the expected value is the one that the compiled code reads.
#[test]
fn a_using_in_a_namespace_hides_a_global() {
    const SOURCE: &str = r#"#include "gpu.h"
      CALLED void stop() { __asm__ volatile(""); }
      DEVICE int depth = 50;
      namespace first { DEVICE int depth = 60; }
      namespace second {
        using first::depth;
        INLINED void look() { int seen = depth; stop(); ::depth = seen; }
      }
      KERNEL kernel() { second::look(); }"#;
    let mut fixture = Fixture::start(&build("a.hip", SOURCE, GPUS[0], "-O0").bytes(), "kernel", 1, &[]);
    fixture.run_to("stop");
    assert_eq!(["seen", "depth", "::depth"].map(|text| fixture.print(1, 0, text)), ["60", "60", "50"]);
}

#[test]
fn a_variable_is_not_read_from_a_register_that_nothing_has_written() {
    const SOURCE: &str = r#"#include "gpu.h"
      CALLED int other(int n) { return n * n; }
      INLINED int mixed(int given, int factor) { int product = given * factor + 7; return product ^ product >> 2; }
      KERNEL kernel(int *out, int n) {
        int item = ITEM, result = 0;
        if (item & 1) { int odd = item * 11; result = mixed(odd, n * 2); out[item + 64] = odd; }
        out[item] = other(result) + item;
      }"#;
    for gpu in GPUS {
        let mut fixture =
            Fixture::start(&build("a.hip", SOURCE, gpu, "-O2").bytes(), "kernel", 8, &["out:-:i32x72", "i32:5"]);
        while fixture.step() {
            for (name, value) in [("item", "3"), ("odd", "33"), ("given", "33")] {
                let shown = fixture.print(0, 3, name);
                assert!(
                    shown == value || shown.parse::<i32>().is_err(),
                    "{name} is {shown} at {}",
                    fixture.describe_pc()
                );
            }
        }
    }
}

#[test]
fn an_array_of_variable_length_has_no_size() {
    const SOURCE: &str = r#"#include "gpu.h"
      CALLED void stop() { __asm__ volatile(""); }
      KERNEL kernel(int n) { volatile int row[n]; row[1] = 9; stop(); }"#;
    let mut fixture = Fixture::start(&build("a.hip", SOURCE, GPUS[0], "-O0").bytes(), "kernel", 1, &["i32:2"]);
    fixture.run_to("stop");
    for text in ["sizeof row", "row", "row[1]"] {
        assert!(fixture.print(1, 0, text).contains("variable"), "{}", fixture.print(1, 0, text));
    }
}

/// Each call of `stop` passes the value that the compiler found for the name, which the debugger must find too.
#[test]
fn name_lookup_finds_what_the_compiler_finds() {
    const SOURCE: &str = r#"#include "gpu.h"
      CALLED void stop(int value) { __asm__ volatile(""); }
      DEVICE int n = 1;
      namespace plain { DEVICE int n = 2; CALLED void lambda() { [] { stop(n); }(); } }
      namespace outer { inline namespace v1 { DEVICE int n = 3; } CALLED void versioned() { stop(n); } }
      struct Object {
        int n = 4;
        CALLED void pointed() { [this] { stop(n); }(); }
        CALLED void copied() { [*this] { [&] { stop(n); }(); }(); }
      };
      template <int> struct Base { static constexpr int n = 5; };
      struct Derived : Base<0> { static CALLED void based() { stop(n); } };
      CALLED void counted() { enum Count { n = 6 } count = n; stop(count); }
      CALLED void kept() { static int n = 7; [] { stop(++n); }(); }
      CALLED void brought() {
        int n = 9;
        { using plain::n; int own = n;
          stop(own); }
      }
      CALLED void uncaptured() { int n = 10; [] { stop(0); }(); }
      KERNEL kernel() {
        Object object;
        plain::lambda(), outer::versioned(), object.pointed(), object.copied(), Derived::based(), counted(), kept();
        brought(), uncaptured();
      }"#;
    let mut fixture = Fixture::start(&build("a.hip", SOURCE, GPUS[0], "-O0").bytes(), "kernel", 1, &[]);
    for _ in 0..8 {
        fixture.run_to("stop");
        assert_eq!(fixture.print(1, 0, "(int)n"), fixture.print(0, 0, "value"), "in {:?}", fixture.frames()[1].line);
    }
    fixture.run_to("stop");
    assert!(fixture.print(1, 0, "n").contains("has not captured"), "{}", fixture.print(1, 0, "n"));
}
