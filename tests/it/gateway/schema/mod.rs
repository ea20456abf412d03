//! The protocol's schema: the files that are made from it, and whether a real gateway keeps to it.

mod frames;
mod typescript;

use std::fs;
use std::path::Path;

const REWRITE: &str = "DROVER_REWRITE_MANUAL";

#[test]
fn the_checked_in_schema_and_the_pages_types_are_what_the_structs_say() {
    let schema = drover_protocol::schema();
    let renewal = format!("{REWRITE}=1 cargo test --test it gateway::schema");
    let files = [
        ("docs/reference/protocol.schema.json", format!("{schema:#}\n")),
        ("page/protocol.d.ts", typescript::declarations(&schema, &renewal)),
    ];
    for (name, text) in files {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
        if std::env::var_os(REWRITE).is_some() {
            fs::write(&file, &text).unwrap();
        }
        assert!(
            fs::read_to_string(file).is_ok_and(|it| it == text),
            "{name} is out of date; run `{renewal}`"
        );
    }
}
