//! The words for what can go wrong with an agent's process and the connection to it.

use std::fmt;

use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind, Shutdown};
use drover_process::{Environment, Exit};
use drover_remote::RemoteExit;
use drover_rpc::{Error, ErrorObject};

use super::AgentLink;
use crate::launch::Source;

const MAX_CAUSE_CHARS: usize = 2000;

impl AgentLink {
    pub fn refusal(&self, error: &ErrorObject) -> Failure {
        let id = &self.id;
        let cause = self.quote(&error.to_string());
        if is_logged_out(error) {
            // Its data is then a list of ways to log in, as JSON.
            let is_enough = error.data.get("details").is_none() && names_login(&error.message);
            self.logged_out(&if is_enough { self.quote(&error.message) } else { cause })
        } else {
            FailureKind::Agent.because(format!("{id} reported an error: {cause}"))
        }
    }

    /// The same for the error that ends a turn, which may be a usage limit.
    pub fn turn_failure(&self, error: &ErrorObject) -> Failure {
        let Some(limit) = super::limits::find(error, self.acp_state.reported_limit) else {
            return self.refusal(error);
        };
        let words = self.quote(limit.words);
        // Some agents put the same words in their reply.
        let is_said = self.acp_state.last_words.contains(limit.words);
        let quoted =
            if is_said || words.is_empty() { String::new() } else { format!(" It says: {words}") };
        Failure::usage_limit(
            format!("{} has reached a usage limit.{quoted}", self.id),
            limit.resets_at,
        )
    }

    pub fn logged_out(&self, cause: &str) -> Failure {
        let id = &self.id;
        let login = self.row.login.replace("<id>", id.as_str());
        let on = self.on_place();
        let by_link = self.row.link_login.filter(|_| self.remote.is_none());
        let by_link = by_link
            .map(|_| format!(" From a chat or the page, send /login {id}."))
            .unwrap_or_default();
        FailureKind::Auth.because(if is_about_a_wrong_key(cause) {
            format!(
                "The key that {id} uses was refused: {cause}\nCorrect that key, or remove it and log in. \
                 To log in{on}, {login}.{by_link}"
            )
        } else {
            format!("{id} is not logged in: {cause}\nTo log in{on}, {login}.{by_link}")
        })
    }

    /// Cancel-safe.
    pub async fn explain(&mut self, error: Error, step: Step<'_>) -> Failure {
        let id = self.id.clone();
        let (kind, cause, advice) = match error {
            Error::Refused(error) => return self.refusal(&error),
            Error::Closed => {
                let exit = self.stop(Shutdown::Fast).await;
                self.departure(exit, step)
            }
            Error::Deadline(_) => (
                FailureKind::AgentUnresponsive,
                format!("{id} hung at {step}: {error}."),
                "If it is only slow, raise acp.timeoutSeconds.".to_owned(),
            ),
            error => (
                FailureKind::AgentUnresponsive,
                format!("{id} was stopped during {step}: {}.", self.quote(&error.to_string())),
                self.try_alone(),
            ),
        };
        let stderr = stderr_section(&self.env, &self.child.stderr_tail());
        kind.because(format!("{cause}\n{stderr}{advice}"))
    }

    /// The kind, the cause and the advice for an agent whose output has ended.
    fn departure(&self, exit: Exit, step: Step<'_>) -> (FailureKind, String, String) {
        let id = &self.id;
        let on = self.on_place();
        let exited = |status: &dyn fmt::Display| {
            let cause = format!("{id} exited{on} during {step} ({status}).");
            (FailureKind::AgentExited, cause, self.try_alone())
        };
        let loss = match (self.remote.as_ref().map(|remote| remote.remote_link.exit()), exit) {
            (None, Exit::NotStarted(_)) => {
                let advice = format!("Check its interpreter, and acp.agents.{id}.command.");
                return (FailureKind::Launch, format!("{id} did not start: {exit}."), advice);
            }
            (None, Exit::Killed(_)) => {
                let (_, cause, _) = exited(&exit);
                return (FailureKind::Unguarded, cause, "Send /continue to go on.".to_owned());
            }
            (None, _) => match (&self.source, step) {
                (Source::Npx(package), Step::Call("initialize")) => {
                    let cause = format!("`npx {package}` failed before {id} could start ({exit}).");
                    let advice = format!(
                        "Check that this machine reaches npm's registry, or run `npm install -g {package}`."
                    );
                    return (FailureKind::AgentExited, cause, advice);
                }
                _ => return exited(&exit),
            },
            (Some(RemoteExit::Exited(status)), _) => {
                return exited(&format!("exit status: {status}"));
            }
            (Some(RemoteExit::Stopped), _) => format!("{id} was stopped{on}"),
            (Some(RemoteExit::Dropped), _) => format!("The link to {id}{on} was lost"),
            (Some(RemoteExit::Silent), _) => format!("The link to {id}{on} fell silent"),
        };
        match step {
            Step::Turn => (
                FailureKind::Interrupted,
                format!("{loss} during this turn, which may have changed files."),
                "It was not run again. Send /continue to resume it.".to_owned(),
            ),
            Step::Call(_) => {
                (FailureKind::Launch, format!("{loss} during {step}."), "Try again.".to_owned())
            }
        }
    }

    fn quote(&self, text: &str) -> String {
        excerpt(self.env.redact(text).trim(), MAX_CAUSE_CHARS).into_owned()
    }

    pub(super) fn try_alone(&self) -> String {
        format!("Check that {} works by itself{}, then try again.", self.id, self.on_place())
    }

    fn on_place(&self) -> String {
        self.place().map(|place| format!(" on {place}")).unwrap_or_default()
    }
}

/// What was under way when something went wrong.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    Call(&'a str),
    Turn,
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Self::Call(method) = self { method } else { "the turn" })
    }
}

/// Whole lines of a message, or nothing.
pub fn stderr_section(secrets: &Environment, tail: &str) -> String {
    match secrets.redact(tail).replace("\r\n", "\n").replace('\n', "\n  ") {
        tail if tail.is_empty() => tail,
        tail => format!("The end of its stderr:\n  {tail}\n"),
    }
}

/// One agent sends the HTTP status. ACP's own code is also JSON-RPC's for any error of a server, so
/// it counts only with words to match.
pub(super) fn is_logged_out(error: &ErrorObject) -> bool {
    error.code == 401 || (error.code == -32000 && names_login(&error.to_string()))
}

fn is_about_a_wrong_key(text: &str) -> bool {
    let text = text.to_lowercase();
    text.contains("key") && ["invalid", "incorrect", "not valid"].iter().any(|it| text.contains(it))
}

fn names_login(text: &str) -> bool {
    let text = text.to_lowercase();
    let words = [
        "auth",
        "log in",
        "login",
        "logged",
        "sign in",
        "credential",
        "api key",
        "api_key",
        "access token",
        "invalid token",
        "token expired",
    ];
    words.iter().any(|word| text.contains(word))
}
