//! The three ways to say what a vector operation does.

use wavetap_isa::Chip;

use super::function::LaneFunction;
use super::kernel::Kernel;
use super::{Operation, Part};
use crate::code::{Done, HostVectors, Step};
use crate::wave::{Mode, Wave};

/// What is known about an instruction when it is cached. Bit `n` of a modifier is for source `n`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Env {
    pub(crate) chip: Chip,
    /// On gfx12, IEEE and DX10_CLAMP read as set.
    pub(crate) mode: Mode,
    pub(crate) clamp: bool,
    /// Bit 3 is for the destination.
    pub(crate) op_sel: u8,
    pub(crate) op_sel_hi: u8,
    pub(crate) neg: u8,
    pub(crate) neg_hi: u8,
    pub(crate) abs: u8,
    pub(crate) byte_sel: u8,
    pub(crate) bitop3: u8,
    /// The instruction is one half of a VOPD.
    pub(crate) dual: bool,
}

/// What happens to denormal operands and results of types `F16`, `f32` and `f64`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Denormals {
    #[default]
    ByMode,
    Keep,
    Flush,
}

pub(super) enum Form {
    Lanes(Kernel),
    Packed(Kernel),
    Whole(Box<dyn FnOnce(Operation, Option<HostVectors>) -> Step>),
}

/// How an operation departs from the usual handling of operands. The methods of [`Meaning`] explain each field.
#[derive(Clone, Copy, Default)]
pub(super) struct Handling {
    pub(super) denormals: Denormals,
    pub(super) raw: bool,
    pub(super) rounds_to_nearest: bool,
    pub(super) scales_in_any_denormal_mode: bool,
    pub(super) ignores_clamp: bool,
    pub(super) repeats_constants: bool,
    pub(super) half: Option<Part>,
}

/// What a vector operation does.
pub(crate) struct Meaning {
    pub(super) form: Form,
    pub(super) handling: Handling,
}

impl Meaning {
    #[inline(never)]
    fn new(form: Form) -> Self {
        Self { form, handling: Handling::default() }
    }

    /// The operation never flushes denormals, whatever MODE says.
    pub(crate) fn keep_denormals(mut self) -> Self {
        self.handling.denormals = Denormals::Keep;
        self
    }

    /// The operation always flushes denormals, whatever MODE says.
    pub(crate) fn flush_denormals(mut self) -> Self {
        self.handling.denormals = Denormals::Flush;
        self.scale_in_any_denormal_mode()
    }

    /// `omod` works even where MODE keeps denormal results.
    pub(crate) fn scale_in_any_denormal_mode(mut self) -> Self {
        self.handling.scales_in_any_denormal_mode = true;
        self
    }

    /// The operation and its `omod` round to nearest, whatever MODE says.
    pub(crate) fn round_to_nearest(mut self) -> Self {
        self.handling.rounds_to_nearest = true;
        self
    }

    /// The `clamp` bit has no effect on the float result.
    pub(crate) fn ignore_clamp(mut self) -> Self {
        self.handling.ignores_clamp = true;
        self
    }

    /// An inline constant fills both halves of each source that holds 16-bit floats.
    pub(crate) fn repeat_constants(mut self) -> Self {
        self.handling.repeats_constants = true;
        self
    }

    /// The 16-bit result always goes to this half of the destination, and the other half is kept.
    pub(crate) fn write_to(mut self, half: Part) -> Self {
        self.handling.half = Some(half);
        self
    }

    /// The operation uses the host's arithmetic, and `exact`, which takes the same arguments, follows the GPU's rules.
    /// It is called only for the lanes in which the two can differ.
    pub(crate) fn corrected_by(mut self, exact: Self) -> Self {
        if let (Form::Lanes(kernel), Form::Lanes(exact)) = (&mut self.form, exact.form) {
            kernel.correction = Some(exact.one);
        }
        self
    }

    /// Where `test` holds in every active lane, `quick` gives the same results. Both take the operation's arguments.
    pub(crate) fn shortcut<T: LaneFunction<A>, Q: LaneFunction<A>, A>(mut self, test: T, quick: Q) -> Self {
        if let Form::Lanes(kernel) = &mut self.form {
            kernel.shortcut = Some([Kernel::routine(test), Kernel::routine(quick)]);
        }
        self
    }

    /// `op_sel`, `abs` and `neg` are not applied to the sources: the function reads them from [`Env`].
    pub(crate) fn raw(mut self) -> Self {
        self.handling.raw = true;
        self
    }
}

/// An operation in which each lane works alone. See [`super::function`] for the types that `function` can have.
///
/// The constant of `fmaak` and `fmamk` is the third source. `op_sel` picks halves for 16-bit types only. The
/// function also runs on whatever inactive lanes hold, so it must not panic.
pub(crate) fn lanes<F: LaneFunction<A>, A>(function: F) -> Meaning {
    Meaning::new(Form::Lanes(Kernel::new(function)))
}

/// Applies [`lanes`] to both halves of a register if its types have 16 bits, or to a pair if they have 32.
pub(crate) fn packed(meaning: Meaning) -> Meaning {
    match meaning.form {
        Form::Lanes(kernel) => Meaning { form: Form::Packed(kernel), ..meaning },
        _ => meaning,
    }
}

/// An operation across lanes or on many registers. Only DPP and SDWA's source selection are applied for it.
///
/// It may capture values. Mark the closure as `#[inline(always)]` for it to use the host's vector instructions.
pub(crate) fn whole(function: impl Fn(&mut Wave, &Operation) -> Done + Send + Sync + 'static) -> Meaning {
    Meaning::new(Form::Whole(Box::new(|operation, vectors| {
        Step::vector(
            vectors,
            #[inline(always)]
            move |wave, _| function(wave, &operation),
        )
    })))
}
