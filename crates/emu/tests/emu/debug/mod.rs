//! Dispatches under a debugger.

mod causes;
mod control;

use wavetap_emu::debug::{Control, Stop};
use wavetap_emu::{Dispatch, Execution, Outcome, Wave};

use crate::gpu::{Gpu, compile, threads};

const TARGETS: [(&str, u32); 4] = [("gfx90a", 64), ("gfx942", 64), ("gfx1100", 32), ("gfx1201", 32)];

fn gpus(source: &str) -> [Gpu; 4] {
    // On every other target, each block runs as host code from the start.
    std::array::from_fn(|number| {
        let mut options = threads(2);
        options.hot_after *= number as u32 % 2;
        Gpu::new(&compile(source, TARGETS[number]), options)
    })
}

fn debugged<'a>(gpu: &'a Gpu, dispatch: &Dispatch, control: Control) -> Execution<'a> {
    let mut execution = gpu.device.start(dispatch).unwrap();
    execution.debug(Some(control));
    execution
}

/// Runs until nothing can, and gives each wave's stop.
fn settle(execution: &mut Execution) -> Vec<Option<Stop>> {
    while execution.run(&()).unwrap() == Outcome::Paused && !execution.is_idle() {}
    execution.waves().iter().map(|wave| wave.stop()).collect()
}

fn wave<'a>(execution: &'a mut Execution, group: u64, index: usize) -> &'a mut Wave {
    &mut execution.workgroup(group).unwrap().waves[index]
}

fn resume_all(execution: &mut Execution) {
    execution.workgroups().flat_map(|group| group.waves).for_each(|wave| wave.resume(false));
}

/// The instruction at an address, as text.
fn text_at(gpu: &Gpu, wave: &Wave, address: u64) -> String {
    gpu.device.instruction_at(address, wave.size()).unwrap().to_string()
}
