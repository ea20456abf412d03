//! Shows a run as it goes: the reply or its events on stdout, progress and questions on stderr.

use std::time::Duration;

use drover_domain::{Failure, Notice, RunId, SessionKey, TurnEvent};
use tokio::sync::mpsc;
use tokio::time::{Interval, MissedTickBehavior};

use super::markdown::Markdown;
use crate::output::{self, Format};
use crate::terminal::{Keyboard, Progress, Questions, Reply};

const TICK: Duration = Duration::from_millis(250);

pub struct View {
    format: Format,
    progress: Progress,
    questions: Option<Questions>,
    /// What was typed with denials. It is sent as the next message, so that its turn is shown here too.
    pub reasons: Vec<String>,
    /// Whether the run's message begins with a slash.
    pub is_of_command: bool,
    markdown: Option<Markdown>,
    /// Takes the lines that are typed while nothing is asked.
    typed: Option<mpsc::UnboundedSender<String>>,
    ticks: Interval,
    /// How many bytes of the reply have been shown.
    shown: usize,
    line_is_open: bool,
    has_warned_of_gap: bool,
    /// A stdout that fails does not stop the turn; it is reported at the end.
    stdout: Result<(), Failure>,
}

impl View {
    pub fn new(format: Format, keyboard: Option<Keyboard>) -> Self {
        let progress = Progress::new();
        let questions = keyboard.map(Questions::new);
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        Self {
            format,
            progress,
            questions,
            reasons: Vec::new(),
            is_of_command: false,
            markdown: None,
            typed: None,
            ticks,
            shown: 0,
            line_is_open: false,
            has_warned_of_gap: false,
            stdout: Ok(()),
        }
    }

    /// For a conversation: the reply's Markdown is rendered, and what is typed meanwhile goes to `typed`.
    pub fn conversing(self, typed: mpsc::UnboundedSender<String>) -> Self {
        Self { markdown: super::has_styles().then(Markdown::default), typed: Some(typed), ..self }
    }

    pub fn stop_reading(&mut self) {
        self.typed = None;
    }

    pub fn begin(&mut self, verbose: bool) {
        self.shown = 0;
        if verbose {
            self.progress.be_verbose();
        }
    }

    pub fn can_ask(&self) -> bool {
        self.questions.is_some()
    }

    /// Tells a reader of `--stream-json` that its events may be incomplete.
    pub fn warn_of_gap(&mut self) {
        if self.format == Format::StreamJson
            && !std::mem::replace(&mut self.has_warned_of_gap, true)
        {
            let text = "Some of this run's events may be missing here. The result has the whole reply, and `drover sessions show` the steps.";
            self.event(TurnEvent::Notice(Notice::warning(text)));
        }
    }

    pub fn warn(&mut self, text: &str) {
        self.progress.notice(&Notice::warning(text));
    }

    pub fn repeats(&mut self, run: &RunId, session: Option<&SessionKey>) {
        let session = session.map(|key| format!(" in {key}")).unwrap_or_default();
        self.progress.notice(&Notice::info(format!(
            "The run {run} has already finished{session}; this is its stored result, and nothing ran."
        )));
    }

    /// Keeps the live line going, and returns when the person answers a question. Cancel-safe.
    pub async fn attend(&mut self) -> Reply {
        if let Some(questions) = self.questions.as_mut().filter(|it| it.is_asking()) {
            let mut reply = questions.reply(&mut self.progress).await;
            if let (Reply::Decision(_, choice), Format::Text) = (&mut reply, self.format) {
                self.reasons
                    .extend(choice.reason.take().map(|it| format!("I have denied that: {it}")));
            }
            return reply;
        }
        loop {
            let keyboard = self.questions.as_mut().filter(|_| self.typed.is_some());
            tokio::select! {
                _ = self.ticks.tick(), if self.progress.is_live() => self.progress.tick(),
                Some(line) = async { Some(keyboard?.unasked_line().await) } => {
                    self.progress.entered();
                    self.typed.take_if(|typed| line.is_none_or(|line| typed.send(line).is_err()));
                }
                else => return std::future::pending().await,
            }
        }
    }

    pub fn event(&mut self, event: TurnEvent) {
        if self.format == Format::StreamJson && !matches!(event, TurnEvent::Joined { .. }) {
            self.progress.fresh_line();
            self.wrote(output::json_line(&event));
        }
        self.show(event);
    }

    /// Shows an event, but leaves it out of a stream of JSON.
    pub fn show(&mut self, event: TurnEvent) {
        if !matches!(event, TurnEvent::Text { .. }) {
            self.flush_markdown();
        }
        match (event, &mut self.questions) {
            (TurnEvent::Text { text }, _) => {
                self.shown += text.len();
                match self.markdown.as_mut().filter(|_| !self.is_of_command) {
                    Some(markdown) => {
                        let styled = markdown.push(&text);
                        self.say_styled(&styled);
                    }
                    None => self.say(&text),
                }
            }
            (TurnEvent::Joined { .. }, _) if self.typed.is_some() => {
                self.progress.notice(&Notice::info("(added to the running turn)"));
            }
            (TurnEvent::Thought { text }, _) => self.progress.thought(&text),
            (TurnEvent::Plan { steps }, _) => self.progress.plan(&steps),
            (TurnEvent::Tool(call), _) => self.progress.tool(&call),
            (TurnEvent::Notice(notice), _) if notice.offers_stop => {
                self.warn(&format!("{} Ctrl-C does that.", notice.text));
            }
            (TurnEvent::Notice(notice), _) => self.progress.notice(&notice),
            (TurnEvent::ApprovalRequested(approval), Some(questions)) => {
                questions.push((&*approval).into(), &mut self.progress);
            }
            (TurnEvent::ApprovalRequested(approval), None) => {
                self.progress.notice(&Notice::info(format!(
                    "The agent asks: {}\nWaiting for `drover approvals allow {}`, or deny.",
                    approval.description, approval.id
                )));
            }
            (TurnEvent::ApprovalSettled { id, verdict }, Some(questions)) => {
                questions.settled(&id, &verdict.to_string(), &mut self.progress);
            }
            (TurnEvent::QuestionAsked(asked), Some(questions)) => {
                questions.push_questions(*asked, &mut self.progress);
            }
            (TurnEvent::QuestionAsked(asked), None) => {
                let text = asked
                    .questions
                    .iter()
                    .map(|it| it.question.as_str())
                    .collect::<Vec<_>>()
                    .join("\n");
                self.progress.notice(&Notice::info(format!(
                    "The agent asks: {text}\nWaiting for an answer to the question {}.",
                    asked.id
                )));
            }
            (TurnEvent::QuestionSettled { id }, Some(questions)) => {
                questions.settled(&id, "no longer open", &mut self.progress);
            }
            _ => {}
        }
    }

    /// Shows whatever of the whole `reply` the events did not bring.
    pub fn complete(&mut self, reply: &str) {
        let rest = reply.get(self.shown..).unwrap_or_default();
        if self.has_warned_of_gap && !rest.is_empty() {
            self.event(TurnEvent::Text { text: rest.into() });
        }
        self.paragraph(rest);
    }

    pub fn paragraph(&mut self, text: &str) {
        self.flush_markdown();
        self.say(text);
        if self.line_is_open {
            self.say("\n");
        }
        self.progress.fresh_line();
    }

    fn say(&mut self, text: &str) {
        if self.format == Format::Text && !text.is_empty() {
            self.progress.make_way_for(text);
            self.line_is_open = !text.ends_with('\n');
            self.wrote(output::text(text));
        }
    }

    fn flush_markdown(&mut self) {
        let styled = self.markdown.as_mut().map(Markdown::flush).unwrap_or_default();
        self.say_styled(&styled);
    }

    fn say_styled(&mut self, styled: &str) {
        if !styled.is_empty() {
            self.progress.make_way_for(styled);
            self.line_is_open = !styled.ends_with('\n');
            self.wrote(output::write(styled.as_bytes()));
        }
    }

    fn wrote(&mut self, result: Result<(), Failure>) {
        if self.stdout.is_ok() {
            self.stdout = result;
        }
    }

    pub fn finish(self) -> Result<(), Failure> {
        self.stdout
    }
}
