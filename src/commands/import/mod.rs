//! `drover import openclaw`.

mod pairings;
mod places;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::ValueEnum;
use drover_app::App;
use drover_config::{Import, ImportError, Invalid, KNOWN_OPENCLAW, KeyPath, Section, follow_links};
use drover_domain::chat::Address;
use drover_domain::text::{excerpt, list};
use drover_domain::{Failure, FailureKind};
use drover_jobs::{Imported, OpenClawJobs};

pub use self::places::locate;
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

const HEADINGS: [(Section, &str); 7] = [
    (Section::Carried, "Carried over"),
    (Section::Anchored, "Made absolute"),
    (Section::Renamed, "Renamed"),
    (Section::Added, "Added"),
    (Section::LeftOut, "Left out, as it has no effect in Drover"),
    (
        Section::Unenforced,
        "NOT ENFORCED. These may restrict something; Drover warns of them until you remove them",
    ),
    (Section::Pending, "To see to before it runs"),
];

const OUTSIDE_THE_CONFIG: &str = "\
Not in the config, so not copied: sessions, approvals of commands, and the keys of auth
profiles (`drover models auth add`).";

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let from = locate(args.from.as_deref())?;
    let target = context.config.path();
    let failed = |error: ImportError| FailureKind::Config.because(error.to_string());
    let paired = pairings::read(from.parent().unwrap_or(&from));
    let import = Import::plan(&from, &context.config, &args.skip, &paired).map_err(failed)?;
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
    let jobs = OpenClawJobs::read(from.parent().unwrap_or(&from))
        .inspect_err(|it| output::warn(&it.message))
        .ok();
    let mut of_jobs =
        jobs.iter().flat_map(OpenClawJobs::names).map(|it| vec![format!("  {it}")]).collect();
    let outcome = match (args.dry_run, import.would_replace()) {
        (true, true) => {
            format!("Nothing was written. {name} exists, and only --force replaces it.")
        }
        (true, false) => format!("Nothing was written. Without --dry-run this goes to {name}."),
        (false, _) => {
            let copy = import.save(args.force).map_err(failed)?;
            let copy = copy.map(|it| format!(" The old one is now {}.", it.display()));
            keep_pairings(&import, &context).await?;
            if let Some(jobs) = jobs.filter(|it| !it.names().is_empty()) {
                of_jobs = Box::pin(keep_jobs(jobs, &context)).await;
            }
            format!(
                "Wrote {name}.{}\n\n{}\n\nStop OpenClaw's gateway, since two cannot share a bot or a port. Then run `drover gateway`.",
                copy.unwrap_or_default(),
                Box::pin(checks(&context)).await
            )
        }
    };
    let of_jobs =
        Some(output::table(of_jobs)).filter(|it| !it.is_empty()).map(|it| format!("Jobs:\n{it}\n"));
    output::text(&format!(
        "{}\n\n{}{outcome}\n",
        report(&import, &from),
        of_jobs.unwrap_or_default()
    ))
    .map(|()| ExitCode::SUCCESS)
}

async fn keep_pairings(import: &Import, context: &Context) -> Result<(), Failure> {
    if import.paired.is_empty() {
        return Ok(());
    }
    let store = drover_app::open_store(&context.paths).await?;
    for (account, person) in &import.paired {
        if let Ok(chat) = format!("{}{person}", Address::PERSON).parse() {
            store.add_pairing(account.at(chat, None), person.clone()).await?;
        }
    }
    Ok(())
}

/// Returns a row for each job, with what has become of it.
async fn keep_jobs(jobs: OpenClawJobs, context: &Context) -> Vec<Vec<String>> {
    let importing =
        async |app: &App| Ok(app.dispatcher.services().runner.jobs().import(jobs).await);
    let row = |Imported { name, outcome }| {
        vec![format!("  {name}"), outcome.unwrap_or_else(|why| format!("LEFT OUT. {why}"))]
    };
    let imported = context.with_app(importing).await;
    super::cron::tell_gateway(context).await;
    match imported {
        Ok(all) => all.into_iter().map(row).collect(),
        Err(why) => vec![vec![format!(
            "  LEFT OUT, all of them. Mend this, and import again with --force: {why}"
        )]],
    }
}

/// The report has already named the config's warnings, and no gateway is expected yet.
async fn checks(context: &Context) -> String {
    let mut faults = super::doctor::faults(context).await;
    faults.retain(|it| !["config", "channels"].contains(&it.id.as_str()));
    if faults.is_empty() {
        return "The checks found nothing wrong. `drover doctor` also tries each agent and bot."
            .to_owned();
    }
    let lines: Vec<_> = faults.iter().map(ToString::to_string).collect();
    format!("The checks found this, and `drover doctor` repeats them:\n{}", lines.join("\n"))
}

fn report(import: &Import, from: &Path) -> String {
    let mut paragraphs = vec![format!("From {}", from.display())];
    for (section, heading) in HEADINGS {
        let findings = import.findings.iter().filter(|it| it.section == section);
        let rows = output::table(findings.map(|it| vec![format!("  {}", it.key), it.note.clone()]));
        paragraphs.extend((!rows.is_empty()).then(|| format!("{heading}:\n{}", rows.trim_end())));
    }
    let paired =
        list(import.paired.iter().map(|(account, id)| format!("{}:{id}", account.channel)));
    paragraphs.extend((!paired.is_empty()).then(|| format!("Still paired: {paired}")));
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

fn keep_out_of_openclaws(target: &Path, from: &Path, import: &Import) -> Result<(), Failure> {
    let real = |path: &Path| {
        std::path::absolute(path)
            .and_then(|it| follow_links(&it))
            .unwrap_or_else(|_| path.to_owned())
    };
    // A lone file may lie in a folder that holds much else, such as the home folder.
    let is_its_own = |folder: &&Path| {
        folder
            .file_name()
            .is_some_and(|name| places::NAMES.iter().any(|it| name.to_string_lossy().contains(it)))
    };
    let mut theirs = [places::state_folders(), import.sources.clone()].concat();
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
