//! What the engine relies on in every [`Harness`]. [`harness_contract!`](crate::harness_contract)
//! makes a test of each clause.

use std::path::Path;
use std::sync::Arc;

use drover_domain::{
    Decision, Failure, FailureKind, Harness, Prompt, RunId, Sender, Shutdown, Signal, StopReason,
    TurnContext, TurnEnd, TurnEvent, TurnOptions, Wanted, Worker, WorkerSpec,
};

use crate::TIMEOUT;

/// What a clause needs a turn to do.
pub enum Behaviour<'a> {
    /// Reply with these chunks.
    Say(&'a [&'a str]),
    /// Reply with something that holds the earlier plain prompts.
    Recall,
    /// Say something, then go on until cancelled.
    Linger,
    /// Write this file, asking first.
    Write(&'a Path),
    /// Meet an error of the model.
    Fail,
}

/// A harness, with whatever stands behind it in a test.
pub trait Subject {
    fn harness(&self) -> Arc<dyn Harness>;

    /// For a new conversation in a scratch folder.
    fn spec(&self) -> WorkerSpec;

    /// What a worker needs before its first turn.
    fn options(&self) -> TurnOptions {
        TurnOptions::default()
    }

    fn prompt(&self, behaviour: Behaviour<'_>) -> String;

    /// The processes that its workers have started.
    fn pids(&self) -> Vec<i32>;

    /// Ends what outlasts a worker by design.
    fn stop(&self) -> impl Future<Output = ()> {
        async {}
    }
}

/// Takes an expression that makes a [`Subject`].
#[macro_export]
macro_rules! harness_contract {
    ($subject:expr) => {
        $crate::harness_contract!($subject;
            chunks_arrive_in_order_and_join_exactly,
            a_cancelled_turn_ends_and_the_worker_takes_another,
            nothing_is_written_unless_it_is_allowed,
            a_cancel_settles_an_open_request,
            a_model_error_is_no_success,
            a_conversation_continues_in_a_new_worker_without_replay,
            an_unknown_conversation_is_an_error,
            an_unknown_model_is_an_error,
            closing_in_a_turn_leaves_no_process
        );
    };
    ($subject:expr; $($clause:ident),*) => {$(
        #[tokio::test]
        async fn $clause() {
            let subject = $subject;
            $crate::contract::$clause(&subject).await;
            $crate::contract::Subject::stop(&subject).await;
        }
    )*};
}

struct Driver(Box<dyn Worker>);

impl Driver {
    async fn open(subject: &impl Subject, spec: WorkerSpec) -> Self {
        let mut worker = subject.harness().open(spec).await.unwrap();
        worker.configure(&subject.options()).await.unwrap();
        Self(worker)
    }

    fn begin(&mut self, text: &str) {
        let turn = TurnContext {
            run_id: RunId::random(),
            sender: Sender::owner(),
            chat: None,
            announces_effects: false,
        };
        self.0
            .prompt(&Prompt { text: text.into(), files: Vec::new(), turn, is_unrepeatable: false })
            .unwrap();
    }

    async fn next(&mut self) -> Signal {
        tokio::time::timeout(TIMEOUT, self.0.next()).await.expect("the worker fell silent")
    }

    /// Runs a turn to its end. `react` sees each signal on the way.
    async fn turn(
        &mut self,
        prompt: &str,
        mut react: impl FnMut(&mut dyn Worker, &Signal),
    ) -> (String, Result<TurnEnd, Failure>) {
        self.begin(prompt);
        let mut reply = String::new();
        loop {
            let signal = self.next().await;
            react(&mut *self.0, &signal);
            match signal {
                Signal::Event(TurnEvent::Text { text }) => reply.push_str(&text),
                Signal::Ended(end) => return (reply, end),
                Signal::Gone(failure) => panic!("the worker was lost: {failure}"),
                _ => {}
            }
        }
    }

    async fn reply_to(&mut self, prompt: &str) -> String {
        let (reply, end) = self.turn(prompt, |_, _| {}).await;
        assert_eq!(end.unwrap().reason, Some(StopReason::Stop));
        reply
    }

    async fn close(self) {
        assert_eq!(self.0.close(Shutdown::Graceful).await, "");
    }
}

pub async fn chunks_arrive_in_order_and_join_exactly(subject: &impl Subject) {
    let chunks = ["src/ma", "in.rs", " ", " ", "ha", "ha", "\n", "日本", "🦀"];
    let mut driver = Driver::open(subject, subject.spec()).await;
    assert_eq!(driver.reply_to(&subject.prompt(Behaviour::Say(&chunks))).await, chunks.concat());
    driver.close().await;
}

pub async fn a_cancelled_turn_ends_and_the_worker_takes_another(subject: &impl Subject) {
    let mut driver = Driver::open(subject, subject.spec()).await;
    let cancel = |worker: &mut dyn Worker, signal: &Signal| {
        if matches!(signal, Signal::Event(TurnEvent::Text { .. })) {
            worker.cancel();
        }
    };
    let (_, end) = driver.turn(&subject.prompt(Behaviour::Linger), cancel).await;
    assert_eq!(end.unwrap().reason, None);
    assert_eq!(driver.reply_to(&subject.prompt(Behaviour::Say(&["again"]))).await, "again");
    driver.close().await;
}

pub async fn nothing_is_written_unless_it_is_allowed(subject: &impl Subject) {
    let spec = subject.spec();
    let file = spec.cwd.join("note.txt");
    let mut driver = Driver::open(subject, spec).await;
    for decision in [Decision::Deny, Decision::AllowOnce] {
        let mut asked = 0;
        let answer = |worker: &mut dyn Worker, signal: &Signal| {
            if let Signal::Permission(ticket, _) = signal {
                assert!(!file.exists(), "written before the answer");
                asked += 1;
                worker.answer(*ticket, decision);
                // A second answer must change nothing.
                worker.answer(*ticket, Decision::AllowAlways);
            }
        };
        driver.turn(&subject.prompt(Behaviour::Write(&file)), answer).await.1.unwrap();
        assert_eq!((asked, file.exists()), (1, decision == Decision::AllowOnce));
    }
    driver.close().await;
}

pub async fn a_cancel_settles_an_open_request(subject: &impl Subject) {
    let spec = subject.spec();
    let file = spec.cwd.join("note.txt");
    let mut driver = Driver::open(subject, spec).await;
    let cancel = |worker: &mut dyn Worker, signal: &Signal| {
        if let Signal::Permission(ticket, _) = signal {
            worker.cancel();
            worker.answer(*ticket, Decision::AllowOnce);
        }
    };
    let (_, end) = driver.turn(&subject.prompt(Behaviour::Write(&file)), cancel).await;
    assert_eq!((end.unwrap().reason, file.exists()), (None, false));
    driver.close().await;
}

pub async fn a_model_error_is_no_success(subject: &impl Subject) {
    let mut driver = Driver::open(subject, subject.spec()).await;
    let (_, end) = driver.turn(&subject.prompt(Behaviour::Fail), |_, _| {}).await;
    assert_eq!(end.unwrap_err().kind, FailureKind::Agent);
    assert_eq!(driver.reply_to(&subject.prompt(Behaviour::Say(&["again"]))).await, "again");
    driver.close().await;
}

pub async fn a_conversation_continues_in_a_new_worker_without_replay(subject: &impl Subject) {
    let mut first = Driver::open(subject, subject.spec()).await;
    first.reply_to("the password is swordfish").await;
    let resume = Some(first.0.state().native_id);
    first.close().await;

    let mut second = Driver::open(subject, WorkerSpec { resume, ..subject.spec() }).await;
    assert_eq!(second.reply_to(&subject.prompt(Behaviour::Say(&["only this"]))).await, "only this");
    assert!(second.reply_to(&subject.prompt(Behaviour::Recall)).await.contains("swordfish"));
    second.close().await;
}

pub async fn an_unknown_conversation_is_an_error(subject: &impl Subject) {
    let resume = Some(uuid::Uuid::nil().to_string().parse().unwrap());
    let opened = subject.harness().open(WorkerSpec { resume, ..subject.spec() }).await;
    assert_eq!(opened.err().map(|failure| failure.kind), Some(FailureKind::SessionLoad));
}

pub async fn an_unknown_model_is_an_error(subject: &impl Subject) {
    let mut driver = Driver::open(subject, subject.spec()).await;
    let options =
        TurnOptions { model: Some(Wanted::explicit("no-such-model", "--model")), ..<_>::default() };
    let failure = driver.0.configure(&options).await.unwrap_err();
    assert_eq!(failure.kind, FailureKind::UnsupportedOption);
    assert!(failure.message.contains("no-such-model"), "{failure}");
    driver.close().await;
}

pub async fn closing_in_a_turn_leaves_no_process(subject: &impl Subject) {
    let mut driver = Driver::open(subject, subject.spec()).await;
    driver.begin(&subject.prompt(Behaviour::Linger));
    while !matches!(driver.next().await, Signal::Event(TurnEvent::Text { .. })) {}
    driver.0.close(Shutdown::Fast).await;
    assert_eq!(subject.pids().into_iter().filter(|pid| crate::is_alive(*pid)).count(), 0);
}
