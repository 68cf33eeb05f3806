//! Says where waves were, in the terms of the program's source.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::process;

use wavetap_emu::{Execution, Fault, FaultKind, Status, Wave};
use wavetap_object::{CodeObject, LoadedObject, Process, demangle};

/// Enough for a real call chain, and a limit to runaway recursion.
const MAX_CALLERS: usize = 12;
const MAX_PLACES: usize = 8;

pub(super) fn fault(kernel: u64, fault: &Fault) -> String {
    let code = Code::loaded();
    let mut text = format!("GPU fault in {}: {}", code.kernel(kernel), fault.kind);
    let _ = write!(text, "\n  {}", wave_name(fault.workgroup, fault.wave));
    if let Some(lane) = fault.lane {
        let _ = write!(text, ", lane {lane}");
    }
    if let Some(instruction) = fault.instruction {
        let _ = write!(text, ": {instruction}");
    }
    code.backtrace(&mut text, fault.pc, &fault.callers);
    if let FaultKind::Strict(violation) = &fault.kind
        && let Some((address, instruction)) = violation.earlier()
    {
        let _ = write!(text, "\n  after {instruction}");
        code.backtrace(&mut text, address, &[]);
    }
    text
}

pub(super) fn halted(kernel: u64, execution: &Execution) -> String {
    let code = Code::loaded();
    let mut text = format!("time ran out in {}", code.kernel(kernel));
    let mut places = BTreeMap::<u64, Vec<&Wave>>::new();
    execution.waves().into_iter().for_each(|wave| places.entry(wave.pc()).or_default().push(wave));
    for (&pc, waves) in places.iter().take(MAX_PLACES) {
        let _ = write!(text, "\n  {}", wave_name(waves[0].workgroup(), waves[0].index()));
        if waves.len() > 1 {
            let _ = write!(text, ", and {} more", waves.len() - 1);
        }
        text += if waves[0].status() == Status::AtBarrier { ": at a barrier" } else { "" };
        code.backtrace(&mut text, pc, &waves[0].callers().collect::<Vec<_>>());
    }
    if places.len() > MAX_PLACES {
        let _ = write!(text, "\n  and waves at {} more places", places.len() - MAX_PLACES);
    }
    if let unstarted @ 1.. = execution.unstarted_workgroups() {
        let _ = write!(text, "\n  workgroups not started: {unstarted}");
    }
    text
}

fn wave_name([x, y, z]: [u32; 3], wave: u32) -> String {
    format!("workgroup ({x},{y},{z}), wave {wave}")
}

/// The code objects of this process. The kernels with which ROCr copies memory are in none.
struct Code(Vec<LoadedObject>);

impl Code {
    fn loaded() -> Self {
        Self(Process::new(process::id()).code_objects().ok().flatten().unwrap_or_default())
    }

    /// Gives `look` the object that may hold `address`, and that address within it.
    fn at<T>(&self, address: u64, look: impl FnOnce(&CodeObject, u64) -> Option<T>) -> Option<T> {
        let loaded = self.0.iter().filter(|it| it.load_address <= address).max_by_key(|it| it.load_address)?;
        look(&CodeObject::parse(loaded.open().ok()?.bytes()).ok()?, address - loaded.load_address)
    }

    fn kernel(&self, descriptor: u64) -> String {
        let name = self.at(descriptor, |object, address| {
            let kernel = object.kernels().ok()?.into_iter().find(|kernel| kernel.descriptor_address == address)?;
            Some(format!("kernel {}", demangle(&kernel.name)))
        });
        name.unwrap_or_else(|| format!("the kernel at {descriptor:#x}"))
    }

    fn backtrace(&self, text: &mut String, pc: u64, callers: &[u64]) {
        for &address in [pc].iter().chain(callers.iter().take(MAX_CALLERS)) {
            for frame in self.at(address, frames).unwrap_or_else(|| vec![format!("{address:#x}")]) {
                let _ = write!(text, "\n    at {frame}");
            }
        }
        if callers.len() > MAX_CALLERS {
            let _ = write!(text, "\n    and {} more calls", callers.len() - MAX_CALLERS);
        }
    }
}

/// The function that holds `address`, after those that were inlined there.
fn frames(object: &CodeObject, address: u64) -> Option<Vec<String>> {
    let function = object.functions().ok()?.into_iter().find(|function| function.range().contains(&address))?;
    let symbol = format!("{}+{:#x}", demangle(&function.name), address - function.address);
    let mut frames = object.debug_info().and_then(|info| info.frames(address)).unwrap_or_default();
    let outermost = frames.pop().and_then(|frame| frame.location);
    let line = |name: &str, location: Option<_>| location.map_or(name.to_owned(), |it| format!("{it} in {name}"));
    let inlined = frames.into_iter().map(|frame| line(&demangle(&frame.function.unwrap_or_default()), frame.location));
    Some(inlined.chain([line(&symbol, outermost)]).collect())
}
