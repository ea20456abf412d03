//! Tokens and money. The engine records what each turn costs; `report` sums that up for people, and
//! `budgets` tells the engine when work has to pause.

mod budgets;
mod report;

pub use self::budgets::{ConfiguredBudgets, reserved_windows};
pub use self::report::{Since, footnotes, report, table, to_answer};
