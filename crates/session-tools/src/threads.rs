//! The tool with which the owner's agent does what a runtime's own commands do. It bears that name.

use std::path::Path;
use std::sync::Arc;

use drover_commands::{BindOrder, Binder};
use drover_config::expand_home;
use drover_delegation::{ToolCaller, ToolMaker};
use drover_domain::chat::Anchor;
use drover_domain::{Threads, ToolCall};
use drover_engine::Route;
use drover_tools::{Group, Plan, Tool, ToolError, TurnTools};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Params {
    action: Action,
    /// For resume
    thread_id: Option<String>,
    /// For threads: words in the title
    search: Option<String>,
    cwd: Option<String>,
    model: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Bind,
    Threads,
    Resume,
}

pub fn tool(maker: &ToolMaker, threads: Arc<dyn Threads>) -> Tool {
    let id = threads.id();
    let title = threads.title();
    let maker = maker.clone();
    let description = format!(
        "Bind this chat to a new {title} thread (bind), list the threads (threads), or bind it to one (resume). \
         Later messages here then go to {title}. This is the way to {title}; use sessions_spawn only if the user asks for ACP or for work in the background."
    );
    let plan = move |params, turn_tools: Arc<TurnTools>| {
        let caller = maker.caller(turn_tools);
        let threads = Arc::clone(&threads);
        std::future::ready(caller.and_then(|caller| plan(params, caller, threads)))
    };
    Tool::new(id, &description, Group::Sessions, plan).alone().for_owners()
}

fn plan(params: Params, caller: ToolCaller, threads: Arc<dyn Threads>) -> Result<Plan, ToolError> {
    let toolbox = &caller.turn_tools.toolbox;
    let action = params.action;
    let given = |text: Option<String>| text.filter(|it| !it.trim().is_empty());
    let order = BindOrder {
        thread: given(params.thread_id),
        cwd: given(params.cwd).map(|it| toolbox.workspace.root().join(expand_home(Path::new(&it)))),
        model: given(params.model),
        ceiling: Some(toolbox.permissions),
    };
    if action == Action::Resume && order.thread.is_none() {
        return Err("resume needs a threadId; the action threads lists them.".into());
    } else if action != Action::Threads && caller.request.delegation.is_some() {
        return Err("Only a turn that the user began can bind their conversation.".into());
    }
    let title = match (action, &order.thread) {
        (Action::Threads, _) => format!("List the {} threads", threads.title()),
        (_, Some(id)) => format!("Bind this chat to the {} thread {id}", threads.title()),
        (_, None) => format!("Bind this chat to {}", threads.title()),
    };
    let paths = order.cwd.iter().map(|it| it.display().to_string()).collect();
    // The session that it binds reads its own folder unasked.
    let leaves_the_workspace = action != Action::Threads
        && order
            .cwd
            .as_ref()
            .is_some_and(|it| !it.canonicalize().is_ok_and(|it| toolbox.workspace.holds(&it)));
    let run = async move {
        let engine = caller.engine();
        let request = &caller.request;
        let from = Route { key: caller.key().clone(), agent: caller.agent().clone() };
        let anchor = match request.origin() {
            Some((address, _)) => Anchor::Chat(address.clone()),
            None => Anchor::Key(request.conversation.clone().unwrap_or(from.key.clone())),
        };
        let binder = Binder { engine, threads: &*threads, request, from };
        Ok(match action {
            Action::Threads => binder.list(&params.search.unwrap_or_default()).await?,
            Action::Bind | Action::Resume => binder.bind(anchor, order).await?,
        })
    };
    Ok(Plan::new(ToolCall { title, paths, ..ToolCall::default() }, run)
        .asking(leaves_the_workspace))
}
