//! Compares `wavetap readelf` with GNU readelf, word for word apart from what GNU readelf leaves undecoded.
//!
//! Debian builds GNU readelf without MessagePack support. To compare the metadata too, set `$READELF` to a build that
//! was configured `--with-msgpack`.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use wavetap_testkit::{Compile, RealFile, Run, Sample, assert_same_lines};

use super::Depth;
use crate::objects;

const NOTES: &str = "\nDisplaying notes found in: ";

/// The source of an extra test object, because no real file has a global offset table with every kind of slot.
const GOT: &str =
    ".weak outside\n.section .got, \"aw\"\n.quad 0x1234, own, outside + 8, outside - 8\n.data\nown: .quad 1";

#[derive(Default)]
struct Tally {
    objects: usize,
    lines: usize,
    undecoded_lines: usize,
    notes: usize,
    undecoded_notes: usize,
}

pub fn check(depth: Depth) -> Result<String> {
    let gnu = || Command::new(env::var_os("READELF").unwrap_or_else(|| "readelf".into()));
    let all = if gnu().arg("--help").text().contains("--got-contents") { "-a" } else { "-egsrdnuVI" };
    let mut built: Vec<PathBuf> = Sample::all().into_iter().map(|sample| sample.path).collect();
    built.extend([
        Compile::assembly(GOT).gpu("gfx942").path(),
        Compile::assembly(GOT).gpu("gfx942").flags(["-c"]).path(),
    ]);
    let mut inputs = vec![(built, 1)];
    inputs.extend(RealFile::ALL.map(|file| (vec![file.path()], if depth == Depth::Full { 1 } else { stride(file) })));

    let (directory, mut tally) = (tempfile::tempdir()?, Tally::default());
    let file = directory.path().join("object");
    for (paths, stride) in inputs {
        let mut seen = 0;
        objects::for_each(&paths, |entry, object| {
            if seen % stride == 0 {
                fs::write(&file, entry.bytes())?;
                for flags in
                    [&[all][..], &[all, "-W"], &["-l", "-S", "--dyn-syms", "-x.rodata", "-p.dynstr", "-p.comment"]]
                {
                    let [theirs, ours] = [gnu().args(flags), depth.wavetap().arg("readelf").args(flags)]
                        .map(|command| command.arg(&file).outcome().stdout)
                        .map(|text| String::from_utf8_lossy(&text).into_owned());
                    tally.compare(&format!("{flags:?} on {}", entry.uri()), &theirs, &ours, object.version());
                }
                tally.objects += 1;
            }
            seen += 1;
            Ok(())
        })?;
    }
    let Tally { objects, lines, undecoded_lines, notes, undecoded_notes } = tally;
    ensure!(lines != 0, "GNU readelf printed nothing");
    let version = gnu().arg("--version").text();
    Ok(format!(
        "{lines} lines and {notes} notes of {objects} objects match {}, which leaves {undecoded_lines} of those lines \
         and {undecoded_notes} of those notes undecoded",
        version.lines().next().unwrap_or_default()
    ))
}

/// Without `--full`, every Nth object of the file is checked. N shares no factor with the number of targets in a
/// bundle, so that every target is sampled.
fn stride(file: RealFile) -> usize {
    match file {
        RealFile::Rocsparse | RealFile::Aiter => 101,
        RealFile::Bitsandbytes64 | RealFile::Bitsandbytes715 | RealFile::CupyCub => 3,
        RealFile::Rocrand | RealFile::HsaRuntime => 1,
    }
}

impl Tally {
    fn compare(&mut self, what: &str, theirs: &str, ours: &str, version: Option<u32>) {
        let [(their_tables, their_notes), (our_tables, our_notes)] =
            [theirs, ours].map(|text| text.split_once(NOTES).unwrap_or((text, "")));
        let mut our_lines = our_tables.split('\n');
        let accept_decoded = |line: &'_ str| match our_lines.next() {
            Some(decoded) if line != decoded && decodes(line, decoded) => {
                self.undecoded_lines += 1;
                decoded.to_owned()
            }
            _ => line.to_owned(),
        };
        let expected: Vec<String> = their_tables.split('\n').map(accept_decoded).collect();
        assert_same_lines(what, &expected.join("\n"), our_tables);
        self.lines += expected.len() - 1;

        // Code objects of version 1 declare the wrong alignment for their notes, so GNU readelf misparses them.
        if version != Some(1) {
            let [theirs, ours] = [their_notes, our_notes].map(split_notes);
            assert_eq!(theirs.len(), ours.len(), "{what} has another number of notes");
            theirs.iter().zip(&ours).for_each(|(theirs, ours)| self.compare_note(what, theirs, ours));
        }
    }

    fn compare_note(&mut self, what: &str, theirs: &str, ours: &str) {
        self.notes += usize::from(theirs.contains("0x"));
        if theirs.contains("description data:") {
            assert_eq!(theirs.split('\t').next(), ours.split('\t').next(), "{what} has another owner or size");
            self.undecoded_notes += 1;
        } else {
            assert_same_lines(what, theirs, ours);
        }
    }
}

/// Whether `ours` differs only by giving a name where GNU readelf prints a number.
fn decodes(theirs: &str, ours: &str) -> bool {
    if let Some(flags) = theirs.strip_prefix("  Flags:") {
        let mut known = flags.split(',').filter(|word| !word.contains("unknown"));
        let is_incomplete = flags.contains("unknown") || !flags.contains(',');
        return is_incomplete && known.all(|word| ours.split([':', ',']).any(|ours| ours == word));
    }
    let names = [("<OS specific>: 10", "AMDGPU_HSA_KERNEL"), ("LOOS+0xfff4c03", "LLVM_ADDRSIG  ")];
    names.iter().any(|(number, name)| theirs.replace(number, name) == ours)
}

/// Each note with its description, and the headings between them. Only a note's first line has a tab.
fn split_notes(text: &str) -> Vec<String> {
    let mut notes: Vec<String> = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty()) {
        match notes.last_mut() {
            Some(note) if line.starts_with("   ") && !line.contains('\t') => note.extend(["\n", line]),
            _ => notes.push(line.to_owned()),
        }
    }
    notes
}
