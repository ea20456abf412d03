//! The turns to which a session can be rewound, as a list for people.

use drover_domain::clock::age;
use drover_domain::text::without_folder_note;
use drover_engine::Turns;
use drover_store::Checkpoint;

use crate::sessions::one_line;

pub const NONE: &str =
    "There is no turn to go back to: none has changed a file, or all that did have been undone.";
const PROMPT_CHARS: usize = 50;

pub fn title(turn: &Checkpoint) -> String {
    match one_line(without_folder_note(&turn.prompt), PROMPT_CHARS) {
        title if title.is_empty() => "(in the background)".to_owned(),
        title => title,
    }
}

/// `number` counts back from 1.
pub fn line(number: usize, turn: &Checkpoint) -> String {
    let changes = turn.changes.as_ref().map(|it| format!(" · {it}")).unwrap_or_default();
    format!("{number}. “{}” · {}{changes}", title(turn), age(turn.alive_at))
}

/// The number in such a list, which is shorter than any session's short name.
pub fn number(word: &str) -> Option<Turns> {
    let word = word.trim_end_matches('.');
    word.parse().ok().filter(|_| word.len() <= 3).map(Turns::Count)
}

/// A number, or else a run's id.
pub fn turns(word: &str) -> Result<Turns, String> {
    number(word).map_or_else(|| word.parse().map(Turns::Since).map_err(|it| format!("{it}")), Ok)
}
