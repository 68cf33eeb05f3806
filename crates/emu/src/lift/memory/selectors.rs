//! How a buffer resource reorders the components of a formatted access, or puts constants in their place.
//!
//! The manuals define this for loads. The rest follows results that were captured on gfx1100 and gfx1201.

use wavetap_isa::Generation;

use crate::state::Resource;

/// Where one component of a result comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Selector {
    Zero,
    One,
    Component(usize),
}

const X: Selector = Selector::Component(0);
const Y: Selector = Selector::Component(1);
const Z: Selector = Selector::Component(2);
const W: Selector = Selector::Component(3);

pub(super) const IN_ORDER: [Selector; 4] = [X, Y, Z, W];

impl Selector {
    fn is_constant(self) -> bool {
        !matches!(self, Self::Component(_))
    }

    /// Picks another component in place of this one. A constant stays as it is.
    fn renumbered(self, number: impl Fn(usize) -> usize) -> Self {
        if let Self::Component(index) = self { Self::Component(number(index)) } else { self }
    }
}

/// The `DST_SEL` fields.
fn fields(resource: Resource) -> [Selector; 4] {
    [96, 99, 102, 105].map(|first| match resource.field(first, 3) {
        1 => Selector::One,
        code @ 4.. => Selector::Component(code as usize - 4),
        _ => Selector::Zero,
    })
}

/// For each register, which of the `components` in memory it gets.
pub(super) fn of_load(resource: Resource, components: usize, generation: Generation) -> [Selector; 4] {
    // From gfx11 on, a format with fewer than four components repeats them.
    let period = if generation >= Generation::Gfx11 { components.max(1) } else { 4 };
    fields(resource).map(|selector| selector.renumbered(|index| index % period))
}

/// For each of the `components` in memory, which register it gets. This undoes a load's order for the usual ones, such
/// as BGRA, but not for all.
pub(super) fn of_store(resource: Resource, components: usize, generation: Generation) -> [Selector; 4] {
    if generation < Generation::Gfx11 {
        return IN_ORDER;
    }
    let [x, y, z, w] = fields(resource);
    match components {
        1 => [if x == X { X } else { W }; 4],
        2 => {
            let partner = if z.is_constant() && !y.is_constant() { Y } else { W };
            let x_is_first = x == X || y.is_constant() && z.is_constant();
            if x_is_first { [X, partner, Z, W] } else { [partner, X, Z, W] }
        }
        4 if y != Y => [w, z, y, x].map(|selector| selector.renumbered(|index| 3 - index)),
        _ => [x, y, z, w],
    }
}
