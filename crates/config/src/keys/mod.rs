//! The config's keys: the `path` that names one, and the `schema` that describes them all.

pub mod path;
pub mod schema;
