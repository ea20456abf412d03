//! What a client needs to be a whole front end: logging in by a link, starting a session, and watching one.

use std::io::Read;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_config::expand_home;
use drover_domain::{AgentId, Attachment, HarnessId, RunId, SessionId, SessionKey};
use drover_engine::{Change, Selector, Span, TurnRequest, unresolved};
use drover_protocol::ErrorShape;
use indexmap::IndexSet;
use serde::Deserialize;
use serde_json::{Value, json};

use super::sessions::{behind, key_of};
use super::{Call, Handled, NoParams, Reply, invalid, stored};

/// The harness that would only lead back here.
const THIS_GATEWAY: &str = "drover";
const MAX_PATCH_BYTES: usize = 512 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TicketParams {
    token: String,
}

/// A ticket gives no more than the token that its caller has shown.
pub async fn ticket(call: Call, TicketParams { token }: TicketParams) -> Handled {
    if !call.peer.grant.is_opened_by(&token) {
        return Err(invalid("A ticket is made only for the token of this connection."));
    }
    Ok(Reply::Now(json!({ "ticket": call.state.tickets.lock().issue(token) })))
}

pub async fn commands(call: Call, _: NoParams) -> Handled {
    let row = |(name, arguments, summary)| json!({ "name": name, "arguments": arguments, "summary": summary });
    let all = drover_chat::commands(&call.state.engine.setup());
    Ok(Reply::Now(json!({ "commands": all.into_iter().map(row).collect::<Value>() })))
}

/// What a session can be started on: the config's agents, then the installed harnesses.
pub async fn startable(call: Call, _: NoParams) -> Handled {
    let setup = call.state.engine.setup();
    let (agents, main) = (&setup.config.agents, setup.config.agents.default_id());
    let has_model =
        agents.model_of(&main).is_some() || setup.runtimes.first_usable(&main).is_some();
    let own = agents
        .ids()
        .chain((has_model && agents.get(&main).is_none()).then_some(&main))
        .map(ToString::to_string);
    let needs_no_download = |id: &HarnessId| {
        setup.harnesses.get(id).is_ok_and(|it| it.check().is_ok() && it.announcement().is_none())
    };
    let harnesses = setup
        .harnesses
        .installed()
        .into_iter()
        .chain(setup.harnesses.ids().into_iter().filter(needs_no_download));
    let ids: IndexSet<_> =
        own.chain(harnesses.map(|id| id.to_string()).filter(|id| id != THIS_GATEWAY)).collect();
    Ok(Reply::Now(json!({ "agents": ids })))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CreateParams {
    agent_id: AgentId,
    cwd: Option<String>,
}

/// It starts the agent, so that a fault shows before anything has been written to it.
pub async fn create(call: Call, CreateParams { agent_id, cwd }: CreateParams) -> Handled {
    let cwd =
        cwd.as_deref().map(|it| it.trim().trim_matches(['"', '\''])).filter(|it| !it.is_empty());
    let cwd = cwd.map(|it| expand_home(Path::new(it)));
    if let Some(folder) = cwd.as_ref().filter(|it| !it.is_absolute() || !it.is_dir()) {
        return Err(invalid(format!(
            "{} is no folder on the gateway's machine. Give one that exists, beginning with / or ~.",
            folder.display()
        )));
    }
    let selector = Selector {
        agent: Some(agent_id),
        key: Some(SessionKey::page_name()),
        ..Selector::default()
    };
    let request = TurnRequest { cwd, sender: call.sender(), ..TurnRequest::new(selector, "") };
    Ok(Reply::spawned(async move {
        let (engine, by) = (&call.state.engine, request.sender.name.clone());
        let key = engine.route(&request).await?.key;
        let notices = engine
            .change(
                request,
                Change::Spawn { label: None, by, oneshot: false, forgetful: None, resume: None },
            )
            .await?;
        call.state.relays.live.changed(&key);
        Ok(json!({ "key": key, "notices": notices }))
    }))
}

/// Refuses a message that was written to another session than the one that would take it now.
pub async fn require_session(
    call: &Call,
    key: &SessionKey,
    wanted: &SessionId,
    run: &RunId,
) -> Result<(), ErrorShape> {
    let is_there = behind(&call.state, key).await?.is_some_and(|it| it.session.id == *wanted);
    // The repeat of a message gets its stored result, even if the message itself ended the session.
    if is_there || call.state.engine.store().turn_state(run).await.map_err(stored)?.is_some() {
        return Ok(());
    }
    Err(invalid("The session that it was written to has been closed or replaced.")
        .with("reason", "SESSION_CHANGED"))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OptionParams {
    session_key: String,
    option: SessionOption,
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum SessionOption {
    Model,
    Mode,
}

/// What `/acp model` and `/acp set-mode` do, for a value that no parser of commands has to read.
pub async fn set_option(call: Call, params: OptionParams) -> Handled {
    let OptionParams { session_key, option, value } = params;
    let key = key_of(&call.state, &session_key, None)?;
    if call.state.engine.store().session(&key).await.map_err(stored)?.is_none() {
        return Err(unresolved(&session_key).into());
    }
    let change = match option {
        SessionOption::Model => Change::Model(Some(value)),
        SessionOption::Mode => Change::Mode(value),
    };
    let request = TurnRequest { sender: call.sender(), ..TurnRequest::new(Selector::of(&key), "") };
    Ok(Reply::spawned(async move {
        let notices = call.state.engine.change(request, change).await?;
        call.state.relays.live.changed(&key);
        Ok(json!({ "key": key, "notices": notices }))
    }))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WatchParams {
    session_key: String,
}

pub async fn watch(call: Call, params: WatchParams) -> Handled {
    let key = key_of(&call.state, &params.session_key, None)?;
    call.state.relays.live.watch(&call.peer, &key, |runs| {
        call.acknowledge(json!({ "sessionKey": key, "runs": runs }));
    });
    Ok(Reply::Sent)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ImageParams {
    session_key: String,
    path: PathBuf,
}

/// One that a reply names, under the same rule as for a file that is sent to a chat.
pub async fn image(call: Call, ImageParams { session_key, path }: ImageParams) -> Handled {
    let session = behind(&call.state, &key_of(&call.state, &session_key, None)?).await?;
    let kind = match path.extension().map(|it| it.to_string_lossy().to_lowercase()).as_deref() {
        Some("jpg" | "jpeg") => "jpeg".to_owned(),
        Some(kind @ ("png" | "gif" | "webp")) => kind.to_owned(),
        _ => return Err(invalid("it is no PNG, JPEG, GIF or WebP image")),
    };
    let (folder, mut bytes) = (session.map(|it| it.session.cwd), Vec::new());
    let setup = call.state.engine.setup();
    let file =
        drover_delivery::Sendable::new(&setup.config, &setup.paths, Attachment::MAX_IMAGE_BYTES)
            .open(folder.as_deref(), &path);
    file.and_then(|mut it| it.read_to_end(&mut bytes))
        .map_err(|error| invalid(error.to_string()))?;
    Ok(Reply::Now(
        json!({ "mimeType": format!("image/{kind}"), "content": BASE64_STANDARD.encode(bytes) }),
    ))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DiffParams {
    session_key: String,
    /// Without one, the whole session.
    run_id: Option<RunId>,
}

pub async fn diff(call: Call, DiffParams { session_key, run_id }: DiffParams) -> Handled {
    let session = behind(&call.state, &key_of(&call.state, &session_key, None)?).await?;
    let session = session.ok_or_else(|| unresolved(&session_key))?;
    Ok(Reply::spawned(async move {
        let span = run_id.map_or(Span::Session, Span::Turn);
        let mut diff = call.state.engine.folders().diff(&session, span).await?;
        if let Some(diff) = &mut diff {
            diff.cut_to(MAX_PATCH_BYTES);
        }
        Ok(json!({ "diff": diff }))
    }))
}
