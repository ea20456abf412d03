//! Permission requests and questions at a terminal, asked one at a time.

use std::collections::{BTreeMap, VecDeque};

use anstyle::Style;
use drover_domain::{ApprovalId, Choice, Decision, Extent, Question, ToolKind};
use drover_protocol::methods::{ApprovalResolve, QuestionResolve};
use drover_protocol::{
    ApprovalResolveParams, ApprovalRow, Client, ClientError, QuestionAnswers, QuestionResolveParams,
};

use super::{Keyboard, Progress, details, paint};

const PREVIEW_LINES: usize = 60;
const PLAIN: Style = Style::new();

/// By question id.
type Chosen = BTreeMap<String, Vec<String>>;

pub enum Reply {
    Decision(ApprovalId, Choice),
    Answers(ApprovalId, Chosen),
}

impl Reply {
    pub async fn send(self, gateway: &mut Client) -> Result<(), ClientError> {
        match self {
            Self::Decision(id, choice) => {
                gateway.send::<ApprovalResolve>(&ApprovalResolveParams::new(id, choice)).await
            }
            Self::Answers(id, chosen) => {
                let answers = QuestionAnswers { answers: chosen };
                gateway.send::<QuestionResolve>(&QuestionResolveParams { id, answers }).await
            }
        }
        .map(drop)
    }
}

enum Request {
    Approval(Box<ApprovalRow>),
    /// Those that are left, and the answers so far.
    Questions(VecDeque<Question>, Chosen),
}

pub struct Questions {
    keyboard: Keyboard,
    /// The first is the one on the screen.
    waiting: VecDeque<(ApprovalId, Request)>,
}

impl Questions {
    pub fn new(keyboard: Keyboard) -> Self {
        Self { keyboard, waiting: VecDeque::new() }
    }

    pub fn is_asking(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// A line that is typed while nothing is asked. Ctrl-D gives `None`, and answers no later request.
    pub async fn unasked_line(&mut self) -> Option<String> {
        let line = self.keyboard.line().await;
        self.keyboard.read_on();
        line
    }

    pub fn push(&mut self, approval: ApprovalRow, screen: &mut Progress) {
        self.add(approval.id.clone(), Request::Approval(approval.into()), screen);
    }

    pub fn push_questions(&mut self, asked: drover_domain::Questions, screen: &mut Progress) {
        self.add(asked.id, Request::Questions(asked.questions.into(), Chosen::new()), screen);
    }

    fn add(&mut self, id: ApprovalId, request: Request, screen: &mut Progress) {
        if self.waiting.iter().any(|(other, _)| *other == id) {
            return;
        }
        self.waiting.push_back((id, request));
        if self.waiting.len() == 1 {
            self.show(screen, PREVIEW_LINES);
        }
    }

    /// Takes away a request that was settled without an answer from here.
    pub fn settled(&mut self, id: &ApprovalId, how: &str, screen: &mut Progress) {
        let shown = self.waiting.front().is_some_and(|(first, _)| first == id);
        self.waiting.retain(|(other, _)| other != id);
        if shown {
            screen.line(&paint(PLAIN.dimmed(), &format!("({how})")));
            self.show(screen, PREVIEW_LINES);
        }
    }

    /// Waits for an answer to the request on the screen. The end of input means no. Cancel-safe.
    pub async fn reply(&mut self, screen: &mut Progress) -> Reply {
        while let Some((id, request)) = self.waiting.front_mut() {
            let line = self.keyboard.line().await.inspect(|_| screen.entered()).unwrap_or_default();
            let (reply, lines) = match request {
                Request::Approval(approval) => match line.trim() {
                    "s" | "S" => (None, usize::MAX),
                    line => (choice(line, approval).map(|it| Reply::Decision(id.clone(), it)), 0),
                },
                Request::Questions(left, chosen) => {
                    chosen.extend(
                        left.pop_front().map(|it| (it.question_id.clone(), vec![it.read(&line)])),
                    );
                    (left.is_empty().then(|| Reply::Answers(id.clone(), chosen.clone())), 0)
                }
            };
            if let Some(reply) = reply {
                self.waiting.pop_front();
                self.show(screen, PREVIEW_LINES);
                return reply;
            }
            self.show(screen, lines);
        }
        std::future::pending().await
    }

    fn show(&mut self, screen: &mut Progress, limit: usize) {
        let prompt = match self.waiting.front() {
            None => return,
            Some((_, Request::Approval(approval))) => show_approval(approval, screen, limit),
            Some((_, Request::Questions(left, _))) => {
                for question in left.iter().take(1) {
                    screen.line(&paint(
                        PLAIN.bold(),
                        &format!("The agent asks: {}", question.question),
                    ));
                    question
                        .numbered()
                        .for_each(|option| screen.line(&paint(PLAIN, &format!("  {option}"))));
                }
                "Your answer: ".to_owned()
            }
        };
        self.keyboard.set_typeahead_aside();
        screen.prompt(&paint(PLAIN.bold(), &prompt));
    }
}

fn choice(line: &str, ApprovalRow { request, .. }: &ApprovalRow) -> Option<Choice> {
    let is_trust = request.tool.kind == ToolKind::Trust;
    let (word, rest) = line.split_once([' ', ',', ':', '.']).unwrap_or((line, ""));
    let choice = match (word.to_lowercase().as_str(), rest.trim_start_matches([' ', '-'])) {
        ("y" | "yes", "") if is_trust => Decision::AllowAlways.into(),
        ("y" | "yes", "") => Decision::AllowOnce.into(),
        ("a" | "always", "") => Decision::AllowAlways.into(),
        ("p" | "project", "") if request.extendable => Extent::Project.into(),
        ("t" | "turn", "") if request.extendable => Extent::Turn.into(),
        ("" | "n" | "no", "") => return Some(Decision::Deny.into()),
        ("n" | "no", reason) if !request.tool.kind.precedes_turn() => {
            return Some(Choice::denial(reason));
        }
        _ => return None,
    };
    Some(choice).filter(|it: &Choice| request.allowed_decisions.contains(&it.decision))
}

/// Returns the question that goes under it.
fn show_approval(
    ApprovalRow { request, .. }: &ApprovalRow,
    screen: &mut Progress,
    limit: usize,
) -> String {
    if limit > 0 {
        let asker = if request.tool.kind.precedes_turn() { "" } else { "The agent asks: " };
        // The command follows in any case.
        let is_command = request
            .tool
            .command
            .as_ref()
            .is_some_and(|it| request.tool.title.trim_matches('`') == it);
        let title = if is_command { "Run a command" } else { &request.tool.title };
        screen.line(&paint(PLAIN.bold(), &format!("{asker}{title}")));
        let content = details::content(&request.tool);
        for (style, line) in details::essentials(request).iter().chain(content.iter().take(limit)) {
            screen.line(&format!("  {}", paint(*style, line)));
        }
        if content.len() > limit {
            screen.line(&format!("  … {} more lines; s shows all", content.len() - limit));
        }
    }
    match request.tool.kind {
        ToolKind::Trust => return "Trust it? [y]es, [N]o; the answer is remembered: ".to_owned(),
        ToolKind::Budget => return "Go on? [y]es, [N]o: ".to_owned(),
        _ => {}
    }
    if request.extendable && limit > 0 {
        let more = "  Also: p always allows it in this project, t the rest of this turn; \"no, <why>\" tells the agent";
        screen.line(&paint(PLAIN.dimmed(), more));
    }
    let always = request
        .allowed_decisions
        .contains(&Decision::AllowAlways)
        .then(|| format!(", [a]lways allow {}", request.always));
    format!("Allow? [y]es, [N]o{}: ", always.unwrap_or_default())
}
