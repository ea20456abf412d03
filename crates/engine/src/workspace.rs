//! Whether a name that an agent gave stays inside the workspace.

use std::path::{Path, PathBuf};

use drover_config::follow_links;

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
    let inside = follow_links(&path).ok()?.strip_prefix(workspace).ok()?.to_owned();
    let climbs_in_a_glob = inside.to_str()?.split(['{', ',', '}', '/']).any(|part| part == "..");
    (!climbs_in_a_glob).then_some(inside)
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
