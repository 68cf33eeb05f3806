//! `wavetap lint`: checks waits, hazards and metadata without running anything.

use std::collections::BTreeSet;
use std::ffi::OsString;

use anyhow::Result;
use wavetap_check::{LintResult, lint};
use wavetap_findings::{Finding, Findings, Kinds, Selection, Summary, Suppressions, Unit};
use wavetap_object::EntryKind;
use wavetap_object::text::counted;

use crate::delivery::Delivery;
use crate::files::Files;
use crate::options::checks::Checks;
use crate::options::findings::FindingFiles;
use crate::options::input::{self, Filter};
use crate::status::{self, Status};

/// The files of findings have the rest.
const MAX_PRINTED_PER_KERNEL: usize = 5;
const MAX_PRINTED: usize = 100;

/// Check waits, hazards and metadata on every path, without running anything
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wavetap lint gemm.co
  wavetap lint dist/*.whl --suppressions known.supp --sarif lint.sarif
  wavetap lint --only wait --target gfx942 --kernel attention libapp.so

The exit status is 3 after any error. Warnings do not change it.")]
#[command(mut_arg("leaks", |it| it.hide(true)))]
#[command(mut_arg("only", |it| it.help("Look only for these kinds: wait, hazard, unallocated-register or metadata")))]
pub(crate) struct Options {
    #[arg(value_name = "INPUT", required = true, help = input::HELP, value_hint = clap::ValueHint::AnyPath)]
    inputs: Vec<OsString>,
    #[command(flatten)]
    filter: Filter,
    /// Leave out the kernels that this glob matches
    #[arg(long, value_name = "GLOB")]
    exclude_kernel: Vec<String>,
    #[command(flatten)]
    files: FindingFiles,
    #[command(flatten)]
    checks: Checks,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let (kinds, mut selection) = (self.checks.kinds(Kinds::STATIC)?, Selection::default());
        (selection.excluded_kernels, selection.suppressions) = (self.exclude_kernel.clone(), Suppressions::for_rocm());
        self.checks.set_suppressions(&mut selection)?;
        let mut files = Files::with_code(&self.inputs)?;
        self.checks.add_files(files.write(self.files.outputs()));
        files.check()?;

        let (mut findings, mut summary, mut instructions) = (Findings::default(), Summary::default(), 0);
        // Warnings must not use up the room for errors.
        let (mut printed_errors, mut printed_warnings) = (0, 0);
        let check = |found: wavetap_object::Found| match found.entry.kind() {
            EntryKind::Elf => lint(&found, kinds, &selection),
            kind => {
                let mut result = LintResult::default();
                result.summary.gaps = BTreeSet::from([format!("{kind}, which is not machine code yet")]);
                Ok(result)
            }
        };
        let searched = self.filter.search(&self.inputs)?.including_functions().map_each(check, |result| {
            for of_kernel in result.findings.chunk_by(|one, other| one.location.kernel == other.location.kernel) {
                let mut errors_first = Vec::from_iter(of_kernel);
                errors_first.sort_by_key(|finding| !finding.is_fault_of_program());
                for finding in errors_first.into_iter().take(MAX_PRINTED_PER_KERNEL) {
                    let printed =
                        if finding.is_fault_of_program() { &mut printed_errors } else { &mut printed_warnings };
                    if *printed < MAX_PRINTED {
                        *printed += 1;
                        status::print_finding(finding);
                    }
                }
            }
            instructions += result.instructions;
            findings.add_distinct(result.findings);
            summary += &result.summary;
            anyhow::Ok(())
        });

        let (mut delivery, is_complete) =
            (Delivery::new(files.inputs().clone()), searched.is_ok() && !status::has_failed());
        self.files.deliver(&findings, is_complete && instructions > 0, &mut delivery);
        if let not_printed @ 1.. = findings.iter().count() - printed_errors - printed_warnings {
            let more = counted(not_printed, "more finding");
            status::note(format_args!("{more}; --findings FILE gets them all"));
        }
        if searched.is_ok() {
            self.checks.deliver(&findings, &summary, Unit::Function, &mut delivery);
        }
        delivery.record(searched);
        // The status is set first, so that trouble with an output cannot hide the findings.
        if findings.iter().any(Finding::is_fault_of_program) {
            status::report(&status::exit_with(Status::Finding as u8));
        } else if is_complete && instructions == 0 {
            delivery.fail(Status::Unsupported.error("none of the input's instructions were checked"));
        }
        delivery.finish(None)
    }
}
