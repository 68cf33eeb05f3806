//! `wavetap ls --needs`: says whether the input has code for each of some GPUs.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::json;
use wavetap_isa::Target;
use wavetap_object::text::counted;
use wavetap_object::{Coverage, Gap, Search, Shortfall, Verdict};

use crate::output;
use crate::status::{self, Status};
use crate::terminal::escape;

pub(super) fn run(search: &Search, ids: &[String], json: bool) -> Result<()> {
    let gpus = ids.iter().map(|id| id.parse()).collect::<Result<Vec<Target>, _>>()?;
    let answers = search.coverage(&gpus)?;
    let had_error = status::has_failed();
    let status = match answers.iter().map(Coverage::verdict).min() {
        Some(Verdict::Missing) => Some(Status::Finding),
        Some(Verdict::Unknown) => Some(Status::Unsupported),
        _ => None,
    };
    // The exit status is set before printing, so that a closed pipe cannot turn missing code into success.
    status.inspect(|&status| status::report(&status::exit_with(status as u8)));
    // One that was named as an input has had its error.
    for package in answers.iter().take(1).flat_map(|it| &it.empty_packages).filter(|_| !had_error) {
        status::note(format_args!(
            "{package} has no GPU code, and does not count; name it as an input to require some"
        ));
    }
    let mut out = output::stdout();
    for answer in &answers {
        if json { write_json(&mut out, answer) } else { write_text(&mut out, answer) }?;
    }
    Ok(out.flush()?)
}

fn verdict_name(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Missing => "missing",
        Verdict::CompiledAtRunTime => "compiled at run time",
        Verdict::Present => "present",
        _ => "unknown",
    }
}

fn write_json(out: &mut dyn Write, answer: &Coverage) -> io::Result<()> {
    let gap = |gap: &Gap| {
        let Gap { place, bundle, member, targets, reason, .. } = gap;
        json!({
            "verdict": verdict_name(gap.verdict), "place": place, "bundle": bundle, "member": member, "has": targets,
            "reason": reason,
        })
    };
    let gaps: Vec<_> = answer.gaps.iter().map(gap).collect();
    let warning = |it: &Shortfall| json!({"place": it.place, "kernels": it.kernels, "usual": it.usual});
    let warnings: Vec<_> = answer.shortfalls.iter().map(warning).collect();
    let (target, verdict) = (answer.gpu.to_string(), verdict_name(answer.verdict()));
    let line =
        json!({"target": target, "verdict": verdict, "bundles": answer.total, "gaps": gaps, "warnings": warnings});
    output::json_line(out, &line)
}

fn write_text(out: &mut dyn Write, answer: &Coverage) -> io::Result<()> {
    let Coverage { gpu, total, gaps, shortfalls, .. } = answer;
    for gap in gaps {
        let bundle = gap.bundle.map(|number| format!("bundle {number}, ")).unwrap_or_default();
        let member = gap.member.as_ref().map(|member| format!("member {member}, ")).unwrap_or_default();
        let has = || match Vec::from_iter(gap.targets.iter().cloned()).join(" ") {
            targets if targets.is_empty() => "in no .kpack archive".to_owned(),
            targets => format!("has {targets}"),
        };
        let detail = gap.reason.clone().unwrap_or_else(has);
        writeln!(
            out,
            "{}",
            escape(&format!("{gpu}: {}: {} ({bundle}{member}{detail})", verdict_name(gap.verdict), gap.place))
        )?;
    }
    for Shortfall { place, kernels, usual, .. } in shortfalls {
        let (place, kernels) = (escape(place), counted(kernels, "kernel"));
        writeln!(out, "{gpu}: warning: far fewer kernels: {place} (has {kernels}, where other GPUs have {usual})")?;
    }
    let count = |verdict| gaps.iter().filter(|gap| gap.verdict == verdict).count();
    let of_total = |count: usize| format!("{count} of {}", counted(total, "bundle"));
    let summary = match answer.verdict() {
        Verdict::Missing => format!("no: no code in {}", of_total(count(Verdict::Missing))),
        Verdict::Present => format!("yes: code in {}", of_total(*total)),
        verdict @ Verdict::CompiledAtRunTime => format!("yes: {} compiled at run time", of_total(count(verdict))),
        _ => "unknown: some of the code could not be examined".to_owned(),
    };
    writeln!(out, "{gpu}: {summary}")
}
