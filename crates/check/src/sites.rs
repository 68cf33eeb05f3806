//! A *site* is a memory instruction together with the calls that lead to it. Shadow memory names one in 16 bits.

use foldhash::HashMap;
use wavetap_emu::{Memory, MemorySpace, Wave};
use wavetap_isa::{AtomicOp, Counter, Direction, Inst, Isa, Scope, Space};

use crate::class::Class;
use crate::defect::{Place, place_key};
use crate::fences::may_be_volatile_store;
use crate::kernel::{KernelFacts, can_mask_bytes};

/// What the checks need to know about a site.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    pub(crate) number: u16,
    /// In global memory.
    class: Class,
    /// It gives the wave what it has read.
    pub(crate) returns: bool,
    pub(crate) is_volatile_store: bool,
    /// The wave must wait for the store counter before others can see what it has written.
    pub(crate) needs_wait: bool,
    pub(crate) atomic: Option<AtomicOp>,
    /// It can be a part of an atomic of 8 or 16 bits, which compilers make of operations on the whole dword.
    pub(crate) may_be_narrow_atomic: bool,
}

impl Site {
    fn new(
        number: u16,
        direction: Direction,
        inst: Option<Inst>,
        next: Option<Inst>,
        kernel: &KernelFacts,
        pc: u64,
    ) -> Self {
        let atomic = inst.and_then(|inst| inst.atomic());
        let scope = inst.and_then(|inst| inst.scope());
        let is_coherent = inst.is_some_and(|inst| inst.bypasses_cache());
        // Triton gives its buffer atomics no scope, whatever the source says. So there the instruction tells nothing.
        let is_buffer = inst.and_then(|inst| inst.memory()).is_some_and(|access| access.space == Space::Buffer);
        let hides_scope = kernel.is_from_triton && is_buffer && atomic.is_some();
        let is_narrow = !hides_scope && scope.is_some_and(|scope| scope < Scope::Device);
        let is_volatile_store = inst.is_some_and(|inst| may_be_volatile_store(&inst))
            && next.is_some_and(|next| next.waits().get(Counter::Store) == Some(0));
        let class = match direction {
            Direction::Load if !is_coherent => Class::Load,
            Direction::Load if is_narrow => Class::WorkgroupLoad,
            Direction::Load => Class::DeviceLoad,
            Direction::Store if is_volatile_store || !is_coherent && scope.is_none() => Class::AmbiguousStore,
            Direction::Store if !is_coherent => Class::Store,
            _ if is_narrow => Class::WorkgroupWrite,
            _ => Class::DeviceWrite,
        };
        let returns = direction == Direction::Load || atomic.is_some_and(|it| it.returns);
        let is_scalar = inst.is_some_and(|inst| inst.class() == wavetap_isa::Class::ScalarMemory);
        let needs_wait = !returns && !is_scalar;
        let atomic = atomic.map(|it| it.op);
        let is_dword = inst.and_then(|inst| inst.memory()).is_some_and(|it| (it.bytes, it.addresses) == (4, 1));
        let starts_compare_swap = kernel.loads_before_compare_swap.contains(&pc);
        let may_be_narrow_atomic = is_dword && atomic.map_or(starts_compare_swap, can_mask_bytes);
        Self { number, class, returns, is_volatile_store, needs_wait, atomic, may_be_narrow_atomic }
    }

    /// Those of the `undefined` bytes of a line that matter. A narrow atomic also compares and stores the neighbours of
    /// its own bytes, but no result depends on them. Nothing shows which those are, so only whole dwords do.
    #[inline(always)]
    pub(crate) fn relevant_undefined(&self, space: MemorySpace, undefined: u64) -> u64 {
        if !self.may_be_narrow_atomic || space == MemorySpace::Scratch {
            return undefined;
        }
        let pairs = undefined & undefined >> 1;
        (pairs & pairs >> 2 & 0x1111_1111_1111_1111) * 0xf
    }

    /// Whether it reads global memory in a way that can see another wave's release.
    #[inline(always)]
    pub(crate) fn polls(&self, space: MemorySpace) -> bool {
        space == MemorySpace::Global && self.class.is_atomic() && self.returns
    }

    #[inline(always)]
    pub(crate) fn class(&self, space: MemorySpace) -> Class {
        match space {
            MemorySpace::Global => self.class,
            _ if self.atomic.is_some() => Class::DeviceWrite,
            _ if self.class.writes() => Class::Store,
            _ => Class::Load,
        }
    }
}

/// The sites of one dispatch.
#[derive(Default)]
pub(crate) struct Sites {
    /// A load into LDS is two sites.
    by_key: HashMap<(u64, Direction), Site>,
    by_number: Vec<(Site, Place)>,
}

impl Sites {
    /// The number that all further sites share, once the others are used up.
    pub(crate) const OVERFLOW: u16 = u16::MAX;

    pub(crate) fn get(
        &mut self,
        wave: &Wave,
        pc: u64,
        direction: Direction,
        isa: Isa,
        memory: &Memory,
        kernel: &KernelFacts,
    ) -> Site {
        *self.by_key.entry((place_key(wave, pc), direction)).or_insert_with(|| {
            let inst = decode(isa, memory, pc);
            let next = inst.and_then(|inst| decode(isa, memory, pc + inst.size() as u64));
            let number = self.by_number.len().try_into().unwrap_or(Self::OVERFLOW);
            let site = Site::new(number, direction, inst, next, kernel, pc);
            self.by_number.push((site, Place { wave: None, ..Place::of(wave, pc, None) }));
            site
        })
    }

    pub(crate) fn numbered(&self, number: u16) -> &(Site, Place) {
        &self.by_number[usize::from(number)]
    }
}

fn decode(isa: Isa, memory: &Memory, pc: u64) -> Option<Inst> {
    let mut buffer = [0; 20];
    let len = (memory.range_at(pc)?.end - pc).min(buffer.len() as u64);
    memory.read(pc, &mut buffer[..len as usize]).ok()?;
    isa.decode(&buffer[..len as usize]).ok()
}
