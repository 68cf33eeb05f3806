//! A minimal DAP client, which sends any request and collects the events.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};

/// Only a hang takes this long.
const TIMEOUT: Duration = Duration::from_secs(300);

pub struct Client {
    pub adapter: Child,
    messages: Receiver<Value>,
    sent: u64,
    events: VecDeque<Value>,
    /// The output events so far, as category and text.
    output: Vec<(String, String)>,
}

/// Reads one message, and panics if the adapter has written anything else to the stream.
fn read_message(stream: &mut BufReader<ChildStdout>) -> Option<Value> {
    let mut lines = stream.lines().map(|line| line.expect("a header is text"));
    let header = lines.next()?;
    let length = header.strip_prefix("Content-Length: ").and_then(|length| length.parse().ok());
    assert_eq!(lines.next().as_deref(), Some(""), "after {header:?}");
    let mut body = vec![0; length.unwrap_or_else(|| panic!("{header:?} is no header"))];
    stream.read_exact(&mut body).expect("the message is whole");
    Some(serde_json::from_slice(&body).expect("a message is JSON"))
}

impl Client {
    pub fn new(mut command: Command) -> Self {
        let mut adapter = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("wavetap starts");
        let mut stream = BufReader::new(adapter.stdout.take().expect("it is piped"));
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || std::iter::from_fn(|| read_message(&mut stream)).try_for_each(|it| sender.send(it)));
        let mut this = Self { adapter, messages, sent: 0, events: VecDeque::new(), output: Vec::new() };
        this.expect_success("initialize", json!({ "adapterID": "wavetap", "supportsInvalidatedEvent": true }));
        this
    }

    /// Sends a request. Returns the body of the response, or its error message.
    #[track_caller]
    pub fn request(&mut self, command: &str, arguments: Value) -> Result<Value, String> {
        self.sent += 1;
        let text =
            json!({ "seq": self.sent, "type": "request", "command": command, "arguments": arguments }).to_string();
        let input = self.adapter.stdin.as_mut().expect("it is piped");
        write!(input, "Content-Length: {}\r\n\r\n{text}", text.len()).expect("the adapter listens");
        let response = loop {
            if let Some(response) = self.receive(command) {
                break response;
            }
        };
        assert_eq!((&response["request_seq"], &response["command"]), (&json!(self.sent), &json!(command)));
        if response["success"] == true { Ok(response["body"].clone()) } else { Err(text_of(&response["message"])) }
    }

    #[track_caller]
    pub fn expect_success(&mut self, command: &str, arguments: Value) -> Value {
        match self.request(command, arguments) {
            Ok(body) => body,
            Err(message) => panic!("{command} failed: {message}"),
        }
    }

    #[track_caller]
    pub fn assert_fails(&mut self, command: &str, arguments: Value, expected: &str) {
        let result = self.request(command, arguments);
        assert!(result.as_ref().is_err_and(|message| message.contains(expected)), "{command} gave {result:?}");
    }

    /// Waits for the next event of this name, and returns its body.
    #[track_caller]
    pub fn event(&mut self, name: &str) -> Value {
        loop {
            if let Some(index) = self.events.iter().position(|event| event["event"] == name) {
                return self.events.remove(index).expect("it was found")["body"].take();
            }
            let has_ended = self.has_event("terminated") || name == "exited" && self.has_event("stopped");
            assert!(!has_ended, "the session ended with no {name}: {:?}", self.output);
            assert_eq!(self.receive(name), None, "nothing was asked");
        }
    }

    pub fn has_event(&self, name: &str) -> bool {
        self.events.iter().any(|event| event["event"] == name)
    }

    pub fn output(&self, category: &str) -> String {
        self.output.iter().filter(|(it, _)| it == category).map(|(_, text)| text.as_str()).collect()
    }

    #[track_caller]
    pub fn assert_printed(&self, category: &str, expected: &str) {
        assert!(self.output(category).contains(expected), "no {expected:?} in {category}: {:?}", self.output);
    }

    /// Waits until the program has printed a line.
    pub fn await_line(&mut self) {
        while !self.output("stdout").contains('\n') {
            self.receive("output");
        }
    }

    /// Receives one message. An event is stored, and a response is returned.
    #[track_caller]
    fn receive(&mut self, awaited: &str) -> Option<Value> {
        let Ok(message) = self.messages.recv_timeout(TIMEOUT) else {
            panic!("no {awaited} came, but {:?} and {:?}", self.events, self.output)
        };
        match message["event"].as_str() {
            None => return Some(message),
            Some("output") => {
                self.output.push((text_of(&message["body"]["category"]), text_of(&message["body"]["output"])))
            }
            Some(_) => self.events.push_back(message),
        }
        None
    }

    pub fn disconnect(mut self) {
        self.expect_success("disconnect", json!({}));
        assert!(self.adapter.wait().expect("it is a child").success());
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // Waiting closes the adapter's input, which ends the adapter and the program that it started.
        _ = self.adapter.wait();
    }
}

pub fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
