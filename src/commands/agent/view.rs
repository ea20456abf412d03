//! Shows a run as it goes: the reply or its events on stdout, progress and questions on stderr.

use std::time::Duration;

use drover_domain::{Failure, TurnEvent};
use drover_engine::{Engine, Run};

use crate::output::{self, Format};
use crate::terminal::{Keyboard, Progress, Questions};

const TICK: Duration = Duration::from_millis(250);

pub struct View {
    format: Format,
    progress: Progress,
    questions: Option<Questions>,
    /// How many bytes of the reply have been shown.
    shown: usize,
    line_is_open: bool,
    /// A stdout that fails does not stop the turn; it is reported at the end.
    stdout: Result<(), Failure>,
}

impl View {
    pub fn new(format: Format, verbose: bool, keyboard: Option<Keyboard>) -> Self {
        let (progress, questions) = (Progress::new(verbose), keyboard.map(Questions::new));
        Self { format, progress, questions, shown: 0, line_is_open: false, stdout: Ok(()) }
    }

    pub async fn follow(&mut self, run: &mut Run, engine: &Engine) {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        loop {
            let mut asking = self.questions.as_mut().filter(|questions| questions.is_asking());
            tokio::select! {
                event = run.next_event() => match event {
                    Some(event) => self.event(event),
                    None => return,
                },
                _ = ticks.tick(), if self.progress.is_live() && asking.is_none() => self.progress.tick(),
                Some(line) = async { Some(asking.as_mut()?.line().await) } => {
                    let answer = asking.and_then(|it| it.answer(line.as_deref(), &mut self.progress));
                    if let Some((id, decision)) = answer {
                        // If something else settled it first, its event says so.
                        let _ = engine.decide(&id, decision, "the terminal");
                    }
                }
            }
        }
    }

    fn event(&mut self, event: TurnEvent) {
        if self.format == Format::StreamJson {
            self.wrote(output::json_line(&event));
        }
        match (event, &mut self.questions) {
            (TurnEvent::Text { text }, _) => {
                self.shown += text.len();
                self.say(&text);
            }
            (TurnEvent::Thought { text }, _) => self.progress.thought(&text),
            (TurnEvent::Plan { steps }, _) => self.progress.plan(&steps),
            (TurnEvent::Tool(call), _) => self.progress.tool(&call),
            (TurnEvent::Notice(notice), _) => self.progress.notice(&notice),
            (TurnEvent::ApprovalRequested(approval), Some(questions)) => {
                questions.push(*approval, &mut self.progress);
            }
            (TurnEvent::ApprovalSettled { id, verdict }, Some(questions)) => {
                questions.settled(&id, &verdict, &mut self.progress);
            }
            _ => {}
        }
    }

    /// Shows whatever of the whole `reply` the events did not bring.
    pub fn complete(&mut self, reply: &str) {
        self.paragraph(reply.get(self.shown..).unwrap_or_default());
    }

    pub fn paragraph(&mut self, text: &str) {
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

    fn wrote(&mut self, result: Result<(), Failure>) {
        if self.stdout.is_ok() {
            self.stdout = result;
        }
    }

    pub fn finish(self) -> Result<(), Failure> {
        self.stdout
    }
}
