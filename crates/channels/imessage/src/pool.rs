//! The imsgs that send. Each takes one send at a time, so one that hangs would hold up every chat
//! that shared it.

use std::sync::Arc;
use std::time::Duration;

use drover_domain::chat::ChannelError;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::imsg::{CallError, Imsg, READ_DEADLINE};
use crate::mac::Mac;

const MAX_BUSY: usize = 4;
/// 0.9.0 keeps the database that it started with, also when that is replaced.
const LIFE: Duration = Duration::from_mins(5);
const PING_DEADLINE: Duration = Duration::from_secs(5);

pub struct Pool {
    seats: Semaphore,
    idle: Arc<Mutex<Option<Idle>>>,
}

struct Idle {
    imsg: Imsg,
    until: Instant,
    _timer: DropGuard,
}

impl Pool {
    pub fn new() -> Self {
        Self { seats: Semaphore::new(MAX_BUSY), idle: Arc::default() }
    }

    /// The outer error is that of a request which was certainly not made.
    pub async fn call(
        &self,
        mac: &Mac,
        method: &str,
        params: Value,
        deadline: Duration,
    ) -> Result<Result<Value, CallError>, ChannelError> {
        let _seat = self.seats.acquire().await;
        let (mut imsg, until) = self.live_one(mac).await?;
        let answer = imsg.call(method, params, deadline).await;
        // After a send of unknown fate, imsg may refuse all others until it is started again.
        if answer.is_ok() || (method != "send" && matches!(answer, Err(CallError::Refused(_)))) {
            self.keep(mac, imsg, until);
        }
        Ok(answer)
    }

    /// One that has just answered, so that a dead link puts no send in doubt.
    async fn live_one(&self, mac: &Mac) -> Result<(Imsg, Instant), ChannelError> {
        let idle = self.idle.lock().take();
        if let Some(Idle { mut imsg, until, .. }) = idle
            && imsg.ping(PING_DEADLINE).await.is_ok()
        {
            return Ok((imsg, until));
        }
        let mut imsg = Imsg::start(mac)?;
        imsg.ping(READ_DEADLINE).await?;
        Ok((imsg, Instant::now() + LIFE))
    }

    fn keep(&self, mac: &Mac, imsg: Imsg, until: Instant) {
        let taken = CancellationToken::new();
        *self.idle.lock() = Some(Idle { imsg, until, _timer: taken.clone().drop_guard() });
        let idle = Arc::downgrade(&self.idle);
        let stopping = mac.helpers.stopping.clone();
        mac.helpers.background.spawn(async move {
            let end = stopping.run_until_cancelled(sleep_until(until));
            if taken.run_until_cancelled(end).await.is_some()
                && let Some(idle) = idle.upgrade()
            {
                idle.lock().take();
            }
        });
    }
}
