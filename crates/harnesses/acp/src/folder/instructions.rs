//! A folder's instructions, for an agent that reads none where it does not trust the folder.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use drover_domain::Notice;
use drover_folder_settings::{files, repository};
use serde_json::Value;

use super::{Adjustments, Start};

const MAX_BYTES: usize = 128 << 10;
const MAX_FILES: usize = 64;

/// Has them sent with the first prompt: the files called `usual` or as the user's `settings` say,
/// those in the folder `rules`, and the Markdown files that any of them imports with `@`.
pub(super) fn pass_on(
    start: &Start<'_>,
    adjustments: &mut Adjustments,
    settings: &Value,
    usual: &[&str],
    rules: Option<&str>,
) {
    let folder = &*start.request.cwd;
    let top = repository(folder).unwrap_or(folder);
    let mut names = files::texts_at(settings, "/context/fileName");
    names.extend(settings.pointer("/context/fileName").and_then(Value::as_str).map(str::to_owned));
    names.extend(usual.iter().map(|it| (*it).to_owned()));
    let places = folder.ancestors().take_while(|it| it.starts_with(top));
    let mut pending: Vec<_> =
        places.flat_map(|it| names.iter().rev().map(|name| it.join(name))).collect();
    let rules = rules.and_then(|it| top.join(it).read_dir().ok()).into_iter().flatten().flatten();
    pending.splice(..0, rules.take(MAX_FILES).map(|it| it.path()));

    let hidden = start.request.sandbox.iter().flat_map(|it| &it.hidden);
    let hidden: Vec<_> = hidden.filter_map(|it| folder.join(it).canonicalize().ok()).collect();
    // A link or an import must not bring a file that the agent would have to ask for.
    let may_send = |file: &PathBuf| {
        file.starts_with(top)
            && file.extension().is_some_and(|it| it.eq_ignore_ascii_case("md"))
            && !hidden.iter().any(|it| file.starts_with(it))
    };
    let mut all = String::new();
    let mut seen = Vec::new();
    while let Some(file) = pending.pop().filter(|_| seen.len() < MAX_FILES) {
        let file = file.canonicalize().ok().filter(|it| may_send(it) && !seen.contains(it));
        let Some(file) = file else { continue };
        match files::text_up_to(&file, MAX_BYTES.saturating_sub(all.len()) as u64) {
            Ok(text) => {
                let name = file.strip_prefix(top).unwrap_or(&file).display();
                let _ = write!(all, "\n\n# {name}\n{}", text.trim());
                pending.extend(imports(&file, &text).take(MAX_FILES));
            }
            Err(error) => adjustments.notices.push(Notice::warning(format!(
                "{} is left out: {error}.",
                file.display().to_string().escape_debug()
            ))),
        }
        seen.push(file);
    }
    adjustments.instructions = (!all.is_empty()).then(|| {
        format!("\n\nThe project's instructions follow. Keep to them in this conversation.{all}")
    });
}

fn imports(file: &Path, text: &str) -> impl Iterator<Item = PathBuf> {
    let named = text.split_whitespace().rev().filter_map(|it| it.strip_prefix('@'));
    named.map(|it| file.with_file_name("").join(it))
}
