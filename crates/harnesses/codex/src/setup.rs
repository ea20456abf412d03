//! What a thread is loaded with, and what each of its turns is told.

use std::path::{Path, PathBuf};

use drover_codex_home::{RUN_HOOKS, Terms};
use drover_config::{Ask, CodexAsking, CodexSandbox};
use drover_domain::{Image, PermissionProfile};
use drover_hooks::joined;
use drover_models::Model;
use drover_tools::TurnTools;
use serde_json::{Value, json};

use crate::account::Account;
use crate::server::Server;

/// What Codex's own file and command tools may do.
#[derive(Clone, PartialEq, Eq)]
pub enum ToolAccess {
    /// They are off. Nor does Codex read the workspace, whose settings could name programs to run.
    Nothing,
    Workspace {
        folder: PathBuf,
        sandbox: CodexSandbox,
        asking: CodexAsking,
    },
}

impl ToolAccess {
    /// Codex cannot be held to Drover's sandbox or tool policy, so under those it gets our tools instead.
    pub fn of(turn_tools: &TurnTools) -> Self {
        let toolbox = &turn_tools.toolbox;
        let config = turn_tools.toolbox.config();
        let model = turn_tools
            .model
            .clone()
            .map(|it| drover_tools::ModelFacts { limits: <_>::default(), ..it });
        if toolbox.workspace.is_sandboxed()
            || config.tool_restriction(&toolbox.agent).is_some()
            || toolbox.gain_in(model.as_ref(), None).is_some()
            || config.tool_settings(&toolbox.agent).any(|it| it.exec.ask == Some(Ask::Always))
        {
            return Self::Nothing;
        }
        let settings = &config.codex().app_server;
        let asking = settings.approval_policy.unwrap_or(CodexAsking::OnRequest);
        let (sandbox, asking) = match toolbox.permissions {
            PermissionProfile::ApproveAll => {
                (settings.sandbox.unwrap_or(CodexSandbox::WorkspaceWrite), asking)
            }
            PermissionProfile::ApproveSandboxed | PermissionProfile::ApproveReads => {
                (CodexSandbox::ReadOnly, asking)
            }
            PermissionProfile::Strict | PermissionProfile::DenyAll => {
                (CodexSandbox::ReadOnly, CodexAsking::Untrusted)
            }
        };
        Self::Workspace { folder: toolbox.workspace.root().to_owned(), sandbox, asking }
    }

    /// Its part of `turn/start`. The sandbox is given here, because a thread that is loaded with a
    /// writable one makes Codex trust the folder, and run the programs that its settings name.
    pub fn for_turn(&self) -> Value {
        let Self::Workspace { sandbox, .. } = self else { return json!({ "environments": [] }) };
        let kind = match sandbox {
            CodexSandbox::ReadOnly => "readOnly",
            CodexSandbox::WorkspaceWrite => "workspaceWrite",
            CodexSandbox::DangerFullAccess => "dangerFullAccess",
        };
        json!({ "sandboxPolicy": { "type": kind } })
    }
}

/// The parameters that starting, resuming and forking share. A change in them needs another server.
pub fn setup(server: &Server, account: &Account, access: &ToolAccess, model: &Model) -> Value {
    // Goals and Codex's own subagents would work on after the turn, with nobody to ask and no hooks.
    let mut config = json!({
        "agents.enabled": false,
        "features.goals": false,
        "features.multi_agent": false,
        "features.multi_agent_v2": false,
        "features.unbounded_connection_retries": false,
    });
    if let Some(definition) = &account.definition {
        config = joined(config, json!({ "model_providers": { &account.provider: definition } }));
    }
    if model.provider != drover_config::Codex::PROVIDER {
        config = joined(config, json!({ "model_context_window": model.window }));
    }
    let (folder, asking) = match access {
        ToolAccess::Workspace { folder, asking, .. } => (folder, *asking),
        ToolAccess::Nothing => {
            let off = ["apps", "image_generation", "plugins", "shell_tool", "view_image"];
            let off = off.map(|name| (format!("features.{name}"), false));
            config = joined(config, Value::from_iter(off));
            config = joined(config, json!({ "web_search": "disabled" }));
            (&server.nowhere, CodexAsking::Never)
        }
    };
    json!({
        "modelProvider": account.provider,
        "cwd": folder,
        "sandbox": CodexSandbox::ReadOnly,
        "approvalPolicy": asking,
        "approvalsReviewer": "user",
        "config": config,
    })
}

/// A thread's `params`, with which it takes the settings of a workspace that is trusted.
pub fn with_trust(mut params: Value, access: &ToolAccess, terms: &Terms) -> Value {
    if let (ToolAccess::Workspace { folder, .. }, Some(top), Some(config)) =
        (access, terms.trusted_top(), params.get_mut("config"))
    {
        let trusted =
            |it: &Path| (it.to_string_lossy().into_owned(), json!({ "trust_level": "trusted" }));
        let projects = Value::from_iter([trusted(top), trusted(folder)]);
        *config =
            joined(config.take(), json!({ "projects": projects, RUN_HOOKS: terms.runs_hooks() }));
    }
    params
}

pub fn input(text: &str, images: &[Image]) -> Value {
    let images = images.iter().map(|it| json!({ "type": "image", "url": data_url(it) }));
    [json!({ "type": "text", "text": text })].into_iter().chain(images).collect()
}

pub fn data_url(Image { media_type, base64 }: &Image) -> String {
    format!("data:{media_type};base64,{base64}")
}

/// Codex's name for a thinking level. It keeps the last one until it is given another.
pub fn effort(level: Option<&str>, had_one: bool) -> Option<&str> {
    match level {
        Some("off") => Some("none"),
        Some("adaptive") => Some("medium"),
        None => had_one.then_some("medium"),
        level => level,
    }
}
