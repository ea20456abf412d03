//! A clock that a test moves for one program, by libfaketime.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

/// The real time that a skipped second takes, in which the program can act on it.
const STEP: Duration = Duration::from_millis(40);

pub struct FalseClock {
    file: PathBuf,
    skipped_seconds: AtomicU64,
}

impl FalseClock {
    /// `file` holds the clock's setting. A new one starts at the right time.
    pub fn new(file: &Path) -> Self {
        let clock = Self { file: file.to_owned(), skipped_seconds: AtomicU64::new(0) };
        if !file.exists() {
            clock.set("+0");
        }
        clock
    }

    /// Has the program take the date from this clock. Its timers keep the real time.
    pub fn give_date_to(&self, program: &mut Command) {
        self.give_timers_to(program);
        program.env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    }

    /// Has the program's timers follow this clock too.
    pub fn give_timers_to(&self, program: &mut Command) {
        let library =
            format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
        assert!(std::fs::exists(&library).unwrap(), "install libfaketime, for {library}");
        program.env("LD_PRELOAD", library).env("FAKETIME_TIMESTAMP_FILE", &self.file);
        program.envs([("FAKETIME_NO_CACHE", "1"), ("NO_FAKE_STAT", "1")]);
        program.env("FAKETIME_DONT_FAKE_MONOTONIC", "0");
    }

    /// Takes libfaketime's words: `-1d` is a day ago, and `+0 x20` makes each sleep 20 times shorter.
    pub fn set(&self, setting: &str) {
        let draft = self.file.with_extension("new");
        std::fs::write(&draft, format!("{setting}\n")).unwrap();
        std::fs::rename(draft, &self.file).unwrap();
    }

    /// Skips time for the process `pid` until `wait` returns, but no more than `seconds`. Choose
    /// those so that no other deadline can pass, however slow the machine is.
    pub fn hurry<T>(&self, pid: i32, seconds: u64, wait: impl FnOnce() -> T) -> T {
        let (waiting, ended) = channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                (0..seconds)
                    .take_while(|_| ended.recv_timeout(STEP) == Err(RecvTimeoutError::Timeout))
                    .for_each(|_| self.skip_second(pid));
            });
            let _waiting = waiting;
            wait()
        })
    }

    fn skip_second(&self, pid: i32) {
        self.set(&format!("+{}", self.skipped_seconds.fetch_add(1, Ordering::Relaxed) + 1));
        // A stop interrupts the program's wait for events, so that it looks at the clock again.
        for signal in [Signal::STOP, Signal::CONT] {
            let _ = kill_process(Pid::from_raw(pid).unwrap(), signal);
        }
    }
}
