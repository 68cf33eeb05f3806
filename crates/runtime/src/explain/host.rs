//! Findings about the life of buffers: who has allocated and freed one, and what the host has done wrong with it.

use std::ops::Range;
use std::sync::Arc;

use wavetap_check::{Allocation, Caller};
use wavetap_findings::{BufferOffset, CodeLocation, Finding, Kind, Related};
use wavetap_isa::{Direction, WaveSize};
use wavetap_object::text::counted;

use crate::modules::{HostSymbolizer, Modules, Symbolizer};

/// Looks up code of the host and of the GPU.
pub(crate) struct HostExplainer<'a> {
    pub(super) device: Symbolizer<'a>,
    host: HostSymbolizer,
}

impl<'a> HostExplainer<'a> {
    pub(crate) fn new(modules: &'a Modules) -> Self {
        Self { device: Symbolizer::new(modules), host: HostSymbolizer::default() }
    }

    fn locate(&mut self, caller: &Caller) -> CodeLocation {
        match caller {
            Caller::Host(return_addresses) => self.host.locate(return_addresses),
            Caller::Device(calls) => calls.split_first().map_or_else(CodeLocation::default, |(&call, outer)| {
                self.device.locate(call, self.device.instruction_at(call, WaveSize::Wave64), outer)
            }),
        }
    }

    /// Says in which buffer an address is, and where that was freed and allocated.
    pub(super) fn add_buffer(&mut self, finding: &mut Finding, address: u64, allocation: &Allocation) {
        let offset = address.wrapping_sub(allocation.addresses.start).cast_signed();
        finding.fault_address = Some(address);
        finding.buffer = Some(BufferOffset { name: allocation.name.to_string(), offset, size: allocation.size() });
        // A kernel can have freed the buffer after any other mistake.
        let freed_by = allocation.freed_by().filter(|_| matches!(finding.kind, Kind::UseAfterFree | Kind::InvalidFree));
        for (message, caller) in [("freed", freed_by), ("allocated", allocation.allocated_by.as_ref())] {
            let location = caller.map(|caller| self.locate(caller)).filter(|location| !location.frames.is_empty());
            finding.related.extend(location.map(|location| Related { message: message.into(), location, wave: None }));
        }
    }

    /// A copy or a fill has gone beyond a buffer, or to one that is freed.
    pub(crate) fn transfer(
        &mut self,
        kind: Kind,
        function: &str,
        direction: Direction,
        range: &Range<u64>,
        allocation: &Allocation,
        caller: &Caller,
    ) -> Finding {
        let (verb, size) = (if direction == Direction::Load { "reads" } else { "writes" }, range.end - range.start);
        let problem = match range.end.saturating_sub(allocation.addresses.end) {
            _ if kind == Kind::UseAfterFree => " of a buffer that has been freed".into(),
            excess if excess < size => {
                format!(", of which {excess} {} beyond the end of the buffer", if excess == 1 { "is" } else { "are" })
            }
            _ => " beyond the end of a buffer".into(),
        };
        let mut finding = Finding::error(kind, format!("{function} {verb} {}{problem}", counted(size, "byte")));
        finding.location = self.locate(caller);
        self.add_buffer(&mut finding, range.start, allocation);
        finding
    }

    pub(crate) fn invalid_free(
        &mut self,
        function: &str,
        address: u64,
        allocation: Option<&Allocation>,
        caller: &Caller,
    ) -> Finding {
        let mut finding = Finding::error(Kind::InvalidFree, invalid_free_message(function, address, allocation));
        finding.location = self.locate(caller);
        allocation.inspect(|allocation| self.add_buffer(&mut finding, address, allocation));
        finding
    }

    /// The finding for buffers that the same code has allocated.
    pub(crate) fn leak(&mut self, same: &[Arc<Allocation>]) -> Finding {
        let (name, bytes) = (&same[0].name, counted(same.iter().map(|it| it.size()).sum::<u64>(), "byte"));
        let message = match same.len() {
            1 => format!("{name}, which has {bytes}, is never freed"),
            count => format!("{name} is allocated {count} times and never freed, which leaks {bytes}"),
        };
        let mut finding = Finding::error(Kind::Leak, message);
        finding.location = same[0].allocated_by.as_ref().map(|caller| self.locate(caller)).unwrap_or_default();
        finding
    }
}

pub(super) fn invalid_free_message(function: &str, address: u64, allocation: Option<&Allocation>) -> String {
    match allocation {
        Some(it) if it.addresses.start != address => {
            format!("{function} gets a pointer that is not the start of its buffer")
        }
        Some(it) if it.freed_by().is_some() => format!("{function} gets a buffer that has been freed already"),
        Some(it) => format!("{function} gets {}, which it cannot free", it.name),
        None => format!("{function} gets {address:#x}, which is not the address of a buffer that it can free"),
    }
}
