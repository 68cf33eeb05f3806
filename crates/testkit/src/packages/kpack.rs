//! Writes `.kpack` archives and the host files that refer to them, by the format's definition in ROCm/rocm-kpack.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::{Compile, Run};

/// How an archive stores its code objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// As they are.
    Plain,
    /// Each as a zstd frame.
    Zstd,
}

const DATA_START: usize = 64;

/// An archive of these entries. Each has a key such as `lib/libapp.so#0`, a target and a code object.
pub fn archive(scheme: Scheme, entries: &[(&str, &str, &[u8])]) -> Vec<u8> {
    let targets = BTreeSet::from_iter(entries.iter().map(|entry| entry.1));
    let mut table = json!({"format_version": 1, "group_name": "app", "gfx_arch_family": "any", "gfx_arches": targets});
    let (mut data, mut blobs) = (Vec::new(), Vec::new());
    if scheme == Scheme::Zstd {
        data.extend((entries.len() as u32).to_le_bytes());
    }
    for (ordinal, &(key, target, code)) in entries.iter().enumerate() {
        table["toc"][key][target] = json!({"type": "hsaco", "ordinal": ordinal, "original_size": code.len()});
        if scheme == Scheme::Zstd {
            let frame = Command::new("zstd").feed(code).bytes();
            data.extend((frame.len() as u32).to_le_bytes().into_iter().chain(frame));
        } else {
            blobs.push(json!({"offset": DATA_START + data.len(), "size": code.len()}));
            data.extend(code);
        }
    }
    let layout = match scheme {
        Scheme::Plain => vec![("compression_scheme", json!("none")), ("blobs", json!(blobs))],
        Scheme::Zstd => vec![
            ("compression_scheme", json!("zstd-per-kernel")),
            ("zstd_offset", json!(DATA_START)),
            ("zstd_size", json!(data.len())),
        ],
    };
    layout.into_iter().for_each(|(key, value)| table[key] = value);
    let mut header = [&b"KPAK\x01\0\0\0"[..], &((DATA_START + data.len()) as u64).to_le_bytes()].concat();
    header.resize(DATA_START, 0);
    [header, data, message_pack(&table)].concat()
}

/// A host program, of which so many bundles were moved to the archives at `search_path`, under the name `name`.
/// It opens the file that its argument names.
pub fn host(name: &str, search_path: &str, bundles: u32) -> Vec<u8> {
    let reference = message_pack(&json!({"kernel_name": name, "kpack_search_paths": [search_path]}));
    let wrappers: String =
        (0..bundles).map(|index| format!(".long 0x4b504948, 1\n.quad reference, {index}\n")).collect();
    let source = format!(
        ".section .rocm_kpack_ref, \"a\"\nreference: .incbin \"reference\"
         .section .hipFatBinSegment, \"aw\"\n{wrappers}
         .section .note.GNU-stack, \"\"
         .text\n.globl main\nmain: push %rax\nmov 8(%rsi), %rdi\nxor %esi, %esi\ncall open@PLT\npop %rax\nxor %eax, %eax\nret"
    );
    Compile::assembly(source).with_file("reference", reference).bytes()
}

/// Uses the widest form of each type.
fn message_pack(value: &Value) -> Vec<u8> {
    let sized = |tag: u8, count: usize, body: Vec<u8>| [&[tag][..], &(count as u32).to_be_bytes(), &body].concat();
    match value {
        Value::String(text) => sized(0xdb, text.len(), text.clone().into_bytes()),
        Value::Array(items) => sized(0xdd, items.len(), items.iter().flat_map(message_pack).collect()),
        Value::Object(map) => {
            let pairs = map.iter().flat_map(|(key, value)| [message_pack(&json!(key)), message_pack(value)]);
            sized(0xdf, map.len(), pairs.flatten().collect())
        }
        number => [&[0xcf][..], &number.as_u64().expect("an archive has no other values").to_be_bytes()].concat(),
    }
}
