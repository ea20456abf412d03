//! The commands of a runtime that has threads of its own. They bear its name.

use std::sync::Arc;

use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind, PermissionProfile, Session, Threads, UnknownProfile};
use drover_engine::{Change, Route};

use super::binder::{BindOrder, Binder};
use super::placement::Placement;
use super::{Answer, Response, lifetime, reports, turns, with_notices};
use crate::context::Context;
use crate::table::{Command, ThreadVerb};
use crate::words;

const FAST: &str = "fast";

struct Family {
    context: Context,
    threads: Arc<dyn Threads>,
    command: Command,
}

pub async fn respond(
    context: Context,
    command: Command,
    verb: ThreadVerb,
    text: &str,
) -> Result<Response, Failure> {
    let all = context.engine().setup().runtimes.threads();
    let threads = all.into_iter().find(|it| it.id() == command.family);
    let threads = threads.ok_or_else(|| command.misused("That runtime has gone."))?;
    // What is bound must stay stoppable, and a way out of it open.
    if !matches!(verb, ThreadVerb::Stop | ThreadVerb::Detach) {
        threads.check_commands()?;
    }
    let (family, text) = (Family { context, threads, command }, text.to_owned());
    if verb == ThreadVerb::Steer {
        family.session().await?;
        return turns::steer(family.context, &command, &text).await;
    }
    Ok(Response::Answer(Box::pin(async move { family.answer(verb, &text).await })))
}

impl Family {
    async fn answer(&self, verb: ThreadVerb, text: &str) -> Answer {
        let word = words::phrase(text).trim_end_matches('.');
        match verb {
            ThreadVerb::Bind | ThreadVerb::Resume => self.bind(verb, text).await,
            ThreadVerb::List => self.binder().await.list(words::phrase(text)).await,
            ThreadVerb::Model => self.model(word).await,
            ThreadVerb::Fast => self.fast(&word.to_lowercase()).await,
            ThreadVerb::Permissions => self.permissions(&word.to_lowercase()).await,
            ThreadVerb::Stop => {
                turns::cancel(&self.context, &self.session().await?.key.to_string()).await
            }
            ThreadVerb::Status => self.status().await,
            ThreadVerb::Detach => self.detach().await,
            ThreadVerb::Help | ThreadVerb::Steer => Ok(self.command.help()),
        }
    }

    /// It also works where the bound session is gone.
    async fn binder(&self) -> Binder<'_> {
        let context = &self.context;
        let from = context.current().await.unwrap_or_else(|_| context.home.clone());
        Binder {
            engine: context.engine(),
            threads: &*self.threads,
            request: &context.request,
            from,
        }
    }

    /// The conversation's, if that is on this runtime.
    async fn session(&self) -> Result<Session, Failure> {
        let binder = self.binder().await;
        let session = self.context.stored(&binder.from).await?.map(|it| it.session);
        session.filter(|it| binder.runs(it)).ok_or_else(|| {
            FailureKind::Input.because(format!(
                "No {} thread is bound to this chat. Send /{} bind.",
                self.threads.title(),
                self.threads.id()
            ))
        })
    }

    async fn bind(&self, verb: ThreadVerb, text: &str) -> Answer {
        let (thread, mut rest) = words::until_flag(text);
        let thread = (!thread.is_empty()).then(|| thread.to_owned());
        let mut order = BindOrder { thread, ..BindOrder::default() };
        while let Some((flag, after)) = words::flag(rest) {
            let value;
            (value, rest) = words::until_flag(after);
            match flag.to_lowercase().as_str() {
                "cwd" if !value.is_empty() => order.cwd = Some(self.context.folder(value)?),
                "model" if !value.is_empty() => order.model = Some(value.to_owned()),
                _ => return Err(self.unreadable(format!("--{flag} {value}").trim_end())),
            }
        }
        if verb == ThreadVerb::Resume && order.thread.is_none() {
            return Err(self.command.misused("The thread's id is missing."));
        }
        Placement::choose(&self.context, Some(true), None)?;
        self.binder().await.bind(self.context.anchor(), order).await
    }

    async fn model(&self, name: &str) -> Answer {
        let session = self.session().await?;
        if ["", "status"].contains(&name) {
            return Ok(format!("Model: {}", session.model.unwrap_or_default()));
        }
        let name = self.binder().await.model(&session.agent, name)?;
        self.change(&session, Change::Model(Some(name.clone())), format!("Model: {name}")).await
    }

    async fn fast(&self, state: &str) -> Answer {
        let session = self.session().await?;
        match state {
            "" | "status" => Ok(fast_line(&session)),
            "on" | "off" => {
                let change = Change::Other(FAST.to_owned(), state.to_owned());
                self.change(&session, change, format!("Fast mode: {state}")).await
            }
            _ => Err(self.unreadable(state)),
        }
    }

    async fn permissions(&self, name: &str) -> Answer {
        let (session, setup) = (self.session().await?, self.context.engine().setup());
        let profile = match name {
            "" | "status" => {
                return Ok(format!("Permissions: {}", setup.config.permissions_of(&session)));
            }
            "default" => setup.config.acp.permission_mode,
            "yolo" => PermissionProfile::ApproveAll,
            name => name.parse().map_err(|UnknownProfile| self.unreadable(name))?,
        };
        self.change(&session, Change::Permissions(profile), format!("Permissions: {profile}")).await
    }

    async fn status(&self) -> Answer {
        let (binder, setup) = (self.binder().await, self.context.engine().setup());
        let session = match self.session().await {
            Ok(session) => session,
            Err(unbound) => {
                let mut reports = setup.runtimes.reports(&binder.from.agent).into_iter();
                let own = reports.find(|it| it.id == self.threads.id()).map(|it| it.readiness);
                return Ok(format!(
                    "{unbound}\nIt runs as {}.",
                    own.transpose()?.unwrap_or_default()
                ));
            }
        };
        let thread = binder.thread_in(&session).await?;
        Ok(format!(
            "{}\nThread: {}\nFolder: {}\n{}\nPermissions: {}",
            reports::status(&self.context).await?,
            thread.as_ref().map_or("none until the first message", |it| it.as_str()),
            session.cwd.display(),
            fast_line(&session),
            setup.config.permissions_of(&session)
        ))
    }

    /// The thread is let go of too, so that it can be taken up elsewhere.
    async fn detach(&self) -> Answer {
        let (engine, session) = (self.context.engine(), self.session().await?);
        let mut text = lifetime::unfocus(&self.context).await?;
        if self.context.own_binding().is_none() {
            return Ok(text);
        } else if engine.runs_in(Some(&session.key)).is_empty()
            && !engine.is_held_elsewhere(&session.key)
        {
            engine.release(Route::of(&session)).await?;
        }
        if let Some(thread) = self.binder().await.thread_in(&session).await? {
            text = format!("{text} /{} resume {thread} takes it up again.", self.threads.id());
        }
        Ok(text)
    }

    async fn change(&self, session: &Session, change: Change, done: String) -> Answer {
        let request = self.context.request_for(&Route::of(session));
        Ok(with_notices(done, self.context.engine().change(request, change).await?))
    }

    fn unreadable(&self, word: &str) -> Failure {
        self.command.misused(&format!("Cannot read {:?}.", excerpt(word, 80)))
    }
}

fn fast_line(session: &Session) -> String {
    format!("Fast mode: {}", session.settings.others.get(FAST).map_or("off", String::as_str))
}

/// `/btw` on a copy of the session's thread, if it has one.
pub async fn aside(
    context: &Context,
    route: &Route,
    model: &str,
    question: &str,
) -> Result<Option<String>, Failure> {
    let Some(stored) = context.stored(route).await? else { return Ok(None) };
    let (engine, request) = (context.engine(), &context.request);
    for threads in engine.setup().runtimes.threads() {
        let binder = Binder { engine, threads: &*threads, request, from: route.clone() };
        if let Some(thread) = binder.thread_in(&stored.session).await?
            && binder.model(&route.agent, model).is_ok()
        {
            return threads.aside(&route.agent, model, &thread, question).await.map(Some);
        }
    }
    Ok(None)
}
