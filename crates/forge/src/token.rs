//! Where a forge's token comes from.

use std::time::Duration;

use drover_config::{ForgeSettings, SecretRef};
use drover_process::{Helpers, Program};

use crate::{GITHUB, Kind};

const GH_DEADLINE: Duration = Duration::from_secs(20);

pub async fn find(
    kind: Kind,
    host: &str,
    settings: &ForgeSettings,
    helpers: &Helpers,
) -> Option<String> {
    let token = match &settings.token {
        Some(token) => token.0.clone(),
        None if kind == Kind::Github => of_gh(host, helpers).await?,
        None => return None,
    };
    Some(token.trim().to_owned()).filter(|it| !it.is_empty() && it != SecretRef::MARKER)
}

async fn of_gh(host: &str, helpers: &Helpers) -> Option<String> {
    let mut variables = ["GH_TOKEN", "GITHUB_TOKEN"].into_iter().filter(|_| host == GITHUB);
    if let Some(token) = variables.find_map(|it| helpers.env.get(it)) {
        return Some(token.to_string_lossy().into_owned());
    }
    let gh = Program {
        command: "gh".to_owned(),
        args: ["auth", "token", "--hostname", host].map(str::to_owned).into(),
        cwd: "/".into(),
        // The bus leads to the keyring, where gh keeps its token.
        passed: ["GH_CONFIG_DIR", "GH_ENTERPRISE_TOKEN", "DBUS_SESSION_BUS_ADDRESS"]
            .map(str::to_owned)
            .into(),
        env: Vec::new(),
    };
    String::from_utf8(helpers.run(&gh, "", GH_DEADLINE).await.ok()?).ok()
}
