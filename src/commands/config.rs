use std::process::ExitCode;

use clap::Subcommand;
use drover_config::{ConfigFile, Diagnostic, EditError, Invalid, KeyPath, NewValue};
use drover_domain::{Failure, FailureKind};
use serde_json::{Value, json};

use crate::output::{self, Format};

/// Read, change and check the config
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

const EXAMPLES: &str = "\
Examples:
  drover config set acp.defaultAgent claude
  drover config set acp.allowedAgents '[\"claude\", \"codex\"]'
  drover config set acp.agents.gemini.env.GEMINI_API_KEY '${WORK_GEMINI_KEY}'
  drover config get acp.permissionMode
  drover config validate";

#[derive(Subcommand)]
enum Action {
    /// Print a value as it is written, or else its default
    Get {
        key: KeyPath,
        /// Print JSON, also for text
        #[arg(long)]
        json: bool,
    },
    /// Change a value; comments and references elsewhere stay as they are
    Set {
        key: KeyPath,
        /// JSON5, or else plain text
        #[arg(allow_hyphen_values = true)]
        value: String,
        /// Refuse a value that is not JSON5
        #[arg(long, alias = "json")]
        strict_json: bool,
    },
    /// Remove a key
    Unset { key: KeyPath },
    /// Report every error and warning
    Validate {
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
    /// Print the JSON Schema of the config
    Schema,
    /// Print the path of the config file
    File,
}

impl Args {
    pub fn format(&self) -> Format {
        Format::json_if(matches!(
            self.action,
            Action::Get { json: true, .. } | Action::Validate { json: true }
        ))
    }
}

pub fn run(args: Args, file: &ConfigFile) -> Result<ExitCode, Failure> {
    let refused = |error: EditError| FailureKind::Config.because(error.to_string());
    match args.action {
        Action::Get { key, json } => match file.get(&key)? {
            Some(Value::String(text)) if !json => output::text(&format!("{text}\n"))?,
            Some(value) => output::json(&value)?,
            None => {
                let message = format!("{key} is not set. `drover config schema` lists the keys.");
                return Err(FailureKind::Config.because(message));
            }
        },
        Action::Set { key, value, strict_json } => {
            let value = if strict_json { NewValue::Json5(&value) } else { NewValue::Typed(&value) };
            warn(&file.set(&key, value).map_err(refused)?);
        }
        Action::Unset { key } => file.unset(&key).map_err(refused)?,
        Action::Validate { json: true } => return report(file),
        Action::Validate { json: false } => {
            warn(&file.load()?.warnings);
            let verdict =
                if file.path().exists() { "is valid" } else { "does not exist, so defaults apply" };
            output::text(&format!("{} {verdict}.\n", file.path().display()))?;
        }
        Action::Schema => output::json(&drover_config::schema())?,
        Action::File => output::text(&format!("{}\n", file.path().display()))?,
    }
    Ok(ExitCode::SUCCESS)
}

pub fn warn(warnings: &[Diagnostic]) {
    for warning in warnings {
        output::warn(&warning.to_string());
    }
}

fn report(file: &ConfigFile) -> Result<ExitCode, Failure> {
    let (errors, warnings) = match file.load() {
        Ok(loaded) => (Vec::new(), loaded.warnings),
        Err(Invalid(errors)) => (errors, Vec::new()),
    };
    let row = |it: &Diagnostic| {
        json!({
            "file": it.location.file.to_string_lossy(), "line": it.location.line,
            "path": it.path.to_string(), "message": it.message,
        })
    };
    output::json(&json!({
        "valid": errors.is_empty(),
        "path": file.path().to_string_lossy(),
        "errors": errors.iter().map(row).collect::<Value>(),
        "warnings": warnings.iter().map(row).collect::<Value>(),
    }))?;
    Ok(if errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
