//! Everything that a change must pass.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::tools::{self, Node, Peers};
use crate::{packages, whatsapp};

/// The README's test command. The other steps run what it has built.
pub const TEST: [&str; 3] = ["test", "--locked", "--workspace"];

pub fn run() -> Result<()> {
    let missing = packages::Missing::find()?;
    Node::check_obtainable()?;
    step("rustfmt", || tools::run(tools::cargo().args(["fmt", "--all", "--check"])))?;
    let node = std::thread::scope(|scope| {
        let downloads = scope.spawn(|| step("downloads", || download(missing)));
        step("clippy", clippy)?;
        step("the build", || tools::run(tools::cargo().args(TEST).arg("--no-run")))?;
        downloads.join().unwrap()
    })?;
    step("the page's lints", || tools::run(npm(&node).args(["run", "check"])))?;
    step("the tests", || tools::run(tools::cargo().args(TEST)))?;
    step("the ignored tests", || tools::run(tools::cargo().args(TEST).args(["--", "--ignored"])))?;
    step("the page's tests", || {
        tools::run(npm(&node).arg("test").env("DROVER_BUILD", tools::target()?.join("debug")))
    })?;
    // In a process of its own, which starts itself again without a network.
    step("a turn on each real agent", || {
        tools::run(Command::new(std::env::current_exe()?).args(["interop", "--quick"]))
    })
}

fn step<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    let result = work().with_context(|| format!("this step failed: {name}"))?;
    eprintln!("ci: {name}: ok ({} s)", started.elapsed().as_secs());
    Ok(result)
}

fn download(missing: packages::Missing) -> Result<Node> {
    missing.install()?;
    let node = Node::install()?;
    tools::run(npm(&node).args(["ci", "--no-audit", "--no-fund", "--loglevel=error"]))?;
    Peers::agents()?;
    Ok(node)
}

/// With the linked device's feature, so that its code and its tests are linted too.
fn clippy() -> Result<()> {
    whatsapp::run_cargo(
        tools::cargo().args(["clippy", "--locked", "--workspace", "--all-targets"]).args([
            "--features",
            whatsapp::TEST_FEATURE,
            "--",
            "--deny",
            "warnings",
        ]),
    )
}

fn npm(node: &Node) -> Command {
    node.npm(concat!(env!("CARGO_MANIFEST_DIR"), "/../page").as_ref())
}
