//! Checks that GDB can attach to a program whose kernel is running.

use anyhow::{Result, ensure};

use super::spinning::Spinning;
use super::{Gpu, wave_count};
use crate::rocm::in_order;

/// Attaches twice to a running kernel, steps a wave while the program is stopped, and detaches.
pub(super) fn attach(gpu: &Gpu) -> Result<()> {
    let program = Spinning::start(gpu, 3)?;
    let attach = &*format!("attach {}", program.program);
    let last = "eval \"thread %d\", $_inferior_thread_count";
    let step = [last, "set scheduler-locking on", "set $start = $pc", "stepi", "print $pc != $start"];
    let text = gpu.session(&[&[attach, "info threads"], &step[..], &["detach", attach, "info threads"]].concat())?;
    ensure!(wave_count(&text) == 2 * 3, "GDB should list the waves that spin, twice:\n{text}");
    in_order(&text, &["(AMDGPU Wave", "= true", "detached", "detached"])?;
    program.finish()
}

pub(super) fn killed_debugger(gpu: &Gpu) -> Result<()> {
    let program = Spinning::start(gpu, 3)?;
    let attach = &*format!("attach {}", program.program);
    let text = gpu.session(&[attach, "info threads", "shell kill -KILL $PPID"])?;
    ensure!(wave_count(&text) == 3 && !text.contains("detached"), "GDB should die with the waves stopped:\n{text}");
    program.finish()
}
