//! Who may connect, and with which rights.

mod admission;
mod devices;
mod origin;
mod peer;
mod throttle;
mod tickets;
mod tokens;

use std::collections::HashSet;

use drover_config::{AuthMode, Config};
use drover_domain::{DeviceName, Failure};
use drover_protocol::{ErrorCode, ErrorShape, Scope};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

pub use self::admission::{Proof, authenticate};
pub use self::devices::{Devices, Login};
pub use self::origin::is_trusted_origin;
pub use self::peer::{Peer, names_this_machine, text as header_text};
pub use self::throttle::Throttle;
pub use self::tickets::{PREFIX as TICKET_PREFIX, Tickets};
pub use self::tokens::{TokenInfo, Tokens};

const OWNER: &str = drover_domain::Sender::OWNER;

/// What the server knows of a token, or of a device's login.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grant {
    pub name: String,
    pub scopes: Vec<Scope>,
    pub device: Option<DeviceName>,
    /// The hash of its secret. `None` when no secret was needed.
    digest: Option<String>,
    /// The hash of the token that its rights come from.
    token_digest: String,
    is_guessable: bool,
}

impl Grant {
    fn of_token(name: String, scopes: Vec<Scope>, digest: String) -> Self {
        let token_digest = digest.clone();
        Self { name, scopes, device: None, digest: Some(digest), token_digest, is_guessable: false }
    }

    pub fn has_token_of(&self, other: &Self) -> bool {
        self.token_digest == other.token_digest
    }

    pub fn allows(&self, scope: Scope) -> bool {
        self.scopes.iter().any(|held| held.includes(scope))
    }

    pub fn require(&self, scope: Scope) -> Result<(), ErrorShape> {
        if self.allows(scope) {
            return Ok(());
        }
        let message = format!("missing scope: {scope}. Use a token that has it.");
        Err((ErrorCode::Forbidden.because(message).with("code", "MISSING_SCOPE"))
            .with("missingScope", scope)
            .with("requiredScopes", [scope]))
    }

    pub fn is_opened_by(&self, secret: &str) -> bool {
        self.digest
            .as_ref()
            .is_none_or(|own| own.as_bytes().ct_eq(digest(secret).as_bytes()).into())
    }

    pub fn method(&self) -> &'static str {
        if self.digest.is_some() { "token" } else { "none" }
    }
}

/// Whether trying at full speed might find this secret.
pub fn is_guessable(secret: &str) -> bool {
    let characters = || secret.trim().chars();
    characters().count() < 20 || characters().collect::<HashSet<_>>().len() < 8
}

fn digest(secret: &str) -> String {
    format!("{:x}", Sha256::digest(secret.trim()))
}

#[derive(Default)]
pub struct Keyring(Vec<Grant>);

impl Keyring {
    /// Makes the owner's token if there is none.
    pub fn load(
        tokens: &Tokens,
        devices: &Devices,
        config: &Config,
        is_loopback: bool,
    ) -> Result<Self, Failure> {
        let auth = &config.gateway.auth;
        let secret = auth.secret().map_or_else(|| tokens.owner(), |it| Ok(it.to_owned()))?;
        let owner = Grant::of_token(OWNER.to_owned(), vec![Scope::Admin], digest(&secret));
        let mut grants = vec![Grant { is_guessable: is_guessable(&secret), ..owner.clone() }];
        for TokenInfo { name, scopes, sha256 } in tokens.list()? {
            grants.push(Grant::of_token(name, scopes, sha256));
        }
        let devices = devices.list().inspect_err(|it| tracing::error!("no device is let in: {it}"));
        for device in devices.unwrap_or_default() {
            if let Some(token) = grants.iter().find(|it| it.token_digest == device.token_sha256) {
                let (device, digest) = (Some(device.name), Some(device.sha256));
                grants.push(Grant { device, digest, is_guessable: false, ..token.clone() });
            }
        }
        if is_loopback && auth.mode == Some(AuthMode::None) && !config.gateway.is_behind_proxy() {
            grants.push(Grant { digest: None, ..owner });
        }
        Ok(Self(grants))
    }

    fn find(&self, secret: &str, guessable_too: bool, peer: Peer) -> Option<Grant> {
        let mut grants = self.0.iter().filter(|it| it.digest.is_some() || peer.is_local());
        let grant = grants.find(|grant| grant.is_opened_by(secret))?;
        // Where no secret is needed, a later grant opens to this one too.
        (guessable_too || !grant.is_guessable || grants.any(|it| it.digest.is_none()))
            .then(|| grant.clone())
    }

    pub fn of_device(&self, name: &DeviceName) -> Option<&Grant> {
        self.0.iter().find(|it| it.device.as_ref() == Some(name))
    }

    pub fn of_login(&self, login: &Login) -> Option<Grant> {
        let secret = login.secret();
        self.0.iter().find(|it| it.device.is_some() && it.is_opened_by(&secret)).cloned()
    }

    fn has_guessable(&self) -> bool {
        self.0.iter().any(|grant| grant.is_guessable)
    }

    /// Whether the keyring is empty, which means that the tokens could not be read.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_secret(&self, secret: &str) -> bool {
        self.0.iter().any(|it| it.digest.is_some() && it.is_opened_by(secret))
    }

    pub fn holds(&self, grant: &Grant) -> bool {
        self.0.contains(grant)
    }
}
