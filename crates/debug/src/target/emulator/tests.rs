//! Drives the emulator through the [`Target`] interface, with no session above it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use wavetap_runtime::Options;
use wavetap_runtime::job::{Job, Request};
use wavetap_runtime::modules::Code;
use wavetap_testkit::Compile;

use super::KernelRun;
use crate::target::{Address, Event, Exit, Lane, Register, ResumeMode, Signal, Space, Stop, Target, WatchKind, WaveId};

const SOURCE: &str = r#"
  #define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
  #define ITEM __builtin_amdgcn_workitem_id_x()
  KERNEL fill(unsigned *out) { out[ITEM] = ITEM + 1; }
  KERNEL spaces(unsigned *out) {
    static __attribute__((address_space(3), loader_uninitialized)) volatile unsigned shared[4];
    volatile unsigned own = 500 + ITEM;
    shared[ITEM] = 70 + ITEM;
    __builtin_debugtrap();
    out[ITEM] = own + shared[ITEM];
  }"#;

type Saved = Arc<Mutex<Vec<u8>>>;

fn kernel_run(gpu: &str, kernel: &str, [groups, items]: [u32; 2], argument: &str) -> (KernelRun, Saved) {
    let bytes = Compile::c(SOURCE).gpu(gpu).flags(["-O2"]).bytes();
    let request = Request::new(kernel, [groups, 1, 1], [items, 1, 1], vec![argument.parse().unwrap()]);
    let saved = Saved::default();
    let destination = saved.clone();
    let job = Job::new(Code::new("file:///k.hsaco", Arc::new(bytes)).unwrap(), request);
    let run = KernelRun::new(job, Options::default(), move |outputs| {
        *destination.lock().unwrap() = outputs[0].bytes().into();
        Ok(())
    });
    (run.unwrap(), saved)
}

fn events(target: &mut dyn Target) -> Vec<Event> {
    std::iter::from_fn(|| target.wait(Duration::from_secs(600)).unwrap()).collect()
}

fn resume_all(target: &mut dyn Target) -> Vec<Event> {
    for wave in target.waves().unwrap() {
        target.resume_wave(wave.id, ResumeMode::Run, None).unwrap();
    }
    target.resume_host(&[]).unwrap();
    let events = events(target);
    assert_eq!(target.stop().unwrap(), []);
    events
}

#[test]
fn waves_stop_at_a_breakpoint_that_reads_do_not_show_and_resume_past_it() {
    for gpu in ["gfx90a", "gfx1100"] {
        let (run, saved) = kernel_run(gpu, "fill", [3, 2], "out:result:u32x2");
        let target = &mut *run.start().unwrap();
        assert_eq!(target.objects().unwrap()[0].base, run.objects()[0].base);
        let (entry, mut before, mut after) = (target.dispatches().unwrap()[0].entry, [0; 6], [0; 6]);
        target.read(Address::global(entry), None, &mut before).unwrap();
        target.insert_breakpoint(entry).unwrap();
        target.read(Address::global(entry), None, &mut after).unwrap();
        assert_eq!((before, events(target)), (after, vec![]));

        assert_eq!(resume_all(target), [1, 2, 3].map(|id| Event::Stopped(WaveId(id), Stop::Breakpoint)));
        assert_eq!(target.wave(WaveId(2)).unwrap().to_string(), "AMDGPU Wave 1:1:1:2 (1,0,0)/0");
        assert_eq!(target.register(WaveId(2), &Register::Pc).unwrap(), entry.to_le_bytes());
        let last = std::iter::repeat_with(|| {
            target.resume_wave(WaveId(2), ResumeMode::Step, None).unwrap();
            events(target)
        })
        .find(|events| *events != [Event::Stopped(WaveId(2), Stop::Stepped)]);
        assert_eq!(last, Some(vec![Event::Ended(WaveId(2))]));

        assert_eq!(resume_all(target), [Event::Exited(Exit::Code(0))]);
        assert_eq!(*saved.lock().unwrap(), [1, 0, 0, 0, 2, 0, 0, 0]);
    }
}

#[test]
fn lds_and_private_memory_can_be_changed_and_results_watched() {
    for gpu in ["gfx90a", "gfx1100"] {
        let target = &mut *kernel_run(gpu, "spaces", [1, 2], "out:-:u32x2").0.start().unwrap();
        let trap = Stop::Signal { signal: Signal::TRAP, cause: None, lane: None };
        assert_eq!(resume_all(target), [Event::Stopped(WaveId(1), trap)]);
        let lane = Some(Lane { wave: WaveId(1), index: 1 });
        let word = |space, offset| {
            let mut bytes = [0; 4];
            target.read(Address { space, offset }, lane, &mut bytes).map(|()| u32::from_le_bytes(bytes))
        };
        assert_eq!([word(Space::Local, 4).unwrap(), word(Space::Generic, (1 << 48) + 4).unwrap()], [71; 2]);
        assert_eq!([word(Space::Private, 0).unwrap(), word(Space::Generic, 2 << 48).unwrap()], [501; 2]);
        let refused = word(Space::Private, 1 << 20).unwrap_err();
        assert_eq!(refused.to_string(), "Cannot access memory at address private_lane#0x100000");
        target.write(Address { space: Space::Private, offset: 0 }, lane, &[9, 0]).unwrap();

        let (kernarg, mut out) = (target.dispatches().unwrap()[0].kernarg, [0; 8]);
        target.read(Address::global(kernarg), None, &mut out).unwrap();
        let out = u64::from_le_bytes(out);
        let watch = target.insert_watchpoint(out + 4..out + 8, WatchKind::Write).unwrap();
        assert_eq!(resume_all(target), [Event::Stopped(WaveId(1), Stop::Watchpoint(vec![watch]))]);
        assert_eq!(resume_all(target), [Event::Notice("570\n80".into()), Event::Exited(Exit::Code(0))]);
    }
}

#[test]
fn a_fault_is_explained_and_aborts_the_run_if_it_is_delivered() {
    let (run, saved) = kernel_run("gfx90a", "fill", [1, 4], "out:result:u32x3");
    let target = &mut *run.start().unwrap();
    let [Event::Stopped(wave, Stop::Signal { signal: Signal::SEGV, cause: Some(cause), lane: Some(3) })] =
        &resume_all(target)[..]
    else {
        panic!("lane 3 did not fault")
    };
    assert!(cause.contains("store of 4 bytes") && cause.contains("offset 12 in"), "{cause}");
    target.resume_wave(*wave, ResumeMode::Run, Some(Signal::SEGV)).unwrap();
    assert_eq!(events(target), [Event::Exited(Exit::Signal(Signal::ABRT))]);
    assert!(saved.lock().unwrap().is_empty());
}
