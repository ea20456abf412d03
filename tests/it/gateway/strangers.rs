//! Callers without a secret, who take up every connection that they can.

use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use drover_testkit::agent::Profile;
use drover_testkit::{GatewayClient, http_get, http_post};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use super::KEY;
use crate::rig::Rig;

/// More than a server has room for.
const CROWD: usize = 600;
const STRANGERS_DEADLINE: Duration = Duration::from_secs(10);

fn allow_many_files() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
}

/// Connections that have sent `start`, and then nothing.
pub fn crowd(address: &str, start: &str, count: usize) -> Vec<TcpStream> {
    allow_many_files();
    let connect = |_| {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(start.as_bytes()).unwrap();
        stream
    };
    (0..count).map(connect).collect()
}

/// Whether the server has neither answered it nor hung up.
pub fn is_waiting(stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    stream.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

/// The oldest has made room for a newcomer, before its own deadline would have ended it.
#[track_caller]
fn made_room(crowd: &[TcpStream], gathered: Instant) {
    assert!(gathered.elapsed() < STRANGERS_DEADLINE);
    assert_eq!([&crowd[0], &crowd[500]].map(is_waiting), [false, true]);
}

#[test]
fn silent_connections_give_way_to_the_owner_and_never_the_other_way_round() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut earlier = gateway.link();
    let gathered = Instant::now();
    let strangers = crowd(gateway.address(), "GET / HTTP/1.1\r\n", CROWD);
    let mut later = gateway.link();
    assert_eq!(http_get(gateway.address(), "/readyz").unwrap().0, 200);
    made_room(&strangers, gathered);
    assert_eq!([earlier.ask(KEY, "a"), later.ask(KEY, "b")], ["echo: a", "echo: b"]);
}

#[test]
fn websockets_that_never_connect_are_limited_too() {
    allow_many_files();
    let rig = Rig::new();
    let gateway = rig.serve();
    let gathered = Instant::now();
    let open = || GatewayClient::open(&gateway.url).socket.into_inner();
    // Many at a time, as a busy machine is slow to switch between the two ends of a handshake.
    let mut strangers = vec![open()];
    while strangers.len() < CROWD {
        std::thread::scope(|scope| {
            let batch: Vec<_> = (0..50).map(|_| scope.spawn(open)).collect();
            strangers.extend(batch.into_iter().map(|it| it.join().unwrap()));
        });
    }
    gateway.link();
    made_room(&strangers, gathered);
}

#[test]
fn silent_connections_do_not_keep_an_agent_from_its_bridge() {
    let rig = Rig::with(Profile { http_mcp: true, ..Profile::default() });
    rig.configure(json!({ "acp": { "openClawToolsMcpBridge": true } }));
    let gateway = rig.serve();
    gateway.link().ask(KEY, "hi");
    let server = rig.journal.params_of("session/new")[0]["mcpServers"][0].clone();
    let (url, secret) = (server["url"].as_str().unwrap(), &server["headers"][0]["value"]);
    let gathered = Instant::now();
    let strangers = crowd(url.split('/').nth(2).unwrap(), "POST / HTTP/1.1\r\n", CROWD);
    let headers = format!(
        "Authorization: {}\r\nAccept: application/json, text/event-stream",
        secret.as_str().unwrap()
    );
    let list = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {} });
    assert_eq!(http_post(url, &headers, &list).unwrap().0, 200);
    made_room(&strangers, gathered);
}
