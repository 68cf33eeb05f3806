//! Makes host code give the GPU's NaNs, at little cost to code that meets none.
//!
//! The host's arithmetic differs from the GPU's in two ways. An FMA passes on a NaN in the addend even after zero times
//! infinity, and signaling NaNs become quiet even with IEEE mode off. Correcting each operation would take several more
//! instructions. So a run that could differ has two versions. The quick one uses the host's arithmetic and checks a few
//! values before it overwrites any input. If one of these is not finite, the exact version starts over on those lanes.

use std::collections::BTreeSet;

use crate::native::arithmetic::SIGN;
use crate::native::graph::{Graph, Id, Node, Opcode, Place, Value};

/// x86's number for the comparison that holds if an operand is a NaN.
const UNORDERED: u8 = 3;
/// Results wait in registers until they are checked, so there is room for only so many.
const MAX_CHECKED_RESULTS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Width {
    Single,
    Double,
}

impl Width {
    /// That of the floats that an opcode adds or multiplies.
    fn of(opcode: Opcode) -> Option<Self> {
        match opcode {
            Opcode::AddF32 | Opcode::MultiplyF32 | Opcode::FmaF32 => Some(Self::Single),
            Opcode::AddF64 | Opcode::MultiplyF64 | Opcode::FmaF64 => Some(Self::Double),
            _ => None,
        }
    }

    fn product<'g>(self, a: Value<'g>, b: Value<'g>) -> Value<'g> {
        a.apply(if self == Self::Single { Opcode::MultiplyF32 } else { Opcode::MultiplyF64 }, b)
    }

    fn fma<'g>(self, a: Value<'g>, b: Value<'g>, c: Value<'g>) -> Value<'g> {
        a.apply3(if self == Self::Single { Opcode::FmaF32 } else { Opcode::FmaF64 }, b, c)
    }

    fn is_nan(self, value: Value) -> Value {
        let compare = if self == Self::Single { Opcode::CompareF32 } else { Opcode::CompareF64 };
        value.apply(compare(UNORDERED), value)
    }
}

/// Values to check: the host's results are right wherever all of these are finite.
type Suspects = BTreeSet<(Id, Width)>;

/// The two versions of a run.
pub(super) struct Versions {
    /// It stores to [`Place::Exit`] before it stores to any place that it reads.
    pub(super) quick: Vec<Option<Node>>,
    pub(super) exact: Vec<Option<Node>>,
}

/// Nothing if the host's arithmetic is right for all inputs. `ieee` says whether signaling NaNs become quiet.
pub(super) fn versions(nodes: &[Option<Node>], ieee: bool) -> Option<Versions> {
    let run = Run { nodes, ieee };
    // A matrix product has few factors and many results, and a long formula has the opposite.
    let (sources, results) = (run.suspect_sources(), run.suspect_results());
    let prefer_results = results.len() <= sources.len().min(MAX_CHECKED_RESULTS);
    let suspects = if prefer_results { results } else { sources };
    (!suspects.is_empty()).then(|| Versions { quick: run.quick(&suspects), exact: run.exact() })
}

struct Run<'a> {
    nodes: &'a [Option<Node>],
    ieee: bool,
}

impl Run<'_> {
    fn live(&self) -> impl DoubleEndedIterator<Item = (Id, Node)> {
        self.nodes.iter().enumerate().filter_map(|(id, node)| Some((id, (*node)?)))
    }

    /// The width and the operands of a sum, product or FMA.
    fn arithmetic(&self, id: Id) -> Option<(Width, [Id; 3])> {
        let Some(Node::Apply(opcode, operands)) = self.nodes[id] else { return None };
        let width = Width::of(opcode)?;
        Some((width, operands.map(|operand| if width == Width::Single { self.unsigned(operand) } else { operand })))
    }

    /// Looks through `abs` and `neg`, which do not change whether a value is finite.
    fn unsigned(&self, id: Id) -> Id {
        let is = |id: Id, bits| self.nodes[id] == Some(Node::Constant(bits));
        match self.nodes[id] {
            Some(Node::Apply(Opcode::Xor, [value, mask, _])) if is(mask, SIGN) => self.unsigned(value),
            Some(Node::Apply(Opcode::And, [value, mask, _])) if is(mask, !SIGN) => self.unsigned(value),
            _ => id,
        }
    }

    fn finite_constant(&self, id: Id, width: Width) -> Option<f32> {
        let Some(Node::Constant(bits)) = self.nodes[id] else { return None };
        Some(f32::from_bits(bits)).filter(|value| width == Width::Single && value.is_finite())
    }

    /// Whether a node is an FMA that could meet zero times infinity plus a NaN.
    fn may_keep_addend(&self, id: Id) -> bool {
        let Some((width, [a, b, c])) = self.arithmetic(id) else { return false };
        let is_plain = |factor| self.finite_constant(factor, width).is_some_and(|value| value != 0.0);
        matches!(self.nodes[id], Some(Node::Apply(opcode, _)) if opcode.accumulates())
            && !(is_plain(a) || is_plain(b) || self.finite_constant(c, width).is_some())
    }

    /// The factors of such FMAs and, with IEEE mode off, each value through which a signaling NaN could come in.
    fn suspect_sources(&self) -> Suspects {
        let mut suspects = Suspects::new();
        for (id, _) in self.live() {
            let Some((width, operands)) = self.arithmetic(id) else { continue };
            let factors = if self.may_keep_addend(id) { &operands[..2] } else { &[] };
            let is_computed = |operand| self.arithmetic(operand).is_some_and(|(own, _)| own == width);
            let entries = operands.iter().filter(|&&operand| !self.ieee && !is_computed(operand));
            let unknown = factors.iter().chain(entries).filter(|&&id| self.finite_constant(id, width).is_none());
            suspects.extend(unknown.map(|&id| (id, width)));
        }
        suspects
    }

    /// Only a NaN can be wrong, and arithmetic passes it on. So of each chain of operations the last result will do.
    fn suspect_results(&self) -> Suspects {
        let (mut suspects, mut covered) = (Suspects::new(), Suspects::new());
        for (id, _) in self.live().rev() {
            let Some((width, operands)) = self.arithmetic(id) else { continue };
            if !covered.contains(&(id, width)) {
                if self.ieee && !self.may_keep_addend(id) {
                    continue;
                }
                suspects.insert((id, width));
            }
            covered.extend(operands.map(|operand| (operand, width)));
        }
        suspects
    }

    /// The same nodes in a new order: those that the check needs, the check, and the rest.
    fn quick(&self, suspects: &Suspects) -> Vec<Option<Node>> {
        let mut is_early = vec![false; self.nodes.len()];
        suspects.iter().for_each(|&(id, _)| is_early[id] = true);
        for (id, node) in self.live().rev() {
            if is_early[id] {
                node.operands().iter().for_each(|&operand| is_early[operand] = true);
            }
        }
        for (id, node) in self.live() {
            // A row that the run never reads can be written at once, since the exact version would write it again.
            if let Node::Store(row @ Place::Row(_), value) = node {
                is_early[id] = is_early[value] && !self.nodes.contains(&Some(Node::Load(row)));
            }
        }

        let graph = Graph::default();
        let mut copies = vec![None; self.nodes.len()];
        let mut checks = [Width::Single, Width::Double].map(|width| Check { width, waiting: None, sum: None });
        for (id, node) in self.live().filter(|&(id, _)| is_early[id]) {
            copies[id] = graph.copy(node, &copies);
            for check in checks.iter_mut().filter(|check| suspects.contains(&(id, check.width))) {
                check.add(copies[id]);
            }
        }
        let failed = checks.into_iter().filter_map(Check::failed).reduce(|one, other| one | other);
        failed.into_iter().for_each(|lanes| graph.store(Place::Exit, lanes));
        for (id, node) in self.live().filter(|&(id, _)| !is_early[id]) {
            copies[id] = graph.copy(node, &copies);
        }
        graph.live_nodes()
    }

    /// The same nodes, with each NaN that the host could get wrong picked by the GPU's rule.
    fn exact(&self) -> Vec<Option<Node>> {
        let graph = Graph::default();
        let mut copies = vec![None; self.nodes.len()];
        for (id, node) in self.live() {
            copies[id] = graph.copy(node, &copies);
            let Node::Apply(opcode, operands) = node else { continue };
            let (Some(width), [Some(a), Some(b), Some(c)]) = (Width::of(opcode), operands.map(|id| copies[id])) else {
                continue;
            };
            // Each of these wins over the ones before it, if it is a NaN.
            let is_fma = opcode.accumulates();
            let addend = (!self.ieee && is_fma).then_some(c);
            let product = (!self.ieee && is_fma || self.may_keep_addend(id)).then(|| width.product(a, b));
            let factors = [b, a].into_iter().filter(|_| !self.ieee);
            for nan in addend.into_iter().chain(product).chain(factors) {
                copies[id] = copies[id].map(|result| result.apply3(Opcode::Select, nan, width.is_nan(nan)));
            }
        }
        graph.live_nodes()
    }
}

/// Tests values for being finite, two with each host instruction: a sum of their products is finite only if all are.
/// Huge values can fail too, which only costs time.
struct Check<'g> {
    width: Width,
    waiting: Option<Value<'g>>,
    sum: Option<Value<'g>>,
}

impl<'g> Check<'g> {
    /// A normal number in both widths. Starting from it keeps the sum out of the denormals, which are slow on the host.
    const START: u32 = 0x3f80_0000;

    fn add(&mut self, value: Option<Value<'g>>) {
        match (self.waiting.take(), value) {
            (Some(a), Some(b)) => self.sum = Some(self.width.fma(a, b, self.sum.unwrap_or(a.splat(Self::START)))),
            (one, other) => self.waiting = one.or(other),
        }
    }

    /// All ones in the lanes where a value was not finite.
    fn failed(mut self) -> Option<Value<'g>> {
        if self.sum.is_some() {
            self.add(self.waiting);
        }
        let total = self.sum.or(self.waiting)?;
        Some(self.width.is_nan(self.width.product(total, total.splat(0))))
    }
}
