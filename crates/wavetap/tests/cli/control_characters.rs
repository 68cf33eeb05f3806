//! Text from a binary stays text in every command, whatever characters it holds.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use wavetap_testkit::{Compile, Run, sample};

use crate::support::{BINARY, Expect, Scratch, read_sample, replaced, wavetap};

/// Stands in every name of [`SOURCE`] until the object is built.
const PLACEHOLDER: &str = "PLACEHOLDER0123456";
/// Clears the screen in two ways, reverses the text, and starts a line of its own.
const HOSTILE: &str = "\x1b[2J\u{9b}\u{202e}\r\x07\nFORGED";

const SOURCE: &str = r#"
#define EXPORTED __attribute__((visibility("protected")))
typedef struct typePLACEHOLDER0123456 { int memberPLACEHOLDER0123456; } Record;
EXPORTED __attribute__((section(".dataPLACEHOLDER0123456"))) int globalPLACEHOLDER0123456 = 1;
static inline __attribute__((always_inline)) void inlinedPLACEHOLDER0123456(int *p, int n) {
    p[n] = globalPLACEHOLDER0123456; // COMMENT
}
__attribute__((noinline)) static void calledPLACEHOLDER0123456(int *p, int n) {
    Record localPLACEHOLDER0123456 = {n};
    inlinedPLACEHOLDER0123456(p, localPLACEHOLDER0123456.memberPLACEHOLDER0123456);
}
EXPORTED __attribute__((amdgpu_kernel)) void firstPLACEHOLDER0123456(int *argumentPLACEHOLDER0123456, int n) {
    __asm__ volatile("s_branch labelPLACEHOLDER0123456\nlabelPLACEHOLDER0123456:");
    calledPLACEHOLDER0123456(argumentPLACEHOLDER0123456, n);
}
EXPORTED __attribute__((amdgpu_kernel)) void oddPLACEHOLDER0123456(int n) {
    if (n == 7) __asm__ volatile(".long 0xffffffff");
}
"#;

fn hostile(bytes: &[u8]) -> Vec<u8> {
    replaced(bytes, PLACEHOLDER.as_bytes(), HOSTILE.as_bytes())
}

/// A directory with the object as `k`, its source, a bundle and an archive of it, and an object that needs a symbol.
fn prepare() -> Scratch {
    let (scratch, source) = (Scratch::new(), SOURCE.replace("COMMENT", "\x1b[2J\u{9b}\u{202e}\x07"));
    let flags = ["-O0", "-g", "-fdebug-compilation-dir=.", "-fno-discard-value-names", "-w"];
    let object = hostile(&Compile::named(&format!("file{PLACEHOLDER}.c"), &source).gpu("gfx90a").flags(flags).bytes());
    scratch.write(format!("file{HOSTILE}.c"), source);
    scratch.write("k", &object);
    scratch.write(format!("folder/whole{HOSTILE}"), &object);
    scratch.write(format!("damaged/cut{HOSTILE}"), &object[..100]);
    scratch.write("package", wavetap_testkit::packages::pack("app.tar.gz", &scratch.path("damaged")));
    scratch.write(format!("{PLACEHOLDER}.o"), &object);
    Command::new("ar").args(["rcS", "archive", &format!("{PLACEHOLDER}.o")]).current_dir(scratch.root()).bytes();
    scratch.write("archive", replaced(&fs::read(scratch.path("archive")).unwrap(), b"PLACEHOLDER", b"\x1b[2J\rFORGED"));
    let id = b"amdgcn-amd-amdhsa-";
    scratch.write("bundle", replaced(&read_sample("bare-bundle.hipfb"), id, HOSTILE.as_bytes()));
    scratch.write("probe", Compile::c("void nothing(void) {}").gpu("gfx90a").flags(["-O2"]).bytes());
    let needy = format!("extern int {PLACEHOLDER}; __attribute__((amdgpu_kernel)) void k(void) {{ {PLACEHOLDER}++; }}");
    let needy = format!("#pragma GCC visibility push(default)\n{needy}");
    scratch.write("needy", hostile(&Compile::c(needy).gpu("gfx90a").flags(["-O2", "-fPIC", "-Wl,-z,undefs"]).bytes()));
    scratch
}

/// The text must quote a hostile name, or else it would prove nothing.
#[track_caller]
fn assert_plain(what: &str, text: &str) {
    let steers = |it: char| it.is_control() && !"\n\t".contains(it) || it == '\u{202e}';
    assert!(!text.contains(steers), "{what} printed a control character: {text:?}");
    assert!(!text.lines().any(|line| line.trim_start().starts_with("FORGED")), "{what} printed a forged line:\n{text}");
    assert!(text.contains("FORGED"), "{what} quoted no name:\n{text}");
}

#[track_caller]
fn assert_prints_plain(command: &mut Command, status: i32) -> String {
    let (out, said) = command.ends_with(status);
    let text = out + &said;
    assert_plain(&format!("{command:?}"), &text);
    text
}

const FIRST: &str = "k --kernel first --grid 1 --block 1 --stack 256 out:/dev/null:4";

#[test]
fn no_command_prints_a_control_character_or_a_forged_line() {
    let scratch = prepare();
    let probe = "--probe probe:nothing --at memory";
    let commands = [
        ("ls archive folder damaged", 1),
        ("ls --json archive bundle", 0),
        ("ls --needs gfx942 archive folder", 3),
        ("extract damaged folder -o extracted", 1),
        ("ls package", 1),
        ("diff k needy", 0),
        ("diff k needy --markdown --fail-on removed", 3),
        ("diff k needy --json", 0),
        ("lint k", 0),
        ("kernels k", 0),
        ("kernels k --kernel first", 0),
        ("kernels k --kernel first --json", 0),
        ("readelf -aW -x .strtab k", 0),
        ("readelf -sSCW needy -r", 0),
        ("disasm -lS --live k", 0),
        ("disasm -l --json k", 0),
        ("disasm k --cfg graph.dot", 1),
        ("addr2line k ADDRESS", 0),
        ("addr2line k ADDRESS --json", 0),
        ("addr2line -Cfie k ADDRESS", 0),
        ("launch k --grid 1 --block 1", 1),
        (&format!("launch {FIRST}"), 1),
        (&format!("launch {FIRST} i32:1"), 3),
        (&format!("check {FIRST} i32:1 --write-suppressions known"), 3),
        (&format!("launch {FIRST} i32:0 --dump missing:-"), 1),
        ("launch needy --grid 1 --block 1", 1),
        (&format!("launch {FIRST} i32:0 --tool profile --tool memtrace --report first.json"), 0),
        ("launch k --kernel odd --grid 1 --block 1 i32:0 --tool profile --report odd.json", 0),
        (&format!("instrument k -o out {probe}"), 4),
        (&format!("instrument k -o out {probe} --skip-refused --sites sites"), 0),
        ("instrument k -o out --probe k:missing --at entry", 1),
        ("report first.json odd.json --top 0", 0),
        ("report first.json odd.json --json", 0),
        ("report first.json --annotate source", 0),
        ("report first.json --annotate disasm", 0),
    ];
    let rows = scratch.wavetap("disasm --json --kernel called k").json();
    let address = format!("{:#x}", rows[rows.len() / 2]["address"].as_u64().unwrap());
    for (command, status) in commands {
        assert_prints_plain(&mut scratch.wavetap(&command.replace("ADDRESS", &address)), status);
    }

    // As in GNU's string dump, what follows a line break is indented under a line that ends in a visible `\n`.
    assert_plain("readelf -p", &scratch.wavetap("readelf -p .debug_str k").text().replace("\\n\n", "\\n"));

    for graph in ["graph.dot", "graph.svg"] {
        scratch.wavetap("disasm k --kernel first --cfg").arg(graph).ends_with(0);
    }
    for file in ["graph.dot", "graph.svg", "sites", "known"] {
        assert_plain(file, &fs::read_to_string(scratch.path(file)).unwrap());
    }
    scratch.wavetap("report first.json --pprof profile").ends_with(0);
    assert_plain("pprof", &Command::new("go").args(["tool", "pprof", "-raw"]).arg(scratch.path("profile")).text());

    // The debuggers have tests below, and `run` needs ROCm: see `cargo xtask conformance live-reports`. The others
    // read no binary.
    let mut tested = BTreeSet::from(["debug", "dap", "run", "header", "completions", "help"]);
    tested.extend(commands.iter().filter_map(|(command, _)| command.split(' ').next()));
    let help = wavetap("--help").text();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    assert_eq!(BTreeSet::from_iter(listed.filter_map(|line| line.split_whitespace().next())), tested);
}

#[test]
fn the_roc_obj_commands_escape_control_characters() {
    let scratch = prepare();
    let roc_obj_command = |name: &str| {
        symlink(BINARY, scratch.path(name)).unwrap();
        let mut command = Command::new(scratch.path(name));
        command.current_dir(scratch.root()).feed("");
        command
    };
    assert_prints_plain(roc_obj_command("roc-obj-ls").arg("bundle"), 0);
    let uri = scratch.wavetap("ls --json folder").json().remove(0)["uri"].take();
    assert_prints_plain(roc_obj_command("roc-obj-extract").args(["-v", uri.as_str().unwrap()]), 0);
}

#[test]
fn json_gives_a_name_back_unchanged() {
    let rows = prepare().wavetap("kernels k --kernel first --json").json();
    assert_eq!(rows[0]["name"], format!("first{HOSTILE}"));
}

#[test]
fn the_debugger_escapes_control_characters() {
    let scratch = prepare();
    // Each command runs alone after the kernel has faulted, so that each must quote a name.
    let commands = [
        "backtrace full",
        "up\ninfo locals",
        "up 2\ninfo args",
        "ptype Record",
        "info threads",
        "info line",
        "x/2i $pc",
    ];
    let session = |commands: &str| scratch.wavetap(&format!("debug {FIRST} i32:1")).feed(commands).text();
    let at_the_fault = session("run\n");
    assert_plain("run", &at_the_fault);
    for command in commands.into_iter().chain(["info frame", "disassemble", "list 3,6"]) {
        let text = session(&format!("run\n{command}\n"));
        let own_part = text.strip_prefix(&at_the_fault).unwrap();
        // The source file has control characters, but no line breaks within its lines.
        assert_plain(command, &own_part.replace("\\u{7}", "FORGED"));
    }
    assert_prints_plain(scratch.wavetap("debug needy --grid 1 --block 1").feed("run\n"), 1);
}

#[test]
fn the_debug_adapter_escapes_control_characters() {
    let scratch = prepare();
    let mut adapter = scratch.wavetap("dap").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (adapter.stdin.take().unwrap(), BufReader::new(adapter.stdout.take().unwrap()));
    let mut shown = String::new();
    // Sends a request, and reads up to the response or the event that is named `awaited`.
    let mut ask = |command: &str, arguments: Value, awaited: &str| {
        let request = json!({ "seq": 1, "type": "request", "command": command, "arguments": arguments }).to_string();
        write!(input, "Content-Length: {}\r\n\r\n{request}", request.len()).unwrap();
        loop {
            let mut header = String::new();
            (0..2).for_each(|_| _ = output.read_line(&mut header).unwrap());
            let mut body = vec![0; header.trim().strip_prefix("Content-Length: ").unwrap().parse().unwrap()];
            output.read_exact(&mut body).unwrap();
            let mut message: Value = serde_json::from_slice(&body).unwrap();
            assert!(message["success"] != false, "{message}");
            collect_shown_text(&message, &mut shown);
            if message["command"] == awaited || message["event"] == awaited {
                return message["body"].take();
            }
        }
    };
    ask("initialize", json!({}), "initialize");
    let launch =
        json!({ "program": "k", "kernel": "first", "grid": 1, "block": 1, "args": ["out:/dev/null:4", "i32:1"] });
    ask("launch", launch, "initialized");
    let thread = ask("configurationDone", json!({}), "stopped")["threadId"].take();
    ask("threads", json!({}), "threads");
    let frames = ask("stackTrace", json!({ "threadId": thread }), "stackTrace")["stackFrames"].take();
    assert!(frames[0]["source"]["path"].as_str().unwrap().ends_with(&format!("file{HOSTILE}.c")), "{frames}");
    let scopes = ask("scopes", json!({ "frameId": frames[1]["id"] }), "scopes")["scopes"].take();
    for scope in scopes.as_array().unwrap().iter().take(2) {
        ask("variables", json!({ "variablesReference": scope["variablesReference"] }), "variables");
    }
    let code = json!({ "memoryReference": frames[0]["instructionPointerReference"], "instructionCount": 4 });
    ask("disassemble", code, "disassemble");
    ask("evaluate", json!({ "expression": "backtrace full", "context": "repl" }), "evaluate");
    drop(input);
    adapter.wait().unwrap();
    assert_plain("dap", &shown);
    assert!(shown.contains("local\\u{1b}"), "{shown}");
}

/// Every string of a message, each on a line. An editor opens a `path`, so that must be the real one.
fn collect_shown_text(json: &Value, text: &mut String) {
    match json {
        Value::String(string) => *text += &format!("{string}\n"),
        Value::Array(items) => items.iter().for_each(|item| collect_shown_text(item, text)),
        Value::Object(members) => {
            members.iter().filter(|(key, _)| *key != "path").for_each(|(_, member)| collect_shown_text(member, text));
        }
        _ => {}
    }
}

#[test]
fn a_suggested_command_passes_the_name_on_unchanged() {
    let (scratch, name) = (Scratch::new(), "my app; echo $HOME 'x'");
    fs::copy(sample("bare-bundle.hipfb"), scratch.path(name)).unwrap();
    let said = scratch.wavetap("debug").arg(name).fails(2, "`wavetap debug -- ");
    let words = said.split_once("`wavetap debug -- ").unwrap().1.trim_end().trim_end_matches('`');
    assert_eq!(Command::new("sh").arg("-c").arg(format!("printf '%s\\n' {words}")).text(), format!("{name}\n"));
}
