//! What each of our parsers must do with any input. `cargo xtask fuzz` searches for a breach with
//! libFuzzer, and the tests here try seeded inputs.
//!
//! Each parser has a file in `seeds`, with an input on each line from which the search begins.

#![allow(clippy::missing_panics_doc, clippy::unwrap_used, reason = "a panic is a finding")]

mod agents;
mod chats;
mod settings;
mod streams;

pub enum Check {
    Bytes(fn(&[u8])),
    Text(fn(&str)),
}

pub const PARSERS: &[(&str, Check)] = &[
    ("addresses", Check::Text(chats::addresses)),
    ("commands", Check::Text(chats::commands)),
    ("config", Check::Text(settings::config)),
    ("diffs", Check::Text(agents::diffs)),
    ("frames", Check::Bytes(streams::frames)),
    ("front-matter", Check::Text(agents::front_matter)),
    ("grants", Check::Text(agents::grants)),
    ("hosts", Check::Bytes(streams::hosts)),
    ("keys", Check::Text(chats::keys)),
    ("markdown", Check::Text(chats::markdown)),
    ("patches", Check::Text(agents::patches)),
    ("pruning", Check::Text(streams::pruning)),
    ("schedules", Check::Text(settings::schedules)),
];

impl Check {
    pub fn run(&self, input: &[u8]) {
        match self {
            Self::Bytes(check) => check(input),
            Self::Text(check) => check(&String::from_utf8_lossy(input)),
        }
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
        for (_, check) in PARSERS {
            check.run(text.as_bytes());
        }
    }

    #[test]
    fn the_seeds_breach_nothing() {
        for (name, _) in PARSERS {
            let file = format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR"));
            std::fs::read_to_string(file).unwrap().lines().for_each(check);
        }
    }

    #[test]
    fn what_a_search_has_found_stays_fixed() {
        for text in [
            "gh a ''",
            "a \"b\"",
            "tel:tel:a@b.c",
            "https://\\“\\",
            "[a](http://b/c.@here)",
            "3 0 1-3 7 * 0L",
        ] {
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
