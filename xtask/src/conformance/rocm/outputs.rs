//! The rules of `docs/reference/outputs.md` for the outputs that a HIP program's own processes write.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use anyhow::{Result, ensure};
use wavetap_testkit::{Compile, Run, workspace_root};

use crate::conformance::Depth;
use crate::rocm::{TARGETS, hip_program};

/// Shell functions for the cases. `launches` counts the dispatches of `work` in a log. One `./app` makes three.
const PRELUDE: &str = r#"
set -eux
run() { "$WAVETAP" run --gpu "$GPU" "$@"; }
launches() { grep -c '"kernel":"_Z4workPii"' "$1"; }
status() { "$@" && echo 0 >status || echo $? >status; }
tries=0
trace='--probe probes:number --at entry --arg u32:300 -k work --trace'
echo OLD >old
"#;

/// What must hold, and a script that fails if it does not.
const CASES: &[(&str, &str)] = &[
    (
        "a stream reaches run's own descriptor, whatever a script has done with that number",
        r#"{ echo earlier; run --dispatches /dev/fd/3 -- sh -c './app; ./app 3>old' 3>&1 >out; echo later; } >log
        [ "$(head -1 log) $(launches log) $(tail -1 log) $(wc -c <old)" = "earlier 6 later 0" ]"#,
    ),
    (
        "the reader of a named pipe gets the lines of all processes",
        r#"mkfifo pipe; cat pipe >log &
        until grep -q 'partner\|fifo\|pipe' /proc/$!/wchan || ((++tries > 50)); do sleep 0.1; done
        run --timeout 300 --dispatches pipe -- sh -c './app; ./app'; wait
        [ "$(launches log)" = 6 ]"#,
    ),
    (
        "a process that a script starts keeps its files",
        r#"status run --dispatches old --tool profile --report '%q{F}' -- sh -c 'F=probes ./app old probes' 2>said
        [ "$(cat status) $(cat old) $(head -c 4 probes | tail -c 3)" = "1 OLD ELF" ]; grep 'is an input' said"#,
    ),
    (
        "a closed pipe fails the run, but neither ends the program nor costs the report",
        r#"exec 3> >(:); wait $!
        status run $trace /dev/fd/3 --tool profile --report report -- ./app >out 2>said
        [ "$(cat status) $(head -1 out)" = "1 63" ]; grep 'Broken pipe' said; grep -q '"_Z4workPii"' report"#,
    ),
    (
        "a stalled reader does not hold up the timeout",
        r#"mkfifo pipe; exec 3<>pipe
        timeout -s KILL 60 "$WAVETAP" run --gpu "$GPU" --timeout 3 $trace - -- ./app >pipe 2>&1 || code=$?
        [ "$code" = 124 ]"#,
    ),
    (
        "after an exec, a dump is either saved or an error",
        r#"status run --dump offset:old -- ./app replace 2>said
        if [ "$(cat old)" = OLD ]; then [ "$(cat status)" = 1 ] && grep 'was not saved to old' said; fi
        run --dump offset:one -- ./app; status run --dump offset:two -- sh -c './app; ./app replace' 2>said
        if cmp one two; then [ "$(cat status)" = 1 ] && grep "one process's copy of offset was not saved" said; fi"#,
    ),
    (
        // Simulating a full disk needs root. Removing these folders makes the same writes fail.
        "a process that cannot record its results fails the run",
        r#"status run --tool profile --report report -- sh -c 'rmdir "$WAVETAP_TOOLS/processes"; ./app; mkdir "$WAVETAP_TOOLS/processes"' 2>said
        [ "$(cat status)" = 1 ]; grep 'results were lost' said; grep -q '"partial":true' report
        status run --stats old -- sh -c 'rmdir "$WAVETAP_SESSION/records"; ./app; mkdir "$WAVETAP_SESSION/records"' 2>said
        [ "$(cat status) $(cat old)" = "1 OLD" ]; grep 'results were lost' said"#,
    ),
];

pub fn check(depth: Depth) -> Result<String> {
    let probes = Compile::file(workspace_root().join("xtask/rocm/probes.c"));
    let probes = probes.with_file("wavetap.h", depth.wavetap().arg("header").bytes()).gpu(TARGETS[0]).flags(["-O2"]);
    let (probes, wavetap) = (probes.bytes(), depth.wavetap());
    for (rule, script) in CASES {
        let directory = tempfile::tempdir()?;
        fs::write(directory.path().join("probes"), &probes)?;
        symlink(hip_program("tools"), directory.path().join("app"))?;
        let mut shell = Command::new("bash");
        shell.arg("-c").arg(format!("{PRELUDE}{script}")).current_dir(directory.path());
        let output = shell.env("WAVETAP", wavetap.get_program()).env("GPU", TARGETS[0]).outcome();
        let said = fs::read_to_string(directory.path().join("said")).unwrap_or_default();
        ensure!(output.status.success(), "{rule}:\n{}{said}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(format!("{} rules for the outputs of a HIP program's processes", CASES.len()))
}
