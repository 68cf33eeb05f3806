//! Turns the counters of an instrumented code object into a report, once its kernels have run.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use wavetap_isa::{Class, Inst, Isa, WaveSize};
use wavetap_object::{CodeObject, DebugInfo};

use crate::device::memtrace::Measures;
use crate::manifest::{
    COUNTER_BYTES, COUNTERS_PER_ACCESS, COUNTERS_PER_RUN, CountedFunction, InstructionRun, Manifest,
};
use crate::report::{Access, Block, Frame, Function, Instruction, NotCovered, Report};
use crate::{Error, Result};

/// The counters of a code object that a built-in tool has instrumented.
#[derive(Debug)]
pub struct Counters {
    manifest: Manifest,
    addresses: Range<u64>,
}

impl Counters {
    /// Reads the object's note. `None` if no built-in tool has instrumented it.
    pub fn find(object: &CodeObject<'_>) -> Result<Option<Self>> {
        let Some(manifest) = Manifest::find(object)? else { return Ok(None) };
        let size = (manifest.counters() * COUNTER_BYTES) as u64;
        let symbols = object.symbols()?;
        let symbol = symbols.iter().find(|symbol| symbol.name == manifest.symbol && symbol.size >= size);
        let addresses = symbol.and_then(|it| Some(it.value..it.value.checked_add(size)?)).ok_or(Error::DamagedNote)?;
        Ok(Some(Self { manifest, addresses }))
    }

    /// The addresses of the counters in the code object, before the load bias is added.
    pub fn addresses(&self) -> Range<u64> {
        self.addresses.clone()
    }

    /// A report with no counts: it names only the tools, and the kernels that they do not cover.
    pub fn coverage(&self) -> Report {
        let Manifest { tools, not_covered, .. } = &self.manifest;
        Report { tools: tools.clone(), not_covered: not_covered.iter().cloned().collect(), ..Report::default() }
    }

    /// The mangled names of the kernels that were instrumented.
    pub fn covered_kernels(&self) -> HashSet<&str> {
        let mut kernels: HashSet<_> = self.manifest.kernels.iter().map(|kernel| kernel.name.as_str()).collect();
        self.manifest.not_covered.iter().for_each(|refused| _ = kernels.remove(refused.kernel.as_str()));
        kernels
    }

    /// Like [`Self::report`], for the case that only one dispatch of `kernel` has run.
    pub fn report_of_launch(&self, object: &CodeObject<'_>, values: &[u8], kernel: &str) -> Result<Report> {
        let mut report = self.report(object, values)?;
        if !self.covered_kernels().contains(kernel) && report.not_covered.iter().all(|it| it.kernel != kernel) {
            report.not_covered.push(NotCovered::new(kernel, NotCovered::NOT_INSTRUMENTED));
        }
        report.not_covered.iter_mut().for_each(|it| it.dispatches = Some(u64::from(it.kernel == kernel)));
        Ok(report)
    }

    /// The report for `values`, which are the bytes at [`Self::addresses`] once kernels of `object` have run.
    pub fn report(&self, object: &CodeObject<'_>, values: &[u8]) -> Result<Report> {
        let mut report = self.coverage();
        let values: Vec<u64> = values.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect();
        // Damaged debug information is ignored, since counts without source lines are still useful.
        let debug_info = LazyCell::new(|| object.debug_info().ok().filter(DebugInfo::has_lines));
        let checksums = LazyCell::new(|| debug_info.as_ref().map(DebugInfo::checksums).unwrap_or_default());
        let mut code_hashes = HashMap::new();
        for (kernel, counted, first) in self.manifest.counter_ranges() {
            let values = values.get(first..first + counted.counters()).ok_or(Error::DamagedNote)?;
            if values.iter().any(|&value| value != 0) {
                let wave_size = WaveSize::from_lanes(counted.wave_size).ok_or(Error::DamagedNote)?;
                let isa = Isa::new(object.chip(), wave_size).map_err(wavetap_rewrite::Error::from)?;
                let reader = FunctionReader { object, isa, debug_info: debug_info.as_ref(), sources: HashMap::new() };
                let mut function = reader.function(&kernel.name, counted, values)?;
                function.code_hash =
                    *code_hashes.entry(&kernel.name).or_insert_with(|| self.manifest.code_hash(kernel));
                let files: HashSet<_> = function.sources.iter().flatten().map(|frame| &frame.file).collect();
                let with_checksum = |file: &String| Some((file.clone(), *checksums.get(Path::new(file))?));
                function.checksums = files.into_iter().filter_map(with_checksum).collect();
                report.functions.push(function);
            }
        }
        Ok(report)
    }
}

/// Decodes the original instructions of one function, and pairs them with their counts and source lines.
struct FunctionReader<'a> {
    object: &'a CodeObject<'a>,
    isa: Isa,
    debug_info: Option<&'a DebugInfo>,
    sources: HashMap<Vec<Frame>, usize>,
}

impl FunctionReader<'_> {
    fn function(mut self, kernel: &str, counted: &CountedFunction, values: &[u64]) -> Result<Function> {
        let (run_values, access_values) = values.split_at(counted.runs.len() * COUNTERS_PER_RUN);
        let mut blocks: Vec<Block> = Vec::new();
        for (&InstructionRun(mut address, length, starts_block), &[waves, lanes]) in
            counted.runs.iter().zip(run_values.as_chunks().0)
        {
            if starts_block {
                blocks.push(Block { address, waves, instructions: Vec::new() });
            }
            for _ in 0..length {
                let (inst, instruction) = self.instruction(address, waves, lanes)?;
                blocks.last_mut().ok_or(Error::DamagedNote)?.instructions.push(instruction);
                address = address.wrapping_add(inst.size() as u64);
            }
        }
        let accesses = counted.accesses.iter().zip(access_values.as_chunks().0).filter(|(_, values)| values[0] > 0);
        let accesses = accesses.map(|(&address, &values)| self.access(address, values)).collect::<Result<_>>()?;

        let mut sources = Vec::from_iter(self.sources);
        sources.sort_by_key(|&(_, index)| index);
        Ok(Function {
            name: counted.name.clone(),
            kernel: kernel.to_owned(),
            target: self.object.target().to_string(),
            code_hash: None,
            build: None,
            reports: Vec::new(),
            wave_size: counted.wave_size,
            address: counted.address,
            blocks,
            accesses,
            sources: sources.into_iter().map(|(frames, _)| frames).collect(),
            checksums: BTreeMap::new(),
        })
    }

    fn access(&mut self, address: u64, [waves, lanes, lines, conflicts]: [u64; COUNTERS_PER_ACCESS]) -> Result<Access> {
        let (inst, instruction) = self.instruction(address, waves, lanes)?;
        let (access, measures) = (inst.memory().ok_or(Error::DamagedNote)?, Measures::of(&inst));
        let requests = if inst.class() == Class::ScalarMemory { waves } else { lanes };
        Ok(Access {
            instruction,
            space: access.space.name().into(),
            direction: access.direction.name().into(),
            bytes: requests.saturating_mul(u64::from(access.bytes) * u64::from(access.addresses)),
            cache_lines: measures.cache_lines.then_some(lines),
            // Only the first of an instruction's two addresses was measured. They are equally far apart in every lane,
            // so the second has as many conflicts.
            bank_conflicts: measures.bank_conflicts.then_some(conflicts.saturating_mul(access.addresses.into())),
        })
    }

    fn instruction(&mut self, address: u64, waves: u64, lanes: u64) -> Result<(Inst, Instruction)> {
        let inst = self.object.bytes_at(address).and_then(|bytes| self.isa.decode(bytes).ok());
        let inst = inst.ok_or(Error::DamagedNote)?;
        let (text, class, source) = (inst.to_string(), class_name(inst.class()).into(), self.source(address));
        Ok((inst, Instruction { address, text, class, source, waves, lanes }))
    }

    fn source(&mut self, address: u64) -> Option<usize> {
        let frames = self.debug_info?.frames(address).ok()?.into_iter().filter_map(|frame| {
            frame.location.map(|location| Frame { function: frame.function, file: location.file, line: location.line })
        });
        let (frames, next) = (Vec::from_iter(frames), self.sources.len());
        (!frames.is_empty()).then(|| *self.sources.entry(frames).or_insert(next))
    }
}

fn class_name(class: Class) -> &'static str {
    match class {
        Class::ScalarAlu => "scalar_alu",
        Class::VectorAlu => "vector_alu",
        Class::Matrix => "matrix",
        Class::ScalarMemory => "scalar_memory",
        Class::VectorMemory => "vector_memory",
        Class::Lds => "lds",
        Class::Export => "export",
        Class::Branch => "branch",
        Class::Control => "control",
        _ => "other",
    }
}
