//! The release archive: the binary with every feature, its completions, its man page and the manual.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::tools::{self, Built};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const GENERATED: [(&str, &[&str]); 4] = [
    ("share/man/man1/drover.1", &["man"]),
    ("share/bash-completion/completions/drover", &["completions", "bash"]),
    ("share/zsh/site-functions/_drover", &["completions", "zsh"]),
    ("share/fish/vendor_completions.d/drover.fish", &["completions", "fish"]),
];

/// It has the layout of `/usr/local` and `~/.local`.
pub fn run() -> Result<()> {
    let build = ["build", "--locked", "--release", "-p", "drover", "--features", "whatsapp-web"];
    crate::whatsapp::run_cargo(tools::cargo().args(build))?;
    let (drover, stage) = (Built::at(true)?.drover, tempfile::tempdir()?);
    let name = format!("drover-{}-{}-linux", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let place = |path: &str| -> Result<_> {
        let path = stage.path().join(&name).join(path);
        fs::create_dir_all(path.parent().unwrap())?;
        Ok(path)
    };
    fs::copy(&drover, place("bin/drover")?)?;
    for (path, args) in GENERATED {
        let output = Command::new(&drover).args(args).output()?;
        ensure!(output.status.success(), "drover {args:?} failed");
        fs::write(place(path)?, output.stdout)?;
    }
    let manual = ["docs", "README.md", "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE"];
    let folder = place("share/doc/drover")?;
    fs::create_dir(&folder)?;
    tools::run(Command::new("cp").arg("-R").args(manual).arg(&folder).current_dir(ROOT))?;
    let archive = tools::target()?.join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--sort=name", "-czf"]).arg(&archive);
    tools::run(tar.arg("-C").arg(stage.path()).arg(&name))?;
    println!("{}", archive.display());
    Ok(())
}
