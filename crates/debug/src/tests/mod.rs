//! Tests of the source-level parts together, on kernels that the emulator runs.

mod backtraces;
mod bad_input;
mod expressions;
mod lines;
mod modules;
mod variables;

use std::time::Duration;

use wavetap_runtime::job::{Job, Request};
use wavetap_runtime::modules::Code;
use wavetap_testkit::Compile;

use crate::KernelRun;
use crate::expression::{History, Scope};
use crate::source::{Linespec, Program};
use crate::stack::{Frame, backtrace};
use crate::target::{Dispatch, Event, ResumeMode, Target, Wave, WaveId};
use crate::value::Format;

/// GPUs with their wave sizes, chosen to cover both sizes and both ways of accessing scratch.
const GPUS: [(&str, u32); 5] = [("gfx90a", 64), ("gfx942", 64), ("gfx1100", 32), ("gfx1100", 64), ("gfx1200", 32)];

/// Compiles a program for the host, with debug information.
fn host(name: &str, source: &str) -> Compile {
    Compile::named(name, source).with_file("gpu.h", include_str!("programs/gpu.h")).flags(["-g", "-w"])
}

fn build(name: &str, source: &str, (gpu, lanes): (&str, u32), level: &str) -> Compile {
    let for_hip = ["-nogpuinc", "-nogpulib"].into_iter().filter(|_| name.ends_with(".hip"));
    host(name, source).gpu(gpu).wave_size(lanes).flags(for_hip).flags([level])
}

fn one_workgroup(code: &[u8], kernel: &str, items: u32, arguments: &[&str], dynamic_lds: u32) -> KernelRun {
    let arguments = arguments.iter().map(|argument| argument.parse().unwrap()).collect();
    let mut request = Request::new(kernel, [1; 3], [items, 1, 1], arguments);
    (request.stack, request.lds) = (8192, dynamic_lds);
    let code = Code::new("file:///kernel.hsaco", std::sync::Arc::new(code.to_vec())).unwrap();
    KernelRun::new(Job::new(code, request), Default::default(), |_| Ok(())).unwrap()
}

/// One workgroup of a kernel on the emulator. The tests inspect its first wave.
struct Fixture {
    target: Box<dyn Target>,
    program: Program,
    history: History,
    dispatch: Dispatch,
    wave: Wave,
}

impl Fixture {
    /// Starts a kernel, and stops it at its first instruction.
    fn start(code: &[u8], kernel: &str, items: u32, arguments: &[&str]) -> Self {
        Self::of(&one_workgroup(code, kernel, items, arguments, 0))
    }

    fn of(run: &KernelRun) -> Self {
        let (mut target, mut program) = (run.start().unwrap(), Program::default());
        assert_eq!(program.update(target.objects().unwrap()), [""; 0]);
        let dispatch = target.dispatches().unwrap().remove(0);
        let wave = run_to(&mut *target, &[dispatch.entry]);
        Self { target, program, history: History::default(), dispatch, wave }
    }

    fn run_to(&mut self, function: &str) {
        let addresses = self.program.resolve(&Linespec::Function(function.into()));
        self.wave = run_to(&mut *self.target, &addresses);
    }

    /// Executes one instruction. Returns false if the wave has ended or trapped instead.
    fn step(&mut self) -> bool {
        self.target.resume_wave(self.wave.id, ResumeMode::Step, None).unwrap();
        let has_stepped = matches!(next_event(&mut *self.target), Event::Stopped(_, crate::target::Stop::Stepped));
        if has_stepped {
            self.wave = self.target.wave(self.wave.id).unwrap();
        }
        has_stepped
    }

    #[track_caller]
    fn frames(&self) -> Vec<Frame> {
        let found = backtrace(&self.program, &*self.target, &self.wave, self.wave.pc, usize::MAX);
        assert_eq!(found.unwind_error, None, "at {}", self.describe_pc());
        found.frames
    }

    fn describe_pc(&self) -> String {
        let (image, pc) = (self.program.image_at(self.wave.pc).unwrap(), self.wave.pc);
        format!("{:#x} in {:?}", pc - image.base(), self.program.source_location(pc).function)
    }

    fn scope<'a>(&'a self, frame: &'a Frame, lane: u32) -> Scope<'a> {
        let Self { program, history, dispatch, wave, target } = self;
        Scope { program, state: &**target, frame: Some((wave, frame)), lane, history, dispatch: Some(dispatch) }
    }

    /// The output of `print` in a frame and a lane, or its error message.
    fn print(&self, frame: usize, lane: u32, expression: &str) -> String {
        let frames = self.frames();
        let scope = self.scope(&frames[frame], lane);
        scope.evaluate(expression).map_or_else(|error| error.to_string(), |it| scope.format(&it, Format::Natural))
    }
}

fn next_event(target: &mut dyn Target) -> Event {
    target.wait(Duration::from_secs(600)).unwrap().expect("the wave can go on")
}

fn run_to(target: &mut dyn Target, addresses: &[u64]) -> Wave {
    addresses.iter().for_each(|&address| target.insert_breakpoint(address).unwrap());
    for wave in target.waves().unwrap() {
        target.resume_wave(wave.id, ResumeMode::Run, None).unwrap();
    }
    target.resume_host(&[]).unwrap();
    let event = next_event(target);
    assert!(matches!(event, Event::Stopped(..)), "{event:?}");
    target.stop().unwrap();
    addresses.iter().for_each(|&address| target.remove_breakpoint(address).unwrap());
    target.wave(WaveId(1)).unwrap()
}
