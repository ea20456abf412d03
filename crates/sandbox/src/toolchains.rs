//! What package managers need in a sandbox: their registries, and caches that they can write.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use drover_domain::Endpoint;
use drover_process::Environment;

use crate::{Entry, Error, Mount, Policy};

#[rustfmt::skip]
const REGISTRIES: &[&str] = &[
    "registry.npmjs.org", "registry.yarnpkg.com",
    "pypi.org", "files.pythonhosted.org",
    "index.crates.io", "static.crates.io",
    "proxy.golang.org", "sum.golang.org",
    "repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org",
    "rubygems.org", "index.rubygems.org",
];

/// Each variable moves a cache to the folder of that name. Go's builds, pip and uv follow the first.
const CACHES: [(&str, &str); 7] = [
    ("XDG_CACHE_HOME", "cache"),
    ("npm_config_cache", "npm"),
    ("YARN_GLOBAL_FOLDER", "yarn"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("GOPATH", "go"),
    ("GRADLE_USER_HOME", "gradle"),
    ("MAVEN_USER_HOME", "maven"),
];
const CARGO_CACHES: [&str; 2] = ["registry", "git"];

pub fn registries() -> impl Iterator<Item = Endpoint> {
    REGISTRIES.iter().filter_map(|it| it.parse().ok())
}

impl Policy {
    /// Gives each package manager a cache in `folder`. The user's own hold programs that run outside.
    pub fn give_caches(&mut self, folder: &Path, env: &mut Environment) -> Result<(), Error> {
        let home = env.get("HOME").map(PathBuf::from).unwrap_or_default();
        for (variable, name) in CACHES {
            env.set(variable, self.cache(folder, name)?);
        }
        // Before Maven 3.9 only this option moves the repository, and it cannot hold a space.
        let repository = folder.join("maven/repository").display().to_string();
        if env.get("MAVEN_OPTS").is_none() && !repository.contains(char::is_whitespace) {
            env.set("MAVEN_OPTS", format!("-Dmaven.repo.local={repository}"));
        }
        if let Some(registry) = npm_registry(&home).filter(|_| !names_npm_registry(env)) {
            env.set("npm_config_registry", registry);
        }

        let own = self.cache(folder, "cargo")?;
        let users = env.get("CARGO_HOME").map_or_else(|| home.join(".cargo"), PathBuf::from);
        self.keep_visible(&users);
        let Some(users) = users.canonicalize().ok().filter(|it| *self.at(it) == Mount::ReadOnly)
        else {
            env.set("CARGO_HOME", own);
            return Ok(());
        };
        // Cargo's home also has its settings and programs, so only the caches in it are replaced.
        let is_cache = |name: &str| CARGO_CACHES.contains(&name) || name.contains("-cache");
        self.shadow(&users, |name| if is_cache(name) { Entry::Missing } else { Entry::ReadOnly })?;
        for name in CARGO_CACHES {
            let cache = self.cache(&own.with_file_name(""), &format!("cargo-{name}"))?;
            self.mount(&users.join(name), Mount::Link(cache));
        }
        // The sandboxes that share the caches must share their locks.
        for name in [".package-cache", ".package-cache-mutate"] {
            self.mount(&users.join(name), Mount::Link(own.join(name)));
        }
        Ok(())
    }

    fn cache(&mut self, folder: &Path, name: &str) -> Result<PathBuf, Error> {
        let path = folder.join(name);
        DirBuilder::new().recursive(true).mode(0o700).create(&path).map_err(Error::at(&path))?;
        self.write(&path).map(|()| path)
    }
}

fn names_npm_registry(env: &Environment) -> bool {
    ["npm_config_registry", "NPM_CONFIG_REGISTRY"].iter().any(|it| env.get(it).is_some())
}

/// `.npmrc` is hidden for its tokens, and npm must still use the mirror that it names.
fn npm_registry(home: &Path) -> Option<String> {
    let text = fs::read_to_string(home.join(".npmrc")).ok()?;
    let mut settings =
        text.trim_start_matches('\u{feff}').lines().filter_map(|it| it.split_once('='));
    let (_, address) = settings.rfind(|(key, _)| key.trim() == "registry")?;
    let address = address.trim().trim_matches(['"', '\'']);
    (!address.contains(['@', '$'])).then(|| address.to_owned())
}
