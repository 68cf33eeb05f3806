//! `wavetap lint`: checks a code object without running it.
//!
//! [`paths`] applies strict mode's rules on waits and hazards to every path through a function, and [`declarations`]
//! compares a kernel's code with its descriptor and its metadata.

mod declarations;
mod paths;
mod report;

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;
use wavetap_analysis::Program;
use wavetap_findings::{Finding, Kind, Kinds, Selection, Summary};
use wavetap_isa::Isa;
use wavetap_isa::hazard::{self, Facts};
use wavetap_object::elf::FileKind;
use wavetap_object::{CodeObject, Error, Found, Function, Kernel};

use paths::PathChecker;
use report::{Problem, Reporter};

/// The bytes of code that are analysed together. This bounds the memory for a large object.
const BATCH_BYTES: usize = 1 << 20;

/// What [`lint`] has found in one code object.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct LintResult {
    /// By kernel, and then by address.
    pub findings: Vec<Finding>,
    /// It counts functions.
    pub summary: Summary,
    /// How many instructions were checked.
    pub instructions: u64,
}

/// Looks for these kinds of problem in the kernels that both the search and the selection have chosen, and in the
/// functions that they call. The other functions are checked too, unless a kernel is left out and no chosen one calls
/// through a pointer.
pub fn lint(found: &Found, kinds: Kinds, selection: &Selection) -> Result<LintResult, Error> {
    let object = found.entry.code_object()?;
    let (kernels, functions) = (object.kernels()?, object.functions()?);
    let linter = Linter {
        object: &object,
        kernels: kernels.iter().map(|it| ((it.section, it.entry), it)).collect(),
        functions: &functions,
        kinds,
        selection,
    };
    let mut tally = Tally::default();

    let exported: HashSet<_> = object.dynamic_symbols()?.into_iter().map(|symbol| symbol.name).collect();
    let needs_export = object.elf().header().kind == FileKind::DYN && object.version() >= Some(3);
    let unexported = |Kernel { metadata, .. }: &Kernel<'_>| {
        (needs_export && metadata.is_recorded() && !exported.contains(&metadata.symbol))
            .then(|| format!("the metadata names the descriptor {}, which the object does not export", metadata.symbol))
    };
    let is_chosen = |name: &str| found.wants(name) && selection.chooses(name);
    tally.summary.left_out = kernels.iter().filter(|it| found.wants(&it.name) && !is_chosen(&it.name)).count() as u64;
    for kernel in kernels.iter().filter(|it| is_chosen(&it.name) && kinds.contains(Kind::Metadata)) {
        let problems =
            kernel.contradictions(object.version()).into_iter().chain(unexported(kernel)).map(Problem::of_metadata);
        tally.problems.extend(problems.map(|problem| (Some(kernel.name.to_string()), problem)));
    }
    if object.sections().is_empty() {
        tally.summary.gaps.insert(format!("{}, which has no section table", found.entry.uri()));
    } else if Isa::new(object.chip(), object.chip().default_wave_size()).is_ok_and(hazard::has_rules) {
        linter.check_all(functions.iter().filter(|it| it.is_kernel && is_chosen(&it.name)).collect(), &mut tally)?;
        let wants_all = tally.calls_pointers || !found.is_narrowed() && tally.summary.left_out == 0;
        let is_wanted = |name: &str| (wants_all || found.is_narrowed() && found.wants(name)) && selection.chooses(name);
        let is_left =
            |it: &&Function| !it.is_kernel && is_wanted(&it.name) && !tally.checked.contains(&(it.section, it.address));
        linter.check_all(functions.iter().filter(is_left).collect(), &mut tally)?;
    } else {
        tally.summary.gaps.insert(format!("the instructions for {}, whose rules are not known", object.chip()));
    }

    let Tally { problems, mut summary, checked, instructions, .. } = tally;
    summary.checked = checked.len() as u64;
    let (mut reporter, mut findings) = (Reporter::new(&found.entry, &object), Vec::new());
    // A function that several kernels call is reported with the first for which that is not suppressed.
    let (mut reported, mut suppressed) = (HashSet::new(), HashSet::new());
    for (kernel, problem) in problems {
        let key = problem.key();
        if key.is_none() || !reported.contains(&key) {
            let finding = reporter.finding(kernel.as_deref(), problem);
            if selection.reports(&finding) {
                reported.insert(key);
                findings.push(finding);
            } else {
                summary.suppressed += u64::from(key.is_none() || suppressed.insert(key));
            }
        }
    }
    Ok(LintResult { findings: report::fold_repeats(findings), summary, instructions })
}

struct Linter<'a> {
    object: &'a CodeObject<'a>,
    /// By the section and address of their code.
    kernels: HashMap<(usize, u64), &'a Kernel<'a>>,
    functions: &'a [Function<'a>],
    kinds: Kinds,
    selection: &'a Selection,
}

#[derive(Default)]
struct Tally {
    /// Each with the name of its kernel.
    problems: Vec<(Option<String>, Problem)>,
    summary: Summary,
    /// The section and address of each function.
    checked: HashSet<(usize, u64)>,
    instructions: u64,
    calls_pointers: bool,
}

impl Linter<'_> {
    fn check_all(&self, roots: Vec<&Function<'_>>, tally: &mut Tally) -> Result<(), Error> {
        let mut batches: Vec<(usize, Vec<_>)> = Vec::new();
        for root in roots {
            match batches.last_mut().filter(|(bytes, _)| *bytes < BATCH_BYTES) {
                Some((bytes, batch)) => {
                    *bytes += root.code.len();
                    batch.push(root);
                }
                None => batches.push((root.code.len(), vec![root])),
            }
        }
        for part in batches.par_iter().map(|(_, roots)| self.check_batch(roots)).collect::<Vec<_>>() {
            let part = part?;
            tally.problems.extend(part.problems);
            tally.summary += &part.summary;
            tally.checked.extend(part.checked);
            tally.instructions += part.instructions;
            tally.calls_pointers |= part.calls_pointers;
        }
        Ok(())
    }

    fn check_batch(&self, roots: &[&Function<'_>]) -> Result<Tally, Error> {
        let is_root = |it: &Function<'_>| {
            roots.binary_search_by_key(&(it.section, it.address), |it| (it.section, it.address)).is_ok()
        };
        let program = Program::part(self.object, self.functions, is_root).map_err(|error| match error {
            wavetap_analysis::Error::Object(error) => error,
            other => Error::Unsupported(other.to_string()),
        })?;
        let facts =
            program.map_instructions(|it| Facts::with_effects(&it.inst, [it.reads, it.writes], it.waits, it.counters));
        let mut tally = Tally::default();
        let mut paths = PathChecker::new(self.object, &program, &facts);
        for root in roots.iter().filter_map(|it| program.function_at(it.section, it.address)) {
            let kernel = self.kernels.get(&(root.section(), root.address()));
            let kinds = kernel.map_or(self.kinds, |kernel| self.selection.kinds_for(&kernel.name, self.kinds));
            let skipped = self.kinds.without(kinds);
            tally
                .summary
                .gaps
                .extend(skipped.iter().map(|kind| format!("the kind {kind}, in kernels for which it is suppressed")));
            let mut problems = kernel.map(|kernel| declarations::check(&program, root, kernel)).unwrap_or_default();
            for function in program.reachable(root.id()).into_iter().map(|id| program.function(id)) {
                problems.extend(paths.check(function, kinds));
                if tally.checked.insert((function.section(), function.address())) {
                    tally.instructions += function.instructions().len() as u64;
                    tally.calls_pointers |= function.calls().iter().any(|call| call.callee.is_none());
                    paths.note_lost_control(function);
                }
            }
            problems.retain(|problem| kinds.contains(problem.kind));
            problems.sort_by_key(|problem| problem.at.map(|at| at.address));
            tally.problems.extend(problems.into_iter().map(|problem| (kernel.map(|it| it.name.to_string()), problem)));
        }
        tally.summary.gaps.append(&mut paths.gaps);
        Ok(tally)
    }
}
