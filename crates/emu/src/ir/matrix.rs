//! A matrix multiply-add, D = A × B + C, on whole registers. It ignores EXEC.
//!
//! An *item* is one element of a lane, and the items of an operand are packed from the lowest bit of its first register
//! on. A *position* is `lanes * item + lane`.

use crate::numeric::Format;
use crate::state::Row;

/// The type of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    Float(Format),
    Integer { bits: u32, signed: bool },
}

impl Element {
    #[inline(always)]
    pub(crate) fn bits(self) -> usize {
        match self {
            Self::Float(format) => format.bits() as usize,
            Self::Integer { bits, .. } => bits as usize,
        }
    }
}

/// A, B or C.
#[derive(Clone, Copy)]
pub(crate) struct MatrixOperand {
    pub(crate) element: Element,
    pub(crate) items: usize,
    /// Its first register, or the value of every element.
    pub(crate) source: Result<Row, f64>,
    /// Item `n` is element `first + step * n` of the registers.
    pub(crate) first: usize,
    pub(crate) step: usize,
    pub(crate) flushes_denormals: bool,
    /// Only ten bits of an `f32`'s mantissa count.
    pub(crate) is_xf32: bool,
    pub(crate) takes_magnitude: bool,
    /// Whether the even items and the odd items are negated.
    pub(crate) negates: [bool; 2],
    /// The lane that each lane takes its items from, if that is another one.
    pub(crate) broadcast: Option<[u8; 64]>,
}

impl MatrixOperand {
    /// Whether any modifier applies to its elements.
    #[inline(always)]
    pub(crate) fn is_modified(&self) -> bool {
        self.is_xf32 || self.takes_magnitude || self.negates != [false; 2] || self.broadcast.is_some()
    }

    fn rows(&self, first: Row) -> impl Iterator<Item = Row> + use<> {
        (0..(self.items * self.step * self.element.bits()).div_ceil(32)).map(move |dword| first.plus(dword))
    }
}

/// Where one row of the result and its factors are. A row of B, C or D lies in neighbouring lanes.
#[derive(Clone, Copy)]
pub(crate) struct MatrixRow {
    /// The position of its first column in C and D.
    pub(crate) sum: u16,
    /// What is added to the starts of A and of B.
    pub(crate) a: u16,
    pub(crate) b: u16,
}

/// Each element of D starts as that of C, and takes one fused multiply-add for each k, in order.
pub(crate) struct Matrix {
    /// The rows and columns of each block.
    pub(crate) side: usize,
    pub(crate) operands: [MatrixOperand; 3],
    /// The first register of D, which is laid out as C.
    pub(crate) destination: Row,
    /// The rows of all blocks. Each four in a row read the same lanes of B.
    pub(crate) rows: Vec<MatrixRow>,
    /// For each k that it holds, the position at which A starts. The same for B.
    pub(crate) a_starts: Vec<u16>,
    pub(crate) b_starts: Vec<u16>,
    /// Float sums are kept in `f64` and rounded at the end. Otherwise they are kept in `f32`.
    pub(crate) sums_in_double: bool,
    /// A holds two of every four values along k. For each of a lane's items, two bits of the node's third operand say
    /// which.
    pub(crate) is_sparse: bool,
    /// The node's first two operands hold block scales of 8 bits. Each lane's scale covers 32 values of k in
    /// one row of A or one column of B.
    pub(crate) is_scaled: bool,
    /// The bit at which the scales or indices start in each operand of the node.
    pub(crate) first_bits: [u32; 3],
    /// An overflow gives the largest finite value.
    pub(crate) saturates: bool,
}

impl Matrix {
    pub(super) fn rows_read(&self) -> impl Iterator<Item = Row> {
        let sources = self.operands.iter().filter_map(|operand| Some(operand.rows(operand.source.ok()?))).flatten();
        // A result that fills only half of each register keeps the other half.
        sources.chain(self.rows_written().filter(|_| self.operands[2].step > 1))
    }

    pub(super) fn rows_written(&self) -> impl Iterator<Item = Row> {
        self.operands[2].rows(self.destination)
    }
}
