//! What takes the messages that name no agent.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use drover_config::{Agent, Change, Config, KeyPath};
use drover_domain::{Backend, Failure, FailureKind, HarnessId, Login, Presence, Wanted};
use drover_engine::ConfigSnapshot;
use drover_models::{Models, Profile, Profiles};
use futures_util::future::join_all;
use serde_json::Value;

use super::interview::{Interview, secret_in};
use super::{Args, Plan};
use crate::output;

const LOGIN_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone, PartialEq, Eq)]
pub enum Choice {
    Harness(HarnessId),
    /// `provider/model`.
    Model(String),
    /// It goes into no config, so that an agent which is installed later is found.
    Demo,
}

impl Choice {
    pub const DEMO: &str = "demo";

    fn harness(id: HarnessId) -> Self {
        if id.as_str() == Self::DEMO { Self::Demo } else { Self::Harness(id) }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Harness(id) => id.fmt(f),
            Self::Model(name) => name.fmt(f),
            Self::Demo => Self::DEMO.fmt(f),
        }
    }
}

pub struct Chosen {
    pub choice: Choice,
    pub needs_copilot: bool,
    /// A key that was given for it.
    profile: Option<Profile>,
}

impl Chosen {
    pub fn save_key(&self, plan: &Plan) -> Result<(), Failure> {
        let Some(profile) = self.profile.clone() else { return Ok(()) };
        let Survey { snapshot, models } = Survey::of(plan)?;
        let provider = profile.provider.clone();
        let agent = snapshot.config.agents.default_id();
        let id = format!("{provider}:default");
        Profiles::of(&plan.context.paths, &agent).edit(|all| all.insert(id.clone(), profile))?;
        output::note(&format!("Saved the key as the auth profile {id}."));
        if let Some(first) =
            models.keys(&agent, &provider)?.first().filter(|it| !it.source.ends_with(&id))
        {
            output::warn(&format!("The key in {} comes before it.", first.source));
        }
        Ok(())
    }
}

/// What this machine and this config offer.
struct Survey {
    snapshot: ConfigSnapshot,
    models: Models,
}

pub async fn choose(args: &Args, interview: Interview, plan: &mut Plan) -> Result<Chosen, Failure> {
    let survey = Survey::of(plan)?;
    let named = args.agent.clone().map(Choice::harness).or(args.model.clone().map(Choice::Model));
    let chosen = match named {
        Some(choice) => survey.check(choice, args, interview).await?,
        None => survey.ask(args, interview).await?,
    };
    if survey.current().as_ref() != Some(&chosen.choice) {
        let changes = survey.changes(&chosen.choice, plan)?;
        plan.changes.extend(changes);
    }
    Ok(chosen)
}

impl Survey {
    fn of(plan: &Plan) -> Result<Self, Failure> {
        let system = plan.context.system();
        let snapshot = system.snapshot(plan.config_with(&[])?);
        let models = Models::new(Arc::clone(&snapshot.config), system.paths, system.helpers.env);
        Ok(Self { snapshot, models })
    }

    fn config(&self) -> &Config {
        &self.snapshot.config
    }

    /// The default agent's own settings, if it has any.
    fn entry(&self) -> Option<&Agent> {
        self.config().agents.get(&self.config().agents.default_id())
    }

    /// The harness that the default agent names, or is named after.
    fn pinned(&self) -> Option<HarnessId> {
        let namesake = HarnessId::from(&self.config().agents.default_id());
        let namesake = self.snapshot.harnesses.knows(&namesake).then_some(namesake);
        self.entry().and_then(Agent::harness).cloned().or(namesake)
    }

    /// What the config has chosen.
    fn current(&self) -> Option<Choice> {
        let config = self.config();
        let id = self.config().agents.default_id();
        let model = config.agents.model_of(&id).and_then(|(it, _)| it.primary());
        let backend = self.entry().and_then(Agent::backend).or(self.pinned().map(|_| Backend::Acp));
        let own = self.entry().and_then(Agent::model);
        if backend
            .map_or(model.is_some() && own.is_none_or(|it| self.models.knows(&id, it)), |it| {
                it == Backend::Model
            })
        {
            model.map(|name| Choice::Model(name.to_owned()))
        } else {
            self.pinned().or(config.acp.default_agent.clone()).map(Choice::harness)
        }
    }

    /// Each with a word on where it was found. The first is the one to take unasked.
    fn offers(&self) -> Vec<(Choice, String)> {
        let harnesses = &self.snapshot.harnesses;
        let agent = self.config().agents.default_id();
        let installed = harnesses.installed().into_iter().filter_map(|id| {
            let program = harnesses.get(&id).ok()?.check().ok()?;
            Some((Choice::harness(id), program.replace("not installed; runs", "its adapter runs")))
        });
        let keyed = self.models.names(&agent).into_iter().filter_map(|name| {
            let model = self.models.resolve(&agent, &Wanted::preferred(&name)).ok()?;
            let keys = self.models.keys_for(&agent, &model).ok()?;
            let key = keys.first().map(|key| format!(", with the key in {}", key.source));
            Some((Choice::Model(name), format!("Drover's own agent{}", key.unwrap_or_default())))
        });
        let current = self.current().map(|it| (it, "as the config has it".to_owned()));
        let demo =
            (Choice::Demo, "built in; it needs no account, and no model is behind it".to_owned());
        let mut offers: Vec<(Choice, String)> = Vec::new();
        for offer in current.into_iter().chain(installed).chain(keyed).chain([demo]) {
            offers.extend(offers.iter().all(|(it, _)| *it != offer.0).then_some(offer));
        }
        offers
    }

    /// For each provider that has a key and no usual model to offer.
    fn hints(&self, offers: &[(Choice, String)]) -> Vec<String> {
        let agent = self.config().agents.default_id();
        let hint = |provider: String| {
            let prefix = format!("{provider}/");
            let is_new = !offers.iter().any(|(it, _)| it.to_string().starts_with(&prefix));
            let key = self.models.keys(&agent, &provider).ok()?.into_iter().next()?;
            is_new.then(|| format!("The key in {} is for any {prefix}<model>.", key.source))
        };
        self.models.providers().into_iter().filter_map(hint).collect()
    }

    /// Says of each coding agent whether it is logged in, and puts those that are not after the others.
    async fn note_logins(&self, offers: &mut Vec<(Choice, String)>) {
        let logins = join_all(offers.iter().map(|(choice, _)| self.login_of(choice))).await;
        let current = self.current();
        let mut noted: Vec<_> = offers.drain(..).zip(logins).collect();
        noted.sort_by_key(|((choice, _), login)| {
            (*choice == Choice::Demo, *login == Login::No && current.as_ref() != Some(choice))
        });
        offers.extend(noted.into_iter().map(|((choice, note), login)| match login {
            Login::Yes => (choice, format!("logged in; {note}")),
            Login::No => (choice, format!("not logged in; {note}")),
            Login::Unknown => (choice, note),
        }));
    }

    async fn login_of(&self, choice: &Choice) -> Login {
        let ask = async {
            let Choice::Harness(id) = choice else { return None };
            let probe = self.snapshot.harnesses.probe(id).ok();
            let probe = probe.filter(|it| it.presence() == Presence::Installed)?;
            let (cwd, lease) = drover_doctor::neutral_ground(&self.snapshot).ok()?;
            Some(probe.measure(&cwd, lease.owner()).await.0.login)
        };
        tokio::time::timeout(LOGIN_DEADLINE, ask).await.ok().flatten().unwrap_or_default()
    }

    async fn ask(&self, args: &Args, interview: Interview) -> Result<Chosen, Failure> {
        let mut offers = self.offers();
        if interview.is_attended() && offers.iter().any(|(it, _)| matches!(it, Choice::Harness(_)))
        {
            output::note("Asking your coding agents whether they are logged in…");
            self.note_logins(&mut offers).await;
        }
        let hints = self.hints(&offers);
        let rows = (1..).zip(&offers).map(|(number, (choice, note))| {
            vec![format!("  {number}"), choice.to_string(), note.clone()]
        });
        let heading = if offers.len() + hints.len() > 1 {
            "These can take your messages"
        } else {
            "No coding agent and no provider's key was found"
        };
        output::note(&format!("{heading}:\n{}", output::table(rows).trim_end()));
        for hint in &hints {
            output::note(hint);
        }
        loop {
            let answer = interview
                .ask("Which one? A number, another agent's id, or a provider/model.", "1")
                .await?;
            let choice = match answer.parse::<usize>() {
                Ok(number) => offers.get(number.wrapping_sub(1)).map(|(choice, _)| choice.clone()),
                Err(_) if answer.contains('/') => Some(Choice::Model(answer)),
                Err(_) => answer.parse().ok().map(Choice::harness),
            };
            let checked = match choice {
                Some(choice) => self.check(choice, args, interview).await,
                None => Err(FailureKind::Input.because("That is none of them.")),
            };
            match checked {
                Err(failure) if failure.kind != FailureKind::Interrupted => {
                    interview.object(failure)?;
                }
                chosen => return chosen,
            }
        }
    }

    /// Refuses what could not run, and asks for a key that is missing.
    async fn check(
        &self,
        choice: Choice,
        args: &Args,
        interview: Interview,
    ) -> Result<Chosen, Failure> {
        let agent = self.config().agents.default_id();
        let name = match &choice {
            Choice::Model(name) => name,
            Choice::Harness(id) => {
                self.snapshot.harnesses.get(id)?.check()?;
                return Ok(Chosen { choice, needs_copilot: false, profile: None });
            }
            Choice::Demo => return Ok(Chosen { choice, needs_copilot: false, profile: None }),
        };
        let wanted = Wanted::explicit(name, "the chosen model");
        let model = self.models.resolve(&agent, &wanted)?;
        let (runtime, _) = self.snapshot.runtimes.for_model(&agent, &wanted)?;
        let key = match (&args.key_file, self.models.keys_for(&agent, &model)) {
            (Some(file), _) => Some(secret_in(file, "--key-file")?),
            (None, Ok(_)) => None,
            (None, Err(missing)) => Some(
                interview
                    .secret(&format!("the key for {}", model.provider))
                    .await?
                    .ok_or(missing)?,
            ),
        };
        let is_current = self.current().as_ref() == Some(&choice);
        Ok(Chosen {
            choice: if is_current { choice } else { Choice::Model(model.name()) },
            needs_copilot: runtime.as_str() == "copilot",
            profile: key.map(|key| Profile {
                provider: model.provider,
                key: Some(key),
                key_ref: None,
            }),
        })
    }

    /// The least that makes the default agent run on it. Other agents keep what they name.
    fn changes(&self, choice: &Choice, plan: &Plan) -> Result<Vec<Change>, Failure> {
        let agents = &self.config().agents;
        let entry = self.entry();
        let id = agents.default_id();
        let own = entry
            .map_or_else(|| KeyPath::of(&["agents", "entries", id.as_str()]), |it| it.path.clone());
        let runtime = own.key("runtime");
        let has_runtime = entry.and_then(Agent::backend).is_some() || self.pinned().is_some();
        Ok(match choice {
            Choice::Demo => Vec::new(),
            Choice::Harness(harness) if has_runtime || agents.model_of(&id).is_some() => vec![
                Change::set(runtime.key("type"), "acp"),
                Change::set(runtime.key("acp").key("agent"), harness.as_str()),
                // It was the choice of another runtime, and this one would refuse it.
                Change::unset(own.key("model")),
            ],
            Choice::Harness(harness) => vec![
                Change::set(KeyPath::of(&["acp", "defaultAgent"]), harness.as_str())
                    .explained("The coding agent for messages that name none."),
            ],
            Choice::Model(name) => {
                let has_own = entry.and_then(Agent::model).is_some();
                let key =
                    if has_own { own } else { KeyPath::of(&["agents", "defaults"]) }.key("model");
                let key = if plan.written(&key)?.as_ref().is_some_and(Value::is_object) {
                    key.key("primary")
                } else {
                    key
                };
                let model = Change::set(key, name.as_str())
                    .explained("The model of Drover's own agent. `drover models` checks its key.");
                [model]
                    .into_iter()
                    .chain(has_runtime.then(|| Change::set(runtime.key("type"), "embedded")))
                    .collect()
            }
        })
    }
}
