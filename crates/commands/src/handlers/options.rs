//! The commands that change a session's options.

use drover_domain::text::excerpt;
use drover_domain::{QueueSettings, UnknownProfile};
use drover_engine::{Change, QueuePolicy, TurnRequest};
use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, value};

use super::{Text, with_notices};
use crate::context::Context;
use crate::table::Command;
use crate::words;

const MAX_DEBOUNCE_MS: u32 = 60_000;

pub async fn set(context: &Context, command: &Command, key: Option<&str>, text: &str) -> Text {
    let missing = || command.misused("A value is missing.");
    let (key, text) = key.map(|key| (key, text)).or(words::first(text)).ok_or_else(missing)?;
    let (value, target) = words::first(text).ok_or_else(missing)?;
    let route = context.target(target).await?;
    let mut request = context.request_for(&route);
    let wrong = |advice: &str| {
        command.misused(&format!("Cannot set {key} to {:?}: {advice}.", excerpt(value, 80)))
    };
    // The other spellings are those of the agents that have such an option themselves.
    let change = match key.to_lowercase().replace(['_', '-'], "").as_str() {
        "model" => Change::Model(Some(value.to_owned())),
        "mode" => Change::Mode(value.to_owned()),
        "thinking" | "effort" | "reasoningeffort" | "thoughtlevel" => {
            request.thinking = Some(value.to_lowercase());
            Change::Thinking
        }
        "cwd" => {
            request.cwd = Some(context.folder(value).await?);
            Change::Folder(context.stored(&route).await?.map(|it| it.session.cwd))
        }
        "permissions" | "permissionprofile" => Change::Permissions(
            value.parse().map_err(|error: UnknownProfile| wrong(&error.to_string()))?,
        ),
        "timeout" | "timeoutseconds" => {
            Change::Timeout(value.parse().map_err(|_| wrong("give whole seconds"))?)
        }
        _ => Change::Other(key.to_owned(), value.to_owned()),
    };
    let notices = context.engine().change(request, change).await?;
    Ok(with_notices(
        format!("Set {key} to {value} for {}.", context.describe(&route.key).await),
        notices,
    ))
}

pub async fn reset(context: &Context, target: &str) -> Text {
    let route = context.target(target).await?;
    let first = context.stored(&route).await?.and_then(|it| it.session.settings.first_folder);
    let (cwd, folder) = match first {
        Some(gone) if !gone.is_dir() => {
            (None, format!(" It stays in its folder, as {} is gone.", gone.display()))
        }
        Some(first) => (Some(first.clone()), format!(" It works in {} again.", first.display())),
        None => (None, String::new()),
    };
    let request = TurnRequest { cwd, ..context.request_for(&route) };
    let notices = context.engine().change(request, Change::ResetOptions).await?;
    Ok(with_notices(
        format!("Reset the runtime options of {}.{folder}", context.describe(&route.key).await),
        notices,
    ))
}

pub async fn queue(context: &Context, command: &Command, text: &str) -> Text {
    let engine = context.engine();
    let route = context.current().await?;
    if !text.is_empty() {
        let own = context.stored(&route).await?.map(|it| it.session.settings.queue);
        let mut settings = own.unwrap_or_default();
        for word in text.to_lowercase().split_whitespace() {
            amend(&mut settings, word)
                .ok_or_else(|| command.misused(&format!("Cannot read {:?}.", excerpt(word, 80))))?;
        }
        engine.change(context.request_for(&route), Change::Queue(settings)).await?;
    }
    let session = context.stored(&route).await?.map(|it| it.session);
    let policy = QueuePolicy::of(&engine.snapshot().config, context.channel(), session.as_ref());
    Ok(format!("Queue: {policy}."))
}

fn amend(settings: &mut QueueSettings, word: &str) -> Option<()> {
    match word.split_once([':', '=']) {
        Some(("debounce", time)) => {
            settings.debounce_ms = Some(milliseconds(time).filter(|ms| *ms <= MAX_DEBOUNCE_MS)?);
        }
        Some(("cap", count)) => settings.cap = Some(count.parse().ok().filter(|cap| *cap > 0)?),
        Some(("drop", policy)) => settings.drop = Some(named(policy)?),
        None if word == "reset" || word == "default" => *settings = QueueSettings::default(),
        _ => settings.mode = Some(named(word)?),
    }
    Some(())
}

fn milliseconds(time: &str) -> Option<u32> {
    let with_unit = || time.parse::<jiff::SignedDuration>().ok()?.as_millis().try_into().ok();
    time.parse().ok().or_else(with_unit)
}

fn named<T: DeserializeOwned>(name: &str) -> Option<T> {
    T::deserialize(StrDeserializer::<value::Error>::new(name)).ok()
}
