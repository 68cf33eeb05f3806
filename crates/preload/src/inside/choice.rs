//! Choosing the GPU by the code that the process has, and saying when it has none for the GPU.
//!
//! This happens inside the process, because only there is it known what a script has started and which libraries
//! it has loaded.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::{env, process};

use wavetap_emu::Device;
use wavetap_isa::{Chip, Setting, Target};
use wavetap_object::elf::Elf;
use wavetap_object::{Input, Process, Uri};

use super::say;

/// The chips that win a tie: first those that wavetap tests most, then others that ROCm has long known.
const FAVOURITES: [&str; 8] = ["gfx90a", "gfx942", "gfx1100", "gfx908", "gfx1030", "gfx1101", "gfx1200", "gfx1201"];

/// A program or library with HIP kernels.
struct File {
    path: PathBuf,
    is_program: bool,
    /// The targets of its first bundle. The others come from the same build.
    targets: Vec<String>,
}

impl File {
    /// Whether it has code for `gpu`, or SPIR-V, from which the runtime makes some.
    fn serves(&self, gpu: Target) -> bool {
        self.targets.iter().any(|name| name.contains("spirv") || name.parse().is_ok_and(|code| gpu.runs(code)))
    }
}

/// The process's GPU: `wanted`, or else the one that most of its files have code for.
pub(super) fn target(wanted: Option<Target>) -> Result<Target, String> {
    let files = files_with_code();
    let xnack = if env::var("HSA_XNACK").is_ok_and(|value| value == "1") { Setting::On } else { Setting::Off };
    let gpu = wanted.map_or_else(|| best(&files, xnack), |wanted| complete(wanted, xnack));
    for file in files.iter().filter(|file| !file.serves(gpu)) {
        let lack = wanted.map_or("any GPU that wavetap emulates".into(), |_| gpu.to_string());
        let lack = if file.is_program { lack } else { gpu.to_string() };
        let problem = format!("{} has no code for {lack}; it has {}", file.path.display(), file.targets.join(", "));
        // A program need not call the kernels of every library.
        if file.is_program { return Err(problem) } else { say(problem) }
    }
    if wanted.is_none() {
        let reason =
            if files.iter().any(|file| file.serves(gpu)) { "which the program has code for" } else { "by default" };
        say(format_args!("running on a virtual {gpu}, {reason}; --gpu chooses another"));
    }
    Ok(gpu)
}

/// Sets the features that `target` leaves open, as a real system would.
fn complete(target: Target, xnack: Setting) -> Target {
    if target.xnack() == Setting::Any { target.with_xnack(xnack) } else { target }.with_defaults()
}

fn best(files: &[File], xnack: Setting) -> Target {
    let favourites = FAVOURITES.into_iter().filter_map(Chip::from_name);
    let chips = favourites.chain(Chip::all().filter(|&chip| Device::emulates(chip) && !chip.is_generic()));
    let variants = chips.map(Target::new).flat_map(|chip| {
        let with_ecc = [complete(chip, xnack), chip.with_xnack(Setting::On), chip.with_xnack(Setting::Off)];
        with_ecc.into_iter().flat_map(|gpu| [gpu.with_defaults(), gpu.with_sramecc(Setting::Off)])
    });
    let served =
        |gpu: Target, is_program| files.iter().filter(|it| it.is_program == is_program && it.serves(gpu)).count();
    variants.min_by_key(|&gpu| Reverse((served(gpu, true), served(gpu, false)))).expect("some chip is emulated")
}

fn files_with_code() -> Vec<File> {
    // Unlike `/proc/self/exe`, this finds the program also when the dynamic loader was run by name.
    // SAFETY: `getauxval` has no conditions.
    let program_headers = unsafe { libc::getauxval(libc::AT_PHDR) };
    let mut files: Vec<File> = Vec::new();
    for mapping in Process::new(process::id()).mappings().unwrap_or_default() {
        if let Some((path, 0)) = mapping.file
            && !files.iter().any(|file| file.path == path)
            && let Some(targets) = targets(&path).filter(|targets| !targets.is_empty())
        {
            files.push(File { path, is_program: mapping.range.contains(&program_headers), targets });
        }
    }
    files
}

/// Reads headers only: this is part of every program's start, and libraries can be gigabytes long.
fn targets(path: &Path) -> Option<Vec<String>> {
    let file = Input::open(&Uri::file(path.is_file().then_some(path)?)).ok()?;
    let elf = Elf::parse(file.bytes()).ok()?;
    let section = elf.section_by_name(".hip_fatbin")?;
    wavetap_object::first_bundle_targets(section.data).ok()
}
