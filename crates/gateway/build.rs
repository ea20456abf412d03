//! Compresses the page's files, and lists them for `page.rs`.

use std::error::Error;
use std::fmt::Write as _;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write as _;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;

const PAGE: &str = "../../page/src";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={PAGE}");
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    let mut table = String::new();
    for (index, file) in files(Path::new(PAGE))?.iter().enumerate() {
        let content = fs::read(file)?;
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(&content)?;
        fs::write(out.join(format!("{index}.gz")), encoder.finish()?)?;
        let mut hasher = DefaultHasher::new();
        content.hash(&mut hasher);
        let path = file.strip_prefix(PAGE)?.to_string_lossy();
        let etag = format!("W/\"{:x}\"", hasher.finish());
        writeln!(
            table,
            "File {{ path: {path:?}, etag: {etag:?}, gzip: include_bytes!(\"{index}.gz\") }},"
        )?;
    }
    Ok(fs::write(out.join("files.rs"), format!("&[{table}]"))?)
}

/// Type declarations are left out, as no browser reads them.
fn files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in folder.read_dir()? {
        match entry?.path() {
            path if path.is_dir() => found.extend(files(&path)?),
            path if path.extension().is_some_and(|it| it == "ts") => {}
            path => found.push(path),
        }
    }
    found.sort();
    Ok(found)
}
