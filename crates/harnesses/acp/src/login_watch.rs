//! Notices that the user has logged in again, which a running agent would not.

use std::path::PathBuf;
use std::time::SystemTime;

use drover_process::Environment;

use crate::catalogue::LoginFile;

pub struct LoginWatch {
    file: PathBuf,
    seen: Option<SystemTime>,
}

impl LoginWatch {
    /// `users` holds the variables that say where the user's settings are.
    pub fn new(
        LoginFile { variable, usual_folder, name }: LoginFile,
        users: &Environment,
    ) -> Option<Self> {
        let usual = || Some(PathBuf::from(users.get("HOME")?).join(usual_folder));
        let file = users.get(variable).map(PathBuf::from).or_else(usual)?.join(name);
        let mut watch = Self { file, seen: None };
        watch.accept_change();
        Some(watch)
    }

    /// Call it as a turn ends, since an agent renews its own login while it works.
    pub fn accept_change(&mut self) {
        self.seen = self.modified();
    }

    pub fn has_changed(&self) -> bool {
        self.modified() != self.seen
    }

    fn modified(&self) -> Option<SystemTime> {
        self.file.metadata().and_then(|it| it.modified()).ok()
    }
}
