//! Statements about ROCr's headers, in a form that a C++ compiler can check.

/// A number that wavetap relies on, and the C++ expression that must come to it.
#[derive(Clone, Debug)]
pub struct Assumption {
    /// A constant expression over ROCr's headers.
    ///
    /// It may use `size_in_signature<F>(n)`, which the checker defines: for the function pointer type `F`, the size of
    /// the result if `n` is 0 and otherwise that of the `n`th parameter. It is 0 for `void` and past the last
    /// parameter.
    pub expression: String,
    /// What wavetap takes it to be.
    pub value: u64,
}

impl Assumption {
    pub(super) fn new(expression: impl Into<String>, value: usize) -> Self {
        Self { expression: expression.into(), value: value as u64 }
    }

    /// That the function pointer type `c_type` has a result and parameters of these sizes, and no more parameters.
    pub(super) fn signature(c_type: &str, sizes: &[usize]) -> Vec<Self> {
        let sizes = sizes.iter().chain([&0]).enumerate();
        sizes.map(|(n, &size)| Self::new(format!("size_in_signature<{c_type}>({n})"), size)).collect()
    }
}

/// The assumptions that each listed field of a Rust struct has the offset and the size of a C struct's field.
macro_rules! same_fields {
    ($rust:ty = $c:literal: $($field:ident = $c_field:literal),*) => {
        vec![$(
            Assumption::new(concat!("offsetof(", $c, ", ", $c_field, ")"), std::mem::offset_of!($rust, $field)),
            Assumption::new(
                concat!("sizeof(", $c, "::", $c_field, ")"),
                $crate::rocr::assumptions::size_of_field(|it: &$rust| &it.$field),
            ),
        )*]
    };
}
pub(super) use same_fields;

pub(super) fn size_of_field<S, F>(_select: fn(&S) -> &F) -> usize {
    size_of::<F>()
}
