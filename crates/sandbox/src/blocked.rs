//! Tells from a program's output which path the sandbox has kept it from writing.

use std::path::{Path, PathBuf};

use drover_domain::escape;

use crate::Policy;

const SIGNS: [&str; 3] = ["Read-only file system", "read-only file system", "EROFS"];
const MAX_PATH_BYTES: usize = 300;

impl Policy {
    /// A sentence that names the path and the way to allow it. `workspace` is left out, since what is
    /// read-only in there is guarded on purpose.
    pub fn explain_blocked_write(&self, output: &str, workspace: &Path) -> Option<String> {
        let lines = output.lines().filter(|line| SIGNS.iter().any(|it| line.contains(it)));
        let words =
            lines.flat_map(|it| it.split(|c: char| c.is_whitespace() || "'\"`‘’:,()".contains(c)));
        let is_blocked = |path: &&Path| {
            path.is_absolute()
                && path.as_os_str().len() <= MAX_PATH_BYTES
                && !path.starts_with(workspace)
                && !path.iter().any(|it| it == ".git" || it == "..")
                && !self.is_writable(path)
        };
        // A line begins with its program's name, which may be a path too.
        let path = words.map(Path::new).rfind(is_blocked)?;
        let [path, wanted] =
            [path, &to_allow(path)].map(|it| escape::line(&it.to_string_lossy()).into_owned());
        Some(format!(
            "The sandbox blocked a write to {path}. To allow that in this project, send /permissions allow {wanted}"
        ))
    }
}

/// The path itself if it exists, or else the first folder that would have to be made for it.
fn to_allow(path: &Path) -> PathBuf {
    path.ancestors().take_while(|it| !it.exists()).last().unwrap_or(path).to_owned()
}
