//! Runs a dispatch until it ends, and explains why if it does not finish.

use wavetap_emu::{Checks, Dispatch, FaultKind, Outcome, Stats};
use wavetap_findings::{Finding, Kind};
use wavetap_runtime::explain::Explainer;

use crate::client::Client;
use crate::error::Error;
use crate::gpu::Gpu;
use crate::host::LaunchHost;

/// Returns what the dispatch has executed and, if it did not finish, the finding that says why.
pub(crate) fn execute(
    gpu: &Gpu,
    dispatch: &Dispatch,
    checks: Checks,
    client: &dyn Client,
) -> Result<(Stats, Option<Finding>), Error> {
    let host = LaunchHost::new(gpu, dispatch, client);
    let mut execution = gpu.device.start_with(dispatch, checks)?;
    let ending = execution.run(&host);
    if matches!(ending, Ok(Outcome::Finished)) {
        return Ok((execution.stats(), None));
    }
    let explainer = Explainer { buffers: &host.buffer_names(), ..gpu.explainer(dispatch) };
    let mut finding = match ending {
        Ok(_) if host.is_past_deadline() => explainer.timeout(&execution),
        Ok(_) => explainer.interruption(&execution),
        Err(fault) if matches!(fault.kind, FaultKind::Deadlock) => explainer.deadlock(&execution),
        Err(fault) => explainer.fault(&fault),
    };
    if finding.kind == Kind::Trap {
        finding.notes.extend(host.complaint());
    }
    Ok((execution.stats(), Some(finding)))
}
