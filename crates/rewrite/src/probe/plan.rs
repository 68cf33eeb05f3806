//! Finds the instructions of one code object at which requests ask for calls, and numbers these sites.

use std::collections::HashSet;

use rayon::prelude::*;
use serde::Serialize;
use wavetap_analysis::{Function, Instruction};
use wavetap_isa::{Flow, Inst, Regs, Role, WaveSize};
use wavetap_object::DebugInfo;

use super::point::{Match, Point};
use super::request::{Argument, Probes, Request};
use crate::callee::{Callee, Link, Probe};
use crate::error::{Error, Result};
use crate::note::Note;
use crate::registers::nth;
use crate::rewriter::Rewriter;
use crate::site::{Call, Destination, Site, Value, When, half};

const NOTE_KIND: u32 = 1;
const NOTE_VERSION: u32 = 1;

/// The calls that some [`Probes`] ask for in one code object.
pub struct Plan<'a> {
    probes: &'a Probes,
    requests: Vec<PlannedRequest>,
    /// In the order of their numbers: by function, then by instruction, then by request.
    sites: Vec<PlannedSite>,
    /// The name of each function of the program, and the index of its first site.
    functions: Vec<(String, usize)>,
    first_site: u32,
    note: Vec<u8>,
}

/// A request as it applies to the object.
struct PlannedRequest {
    probe: Probe,
    /// The registers that each argument takes.
    widths: Vec<u8>,
    /// For each point, how many instructions it matches that have all that the call needs, and how many that do not.
    counts: Vec<(usize, usize)>,
}

/// One site: an instruction at which one request has a call.
struct PlannedSite {
    instruction: Instruction,
    function: usize,
    request_index: usize,
    matched: Match,
}

/// What a site's number stands for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SiteRecord<'a> {
    /// The number.
    pub site: u32,
    /// The probe that is called there, as it was asked for.
    pub probe: &'a str,
    /// The mangled name of the kernel or function.
    pub function: &'a str,
    /// The instruction's address in the original.
    pub address: u64,
    /// The same in hex with `0x`, as disassemblers show it and as `addr2line` and `--at` take it.
    pub address_hex: String,
    /// Its text.
    pub instruction: String,
    /// Whether the call comes after it.
    pub after: bool,
    /// Its source file, if the object has lines. Code from the toolchain's headers is at the line that uses it.
    pub file: Option<String>,
    /// Its line there.
    pub line: Option<u32>,
    /// For a memory access: `global`, `constant`, `flat`, `scratch`, `buffer`, `lds`, `gds` or `image`.
    pub space: Option<&'static str>,
    /// For a memory access: `load`, `store` or `atomic`.
    pub direction: Option<&'static str>,
    /// For a memory access, the bytes for each lane and address.
    pub size: Option<u16>,
}

impl Probes {
    /// Adds the probes to `rewriter` and finds their sites, which get the numbers from `first_site` on.
    pub fn plan(&self, rewriter: &mut Rewriter<'_>, first_site: u32) -> Result<Plan<'_>> {
        let probes = (0..self.requests.len()).map(|index| self.add(rewriter, index)).collect::<Result<Vec<_>>>()?;
        let own = rewriter.callees.iter().filter(|callee| callee.is_own);
        let probe_functions: HashSet<u64> = own.flat_map(|callee| &callee.functions).copied().collect();
        let (functions, lines) = (rewriter.program().functions(), rewriter.object().debug_info()?);
        let mut plan = Plan {
            probes: self,
            requests: Vec::new(),
            sites: Vec::new(),
            functions: Vec::new(),
            first_site,
            note: Vec::new(),
        };
        for (request_index, (request, probe)) in self.requests.iter().zip(probes).enumerate() {
            let (first, mut counts) = (plan.sites.len(), Vec::new());
            for point in &request.points {
                let (before, mut lacking) = (plan.sites.len(), 0);
                for function in functions.iter().filter(|function| !probe_functions.contains(&function.address())) {
                    for matched in point.find(function, request.after, &lines)? {
                        match usable_halves(request, function, matched) {
                            Some(matched) => {
                                let (instruction, function) =
                                    (function.instructions()[matched.index], function.id().index());
                                plan.sites.push(PlannedSite { instruction, function, request_index, matched });
                            }
                            None => lacking += 1,
                        }
                    }
                }
                counts.push((plan.sites.len() - before, lacking));
            }
            let widths = widths(request, &rewriter.callees[probe.0], &plan.sites[first..])?;
            plan.requests.push(PlannedRequest { probe, widths, counts });
        }
        let key = |site: &PlannedSite| (site.function, site.matched.index, site.request_index, site.matched.when as u8);
        plan.sites.par_sort_by_key(key);
        plan.sites.dedup_by_key(|site| key(site));
        let first_of = |index: usize| plan.sites.partition_point(|site| site.function < index);
        plan.functions = functions.iter().map(|it| (it.name().to_owned(), first_of(it.id().index()))).collect();
        plan.note = plan.describe();
        Ok(plan)
    }

    fn add(&self, rewriter: &mut Rewriter<'_>, index: usize) -> Result<Probe> {
        let request = &self.requests[index];
        if request.result == Some(Destination::Result) && !request.after {
            return Err(Error::Invalid("--result dst needs --after, or the instruction would overwrite it".into()));
        }
        let probe = match (self.entry(index, rewriter.object().target())?, &request.file) {
            (Some(entry), Some(file)) => (entry.code_object().map_err(Error::from))
                .and_then(|object| rewriter.add_probe(&object, &request.function, self.link))
                .map_err(|error| error.within(file.display()))?,
            _ => rewriter.add_own_probe(&request.function)?,
        };
        request.stack.into_iter().for_each(|bytes| rewriter.set_stack(probe, bytes));
        for argument in &request.arguments {
            if let Some(Value::Registers(regs)) = argument.value {
                rewriter.keep(regs);
            }
        }
        Ok(probe)
    }
}

/// Keeps the halves of a match that have all that the call needs.
fn usable_halves(request: &Request, function: &Function, matched: Match) -> Option<Match> {
    let whole = &function.instructions()[matched.index].inst;
    let has_returned = request.after && matches!(whole.flow(), Flow::Call | Flow::IndirectCall);
    let fits = |inst: &Inst| {
        let is_there =
            |value: Value| value.width(inst).is_some() && !(has_returned && matches!(value, Value::Operand(_)));
        request.arguments.iter().filter_map(|argument| argument.value).all(is_there)
            && request.result.is_none_or(|result| result.registers(inst).is_some())
    };
    let halves = [0, 1].map(|part| matched.halves[usize::from(part)] && fits(&half(whole, part)));
    (halves != [false; 2]).then_some(Match { halves, ..matched })
}

impl PlannedSite {
    /// The parts of the instruction that get a call each.
    fn parts(&self, request: &Request) -> impl Iterator<Item = u8> + use<> {
        let is_operand = |argument: &Argument| matches!(argument.value, Some(Value::Operand(_)));
        let by_half = request.result == Some(Destination::Result) || request.arguments.iter().any(is_operand);
        let wanted = match self.instruction.inst.dual() {
            Some(_) if by_half => self.matched.halves,
            _ => [true, self.has_call_per_address(request)],
        };
        (0..2).filter(move |&part| wanted[usize::from(part)])
    }

    /// Whether it is an LDS access with two addresses, for each of which the probe is to be called.
    fn has_call_per_address(&self, request: &Request) -> bool {
        self.instruction.inst.memory().is_some_and(|access| access.addresses == 2)
            && request.arguments.iter().any(|argument| argument.value == Some(Value::Address))
    }

    /// What `value` means for one part: each of two addresses has its own datum, and its own half of the result.
    fn value_for_part(&self, request: &Request, value: Value, part: u8) -> Value {
        match value {
            Value::Operand(Role::Data) if part == 1 && self.has_call_per_address(request) => {
                Value::Operand(Role::Data2)
            }
            Value::Operand(Role::Dst) => self.half_result(request, part).map_or(value, Value::Registers),
            _ => value,
        }
    }

    fn half_result(&self, request: &Request, part: u8) -> Option<Regs> {
        let whole = self.instruction.inst.operand(Role::Dst)?.regs().filter(|_| self.has_call_per_address(request))?;
        Some(Regs::new(nth(whole, part * whole.count / 2), whole.count / 2))
    }
}

/// The registers that each argument takes, which must be the same at all sites and fit the probe.
fn widths(request: &Request, callee: &Callee, sites: &[PlannedSite]) -> Result<Vec<u8>> {
    let refuse =
        |problem: String| Err(Error::Invalid(format!("the arguments do not fit {}: {problem}", callee.name())));
    let count = request.arguments.len();
    if let Some(parameters) = callee.parameters.as_ref().filter(|parameters| parameters.len() != count) {
        return refuse(format!("it takes {}, but gets {count}", parameters.len()));
    }
    let mut widths = Vec::new();
    for (index, argument @ Argument { value, width, .. }) in request.arguments.iter().enumerate() {
        let parts = sites.iter().flat_map(|site| site.parts(request).map(move |part| (site, part)));
        let natural = parts.filter_map(|(site, part)| {
            let at = |value| site.value_for_part(request, value, part).width(&half(&site.instruction.inst, part));
            width.or_else(|| value.map_or(Some(1), at))
        });
        let (least, most) = natural.fold((u8::MAX, 0), |(least, most), width| (least.min(width), most.max(width)));
        let may_grow = width.is_none() && matches!(value, None | Some(Value::Size | Value::Operand(_)));
        let may_shrink =
            *value == Some(Value::Pc) || *value == Some(Value::Exec) && callee.wave_size == WaveSize::Wave32;
        let bits = |registers: u8| 32 * u32::from(registers);
        widths.push(match callee.parameters.as_ref().map(|parameters| parameters[index]) {
            Some(wanted) if sites.is_empty() || wanted == most || if wanted > most { may_grow } else { may_shrink } => {
                wanted
            }
            Some(wanted) => {
                return refuse(format!(
                    "{argument} has {} bits, but parameter {} has {}",
                    bits(most),
                    index + 1,
                    bits(wanted)
                ));
            }
            None if least >= most || index + 1 == count => most,
            None => {
                let (least, most) = (bits(least), bits(most));
                return refuse(format!(
                    "{argument} has {least} to {most} bits; narrow --at, or write {argument}:{most}"
                ));
            }
        });
    }
    Ok(widths)
}

impl Plan<'_> {
    /// Inserts the calls that belong at `site`.
    pub fn insert(&self, site: &mut Site<'_>) -> Result<()> {
        let function = site.function().id().index();
        let (first, end) =
            (self.functions[function].1, self.functions.get(function + 1).map_or(self.sites.len(), |it| it.1));
        let (index, own) = (site.index(), &self.sites[first..end]);
        let start = own.partition_point(|planned| planned.matched.index < index);
        for (planned, number) in own[start..].iter().take_while(|it| it.matched.index == index).zip(first + start..) {
            let (request, plan) = (&self.probes.requests[planned.request_index], &self.requests[planned.request_index]);
            for part in planned.parts(request) {
                let site_number = Value::U32(self.number(number));
                let value =
                    |it: &Argument| it.value.map_or(site_number, |value| planned.value_for_part(request, value, part));
                let widths = plan.widths.iter().copied().map(Some);
                let arguments: Vec<_> = request.arguments.iter().map(value).zip(widths).collect();
                let result = request.result.map(|result| match planned.half_result(request, part) {
                    Some(regs) if result == Destination::Result => Destination::Registers(regs),
                    _ => result,
                });
                site.add_call(&Call {
                    when: planned.matched.when,
                    probe: plan.probe,
                    arguments: &arguments,
                    result,
                    part,
                })?;
            }
        }
        Ok(())
    }

    fn number(&self, index: usize) -> u32 {
        self.first_site.wrapping_add(index as u32)
    }

    /// How many sites there are.
    pub fn site_count(&self) -> u32 {
        self.sites.len() as u32
    }

    /// Each point of each request, with how many instructions it matches here, and how many more are passed over
    /// because they lack an operand or an address that the call needs.
    pub fn matches(&self) -> impl Iterator<Item = (&Request, &Point, usize, usize)> {
        self.probes.requests.iter().zip(&self.requests).flat_map(|(request, plan)| {
            request.points.iter().zip(&plan.counts).map(move |(point, counts)| (request, point, counts.0, counts.1))
        })
    }

    /// What each site's number stands for. `lines` are those of the original object.
    pub fn sites<'s>(&'s self, lines: &'s DebugInfo) -> impl Iterator<Item = Result<SiteRecord<'s>>> {
        self.sites.iter().enumerate().map(|(index, planned)| {
            let Instruction { address, inst, .. } = planned.instruction;
            let (location, access) = (lines.user_location(address)?, inst.memory());
            Ok(SiteRecord {
                site: self.number(index),
                probe: &self.probes.requests[planned.request_index].function,
                function: &self.functions[planned.function].0,
                address,
                address_hex: format!("{address:#x}"),
                instruction: inst.to_string(),
                after: planned.matched.when == When::After,
                line: location.as_ref().map(|location| location.line),
                file: location.map(|location| location.file),
                space: access.map(|access| access.space.name()),
                direction: access.map(|access| access.direction.name()),
                size: access.map(|access| access.bytes),
            })
        })
    }

    /// The note that describes the sites.
    pub fn note(&self) -> Note<'_> {
        Note { kind: NOTE_KIND, version: NOTE_VERSION, data: &self.note }
    }

    fn describe(&self) -> Vec<u8> {
        let probes = self.probes.requests.iter().map(|request| Request { file: None, ..request.clone() });
        let sites: Vec<_> = self.sites.iter().map(|site| (site.request_index, site.instruction.address)).collect();
        let (link, first_site) = (self.probes.link, self.first_site);
        let note = NoteContents { link, probes: probes.collect(), first_site, sites };
        serde_json::to_vec(&note).expect("the note has only numbers and text")
    }
}

/// The JSON in the note.
#[derive(Serialize)]
struct NoteContents {
    link: Link,
    probes: Vec<Request>,
    first_site: u32,
    /// For each site, the index of its probe and its address in the original.
    sites: Vec<(usize, u64)>,
}
