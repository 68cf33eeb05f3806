//! The second tier: in a block that runs often, each run of plain scalar or vector arithmetic becomes host code.
//!
//! A step reads its sources from the wave and writes its result there, so a chain of steps waits for memory at each
//! link. Host code takes a whole run through host registers, and stores only final values. Runs with no step between
//! them share one routine. Whatever has no formula stays a step, so this tier can be left out: it is, in strict mode
//! and off x86-64.

mod arithmetic;
mod graph;
mod program;
mod registers;
mod scalar;
mod vector;
mod x86;

use std::sync::Arc;

use wavetap_isa::{Class, Op};

use self::graph::Graph;
use self::program::Program;
use crate::code::{HostVectors, Lowering, Step};
use crate::scalar::is_hint;
use crate::vector::env_of;
use crate::wave::Mode;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Scalar,
    Vector,
}

/// A run, in its place among the steps.
struct Piece {
    step: usize,
    kind: Kind,
    graph: Graph,
}

/// Makes the host code of one block.
#[derive(Default)]
pub(crate) struct Compiler {
    /// The vector run that can still grow.
    run: vector::Run,
    pieces: Vec<Piece>,
}

impl Compiler {
    /// Nothing if the host cannot run what it would make.
    pub(crate) fn new(vectors: Option<HostVectors>) -> Option<Self> {
        (vectors.is_some() && cfg!(all(target_arch = "x86_64", unix))).then(Self::default)
    }

    /// Call for each instruction. If it is not taken, the caller lowers it to steps.
    pub(crate) fn take(&mut self, code: &mut Lowering) -> bool {
        let inst = code.inst;
        match inst.class() {
            Class::VectorAlu => {
                // What does not fit into this run can still start the next.
                for _ in 0..2 {
                    if self.run.take(code) {
                        return true;
                    }
                    self.end_run(code);
                }
            }
            Class::ScalarAlu if !inst.indexes_registers() && inst.op() != Op::SGetregB32 => {
                if self.run.precedes(&inst) {
                    self.place_run(code);
                }
                let operands = scalar::Operands::of(code);
                return operands.and_then(|operands| self.add_scalar(code, |graph| operands.add_to(graph))).is_some();
            }
            _ if is_hint(&inst) => {}
            _ => self.end_run(code),
        }
        false
    }

    /// Call after a write to EXEC, with the number of instructions that follow up to and including the next.
    pub(crate) fn count_lanes(&mut self, code: &mut Lowering, instructions: usize) {
        self.end_run(code);
        let size = code.size();
        self.add_scalar(code, |graph| {
            scalar::count_lanes(graph, size, instructions);
            Some(())
        });
    }

    /// The last piece, unless a step comes after it.
    fn last(&self, code: &Lowering) -> Option<&Piece> {
        self.pieces.last().filter(|piece| piece.step + 1 == code.step_count())
    }

    /// Its step does nothing, until the code has an address.
    fn append(&mut self, code: &mut Lowering, kind: Kind, graph: Graph) {
        if self.last(code).is_none() {
            code.push(Step::new(|_, _| Ok(())));
        }
        self.pieces.push(Piece { step: code.step_count() - 1, kind, graph });
    }

    fn add_scalar(&mut self, code: &mut Lowering, add: impl FnOnce(&Graph) -> Option<()>) -> Option<()> {
        if let Some(piece) = self.last(code).filter(|piece| piece.kind == Kind::Scalar) {
            return add(&piece.graph);
        }
        let graph = Graph::default();
        add(&graph).map(|()| self.append(code, Kind::Scalar, graph))
    }

    fn place_run(&mut self, code: &mut Lowering) -> usize {
        let piece = self.run.piece.unwrap_or_else(|| {
            self.append(code, Kind::Vector, Graph::default());
            self.pieces.len() - 1
        });
        *self.run.piece.insert(piece)
    }

    fn end_run(&mut self, code: &mut Lowering) {
        if self.run.graph.has_stores() {
            let piece = self.place_run(code);
            self.pieces[piece].graph = std::mem::take(&mut self.run.graph);
        }
        self.run = vector::Run::default();
    }

    /// Puts the host code among the block's steps. If that fails, the steps are incomplete and must not be run.
    pub(crate) fn finish(mut self, code: &mut Lowering) -> Option<()> {
        self.end_run(code);
        if self.pieces.is_empty() {
            return Some(());
        }
        let ieee = env_of(code).mode.has(Mode::IEEE);
        let (mut program, mut routines) = (Program::new(), Vec::new());
        for pieces in self.pieces.chunk_by(|a, b| a.step == b.step) {
            routines.push((pieces[0].step, program.code.align()));
            for Piece { kind, graph, .. } in pieces {
                match kind {
                    Kind::Scalar => scalar::emit(&mut program, &graph.live_nodes(), code.size())?,
                    Kind::Vector => vector::emit(&mut program, &graph.live_nodes(), code.size(), ieee)?,
                }
            }
            program.code.ret();
        }
        let loaded = Arc::new(program.load(code.pc)?);
        for (step, position) in routines {
            let (routine, loaded) = (loaded.routine(position), loaded.clone());
            let call = Step::new(move |wave, _| {
                loaded.call(routine, wave);
                Ok(())
            });
            code.replace(step, call);
        }
        Some(())
    }
}
