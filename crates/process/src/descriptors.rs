//! This process's file descriptors.

use std::os::fd::RawFd;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

const LIST: &str = "/dev/fd";

/// How many files this process may have open.
pub fn descriptor_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Whether this many more can be opened. Finding out opens none.
pub fn has_spare_descriptors(count: usize) -> bool {
    // From 6.2 on, Linux gives the number of open ones as the list's size, which spares a call for each.
    match std::fs::metadata(LIST).map(|it| it.len()) {
        Ok(open @ 1..) if cfg!(target_os = "linux") => {
            descriptor_limit().saturating_sub(open) >= count as u64
        }
        _ => are_free_below(descriptor_limit(), count),
    }
}

fn are_free_below(limit: u64, count: usize) -> bool {
    // The lowest free number is always given out, so the free ones are mostly at the top.
    let is_free = |it: &u64| Path::new(LIST).join(it.to_string()).symlink_metadata().is_err();
    (0..limit).rev().filter(is_free).take(count).count() == count
}

/// Closes all but stdin, stdout and stderr. Call it before this process opens anything.
///
/// Whoever started Drover may have left it descriptors. And macOS marks a new one as not to be inherited
/// in a second step, so a start on another thread can come between. No agent must get either kind.
#[expect(unsafe_code, reason = "nothing owns a descriptor that was inherited")]
pub(crate) fn close_inherited() {
    let entries = std::fs::read_dir(LIST).into_iter().flatten().flatten();
    let listed: Vec<RawFd> =
        entries.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    // The list names the descriptor that it was read by, which is closed by now.
    let is_open = |it: &RawFd| Path::new(LIST).join(it.to_string()).symlink_metadata().is_ok();
    for descriptor in listed.into_iter().filter(|it| *it > 2).filter(is_open) {
        // SAFETY: it is open, and this process has opened none itself, so no value owns it.
        unsafe { rustix::io::close(descriptor) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_streams_are_not_free_and_the_highest_numbers_are() {
        assert!(!are_free_below(3, 1));
        assert!(are_free_below(descriptor_limit(), 16));
    }
}
