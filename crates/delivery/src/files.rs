use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::Path;

/// Opens a file that is to be sent. The error completes "was not sent: ".
pub fn open_within(
    folder: Option<&Path>,
    path: &Path,
    limit: u64,
) -> io::Result<impl Read + use<>> {
    let outside = || {
        let folder = folder.map_or("the working folder".into(), Path::to_string_lossy);
        io::Error::other(format!("it is outside {folder}; copy it there first"))
    };
    let folder = folder.ok_or_else(outside)?.canonicalize()?;
    let path = folder.join(path).canonicalize()?;
    if !path.starts_with(&folder) {
        return Err(outside());
    }
    let about = path.metadata()?;
    if !about.is_file() || about.len() == 0 {
        return Err(io::Error::other("it is empty, or no ordinary file"));
    } else if about.len() > limit {
        return Err(io::Error::other(format!("it is larger than {} MiB", limit >> 20)));
    }
    // A link may have been put in its way since the check.
    let file = File::open(&path)?;
    let opened = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    opened.starts_with(&folder).then(|| file.take(limit)).ok_or_else(outside)
}
