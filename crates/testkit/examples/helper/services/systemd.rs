//! `systemctl --user`.

use std::fs;
use std::path::Path;

use rustix::process::Pid;

use super::{Answer, Job, Jobs};

pub fn answer(jobs: &mut Jobs, args: &[&str]) -> Answer {
    let units = std::env::home_dir().unwrap().join(".config/systemd/user");
    let (command, unit) = match args {
        ["daemon-reload"] => return reload(jobs, &units),
        ["show", "--property=MainPID", "--value", unit] => {
            return Ok(format!("{}\n", Pid::as_raw(jobs.get_mut(*unit).and_then(Job::pid))));
        }
        [command @ .., unit] => (command, *unit),
        [] => return Err((1, "No command".into())),
    };
    let (file, link) = (units.join(unit), units.join("default.target.wants").join(unit));
    let job = jobs.get_mut(unit).filter(|_| file.exists());
    let job = job.ok_or((5, format!("Unit {unit} not found.")))?;
    match command {
        ["enable"] if link.is_symlink() => {}
        ["enable"] => {
            fs::create_dir_all(link.parent().unwrap()).unwrap();
            std::os::unix::fs::symlink(file, link).unwrap();
        }
        ["disable", "--now"] => {
            let _ = fs::remove_file(link);
            job.stop();
        }
        ["start"] => job.start(),
        ["stop"] => job.stop(),
        ["restart"] => {
            job.stop();
            job.start();
        }
        _ => return Err((1, format!("Unknown command {args:?}"))),
    }
    Ok(String::new())
}

fn reload(jobs: &mut Jobs, units: &Path) -> Answer {
    for file in units.read_dir().into_iter().flatten().flatten() {
        let name = file.file_name().into_string().unwrap();
        if name.ends_with(".service") {
            let text = fs::read_to_string(file.path()).unwrap();
            read_unit(&text, jobs.entry(name).or_default())
                .map_err(|line| (1, format!("bad unit file setting: {line}")))?;
        }
    }
    jobs.retain(|name, job| units.join(name).exists() || job.pid().is_some());
    Ok(String::new())
}

/// Fails with the line that it cannot take.
fn read_unit<'a>(text: &'a str, job: &mut Job) -> Result<(), &'a str> {
    job.env.clear();
    job.kills_children = !text.lines().any(|line| line == "KillMode=process");
    for line in text.lines() {
        if let Some(command) = line.strip_prefix("ExecStart=") {
            // Without the colon, a `$` in the command would be expanded.
            job.argv = command.strip_prefix(':').and_then(words).ok_or(line)?;
        } else if let Some(settings) = line.strip_prefix("Environment=") {
            for setting in words(settings).ok_or(line)? {
                let (name, value) = setting.split_once('=').ok_or(line)?;
                job.env.push((name.into(), value.into()));
            }
        }
    }
    Ok(())
}

/// Quoted words by systemd's rules. A lone `%` would be a specifier.
fn words(line: &str) -> Option<Vec<String>> {
    let (mut words, mut rest) = (Vec::new(), line.chars());
    loop {
        rest.next().filter(|it| *it == '"')?;
        let mut word = String::new();
        loop {
            word.push(match rest.next()? {
                '"' => break,
                '\\' => rest.next().filter(|it| matches!(it, '"' | '\\'))?,
                '%' => rest.next().filter(|it| *it == '%')?,
                plain => plain,
            });
        }
        words.push(word);
        match rest.next() {
            None => return Some(words),
            Some(' ') => {}
            Some(_) => return None,
        }
    }
}
