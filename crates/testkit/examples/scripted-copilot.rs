//! The stand-in for the Copilot CLI as a program.

fn main() {
    drover_testkit::copilot::main();
}
