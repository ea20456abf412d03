//! An id holds the time at which it was made.

use jiff::Timestamp;

const EPOCH_MS: i64 = 1_420_070_400_000;
const TIME_SHIFT: u32 = 22;

pub fn time(id: &str) -> Timestamp {
    Timestamp::from_millisecond((id.parse::<i64>().unwrap_or(0) >> TIME_SHIFT) + EPOCH_MS)
        .unwrap_or_default()
}

pub fn first_at(time: Timestamp) -> i64 {
    (time.as_millisecond() - EPOCH_MS).max(0) << TIME_SHIFT
}
