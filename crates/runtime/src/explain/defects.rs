//! The findings for what `wavetap check` has found in a kernel.

use wavetap_check::{Address, Class, Defect, Doubt, Origin, Place, Problem, Race, Use};
use wavetap_emu::{MemorySpace, Purpose, noun};
use wavetap_findings::{CodeLocation, Finding, Kind, Related};
use wavetap_isa::{Direction, Scope, WaveSize};
use wavetap_object::text::counted;

use super::Explainer;
use super::host::{HostExplainer, invalid_free_message};

impl Explainer<'_> {
    /// One finding for each defect.
    pub(crate) fn defects(&self, defects: &[&Defect]) -> Vec<Finding> {
        let wave_size = self.modules.kernel_at(self.kernel).map_or(WaveSize::Wave64, |it| it.descriptor.wave_size());
        let is_from_triton = self.modules.containing(self.kernel).is_some_and(|it| it.code.object().is_from_triton());
        let mut writer = Writer { explainer: self, code: HostExplainer::new(self.modules), wave_size, is_from_triton };
        defects.iter().map(|defect| writer.finding(defect)).collect()
    }
}

struct Writer<'a> {
    explainer: &'a Explainer<'a>,
    code: HostExplainer<'a>,
    wave_size: WaveSize,
    is_from_triton: bool,
}

impl Writer<'_> {
    fn finding(&mut self, Defect { problem, place, key, .. }: &Defect) -> Finding {
        let mut finding = match problem {
            Problem::Fault(fault) => self.explainer.cause_with_related(fault, &mut self.code.device),
            Problem::Stray { direction, size, address } => self.stray(key.kind, *direction, *size, address),
            Problem::InvalidFree(address) => {
                let message = invalid_free_message("free", address.address, address.allocation.as_deref());
                self.at(Finding::error(key.kind, message), address)
            }
            Problem::Uninitialized(usage, origin) => self.uninitialized(key.kind, *usage, origin),
            Problem::Race(race) => self.race(race),
            Problem::Barrier(other) => {
                let mut finding = Finding::warning(key.kind, "waves of one workgroup meet at different barriers");
                finding.related.push(self.related("the other barrier", other));
                finding.notes.push("the GPU pairs up any two barriers, so a barrier in a branch that only some waves take is matched with a later one".into());
                finding
            }
        };
        (finding.kind, finding.location, finding.wave) = (key.kind, self.locate(place), place.wave);
        finding
    }

    fn locate(&mut self, Place { pc, callers, .. }: &Place) -> CodeLocation {
        let instruction = self.code.device.instruction_at(*pc, self.wave_size);
        self.explainer.in_kernel(self.code.device.locate(*pc, instruction, callers))
    }

    fn related(&mut self, message: &str, place: &Place) -> Related {
        Related { message: message.into(), location: self.locate(place), wave: place.wave }
    }

    /// Says where in memory a finding is.
    fn at(&mut self, mut finding: Finding, Address { space, address, allocation }: &Address) -> Finding {
        match (space, allocation) {
            (MemorySpace::Global, Some(allocation)) => self.code.add_buffer(&mut finding, *address, allocation),
            (MemorySpace::Global, None) => {
                finding.fault_address = Some(*address);
                finding.notes.insert(0, format!("the address is {address:#x}"));
            }
            (MemorySpace::Lds, _) => finding.notes.insert(0, format!("the address is offset {address} in LDS")),
            (MemorySpace::Scratch, _) => {
                finding.notes.insert(0, format!("the address is offset {address} in the lane's scratch"))
            }
        }
        finding
    }

    fn stray(&mut self, kind: Kind, direction: Direction, size: u32, address: &Address) -> Finding {
        let buffer = address.allocation.as_ref().map_or(0..0, |allocation| allocation.addresses.clone());
        let problem = match address.address {
            _ if kind == Kind::UseAfterFree => "is in a buffer that has been freed",
            start if start < buffer.start => "is before the start of its buffer",
            start if start < buffer.end => "runs past the end of its buffer",
            _ => "is beyond the end of its buffer",
        };
        self.at(Finding::error(kind, format!("{} of {} {problem}", noun(direction), counted(size, "byte"))), address)
    }

    fn uninitialized(&mut self, kind: Kind, usage: Use, origin: &Origin) -> Finding {
        let value = match origin {
            Origin::Register(register) => format!("{register}, which nothing has written"),
            Origin::Memory(..) if kind == Kind::OutOfBounds => "bytes that a wide load has read beyond the end".into(),
            Origin::Memory(address, _) => format!("uninitialised {}", name_of(address.space)),
        };
        let message = match usage {
            Use::Operand(Purpose::Address) => format!("an address depends on {value}"),
            Use::Operand(Purpose::Branch) => format!("a branch depends on {value}"),
            Use::Operand(Purpose::Atomic) => format!("the operand of an atomic depends on {value}"),
            Use::AtomicTarget => format!("an atomic updates {value}"),
            Use::StoredResult => format!("a stored result is computed from {value}"),
            Use::StoredCopy => format!("a store copies {value}"),
        };
        let mut finding = Finding::error(kind, message);
        let Origin::Memory(address, load) = origin else { return finding };
        finding.related.extend(load.as_ref().map(|load| self.related("the load", load)));
        self.at(finding, address)
    }

    fn race(&mut self, race: &Race) -> Finding {
        let &Race { ref address, classes, ref earlier, within, doubt } = race;
        let is_same_value = doubt == Doubt::SameValue;
        let ([later_noun, earlier_noun], memory) = (classes.map(noun_of), name_of(address.space));
        let article = if earlier_noun.starts_with('a') { "an" } else { "a" };
        let values = if is_same_value { "the same value" } else { "different values" };
        let other = if within == Scope::Workgroup { "another wave of the workgroup" } else { "another workgroup" };
        let message = match within {
            Scope::Wave => format!("lanes of one store write {values} to one address in {memory}"),
            _ if is_same_value => format!("store to {memory} races with a store of the same value by {other}"),
            _ => format!(
                "{later_noun} {} {memory} races with {article} {earlier_noun} by {other}",
                if classes[0].writes() { "to" } else { "from" }
            ),
        };
        let mut finding =
            if is_same_value { Finding::warning(Kind::Race, message) } else { Finding::error(Kind::Race, message) };
        let role = if within == Scope::Wave { "the other lane".into() } else { format!("the earlier {earlier_noun}") };
        finding.related.push(self.related(&role, earlier));
        finding.notes.push(advice(race, self.is_from_triton).into());
        self.at(finding, address)
    }
}

fn advice(&Race { ref address, classes, within, doubt, .. }: &Race, is_from_triton: bool) -> &'static str {
    match within {
        _ if doubt == Doubt::SameValue => {
            "that is harmless for a flag, but if each of them adds to the old value, updates are lost"
        }
        _ if address.space == MemorySpace::Lds && classes.iter().any(|class| class.is_atomic()) => {
            "in LDS, an atomic that only loads or stores is a plain instruction; if the source has atomics on both sides, \
             suppress this, and otherwise add a barrier"
        }
        Scope::Wave => "which lane's value stays is not defined",
        Scope::Workgroup if is_from_triton => "tl.debug_barrier() between the two would order them",
        Scope::Workgroup => "a barrier such as __syncthreads() between the two would order them",
        _ if classes.iter().all(|class| class.is_atomic()) => {
            "an atomic whose scope is its workgroup is not atomic for others"
        }
        _ if is_from_triton => {
            "programs are ordered only through atomics that release and acquire; to sum over programs, use tl.atomic_add"
        }
        _ => {
            "workgroups are ordered only through an atomic, with a __threadfence() before it is written and another after it is read"
        }
    }
}

fn noun_of(class: Class) -> &'static str {
    match (class.is_atomic(), class.writes()) {
        (false, false) => "load",
        (false, true) => "store",
        (true, false) => "atomic load",
        (true, true) => "atomic",
    }
}

fn name_of(space: MemorySpace) -> &'static str {
    match space {
        MemorySpace::Global => "global memory",
        MemorySpace::Lds => "LDS",
        MemorySpace::Scratch => "scratch",
    }
}
