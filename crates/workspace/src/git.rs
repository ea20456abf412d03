//! Starting git so that it runs no other program and reaches no network, or else only the user's own
//! programs for signing and logging in.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use drover_domain::Shutdown;
use drover_domain::text::excerpt;
use drover_process::{Command, Environment, Exit, Helpers, Lease, Pipes, Spawner};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;

use crate::Error;

const DEADLINE: Duration = Duration::from_mins(2);
const TRANSFER_DEADLINE: Duration = Duration::from_mins(10);
const MAX_OUTPUT_BYTES: u64 = 128 << 20;

const VARIABLES: [(&str, &str); 5] = [
    ("LC_ALL", "C"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_NO_LAZY_FETCH", "1"),
    // Otherwise one object could be made to pass for another.
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_GRAFT_FILE", ""),
];
const SETTINGS: [(&str, &str); 7] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("submodule.recurse", "false"),
    ("diff.ignoreSubmodules", "dirty"),
    ("push.followTags", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];

/// What the user's git needs in order to sign, and to log in to a remote.
#[rustfmt::skip]
const LOGIN_VARIABLES: &[&str] = &[
    "SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS", "GNUPGHOME", "DBUS_SESSION_BUS_ADDRESS",
    "GIT_CONFIG_GLOBAL", "GIT_AUTHOR_*", "GIT_COMMITTER_*", "GH_*", "GITHUB_TOKEN", "GCM_*",
];

#[derive(Clone)]
pub struct Git {
    spawner: Spawner,
    program: PathBuf,
    env: Environment,
    settings: usize,
    deadline: Duration,
    /// The user's programs for signing, logging in and LFS may start daemons. Git alone starts none.
    runs_users_programs: bool,
    cwd: PathBuf,
    /// Its children hold it too, so that after a crash nobody works beside one of them.
    lease: Arc<Lease>,
}

pub struct Output(pub Vec<u8>);

impl Git {
    pub fn new(helpers: &Helpers, lease: Lease) -> Result<Self, Error> {
        let git = Self::with(helpers, helpers.env.allowlisted(&[]), DEADLINE, Arc::new(lease))?;
        // A partial clone fetches what it lacks, with whatever program its config names.
        Ok(git.variable("GIT_ALLOW_PROTOCOL", "").setting("commit.gpgSign", "false"))
    }

    /// Git with the user's logins and keys, under the same lease. It still runs no hook. Use it only
    /// in the user's own checkout, since a helper may be named by a relative path.
    pub fn as_user(&self, helpers: &Helpers) -> Result<Self, Error> {
        let env = helpers.env.allowlisted(LOGIN_VARIABLES);
        Ok(Self::with(helpers, env, TRANSFER_DEADLINE, Arc::clone(&self.lease))?
            .with_users_programs())
    }

    pub fn with_users_programs(self) -> Self {
        Self { runs_users_programs: true, ..self }
    }

    fn with(
        helpers: &Helpers,
        env: Environment,
        deadline: Duration,
        lease: Arc<Lease>,
    ) -> Result<Self, Error> {
        let cwd = PathBuf::from("/");
        let program = env.find_program("git", &cwd).ok_or(Error::NoGit)?;
        let spawner = helpers.spawner.clone();
        let git = Self {
            spawner,
            program,
            env,
            settings: 0,
            deadline,
            runs_users_programs: false,
            cwd,
            lease,
        };
        let git = VARIABLES.iter().fold(git, |git, (name, value)| git.variable(name, value));
        Ok(git.settings(&SETTINGS))
    }

    /// Both are named, so that git looks for neither.
    pub fn at(&self, git_dir: &Path, work_tree: &Path) -> Self {
        Self { cwd: work_tree.to_owned(), ..self.clone() }
            .variable("GIT_DIR", git_dir)
            .variable("GIT_WORK_TREE", work_tree)
    }

    /// The same, for a holder of another lease.
    pub fn under(&self, lease: &Arc<Lease>) -> Self {
        Self { lease: Arc::clone(lease), ..self.clone() }
    }

    /// For comparing the contents of two trees. Git would read a file that its index lists from the
    /// work tree, where another program may be changing it, and dies if that file shrinks.
    pub fn without_index(&self) -> Self {
        self.clone().variable("GIT_INDEX_FILE", "")
    }

    pub fn has_lfs(&self) -> bool {
        self.env.find_program("git-lfs", Path::new("/")).is_some()
    }

    pub fn work_tree(&self) -> &Path {
        &self.cwd
    }

    pub fn variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.set(name, value.as_ref());
        self
    }

    /// It overrides every config file.
    pub fn setting(mut self, key: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        let place = self.settings;
        self.settings += 1;
        self.variable(&format!("GIT_CONFIG_KEY_{place}"), key)
            .variable(&format!("GIT_CONFIG_VALUE_{place}"), value)
            .variable("GIT_CONFIG_COUNT", (place + 1).to_string())
    }

    pub fn settings(self, settings: &[(&str, &str)]) -> Self {
        settings.iter().fold(self, |git, (key, value)| git.setting(key, value))
    }

    pub async fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<Output, Error> {
        self.feed(args, &[]).await
    }

    pub async fn feed(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Output, Error> {
        self.stream(args, input, read_all).await
    }

    /// For the commands that answer no with the status 1.
    pub async fn ask(&self, args: &[&str]) -> Result<(bool, Output), Error> {
        self.ask_about(args, &[]).await
    }

    pub async fn ask_about(&self, args: &[&str], input: &[u8]) -> Result<(bool, Output), Error> {
        self.converse(args, input, read_all, 1).await
    }

    /// `read` must read to the end.
    pub async fn stream<T, F: Future<Output = io::Result<T>>>(
        &self,
        args: &[impl AsRef<OsStr>],
        input: &[u8],
        read: impl FnOnce(pipe::Receiver) -> F,
    ) -> Result<T, Error> {
        Ok(self.converse(args, input, read, 0).await?.1)
    }

    async fn converse<T, F: Future<Output = io::Result<T>>>(
        &self,
        args: &[impl AsRef<OsStr>],
        input: &[u8],
        read: impl FnOnce(pipe::Receiver) -> F,
        highest_status: i32,
    ) -> Result<(bool, T), Error> {
        let args: Vec<OsString> = args.iter().map(Into::into).collect();
        let name = args.first().map(|it| it.display().to_string()).unwrap_or_default();
        let failed = |problem: String| Error::Git {
            command: name.clone(),
            problem: format!("{}.", excerpt(problem.trim_end_matches('.'), 600)),
        };
        let program = self.program.clone();
        let cwd = self.cwd.clone();
        let env = self.env.clone();
        let command = Command { program, args, cwd, env, owner: self.lease.owner() };
        let spawn = if self.runs_users_programs { Spawner::spawn } else { Spawner::spawn_as_group };
        let (mut child, Pipes { mut stdin, stdout }) =
            spawn(&self.spawner, command).map_err(|error| failed(error.to_string()))?;
        let exchange = async {
            // If it stops reading, its status says why.
            let write = async move { Ok(stdin.write_all(input).await.ok()) };
            let (_, output) = tokio::try_join!(write, read(stdout))?;
            io::Result::Ok((child.ended().await, output))
        };
        let problem = match tokio::time::timeout(self.deadline, exchange).await {
            Ok(Ok((Exit::Ended(status), output)))
                if status.code().is_some_and(|code| code <= highest_status) =>
            {
                return Ok((status.success(), output));
            }
            Ok(Ok((exit, _))) => match child.stderr_tail() {
                words if words.is_empty() => exit.to_string(),
                words => words.split_whitespace().collect::<Vec<_>>().join(" "),
            },
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("it took more than {} s", self.deadline.as_secs()),
        };
        child.stop(Shutdown::Fast);
        child.ended().await;
        Err(failed(problem))
    }
}

async fn read_all(stdout: pipe::Receiver) -> io::Result<Output> {
    let mut bytes = Vec::new();
    if stdout.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut bytes).await? as u64 > MAX_OUTPUT_BYTES {
        return Err(io::Error::other(format!("it wrote more than {} MiB", MAX_OUTPUT_BYTES >> 20)));
    }
    Ok(Output(bytes))
}

impl Output {
    pub fn line(&self) -> String {
        String::from_utf8_lossy(&self.0).trim_end().to_owned()
    }

    /// What `-z` has ended with NULs.
    pub fn records(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|byte| *byte == 0).filter(|record| !record.is_empty())
    }

    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.records().map(path_of)
    }
}

/// Has git also read the objects in this folder.
pub fn alternate(git: Git, objects: &Path) -> Git {
    // The value is a list, so a path with a colon must be quoted.
    let escaped = objects
        .as_os_str()
        .as_bytes()
        .iter()
        .flat_map(|byte| b"\"\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
    let quoted: Vec<_> = [b'"'].into_iter().chain(escaped).chain([b'"']).collect();
    git.variable("GIT_ALTERNATE_OBJECT_DIRECTORIES", OsStr::from_bytes(&quoted))
}

pub fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// As input for `-z`, each path after its own lead.
pub fn records<'a>(paths: impl IntoIterator<Item = (&'a str, &'a Path)>) -> Vec<u8> {
    let mut input = Vec::new();
    for (lead, path) in paths {
        input.extend([lead.as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat());
    }
    input
}

pub fn pathspec(magic: &str, path: &Path) -> OsString {
    let mut spec = OsString::from(format!(":({magic})"));
    spec.push(path);
    spec
}
