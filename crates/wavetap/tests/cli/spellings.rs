//! Targets and numbers as people type them.

use wavetap_testkit::{Compile, Run};

use crate::support::{Expect, Scratch, wavetap};

const SOURCE: &str = r#"__attribute__((amdgpu_kernel, visibility("protected"))) void k(int *out, int n) {
  out[__builtin_amdgcn_workitem_id_x()] = n;
}"#;

#[test]
fn every_command_takes_the_usual_spellings_of_a_target() {
    let object = Compile::c(SOURCE).gpu("gfx942:xnack-").flags(["-O2"]).path();
    for command in ["ls --target", "kernels --target", "disasm --target", "ls --needs"] {
        let printed = |target| wavetap(command).arg(target).arg(&object).text();
        for target in ["GFX942", "gfx942-xnack-", "MI300X", "AMD Instinct MI300A"] {
            assert!(printed(target).contains("gfx942"), "{command} {target}");
        }
    }
    wavetap("ls --needs 7900XTX").arg(&object).ends_with(3);
    wavetap("ls --target gfx942-xnack+").arg(&object).fails(1, "no code for gfx942:xnack+");
    wavetap("run --gpu MI300X -- true").ends_with(0);
}

#[test]
fn hexadecimal_works_wherever_decimal_does() {
    let scratch = Scratch::new();
    scratch.write("k.co", Compile::c(SOURCE).gpu("gfx90a").flags(["-O2"]).bytes());
    scratch.wavetap("launch k.co --grid 1 --block 1 out:o:4 i32:1 --tool profile --report r.json").text();
    for template in [
        "launch k.co --grid {1},{2} --block {16} --lds {256} --stack {32} --threads {1} --timeout {100} out:-:i32x{2}x{8} i32:{77}",
        "kernels k.co --block {256} --lds {32768}",
        "report r.json --top {2}",
        "run --gpu gfx90a --gpus {2} --gpu-memory {16} --threads {2} --timeout {100} -- echo ran",
        "debug k.co --grid {1} --block {2} --threads {1} out:-:i32x{2} i32:{10} --batch -ex run",
    ] {
        let printed = |spell: fn(u32) -> String| {
            let parts = template.split(['{', '}']).enumerate();
            let words =
                parts.map(|(at, part)| if at % 2 == 0 { part.to_owned() } else { spell(part.parse().unwrap()) });
            scratch.wavetap(&words.collect::<String>()).text()
        };
        assert_eq!(printed(|number| format!("{number:#x}")), printed(|number| number.to_string()), "{template}");
    }
}
