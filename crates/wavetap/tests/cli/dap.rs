//! What `wavetap dap` does with bad input. `cargo xtask conformance dap` has whole sessions.

use serde_json::{Value, json};
use wavetap_testkit::Run;

use crate::support::{Expect, Scratch, small_object, wavetap};

fn framed(body: &str) -> String {
    format!("Content-Length: {}\r\n\r\n{body}", body.len())
}

fn messages(stream: &str) -> Vec<Value> {
    let bodies = stream.split("Content-Length: ").skip(1).map(|message| message.split_once("\r\n\r\n").unwrap());
    let checked = bodies.inspect(|(length, body)| assert_eq!(length.parse(), Ok(body.len())));
    checked.map(|(_, body)| serde_json::from_str(body).unwrap()).collect()
}

#[test]
fn a_wrong_request_is_refused_and_the_next_is_answered() {
    let scratch = Scratch::new();
    scratch.write("one.hsaco", small_object("gfx90a"));
    let kernel = |arguments: Value| json!({ "program": "one.hsaco", "grid": 1, "block": 1, "args": arguments });
    let requests = [
        ("initialize", json!({ "linesStartAt1": "yes" }), "linesStartAt1: invalid type"),
        ("threads", json!(null), "send `launch` or `attach` first"),
        ("launch", json!({}), "needs a `program`"),
        ("launch", json!({ "program": "one.hsaco", "grid": 1 }), "both `grid` and `block`"),
        ("launch", json!({ "program": "one.hsaco", "grid": true }), "grid: expected a number"),
        ("launch", json!({ "program": "one.hsaco", "args": "a b" }), "args: invalid type"),
        ("launch", json!({ "program": "one.hsaco", "cwd": "nowhere" }), "Cannot go to nowhere"),
        ("launch", json!({ "program": "none.hsaco", "grid": 1, "block": 1 }), "none.hsaco"),
        ("launch", json!({ "program": "one.hsaco", "options": ["--nonsense"] }), "--nonsense"),
        ("launch", kernel(json!([])), "expected 1 argument"),
        ("launch", kernel(json!(["out:one.hsaco:4"])), "is an input"),
        ("attach", json!({ "pid": "me" }), "not the number of a process"),
        ("launch", kernel(json!(["out:result:4"])), ""),
        ("launch", kernel(json!(["out:result:4"])), "has a program already"),
        ("goto", json!({}), "does not take the request `goto`"),
        ("setBreakpoints", json!({ "breakpoints": [] }), "need a `source`"),
        ("stackTrace", json!({ "threadId": 9 }), "Unknown thread 9"),
        ("next", json!({}), "missing field `threadId`"),
        ("variables", json!({ "variablesReference": 0 }), "Nothing has the number 0"),
        ("readMemory", json!({ "memoryReference": "moon#1", "count": 1 }), "is not an address"),
        ("writeMemory", json!({ "memoryReference": "0x1", "data": "?" }), "not base64"),
        ("disassemble", json!({ "memoryReference": "0", "instructionCount": 1u64 << 40 }), "At most"),
        ("disassemble", json!({ "memoryReference": "0", "instructionOffset": -9, "instructionCount": 20 }), ""),
        ("evaluate", json!({ "expression": "1 +" }), "syntax error"),
        ("evaluate", json!({ "expression": "6 * 7" }), ""),
    ];
    let mut input = framed("[no JSON") + &framed("{}");
    for (seq, (command, arguments, _)) in requests.iter().enumerate() {
        input +=
            &framed(&json!({ "seq": seq, "type": "request", "command": command, "arguments": arguments }).to_string());
    }
    let answers = messages(&scratch.wavetap("dap").feed(input).ends_with(0).0);
    assert!(answers[..2].iter().all(|it| it["body"]["output"].as_str().unwrap().contains("not a valid request")));
    for (seq, (command, _, refusal)) in requests.iter().enumerate() {
        let answer = answers.iter().find(|answer| answer["request_seq"] == seq).unwrap();
        let message = answer["message"].as_str().unwrap_or_default();
        assert!(answer["success"] == refusal.is_empty() && message.contains(refusal), "{command}: {answer}");
    }
    assert!(!scratch.path("result").exists());
}

#[test]
fn broken_framing_ends_the_adapter() {
    let cases = [
        ("break main\n", "expected a Content-Length header"),
        ("Content-Length: many\r\n\r\n", "`many` is not a valid Content-Length"),
        ("Content-Length: 99999999999\r\n\r\n", "is not a valid Content-Length"),
        ("Content-Length: 9\r\n", "ends within a header"),
        ("Content-Length: 9\r\n\r\n{}", "ends within a message"),
    ];
    for (input, message) in cases {
        wavetap("dap").feed(input).fails(1, message);
    }
}
