//! Random edits by the user and the agent, on a few names so that they collide.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::{Project, Tree};

const SEEDS: u64 = 8;
const NAMES: [&str; 6] = ["a", "b", "with space", "new\nline", "-dash", "é*"];

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("DROVER_UNDO_SEEDS").map_or(SEEDS, |it| it.parse().unwrap())
}

/// Whatever is in a file's way goes, so files turn into folders and back.
fn edits(rng: &mut Rng, count: usize) -> String {
    let edit = |_| {
        let (top, inner) = (rng.choice(NAMES).unwrap(), rng.choice(NAMES).unwrap());
        let (way, path) = if rng.bool() {
            (String::new(), format!("'./{top}'"))
        } else {
            let folder = format!("'./{top}'");
            let way = format!(
                "[ -d {folder} -a ! -L {folder} ] || {{ rm -f {folder}; mkdir {folder}; }}; "
            );
            (way, format!("{folder}/'{inner}'"))
        };
        let (number, is_file) = (rng.u32(10..100), format!("[ -f {path} -a ! -L {path} ]"));
        let change = match rng.u8(..8) {
            0 => format!("rm -rf {path}"),
            1 => format!("rm -rf {path}; ln -s '../{inner}' {path}"),
            2 => format!("rm -rf {path}; printf '\\0\\377{number}\\r\\n' >{path}"),
            3 => format!("if {is_file}; then chmod +x {path}; fi"),
            4 => format!("if {is_file}; then echo {number} >>{path}; fi"),
            5 => format!("if {is_file}; then rm -rf moved; mv {path} moved; fi"),
            _ => format!("{is_file} || rm -rf {path}; echo {number} >{path}"),
        };
        format!("{way}{change}\n")
    };
    (0..count).map(edit).collect()
}

/// With work that is committed, stashed, staged, unstaged and untracked.
fn lived_in(rng: &mut Rng) -> Project {
    let project = Project::new();
    for then in
        ["git add -A; git commit -q --allow-empty -m more", "git stash -q -u", "git add -A", ""]
    {
        project.shell(&(edits(rng, 4) + then));
    }
    project
}

fn differences(one: &Tree, other: &Tree) -> BTreeSet<PathBuf> {
    one.keys().chain(other.keys()).filter(|it| one.get(*it) != other.get(*it)).cloned().collect()
}

#[test]
fn undo_restores_exactly_the_tree_before_each_turn_and_redo_the_one_after() {
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        let project = lived_in(&mut rng);
        let (git, mut trees) = (project.git_files(), vec![project.tree()]);
        for turn in 0..3 {
            let run =
                project.edit(&format!("{}echo {turn} >turn", edits(&mut rng, 6)), &["--json"]);
            trees.push(project.tree());
            let changed = differences(&trees[turn], &trees[turn + 1]).len();
            assert_eq!(run.json()["meta"]["changes"]["files"], changed, "seed {seed}");
        }
        for (verb, turn) in
            [("undo", 2), ("undo", 1), ("undo", 0), ("redo", 1), ("redo", 2), ("redo", 3)]
        {
            let said = project.act(verb).ok().stdout;
            assert_eq!(project.tree(), trees[turn], "seed {seed}, {verb} to {turn}: {said}");
        }
        assert!(project.git_files() == git, "seed {seed} wrote in .git");
    }
}

#[test]
fn undo_keeps_what_the_user_did_afterwards_and_names_what_it_left() {
    let mut named = 0;
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        let project = lived_in(&mut rng);
        let before = project.tree();
        project.edit(&(edits(&mut rng, 8) + "echo >turn"), &[]);
        let after = project.tree();
        project.shell(&edits(&mut rng, 4));
        let (edited, git) = (project.tree(), project.git_files());

        let (agents, users) = (differences(&before, &after), differences(&after, &edited));
        let mut expected = edited.clone();
        expected.retain(|path, _| users.contains(path) || !agents.contains(path));
        let is_free = |tree: &Tree, path: &Path| {
            !tree.keys().any(|it| it.starts_with(path) || path.starts_with(it))
        };
        for path in agents.difference(&users) {
            if let Some(file) = before.get(path).filter(|_| is_free(&expected, path)) {
                expected.insert(path.clone(), file.clone());
            }
        }
        let report = project.act("undo --json").ok().json();
        assert_eq!(project.tree(), expected, "seed {seed}: {report}");
        let left: Vec<_> =
            agents.iter().filter(|it| expected.get(*it) != before.get(*it)).collect();
        assert_eq!(report["changedSince"], serde_json::json!(left), "seed {seed}");
        assert!(project.git_files() == git, "seed {seed} wrote in .git");
        named += left.len();
    }
    assert!(named > 0, "no seed had the user change a file of the turn");
}

/// Each line that the user writes is unlike any other, so that its loss shows.
fn users_step(rng: &mut Rng, is_in_turn: bool) -> String {
    let (file, token) = (rng.choice(["a", "b", "c", "d"]).unwrap(), rng.u64(..));
    let line = match rng.u8(u8::from(is_in_turn) * 2..7) {
        0 | 1 => format!("echo user-{token} >>{file}"),
        2 => "git add -A; git commit -qm mine".to_owned(),
        3 => "git stash -qu".to_owned(),
        4 => "git stash pop -q || git reset -q".to_owned(),
        _ => format!("git checkout -q {}", rng.choice(["main", "other"]).unwrap()),
    };
    format!("({line}) >/dev/null 2>&1 || true")
}

fn agents_step(rng: &mut Rng) -> String {
    let (file, token) = (rng.choice(["a", "b", "c", "e"]).unwrap(), rng.u64(..));
    let edit = match rng.u8(..4) {
        0 => format!("rm -f {file}"),
        1 => format!("echo agent-{token} >{file}"),
        _ => format!("echo agent-{token} >>{file}"),
    };
    let commit = if rng.u8(..3) == 0 { "; git add -A; git commit -qm agent || true" } else { "" };
    format!("{edit}; echo {token} >turn-{}{commit}", token % 3)
}

/// The user's lines that are in a file, on a branch or in the stash.
fn users_lines(project: &Project) -> BTreeSet<String> {
    let all = "cat * 2>/dev/null || true; git log -p -m --branches $(git stash list --format=%H)";
    let text = project.shell(all);
    text.lines().filter_map(|it| Some(it.split_once("user-")?.1.to_owned())).collect()
}

#[test]
fn whatever_the_user_and_git_do_meanwhile_no_line_of_theirs_is_lost_and_redo_reverses_undo() {
    let (mut undos, mut commits, mut doubts) = (0, 0, 0);
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        let project = Project::new();
        project.shell(
            "git checkout -qb other; echo user-0 >>b; git commit -qam other; git checkout -q main",
        );
        let state = || {
            let git = "git rev-parse HEAD; git branch -v; git stash list; git ls-files --stage";
            (project.tree(), project.shell(git))
        };
        for round in 0..5 {
            project.shell(&users_step(&mut rng, false));
            let agents = agents_step(&mut rng);
            match rng.u8(..4) {
                0 => project.crash_after(&agents),
                1 => drop(project.edit(&agents, &[])),
                _ => {
                    drop(project.edit_beside(&[super::step(&agents)], &users_step(&mut rng, true)));
                }
            }
            for _ in 0..rng.u8(..3) {
                project.shell(&users_step(&mut rng, false));
            }
            let (before, lines) = (state(), users_lines(&project));
            let words = rng.choice(["undo", "undo", "rewind 2", "undo --file a"]).unwrap();
            let undone = project.act(&format!("{words} --json"));
            let case = format!("seed {seed}, round {round}, {words}: {}", undone.stdout);
            if undone.code != Some(0) {
                assert!(state() == before, "{case}");
                continue;
            }
            assert!(lines.is_subset(&users_lines(&project)), "{case}");
            let redone = project.act("redo").ok().stdout;
            assert_eq!(state(), before, "{case}{redone}");
            undos += 1;
            commits += undone.json()["commits"].as_u64().unwrap();
            doubts += undone.json()["writtenByGit"].as_array().unwrap().len();
            if rng.bool() {
                project.act(words).ok();
                project.say("go on", &[]).ok();
            }
        }
    }
    println!(
        "{undos} undos took back {commits} commits, and left {doubts} files that git had written"
    );
    assert!(undos > 0 && commits > 0 && doubts > 0, "the seeds missed a kind of case");
}
