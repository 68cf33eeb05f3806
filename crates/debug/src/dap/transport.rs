//! The protocol's framing: each message is a `Content-Length` header followed by JSON.

use std::io::{self, BufRead, Read, Write};
use std::sync::{Arc, Mutex, PoisonError};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use crate::Result;
use crate::error::command_error;

const MAX_HEADER_LINE: u64 = 1024;
const MAX_MESSAGE: u64 = 64 << 20;

#[derive(Deserialize)]
pub(super) struct Request {
    seq: i64,
    pub(super) command: String,
    #[serde(default)]
    arguments: Json,
}

impl Request {
    /// Parses the request's arguments. Missing arguments count as an empty object.
    pub(super) fn arguments<T: DeserializeOwned>(&self) -> Result<T> {
        let given = if self.arguments.is_null() { &json!({}) } else { &self.arguments };
        let parse = |arguments: &Json| T::deserialize(arguments).map_err(|error| error.to_string());
        parse(given).map_err(|problem| {
            // serde's error does not name the bad key. Find it as the key that gives the same error when parsed alone.
            let members = given.as_object().filter(|_| !problem.starts_with("missing field")).into_iter().flatten();
            let mut bad_keys =
                members.filter(|&(key, value)| parse(&json!({ key: value })).err().as_ref() == Some(&problem));
            let key = bad_keys.next().map_or(String::new(), |(key, _)| format!("{key}: "));
            command_error!("The arguments of `{}` are wrong: {key}{problem}.", self.command)
        })
    }
}

/// Reads the body of the next message, or `None` at the end of the input. After an error nothing more can be read.
pub(super) fn read(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let invalid = |problem: String| io::Error::new(io::ErrorKind::InvalidData, problem);
    let mut length = None;
    loop {
        let mut line = Vec::new();
        if input.take(MAX_HEADER_LINE).read_until(b'\n', &mut line)? == 0 {
            return length.map_or(Ok(None), |_| Err(invalid("the input ends within a header".into())));
        }
        let line = String::from_utf8_lossy(&line);
        match (line.trim().split_once(':'), length) {
            (Some((name, value)), _) if name.eq_ignore_ascii_case("Content-Length") => {
                let size = value.trim().parse().ok().filter(|&size| size <= MAX_MESSAGE);
                length =
                    Some(size.ok_or_else(|| invalid(format!("`{}` is not a valid Content-Length", value.trim())))?);
            }
            (Some((name, _)), _) if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') => {}
            (None, None) if line.trim().is_empty() => {}
            (None, Some(length)) if line.trim().is_empty() => {
                let mut body = Vec::new();
                let is_whole = input.take(length).read_to_end(&mut body)? as u64 == length;
                return if is_whole { Ok(Some(body)) } else { Err(invalid("the input ends within a message".into())) };
            }
            _ => return Err(invalid(format!("expected a Content-Length header, not {:?}", line.trim()))),
        }
    }
}

struct Stream {
    output: Box<dyn Write + Send>,
    sent: i64,
}

/// Sends messages to the editor. Any thread may use it.
#[derive(Clone)]
pub(super) struct Client(Arc<Mutex<Stream>>);

impl Client {
    pub(super) fn new(output: impl Write + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(Stream { output: Box::new(output), sent: 0 })))
    }

    pub(super) fn respond(&self, request: &Request, result: Result<Json>) {
        let mut response = match result {
            Ok(Json::Null) => json!({ "success": true }),
            Ok(body) => json!({ "success": true, "body": body }),
            // Pass the text as a variable, because the editor would take braces in `format` for placeholders.
            Err(error) => json!({ "success": false, "message": error.to_string(), "body": { "error": {
                "id": 1, "format": "{text}", "variables": { "text": error.to_string() },
                "showUser": matches!(request.command.as_str(), "launch" | "attach"),
            }}}),
        };
        (response["request_seq"], response["command"]) = (request.seq.into(), request.command.as_str().into());
        self.send("response", response);
    }

    pub(super) fn event(&self, name: &str, body: Json) {
        self.send("event", json!({ "event": name, "body": body }));
    }

    pub(super) fn output(&self, category: &str, text: &str) {
        self.event("output", json!({ "category": category, "output": text }));
    }

    /// Prints a message from the debugger in the editor's console.
    pub(super) fn log(&self, line: &str) {
        self.output("console", &format!("{line}\n"));
    }

    fn send(&self, kind: &str, mut message: Json) {
        let stream = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        stream.sent += 1;
        (message["seq"], message["type"]) = (stream.sent.into(), kind.into());
        drop_nulls(&mut message);
        let body = message.to_string();
        // Ignore a failed write. If the editor has gone, the reader sees the end of the input.
        _ = stream.output.write_all(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
    }
}

/// Removes null members, because the protocol omits absent values. Only `dataId` may be null, which means that a value
/// cannot be watched.
fn drop_nulls(json: &mut Json) {
    match json {
        Json::Object(members) => {
            members.retain(|name, member| !member.is_null() || name == "dataId");
            members.values_mut().for_each(drop_nulls);
        }
        Json::Array(elements) => elements.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
