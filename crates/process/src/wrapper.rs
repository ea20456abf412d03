//! The seam by which another crate runs a child inside a program of its own, and watches it.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use async_trait::async_trait;

/// A program that one child runs inside, together with what watches that program from outside.
///
/// The wrapper is dropped after the child's whole tree has ended, on a thread that may block.
#[async_trait]
pub trait Wrapper: Send {
    /// The words of the command line that come before the child's own program.
    fn command_prefix(&self, cwd: &Path) -> Vec<OsString>;

    /// Takes the pipe that the child is to read, and returns the wrapping program's stdin.
    fn pass_stdin(&mut self, pipe: OwnedFd) -> io::Result<OwnedFd>;

    /// Runs beside the child, and returns only if the child must be killed at once.
    async fn watch(&mut self) -> Violation;
}

/// Why a [`Wrapper`] had its child killed.
pub struct Violation {
    /// Stands in messages in place of an exit status.
    pub summary: &'static str,
    /// Becomes the last line of the child's stderr.
    pub detail: String,
}
