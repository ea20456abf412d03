//! Agents on other machines: through templates that stay on this one, and through a real `sshd`.

mod ssh;
mod templates;

use serde_json::{Value, json};

use crate::rig::Rig;

/// What a shell, a terminal, `printf` or a template would each like to change.
const ODD: [&str; 12] = [
    "two  words",
    "",
    "-n",
    "it's \"quoted\"",
    "$(touch planted) `touch planted` $HOME",
    "a;b|c&d>planted #",
    "*",
    "~/x",
    "line\nbreak\r\t\u{1}\u{7f}",
    r"back\slash \c \0101 %s\",
    "{cwd} {name}",
    "Ёж ā 😀 \u{81}",
];
const ODD_FOLDER: &str = "-a b'c\"$(touch planted);\n*{name}é";

/// Merges into the settings of `scripted`.
fn set(rig: &Rig, settings: Value) {
    let mut config = json!({});
    config["acp"]["agents"]["scripted"] = settings;
    rig.configure(config);
}
