//! The commands of a runtime that has threads of its own. They bear its name.

use std::sync::Arc;

use drover_domain::text::excerpt;
use drover_domain::{
    AnswerBlock, Failure, FailureKind, PermissionProfile, Session, Threads, UnknownProfile,
};
use drover_engine::{Change, Route};

use super::binder::{BindOrder, Binder};
use super::placement::Placement;
use super::{Answer, Intent, Text, lifetime, reports, turns, with_notices};
use crate::context::Context;
use crate::table::{Command, ThreadVerb};
use crate::words;

const FAST: &str = "fast";

struct ThreadCommands<'a> {
    context: &'a Context,
    threads: Arc<dyn Threads>,
    command: &'a Command,
}

pub async fn answer(context: &Context, command: &Command, verb: ThreadVerb, text: &str) -> Answer {
    Box::pin(ThreadCommands::new(context, command, verb)?.answer(verb, text)).await
}

pub async fn steer(context: &Context, command: &Command, text: &str) -> Result<Intent, Failure> {
    ThreadCommands::new(context, command, ThreadVerb::Steer)?.session().await?;
    turns::steer(context, command, text).await
}

impl<'a> ThreadCommands<'a> {
    fn new(context: &'a Context, command: &'a Command, verb: ThreadVerb) -> Result<Self, Failure> {
        let all = context.engine().snapshot().runtimes.threads();
        let threads = all.into_iter().find(|it| it.id() == command.family);
        let threads = threads.ok_or_else(|| command.misused("That runtime has gone."))?;
        // What is bound must stay stoppable, and a way out of it open.
        if !matches!(verb, ThreadVerb::Stop | ThreadVerb::Detach) {
            threads.check_commands()?;
        }
        Ok(Self { context, threads, command })
    }

    async fn answer(&self, verb: ThreadVerb, text: &str) -> Answer {
        let word = words::phrase(text).trim_end_matches('.');
        let sentences = match verb {
            ThreadVerb::Bind | ThreadVerb::Resume => self.bind(verb, text).await,
            ThreadVerb::List => self.binder().await.list(words::phrase(text)).await,
            ThreadVerb::Model => self.model(word).await,
            ThreadVerb::Fast => self.fast(&word.to_lowercase()).await,
            ThreadVerb::Permissions => self.permissions(&word.to_lowercase()).await,
            ThreadVerb::Stop => {
                turns::cancel(self.context, &self.session().await?.key.to_string()).await
            }
            ThreadVerb::Status => return self.status().await,
            ThreadVerb::Detach => self.detach().await,
            ThreadVerb::Help | ThreadVerb::Steer => Ok(self.command.help()),
        };
        sentences.map(Into::into)
    }

    /// It also works where the bound session is gone.
    async fn binder(&self) -> Binder<'_> {
        let context = self.context;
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

    async fn bind(&self, verb: ThreadVerb, text: &str) -> Text {
        let (thread, mut rest) = words::until_flag(text);
        let thread = (!thread.is_empty()).then(|| thread.to_owned());
        let mut order = BindOrder { thread, ..BindOrder::default() };
        while let Some((flag, after)) = words::flag(rest) {
            let value;
            (value, rest) = words::until_flag(after);
            match flag.to_lowercase().as_str() {
                "cwd" if !value.is_empty() => order.cwd = Some(self.context.folder(value).await?),
                "model" if !value.is_empty() => order.model = Some(value.to_owned()),
                _ => return Err(self.unreadable(format!("--{flag} {value}").trim_end())),
            }
        }
        if verb == ThreadVerb::Resume && order.thread.is_none() {
            return Err(self.command.misused("The thread's id is missing."));
        }
        Placement::choose(self.context, Some(true), None)?;
        self.binder().await.bind(self.context.anchor(), order).await
    }

    async fn model(&self, name: &str) -> Text {
        let session = self.session().await?;
        if ["", "status"].contains(&name) {
            return Ok(format!("Model: {}", session.model.unwrap_or_default()));
        }
        let name = self.binder().await.model(&session.agent, name)?;
        self.change(&session, Change::Model(Some(name.clone())), format!("Model: {name}")).await
    }

    async fn fast(&self, state: &str) -> Text {
        let session = self.session().await?;
        match state {
            "" | "status" => Ok(format!("Fast mode: {}", fast_mode(&session))),
            "on" | "off" => {
                let change = Change::Other(FAST.to_owned(), state.to_owned());
                self.change(&session, change, format!("Fast mode: {state}")).await
            }
            _ => Err(self.unreadable(state)),
        }
    }

    async fn permissions(&self, name: &str) -> Text {
        let session = self.session().await?;
        let snapshot = self.context.engine().snapshot();
        let profile = match name {
            "" | "status" => {
                return Ok(format!("Permissions: {}", snapshot.config.permissions_of(&session)));
            }
            "default" => snapshot.config.acp.permission_mode,
            "yolo" => PermissionProfile::ApproveAll,
            name => name.parse().map_err(|UnknownProfile| self.unreadable(name))?,
        };
        self.change(&session, Change::Permissions(profile), format!("Permissions: {profile}")).await
    }

    async fn status(&self) -> Answer {
        let binder = self.binder().await;
        let snapshot = self.context.engine().snapshot();
        let session = match self.session().await {
            Ok(session) => session,
            Err(unbound) => {
                let mut reports = snapshot.runtimes.reports(&binder.from.agent).into_iter();
                let own = reports.find(|it| it.id == self.threads.id()).map(|it| it.readiness);
                return Ok(format!(
                    "{unbound}\nIt runs as {}.",
                    own.transpose()?.unwrap_or_default()
                )
                .into());
            }
        };
        let thread = binder.thread_in(&session).await?;
        let mut answer = reports::status(self.context).await?;
        answer.blocks.push(AnswerBlock::fields([
            (
                "Thread",
                Some(thread.map_or("none until the first message".into(), |it| it.to_string())),
            ),
            ("Folder", Some(session.cwd.display().to_string())),
            ("Fast mode", Some(fast_mode(&session).to_owned())),
            ("Permissions", Some(snapshot.config.permissions_of(&session).to_string())),
        ]));
        Ok(answer)
    }

    /// The thread is let go of too, so that it can be taken up elsewhere.
    async fn detach(&self) -> Text {
        let engine = self.context.engine();
        let session = self.session().await?;
        let mut text = lifetime::unfocus(self.context).await?;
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

    async fn change(&self, session: &Session, change: Change, done: String) -> Text {
        let request = self.context.request_for(&Route::of(session));
        Ok(with_notices(done, self.context.engine().change(request, change).await?))
    }

    fn unreadable(&self, word: &str) -> Failure {
        self.command.misused(&format!("Cannot read {:?}.", excerpt(word, 80)))
    }
}

fn fast_mode(session: &Session) -> &str {
    session.settings.others.get(FAST).map_or("off", String::as_str)
}

/// `/btw` on a copy of the session's thread, if it has one.
pub async fn side_question(
    context: &Context,
    route: &Route,
    model: &str,
    question: &str,
) -> Result<Option<String>, Failure> {
    let Some(stored) = context.stored(route).await? else { return Ok(None) };
    let engine = context.engine();
    let request = &context.request;
    for threads in engine.snapshot().runtimes.threads() {
        let binder = Binder { engine, threads: &*threads, request, from: route.clone() };
        if let Some(thread) = binder.thread_in(&stored.session).await?
            && binder.model(&route.agent, model).is_ok()
        {
            return threads.side_question(&route.agent, model, &thread, question).await.map(Some);
        }
    }
    Ok(None)
}
