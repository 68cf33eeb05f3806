//! Findings as a log in SARIF 2.1.0, the format that code review tools read.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Map, Value, json};

use crate::finding::{CodeLocation, Finding, StackFrame};
use crate::kind::{Kind, Severity};

/// The name for the directory that relative paths start from.
const ROOT: &str = "SRCROOT";

/// The bytes that must be escaped in the path of a URI.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) fn log(findings: &[Finding], root: &Path, is_complete: bool) -> Value {
    let kinds: BTreeSet<_> = findings.iter().map(|finding| finding.kind).collect();
    let rules = kinds.iter().map(|kind| json!({ "id": kind, "shortDescription": { "text": kind.description() } }));
    let driver = json!({ "name": "wavetap", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules) });
    json!({
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": driver },
            "invocations": [{ "executionSuccessful": is_complete && !findings.iter().any(ends_checking_early) }],
            // Joining nothing gives the path the final slash that SARIF demands of a base.
            "originalUriBaseIds": { ROOT: { "uri": format!("file://{}", encoded(&root.join(""))) } },
            "results": Vec::from_iter(findings.iter().map(|finding| result(finding, root))),
        }],
    })
}

/// Whether the finding says that wavetap gave up, and so does not know if the program is right.
fn ends_checking_early(finding: &Finding) -> bool {
    finding.severity == Severity::Error && matches!(finding.kind, Kind::Unsupported | Kind::Timeout | Kind::Interrupted)
}

fn result(finding: &Finding, root: &Path) -> Value {
    // Many tools show only the message beside the source line, so it must stand alone.
    let kernel = finding.location.demangled.iter().map(|kernel| format!("in kernel {kernel}"));
    let wave = finding.wave.iter().map(|wave| format!("in {wave}"));
    let lines: Vec<_> =
        [finding.message.clone()].into_iter().chain(kernel).chain(wave).chain(finding.remarks()).collect();

    let related = finding.related.iter().enumerate().map(|(id, related)| {
        let mut location = instruction_location(&related.location, root);
        (location["id"], location["message"]) = (id.into(), message(&related.message));
        location
    });
    let frames = finding.location.frames.iter().map(|frame| json!({ "location": frame_location(frame, root) }));
    let stack = (frames.len() > 0).then(|| json!({ "frames": Vec::from_iter(frames) }));
    let location = finding.location.kernel.is_some() || finding.location.address.is_some();
    json!({
        "ruleId": finding.kind,
        "level": finding.severity,
        "message": message(&lines.join("\n")),
        "occurrenceCount": finding.count,
        "locations": Vec::from_iter(location.then(|| instruction_location(&finding.location, root))),
        "relatedLocations": Vec::from_iter(related),
        "stacks": Vec::from_iter(stack),
    })
}

/// In a SARIF message, single braces mark placeholders. The name of a lambda has braces.
fn message(text: &str) -> Value {
    json!({ "text": text.replace('{', "{{").replace('}', "}}") })
}

fn instruction_location(at: &CodeLocation, root: &Path) -> Value {
    location(at.demangled.as_deref(), at.file.as_deref().zip(at.line), at.address, root)
}

fn frame_location(frame: &StackFrame, root: &Path) -> Value {
    location(frame.function.as_deref(), frame.file.as_deref().zip(frame.line), Some(frame.address), root)
}

fn location(function: Option<&str>, source: Option<(&str, u32)>, address: Option<u64>, root: &Path) -> Value {
    let mut physical = Map::new();
    if let Some((file, line)) = source {
        physical.insert("artifactLocation".into(), artifact(Path::new(file), root));
        physical.insert("region".into(), json!({ "startLine": line }));
    }
    if let Some(address) = address {
        physical.insert("address".into(), json!({ "absoluteAddress": address, "kind": "instruction" }));
    }
    let function = function.map(|name| json!({ "fullyQualifiedName": name, "kind": "function" }));
    let mut location = json!({ "logicalLocations": Vec::from_iter(function) });
    if !physical.is_empty() {
        location["physicalLocation"] = physical.into();
    }
    location
}

fn artifact(file: &Path, root: &Path) -> Value {
    // A build in a folder of its own records paths such as `/project/build/../src/k.hip`, which no tool would match.
    let file: PathBuf = root.join(file).components().collect();
    let resolved = file.canonicalize().ok().filter(|resolved| resolved.starts_with(root));
    match resolved.as_ref().unwrap_or(&file).strip_prefix(root) {
        Ok(relative) => json!({ "uri": encoded(relative), "uriBaseId": ROOT }),
        Err(_) => json!({ "uri": format!("file://{}", encoded(&file)) }),
    }
}

fn encoded(path: &Path) -> String {
    percent_encode(path.as_os_str().as_bytes(), RESERVED).to_string()
}
