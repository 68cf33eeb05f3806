//! Describes a process and its threads from `/proc` and from the ELF files that it has mapped.

use std::path::{Path, PathBuf};
use std::{fs, io};

use wavetap_object::elf::{Elf, SectionKind, SegmentKind, SymbolKind};
use wavetap_object::text::escape;
use wavetap_object::{Input, Mapping, Process, Uri, demangle};

use super::ptrace;
use crate::Result;
use crate::target::{HostLibrary, HostThread, Signal, Tid};

/// The shared libraries, from the highest address down, which is roughly the order in which they were loaded.
pub(crate) fn libraries(process: Tid) -> Result<Vec<HostLibrary>> {
    let program = fs::read_link(format!("/proc/{process}/exe")).ok();
    let library = |(start, path): (u64, &PathBuf)| {
        let code = with_file(path, start, |elf, bias| {
            let text = elf.section_by_name(".text")?;
            let start = bias.wrapping_add(text.address);
            Some(start..start.wrapping_add(text.size))
        });
        Some(HostLibrary { path: path.clone(), code: code? })
    };
    let mappings = mappings(process)?;
    Ok(load_addresses(&mappings)
        .rev()
        .filter(|&(_, path)| Some(path) != program.as_ref())
        .filter_map(library)
        .collect())
}

/// The name, PC, function and file of a stopped thread.
pub(crate) fn describe_thread(id: Tid) -> Result<HostThread> {
    let name = fs::read_to_string(format!("/proc/{id}/task/{id}/comm")).unwrap_or_default();
    let name = escape(name.trim_end()).into_owned();
    let pc = ptrace::pc(id).map_err(|errno| crate::Error::Target(format!("Cannot read thread {id}: {errno}.")))?;
    let mappings = mappings(id)?;
    let file = mappings.iter().find(|mapping| mapping.range.contains(&pc)).and_then(|it| Some(&it.file.as_ref()?.0));
    let start = load_addresses(&mappings).rfind(|&(start, path)| start <= pc && Some(path) == file);
    let function =
        start.and_then(|(start, path)| with_file(path, start, |elf, bias| symbol(elf, pc.wrapping_sub(bias))));
    Ok(HostThread { name, pc, function, file: file.cloned() })
}

/// Whether `signal` is pending for this particular thread, as opposed to the whole process.
pub(super) fn is_pending(id: Tid, signal: Signal) -> bool {
    let status = fs::read_to_string(format!("/proc/{id}/task/{id}/status")).unwrap_or_default();
    let set = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigPnd:")?.trim(), 16).ok());
    set.is_some_and(|set| set & ptrace::signal_bit(signal) != 0)
}

/// A message that says why attaching failed, and what the user can do about it.
pub(crate) fn explain_attach_error(pid: u32, error: &io::Error) -> String {
    let Ok(status) = fs::read_to_string(format!("/proc/{pid}/status")) else {
        return format!("There is no process {pid}.");
    };
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim();
    let advice = match field("TracerPid:") {
        _ if field("State:").starts_with('Z') => "It has already ended.".into(),
        _ if field("Tgid:") == std::process::id().to_string() => "It is the debugger itself.".into(),
        "0" => "Run as its user or as root. The setting kernel.yama.ptrace_scope must be 0, \
                and a container needs --cap-add=SYS_PTRACE."
            .into(),
        tracer => format!("Process {tracer} is tracing it: detach that first."),
    };
    format!("Cannot attach to process {pid}: {error}. {advice}")
}

fn mappings(process: Tid) -> Result<Vec<Mapping>> {
    Ok(Process::new(process.as_raw() as u32).mappings()?)
}

/// The address at which the dynamic loader has mapped each file. The loader maps a file in several pieces, which tells
/// it from a file that the program has mapped whole as data.
fn load_addresses(mappings: &[Mapping]) -> impl DoubleEndedIterator<Item = (u64, &PathBuf)> {
    mappings.array_windows().filter_map(|[first, next]| match (&first.file, &next.file) {
        (Some((path, 0)), Some((same, 1..))) if path == same => Some((first.range.start, path)),
        _ => None,
    })
}

/// Calls `read` with the ELF file that is mapped at `start`, and with its load bias.
fn with_file<T>(path: &Path, start: u64, read: impl FnOnce(&Elf, u64) -> Option<T>) -> Option<T> {
    let input = path.is_file().then(|| Input::open(&Uri::file(path)).ok())??;
    let elf = Elf::parse(input.bytes()).ok()?;
    let first = elf.segments().iter().find(|segment| segment.kind == SegmentKind::LOAD)?;
    read(&elf, start.wrapping_sub(first.address))
}

fn symbol(elf: &Elf, address: u64) -> Option<String> {
    let table = elf.section_by_kind(SectionKind::SYMTAB).or_else(|| elf.section_by_kind(SectionKind::DYNSYM))?;
    let symbols = elf.symbols_in(table).ok()?;
    let found = symbols.iter().find(|it| it.kind == SymbolKind::FUNC && address.wrapping_sub(it.value) < it.size)?;
    Some(escape(&demangle(&found.name)).into_owned())
}
