//! Attachments are kept in the state folder, which a sandbox hides. So a sandboxed session is shown
//! one folder there, which gets a link to each of its own.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use drover_config::{StatePaths, create_private};
use drover_domain::{Attachment, Failure, FailureKind, SandboxPolicy, SessionId};

/// The folder's path, and the open folder itself. The sandbox sees the latter, whatever comes to be
/// at that path.
pub struct AttachmentDir(PathBuf, File);

impl AttachmentDir {
    pub fn show(
        policy: &mut SandboxPolicy,
        paths: &StatePaths,
        session: &SessionId,
    ) -> Result<Self, Failure> {
        // A client may choose a session's id, so it is no safe name.
        let name = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, session.as_str().as_bytes());
        let path = paths.media().join(format!("tray-{name}"));
        let path = create_private(&path).and_then(|()| path.canonicalize()).map_err(failed)?;
        policy.shown.push(path.clone());
        File::open(&path).map(|folder| Self(path, folder)).map_err(failed)
    }

    /// The same files, where the agent can read them.
    pub fn pass(&self, files: &[Attachment]) -> Result<Vec<Attachment>, Failure> {
        // Old folders are cleared away by this time, and this one is in use.
        let _ = self.1.set_modified(SystemTime::now());
        let [shown, there] =
            [self.1.metadata(), self.0.metadata()].map(|it| it.ok().map(|it| it.ino()));
        if !files.is_empty() && shown != there {
            return Err(FailureKind::Launch.because(
                "The folder for attachments was removed under this sandbox. Send the message again.",
            ));
        }
        let pass =
            |file: &Attachment| Ok(Attachment { path: self.link(&file.path)?, ..file.clone() });
        files.iter().map(pass).collect::<io::Result<_>>().map_err(failed)
    }

    fn link(&self, file: &Path) -> io::Result<PathBuf> {
        let folder = self.0.join(uuid::Uuid::new_v4().to_string());
        let link = folder.join(file.file_name().unwrap_or_default());
        create_private(&folder).and_then(|()| fs::hard_link(file, &link)).map(|()| link)
    }
}

impl Drop for AttachmentDir {
    fn drop(&mut self) {
        // Only an empty one goes: a later turn may ask about an earlier file.
        let _ = fs::remove_dir(&self.0);
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is given to `map_err`")]
fn failed(error: io::Error) -> Failure {
    FailureKind::Launch.because(format!(
        "Attachments cannot be passed into the sandbox: {error}. Check the folder `media` in \
         Drover's state folder."
    ))
}
