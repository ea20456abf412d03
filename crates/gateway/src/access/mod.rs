//! Who may connect, and with which rights.

mod origin;
mod throttle;
mod tickets;
mod tokens;

use drover_config::{AuthMode, Config};
use drover_domain::Failure;
use drover_protocol::{ErrorCode, ErrorShape, Scope};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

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
    /// `None` when no secret was needed.
    digest: Option<String>,
    /// A person chose it, so it might be guessed.
    is_chosen: bool,
}

impl Grant {
    fn owner(secret: Option<&str>, is_chosen: bool) -> Self {
        let (name, scopes) = (OWNER.to_owned(), vec![Scope::Admin]);
        Self { name, scopes, digest: secret.map(digest), is_chosen }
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
        let owner = Grant::owner(
            Some(&secret),
            auth.secret().is_some() || !tokens::looks_generated(&secret),
        );
        let others = tokens.list()?.into_iter().map(|TokenInfo { name, scopes, sha256 }| Grant {
            name,
            scopes,
            digest: Some(sha256),
            is_chosen: false,
        });
        let open = is_loopback && auth.mode == Some(AuthMode::None);
        let anyone = open.then(|| Grant::owner(None, false));
        Ok(Self([owner].into_iter().chain(others).chain(anyone).collect()))
    }

    /// A `throttled` client can still use a generated token, which nobody can guess. So failed
    /// attempts on a shared address do not lock the owner out.
    pub fn find(&self, secret: Option<&str>, throttled: bool) -> Option<Grant> {
        let opens = |grant: &&Grant| grant.is_opened_by(secret.unwrap_or_default());
        self.0.iter().filter(|grant| !(throttled && grant.is_chosen)).find(opens).cloned()
    }

    pub fn holds(&self, grant: &Grant) -> bool {
        self.0.contains(grant)
    }
}
