//! A model, with all that is needed to call it.

use std::time::Duration;

use drover_config::{CliBackend, Codex, Compat, ModelParams, Provider};
use drover_domain::text::{excerpt, list};
use drover_domain::{Failure, FailureKind, Origin, Wanted};
use url::{Host, Url};

use crate::Message;
use crate::catalogue::{Api, GITHUB_COPILOT, NO_THINKING};

const USUAL_SILENCE: Duration = Duration::from_mins(5);
/// A local model with no more than this is given few tools.
const SMALL_WINDOW: u32 = 32_768;
const MIN_ROOM: usize = 2 << 10;

#[derive(Clone)]
pub struct Model {
    pub provider: String,
    pub id: String,
    pub api: Api,
    pub base_url: Url,
    /// In tokens.
    pub window: u32,
    pub max_tokens: Option<u32>,
    pub takes_images: bool,
    pub levels: Vec<String>,
    pub compat: Compat,
    pub params: ModelParams,
    /// The id of the runtime that the config chooses for it, if it does.
    pub runtime: Option<String>,
    /// Whether that is a CLI backend, which has its own way to the model and its own login.
    pub is_on_a_cli: bool,
    pub settings: Provider,
}

impl Model {
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }

    /// How it is reached.
    pub fn api_name(&self) -> &'static str {
        if self.is_on_a_cli { "cli" } else { self.api.name() }
    }

    /// Leaves it only what the backend can do.
    pub(crate) fn put_on(&mut self, backend: &CliBackend) {
        self.is_on_a_cli = true;
        if !backend.bundle_mcp {
            self.compat.supports_tools = Some(false);
        }
        if !backend.is_claude() {
            self.takes_images = false;
            self.levels = NO_THINKING.iter().map(|level| (*level).to_owned()).collect();
        }
    }

    pub fn is_local(&self) -> bool {
        match self.base_url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback() || address.is_private(),
            Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unique_local(),
            Some(Host::Domain(name)) => {
                matches!(name.rsplit_once('.'), None | Some((_, "local" | "localhost" | "lan")))
            }
            None => false,
        }
    }

    pub fn is_small_and_local(&self) -> bool {
        self.is_local() && self.window <= SMALL_WINDOW
    }

    /// How many bytes of text one request can safely carry.
    pub fn room(&self) -> usize {
        Message::bytes_in(self.window as usize / 2).max(MIN_ROOM)
    }

    /// Whether the login of its runtime's CLI can stand in for a key.
    pub fn can_use_a_login(&self) -> bool {
        matches!(
            (self.provider.as_str(), self.runtime.as_deref()),
            (GITHUB_COPILOT, Some("copilot")) | (Codex::PROVIDER, Some(Codex::ID))
        )
    }

    /// Where its requests go.
    pub fn endpoint(&self) -> Url {
        let mut url = self.base_url.clone();
        let base = self.base_url.path().trim_end_matches('/');
        let or =
            |usual| if base.is_empty() && self.provider != GITHUB_COPILOT { usual } else { base };
        url.set_path(&match self.api {
            Api::Completions => format!("{}/chat/completions", or("/v1")),
            Api::Responses => format!("{}/responses", or("/v1")),
            Api::AzureResponses => format!("{}/responses", or("/openai/v1")),
            Api::Anthropic => format!("{}/v1/messages", base.trim_end_matches("/v1")),
            Api::Gemini => format!("{}/models/{}:streamGenerateContent", or("/v1beta"), self.id),
            Api::Ollama => format!("{}/api/chat", base.trim_end_matches("/v1")),
        });
        url
    }

    pub fn check_headers(&self) -> Result<(), Failure> {
        let mut headers = self.settings.headers.iter();
        match headers.find(|(_, value)| value.0.contains("${") || value.0.contains(char::is_control)) {
            Some((name, _)) => Err(FailureKind::Config.because(format!(
                "models.providers.{}.headers.{name} names an unset variable, or has more than one line. Correct it.",
                self.provider
            ))),
            None => Ok(()),
        }
    }

    /// How long it may say nothing.
    pub fn silence(&self) -> Duration {
        self.settings.timeout_seconds.map_or(USUAL_SILENCE, |it| Duration::from_secs(it.get()))
    }

    /// How long a program that runs the turn may say nothing. Many say nothing while they work, so
    /// only the user sets a limit, and the engine reports a long silence.
    pub fn program_silence(&self) -> Duration {
        self.settings.timeout_seconds.map_or(Duration::MAX, |_| self.silence())
    }

    /// The level to use. A mere preference that the model lacks is passed over, and `off` stands for
    /// the lowest level of a model that always thinks.
    pub fn thinking(&self, wanted: Option<&Wanted>) -> Result<Option<String>, Failure> {
        let offered = |level: &str| {
            let own = self.levels.iter().find(|it| it.eq_ignore_ascii_case(level));
            own.or(self.levels.first().filter(|_| level.eq_ignore_ascii_case("off"))).cloned()
        };
        match wanted {
            Some(Wanted { value, origin: Origin::Explicit(source) }) => {
                offered(value).map(Some).ok_or_else(|| {
                    let more = if self.levels == NO_THINKING {
                        " If it can think, set `reasoning: true` for it under models.providers."
                    } else {
                        ""
                    };
                    FailureKind::UnsupportedOption.because(format!(
                        "{} has no thinking level {:?} ({source}). It has: {}.{more}",
                        self.name(),
                        excerpt(value, 40),
                        list(&self.levels)
                    ))
                })
            }
            _ => Ok(wanted
                .map(|it| it.value.as_str())
                .into_iter()
                .chain(self.params.thinking.as_deref())
                .find_map(offered)),
        }
    }
}
