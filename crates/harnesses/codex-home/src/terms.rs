//! What one start of Codex takes from its folder and from the user's rules.

use std::path::{Path, PathBuf};

use drover_domain::{Notice, Trust};
use drover_folder_settings::{Kind, agents, repository};
use drover_process::Environment;

/// The default is that of a start which works in no folder.
#[derive(Debug, Clone, Default)]
pub struct Terms {
    pub(crate) folder: Folder,
    pub(crate) drops_allow_rules: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) enum Folder {
    #[default]
    Untrusted,
    /// Codex has it down as trusted, and Drover was told otherwise.
    Revoked,
    Trusted {
        /// The top of its repository, by which Codex trusts all of that.
        top: PathBuf,
        /// Whether settings lie above the folder, where trust in that alone does not reach.
        has_settings_above: bool,
        has_hooks: bool,
    },
    /// It is trusted, but has rules that must not count, and Codex takes all of a folder or nothing.
    Withheld(PathBuf),
}

impl Terms {
    pub fn new(folder: &Path, trust: Trust, allow_rules_count: bool, env: &Environment) -> Self {
        let trusted = || {
            let scan = agents::CODEX.scan(folder, env);
            let may_allow = |kind| matches!(kind, Kind::AllowRule | Kind::Unknown);
            let is_of_rules = |file: &Path| file.iter().any(|it| it == "rules");
            match scan.0.iter().find(|it| may_allow(it.kind) && is_of_rules(&it.file)) {
                Some(rules) if !allow_rules_count => Folder::Withheld(rules.file.clone()),
                _ => Folder::Trusted {
                    top: repository(folder).unwrap_or(folder).to_owned(),
                    has_settings_above: scan.0.iter().any(|it| !it.file.starts_with(folder)),
                    has_hooks: scan.has(Kind::Hook),
                },
            }
        };
        let folder = match trust {
            Trust::Trusted => trusted(),
            Trust::Untrusted if agents::CODEX.trusts(folder, env) => Folder::Revoked,
            Trust::Untrusted => Folder::Untrusted,
        };
        Self { folder, drops_allow_rules: !allow_rules_count }
    }

    pub fn takes_settings(&self) -> bool {
        self.trusted_top().is_some()
    }

    pub fn trusted_top(&self) -> Option<&Path> {
        match &self.folder {
            Folder::Trusted { top, .. } => Some(top),
            Folder::Untrusted | Folder::Revoked | Folder::Withheld(_) => None,
        }
    }

    /// Codex would wait for each hook to be reviewed at its terminal.
    pub fn runs_hooks(&self) -> bool {
        matches!(self.folder, Folder::Trusted { has_hooks: true, .. })
    }

    pub fn notice(&self) -> Option<Notice> {
        let Folder::Withheld(rules) = &self.folder else { return None };
        Some(Notice::warning(format!(
            "Codex runs without this folder's .codex settings, since {} could allow commands that \
             the permission profile wants asked.",
            rules.display().to_string().escape_debug()
        )))
    }
}
