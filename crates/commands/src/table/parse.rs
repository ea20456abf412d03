//! Finding the command with which a message begins.

use drover_engine::ConfigSnapshot;

use super::{COMMANDS, Command, ModelVerb, Verb, family};

const INVISIBLE: [char; 5] = ['\u{feff}', '\u{200b}', '\u{200e}', '\u{200f}', '\u{2060}'];

/// The command that `message` begins with, and the rest of it. That may be one of a runtime's, even
/// while those are off, so that the sender learns why.
pub fn parse_for<'a>(snapshot: &ConfigSnapshot, message: &'a str) -> Option<(Command, &'a str)> {
    parse(message).or_else(|| {
        let after_slash = unwrapped(message).strip_prefix('/')?;
        snapshot.runtimes.threads().iter().find_map(|it| {
            let rest = after_words(after_slash, it.id())?;
            family(it.id()).find_map(|command| match command.name {
                "" => Some((command, rest)),
                name => Some((command, after_words(rest, name)?)),
            })
        })
    })
}

fn parse(message: &str) -> Option<(Command, &str)> {
    let message = unwrapped(message);
    COMMANDS.iter().find_map(|command| Some((*command, after_words(message, command.name)?)))
}

/// Pasting brings invisible marks, and from a page of docs, backticks.
fn unwrapped(message: &str) -> &str {
    let message = message.trim_start_matches(|c: char| c.is_whitespace() || INVISIBLE.contains(&c));
    message.strip_prefix('`').and_then(|it| it.trim_end().strip_suffix('`')).unwrap_or(message)
}

fn after_words<'a>(message: &'a str, words: &str) -> Option<&'a str> {
    let rest = words.split(' ').try_fold(message, |text, name| {
        let (word, rest) = text.split_at_checked(name.len())?;
        // Two spaces make a phone add a full stop.
        let rest = if rest.trim_end() == "." { "" } else { rest.strip_prefix(':').unwrap_or(rest) };
        let is_whole = rest.chars().next().is_none_or(char::is_whitespace);
        (is_whole && word.eq_ignore_ascii_case(name)).then(|| rest.trim_start())
    })?;
    Some(rest.trim_end())
}

/// Whoever gets its link or its code can log the agent in to an account of their own.
pub fn is_login(message: &str) -> bool {
    parse(message).is_some_and(|(command, _)| command.verb == Verb::Login)
}

/// The question, if the message is `/btw`.
pub fn side_question(message: &str) -> Option<&str> {
    parse(message)
        .filter(|(command, _)| command.verb == Verb::ForModels(ModelVerb::SideQuestion))
        .map(|(_, question)| question)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_whole_words_at_the_start() {
        for (message, expected) in [
            ("/acp set-mode plan", Some(("/acp set-mode", "plan"))),
            ("\u{feff} /ACP\u{a0} Set  a  b\r\n", Some(("/acp set", "a  b"))),
            ("/queue: collect", Some(("/queue", "collect"))),
            ("/acp spwan x", Some(("/acp", "spwan x"))),
            ("\u{200e}/Status. ", Some(("/status", ""))),
            ("`/acp spawn x --bind here`", Some(("/acp spawn", "x --bind here"))),
            ("/acpx", None),
            ("/status.txt is missing", None),
            ("/sta日本", None),
            ("what does /acp do?", None),
        ] {
            assert_eq!(parse(message).map(|(it, rest)| (it.name, rest)), expected, "{message}");
        }
    }
}
