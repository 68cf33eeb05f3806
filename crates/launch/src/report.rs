//! Explains a launch that did not finish, in terms of its kernel and its source.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fmt::Write;

use wavetap_emu::{Execution, Fault, FaultKind, Location, Stats, Status, Wave};
use wavetap_object::text::escape;
use wavetap_object::{DebugInfo, Field, Function, Kernel, Provenance, demangle};

use crate::Session;
use crate::kernarg::{HOST_SERVICES, counted};

/// How many places are listed, and how many waves are named at each.
const PLACES: usize = 16;
const WAVES: usize = 4;

/// Why a launch did not finish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The kernel did something wrong, or deadlocked.
    Fault,
    /// The kernel needs something that is not emulated.
    Unsupported,
    /// The host asked for a pause.
    Paused,
}

/// A launch that did not finish. It displays as a report of several lines.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{report}")]
#[non_exhaustive]
pub struct Stopped {
    /// Why it did not.
    pub cause: Cause,
    /// The fault as the emulator gave it.
    pub fault: Option<Fault>,
    /// What was executed until then.
    pub stats: Stats,
    report: String,
}

/// What names the addresses of one code object. Damaged symbols or lines only make a report shorter.
struct Names<'a> {
    functions: Vec<Function<'a>>,
    lines: Option<DebugInfo>,
}

pub(crate) struct Reporter<'s, 'a> {
    session: &'s Session<'a>,
    kernel: Kernel<'a>,
    names: Vec<OnceCell<Names<'a>>>,
}

impl<'s, 'a> Reporter<'s, 'a> {
    pub(crate) fn new(session: &'s Session<'a>, kernel: Kernel<'a>) -> Self {
        Self { session, kernel, names: session.objects.iter().map(|_| OnceCell::new()).collect() }
    }

    pub(crate) fn stopped(&self, fault: Option<&Fault>, execution: &Execution) -> Stopped {
        let kernel = demangle(&self.kernel.name);
        let (cause, lines) = match fault {
            None => (Cause::Paused, [vec![format!("kernel {kernel} had not finished")], self.waves(execution, false)]),
            Some(Fault { kind: kind @ FaultKind::Deadlock, .. }) => {
                (Cause::Fault, [vec![kind.to_string(), format!("in kernel {kernel}")], self.waves(execution, true)])
            }
            Some(fault) => {
                let unsupported = matches!(fault.kind, FaultKind::Unsupported(_)) || needs_host(fault);
                let heading = vec![problem(fault), format!("in kernel {kernel}")];
                (if unsupported { Cause::Unsupported } else { Cause::Fault }, [heading, self.fault(fault)])
            }
        };
        let lines: Vec<_> = lines.iter().flatten().map(|line| escape(line)).collect();
        Stopped { cause, fault: fault.cloned(), stats: execution.stats(), report: lines.join("\n  ") }
    }

    fn fault(&self, fault: &Fault) -> Vec<String> {
        let mut lines = vec![format!("at {}", self.instruction(fault.pc))];
        lines.extend(fault.callers.iter().take(PLACES).map(|&pc| format!("called from {}", self.place(pc))));
        if let FaultKind::Strict(violation) = &fault.kind {
            lines.extend(violation.earlier().map(|(pc, _)| format!("after {}", self.instruction(pc))));
        }
        let lane = fault.lane.map_or(String::new(), |lane| format!(", lane {lane}"));
        lines.push(format!("in {}{lane}", wave_name(fault.workgroup, fault.wave)));
        let dynamic_stack =
            self.kernel.metadata.uses_dynamic_stack || self.kernel.descriptor.is_set(Field::UsesDynamicStack);
        lines.extend(self.session.hint(fault, dynamic_stack));
        lines
    }

    /// Where the waves are, the most crowded places first.
    fn waves(&self, execution: &Execution, waiting: bool) -> Vec<String> {
        let mut places: HashMap<_, (usize, Vec<&Wave>)> = HashMap::new();
        for wave in execution.waves() {
            let (state, pc) = self.state(wave, waiting);
            let order = places.len();
            places.entry((state, pc)).or_insert((order, Vec::new())).1.push(wave);
        }
        let mut places: Vec<_> = places.into_iter().collect();
        places.sort_by_key(|(_, (order, waves))| (std::cmp::Reverse(waves.len()), *order));
        let mut lines = Vec::new();
        for ((state, pc), (_, waves)) in places.iter().take(PLACES) {
            lines.push(format!("{} {state}", counted(waves.len(), "wave")));
            lines.push(format!("  at {}", self.instruction(*pc)));
            let names: Vec<_> =
                waves.iter().take(WAVES).map(|wave| wave_name(wave.workgroup(), wave.index())).collect();
            lines.push(format!("  {}{}", names.join("; "), if waves.len() > WAVES { "; ..." } else { "" }));
        }
        if places.len() > PLACES {
            let waves = places[PLACES..].iter().map(|(_, (_, waves))| waves.len()).sum();
            lines.push(format!("{} elsewhere", counted(waves, "more wave")));
        }
        if let unstarted @ 1.. = execution.unstarted_workgroups() {
            lines.push(format!("{} not started", counted(unstarted as usize, "workgroup")));
        }
        lines
    }

    /// What a wave is doing, and the instruction to show for it.
    fn state(&self, wave: &Wave, waiting: bool) -> (String, u64) {
        let previous = wave.pc().wrapping_sub(4);
        match (wave.status(), wave.last_read()) {
            (Status::AtBarrier, _) => ("waiting at a barrier".into(), previous),
            (Status::Halted, _) => ("halted".into(), previous),
            (_, Some(Location::Global(address))) if waiting => {
                let name = self.variable_at(address).or_else(|| self.session.buffers.describe(address));
                (format!("spinning on {}", name.unwrap_or(format!("{address:#x}"))), wave.pc())
            }
            (_, Some(Location::Lds(offset))) if waiting => (format!("spinning on LDS offset {offset}"), wave.pc()),
            _ => ("running".into(), wave.pc()),
        }
    }

    fn variable_at(&self, address: u64) -> Option<String> {
        let (object, loaded) = self.session.objects.iter().find(|(_, loaded)| loaded.range.contains(&address))?;
        let (own, symbols) = (address - loaded.base, object.symbols().ok()?);
        let symbol = symbols.iter().find(|symbol| own.wrapping_sub(symbol.value) < symbol.size)?;
        Some(format!("offset {} in variable {}", own - symbol.value, demangle(&symbol.name)))
    }

    fn instruction(&self, pc: u64) -> String {
        let inst = self.session.device.instruction_at(pc, self.kernel.descriptor.wave_size());
        self.place(pc) + &inst.map_or(String::new(), |inst| format!(": {inst}"))
    }

    /// An address as `disasm` shows it, with the source line and the function unless that is the kernel. In rewritten
    /// code, the original's address follows.
    fn place(&self, pc: u64) -> String {
        let mut objects = self.session.objects.iter().zip(&self.names);
        let Some(((object, loaded), names)) = objects.find(|((_, loaded), _)| loaded.range.contains(&pc)) else {
            return format!("{pc:#x}, outside every code object");
        };
        let names = names.get_or_init(|| Names {
            functions: object.functions().unwrap_or_default(),
            lines: object.debug_info().ok(),
        });
        let address = pc - loaded.base;
        let mut text = format!("{address:#x}");
        if let Some(function) =
            names.functions.iter().find(|it| it.range().contains(&address) && it.name != self.kernel.name)
        {
            _ = write!(text, " in {}", demangle(&function.name));
        }
        match object.provenance(address).ok().flatten() {
            Some(Provenance::Copied(original)) => _ = write!(text, ", originally {original:#x}"),
            Some(Provenance::Inserted(original)) => _ = write!(text, ", inserted at the original {original:#x}"),
            None => {}
        }
        let frames = names.lines.as_ref().and_then(|lines| lines.frames(address).ok()).unwrap_or_default();
        let lines: Vec<_> = frames
            .iter()
            .filter_map(|frame| frame.location.as_ref())
            .map(|at| format!("{}:{}", at.file, at.line))
            .collect();
        if !lines.is_empty() {
            _ = write!(text, " ({})", lines.join(", inlined at "));
        }
        text
    }
}

impl Session<'_> {
    /// Says in one line what went wrong in the kernel that was prepared last, but not where.
    pub fn explain(&self, fault: &Fault) -> String {
        problem(fault) + &self.hint(fault, self.dynamic_stack).map_or(String::new(), |hint| format!("; {hint}"))
    }

    /// Whether the kernel has called on the host, as `printf`, `malloc` and a failed `assert` do.
    pub fn needs_runtime(&self, fault: &Fault) -> bool {
        needs_host(fault)
    }

    fn hint(&self, fault: &Fault, dynamic_stack: bool) -> Option<String> {
        match fault.kind {
            _ if needs_host(fault) => Some("`wavetap run` runs a whole program, with its runtime".into()),
            FaultKind::Memory { address, .. }
            | FaultKind::ReadOnly { address, .. }
            | FaultKind::Misaligned { address, .. } => {
                self.buffers.describe(address).map(|place| format!("the address is {place}"))
            }
            FaultKind::Scratch { .. } if dynamic_stack => {
                Some("the kernel has a dynamic stack, whose size --stack sets".into())
            }
            _ => None,
        }
    }
}

fn problem(fault: &Fault) -> String {
    match needs_host(fault) {
        true => "a call on the host (printf, a failed assert or malloc) needs a runtime".into(),
        false => fault.kind.to_string(),
    }
}

fn needs_host(fault: &Fault) -> bool {
    matches!(fault.kind, FaultKind::Memory { address, .. } if HOST_SERVICES.contains(&address))
}

fn wave_name([x, y, z]: [u32; 3], wave: u32) -> String {
    format!("workgroup ({x},{y},{z}), wave {wave}")
}
