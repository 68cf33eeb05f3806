//! Makes packages of each kind, with the tools that packagers use.

pub mod kpack;

use std::path::Path;
use std::process::Command;

use crate::Run;

/// A file name, and a shell script that writes such a package to standard output from the directory `$TREE`.
/// It runs in an empty directory.
#[rustfmt::skip]
const RECIPES: [(&str, &str); 21] = [
    ("app.whl",         r#"zip_of "$TREE""#),
    ("stored.zip",      r#"zip_of "$TREE" -0"#),
    ("zip64.zip",       r#"zip_of "$TREE" -fz"#),
    ("bzip2.zip",       r#"zip_of "$TREE" -Z bzip2"#),
    ("streamed.zip",    r#"cd "$TREE"; find . -type f | zip -q -@ - | cat"#),
    ("app.tar",         r#"tar -cC "$TREE" ."#),
    ("app.tar.gz",      r#"tar -czC "$TREE" --format=pax ."#),
    ("app.tar.bz2",     r#"tar -cjC "$TREE" ."#),
    ("app.tar.xz",      r#"tar -cC "$TREE" . | xz -T2 --block-size=8KiB"#),
    ("app.tar.lzma",    r#"tar -cC "$TREE" . | xz --format=lzma"#),
    ("app.tar.zst",     r#"tar -cC "$TREE" . | zstd"#),
    ("xz.deb",          "deb xz"),
    ("zstd.deb",        "deb zstd"),
    ("gzip.deb",        "deb gzip"),
    ("app.conda",       r#"mkdir c; tar -cC "$TREE" . | zstd >c/pkg-app.tar.zst; echo {} >c/metadata.json; zip_of c -0"#),
    ("gzip.rpm",        "rpm w9.gzdio"),
    ("xz.rpm",          "rpm w2.xzdio"),
    ("zstd.rpm",        "rpm w3.zstdio"),
    ("docker.tar",      r#"mkdir -p i/1; tar -cf i/1/layer.tar -C "$TREE" .
                           echo '[{"Layers": ["1/layer.tar"]}]' >i/manifest.json; tar -cC i ."#),
    ("oci.tar",         "oci"),
    ("oci.tar.gz",      "oci | gzip"),
];

const FUNCTIONS: &str = r#"
set -euo pipefail
zip_of() { local out=$PWD/out.zip; (cd "$1" && zip -qry "${@:2}" "$out" .); cat "$out"; }
deb() {
    cp -a "$TREE" root; mkdir -m 755 root/DEBIAN
    printf 'Package: app\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n' >root/DEBIAN/control
    dpkg-deb -Z"$1" --build root out.deb >&2; cat out.deb
}
rpm() {
    printf '%s\n' 'Name: app' 'Version: 1' 'Release: 1' 'Summary: none' 'License: none' 'AutoReqProv: no' \
        '%description' '%install' 'cp -a "$TREE"/. %{buildroot}' '%files' '/' >app.spec
    rpmbuild -bb app.spec -D "_topdir $PWD" -D "_binary_payload $1" -D '__os_install_post %{nil}' \
        -D '_build_id_links none' -D 'debug_package %{nil}' >&2
    cat RPMS/*/*.rpm
}
blob() { cat >blob; local sum=$(sha256sum <blob | cut -c-64); mv blob i/blobs/sha256/$sum; echo "{\"digest\": \"sha256:$sum\"}"; }
oci() {
    mkdir -p i/blobs/sha256
    local layer=$(tar -czC "$TREE" . | blob)
    local manifest=$(echo "{\"layers\": [$layer]}" | blob)
    echo "{\"manifests\": [$manifest]}" >i/index.json; tar -cC i .
}
"#;

/// A file name for each kind of package that [`pack`] makes.
pub fn kinds() -> impl Iterator<Item = &'static str> {
    RECIPES.iter().map(|(name, _)| *name)
}

/// A package of the files under `tree`, which is an absolute path. `kind` is one of [`kinds`].
pub fn pack(kind: &str, tree: &Path) -> Vec<u8> {
    let (_, recipe) = RECIPES.iter().find(|(name, _)| *name == kind).expect("a known kind of package");
    let directory = tempfile::tempdir().expect("a temporary directory");
    Command::new("bash").arg("-c").arg(format!("{FUNCTIONS}{recipe}")).env("TREE", tree).current_dir(&directory).bytes()
}
