//! Each kind of request. The expected values are read off the program's source.

use std::fmt::Display;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use wavetap_testkit::{Run, llvm};

use super::client::{Client, text_of};
use super::{Backend, Subject};

/// Where the program has stopped.
struct Stop {
    event: Value,
    thread: Value,
    frames: Vec<Value>,
}

fn list(array: &Value) -> Vec<Value> {
    array.as_array().unwrap_or_else(|| panic!("{array} is no array")).clone()
}

fn send(signal: &str, process: impl Display) {
    Command::new("sh").args(["-c", &format!("kill -{signal} {process}")]).bytes();
}

impl Stop {
    fn frame(&self) -> &Value {
        &self.frames[0]["id"]
    }

    #[track_caller]
    fn is(&self, reason: &str, function: &str, line: u32) {
        let found = [&self.event["reason"], &self.frames[0]["name"], &self.frames[0]["line"]];
        assert_eq!(found, [&json!(reason), &json!(function), &json!(line)]);
    }
}

impl Client {
    #[track_caller]
    fn stop(&mut self) -> Stop {
        let event = self.event("stopped");
        let thread = event["threadId"].clone();
        Stop { frames: list(&self.ask("stackTrace", json!({ "threadId": thread }))["stackFrames"]), event, thread }
    }

    #[track_caller]
    fn go(&mut self, command: &str, from: &Stop) -> Stop {
        self.ask(command, json!({ "threadId": from.thread }));
        self.stop()
    }

    #[track_caller]
    fn evaluate(&mut self, at: &Stop, context: &str, expression: &str) -> String {
        let arguments = json!({ "frameId": at.frame(), "context": context, "expression": expression });
        text_of(&self.ask("evaluate", arguments)["result"])
    }

    /// Opens a scope and then each variable on the path, and gives the last with the number of its container.
    #[track_caller]
    fn find(&mut self, at: &Stop, path: &[&str]) -> (Value, Value) {
        let (mut entries, mut container) =
            (self.ask("scopes", json!({ "frameId": at.frame() }))["scopes"].take(), json!(0));
        let named = |entries: &Value, name: &str| list(entries).into_iter().find(|entry| entry["name"] == name);
        for name in &path[..path.len() - 1] {
            container =
                named(&entries, name).unwrap_or_else(|| panic!("no {name} in {entries}"))["variablesReference"].take();
            entries = self.ask("variables", json!({ "variablesReference": container }))["variables"].take();
        }
        (named(&entries, path[path.len() - 1]).unwrap_or_else(|| panic!("no {path:?} in {entries}")), container)
    }

    fn set_lines(&mut self, subject: &Subject, breakpoints: Value) -> Vec<Value> {
        let arguments = json!({ "source": { "path": subject.source() }, "breakpoints": breakpoints });
        list(&self.ask("setBreakpoints", arguments)["breakpoints"])
    }

    #[track_caller]
    fn run_to_exit(&mut self, from: &Stop) -> Value {
        self.ask("continue", json!({ "threadId": from.thread }));
        let code = self.event("exited")["exitCode"].take();
        self.event("terminated");
        code
    }
}

/// Starts the program in a mode, or the kernel with the arguments that it gets in that mode.
fn launch(subject: &Subject, mode: &str) -> Client {
    let mut arguments = match (subject.backend, mode) {
        (Backend::Dbgapi, _) => json!({ "args": [mode], "env": { "GREETING": "grüß" } }),
        (_, "spin") => json!({ "kernel": "spin", "grid": "1", "block": 1, "args": ["out:-:i32x2"] }),
        (_, "wild") => json!({ "kernel": "fill", "grid": 1, "block": 4, "args": ["null", "i32:100"] }),
        _ => json!({ "kernel": "fill", "grid": 1, "block": [4, 1], "args": ["out:-:i32x4", "i32:100"] }),
    };
    (arguments["program"], arguments["gpu"]) = (json!(subject.program), json!(subject.gpu));
    let mut client = subject.client();
    client.ask("launch", arguments);
    client.event("initialized");
    client
}

pub fn variables(subject: &Subject) {
    let mut client = launch(subject, "fill");
    let wanted =
        json!([{ "line": subject.line("blank"), "condition": "item == 2" }, { "line": 1, "condition": "1 +" }]);
    let mut set = client.set_lines(subject, wanted);
    assert_eq!((&set[1]["verified"], &set[1]["reason"]), (&json!(false), &json!("failed")));
    client.ask("configurationDone", json!({}));
    let at = client.stop();
    if subject.backend == Backend::Dbgapi {
        assert_eq!(set[0]["reason"], "pending");
        set[0] = client.event("breakpoint")["breakpoint"].take();
        assert_eq!(client.output("stderr"), "grüß\n");
    }
    assert_eq!((&set[0]["verified"], &set[0]["line"]), (&json!(true), &json!(subject.line("sum"))));
    at.is("breakpoint", "fill", subject.line("sum"));
    assert_eq!(
        (&at.event["hitBreakpointIds"][0], &at.frames[0]["source"]["path"]),
        (&set[0]["id"], &json!(subject.source()))
    );
    let threads = list(&client.ask("threads", json!({}))["threads"]);
    assert!(threads.iter().any(|it| it["id"] == at.thread && text_of(&it["name"]).starts_with("fill (AMDGPU Wave")));

    let (half, _) = client.find(&at, &["Locals (lane 2)", "pair", "high", "[1]"]);
    assert_eq!([&half["value"], &half["type"], &half["evaluateName"]], ["1.5", "float", "pair.high[1]"]);
    assert_eq!(client.find(&at, &["Lanes", "Lane 3"]).0["value"], "active, threadIdx = {x = 3, y = 0, z = 0}");
    assert_eq!(client.find(&at, &["Registers", "exec"]).0["value"], "15");
    assert_eq!(client.evaluate(&at, "watch", "base + pair.low"), "102");
    client.is_refused("evaluate", json!({ "expression": "base = 0", "context": "hover" }), "may not change");
    client.is_refused("evaluate", json!({ "expression": "nothing", "frameId": at.frame() }), "No symbol");

    // One variable in each of three lanes is changed, each in another way.
    let (low, pair) = client.find(&at, &["Lanes", "Lane 3", "pair", "low"]);
    assert_eq!(low["value"], "3");
    let set = client.ask("setVariable", json!({ "variablesReference": pair, "name": "low", "value": "item * 1000" }));
    assert_eq!(set["value"], "3000");
    client.ask("setExpression", json!({ "frameId": at.frame(), "expression": "base", "value": "10" }));
    client.evaluate(&at, "repl", "lane 1");
    client.event("invalidated");
    let place = client.find(&at, &["Locals (lane 1)", "base"]).0["memoryReference"].take();
    assert_eq!(client.ask("readMemory", json!({ "memoryReference": place, "count": 4 }))["data"], "ZAAAAA==");
    client.ask("writeMemory", json!({ "memoryReference": place, "data": "BQAAAA==" }));
    assert_eq!(client.evaluate(&at, "repl", "print base"), "$1 = 5");
    assert_eq!(client.ask("readMemory", json!({ "memoryReference": "0x10", "count": 8 }))["unreadableBytes"], 8);

    assert_eq!(client.run_to_exit(&at), 0);
    client.has_printed(if subject.backend == Backend::Dbgapi { "stdout" } else { "console" }, "200\n13\n26\n3206\n");
    client.is_refused("scopes", json!({ "frameId": at.frame() }), "has run since");
    client.disconnect();
}

pub fn motion(subject: &Subject) {
    let mut client = launch(subject, "fill");
    client.ask("setFunctionBreakpoints", json!({ "breakpoints": [{ "name": "twice" }] }));
    client.ask("configurationDone", json!({}));
    let at = client.stop();
    at.is("function breakpoint", "twice", subject.line("twice"));
    assert_eq!([&at.frames[1]["name"], &at.frames[1]["line"]], [&json!("fill"), &json!(subject.line("call"))]);
    let outer = json!({ "frameId": at.frames[1]["id"], "expression": "base", "format": { "hex": true } });
    assert_eq!(client.ask("evaluate", outer)["result"], "0x64");

    let at = client.go("stepOut", &at);
    at.is("step", "fill", subject.line("call"));
    client.has_printed("console", "Value returned is $1 = 200\n");
    let pc = &at.frames[0]["instructionPointerReference"];
    let around = json!({ "memoryReference": pc, "instructionOffset": -20, "instructionCount": 24 });
    let code = list(&client.ask("disassemble", around)["instructions"]);
    assert_eq!((code.len(), &code[20]["address"]), (24, pc));
    let bytes = code
        .iter()
        .flat_map(|it| text_of(&it["instructionBytes"]).split(' ').map(|it| format!("0x{it} ")).collect::<Vec<_>>());
    let judged = llvm("llvm-mc")
        .args(["--disassemble", "--triple=amdgcn", "--mcpu", subject.gpu])
        .feed(bytes.collect::<String>())
        .text();
    let judged = judged.lines().map(str::trim).filter(|line| !line.starts_with('.'));
    assert_eq!(judged.collect::<Vec<_>>(), code.iter().map(|it| text_of(&it["instruction"])).collect::<Vec<_>>());

    client.ask("next", json!({ "threadId": at.thread, "granularity": "instruction" }));
    let at = client.stop();
    assert_eq!(at.frames[0]["instructionPointerReference"], code[21]["address"]);
    client
        .ask("setInstructionBreakpoints", json!({ "breakpoints": [{ "instructionReference": code[23]["address"] }] }));
    let at = client.go("continue", &at);
    assert_eq!(at.event["reason"], "instruction breakpoint");
    assert_eq!(at.frames[0]["instructionPointerReference"], code[23]["address"]);

    let data = client.ask("dataBreakpointInfo", json!({ "name": "out[3]", "frameId": at.frame() }));
    let set = client.ask("setDataBreakpoints", json!({ "breakpoints": [{ "dataId": data["dataId"] }] }));
    assert_eq!(set["breakpoints"][0]["verified"], true);
    let at = client.go("continue", &at);
    assert_eq!(at.event["reason"], "data breakpoint");
    client.has_printed("console", "New value = 209\n");
    client.ask("setDataBreakpoints", json!({ "breakpoints": [] }));

    client.ask("terminate", json!({}));
    client.event("terminated");
    client.disconnect();
}

pub fn console(subject: &Subject) {
    let mut client = launch(subject, "fill");
    client.set_lines(subject, json!([{ "line": subject.line("sum") }]));
    client.ask("configurationDone", json!({}));
    let at = client.stop();
    assert_eq!(client.evaluate(&at, "repl", "base * 2"), "200");
    // `out` is also short for `output`.
    assert_eq!(client.evaluate(&at, "repl", "out - out"), "0");
    client.is_refused("evaluate", json!({ "expression": "bakctrace", "context": "repl" }), "backtrace");
    for (text, word) in [("backt", "backtrace"), ("pai", "pair"), ("1 + pair.h", "high"), ("print ite", "item")] {
        let query = json!({ "frameId": at.frame(), "text": text, "column": text.len() + 1 });
        assert_eq!(client.ask("completions", query)["targets"], json!([{ "label": word }]));
    }

    for line in ["break twice", "commands", "print number", "end", "delete 1", "next"] {
        client.evaluate(&at, "repl", line);
    }
    let mut changes = std::iter::repeat_with(|| client.event("breakpoint"));
    assert_eq!(changes.find(|change| change["reason"] == "removed").expect("it is endless")["breakpoint"]["id"], 1);
    client.event("continued");
    let at = client.stop();
    at.is("step", "fill", subject.line("call"));
    let at = client.go("continue", &at);
    at.is("breakpoint", "twice", subject.line("twice"));
    client.has_printed("console", "$1 = 100\n");
    client.evaluate(&at, "repl", "up");
    assert_eq!(client.evaluate(&at, "repl", "base"), "100");
    client.evaluate(&at, "repl", "continue");
    assert_eq!(client.event("exited")["exitCode"], 0);
    client.disconnect();
}

pub fn crash(subject: &Subject) {
    let mut client = launch(subject, "wild");
    client.ask("configurationDone", json!({}));
    let at = client.stop();
    at.is("exception", "fill", subject.line("store"));
    assert_eq!(client.ask("exceptionInfo", json!({ "threadId": at.thread }))["exceptionId"], "SIGSEGV");
    assert_eq!(client.evaluate(&at, "hover", "out"), "0x0");
    if subject.backend == Backend::Dbgapi {
        send("KILL", client.event("process")["systemProcessId"].take());
        assert_eq!(client.run_to_exit(&at), 128 + 9);
    } else {
        assert_eq!(client.run_to_exit(&at), 128 + 6, "a fault aborts, as under the runtime");
    }
    client.disconnect();
}

/// Also sets a breakpoint while the program runs.
pub fn pause(subject: &Subject) {
    let mut client = launch(subject, "spin");
    client.ask("configurationDone", json!({}));
    if subject.backend == Backend::Dbgapi {
        client.await_line();
    }
    client.ask("threads", json!({}));
    client.set_lines(subject, json!([{ "line": subject.line("spin") }]));
    let mut at = client.stop();
    at.is("breakpoint", "wait_at", subject.line("spin"));
    client.set_lines(subject, json!([]));
    // The last is a step that would never end.
    for (command, line) in [("continue", ""), ("evaluate", "continue"), ("stepOut", "")] {
        client.ask(command, json!({ "threadId": at.thread, "context": "repl", "expression": line }));
        std::thread::sleep(Duration::from_millis(100));
        at = client.go("pause", &at);
        assert_eq!([&at.event["reason"], &at.frames[at.frames.len() - 1]["name"]], ["pause", "spin"]);
    }
    client.evaluate(&at, "repl", "set var *gate = 1");
    assert_eq!(client.run_to_exit(&at), 0);
    client.disconnect();
}

/// Each request stops the program for a moment: while it loads code, passes a breakpoint or shuts its runtime down.
pub fn pester(subject: &Subject) {
    let mut client = launch(subject, "fill");
    client.set_lines(subject, json!([{ "line": subject.line("sum"), "condition": "item == 9" }]));
    client.ask("configurationDone", json!({}));
    while client.ask("threads", json!({}))["threads"] != json!([]) && !client.has_heard("stopped") {
        std::thread::sleep(Duration::from_millis(2));
    }
    assert_eq!(client.event("exited")["exitCode"], 0);
    client.has_printed("stdout", "200\n203\n206\n209\n");
    client.disconnect();
}

/// The program must go on however the adapter ends, with no breakpoint left in it.
pub fn attach(subject: &Subject) {
    for is_polite in [true, false] {
        let mut run = Command::new(&subject.wavetap);
        run.args(["run", "--timeout=300", "--gpu", subject.gpu, "--"]).arg(&subject.program).arg("spin");
        let mut run = run.stdout(Stdio::piped()).spawn().expect("wavetap starts");
        let mut lines = BufReader::new(run.stdout.take().expect("it is piped")).lines().map_while(Result::ok);

        let mut client = subject.client();
        client.ask("attach", json!({ "pid": lines.next() }));
        client.event("initialized");
        client.ask("configurationDone", json!({}));
        client.ask("pause", json!({ "threadId": 1 }));
        let at = client.stop();
        client.evaluate(&at, "watch", "*gate = 1");
        assert_eq!(client.set_lines(subject, json!([{ "line": subject.line("opened") }]))[0]["verified"], true);
        if is_polite {
            client.disconnect();
        } else {
            send("TERM", client.adapter.id());
        }
        assert_eq!(lines.next().as_deref(), Some("opened"));
        assert!(run.wait().expect("it is a child").success());
    }
}
