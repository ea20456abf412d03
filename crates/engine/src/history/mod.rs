//! All that has happened in a turn, as a series of records.
//!
//! A record changes the turn's state, its transcript and its log in one way only. So a gateway that
//! reads the `journal` of an earlier one arrives at the same state, with the same event numbers.

mod journal;
mod recorder;

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::Arc;

use drover_config::StatePaths;
use drover_domain::{
    ApprovalId, Chosen, Decider, Decision, Entry, EventSeq, Extent, GrantId, PermissionProfile,
    Questions, RunId, SessionRow, SignalSeq, Status, Ticket, TurnEvent, Verdict,
};
use indexmap::IndexMap;
use jiff::Timestamp;

use self::journal::{Journal, Line};
pub use self::journal::{Record, path_of};
pub use self::recorder::Recorder;
use crate::cost::Meter;
use crate::request::Allowance;
use crate::run::Run;
use crate::stored_request::OpenApproval;

#[derive(Default)]
pub struct History {
    pub recorder: Recorder,
    pub began_at: Timestamp,
    pub replaces: Option<SessionRow>,
    pub permissions: PermissionProfile,
    /// The approvals that wait, the oldest first.
    pub asked: IndexMap<Ticket, OpenApproval>,
    pub open_questions: IndexMap<ApprovalId, Questions>,
    /// Those of them that the agent itself has asked.
    pub agents_questions: IndexMap<Ticket, ApprovalId>,
    /// The answers to such questions, which a crash may have kept from the agent.
    pub replies: Vec<(Ticket, Chosen)>,
    /// The requests that stay open although their calls have gone.
    pub outlasted: HashSet<ApprovalId>,
    /// The last few, which a crash may have kept from the agent.
    pub decisions: IndexMap<Ticket, Decision>,
    pub has_denied: bool,
    pub context: Option<drover_domain::ContextUse>,
    pub meter: Meter,
    /// Who has allowed the rest of the turn.
    pub rest_allowed_by: Option<String>,
    /// Calls that may each be made once, with the name of who allowed that.
    pub allowed_once: BTreeMap<GrantId, String>,
    pub joined: HashSet<RunId>,
    /// The first reason to stop is the turn's outcome, whatever the agent says afterwards.
    pub stop: Option<Status>,
    pub crashes: u8,
    /// How many gateways have taken the turn over, after a crash or not.
    pub takeovers: u8,
    /// The last signal that the turn has taken from its host.
    pub signal: SignalSeq,
    /// How many records there are.
    pub records: u32,
    was_left: bool,
    /// The number of the last event that has a record.
    last_event: EventSeq,
    /// `None` in a process whose turns end with it, and once a write has failed.
    journal: Option<Journal>,
}

/// As many as an agent can have open.
const REMEMBERED_DECISIONS: usize = 256;

impl History {
    /// With `paths`, it is kept in a journal.
    pub fn begin(
        run: &Run,
        paths: Option<&StatePaths>,
        replaces: Option<SessionRow>,
        signal: SignalSeq,
    ) -> Self {
        let journal = paths.and_then(|paths| {
            let created = Journal::create(path_of(paths, run.id()));
            created.inspect_err(|error| warn_of_loss(run, error)).ok()
        });
        let mut this = Self { signal, journal, ..Self::default() };
        let replaces = replaces.map(|it| it.0);
        this.write(
            run,
            Record::Begun { at: Timestamp::now(), log_start: run.log.start(), replaces },
        );
        this
    }

    /// Reads what an earlier gateway has written, into this and into the log and clock of a new `run`.
    /// The transcript holds the first `saved_records` already.
    pub fn replay(run: &Arc<Run>, paths: &StatePaths, saved_records: u32) -> io::Result<Self> {
        let mut this = Self::default();
        let journal =
            Journal::reopen(&path_of(paths, run.id()), |Line { signal, spent, record }| {
                this.signal = signal;
                run.clock.set_spent(spent);
                if let Record::Begun { log_start, .. } = record {
                    run.log.start_after(log_start);
                }
                if let Some(event) = this.apply(record) {
                    run.log.append(event);
                }
                if this.records <= saved_records {
                    this.recorder.mark_saved();
                }
            })?;
        if this.records == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Self { journal: Some(journal), ..this })
    }

    /// Whether the next gateway could go on with the turn.
    pub fn is_kept(&self) -> bool {
        self.journal.is_some()
    }

    /// Whether a call of this turn waits for the answer to this request.
    pub fn awaits(&self, id: &ApprovalId) -> bool {
        self.open_questions.contains_key(id) || self.asked.values().any(|it| it.approval.id == *id)
    }

    /// Returns the event that the caller must now append to the run's log.
    pub fn add(&mut self, run: &Run, record: Record) -> Option<TurnEvent> {
        self.catch_up(run);
        self.write(run, record)
    }

    /// Records the notices that have gone straight to the log, as while the agent was starting.
    pub fn catch_up(&mut self, run: &Run) {
        let end = run.log.end();
        if end.seq > self.last_event {
            let known = self.last_event;
            for logged in run.log.events_before(end).into_iter().filter(|it| it.seq > known) {
                self.write(run, Record::Event(Arc::unwrap_or_clone(logged.event)));
            }
        }
    }

    /// Takes the journal, to remove it once the turn's outcome is stored.
    pub fn take_journal(&mut self) -> impl FnOnce() + use<> {
        let journal = self.journal.take();
        || journal.into_iter().for_each(Journal::remove)
    }

    fn write(&mut self, run: &Run, record: Record) -> Option<TurnEvent> {
        let line = Line { signal: self.signal, spent: run.clock.spent(), record };
        if let Some(Err(error)) = self.journal.as_mut().map(|it| it.append(&line)) {
            // One with a gap would be worse than none.
            warn_of_loss(run, &error);
            self.take_journal()();
        }
        self.apply(line.record)
    }

    fn apply(&mut self, record: Record) -> Option<TurnEvent> {
        self.records += 1;
        let event = match record {
            Record::Event(event) => Some(self.take_event(event)),
            Record::Joined { run, text, by } => {
                self.joined.insert(run);
                self.recorder.interjection(text.clone(), by.clone());
                Some(TurnEvent::Joined { text, sender_label: by })
            }
            Record::Asked(ticket, open) => {
                let event = TurnEvent::ApprovalRequested(Box::new(open.approval.clone()));
                self.asked.insert(ticket, *open);
                Some(event)
            }
            Record::Decided { ticket, label, verdict, used } => {
                self.allowed_once.retain(|grant, _| Some(grant) != used.as_ref());
                self.take_decision(ticket, label, verdict)
            }
            Record::Outlasted(id) => Some(self.take_outlasted(id)),
            Record::Questioned(ticket, asked) => {
                self.agents_questions.insert(ticket, asked.id.clone());
                Some(self.take_event(TurnEvent::QuestionAsked(asked)))
            }
            Record::Replied(ticket, chosen) => {
                self.replies.push((ticket, chosen));
                let id = self.agents_questions.get(&ticket).cloned();
                id.map(|id| self.take_event(TurnEvent::QuestionSettled { id }))
            }
            other => {
                self.take_change(other);
                None
            }
        };
        if event.is_some() {
            self.last_event = self.last_event.next();
        }
        event
    }

    fn take_change(&mut self, record: Record) {
        match record {
            Record::Begun { at, log_start, replaces } => {
                self.began_at = at;
                self.last_event = log_start;
                self.replaces = replaces.map(SessionRow);
            }
            Record::Profile(profile) => {
                self.rest_allowed_by.take_if(|_| profile > self.permissions);
                self.permissions = profile;
            }
            Record::Allowed(Allowance { once, by }) => {
                self.allowed_once.extend(once.map(|it| (it, by)));
            }
            Record::Stopping(status) => self.stop = Some(status),
            Record::Left => self.was_left = true,
            Record::Restarted => self.recorder.break_paragraph(),
            Record::Resumed => {
                self.takeovers = self.takeovers.saturating_add(1);
                self.crashes =
                    self.crashes.saturating_add(u8::from(!std::mem::take(&mut self.was_left)));
            }
            _ => {}
        }
    }

    fn take_event(&mut self, mut event: TurnEvent) -> TurnEvent {
        match &mut event {
            TurnEvent::Text { text } => *text = self.recorder.text(std::mem::take(text)),
            TurnEvent::Tool(call) => {
                self.recorder.tool(call);
                if !call.status.is_open() {
                    self.meter.see_tool_end();
                }
            }
            TurnEvent::Notice(notice) => self.recorder.notice(notice),
            &mut TurnEvent::Usage { used, size } => {
                self.context = Some(drover_domain::ContextUse { used, size });
                self.meter.see_context(used);
            }
            TurnEvent::Plan { steps } => self.recorder.entry(Entry::Plan { steps: steps.clone() }),
            TurnEvent::QuestionAsked(asked) => {
                self.open_questions.insert(asked.id.clone(), (**asked).clone());
            }
            TurnEvent::QuestionSettled { id } => {
                self.open_questions.shift_remove(id);
                self.agents_questions.retain(|_, own| own != id);
            }
            _ => {}
        }
        event
    }

    fn take_decision(
        &mut self,
        ticket: Ticket,
        tool: String,
        verdict: Verdict,
    ) -> Option<TurnEvent> {
        if self.decisions.len() >= REMEMBERED_DECISIONS {
            self.decisions.shift_remove_index(0);
        }
        self.decisions.insert(ticket, verdict.decision);
        self.has_denied |= verdict.decision == Decision::Deny;
        self.recorder.entry(Entry::Decision { tool, verdict: verdict.clone() });
        let open = self.asked.shift_remove(&ticket)?;
        if let (Some(Extent::Turn), Decider::Person { name }) = (verdict.extent, &verdict.by) {
            self.rest_allowed_by = Some(name.clone());
        }
        Some(TurnEvent::ApprovalSettled { id: open.approval.id, verdict })
    }

    /// To those who follow the turn, the request is over.
    fn take_outlasted(&mut self, id: ApprovalId) -> TurnEvent {
        self.outlasted.insert(id.clone());
        self.asked.retain(|_, open| open.approval.id != id);
        if self.open_questions.contains_key(&id) {
            self.take_event(TurnEvent::QuestionSettled { id })
        } else {
            TurnEvent::ApprovalSettled { id, verdict: Verdict::deny(Decider::Cancellation) }
        }
    }
}

fn warn_of_loss(run: &Run, error: &io::Error) {
    tracing::error!(run = %run.id(), %error, "a turn's journal cannot be written, so a restart would interrupt it");
}
