//! Sessions as people know them: by title, project and short name, and by what was said in them.

use drover_domain::clock::age;
use drover_domain::text::{excerpt, without_folder_note};
use drover_domain::{Failure, FailureKind, Session, StoredSession, escape};
use drover_engine::{find_session, unresolved};
use drover_projects::Naming;
use drover_store::{Found, SessionQuery, Standing, Store};

pub const MAX_LABEL_CHARS: usize = 64;
const MAX_TITLE_CHARS: usize = 60;
const MAX_CHOICES: u32 = 8;
/// Fewer would too easily be the start of a name that was not meant.
const MIN_START_CHARS: usize = 3;
const QUOTE_CHARS: usize = 100;

/// A session in a list.
pub struct Listed {
    pub stored: StoredSession,
    pub title: String,
    /// The line in which a search has found it.
    pub quote: Option<String>,
}

impl Listed {
    pub async fn of(store: &Store, stored: StoredSession) -> Result<Self, Failure> {
        let Session { settings, options, .. } = &stored.session;
        let title = match settings.label.clone().or_else(|| options.title.clone()) {
            Some(title) => title,
            None => store.title(stored.row).await?.unwrap_or_else(|| "(no message yet)".to_owned()),
        };
        Ok(Self { title: one_line(&title, MAX_TITLE_CHARS), stored, quote: None })
    }

    /// Its project, agent, age, `state` and short name.
    pub fn facts(&self, state: &str) -> String {
        let StoredSession { session, updated_at, .. } = &self.stored;
        let (project, age) = (project_of(session), age(*updated_at));
        format!("{project} · {} · {age} · {state} · {}", session.harness, short_name(session))
    }
}

/// What names it in a command.
pub fn short_name(session: &Session) -> String {
    session.id.short().unwrap_or(session.id.as_str()).to_owned()
}

pub fn project_of(session: &Session) -> String {
    let name = session.cwd.file_name().unwrap_or(session.cwd.as_os_str());
    escape::line(&name.to_string_lossy()).into_owned()
}

/// What it is called in a sentence.
pub fn described(session: &Session) -> String {
    match &session.settings.label {
        Some(label) => format!("“{label}”"),
        None => format!("{} in {}", session.harness, project_of(session)),
    }
}

pub fn label(text: &str) -> Result<String, String> {
    let label = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if label.chars().count() > MAX_LABEL_CHARS || label.contains(char::is_control) {
        return Err(format!("A label is up to {MAX_LABEL_CHARS} printable characters."));
    }
    Ok(label)
}

/// Open sessions cannot share a label.
pub async fn check_label(store: &Store, label: &str, own: Option<&Session>) -> Result<(), Failure> {
    match store.session_by_label(label).await?.filter(|it| own.is_none_or(|own| own.id != it.session.id)) {
        Some(taken) => Err(FailureKind::Input.because(format!(
            "The label \"{label}\" is taken by the session {}. Choose another, or close that session.",
            short_name(&taken.session)
        ))),
        None => Ok(()),
    }
}

/// Returns the label as it is stored.
pub async fn rename(store: &Store, stored: &StoredSession, text: &str) -> Result<String, Failure> {
    let label = label(text).map_err(|it| FailureKind::Input.because(it))?;
    if label.is_empty() {
        return Err(FailureKind::Input.because("The new name is missing."));
    }
    check_label(store, &label, Some(&stored.session)).await?;
    let saved = label.clone();
    store.edit_settings(stored.row, |settings| settings.label = Some(saved)).await?;
    Ok(label)
}

/// The session that an owner means: by its key, id, label or folder's name, or else the start of one of
/// the first three. An open session goes before closed ones.
/// The error for several names them, so this is for owners only.
pub async fn find(store: &Store, name: &str, naming: Naming) -> Result<StoredSession, Failure> {
    match find_session(store, name).await {
        Err(failure) if failure.kind == FailureKind::Input => {}
        found => return found,
    }
    let start = name.split_whitespace().collect::<Vec<_>>().join(" ");
    let start = start.trim_end_matches(['.', ',']);
    let mut found = store.sessions_named(start, true, MAX_CHOICES).await?;
    if found.is_empty() && naming == Naming::Part && start.chars().count() >= MIN_START_CHARS {
        found = store.sessions_named(start, false, MAX_CHOICES).await?;
    }
    if found.iter().any(|it| it.current) {
        found.retain(|it| it.current);
    }
    // Of a session that was started afresh, the latest stands for all.
    found.dedup_by(|a, b| a.session.key == b.session.key);
    if found.len() < 2 {
        return found.pop().ok_or_else(|| unresolved(name));
    }
    let mut lines = vec![format!(
        "“{}” fits several sessions. Name one by the last word of its line:",
        excerpt(start, 80)
    )];
    for stored in found {
        let state = if stored.current { "open" } else { "closed" };
        let listed = Listed::of(store, stored).await?;
        lines.push(format!("{} · {}", listed.title, listed.facts(state)));
    }
    Err(FailureKind::Input.because(lines.join("\n")))
}

/// The sessions whose label or folder holds the text, those in which its words were said, and then those
/// that the words describe, as "claude shop" does.
pub async fn search(store: &Store, text: &str, limit: u32) -> Result<Vec<Listed>, Failure> {
    let most = usize::try_from(limit).unwrap_or(usize::MAX);
    let mut listed = Vec::new();
    let query = SessionQuery {
        name: Some(text.trim().to_owned()),
        standing: Standing::Any,
        limit,
        ..<_>::default()
    };
    for stored in store.sessions(query).await?.0 {
        listed.push(Listed::of(store, stored).await?);
    }
    for Found { stored, message, reply } in store.search(text, most).await? {
        if listed.len() < most && listed.iter().all(|it| it.stored.row != stored.row) {
            let quote = Some(quote(text, without_folder_note(&message), &reply));
            listed.push(Listed { quote, ..Listed::of(store, stored).await? });
        }
    }
    let home = drover_config::expand_home("~".as_ref());
    for stored in store.sessions_described(text, &home, limit).await? {
        if listed.len() < most && listed.iter().all(|it| it.stored.row != stored.row) {
            listed.push(Listed::of(store, stored).await?);
        }
    }
    Ok(listed)
}

/// The words around the first of `text`. One that was found by other accents leaves the prompt's start.
fn quote(text: &str, message: &str, reply: &str) -> String {
    let wanted = text.split_whitespace().next().unwrap_or_default().to_lowercase();
    let around = |whole: &str| {
        let place = whole.split_whitespace().position(|it| it.to_lowercase().contains(&wanted))?;
        let words = whole.split_whitespace().skip(place.saturating_sub(5)).take(QUOTE_CHARS);
        Some(words.collect::<Vec<_>>().join(" "))
    };
    one_line(around(message).or_else(|| around(reply)).as_deref().unwrap_or(message), QUOTE_CHARS)
}

pub(crate) fn one_line(text: &str, chars: usize) -> String {
    let words = text.split_whitespace().take(chars).collect::<Vec<_>>().join(" ");
    escape::line(&excerpt(&words, chars)).into_owned()
}
