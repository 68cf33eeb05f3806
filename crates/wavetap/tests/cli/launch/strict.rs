//! `--strict` on clang's own output. The emulator's tests have a case for each rule.

use wavetap_testkit::Compile;

use super::Bench;

const SOURCE: &str = r#"
__attribute__((amdgpu_kernel, visibility("protected"))) void k(int *p, int n) {
  int x = p[__builtin_amdgcn_workitem_id_x()];
  for (int i = 0; i < n; i++) x = (x < i ? x + 7 : x * 3) + __builtin_amdgcn_readfirstlane(x);
  p[__builtin_amdgcn_workitem_id_x()] = __builtin_amdgcn_update_dpp(0, x * x, 0xe4, 15, 15, 1);
}"#;

const LAUNCH: &str = "k --strict out:-:i32x1 i32:3";
/// `x` goes from 0 to 0, 7 and 28, which is squared.
const RESULT: &str = "784";

fn compile(target: &str) -> Compile {
    Compile::c(SOURCE).gpu(target).flags(["-O1", "-g"])
}

#[test]
fn a_kernel_fails_without_its_waits() {
    let cases = [
        ("gfx90a", "s_waitcnt vmcnt", "global_load_dword"),
        ("gfx1100", "s_waitcnt lgkmcnt", "s_load_b"),
        ("gfx1201", "s_wait_loadcnt", "global_load_b32"),
        ("gfx1201", "s_wait_alu", "s_wait_alu"),
        ("gfx942", "s_nop", "wait state"),
    ];
    for (target, wait, named) in cases {
        let assembly = String::from_utf8(compile(target).flags(["-S"]).bytes()).unwrap();
        assert_eq!(Bench::of(Compile::assembly(&assembly).gpu(target)).prints(LAUNCH), RESULT);
        let without: Vec<_> = assembly.lines().filter(|line| !line.contains(wait)).collect();
        let broken = Bench::of(Compile::assembly(without.join("\n")).gpu(target));
        assert_eq!(broken.prints(&LAUNCH.replace(" --strict", "")), RESULT);
        broken.fails(LAUNCH, 3, &[named, "kernel k", "source.c:", ":\n    at 0x"]);
    }
}

#[test]
fn an_older_clang_need_not_know_the_waits_of_gfx12() {
    assert_eq!(Bench::of(compile("gfx1201").compiler("clang-19")).prints(LAUNCH), RESULT);
}
