//! Runs turns: one actor for each live session, one turn at a time in it, one outcome for each turn.
//!
//! A request is routed to a session (`routing`), stored, and queued with that session's actor
//! (`actor`). The actor runs it as a task (`turn`), which takes the session's lock, decides what
//! runs where (`plan`, `runtime`), drives a harness, and has permission requests settled (`policy`,
//! `decisions`). `tasks` follows the work that sessions hand to each other, and `folders` what they
//! do to their files. No harness or platform is known here by name.

mod actor;
mod approval;
mod board;
mod change;
mod clock;
mod control;
mod decisions;
mod engine;
mod folders;
mod live;
mod locks;
mod plan;
mod policy;
mod pool;
mod profile;
mod recovery;
mod request;
mod retention;
mod routing;
mod run;
mod runtime;
mod setup;
mod takeover;
mod tasks;
mod turn;
mod workspace;

pub use actor::QueuePolicy;
pub use board::{Board, NotOpen, Posting};
pub use change::{Change, Child};
pub use decisions::{Decisions, Reviewer};
pub use engine::{Aside, Engine, Role, Submission};
pub use folders::{Diff, FileCount, Folders, KeptReport, Reach, Span, Undone, WorktreeReport};
pub use recovery::{Leftovers, is_in_use, recover};
pub use request::{Arrival, Delegation, Lane, Selector, TurnRequest};
pub use retention::{Forgotten, forget};
pub use routing::{Route, find_session, unresolved};
pub use run::Run;
pub use setup::Setup;
