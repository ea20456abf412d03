//! Behind a launcher Drover cannot read the folder, so a shell there looks for the agent's files.

use drover_domain::Trust;
use drover_folder_settings::agents::LeavingOut;

use super::Handling;
use crate::launch::{Purpose, StartRequest};

/// How an untrusted folder's settings are kept from an agent behind a launcher.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RemoteHandling {
    AlwaysWithout,
    /// This variable is `false` if the folder has one of its files, and `true` if not.
    Tell(&'static str),
    RefuseUnavoidable,
    RefuseAny,
}

const REFUSAL: &str = r#"echo "It cannot start here without $place/$name, and the folder is not trusted. Read that, and run \`drover trust\` in the session's folder." >&2; exit 1"#;

/// The words to put before the agent's command.
pub fn guard(handling: Option<&Handling>, request: &StartRequest) -> Vec<String> {
    let is_needed = request.trust == Trust::Untrusted && request.purpose == Purpose::Session;
    let Some(Handling { agent, remote, .. }) = handling.filter(|_| is_needed) else {
        return Vec::new();
    };
    let (usually, if_found) = match remote {
        RemoteHandling::AlwaysWithout => return Vec::new(),
        RemoteHandling::Tell(variable) => {
            (format!("export {variable}=true"), format!("export {variable}=false"))
        }
        RemoteHandling::RefuseUnavoidable | RemoteHandling::RefuseAny => {
            (":".to_owned(), REFUSAL.to_owned())
        }
    };
    let sources = agent.sources.iter();
    let sources = sources.filter(|it| {
        *remote != RemoteHandling::RefuseUnavoidable || it.leaving_out != LeavingOut::Possible
    });
    let names = sources.map(|it| it.path).collect::<Vec<_>>().join(" ");
    let script = format!(
        r#"{usually}
place=$(pwd -P) home=$(cd 2>/dev/null && pwd -P)
while :; do
  [ "$place" = "$home" ] || for name in {names}; do
    if [ -e "$place/$name" ]; then {if_found}; fi
  done
  [ "$place" ] || break
  place=${{place%/*}}
done
exec "$@""#
    );
    vec!["/bin/sh".to_owned(), "-c".to_owned(), script, "sh".to_owned()]
}
