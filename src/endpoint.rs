//! Which gateway a command talks to, and with which token.

use std::io::Read;
use std::path::{Path, PathBuf};

use drover_config::{Config, StatePaths, expand_home};
use drover_domain::{Failure, FailureKind};
use drover_gateway::{Running, Tokens, names_this_machine};
use drover_protocol::{Client, Endpoint};
use url::Url;

use crate::cli::Context;

const MAX_TOKEN_BYTES: u64 = 4096;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Connection")]
#[expect(clippy::doc_markdown, reason = "this is help text")]
pub struct Overrides {
    /// The gateway [default: this state folder's] [env: DROVER_GATEWAY_URL]
    #[arg(long, global = true)]
    url: Option<String>,
    /// Its token. Other users can see arguments, so prefer DROVER_GATEWAY_TOKEN
    #[arg(long, global = true, alias = "password")]
    token: Option<String>,
    /// A file that holds its token
    #[arg(
        long,
        global = true,
        alias = "password-file",
        value_name = "FILE",
        conflicts_with = "token"
    )]
    token_file: Option<PathBuf>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

impl Overrides {
    pub fn names_a_gateway(&self) -> bool {
        self.url.is_some() || variable("DROVER_GATEWAY_URL").is_some()
    }

    /// `None` when no gateway is named and this state folder has none. The default port is never
    /// tried on the off chance: whatever listens there would get the token.
    pub fn find(
        &self,
        paths: &StatePaths,
        config: Option<&Config>,
    ) -> Result<Option<Endpoint>, Failure> {
        let (url, is_ours) = match self.url.clone().or_else(|| variable("DROVER_GATEWAY_URL")) {
            Some(text) => websocket_url(&text, paths, config)?,
            None => {
                match Running::find(paths).map(|it| it.url).or_else(|| configured_url(config?)) {
                    Some(url) => (url, true),
                    None => return Ok(None),
                }
            }
        };
        let filed = self.token_file.as_deref().map(read_token).transpose()?;
        let mut token = self.token.clone().or(filed).or_else(|| variable("DROVER_GATEWAY_TOKEN"));
        if token.is_none() && is_ours {
            token = match config.and_then(|config| config.gateway.auth.secret()) {
                Some(secret) => Some(secret.to_owned()),
                None => Tokens::of(paths).existing_owner()?,
            };
        }
        Ok(Some(Endpoint { url, token }))
    }

    /// For commands that are of no use without a gateway.
    pub async fn connect(
        &self,
        context: &Context,
        caps: &[&str],
    ) -> Result<(Client, String), Failure> {
        let endpoint = self.require(&context.paths, readable_config(context)?.as_ref())?;
        Ok((Client::connect(&endpoint, caps).await?, endpoint.url))
    }

    /// To this state folder's gateway, whichever one the environment names.
    pub async fn connect_here(context: &Context, caps: &[&str]) -> Result<Client, Failure> {
        let running = Running::find(&context.paths)
            .ok_or_else(|| FailureKind::Gateway.because(absent(&context.paths)))?;
        Ok(Self { url: Some(running.url), ..Self::default() }.connect(context, caps).await?.0)
    }

    /// For a bridge, which outlasts restarts of the gateway. One that is down now is only warned of.
    pub async fn keep(mut self, context: Context) -> Result<drover_bridges::Gateway, Failure> {
        // A pipe, as from `<(pass show gateway)`, can be read only once.
        if let Some(pipe) = self.token_file.take_if(|path| !expand_home(path).is_file()) {
            self.token = Some(read_token(&pipe)?);
        }
        let config = readable_config(&context)?;
        let paths = context.paths;
        let gateway = drover_bridges::Gateway::new(move || self.require(&paths, config.as_ref()));
        match gateway.check().await {
            Err(failure) if failure.kind == FailureKind::Gateway => {
                crate::output::warn(&failure.message);
            }
            checked => checked?,
        }
        Ok(gateway)
    }

    fn require(&self, paths: &StatePaths, config: Option<&Config>) -> Result<Endpoint, Failure> {
        self.find(paths, config)?.ok_or_else(|| {
            FailureKind::Gateway.because(format!("{} `drover gateway` starts one.", absent(paths)))
        })
    }
}

fn readable_config(context: &Context) -> Result<Option<Config>, Failure> {
    context.config.load().ok().map(|loaded| context.with_token(loaded.config)).transpose()
}

fn read_token(path: &Path) -> Result<String, Failure> {
    let mut text = String::new();
    let read = std::fs::File::open(expand_home(path))
        .and_then(|file| file.take(MAX_TOKEN_BYTES).read_to_string(&mut text));
    let token = text.trim_start_matches('\u{feff}').trim();
    let problem = match read {
        Err(error) => error.to_string(),
        Ok(_) if token.is_empty() => "it is empty".to_owned(),
        Ok(_) if token.contains(char::is_control) => {
            "it holds more than one line of text".to_owned()
        }
        Ok(_) => return Ok(token.to_owned()),
    };
    Err(FailureKind::Input.because(format!(
        "Cannot take the token from {}: {problem}. Save what `drover gateway token` prints there.",
        path.display()
    )))
}

pub fn absent(paths: &StatePaths) -> String {
    format!("Gateway not reachable: none is running for {}.", paths.state().display())
}

fn configured_url(config: &Config) -> Option<String> {
    config.gateway.port.filter(|port| *port != 0).map(|port| format!("ws://127.0.0.1:{port}"))
}

/// Also returns whether it is on this machine.
fn websocket_url(
    text: &str,
    paths: &StatePaths,
    config: Option<&Config>,
) -> Result<(String, bool), Failure> {
    let parsed = Url::parse(text.trim()).ok();
    let mut url = (parsed.filter(|url| ["ws", "wss", "http", "https"].contains(&url.scheme())))
        .ok_or_else(|| {
            FailureKind::Input.because(
                "The gateway's URL (DROVER_GATEWAY_URL or --url) must look like \
                 wss://box.example.com or ws://127.0.0.1:18770.",
            )
        })?;
    let is_encrypted = ["wss", "https"].contains(&url.scheme());
    let _ = url.set_scheme(if is_encrypted { "wss" } else { "ws" });
    let is_local = names_this_machine(&url)
        || Running::find(paths).is_some_and(|it| Url::parse(&it.url).is_ok_and(|it| it == url));
    if !is_encrypted && !is_local && !config.is_some_and(|it| it.gateway.allow_plaintext) {
        return Err(FailureKind::Input.because(format!(
            "The token would go to {} unencrypted. Use a wss:// address or an SSH tunnel. On a network \
             that is private already, run `drover config set gateway.allowPlaintext true` on both machines.",
            url.host_str().unwrap_or_default()
        )));
    }
    Ok((url.into(), is_local))
}
