//! The one lasting link, which fills the queue. After a break it catches up on chat messages and on
//! open requests.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use drover_domain::text::abridge;
use drover_domain::{Failure, FailureKind, RunId};
use drover_protocol::{Client, ClientError, Frame, Scope};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::queue::{Happening, Queue};
use crate::gateway::{Gateway, RECONNECT_PAUSE, allows, read};

/// Any faster, and the gateway would make this machine's other clients wait too.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(30);
const MAX_TEXT_BYTES: usize = 16 << 10;

#[derive(Deserialize)]
struct Batch {
    cursor: i64,
    messages: Vec<Incoming>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Incoming {
    run_id: RunId,
    route: Value,
    sender_id: String,
    text: String,
}

struct Listener {
    gateway: Gateway,
    queue: Queue,
    /// The gateway's, up to which chat messages are in the queue.
    cursor: Option<i64>,
    /// The requests that the queue shows as open.
    open: HashSet<Option<String>>,
}

/// Returns once all that happens from now on will be queued, or the gateway has proved to be down.
pub async fn start(gateway: Gateway, queue: Queue) -> AbortOnDropHandle<()> {
    let mut listener = Listener { gateway, queue, cursor: None, open: HashSet::new() };
    let mut link = listener.connect().await;
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            let pause = match link {
                Ok(client) => {
                    let Err(error) = listener.listen(client).await;
                    listener.queue.set_outage(Some(error.into()));
                    RECONNECT_PAUSE
                }
                Err(failure) if failure.kind == FailureKind::Gateway => RECONNECT_PAUSE,
                Err(_) => PAUSE_AFTER_REFUSAL,
            };
            tokio::time::sleep(pause).await;
            link = listener.connect().await;
        }
    }))
}

impl Listener {
    async fn connect(&mut self) -> Result<Client, Failure> {
        let link = async {
            // With this, a turn that nobody else could answer waits for our client.
            let mut client = self.gateway.connect(&["plugin-approvals"]).await?;
            if self.cursor.is_none() && allows(&client, Scope::Read) {
                self.cursor = Some(read::<Batch>(client.call("messages.wait", ()).await?)?.cursor);
            }
            if allows(&client, Scope::Approvals) {
                let open: Vec<Value> = read(client.call("plugin.approval.list", ()).await?)?;
                self.open.retain(|id| open.iter().any(|row| word(row, "/id") == *id));
                for row in open {
                    self.event("plugin.approval.requested", row);
                }
            }
            Ok::<_, Failure>(client)
        };
        let link = link.await;
        self.queue.set_outage(link.as_ref().err().cloned());
        link
    }

    async fn listen(&mut self, mut client: Client) -> Result<Infallible, ClientError> {
        let mut is_waiting = false;
        loop {
            if !is_waiting && allows(&client, Scope::Read) {
                client.send("messages.wait", json!({ "after": self.cursor })).await?;
                is_waiting = true;
            }
            match client.next().await? {
                Frame::Event { event, payload } => self.event(&event, payload),
                Frame::Response { response, .. } => {
                    self.messages(read(response.into_result()?)?);
                    is_waiting = false;
                }
                Frame::Request { .. } => {}
            }
        }
    }

    fn messages(&mut self, Batch { cursor, messages }: Batch) {
        for Incoming { run_id, route, sender_id, text } in messages {
            let key = word(&route, "/sessionKey");
            let (message_id, sender_id, conversation) =
                (Some(run_id), Some(sender_id), Some(route));
            let text = abridge(&text, MAX_TEXT_BYTES).into_owned();
            self.queue.push(
                key,
                Happening::Message { role: "user", text, message_id, sender_id, conversation },
            );
        }
        self.cursor = Some(cursor);
    }

    fn event(&mut self, name: &str, mut payload: Value) {
        // Its diffs can be large, and `permissions_list_open` has them.
        if let Some(Value::Object(request)) = payload.get_mut("request") {
            request.shift_remove("tool");
        }
        let key = word(&payload, "/sessionKey").or_else(|| word(&payload, "/request/sessionKey"));
        let what = match name {
            "plugin.approval.requested" if self.open.insert(word(&payload, "/id")) => {
                Happening::PluginApprovalRequested { raw: payload }
            }
            "plugin.approval.resolved" => {
                self.open.remove(&word(&payload, "/id"));
                Happening::PluginApprovalResolved { raw: payload }
            }
            "chat" if payload.get("state").is_some_and(|it| it == "final") => {
                let Some(reply) = word(&payload, "/message/content/0/text") else { return };
                let text = abridge(&reply, MAX_TEXT_BYTES).into_owned();
                Happening::Message {
                    role: "assistant",
                    text,
                    message_id: None,
                    sender_id: None,
                    conversation: None,
                }
            }
            _ => return,
        };
        self.queue.push(key, what);
    }
}

fn word(object: &Value, pointer: &str) -> Option<String> {
    Some(object.pointer(pointer)?.as_str()?.to_owned())
}
