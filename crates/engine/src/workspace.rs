//! Whether a name that an agent gave stays inside the workspace.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

/// Where `name` leads, relative to the canonical `workspace`. `None` if outside, or in any doubt.
pub fn locate(workspace: &Path, name: &str) -> Option<PathBuf> {
    let name = name.trim();
    let path = if name.to_ascii_lowercase().starts_with("file:") {
        url::Url::parse(name).ok()?.to_file_path().ok()?
    } else if name.starts_with(['~', '$', '@'])
        || ["://", "{/", ",/"].iter().any(|it| name.contains(it))
    {
        // A home, a variable, a mention, a URL or a glob's alternatives: the agent expands these.
        return None;
    } else {
        workspace.join(name)
    };
    resolve(&path)?.strip_prefix(workspace).ok().map(Path::to_owned)
}

/// Follows links as far as the path exists. What is left must be plain names.
fn resolve(path: &Path) -> Option<PathBuf> {
    match path.symlink_metadata() {
        Ok(_) => path.canonicalize().ok(),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let Component::Normal(name) = path.components().next_back()? else { return None };
            let in_glob = name.to_str()?.split(['{', ',', '}']).any(|part| part == "..");
            (!in_glob).then(|| Some(resolve(path.parent()?)?.join(name)))?
        }
        Err(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_what_stays_inside_is_located() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        let workspace = root.join("work");
        std::fs::create_dir_all(workspace.join("src")).unwrap();
        std::fs::create_dir(root.join("work-2")).unwrap();
        symlink(&root, workspace.join("out")).unwrap();
        symlink(root.join("missing"), workspace.join("dangling")).unwrap();
        let (root, inside) = (root.display(), |name: &str| locate(&workspace, name).is_some());

        for name in
            [".", "src", "src/../new/a.rs", "**/*.{rs,md}", &format!("file://{root}/work/a%20b")]
        {
            assert!(inside(name), "{name}");
        }
        for name in [
            "..",
            "../work-2",
            "/etc/passwd",
            " /etc/passwd",
            "out/secret",
            "out/*",
            "dangling",
            "new/../../x",
            "out/../x",
            "~/.ssh",
            "$HOME/x",
            "{/etc,a}/*",
            "{..,a}/*",
            "https://example.com/a",
            "file:///etc/passwd",
            "FILE:/etc/passwd",
            &format!("file://{root}/work/%2e%2e/x"),
        ] {
            assert!(!inside(name), "{name}");
        }
    }
}
