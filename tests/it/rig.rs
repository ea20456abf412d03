//! A scratch home and repository, and a config in which `scripted` is the scripted agent.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use drover_app::System;
use drover_config::{Config, ConfigFile, IfMissing, StatePaths};
use drover_domain::{Note, RunId};
use drover_process::Spawner;
use drover_testkit::agent::{Controls, Journal, Profile, Step, script};
use drover_testkit::{Finished, Served, TIMEOUT, Watched, is_alive};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const DROVER: &str = env!("CARGO_BIN_EXE_drover");

pub fn scripted_agent() -> PathBuf {
    drover_testkit::program("scripted-agent")
}

/// The test kit's program of small helpers.
pub fn helper() -> String {
    drover_testkit::program("helper").display().to_string()
}

/// When dropped, it checks that the protocol was kept and that no process is left.
pub struct Rig {
    root: PathBuf,
    _folder: TempDir,
    pub journal: Journal,
}

impl Rig {
    /// With no config at all.
    pub fn bare() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["home", "repo", "agent", "bin"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        Self { journal: Journal::in_home(Some(&root.join("agent"))), root, _folder: folder }
    }

    pub fn new() -> Self {
        Self::with(Profile::default())
    }

    pub fn with(profile: Profile) -> Self {
        let rig = Self::bare();
        rig.cast("scripted", profile);
        rig
    }

    /// Makes the scripted agent the program of this harness.
    pub fn cast(&self, harness: &str, profile: Profile) {
        let settings = json!({ "command": scripted_agent(), "env": { Profile::VARIABLE: self.profile(profile) } });
        self.configure(json!({ "acp": { "agents": { harness: settings } } }));
    }

    fn profile(&self, profile: Profile) -> String {
        json!(Profile { home: Some(self.path("agent")), ..profile }).to_string()
    }

    /// Puts the scripted agent on `PATH` under this name.
    pub fn install(&self, name: &str) {
        let profile = Profile { controls: Controls::ConfigOptions, ..Profile::default() };
        let (profile, agent) = (self.profile(profile), scripted_agent());
        let line = format!("{}='{profile}' exec '{}' \"$@\"", Profile::VARIABLE, agent.display());
        self.program(&format!("bin/{name}"), &format!("#!/bin/sh\n{line}\n"));
    }

    /// Written by another process: a file that this one has open may be inherited by a parallel
    /// test's child, and could then not be run.
    pub fn program(&self, path: &str, text: &str) -> PathBuf {
        let (draft, path) = (self.write("draft", text), self.path(path));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        assert!(Command::new("cp").args([&draft, &path]).status().unwrap().success());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Merges `more` into the config.
    pub fn configure(&self, more: Value) {
        fn merge(into: &mut Value, more: Value) {
            match more {
                Value::Object(map) if into.is_object() || !map.is_empty() => {
                    map.into_iter().for_each(|(key, value)| merge(&mut into[key], value));
                }
                value => *into = value,
            }
        }
        let text = fs::read_to_string(self.config_file()).unwrap_or("{}".into());
        let mut config = serde_json::from_str(&text).unwrap();
        merge(&mut config, more);
        self.write_config(format!("{config:#}"));
    }

    pub fn write_config(&self, text: impl AsRef<[u8]>) {
        self.write("home/.drover/drover.json5", text);
    }

    pub fn config_file(&self) -> PathBuf {
        self.path("home/.drover/drover.json5")
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// A step that holds the agent until the returned function is called.
    pub fn gate(&self) -> (Step, impl FnOnce() + use<>) {
        let fifo = self.fifo();
        (Step::Await(fifo.clone()), move || fs::write(fifo, "").unwrap())
    }

    /// A step that ends [`await_gate`](Self::await_gate).
    pub fn tell_gate(&self) -> Step {
        Step::SilentShell(format!("echo >'{}'", self.path("gate").display()))
    }

    pub fn await_gate(&self) {
        fs::read(self.path("gate")).unwrap();
    }

    /// Makes `gate`, a file whose reader waits for a writer.
    pub fn fifo(&self) -> PathBuf {
        let fifo = self.path("gate");
        rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, 0o600.into()).unwrap();
        fifo
    }

    /// Makes the next start of `scripted` wait. The returned function waits for that start, and gives a
    /// file that holds the agent until it is dropped.
    pub fn slow_start(&self) -> impl FnOnce() -> fs::File + use<> {
        let (gate, agent) = (self.fifo(), scripted_agent());
        let text = format!("#!/bin/sh\ncat '{}'\nexec '{}'\n", gate.display(), agent.display());
        self.configure(json!({ "acp": { "agents": { "scripted": { "command": self.program("bin/slow", &text) } } } }));
        let plain = self.write("plain", "");
        move || {
            let held = fs::File::options().write(true).open(&gate).unwrap();
            fs::rename(plain, gate).unwrap();
            held
        }
    }

    /// Adds a command and a notice to the end of a session's transcript.
    pub fn record_notes(&self, key: &str) {
        let store = drover_store::Store::open(&self.path("home/.drover/drover.db")).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let (by, text, answer) = (Some("ann".into()), "/weather".into(), "Sunny".to_owned().into());
        let notes = [Note::Command { by, text, answer }, Note::Notice { text: "Undone".into() }];
        for note in notes {
            let (key, id) = (key.parse().unwrap(), RunId::random());
            assert!(runtime.block_on(store.record_note(&key, &id, note)).unwrap());
        }
    }

    /// Takes back the later migrations, which leaves the database as the first release wrote it.
    pub fn downgrade_to_format_6(&self) {
        let sql = "DROP TABLE jobs; DROP TABLE job_runs; DROP TABLE moments; DROP TABLE spending; DROP TABLE usage_windows;
            DROP TABLE raised_budgets; DROP INDEX turns_by_first_run; ALTER TABLE turns DROP COLUMN first_run;
            ALTER TABLE turns DROP COLUMN cost; DROP TABLE works;
            ALTER TABLE inbox DROP COLUMN digest; ALTER TABLE inbox DROP COLUMN first_piece; ALTER TABLE conversations DROP COLUMN first_run;
            DROP TABLE notifications; DROP TABLE push_subscriptions; DROP INDEX outbox_with_errors;
            DROP INDEX sessions_unread; ALTER TABLE sessions DROP COLUMN unread_turn;
            ALTER TABLE checkpoints ADD COLUMN note TEXT;
            UPDATE checkpoints SET note = (SELECT text FROM undo_notes WHERE turn = checkpoints.turn);
            DROP TABLE undos; DROP TABLE undo_notes;
            ALTER TABLE checkpoints DROP COLUMN refs; ALTER TABLE checkpoints DROP COLUMN findings;
            ALTER TABLE checkpoints DROP COLUMN taken_back;
            DROP TRIGGER message_sent; DROP INDEX outbox_counts; ALTER TABLE outbox DROP COLUMN counted_turn; DROP TABLE sent_messages; DROP TRIGGER session_deleted; DROP TABLE grants;
            DROP TRIGGER turn_ended; DROP TRIGGER turn_deleted; DROP TABLE turn_words;
            DROP TABLE unindexed_turns; DROP TABLE chat_projects; DROP TABLE unplaced_messages;
            DROP TRIGGER transcript_row_added; DROP TRIGGER transcript_row_replaced;
            DROP TRIGGER transcript_row_deleted; DROP TRIGGER turn_changed_files;
            DROP VIEW messages_of_rows; DROP TABLE transcript_messages;
            DROP INDEX transcript_notes_by_id; DROP INDEX transcript_notes_by_age; DROP INDEX outbox_undelivered;
            ALTER TABLE sessions DROP COLUMN message_count;
            DROP TABLE requests; ALTER TABLE turns DROP COLUMN saved_records; ALTER TABLE placards DROP COLUMN subject;
            DROP TABLE trust; PRAGMA user_version = 6";
        self.database().execute_batch(sql).unwrap();
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("home/.drover/drover.db")).unwrap()
    }

    fn environment(&self) -> [(&'static str, String); 2] {
        let text = |name| self.path(name).display().to_string();
        [("HOME", text("home")), ("PATH", format!("{}:/usr/bin:/bin", text("bin")))]
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.outside(DROVER);
        command.args(args);
        command
    }

    pub fn outside(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("repo")).env_clear().envs(self.environment());
        command
    }

    /// With a `PATH` that has only what the test installed.
    pub fn alone(&self, args: &[&str]) -> Finished {
        let mut command = self.command(args);
        command.env("PATH", self.path("bin"));
        Watched::piped(command).finish()
    }

    pub fn drover(&self, args: &[&str]) -> Finished {
        Watched::piped(self.command(args)).finish()
    }

    /// A turn on `scripted`, unless `flags` name another agent.
    pub fn turn(&self, message: &str, flags: &[&str]) -> Command {
        let mut command = self.command(&["agent", "-m", message]);
        if !flags.contains(&"--agent") {
            command.args(["--agent", "scripted"]);
        }
        command.args(flags);
        command
    }

    pub fn say(&self, message: &str, flags: &[&str]) -> Finished {
        Watched::piped(self.turn(message, flags)).finish()
    }

    pub fn start(&self, steps: &[Step], flags: &[&str]) -> Watched {
        Watched::piped(self.turn(&script(steps), flags))
    }

    pub fn run(&self, steps: &[Step], flags: &[&str]) -> Finished {
        self.start(steps, flags).finish()
    }

    /// What the agent says of its settings, folder and environment.
    pub fn report(&self, flags: &[&str]) -> Value {
        self.run(&[Step::Report], flags).ok().json()
    }

    pub fn recall(&self, flags: &[&str]) -> String {
        self.run(&[Step::Recall], flags).ok().stdout.trim_end().to_owned()
    }

    /// The turn must fail with one JSON document, and the same words on stderr. Returns its code.
    #[track_caller]
    pub fn refusal(&self, flags: &[&str], words: &[&str]) -> String {
        failure(self.say("hi", &[flags, &["--json"]].concat()), words)
    }

    /// The key of the session with this short name.
    pub fn key_of(&self, name: &str) -> String {
        let query = "SELECT key FROM sessions WHERE id LIKE ? || '%'";
        self.database().query_row(query, [name], |row| row.get(0)).unwrap()
    }

    pub fn sessions(&self) -> Vec<Value> {
        self.drover(&["sessions", "--json"]).ok().json()["sessions"].as_array().unwrap().clone()
    }

    /// The messages of the most recent session.
    pub fn transcript(&self) -> Vec<Value> {
        let key = self.sessions()[0]["key"].as_str().unwrap().to_owned();
        self.drover(&["sessions", "show", &key, "--json"]).ok().json()["messages"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn serve(&self) -> Served {
        Served::start(self.command(&[]), &self.path("home/.drover"))
    }

    /// A gateway that this program starts.
    pub fn serve_behind(&self, program: &str, args: &[&str]) -> Served {
        let mut drover = self.outside(program);
        drover.args(args).arg(DROVER);
        Served::start(drover, &self.path("home/.drover"))
    }

    /// The id of the one approval that waits on the gateway.
    #[track_caller]
    pub fn open_approval(&self) -> String {
        let listed = self.drover(&["approvals", "--json"]).ok().json();
        let [approval] = &listed.as_array().unwrap()[..] else { panic!("{listed:#}") };
        approval["id"].as_str().unwrap().to_owned()
    }

    pub fn hosts(&self) -> Vec<i32> {
        drover_testkit::hosts_of(&self.path("home/.drover"))
    }

    pub fn await_agents_end(&self) {
        self.journal.pids().into_iter().for_each(drover_testkit::await_exit);
    }

    /// The texts that reached the agent as prompts.
    pub fn prompts(&self) -> Vec<String> {
        let text = |params: &Value| params["prompt"][0]["text"].as_str().unwrap().to_owned();
        self.journal.params_of("session/prompt").iter().map(text).collect()
    }

    /// For booting the assembly inside the test.
    pub fn system(&self) -> (System, Config) {
        let system = System::new(
            StatePaths::at(self.path("home/.drover")),
            Spawner::new(DROVER.into()),
            self.environment().into_iter().collect(),
        );
        (system, ConfigFile::new(&self.config_file(), IfMissing::Fail).load().unwrap().config)
    }
}

/// For a test in which something must happen before a time limit runs out. `attempt` gets the
/// limit in seconds, and returns `None` if it ran out too early. It then gets twice as much.
#[track_caller]
pub fn with_short_limit<T>(seconds: u64, attempt: impl FnMut(u64) -> Option<T>) -> T {
    let limits = std::iter::successors(Some(seconds), |limit| Some(limit * 2));
    let found = limits.take_while(|limit| *limit < TIMEOUT.as_secs() / 2).find_map(attempt);
    found.expect("every limit ran out too early")
}

#[track_caller]
pub fn failure(run: Finished, words: &[&str]) -> String {
    let run = run.exited(1);
    let document = run.json();
    let message = document["error"]["message"].as_str().unwrap_or_else(|| panic!("{run:#?}"));
    assert_eq!((&document["ok"], &document["error"]["type"]), (&json!(false), &json!("cli_error")));
    for words in words {
        assert!(message.contains(words) && run.stderr.contains(words), "no {words:?} in {run:#?}");
    }
    document["error"]["code"].as_str().unwrap().to_owned()
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.journal.violations(), Vec::<Value>::new());
            let left: Vec<_> =
                self.journal.pids().into_iter().filter(|pid| is_alive(*pid)).collect();
            assert!(left.is_empty(), "left running: {left:?}");
        }
    }
}
