//! Tells strict mode which bytes of LDS an instruction uses, in a step of its own, so that loads and stores need not
//! know of it.

use wavetap_isa::Space;

use super::address::{Addressing, Locate};
use super::place::Place;
use super::transfer::{lds_destination, two_addresses};
use crate::code::{Lowered, Lowering, Step};
use crate::fault::FaultKind;
use crate::wave::{Mode, lanes_of};

/// Adds a step that shows the wave's checker the LDS which the current instruction is about to reach.
pub(crate) fn lower(code: &mut Lowering) -> Lowered {
    let Some(access) = code.inst.memory() else { return Ok(()) };
    let mut size = u32::from(access.bytes);
    let addressings = if access.to_lds {
        size = size.max(4);
        vec![Addressing::Lds(lds_destination(code)?)]
    } else if !matches!(access.space, Space::Lds | Space::Flat) {
        return Ok(());
    } else if access.addresses == 2 {
        let addressing = Addressing::of(code, access.space)?;
        two_addresses(code, addressing).to_vec()
    } else {
        vec![Addressing::of(code, access.space)?]
    };
    let running = if code.mode.has(Mode::VSKIP) { 0 } else { u64::MAX };
    code.push(Step::new(move |wave, context| {
        let Some(mut checker) = wave.checker.take() else { return Ok(()) };
        let used = lanes_of(wave.exec() & running).flat_map(|lane| addressings.iter().map(move |it| (lane, it)));
        let bytes = used.filter_map(|(lane, addressing)| match addressing.place(wave, lane, 0, size) {
            Place::Lds(start) => Some((lane, start..start.saturating_add(size))),
            _ => None,
        });
        let checked = checker.use_lds(wave, context.lds_loads, access, bytes);
        wave.checker = Some(checker);
        checked.map_err(|(lane, violation)| FaultKind::Strict(violation).in_lane(lane))
    }));
    Ok(())
}
