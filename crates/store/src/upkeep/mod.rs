//! Work on the database as a whole: inspection, retention, and settling a restored backup.

pub mod inspection;
mod restored;
mod retention;
