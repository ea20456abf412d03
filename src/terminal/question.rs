//! Permission requests at a terminal, asked one at a time.

use std::collections::VecDeque;

use anstyle::Style;
use drover_domain::{ApprovalId, Decision};
use drover_protocol::ApprovalRow;

use super::{Keyboard, Progress, details, paint};

const PREVIEW_LINES: usize = 60;
const PLAIN: Style = Style::new();

pub struct Questions {
    keyboard: Keyboard,
    /// The first is the one on the screen.
    waiting: VecDeque<ApprovalRow>,
}

impl Questions {
    pub fn new(keyboard: Keyboard) -> Self {
        Self { keyboard, waiting: VecDeque::new() }
    }

    pub fn is_asking(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn push(&mut self, approval: ApprovalRow, screen: &mut Progress) {
        if self.waiting.iter().any(|other| other.id == approval.id) {
            return;
        }
        self.waiting.push_back(approval);
        if self.waiting.len() == 1 {
            self.show(screen, PREVIEW_LINES);
        }
    }

    /// Takes away a request that was settled without an answer from here.
    pub fn settled(&mut self, id: &ApprovalId, how: &str, screen: &mut Progress) {
        let shown = self.waiting.front().is_some_and(|first| first.id == *id);
        self.waiting.retain(|approval| approval.id != *id);
        if shown {
            screen.line(&paint(PLAIN.dimmed(), &format!("({how})")));
            self.show(screen, PREVIEW_LINES);
        }
    }

    /// Waits for an answer to the question on the screen. The end of input means no. Cancel-safe.
    pub async fn decision(&mut self, screen: &mut Progress) -> (ApprovalId, Decision) {
        while let Some(id) = self.waiting.front().map(|asked| asked.id.clone()) {
            let line = self.keyboard.line().await.inspect(|_| screen.entered());
            let decision = match line.unwrap_or_default().trim().to_lowercase().as_str() {
                "y" | "yes" => Decision::AllowOnce,
                "a" | "always" => Decision::AllowAlways,
                "" | "n" | "no" => Decision::Deny,
                other => {
                    self.show(screen, if other == "s" { usize::MAX } else { 0 });
                    continue;
                }
            };
            self.waiting.pop_front();
            self.show(screen, PREVIEW_LINES);
            return (id, decision);
        }
        std::future::pending().await
    }

    fn show(&mut self, screen: &mut Progress, limit: usize) {
        let Some(ApprovalRow { request, .. }) = self.waiting.front() else { return };
        if limit > 0 {
            screen.line(&paint(PLAIN.bold(), &format!("The agent asks: {}", request.tool.title)));
            let content = details::content(&request.tool);
            for (style, line) in
                details::essentials(request).iter().chain(content.iter().take(limit))
            {
                screen.line(&format!("  {}", paint(*style, line)));
            }
            if content.len() > limit {
                screen.line(&format!("  … {} more lines; s shows all", content.len() - limit));
            }
        }
        self.keyboard.forget_typeahead();
        let question = format!("Allow? [y]es, [N]o, [a]lways allow {}: ", request.always);
        screen.prompt(&paint(PLAIN.bold(), &question));
    }
}
