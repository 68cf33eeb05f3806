//! Debugger scripts as editors save them. Each is given with `-x`, and piped in.

use crate::support::{Expect, Scratch, small_object};

const SCRIPT: &str = "# Café\nbreak one\ncommands\n  silent\n  print 1 + 1\nend\nrun\necho é\\n\ncontinue\n";

/// The outputs of a script that ends with `status`, from a file and then piped.
fn both_ways(script: &[u8], status: i32) -> [(String, String); 2] {
    let folder = Scratch::new();
    folder.write("script", script);
    folder.write("code", small_object("gfx90a"));
    let debug = |options| folder.wavetap(&format!("debug {options} code --grid 1 --block 1 out:-:i32x1"));
    let file = std::fs::File::open(folder.path("script")).unwrap();
    [debug("--batch -x script").ends_with(status), debug("").stdin(file).ends_with(status)]
}

#[test]
fn a_script_does_the_same_however_it_was_saved() {
    let [clean, _] = both_ways(SCRIPT.as_bytes(), 0);
    assert!(clean.0.contains("$1 = 2\né\nContinuing.\n1\n"), "{clean:?}");
    let marked = format!("\u{feff}{}", SCRIPT.replace('\n', "\r\n"));
    let variants: [(&str, Vec<u8>); 10] = [
        ("clean", SCRIPT.into()),
        ("byte order mark and CRLF", marked.clone().into()),
        ("byte order mark before a command", SCRIPT.replace("# Café\n", "\u{feff}").into()),
        ("CR", SCRIPT.replace('\n', "\r").into()),
        ("UTF-16LE", marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16BE", marked.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("no last newline", SCRIPT.trim_end().into()),
        ("blanks around lines", SCRIPT.replace('\n', " \t\n\t ").into()),
        ("empty lines and indented comments", SCRIPT.replace('\n', "\n\n  # a remark\n \n").into()),
        ("a comment in Latin-1", [b"# Caf\xe9\n", SCRIPT.as_bytes()].concat()),
    ];
    for (name, script) in variants {
        assert_eq!(both_ways(&script, 0), [clean.clone(), clean.clone()], "{name}");
    }
}

#[test]
fn a_script_that_cannot_be_understood_is_refused_with_the_cause() {
    let unmarked: Vec<u8> = "print 1".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (script, cause) in [
        (&b"echo caf\xe9\n"[..], "not text in UTF-8"),
        (b"\x1b[32mprint 1\n", "escape code"),
        (&unmarked, "not text in UTF-8"),
        (b"break one\ncommands\nprint 1\n", "has a `commands` with no `end`"),
    ] {
        for (_, said) in both_ways(script, 1) {
            assert!(said.contains(cause), "{said}");
        }
    }
}
