//! Whether a folder that a request or the config names can be worked in.

use std::io;
use std::path::{Path, PathBuf};

use drover_domain::{Failure, FailureKind};

use crate::request::TurnRequest;

pub fn callers_folder(request: &TurnRequest) -> Result<PathBuf, Failure> {
    let advice = "Name an existing folder with /project (--cwd in a script)";
    let folder = request.cwd.as_ref().or(request.caller_dir.as_ref()).ok_or_else(|| {
        FailureKind::Input.because(format!("There is no folder to work in. {advice}."))
    })?;
    enter(folder).map_err(|error| unusable(folder, &error, advice))
}

/// The canonical path of a folder, if an agent can work in it.
pub fn enter(folder: &Path) -> io::Result<PathBuf> {
    let folder = folder.canonicalize()?;
    folder.read_dir()?;
    folder.to_str().ok_or_else(|| io::Error::other("its name is not UTF-8, which agents need"))?;
    Ok(folder)
}

pub fn unusable(folder: &Path, error: &io::Error, advice: &str) -> Failure {
    FailureKind::Input.because(format!("Cannot work in {}: {error}. {advice}.", folder.display()))
}
