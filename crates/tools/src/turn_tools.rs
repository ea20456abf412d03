use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use drover_config::Compat;
use drover_domain::{Notice, ToolSchema, TurnContext, TurnEvent};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::surface::{Scripts, Surface};
use crate::{Tool, Toolbox, policy};

const OUTPUT_BYTES: usize = 32 << 10;
const LEAN_OUTPUT_BYTES: usize = 8 << 10;

/// The model that will call the tools, and what its runtime can take.
#[derive(Debug, Clone)]
pub struct ModelFacts {
    pub provider: String,
    pub id: String,
    pub api: &'static str,
    pub window: u32,
    pub takes_images: bool,
    pub is_small_and_local: bool,
    pub compat: Compat,
    pub limits: RuntimeLimits,
}

/// What a runtime's own settings take away.
#[derive(Debug, Clone, Default)]
pub struct RuntimeLimits {
    pub only_plugins: bool,
    /// When not empty, only these.
    pub allow: Vec<String>,
    pub deny: Vec<String>,
}

impl ModelFacts {
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }
}

/// The tools of one turn, and all that a call needs to know.
pub struct TurnTools {
    pub toolbox: Arc<Toolbox>,
    pub turn: TurnContext,
    /// `None` for an agent that has its own.
    pub model: Option<ModelFacts>,
    /// All that policy allows, whether or not the model is shown it.
    pub(crate) catalogue: Vec<Arc<Tool>>,
    pub(crate) surface: Surface,
    pub(crate) output_limit: usize,
    /// Hashes of the latest calls, and of their results.
    pub(crate) recent: Mutex<VecDeque<(u64, u64)>>,
    pub(crate) scripts: Scripts,
    pub(crate) ended: CancellationToken,
    /// Set by a tool that ends the turn, with what to tell the user.
    pub yield_message: OnceLock<String>,
}

impl Toolbox {
    /// What is missing from it is told to the turn.
    pub async fn turn_tools(
        self: &Arc<Self>,
        turn: TurnContext,
        model: Option<ModelFacts>,
    ) -> Arc<TurnTools> {
        let (catalogue, warnings) = self.catalogue(model.as_ref(), turn.sender.is_owner).await;
        for warning in warnings {
            self.tool_events.event(TurnEvent::Notice(Notice::warning(warning))).await;
        }
        let agents = &self.config().agents;
        let is_lean = agents
            .get(&self.agent)
            .and_then(|it| it.experimental.local_model_lean)
            .or(agents.defaults.experimental.local_model_lean);
        let is_lean = is_lean.unwrap_or(model.as_ref().is_some_and(|it| it.is_small_and_local));
        Arc::new(TurnTools {
            surface: model
                .as_ref()
                .map(|model| Surface::of(self, &catalogue, model, is_lean))
                .unwrap_or_default(),
            toolbox: Arc::clone(self),
            turn,
            model,
            catalogue,
            output_limit: if is_lean { LEAN_OUTPUT_BYTES } else { OUTPUT_BYTES },
            recent: Mutex::default(),
            scripts: Scripts::default(),
            ended: CancellationToken::new(),
            yield_message: OnceLock::new(),
        })
    }

    /// The tools that policy allows, and why others that it would allow are missing.
    pub async fn catalogue(
        &self,
        model: Option<&ModelFacts>,
        is_owner: bool,
    ) -> (Vec<Arc<Tool>>, Vec<String>) {
        let mut offer = self.offer(model).await;
        let name = model.map(ModelFacts::name);
        offer.warnings.extend(policy::slips(self.config(), &self.agent, &offer.tools));
        offer.tools.retain(|tool| {
            (is_owner || !tool.is_owners)
                && model.is_none_or(|it| it.limits.admit(tool))
                && policy::allows(self.config(), self.policy_scope(name.as_deref()), tool)
        });
        (offer.tools, offer.warnings)
    }
}

impl TurnTools {
    /// What the model is shown.
    pub fn schemas(&self) -> &[ToolSchema] {
        &self.surface.shown
    }

    /// What its system prompt should say of the rest.
    pub fn guide(&self) -> &str {
        &self.surface.guide
    }

    /// The tool that the model means by this name.
    pub fn meant_by(&self, name: &str) -> Option<&Arc<Tool>> {
        self.surface.control(name).or_else(|| self.find(name))
    }

    pub fn runs_alone(&self, name: &str) -> bool {
        self.meant_by(name).is_some_and(|tool| tool.runs_alone)
    }

    pub fn find(&self, name: &str) -> Option<&Arc<Tool>> {
        self.catalogue.iter().find(|tool| tool.name() == name)
    }

    /// A hook's event, with the whole context of this turn.
    pub fn event(&self, own: Value) -> Value {
        let toolbox = &self.toolbox;
        let model = self.model.as_ref();
        let context = serde_json::json!({
            "sessionId": toolbox.session, "workspaceDir": toolbox.workspace.root(), "sandboxed": toolbox.workspace.is_sandboxed(),
            "provider": model.map(|it| &it.provider), "model": model.map(|it| &it.id), "modelApi": model.map(|it| it.api),
            "modelContextWindowTokens": model.map(|it| it.window), "modelHasVision": model.map(|it| it.takes_images),
        });
        drover_hooks::event(
            &toolbox.agent,
            &toolbox.key,
            Some(&self.turn),
            drover_hooks::joined(context, own),
        )
    }

    /// Each of its calls now returns at once.
    pub fn stop(&self) {
        self.ended.cancel();
        self.scripts.clear();
    }

    /// Stops it, and returns once the commands that were not left in the background have ended.
    pub async fn end(&self) {
        self.stop();
        self.toolbox.shell.end(|process| !process.is_in_background()).await;
    }
}
