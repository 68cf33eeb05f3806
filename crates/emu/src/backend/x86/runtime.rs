//! What host code finds around it while it runs, and the ways between it and Rust.

use std::mem::offset_of;
use std::sync::Arc;

use iced_x86::Register;

use super::{Assumption, Entry};
use crate::backend::interpreter::{Interpreter, Prepared, Takeover, Temporaries};
use crate::fault::Raised;
use crate::ir::Node;
use crate::lift::BlockKey;
use crate::state::{Barrier, Context, Wave, Window};

// These registers keep their meanings in all host code. The others are free for values.
pub(super) const WAVE: Register = Register::RBX;
pub(super) const FRAME: Register = Register::RBP;
/// The first lane of the current vector, within a loop.
pub(super) const LANE: Register = Register::R12;
/// The last window of each site.
pub(super) const SITES: Register = Register::R13;
/// The wave's vector registers.
pub(super) const ROWS: Register = Register::R14;
pub(super) const FUEL: Register = Register::R15;

pub(super) const SPILL_SLOTS: usize = 512;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct HostVector([u32; 16]);

/// One thread's memory for host code. The fields that are used most come first, where their offsets are short.
#[repr(C)]
pub(super) struct Frame {
    pub(super) lds: Window<'static>,
    pub(super) scratch: Window<'static>,
    /// The address space's count of changes, and the value for which the windows of the sites are good.
    pub(super) memory_version: *const u64,
    pub(super) expected_version: u64,
    pub(super) barrier: *mut Barrier,
    /// The sum of the inactive lanes of each instruction.
    pub(super) idle_lanes: u64,
    /// The blocks that have polled.
    pub(super) polls: u64,
    pub(super) has_stored: bool,
    has_news: bool,
    /// The distances of an access whose lanes are taken one by one.
    pub(super) distances: HostVector,
    /// What the loop of a store works from. It runs at the end of its part, so loads must not use these.
    pub(super) staged_pointer: u64,
    pub(super) staged_mask: u64,
    pub(super) staged_offsets: HostVector,
    pub(super) staged_dwords: [HostVector; 4],
    pub(super) spills: [HostVector; SPILL_SLOTS],
    temporaries: Temporaries,
    /// The arguments of the current [`Runtime::enter`].
    interpreter: *mut Interpreter,
    wave: *mut Wave,
    context: *mut Context<'static>,
    news: *mut News,
}

impl Frame {
    pub(super) const VECTOR_TEMPORARIES: usize = offset_of!(Self, temporaries.vectors);
    pub(super) const SCALAR_TEMPORARIES: usize = offset_of!(Self, temporaries.scalars);
}

/// A block, whether its EXEC was full, and what did not hold in it.
pub(in crate::backend) type FailedGuard = ((BlockKey, bool), Assumption);

/// What happened while the interpreter had taken over.
#[derive(Default)]
pub(in crate::backend) struct News {
    /// Each with the number of nodes that were interpreted.
    pub(in crate::backend) fallbacks: Vec<(FailedGuard, u64)>,
    /// A fault, and how many instructions of its block did not run.
    pub(in crate::backend) fault: Option<(Raised, u64)>,
}

/// The counts of one stay in host code.
pub(in crate::backend) struct Outcome {
    pub(in crate::backend) fuel: i64,
    pub(in crate::backend) polls: u64,
    pub(in crate::backend) idle_lanes: u64,
}

/// One thread's way into host code.
pub(in crate::backend) struct Runtime {
    frame: Box<Frame>,
    news: News,
}

// SAFETY: the frame's pointers are set by `enter`, and not used once that has returned.
unsafe impl Send for Runtime {}

impl Runtime {
    pub(in crate::backend) fn new() -> Self {
        // SAFETY: a frame is made of numbers, flags and raw pointers, for which zeros are valid.
        Self { frame: unsafe { Box::new_zeroed().assume_init() }, news: News::default() }
    }

    /// Runs host code until the wave stops, faults, runs out of fuel or comes to a block that has none.
    ///
    /// # Safety
    ///
    /// `entry` must be the host code for the wave's next block and its kind of EXEC, and the program that it belongs to
    /// must stay alive.
    #[inline(always)]
    pub(in crate::backend) unsafe fn enter(
        &mut self,
        entry: Entry,
        interpreter: &mut Interpreter,
        wave: &mut Wave,
        context: &mut Context,
        mut fuel: i64,
    ) -> Outcome {
        let (frame, rows, sites) =
            (&mut *self.frame, wave.vectors.dwords_mut().as_mut_ptr(), context.memory.recent_windows());
        (frame.memory_version, frame.expected_version) = (sites.1, sites.2);
        // SAFETY: the windows are used only during this call, for which the wave and the context are borrowed.
        (frame.lds, frame.scratch) = unsafe { (Window::over(0, context.lds).detach(), wave.scratch_window().detach()) };
        (frame.idle_lanes, frame.polls, frame.has_stored) = (0, 0, false);
        (frame.barrier, frame.interpreter, frame.news) = (&raw mut *context.barrier, interpreter, &raw mut self.news);
        (frame.wave, frame.context) = (wave, std::ptr::from_mut(context).cast());
        // SAFETY: the code follows the calling convention, apart from the registers named here. It touches the frame,
        // the wave's registers at offsets that are fixed or masked, and guest memory only after a check against a window.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::asm!(
                "push rbx", "push rbp",
                "mov rbx, rdi", "mov rbp, rsi",
                "call rax",
                "pop rbp", "pop rbx",
                in("rax") entry.address(), in("rdi") frame.wave, in("rsi") std::ptr::from_mut(frame),
                out("r12") _, in("r13") sites.0, in("r14") rows, inout("r15") fuel,
                clobber_abi("sysv64"),
            );
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = (entry, rows, &mut fuel, unreachable!("no tier with host code is available"));
        context.changed |= frame.has_stored;
        Outcome { fuel, polls: frame.polls, idle_lanes: frame.idle_lanes }
    }

    #[inline(always)]
    pub(in crate::backend) fn has_news(&self) -> bool {
        self.frame.has_news
    }

    pub(in crate::backend) fn take_news(&mut self) -> News {
        self.frame.has_news = false;
        std::mem::take(&mut self.news)
    }
}

/// A part, as the interpreter runs it in place of host code.
pub(super) struct Fallback {
    pub(super) code: Prepared,
    pub(super) block: (BlockKey, bool),
    /// The address of each instruction of the block.
    pub(super) addresses: Arc<[u64]>,
}

impl Fallback {
    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + self.code.code.nodes.len() * size_of::<Node>()
    }
}

/// Host code calls this to have a part interpreted from `first_lane` on. `failed` is the number of the
/// assumption whose guard has failed, if the part has host code at all. True means that the wave has faulted.
///
/// # Safety
///
/// The frame must be that of a [`Runtime::enter`] which is under way.
pub(super) unsafe extern "C" fn take_over(frame: &mut Frame, part: &Fallback, first_lane: usize, failed: u32) -> bool {
    // SAFETY: `enter` has lent these to the host code, which waits for this call.
    let (interpreter, wave, context, news) =
        unsafe { (&mut *frame.interpreter, &mut *frame.wave, &mut *frame.context, &mut *frame.news) };
    let (misses, takeover) = (context.memory.misses, Takeover { temporaries: &mut frame.temporaries, first_lane });
    if let Err((raised, position)) = interpreter.run(&part.code, 0, wave, context, &mut (), Some(takeover)) {
        wave.pc = part.addresses[position];
        let unexecuted = part.addresses.len() - raised.executed(position);
        (news.fault, frame.has_news) = (Some((raised, unexecuted as u64)), true);
        return true;
    }
    // A site that has only moved to another buffer is no reason to compile again.
    if let Some(&failed) = Assumption::ALL.get(failed as usize)
        && misses == context.memory.misses
    {
        /// What getting to the interpreter and back costs, in nodes.
        const OVERHEAD: u64 = 8;
        news.fallbacks.push(((part.block, failed), part.code.code.nodes.len() as u64 + OVERHEAD));
        (frame.has_news, context.stats.fallbacks) = (true, context.stats.fallbacks + 1);
    }
    false
}
