//! URIs as input and output.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use wavetap_testkit::{Run, Sample, bundle, compressed_bundle};

use crate::support::{Expect, Scratch, column, read_sample, small_object, wavetap};

#[test]
fn every_printed_uri_opens_again() {
    for Sample { path, .. } in Sample::all() {
        let rows = wavetap("ls --json").arg(&path).json();
        let again = wavetap("ls --json").args(column(&rows, "uri")).json();
        for key in ["uri", "kind", "target"] {
            assert_eq!(column(&again, key), column(&rows, key), "{path:?}");
        }
    }
}

#[test]
fn a_uri_leads_through_two_levels_of_compression() {
    let (scratch, code) = (Scratch::new(), small_object("gfx942"));
    scratch.write("app", compressed_bundle(&[("gfx942", &compressed_bundle(&[("gfx942", &code)], 2))], 3));
    let rows = scratch.wavetap("ls --json app").json();
    assert_eq!(column(&rows, "uri")[0].matches("&inner_offset=").count(), 2);
    assert_eq!(wavetap("extract -o -").args(column(&rows, "uri")).bytes(), code);
}

#[test]
fn every_spelling_of_a_range_names_the_same_bytes() {
    let (scratch, code) = (Scratch::new(), small_object("gfx942"));
    let path = scratch.write("app", [&[1; 100][..], &code, &[2; 100]].concat());
    let size = code.len();
    for range in [
        format!("#offset=100&size={size}"),
        format!("?offset=0x64&size={size:#X}"),
        format!("#size=0{size:o}&offset=0144"),
        // A shell takes an unquoted `&size=` for another command.
        "#offset=100".to_owned(),
    ] {
        assert_eq!(wavetap("extract -o -").arg(format!("file://{}{range}", path.display())).bytes(), code, "{range}");
    }
}

#[test]
fn special_characters_in_paths_are_percent_encoded_and_decoded() {
    let scratch = Scratch::new();
    let path = scratch.write(OsStr::from_bytes(b"my app#1?&%20\xff"), read_sample("bare-compressed-v3.hipfb"));
    let rows = wavetap("ls --json").arg(path).json();
    assert!(column(&rows, "uri")[0].contains("/my%20app%231%3F%26%2520%FF#offset=0&"), "{rows:?}");
    assert_eq!(wavetap("kernels --json").args(column(&rows, "uri")).json().len(), 6);
}

#[test]
fn a_bad_uri_says_what_is_wrong() {
    let scratch = Scratch::new();
    let path = scratch.write("app", bundle(&[("gfx942", &small_object("gfx942"))]));
    for (range, message) in [
        ("#offset=7", "quote it to keep its &size="),
        ("#offset=09&size=1", "not a decimal, hex or octal number"),
        ("#offset=1&length=2", "unknown key length"),
        ("#offset=1&offset=2", "given twice"),
        ("#offset=99999999&size=1", "beyond the end"),
        ("#offset=8&size=18446744073709551615", "cut short"),
        ("#offset=0&size=64&inner_offset=0&inner_size=8", "its range is not compressed"),
    ] {
        wavetap("ls").arg(format!("file://{}{range}", path.display())).fails(1, message);
    }
    wavetap("ls memory://1").fails(1, "needs #offset=N&size=N");
    wavetap("ls other://app").fails(1, "must start with file:// or memory://");
}
