//! Statements that are compiled once. With its triggers, compiling one costs more than running it.

use rusqlite::{Connection, Params, Result, Row};

/// More than all that a message passes on its way to its reply.
pub const STATEMENTS: usize = 96;

pub trait Cached {
    fn execute_cached(&self, sql: &str, params: impl Params) -> Result<usize>;

    fn query_row_cached<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> Result<T>,
    ) -> Result<T>;
}

impl Cached for Connection {
    fn execute_cached(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.prepare_cached(sql)?.execute(params)
    }

    fn query_row_cached<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> Result<T>,
    ) -> Result<T> {
        self.prepare_cached(sql)?.query_row(params, read)
    }
}
