//! Who may connect, and with which rights.

mod admission;
mod origin;
mod throttle;
mod tickets;
mod tokens;

use std::collections::HashSet;

use drover_config::{AuthMode, Config};
use drover_domain::Failure;
use drover_protocol::{ErrorCode, ErrorShape, Scope};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

pub use self::admission::{Proof, authenticate};
pub use self::origin::is_trusted_origin;
pub use self::throttle::Throttle;
pub use self::tickets::Tickets;
pub use self::tokens::{TokenInfo, Tokens};

const OWNER: &str = drover_domain::Sender::OWNER;

/// What the server knows of a token.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grant {
    pub name: String,
    pub scopes: Vec<Scope>,
    /// The hash of the token. `None` when no secret was needed.
    digest: Option<String>,
    is_guessable: bool,
}

impl Grant {
    fn owner(secret: Option<&str>) -> Self {
        let name = OWNER.to_owned();
        let scopes = vec![Scope::Admin];
        Self {
            name,
            scopes,
            digest: secret.map(digest),
            is_guessable: secret.is_some_and(is_guessable),
        }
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
fn is_guessable(secret: &str) -> bool {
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
    pub fn load(tokens: &Tokens, config: &Config, is_loopback: bool) -> Result<Self, Failure> {
        let auth = &config.gateway.auth;
        let secret = auth.secret().map_or_else(|| tokens.owner(), |it| Ok(it.to_owned()))?;
        let owner = Grant::owner(Some(&secret));
        let others = tokens.list()?.into_iter().map(|TokenInfo { name, scopes, sha256 }| Grant {
            name,
            scopes,
            digest: Some(sha256),
            is_guessable: false,
        });
        let open = is_loopback && auth.mode == Some(AuthMode::None);
        let anyone = open.then(|| Grant::owner(None));
        Ok(Self([owner].into_iter().chain(others).chain(anyone).collect()))
    }

    fn find(&self, secret: &str, guessable_too: bool) -> Option<Grant> {
        let mut grants = self.0.iter();
        let grant = grants.find(|grant| grant.is_opened_by(secret))?;
        // Where no secret is needed, a later grant opens to this one too.
        (guessable_too || !grant.is_guessable || grants.any(|it| it.digest.is_none()))
            .then(|| grant.clone())
    }

    fn has_guessable(&self) -> bool {
        self.0.iter().any(|grant| grant.is_guessable)
    }

    /// Whether the keyring is empty, which means that the tokens could not be read.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn holds(&self, grant: &Grant) -> bool {
        self.0.contains(grant)
    }
}
