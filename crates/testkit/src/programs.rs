//! The programs in `examples`: the scripted agents, and the helper.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    // A test runs from `<target>/<profile>/deps`.
    let test = std::env::current_exe().unwrap();
    let profile = test.ancestors().nth(2).unwrap();
    // `cargo test` builds no examples when it is given a filter or a target. Nextest builds them.
    if std::env::var_os("CARGO").is_some() && std::env::var_os("NEXTEST").is_none() {
        let mut build = cargo();
        build.args(["build", "--quiet", "--locked", "--workspace", "--examples", "--target-dir"]);
        build.arg(profile.parent().unwrap());
        if !profile.ends_with("debug") {
            build.arg("--profile").arg(profile.file_name().unwrap());
        }
        assert!(build.status().unwrap().success(), "{build:?} failed");
    }
    profile.join("examples")
});

/// The path of one of the programs, built from the present sources.
pub fn program(name: &str) -> PathBuf {
    let program = FOLDER.join(name);
    assert!(program.exists(), "run `cargo build --workspace --examples`, which builds {name}");
    program
}

/// Cargo, at the top of the workspace. It lacks the variables that the calling Cargo has set, for
/// which build scripts would run again.
pub fn cargo() -> Command {
    // Outside Cargo, the one on the PATH is needed: rustup then keeps all crates on one toolchain.
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_MANIFEST_") || text.starts_with("CARGO_PKG_") {
            command.env_remove(&name);
        }
    }
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    command
}
