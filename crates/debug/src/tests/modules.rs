//! Breakpoints in a program that loads many code objects.

use super::{GPUS, build};
use crate::source::{Linespec, Program, SEARCHES};
use crate::target::Object;

/// An object whose kernel has its only statement on `line`.
fn module(line: usize, base: u64) -> Object {
    let source = format!("__attribute__((amdgpu_kernel)) void k(int *out) {{{}*out = 1; }}", "\n".repeat(line - 1));
    Object { uri: format!("memory://{base}"), base, bytes: Ok(build("k.c", &source, GPUS[0], "-O0").bytes().into()) }
}

#[test]
fn each_module_is_searched_once_for_each_breakpoint() {
    const MODULES: usize = 50;
    let specs = [
        Linespec::Function("k".into()),
        Linespec::FunctionIn { file: "k.c".into(), name: "k".into() },
        Linespec::Line { file: "k.c".into(), line: 2 },
    ];
    let (first, mut loaded, mut program) = (module(2, 0), Vec::new(), Program::default());
    for count in 1..=MODULES {
        // The runtime hands out falling addresses.
        loaded.push(Object { base: (1 << 40) - ((count as u64) << 20), ..first.clone() });
        assert_eq!(program.update(loaded.clone()), [""; 0]);
        for spec in &specs {
            let addresses = program.resolve(spec);
            let bases = addresses.iter().rev().map(|&address| program.image_at(address).unwrap().base());
            assert!(bases.eq(loaded.iter().map(|object| object.base)), "{spec:?} in {count} modules");
        }
    }
    assert_eq!(SEARCHES.get(), MODULES * specs.len());
}

#[test]
fn a_line_breakpoint_follows_the_nearest_line_as_modules_come_and_go() {
    let (far, near, mut program) = (module(9, 1 << 20), module(5, 2 << 20), Program::default());
    for (loaded, line) in [(vec![far.clone()], 9), (vec![far.clone(), near], 5), (vec![far], 9)] {
        program.update(loaded);
        let addresses = program.resolve(&Linespec::Line { file: "k.c".into(), line: 3 });
        let lines: Vec<_> =
            addresses.iter().map(|&address| program.source_location(address).line.unwrap().number).collect();
        assert_eq!(lines, [line]);
    }
}
