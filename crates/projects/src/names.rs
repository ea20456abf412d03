//! What each project is called, and which one a typed name means.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::{Project, Projects, Source};

const MAX_CHOICES: usize = 8;
/// From 0 to 1. One wrong letter in a name of four passes.
const NEAR: f64 = 0.65;
const MAX_NAME_BYTES: usize = 256;

pub enum Lookup<'a> {
    Whole(&'a Project),
    /// The only name that holds the text.
    Part(&'a Project),
    Several(Vec<&'a Project>),
    /// No name holds it. These are spelt much the same, and there may be none.
    Near(Vec<&'a Project>),
}

impl Projects {
    /// Case does not matter.
    pub fn look_up(&self, text: &str) -> Lookup<'_> {
        let text = text.trim().trim_end_matches(['.', ',', '/']).to_lowercase();
        let those = |fits: &dyn Fn(&str) -> bool| -> Vec<_> {
            self.0.iter().filter(|it| fits(&it.name.to_lowercase())).take(MAX_CHOICES).collect()
        };
        if text.is_empty() || text.len() > MAX_NAME_BYTES {
            return Lookup::Near(Vec::new());
        } else if let [only] = those(&|name| name == text)[..] {
            return Lookup::Whole(only);
        }
        let holders = those(&|name| name.contains(&text));
        match holders[..] {
            [] => Lookup::Near(those(&|name| {
                strsim::normalized_damerau_levenshtein(name, &text) >= NEAR
            })),
            [only] => Lookup::Part(only),
            _ => Lookup::Several(holders),
        }
    }
}

/// Names each project that is no entry after its folder, with as many of the folders above as tell it apart.
pub fn give(projects: &mut [Project]) {
    let deepest = projects.iter().map(|it| it.path.iter().count()).max().unwrap_or(0);
    for parts in 1..=deepest {
        let mut bearers = HashMap::<_, usize>::new();
        for project in &*projects {
            *bearers.entry(project.name.to_lowercase()).or_default() += 1;
        }
        for project in projects.iter_mut().filter(|it| it.source != Source::Entry) {
            if project.name.is_empty() || bearers.get(&project.name.to_lowercase()) > Some(&1) {
                project.name = end_of(&project.path, parts);
            }
        }
    }
}

fn end_of(path: &Path, parts: usize) -> String {
    let end: PathBuf = path.iter().skip(path.iter().count().saturating_sub(parts)).collect();
    end.to_string_lossy().into_owned()
}
