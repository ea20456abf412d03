//! Keeps an idle supervisor, host or gateway small.

use procfs::process::{MMPermissions, MMapPath, Process};
use rustix::mm::{Advice, madvise};

/// Unmaps the pages of code that starting up touched. The kernel maps them in large batches, so
/// they are most of such a process's memory, though it needs none of them while it waits.
#[expect(unsafe_code, reason = "there is no safe way to give mapped pages back")]
pub fn unmap_clean_pages() {
    let Ok(maps) = Process::myself().and_then(|process| process.smaps()) else { return };
    let is_code = |file: &MMapPath| {
        maps.iter().any(|it| it.pathname == *file && it.perms.contains(MMPermissions::EXECUTE))
    };
    let clean: Vec<_> = (maps.iter())
        .filter(|map| matches!(map.pathname, MMapPath::Path(_)) && is_code(&map.pathname))
        .filter(|map| !map.perms.contains(MMPermissions::WRITE))
        .filter(|map| map.extension.map.get("Anonymous") == Some(&0))
        .filter_map(|map| {
            Some((usize::try_from(map.address.0).ok()?, usize::try_from(map.address.1).ok()?))
        })
        .collect();
    for (start, end) in clean {
        let address = std::ptr::with_exposed_provenance_mut(start);
        // SAFETY: the range is a read-only part of the executable or of a library, neither of which is ever
        // unloaded. No page of it differs from the file, so a later access reads the same bytes again.
        let _ = unsafe { madvise(address, end - start, Advice::LinuxDontNeed) };
    }
}
