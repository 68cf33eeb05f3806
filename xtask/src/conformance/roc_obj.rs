//! Compares wavetap's `roc-obj-ls` and `roc-obj-extract` with ROCm's own scripts, on files that the scripts can read.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Result, ensure};
use wavetap_testkit::{RealFile, Run, assert_same_lines, roc_obj_script, sample};

use super::Depth;

const ODD_NAME: &str = "my lib++(1).so";

pub fn check(depth: Depth) -> Result<String> {
    let directory = tempfile::tempdir()?;
    let directory = directory.path();
    symlink(sample("two-bundles.so"), directory.join(ODD_NAME))?;
    let both = |name: &str| {
        let mut commands = [Command::new(roc_obj_script(name)), depth.wavetap()];
        commands[1].arg0(name);
        commands.iter_mut().for_each(|command| _ = command.current_dir(directory));
        commands
    };

    let mut rows = 0;
    for file in [ODD_NAME.into(), RealFile::Rocrand.path(), RealFile::Rocsparse.path(), RealFile::CupyCub.path()] {
        for flags in [&[][..], &["-v"]] {
            let [theirs, ours] = both("roc-obj-ls").map(|mut command| command.args(flags).arg(&file).text());
            assert_same_lines(&format!("roc-obj-ls {flags:?} {file:?}"), &theirs, &ours);
            rows += theirs.matches("file://").count();
        }
    }

    // ROCm's `roc-obj-extract` copies one byte at a time, so extraction is compared only on the small file.
    let [mut list, _] = both("roc-obj-ls");
    let listing = list.arg(ODD_NAME).text();
    let uris: String =
        listing.split_whitespace().filter(|it| it.starts_with("file://")).map(|it| format!("{it}\n")).collect();
    let extract = |mut command: Command| -> Result<BTreeMap<OsString, Vec<u8>>> {
        let output = tempfile::tempdir()?;
        command.arg("-o").arg(output.path()).feed(&uris).bytes();
        let files = output.path().read_dir()?.collect::<Result<Vec<_>, _>>()?;
        files.iter().map(|file| Ok((file.file_name(), fs::read(file.path())?))).collect()
    };
    let [theirs, ours] = both("roc-obj-extract").map(extract);
    let (theirs, ours) = (theirs?, ours?);
    ensure!(!theirs.is_empty() && ours == theirs, "extracted {:?}, not {:?}", ours.keys(), theirs.keys());
    Ok(format!("{rows} listed rows and {} extracted files are the same", ours.len()))
}
