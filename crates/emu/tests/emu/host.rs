//! Kernels that deal with the host while they run.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use wavetap_emu::{FaultKind, Host, Protection};

use crate::gpu::{Gpu, compile, threads};

const SOURCE: &str = "
  // Asks the host for a buffer, uses it, and asks the host to take it away.
  KERNEL borrow(u64 *mailbox) {
    __builtin_amdgcn_s_sendmsg(1, 11);
    u64 address;
    while (!(address = LOAD(mailbox))) __builtin_amdgcn_s_sleep(1);
    for (u32 round = 0; round < 2; round++) {
      *(volatile u32 *)address = 5;
      __builtin_amdgcn_s_sendmsg(1, 22);
    }
  }
  KERNEL put(u32 *place) { *place = 0x12345678; }
  KERNEL wait(u32 *flag) { while (!LOAD(flag)) {} }
  KERNEL clock(u64 *out) { *out = __builtin_readsteadycounter(); }
  __attribute__((noinline)) static void fail(void) { __builtin_debugtrap(), __builtin_trap(); }
  KERNEL trap(u64 group) { if (GROUP == group && ITEM == 70) fail(); }";

fn gpu(target: (&str, u32)) -> Gpu {
    let mut options = threads(1);
    options.detect_deadlocks = false;
    Gpu::new(&compile(SOURCE, target), options)
}

struct Lender<'a> {
    gpu: &'a Gpu,
    mailbox: u64,
    messages: Mutex<Vec<u32>>,
}

const LENT: u64 = 0x5000_0000;

impl Host for Lender<'_> {
    fn interrupt(&self, data: u32) {
        self.messages.lock().unwrap().push(data);
        if data == 11 {
            self.gpu.memory.allocate_at(LENT, 4, Protection::ReadWrite).unwrap();
            self.gpu.memory.write(self.mailbox, &LENT.to_le_bytes()).unwrap();
        } else {
            assert_eq!(self.gpu.read(LENT, 1), [5]);
            assert!(self.gpu.memory.unmap(LENT));
        }
    }
}

#[test]
fn a_running_kernel_sees_memory_come_and_go() {
    for gpu in [("gfx90a", 64), ("gfx1100", 32), ("gfx1201", 32)].map(gpu) {
        let host = Lender { mailbox: gpu.buffer(2), gpu: &gpu, messages: Mutex::default() };
        let fault = gpu.device.start(&gpu.dispatch("borrow", 1, 1, &[host.mailbox])).unwrap().run(&host).unwrap_err();
        assert!(matches!(fault.kind, FaultKind::Memory { address: LENT, .. }), "{fault}");
        assert_eq!(*host.messages.lock().unwrap(), [11, 22]);
    }
}

#[test]
fn the_host_can_map_a_page_when_it_is_missed() {
    struct Pager<'a>(&'a Gpu);
    impl Host for Pager<'_> {
        fn page_fault(&self, address: u64) -> bool {
            self.0.memory.allocate_at(address, 4, Protection::ReadWrite).is_ok()
        }
    }
    let gpu = gpu(("gfx90a", 64));
    gpu.device.start(&gpu.dispatch("put", 1, 1, &[LENT])).unwrap().run(&Pager(&gpu)).unwrap();
    assert_eq!(gpu.read(LENT, 1), [0x1234_5678]);
}

#[test]
fn mapped_host_memory_is_exact_and_can_be_read_only() {
    let (gpu, mut words) = (gpu(("gfx90a", 64)), [0u32; 3]);
    let host = words.as_mut_ptr().cast::<u8>();
    for (offset, size, protection) in
        [(0, 4, Protection::ReadWrite), (4, 3, Protection::ReadWrite), (8, 4, Protection::ReadOnly)]
    {
        // SAFETY: `words` outlives the dispatches, and is not touched until they have ended.
        unsafe { gpu.memory.map(LENT + offset, size, host.add(offset as usize), protection) }.unwrap();
    }
    let put = |offset| gpu.run(&gpu.dispatch("put", 1, 1, &[LENT + offset])).map_err(|fault| fault.kind);
    assert!(put(0).is_ok());
    assert!(matches!(put(2), Err(FaultKind::Memory { .. })), "adjacent ranges are separate");
    assert!(matches!(put(4), Err(FaultKind::Memory { .. })));
    assert!(matches!(put(8), Err(FaultKind::ReadOnly { .. })));
    assert_eq!(words, [0x1234_5678, 0, 0]);
}

#[test]
fn one_dispatch_can_wait_for_another() {
    let gpu = gpu(("gfx1100", 32));
    let flag = gpu.buffer(1);
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| gpu.run(&gpu.dispatch("wait", 2, 64, &[flag])));
        std::thread::sleep(Duration::from_millis(50));
        assert!(!waiter.is_finished());
        gpu.run(&gpu.dispatch("put", 1, 1, &[flag])).unwrap();
        waiter.join().unwrap().unwrap();
    });
}

#[test]
fn replaced_code_runs_in_the_next_dispatch() {
    let gpu = gpu(("gfx90a", 64));
    let (out, entry) = (gpu.buffer(1), gpu.base + gpu.object().kernel("put").unwrap().entry);
    gpu.run(&gpu.dispatch("put", 1, 1, &[out])).unwrap();
    let literal = gpu.read(entry, 8).iter().position(|&word| word == 0x1234_5678).unwrap();
    gpu.memory.write(entry + 4 * literal as u64, &0x7654_3210u32.to_le_bytes()).unwrap();
    gpu.run(&gpu.dispatch("put", 1, 1, &[out])).unwrap();
    assert_eq!(gpu.read(out, 1), [0x7654_3210]);
}

#[test]
fn the_steady_clock_runs_at_100_mhz() {
    for gpu in [("gfx90a", 64), ("gfx1100", 32)].map(gpu) {
        let (out, start) = (gpu.buffer(4), Instant::now());
        gpu.run(&gpu.dispatch("clock", 1, 1, &[out])).unwrap();
        std::thread::sleep(Duration::from_millis(20));
        gpu.run(&gpu.dispatch("clock", 1, 1, &[out + 8])).unwrap();
        let words = gpu.read(out, 4);
        let measured = Duration::from_nanos(10 * u64::from(words[2].wrapping_sub(words[0])));
        assert!((Duration::from_millis(20)..start.elapsed()).contains(&measured), "{measured:?}");
    }
}

#[test]
fn a_trap_names_its_lane_and_its_caller() {
    for gpu in [("gfx90a", 64), ("gfx1100", 32), ("gfx1201", 32)].map(gpu) {
        let fault = gpu.run(&gpu.dispatch("trap", 4, 128, &[2])).unwrap_err();
        let size = gpu.object().kernel("trap").unwrap().descriptor.wave_size();
        assert!(matches!(fault.kind, FaultKind::Trap(2)), "{fault}");
        assert_eq!((fault.workgroup, fault.wave, fault.lane), ([2, 0, 0], 70 / size.lanes(), Some(6)));
        let callers: Vec<_> =
            fault.callers.iter().map(|&pc| gpu.device.instruction_at(pc, size).unwrap().op()).collect();
        assert_eq!(callers, [wavetap_isa::Op::SSwappcB64]);
    }
}
