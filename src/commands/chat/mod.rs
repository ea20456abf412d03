//! `drover chat`: reads a line, runs it as `drover agent` would, and reads the next.

mod args;
mod editor;
mod elsewhere;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use drover_domain::{Failure, FailureKind};
use drover_protocol::MAX_MESSAGE_BYTES;

pub use self::args::Args;
use self::editor::{Editor, Input};
use self::elsewhere::Elsewhere;
use super::agent::Conversation;
use crate::cli::Context;
use crate::output;
use crate::signals::{Signals, TERMINATED};
use crate::terminal::Keyboard;

const LEAVE: [&str; 2] = ["/exit", "/quit"];
const KEYS: &str = "/help lists the commands. Ctrl-C stops a turn; Ctrl-D or /exit leaves.";

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    if Keyboard::find(false).is_none() || !io::stdout().is_terminal() {
        return Err(FailureKind::Usage.because(
            "`drover chat` needs a terminal. In a script or a pipe, use `drover agent --message-file -`.",
        ));
    }
    let signals = Signals::listen()?;
    let mut conversation = Conversation::new(context, args.params()?, args.local)?;
    let status = Box::pin(converse(&mut conversation, args, &signals)).await;
    conversation.close().await;
    status
}

async fn converse(
    conversation: &mut Conversation,
    args: Args,
    signals: &Signals,
) -> Result<ExitCode, Failure> {
    // It names the session, and shows a wrong agent or token before anything has been typed.
    let (mut elsewhere, opening) = (Elsewhere::new(), if args.new { "/new" } else { "/status" });
    if !conversation.say(elsewhere.own_run(), opening.to_owned()).await? {
        return Ok(ExitCode::FAILURE);
    }
    output::text(&elsewhere::recap(conversation).await?)?;
    output::note(KEYS);

    let (mut editor, mut first) = (Editor::new(&conversation.context().paths)?, args.message);
    loop {
        elsewhere.listen(conversation).await;
        let input = tokio::select! {
            biased;
            () = signals.terminated() => return Ok(TERMINATED.into()),
            Some(line) = async { first.take() } => Input::Line(line),
            input = editor.read(conversation.typeahead.take(), async || elsewhere.next().await) => input?,
        };
        let line = match input {
            Input::Line(line) => line,
            Input::Interrupt => {
                output::note(KEYS);
                continue;
            }
            Input::End => return Ok(ExitCode::SUCCESS),
        };
        if LEAVE.iter().any(|word| line.trim().eq_ignore_ascii_case(word)) {
            return Ok(ExitCode::SUCCESS);
        } else if line.len() > MAX_MESSAGE_BYTES {
            output::error("The message is larger than 4 MiB. Leave it in a file, and name that.");
        } else if !line.trim().is_empty() {
            if let Err(failure) = conversation.say(elsewhere.own_run(), line).await {
                output::error(&failure.message);
            }
            output::note("");
        }
    }
}
