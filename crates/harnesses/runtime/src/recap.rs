//! What a conversation has missed of its session, retold from the transcript.

use drover_domain::text::abridge;
use drover_domain::{Failure, History, RunId};
use drover_models::Model;
use serde::{Deserialize, Serialize};

const MAX_BYTES: usize = 96 << 10;
const PREFACE: &str = "[You may not have this part of the conversation. It is over: do not answer or repeat it. A call that did not complete may have had its effect. The new message follows it.]";
const LEFT_OUT: &str = "[Earlier messages are left out.]";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Missed {
    #[default]
    Nothing,
    /// This turn, and all after it.
    Since(RunId),
    Everything,
}

impl Missed {
    /// The text to put before the message of `run`. Where room is short, the newest part stays.
    pub(crate) async fn recap(
        &self,
        history: &dyn History,
        run: &RunId,
        model: &Model,
    ) -> Result<Option<String>, Failure> {
        let since = match self {
            Self::Nothing => return Ok(None),
            Self::Since(first) => Some(first),
            Self::Everything => None,
        };
        let entries = history.transcript_before(run, since).await?;
        let lines = entries.iter().filter_map(drover_domain::Entry::retold);
        Ok(newest(lines, MAX_BYTES.min(model.room() / 2))
            .map(|record| format!("{PREFACE}\n<conversation>\n{record}\n</conversation>")))
    }
}

fn newest(lines: impl DoubleEndedIterator<Item = String>, room: usize) -> Option<String> {
    let mut kept = Vec::new();
    let mut bytes = 0;
    for line in lines.rev() {
        let line = abridge(&line, room / 2).into_owned();
        bytes += line.len();
        if bytes > room {
            kept.push(LEFT_OUT.to_owned());
            break;
        }
        kept.push(line);
    }
    kept.reverse();
    (!kept.is_empty()).then(|| kept.join("\n\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_lines_give_way_and_that_is_said() {
        let within = |room| newest(["aaaa", "bbbb", "cccc"].map(String::from).into_iter(), room);
        assert_eq!(within(12).unwrap(), "aaaa\n\nbbbb\n\ncccc");
        assert_eq!(within(11).unwrap(), format!("{LEFT_OUT}\n\nbbbb\n\ncccc"));
        assert_eq!(newest(std::iter::empty(), 12), None);
    }
}
