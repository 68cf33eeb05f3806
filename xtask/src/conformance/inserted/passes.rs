//! Runs LLVM's hazard passes on finished code, and reports what they add to it.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use wavetap_isa::{Class, Direction, Flow, Inst, Isa, Op, Operand, Regs, Role};
use wavetap_testkit::{Run, llvm};

use super::mir::{self, INDEX_MARK, Listing};

/// The counters of `s_waitcnt_depctr`: LLVM's name, the lowest bit and the width.
const ALU_COUNTERS: [(&str, u32, u32); 6] =
    [("sa_sdst", 0, 1), ("va_vcc", 1, 1), ("vm_vsrc", 2, 3), ("va_ssrc", 8, 1), ("va_sdst", 9, 3), ("va_vdst", 12, 4)];

/// The `s_setreg` operand that selects gfx12's scheduling mode, as it appears in machine IR.
const SCHEDULING_MODE: &str = "2074";

/// A marker that separates a wait for `vm_vsrc` from neighbouring waits. Without it, `si-insert-waitcnts` drops that
/// wait as implied by its neighbours, and then asks for it again at the next write. Real code never has an `s_nop` this
/// long, so the marker is easy to filter out.
const SEPARATOR: &str = "S_NOP 999";

/// A wait or padding that LLVM adds to a function, which means that the function lacked it.
pub struct Addition {
    /// The index of the function among the listings. `index` is that of the instruction that follows the addition.
    pub listing: usize,
    pub index: usize,
    pub text: String,
}

impl Addition {
    /// Formats the addition with the instructions around it.
    pub fn describe(&self, listings: &[Listing]) -> String {
        const CONTEXT: usize = 12;
        let Listing { name, code, .. } = &listings[self.listing];
        let line = |(address, inst): &(u64, Inst)| format!("  {address:#x}: {inst}\n");
        let before: String = code[self.index.saturating_sub(CONTEXT)..self.index].iter().map(line).collect();
        format!("{name}:\n{before}  LLVM adds: {}\n{}", self.text, code.get(self.index).map(line).unwrap_or_default())
    }
}

/// Everything that LLVM's hazard and wait-count passes add to the listings.
pub fn additions(isa: Isa, listings: &[Listing]) -> Result<Vec<Addition>> {
    let mut lines = mir::translate(isa, listings)?;
    // The two groups of passes run separately, because the second merges waits, which removes a wait state.
    let mut found = run(isa, listings, &lines, "post-RA-hazard-rec,amdgpu-wait-sgpr-hazards")?;
    for (inst, line) in &mut lines {
        if is_scalar_atomic_without_result(inst) {
            *line = only_reads(line);
        } else if inst.op() == Op::SWaitcntDepctr && counts(isa, line).is_some_and(|it| it.contains_key("vm_vsrc")) {
            *line = format!("{SEPARATOR}\n    {line}\n    {SEPARATOR}");
        }
    }
    found.extend(run(isa, listings, &lines, "si-insert-waitcnts")?);
    Ok(found)
}

/// Whether `inst` is a scalar atomic that returns nothing. While any scalar memory operation is in flight, LLVM turns
/// each wait for LDS into a wait for zero. But these atomics only raise the counter, which makes a wait stricter, so
/// they are hidden from that pass.
fn is_scalar_atomic_without_result(inst: &Inst) -> bool {
    let is_atomic = inst.memory().is_some_and(|access| access.direction == Direction::Atomic);
    inst.class() == Class::ScalarMemory && is_atomic && inst.writes().is_empty()
}

/// A line of machine IR that reads the registers of `line` and does nothing else.
fn only_reads(line: &str) -> String {
    let registers = line.split([' ', ',']).filter(|word| word.starts_with('$'));
    registers.fold("S_NOP 0".into(), |nop, register| format!("{nop}, implicit {register}"))
}

fn run(isa: Isa, listings: &[Listing], lines: &HashMap<Inst, String>, passes: &str) -> Result<Vec<Addition>> {
    let input = mir::module(listings, |inst| &lines[inst])?;
    let mut llc = llvm("llc");
    // With optimization, the passes also add hints that free VGPRs early.
    llc.args(["-mtriple=amdgcn-amd-amdhsa", "-O0", "-x=mir", "-o=-", &format!("-run-pass={passes}")]);
    llc.args([format!("-mcpu={}", isa.chip().name()), format!("-mattr={}", mir::wave_feature(isa))]);
    let output = llc.feed(&input).text();
    let [before, after] = [&input, &output].map(|text| text.split("\nbody:").skip(1).collect::<Vec<_>>());
    ensure!(after.len() == listings.len(), "llc printed {} of {} functions", after.len(), listings.len());
    let mut found = Vec::new();
    for (number, listing) in listings.iter().enumerate() {
        let additions = compare(listing, &groups(isa, before[number])?, &groups(isa, after[number])?)?;
        found.extend(additions.into_iter().map(|(index, text)| Addition { listing: number, index, text }));
    }
    Ok(found)
}

/// For each counter, the lowest count that a group of waits asks for.
type Counts = BTreeMap<String, u32>;

/// The waits and added lines between two consecutive non-wait instructions of a listing, or before a block's end.
///
/// The passes merge and reorder waits, so waits can only be compared as a whole group.
#[derive(Default)]
struct WaitGroup<'a> {
    counts: Counts,
    /// The other lines that have no index mark, which a pass must have added.
    added: Vec<&'a str>,
    /// The instruction after the group, with its index. At the end of a block there is none.
    next: Option<(usize, &'a str)>,
}

fn groups(isa: Isa, body: &str) -> Result<Vec<WaitGroup<'_>>> {
    let (mut groups, mut group) = (Vec::new(), WaitGroup::default());
    for line in body.lines().skip(1).take_while(|line| *line != "...").map(str::trim) {
        let (inst, number) = line.split_once(INDEX_MARK).unwrap_or((line, ""));
        let inst = inst.trim_end_matches([',', ' ']);
        if line.is_empty() || line.starts_with("successors:") || line.starts_with(SEPARATOR) {
            continue;
        } else if line.starts_with("S_WAIT") {
            merge_counts(
                &mut group.counts,
                counts(isa, inst).with_context(|| format!("cannot read the wait `{line}`"))?,
            );
        } else if number.is_empty() && !line.starts_with("bb.") {
            group.added.push(line);
        } else {
            group.next = number.parse::<usize>().ok().map(|number| (number - 1, inst));
            groups.push(std::mem::take(&mut group));
        }
    }
    groups.push(group);
    // The first block's label comes before any instruction.
    Ok(groups.split_off(1))
}

#[expect(clippy::disallowed_methods, reason = "the wait comes as text from LLVM")]
fn counts(isa: Isa, wait: &str) -> Option<Counts> {
    let mut words = wait.split([' ', ',']);
    let name = words.next()?.to_lowercase();
    let bits = words.find_map(|word| word.parse::<i32>().ok())? as u32 & 0xffff;
    let op = Op::from_name(&name)?;
    if op == Op::SWaitcntDepctr {
        let fields = ALU_COUNTERS.iter().map(|&(name, first, width)| (name, bits >> first, (1 << width) - 1));
        let waited = fields.filter(|(_, count, most)| count & most != *most);
        return Some(waited.map(|(name, count, most)| (name.to_owned(), count & most)).collect());
    }
    let builder = isa.build(op).operand(Role::Imm, Operand::Imm(bits));
    let builder = if wait.contains("$sgpr_null") { builder.operand(Role::Src0, Operand::Null) } else { builder };
    Some(builder.finish().ok()?.waits().iter().map(|(counter, count)| (format!("{counter:?}"), count.into())).collect())
}

/// Merges `more` into `counts`, keeping the stricter wait for each counter.
fn merge_counts(counts: &mut Counts, more: Counts) {
    for (counter, count) in more {
        counts.entry(counter).and_modify(|old| *old = count.min(*old)).or_insert(count);
    }
}

/// The counts in `wanted` for which `given` has no wait that is at least as strict.
fn missing(wanted: &Counts, given: &Counts) -> Counts {
    let is_missing = |(counter, count): &(&String, &u32)| given.get(*counter).is_none_or(|given| given > count);
    wanted.iter().filter(is_missing).map(|(counter, count)| (counter.clone(), *count)).collect()
}

/// The waits and lines that `after` has and `before` lacks, each with the index of the instruction that it precedes.
fn compare(listing: &Listing, before: &[WaitGroup<'_>], after: &[WaitGroup<'_>]) -> Result<Vec<(usize, String)>> {
    let indices =
        |groups: &[WaitGroup<'_>]| groups.iter().map(|group| group.next.map(|next| next.0)).collect::<Vec<_>>();
    ensure!(indices(before) == indices(after), "llc has moved or dropped instructions of {}", listing.name);
    let (mut additions, mut index, mut mode) = (Vec::new(), 0, SchedulingMode::default());
    // LLVM's fix for the mask-write hazard removes earlier waits from the block and merges them into its own.
    let mut postponed = Counts::new();
    for (number, (old, new)) in before.iter().zip(after).enumerate() {
        index = old.next.map_or(index + 1, |next| next.0).min(listing.code.len());
        let mut lacking = missing(&new.counts, &old.counts);
        if old.counts.keys().any(|counter| is_sgpr_counter(counter)) {
            lacking = missing(&lacking, &postponed);
        }
        lacking.retain(|counter, _| !is_waited_for_later(counter, listing, &before[number..]));
        merge_counts(&mut postponed, missing(&old.counts, &new.counts));
        postponed.retain(|counter, _| old.next.is_some() && is_sgpr_counter(counter));
        // LLVM starts each device function with a wait for everything. The copy has that wait too, but inserted code
        // can come first, and then waits only for the registers that it touches.
        if !lacking.is_empty() && (number > 0 || listing.is_kernel) {
            additions.push((index, format!("a wait for {lacking:?}")));
        }
        // LLVM writes the scalar cache back at the end of the wave. Inserted code does so right after its own store.
        let is_needed = |line: &&&str| !line.starts_with("S_DCACHE_WB") && !mode.is_redundant_switch(line);
        additions.extend(new.added.iter().filter(is_needed).map(|line| (index, line.to_string())));
        old.next.into_iter().for_each(|(_, line)| mode.follow(line));
    }
    Ok(additions)
}

/// Whether the listing has this SGPR wait further on, before any SGPR is read. LLVM delays its own waits likewise.
fn is_waited_for_later(counter: &str, listing: &Listing, groups: &[WaitGroup<'_>]) -> bool {
    let can_pass = |group: &WaitGroup<'_>| {
        let inst = group.next.map(|(index, _)| listing.code[index].1);
        inst.is_some_and(|inst| inst.flow() == Flow::Next && (inst.reads().scalars() - Regs::EXEC.into()).is_empty())
    };
    let mut passed = groups.array_windows().take_while(|[group, _]| can_pass(group));
    is_sgpr_counter(counter) && passed.any(|[_, later]| later.counts.get(counter) == Some(&0))
}

fn is_sgpr_counter(counter: &str) -> bool {
    matches!(counter, "sa_sdst" | "va_sdst" | "va_vcc")
}

/// Tracks gfx12's scheduling mode through a listing. LLVM adds its mode switches even where the code already has them,
/// and those duplicates must not be reported.
#[derive(Default)]
struct SchedulingMode {
    is_expert: bool,
    was_expert_when_saved: bool,
}

impl SchedulingMode {
    fn names_mode(line: &str) -> bool {
        line.split([' ', ',']).any(|word| word == SCHEDULING_MODE)
    }

    fn follow(&mut self, line: &str) {
        match line {
            _ if !Self::names_mode(line) => {}
            _ if line.contains("S_GETREG") => self.was_expert_when_saved = self.is_expert,
            _ if line.starts_with("S_SETREG_B32") => self.is_expert = self.was_expert_when_saved,
            _ if line.starts_with("S_SETREG_IMM32_B32") => self.is_expert = !line.contains("_B32 0,"),
            _ => {}
        }
    }

    /// Whether `line` is a mode switch that the code does not need. Only one kind is needed: the switch from expert
    /// mode back to normal mode, before a call or a return.
    fn is_redundant_switch(&self, line: &str) -> bool {
        line.starts_with("S_SETREG_IMM32_B32")
            && Self::names_mode(line)
            && !(self.is_expert && line.contains("_B32 0,"))
    }
}
