//! Device variables with constructors.

use wavetap_testkit::Compile;

use super::Bench;

fn bench(constructor: &str, target: &str) -> Bench {
    let source = format!(
        r#"struct Counter {{ volatile int value; Counter() {{ {constructor} }} }} first;
        struct Follower {{ int value = first.value + 1; }} second;
        __attribute__((destructor)) void end() {{ second.value = -1; }}
        extern "C" __attribute__((amdgpu_kernel, visibility("protected"))) void k(int *out) {{
          out[0] = first.value, out[1] = second.value;
        }}"#
    );
    Bench::of(Compile::named("k.cpp", source).gpu(target).flags(["-O2", "-g"]))
}

#[test]
fn constructors_run_once_in_order_and_before_set() {
    for target in ["gfx90a", "gfx1201"] {
        let bench = bench("value = value + 42;", target);
        assert_eq!(bench.prints("k out:-:i32x2"), "42, 43");
        assert_eq!(bench.prints("k out:-:i32x2 --set first:i32:7 --dump second:-"), "7, 43, 43");
    }
}

#[test]
fn those_of_hip_code_run_once_too() {
    let source = r#"#define DEVICE __attribute__((device))
        struct Counter { volatile int value; DEVICE Counter() { value = value + 42; } };
        DEVICE Counter first;
        DEVICE int second;
        ATTRIBUTE DEVICE void construct() { second += 5; }
        extern "C" __attribute__((global)) void k(int *out) { out[0] = first.value, out[1] = second; }"#;
    for (attribute, expected) in [("-DATTRIBUTE=", "42, 0"), ("-DATTRIBUTE=__attribute__((constructor))", "42, 5")] {
        let compile = Compile::hip(source).gpu("gfx90a").flags(["-O2", "-fgpu-allow-device-init", attribute]);
        assert_eq!(Bench::of(compile).prints("k out:-:i32x2"), expected);
    }
}

#[test]
fn each_loaded_object_runs_its_own() {
    let source = r#"struct Other { volatile int value; Other() { value = 5; } } other;"#;
    let other = Compile::named("other.cpp", source).gpu("gfx90a").flags(["-O2"]).path();
    let printed =
        bench("value = 1;", "gfx90a").prints(&format!("k out:-:i32x2 --dump other:- --load {}", other.display()));
    assert_eq!(printed, "1, 2, 5");
}

#[test]
fn their_kernel_is_not_one_to_choose_from() {
    let bench = bench("value = 1;", "gfx90a");
    let mut command = bench.directory.wavetap("launch --grid 1 --block 1");
    assert_eq!(wavetap_testkit::Run::text(command.arg(&bench.object).arg("out:-:i32x2")), "1\n2\n");
}

#[test]
fn a_constructor_can_fault_or_time_out() {
    bench("*(volatile int *)16 = 1;", "gfx90a").fails("k out:o:8", 3, &["amdgcn.device.init", "k.cpp:1"]);
    bench("for (;;) value = value + 1;", "gfx90a").fails("k out:o:8 --timeout 0.2", 124, &["amdgcn.device.init"]);
}
