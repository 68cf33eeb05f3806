//! Where the interpreter keeps the values of nodes.

use crate::ir::{Code, Id, Op, Type, Vector};

/// Code that is ready to be interpreted.
pub(crate) struct Prepared {
    pub(crate) code: Code,
    /// The vector of each node that is varying, or that a varying node uses. Nodes whose lives do not overlap share one,
    /// so that a long block stays in the host's cache.
    vectors: Vec<u16>,
    vector_count: usize,
}

/// In place of the number of a vector.
const NO_VECTOR: u16 = u16::MAX;

impl Prepared {
    pub(crate) fn new(code: Code) -> Self {
        let (mut vectors, mut free, mut vector_count) = (vec![NO_VECTOR; code.nodes.len()], Vec::new(), 0);
        // Going backwards, a value's life starts at its last use.
        for (id, node) in code.iter().rev() {
            let has_value = !node.is_uniform && node.ty != Type::Nothing;
            let takes_vectors = !node.is_uniform && !matches!(node.op, Op::Dword(_)) || node.op == Op::Ballot;
            // An access reads its condition as it is.
            let is_plain_condition =
                |it: Id| node.op.access().is_some() && code[it].is_uniform && code[it].ty == Type::Bool;
            let operands = node.operands.iter().copied().filter(|&it| takes_vectors && !is_plain_condition(it));
            for needed in has_value.then_some(id).into_iter().chain(operands) {
                if vectors[needed.index()] == NO_VECTOR {
                    vectors[needed.index()] = free.pop().unwrap_or_else(|| {
                        vector_count += 1;
                        vector_count - 1
                    });
                }
            }
            free.extend(Some(vectors[id.index()]).filter(|&vector| vector != NO_VECTOR));
        }
        Self { code, vectors, vector_count: vector_count.into() }
    }
}

/// The room for values, which is kept from one run to the next.
#[derive(Default)]
pub(super) struct Room {
    uniforms: Vec<u64>,
    vectors: Vec<Vector>,
}

impl Room {
    #[inline(always)]
    pub(super) fn values_of<'a>(&'a mut self, prepared: &'a Prepared) -> Values<'a> {
        if self.uniforms.len() < prepared.code.nodes.len() || self.vectors.len() < prepared.vector_count {
            self.uniforms.resize(self.uniforms.len().max(prepared.code.nodes.len()), 0);
            self.vectors.resize(self.vectors.len().max(prepared.vector_count), Vector::ZERO);
        }
        Values { prepared, uniforms: &mut self.uniforms, vectors: &mut self.vectors }
    }
}

/// The values of one run.
pub(crate) struct Values<'a> {
    prepared: &'a Prepared,
    uniforms: &'a mut [u64],
    vectors: &'a mut [Vector],
}

impl Values<'_> {
    pub(super) fn lanes(&self) -> usize {
        self.prepared.code.lanes
    }

    #[inline(always)]
    pub(crate) fn type_of(&self, id: Id) -> Type {
        self.prepared.code[id].ty
    }

    #[inline(always)]
    pub(crate) fn is_uniform(&self, id: Id) -> bool {
        self.prepared.code[id].is_uniform
    }

    #[inline(always)]
    pub(super) fn uniform(&self, id: Id) -> u64 {
        self.uniforms[id.index()]
    }

    /// The values of uniform operands, with zeros for missing ones.
    #[inline(always)]
    pub(super) fn uniforms<const N: usize>(&self, operands: &[Id]) -> [u64; N] {
        let mut values = [0; N];
        for (value, &operand) in values.iter_mut().zip(operands) {
            *value = self.uniform(operand);
        }
        values
    }

    #[inline(always)]
    pub(super) fn set_uniform(&mut self, id: Id, ty: Type, value: u64) {
        self.uniforms[id.index()] = value;
        if let Some(vector) = self.vectors.get_mut(usize::from(self.prepared.vectors[id.index()])) {
            vector.low = [value as u32; 64];
            if ty == Type::B64 {
                vector.high = [(value >> 32) as u32; 64];
            }
        }
    }

    /// An operand of a varying node.
    #[inline(always)]
    pub(super) fn vector(&self, id: Id) -> &Vector {
        &self.vectors[usize::from(self.prepared.vectors[id.index()])]
    }

    #[inline(always)]
    pub(super) fn vector_mut(&mut self, id: Id) -> &mut Vector {
        &mut self.vectors[usize::from(self.prepared.vectors[id.index()])]
    }

    /// The vector of a varying node, and those of its first operands. The last operand stands in for missing ones.
    #[inline(always)]
    pub(super) fn split<const N: usize>(&mut self, id: Id, operands: &[Id]) -> (&mut Vector, [&Vector; N]) {
        let own = usize::from(self.prepared.vectors[id.index()]);
        let (before, rest) = self.vectors.split_at_mut(own);
        let (result, after) = rest.split_first_mut().expect("a varying node has a vector");
        let (before, after) = (&*before, &*after);
        // `array::from_fn` is not inlined into a function as large as the interpreter.
        let mut vectors = [&Vector::ZERO; N];
        for (at, vector) in vectors.iter_mut().enumerate() {
            *vector = match usize::from(self.prepared.vectors[operands[at.min(operands.len() - 1)].index()]) {
                number if number < own => &before[number],
                number => &after[number - own - 1],
            };
        }
        (result, vectors)
    }

    /// Any value, in one lane.
    #[inline(always)]
    pub(crate) fn in_lane(&self, id: Id, lane: usize) -> u64 {
        let node = &self.prepared.code[id];
        if node.is_uniform { self.uniform(id) } else { self.vector(id).wide(lane % 64) & node.ty.ones() }
    }

    /// The lanes in which a condition holds.
    #[inline(always)]
    pub(super) fn mask(&self, condition: Id) -> u64 {
        if self.prepared.code[condition].is_uniform {
            return self.uniform(condition).wrapping_neg();
        }
        let (values, mut halves) = (self.vector(condition), [0u32; 2]);
        for (half, values) in halves.iter_mut().zip(values.low.as_chunks::<32>().0) {
            for (lane, &holds) in values.iter().enumerate() {
                *half |= (holds & 1) << lane;
            }
        }
        bytemuck::must_cast(halves)
    }
}
