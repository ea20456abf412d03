//! A command and its answer, as part of a session's transcript.

use drover_domain::{AnswerBlock, CommandAnswer, Failure, Note};

use crate::context::Context;

/// Records the command in the session that it named, or else in the one that it was sent to. A
/// command for which there is no open session is not recorded.
pub async fn record(context: &Context, answer: &Result<CommandAnswer, Failure>) {
    let request = &context.request;
    let note = Note::Command {
        by: request.author(),
        text: request.message.to_string(),
        answer: answer
            .clone()
            .unwrap_or_else(|failure| AnswerBlock::Problem { text: failure.message }.into()),
    };
    let key = context.named.get().unwrap_or(context.current_key());
    context.engine().save_transcript(key).await;
    if let Err(error) = context.engine().store().record_note(key, &request.run_id, note).await {
        tracing::warn!(run = %request.run_id, %error, "a command is missing from its transcript");
    }
}
