//! Compares the demangling of every C++ symbol in the real files' code objects with llvm-cxxfilt.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use wavetap_object::demangle;
use wavetap_testkit::{RealFile, Run, assert_same_lines, llvm};

use super::Depth;
use crate::objects;

pub fn check(_: Depth) -> Result<String> {
    let mut names = BTreeSet::new();
    objects::for_each(&RealFile::ALL.map(RealFile::path), |_, object| {
        names.extend(
            object.symbols()?.into_iter().filter(|it| it.name.starts_with("_Z")).map(|it| it.name.into_owned()),
        );
        Ok(())
    })?;
    ensure!(!names.is_empty(), "the files hold no C++ symbol");
    let mangled: String = names.iter().map(|name| format!("{name}\n")).collect();
    let ours: String = names.iter().map(|name| format!("{}\n", demangle(name))).collect();
    assert_same_lines("the demangled names", &llvm("llvm-cxxfilt").feed(mangled).text(), &ours);
    Ok(format!("{} distinct names are spelled alike", names.len()))
}
