use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use drover_config::StatePaths;
use drover_domain::{Failure, FailureKind};
use drover_store::Store;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::{DATABASE, LEFT_OUT, unusable, workroom};

type Archive<'a> = tar::Builder<GzEncoder<&'a File>>;

/// Writes a `.tar.gz` that only its owner can read: whole or not at all, and never over another file.
/// Returns the links at the top of the state folder. They are kept as links, without what they lead to.
pub async fn create(store: &Store, paths: &StatePaths, to: &Path) -> Result<Vec<PathBuf>, Failure> {
    if to.exists() {
        return Err(
            FailureKind::Input.because(format!("{} exists. Choose another name.", to.display()))
        );
    }
    let room = workroom(paths)?;
    let database = room.path().join(DATABASE);
    store.copy_to(&database).await?;

    let draft = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to)).map_err(unusable(to))?;
    let mut archive = Archive::new(GzEncoder::new(draft.as_file(), Compression::fast()));
    archive.follow_symlinks(false);
    add(&mut archive, &database, Path::new(DATABASE)).map_err(unusable(to))?;
    let mut folders = vec![paths.state().to_owned()];
    let mut links = Vec::new();
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
            let name = path.strip_prefix(paths.state()).unwrap_or(&path);
            if path == draft.path() || LEFT_OUT.iter().chain(&[DATABASE]).any(|it| name == *it) {
                continue;
            }
            links.extend((folder == paths.state() && path.is_symlink()).then(|| path.clone()));
            match add(&mut archive, &path, name) {
                Ok(true) => folders.push(path),
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(unusable(&path)(error));
                }
                _ => {}
            }
        }
    }
    archive
        .into_inner()
        .and_then(GzEncoder::finish)
        .and_then(File::sync_all)
        .map_err(unusable(to))?;
    draft.persist_noclobber(to).map(|_| links).map_err(|error| unusable(to)(error.error))
}

/// Returns whether it is a folder.
fn add(archive: &mut Archive<'_>, path: &Path, name: &Path) -> io::Result<bool> {
    let about = fs::symlink_metadata(path)?;
    if about.is_file() {
        let mut header = tar::Header::new_gnu();
        header.set_metadata(&about);
        // A file that changes as it is read must still fill exactly what its header says.
        let content = File::open(path)?.chain(io::repeat(0)).take(about.len());
        archive.append_data(&mut header, name, content)?;
    } else if about.is_dir() || about.is_symlink() {
        archive.append_path_with_name(path, name)?;
    }
    Ok(about.is_dir())
}
