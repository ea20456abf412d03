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

/// Tries a few times, for a call whose repeat does no harm.
pub async fn persist<T, F: Future<Output = Result<T, ChannelError>>>(
    call: impl Fn() -> F,
) -> Result<T, ChannelError> {
    for failures in 1..TRIES {
        let result = call().await;
        match result.as_ref().err().and_then(ChannelError::pause) {
            Some(asked) if asked <= LONGEST_PAUSE => {
                tokio::time::sleep(backoff(failures, asked)).await;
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
            let start = Instant::now();
            persist(|| async { Err::<(), _>(fault.clone().because("")) }).await.unwrap_err();
            start.elapsed().as_millis()
        };
        assert_eq!(time_of(Fault::Unknown).await, 250 + 500 + 1000 + 2000 + 4000);
        assert_eq!(time_of(Fault::Later(Duration::from_secs(3))).await, 4 * 3000 + 4000);
        assert_eq!(time_of(Fault::Refused).await, 0);
        assert_eq!(backoff(u32::MAX, Duration::ZERO), LONGEST_PAUSE);
    }
}
