//! Runs LLVM's hazard passes on finished code, and reports what they add to it.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use wavetap_isa::{Class, Direction, Flow, Inst, Isa, Op, Operand, Regs, Role};
use wavetap_testkit::{Run, llvm};

use super::mir::{self, INDEX_MARK, Listing};

/// The counters of `s_waitcnt_depctr`: LLVM's name, the lowest bit and the width.
const ALU_COUNTERS: [(&str, u32, u32); 6] =
    [("sa_sdst", 0, 1), ("va_vcc", 1, 1), ("vm_vsrc", 2, 3), ("va_ssrc", 8, 1), ("va_sdst", 9, 3), ("va_vdst", 12, 4)];

/// The operand of `s_setreg` for gfx12's scheduling mode, as LLVM writes it.
const SCHEDULING_MODE: &str = "2074";

/// Keeps a wait for `vm_vsrc` apart from the waits beside it. `si-insert-waitcnts` would drop it for being implied by those,
/// then forget that, and ask for it again at the next write. No listing has an `s_nop` as long as this.
const FENCE: &str = "S_NOP 999";

/// Something that LLVM adds to a function.
pub struct Objection {
    /// The index of the listing, and that of the instruction before which it is added.
    pub listing: usize,
    pub index: usize,
    pub addition: String,
}

impl Objection {
    /// Shows the addition in its place.
    pub fn describe(&self, listings: &[Listing]) -> String {
        const CONTEXT: usize = 12;
        let Listing { name, code, .. } = &listings[self.listing];
        let line = |(address, inst): &(u64, Inst)| format!("  {address:#x}: {inst}\n");
        let before: String = code[self.index.saturating_sub(CONTEXT)..self.index].iter().map(line).collect();
        format!(
            "{name}:\n{before}  LLVM adds: {}\n{}",
            self.addition,
            code.get(self.index).map(line).unwrap_or_default()
        )
    }
}

pub fn objections(isa: Isa, listings: &[Listing]) -> Result<Vec<Objection>> {
    let mut lines = mir::translate(isa, listings)?;
    // The two groups of passes run apart, since merging two waits takes a wait state away.
    let mut found = run(isa, listings, &lines, "post-RA-hazard-rec,amdgpu-wait-sgpr-hazards")?;
    for (inst, line) in &mut lines {
        if is_silent_scalar_atomic(inst) {
            *line = only_reads(line);
        } else if inst.op() == Op::SWaitcntDepctr && counts(isa, line).is_some_and(|it| it.contains_key("vm_vsrc")) {
            *line = format!("{FENCE}\n    {line}\n    {FENCE}");
        }
    }
    found.extend(run(isa, listings, &lines, "si-insert-waitcnts")?);
    Ok(found)
}

/// While any scalar memory operation is in flight, LLVM turns each wait for LDS into one for zero. An operation that
/// returns nothing only raises the count, which makes a wait stricter, so these are hidden from that pass.
fn is_silent_scalar_atomic(inst: &Inst) -> bool {
    let is_atomic = inst.memory().is_some_and(|access| access.direction == Direction::Atomic);
    inst.class() == Class::ScalarMemory && is_atomic && inst.writes().is_empty()
}

/// An instruction that does nothing but read the registers of `line`.
fn only_reads(line: &str) -> String {
    let registers = line.split([' ', ',']).filter(|word| word.starts_with('$'));
    registers.fold("S_NOP 0".into(), |nop, register| format!("{nop}, implicit {register}"))
}

fn run(isa: Isa, listings: &[Listing], lines: &HashMap<Inst, String>, passes: &str) -> Result<Vec<Objection>> {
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
        let additions = compare(listing, &gaps(isa, before[number])?, &gaps(isa, after[number])?)?;
        found.extend(additions.into_iter().map(|(index, addition)| Objection { listing: number, index, addition }));
    }
    Ok(found)
}

/// For each counter, the lowest count that some waits ask for.
type Counts = BTreeMap<String, u32>;

/// What stands before one of the listing's instructions that is no wait, or before the end of a block.
///
/// The passes merge and reorder waits, so those can only be compared a whole gap at a time.
#[derive(Default)]
struct Gap<'a> {
    counts: Counts,
    /// The lines other than waits that have no index.
    added: Vec<&'a str>,
    /// The instruction after the gap, with its index. At the end of a block there is none.
    next: Option<(usize, &'a str)>,
}

fn gaps(isa: Isa, body: &str) -> Result<Vec<Gap<'_>>> {
    let (mut gaps, mut gap) = (Vec::new(), Gap::default());
    for line in body.lines().skip(1).take_while(|line| *line != "...").map(str::trim) {
        let (inst, number) = line.split_once(INDEX_MARK).unwrap_or((line, ""));
        let inst = inst.trim_end_matches([',', ' ']);
        if line.is_empty() || line.starts_with("successors:") || line.starts_with(FENCE) {
            continue;
        } else if line.starts_with("S_WAIT") {
            lower(&mut gap.counts, counts(isa, inst).with_context(|| format!("cannot read the wait `{line}`"))?);
        } else if number.is_empty() && !line.starts_with("bb.") {
            gap.added.push(line);
        } else {
            gap.next = number.parse::<usize>().ok().map(|number| (number - 1, inst));
            gaps.push(std::mem::take(&mut gap));
        }
    }
    gaps.push(gap);
    // The first block's label comes before any instruction.
    Ok(gaps.split_off(1))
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

fn lower(counts: &mut Counts, more: Counts) {
    for (counter, count) in more {
        counts.entry(counter).and_modify(|old| *old = count.min(*old)).or_insert(count);
    }
}

/// The counts of `wanted` that `given` does not reach.
fn missing(wanted: &Counts, given: &Counts) -> Counts {
    let is_missing = |(counter, count): &(&String, &u32)| given.get(*counter).is_none_or(|given| given > count);
    wanted.iter().filter(is_missing).map(|(counter, count)| (counter.clone(), *count)).collect()
}

/// What `after` has and `before` lacks, each with the index of the instruction that it precedes.
fn compare(listing: &Listing, before: &[Gap<'_>], after: &[Gap<'_>]) -> Result<Vec<(usize, String)>> {
    let indices = |gaps: &[Gap<'_>]| gaps.iter().map(|gap| gap.next.map(|next| next.0)).collect::<Vec<_>>();
    ensure!(indices(before) == indices(after), "llc has moved or dropped instructions of {}", listing.name);
    let (mut additions, mut index, mut mode) = (Vec::new(), 0, SchedulingMode::default());
    // The fix for mask writes takes earlier waits of the block away, and puts them into the one that it adds.
    let mut postponed = Counts::new();
    for (number, (old, new)) in before.iter().zip(after).enumerate() {
        index = old.next.map_or(index + 1, |next| next.0).min(listing.code.len());
        let mut lacking = missing(&new.counts, &old.counts);
        if old.counts.keys().any(|counter| is_sgpr_counter(counter)) {
            lacking = missing(&lacking, &postponed);
        }
        lacking.retain(|counter, _| !comes_in_time(counter, listing, &before[number..]));
        lower(&mut postponed, missing(&old.counts, &new.counts));
        postponed.retain(|counter, _| old.next.is_some() && is_sgpr_counter(counter));
        // LLVM starts each device function with a wait for everything. The copy has that wait too, but inserted code
        // can come first, and then waits only for the registers that it touches.
        if !lacking.is_empty() && (number > 0 || listing.is_kernel) {
            additions.push((index, format!("a wait for {lacking:?}")));
        }
        // LLVM writes the scalar cache back where the wave ends. Inserted code does so right after its scalar store.
        let is_needed = |line: &&&str| !line.starts_with("S_DCACHE_WB") && !mode.makes_needless(line);
        additions.extend(new.added.iter().filter(is_needed).map(|line| (index, line.to_string())));
        old.next.into_iter().for_each(|(_, line)| mode.follow(line));
    }
    Ok(additions)
}

/// Whether a wait for a write of an SGPR follows before any SGPR is read. LLVM puts its own off in the same way.
fn comes_in_time(counter: &str, listing: &Listing, gaps: &[Gap<'_>]) -> bool {
    let can_pass = |gap: &Gap<'_>| {
        let inst = gap.next.map(|(index, _)| listing.code[index].1);
        inst.is_some_and(|inst| inst.flow() == Flow::Next && (inst.reads().scalars() - Regs::EXEC.into()).is_empty())
    };
    let mut passed = gaps.array_windows().take_while(|[gap, _]| can_pass(gap));
    is_sgpr_counter(counter) && passed.any(|[_, later]| later.counts.get(counter) == Some(&0))
}

fn is_sgpr_counter(counter: &str) -> bool {
    matches!(counter, "sa_sdst" | "va_sdst" | "va_vcc")
}

/// Follows gfx12's scheduling mode down a listing. LLVM adds its switches of the mode even where they already are.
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

    /// Code may always stay in the normal mode, but it must be there at a call or a return.
    fn makes_needless(&self, line: &str) -> bool {
        line.starts_with("S_SETREG_IMM32_B32")
            && Self::names_mode(line)
            && !(self.is_expert && line.contains("_B32 0,"))
    }
}
