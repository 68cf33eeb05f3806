//! Exports a report for Google's pprof, as a gzipped `perftools.profiles.Profile` message.

use std::collections::HashMap;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use wavetap_object::demangle;
use wavetap_object::text::escape;

use super::{Function, Instruction, Report};
use crate::Tool;

/// Name and unit of each value of a sample.
const PROFILE_VALUES: [[&str; 2]; 2] = [["wave_instructions", "count"], ["lane_instructions", "count"]];
const MEMTRACE_VALUES: [[&str; 2]; 3] = [["bytes", "bytes"], ["cache_lines", "count"], ["bank_conflicts", "count"]];

/// The fields of `Profile`.
const SAMPLE_TYPE: u8 = 1;
const SAMPLE: u8 = 2;
const MAPPING: u8 = 3;
const LOCATION: u8 = 4;
const FUNCTION: u8 = 5;
const STRING_TABLE: u8 = 6;
const COMMENT: u8 = 13;
const DEFAULT_SAMPLE_TYPE: u8 = 14;

impl Report {
    /// Writes one sample for each instruction that ran, with its inlined frames and its kernel as the stack.
    pub fn write_pprof(&self, out: impl Write) -> io::Result<()> {
        let profiled = if self.tools.contains(&Tool::Profile) { &PROFILE_VALUES[..] } else { &[] };
        let traced = if self.tools.contains(&Tool::Memtrace) { &MEMTRACE_VALUES[..] } else { &[] };
        let mut profile = Profile::new();
        for (index, names) in profiled.iter().chain(traced).enumerate() {
            let [name, unit] = names.map(|text| profile.string(text));
            profile.message.bytes(SAMPLE_TYPE, Message::of([(1, name), (2, unit)]));
            if index == 0 {
                profile.message.number(DEFAULT_SAMPLE_TYPE, name);
            }
        }
        let partial = self.partial_because.iter().map(|reason| format!("partial: {reason}"));
        let missed = self.missed_kernels().into_iter().map(|kernel| format!("not covered: {kernel}"));
        let builds = self.numbered_builds().map(|first| {
            let from = first.reports.iter().map(|file| format!(", from {file}")).collect::<String>();
            format!("{}: {}{from}", in_build(&demangle(&first.kernel), first.build), first.target)
        });
        for comment in partial.chain(missed).chain(builds) {
            let comment = profile.string(&comment);
            profile.message.number(COMMENT, comment);
        }
        for function in &self.functions {
            for instruction in function.instructions().filter(|instruction| instruction.waves > 0) {
                let values = [instruction.waves, instruction.lanes].into_iter().chain(traced.iter().map(|_| 0));
                profile.sample(function, instruction, values);
            }
            for access in &function.accesses {
                let measured = [access.bytes, access.cache_lines.unwrap_or(0), access.bank_conflicts.unwrap_or(0)];
                profile.sample(function, &access.instruction, profiled.iter().map(|_| 0).chain(measured));
            }
        }
        let mut gzip = GzEncoder::new(out, Compression::default());
        gzip.write_all(profile.message.as_ref())?;
        gzip.finish().map(drop)
    }
}

/// pprof adds up the functions that have one name, so the build must be part of it.
fn in_build(name: &str, build: Option<u32>) -> String {
    build.map_or_else(|| name.to_owned(), |number| format!("{name} [build {number}]"))
}

/// Protocol buffers let repeated fields interleave, so each table entry is written when it is first needed.
struct Profile {
    message: Message,
    strings: HashMap<String, u64>,
    /// The ID of each function, by the indices of its name and its file in the string table.
    functions: HashMap<[u64; 2], u64>,
    locations: u64,
}

impl Profile {
    fn new() -> Self {
        let mut profile =
            Self { message: Message::default(), strings: HashMap::new(), functions: HashMap::new(), locations: 0 };
        profile.string("");
        // The flags say that functions, files, lines and inlined frames are known, so pprof looks for no binary.
        let mapping = [(1, 1), (3, u64::MAX), (5, profile.string("GPU code")), (7, 1), (8, 1), (9, 1), (10, 1)];
        profile.message.bytes(MAPPING, Message::of(mapping));
        profile
    }

    fn string(&mut self, text: &str) -> u64 {
        if let Some(&index) = self.strings.get(text) {
            return index;
        }
        let index = self.strings.len() as u64;
        // pprof does not escape control characters, so that is done here.
        self.message.bytes(STRING_TABLE, &*escape(text));
        self.strings.insert(text.to_owned(), index);
        index
    }

    fn function(&mut self, name: &str, build: Option<u32>, file: &str) -> u64 {
        let key = [self.string(&in_build(name, build)), self.string(file)];
        if let Some(&id) = self.functions.get(&key) {
            return id;
        }
        let (id, demangled) = (self.functions.len() as u64 + 1, self.string(&in_build(&demangle(name), build)));
        self.message.bytes(FUNCTION, Message::of([(1, id), (2, demangled), (3, key[0]), (4, key[1])]));
        self.functions.insert(key, id);
        id
    }

    fn sample(&mut self, function: &Function, instruction: &Instruction, values: impl Iterator<Item = u64>) {
        self.locations += 1;
        let mut location = Message::of([(1, self.locations), (2, 1), (3, instruction.address)]);
        let frames = function.frames(instruction);
        for (depth, frame) in frames.iter().enumerate() {
            // A line table may give the outermost function only its short name, so its symbol's full name is used.
            let inlined = frame.function.as_deref().filter(|_| depth + 1 < frames.len());
            let id = self.function(inlined.unwrap_or(&function.name), function.build, &frame.file);
            location.bytes(4, Message::of([(1, id), (2, frame.line.into())]));
        }
        if frames.is_empty() {
            location.bytes(4, Message::of([(1, self.function(&function.name, function.build, ""))]));
        }
        self.message.bytes(LOCATION, location);

        let mut sample = Message::of([(1, self.locations)]);
        if !function.is_kernel() {
            self.locations += 1;
            let mut caller = Message::of([(1, self.locations), (2, 1)]);
            caller.bytes(4, Message::of([(1, self.function(&function.kernel, function.build, ""))]));
            self.message.bytes(LOCATION, caller);
            sample.number(1, self.locations);
        }
        values.for_each(|value| sample.number(2, value.min(i64::MAX as u64)));
        sample.bytes(3, Message::of([(1, self.string("class")), (2, self.string(&instruction.class))]));
        if let Some(build) = function.build {
            sample.bytes(3, Message::of([(1, self.string("build")), (2, self.string(&build.to_string()))]));
        }
        self.message.bytes(SAMPLE, sample);
    }
}

/// A message in the wire format of protocol buffers.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn of<const N: usize>(numbers: [(u8, u64); N]) -> Self {
        let mut message = Self::default();
        numbers.into_iter().for_each(|(field, value)| message.number(field, value));
        message
    }

    fn number(&mut self, field: u8, value: u64) {
        self.varint(u64::from(field) << 3);
        self.varint(value);
    }

    fn bytes(&mut self, field: u8, bytes: impl AsRef<[u8]>) {
        self.varint(u64::from(field) << 3 | 2);
        self.varint(bytes.as_ref().len() as u64);
        self.0.extend(bytes.as_ref());
    }

    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
