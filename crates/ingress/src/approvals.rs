//! A permission request as a message with buttons, which ends by saying who decided.

use std::sync::Arc;
use std::time::Duration;

use drover_commands::requests::short_id;
use drover_delivery::{CardContent, Document};
use drover_domain::chat::{Action, Button, Style};
use drover_domain::text::excerpt;
use drover_domain::{Approval, Decider, Decision, Extent, FileDiff, ToolKind, Verdict, escape};

use super::Ingress;
use super::cards::{Audience, Request};

/// A command's end matters as much as its start, so it gets several messages if it needs them.
const MAX_COMMAND_CHARS: usize = 6000;
const MAX_DIFF_CHARS: usize = 900;
const MAX_PLAN_CHARS: usize = 30_000;
const MAX_FILES: usize = 20;
const PATH_END_CHARS: usize = 150;
const DIFF_EFFORT: Duration = Duration::from_millis(100);

impl Ingress {
    pub(super) async fn ask_approval(
        self: Arc<Self>,
        Audience { at, remark, .. }: Audience,
        approval: Arc<Approval>,
    ) {
        let is_trust = approval.tool.kind == ToolKind::Trust;
        let is_plan = approval.tool.plan().is_some();
        // A chat without edits has room for three buttons at most, or for numbers.
        let has_room = self.outbox().handle(&at.account).is_ok_and(|it| it.can_edit());
        let (buttons, hint) = (buttons(&approval, has_room), hint(&approval, has_room));
        let how = |has_buttons| {
            if has_buttons {
                return (hint.clone(), None);
            }
            let (choices, numbering) = self.numbers.lock().offer(&at, &approval.id, &buttons);
            (format!("{choices}\n{hint}"), Some(numbering))
        };
        let document = describe(&approval, remark.as_deref());
        let content =
            CardContent { id: &approval.id, index: 0, document, buttons: buttons.clone() };
        let Some(card) =
            self.send_card(&at, &Request::Approval(Arc::clone(&approval)), &content, how).await
        else {
            return;
        };
        let decisions = self.engine().decisions();
        let verdict = tokio::select! {
        biased;
            verdict = decisions.approvals.answer(&approval.id) => {
                verdict.unwrap_or(Verdict::deny(Decider::Cancellation))
            }
            () = decisions.closed() => return,
        };
        let was_answered = matches!(verdict.by, Decider::Person { .. });
        self.numbers.lock().withdraw(&at, &approval.id, was_answered);
        let (mark, scope) = match verdict.decision {
            Decision::Deny => ("✗", ""),
            Decision::AllowOnce if verdict.extent.is_some() => ("✓", ", with the rest of its turn"),
            Decision::AllowOnce => ("✓", ""),
            Decision::AllowAlways if is_plan => ("✓", ", with its edits"),
            Decision::AllowAlways
                if verdict.extent.is_some() || approval.tool.kind == ToolKind::Host =>
            {
                ("✓", ", for this project")
            }
            Decision::AllowAlways if is_trust => ("✓", ", until /acp trust --revoke"),
            Decision::AllowAlways => ("✓", ", for this session"),
        };
        let is_lifted = approval.tool.kind == ToolKind::Budget && verdict.by == Decider::Grant;
        if is_lifted {
            return card.settle("✓ The work goes on, as its budget has room again.").await;
        }
        card.settle(&format!("{mark} This was {verdict}{scope}.")).await;
    }
}

fn buttons(approval: &Approval, has_room: bool) -> Vec<Button> {
    let [once, always, deny] = match &approval.tool {
        tool if tool.kind == ToolKind::Trust => {
            ["Trust this folder", "Trust this folder", "Do not trust"]
        }
        tool if tool.kind == ToolKind::Budget => ["Go on", "Go on", "End it here"],
        tool if tool.kind == ToolKind::Host => ["Allow once", "For this project", "Deny"],
        tool if tool.plan().is_some() => ["Go, ask for edits", "Go, allow edits", "Keep planning"],
        _ => ["Allow once", "Always this session", "Deny"],
    };
    let id = || approval.id.clone();
    let mut buttons = Vec::new();
    for (decision, label) in Decision::ALL.into_iter().zip([once, always, deny]) {
        if decision == Decision::Deny && approval.extendable && has_room {
            buttons
                .push(Button::new("Always this project", &Action::Extend(id(), Extent::Project)));
            buttons.push(Button::new("Rest of this turn", &Action::Extend(id(), Extent::Turn)));
        }
        if approval.choices.contains(&decision) {
            buttons.push(Button::new(label, &Action::Decide(id(), decision)));
        }
    }
    buttons
}

fn hint(approval: &Approval, has_room: bool) -> String {
    let id = short_id(&approval.id);
    if approval.tool.kind == ToolKind::Trust {
        return format!("Or send /approve {id} always, or /deny {id}.");
    } else if approval.tool.kind == ToolKind::Budget {
        return format!("Or send /approve {id} or /deny {id}.");
    } else if approval.tool.plan().is_some() {
        return format!("To have it changed, send /deny {id} and what to change.");
    }
    if let Some(host) = approval.tool.host() {
        let always =
            if approval.choices.contains(&Decision::AllowAlways) { " [always]" } else { "" };
        return format!(
            "The sandbox keeps the agent from {host}. Or send /approve {id}{always} or /deny {id}."
        );
    }
    let covers = approval
        .choices
        .contains(&Decision::AllowAlways)
        .then(|| format!("“Always” covers {}. ", excerpt(&approval.always, 60)));
    let extents = if approval.extendable && !has_room { " [project or turn]" } else { "" };
    let offer = if approval.offers_sandbox {
        format!("\n{}", Approval::SANDBOX_OFFER)
    } else {
        String::new()
    };
    format!(
        "{}Or send /approve {id}{extents} or /deny {id} [why].{offer}",
        covers.unwrap_or_default().replace("…. ", "… ")
    )
}

fn describe_plan(plan: &str, remark: Option<&str>) -> Document {
    let shown = excerpt(plan, MAX_PLAN_CHARS);
    let mut card = Document::markdown(&escape::prose(&shown)).with_heading("The agent's plan:");
    if shown != plan {
        card.paragraph().text("The rest is too long for a chat. The page shows all of it.");
    }
    if let Some(remark) = remark {
        card.paragraph().text(remark);
    }
    card
}

fn describe(approval: &Approval, remark: Option<&str>) -> Document {
    let tool = &approval.tool;
    if let Some(plan) = tool.plan() {
        return describe_plan(plan, remark);
    }
    let folder = approval.folder.as_ref().map(|it| format!("{}/", it.trim_end_matches('/')));
    let mut card = Document::default();
    card.styled(
        Style::Bold,
        if tool.kind.precedes_turn() { &tool.title } else { "Permission needed" },
    );
    if let Some(project) = approval.folder.as_ref().and_then(|it| it.rsplit('/').next()) {
        card.text(&format!(" in {}", escape::line(project)));
    }
    if let Some(person) = &approval.requested_by {
        card.line().text(&format!("For a message from {person}"));
    }
    if let Some(remark) = remark {
        card.line().text(remark);
    }
    if tool.kind == ToolKind::Trust {
        block(&mut card, "", &approval.description, usize::MAX);
    } else if tool.kind == ToolKind::Budget {
        card.line().text(&approval.description);
    } else if tool.command.as_deref().map(escape::line).is_none_or(|it| it != tool.title) {
        let title = folder
            .as_ref()
            .map_or_else(|| tool.title.clone(), |it| tool.title.replace(&format!(" {it}"), " "));
        card.line().text(&excerpt(&title, 200));
    }
    if approval.run_id.is_none() {
        card.line().text(&escape::code(&approval.description));
    }
    let files = tool.files();
    for path in files.iter().take(MAX_FILES) {
        let inside =
            folder.as_ref().and_then(|it| path.strip_prefix(it)).filter(|it| !it.starts_with('/'));
        card.line().styled(Style::Code, &escape::line(&abridge_path(inside.unwrap_or(path))));
        if approval.outside.iter().any(|other| other == path) {
            card.text(" (outside the workspace)");
        }
    }
    if files.len() > MAX_FILES {
        card.line().text(&format!(
            "And {} more files, of which {} in all are outside the workspace.",
            files.len() - MAX_FILES,
            approval.outside.len()
        ));
    }
    if let Some(command) = &tool.command {
        let others = tool
            .effective_arguments()
            .filter(|(_, value)| {
                value.as_str().is_none_or(|it| Some(it) != approval.folder.as_deref())
            })
            .map(|(name, value)| format!("\n# {}: {value}", escape::line(name)));
        block(
            &mut card,
            "sh",
            &[command.clone()].into_iter().chain(others).collect::<String>(),
            MAX_COMMAND_CHARS,
        );
    } else if tool.diffs.is_empty() && !tool.input.is_null() && tool.kind != ToolKind::Host {
        block(&mut card, "json", &format!("{:#}", tool.input), MAX_DIFF_CHARS);
    }
    block(
        &mut card,
        "diff",
        &tool.diffs.iter().take(MAX_FILES).map(diff).collect::<String>(),
        MAX_DIFF_CHARS,
    );
    card
}

/// A path's end says what kind of file it is, so a long one loses its middle.
fn abridge_path(path: &str) -> String {
    let chars: Vec<_> = path.chars().collect();
    match chars.len().checked_sub(PATH_END_CHARS).filter(|start| *start > PATH_END_CHARS) {
        Some(start) => chars
            .iter()
            .take(PATH_END_CHARS)
            .chain(&['…'])
            .chain(chars.iter().skip(start))
            .collect(),
        None => path.to_owned(),
    }
}

fn block(card: &mut Document, language: &str, text: &str, limit: usize) {
    card.styled(Style::Block(language.to_owned()), &escape::code(&excerpt(text, limit)));
    if let Some(more) = text.chars().count().checked_sub(limit).filter(|more| *more > 0) {
        card.text(&format!(
            "{more} more characters are not shown. `drover approvals watch` shows them."
        ));
    }
}

fn diff(file: &FileDiff) -> String {
    let changes = similar::TextDiff::configure()
        .timeout(DIFF_EFFORT)
        .diff_lines(file.old.as_deref().unwrap_or_default(), file.new.as_str());
    changes.unified_diff().context_radius(1).missing_newline_hint(false).to_string()
}
