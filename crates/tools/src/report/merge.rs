//! Adding one report to another.

use std::collections::HashMap;

use super::{Access, Frame, Function, Instruction, Report, add};

impl Report {
    /// Adds the counts of `other`. Functions are the same if their names, targets, addresses and code are; two builds
    /// of one kernel stay apart.
    pub fn merge(&mut self, other: Report) {
        self.tools.extend(other.tools);
        self.not_covered.extend(other.not_covered);
        self.partial_because.extend(other.partial_because);

        let mut by_name = HashMap::<String, Vec<usize>>::new();
        for (index, function) in self.functions.iter().enumerate() {
            by_name.entry(function.name.clone()).or_default().push(index);
        }
        for function in other.functions {
            let namesakes = by_name.entry(function.name.clone()).or_default();
            match namesakes.iter().find(|&&index| self.functions[index].is_same_code(&function)) {
                Some(&index) => self.functions[index].absorb(function),
                None => {
                    namesakes.push(self.functions.len());
                    self.functions.push(function);
                }
            }
        }
    }
}

impl Function {
    fn is_same_code(&self, other: &Self) -> bool {
        let shape = |function: &Self| function.blocks.iter().map(|it| it.instructions.len()).collect::<Vec<_>>();
        let is_same = |ours, theirs| self.code_of(ours) == other.code_of(theirs);
        let fits = |theirs: &Access| match self.find_access(theirs) {
            Ok(index) => self.code_of(&self.accesses[index].instruction) == other.code_of(&theirs.instruction),
            Err(_) => true,
        };
        // A memory trace alone has no blocks, and shows no more of the code than its accesses.
        let has_same_blocks = || match (self.blocks.is_empty(), other.blocks.is_empty()) {
            (true, true) => true,
            (true, false) => other.has_accesses_of(self),
            (false, true) => self.has_accesses_of(other),
            (false, false) => {
                shape(self) == shape(other)
                    && self.instructions().zip(other.instructions()).all(|(ours, theirs)| is_same(ours, theirs))
            }
        };
        (&self.kernel, &self.target, self.wave_size) == (&other.kernel, &other.target, other.wave_size)
            && self.address == other.address
            && has_same_blocks()
            && other.accesses.iter().all(fits)
    }

    fn code_of<'a>(&'a self, instruction: &'a Instruction) -> (u64, &'a str, &'a [Frame]) {
        (instruction.address, &instruction.text, self.frames(instruction))
    }

    fn has_accesses_of(&self, other: &Self) -> bool {
        // Both are in the order of their addresses.
        let mut ours = self.instructions().map(|it| self.code_of(it));
        other.accesses.iter().all(|access| ours.any(|code| code == other.code_of(&access.instruction)))
    }

    fn find_access(&self, wanted: &Access) -> Result<usize, usize> {
        self.accesses.binary_search_by_key(&wanted.instruction.address, |access| access.instruction.address)
    }

    fn absorb(&mut self, mut other: Self) {
        if self.blocks.len() < other.blocks.len() {
            std::mem::swap(self, &mut other);
        }
        for (ours, theirs) in self.blocks.iter_mut().zip(&other.blocks) {
            add(&mut ours.waves, theirs.waves);
            ours.instructions.iter_mut().zip(&theirs.instructions).for_each(|(ours, theirs)| ours.absorb(theirs));
        }
        for theirs in &other.accesses {
            match self.find_access(theirs) {
                Ok(index) => self.accesses[index].absorb(theirs),
                Err(index) => {
                    let mut access = theirs.clone();
                    access.instruction.source = self.adopt_source(other.frames(&theirs.instruction));
                    self.accesses.insert(index, access);
                }
            }
        }
    }

    fn adopt_source(&mut self, frames: &[Frame]) -> Option<usize> {
        (!frames.is_empty()).then(|| {
            self.sources.iter().position(|known| known == frames).unwrap_or_else(|| {
                self.sources.push(frames.to_vec());
                self.sources.len() - 1
            })
        })
    }
}

impl Instruction {
    fn absorb(&mut self, other: &Self) {
        add(&mut self.waves, other.waves);
        add(&mut self.lanes, other.lanes);
    }
}

impl Access {
    fn absorb(&mut self, other: &Self) {
        self.instruction.absorb(&other.instruction);
        add(&mut self.bytes, other.bytes);
        for (ours, theirs) in
            [(&mut self.cache_lines, other.cache_lines), (&mut self.bank_conflicts, other.bank_conflicts)]
        {
            if let Some(theirs) = theirs {
                add(ours.get_or_insert(0), theirs);
            }
        }
    }
}
