//! A turn's permission requests and questions, put to the editor. Others may answer first.

use std::collections::HashMap;

use drover_domain::text::list;
use drover_domain::{Approval, ApprovalId, Decision, Notice, Question, Questions, ToolCall};
use drover_protocol::methods::{ApprovalResolve, QuestionResolve};
use drover_protocol::{
    ApprovalResolveParams, Client, ClientError, QuestionAnswers, QuestionResolveParams, Scope,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;

use super::editor::{Answer, Outgoing};
use super::view::{View, tool_fields};

/// A permission request could carry the choices, but a client that allows all would then pick one.
const NO_FORMS: &str = "[Not answered: the user's editor cannot show questions. End your turn with \
    the question, and the user will reply.]";
const DECLINED: &str = "[Not answered: the user passed over this question.]";

enum Request {
    Approval,
    Questions(Vec<Question>),
}

struct Asked {
    request: Request,
    /// The editor's answer, kept in case the connection drops before the gateway has it.
    answer: Option<Value>,
}

pub struct EditorRequests {
    open: HashMap<ApprovalId, Asked>,
    sender: mpsc::UnboundedSender<Answer>,
    pub answers: mpsc::UnboundedReceiver<Answer>,
}

impl EditorRequests {
    pub fn new() -> Self {
        let (sender, answers) = mpsc::unbounded_channel();
        Self { open: HashMap::new(), sender, answers }
    }

    pub async fn approval(
        &mut self,
        client: &mut Client,
        view: &View,
        approval: Approval,
    ) -> Result<(), ClientError> {
        let Approval { id, run_id, tool, choices, outside, always, .. } = approval;
        if !self.is_to_ask(client, view, &id, Scope::Approvals).await? {
            return Ok(());
        }
        let option = |decision: &Decision| {
            let (kind, name) = match decision {
                Decision::AllowOnce => ("allow_once", "Allow".to_owned()),
                Decision::AllowAlways => ("allow_always", format!("Always allow {always}")),
                Decision::Deny => ("reject_once", "Deny".to_owned()),
            };
            json!({ "optionId": decision, "kind": kind, "name": name })
        };
        let output = if outside.is_empty() {
            tool.output
        } else {
            format!("Outside the workspace: {}", list(outside))
        };
        let params = json!({
            "sessionId": view.key, "toolCall": tool_fields(run_id.as_ref(), &ToolCall { output, ..tool }),
            "options": choices.iter().map(option).collect::<Value>(),
        });
        self.open.insert(id.clone(), Asked { request: Request::Approval, answer: None });
        self.ask(view, id, "session/request_permission", params).await;
        Ok(())
    }

    pub async fn questions(
        &mut self,
        client: &mut Client,
        view: &View,
        Questions { id, questions, .. }: Questions,
    ) -> Result<(), ClientError> {
        if !self.is_to_ask(client, view, &id, Scope::Questions).await? {
            return Ok(());
        } else if !view.editor.info.shows_forms {
            return answer_questions(client, &id, &questions, |_| NO_FORMS).await;
        }
        let fields: Map<_, _> =
            questions.iter().map(|it| (it.question_id.clone(), field(it))).collect();
        let params = json!({
            "sessionId": view.key, "mode": "form",
            "message": questions.iter().map(|it| it.question.as_str()).collect::<Vec<_>>().join("\n"),
            "requestedSchema": { "type": "object", "properties": fields },
        });
        self.open
            .insert(id.clone(), Asked { request: Request::Questions(questions), answer: None });
        self.ask(view, id, "elicitation/create", params).await;
        Ok(())
    }

    /// Whether the editor is yet to be asked. After a dropped connection the gateway tells of all that is open once more.
    async fn is_to_ask(
        &self,
        client: &mut Client,
        view: &View,
        id: &ApprovalId,
        scope: Scope,
    ) -> Result<bool, ClientError> {
        if self.open.contains_key(id) {
            return self.resolve(client, id).await.map(|()| false);
        }
        let may_answer = client.hello.allows(scope);
        if !may_answer {
            let text = format!(
                "The agent waits for an answer from someone else, as this token lacks {scope}."
            );
            view.notice(Notice::info(text)).await;
        }
        Ok(may_answer)
    }

    async fn ask(&self, view: &View, about: ApprovalId, method: &'static str, params: Value) {
        view.editor
            .send(Outgoing::Request { about, method, params, answers: self.sender.clone() })
            .await;
    }

    pub async fn answered(
        &mut self,
        client: &mut Client,
        (id, answer): Answer,
    ) -> Result<(), ClientError> {
        if let Some(asked) = self.open.get_mut(&id) {
            asked.answer = Some(answer);
        }
        self.resolve(client, &id).await
    }

    async fn resolve(&self, client: &mut Client, id: &ApprovalId) -> Result<(), ClientError> {
        let Some(Asked { request, answer: Some(answer) }) = self.open.get(id) else {
            return Ok(());
        };
        let holds = |pointer, word: &str| answer.pointer(pointer).is_some_and(|it| it == word);
        match request {
            Request::Approval => {
                let chosen = answer
                    .pointer("/outcome/optionId")
                    .filter(|_| holds("/outcome/outcome", "selected"));
                let decision =
                    chosen.and_then(|it| Decision::deserialize(it).ok()).unwrap_or(Decision::Deny);
                client
                    .send::<ApprovalResolve>(&ApprovalResolveParams::new(id.clone(), decision))
                    .await
                    .map(drop)
            }
            Request::Questions(questions) => {
                let form = answer.get("content").filter(|_| holds("/action", "accept"));
                let given = |it: &Question| {
                    form?.get(&it.question_id)?.as_str().filter(|it| !it.trim().is_empty())
                };
                answer_questions(client, id, questions, |it| given(it).unwrap_or(DECLINED)).await
            }
        }
    }

    pub async fn settled(&mut self, view: &View, id: ApprovalId) {
        self.open.remove(&id);
        view.editor.send(Outgoing::Withdrawal(id)).await;
    }

    pub async fn withdraw_all(&mut self, view: &View) {
        for id in std::mem::take(&mut self.open).into_keys() {
            view.editor.send(Outgoing::Withdrawal(id)).await;
        }
    }
}

fn field(question: &Question) -> Value {
    let title = &question.question;
    let labels = question.labels().collect::<Vec<_>>();
    if labels.is_empty() {
        return json!({ "type": "string", "title": title });
    }
    let description = question.numbered().collect::<Vec<_>>().join("\n");
    json!({ "type": "string", "title": title, "description": description, "enum": labels })
}

async fn answer_questions<'a>(
    client: &mut Client,
    id: &ApprovalId,
    questions: &[Question],
    answer: impl Fn(&Question) -> &'a str,
) -> Result<(), ClientError> {
    let answers =
        questions.iter().map(|it| (it.question_id.clone(), vec![answer(it).to_owned()])).collect();
    let params = QuestionResolveParams { id: id.clone(), answers: QuestionAnswers { answers } };
    client.send::<QuestionResolve>(&params).await.map(drop)
}
