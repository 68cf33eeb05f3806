//! Packages as input: each kind reads like its unpacked tree, and none passes without having been read.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use wavetap_testkit::packages::{kinds, pack};
use wavetap_testkit::{Compile, Run, sample};

use crate::support::{Expect, Scratch, column, json_lines, read_sample, replaced, small_object};

/// A directory with `tree`, which has GPU code in several forms, links of both kinds, and files with none.
fn prepare() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("tree/lib/libapp.so.1", read_sample("two-bundles.so"));
    scratch.write("tree/lib/libapp.a", read_sample("static-library.a"));
    scratch
        .write(format!("tree/share/{}/a & b #1 é.hipfb", "long".repeat(40)), read_sample("bare-compressed-v3.hipfb"));
    scratch.write("tree/share/one.co", small_object("gfx942"));
    scratch.write("tree/share/README", "no code here");
    scratch.write("tree/share/empty", "");
    symlink("libapp.so.1", scratch.path("tree/lib/libapp.so")).unwrap();
    fs::hard_link(scratch.path("tree/share/one.co"), scratch.path("tree/lib/same.co")).unwrap();
    scratch
}

fn shell(scratch: &Scratch, script: &str) {
    Command::new("bash").args(["-euc", script]).current_dir(scratch.root()).bytes();
}

/// What `extract` writes for an input, by the names of the files.
fn extracted(scratch: &Scratch, input: &str) -> BTreeMap<String, Vec<u8>> {
    let paths = scratch.wavetap(&format!("extract {input} -o {input}.out")).text();
    let read = |path: &str| (path.rsplit('/').next().unwrap().to_owned(), fs::read(scratch.path(path)).unwrap());
    paths.lines().map(read).collect()
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

#[test]
fn each_kind_gives_the_objects_of_its_tree_and_uris_that_open_them() {
    let scratch = prepare();
    let expected = sorted(extracted(&scratch, "tree").into_values());
    assert!(expected.len() > 8);
    for kind in kinds() {
        scratch.write(kind, pack(kind, &scratch.path("tree")));
        let rows = scratch.wavetap("ls --json").arg(kind).json();
        let reopened = column(&rows, "uri").into_iter().map(|uri| scratch.wavetap("extract -o -").arg(uri).bytes());
        assert!(sorted(reopened) == expected, "{kind}");
        assert!(sorted(extracted(&scratch, kind).into_values()) == expected, "{kind}");
        assert!(column(&rows, "path").contains(&"lib/libapp.so.1"), "{kind}: {rows:?}");
        assert!(scratch.wavetap("diff --json tree").arg(kind).json().is_empty(), "{kind}");
    }
}

#[test]
fn a_uri_names_a_member_inside_a_member() {
    let scratch = prepare();
    scratch.write("middle/dist/app.whl", pack("app.whl", &scratch.path("tree")));
    scratch.write("outer/opt/app.deb", pack("xz.deb", &scratch.path("middle")));
    scratch.write("directory/image.tar", pack("docker.tar", &scratch.path("outer")));
    let rows = scratch.wavetap("ls --json --kernel one --exclude-path lib directory").json();
    let uri = column(&rows, "uri")[0];
    assert!(uri.contains("&member=opt/app.deb&member=data.tar.xz&member=dist/app.whl&member=share/one.co"), "{uri}");
    assert_eq!(scratch.wavetap("extract -o -").arg(uri).bytes(), small_object("gfx942"));
    scratch.wavetap("ls").arg(uri.replace("one.co", "two.co")).fails(1, "has no member share/two.co");
}

#[test]
fn every_command_takes_a_package() {
    let scratch = Scratch::new();
    let source = "__attribute__((amdgpu_kernel, visibility(\"protected\"))) void one(int *out) { *out = 7; }";
    scratch.write("tree/one.co", Compile::c(source).gpu("gfx942").flags(["-O2", "-g"]).bytes());
    scratch.write("app.whl", pack("app.whl", &scratch.path("tree")));
    let address = scratch.wavetap("disasm --json tree").json()[0]["address"].as_u64().unwrap();
    let launch = "--grid 1 --block 1 out:-:i32x1";
    for (command, expected) in [
        ("kernels app.whl", "one"),
        ("disasm app.whl", "s_endpgm"),
        ("readelf -h app.whl", "gfx942"),
        (&format!("addr2line app.whl {address:#x}"), "source.c:1"),
        (&format!("launch app.whl {launch}"), "7"),
        (&format!("check app.whl {launch}"), "0 errors"),
        (&format!("debug --batch -ex run app.whl {launch}"), "7"),
        ("lint app.whl", "0 errors and 0 warnings in 1 function"),
        ("instrument app.whl --tool profile -o probed.co", ""),
        (&format!("launch probed.co {launch}"), "Profile"),
    ] {
        let (out, said) = scratch.wavetap(command).ends_with(0);
        assert!((out.clone() + &said).contains(expected), "{command}: {out}{said}");
    }
}

#[test]
fn an_image_has_only_what_its_upper_layers_leave() {
    let scratch = Scratch::new();
    for (name, target) in [
        ("1/kept", "gfx900"),
        ("1/replaced", "gfx906"),
        ("1/deleted", "gfx908"),
        ("1/emptied/old", "gfx90a"),
        ("2/replaced", "gfx942"),
        ("2/emptied/new", "gfx950"),
    ] {
        scratch.write(name, small_object(target));
    }
    scratch.write("2/.wh.deleted", "");
    scratch.write("2/emptied/.wh..wh..opq", "");
    scratch.write("manifest.json", r#"[{"Layers": ["z.tar", "a.tar"]}]"#);
    shell(&scratch, "tar -cf z.tar -C 1 .; tar -czf a.tar -C 2 .; tar -cf image a.tar z.tar manifest.json");
    assert_eq!(sorted(column(&scratch.wavetap("ls --json image").json(), "target")), ["gfx900", "gfx942", "gfx950"]);
    shell(
        &scratch,
        "mkdir saved; cp a.tar z.tar manifest.json saved; tar -cf saved/extra.tar 1/deleted; tar -czf in-folder saved",
    );
    assert_eq!(
        sorted(column(&scratch.wavetap("ls --json in-folder").json(), "target")),
        ["gfx900", "gfx908", "gfx942", "gfx950"]
    );

    // The first name of a hard link has its bytes.
    shell(
        &scratch,
        "ln 1/deleted 1/linked; tar -cf z.tar -C 1 deleted linked; tar -cf image a.tar z.tar manifest.json",
    );
    assert!(column(&scratch.wavetap("ls --json image").json(), "path").contains(&"linked"));

    shell(&scratch, "tar -cf partial a.tar manifest.json");
    scratch.wavetap("ls --needs gfx942 partial").fails(1, "lacks its layer z.tar");
}

#[test]
fn a_damaged_member_is_named_and_the_others_are_read() {
    let scratch = Scratch::new();
    scratch.write("tree/good.co", small_object("gfx942"));
    scratch.write("tree/bad.co", [small_object("gfx900"), b"MARKER".to_vec()].concat());
    let wrong_checksum = replaced(&pack("stored.zip", &scratch.path("tree")), b"MARKER", b"marker");
    scratch.write("tree/bad.co", &small_object("gfx900")[..200]);
    for package in [wrong_checksum, pack("xz.deb", &scratch.path("tree")), pack("zstd.rpm", &scratch.path("tree"))] {
        scratch.write("package", package);
        let (out, said) = scratch.wavetap("ls --json package").ends_with(1);
        assert!(column(&json_lines(&out), "target") == ["gfx942"] && said.contains("member=bad.co"), "{out}{said}");
    }
}

#[test]
fn a_package_that_is_cut_short_never_passes() {
    let scratch = Scratch::new();
    (0..20).for_each(|number| _ = scratch.write(format!("tree/{number}.co"), small_object("gfx942")));
    for kind in kinds() {
        let whole = pack(kind, &scratch.path("tree"));
        scratch.write(kind, &whole);
        scratch.wavetap("ls --needs gfx942").arg(kind).ends_with(0);
        // A tar archive ends in up to 10 KiB of padding.
        let end = whole.iter().rposition(|&byte| byte != 0).unwrap();
        for length in [end / 2, end - 30] {
            scratch.write(kind, &whole[..length]);
            scratch.wavetap("ls --needs gfx942").arg(kind).fails(1, kind);
        }
    }
}

#[test]
fn a_cut_between_members_is_noticed() {
    let scratch = Scratch::new();
    scratch.write("tree/first.co", small_object("gfx942"));
    scratch.write("outer/a.whl", pack("app.whl", &scratch.path("tree")));
    scratch.write("outer/b.co", small_object("gfx900"));
    shell(&scratch, "cd outer; zip -q0 ../whole.zip a.whl b.co; tar -cf ../whole.tar a.whl b.co");
    for (name, before_name) in [("whole.zip", 30), ("whole.tar", 0)] {
        let whole = fs::read(scratch.path(name)).unwrap();
        scratch.write("cut", &whole[..whole.windows(4).position(|it| it == b"b.co").unwrap() - before_name]);
        scratch.wavetap("ls --needs gfx942 cut").fails(1, "cut short");
    }
}

#[test]
fn each_wheel_in_an_archive_or_a_folder_is_judged_by_itself() {
    let scratch = Scratch::new();
    for (name, contents) in [("a", small_object("gfx942")), ("b", small_object("gfx1100")), ("pure", b"text".to_vec())]
    {
        scratch.write("tree/kernels.co", contents);
        scratch.write(format!("dist/{name}.whl"), pack("app.whl", &scratch.path("tree")));
    }
    scratch.write("artifact.zip", pack("app.whl", &scratch.path("dist")));
    for input in ["dist", "artifact.zip"] {
        assert!(scratch.wavetap("ls --needs gfx942").arg(input).ends_with(3).0.contains("b.whl"));
        scratch.wavetap("ls --needs gfx942 --exclude-path b.*").arg(input).ends_with(0);
    }
    scratch.wavetap("ls --needs gfx942 --exclude-path b.whl dist").fails(0, "pure.whl has no GPU code");
}

#[test]
fn what_cannot_be_read_is_reported_as_not_examined() {
    let scratch = Scratch::new();
    scratch.write("tree/one.co", small_object("gfx942"));
    for script in [
        "tar -c tree | lz4 >directory/other",
        "printf '7z\\xbc\\xaf\\x27\\x1c...' >directory/other",
        "zip -qrP password directory/other.zip tree",
    ] {
        shell(&scratch, &format!("rm -rf directory; cp -r tree directory; {script}"));
        scratch.write("nested.whl", pack("app.whl", &scratch.path("directory")));
        for input in ["directory", "nested.whl"] {
            let (answer, _) = scratch.wavetap("ls --needs gfx942").arg(input).ends_with(4);
            assert!(answer.contains("gfx942:xnack-: unknown") && answer.contains("other"), "{answer}");
            for command in ["kernels", "lint", "diff --fail-on removed tree"] {
                scratch.wavetap(command).arg(input).fails(4, "not examined");
                scratch.wavetap(command).args([input, "--exclude-path", "other*"]).ends_with(0);
            }
        }
    }
}

#[test]
fn no_name_makes_extract_write_outside_its_folder() {
    let scratch = Scratch::new();
    scratch.write("one.co", small_object("gfx942"));
    let outside = scratch.path("outside");
    let script = format!(
        "import zipfile, tarfile
with zipfile.ZipFile('names.zip', 'w') as z, tarfile.open('names.tar', 'w') as t:
    for name in ['../../up', '{}', 'a/../../up2', '..\\\\up3', 'a/..', '-rf']:
        z.writestr(zipfile.ZipInfo(name), open('one.co', 'rb').read())
        member = t.gettarinfo('one.co')
        member.name = name
        t.addfile(member, open('one.co', 'rb'))",
        outside.display()
    );
    Command::new("python3").args(["-c", &script]).current_dir(scratch.root()).bytes();
    let written = scratch.wavetap("extract names.zip names.tar -o deep/er/out").text();
    assert_eq!(written.lines().count(), 12, "{written}");
    let files = Command::new("find").args([".", "-type", "f"]).current_dir(scratch.root()).text();
    let elsewhere = files.lines().filter(|path| path.rsplit_once('/').unwrap().0 != "./deep/er/out");
    assert_eq!(sorted(elsewhere), ["./names.tar", "./names.zip", "./one.co"]);
}

#[test]
fn a_package_beyond_a_limit_is_refused() {
    let scratch = Scratch::new();
    scratch.write("0", small_object("gfx942"));
    shell(&scratch, "for n in $(seq 9); do zip -q $n.zip $((n - 1))*; done");
    assert_eq!(scratch.wavetap("ls --json 7.zip").json().len(), 1);
    scratch.wavetap("ls 9.zip").fails(1, "nest beyond the limit of 8");

    // Only the header is there, so the refusal comes before any data.
    shell(&scratch, "truncate -s 20G huge; { tar -c huge || true; } | head -c 10240 | gzip >huge.tar.gz");
    scratch.wavetap("ls huge.tar.gz").fails(1, "expands beyond the limit");
}

#[test]
fn a_lone_compressed_file_is_read() {
    let scratch = Scratch::new();
    for compressor in ["gzip", "bzip2", "xz", "zstd"] {
        scratch.write("code", Command::new(compressor).feed(small_object("gfx942")).bytes());
        let rows = scratch.wavetap("ls --json code").json();
        assert_eq!(scratch.wavetap("extract -o -").args(column(&rows, "uri")).bytes(), small_object("gfx942"));
    }
}

#[test]
fn the_code_of_an_lto_object_is_that_of_a_plain_one() {
    let scratch = Scratch::new();
    let object = Compile::file(sample("source.hip")).flags(["-nogpuinc", "-nogpulib", "-c", "-O2", "-fuse-cuid=none"]);
    for driver in ["--offload-new-driver", "--no-offload-new-driver"] {
        let object = object.clone().flags(["--offload-arch=gfx90a,gfx1100", driver]);
        let code = |object: Compile| {
            let rows = scratch.wavetap("ls --json").arg(object.path()).json();
            sorted(column(&rows, "uri").into_iter().map(|uri| scratch.wavetap("extract -o -").arg(uri).bytes()))
        };
        let expected = code(object.clone());
        assert_eq!(expected.len(), 2);
        for lto in ["-flto", "-flto=thin"] {
            let object = object.clone().flags([lto]);
            assert!(object.bytes().starts_with(b"BC") && code(object) == expected, "{driver} {lto}");
        }
    }
}
