//! Definedness in memory. The emulator follows it through registers, and says when an undefined value is used.

use std::ops::Range;

use wavetap_emu::{MemoryAccess, MemorySpace, PAGE_SIZE, Source, Treatment, Undefined, Wave, lanes_of};
use wavetap_findings::Kind;
use wavetap_isa::{AtomicOp, Direction};

use super::bounds::is_widened;
use crate::allocations::Span;
use crate::defect::{DefectKey, Origin, Place, Problem, Use, place_key};
use crate::definedness::LocalShadow;
use crate::dispatch::{DispatchChecker, Evidence};
use crate::footprint::Footprint;
use crate::lines::{LINE_SIZE, LineBytes, lines_of, range_of};
use crate::sites::Site;

/// The shadows of a workgroup's own memory.
#[derive(Default)]
pub(super) struct Definedness {
    lds: LocalShadow,
    /// For each wave.
    scratch: Vec<LocalShadow>,
    /// The page that was last found untouched by the host. Asking takes a system call.
    untouched_page: u64,
}

impl Definedness {
    pub(super) fn start(&mut self, waves: usize) {
        self.scratch.resize_with(waves, LocalShadow::default);
        self.scratch.iter_mut().chain([&mut self.lds]).for_each(LocalShadow::clear);
    }

    #[inline(always)]
    fn local(&mut self, wave: &Wave, space: MemorySpace) -> Option<&mut LocalShadow> {
        match space {
            MemorySpace::Global => None,
            MemorySpace::Lds => Some(&mut self.lds),
            MemorySpace::Scratch => Some(&mut self.scratch[wave.index() as usize]),
        }
    }

    /// Marks what an access writes as defined. False if it is a load of something undefined.
    #[inline(always)]
    pub(super) fn access(
        &mut self,
        dispatch: &DispatchChecker,
        wave: &Wave,
        access: &MemoryAccess,
        site: &Site,
        span: &mut Span,
        footprint: &Footprint,
    ) -> bool {
        let reads =
            dispatch.watch.undefined && access.direction != Direction::Store && site.atomic != Some(AtomicOp::Swap);
        let (writes, lines) = (access.direction != Direction::Load, &footprint.lines[..]);
        let undefined = match self.local(wave, access.space) {
            Some(shadow) => {
                let undefined = if reads {
                    first_undefined(lines, |line| site.relevant_undefined(access.space, shadow.undefined(line)))
                } else {
                    None
                };
                if writes {
                    lines.iter().for_each(|&line| shadow.define(line));
                }
                undefined
            }
            None if reads || writes => self.access_global(dispatch, site, span, lines, reads, writes),
            None => None,
        };
        if let Some(line) = undefined.filter(|_| writes) {
            report_atomic(dispatch, wave, access, line.address());
        }
        writes || undefined.is_none()
    }

    /// Returns the first undefined bytes that are read.
    #[inline(always)]
    fn access_global(
        &mut self,
        dispatch: &DispatchChecker,
        site: &Site,
        span: &mut Span,
        lines: &[LineBytes],
        reads: bool,
        writes: bool,
    ) -> Option<LineBytes> {
        dispatch.allocations.update_span(span, lines[0].address());
        // In the usual case, all lines lie wholly within one buffer, and nothing that is read is undefined.
        if let Some(allocation) = span.allocation.as_ref().filter(|it| it.holds_whole(lines))
            && !(reads && allocation.has_unwritten(lines))
        {
            if writes {
                lines.iter().for_each(|&line| allocation.define(line));
            }
            return None;
        }
        let mut undefined = None;
        for &line in lines {
            dispatch.allocations.update_span(span, line.address());
            let Some(allocation) = &span.allocation else { continue };
            if reads && allocation.undefined(line) != 0 {
                if allocation.has_unwritten(&[LineBytes { bytes: line.bytes & allocation.bytes_in(line.line), ..line }])
                {
                    self.ask_host(dispatch, line.address());
                }
                undefined = undefined.or(first_undefined(&[line], |line| {
                    site.relevant_undefined(MemorySpace::Global, allocation.undefined(line))
                }));
            }
            if writes {
                allocation.define(line);
            }
        }
        undefined
    }

    #[cold]
    fn ask_host(&mut self, dispatch: &DispatchChecker, address: u64) {
        if self.untouched_page == address / PAGE_SIZE {
            return;
        }
        if dispatch.allocations.define_if_host_has_touched(address) {
            dispatch.add_gap("pages of device memory that the host accessed through a pointer count as initialised");
        } else {
            self.untouched_page = address / PAGE_SIZE;
        }
    }

    /// The undefined bits of `bytes`, which are a part of what one lane loads. `span` is that of the lane's first byte.
    pub(super) fn undefined_at(
        &mut self,
        wave: &Wave,
        load: &MemoryAccess,
        site: &Site,
        span: &Span,
        lane: usize,
        bytes: Range<u64>,
    ) -> Option<Undefined> {
        let (whole, local) = (range_of(load, lane), self.local(wave, load.space).map(|it| &*it));
        let end = match load.space {
            MemorySpace::Global => span.allocation.as_ref()?.addresses.end,
            MemorySpace::Lds => load.lds.len() as u64,
            MemorySpace::Scratch => wave.scratch_size(),
        };
        // Such a load is reported for its bounds.
        if whole.start >= end || whole.end > end && !is_widened(Direction::Load, whole.start, load.size) {
            return None;
        }
        let mut undefined_bytes = 0;
        for line in lines_of(bytes.clone()) {
            let of_global = || span.allocation.as_ref().map_or(0, |it| it.undefined(line));
            let in_line = site.relevant_undefined(load.space, local.map_or_else(of_global, |it| it.undefined(line)));
            undefined_bytes |= in_line.rotate_right((bytes.start % LINE_SIZE) as u32);
        }
        let address = bytes.start + lanes_of(undefined_bytes).next()? as u64;
        let bits = lanes_of(undefined_bytes).map(|byte| 0xff << (8 * byte)).sum();
        let fresh = Undefined {
            bits,
            source: Source::Load { site: site.number, space: load.space, address },
            treatment: Treatment::Copied,
        };
        Some(local.and_then(|it| it.stored_at(address)).map_or(fresh, |stored| Undefined { bits, ..stored }))
    }

    /// One lane stores a value with undefined bits at an address, whose span is given.
    pub(super) fn store(
        &mut self,
        dispatch: &DispatchChecker,
        wave: &Wave,
        store: &MemoryAccess,
        span: &Span,
        (lane, address): (usize, u64),
        value: Undefined,
    ) {
        // A byte with any defined bit counts as defined, or setting one bit field would spoil its neighbours.
        let bytes = (0..4).filter(|byte| value.bits >> (8 * byte) & 0xff == 0xff).map(|byte| 1 << byte).sum::<u64>();
        let (dword, bytes) = (address & !3, bytes << (address % 4));
        let parts = [(dword, bytes & 0xf), (dword.wrapping_add(4), bytes >> 4)].into_iter().filter(|it| it.1 != 0);
        let parts =
            parts.map(|(dword, bytes)| LineBytes { line: dword / LINE_SIZE, bytes: bytes << (dword % LINE_SIZE) });
        match (self.local(wave, store.space), &span.allocation) {
            (Some(shadow), _) => parts.for_each(|part| shadow.undefine(part, value)),
            (None, _) if value.treatment != Treatment::Copied || matches!(value.source, Source::RacingLoad { .. }) => {
                report(dispatch, wave, store.pc, Some(lane as u32), Use::StoredResult, value)
            }
            // A compiler widens a load, but does not store what that adds.
            (None, _) if is_from_beyond_end(dispatch, value.source) => {
                report(dispatch, wave, store.pc, Some(lane as u32), Use::StoredCopy, value)
            }
            (None, Some(allocation)) => parts.for_each(|part| allocation.undefine(part)),
            (None, None) => {}
        }
    }
}

#[inline(always)]
fn first_undefined(lines: &[LineBytes], undefined: impl Fn(LineBytes) -> u64) -> Option<LineBytes> {
    lines.iter().map(|&line| LineBytes { bytes: undefined(line), ..line }).find(|line| line.bytes != 0)
}

#[cold]
fn report_atomic(dispatch: &DispatchChecker, wave: &Wave, access: &MemoryAccess, address: u64) {
    let target = dispatch.address(access.space, address, wave.size().lanes());
    let is_inside = match access.space {
        MemorySpace::Global => target.allocation.as_ref().is_some_and(|it| it.addresses.contains(&address)),
        MemorySpace::Lds => address < access.lds.len() as u64,
        MemorySpace::Scratch => address < wave.scratch_size(),
    };
    if is_inside {
        let lane =
            lanes_of(access.lanes).find(|&lane| range_of(access, lane).contains(&address)).map(|lane| lane as u32);
        let key = DefectKey { kind: Kind::Uninitialized, place: place_key(wave, access.pc), detail: u64::MAX };
        let problem = Problem::Uninitialized(Use::AtomicTarget, Origin::Memory(target, None));
        dispatch.report(key, || (problem, Place::of(wave, access.pc, lane)));
    }
}

fn is_from_beyond_end(dispatch: &DispatchChecker, source: Source) -> bool {
    match source {
        Source::Load { space: MemorySpace::Lds, address, .. } => address >= dispatch.lds_size.into(),
        Source::Load { space: MemorySpace::Global, address, .. } => {
            dispatch.allocations.at(address).is_some_and(|it| !it.addresses.contains(&address))
        }
        _ => false,
    }
}

pub(super) fn report(
    dispatch: &DispatchChecker,
    wave: &Wave,
    pc: u64,
    lane: Option<u32>,
    usage: Use,
    value: Undefined,
) {
    let kind = if is_from_beyond_end(dispatch, value.source) { Kind::OutOfBounds } else { Kind::Uninitialized };
    let detail = match value.source {
        Source::RacingLoad { site } => return dispatch.add_evidence(site, Evidence::HasUsedRacingValue),
        Source::Load { site, .. } => 1 + u64::from(site),
        Source::Register(_) => 0,
    };
    dispatch.report(DefectKey { kind, place: place_key(wave, pc), detail }, || {
        let origin = match value.source {
            Source::Load { site, space, address } => Origin::Memory(
                dispatch.address(space, address, wave.size().lanes()),
                Some(dispatch.place_of(site, None)),
            ),
            Source::Register(register) => Origin::Register(register),
            Source::RacingLoad { .. } => unreachable!("its use is reported as a race"),
        };
        (Problem::Uninitialized(usage, origin), Place::of(wave, pc, lane))
    });
}
