//! Choosing the GPU by the code that the process has, and saying when it has none for the GPU.
//!
//! This happens inside the process, because only there is it known what a script has started and which libraries
//! it has loaded.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs, process};

use wavetap_emu::Device;
use wavetap_isa::{Chip, Setting, Target};
use wavetap_object::{Input, Mapping, Process, Uri};

use super::say;

/// The chips that win a tie: first those that wavetap tests most, then others that ROCm has long known.
const PREFERRED_CHIPS: [&str; 8] =
    ["gfx90a", "gfx942", "gfx1100", "gfx908", "gfx1030", "gfx1101", "gfx1200", "gfx1201"];

/// A program or library with HIP kernels.
struct HipFile {
    path: PathBuf,
    is_program: bool,
    /// The targets of its first bundle. The others come from the same build.
    targets: Vec<String>,
}

impl HipFile {
    /// Whether it has code for `gpu`, or SPIR-V, from which the runtime makes some.
    fn has_code_for(&self, gpu: Target) -> bool {
        self.targets.iter().any(|name| name.contains("spirv") || Target::from_id(name).is_ok_and(|code| gpu.runs(code)))
    }

    fn no_code_message(&self, gpu: &str) -> String {
        let problem = format!("{} has no code for {gpu}; it has {}", self.path.display(), self.targets.join(", "));
        wavetap_object::text::escape(&problem).into_owned()
    }
}

/// Chooses this process's GPU. That is the one which its debugger was `promised`, or else the `wanted` one of `--gpu`,
/// or else the one that most of its files have code for.
pub(super) fn target(wanted: Option<Target>, promised: Option<Target>) -> Result<Target, String> {
    // Unlike `/proc/self/exe`, this finds the program also when the dynamic loader was run by name.
    // SAFETY: `getauxval` has no conditions.
    let program_headers = unsafe { libc::getauxval(libc::AT_PHDR) };
    let files = mapped_files(process::id(), |mapping| mapping.range.contains(&program_headers));
    let gpu = promised.unwrap_or_else(|| pick(wanted, &files, env::var("HSA_XNACK").is_ok_and(|value| value == "1")));
    for file in files.iter().filter(|file| !file.has_code_for(gpu)) {
        let lack = wanted.map_or("any GPU that wavetap emulates".into(), |_| gpu.to_string());
        let lack = if file.is_program { lack } else { gpu.to_string() };
        let problem = file.no_code_message(&lack);
        // A program need not call the kernels of every library.
        if file.is_program { return Err(problem) } else { say(problem) }
    }
    check_late_libraries_at_exit(gpu, &files);
    if wanted.is_none() {
        let reason = match (files.iter().any(|file| file.has_code_for(gpu)), promised) {
            (true, _) => "which the program has code for",
            (false, Some(_)) => "since a debugger must know the GPU before the program opens libraries",
            (false, None) => "by default",
        };
        say(format_args!("running on a virtual {gpu}, {reason}; --gpu chooses another"));
    }
    Ok(gpu)
}

/// At exit, names each library that was opened after the `known` ones and has no code for `gpu`. A hook on `dlopen`
/// could say so sooner, but `dlopen` searches its caller's `RUNPATH`, and the caller would then be the hook.
fn check_late_libraries_at_exit(gpu: Target, known: &[HipFile]) {
    static AT_START: OnceLock<(u32, Target, Vec<PathBuf>)> = OnceLock::new();
    extern "C" fn at_exit() {
        let Some((pid, gpu, known)) = AT_START.get().filter(|(pid, ..)| *pid == process::id()) else { return };
        let late = mapped_files(*pid, |_| false).into_iter().filter(|file| !known.contains(&file.path));
        late.filter(|file| !file.has_code_for(*gpu)).for_each(|file| say(file.no_code_message(&gpu.to_string())));
    }
    if AT_START.set((process::id(), gpu, known.iter().map(|file| file.path.clone()).collect())).is_ok() {
        // SAFETY: the library is never unloaded.
        unsafe { libc::atexit(at_exit) };
    }
}

/// Refuses the variable with which the runtime would give `gpu` the code of another chip.
pub(super) fn check_override(gpu: Target) -> Result<Target, String> {
    const VARIABLE: &str = "HSA_OVERRIDE_GFX_VERSION";
    let (major, minor, stepping) = gpu.chip().version();
    match env::var(VARIABLE) {
        Ok(version) if !version.is_empty() && version != format!("{major}.{minor}.{stepping}") => Err(format!(
            "{VARIABLE}={version} would have the virtual {} run another chip's code; unset it, and choose with --gpu",
            gpu.chip()
        )),
        _ => Ok(gpu),
    }
}

/// The GPU for another process, which may not have run any code yet. A debugger must know it from the start.
pub(super) fn target_of_other_process(pid: u32, wanted: Option<Target>) -> Target {
    let process = Process::new(pid);
    let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    let mut files = Vec::new();
    if wanted.is_none() {
        files = mapped_files(pid, |mapping| mapping.file.as_ref().is_some_and(|(path, _)| *path == program));
        if !files.iter().any(|file| file.is_program) {
            process.linked_libraries().into_iter().for_each(|path| add(&mut files, path, false));
        }
    }
    pick(wanted, &files, process.environment().iter().any(|variable| variable == b"HSA_XNACK=1"))
}

fn pick(wanted: Option<Target>, files: &[HipFile], xnack: bool) -> Target {
    let xnack = if xnack { Setting::On } else { Setting::Off };
    wanted.map_or_else(|| with_most_code(files, xnack), |wanted| with_system_defaults(wanted, xnack))
}

/// Sets the features that `target` leaves open, as a real system would.
fn with_system_defaults(target: Target, xnack: Setting) -> Target {
    if target.xnack() == Setting::Any { target.with_xnack(xnack) } else { target }.with_defaults()
}

fn with_most_code(files: &[HipFile], xnack: Setting) -> Target {
    let preferred = PREFERRED_CHIPS.into_iter().filter_map(Chip::from_name);
    let chips = preferred.chain(Chip::all().filter(|&chip| Device::emulates(chip) && !chip.is_generic()));
    let variants = chips.map(Target::new).flat_map(|chip| {
        let with_ecc = [with_system_defaults(chip, xnack), chip.with_xnack(Setting::On), chip.with_xnack(Setting::Off)];
        with_ecc.into_iter().flat_map(|gpu| [gpu.with_defaults(), gpu.with_sramecc(Setting::Off)])
    });
    let served =
        |gpu: Target, is_program| files.iter().filter(|it| it.is_program == is_program && it.has_code_for(gpu)).count();
    variants.min_by_key(|&gpu| Reverse((served(gpu, true), served(gpu, false)))).expect("some chip is emulated")
}

fn mapped_files(pid: u32, is_program: impl Fn(&Mapping) -> bool) -> Vec<HipFile> {
    let mut files = Vec::new();
    for mapping in Process::new(pid).mappings().unwrap_or_default() {
        if let Some((path, 0)) = &mapping.file {
            add(&mut files, path.clone(), is_program(&mapping));
        }
    }
    files
}

/// Adds a file if it has code.
fn add(files: &mut Vec<HipFile>, path: PathBuf, is_program: bool) {
    if !files.iter().any(|file| file.path == path)
        && let Some(targets) = targets(&path).filter(|targets| !targets.is_empty())
    {
        files.push(HipFile { path, is_program, targets });
    }
}

/// Reads headers only: this is part of every program's start, and libraries can be gigabytes long.
fn targets(path: &Path) -> Option<Vec<String>> {
    let file = Input::open(&Uri::file(path.is_file().then_some(path)?)).ok()?;
    file.first_bundle_targets().ok()
}
