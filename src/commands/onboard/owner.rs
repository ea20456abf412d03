//! Making the person at the terminal the bot's owner. They pair as anyone does, through a real
//! gateway, so whatever else reaches the bot meanwhile is treated as usual and not lost.

use std::time::Duration;

use drover_app::App;
use drover_config::{Bind, Change, Config, DmPolicy, KeyPath};
use drover_domain::chat::Peer;
use drover_domain::{Failure, FailureKind, PersonId};
use drover_engine::{Role, ShutdownMode};
use drover_gateway::{Gateway, Running, Shutdown};
use drover_protocol::methods::ChannelsStatus;
use drover_protocol::{AccountState, Client, OWN_RUNS, ProbeParams};
use drover_service::ConfigWatch;
use drover_store::{Pairing, Store};
use serde_json::{Value, json};

use tokio::time::{Instant, sleep};

use super::Plan;
use super::channel::Bot;
use super::interview::Interview;
use crate::cli::Context;
use crate::endpoint::Overrides;
use crate::output;

const CONNECT_DEADLINE: Duration = Duration::from_mins(1);
const POLL: Duration = Duration::from_millis(50);

/// Lets in, as an owner, one whose id is known.
pub fn name(bot: &Bot, id: &PersonId, plan: &mut Plan) -> Result<(), Failure> {
    let channel = &bot.account.channel;
    let id = Peer::read(id.as_str(), channel).id;
    if id.starts_with(['@', '-']) || (bot.channel.traits().read_id)(id).is_none() {
        return Err(FailureKind::Usage.because(format!(
            "--owner takes a {channel} user id, and names do not count. The bot tells yours when you write to it."
        )));
    }
    let account = KeyPath::of(&["channels", channel.as_str()]);
    let usual = account.key("allowFrom");
    let older = account.key("dm").key("allowFrom");
    let list = if plan.written(&usual)?.is_none() && !items(plan, &older)?.is_empty() {
        older
    } else {
        usual
    };
    add(plan, list, id, "Who may write to the bot without pairing.")?;
    add_owner(plan, bot, id)
}

fn add_owner(plan: &mut Plan, bot: &Bot, id: &str) -> Result<(), Failure> {
    let list = KeyPath::of(&["commands", "ownerAllowFrom"]);
    let name = format!("{}:{id}", bot.account.channel);
    add(plan, list, &name, "Who may start agents, and allow what those ask.")
}

fn items(plan: &Plan, list: &KeyPath) -> Result<Vec<Value>, Failure> {
    Ok(plan.written(list)?.and_then(|it| it.as_array().cloned()).unwrap_or_default())
}

fn add(plan: &mut Plan, list: KeyPath, item: &str, comment: &'static str) -> Result<(), Failure> {
    let items = items(plan, &list)?;
    if items.is_empty() {
        plan.changes.push(Change::set(list, json!([item])).explained(comment));
    } else if !items.iter().any(|it| it.to_string().trim_matches('"') == item) {
        plan.changes.push(Change::set(list.item(items.len()), item));
    }
    Ok(())
}

/// Does nothing if the platform has an owner.
pub async fn pair(bot: &Bot, interview: Interview, plan: &mut Plan) -> Result<(), Failure> {
    let context = plan.context.clone();
    let config = plan.config_with(&[])?;
    let store = drover_app::open_store(&context.paths).await?;
    let channel = &bot.account.channel;
    if drover_access::has_owner(&config, &bot.account, &store.pairings().await?) {
        return Ok(());
    } else if config
        .accounts
        .get(&bot.account)
        .is_some_and(|it| it.dm_policy() != DmPolicy::Pairing)
    {
        output::warn(&format!(
            "The bot has no owner, and its dmPolicy gives no codes. Name one with --channel {channel} --owner <id>."
        ));
        return Ok(());
    }
    let ask = async {
        await_link(bot, &context, &config).await?;
        ask_code(bot, interview, &store).await
    };
    let pairing =
        if interview.is_attended() { Box::pin(with_gateway(&context, ask)).await? } else { None };
    let Some(pairing) = pairing else {
        output::note(&format!(
            "The bot has no owner yet. Write to {} while the gateway runs, and do as it answers.",
            bot.name
        ));
        return Ok(());
    };
    // A pairing makes only the very first owner, and this may be their second platform.
    if !store.approve_pairing(&pairing, config.commands.owner_allow_from.is_empty()).await? {
        add_owner(plan, bot, pairing.sender.as_str())?;
        plan.save()?;
    }
    output::note(&format!("{} ({channel}:{}) is the owner.", pairing.name, pairing.sender));
    Ok(())
}

/// Unless one is running, there is one on a free port for as long as `work` lasts.
async fn with_gateway<T>(
    context: &Context,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    if Running::find(&context.paths).is_some() {
        return work.await;
    }
    let system = context.system();
    let file = context.config.clone().with_runner(Some(system.secret_runner()));
    let (watch, config) = ConfigWatch::start(file)?;
    let config_path = watch.path().to_owned();
    let gateway = Gateway::bind(&system.paths, &config, Some(Bind::default()), Some(0)).await?;
    let helpers = system.helpers.clone();
    let app = App::start(system, config, Role::Gateway, Some(watch)).await?;
    let shutdown = Shutdown::default();
    let serve = gateway.serve(app.dispatcher.clone(), helpers, config_path, shutdown.clone());
    let work = async {
        let result = work.await;
        shutdown.order(ShutdownMode::EndTurns);
        Ok(result)
    };
    let outcome = tokio::try_join!(biased; serve, work);
    app.shutdown().await;
    outcome?.1
}

/// A good token does not show all: another program may poll the bot, or it may lack a right.
async fn await_link(bot: &Bot, context: &Context, config: &Config) -> Result<(), Failure> {
    let unreachable = || FailureKind::Gateway.because(crate::endpoint::absent(&context.paths));
    let endpoint =
        Overrides::default().find(&context.paths, Some(config))?.ok_or_else(unreachable)?;
    let mut client = Client::connect(&endpoint, &[OWN_RUNS]).await?;
    let deadline = Instant::now() + CONNECT_DEADLINE;
    // The request that has a gateway read the new config is still answered by the old one.
    client.call::<ChannelsStatus>(&ProbeParams::default()).await?;
    loop {
        sleep(POLL).await;
        let status = client.call::<ChannelsStatus>(&ProbeParams::default()).await?;
        let ours = status.accounts.into_iter().find(|it| it.account() == bot.account);
        match ours.as_ref().map(|it| it.state) {
            Some(AccountState::Connected) => return Ok(()),
            state if state == Some(AccountState::Stopped) || Instant::now() > deadline => {
                return Err(FailureKind::Config.because(format!(
                    "The config is saved, but the bot did not connect. {} Then run `drover onboard` again.",
                    ours.and_then(|it| it.last_error).unwrap_or_default()
                )));
            }
            _ => {}
        }
    }
}

/// The code proves that the one who wrote is the one at this terminal.
async fn ask_code(
    bot: &Bot,
    interview: Interview,
    store: &Store,
) -> Result<Option<Pairing>, Failure> {
    output::note(&format!(
        "\nSend {} any direct message. It answers with a pairing code.",
        bot.name
    ));
    loop {
        let answer = interview.ask("The code (Enter skips):", "").await?;
        // The bot's answer also has it at the end of a command, which may be pasted whole.
        let Some(code) = answer.split_whitespace().next_back() else { return Ok(None) };
        let is_it = |it: &Pairing| {
            it.address.account == bot.account
                && it.code.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(code))
        };
        match store.pairings().await?.into_iter().find(is_it) {
            None => output::note("The bot has given nobody that code."),
            found => return Ok(found),
        }
    }
}
