//! `wavetap kernels`

mod detail;
mod table;

use std::cmp::Reverse;
use std::ffi::OsString;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use wavetap_object::{DemangleCache, EntryKind, Error, Found, Kernel, Search};

use crate::input::{self, Filter};
use crate::{output, status};
use detail::Detail;

/// Show each kernel's registers, spills, LDS, scratch and occupancy
///
/// If only one kernel matches, its arguments and descriptor follow. The counts are the metadata's: from CDNA 2 on
/// VGPR includes AGPR, and spills never include those of a called function. WAVES is per SIMD, and is an upper bound
/// unless --block and --lds give the launch.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wavetap kernels --target gfx90a --sort vgprs librocrand.so
  wavetap kernels --spills build/
  wavetap kernels --kernel saxpy --block 256 --lds 4096 a.out")]
pub(crate) struct Options {
    #[arg(value_name = "INPUT", required = true, help = input::HELP, value_hint = clap::ValueHint::AnyPath)]
    inputs: Vec<OsString>,
    #[command(flatten)]
    filter: Filter,
    /// Put the heaviest kernels first by this measure, or order them by name or target
    #[arg(long, value_name = "KEY")]
    sort: Option<Key>,
    /// Only kernels that spill or use scratch
    #[arg(long, visible_alias = "scratch")]
    spills: bool,
    /// The workgroup size of the launch
    #[arg(long, value_name = "X[,Y,Z]", value_parser = work_items)]
    block: Option<u32>,
    /// The dynamic LDS of the launch
    #[arg(long, value_name = "BYTES", default_value_t = 0, value_parser = crate::numbers::unsigned::<u32>)]
    lds: u32,
    /// Print one JSON object a line; with --kernel, each has the arguments and the descriptor
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Key {
    Name,
    Target,
    #[value(alias = "vgpr")]
    Vgprs,
    #[value(alias = "agpr")]
    Agprs,
    #[value(alias = "sgpr")]
    Sgprs,
    #[value(aliases = ["vgpr_spills", "sgpr_spills"])]
    Spills,
    Lds,
    Scratch,
    #[value(aliases = ["waves", "waves_per_simd"])]
    Occupancy,
}

fn work_items(text: &str) -> Result<u32, &'static str> {
    let product = crate::numbers::dimensions(text).ok().map(|sizes| sizes.into_iter().fold(1, u32::saturating_mul));
    product.filter(|&product| product <= 1024).ok_or("expected one to three sizes whose product is from 1 to 1024")
}

#[derive(Serialize)]
struct Row {
    uri: Arc<str>,
    target: Arc<str>,
    name: Box<str>,
    demangled: Arc<str>,
    vgprs: u32,
    /// `None` where the chip has AGPRs and the metadata does not count them.
    agprs: Option<u32>,
    sgprs: u32,
    vgpr_spills: u32,
    sgpr_spills: u32,
    lds: u32,
    scratch: u32,
    dynamic_stack: bool,
    wave_size: u32,
    waves_per_simd: u32,
    limiter: &'static str,
    #[serde(flatten)]
    detail: Option<Box<Detail>>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let (search, names) = (self.filter.search(&self.inputs)?, DemangleCache::default());
        let mut out = output::stdout();
        let any = if self.json && self.sort.is_none() {
            self.stream(&search, &names, &mut out)?
        } else {
            let mut rows = Vec::new();
            let keep = |more| {
                rows.extend(more);
                anyhow::Ok(())
            };
            search.map_each(|found| self.rows(&found, &names), keep)?;
            self.sort.inspect(|&key| sort(&mut rows, key));
            if self.json {
                rows.iter().try_for_each(|row| output::json_line(&mut out, row))?;
            } else if !rows.is_empty() {
                table::write(&mut out, &rows)?;
                detail::write_if_alone(&mut out, &rows)?;
            }
            !rows.is_empty()
        };
        if !any && !status::has_failed() {
            status::note(if self.spills {
                "no kernel spills or uses scratch"
            } else {
                "no entry has a compiled kernel"
            });
        }
        Ok(out.flush()?)
    }

    /// Prints JSON without keeping it, and tells whether there was any.
    fn stream(&self, search: &Search, names: &DemangleCache, out: &mut dyn Write) -> Result<bool> {
        let lines = |found: Found| {
            let mut lines = Vec::new();
            self.rows(&found, names)?.iter().try_for_each(|row| output::json_line(&mut lines, row))?;
            Ok(lines)
        };
        let mut any = false;
        search.map_each(lines, |lines| {
            any |= !lines.is_empty();
            anyhow::Ok(out.write_all(&lines)?)
        })?;
        Ok(any)
    }

    fn rows(&self, found: &Found, names: &DemangleCache) -> Result<Vec<Row>, Error> {
        if found.entry.kind() != EntryKind::Elf {
            return Ok(Vec::new());
        }
        let mut kernels = found.entry.code_object()?.kernels()?;
        kernels.retain(|kernel| found.wants(&kernel.name) && (!self.spills || spills_or_uses_scratch(kernel)));
        let detailed = if self.json { found.is_narrowed() } else { kernels.len() == 1 };
        let (uri, target) = (Arc::from(found.entry.uri().to_string()), Arc::from(found.entry.target_name()));
        let row = |kernel: &Kernel<'_>| {
            let (metadata, descriptor) = (&kernel.metadata, &kernel.descriptor);
            let occupancy = kernel.occupancy(self.block, self.lds);
            Ok(Row {
                uri: Arc::clone(&uri),
                target: Arc::clone(&target),
                name: kernel.name.as_ref().into(),
                demangled: names.get(&kernel.name),
                vgprs: metadata.vgprs.unwrap_or(descriptor.vgprs()),
                agprs: metadata.agprs.or((!descriptor.chip().has_agprs()).then_some(0)),
                sgprs: metadata.sgprs.unwrap_or(descriptor.sgprs()),
                vgpr_spills: metadata.vgpr_spills,
                sgpr_spills: metadata.sgpr_spills,
                lds: metadata.lds_size,
                scratch: metadata.scratch_size,
                dynamic_stack: metadata.uses_dynamic_stack,
                wave_size: descriptor.wave_size().lanes(),
                waves_per_simd: occupancy.waves_per_simd,
                limiter: occupancy.limiter.name(),
                detail: detailed.then(|| Detail::of(kernel).map(Box::new)).transpose()?,
            })
        };
        kernels.iter().map(row).collect()
    }
}

fn spills_or_uses_scratch(kernel: &Kernel<'_>) -> bool {
    let metadata = &kernel.metadata;
    let amounts = [metadata.vgpr_spills, metadata.sgpr_spills, metadata.scratch_size, kernel.descriptor.scratch_size()];
    metadata.uses_dynamic_stack || amounts != [0; 4]
}

fn sort(rows: &mut [Row], key: Key) {
    match key {
        Key::Name => rows.sort_by(|one, other| one.demangled.cmp(&other.demangled)),
        Key::Target => rows.sort_by_cached_key(|row| row.target.parse::<wavetap_isa::Target>().ok()),
        Key::Vgprs => rows.sort_by_key(|row| Reverse(row.vgprs)),
        Key::Agprs => rows.sort_by_key(|row| Reverse(row.agprs)),
        Key::Sgprs => rows.sort_by_key(|row| Reverse(row.sgprs)),
        Key::Spills => rows.sort_by_key(|row| Reverse((row.vgpr_spills, row.sgpr_spills))),
        Key::Lds => rows.sort_by_key(|row| Reverse(row.lds)),
        Key::Scratch => rows.sort_by_key(|row| Reverse(row.scratch)),
        Key::Occupancy => rows.sort_by_key(|row| row.waves_per_simd),
    }
}
