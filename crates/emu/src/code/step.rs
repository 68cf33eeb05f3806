//! The unit of cached code: a host function with its operands.
//!
//! Each step is compiled twice on x86-64, for the baseline and for AVX2 with FMA, and the choice is made when the
//! step is built.

use std::any::Any;
use std::ptr;

use crate::device::Context;
use crate::fault::Raised;
use crate::wave::Wave;

/// How a step ends.
pub(crate) type Done = Result<(), Raised>;

/// Proof that the host has the vector instructions for which steps are compiled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostVectors(());

impl HostVectors {
    #[cfg(target_arch = "x86_64")]
    pub(crate) fn detect() -> Option<Self> {
        use std::arch::is_x86_feature_detected as has;
        let all = has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt");
        all.then_some(Self(()))
    }

    /// Other architectures have vectors in their baseline.
    #[cfg(not(target_arch = "x86_64"))]
    pub(crate) fn detect() -> Option<Self> {
        Some(Self(()))
    }
}

/// Code that runs on operands of type `D`. Mark `run` as `#[inline(always)]`, so that it gets the host's vectors.
pub(crate) trait Routine<D> {
    fn run(operands: &D, wave: &mut Wave, context: &mut Context) -> Done;
}

/// The routine of a closure, whose captures are its operands.
struct Call;

impl<F: Fn(&mut Wave, &mut Context) -> Done> Routine<F> for Call {
    #[inline(always)]
    fn run(closure: &F, wave: &mut Wave, context: &mut Context) -> Done {
        closure(wave, context)
    }
}

type Function = unsafe fn(*const (), &mut Wave, &mut Context) -> Done;

/// # Safety
///
/// `operands` must point to a `D`.
unsafe fn baseline<R: Routine<D>, D>(operands: *const (), wave: &mut Wave, context: &mut Context) -> Done {
    // SAFETY: the caller's promise.
    R::run(unsafe { &*operands.cast() }, wave, context)
}

/// # Safety
///
/// `operands` must point to a `D`, and [`HostVectors::detect`] must have succeeded.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt"))]
unsafe fn vectorised<R: Routine<D>, D>(operands: *const (), wave: &mut Wave, context: &mut Context) -> Done {
    // SAFETY: the caller's promise.
    R::run(unsafe { &*operands.cast() }, wave, context)
}

/// A routine for operands of type `D`, compiled for the host's vector instructions only.
pub(crate) struct Vectorised<D>(Function, std::marker::PhantomData<fn(D)>);

impl<D: Send + Sync + 'static> Vectorised<D> {
    pub(crate) fn of<R: Routine<D>>() -> Self {
        Self(vectorised::<R, D>, std::marker::PhantomData)
    }

    pub(crate) fn bind(&self, _: HostVectors, operands: D) -> Step {
        Step::with(self.0, operands)
    }
}

/// A part of an instruction, ready to run.
pub(crate) struct Step {
    function: Function,
    operands: Box<dyn Any + Send + Sync>,
}

impl Step {
    fn with<D: Send + Sync + 'static>(function: Function, operands: D) -> Self {
        Self { function, operands: Box::new(operands) }
    }

    /// A step that gains nothing from vector instructions.
    pub(crate) fn new<F: Fn(&mut Wave, &mut Context) -> Done + Send + Sync + 'static>(closure: F) -> Self {
        Self::with(baseline::<Call, F>, closure)
    }

    /// A step that uses the host's vectors, if there are any. Mark the closure as `#[inline(always)]`.
    pub(crate) fn vector<F>(vectors: Option<HostVectors>, closure: F) -> Self
    where
        F: Fn(&mut Wave, &mut Context) -> Done + Send + Sync + 'static,
    {
        Self::with(if vectors.is_some() { vectorised::<Call, F> } else { baseline::<Call, F> }, closure)
    }

    #[inline(always)]
    pub(crate) fn run(&self, wave: &mut Wave, context: &mut Context) -> Done {
        // SAFETY: every constructor pairs a function with operands of its type, and asks for `HostVectors` before it
        // takes a vectorised one.
        unsafe { (self.function)(ptr::from_ref(&*self.operands).cast(), wave, context) }
    }
}
