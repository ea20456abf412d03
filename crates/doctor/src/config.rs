use drover_config::{ConfigFile, Diagnostic, Invalid};

use drover_engine::ConfigSnapshot;

use crate::report::or_ok;
use crate::{Check, Status, shell};

/// The file is read again, since a gateway keeps its last good config when the file goes bad.
pub fn check(file: &ConfigFile, snapshot: Result<&ConfigSnapshot, &Invalid>) -> Vec<Check> {
    let fault = |status: Status, diagnostic: &Diagnostic| {
        let at = &diagnostic.location;
        status.of("config", diagnostic.to_string()).fix(shell::edit(&at.file, at.line))
    };
    let loaded =
        snapshot.map_err(Invalid::clone).and_then(|_| file.clone().with_runner(None).load());
    let faults: Vec<_> = match loaded {
        Ok(loaded) => loaded.warnings.iter().map(|it| fault(Status::Warn, it)).collect(),
        Err(Invalid(errors)) => {
            let consequence = if snapshot.is_ok() {
                "The last good config stays in force until the gateway restarts."
            } else {
                "The port, channels, sandbox, plugins and agents are not checked until it loads."
            };
            let consequence = Status::Warn.of("config", consequence).fix("drover config validate");
            errors.iter().map(|it| fault(Status::Fail, it)).chain([consequence]).collect()
        }
    };

    let verdict =
        if file.path().exists() { "is valid" } else { "does not exist, so defaults apply" };
    or_ok(faults, "config", format!("{} {verdict}.", file.path().display()))
}
