//! How a stand-in keeps its conversation.

use std::path::Path;

use serde_json::Value;

/// Replaces the file in one step, since tests kill the stand-in at any moment.
pub fn save(file: &Path, content: &Value) {
    let folder = file.parent().unwrap();
    std::fs::create_dir_all(folder).unwrap();
    let draft = file.with_extension("new");
    std::fs::write(&draft, content.to_string()).unwrap();
    std::fs::rename(draft, file).unwrap();
}
