//! The rules of `docs/reference/outputs.md`, for every command.
//! What needs ROCm is in `cargo xtask conformance outputs`.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use wavetap_testkit::{Compile, Run};

use crate::support::{BINARY, Expect, Scratch, read_sample, wavetap};

const KERNEL: &str = r#"
__attribute__((visibility("protected"))) int total;
__attribute__((amdgpu_kernel, visibility("protected"))) void k(int *out) { out[__builtin_amdgcn_workgroup_id_x()] = 1; }
"#;
const PROBE: &str = "#include \"wavetap.h\"\nvoid p(unsigned long address) { wavetap_emit(&address, 8); }";

const LAUNCH: &str = "launch kernel --grid 1 --block 1";
/// This emits 512 bytes for each workgroup, and so far more than a pipe holds.
const TRACED: &str = "launch kernel --grid 1000 --block 64 --probe probe:p --at memory --arg address";
const RUN: &str = "run --gpu gfx90a";
const ONE: [u8; 4] = 1i32.to_le_bytes();

/// A directory with `kernel`, `probe`, a program `app`, and a file `old` that holds `OLD`.
fn setup() -> Scratch {
    let scratch = Scratch::new();
    let probe = Compile::c(PROBE).with_file("wavetap.h", wavetap("header").bytes());
    scratch.write("kernel", Compile::c(KERNEL).gpu("gfx90a").flags(["-O2"]).bytes());
    scratch.write("probe", probe.gpu("gfx90a").flags(["-O2"]).bytes());
    scratch.write("old", "OLD\n");
    fs::copy("/bin/true", scratch.path("app")).unwrap();
    scratch
}

/// A script in which `$W` is wavetap.
fn shell(scratch: &Scratch, script: &str) -> Command {
    let mut command = Command::new("bash");
    command.args(["-c", script]).env("W", BINARY).current_dir(scratch.root());
    command
}

fn read(scratch: &Scratch, name: &str) -> Vec<u8> {
    fs::read(scratch.path(name)).unwrap()
}

fn mode(scratch: &Scratch, name: &str) -> u32 {
    scratch.path(name).metadata().unwrap().permissions().mode() & 0o7777
}

fn set_mode(scratch: &Scratch, name: &str, mode: u32) {
    fs::set_permissions(scratch.path(name), Permissions::from_mode(mode)).unwrap();
}

fn names(scratch: &Scratch) -> Vec<String> {
    let entries = scratch.root().read_dir().unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn closed_pipe() -> io::PipeWriter {
    io::pipe().unwrap().1
}

/// A command line for each kind of output that is named by the user, with `NAME` in its place.
fn writers(name: &str) -> Vec<String> {
    let lines = [
        format!("{LAUNCH} out:NAME:4"),
        format!("{LAUNCH} out:/dev/null:4 --dump total:NAME"),
        format!("{LAUNCH} out:/dev/null:4 --stats NAME"),
        format!("{LAUNCH} out:/dev/null:4 --tool profile --report NAME"),
        format!("{LAUNCH} out:/dev/null:4 --probe probe:p --at memory --arg address --trace NAME"),
        format!("{LAUNCH} out:/dev/null:4 --probe probe:p --at memory --arg address --sites NAME"),
        "debug --batch --ex run kernel --grid 1 --block 1 out:NAME:4".into(),
        "instrument kernel --tool profile -o NAME".into(),
        "disasm kernel --cfg NAME".into(),
        format!("{RUN} --stats NAME -- true kernel"),
        format!("{RUN} --tool profile --report NAME -- true kernel"),
    ];
    lines.map(|line| line.replace("NAME", name)).into()
}

#[test]
fn no_output_replaces_an_input_under_any_name() {
    let scratch = setup();
    let code = read(&scratch, "kernel");
    symlink("kernel", scratch.path("link")).unwrap();
    fs::hard_link(scratch.path("kernel"), scratch.path("twin")).unwrap();
    for line in ["./kernel", "link", "twin"].into_iter().flat_map(writers) {
        scratch.wavetap(&line).fails(1, "is an input");
    }
    let uri = format!("file://{}#offset=0&size={}", scratch.path("kernel").display(), code.len());
    scratch.wavetap("disasm --cfg kernel").arg(&uri).fails(1, "is an input");
    shell(&scratch, &format!("$W {LAUNCH} out:/dev/stdout:4 >>kernel")).fails(1, "is an input");
    assert!(read(&scratch, "kernel") == code);
}

#[test]
fn only_an_io_buffer_may_replace_the_file_that_it_read() {
    let scratch = setup();
    scratch.wavetap(&format!("{LAUNCH} in:old --stats old")).fails(1, "is an input");
    scratch.wavetap(&format!("{LAUNCH} out:old:4 --set total:in:old")).fails(1, "is an input");
    scratch.wavetap(&format!("{RUN} --set total:in:old --dump total:old -- true")).fails(1, "is an input");
    assert_eq!(read(&scratch, "old"), b"OLD\n");
    scratch.wavetap(&format!("{LAUNCH} io:old:./old")).bytes();
    assert_eq!(read(&scratch, "old"), ONE);
}

#[test]
fn no_output_replaces_a_script_or_a_report_that_is_read() {
    let scratch = setup();
    scratch.write("script", "run\n");
    scratch.wavetap("debug --batch -x script kernel --grid 1 --block 1 out:script:4").fails(1, "is an input");
    scratch.wavetap(&format!("{LAUNCH} out:old:4 --rewriter")).arg("cat - old").fails(1, "is an input");
    scratch.wavetap(&format!("{LAUNCH} out:-:4 --tool profile --report report")).bytes();
    scratch.wavetap("report report report -o report").fails(1, "is an input");
    scratch.wavetap("report report --pprof report").fails(1, "is an input");
}

#[test]
fn code_in_an_input_directory_is_an_input_and_other_files_are_not() {
    let scratch = setup();
    let launch = |result| scratch.wavetap(&format!("launch . --kernel k --grid 1 --block 1 out:{result}:4"));
    launch("probe").fails(1, "is an input");
    launch("old").bytes();

    scratch.write("objects/kernel-1-gfx90a.co", read(&scratch, "probe"));
    scratch.wavetap("extract kernel objects -o objects").fails(1, "is an input");
    assert!(read(&scratch, "objects/kernel-1-gfx90a.co") == read(&scratch, "probe"));
}

#[test]
fn roc_obj_extract_keeps_its_inputs_and_finishes_despite_a_closed_pipe() {
    let scratch = setup();
    let extract = |uris: &str| {
        let mut command = scratch.wavetap(&format!("-v {uris}"));
        command.arg0("roc-obj-extract");
        command
    };
    extract("file://kernel#offset=0&size=8 file://probe#offset=0&size=8").stdout(closed_pipe()).ends_with(0);
    assert_eq!(read(&scratch, "probe-offset0-size8.co").len(), 8);
    extract("file://probe#offset=0&size=8 file://probe-offset0-size8.co#offset=0&size=4").fails(1, "is an input");
}

#[test]
fn no_output_of_run_replaces_the_program_or_a_file_in_its_arguments() {
    let scratch = setup();
    scratch.wavetap(&format!("{RUN} --trace ./app data")).fails(1, "would be lost");
    scratch.wavetap(&format!("{RUN} --trace ./app true")).fails(1, "is a program");
    scratch.wavetap(&format!("{RUN} --dispatches app -- app")).env("PATH", scratch.root()).fails(1, "is an input");
    scratch.wavetap(&format!("{RUN} --dispatches old -- ./app --data=old")).fails(1, "is an input");
    scratch.wavetap(&format!("{RUN} --dispatches %q{{F}} -- ./app old")).env("F", "old").fails(1, "is an input");
    shell(&scratch, &format!("$W {RUN} --dispatches old -- cat <old")).fails(1, "is an input");
    // Only the process that opens the GPU knows what this name comes to.
    let mut late = scratch.wavetap(&format!("{RUN} --stats %q{{F}} -- sh -c"));
    late.args(["F=old sh -c ': </dev/dri/renderD224'", "old"]).fails(1, "is an input");
    assert!(read(&scratch, "app") == fs::read("/bin/true").unwrap() && read(&scratch, "old") == b"OLD\n");
}

#[test]
fn a_stream_is_emptied_only_if_the_program_starts() {
    let scratch = setup();
    for name in ["old", "%q{NAME}"] {
        scratch.write("old", "OLD\n");
        let run = |program| {
            let mut command = scratch.wavetap(&format!("{RUN} --dispatches {name} -- {program}"));
            command.env("NAME", "old");
            command
        };
        run("./typo").fails(1, "cannot run ./typo");
        assert_eq!(read(&scratch, "old"), b"OLD\n");
        run("./app").bytes();
        assert_eq!(read(&scratch, "old"), b"");
    }
}

#[test]
fn two_outputs_cannot_share_a_file() {
    let scratch = setup();
    symlink("new", scratch.path("link")).unwrap();
    scratch.wavetap(&format!("{LAUNCH} out:new:4 --stats link")).fails(2, "named for two outputs");
    scratch.wavetap(&format!("{RUN} --stats a%p --dispatches a%p -- true")).fails(2, "named for two outputs");
}

#[test]
fn a_descriptor_is_written_at_its_current_position() {
    let scratch = setup();
    symlink("/dev/stdout", scratch.path("link")).unwrap();
    let stats = |name| format!("{LAUNCH} out:/dev/null:4 --stats {name}");
    let mut lines = Vec::from(["/dev/fd/3", "/proc/self/fd/3", "/dev/stderr", "link", "log"].map(stats));
    lines.extend(writers("/dev/stdout"));
    for line in lines {
        shell(&scratch, &format!("{{ echo earlier; $W {line} || exit; echo later; }} >log 2>&1 3>&1")).bytes();
        let log = read(&scratch, "log");
        assert!(log.starts_with(b"earlier\n") && log.ends_with(b"later\n") && log.len() > 14, "{line}");
    }
    shell(&scratch, &format!("$W {LAUNCH} out:/dev/fd/3:4 3>>old")).bytes();
    assert_eq!(read(&scratch, "old"), [*b"OLD\n", ONE].concat());
    shell(&scratch, &format!("$W {LAUNCH} out:/dev/fd/3:4 3<old")).fails(1, "cannot write /dev/fd/3");
}

#[test]
fn a_host_library_goes_through_a_pipe_whole() {
    let scratch = Scratch::new();
    scratch.write("library", read_sample("two-bundles.so"));
    scratch.wavetap("instrument library --tool profile -o copy").bytes();
    assert!(scratch.wavetap("instrument library --tool profile -o -").bytes() == read(&scratch, "copy"));
}

#[test]
fn named_pipes_and_dangling_links_are_written_through_and_not_replaced() {
    let scratch = setup();
    let script = format!("mkfifo pipe; cat pipe & $W {LAUNCH} out:pipe:4; wait");
    assert_eq!(shell(&scratch, &script).bytes(), ONE);
    assert!(scratch.path("pipe").metadata().unwrap().file_type().is_fifo());

    symlink("target", scratch.path("link")).unwrap();
    scratch.wavetap(&format!("{LAUNCH} out:link:4")).bytes();
    assert!(scratch.path("link").is_symlink() && read(&scratch, "target") == ONE);
}

#[test]
fn a_replaced_file_keeps_its_mode_and_a_new_one_follows_the_umask() {
    let scratch = setup();
    for (line, kept) in writers("old").into_iter().zip([0o600, 0o666, 0o750].into_iter().cycle()) {
        scratch.write("old", "OLD\n");
        set_mode(&scratch, "old", kept);
        shell(&scratch, &format!("umask 022; $W {line}")).bytes();
        assert!(mode(&scratch, "old") == kept && read(&scratch, "old") != b"OLD\n", "{line}");
    }
    shell(&scratch, &format!("umask 027; $W {LAUNCH} out:new:4")).bytes();
    assert_eq!(mode(&scratch, "new"), 0o640);
}

#[test]
fn a_read_only_file_is_refused() {
    let scratch = setup();
    fs::hard_link(scratch.path("old"), scratch.path("kernel-1-gfx90a.co")).unwrap();
    set_mode(&scratch, "old", 0o444);
    let others = [format!("{RUN} --dispatches old -- true"), "extract kernel -o .".into()];
    for line in writers("old").into_iter().chain(others) {
        scratch.wavetap(&line).fails(1, "the file is read-only");
    }
    assert_eq!(read(&scratch, "old"), b"OLD\n");
}

#[test]
fn a_signal_leaves_the_old_file_and_no_temporary_one() {
    let scratch = setup();
    let before = names(&scratch);
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGKILL] {
        // The rewriter runs once both outputs have been started, and then waits for the end of this test's pipe.
        let mut command = scratch.wavetap("instrument kernel -o old --probe probe:p --at memory --arg address");
        command.args(["--sites", "sites", "--rewriter", "echo >&2; while echo >&2; do sleep 0.1; done"]);
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(child.stderr.take().unwrap());
        said.read_line(&mut String::new()).unwrap();
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal as i32));
        assert_eq!((names(&scratch), read(&scratch, "old")), (before.clone(), b"OLD\n".to_vec()));
    }
}

#[test]
fn a_full_disk_or_a_closed_pipe_fails_every_output() {
    let scratch = setup();
    for line in writers("/dev/full") {
        let (printed, said) = scratch.wavetap(&line).ends_with(1);
        assert!((printed + &said).contains("cannot write /dev/full: No space left"), "{line}: {said}");
    }
    for line in writers("/dev/stdout").into_iter().chain(["extract kernel -o -".into()]) {
        scratch.wavetap(&line).stdout(closed_pipe()).fails(1, "Broken pipe");
    }
    for line in ["header", "completions bash", "--help"] {
        wavetap(line).stdout(File::create("/dev/full").unwrap()).fails(1, "No space left");
        assert_eq!(wavetap(line).stdout(closed_pipe()).ends_with(0).1, "");
    }
}

#[test]
fn no_result_of_a_launch_replaces_the_source_in_its_summary() {
    let scratch = Scratch::new();
    let here = format!("-fdebug-compilation-dir={}", scratch.root().display());
    scratch.write("k.c", KERNEL);
    scratch.write("kernel", Compile::named("k.c", KERNEL).gpu("gfx90a").flags(["-O2", "-g", &here]).bytes());
    for outputs in ["out:out:4 --report k.c", "out:out:4 --stats k.c", "out:k.c:4"] {
        scratch.wavetap(&format!("{LAUNCH} --tool profile {outputs}")).fails(1, "is an input");
    }
    assert_eq!(read(&scratch, "k.c"), KERNEL.as_bytes());
}

#[test]
fn a_code_object_does_not_share_standard_output() {
    let line = "instrument kernel -o - --probe probe:p --at memory --arg address --sites /dev/stdout";
    setup().wavetap(line).fails(2, "only one result");
}

#[test]
fn a_summary_stays_out_of_the_data_on_standard_output() {
    let scratch = setup();
    let profiled = format!("{LAUNCH} out:result:4000 --tool profile");
    scratch.wavetap(&format!("{profiled} --report report")).text();
    for line in [&format!("{profiled} --report /dev/stdout"), "report report -o /dev/stdout"] {
        assert_eq!(scratch.wavetap(line).json().len(), 1, "{line}");
    }
    let traced = |more| scratch.wavetap(&format!("{TRACED} out:result:4000 --trace - {more}")).outcome();
    let (plain, profiled) = (traced(""), traced("--tool profile"));
    assert!(!plain.stdout.is_empty() && profiled.stdout.len() == plain.stdout.len());
    assert!(String::from_utf8_lossy(&profiled.stderr).contains("Profile"));
}

#[test]
fn a_report_does_not_replace_the_source_that_it_shows() {
    let scratch = Scratch::new();
    let source = scratch.write("k.c", "__attribute__((amdgpu_kernel)) void k(int *out) { *out = 1; }");
    let mut compile = wavetap_testkit::llvm("clang");
    compile.args("--target=amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -O2 -g k.c -o kernel".split(' '));
    compile.current_dir(scratch.root()).bytes();
    scratch.wavetap("launch kernel --grid 1 --block 1 out:o:4 --tool profile --report report").text();
    scratch.wavetap("report report --annotate source -o k.c").fails(1, "k.c is an input");
    assert!(std::fs::read_to_string(source).unwrap().contains("*out = 1"));
}

#[test]
fn a_closed_pipe_does_not_keep_other_outputs_from_being_saved() {
    let scratch = setup();
    scratch.wavetap(&format!("{TRACED} out:old:4000 --trace -")).stdout(closed_pipe()).fails(1, "Broken pipe");
    assert_eq!(read(&scratch, "old"), ONE.repeat(1000));

    let mut listing = scratch.wavetap(&format!("{LAUNCH} out:-:u32x100000 --tool profile --report report"));
    assert_eq!(listing.stdout(closed_pipe()).ends_with(0).1, "");
    assert!(scratch.wavetap("report report").text().contains("Profile"));
}

#[test]
fn a_listing_that_is_cut_short_hides_no_failure() {
    let scratch = setup();
    let mut run = scratch.wavetap(&format!("{RUN} --tool profile --dump total:old -- true"));
    run.stdout(closed_pipe()).fails(1, "no device variable is named total");
    let mut debug = scratch.wavetap("debug --batch --ex help --ex run kernel --grid 1 --block 1 out:old:4");
    debug.stdout(closed_pipe()).fails(1, "Broken pipe");
}

#[test]
fn a_stalled_reader_does_not_delay_the_timeout() {
    let scratch = setup();
    shell(&scratch, "mkfifo unread").bytes();
    let lines = [
        format!("{TRACED} out:old:4000 --timeout 0.2 --trace -"),
        format!("{TRACED} out:old:4000 --timeout 0.2 --trace - 2>&1"),
        format!("{TRACED} out:old:4000 --timeout 0.2 --trace unread"),
        format!("{LAUNCH} out:-:u32x100000 --timeout 0.2"),
        format!("{LAUNCH} out:unread:4 --timeout 0.2"),
        format!("{RUN} --stats unread --timeout 0.2 -- true"),
        format!("{RUN} --tool profile --timeout 0.2 -- yes"),
    ];
    // If wavetap hangs, `timeout` ends it with another status than its own 124.
    let start = |line: &String| {
        let mut command = shell(&scratch, &format!("timeout -s KILL 60 $W {line}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        (child.stdout.take(), child)
    };
    for (line, (_unread, mut child)) in lines.iter().zip(Vec::from_iter(lines.iter().map(start))) {
        assert_eq!(child.wait().unwrap().code(), Some(124), "{line}");
    }
}

#[test]
fn temporary_directories_are_private_and_an_empty_tmpdir_is_unset() {
    let scratch = setup();
    let inner = r#"stat -c "%a %n" "$WAVETAP_SESSION" "$WAVETAP_TOOLS""#;
    let text = shell(&scratch, &format!("umask 0; TMPDIR= $W {RUN} -- sh -c '{inner}'")).text();
    assert_eq!(text.lines().filter(|line| line.starts_with("700 /tmp/wavetap-")).count(), 2, "{text}");

    let mut launch = scratch.wavetap(&format!("{LAUNCH} out:-:4 --rewriter"));
    let (_, said) = launch.arg("readlink /dev/fd/0 >&2; cat").env("TMPDIR", "").ends_with(0);
    assert!(said.starts_with("/tmp/") && said.matches('/').count() == 2, "{said}");
}
