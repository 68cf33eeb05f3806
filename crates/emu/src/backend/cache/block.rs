//! A block of guest code, with all that is known and has been made of it.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use wavetap_isa::hazard::Facts;
use wavetap_isa::{Encoding, Inst, Op};

use crate::backend::interpreter::Prepared;
use crate::backend::profile::Profile;
use crate::backend::x86::{Caution, Entry};
use crate::ir::{Code, Node};
use crate::lift::{BlockKey, LiftedBlock};
use crate::passes::liveness::Summary;
use crate::passes::observe;
use crate::passes::usage::Usage;
use crate::state::{Site, View};

/// What running a block costs on top of its instructions if it polls, so that waiting waves give way sooner.
pub(crate) const POLL_COST: i64 = 128;

pub(crate) struct Block {
    pub(crate) key: BlockKey,
    /// Each with its address.
    pub(crate) instructions: Vec<(u64, Inst)>,
    pub(crate) polls: bool,
    pub(crate) starts_with_flat_access: bool,
    /// Whether M0 offsets the registers of its first instruction.
    pub(crate) starts_with_indexing: bool,
    /// For waves with a partial EXEC, and for those with a full one.
    pub(super) versions: [Version; 2],
    pub(in crate::backend) plain: Prepared,
    observed: OnceLock<Prepared>,
    summary: OnceLock<Box<Summary>>,
    facts: OnceLock<Vec<Facts>>,
    usage: OnceLock<Option<Usage>>,
    bytes: Vec<u8>,
}

/// A block for waves with one kind of EXEC.
pub(in crate::backend) struct Version {
    /// The address of its host code, or zero. Other host code reads this to find it.
    pub(super) entry: AtomicUsize,
    /// How often it has been interpreted since it last had host code.
    pub(super) runs: AtomicU32,
    pub(super) history: Mutex<History>,
}

/// What the next host code of a block has to allow for.
pub(super) struct History {
    pub(super) profile: Profile,
    pub(super) caution: Caution,
    /// The profile behind the last host code, if that had to fall back too often.
    pub(super) refuted: Option<Profile>,
}

impl Block {
    /// `width` is the number of lanes in a host vector.
    pub(super) fn new(key: BlockKey, LiftedBlock { instructions, code, polls }: LiftedBlock, width: usize) -> Self {
        let history =
            || History { profile: Profile::new(width, code.lanes), caution: Caution::default(), refuted: None };
        let versions = [(); 2].map(|()| Version {
            entry: AtomicUsize::new(0),
            runs: AtomicU32::new(0),
            history: Mutex::new(history()),
        });
        let bytes = instructions.iter().flat_map(|(_, inst)| inst.bytes()).collect();
        let starts_with_flat_access = instructions[0].1.encoding() == Encoding::Flat;
        let starts_with_indexing = key.indexes_registers() || instructions[0].1.indexes_registers();
        let (observed, summary, facts, usage) = Default::default();
        Self {
            key,
            instructions,
            polls,
            starts_with_flat_access,
            starts_with_indexing,
            versions,
            plain: Prepared::new(code),
            observed,
            summary,
            facts,
            usage,
            bytes,
        }
    }

    /// The fuel that one run takes.
    pub(crate) fn cost(&self) -> i64 {
        self.instructions.len() as i64 + if self.polls { POLL_COST } else { 0 }
    }

    /// The host code for waves with this kind of EXEC.
    #[inline(always)]
    pub(in crate::backend) fn entry(&self, is_full: bool) -> Option<Entry> {
        Entry::new(self.versions[usize::from(is_full)].entry.load(Ordering::Acquire))
    }

    pub(super) fn code(&self) -> &Code {
        &self.plain.code
    }

    pub(in crate::backend) fn observed(&self) -> &Prepared {
        self.observed.get_or_init(|| Prepared::new(observe(self.code(), self.instructions.len())))
    }

    pub(super) fn summary(&self) -> &Summary {
        self.summary.get_or_init(|| Box::new(Summary::of(self.code())))
    }

    /// What the rules of strict mode ask about each instruction.
    pub(crate) fn facts(&self) -> &[Facts] {
        self.facts.get_or_init(|| self.instructions.iter().map(|(_, inst)| Facts::new(inst)).collect())
    }

    /// The registers that it reads and writes, unless an instruction moves some where the IR does not show it.
    #[inline(always)]
    pub(crate) fn usage(&self) -> Option<&Usage> {
        let hides_moves = |(_, inst): &(u64, Inst)| inst.indexes_registers() || inst.op() == Op::DsPermuteB32;
        self.usage.get_or_init(|| (!self.instructions.iter().any(hides_moves)).then(|| Usage::of(self.code()))).as_ref()
    }

    /// About how many bytes it takes, once all that can be made of it has been.
    pub(super) fn size(&self) -> usize {
        size_of::<Self>()
            + size_of::<Summary>()
            + 2 * size_of::<Node>() * self.code().nodes.len()
            + 64 * self.instructions.len()
    }

    /// Whether memory still holds the code that the block was made from.
    pub(super) fn matches(&self, memory: &mut View) -> bool {
        let (window, mut buffer) = (memory.window(Site::SHARED, self.key.pc), [0; 256]);
        self.bytes.chunks(256).zip((self.key.pc..).step_by(256)).all(|(expected, address)| {
            let found = &mut buffer[..expected.len()];
            window.read_into(address, found).is_some() && found == expected
        })
    }
}
