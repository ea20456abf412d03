//! What each of our parsers must do with any input. `cargo xtask fuzz` searches for a breach with
//! libFuzzer, and the test here tries seeded inputs.

#![allow(clippy::missing_panics_doc, clippy::unwrap_used, reason = "a panic is a finding")]

use drover_commands::words;
use drover_delivery::Document;
use drover_domain::SessionKey;
use drover_domain::chat::{Action, Peer, Traits, phone_number};
use drover_rpc::{Connection, Framing};
use drover_testkit::chat::Platform;
use tokio::io::AsyncReadExt;

static PLATFORMS: [(Platform, &Traits); 5] = [
    (Platform::Telegram, &drover_telegram::TRAITS),
    (Platform::Discord, &drover_discord::TRAITS),
    (Platform::Slack, &drover_slack::TRAITS),
    (Platform::WhatsApp, &drover_whatsapp::CLOUD_TRAITS),
    (Platform::IMessage, &drover_imessage::TRAITS),
];

/// A stream gives the same messages wherever a read ends.
pub fn frames(bytes: &[u8]) {
    drop(serde_json::from_slice::<drover_protocol::Frame>(bytes));
    let read = async |framing, cut| {
        let (first, second) = bytes.split_at(cut);
        let mut connection = Connection::framed(first.chain(second), tokio::io::sink(), framing);
        let mut seen = Vec::new();
        while let Ok(message) = connection.recv(|_, message| Some(format!("{message:?}"))).await {
            seen.extend(message);
        }
        seen
    };
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        for framing in [Framing::Lines, Framing::Headers] {
            assert_eq!(read(framing, 0).await, read(framing, bytes.len() / 2).await);
        }
    });
}

/// Reading comes to an end, and takes nothing that was not written.
pub fn commands(text: &str) {
    assert!(
        drover_commands::table::side_question(text).is_none_or(|question| text.contains(question))
    );
    let (value, flags) = words::until_flag(text);
    assert!(text.contains(value) && text.ends_with(flags));
    assert!(flags.trim().is_empty() || words::flag(flags).is_some());
    let mut rest = text;
    while let Some((word, after)) = words::first(rest) {
        assert!(word.len() + after.len() <= rest.len() && after.len() < rest.len());
        rest = after;
    }
    if let Ok(action) = text.parse::<Action>() {
        assert_eq!(action.to_string().parse(), Ok(action));
    }
}

/// A key as Drover prints or stores it names the same session again.
pub fn keys(text: &str) {
    let main = "main".parse().unwrap();
    let typed = SessionKey::resolve(text, None, &main);
    for key in [&text.parse(), &typed].into_iter().flatten() {
        assert_eq!(key.to_string().parse().as_ref(), Ok(key));
    }
    if let Ok(key) = typed {
        assert_eq!(SessionKey::resolve(&key.to_string(), None, &main), Ok(key));
    }
}

/// An id as Drover spells it is read as itself.
pub fn addresses(text: &str) {
    if let Some(number) = phone_number(text) {
        assert_eq!(phone_number(&number), Some(number));
    }
    for (platform, traits) in PLATFORMS {
        let peer = Peer::read(text, &platform.name().parse().unwrap());
        assert!(text.contains(peer.id));
        if let Some(id) = (traits.read_id)(peer.id) {
            assert_eq!((traits.read_id)(&id), Some(id), "{platform:?}");
        }
    }
}

/// Each piece fits and pings nobody, and together they hold the whole. Telegram, which alone refuses
/// broken markup, takes each.
pub fn markdown(text: &str) {
    const LIMIT: usize = 200;
    let document = Document::markdown(text);
    for (platform, traits) in PLATFORMS {
        let [pieces, whole] = [LIMIT, usize::MAX].map(|it| document.pieces(&traits.dialect, it));
        for piece in &pieces {
            assert!(piece.markup.encode_utf16().count() <= LIMIT, "{platform:?}: {piece:?}");
            let fault = platform.read(&piece.markup).err();
            let fault = fault.filter(|it| match platform {
                Platform::Telegram => true,
                Platform::Slack => it.contains("a ping"),
                // On Discord the request itself forbids pings, and the others have none in a text.
                _ => false,
            });
            assert_eq!(fault, None, "{platform:?}: {piece:?}");
        }
        let [pieces, whole] = [pieces, whole].map(|posts| {
            posts.iter().flat_map(|it| it.plain.split_whitespace()).collect::<String>()
        });
        assert_eq!(pieces, whole, "{platform:?}");
    }
}

/// A file and a patch, with a NUL between. Hunks that change nothing keep every byte, and others
/// change the number of lines by what they add and take.
pub fn patches(input: &str) {
    let (text, patch) = input.split_once('\0').unwrap_or((input, ""));
    let patch: Vec<_> = patch.lines().collect();
    let Ok(result) = drover_tools::apply_hunks(text, &patch) else { return };
    let [added, taken] =
        ['+', '-'].map(|it| patch.iter().filter(|line| line.starts_with(it)).count());
    if added + taken == 0 {
        assert_eq!(result, text);
    } else if text.ends_with('\n') {
        assert_eq!(result.matches('\n').count() + taken, text.matches('\n').count() + added);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The entries of libFuzzer's dictionary, in which `\x` is the only escape.
    fn dictionary() -> Vec<String> {
        let entry = |line: &str| {
            let mut parts = line.trim_matches('"').split("\\x");
            let mut bytes = parts.next().unwrap().as_bytes().to_vec();
            for (hex, rest) in parts.map(|part| part.split_at(2)) {
                bytes.push(u8::from_str_radix(hex, 16).unwrap());
                bytes.extend(rest.bytes());
            }
            String::from_utf8(bytes).unwrap()
        };
        include_str!("../words.dict").lines().map(entry).collect()
    }

    fn check(text: &str) {
        println!("{text:?}");
        frames(text.as_bytes());
        for parser in [addresses, commands, keys, markdown, patches] {
            parser(text);
        }
    }

    #[test]
    fn what_a_search_has_found_stays_fixed() {
        for text in ["tel:tel:a@b.c", "https://\\“\\"] {
            check(text);
        }
    }

    #[test]
    fn seeded_inputs_breach_nothing() {
        let words = dictionary();
        for seed in 0..2000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            check(&(0..=seed % 40).map(|_| &**rng.choice(&words).unwrap()).collect::<String>());
        }
    }
}
