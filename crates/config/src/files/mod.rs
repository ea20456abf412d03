//! Drover's files: where they lie in the state folder, and how to replace one safely.

pub mod disk;
pub mod state_paths;
