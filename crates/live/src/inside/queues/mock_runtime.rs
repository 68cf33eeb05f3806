//! A stand-in for ROCr that records what is done to its queues.
//!
//! Its indices and offsets are written out anew, so that a slip in the description of the tables fails a test.

use std::cell::RefCell;
use std::ffi::c_void;
use std::path::Path;
use std::sync::atomic::AtomicI64;
use std::sync::{Mutex, MutexGuard};
use std::{fs, mem, ptr};

use tempfile::TempDir;

use crate::inside::process::ProcessState;
use crate::inside::{Embedding, hooks, lock};
use crate::protocol::{Event, Instrumentation, SharedDirectory};
use crate::rocr::{Api, Packet, SUCCESS, Status, WritePackets};

type Handler = unsafe extern "C" fn(*const Packet, u64, u64, usize, WritePackets);

/// The status with which the mock refuses a CU mask that has no CU.
pub const EMPTY_MASK: Status = 0x1234;
/// The words of `ApiTableVersion`.
const HEADER: usize = 2;

/// A queue of the mock. Its handle is its index plus 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queue {
    /// The size, type, private segment size and group segment size.
    pub shape: [u32; 4],
    pub callback: [usize; 2],
    pub priority: Option<u32>,
    pub cu_mask: Vec<u32>,
    pub is_profiled: bool,
    pub is_intercepted: bool,
    pub is_destroyed: bool,
}

#[derive(Default)]
struct State {
    queues: Vec<Queue>,
    handlers: Vec<(usize, Handler, usize)>,
    written: Vec<Packet>,
}

thread_local!(static STATE: RefCell<State> = RefCell::default());

fn add(queue: Queue) -> usize {
    STATE.with_borrow_mut(|state| {
        state.queues.push(queue);
        state.queues.len()
    })
}

fn change(queue: usize, change: impl FnOnce(&mut Queue)) -> Status {
    STATE.with_borrow_mut(|state| change(&mut state.queues[queue - 1]));
    SUCCESS
}

extern "C" fn unexpected() {
    panic!("the hooks have called an entry that the mock lacks");
}

extern "C" fn intercept_create(
    _: u64,
    size: u32,
    kind: u32,
    on_error: usize,
    data: usize,
    private: u32,
    group: u32,
    queue: &mut usize,
) -> Status {
    *queue = add(Queue { shape: [size, kind, private, group], callback: [on_error, data], ..Queue::default() });
    SUCCESS
}

extern "C" fn intercept_register(queue: usize, handler: Handler, data: usize) -> Status {
    STATE.with_borrow_mut(|state| state.handlers.push((queue, handler, data)));
    change(queue, |it| it.is_intercepted = true)
}

extern "C" fn set_priority(queue: usize, priority: u32) -> Status {
    change(queue, |it| it.priority = Some(priority))
}

extern "C" fn set_profiling(queue: usize, enable: i32) -> Status {
    change(queue, |it| it.is_profiled = enable != 0)
}

unsafe extern "C" fn set_cu_mask(queue: usize, bits: u32, mask: *const u32) -> Status {
    // SAFETY: the caller passes a mask with so many bits.
    let mask = unsafe { std::slice::from_raw_parts(mask, bits as usize / 32) };
    if mask.iter().all(|&word| word == 0) { EMPTY_MASK } else { change(queue, |it| it.cu_mask = mask.to_vec()) }
}

extern "C" fn destroy(queue: usize) -> Status {
    change(queue, |it| it.is_destroyed = true)
}

extern "C" fn signal_create(value: i64, _: u32, _: usize, signal: &mut *const [AtomicI64; 2]) -> Status {
    *signal = Box::leak(Box::new([0, value].map(AtomicI64::new)));
    SUCCESS
}

extern "C" fn create_from_descriptor(_: u64, descriptor: &mut Descriptor, count: u32) -> Status {
    assert_eq!(count, 1);
    descriptor.0[4] = add(Queue::default()) as u64;
    SUCCESS
}

extern "C" fn get_info(_: usize, _: u32, value: &mut u32) -> Status {
    *value = u32::MAX;
    SUCCESS
}

unsafe extern "C" fn write_packets(packets: *const Packet, count: u64) {
    // SAFETY: the handler passes so many packets.
    let packets = unsafe { std::slice::from_raw_parts(packets, count as usize) };
    STATE.with_borrow_mut(|state| state.written.extend(packets));
}

/// The 96 bytes of `hsa_amd_queue_create_desc_t`.
#[repr(C)]
pub struct Descriptor(pub [u64; 12]);

impl Descriptor {
    /// A compute queue of 64 packets and normal priority.
    pub fn compute() -> Self {
        Self([0; 12]).with(0, 1).with(8, 4096).with(12, 1)
    }

    /// Replaces the four bytes at `offset`.
    pub fn with(mut self, offset: usize, value: u32) -> Self {
        let (word, shift) = (&mut self.0[offset / 8], offset % 8 * 8);
        *word = *word & !(0xffff_ffff << shift) | u64::from(value) << shift;
        self
    }

    pub fn with_mask(mut self, mask: &'static [u32]) -> Self {
        self.0[5] = mask.as_ptr() as u64;
        self.with(56, 32 * mask.len() as u32)
    }

    pub fn queue(&self) -> usize {
        self.0[4] as usize
    }
}

/// The mock's tables with the tools' hooks in them. Its methods call through the tables, as a program does.
pub struct Runtime {
    core: Vec<usize>,
    amd: Vec<usize>,
    process: &'static ProcessState,
    directory: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Runtime {
    /// A runtime whose `AmdExtTable` has so many entries. If `is_requested`, the run asks for a log of dispatches.
    pub fn start(entries: usize, is_requested: bool) -> Self {
        // The hooks find their state in a global variable.
        static TURN: Mutex<()> = Mutex::new(());
        let turn = lock(&TURN);
        STATE.take();

        let version = |entries: usize| 2 | ((HEADER + entries) * 8) << 32;
        let table = |entries, functions: &[(usize, *const ())]| {
            let mut table = vec![unexpected as *const () as usize; 200];
            functions.iter().for_each(|&(index, function)| table[HEADER + index] = function as usize);
            table[..HEADER].copy_from_slice(&[version(entries), 0]);
            table
        };
        let mut core = table(125, &[(9, destroy as _), (37, signal_create as _)]);
        let mut amd = table(
            entries,
            &[
                (2, set_profiling as _),
                (10, set_cu_mask as _),
                (37, intercept_create as _),
                (38, intercept_register as _),
                (39, set_priority as _),
                (68, get_info as _),
                (86, create_from_descriptor as _),
            ],
        );
        let root = [version(2), 0, core.as_mut_ptr() as usize, amd.as_mut_ptr() as usize];

        let directory = tempfile::tempdir().unwrap();
        let shared = SharedDirectory(directory.path().to_owned());
        let options = Instrumentation {
            is_requested,
            plan: Default::default(),
            kernel: None,
            report: None,
            dispatches: is_requested.then(|| Path::new("log").try_into().unwrap()),
            sites: None,
            trace: None,
            trace_buffer: Default::default(),
            save_objects: None,
            settings: Vec::new(),
            dumps: Vec::new(),
            outputs: Vec::new(),
            inputs: Default::default(),
            deadline: None,
            descriptors: Vec::new(),
            working_directory: directory.path().into(),
            standard_error: None,
        };
        shared.prepare(&options, &std::env::current_exe().unwrap()).unwrap();
        let embedding = Embedding { is_emulated: true, program_id: std::process::id };
        // SAFETY: the tables have ROCr's layout and are at least as long as they say. No other thread uses them.
        let process = unsafe {
            let process = ProcessState::start_in(shared, Api::read(root.as_ptr().cast()), embedding).unwrap();
            hooks::replace_entries(process, root.as_ptr().cast());
            process
        };
        Self { core, amd, process, directory, _turn: turn }
    }

    /// The indices of those entries for queues in `AmdExtTable` that are no longer the mock's.
    pub fn hooked(&self) -> Vec<usize> {
        let originals: [(usize, *const ()); 4] =
            [(68, get_info as _), (76, unexpected as _), (77, unexpected as _), (86, create_from_descriptor as _)];
        originals.into_iter().filter(|&(index, it)| self.amd[HEADER + index] != it as usize).map(|it| it.0).collect()
    }

    pub fn create_plain(&self) -> usize {
        type Create = extern "C" fn(u64, u32, u32, usize, usize, u32, u32, &mut usize) -> Status;
        // SAFETY: the entry has this signature.
        let create = unsafe { mem::transmute::<usize, Create>(self.core[HEADER + 7]) };
        let mut queue = 0;
        assert_eq!(create(1, 64, 0, 0, 0, 5, 6, &mut queue), SUCCESS);
        queue
    }

    pub fn create(&self, batch: &mut [Descriptor]) -> Status {
        type Create = extern "C" fn(u64, *mut Descriptor, u32) -> Status;
        // SAFETY: the entry has this signature.
        let create = unsafe { mem::transmute::<usize, Create>(self.amd[HEADER + 86]) };
        create(1, batch.as_mut_ptr(), batch.len() as u32)
    }

    pub fn acquire(&self, priority: u32, flags: u64) -> Result<usize, Status> {
        type Acquire = extern "C" fn(u64, u32, u32, *const c_void, usize, u64, &mut usize) -> Status;
        // SAFETY: the entry has this signature.
        let acquire = unsafe { mem::transmute::<usize, Acquire>(self.amd[HEADER + 76]) };
        let mut queue = 0;
        super::check(acquire(1, 0, priority, ptr::null(), 7, flags, &mut queue)).map(|()| queue)
    }

    pub fn release(&self, queue: usize) -> Status {
        // SAFETY: the entry has this signature.
        unsafe { mem::transmute::<usize, extern "C" fn(usize) -> Status>(self.amd[HEADER + 77])(queue) }
    }

    pub fn use_count(&self, queue: usize) -> u32 {
        type GetInfo = extern "C" fn(usize, u32, &mut u32) -> Status;
        // SAFETY: the entry has this signature.
        let get_info = unsafe { mem::transmute::<usize, GetInfo>(self.amd[HEADER + 68]) };
        let mut count = 0;
        assert_eq!(get_info(queue, 2, &mut count), SUCCESS);
        count
    }

    pub fn queues(&self) -> Vec<Queue> {
        STATE.with_borrow(|state| state.queues.clone())
    }

    /// Submits a dispatch, and says whether the tools have logged it and passed it on to the GPU.
    pub fn is_dispatch_seen(&self, queue: usize) -> bool {
        let Some((_, handler, data)) =
            STATE.with_borrow(|state| state.handlers.iter().copied().find(|it| it.0 == queue))
        else {
            return false;
        };
        let logged = || fs::read_to_string(self.directory.path().join("log")).unwrap().lines().count();
        let (before, dispatch) = (logged(), [2u64, 0, 0, 0, 0, 0, 0, 0]);
        // SAFETY: the words are one packet, and the data is what the handler was registered with.
        unsafe { handler(dispatch.as_ptr().cast(), 1, 0, data, write_packets) };
        let written = STATE.with_borrow_mut(|state| mem::take(&mut state.written));
        logged() == before + 1 && written.iter().any(Packet::is_dispatch)
    }

    /// The errors and warnings that the command would print.
    pub fn messages(&self) -> Vec<String> {
        let message = |event| match event {
            Event::Failed { message, .. } => Some(format!("error: {message}")),
            Event::Note(note) => Some(note),
            _ => None,
        };
        self.process.journal.events().unwrap().into_iter().filter_map(message).collect()
    }
}
