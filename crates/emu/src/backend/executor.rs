//! Runs the blocks of a wave, each in the fastest way that there is for it so far.

use foldhash::HashMap;

use super::cache::{Advice, POLL_COST};
use super::interpreter::{Interpreter, Observer, Prepared};
use super::x86::{Assumption, Entry, FailedGuard, Runtime};
use super::{Block, Program};
use crate::fault::Raised;
use crate::state::{Context, Tier, Wave};

/// Fallbacks are judged once they have made the interpreter run this many nodes for one block.
const FALLBACK_WINDOW: u64 = 1 << 14;
/// Guards that fail seldom would otherwise be remembered for ever.
const MAX_FAILED_GUARDS: usize = 1 << 14;

/// A block gives up an assumption if the thread runs fewer compiled instructions than this for each node that the
/// assumption has cost. A node takes about as long as eight instructions. Doing without patterns can double the time of
/// a block, so that waits until fallbacks take a fifth of all time.
fn instructions_per_node(assumption: Assumption) -> u64 {
    if assumption == Assumption::Patterns { 32 } else { 1024 }
}

/// How much longer a wave may run. It gives way between two blocks, so every tier switches waves at the same points.
pub(crate) struct Fuel {
    pub(crate) left: i64,
    /// It has run a block that polls.
    pub(crate) has_polled: bool,
}

impl Fuel {
    pub(crate) fn new(instructions: i64) -> Self {
        Self { left: instructions, has_polled: false }
    }
}

/// One thread's interpreter, and its way into host code.
pub(crate) struct Executor {
    tier: Tier,
    interpreter: Interpreter,
    /// Made when the thread first enters host code.
    runtime: Option<Runtime>,
    /// The instructions that this thread has run as host code.
    clock: u64,
    /// For each guard that has failed lately, by its program: the clock at the first time, and the nodes interpreted since.
    fallbacks: HashMap<(u64, FailedGuard), (u64, u64)>,
}

impl Executor {
    pub(crate) fn new(tier: Tier) -> Self {
        Self { tier, interpreter: Interpreter::new(tier), runtime: None, clock: 0, fallbacks: HashMap::default() }
    }

    /// Whether the tier is any but the reference.
    pub(crate) fn takes_shortcuts(&self) -> bool {
        self.tier != Tier::Reference
    }

    /// Runs the wave's next block. Host code goes on through further ones while there is fuel.
    #[inline(always)]
    pub(crate) fn run(
        &mut self,
        program: &Program,
        block: &Block,
        wave: &mut Wave,
        context: &mut Context,
        fuel: &mut Fuel,
    ) -> Result<(), Raised> {
        match block.entry(wave.is_full()) {
            Some(entry) => self.enter(program, entry, wave, context, fuel),
            None => self.run_cold(program, block, wave, context, fuel),
        }
    }

    /// Interprets the wave's next block, whether or not it has host code.
    pub(crate) fn interpret(
        &mut self,
        block: &Block,
        wave: &mut Wave,
        context: &mut Context,
        fuel: &mut Fuel,
        observer: Option<&mut dyn Observer>,
    ) -> Result<(), Raised> {
        let mut tracer = Tracer(block);
        match (observer, self.tier == Tier::Reference) {
            (None, false) => self.interpret_code(block, &block.plain, wave, context, fuel, &mut ()),
            (None, true) => self.interpret_code(block, block.observed(), wave, context, fuel, &mut tracer),
            (Some(observer), false) => self.interpret_code(block, block.observed(), wave, context, fuel, observer),
            (Some(observer), true) => self.interpret_code(
                block,
                block.observed(),
                wave,
                context,
                fuel,
                &mut [Some(&mut tracer as &mut dyn Observer), Some(observer)],
            ),
        }
    }

    #[inline(never)]
    fn run_cold(
        &mut self,
        program: &Program,
        block: &Block,
        wave: &mut Wave,
        context: &mut Context,
        fuel: &mut Fuel,
    ) -> Result<(), Raised> {
        let is_full = wave.is_full();
        let advice = program.count_run(block, is_full);
        if advice == Advice::Compile {
            program.compile(block, is_full, context);
        }
        match block.entry(is_full) {
            Some(entry) => self.enter(program, entry, wave, context, fuel),
            None if advice == Advice::Profile => Program::with_profile(block, is_full, |profile| {
                self.interpret(block, wave, context, fuel, Some(profile))
            }),
            None => self.interpret(block, wave, context, fuel, None),
        }
    }

    fn interpret_code(
        &mut self,
        block: &Block,
        code: &Prepared,
        wave: &mut Wave,
        context: &mut Context,
        fuel: &mut Fuel,
        observer: &mut dyn Observer,
    ) -> Result<(), Raised> {
        fuel.left -= block.cost();
        fuel.has_polled |= block.polls;
        self.interpret_from(block, code, 0, wave, context, observer)
    }

    /// Interprets the rest of a block that has stopped before the instruction at `position`. Its fuel is paid already.
    pub(crate) fn finish(
        &mut self,
        block: &Block,
        position: usize,
        wave: &mut Wave,
        context: &mut Context,
        observer: &mut dyn Observer,
    ) -> Result<(), Raised> {
        self.interpret_from(block, &block.plain, position, wave, context, observer)
    }

    fn interpret_from(
        &mut self,
        block: &Block,
        code: &Prepared,
        first: usize,
        wave: &mut Wave,
        context: &mut Context,
        observer: &mut dyn Observer,
    ) -> Result<(), Raised> {
        let (mut end, lanes) = (block.instructions.len(), u64::from(wave.exec().count_ones()));
        let result = self.interpreter.run(code, first, wave, context, observer, None).map_err(|(raised, position)| {
            (wave.pc, end) = (block.instructions[position].0, raised.executed(position));
            raised
        });
        let count = (end - first) as u64;
        context.stats.count(self.tier.min(Tier::Interpreter), count, count * lanes);
        result
    }

    #[inline(always)]
    fn enter(
        &mut self,
        program: &Program,
        entry: Entry,
        wave: &mut Wave,
        context: &mut Context,
        fuel: &mut Fuel,
    ) -> Result<(), Raised> {
        let runtime = self.runtime.get_or_insert_with(Runtime::new);
        // SAFETY: the entry is that of the wave's next block for its kind of EXEC, and `program` keeps the code alive.
        let outcome = unsafe { runtime.enter(entry, &mut self.interpreter, wave, context, fuel.left) };
        let instructions = (fuel.left - outcome.fuel - POLL_COST * outcome.polls as i64) as u64;
        context.stats.count(self.tier, instructions, instructions * wave.lanes() as u64 - outcome.idle_lanes);
        fuel.left = outcome.fuel;
        fuel.has_polled |= outcome.polls != 0;
        self.clock += instructions;
        if runtime.has_news() { self.review(program, wave, context) } else { Ok(()) }
    }

    /// Deals with what happened while host code had the interpreter take over.
    #[cold]
    fn review(&mut self, program: &Program, wave: &mut Wave, context: &mut Context) -> Result<(), Raised> {
        let Some(news) = self.runtime.as_mut().map(Runtime::take_news) else { return Ok(()) };
        if self.fallbacks.len() > MAX_FAILED_GUARDS {
            self.fallbacks.clear();
        }
        for ((block, assumption), nodes) in news.fallbacks {
            let guard = (program.number, (block, assumption));
            let (since, total) = self.fallbacks.entry(guard).or_insert((self.clock, 0));
            *total += nodes;
            if *total >= FALLBACK_WINDOW {
                if self.clock - *since < *total * instructions_per_node(assumption) {
                    program.refute(block.0, block.1, assumption);
                }
                self.fallbacks.remove(&guard);
            }
        }
        let Some((raised, unexecuted)) = news.fault else { return Ok(()) };
        context.stats.uncount(self.tier, unexecuted, unexecuted * u64::from(wave.exec().count_ones()));
        Err(raised)
    }
}

/// Tells the host of each instruction.
struct Tracer<'a>(&'a Block);

impl Observer for Tracer<'_> {
    fn instruction(&mut self, position: usize, wave: &mut Wave, context: &mut Context) -> Result<(), Raised> {
        context.host.trace(self.0.instructions[position].0, wave.exec());
        Ok(())
    }
}
