//! `/check`, `/fix`, `/ship` and `/merge`. All but the last take their place in the session's queue.

use std::sync::Arc;

use drover_domain::Failure;
use drover_domain::text::excerpt;
use drover_engine::Route;
use drover_shipping::{MergePlace, MergeWish, ShipOrder, Step};

use super::worktrees::{named, with_session};
use super::{Intent, Text, forward};
use crate::context::Context;
use crate::table::Command;
use crate::words;

/// A worktree's name, then flags, and last a message, which is taken as it is.
struct Arguments<'a> {
    target: &'a str,
    flags: Vec<(String, &'a str)>,
    message: Option<String>,
}

impl<'a> Arguments<'a> {
    fn parse(command: &Command, text: &'a str) -> Result<Self, Failure> {
        let (text, message) = words::until_message(text);
        if message.is_some_and(str::is_empty) {
            return Err(command.misused("The message is missing."));
        }
        let (mut target, mut rest) = words::until_flag(text);
        let mut flags = Vec::new();
        while let Some((name, after)) = words::flag(rest) {
            let mut value;
            (value, rest) = words::until_flag(after);
            let name = name.trim_end_matches('.').to_lowercase();
            if target.is_empty() && !["branch", "at"].contains(&name.as_str()) {
                target = std::mem::take(&mut value);
            }
            flags.push((name, value));
        }
        Ok(Self { target, flags, message: message.map(str::to_owned) })
    }
}

fn unreadable(command: &Command, name: &str, value: &str) -> Failure {
    command.misused(&format!("Cannot read --{}.", excerpt(format!("{name} {value}").trim(), 80)))
}

async fn queue(context: &Context, target: &str, step: &Step) -> Result<Intent, Failure> {
    let route = Route::of(&with_session(context, target).await?.1);
    let request = step.on(forward(context, &route, Arc::clone(&context.request.message)));
    Ok(Intent::Prompt(Box::new(request), route))
}

pub async fn check(context: &Context, text: &str) -> Result<Intent, Failure> {
    queue(context, text, &Step::Check).await
}

pub async fn fix(context: &Context, text: &str) -> Result<Intent, Failure> {
    let (worktree, session) = with_session(context, text).await?;
    let route = Route::of(&session);
    let request = forward(context, &route, Arc::default());
    let request = context.services.shipping.fix(&worktree, &session, &request).await?;
    Ok(Intent::Prompt(Box::new(request), route))
}

pub async fn ship(context: &Context, command: &Command, text: &str) -> Result<Intent, Failure> {
    let Arguments { target, flags, message } = Arguments::parse(command, text)?;
    let mut order = ShipOrder { message, ..ShipOrder::default() };
    for (name, value) in flags {
        match (name.as_str(), value.is_empty()) {
            ("branch", false) => order.branch = Some(value.to_owned()),
            ("draft", true) => order.is_draft = true,
            ("no-pr", true) => order.skips_pull = true,
            ("with-commits", true) => order.takes_own_commits = true,
            ("preview", true) => order.is_preview = true,
            _ => return Err(unreadable(command, &name, value)),
        }
    }
    queue(context, target, &Step::Ship(order)).await
}

pub async fn merge(context: &Context, command: &Command, text: &str) -> Text {
    let Arguments { target, flags, message } = Arguments::parse(command, text)?;
    let place = (command.full_name() != "/merge").then_some(MergePlace::Checkout);
    let mut wish = MergeWish { place, ..MergeWish::default() };
    wish.order.message = message;
    for (name, value) in flags {
        match (name.as_str(), value.is_empty()) {
            ("at", false) => {
                (wish.place, wish.commit) = (Some(MergePlace::Forge), Some(value.to_owned()));
            }
            ("pr", true) => wish.place = Some(MergePlace::Forge),
            ("squash", true) => wish.order.squashes = true,
            ("local", true) => wish.place = Some(MergePlace::Checkout),
            ("force", true) => wish.is_forced = true,
            _ => return Err(unreadable(command, &name, value)),
        }
    }
    context.services.shipping.merge(&named(context, target).await?, &wish).await
}
