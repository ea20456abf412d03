//! The words of a commit and of its pull request.

use drover_config::Config;
use drover_domain::Failure;
use drover_domain::text::without_folder_note;
use drover_engine::StepContext;
use drover_workspace::{Branch, Worktree};

use crate::work::Work;

const MAX_SUBJECT_CHARS: usize = 72;
const MAX_COPIED_BYTES: u64 = 256 << 10;
/// Shorter values are switches and ports.
const MIN_SECRET_CHARS: usize = 8;
const SECRET_NAMES: [&str; 4] = ["KEY", "TOKEN", "SECRET", "PASS"];

pub struct Message {
    pub subject: String,
    pub body: String,
}

impl Message {
    pub fn parse(text: &str) -> Self {
        let (subject, body) = text.trim().split_once('\n').unwrap_or((text.trim(), ""));
        Self { subject: subject.trim().to_owned(), body: body.trim().to_owned() }
    }

    /// A person's message counts as it is. Otherwise the agent's own `commits` say what was done, or else
    /// the request and the agent's reply.
    pub fn of(work: &Work, commits: &[String], worktree: &Worktree, config: &Config) -> Self {
        if let Some(text) = &work.message {
            return Self::parse(text);
        }
        let subject = work
            .subject
            .clone()
            .or_else(|| work.task.clone())
            .unwrap_or_else(|| format!("Commit the work in {}", worktree.name));
        let text = match commits {
            [only] if only.contains('\n') => only.clone(),
            [only] => format!("{only}\n\n{}", work.summary),
            _ => {
                let listed = commits.iter().filter_map(|it| it.lines().next());
                let listed: String = listed.flat_map(|it| ["\n- ", it]).collect();
                format!("{subject}\n\n{}\n{listed}", work.summary)
            }
        };
        Self::parse(&without_copied_values(config.redactor.clean(text), worktree))
    }

    /// That of a commit which would be made now, as far as it is known without the remote.
    pub async fn next(
        context: &StepContext<'_>,
        work: &Work,
        branch: &Branch,
    ) -> Result<Self, Failure> {
        let mut known = work.shipment.as_ref().map(|it| it.commits.clone()).unwrap_or_default();
        known.push(branch.fork(&branch.head().await?, &[]).await?);
        Ok(Self::of(work, &branch.messages_after(&known).await?, &context.worktree, context.config))
    }

    pub fn whole(&self) -> String {
        format!("{}\n\n{}", self.subject, self.body).trim().to_owned()
    }
}

/// The first sentence of a prompt, as far as it fits.
pub fn subject_of(prompt: &str) -> String {
    let line =
        without_folder_note(prompt).lines().find(|it| !it.trim().is_empty()).unwrap_or_default();
    let sentence = line.split_once(". ").map_or(line, |(first, _)| first);
    let mut subject = String::new();
    for word in
        sentence.split(|it: char| it.is_whitespace() || it.is_control()).filter(|it| !it.is_empty())
    {
        if !subject.is_empty()
            && subject.chars().count() + word.chars().count() >= MAX_SUBJECT_CHARS
        {
            break;
        }
        subject =
            format!("{subject} {word}").trim_start().chars().take(MAX_SUBJECT_CHARS).collect();
    }
    let mut letters = subject.trim_end_matches(['.', ',', ':', ';']).chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// The agent has read files such as `.env`, and may have quoted from them.
fn without_copied_values(mut text: String, worktree: &Worktree) -> String {
    let files = worktree.copied_files().map(|it| worktree.home.join(it));
    let small = files
        .filter(|it| it.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_COPIED_BYTES));
    for content in small.filter_map(|it| std::fs::read_to_string(it).ok()) {
        for line in content.lines() {
            let (name, value) = line.split_once(['=', ':']).unwrap_or(("", line));
            let value =
                value.split(" #").next().unwrap_or(value).trim().trim_matches(['"', '\'', ',']);
            let is_word = value.chars().all(|it| it.is_ascii_lowercase());
            let is_named_secret = SECRET_NAMES.iter().any(|it| name.to_uppercase().contains(it));
            let is_remark = name.is_empty() && value.contains(' ');
            if value.chars().count() >= MIN_SECRET_CHARS
                && (is_named_secret || !is_word)
                && !is_remark
            {
                text = text.replace(value, "(hidden)");
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_the_first_sentence_that_fits() {
        assert_eq!(subject_of("\n  fix the cart. Then test it."), "Fix the cart");
        assert_eq!(subject_of("update v1.2\tnow:\nmore"), "Update v1.2 now");
        assert_eq!(subject_of(&"word ".repeat(40)).len(), 69);
        assert_eq!(subject_of(&"é".repeat(100)).chars().count(), 72);
    }
}
