//! Finds a function's instructions and blocks by following control from its entry.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;
use wavetap_isa::{Flow, Isa, Op, Reg, Regs, Role};

use super::effect::Catalogue;
use super::image::{Image, Start};
use super::{Block, CallSite, Digest, Edge, Function, FunctionId, Instruction, values};
use crate::Result;

/// Where the calling convention passes the return address.
pub(crate) const RETURN_ADDRESS: Regs = Regs::new(Reg::Sgpr(30), 2);

/// Finds the functions in parallel, and numbers them from `first` on.
pub(super) fn functions(image: &Image<'_>, starts: Vec<Start>, first: usize) -> Result<Vec<Function>> {
    let threads = rayon::current_num_threads().min(starts.len());
    let pending = Mutex::new(starts.into_iter().zip((first..).map(FunctionId)));
    let next = || pending.lock().unwrap_or_else(PoisonError::into_inner).next();
    // A catalogue serves the better the more it has seen, so each thread keeps one for all its functions.
    let shares = (0..threads).into_par_iter().map(|_| {
        let mut catalogue = Catalogue::default();
        let found = std::iter::from_fn(next).map(|(start, id)| function(image, &mut catalogue, start, id));
        let mut found = found.collect::<Result<Vec<_>>>()?;
        let effects = Arc::new(catalogue.effects);
        found.iter_mut().for_each(|function| function.catalogue = effects.clone());
        Ok(found)
    });
    let mut found: Vec<_> = shares.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    found.sort_by_key(|function| function.id);
    Ok(found)
}

/// The result has no catalogue yet.
fn function(image: &Image<'_>, catalogue: &mut Catalogue, start: Start, id: FunctionId) -> Result<Function> {
    let section = &image.object.sections()[start.section];
    let mut walk = Walk {
        image,
        catalogue,
        found: Vec::new(),
        code: section.data,
        base: section.address,
        runs: BTreeMap::new(),
        leaders: vec![start.entry],
        jumps: BTreeMap::new(),
        end: start.end,
        reads_pc: false,
        function: Function {
            id,
            name: start.name,
            section: start.section,
            address: start.address,
            is_kernel: start.is_kernel,
            isa: Isa::new(image.object.chip(), start.wave_size)?,
            entry: Edge::Outside(start.entry),
            instructions: Vec::new(),
            numbers: Vec::new(),
            catalogue: Arc::default(),
            digest: Digest::default(),
            blocks: Vec::new(),
            calls: Vec::new(),
            references: Vec::new(),
            defect: None,
        },
    };
    // A jump through registers can lead to more code, and that code to more such jumps.
    let mut pending = vec![start.entry];
    while !pending.is_empty() {
        walk.decode(pending);
        walk.split_blocks(start.entry);
        if walk.reads_pc {
            walk.function.references = values::references(&walk.function, image);
        }
        pending = walk.new_jumps();
    }
    if walk.function.digest.may_call {
        walk.find_calls();
    }
    Ok(walk.function)
}

struct Walk<'a> {
    image: &'a Image<'a>,
    catalogue: &'a mut Catalogue,
    /// The address of each instruction, and its number in the catalogue.
    found: Vec<(u64, u32)>,
    code: &'a [u8],
    base: u64,
    end: Option<u64>,
    /// The start and end of each stretch that has been decoded.
    runs: BTreeMap<u64, u64>,
    leaders: Vec<u64>,
    /// The jumps through registers that stay within the function, with their targets.
    jumps: BTreeMap<u64, u64>,
    reads_pc: bool,
    function: Function,
}

impl Walk<'_> {
    fn decode(&mut self, mut pending: Vec<u64>) {
        while let Some(start) = pending.pop() {
            if self.runs.range(..=start).next_back().is_some_and(|(_, &end)| start < end) {
                continue;
            }
            let limit = self.runs.range(start..).next().map_or(u64::MAX, |(&next, _)| next);
            let mut address = start;
            while address < limit {
                let Some(number) = self.instruction_at(address) else { break };
                self.found.push((address, number));
                if let Some(effect) = self.catalogue.first_use(number, self.function.id) {
                    self.function.digest.add(effect);
                }
                let instruction = self.instruction(address, number);
                self.reads_pc |= instruction.inst.op() == Op::SGetpcB64;
                address = instruction.end();
                let flow = instruction.inst.flow();
                if matches!(flow, Flow::Jump | Flow::Branch) {
                    let target = self.branch_target(&instruction);
                    pending.extend(target);
                    self.leaders.extend(target);
                }
                if !falls_through(flow) {
                    break;
                }
            }
            if address > start {
                self.runs.insert(start, address);
            }
        }
        self.found.sort_by_key(|&(address, _)| address);
        let found = self.found.iter();
        (self.function.instructions, self.function.numbers) =
            found.map(|&(address, number)| (self.instruction(address, number), number)).unzip();
    }

    fn instruction(&self, address: u64, number: u32) -> Instruction {
        Instruction { address, inst: self.catalogue.effects[number as usize].inst }
    }

    fn instruction_at(&mut self, address: u64) -> Option<u32> {
        let offset = usize::try_from(address.checked_sub(self.base)?).ok()?;
        let bytes = self.code.get(offset..).filter(|bytes| !bytes.is_empty() && Some(address) != self.end)?;
        match self.catalogue.decode(self.function.isa, bytes) {
            Ok(number) => Some(number),
            Err(error) => {
                self.function.defect.get_or_insert_with(|| format!("control reaches {address:#x}: {error}"));
                None
            }
        }
    }

    fn branch_target(&self, instruction: &Instruction) -> Option<u64> {
        let unlinked = self.image.unlinked(self.function.section, instruction.address);
        unlinked.unwrap_or_else(|| instruction.inst.branch_target(instruction.address))
    }

    fn split_blocks(&mut self, entry: u64) {
        self.leaders.sort_unstable();
        let instructions = &self.function.instructions;
        let mut leaders = self.leaders.iter().copied().peekable();
        let mut starts = Vec::new();
        let mut continues_at = None;
        for (index, instruction) in instructions.iter().enumerate() {
            while leaders.next_if(|&leader| leader < instruction.address).is_some() {}
            if leaders.peek() == Some(&instruction.address) || continues_at != Some(instruction.address) {
                starts.push(index);
            }
            let flow = instruction.inst.flow();
            continues_at = (falls_through(flow) && flow != Flow::Branch).then(|| instruction.end());
        }
        let edge = |address: u64| {
            let found = starts.binary_search_by_key(&address, |&start| instructions[start].address);
            found.map_or(Edge::Outside(address), Edge::Block)
        };
        let ends = starts.iter().copied().skip(1).chain([instructions.len()]);
        let blocks = starts.iter().zip(ends).map(|(&start, end)| {
            let last = &instructions[end - 1];
            let taken = match last.inst.flow() {
                Flow::Jump | Flow::Branch => self.branch_target(last),
                _ => self.jumps.get(&last.address).copied(),
            };
            let next = falls_through(last.inst.flow()).then(|| edge(last.end()));
            Block { instructions: start..end, next, taken: taken.map(edge) }
        });
        (self.function.blocks, self.function.entry) = (blocks.collect(), edge(entry));

        let edges = self.function.blocks.iter().flat_map(|block| [block.next, block.taken]).flatten();
        for edge in edges {
            if let Edge::Outside(address) = edge
                && Some(address) != self.end
                && address != self.base.wrapping_add(self.code.len() as u64)
            {
                let defect = || format!("control reaches {address:#x}, where no instruction starts");
                self.function.defect.get_or_insert_with(defect);
            }
        }
    }

    /// Records the jumps through registers whose targets have become known, and returns those targets.
    fn new_jumps(&mut self) -> Vec<u64> {
        let mut targets = Vec::new();
        for block in &self.function.blocks {
            let index = block.instructions.end - 1;
            let last = &self.function.instructions[index];
            if last.inst.flow() != Flow::IndirectJump {
                continue;
            }
            let is_local =
                |&target: &u64| self.function.is_kernel || self.image.named_at(self.function.section, target).is_none();
            match (self.function.reference(index).filter(is_local), self.jumps.get(&last.address)) {
                (Some(target), None) => {
                    self.jumps.insert(last.address, target);
                    targets.push(target);
                }
                (now, Some(&before)) if now != Some(before) => {
                    self.function.defect.get_or_insert_with(|| format!("{last} has more than one target"));
                }
                _ => {}
            }
        }
        self.leaders.extend(&targets);
        targets
    }

    fn find_calls(&mut self) {
        let function = &self.function;
        let calls = function.instructions.iter().enumerate().filter_map(|(index, instruction)| {
            let returns = || {
                let source = instruction.inst.operand(Role::Src0);
                !function.is_kernel && source == Some(RETURN_ADDRESS.into()) && function.reference(index).is_none()
            };
            let (target, is_tail) = match instruction.inst.flow() {
                Flow::Call => (self.branch_target(instruction), false),
                Flow::IndirectCall => (function.reference(index), false),
                Flow::IndirectJump if !self.jumps.contains_key(&instruction.address) && !returns() => {
                    (function.reference(index), true)
                }
                _ => return None,
            };
            Some(CallSite { instruction: index, target, callee: None, is_tail })
        });
        self.function.calls = calls.collect();
    }
}

fn falls_through(flow: Flow) -> bool {
    !matches!(flow, Flow::Jump | Flow::IndirectJump | Flow::End)
}
