use clap::Subcommand;
use drover_domain::text::list;
use drover_domain::{Failure, FailureKind, TokenName};
use drover_gateway::Tokens;
use drover_protocol::Scope;

use crate::cli::Context;
use crate::output;

/// Show, rotate, make and revoke tokens. A running gateway follows at once
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Print the owner's token, which has every scope (the default)
    Show,
    /// Replace the owner's token and print the new one
    Rotate,
    /// Make a further token and print it, this once
    Create {
        /// Decisions and bindings are recorded under this name
        name: TokenName,
        /// Any of read, write, approvals, questions, admin
        #[arg(long, alias = "scope", required = true, value_delimiter = ',')]
        scopes: Vec<Scope>,
    },
    /// List the further tokens
    List,
    /// End a further token, and its connections
    Revoke { name: TokenName },
}

pub fn run(args: Args, context: &Context) -> Result<(), Failure> {
    let tokens = Tokens::of(&context.paths);
    let configured = || {
        Ok::<_, Failure>(
            context
                .with_token(context.config.load()?.config)?
                .gateway
                .auth
                .secret()
                .map(str::to_owned),
        )
    };
    let lines = match args.action.unwrap_or(Action::Show) {
        Action::Show => vec![configured()?.map_or_else(|| tokens.owner(), Ok)?],
        Action::Rotate if configured()?.is_some() => {
            return Err(FailureKind::Config.because(
                "The owner's token is set under gateway.auth in the config. Change it there, or \
                 remove it to have one made.",
            ));
        }
        Action::Rotate => vec![tokens.rotate()?],
        Action::Create { name, scopes } => vec![tokens.create(name.as_str(), scopes)?],
        Action::List => {
            tokens.list()?.iter().map(|it| format!("{}\t{}", it.name, list(&it.scopes))).collect()
        }
        Action::Revoke { name } => return tokens.revoke(name.as_str()),
    };
    lines.iter().try_for_each(|line| output::text(&format!("{line}\n")))
}
