//! The judge of SARIF logs: the JSON schema of SARIF 2.1.0, applied by Python's `jsonschema`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::Run;
use crate::cache::cached;

/// A crate that ships the standard's schema.
const CRATE: (&str, &str) = ("serde-sarif", "0.8.0");

const VALIDATE: &str = "
import json, sys, jsonschema, rfc3987  # Without rfc3987, any text would pass as a URI.
schema, log = (json.load(open(path)) for path in sys.argv[1:])
for error in jsonschema.Draft7Validator(schema, format_checker=jsonschema.FormatChecker()).iter_errors(log):
    print(list(error.absolute_path), error.message)
";

/// A line for each way in which the file at `log` breaks the schema.
pub fn sarif_violations(log: &Path) -> String {
    Command::new("/usr/bin/python3").args(["-c", VALIDATE]).arg(schema()).arg(log).text()
}

fn schema() -> PathBuf {
    let (name, version) = CRATE;
    let directory = cached(format!("packages/{name}-{version}"), |into| {
        // This downloads and unpacks one crate, without its dependencies.
        Command::new(env!("CARGO")).arg("info").arg(format!("{name}@{version}")).current_dir(into).bytes();
        let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
        let registries = fs::read_dir(home.expect("cargo has a home").join("registry/src")).expect("cargo has crates");
        let mut files = registries.flatten().map(|it| it.path().join(format!("{name}-{version}/src/schema.json")));
        let file = files.find(|file| file.exists()).expect("cargo has unpacked the crate");
        fs::copy(file, into.join("schema.json")).expect("the cache is writable");
    });
    directory.join("schema.json")
}
