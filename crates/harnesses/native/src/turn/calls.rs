//! The tool calls of one answer.

use std::sync::Arc;

use drover_domain::Durability;
use drover_models::{Message, ToolRequest};
use drover_tools::Output;
use futures_util::future::join_all;

use super::{AttemptError, NativeTurn};

const MAX_AT_ONCE: usize = 16;
const NOT_RUN: &str = "Error: The turn was stopped before this call began.";

impl NativeTurn<'_, '_> {
    /// They run together, but for those whose order may matter.
    pub(super) async fn call_tools(&mut self, calls: &[ToolRequest]) -> Result<(), AttemptError> {
        let turn_tools = Arc::clone(&self.attempt.turn_tools);
        let groups: Vec<_> = calls
            .chunk_by(|a, b| !turn_tools.runs_alone(&a.name) && !turn_tools.runs_alone(&b.name))
            .flat_map(|it| it.chunks(MAX_AT_ONCE))
            .collect();
        for group in groups {
            if self.attempt.cancel.is_cancelled() {
                for call in group {
                    self.memory.push(Message::result(call, NOT_RUN.to_owned(), Vec::new()));
                }
                continue;
            }
            // After a crash the model must know what it had begun, or it would do that twice.
            self.memory.save(&turn_tools, Durability::Now).await?;
            let mut running = std::pin::pin!(join_all(group.iter().map(|it| turn_tools.call(
                &it.id,
                &it.name,
                it.arguments.clone()
            ))));
            let outputs = tokio::select! {
                biased;
                () = self.attempt.cancel.cancelled() => {
                    turn_tools.stop();
                    running.await
                }
                outputs = &mut running => outputs,
            };
            for (call, Output { text, images, .. }) in group.iter().zip(outputs) {
                self.memory.push(Message::result(call, text, images));
            }
        }
        if self.attempt.cancel.is_cancelled() {
            Err(AttemptError::Cancelled)
        } else {
            self.attempt.check_progress()?;
            Ok(())
        }
    }
}
