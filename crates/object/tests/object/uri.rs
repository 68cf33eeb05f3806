//! URIs of the memory of a process.

use std::fs;

use wavetap_object::{Input, Uri};
use wavetap_testkit::sample;

#[test]
fn memory_is_read_with_or_without_a_size() {
    for name in ["rdna-wave64.co", "bare-compressed-v3.hipfb"] {
        let bytes = fs::read(sample(name)).unwrap();
        let start = format!("memory://{}#offset={:p}", std::process::id(), bytes.as_ptr());
        for text in [format!("{start}&size={}", bytes.len()), start] {
            let input = Input::open(&text.parse().unwrap()).unwrap();
            assert!(input.bytes() == bytes, "{text}");
            let entry = input.entries().next().unwrap().unwrap();
            assert!(Input::open(&entry.uri().to_string().parse().unwrap()).unwrap().bytes() == entry.bytes());
        }
    }
}

#[test]
fn memory_that_is_not_mapped_is_an_error() {
    let error = Input::open(&Uri::memory(std::process::id(), 16, 64)).unwrap_err().to_string();
    assert!(error.contains("it has 0 of its 64 bytes"), "{error}");
}
