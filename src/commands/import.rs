//! `drover import openclaw`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::ValueEnum;
use drover_config::{
    Import, ImportError, Invalid, KNOWN_OPENCLAW, KeyPath, Section, expand_home, follow_links,
};
use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind};

use crate::cli::Context;
use crate::output;

/// Make a config from OpenClaw's, and say what carried over
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  drover import openclaw --dry-run\n  drover import openclaw")]
pub struct Args {
    #[arg(value_name = "PROGRAM")]
    _program: Program,
    /// Its config file, or the folder that holds it [default: where OpenClaw looks]
    #[arg(long, value_name = "PATH")]
    from: Option<PathBuf>,
    /// Say what would happen, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Replace Drover's config, and keep a copy of it
    #[arg(long)]
    force: bool,
    /// Leave out this key, though it may restrict something
    #[arg(long, value_name = "KEY")]
    skip: Vec<KeyPath>,
}

#[derive(Clone, ValueEnum)]
enum Program {
    Openclaw,
}

const FILE: &str = "openclaw.json";

const HEADINGS: [(Section, &str); 6] = [
    (Section::Carried, "Carried over"),
    (Section::Anchored, "Made absolute"),
    (Section::Renamed, "Renamed"),
    (Section::LeftOut, "Left out, as it has no effect in Drover"),
    (
        Section::Unenforced,
        "NOT ENFORCED. These may restrict something; Drover warns of them until you remove them",
    ),
    (Section::Pending, "To see to before it runs"),
];

const OUTSIDE_THE_CONFIG: &str = "\
Not in the config, so not copied: sessions, pairings, approvals of commands, and the keys of auth
profiles (`drover models auth add`).";

pub fn run(args: &Args, context: &Context) -> Result<ExitCode, Failure> {
    let from = locate(args.from.as_deref())?;
    let target = context.config.path();
    let failed = |error: ImportError| FailureKind::Config.because(error.to_string());
    let import = Import::plan(&from, &context.config, &args.skip).map_err(failed)?;
    keep_out_of_openclaws(target, &from, &import)?;
    if let Some(version) = &import.newer {
        output::warn(&format!(
            "This config is from OpenClaw {}, and Drover knows the keys of {KNOWN_OPENCLAW}. \
             Go through what is left out or not enforced, or get a newer Drover.",
            excerpt(version, 40)
        ));
    }
    if !import.obstacles.is_empty() {
        return Err(FailureKind::Config.because(format!(
            "Nothing was imported, because Drover cannot take these as they are:{}\n\
             Leave each out with --skip <key>, or change it in a copy and name that with --from.",
            Invalid(import.obstacles)
        )));
    }
    let name = target.display();
    let outcome = match (args.dry_run, import.would_replace()) {
        (true, true) => {
            format!("Nothing was written. {name} exists, and only --force replaces it.")
        }
        (true, false) => format!("Nothing was written. Without --dry-run this goes to {name}."),
        (false, _) => {
            let copy = import.save(args.force).map_err(failed)?;
            let copy = copy.map(|it| format!(" The old one is now {}.", it.display()));
            format!(
                "Wrote {name}.{}\nStop OpenClaw's gateway, since two cannot share a bot or a port. Then run `drover gateway`.",
                copy.unwrap_or_default()
            )
        }
    };
    output::text(&format!("{}\n\n{outcome}\n", report(&import, &from))).map(|()| ExitCode::SUCCESS)
}

fn report(import: &Import, from: &Path) -> String {
    let mut paragraphs = vec![format!("From {}", from.display())];
    for (section, heading) in HEADINGS {
        let findings = import.findings.iter().filter(|it| it.section == section);
        let rows = output::table(findings.map(|it| vec![format!("  {}", it.key), it.note.clone()]));
        paragraphs.extend((!rows.is_empty()).then(|| format!("{heading}:\n{}", rows.trim_end())));
    }
    paragraphs.push(OUTSIDE_THE_CONFIG.to_owned());
    let dotenv = from.with_file_name(".env");
    paragraphs.extend(dotenv.exists().then(|| {
        format!(
            "Drover does not read {}. Set its variables in Drover's environment.",
            dotenv.display()
        )
    }));
    paragraphs.join("\n\n")
}

fn variable(name: &str) -> Option<PathBuf> {
    let value = std::env::var(name).ok()?;
    Some(value.trim()).filter(|it| !it.is_empty()).map(|it| expand_home(it.as_ref()))
}

fn openclaws_state() -> PathBuf {
    variable("OPENCLAW_STATE_DIR").unwrap_or_else(|| {
        let profile = variable("OPENCLAW_PROFILE").filter(|it| it != Path::new("default"));
        let suffix = profile.map(|it| format!("-{}", it.display())).unwrap_or_default();
        let home = variable("OPENCLAW_HOME").unwrap_or_else(|| expand_home("~".as_ref()));
        home.join(format!(".openclaw{suffix}"))
    })
}

pub fn locate(flag: Option<&Path>) -> Result<PathBuf, Failure> {
    let named = flag.map(expand_home).or_else(|| variable("OPENCLAW_CONFIG_PATH"));
    let path = named.unwrap_or_else(|| openclaws_state().join(FILE));
    let file = if path.is_dir() { path.join(FILE) } else { path };
    std::path::absolute(&file).ok().filter(|file| file.exists()).ok_or_else(|| {
        FailureKind::Input.because(format!(
            "There is no {}. Name OpenClaw's config with --from, or start afresh with `drover onboard`.",
            file.display()
        ))
    })
}

fn keep_out_of_openclaws(target: &Path, from: &Path, import: &Import) -> Result<(), Failure> {
    let real = |path: &Path| {
        std::path::absolute(path)
            .and_then(|it| follow_links(&it))
            .unwrap_or_else(|_| path.to_owned())
    };
    // A lone file may lie in a folder that holds much else, such as the home folder.
    let is_its_own = |folder: &&Path| {
        folder.file_name().is_some_and(|name| name.to_string_lossy().contains("openclaw"))
    };
    let mut theirs = [vec![openclaws_state()], import.sources.clone()].concat();
    theirs.extend(from.parent().filter(is_its_own).map(Path::to_owned));
    let written = [real(target), real(target.parent().unwrap_or(target))];
    if theirs.iter().any(|it| written.iter().any(|path| path.starts_with(real(it)))) {
        return Err(FailureKind::Config.because(format!(
            "Drover's config would be {}, among OpenClaw's files, where Drover never writes. \
             Name another place with --config, DROVER_CONFIG_PATH or DROVER_STATE_DIR.",
            target.display()
        )));
    }
    Ok(())
}
