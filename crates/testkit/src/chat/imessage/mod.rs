//! `imsg rpc`, in its current form or as 0.9.0. Each `scripted-imsg` is one connection to this.

mod mac;
mod methods;

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

pub use self::mac::{ITSELF, Mac};
use self::methods::{Answer, Process};
use super::world::Shared;

pub(super) fn config(shared: &Shared) -> Value {
    let folder = shared.change(|world| world.mac.folder());
    json!({
        "cliPath": crate::program("scripted-imsg"),
        "dbPath": folder.join("chat db"),
        "includeAttachments": true,
        "attachmentRoots": [folder.join("Attachments")],
    })
}

/// Call it within the runtime.
pub(super) fn serve(shared: &Arc<Shared>) {
    let folder = shared.change(|world| world.mac.folder());
    let (listener, shared) =
        (UnixListener::bind(folder.join("chat db")).unwrap(), Arc::clone(shared));
    tokio::spawn(async move {
        loop {
            let (socket, shared) = (listener.accept().await.unwrap().0, Arc::clone(&shared));
            let link = shared.change(|world| {
                world.sockets += 1;
                world.link
            });
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    () = shared.until(|world| (world.link != link).then_some(())) => {}
                    _ = converse(&shared, socket) => {}
                }
                shared.change(|world| world.sockets -= 1);
            });
        }
    });
}

async fn converse(shared: &Shared, socket: UnixStream) -> Option<()> {
    let (requests, mut output) = socket.into_split();
    let mut requests = BufReader::new(requests).lines();
    let (mut process, mut is_stuck) = (shared.change(|world| Process::new(&world.mac)), false);
    loop {
        let frames = tokio::select! {
            line = requests.next_line() => {
                let request: Value = line.ok()??.parse().unwrap();
                if is_stuck {
                    continue;
                }
                let (key, value) = match shared.change(|world| process.answer(world, &request)) {
                    Ok(result) => ("result", result),
                    Err(Answer::Error(error)) => ("error", error),
                    Err(Answer::Exit) => return None,
                    Err(Answer::Never) => {
                        is_stuck = true;
                        continue;
                    }
                };
                vec![json!({ "jsonrpc": "2.0", "id": request["id"], key: value })]
            }
            () = shared.until(|world| process.has_news(&world.mac).then_some(())) => {
                shared.change(|world| process.news(&mut world.mac))
            }
        };
        let lines: String =
            frames.iter().flat_map(|it| [it.to_string(), "\n".to_owned()]).collect();
        output.write_all(lines.as_bytes()).await.ok()?;
    }
}
