//! The tool calls of one answer.

use std::sync::Arc;

use drover_domain::Durability;
use drover_models::{Message, ToolRequest};
use drover_tools::Output;
use futures_util::future::join_all;

use super::{Cut, Turn};

const MAX_AT_ONCE: usize = 16;
const NOT_RUN: &str = "Error: The turn was stopped before this call began.";

impl Turn<'_, '_> {
    /// They run together, but for those whose order may matter.
    pub(super) async fn call_tools(&mut self, calls: &[ToolRequest]) -> Result<(), Cut> {
        let kit = Arc::clone(&self.attempt.kit);
        let groups: Vec<_> = calls
            .chunk_by(|a, b| !kit.runs_alone(&a.name) && !kit.runs_alone(&b.name))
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
            self.memory.save(&kit, Durability::Now).await?;
            let mut running = std::pin::pin!(join_all(group.iter().map(|it| kit.call(
                &it.id,
                &it.name,
                it.arguments.clone()
            ))));
            let outputs = tokio::select! {
                biased;
                () = self.attempt.cancel.cancelled() => {
                    kit.stop();
                    running.await
                }
                outputs = &mut running => outputs,
            };
            for (call, Output { text, images, .. }) in group.iter().zip(outputs) {
                self.memory.push(Message::result(call, text, images));
            }
        }
        if self.attempt.cancel.is_cancelled() {
            Err(Cut::Cancelled)
        } else {
            self.attempt.check_progress()?;
            Ok(())
        }
    }
}
