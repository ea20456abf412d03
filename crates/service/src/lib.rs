//! The one way in for every message, whether it comes from a chat, the page, the terminal or a script.
//!
//! The `dispatcher` makes a message a run: a prompt for an agent, or a command that Drover answers.
//! `reload` keeps the config current.

mod dispatcher;
mod recipient;
mod reload;

pub use dispatcher::Dispatcher;
pub use reload::{ConfigWatch, FileWatch, Reloader};
