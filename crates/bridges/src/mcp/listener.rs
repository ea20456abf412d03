//! The one lasting connection, which fills the queue. After a break it catches up on chat messages and on
//! open requests.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use drover_domain::text::abridge;
use drover_domain::{ApprovalId, Failure, FailureKind};
use drover_protocol::methods::{ApprovalList, MessagesWait};
use drover_protocol::openclaw::{ApprovalResolvedEvent, ChatEvent, ChatState};
use drover_protocol::{
    ApprovalRow, Client, ClientError, Frame, IncomingMessage, MessagesWaitParams,
    MessagesWaitResponse, NoParams, PLUGIN_APPROVALS, Scope,
};
use serde::Serialize;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::queue::{EventKind, Queue};
use crate::gateway::{Gateway, RECONNECT_PAUSE};

/// The pause after a refused token. With a shorter one, the gateway would make this machine's other clients wait too.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(30);
const MAX_TEXT_BYTES: usize = 16 << 10;

struct Listener {
    gateway: Gateway,
    queue: Queue,
    /// The gateway's cursor, up to which chat messages are in the queue.
    cursor: Option<i64>,
    /// The requests that the queue shows as open.
    open: HashSet<ApprovalId>,
}

/// Returns once all that happens from now on will be queued, or the gateway has proved to be down.
pub async fn start(gateway: Gateway, queue: Queue) -> AbortOnDropHandle<()> {
    let mut listener = Listener { gateway, queue, cursor: None, open: HashSet::new() };
    let mut connection = listener.connect().await;
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            let pause = match connection {
                Ok(client) => {
                    let Err(error) = listener.listen(client).await;
                    listener.queue.set_outage(Some(error.into()));
                    RECONNECT_PAUSE
                }
                Err(failure) if failure.kind == FailureKind::Gateway => RECONNECT_PAUSE,
                Err(_) => PAUSE_AFTER_REFUSAL,
            };
            tokio::time::sleep(pause).await;
            connection = listener.connect().await;
        }
    }))
}

impl Listener {
    async fn connect(&mut self) -> Result<Client, Failure> {
        let connection = async {
            // With this capability, a turn that nobody else could answer waits for our client.
            let mut client = self.gateway.connect(&[PLUGIN_APPROVALS]).await?;
            if self.cursor.is_none() && client.hello.allows(Scope::Read) {
                let present = client.call::<MessagesWait>(&MessagesWaitParams::default()).await?;
                self.cursor = Some(present.cursor);
            }
            if client.hello.allows(Scope::Approvals) {
                let open = client.call::<ApprovalList>(&NoParams {}).await?;
                self.open.retain(|id| open.iter().any(|row| row.id == *id));
                for row in &open {
                    self.requested(row);
                }
            }
            Ok::<_, Failure>(client)
        };
        let connection = connection.await;
        self.queue.set_outage(connection.as_ref().err().cloned());
        connection
    }

    async fn listen(&mut self, mut client: Client) -> Result<Infallible, ClientError> {
        let mut is_waiting = false;
        loop {
            if !is_waiting && client.hello.allows(Scope::Read) {
                client.send::<MessagesWait>(&MessagesWaitParams { after: self.cursor }).await?;
                is_waiting = true;
            }
            match client.next().await? {
                Frame::Response { response, .. } => {
                    self.messages(response.read::<MessagesWait>()?);
                    is_waiting = false;
                }
                frame if let Some(row) = frame.event() => self.requested(&row),
                frame if let Some(event) = frame.event() => self.resolved(&event),
                frame if let Some(event) = frame.event() => self.replied(&event),
                _ => {}
            }
        }
    }

    fn messages(&mut self, MessagesWaitResponse { cursor, messages }: MessagesWaitResponse) {
        for IncomingMessage { run_id, route, sender_id, text, .. } in messages {
            let key = route.session_key.clone();
            let message = EventKind::Message {
                role: "user",
                text: abridge(&text, MAX_TEXT_BYTES).into_owned(),
                message_id: Some(run_id),
                sender_id: Some(sender_id),
                conversation: Some(route),
            };
            self.queue.push(Some(&key), message);
        }
        self.cursor = Some(cursor);
    }

    fn requested(&mut self, row: &ApprovalRow) {
        if self.open.insert(row.id.clone()) {
            let raw = without_tool(row);
            self.queue
                .push(row.request.session_key.as_ref(), EventKind::PluginApprovalRequested { raw });
        }
    }

    fn resolved(&mut self, event: &ApprovalResolvedEvent) {
        self.open.remove(&event.id);
        let raw = without_tool(event);
        self.queue
            .push(event.request.session_key.as_ref(), EventKind::PluginApprovalResolved { raw });
    }

    fn replied(&self, ChatEvent { run, state }: &ChatEvent) {
        if let (ChatState::Final { .. }, Some(reply)) = (state, state.reply()) {
            let message = EventKind::Message {
                role: "assistant",
                text: abridge(reply, MAX_TEXT_BYTES).into_owned(),
                message_id: None,
                sender_id: None,
                conversation: None,
            };
            self.queue.push(Some(&run.session_key), message);
        }
    }
}

/// An approval's event without its tool call, whose diffs can be large. `permissions_list_open` has them.
fn without_tool(event: &impl Serialize) -> Value {
    let mut event = json!(event);
    if let Some(Value::Object(request)) = event.get_mut("request") {
        request.shift_remove("tool");
    }
    event
}
