//! The scripted agent as a program. It is an example, so that `cargo test` builds it and
//! `cargo install` does not.

fn main() {
    drover_testkit::agent::main();
}
