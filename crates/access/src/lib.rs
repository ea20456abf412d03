//! Who may write on a channel and who owns it, by its `rules`, and where its `owners` are reached.

mod owners;
mod rules;

pub use owners::OwnersChat;
pub use rules::{Access, AccessRules, WELCOME, has_owner};
