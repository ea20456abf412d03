//! The one owner of stdio. It never waits for the gateway, so a cancel always gets through.

use std::collections::HashMap;
use std::sync::Arc;

use agent_client_protocol_schema::v1 as acp;
use drover_domain::{ApprovalId, Failure, FailureKind};
use drover_rpc::{CallId, Connection, Error, ErrorObject, Message, PeerId};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::Stdin;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::editor::{Answer, Editor, EditorInfo, Outgoing, refusal};
use super::sessions::{OpenSession, Opened, Opening, SessionFinder};
use super::turn::PromptRun;
use super::{Options, commands, message};
use crate::{Gateway, arguments};

/// Requests that have no response yet.
const MAX_OPEN: usize = 256;

enum Incoming {
    Request(PeerId, String, Value),
    Cancel(Value),
    Answer(CallId, Value),
}

struct Server {
    connection: Connection<Stdin>,
    editor: Editor,
    sessions: Arc<SessionFinder>,
    /// The open sessions, by their ACP id.
    open_sessions: HashMap<String, OpenSession>,
    asked: HashMap<CallId, (ApprovalId, mpsc::UnboundedSender<Answer>)>,
    tasks: JoinSet<()>,
    openings: JoinSet<(PeerId, Result<Opened, Failure>)>,
}

/// Serves one editor until it hangs up, or until `stop`. Its turns are then cancelled.
pub async fn serve(
    gateway: Gateway,
    options: Options,
    stop: impl Future<Output = ()>,
) -> Result<(), Failure> {
    let (editor, mut unsent) = Editor::new();
    let mut server = Server {
        connection: Connection::new(tokio::io::stdin(), tokio::io::stdout()),
        editor,
        sessions: Arc::new(SessionFinder { gateway, options }),
        open_sessions: HashMap::new(),
        asked: HashMap::new(),
        tasks: JoinSet::new(),
        openings: JoinSet::new(),
    };
    let mut stop = std::pin::pin!(stop);
    let mut ending = None;
    while ending.is_none() || server.open_requests() > 0 || !unsent.is_empty() {
        let headroom = server.connection.headroom();
        let handled = tokio::select! {
            incoming = server.connection.recv(|_, it| Incoming::of(it)), if ending.is_none() => {
                incoming.and_then(|it| it.map_or(Ok(()), |it| server.take(it)))
            }
            Some(outgoing) = async { headroom.await; unsent.recv().await } => server.write(outgoing),
            Some(_) = server.tasks.join_next() => Ok(()),
            Some(Ok((id, opened))) = server.openings.join_next() => {
                server.finish_opening(id, opened);
                Ok(())
            }
            () = &mut stop, if ending.is_none() => Err(Error::Closed),
        };
        if let Err(error) = handled {
            ending.get_or_insert(error);
            server.open_sessions.values_mut().for_each(OpenSession::cancel);
        }
    }
    server.connection.finish().await;
    match ending {
        None | Some(Error::Closed) => Ok(()),
        Some(error) => {
            Err(FailureKind::Input.because(format!("The editor cannot be served: {error}.")))
        }
    }
}

impl Incoming {
    fn of(message: Message<'_>) -> Option<Self> {
        let owned = |raw: &RawValue| raw.get().parse().unwrap_or_default();
        Some(match message {
            Message::Request { id, method, params } => {
                Self::Request(id, method.into_owned(), owned(params))
            }
            Message::Notification { method, params } if method == "session/cancel" => {
                Self::Cancel(owned(params))
            }
            Message::Notification { .. } => return None,
            Message::Response { id, result } => {
                Self::Answer(id, result.map(owned).unwrap_or_default())
            }
        })
    }
}

impl Server {
    fn open_requests(&self) -> usize {
        self.tasks.len() + self.openings.len()
    }

    fn take(&mut self, incoming: Incoming) -> Result<(), Error> {
        match incoming {
            Incoming::Request(id, method, params) => {
                if let Err(failure) = self.request(id.clone(), &method, params) {
                    return self.connection.refuse(&id, &refusal(failure));
                }
            }
            Incoming::Cancel(params) => {
                let id = params.get("sessionId").and_then(Value::as_str).unwrap_or_default();
                self.open_sessions.get_mut(id).into_iter().for_each(OpenSession::cancel);
            }
            Incoming::Answer(call, result) => {
                if let Some((about, answers)) = self.asked.remove(&call) {
                    let _ = answers.send((about, result));
                }
            }
        }
        Ok(())
    }

    fn request(&mut self, id: PeerId, method: &str, params: Value) -> Result<(), Failure> {
        if self.open_requests() >= MAX_OPEN {
            return Err(FailureKind::Busy.because("Too many requests are open. Let some finish."));
        }
        let sessions = Arc::clone(&self.sessions);
        let editor = self.editor.clone();
        match method {
            "initialize" => {
                self.editor.info = EditorInfo::of(arguments(params)?);
                self.answer(id, async { Ok(abilities()) });
            }
            "session/new" => self.open(id, Opening::New, params),
            "session/load" => self.open(id, Opening::Load, params),
            "session/resume" => self.open(id, Opening::Resume, params),
            "session/list" => {
                let request = arguments(if params.is_null() { json!({}) } else { params })?;
                self.answer(id, async move { sessions.list(request).await });
            }
            "session/prompt" => {
                let acp::PromptRequest { session_id, prompt, .. } = arguments(params)?;
                let session = self
                    .open_sessions
                    .get(&*session_id.0)
                    .ok_or_else(|| not_open(&session_id))?
                    .clone();
                let params = message::compose(prompt, &session, &sessions.options, &editor.info)?;
                self.answer(
                    id,
                    PromptRun::new(sessions.gateway.clone(), editor, session, params).run(),
                );
            }
            "session/close" => {
                let acp::CloseSessionRequest { session_id, .. } = arguments(params)?;
                let mut session = self
                    .open_sessions
                    .remove(&*session_id.0)
                    .ok_or_else(|| not_open(&session_id))?;
                session.cancel();
                self.answer(id, async move {
                    drop(session.prompt_lock.lock().await);
                    Ok(json!({}))
                });
            }
            _ => {
                let unknown = Outgoing::Response(id, Err(ErrorObject::method_not_found()));
                self.tasks.spawn(async move { editor.send(unknown).await });
            }
        }
        Ok(())
    }

    fn answer(
        &mut self,
        id: PeerId,
        work: impl Future<Output = Result<Value, Failure>> + Send + 'static,
    ) {
        let editor = self.editor.clone();
        self.tasks.spawn(async move { editor.respond(id, work.await).await });
    }

    fn open(&mut self, id: PeerId, how: Opening, params: Value) {
        let sessions = Arc::clone(&self.sessions);
        let editor = self.editor.clone();
        let named = params.get("sessionId").and_then(Value::as_str);
        let is_open = named.is_some_and(|it| self.open_sessions.contains_key(it));
        self.openings
            .spawn(async move { (id, sessions.open(how, params, is_open, &editor).await) });
    }

    /// A session takes prompts before the editor hears that it does.
    fn finish_opening(&mut self, id: PeerId, opened: Result<Opened, Failure>) {
        let Opened { key, cwd, response } = match opened {
            Ok(opened) => opened,
            Err(failure) => return self.answer(id, async { Err(failure) }),
        };
        self.open_sessions
            .entry(key.to_string())
            .or_insert_with(|| OpenSession::new(key.clone()))
            .cwd = cwd;
        let editor = self.editor.clone();
        let gateway = self.sessions.gateway.clone();
        self.tasks.spawn(async move {
            editor.respond(id, Ok(response)).await;
            if let Ok(update) = commands::available(&gateway).await {
                editor.update(&key, update).await;
            }
        });
    }

    fn write(&mut self, outgoing: Outgoing) -> Result<(), Error> {
        match outgoing {
            Outgoing::Update(params) => self.connection.notify("session/update", params),
            Outgoing::Response(id, Ok(result)) => self.connection.respond(&id, result),
            Outgoing::Response(id, Err(error)) => self.connection.refuse(&id, &error),
            Outgoing::Request { about, method, params, answers } => {
                self.asked.insert(self.connection.request(method, params)?, (about, answers));
                Ok(())
            }
            Outgoing::Withdrawal(id) => (self.asked.extract_if(|_, (about, _)| *about == id))
                .try_for_each(|(call, _)| {
                    self.connection.notify("$/cancel_request", json!({ "requestId": call }))
                }),
        }
    }
}

fn abilities() -> Value {
    json!({
        "protocolVersion": 1,
        "agentInfo": { "name": "drover", "title": "Drover", "version": env!("CARGO_PKG_VERSION") },
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": { "image": true, "embeddedContext": true },
            "sessionCapabilities": { "list": {}, "resume": {}, "close": {} },
        },
        "authMethods": [],
    })
}

fn not_open(id: &acp::SessionId) -> Failure {
    FailureKind::SessionLoad.because(format!(
        "The session {} is not open. Open it with session/new, session/load or session/resume.",
        drover_domain::text::excerpt(&id.0, 200)
    ))
}
