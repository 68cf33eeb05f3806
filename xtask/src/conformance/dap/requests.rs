//! Checks each kind of DAP request. The expected values follow from the program's source.

use std::fmt::Display;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use wavetap_testkit::{Run, llvm};

use super::client::{Client, text_of};
use super::{Backend, Fixture};

/// Where the program has stopped.
struct Stop {
    event: Value,
    thread: Value,
    frames: Vec<Value>,
}

fn list(array: &Value) -> Vec<Value> {
    array.as_array().unwrap_or_else(|| panic!("{array} is no array")).clone()
}

fn send_signal(signal: &str, process: impl Display) {
    Command::new("sh").args(["-c", &format!("kill -{signal} {process}")]).bytes();
}

impl Stop {
    fn frame(&self) -> &Value {
        &self.frames[0]["id"]
    }

    #[track_caller]
    fn assert_at(&self, reason: &str, function: &str, line: u32) {
        let found = [&self.event["reason"], &self.frames[0]["name"], &self.frames[0]["line"]];
        assert_eq!(found, [&json!(reason), &json!(function), &json!(line)]);
    }
}

impl Client {
    #[track_caller]
    fn wait_for_stop(&mut self) -> Stop {
        let event = self.event("stopped");
        let thread = event["threadId"].clone();
        Stop {
            frames: list(&self.expect_success("stackTrace", json!({ "threadId": thread }))["stackFrames"]),
            event,
            thread,
        }
    }

    #[track_caller]
    fn resume(&mut self, command: &str, from: &Stop) -> Stop {
        self.expect_success(command, json!({ "threadId": from.thread }));
        self.wait_for_stop()
    }

    #[track_caller]
    fn evaluate(&mut self, at: &Stop, context: &str, expression: &str) -> String {
        let arguments = json!({ "frameId": at.frame(), "context": context, "expression": expression });
        text_of(&self.expect_success("evaluate", arguments)["result"])
    }

    /// Expands a scope and then each variable on `path`. Returns the last variable, and the reference of its container.
    #[track_caller]
    fn find(&mut self, at: &Stop, path: &[&str]) -> (Value, Value) {
        let (mut entries, mut container) =
            (self.expect_success("scopes", json!({ "frameId": at.frame() }))["scopes"].take(), json!(0));
        let named = |entries: &Value, name: &str| list(entries).into_iter().find(|entry| entry["name"] == name);
        for name in &path[..path.len() - 1] {
            container =
                named(&entries, name).unwrap_or_else(|| panic!("no {name} in {entries}"))["variablesReference"].take();
            entries = self.expect_success("variables", json!({ "variablesReference": container }))["variables"].take();
        }
        (named(&entries, path[path.len() - 1]).unwrap_or_else(|| panic!("no {path:?} in {entries}")), container)
    }

    fn set_lines(&mut self, fixture: &Fixture, breakpoints: Value) -> Vec<Value> {
        let arguments = json!({ "source": { "path": fixture.source() }, "breakpoints": breakpoints });
        list(&self.expect_success("setBreakpoints", arguments)["breakpoints"])
    }

    #[track_caller]
    fn run_to_exit(&mut self, from: &Stop) -> Value {
        self.expect_success("continue", json!({ "threadId": from.thread }));
        let code = self.event("exited")["exitCode"].take();
        self.event("terminated");
        code
    }
}

/// Launches the program with `mode` as its argument. On the emulator, launches the kernel that this mode would run.
fn launch(fixture: &Fixture, mode: &str) -> Client {
    let mut arguments = match (fixture.backend, mode) {
        (Backend::Dbgapi, _) => json!({ "args": [mode], "env": { "GREETING": "grüß" } }),
        (_, "spin") => json!({ "kernel": "spin", "grid": "1", "block": 1, "args": ["out:-:i32x2"] }),
        (_, "wild") => json!({ "kernel": "fill", "grid": 1, "block": 4, "args": ["null", "i32:100"] }),
        _ => json!({ "kernel": "fill", "grid": 1, "block": [4, 1], "args": ["out:-:i32x4", "i32:100"] }),
    };
    (arguments["program"], arguments["gpu"]) = (json!(fixture.program), json!(fixture.gpu));
    let mut client = fixture.client();
    client.expect_success("launch", arguments);
    client.event("initialized");
    client
}

pub fn variables(fixture: &Fixture) {
    let mut client = launch(fixture, "fill");
    let wanted =
        json!([{ "line": fixture.line("blank"), "condition": "item == 2" }, { "line": 1, "condition": "1 +" }]);
    let mut set = client.set_lines(fixture, wanted);
    assert_eq!((&set[1]["verified"], &set[1]["reason"]), (&json!(false), &json!("failed")));
    client.expect_success("configurationDone", json!({}));
    let at = client.wait_for_stop();
    if fixture.backend == Backend::Dbgapi {
        assert_eq!(set[0]["reason"], "pending");
        set[0] = client.event("breakpoint")["breakpoint"].take();
        assert_eq!(client.output("stderr"), "grüß\n");
    }
    assert_eq!((&set[0]["verified"], &set[0]["line"]), (&json!(true), &json!(fixture.line("sum"))));
    at.assert_at("breakpoint", "fill", fixture.line("sum"));
    assert_eq!(
        (&at.event["hitBreakpointIds"][0], &at.frames[0]["source"]["path"]),
        (&set[0]["id"], &json!(fixture.source()))
    );
    let threads = list(&client.expect_success("threads", json!({}))["threads"]);
    assert!(threads.iter().any(|it| it["id"] == at.thread && text_of(&it["name"]).starts_with("fill (AMDGPU Wave")));

    let (half, _) = client.find(&at, &["Locals (lane 2)", "pair", "high", "[1]"]);
    assert_eq!([&half["value"], &half["type"], &half["evaluateName"]], ["1.5", "float", "pair.high[1]"]);
    assert_eq!(client.find(&at, &["Lanes", "Lane 3"]).0["value"], "active, threadIdx = {x = 3, y = 0, z = 0}");
    assert_eq!(client.find(&at, &["Registers", "exec"]).0["value"], "15");
    assert_eq!(client.evaluate(&at, "watch", "base + pair.low"), "102");
    client.assert_fails("evaluate", json!({ "expression": "base = 0", "context": "hover" }), "may not change");
    client.assert_fails("evaluate", json!({ "expression": "nothing", "frameId": at.frame() }), "No symbol");

    // Change a variable in each of three lanes, with a different request each time.
    let (low, pair) = client.find(&at, &["Lanes", "Lane 3", "pair", "low"]);
    assert_eq!(low["value"], "3");
    let set = client
        .expect_success("setVariable", json!({ "variablesReference": pair, "name": "low", "value": "item * 1000" }));
    assert_eq!(set["value"], "3000");
    client.expect_success("setExpression", json!({ "frameId": at.frame(), "expression": "base", "value": "10" }));
    client.evaluate(&at, "repl", "lane 1");
    client.event("invalidated");
    let reference = client.find(&at, &["Locals (lane 1)", "base"]).0["memoryReference"].take();
    assert_eq!(
        client.expect_success("readMemory", json!({ "memoryReference": reference, "count": 4 }))["data"],
        "ZAAAAA=="
    );
    client.expect_success("writeMemory", json!({ "memoryReference": reference, "data": "BQAAAA==" }));
    assert_eq!(client.evaluate(&at, "repl", "print base"), "$1 = 5");
    assert_eq!(
        client.expect_success("readMemory", json!({ "memoryReference": "0x10", "count": 8 }))["unreadableBytes"],
        8
    );

    assert_eq!(client.run_to_exit(&at), 0);
    client.assert_printed(if fixture.backend == Backend::Dbgapi { "stdout" } else { "console" }, "200\n13\n26\n3206\n");
    client.assert_fails("scopes", json!({ "frameId": at.frame() }), "has run since");
    client.disconnect();
}

pub fn stepping(fixture: &Fixture) {
    let mut client = launch(fixture, "fill");
    client.expect_success("setFunctionBreakpoints", json!({ "breakpoints": [{ "name": "twice" }] }));
    client.expect_success("configurationDone", json!({}));
    let at = client.wait_for_stop();
    at.assert_at("function breakpoint", "twice", fixture.line("twice"));
    assert_eq!([&at.frames[1]["name"], &at.frames[1]["line"]], [&json!("fill"), &json!(fixture.line("call"))]);
    let outer = json!({ "frameId": at.frames[1]["id"], "expression": "base", "format": { "hex": true } });
    assert_eq!(client.expect_success("evaluate", outer)["result"], "0x64");

    let at = client.resume("stepOut", &at);
    at.assert_at("step", "fill", fixture.line("call"));
    client.assert_printed("console", "Value returned is $1 = 200\n");
    let pc = &at.frames[0]["instructionPointerReference"];
    let around = json!({ "memoryReference": pc, "instructionOffset": -20, "instructionCount": 24 });
    let code = list(&client.expect_success("disassemble", around)["instructions"]);
    assert_eq!((code.len(), &code[20]["address"]), (24, pc));
    let bytes = code
        .iter()
        .flat_map(|it| text_of(&it["instructionBytes"]).split(' ').map(|it| format!("0x{it} ")).collect::<Vec<_>>());
    let expected = llvm("llvm-mc")
        .args(["--disassemble", "--triple=amdgcn", "--mcpu", fixture.gpu])
        .feed(bytes.collect::<String>())
        .text();
    let expected = expected.lines().map(str::trim).filter(|line| !line.starts_with('.'));
    assert_eq!(expected.collect::<Vec<_>>(), code.iter().map(|it| text_of(&it["instruction"])).collect::<Vec<_>>());

    client.expect_success("next", json!({ "threadId": at.thread, "granularity": "instruction" }));
    let at = client.wait_for_stop();
    assert_eq!(at.frames[0]["instructionPointerReference"], code[21]["address"]);
    client.expect_success(
        "setInstructionBreakpoints",
        json!({ "breakpoints": [{ "instructionReference": code[23]["address"] }] }),
    );
    let at = client.resume("continue", &at);
    assert_eq!(at.event["reason"], "instruction breakpoint");
    assert_eq!(at.frames[0]["instructionPointerReference"], code[23]["address"]);

    let data = client.expect_success("dataBreakpointInfo", json!({ "name": "out[3]", "frameId": at.frame() }));
    let set = client.expect_success("setDataBreakpoints", json!({ "breakpoints": [{ "dataId": data["dataId"] }] }));
    assert_eq!(set["breakpoints"][0]["verified"], true);
    let at = client.resume("continue", &at);
    assert_eq!(at.event["reason"], "data breakpoint");
    client.assert_printed("console", "New value = 209\n");
    client.expect_success("setDataBreakpoints", json!({ "breakpoints": [] }));

    client.expect_success("terminate", json!({}));
    client.event("terminated");
    client.disconnect();
}

pub fn console(fixture: &Fixture) {
    let mut client = launch(fixture, "fill");
    client.set_lines(fixture, json!([{ "line": fixture.line("sum") }]));
    client.expect_success("configurationDone", json!({}));
    let at = client.wait_for_stop();
    assert_eq!(client.evaluate(&at, "repl", "base * 2"), "200");
    // The variable `out` must win over the command `output`, which it abbreviates.
    assert_eq!(client.evaluate(&at, "repl", "out - out"), "0");
    client.assert_fails("evaluate", json!({ "expression": "bakctrace", "context": "repl" }), "backtrace");
    for (text, word) in [("backt", "backtrace"), ("pai", "pair"), ("1 + pair.h", "high"), ("print ite", "item")] {
        let query = json!({ "frameId": at.frame(), "text": text, "column": text.len() + 1 });
        assert_eq!(client.expect_success("completions", query)["targets"], json!([{ "label": word }]));
    }

    for line in ["break twice", "commands", "print number", "end", "delete 1", "next"] {
        client.evaluate(&at, "repl", line);
    }
    let mut changes = std::iter::repeat_with(|| client.event("breakpoint"));
    assert_eq!(changes.find(|change| change["reason"] == "removed").expect("it is endless")["breakpoint"]["id"], 1);
    client.event("continued");
    let at = client.wait_for_stop();
    at.assert_at("step", "fill", fixture.line("call"));
    let at = client.resume("continue", &at);
    at.assert_at("breakpoint", "twice", fixture.line("twice"));
    client.assert_printed("console", "$1 = 100\n");
    client.evaluate(&at, "repl", "up");
    assert_eq!(client.evaluate(&at, "repl", "base"), "100");
    client.evaluate(&at, "repl", "continue");
    assert_eq!(client.event("exited")["exitCode"], 0);
    client.disconnect();
}

pub fn crash(fixture: &Fixture) {
    let mut client = launch(fixture, "wild");
    client.expect_success("configurationDone", json!({}));
    let at = client.wait_for_stop();
    at.assert_at("exception", "fill", fixture.line("store"));
    assert_eq!(client.expect_success("exceptionInfo", json!({ "threadId": at.thread }))["exceptionId"], "SIGSEGV");
    assert_eq!(client.evaluate(&at, "hover", "out"), "0x0");
    if fixture.backend == Backend::Dbgapi {
        send_signal("KILL", client.event("process")["systemProcessId"].take());
        assert_eq!(client.run_to_exit(&at), 128 + 9);
    } else {
        assert_eq!(client.run_to_exit(&at), 128 + 6, "a fault aborts, as under the runtime");
    }
    client.disconnect();
}

/// Checks `pause`, and setting a breakpoint while the program runs.
pub fn pause(fixture: &Fixture) {
    let mut client = launch(fixture, "spin");
    client.expect_success("configurationDone", json!({}));
    if fixture.backend == Backend::Dbgapi {
        client.await_line();
    }
    client.expect_success("threads", json!({}));
    client.set_lines(fixture, json!([{ "line": fixture.line("spin") }]));
    let mut at = client.wait_for_stop();
    at.assert_at("breakpoint", "wait_at", fixture.line("spin"));
    client.set_lines(fixture, json!([]));
    // The last case is a step that would never complete.
    for (command, line) in [("continue", ""), ("evaluate", "continue"), ("stepOut", "")] {
        client.expect_success(command, json!({ "threadId": at.thread, "context": "repl", "expression": line }));
        std::thread::sleep(Duration::from_millis(100));
        at = client.resume("pause", &at);
        assert_eq!([&at.event["reason"], &at.frames[at.frames.len() - 1]["name"]], ["pause", "spin"]);
    }
    client.evaluate(&at, "repl", "set var *gate = 1");
    assert_eq!(client.run_to_exit(&at), 0);
    client.disconnect();
}

/// Sends requests all through a run. Each interrupts the program, so some arrive while it loads code, steps over a
/// breakpoint or shuts down its runtime.
pub fn requests_while_running(fixture: &Fixture) {
    let mut client = launch(fixture, "fill");
    client.set_lines(fixture, json!([{ "line": fixture.line("sum"), "condition": "item == 9" }]));
    client.expect_success("configurationDone", json!({}));
    while client.expect_success("threads", json!({}))["threads"] != json!([]) && !client.has_event("stopped") {
        std::thread::sleep(Duration::from_millis(2));
    }
    assert_eq!(client.event("exited")["exitCode"], 0);
    client.assert_printed("stdout", "200\n203\n206\n209\n");
    client.disconnect();
}

/// An attached program must keep running, with no breakpoint left in it, however the adapter ends.
pub fn attach(fixture: &Fixture) {
    for disconnects in [true, false] {
        let mut run = Command::new(&fixture.wavetap);
        run.args(["run", "--timeout=300", "--gpu", fixture.gpu, "--"]).arg(&fixture.program).arg("spin");
        let mut run = run.stdout(Stdio::piped()).spawn().expect("wavetap starts");
        let mut lines = BufReader::new(run.stdout.take().expect("it is piped")).lines().map_while(Result::ok);

        let mut client = fixture.client();
        client.expect_success("attach", json!({ "pid": lines.next() }));
        client.event("initialized");
        client.expect_success("configurationDone", json!({}));
        client.expect_success("pause", json!({ "threadId": 1 }));
        let at = client.wait_for_stop();
        client.evaluate(&at, "watch", "*gate = 1");
        assert_eq!(client.set_lines(fixture, json!([{ "line": fixture.line("opened") }]))[0]["verified"], true);
        if disconnects {
            client.disconnect();
        } else {
            send_signal("TERM", client.adapter.id());
        }
        assert_eq!(lines.next().as_deref(), Some("opened"));
        assert!(run.wait().expect("it is a child").success());
    }
}
