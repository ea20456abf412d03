//! The challenge, the client's `connect`, and the answer to it.

use std::net::IpAddr;
use std::sync::Arc;

use drover_domain::text::excerpt;
use drover_protocol::{ErrorCode, ErrorShape, Frame, TICK, VERSION};
use drover_web::Slot;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use crate::access::{Proof, authenticate};
use crate::connection::request;
use crate::news::EVENTS;
use crate::peers::{MAX_BUFFERED_BYTES, Peer};
use crate::socket::{Close, MAX_FRAME_BYTES, Socket};
use crate::state::State;
use crate::{merged, methods, now};

/// Clients send much more, such as the scopes that they would like, and none of it counts.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Connect {
    min_protocol: u32,
    max_protocol: u32,
    #[serde(default)]
    client: Identity,
    #[serde(default)]
    caps: Vec<String>,
    auth: Option<Auth>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Identity {
    id: String,
}

#[derive(Deserialize)]
struct Auth {
    token: Option<String>,
    password: Option<String>,
}

pub async fn greet(
    state: &State,
    socket: &mut Socket,
    from: (IpAddr, &Slot),
) -> Result<Arc<Peer>, Close> {
    let payload = json!({ "nonce": uuid::Uuid::new_v4().to_string(), "ts": now() });
    socket
        .write([json!(Frame::Event { event: "connect.challenge".into(), payload }).to_string()])
        .await?;
    let (id, admitted) = match request(&socket.read().await?) {
        Ok((id, method, params)) if method == "connect" => {
            let admitted = admit(state, &id, params, from).await;
            (id, admitted)
        }
        Ok((id, ..)) | Err((id, _)) => {
            let error = ErrorCode::InvalidRequest.because("The first request must be connect.");
            (id, Err((error, CloseCode::Policy)))
        }
    };
    let (error, code) = match admitted {
        Ok(peer) => return Ok(peer),
        Err(refusal) => refusal,
    };
    socket.write([json!(Frame::Response { id, response: Err(error).into() }).to_string()]).await?;
    Err(Close(code, if code == CloseCode::Protocol { "protocol mismatch" } else { "unauthorized" }))
}

async fn admit(
    state: &State,
    id: &str,
    params: Value,
    from: (IpAddr, &Slot),
) -> Result<Arc<Peer>, (ErrorShape, CloseCode)> {
    let Connect { min_protocol, max_protocol, client, caps, auth } =
        methods::parse("connect", params).map_err(|error| (error, CloseCode::Policy))?;
    if !(min_protocol..=max_protocol).contains(&VERSION) {
        let error = ErrorCode::InvalidRequest
            .because(format!("protocol mismatch: this gateway speaks {VERSION}."))
            .with("code", "PROTOCOL_MISMATCH");
        return Err((error.with("expectedProtocol", VERSION), CloseCode::Protocol));
    }
    let proof =
        auth.and_then(|auth| auth.token.or(auth.password)).map_or(Proof::Nothing, |secret| {
            state.tickets.lock().redeem(&secret).map_or(Proof::Token(secret), Proof::Redeemed)
        });
    let redeemed = if let Proof::Redeemed(token) = &proof { Some(token.as_str()) } else { None };
    let admitted = authenticate(state, &proof, from, |grant| {
        from.1.release();
        let client = excerpt(&client.id, 64).replace(char::is_control, "");
        let peer = Arc::new(Peer::new(grant, client, caps.clone(), state.engine.decisions()));
        peer.respond(id, Ok(hello(state, &peer, redeemed)));
        state.peers.add(&peer);
        peer
    });
    admitted.await.map_err(|error| (error, CloseCode::Policy))
}

fn hello(state: &State, peer: &Peer, redeemed: Option<&str>) -> Value {
    let agent = state.engine.setup().config.agents.default_id();
    let auth =
        json!({ "method": peer.grant.method(), "role": "operator", "scopes": peer.grant.scopes });
    json!({
        "type": "hello-ok",
        "protocol": VERSION,
        "server": { "version": env!("CARGO_PKG_VERSION"), "connId": uuid::Uuid::new_v4().to_string() },
        "features": { "methods": methods::names(), "events": EVENTS, "capabilities": [] },
        "snapshot": {
            "presence": [], "health": {}, "stateVersion": { "presence": 0, "health": 0 },
            "uptimeMs": state.started.elapsed().as_millis(), "configPath": state.config_path.to_string_lossy(),
            "stateDir": state.engine.setup().paths.state().to_string_lossy(),
            "sessionDefaults": { "defaultAgentId": agent, "mainKey": "main", "mainSessionKey": format!("agent:{agent}:main") },
        },
        "auth": merged(auth, redeemed.map(|token| json!({ "deviceToken": token })).unwrap_or_default()),
        "policy": {
            "maxPayload": MAX_FRAME_BYTES, "maxBufferedBytes": MAX_BUFFERED_BYTES,
            "tickIntervalMs": TICK.as_millis(),
        },
    })
}
