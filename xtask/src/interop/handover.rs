//! One conversation, in the agent's own program, then in Drover, then in the program again.

use std::fs;

use drover_testkit::Watched;

use super::lab::Lab;
use super::scenarios::say;

/// Its adapter brings it along, and does not put it on the `PATH`.
const FIND_CLAUDE: &str = r#"PATH=$PATH:$(printf %s: "${PATH%%:*}"/../@anthropic-ai/*linux*)/bin"#;

/// It notifies the terminal when a turn is over.
const CODEX_ON_A_SCREEN: &str = r#"stty rows 40 cols 120
    exec codex -c "projects={'$PWD'={trust_level='trusted'}}" \
        -c "tui={notifications=true,notification_method='osc9',notification_condition='always'}" "$0""#;
const TURN_IS_OVER: &str = "\x1b]9;";

pub fn there_and_back(lab: &Lab) {
    let (agent, folder) = (lab.agent, lab.scratch.home().join("hand over"));
    fs::create_dir(&folder).unwrap();
    let (program, once) = agent.cli;
    let shell = |line: &str, words: &str| {
        let mut shell = lab.program("sh");
        let script = format!("{FIND_CLAUDE}; git init -q; {line}");
        shell.current_dir(&folder).args(["-c", &script, &lab.model.cue(say(words))]);
        shell
    };
    let at_terminal = |line: &str, words: &str| {
        let run = Watched::piped(shell(&format!("{line} \"$0\" </dev/null"), words)).finish().ok();
        assert!(run.stdout.contains(words), "{run:#?}");
    };
    let send = |message: &str| {
        let turn =
            lab.drover(&["agent", "--agent", agent.id, "--session-key", "handed", "-m", message]);
        Watched::piped(turn).finish()
    };
    if agent.id == "codex" {
        // It does not list what `codex exec` began.
        let mut screen = Watched::at_terminal(shell(CODEX_ON_A_SCREEN, "Begun with a quince."));
        screen.expect_out("\x1b[6n");
        screen.send("\x1b[1;1R");
        screen.expect_out(TURN_IS_OVER);
        screen.send("\x04");
        screen.finish().ok();
    } else {
        at_terminal(&format!("{program} {once}"), "Begun with a quince.");
    }

    let listing =
        send(&format!("/acp sessions --native {} --cwd \"{}\"", agent.id, folder.display()));
    let id = if agent.id == "gemini" {
        listing.exited(1).told("does not list its conversations");
        let mut own = lab.program("gemini");
        own.current_dir(&folder).arg("--list-sessions");
        let own = Watched::piped(own).finish().ok().stdout;
        own.rsplit(['[', ']']).nth(1).unwrap().to_owned()
    } else {
        listing.ok().stdout.lines().find_map(|it| it.strip_prefix("- ")).unwrap().to_owned()
    };
    send(&format!(
        "/acp spawn {} --resume {id} --cwd \"{}\" --bind here",
        agent.id,
        folder.display()
    ))
    .ok();
    send(&lab.model.cue(say("Went on with a medlar."))).ok();
    assert!(lab.model.last_request().contains("Begun with a quince."));

    let released = send("/acp handoff").ok().stdout;
    let line = released.lines().find(|it| it.starts_with("cd ")).unwrap();
    // The same command, made to end by itself.
    let line = match once.strip_prefix('-') {
        Some(_) => format!("{line} {once}"),
        None => line.replace(&format!("&& {program} "), &format!("&& {program} {once} ")),
    };
    at_terminal(&line, "Ended with a sloe.");
    assert!(lab.model.last_request().contains("Went on with a medlar."));
    send(&lab.model.cue(say("Back."))).ok();
    assert!(lab.model.last_request().contains("Ended with a sloe."));
}
