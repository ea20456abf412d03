//! `drover onboard`, at a pseudo-terminal and by flags, against the fake platforms and the strict model.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use drover_testkit::agent::Profile;
use drover_testkit::chat::{APP_TOKEN, FakeChat, Place, Platform, TOKEN};
use drover_testkit::model::StrictModel;
use drover_testkit::{Finished, Watched};
use rustix::process::Signal;
use rustix::termios::{LocalModes, tcgetattr};
use serde_json::{Value, json};

use crate::gateway::holds;
use crate::rig::Rig;

const CONFIG: &str = "home/.drover/drover.json5";
const KEY: &str = "dummy-key-0123456789";
const DM: Place = Place::direct(1);

/// With a PATH that has only what the test installed.
fn onboard(rig: &Rig, flags: &[&str]) -> Command {
    let mut command = rig.command(&[&["onboard"], flags].concat());
    command.env("PATH", rig.path("bin"));
    command
}

/// Answers where the code is.
fn with_code(mut onboard: Command) -> Command {
    onboard.args(["--projects", "."]);
    onboard
}

fn unattended(rig: &Rig, flags: &[&str]) -> Finished {
    Watched::piped(onboard(rig, flags)).finish()
}

#[track_caller]
fn answer(terminal: &mut Watched, question: &str, text: &str) {
    terminal.expect_out(question);
    terminal.send(format!("{text}\n"));
}

#[track_caller]
fn ends_well(terminal: Watched) -> String {
    terminal.expect_out("drover dashboard");
    terminal.finish().ok().stdout
}

fn get(rig: &Rig, key: &str) -> Value {
    rig.drover(&["config", "get", key, "--json"]).ok().json()
}

/// The config says where the fake is, and no more.
fn platform(rig: &Rig, platform: Platform) -> FakeChat {
    let chat = FakeChat::start(platform);
    let key = format!("channels.{}.apiRoot", platform.name());
    rig.drover(&["config", "set", &key, chat.config()["apiRoot"].as_str().unwrap()]).ok();
    chat
}

fn give_tokens(terminal: &mut Watched, chat: &FakeChat, token: &str) {
    answer(terminal, "Paste the bot's token", token);
    if chat.platform == Platform::Slack {
        answer(terminal, "Paste the app-level token", APP_TOKEN);
    }
}

fn code_for(chat: &FakeChat, user: u64) -> String {
    let text = chat.ask(user, &Place::direct(user), "hello", "Pairing code: ").text;
    text.split_once("Pairing code: ").unwrap().1.split_whitespace().next().unwrap().to_owned()
}

#[test]
fn with_nothing_installed_three_enters_lead_to_the_demo_which_can_ask_for_leave() {
    let rig = Rig::bare();
    let mut terminal = Watched::at_terminal(onboard(&rig, &["-m", "write"]));
    terminal.expect_out("No coding agent and no provider's key was found");
    answer(&mut terminal, "Which one?", "");
    answer(&mut terminal, "holds your repositories? [none]", "");
    answer(&mut terminal, "Connect a chat?", "");
    answer(&mut terminal, "Allow", "y");
    holds(ends_well(terminal), &["No model is behind the demo agent"]);
    assert!(rig.path("repo/drover-demo.txt").exists());
    let config = rig.read(CONFIG);
    assert!(
        config.lines().count() < 12
            && config.contains("    // approve-reads asks")
            && !config.contains("demo"),
        "{config}"
    );
    assert_eq!(rig.drover(&["config", "validate"]).ok().stderr, "");
}

#[test]
fn the_folder_above_this_repository_is_offered_for_the_projects() {
    let rig = Rig::bare();
    rig.write("repo/.git/keep", "");
    let mut terminal =
        Watched::at_terminal(onboard(&rig, &["--agent", "demo", "--channel", "none"]));
    answer(&mut terminal, "holds your repositories?", "~/gone");
    answer(&mut terminal, "is no folder", "");
    ends_well(terminal);
    assert_eq!(rig.drover(&["projects", "--json"]).ok().json()["projects"][0]["source"], "root");
}

#[test]
fn what_is_found_is_offered_and_a_second_run_changes_nothing() {
    let rig = Rig::bare();
    rig.install("gemini");
    rig.install("qwen");
    let mut command = onboard(&rig, &[]);
    command.env("ANTHROPIC_API_KEY", KEY).env("OPENROUTER_API_KEY", KEY);
    rig.write("home/.openclaw/openclaw.json", "{}");
    let mut terminal = Watched::at_terminal(with_code(command));
    for offer in [
        "drover import openclaw",
        "1  gemini",
        "2  qwen",
        "3  anthropic/",
        "the variable ANTHROPIC_API_KEY",
        "4  demo",
        "openrouter/<model>",
    ] {
        terminal.expect_out(offer);
    }
    for (wrong, objection) in [
        ("0", "none of them"),
        ("gemnii", "Unknown harness"),
        ("cursor", "command not found"),
        ("a/b", "Unknown model"),
    ] {
        answer(&mut terminal, "Which one?", wrong);
        terminal.expect_out(objection);
    }
    answer(&mut terminal, "Which one?", " 2 ");
    answer(&mut terminal, "Connect a chat?", "irc");
    answer(&mut terminal, "Connect a chat?", "No");
    holds(ends_well(terminal), &["echo: Say hello"]);
    assert_eq!(get(&rig, "acp.defaultAgent"), "qwen");

    rig.say("mine", &["--agent", "main"]).ok();
    let before = rig.read(CONFIG);
    let mut terminal = Watched::at_terminal(with_code(onboard(&rig, &[])));
    terminal.expect_out("1  qwen");
    answer(&mut terminal, "Which one?", "");
    answer(&mut terminal, "Connect a chat?", "");
    holds(ends_well(terminal), &["needs no change"]);
    assert_eq!((rig.read(CONFIG), rig.recall(&["--agent", "main"])), (before, "mine".to_owned()));
}

#[test]
fn on_each_platform_a_bad_token_is_caught_and_only_the_one_with_the_code_becomes_an_owner() {
    let rig = Rig::bare();
    rig.install("gemini");
    let chats = Platform::FULL.map(|it| platform(&rig, it));
    for chat in &chats {
        let (name, before) = (chat.platform.name(), rig.read(CONFIG));
        let mut terminal = Watched::at_terminal(with_code(onboard(&rig, &["--agent", "gemini"])));
        answer(&mut terminal, "Connect a chat?", name);
        give_tokens(&mut terminal, chat, "1:wrong");
        terminal.expect_out(&format!("channels.{name}."));
        assert_eq!(rig.read(CONFIG), before);
        give_tokens(&mut terminal, chat, &format!(" {TOKEN} "));
        terminal.expect_out("The token works");
        answer(&mut terminal, "The code", "AAAAAAAA");
        terminal.expect_out("given nobody that code");
        code_for(chat, 3);
        answer(&mut terminal, "The code", &code_for(chat, 1).to_lowercase());
        terminal.expect_out(&format!("({name}:{}) is the owner", chat.platform.user_id(1)));
        let screen = ends_well(terminal);
        assert!(!screen.contains(TOKEN) && !screen.contains(APP_TOKEN), "{screen}");
        for chat in &chats {
            chat.wait("the end of the connection", |world| (!world.is_connected()).then_some(()));
        }
    }
    let pairings = rig.drover(&["pairing", "--json"]).ok().json();
    assert_eq!(["approved", "requests"].map(|it| pairings[it].as_array().unwrap().len()), [3, 3]);

    let (gateway, before) = (rig.serve(), rig.read(CONFIG));
    for _ in &chats {
        gateway.process().expect_err("channel connected");
    }
    for chat in &chats {
        let flags = ["--agent", "gemini", "--channel", chat.platform.name()];
        ends_well(Watched::at_terminal(with_code(onboard(&rig, &flags))));
        chat.ask(1, &DM, "/acp spawn gemini --bind here", "Spawned ACP session");
    }
    assert_eq!(rig.read(CONFIG), before);
}

#[test]
fn a_running_gateway_takes_up_the_bot_and_does_the_pairing() {
    let rig = Rig::bare();
    let (chat, _gateway) = (platform(&rig, Platform::Telegram), rig.serve());
    let mut terminal = Watched::at_terminal(with_code(onboard(
        &rig,
        &["--agent", "demo", "--channel", "telegram"],
    )));
    give_tokens(&mut terminal, &chat, TOKEN);
    terminal.expect_out("pairing code");
    answer(
        &mut terminal,
        "The code",
        &format!("drover pairing approve telegram {}", code_for(&chat, 1)),
    );
    ends_well(terminal);
    chat.ask(1, &DM, "/acp spawn demo --bind here", "Spawned ACP session");
}

#[test]
fn a_bot_that_cannot_connect_is_told_of_in_place_of_a_wait_for_its_code() {
    let rig = Rig::bare();
    let chat = platform(&rig, Platform::Discord);
    chat.with(|world| world.is_misconfigured = true);
    let mut terminal = Watched::at_terminal(with_code(onboard(
        &rig,
        &["--agent", "demo", "--channel", "discord"],
    )));
    give_tokens(&mut terminal, &chat, TOKEN);
    terminal.expect_out("did not connect");
    terminal.finish().exited(1).told("Message Content");
}

#[test]
fn flags_answer_every_question_and_the_users_own_lines_stay() {
    let (rig, chat) = (Rig::bare(), FakeChat::start(Platform::Slack));
    rig.install("gemini");
    let root = &chat.config()["apiRoot"];
    let old = format!(
        "\u{feff}// mine\r\n{{\r\n  channels: {{ slack: {{\r\n    apiRoot: {root},\r\n    tokenFile: 'gone',\r\n    dm: {{ allowFrom: ['U2' /* a friend */] }},\r\n  }} }},\r\n}}\r\n"
    );
    rig.write_config(&old);
    rig.write("repo/bot", format!("\u{feff}{TOKEN}\r\n"));
    rig.write("repo/app", APP_TOKEN);
    rig.write("repo/words", "my token");
    let run = |bot, app, owner| {
        unattended(
            &rig,
            &[
                "--channel",
                "slack",
                "--token-file",
                bot,
                "--app-token-file",
                app,
                "--owner",
                owner,
                "-m",
                "it works",
            ],
        )
    };
    run("bot", "bot", "U1").exited(1).told("appToken");
    run("words", "app", "U1").exited(1).told("holds more");
    run("bot", "app", "@ann").exited(2).told("names do not count");
    assert!(!run(TOKEN, "app", "U1").exited(1).told("cannot be read").stderr.contains(TOKEN));
    assert_eq!(rig.read(CONFIG), old);

    for _ in 0..2 {
        assert_eq!(
            run("bot", "app", "U1").ok().told("drover gateway install").stdout,
            "echo: it works\n"
        );
    }
    let new = rig.read(CONFIG);
    holds(&new, &["\u{feff}// mine\r\n", "/* a friend */", "// A secret."]);
    assert_eq!(new.matches('\n').count(), new.matches("\r\n").count());
    assert_eq!(get(&rig, "channels.slack.dm.allowFrom"), json!(["U2", "U1"]));
    assert_eq!(fs::metadata(rig.config_file()).unwrap().permissions().mode() & 0o777, 0o600);
    let _gateway = rig.serve().connected();
    chat.ask(1, &DM, "/acp spawn gemini --bind here", "Spawned ACP session");
}

#[test]
fn a_token_in_the_environment_stays_there_and_checking_it_takes_no_message() {
    let rig = Rig::bare();
    let chat = platform(&rig, Platform::Telegram);
    unattended(&rig, &["--channel", "telegram"]).exited(1).told("--token-file");
    chat.say(1, &DM, "written before");
    let mut command = onboard(&rig, &["--channel", "telegram"]);
    command.env("TELEGRAM_BOT_TOKEN", TOKEN);
    Watched::piped(command).finish().ok().told("no owner yet");
    assert!(!rig.read(CONFIG).contains(TOKEN));
    assert_eq!(chat.with(|world| world.requests.len()), 1);
}

#[test]
fn an_interrupted_run_leaves_the_old_config_whole_and_the_terminal_as_it_was() {
    let rig = Rig::bare();
    rig.install("gemini");
    let (_chat, old) = (platform(&rig, Platform::Slack), rig.read(CONFIG));
    for (signal, code) in [
        (Some(Signal::INT), Some(130)),
        (Some(Signal::TERM), Some(143)),
        (Some(Signal::KILL), None),
        (None, Some(1)),
    ] {
        let mut terminal = Watched::at_terminal(with_code(onboard(&rig, &["--channel", "slack"])));
        answer(&mut terminal, "Which one?", "1");
        answer(&mut terminal, "Paste the bot's token", TOKEN);
        terminal.expect_out("Paste the app-level token");
        let screen = fs::File::open(format!("/proc/{}/fd/0", terminal.pid())).unwrap();
        let echoes = || tcgetattr(&screen).unwrap().local_modes.contains(LocalModes::ECHO);
        assert!(!echoes());
        let pid = terminal.pid();
        match signal {
            Some(signal) => terminal.signal(signal),
            None => terminal.send("\x04"),
        }
        drover_testkit::await_exit(pid);
        assert_eq!(echoes(), code.is_some());
        drop(screen);
        assert_eq!((terminal.finish().code, rig.read(CONFIG)), (code, old.clone()));
    }
    rig.write_config("{ broken");
    unattended(&rig, &[]).exited(1).told("not valid JSON5");
    assert_eq!(rig.read(CONFIG), "{ broken");
}

fn harness_of_a_new_session(rig: &Rig) -> Value {
    let result = rig.say("hi", &["--agent", "main", "--new", "--json"]).ok().json();
    result["meta"]["agentMeta"]["agentHarnessId"].clone()
}

#[test]
fn the_choice_can_go_from_a_model_to_an_agent_and_back_and_fallbacks_stay() {
    let (rig, model) = (Rig::bare(), StrictModel::start());
    rig.install("gemini");
    crate::native::adopt(&rig, &model);
    rig.configure(json!({ "agents": { "defaults": { "model": { "fallbacks": ["lab/small"] } } } }));
    unattended(&rig, &["--agent", "gemini"]).ok();
    assert_eq!(harness_of_a_new_session(&rig), "gemini");
    rig.write("repo/key", KEY);
    unattended(&rig, &["--model", "lab/two", "--key-file", "key"]).ok();
    assert_eq!(model.last().headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(harness_of_a_new_session(&rig), "openclaw");
    assert_eq!(
        get(&rig, "agents.defaults.model"),
        json!({ "primary": "lab/two", "fallbacks": ["lab/small"] })
    );
    assert!(!rig.read(CONFIG).contains(KEY));
    rig.drover(&["config", "set", "models.providers.lab.apiKey", "another"]).ok();
    unattended(&rig, &["--model", "lab/two", "--key-file", "key"])
        .ok()
        .told("lab.apiKey comes before it");
}

#[test]
fn a_missing_key_is_asked_for_and_is_kept_only_if_the_run_gets_that_far() {
    let (rig, model) = (Rig::bare(), StrictModel::start());
    // The proxy is all that this run could reach, and it ends before any turn.
    let run = |flags| {
        let mut command = onboard(&rig, flags);
        command.env("ALL_PROXY", model.url());
        command
    };
    Watched::piped(run(&["--model", "openai/gpt-5.5"]))
        .finish()
        .exited(1)
        .told("There is no key for openai");
    let mut terminal = Watched::at_terminal(with_code(run(&[])));
    answer(&mut terminal, "Which one?", "openai/gpt-5.5");
    answer(&mut terminal, "Paste the key for openai", "two words");
    answer(&mut terminal, "Paste the key for openai", KEY);
    terminal.expect_out("Connect a chat?");
    terminal.signal(Signal::INT);
    terminal.expect_out("Stopped");
    assert!(!terminal.finish().exited(130).stdout.contains(KEY));
    assert!(!rig.path("home/.drover").exists());
}

#[test]
fn the_copilot_cli_is_offered_only_for_a_model_that_runs_in_it_and_fetched_only_on_a_yes() {
    let (rig, model) = (Rig::bare(), StrictModel::start().with_unique_ids());
    crate::native::adopt(&rig, &model);
    rig.configure(json!({
        "models": { "providers": { "lab": { "apiKey": KEY, "request": { "allowPrivateNetwork": true } } } },
        "agents": { "defaults": { "models": { "lab/two": { "agentRuntime": { "id": "copilot" } } } } },
    }));
    let (folder, cli) =
        ("node_modules/@github/copilot-linux-x64", drover_testkit::program("scripted-copilot"));
    rig.program(
        "bin/npm",
        &format!(
            "#!/bin/sh\nPATH=/usr/bin:/bin\nmkdir -p {folder}; ln -s '{}' {folder}/copilot\n",
            cli.display()
        ),
    );
    let start = |name| {
        Watched::at_terminal(with_code(onboard(&rig, &["--model", name, "--channel", "none"])))
    };

    assert!(!ends_well(start("lab/one")).contains("Copilot"));
    unattended(&rig, &["--model", "lab/two"])
        .exited(1)
        .told("COPILOT_SDK_MISSING")
        .told("The config is saved");
    let mut terminal = start("lab/two");
    answer(&mut terminal, "Fetch it with npm?", "n");
    terminal.expect_out("COPILOT_SDK_MISSING");
    terminal.finish().exited(1);
    let mut terminal = start("lab/two");
    answer(&mut terminal, "Fetch it with npm?", "");
    ends_well(terminal);
    assert!(!ends_well(start("lab/two")).contains("npm"));

    fs::remove_dir_all(rig.path("home/.drover/npm-runtime")).unwrap();
    unattended(&rig, &["--install-copilot"]).ok().told("Fetching");
    assert_eq!(harness_of_a_new_session(&rig), "copilot");
}

#[test]
fn an_agent_that_is_not_logged_in_comes_last_and_every_list_takes_numbers() {
    let rig = Rig::bare();
    let error = json!({ "code": -32000, "message": "Authentication required" });
    let fails_at = Some(("session/new".into(), error));
    rig.cast("gemini", Profile { fails_at, ..Profile::default() });
    rig.cast("qwen", Profile::default());
    let mut terminal = Watched::at_terminal(with_code(onboard(&rig, &[])));
    terminal.expect_out("1  qwen");
    terminal.expect_out("2  gemini  not logged in");
    answer(&mut terminal, "Which one?", "1");
    answer(&mut terminal, "Connect a chat?", "2");
    terminal.expect_out("discord.com/developers");
    answer(&mut terminal, "Paste the bot's token", "");
    ends_well(terminal);
}
