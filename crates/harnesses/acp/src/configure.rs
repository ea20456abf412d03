//! Applies a turn's options through whatever the agent advertises.

use agent_client_protocol_schema::v1 as acp;
use drover_domain::text::list;
use drover_domain::{Failure, FailureKind, Notice, Origin, PermissionProfile, TurnOptions, Wanted};
use serde_json::{Value, json};

use crate::catalogue::{Asking, Models};
use crate::controls::{Control, ON, Via};
use crate::link::AgentLink;

const PROFILE_IDS: [&str; 4] =
    ["approval_policy", "permission_profile", "permissions", "permission_mode"];
const TIMEOUT_IDS: [&str; 2] = ["timeout", "timeout_seconds"];
const USUAL_ASKING_MODES: [&str; 3] = ["default", "ask", "read-only"];

pub struct Configure<'a> {
    link: &'a mut AgentLink,
    asking_mode: Option<&'a str>,
    is_confined: bool,
    notices: Vec<Notice>,
}

impl<'a> Configure<'a> {
    /// The model goes first, since it decides which levels and modes there are.
    pub async fn run(
        link: &'a mut AgentLink,
        asking_mode: Option<&'a str>,
        is_confined: bool,
        options: &TurnOptions,
    ) -> Result<Vec<Notice>, Failure> {
        link.acp_state.profile = options.permissions;
        let mut this = Self { link, asking_mode, is_confined, notices: Vec::new() };
        let effort = match &options.model {
            Some(model) => this.model(model).await?,
            None => None,
        };
        // A level that was asked for by itself wins over one that came with the model's name.
        let asked = options.thinking.as_ref().filter(|level| level.origin != Origin::Preference);
        if let Some(level) = asked.or(effort.as_ref()).or(options.thinking.as_ref()) {
            this.thinking(level).await?;
        }
        for (id, value) in &options.others {
            this.other(id, value).await?;
        }
        this.forward(&PROFILE_IDS, options.permissions.as_str()).await?;
        if let Some(timeout) = options.timeout {
            this.forward(&TIMEOUT_IDS, &timeout.as_secs().to_string()).await?;
        }
        this.mode(options.mode.as_ref(), options.permissions).await?;
        Ok(this.notices)
    }

    /// Returns the thinking level that the model's name ended in.
    async fn model(&mut self, wanted: &Wanted) -> Result<Option<Wanted>, Failure> {
        let id = self.link.id.clone();
        let Some(control) = self.link.acp_state.controls.model().cloned() else {
            let reason =
                format!("{id} did not advertise model support. Set the model in {id} itself.");
            return unavailable(wanted, &reason).map(|()| None);
        };
        let (name, effort) = match (self.link.row.models, wanted.value.rsplit_once('/')) {
            (Models::WithEffort(levels), Some((name, level))) if levels.contains(&level) => {
                (name, Some(Wanted { value: level.to_owned(), origin: wanted.origin.clone() }))
            }
            _ => (wanted.value.as_str(), None),
        };
        let bare = name.split_once('/').map_or(name, |(_provider, model)| model);
        // Another provider's model of the same name is not the one that was asked for.
        let listed = control.resolve(name).or(control.resolve(bare).filter(|it| !it.contains('/')));
        let judged = (self.link.row.models == Models::JudgedByAgent).then_some(bare);
        let refusal = match listed.or(judged) {
            Some(value) => match self.set(&control, value).await? {
                Ok(()) => return Ok(effort),
                Err(refusal) => format!("{refusal}\n"),
            },
            None => String::new(),
        };
        unavailable(wanted, &format!("{refusal}{id} offers: {}.", list(control.values())))
            .map(|()| None)
    }

    async fn thinking(&mut self, wanted: &Wanted) -> Result<(), Failure> {
        let id = self.link.id.clone();
        let level = match self.link.row.thinking.iter().find(|(from, _)| *from == wanted.value) {
            Some((_, None)) => return Ok(()),
            Some((_, Some(level))) => level,
            None => wanted.value.as_str(),
        };
        let Some(control) = self.link.acp_state.controls.thinking().cloned() else {
            if wanted.origin != Origin::Preference && level != "off" {
                let text = format!(
                    "{id} has no thinking levels for this model, so {level:?} was not sent."
                );
                self.notices.push(Notice::warning(text));
            }
            return Ok(());
        };
        let synonym = || control.resolve("none").filter(|_| level == "off");
        self.choose(&control, control.resolve(level).or_else(synonym), wanted).await
    }

    async fn other(&mut self, option: &str, value: &str) -> Result<(), Failure> {
        let id = self.link.id.clone();
        let controls = &self.link.acp_state.controls;
        let wanted = Wanted::explicit(value, option);
        let Some(control) = controls.by_id(&[option]).cloned() else {
            return unavailable(
                &wanted,
                &format!("{id} has no such option. It has: {}.", list(controls.ids())),
            );
        };
        self.choose(&control, control.resolve(value), &wanted).await
    }

    async fn choose(
        &mut self,
        control: &Control,
        value: Option<&str>,
        wanted: &Wanted,
    ) -> Result<(), Failure> {
        match value {
            Some(value) => {
                self.set(control, value).await?.or_else(|refusal| unavailable(wanted, &refusal))
            }
            None => unavailable(
                wanted,
                &format!("{} offers: {}.", self.link.id, list(control.values())),
            ),
        }
    }

    /// The engine enforces these itself, so an agent that has no use for one is no error.
    async fn forward(&mut self, ids: &[&str], value: &str) -> Result<(), Failure> {
        let control = self.link.acp_state.controls.by_id(ids);
        if let Some(control) =
            control.filter(|it| it.offers(value) || it.choices.is_empty()).cloned()
        {
            drop(self.set(&control, value).await?);
        }
        Ok(())
    }

    async fn mode(
        &mut self,
        wanted: Option<&Wanted>,
        profile: PermissionProfile,
    ) -> Result<(), Failure> {
        let id = self.link.id.clone();
        let Some(control) = self.link.acp_state.controls.mode().cloned() else {
            let reason = format!("{id} has no modes.");
            match (self.asking_mode, self.link.row.asking) {
                _ if !profile.needs_asking() => {}
                (Some(mode), _) => {
                    unavailable(&Wanted::explicit(mode, format!("acp.agents.{id}.askingMode")), &reason)?;
                }
                (None, Asking::Mode(_)) => self.notices.push(Notice::warning(format!(
                    "This {id} offers no modes, so Drover cannot make sure that it asks before it acts."
                ))),
                _ => {}
            }
            return wanted.map_or(Ok(()), |it| unavailable(it, &reason));
        };
        let remembered = wanted.and_then(|wanted| control.resolve(&wanted.value));
        let mode = match wanted {
            Some(wanted) if wanted.origin != Origin::Preference => {
                let offers = format!("{id} offers: {}.", list(control.values()));
                let Some(mode) = remembered else { return unavailable(wanted, &offers) };
                let asks = [self.asking(&control), control.resolve("plan")].contains(&Some(mode));
                if !asks
                    && matches!(profile, PermissionProfile::Strict | PermissionProfile::DenyAll)
                {
                    let reason = format!(
                        "{id} may not ask in it, and the {profile} profile needs that. Change one of the two."
                    );
                    return unavailable(wanted, &reason);
                }
                Some(mode)
            }
            _ if !profile.needs_asking() => self.approved(&control, remembered),
            _ => self.mode_that_asks(&control, remembered)?,
        };
        let Some(mode) = mode else { return Ok(()) };
        self.set(&control, mode).await?.map_err(|refusal| {
            FailureKind::UnsupportedOption.because(format!(
                "{id} could not be put into its mode {mode:?}, so no prompt was sent: {refusal}\n\
                 Name a mode in which it asks in acp.agents.{id}.askingMode."
            ))
        })
    }

    fn asking<'c>(&self, control: &'c Control) -> Option<&'c str> {
        asking_mode(control, self.asking_mode, self.link.row.asking)
    }

    /// A mode that we chose for another profile or sandbox is not the user's wish, and gives way.
    fn approved<'c>(&self, control: &'c Control, remembered: Option<&'c str>) -> Option<&'c str> {
        let [open, confined] = [self.link.row.approved_mode, self.link.row.confined_mode]
            .map(|mode| control.resolve(mode?));
        let ours = [self.asking(control), open, confined];
        let users = remembered.filter(|mode| !ours.contains(&Some(mode)));
        users.or(confined.filter(|_| self.is_confined)).or(open)
    }

    fn mode_that_asks<'c>(
        &mut self,
        control: &'c Control,
        remembered: Option<&'c str>,
    ) -> Result<Option<&'c str>, Failure> {
        // Planning allows less than asking does, so a session that was planning stays so.
        let mode = remembered.unwrap_or(&control.current);
        if control.resolve("plan") == Some(mode) {
            return Ok(Some(mode));
        }
        if let Some(asking) = self.asking(control) {
            return Ok(Some(asking));
        }
        let id = &self.link.id;
        let problem = format!(
            "Drover does not know in which of its modes {id} asks before it acts ({}). \
             Name one in acp.agents.{id}.askingMode.",
            list(control.values())
        );
        match (self.asking_mode, self.link.row.asking) {
            (Some(_), _) | (_, Asking::Mode(_)) => {
                return Err(FailureKind::UnsupportedOption.because(problem));
            }
            (None, Asking::Guess) => self.notices.push(Notice::warning(problem)),
            (None, Asking::Variable { .. } | Asking::AsItIs) => {}
        }
        Ok(remembered)
    }

    /// The inner error says why the agent did not take the value.
    async fn set(&mut self, control: &Control, value: &str) -> Result<Result<(), String>, Failure> {
        if control.current == value {
            return Ok(Ok(()));
        }
        let link = &mut *self.link;
        let session = link.acp_state.session.clone();
        let answer: Result<Value, _> = match &control.via {
            Via::ConfigOption(id) => {
                let value = if control.is_boolean {
                    acp::SessionConfigOptionValue::boolean(value == ON)
                } else {
                    acp::SessionConfigValueId::new(value).into()
                };
                let request = acp::SetSessionConfigOptionRequest::new(session, id.clone(), value);
                link.try_call("session/set_config_option", request).await?
            }
            Via::SetMode => {
                let request = acp::SetSessionModeRequest::new(session, value.to_owned());
                link.try_call("session/set_mode", request).await?
            }
            Via::SetModel => {
                let request = json!({ "sessionId": session, "modelId": value });
                link.try_call("session/set_model", request).await?
            }
        };
        let controls = &mut link.acp_state.controls;
        Ok(answer.map_err(|refusal| refusal.message).and_then(|answer| {
            controls.set_current(&control.via, value);
            controls.absorb(&answer);
            match controls.get(&control.via) {
                Some(now) if now.current != value && control.offers(value) => {
                    Err(format!("{} kept {:?}.", link.id, now.current))
                }
                _ => Ok(()),
            }
        }))
    }
}

/// Whether an agent that is at work can be held to a stricter profile by our answers alone.
pub fn asks_enough(link: &AgentLink, configured: Option<&str>, profile: PermissionProfile) -> bool {
    let asking = link.row.asking;
    let is_in_asking_mode = link.acp_state.controls.mode().is_none_or(|control| {
        asking_mode(control, configured, asking) == Some(control.current.as_str())
    });
    // The agents that we know are started differently under `strict`: without their allow rules.
    let is_strict = |it| !drover_folder_settings::allow_rules_count(it);
    match asking {
        Asking::Guess => is_in_asking_mode,
        Asking::Mode(_) => {
            is_in_asking_mode && is_strict(profile) == is_strict(link.acp_state.profile)
        }
        Asking::Variable { .. } | Asking::AsItIs => is_strict(link.acp_state.profile),
    }
}

/// Of an agent that we do not know, a mode's name proves nothing.
pub fn tool_use(link: &AgentLink, configured: Option<&str>) -> drover_domain::ToolUse {
    let asking = link.row.asking;
    let is_in_asking_mode = |control: &Control| {
        asking_mode(control, configured, asking) == Some(control.current.as_str())
    };
    let asks = match asking {
        Asking::Mode(_) => link.acp_state.controls.mode().is_some_and(is_in_asking_mode),
        Asking::Variable { .. } => link.acp_state.profile.needs_asking(),
        Asking::AsItIs => false,
        Asking::Guess => return drover_domain::ToolUse::Unknown,
    };
    if asks { drover_domain::ToolUse::AsksFirst } else { drover_domain::ToolUse::Reported }
}

fn asking_mode<'c>(
    control: &'c Control,
    configured: Option<&str>,
    asking: Asking,
) -> Option<&'c str> {
    let usual = || control.values().find(|mode| USUAL_ASKING_MODES.contains(mode));
    match (configured, asking) {
        (Some(mode), _) => control.resolve(mode),
        (None, Asking::Mode(mode)) => control.resolve(mode).or_else(usual),
        (None, Asking::Guess) => usual(),
        (None, Asking::Variable { .. } | Asking::AsItIs) => None,
    }
}

/// An error for what was asked for, and nothing for a mere preference.
fn unavailable(wanted: &Wanted, reason: &str) -> Result<(), Failure> {
    match &wanted.origin {
        Origin::Explicit(source) => Err(FailureKind::UnsupportedOption
            .because(format!("Cannot apply {source} {:?}: {reason}", wanted.value))),
        Origin::Preference => Ok(()),
    }
}
