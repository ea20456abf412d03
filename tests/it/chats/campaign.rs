//! One gateway on all five platforms, killed again and again with approvals open and children running.

use std::collections::BTreeMap;
use std::fs::File;

use drover_testkit::agent::{Step, script};
use drover_testkit::chat::{FakeChat, Place, Platform, Trouble, World};
use drover_testkit::model::{Move, StrictModel};
use drover_testkit::{Served, await_exit, signal};
use fastrand::Rng;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{DM, GROUP, OWNER};
use crate::native::adopt;
use crate::rig::Rig;

/// Then the state is checked, and the next round starts afresh.
const KILLS_IN_A_ROUND: u64 = 20;
const PLACES: [Place; 2] = [DM, GROUP];
const APPROVALS: Place = Place::group(2);

type Tally = BTreeMap<&'static str, usize>;

// `cargo xtask faults` runs the long form of both, by `DROVER_KILLS`.
#[test]
fn sigkill_of_the_gateway_interrupts_no_turn_repeats_nothing_and_leaves_no_process() {
    let tally = campaign(Victims::Gateway);
    let broken = ["messages interrupted", "children lost"];
    assert!(broken.iter().all(|it| !tally.contains_key(it)), "{tally:?}");
    assert!(tally["turns carried on"] > 0, "the kills missed");
}

#[test]
fn sigkill_of_its_hosts_too_loses_nothing_repeats_nothing_and_leaves_no_process() {
    let tally = campaign(Victims::HostsToo);
    let hit = ["messages interrupted", "children lost"];
    assert!(hit.iter().any(|it| tally.contains_key(it)), "the kills missed");
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Victims {
    Gateway,
    /// Each host has a chance of 3 in 10, before the gateway's end and again after it.
    HostsToo,
}

fn campaign(victims: Victims) -> Tally {
    let kills = std::env::var("DROVER_KILLS").map_or(10, |it| it.parse().unwrap());
    let mut tally = Tally::new();
    for first in (0..kills).step_by(KILLS_IN_A_ROUND.try_into().unwrap()) {
        let mut round = Round::begin(victims);
        let seeds = first..kills.min(first + KILLS_IN_A_ROUND);
        seeds.clone().for_each(|seed| round.crash(seed));
        round.check(&mut tally);
        println!("after {} kills: {tally:?}", seeds.end);
    }
    tally
}

struct Round {
    gateway: Option<Served>,
    chats: [FakeChat; 5],
    model: StrictModel,
    rig: Rig,
    messages: Vec<Message>,
    /// The files that an agent has asked to write, and whether that was allowed.
    requests: Vec<(String, bool)>,
    children: Vec<String>,
    victims: Victims,
    /// How many turns had a journal when their gateway was killed.
    turns_in_flight: usize,
}

struct Message {
    chat: usize,
    place: Place,
    mark: String,
}

impl Message {
    fn answers(&self, world: &World) -> Vec<String> {
        let about =
            world.messages.iter().filter(|it| it.is_answer() && it.text.contains(&self.mark));
        about.inspect(|it| assert_eq!(it.place, self.place)).map(|it| it.text.clone()).collect()
    }
}

impl Round {
    fn begin(victims: Victims) -> Self {
        let (rig, model, chats) =
            (Rig::new(), StrictModel::start(), Platform::ALL.map(FakeChat::start));
        adopt(&rig, &model);
        for chat in &chats {
            let (name, owner) = (chat.platform.name(), [chat.platform.user_id(OWNER)]);
            rig.configure(json!({ "channels": { name: chat.config() } }));
            rig.configure(json!({ "channels": { name: {
                "dmPolicy": "allowlist", "allowFrom": owner, "groupAllowFrom": owner, "requireMention": false,
            } } }));
        }
        rig.configure(json!({
            "acp": { "cwd": rig.path("repo"), "maxConcurrentSessions": 64 },
            "bindings": Platform::ALL.map(|it| json!({ "agentId": "scripted", "match": { "channel": it.name() } })),
            "commands": { "ownerAllowFrom": Platform::ALL.map(|it| format!("{}:{}", it.name(), it.user_id(OWNER))) },
            "messages": { "queue": { "mode": "followup", "cap": 100, "debounceMs": 0 } },
            "session": { "dmScope": "per-channel-peer" },
        }));

        let (gateway, messages, requests, children, turns_in_flight) = Default::default();
        let mut round = Self {
            gateway,
            chats,
            model,
            rig,
            messages,
            requests,
            children,
            victims,
            turns_in_flight,
        };
        round.serve();
        // Discord cannot list direct chats, so one that was never seen cannot be caught up on.
        round.rest("hello");
        round
    }

    /// Returns when all that was said so far has been answered.
    fn rest(&self, word: &str) {
        let everywhere = || {
            let places = PLACES.into_iter().chain([APPROVALS]);
            places.flat_map(|place| self.chats.iter().map(move |chat| (chat, place.clone())))
        };
        everywhere().for_each(|(chat, place)| chat.say(OWNER, &place, word));
        everywhere().for_each(|(chat, place)| drop(chat.expect(&place, &format!("echo: {word}"))));
    }

    fn crash(&mut self, seed: u64) {
        let mut rng = Rng::with_seed(seed);
        let (asked, file) = (rng.usize(..self.chats.len()), format!("file{seed}x"));
        self.chats[asked].say(OWNER, &APPROVALS, &script(&[Step::write(&file)]));
        let release = self.rig.path(&format!("release{seed}"));
        rustix::fs::mkfifoat(rustix::fs::CWD, &release, 0o600.into()).unwrap();
        // A file that is open for both ends holds its reader, whether or not that is still there.
        let held = File::options().read(true).write(true).open(&release).unwrap();
        let mut lingering = vec![Step::Await(release.clone())];
        lingering.splice(..0, (rng.u8(..10) == 0).then_some(Step::Daemon));
        self.spawn(format!("slow{seed}x"), lingering);
        let card = self.chats[asked].expect(&APPROVALS, &format!("{file}\n"));

        let (first, watched) = (self.messages.len(), rng.usize(..self.chats.len()));
        let enough = self.chats[watched].with(|world| world.requests.len()) + rng.usize(..8);
        (0..2 * self.chats.len()).for_each(|number| self.write(&mut rng, seed, number));
        let (is_allowed, is_answered_early) = (rng.bool(), rng.bool());
        let answer = if is_allowed { "Allow once" } else { "Deny" };
        if is_answered_early {
            self.chats[asked].press(OWNER, &card, answer);
        }
        self.requests.push((file, is_allowed));
        self.spawn(format!("quick{seed}x"), Vec::new());
        // The kill follows one platform's so-manieth request, unless all is answered there by then.
        self.chats[watched].wait("traffic", |world| {
            let mut own = self.messages[first..].iter().filter(|it| it.chat == watched);
            (world.requests.len() >= enough || own.all(|it| !it.answers(world).is_empty()))
                .then_some(())
        });
        self.kill_hosts(&mut rng);
        self.gateway.take().unwrap().end(Signal::KILL);
        self.kill_hosts(&mut rng);
        self.turns_in_flight += self.rig.path("home/.drover/journals").read_dir().unwrap().count();
        for chat in &self.chats {
            chat.wait("the end of the connection", |world| (!world.is_connected()).then_some(()));
        }
        self.serve();
        std::fs::rename(self.rig.write("plain", ""), release).unwrap();
        drop(held);
        // A press on a dying link can be lost, and its person then presses again.
        let is_open = |it: &Value| it.to_string().contains(&format!("file{seed}x"));
        let open = self.rig.drover(&["approvals", "--json"]).ok().json();
        if open.as_array().unwrap().iter().any(is_open)
            && !(is_answered_early && card.buttons.is_empty())
        {
            self.chats[asked].press(OWNER, &card, answer);
        }
        if self.victims == Victims::Gateway {
            let reply = if is_allowed { "<allow_once>" } else { "<reject_once>" };
            self.chats[asked].expect(&APPROVALS, reply);
        }
    }

    fn serve(&mut self) {
        let gateway = self.gateway.insert(self.rig.serve());
        gateway.process().expect_in_log("channel connected");
        self.chats.iter().skip(1).for_each(|_| gateway.process().expect_err("channel connected"));
    }

    fn kill_hosts(&self, rng: &mut Rng) {
        if self.victims == Victims::HostsToo {
            let chosen = self.rig.hosts().into_iter().filter(|_| rng.u8(..10) < 3);
            chosen.for_each(|host| signal(host, Signal::KILL));
        }
    }

    fn write(&mut self, rng: &mut Rng, seed: u64, number: usize) {
        let (chat, mark) = (number % self.chats.len(), format!("m{seed}x{number}x"));
        if rng.u8(..8) == 0 {
            self.chats[chat].trouble(&mark, Trouble::ApplyThenDrop, 1);
        }
        let (place, steps) = (
            rng.choice(PLACES).unwrap(),
            [Step::say(&format!("{mark} ")), Step::Count(rng.u32(..300)), Step::say("whole")],
        );
        self.chats[chat].say(OWNER, &place, &script(&steps));
        self.messages.push(Message { chat, place, mark });
    }

    /// Returns once the parent's turn is accepted, and if there are `steps`, once the child is at them.
    fn spawn(&mut self, mark: String, mut steps: Vec<Step>) {
        let is_awaited = !steps.is_empty();
        steps.insert(0, Step::say(&mark));
        let order = json!({ "runtime": "acp", "agentId": "scripted", "task": script(&steps) });
        let moves = [Move::call("sessions_spawn", order), Move::call("sessions_yield", json!({}))];
        let mut link = self.gateway.as_ref().unwrap().link();
        link.chat(&format!("agent:main:{mark}"), &self.model.script(moves));
        if is_awaited {
            link.event_where("chat", |it| it["message"].to_string().contains(&mark));
        }
        self.children.push(mark);
    }

    fn check(mut self, tally: &mut Tally) {
        let mut count = |what, number| {
            if number > 0 {
                *tally.entry(what).or_default() += number;
            }
        };
        let is_spared = self.victims == Victims::Gateway;
        count(if is_spared { "turns carried on" } else { "turns in flight" }, self.turns_in_flight);
        self.rest("the end");
        let prompts = self.rig.prompts();
        // A late answer names its request to the agent, in words that are no script.
        let scripts = || prompts.iter().filter(|it| it.starts_with("[{"));
        let prompted = |mark: &str| scripts().filter(|it| it.contains(mark)).count();
        for message @ Message { chat, mark, .. } in &self.messages {
            let (said, prompted) =
                (self.chats[*chat].with(|world| message.answers(world)), prompted(mark));
            let unmarked = said.iter().filter(|it| !it.starts_with("(possible repeat)")).count();
            assert!(
                !said.is_empty() && unmarked <= 1 && prompted <= 1,
                "{mark} was prompted {prompted} times, and got {said:?}"
            );
            let is_cut = said[0].contains("Interrupted") || !said[0].trim_end().ends_with("whole");
            assert!(is_cut || prompted == 1, "{said:?}");
            count(if is_cut { "messages interrupted" } else { "messages answered" }, 1);
            count("marked repeats", said.len() - unmarked);
        }
        for (file, is_allowed) in &self.requests {
            let is_written = self.rig.path("repo").join(file).exists();
            assert!(prompted(file) == 1 && (*is_allowed || !is_written), "{file}");
            assert!(!is_spared || is_written == *is_allowed, "{file}");
            count(if is_written { "edits made" } else { "edits not made" }, 1);
        }
        for mark in &self.children {
            let outcome = self.child_outcome(mark);
            assert!(prompted(mark) <= usize::from(outcome.is_some()), "{mark}: {outcome:?}");
            match outcome.as_deref() {
                // The kill fell in the parent's call, before the child had a turn.
                None | Some("unbegun") if prompted(mark) == 0 => count("children never started", 1),
                Some("succeeded") => count("children succeeded", 1),
                Some("lost") => count("children lost", 1),
                Some("failed") if !is_spared => count("children whose start was cut short", 1),
                other => panic!("{mark} has {other:?}"),
            }
        }
        self.gateway.take().unwrap().end(Signal::INT).ok();
        self.rig.hosts().into_iter().for_each(await_exit);
        let db = rusqlite::Connection::open(self.rig.path("home/.drover/drover.db")).unwrap();
        let ask = |sql| db.query_one(sql, [], |row| row.get::<_, String>(0)).unwrap();
        assert_eq!(ask("PRAGMA integrity_check"), "ok");
        assert_eq!(ask("SELECT json_group_array(run_id) FROM turns WHERE outcome IS NULL"), "[]");
    }

    /// Its parent must have been told, and once.
    fn child_outcome(&self, mark: &str) -> Option<String> {
        let (mut link, parent) =
            (self.gateway.as_ref().unwrap().link(), format!("agent:main:{mark}"));
        // Behind the parent's first turn, which a restart may have left waiting.
        link.call("chat.send", json!({ "sessionKey": parent, "message": "there?", "queueMode": "followup", "idempotencyKey": mark }));
        link.call("agent.wait", json!({ "runId": mark, "timeoutMs": 60_000 }));
        let task = || {
            let db = rusqlite::Connection::open(self.rig.path("home/.drover/drover.db")).unwrap();
            let sql = "SELECT json_group_array(json_array(id, iif(result LIKE '%before the task began.', 'unbegun', status))) FROM tasks WHERE parent = ?";
            let tasks: String = db.query_one(sql, [&parent], |row| row.get(0)).unwrap();
            let mut tasks: Vec<(String, Option<String>)> = serde_json::from_str(&tasks).unwrap();
            assert!(tasks.len() <= 1, "{mark} was spawned twice");
            tasks.pop()
        };
        let wake = format!("task-{}-ended", task()?.0);
        let woken = link.call("agent.wait", json!({ "runId": wake, "timeoutMs": 60_000 }));
        assert!(woken["status"] == "ok" || woken["stopReason"] == "interrupted", "{woken}");
        let history = link.call("chat.history", json!({ "sessionKey": parent }));
        let is_wake = |it: &&Value| it["role"] == "user" && it["runId"] == wake;
        assert_eq!(history["messages"].as_array().unwrap().iter().filter(is_wake).count(), 1);
        task()?.1
    }
}
