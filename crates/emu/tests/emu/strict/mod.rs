//! Each rule of strict mode lets a correct kernel pass, and stops it once the wait is gone or too short.

mod grants;
mod lds_loads;
mod loads;
mod wait_states;

use wavetap_emu::{Fault, FaultKind, Tier};
use wavetap_testkit::hazards::{Pair, kernels};

use crate::gpu::{Gpu, on_tier};

/// Runs each piece of assembly as one of [`kernels`], with one wave in each workgroup.
pub fn run_all(chip: &str, pieces: &[String]) -> Vec<Option<Box<Fault>>> {
    run_in_workgroups(chip, 32, pieces)
}

/// Like [`run_all`], with so many work-items.
fn run_in_workgroups(chip: &str, size: u16, pieces: &[String]) -> Vec<Option<Box<Fault>>> {
    // The later workgroups run as host code, with the verdicts that the first has left.
    let [expected, compiled] = [Tier::Reference, Tier::fastest()].map(|tier| {
        let mut options = on_tier(tier, 0);
        options.strict = true;
        let gpu = Gpu::new(&kernels(chip, pieces), options);
        Vec::from_iter(
            (0..pieces.len()).map(|number| gpu.run(&gpu.dispatch(&format!("k{number}"), 3, size, &[])).err()),
        )
    });
    for ((piece, expected), compiled) in pieces.iter().zip(&expected).zip(compiled) {
        assert_eq!(format!("{compiled:?}"), format!("{expected:?}"), "`{piece}` on {chip}");
    }
    expected
}

/// Runs pairs of a correct piece and a broken one, and gives the faults of the broken ones.
fn faults_of_broken(chip: &str, pairs: &[Pair]) -> Vec<Fault> {
    let mut results = run_all(chip, pairs.as_flattened()).into_iter();
    let (mut faults, mut failures) = (Vec::new(), Vec::new());
    for [correct, broken] in pairs {
        failures.extend(results.next().unwrap().map(|fault| format!("`{correct}` fails: {fault}")));
        match results.next().unwrap() {
            Some(fault) => faults.push(*fault),
            None => failures.push(format!("`{broken}` passes")),
        }
    }
    assert!(failures.is_empty(), "on {chip}:\n{}", failures.join("\n"));
    faults
}

/// The address of the earlier instruction that a violation names.
#[track_caller]
fn earlier(fault: &Fault) -> u64 {
    let FaultKind::Strict(violation) = &fault.kind else { panic!("not a violation: {fault}") };
    violation.earlier().expect("the violation names an earlier instruction").0
}

/// Whether `address` is that of a piece's first instruction.
fn starts_piece(address: u64) -> bool {
    address % 256 == 20
}
