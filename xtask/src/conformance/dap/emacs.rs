//! Checks the adapter under a real editor: Debian 13's Emacs with Dape, set up as `docs/reference/dap.md` says.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use wavetap_testkit::{Run, workspace_root};

use super::{Backend, Fixture};
use crate::rocm::Debian;

/// The one entry of a folder whose name starts with `prefix`.
fn entry(folder: PathBuf, prefix: &str) -> PathBuf {
    let mut names = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let found = names.find(|name| name.to_string_lossy().starts_with(prefix));
    folder.join(found.unwrap_or_else(|| panic!("{} has no {prefix}*", folder.display())))
}

fn emacs() -> Command {
    let debian = Debian::with_all(&["emacs-nox", "elpa-dape"]);
    let helpers = entry(debian.path("usr/libexec/emacs"), "");
    let data = debian.path("usr/share/emacs").join(helpers.file_name().expect("it is named for its version"));
    let [loader, arguments @ ..] = debian.command_line(&debian.path("usr/bin/emacs-nox"), None);
    let mut command = Command::new(loader);
    command.args(arguments).env("EMACSLOADPATH", data.join("lisp")).env("EMACSDATA", data.join("etc"));
    command.arg("--dump-file").arg(entry(helpers.join("x86_64-linux-gnu"), "emacs-"));
    command.args(["--quick", "--batch", "-L"]).arg(entry(debian.path("usr/share/emacs/site-lisp/elpa-src"), "dape-"));
    command
}

pub fn check(fixture: &Fixture) {
    let manual =
        fs::read_to_string(workspace_root().join("docs/reference/dap.md")).expect("the manual is in the checkout");
    let set_up = manual.split("```").find_map(|block| block.strip_prefix("elisp")).expect("it has Emacs's set-up");
    let kernel = match fixture.backend {
        Backend::Emulator => r#":kernel "fill" :grid 1 :block 4 :args ["out:-:i32x4" "i32:100"]"#,
        Backend::Dbgapi => "",
    };
    let typed = format!("wavetap :program {:?} :gpu {:?} {kernel}", fixture.program, fixture.gpu);

    let mut emacs = emacs();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = fixture.wavetap.parent().map(PathBuf::from).into_iter().chain(std::env::split_paths(&path));
    emacs.env("PATH", std::env::join_paths(folders).expect("the build's path has no colon"));
    emacs.envs(fixture.environment()).args(["--eval", &format!("(progn {set_up})"), "--load"]);
    emacs.arg(workspace_root().join("xtask/src/conformance/dap/editor.el"));
    let shown = emacs.arg(fixture.source()).arg(fixture.line("sum").to_string()).arg(typed).text();

    let [sum, call, twice] = ["sum", "call", "twice"].map(|name| fixture.line(name));
    let stops = format!("fill:{sum} base = 100\nfill:{call} value = 100\ntwice:{twice} number = 100\n");
    assert!(shown.starts_with(&stops), "expected\n{stops}but Emacs showed\n{shown}");
    assert!(shown.contains("200\n203\n206\n209\n") && shown.contains("Exit code 0"), "Emacs showed\n{shown}");
}
