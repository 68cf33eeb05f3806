//! `wavetap instrument`

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use wavetap_object::elf::{EM_AMDGPU, Header};
use wavetap_object::write::replace_entries;
use wavetap_object::{Entry, EntryKind, Input, Kernel, KernelKind, Uri};
use wavetap_output::OutputFile;
use wavetap_rewrite::probe::Link;
use wavetap_tools::{Instrumenter, Tally};

use crate::files::Files;
use crate::options::input::Filter;
use crate::options::instrumenting::Instrumenting;
use crate::output;
use crate::status::{self, Status};

const EXAMPLES: &str = "\
Examples:
  wavetap instrument app -o profiled-app --tool profile
  wavetap instrument k.hsaco -o out.hsaco --probe probe.hsaco:count --at entry --arg u32:1
  wavetap instrument libfoo.so -o out/libfoo.so --target gfx90a --kernel saxpy \\
      --probe trace.hsaco:trace --at memory --arg address --arg site --sites sites.jsonl
  wavetap instrument kernels.hsaco -o linked.hsaco --link external --provider provider.hsaco \\
      --probe flip.hsaco:flip --at kernels.hip:12 --after --arg dst --result dst";

/// Write a file whose kernels call probes, or count for a built-in tool
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Options {
    /// A code object, its URI, a bundle, or a HIP program or library
    input: OsString,
    /// The file to write, of the same kind as the input; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    filter: Filter,
    /// With --link external, where to write the code object that must be loaded first
    #[arg(long, value_name = "FILE")]
    provider: Option<PathBuf>,
    /// Leave the kernels that cannot be rewritten as they are, and write the rest
    #[arg(long)]
    skip_refused: bool,
    #[command(flatten)]
    instrumenting: Instrumenting,
}

/// The chosen kernels of each code object, by its URI.
type Chosen = HashMap<Uri, HashSet<String>>;

/// A package is not written again. It stands for its one member that holds the chosen kernels.
fn file_to_rewrite(input: Uri, chosen: &Chosen) -> Result<Uri> {
    let files: HashSet<Uri> = chosen.keys().map(Uri::whole).collect();
    match Vec::from_iter(files).as_slice() {
        [member] if member.member_path().is_some() && *member != input.whole() => Ok(member.clone()),
        [_, _, ..] if chosen.keys().any(|uri| uri.member_path().is_some()) => {
            bail!("several members of the package have such kernels; name one by its URI, which `wavetap ls` shows")
        }
        _ => Ok(input),
    }
}

impl Options {
    pub fn run(self) -> Result<()> {
        let uri = Uri::from_argument(&self.input)?;
        self.check_usage(&uri)?;
        let (mut instrumenter, mut tally) = (Instrumenter::new(self.instrumenting.plan())?, Tally::default());
        let chosen = self.choose(&instrumenter)?;
        let uri = file_to_rewrite(uri, &chosen)?;
        let input = Input::open(&uri)?;
        let is_host = Header::parse(input.bytes()).is_ok_and(|header| header.machine != EM_AMDGPU);
        if is_host && self.instrumenting.link == Link::External {
            bail!("a host file takes only --link merge, since nothing in it would load the provider");
        }
        let create = |path| OutputFile::create_seekable(path, None);
        let mut sites = self.instrumenting.sites.as_deref().map(create).transpose()?;

        // A new copy of a program is as executable and as private as the original. It is writable, or the same command
        // would be refused the second time.
        let original = uri.path().filter(|_| is_host).and_then(|path| path.metadata().ok());
        let executable = if uri.member_path().is_some() { 0o111 } else { 0 };
        let mode = original.map(|file| file.permissions().mode() & 0o777).map(|it| it | 0o200 | it >> 2 & executable);
        let (mut out, mut provider) = (OutputFile::create_seekable(&self.output, mode)?, None);
        replace_entries(&input, &mut out, |entry| {
            let Some(kernels) = chosen.get(entry.uri()) else { return anyhow::Ok(None) };
            let done = instrumenter.apply(&entry.code_object()?, |name| kernels.contains(name));
            let mut done = if chosen.len() > 1 { done.with_context(|| entry.uri().to_string())? } else { done? };
            tally.add(&mut done);
            sites.as_mut().map_or(Ok(()), |file| file.write_all(&done.sites))?;
            if done.provider.is_some_and(|new| *provider.get_or_insert_with(|| new.clone()) != new) {
                bail!("the code objects need different providers; choose one with --target");
            }
            Ok(done.bytes)
        })?;
        tally.check(instrumenter.probes().requests(), self.skip_refused)?.iter().for_each(status::note);

        let mut files = Vec::from_iter(sites);
        if let Some((path, bytes)) = self.provider.as_deref().zip(provider) {
            files.push(OutputFile::create(path)?.fill(|out| out.write_all(&bytes))?);
        }
        Ok(OutputFile::commit_all(files.into_iter().chain([out]))?)
    }

    fn check_usage(&self, input: &Uri) -> Result<()> {
        let has_probe_file = self.instrumenting.plan().probes.iter().any(|request| request.file.is_some());
        let needs_provider = self.instrumenting.link == Link::External && has_probe_file;
        if !self.instrumenting.is_wanted() {
            return Err(Status::Usage.error("there is nothing to insert: give a --tool or a --probe"));
        } else if needs_provider != self.provider.is_some() {
            return Err(
                Status::Usage.error("--provider FILE and --link external with a probe from a file need each other")
            );
        }
        output::refuse_terminal(&self.output)?;
        output::refuse_sharing([&self.output].into_iter().chain(&self.provider).chain(&self.instrumenting.sites))?;
        let mut files = Files::default();
        self.instrumenting.add_inputs(files.read_code(input.clone()));
        files.write([&self.output]).write(&self.provider).write(&self.instrumenting.sites).check()
    }

    /// Code for a target that cannot be rewritten, or that a probe is not built for, is passed over unless that
    /// leaves nothing.
    fn choose(&self, instrumenter: &Instrumenter) -> Result<Chosen> {
        let (mut chosen, mut passed_over, mut first_obstacle) = (Chosen::new(), BTreeSet::new(), None);
        self.filter.search([&self.input])?.for_each(|found| {
            let entry: &Entry = &found.entry;
            if entry.kind() != EntryKind::Elf {
                passed_over.insert(format!("{} ({})", entry.target_name(), entry.kind().name()));
                return anyhow::Ok(());
            }
            let object = entry.code_object()?;
            // Constructors run when the object is loaded, before anything could give a probe its variables.
            let is_meant = |kernel: &Kernel| kernel.metadata.kind == KernelKind::Normal || self.filter.kernel.is_some();
            let names = object.kernels()?.into_iter().filter(is_meant).map(|kernel| kernel.name.into_owned());
            let names: HashSet<_> = names.filter(|name| found.wants(name)).collect();
            match instrumenter.check_object(&object) {
                _ if names.is_empty() => {}
                Ok(()) => drop(chosen.insert(entry.uri().clone(), names)),
                Err(error) => {
                    passed_over.insert(entry.target_name());
                    // A probe for the wrong target is the likelier mistake.
                    first_obstacle = first_obstacle
                        .take()
                        .filter(|it: &wavetap_rewrite::Error| !it.is_unsupported())
                        .or(Some(error));
                }
            }
            Ok(())
        })?;
        if chosen.is_empty() {
            return Err(
                first_obstacle.map_or_else(|| anyhow::anyhow!("the input has no kernel in machine code"), Into::into)
            );
        } else if !passed_over.is_empty() {
            let targets = Vec::from_iter(passed_over).join(", ");
            status::note(format_args!("the code for {targets} stays unchanged; name one with --target to see why"));
        }
        Ok(chosen)
    }
}
