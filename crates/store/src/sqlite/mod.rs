//! The connection and its files: opening, migrating, committing, and the types of columns.

pub mod cached;
pub mod columns;
pub mod commits;
pub mod database;
pub mod files;
pub mod open;
