//! Runs a lane function on whole registers.

use std::marker::PhantomData;

use super::Env;
use super::function::{Argument, Fetch, LaneFunction, MAX_ARGUMENTS, Origin, Output, Type};
use crate::code::{Done, HostVectors, Routine, Step, Vectorised};
use crate::device::Context;
use crate::wave::{Half, Row, Slot, Source, Vectors, Wave, lanes_of};

/// A lane function that takes the arguments of one lane, and gives its value and its bit of a mask.
pub(super) type OneLane = fn(&[u64; MAX_ARGUMENTS], &Env) -> (u64, bool);

/// Where a lane function finds its arguments and leaves its results.
#[derive(Clone, Copy)]
pub(crate) struct Operands {
    /// The low and the high dword of each argument.
    pub(crate) sources: [[Source; 2]; MAX_ARGUMENTS],
    pub(crate) destination: [Row; 2],
    /// The lanes to write.
    pub(crate) active: Slot,
    pub(crate) mask_in: Slot,
    pub(crate) mask_out: Slot,
    pub(crate) env: Env,
    /// See [`Kernel::correction`].
    pub(super) correction: Option<OneLane>,
}

/// One lane's way to its arguments.
struct LaneOperands<'a> {
    operands: &'a Operands,
    vectors: &'a Vectors,
    mask: u32,
    half: usize,
    lane: usize,
}

impl LaneOperands<'_> {
    #[inline(always)]
    fn raw(&self, origin: Origin, position: usize) -> u64 {
        let [low, high] = self.operands.sources[position];
        match origin {
            Origin::Source(ty) | Origin::Destination(ty) => {
                let high = if ty.bits() == 64 { self.vectors.half(high, self.half)[self.lane] } else { 0 };
                u64::from(self.vectors.half(low, self.half)[self.lane]) | u64::from(high) << 32
            }
            Origin::Mask => (self.mask & 1 << self.lane).into(),
            Origin::Lane => (self.half * 32 + self.lane) as u64,
            Origin::Env => 0,
        }
    }

    #[inline(always)]
    fn arguments(&self, origins: &[Origin]) -> [u64; MAX_ARGUMENTS] {
        std::array::from_fn(|at| origins.get(at).map_or(0, |&origin| self.raw(origin, at)))
    }

    /// Replaces the results of some lanes of this half with those of `correction`.
    #[cold]
    #[inline(never)]
    fn correct(mut self, correction: OneLane, origins: &[Origin], lanes: u32, low: &mut Half, high: &mut Half) {
        for lane in lanes_of(lanes.into()) {
            self.lane = lane;
            let (value, _) = correction(&self.arguments(origins), &self.operands.env);
            (low[lane], high[lane]) = (value as u32, (value >> 32) as u32);
        }
    }
}

impl Fetch for LaneOperands<'_> {
    #[inline(always)]
    fn fetch<A: Argument>(&self, position: usize) -> A {
        A::new(self.raw(A::ORIGIN, position), &self.operands.env)
    }
}

/// Computes all 32 lanes of a half, active or not, so that the loop becomes host vector instructions.
struct AllLanes<F, A>(PhantomData<(F, A)>);

impl<F: LaneFunction<A>, A> Routine<Operands> for AllLanes<F, A> {
    #[inline(always)]
    fn run(operands: &Operands, wave: &mut Wave, _: &mut Context) -> Done {
        let mut half = 0;
        loop {
            let active = wave.scalars[operands.active.plus(half)];
            let mut flags = 0;
            if active != 0 {
                let (mut low, mut high): (Half, Half) = ([0; 32], [0; 32]);
                let mask = wave.scalars[operands.mask_in.plus(half)];
                let mut lane = 0;
                while lane < 32 {
                    let (value, flag) = F::call(&LaneOperands { operands, vectors: &wave.vectors, mask, half, lane });
                    (low[lane], high[lane]) = (value as u32, (value >> 32) as u32);
                    flags |= if flag { 1 << lane } else { 0 };
                    lane += 1;
                }
                if let Some(ty) = F::Output::VALUE {
                    if let (Some(_), Some(correction)) = (ty.precision(), operands.correction) {
                        let doubtful = doubtful_lanes(ty, &low, &high) & active;
                        if doubtful != 0 {
                            let from = LaneOperands { operands, vectors: &wave.vectors, mask, half, lane: 0 };
                            from.correct(correction, F::ORIGINS, doubtful, &mut low, &mut high);
                        }
                    }
                    wave.vectors.write(operands.destination[0], half, active, &low);
                    if ty.bits() == 64 {
                        wave.vectors.write(operands.destination[1], half, active, &high);
                    }
                }
            }
            if F::Output::FLAG {
                wave.scalars[operands.mask_out.plus(half)] = flags & active;
            }
            half += 1;
            if half >= wave.halves {
                return Ok(());
            }
        }
    }
}

/// The lanes whose results a GPU may give differently.
#[inline(always)]
fn doubtful_lanes(ty: Type, low: &Half, high: &Half) -> u32 {
    let (mut lanes, mut lane) = (0, 0);
    while lane < 32 {
        lanes |= if ty.may_differ_on_gpu(u64::from(low[lane]) | u64::from(high[lane]) << 32) { 1 << lane } else { 0 };
        lane += 1;
    }
    lanes
}

/// A lane function, compiled.
pub(crate) struct Kernel {
    pub(crate) origins: &'static [Origin],
    pub(crate) value: Option<Type>,
    /// Whether it gives a bit of a lane mask.
    pub(crate) flag: bool,
    /// The function for one lane.
    pub(crate) one: OneLane,
    /// If the function is the host's arithmetic: a slower one, for the rare results that a GPU may give differently.
    pub(super) correction: Option<OneLane>,
    all: Vectorised<Operands>,
    /// A test of a lane's arguments, and a quicker function for when every active lane passes it.
    pub(super) shortcut: Option<[Vectorised<Operands>; 2]>,
}

impl Kernel {
    pub(crate) fn new<F: LaneFunction<A>, A>(function: F) -> Self {
        Self {
            origins: F::ORIGINS,
            value: F::Output::VALUE,
            flag: F::Output::FLAG,
            one: |arguments, env| F::call(&(arguments, env)),
            all: Self::routine(function),
            shortcut: None,
            correction: None,
        }
    }

    pub(super) fn routine<F: LaneFunction<A>, A>(_: F) -> Vectorised<Operands> {
        Vectorised::of::<AllLanes<F, A>>()
    }

    pub(crate) fn step(&self, vectors: Option<HostVectors>, operands: Operands) -> Step {
        let operands = Operands { correction: self.correction, ..operands };
        let Some(vectors) = vectors else { return self.lane_by_lane(operands) };
        let general = self.all.bind(vectors, operands);
        let Some([test, quick]) = &self.shortcut else { return general };
        let (test, quick) =
            (test.bind(vectors, Operands { mask_out: Slot::PASSED, ..operands }), quick.bind(vectors, operands));
        Step::new(move |wave, context| {
            test.run(wave, context)?;
            if wave.mask(Slot::PASSED) == wave.mask(operands.active) { &quick } else { &general }.run(wave, context)
        })
    }

    /// One loop serves every function on a host without vector instructions, which halves the build.
    fn lane_by_lane(&self, operands: Operands) -> Step {
        let Self { origins, value, flag, one, .. } = *self;
        Step::new(move |wave, _| {
            let (operands, masks, mut flags) = (&operands, wave.mask(operands.mask_in), 0);
            for number in lanes_of(wave.mask(operands.active)) {
                let (half, lane) = (number / 32, number % 32);
                let mask = (masks >> (32 * half)) as u32;
                let from = LaneOperands { operands, vectors: &wave.vectors, mask, half, lane };
                let arguments = from.arguments(origins);
                let (mut result, bit) = one(&arguments, &operands.env);
                if let Some(correction) = operands.correction
                    && value.is_some_and(|ty| ty.may_differ_on_gpu(result))
                {
                    result = correction(&arguments, &operands.env).0;
                }
                for dword in 0..value.map_or(0, |ty| ty.bits().div_ceil(32)) as usize {
                    wave.row_mut(operands.destination[dword])[number] = (result >> (32 * dword)) as u32;
                }
                flags |= u64::from(bit) << number;
            }
            if flag {
                wave.set_mask(operands.mask_out, flags);
            }
            Ok(())
        })
    }
}
