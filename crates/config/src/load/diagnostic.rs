use std::fmt;
use std::path::Path;
use std::sync::Arc;

use drover_domain::{Failure, FailureKind};

use crate::KeyPath;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    pub file: Arc<Path>,
    /// Counted from 1; `None` when the whole file is meant.
    pub line: Option<usize>,
}

/// Something wrong with, or worth saying about, one place in the config.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    pub location: Location,
    pub path: KeyPath,
    pub message: String,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.display().fmt(f)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.location)?;
        if !self.path.steps().is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)
    }
}

/// The config cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct Invalid(pub Vec<Diagnostic>);

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|error| write!(f, "\n  {error}"))
    }
}

impl From<Diagnostic> for Invalid {
    fn from(error: Diagnostic) -> Self {
        Self(vec![error])
    }
}

impl From<Invalid> for Failure {
    fn from(errors: Invalid) -> Self {
        FailureKind::Config.because(format!(
            "The config is not valid:{errors}\nFix that, then check with `drover config validate`."
        ))
    }
}
