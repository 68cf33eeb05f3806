//! One diagnostic and its parts. The names of the fields are the keys of the JSON form, which users' scripts read.

use serde::{Deserialize, Serialize};
use wavetap_object::demangle;
use wavetap_object::sources::user_frame;

use crate::buffers::BufferOffset;
use crate::kind::{Kind, Severity};

/// The version of the JSON form. Adding a key or a kind does not change it.
const VERSION: u32 = 1;

/// One problem in a GPU program. It displays as a message of several lines, with all names in it escaped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    version: u32,
    /// What sort of problem it is.
    pub kind: Kind,
    /// Whether it makes the run a failure.
    pub severity: Severity,
    /// What happened, in one line that does not say where.
    pub message: String,
    /// How often it happened. The other fields describe the first time.
    pub count: u64,
    /// Where it happened.
    #[serde(flatten)]
    pub location: CodeLocation,
    /// The wave that it happened in.
    pub wave: Option<WavePosition>,
    /// The address in global memory that the faulting access went to.
    pub fault_address: Option<u64>,
    /// The buffer that this address is in or near.
    pub buffer: Option<BufferOffset>,
    /// Other instructions that play a part.
    pub related: Vec<Related>,
    /// Advice, one line each.
    pub notes: Vec<String>,
}

impl Finding {
    /// An error that has happened once, at no known location.
    pub fn error(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            version: VERSION,
            kind,
            severity: Severity::Error,
            message: message.into(),
            count: 1,
            location: CodeLocation::default(),
            wave: None,
            fault_address: None,
            buffer: None,
            related: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Whether it is an error in the program, and not a limit that the run has come to.
    pub fn is_fault_of_program(&self) -> bool {
        self.severity == Severity::Error && !matches!(self.kind, Kind::Unsupported | Kind::Timeout | Kind::Interrupted)
    }

    /// Like [`Finding::error`], for a warning.
    pub fn warning(kind: Kind, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(kind, message) }
    }
}

/// An instruction other than a finding's own, such as the load that a wait is missing for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Related {
    /// What it has to do with the finding.
    pub message: String,
    /// Where it is.
    #[serde(flatten)]
    pub location: CodeLocation,
    /// The first of the waves that are there.
    pub wave: Option<WavePosition>,
}

/// An instruction of a running kernel, in the terms of its code object and of its source. What is unknown is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CodeLocation {
    /// The kernel that was dispatched, by its symbol's name.
    pub kernel: Option<String>,
    /// The same name, demangled.
    pub demangled: Option<String>,
    /// The code object that holds the instruction.
    pub uri: Option<String>,
    /// The instruction's address as `disasm` shows it. Outside every code object, its address in memory.
    pub address: Option<u64>,
    /// In instrumented code, where the instruction comes from.
    pub original: Option<Original>,
    /// The instruction as assembly text.
    pub instruction: Option<String>,
    /// The source file of the innermost frame that is not in a header of the compiler or of HIP.
    pub file: Option<String>,
    /// That frame's line.
    pub line: Option<u32>,
    /// The call stack with its inlined calls, innermost first.
    pub frames: Vec<StackFrame>,
}

impl CodeLocation {
    /// Names the kernel, by its symbol's name.
    pub fn set_kernel(&mut self, name: &str) {
        self.kernel = Some(name.to_owned());
        self.demangled = Some(demangle(name).into_owned());
    }

    /// Sets the frames, and picks `file` and `line` from them.
    pub fn set_frames(&mut self, frames: Vec<StackFrame>) {
        let lines: Vec<_> = frames.iter().filter_map(|frame| frame.file.as_deref().zip(frame.line)).collect();
        (self.file, self.line) = user_frame(&lines, |(file, _)| file).map(|&(file, line)| (file.into(), line)).unzip();
        self.frames = frames;
    }
}

/// One function of a call stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StackFrame {
    /// The function's demangled name.
    pub function: Option<String>,
    /// The source file, as the compiler saw it.
    pub file: Option<String>,
    /// The line of the instruction in the innermost frame, and that of the call in the others.
    pub line: Option<u32>,
    /// The address of that instruction or call, in its own code object.
    pub address: u64,
    /// In instrumented code, where that instruction comes from.
    pub original: Option<Original>,
    /// Whether the function was inlined into that of the next frame, which then has the same address.
    pub inlined: bool,
}

/// The place in the original code that an instruction of instrumented code belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Original {
    /// The address that the instruction had, or that of the instruction which it was inserted at.
    pub address: u64,
    /// Whether instrumenting has added the instruction.
    pub inserted: bool,
}

/// A wave of a dispatch, and perhaps one of its lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WavePosition {
    /// The workgroup's coordinates, which HIP calls `blockIdx`.
    pub workgroup: [u32; 3],
    /// The wave's number within its workgroup.
    pub index: u32,
    /// The lane at fault. If the whole wave is at fault, its first active lane.
    pub lane: Option<u32>,
}
