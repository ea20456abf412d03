use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};

use serde_json::json;

use super::Cell;

/// Answers each request with 200, and passes on its first line. So it is also a proxy whose tunnels
/// lead to itself.
fn server() -> (u16, Receiver<String>) {
    let (listener, (sender, requests)) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let port = listener.local_addr().unwrap().port();
    let serve = move |mut stream: TcpStream| {
        let mut lines = BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok);
        while let Some(first) = lines.next() {
            lines.by_ref().find(String::is_empty);
            let is_tunnel = first.starts_with("CONNECT");
            let _ = sender.send(first);
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            if !is_tunnel {
                break;
            }
        }
    };
    std::thread::spawn(move || listener.incoming().map(Result::unwrap).for_each(serve));
    (port, requests)
}

fn get(port: u16) -> String {
    format!("python3 -c \"import urllib.request as it; it.urlopen('http://127.0.0.1:{port}')\"")
}

fn ask_proxy(head: &str, status: &str) -> String {
    format!(
        "exec 3<>/dev/tcp/127.0.0.1/${{HTTPS_PROXY##*:}}; printf '{head} HTTP/1.1\\r\\n\\r\\n' >&3; head -1 <&3 | grep {status}"
    )
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn without_the_network_only_the_model_and_the_named_hosts_are_left() {
    let [(model, _), (named, _), (other, _)] = [server(), server(), server()];
    let cell = Cell::new(json!({}));
    cell.holds(&[], "repo", &[&get(other)], &[]);

    let own = json!({ "env": { "MODEL_BASE_URL": format!("http://127.0.0.1:{model}/v1") } });
    let sandbox = json!({ "network": false, "allowHosts": [format!("localhost:{named}")] });
    cell.configure(json!({ "acp": { "sandbox": sandbox, "agents": { "scripted": own } } }));
    let allowed = [
        get(model),
        get(named),
        ask_proxy(&format!("CONNECT localhost:{named}"), "200"),
        ask_proxy(&format!("GET http://localhost:{named}/a"), "200"),
        ask_proxy(&format!("CONNECT 127.0.0.1:{other}"), "403"),
        ask_proxy(&format!("GET http://localhost:{named}@127.0.0.1:{other}/"), "403"),
        ask_proxy("not a request", "400"),
    ];
    cell.holds(&[], "repo", &allowed.each_ref().map(String::as_str), &[&get(other)]);
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn named_hosts_are_reached_through_the_proxy_that_drover_is_given() {
    let (upstream, requests) = server();
    let cell = Cell::new(json!({ "network": false, "allowHosts": ["*.packages.test"] }));
    let mut turn = cell.turn("hi", &["--sandbox"]);
    turn.env("ALL_PROXY", format!("http://127.0.0.1:{upstream}"));
    let lines = [
        ask_proxy("CONNECT a.packages.test:22", "403"),
        ask_proxy("CONNECT packages.test.other.test:443", "403"),
        ask_proxy("CONNECT a.packages.test:443", "200"),
        ask_proxy("GET http://b.packages.test/c?d", "200"),
    ];
    let lines = lines.each_ref().map(String::as_str);
    assert_eq!(cell.successes(turn, "repo", &lines), lines);
    let expected = ["CONNECT a.packages.test:443", "CONNECT b.packages.test:80", "GET /c?d"];
    assert_eq!(
        requests.try_iter().collect::<Vec<_>>(),
        expected.map(|it| format!("{it} HTTP/1.1"))
    );
}
