//! Regions: the blocks that are compiled together, and jump to one another directly.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;
use wavetap_isa::Direction;

use super::program::Contents;
use super::{Block, Program, lock};
use crate::backend::x86::{self, Assumption, HostCode, Link, Source};
use crate::ir::{Exit, Node, Op};
use crate::lift::BlockKey;
use crate::passes::liveness::{self, Live, Vertex};
use crate::passes::{forward, partition, remove_dead_code};
use crate::state::{Context, Status, View};

/// How many instructions are compiled at once.
const MAX_INSTRUCTIONS: usize = 8192;

/// How many more instructions are looked at, only to see which registers they read. That must not cost more than
/// compiling the region does.
fn lookahead(instructions: usize) -> usize {
    64 + 4 * instructions
}

/// A block, and whether it is for waves with a full EXEC.
type Member = (Arc<Block>, bool);

pub(super) struct Region {
    members: Vec<Member>,
    code: HostCode,
}

impl Region {
    pub(super) fn size(&self) -> usize {
        self.code.size()
    }

    /// Whether waves that reach this block enter the region.
    pub(super) fn serves(&self, key: BlockKey, is_full: bool) -> bool {
        let is_entry = |(position, (block, full)): (usize, &Member)| {
            (block.key, *full) == (key, is_full) && block.entry(is_full) == Some(self.code.entry(position))
        };
        self.members.iter().enumerate().any(is_entry)
    }

    /// No more waves enter the region. Its code stays, since other threads may be in it.
    pub(super) fn withdraw(&self) {
        for (block, is_full) in &self.members {
            let version = &block.versions[usize::from(*is_full)];
            version.entry.store(0, Ordering::Relaxed);
            version.runs.store(0, Ordering::Relaxed);
        }
    }
}

/// The blocks of a region, and the nearest ones that a wave can reach from there without an indirect jump.
struct Graph {
    blocks: Vec<Arc<Block>>,
    positions: HashMap<BlockKey, usize>,
}

/// The blocks that can come next. Nothing if they are not known.
fn successors(block: &Block) -> Option<Vec<BlockKey>> {
    let addresses = match block.code().exit()? {
        Exit::Jump(target) => vec![target],
        Exit::Branch { taken, not_taken } => vec![not_taken, taken],
        Exit::Stop { status: Status::Ended, .. } => Vec::new(),
        Exit::Stop { next, .. } => vec![next],
        Exit::Indirect => return None,
    };
    Some(addresses.into_iter().map(|pc| block.key.at(pc)).collect())
}

impl Graph {
    fn explore(program: &Program, contents: &mut Contents, members: &[Member], memory: &mut View) -> Self {
        let mut graph = Self { blocks: Vec::new(), positions: HashMap::default() };
        let mut budget = lookahead(members.iter().map(|(block, _)| block.instructions.len()).sum());
        // Host code needs the direct successors for its jumps, so those cost nothing.
        let direct = members.iter().flat_map(|(block, _)| successors(block)).flatten();
        let mut pending: VecDeque<_> =
            members.iter().map(|(block, _)| block.key).chain(direct).map(|key| (key, true)).collect();
        while let Some((key, is_free)) = pending.pop_front() {
            if graph.positions.contains_key(&key) || budget == 0 && !is_free {
                continue;
            }
            let Ok(block) = program.block_in(contents, key, memory) else { continue };
            budget = budget.saturating_sub(if is_free { 0 } else { block.instructions.len() });
            pending.extend(successors(&block).into_iter().flatten().map(|key| (key, false)));
            graph.positions.insert(key, graph.blocks.len());
            graph.blocks.push(block);
        }
        graph
    }

    fn block(&self, key: BlockKey) -> Option<&Arc<Block>> {
        self.positions.get(&key).map(|&position| &self.blocks[position])
    }

    fn liveness(&self) -> Vec<[Live; 2]> {
        let vertices = self.blocks.iter().map(|block| {
            // With register indexing on, finding the next block reads M0.
            let known = successors(block).filter(|_| !block.key.indexes_registers());
            let successors =
                known.map_or(vec![None], |keys| keys.iter().map(|key| self.positions.get(key).copied()).collect());
            Vertex { summary: block.summary(), successors }
        });
        liveness::solve(&vertices.collect::<Vec<_>>())
    }
}

/// The first block, and those after it that are warm and have no host code.
fn members(contents: &Contents, first: Member, warm_after: u32) -> Vec<Member> {
    let (mut seen, mut size) = (foldhash::HashSet::from_iter([(first.0.key, first.1)]), 0);
    let mut members = vec![first];
    for position in 0.. {
        let Some((block, is_full)) = members.get(position).cloned() else { break };
        for next in successors(&block).into_iter().flatten().filter_map(|key| contents.get(key)) {
            for is_full in [true, false].into_iter().filter(|&it| it == is_full || block.summary().changes_exec()) {
                let is_warm = next.versions[usize::from(is_full)].runs.load(Ordering::Relaxed) >= warm_after.max(1);
                if is_warm
                    && next.entry(is_full).is_none()
                    && size < MAX_INSTRUCTIONS
                    && seen.insert((next.key, is_full))
                {
                    size += next.instructions.len();
                    members.push((next.clone(), is_full));
                }
            }
        }
    }
    members
}

/// Compiles the region that starts with a block, and lets waves enter it.
pub(super) fn compile(
    program: &Program,
    contents: &mut Contents,
    (start, is_full): (BlockKey, bool),
    context: &mut Context,
) -> Option<Region> {
    let members = members(contents, (contents.get(start)?.clone(), is_full), program.warm_after());
    let graph = Graph::explore(program, contents, &members, context.memory);
    let liveness = (!program.key.is_debugged).then(|| graph.liveness());
    let source = |(block, is_full): Member| {
        let live = liveness.as_ref().map_or(Live::ALL, |all| all[graph.positions[&block.key]][usize::from(is_full)]);
        Some((source_of(program, &block, is_full, live)?, (block, is_full)))
    };
    let (sources, members): (Vec<_>, Vec<_>) = members.into_iter().filter_map(source).unzip();
    let positions: HashMap<_, _> =
        members.iter().enumerate().map(|(position, (block, full))| ((block.key.pc, *full), position)).collect();
    let link = |pc: u64, is_full: bool| match (positions.get(&(pc, is_full)), graph.block(start.at(pc))) {
        (Some(&position), _) => Link::Inside(position),
        (None, Some(block)) => Link::Through(&block.versions[usize::from(is_full)].entry),
        (None, None) => Link::Unknown,
    };
    let code = x86::compile(program.tier, sources, link)?;
    for (position, (block, is_full)) in members.iter().enumerate() {
        context.host.compiled(block.key.pc, code.range(position));
        block.versions[usize::from(*is_full)].entry.store(code.entry(position).address(), Ordering::Release);
    }
    Some(Region { members, code })
}

/// Takes a block through the passes.
fn source_of(program: &Program, block: &Block, is_full: bool, live: Live) -> Option<Source> {
    let history = &mut *lock(&block.versions[usize::from(is_full)].history);
    // If a second look has shown nothing new about the addresses, patterns are of no use in this block.
    if history.refuted.take().is_some_and(|refuted| refuted == history.profile) {
        history.caution.forbid(Assumption::Patterns);
    }
    let (profile, caution, key) = (history.profile.clone(), history.caution, program.key);
    let can_stop = |node: &Node| match node.op {
        Op::MonitorAccess(access) => key.settings.watch.undefined && access.direction == Direction::Load,
        _ => key.is_debugged && node.op.access().is_some_and(|it| it.may_reach_memory() || key.settings.strict),
    };
    let code = remove_dead_code(forward(block.code(), is_full), live, is_full, can_stop);
    let is_native = |node: &Node| !can_stop(node) && x86::is_native(&code, node, &profile, caution);
    let parts = partition(&code, x86::vector_width(program.tier), is_native)?;
    Some(Source {
        key: block.key,
        is_full,
        addresses: block.instructions.iter().map(|&(pc, _)| pc).collect(),
        cost: block.cost(),
        polls: block.polls,
        changes_exec: block.summary().changes_exec(),
        parts,
        profile,
        caution,
    })
}
