//! QuickJS on a thread of its own, within limits. Its only way out is to ask.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::mpsc as blocking;
use std::time::{Duration, Instant};

use rquickjs::{Context, Ctx, Function, Object, Runtime};
use serde_json::Value;
use tokio::sync::mpsc;

const PRELUDE: &str = include_str!("prelude.js");
/// Of its own work. The wait for a tool does not count.
const TIME: Duration = Duration::from_secs(10);
const MEMORY_BYTES: usize = 64 << 20;
const OUTPUT_BYTES: usize = 64 << 10;
const STACK_BYTES: usize = 1 << 20;
const MAX_REQUESTS: u32 = 256;
const MAX_REQUEST_BYTES: usize = 16 << 20;

pub enum Event {
    Request {
        id: u32,
        operation: String,
        params: Value,
    },
    /// What it printed and returned, or why it failed.
    Ended(Result<String, String>),
}

type Answer = (u32, Result<Value, String>);

/// Dropping it stops the code.
pub struct Interpreter {
    events: mpsc::UnboundedReceiver<Event>,
    answers: blocking::Sender<Answer>,
}

#[derive(Default)]
struct State {
    output: RefCell<String>,
    requests: Cell<u32>,
    request_bytes: Cell<usize>,
    ending: RefCell<Option<Result<(), String>>>,
}

impl State {
    /// The first ending stands.
    fn end(&self, ending: Result<(), String>) {
        self.ending.borrow_mut().get_or_insert(ending);
    }

    fn has_ended(&self) -> bool {
        self.ending.borrow().is_some()
    }
}

impl Interpreter {
    pub fn start(code: String) -> Self {
        Self::within(TIME, code)
    }

    fn within(time: Duration, code: String) -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        let (answers, receiver) = blocking::channel();
        // If no thread can be had, the sender is dropped, and `next` says so.
        let _ = std::thread::Builder::new().stack_size(8 * STACK_BYTES).spawn(move || {
            let state = Rc::new(State::default());
            if let Err(error) = interpret(&code, time, &state, &sender, &receiver) {
                state.end(Err(format!("it ran out of memory or stack ({error})")));
            }
            let output = state.output.take();
            let _ = sender.send(Event::Ended(match state.ending.take() {
                Some(Ok(())) => Ok(output.trim_end().to_owned()),
                ending => Err(format!(
                    "The code failed: {}\n{output}",
                    ending.and_then(Result::err).unwrap_or_default()
                )
                .trim_end()
                .to_owned()),
            }));
        });
        Self { events, answers }
    }

    pub async fn next(&mut self) -> Event {
        self.events
            .recv()
            .await
            .unwrap_or(Event::Ended(Err("The interpreter could not run.".to_owned())))
    }

    pub fn answer(&self, id: u32, answer: Result<Value, String>) {
        let _ = self.answers.send((id, answer));
    }
}

fn interpret(
    code: &str,
    time: Duration,
    state: &Rc<State>,
    events: &mpsc::UnboundedSender<Event>,
    answers: &blocking::Receiver<Answer>,
) -> rquickjs::Result<()> {
    let runtime = Runtime::new()?;
    let deadline = Rc::new(Cell::new(Instant::now() + time));
    runtime.set_memory_limit(MEMORY_BYTES);
    runtime.set_max_stack_size(STACK_BYTES);
    let own = Rc::clone(state);
    let limit = Rc::clone(&deadline);
    let watcher = events.clone();
    let must_stop = move || {
        if Instant::now() > limit.get() || watcher.is_closed() {
            own.end(Err(format!("it ran for more than {} s", time.as_secs_f32())));
        }
        own.has_ended()
    };
    runtime.set_interrupt_handler(Some(Box::new(must_stop.clone())));
    Context::full(&runtime)?.with(|js| {
        let settle: Function =
            js.eval::<Function, _>(PRELUDE)?.call((host(&js, state, events)?, code))?;
        for answered in 0.. {
            while js.drain_jobs().is_err() && !must_stop() {}
            if answered == state.requests.get() {
                state.end(Err("it waits for something that will never come".to_owned()));
            }
            let paused = Instant::now();
            let Some((id, answer)) = (!state.has_ended()).then(|| answers.recv().ok()).flatten()
            else {
                break;
            };
            deadline.set(deadline.get() + paused.elapsed());
            settle.call::<_, ()>((
                id,
                answer.is_err(),
                answer.unwrap_or_else(Value::from).to_string(),
            ))?;
        }
        Ok(())
    })
}

fn host<'js>(
    js: &Ctx<'js>,
    state: &Rc<State>,
    events: &mpsc::UnboundedSender<Event>,
) -> rquickjs::Result<Object<'js>> {
    let host = Object::new(js.clone())?;
    let events = events.clone();
    let [asker, printer, ender] = [(); 3].map(|()| Rc::clone(state));
    let request = move |operation: String, params: String| {
        let id = asker.requests.get() + 1;
        asker.requests.set(id);
        asker.request_bytes.update(|bytes| bytes + params.len());
        if id > MAX_REQUESTS || asker.request_bytes.get() > MAX_REQUEST_BYTES {
            asker.end(Err(format!(
                "it made more than {MAX_REQUESTS} calls, or sent them more than {} MiB",
                MAX_REQUEST_BYTES >> 20
            )));
        } else if !asker.has_ended() {
            let _ = events.send(Event::Request {
                id,
                operation,
                params: params.parse().unwrap_or_default(),
            });
        }
        id
    };
    let print = move |line: String| {
        if printer.output.borrow().len() + line.len() > OUTPUT_BYTES {
            printer.end(Err(format!("it gave more than {} KiB of output", OUTPUT_BYTES >> 10)));
        } else {
            printer.output.borrow_mut().extend([line.as_str(), "\n"]);
        }
    };
    let end = move |failed: bool, why: String| ender.end(if failed { Err(why) } else { Ok(()) });
    host.set("request", Function::new(js.clone(), request)?)?;
    host.set("print", Function::new(js.clone(), print)?)?;
    host.set("end", Function::new(js.clone(), end)?)?;
    Ok(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn no_code_gets_past_a_limit() {
        for (code, time, words) in [
            ("for (;;) try { for (;;); } catch {}", Duration::ZERO, "ran for more than"),
            ("for (;;) await null", Duration::from_millis(50), "ran for more than"),
            ("/(a*)*b/.test('a'.repeat(64))", Duration::from_millis(50), "ran for more than"),
            ("const all = []; for (;;) all.push(new Uint8Array(1 << 24))", TIME, "out of memory"),
            ("const f = () => f() + 1; f()", TIME, "stack"),
            ("for (;;) console.log('x'.repeat(999))", TIME, "64 KiB of output"),
            ("for (;;) tools.search('x')", TIME, "more than 256 calls"),
            ("await new Promise(() => {})", TIME, "never come"),
            ("await import('os')", TIME, "could not load module"),
            ("return require('fs')", TIME, "require is not defined"),
            ("return (", TIME, "SyntaxError"),
        ] {
            let mut interpreter = Interpreter::within(time, code.to_owned());
            let problem = loop {
                if let Event::Ended(result) = interpreter.next().await {
                    break result.unwrap_err();
                }
            };
            assert!(problem.contains(words), "{code}: {problem:.300}");
        }
    }
}
