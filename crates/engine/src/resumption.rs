//! The words with which an agent is asked to go on. It is never sent its prompt a second time.

use drover_domain::text::excerpt;
use drover_domain::{Answers, Approval, Decision, Questions, Verdict};

const RESUME_NOTE: &str = "[Your last turn was cut short before it finished. Some of its work may \
    already be done: check the current state, repeat nothing, and carry on. The request was:]\n\n";
const NO_REQUEST: &str = "(None. You had gone on by yourself.)";

/// An agent may have run the restart itself, and must not take it for failed.
pub const RESTART_NOTE: &str = "[Drover's gateway has restarted, and is running again.]";

/// The message that takes up a turn which was cut short.
pub fn resumption(prompt: &str) -> String {
    let prompt = if prompt.is_empty() { NO_REQUEST } else { prompt };
    format!("{RESUME_NOTE}{}", prompt.trim_start_matches(RESUME_NOTE))
}

/// Tells an agent of a decision that came after the call which asked for it had gone.
pub fn late_decision(approval: &Approval, verdict: &Verdict) -> String {
    let what = match &approval.tool.command {
        Some(command) => excerpt(command, 2000),
        None => approval.description.as_str().into(),
    };
    let decided = match verdict.decision {
        Decision::Deny => "It is denied: do not do it, in that or another way",
        Decision::AllowOnce | Decision::AllowAlways => {
            "The user has now allowed it. It has not been done: if it is still needed, make the same call again"
        }
    };
    format!(
        "[You asked for permission, and the call ended before anyone answered. {decided}. Then carry on. You asked for:]\n\n{what}"
    )
}

pub fn denial_reason(approval: &Approval, reason: &str) -> String {
    format!("[The user has denied this: {}]\n\n{reason}", excerpt(&approval.description, 200))
}

pub fn late_answers(asked: &Questions, answers: &Answers) -> String {
    let line = |it: &drover_domain::Question| {
        let answer = answers.chosen.get(&it.question_id).map(|it| it.join(", "));
        format!("\n\n{}\nAnswer: {}", it.question, answer.as_deref().unwrap_or("(none)"))
    };
    let lines: String = asked.questions.iter().map(line).collect();
    format!(
        "[You asked the user, and the call ended before they answered. Carry on with these answers:]{lines}"
    )
}
