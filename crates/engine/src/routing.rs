//! From what a caller names to one session key.

use drover_config::{Config, DmScope};
use drover_domain::chat::phone_number;
use drover_domain::text::{excerpt, list};
use drover_domain::{AgentId, Failure, FailureKind, Session, SessionId, SessionKey, StoredSession};
use drover_store::Store;

use crate::config_snapshot::ConfigSnapshot;
use crate::request::TurnRequest;
use crate::working_folder::callers_folder;

#[derive(Debug, Clone)]
pub struct Route {
    pub key: SessionKey,
    pub agent: AgentId,
}

impl Route {
    pub fn of(session: &Session) -> Self {
        Self { key: session.key.clone(), agent: session.agent.clone() }
    }
}

pub async fn route(
    snapshot: &ConfigSnapshot,
    store: &Store,
    request: &TurnRequest,
) -> Result<Route, Failure> {
    let selector = &request.selector;
    let default = snapshot.config.agents.default_id();
    let given = selector.agent.as_ref();
    let agent = given.unwrap_or(&default);
    let named =
        selector.key.as_ref().map(|key| SessionKey::resolve(key, given, &default)).transpose()?;
    let key = match (&selector.id, named) {
        (Some(id), named) => key_of_id(store, request, id, named, agent).await?,
        (None, Some(key)) => key,
        (None, None) => match selector.to.as_ref().and_then(|to| peer_key(&snapshot.config, to)) {
            Some(name) => SessionKey::new(agent.clone(), &name)?,
            None if snapshot.is_bare_harness(agent)
                && request.cwd.as_ref().or(request.caller_dir.as_ref()).is_some() =>
            {
                SessionKey::for_directory(agent.clone(), &callers_folder(request)?)
            }
            None => SessionKey::main(agent.clone()),
        },
    };
    let agent = key.agent().unwrap_or(&default).clone();
    if agent != AgentId::main()
        && snapshot.config.agents.get(&agent).is_none()
        && !snapshot.is_bare_harness(&agent)
    {
        let configured = snapshot.config.agents.ids().map(ToString::to_string);
        let harnesses = snapshot.harnesses.ids().into_iter().map(|id| id.to_string());
        let known: Vec<_> = configured.chain(harnesses).collect();
        let near = known.iter().find(|it| strsim::damerau_levenshtein(it, agent.as_str()) == 1);
        let guess = near.map(|it| format!(" Did you mean {it}?")).unwrap_or_default();
        return Err(FailureKind::UnknownAgent.because(format!(
            "Unknown agent id \"{agent}\".{guess} Use one of {}; or define it under agents.entries or acp.agents.",
            list(known)
        )));
    }
    Ok(Route { key, agent })
}

/// An id is honoured or refused, never swapped for another session.
async fn key_of_id(
    store: &Store,
    request: &TurnRequest,
    id: &SessionId,
    named: Option<SessionKey>,
    agent: &AgentId,
) -> Result<SessionKey, Failure> {
    let refuse = |message: String| Err(FailureKind::Input.because(message));
    let Some(StoredSession { session, current, .. }) = store.session_by_id(id).await? else {
        let key = named.map_or_else(|| SessionKey::explicit(agent.clone(), id), Ok)?;
        return match store.session(&key).await? {
            Some(other) if !request.fresh => refuse(format!(
                "The session {key} has the id {}, not {id}. Leave out --session-id, or add --new.",
                other.session.id
            )),
            _ => Ok(key),
        };
    };
    if request.selector.agent.as_ref().is_some_and(|agent| *agent != session.agent)
        || named.is_some_and(|key| key != session.key)
    {
        refuse(format!("The session {id} is {}. Name it by --session-id alone.", session.key))
    } else if !current && !request.fresh {
        refuse(format!(
            "The session {id} was closed or replaced. Go on with --session-key {}.",
            session.key
        ))
    } else {
        Ok(session.key)
    }
}

/// `None` when all direct conversations share the main session.
fn peer_key(config: &Config, to: &str) -> Option<String> {
    let to = to.trim().to_lowercase();
    let (channel, peer) = to.split_once(':').unwrap_or(("unknown", &to));
    let peer = phone_number(peer).filter(|_| peer.contains('+')).unwrap_or_else(|| peer.to_owned());
    let scope = config.session.dm_scope.filter(|it| *it != DmScope::Main)?;
    Some(config.session.direct_name(scope, channel, "default", &peer))
}

/// Finds a stored session by its key, else its id, else its label, else the start of its id.
pub async fn find_session(store: &Store, target: &str) -> Result<StoredSession, Failure> {
    if let Ok(key) = target.trim().parse()
        && let Some(found) = store.session(&key).await?
    {
        return Ok(found);
    }
    if let Ok(id) = target.parse()
        && let Some(found) = store.session_by_id(&id).await?
    {
        return Ok(found);
    }
    if let Some(found) =
        store.session_by_label(&target.split_whitespace().collect::<Vec<_>>().join(" ")).await?
    {
        return Ok(found);
    }
    // A command that is copied from a sentence brings its full stop.
    let start = target.trim().trim_end_matches(['.', ',']).to_lowercase();
    if start.len() >= SessionId::SHORT_CHARS
        && let Some(found) = store.session_by_short_id(&start).await?
    {
        return Ok(found);
    }
    Err(unresolved(target))
}

pub fn unresolved(target: &str) -> Failure {
    FailureKind::Input.because(format!(
        "Unable to resolve session target: {}. /sessions and `drover sessions` list them.",
        excerpt(target, 200)
    ))
}
