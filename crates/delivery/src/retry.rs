use std::time::Duration;

use drover_domain::chat::ChannelError;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// At this pace a link that keeps failing stays under Discord's 1000 logins a day.
const LONGEST_PAUSE: Duration = Duration::from_mins(2);
const TRIES: u32 = 6;

/// The pause after this many failures in a row, and no less than the platform `asked` for.
pub fn backoff(failures: u32, asked: Duration) -> Duration {
    FIRST_PAUSE
        .saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)))
        .min(LONGEST_PAUSE)
        .max(asked)
}

/// Adds up to a quarter, so that what failed together is not tried again together.
pub fn with_jitter(pause: Duration) -> Duration {
    pause.saturating_add(pause.min(LONGEST_PAUSE).mul_f64(fastrand::f64() / 4.0))
}

/// Tries a few times, for a call whose repeat does no harm.
pub async fn persist<T, F: Future<Output = Result<T, ChannelError>>>(
    call: impl Fn() -> F,
) -> Result<T, ChannelError> {
    for failures in 1..TRIES {
        let result = call().await;
        match result.as_ref().err().and_then(ChannelError::pause) {
            Some(asked) if asked <= LONGEST_PAUSE => {
                tokio::time::sleep(with_jitter(backoff(failures, asked))).await;
            }
            _ => return result,
        }
    }
    call().await
}

#[cfg(test)]
mod tests {
    use drover_domain::chat::Fault;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn pauses_double_honour_the_platform_and_end() {
        let time_of = async |fault: Fault| {
            fastrand::seed(7);
            let start = Instant::now();
            persist(|| async { Err::<(), _>(fault.clone().because("")) }).await.unwrap_err();
            start.elapsed().as_millis()
        };
        // The timer counts whole milliseconds, and rounds up.
        let sum_of = |pauses: [u64; 5]| {
            fastrand::seed(7);
            let jittered = pauses
                .map(|ms| with_jitter(Duration::from_millis(ms)).as_nanos().div_ceil(1_000_000));
            for (pause, jittered) in pauses.map(u128::from).into_iter().zip(jittered) {
                assert!(pause < jittered && jittered <= pause + pause.div_ceil(4));
            }
            jittered.into_iter().sum::<u128>()
        };
        assert_eq!(time_of(Fault::Unknown).await, sum_of([250, 500, 1000, 2000, 4000]));
        let asked = Fault::Later(Duration::from_secs(3));
        assert_eq!(time_of(asked).await, sum_of([3000, 3000, 3000, 3000, 4000]));
        assert_eq!(time_of(Fault::Refused).await, 0);
        assert_eq!(backoff(u32::MAX, Duration::ZERO), LONGEST_PAUSE);
    }
}
