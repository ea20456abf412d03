//! When a turn's first snapshot is taken: before its prompt, or else before its first effect.

use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use drover_domain::{Notice, SandboxPolicy, Session, Status};
use drover_store::TurnRow;

use super::event_sink::EventSink;
use crate::folders::{Begun, Folders};
use crate::job::Job;

const SLOW: Duration = Duration::from_secs(3);

pub enum Checkpoint {
    /// Outside git, or where none is wanted.
    None,
    /// With what the sandbox hides. A turn that only talks or reads ends so, and has started no git.
    Due(Vec<PathBuf>),
    Begun(Box<Begun>),
}

impl Checkpoint {
    pub fn due(
        folders: &Folders,
        job: &Job,
        session: &Session,
        sandbox: Option<SandboxPolicy>,
    ) -> Self {
        if !folders.is_in_git(session) {
            return Self::None;
        }
        let own_files = &job.snapshot.config.trusted;
        Self::Due(
            sandbox
                .into_iter()
                .flat_map(|it| it.hidden.into_iter().chain(own_files.iter().cloned()))
                .collect(),
        )
    }

    pub fn is_due(&self) -> bool {
        matches!(self, Self::Due(_))
    }

    pub fn begun(&self) -> Option<&Begun> {
        if let Self::Begun(begun) = self { Some(begun) } else { None }
    }

    /// Only a stop fails it. The snapshot then goes on, since the next turn can use its work.
    pub async fn begin(
        &mut self,
        folders: &Folders,
        turn: TurnRow,
        session: &Session,
        sink: &EventSink,
    ) -> Result<(), Status> {
        let Self::Due(hidden) = self else { return Ok(()) };
        let recording = folders.begin(turn, session, hidden);
        let task = tokio::spawn(sink.stop.cutoff.clone().run_until_cancelled_owned(recording));
        let mut begun = pin!(sink.stop.race("the files were being recorded", async {
            Ok(task.await.ok().flatten().flatten())
        }));
        let begun = if let Ok(begun) = tokio::time::timeout(SLOW, &mut begun).await {
            begun
        } else {
            let text = "Recording the files, so that this turn can be undone. Only the first time is slow.";
            sink.notice(Notice::info(text)).await;
            begun.await
        };
        *self = begun?.map(Box::new).map_or(Self::None, Self::Begun);
        Ok(())
    }
}
