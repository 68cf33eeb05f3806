//! The facts about an operation that are the same in every instruction set.

use crate::facts::{Comparison, MatrixShape, NumberType, Property, ScalarLogic, ScaledConversion};
use crate::op::Op;
use crate::tables::{SEMANTICS, SEMANTICS_OF_OP, Semantics};

impl Op {
    #[inline]
    fn semantics(self) -> &'static Semantics {
        &SEMANTICS[usize::from(SEMANTICS_OF_OP[self as usize])]
    }

    /// Whether the operation has a property.
    #[inline]
    pub fn is(self, property: Property) -> bool {
        self.semantics().properties & property.bit() != 0
    }

    /// The type of each element of an ALU operation's result. A comparison has none.
    pub fn result_type(self) -> Option<NumberType> {
        self.semantics().result
    }

    /// The type of the elements that an ALU operation computes on. Some sources, such as shift counts, exponents and
    /// addends, can have another. [`Inst::operand_type`](crate::Inst::operand_type) says how each is read.
    pub fn source_type(self) -> Option<NumberType> {
        self.semantics().source
    }

    /// What a scalar or vector comparison tests.
    pub fn comparison(self) -> Option<Comparison> {
        self.semantics().comparison
    }

    /// What a scalar operation on bits computes, such as `s_and_b32` or `s_or_saveexec_b64`.
    pub fn scalar_logic(self) -> Option<ScalarLogic> {
        self.semantics().logic
    }

    /// What a conversion with an `f32` scale converts.
    pub fn scaled_conversion(self) -> Option<ScaledConversion> {
        self.semantics().scaled_conversion
    }

    /// What a matrix operation multiplies.
    pub fn matrix_shape(self) -> Option<MatrixShape> {
        self.semantics().matrix
    }

    /// The operation that a packed one applies to each half: `v_add_f16` for `v_pk_add_f16`.
    pub fn each_half(self) -> Option<Op> {
        self.semantics().each_half
    }

    /// The vector operation that computes in each lane what a scalar float operation does: `v_add_f32` for `s_add_f32`.
    pub fn vector_equivalent(self) -> Option<Op> {
        self.semantics().as_vector
    }
}
