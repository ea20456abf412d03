//! Work on the database as a whole: inspection, retention, and settling a restored backup.

pub mod inspection;
pub mod marks;
mod restored;
mod retention;
