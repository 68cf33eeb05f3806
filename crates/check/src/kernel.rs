//! What a kernel's code says about the checks that it needs.

use foldhash::HashSet;
use wavetap_analysis::{Block, CodeSlice, ControlFlowGraph, Walker};
use wavetap_isa::{AtomicOp, Direction, Flow, Inst, Isa, Space};
use wavetap_object::{CodeObject, Field, Function, Kernel};

use crate::fences::{CacheFence, may_be_volatile_store};

/// The functions of ROCm's device library behind `malloc` and `free`, which are never inlined.
const HEAP_FUNCTIONS: [&str; 2] = ["__ockl_dm_alloc", "__ockl_dm_dealloc"];

/// Following what each atomic releases is slow, and of no use if nothing can acquire it. Most kernels have no
/// instruction that could, and the default is such a kernel.
#[derive(Clone, Debug, Default)]
pub struct KernelFacts {
    /// It has an atomic that returns a value, or a load that bypasses the cache.
    pub(crate) polls_global_memory: bool,
    pub(crate) polls_lds: bool,
    /// It has a fence that reaches other workgroups.
    pub(crate) has_device_fence: bool,
    /// The waves of a workgroup can be on two compute units, which have a cache each.
    pub(crate) spans_compute_units: bool,
    /// The addresses of `malloc` and of `free`. No instruction has the address of one that is missing.
    pub(crate) heap_functions: [u64; 2],
    /// The addresses of the loads whose next access is a compare-and-swap of one dword, as at the start of such a loop.
    pub(crate) loads_before_compare_swap: HashSet<u64>,
    /// The addresses of the atomics on one dword that can leave some of its bytes alone.
    partial_atomics: HashSet<u64>,
    /// Triton replicates values over waves, and turns pointers into buffer resources, behind the programmer's back.
    pub(crate) is_from_triton: bool,
    has_volatile_store: bool,
    /// The addresses of the kernel's coherent loads that are in no loop. They are known only if it has a volatile store.
    pub(crate) single_loads: HashSet<u64>,
}

impl KernelFacts {
    /// Reads a kernel of an object that is loaded at `base`, and the functions that it may call.
    pub fn of(object: &CodeObject, kernel: &Kernel, base: u64) -> Self {
        let functions = object.functions().unwrap_or_default();
        let address_of =
            |name: &str| functions.iter().find(|it| it.name == name).map(|it| base.wrapping_add(it.address));
        let mut facts = Self {
            spans_compute_units: kernel.descriptor.is_set(Field::WgpMode),
            heap_functions: HEAP_FUNCTIONS.map(|name| address_of(name).unwrap_or(u64::MAX)),
            is_from_triton: object.is_from_triton(),
            ..Self::default()
        };
        let Ok(isa) = Isa::new(object.chip(), kernel.descriptor.wave_size()) else { return facts };
        let own = functions.iter().find(|it| it.is_kernel && it.name == kernel.name);
        if own.is_none_or(|function| facts.scan(isa, function, base)) {
            let is_callable = |it: &&Function| !it.is_kernel && !HEAP_FUNCTIONS.contains(&&*it.name);
            functions.iter().filter(is_callable).for_each(|function| _ = facts.scan(isa, function, base));
        }
        if let Some(own) = own.filter(|_| facts.has_volatile_store) {
            let code = CodeSlice { address: base.wrapping_add(own.address), bytes: own.code };
            facts.single_loads = single_loads(&Walker::new(isa, code.address).kernel(true).walk(&code));
        }
        facts
    }

    /// Whether the instruction at `pc` can be a part of an atomic of 8 or 16 bits.
    pub fn may_be_narrow_atomic(&self, pc: u64) -> bool {
        self.loads_before_compare_swap.contains(&pc) || self.partial_atomics.contains(&pc)
    }

    /// Returns whether the function can call others.
    fn scan(&mut self, isa: Isa, function: &Function, base: u64) -> bool {
        let (mut offset, mut calls, mut last_load) = (0, false, None);
        while offset < function.code.len() {
            let Ok(inst) = isa.decode(&function.code[offset..]) else {
                offset += 4;
                continue;
            };
            self.add(&inst);
            let address = base.wrapping_add(function.address).wrapping_add(offset as u64);
            if inst.atomic().is_some_and(|it| it.bytes() == 4 && (it.packed || can_mask_bytes(it.op))) {
                self.partial_atomics.insert(address);
            }
            // Registers can be spilled in between.
            if let Some(access) = inst.memory().filter(|it| !matches!(it.space, Space::Scratch | Space::Buffer)) {
                let before =
                    std::mem::replace(&mut last_load, (access.direction == Direction::Load).then_some(address));
                let is_compare_swap =
                    access.bytes == 4 && inst.atomic().is_some_and(|it| it.op == AtomicOp::CompareSwap);
                self.loads_before_compare_swap.extend(before.filter(|_| is_compare_swap));
            }
            calls |= matches!(inst.flow(), Flow::Call | Flow::IndirectCall | Flow::IndirectJump);
            offset += inst.size();
        }
        calls
    }

    fn add(&mut self, inst: &Inst) {
        self.has_device_fence |= CacheFence::of(inst).is_some_and(|fence| fence.is_device_wide);
        let Some(access) = inst.memory() else { return };
        self.has_volatile_store |= may_be_volatile_store(inst);
        let returns = inst.atomic().is_some_and(|atomic| atomic.returns);
        self.polls_lds |= returns && matches!(access.space, Space::Lds | Space::Flat);
        self.polls_global_memory |=
            access.space != Space::Lds && (returns || access.direction == Direction::Load && inst.bypasses_cache());
    }
}

/// Whether compilers make an atomic of 8 or 16 bits from this one on a dword, with an operand that spares the other
/// bytes.
pub(crate) fn can_mask_bytes(op: AtomicOp) -> bool {
    matches!(op, AtomicOp::CompareSwap | AtomicOp::And | AtomicOp::Or | AtomicOp::Xor)
}

fn single_loads(graph: &ControlFlowGraph) -> HashSet<u64> {
    let blocks = graph.blocks();
    let is_in_loop = |start: usize| {
        let (mut pending, mut is_reached) = (Vec::from_iter(blocks[start].successors()), vec![false; blocks.len()]);
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut is_reached[block], true) {
                pending.extend(blocks[block].successors());
            }
        }
        is_reached[start]
    };
    let loads_of =
        |block: &Block| graph.instructions()[block.instructions.clone()].iter().filter(|it| it.inst.bypasses_cache());
    let single =
        blocks.iter().zip(0..).filter(|&(block, number)| loads_of(block).next().is_some() && !is_in_loop(number));
    single.flat_map(|(block, _)| loads_of(block)).map(|load| load.address).collect()
}
