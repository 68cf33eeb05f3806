//! `wavetap kernels`: lists the resources that each kernel uses.

mod detail;
pub(super) mod table;

use std::cmp::Reverse;
use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use wavetap_object::{DemangleCache, Error, Found, Kernel, KernelRow, LaunchShape, Search};

use crate::options::input::{self, Filter};
use crate::{output, status};

/// Show each kernel's registers, spills, LDS, scratch and occupancy
///
/// If only one kernel matches, its arguments and descriptor are shown too.
///
/// The counts come from the kernel's metadata: they are the registers that it uses, which the GPU rounds up. From CDNA
/// 2 on, VGPR includes the AGPRs. SPILLS counts vector (v) and scalar (s) registers, but not those that a called
/// function spills. LDS is in bytes per workgroup, and SCRATCH in bytes per lane, with a + if the kernel also needs a
/// dynamic stack.
///
/// WAVES is the occupancy in waves per SIMD, and LIMIT is the resource that bounds it. WAVES is an upper bound, unless
/// you describe the launch with --block and --lds.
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
    /// Sort by this column: the highest counts first, or the lowest occupancy first
    #[arg(long, value_name = "KEY")]
    sort: Option<SortKey>,
    /// Only kernels that spill or use scratch
    #[arg(long, visible_alias = "scratch")]
    spills: bool,
    /// Compute the occupancy for workgroups of this size
    #[arg(long, value_name = "X[,Y,Z]", value_parser = work_items)]
    block: Option<u32>,
    /// Compute the occupancy with this much dynamic LDS per workgroup
    #[arg(long, value_name = "BYTES", default_value_t = 0, value_parser = crate::options::numbers::unsigned::<u32>)]
    lds: u32,
    /// Print one JSON object a line; with --kernel, each has the arguments and the descriptor
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SortKey {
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
    let product =
        crate::options::numbers::dimensions(text).ok().map(|sizes| sizes.into_iter().fold(1, u32::saturating_mul));
    product.filter(|&product| product <= 1024).ok_or("expected one to three sizes whose product is from 1 to 1024")
}

impl Options {
    pub fn run(self) -> Result<()> {
        let (search, names) = (self.filter.search(&self.inputs)?, DemangleCache::default());
        let mut out = output::stdout();
        let has_rows = if self.json && self.sort.is_none() {
            self.stream_json(&search, &names, &mut out)?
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
                detail::write_if_one_kernel(&mut out, &rows)?;
            }
            !rows.is_empty()
        };
        if !has_rows && !status::has_failed() {
            status::note(if self.spills {
                "no kernel spills or uses scratch"
            } else {
                "the input has no kernels in machine code; bitcode and SPIR-V are not examined"
            });
        }
        Ok(out.flush()?)
    }

    /// Prints each object's JSON as soon as it is ready, to save memory. Returns whether there was any.
    fn stream_json(&self, search: &Search, names: &DemangleCache, out: &mut dyn Write) -> Result<bool> {
        let lines = |found: Found| {
            let mut lines = Vec::new();
            self.rows(&found, names)?.iter().try_for_each(|row| output::json_line(&mut lines, row))?;
            Ok(lines)
        };
        let mut has_rows = false;
        search.map_each(lines, |lines| {
            has_rows |= !lines.is_empty();
            anyhow::Ok(out.write_all(&lines)?)
        })?;
        Ok(has_rows)
    }

    fn rows(&self, found: &Found, names: &DemangleCache) -> Result<Vec<KernelRow>, Error> {
        let mut kernels = found.summaries(LaunchShape { block: self.block, dynamic_lds: self.lds }, names)?;
        kernels.retain(|(kernel, _)| !self.spills || spills_or_uses_scratch(kernel));
        let detailed = if self.json { found.is_narrowed() } else { kernels.len() == 1 };
        kernels.into_iter().map(|kernel| KernelRow::new(kernel, found.entry.version(), detailed)).collect()
    }
}

fn spills_or_uses_scratch(kernel: &Kernel<'_>) -> bool {
    let metadata = &kernel.metadata;
    let amounts = [metadata.vgpr_spills, metadata.sgpr_spills, metadata.scratch_size, kernel.descriptor.scratch_size()];
    metadata.uses_dynamic_stack || amounts != [0; 4]
}

fn sort(rows: &mut [KernelRow], key: SortKey) {
    match key {
        SortKey::Name => rows.sort_by(|one, other| one.kernel.demangled.cmp(&other.kernel.demangled)),
        SortKey::Target => rows.sort_by_cached_key(|row| row.kernel.target.parse::<wavetap_isa::Target>().ok()),
        SortKey::Vgprs => rows.sort_by_key(|row| Reverse(row.kernel.resources.vgprs)),
        SortKey::Agprs => rows.sort_by_key(|row| Reverse(row.kernel.resources.agprs)),
        SortKey::Sgprs => rows.sort_by_key(|row| Reverse(row.kernel.resources.sgprs)),
        SortKey::Spills => {
            rows.sort_by_key(|row| Reverse((row.kernel.resources.vgpr_spills, row.kernel.resources.sgpr_spills)))
        }
        SortKey::Lds => rows.sort_by_key(|row| Reverse(row.kernel.resources.lds)),
        SortKey::Scratch => rows.sort_by_key(|row| Reverse(row.kernel.resources.scratch)),
        SortKey::Occupancy => rows.sort_by_key(|row| row.kernel.resources.waves_per_simd),
    }
}
