//! Telling from a file's times whether it has changed, although the clock behind them ticks coarsely.

use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use rustix::fs::Stat;

/// How far a file's time can be behind the moment of its change, by Linux's slowest timer.
const TICK: Duration = Duration::from_millis(10);
/// The same on a file system that keeps whole seconds, or even ones.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// A digest that changes whenever its file does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp(u64);

/// One look at a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sighting {
    digest: u64,
    pub changed_at: Timestamp,
}

impl Stamp {
    /// It stands for no state, so its file always counts as changed.
    pub const UNKNOWN: Self = Self(0);

    /// Returns it with the bytes that follow.
    pub fn read(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (digits, rest) = bytes.split_first_chunk::<16>()?;
        Some((Self(u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?), rest))
    }

    pub fn write(self, bytes: &mut Vec<u8>) {
        let mut digits = [b'0'; 16];
        let _ = hex::encode_to_slice(self.0.to_be_bytes(), &mut digits);
        bytes.extend(digits);
    }
}

impl Sighting {
    #[allow(clippy::useless_conversion, reason = "the fields' types differ between systems")]
    pub fn of(stat: &Stat) -> Self {
        let times = [stat.st_mtime, stat.st_ctime].map(i64::from);
        let fractions =
            [stat.st_mtime_nsec, stat.st_ctime_nsec].map(|it| it.try_into().unwrap_or(0));
        Self::new(stat.st_ino.into(), stat.st_size.try_into().unwrap_or(0), times, fractions)
    }

    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::from)
    }

    /// A missing file has left its mark on the nearest folder that is still there.
    pub fn at_or_above(path: &Path) -> Option<Self> {
        path.ancestors().find_map(Self::at)
    }

    fn new(inode: u64, size: u64, times: [i64; 2], fractions: [i64; 2]) -> Self {
        let mut hasher = DefaultHasher::new();
        (inode, size, times, fractions).hash(&mut hasher);
        let changed_at = Timestamp::new(times[1], fractions[1].try_into().unwrap_or(0));
        Self { digest: hasher.finish(), changed_at: changed_at.unwrap_or_default() }
    }

    fn is_coarse(self) -> bool {
        self.changed_at.subsec_nanosecond() == 0
    }

    pub fn may_be_after(self, time: Timestamp) -> bool {
        let tick = if self.is_coarse() { COARSE_TICK } else { TICK };
        self.changed_at.checked_add(tick).is_ok_and(|it| it > time)
    }

    /// For a file that is read after [`await_tick`].
    pub fn stamp_at(self, now: Timestamp) -> Stamp {
        if self.is_coarse() { self.stamp_if_before(now) } else { Stamp(self.digest) }
    }

    /// For a file that has been read at `time` or later.
    pub fn stamp_if_before(self, time: Timestamp) -> Stamp {
        if self.may_be_after(time) { Stamp::UNKNOWN } else { Stamp(self.digest) }
    }
}

impl From<&Metadata> for Sighting {
    fn from(it: &Metadata) -> Self {
        Self::new(it.ino(), it.len(), [it.mtime(), it.ctime()], [it.mtime_nsec(), it.ctime_nsec()])
    }
}

/// Waits until a further change to a file that was changed at `time` would give it another stamp.
pub async fn await_tick(time: Timestamp) {
    let age = Timestamp::now().duration_since(time).try_into().unwrap_or_default();
    tokio::time::sleep(TICK.saturating_sub(age)).await;
}

/// A text that changes when one of a few files does.
pub fn stamp_of(files: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
    let stamp =
        |it: Metadata| format!("{} {} {}.{}", it.ino(), it.len(), it.ctime(), it.ctime_nsec());
    files
        .into_iter()
        .map(|it| it.as_ref().metadata().map(stamp).unwrap_or_default() + ";")
        .collect()
}
