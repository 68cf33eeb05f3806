//! Seeded damage to valid input gives errors, never a panic.

use std::{fs, panic};

use fastrand::Rng;
use wavetap_object::{Error, Value};
use wavetap_testkit::packages::{self, kpack};
use wavetap_testkit::{Compile, Sample, sample};

use crate::{demangle, exercise};

/// Changes a few places. Sizes and offsets mostly stand near the start or the end, or just after a magic.
fn damaged(original: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..rng.usize(1..=4) {
        let near = rng.usize(..bytes.len().min(1200));
        let at = [near, bytes.len() - 1 - near, rng.usize(..bytes.len())][rng.usize(..3)];
        let extreme = [0, 1, 0x7fff_ffff, 0xffff_ffff, bytes.len() as u64, i64::MAX as u64, u64::MAX][rng.usize(..7)];
        match rng.u32(..8) {
            0 => bytes.truncate(at + 1),
            1..4 => bytes[at & !3..].iter_mut().zip(extreme.to_le_bytes()).for_each(|(old, new)| *old = new),
            4..6 => bytes[at] ^= 1 << rng.u32(..8),
            _ => bytes[at] = rng.u8(..),
        }
    }
    bytes
}

#[test]
fn damaged_files_never_panic() {
    let mut files: Vec<_> = Sample::all().into_iter().map(|sample| (sample.path, sample.kernels)).collect();
    let with_lines = Compile::hip(fs::read(sample("source.hip")).unwrap()).gpu("gfx90a").flags(["-O2", "-g"]);
    files.extend([(with_lines.path(), 3), (with_lines.flags(["-c", "-gz=zlib"]).path(), 3)]);
    for (path, kernels) in files {
        survives_damage(&path.to_string_lossy(), &fs::read(&path).unwrap(), kernels);
    }
}

#[test]
fn damaged_packages_never_panic() {
    let code = Compile::c("__attribute__((amdgpu_kernel)) void k(void) {}").gpu("gfx942").flags(["-O2"]).bytes();
    let tree = tempfile::tempdir().unwrap();
    fs::write(tree.path().join("app"), kpack::host("app", "@GFXARCH@.kpack", 1)).unwrap();
    for scheme in [kpack::Scheme::Plain, kpack::Scheme::Zstd] {
        let archive = kpack::archive(scheme, &[("app#0", "gfx942", &code)]);
        survives_damage(&format!("{scheme:?} .kpack"), &archive, 1);
        fs::write(tree.path().join("gfx942.kpack"), archive).unwrap();
    }
    packages::kinds().for_each(|kind| survives_damage(kind, &packages::pack(kind, tree.path()), 1));
    let lto = Compile::hip(fs::read(sample("source.hip")).unwrap()).flags(["--offload-arch=gfx90a", "-c", "-flto"]);
    survives_damage("an object from -flto", &lto.bytes(), 3);
}

#[track_caller]
fn survives_damage(name: &str, original: &[u8], kernels: usize) {
    assert_eq!(exercise::file(original), kernels, "{name}");
    for seed in 0..1000 {
        let bytes = damaged(original, &mut Rng::with_seed(seed));
        assert!(panic::catch_unwind(|| exercise::file(&bytes)).is_ok(), "seed {seed} on {name}");
    }
}

#[test]
fn damaged_names_and_uris_never_panic() {
    let uri = "file:///a%20b#offset=0x10&size=010&inner_offset=1&inner_size=2";
    let originals: Vec<String> = demangle::mangled_names().into_iter().chain(vec![uri.to_owned(); 20]).collect();
    for seed in 0..50_000 {
        let mut rng = Rng::with_seed(seed);
        let [one, other] = [(); 2].map(|()| originals[rng.usize(..originals.len())].as_bytes());
        let mut text = [&one[..rng.usize(1..=one.len())], &other[rng.usize(..=other.len())..]].concat();
        let at = rng.usize(..text.len());
        text[at] = rng.alphanumeric() as u8;
        assert!(panic::catch_unwind(|| exercise::text(&text)).is_ok(), "{}", text.escape_ascii());
    }
}

#[test]
fn metadata_beyond_the_nesting_limit_is_refused() {
    assert!(matches!(Value::from_msgpack(&[0x91; 100_000]), Err(Error::Limit(_))));
    assert!(matches!(Value::from_msgpack(&[0xdd, 0xff, 0xff, 0xff, 0xff]), Err(Error::Malformed { offset: 5, .. })));
}
