//! A recording's words, by the API that OpenAI has defined and others have copied.

use drover_config::{MediaModel, Provider};
use drover_domain::text::excerpt;
use drover_domain::{AgentId, Failure, FailureKind};
use drover_web::multipart::{Form, Part};
use drover_web::{Json, root_cause};
use serde_json::Value;

use crate::faults::Fault;
use crate::{Key, Models};

const MAX_ANSWER_BYTES: usize = 1 << 20;

struct Known {
    id: &'static str,
    base_url: &'static str,
    variable: &'static str,
    model: &'static str,
}

#[rustfmt::skip]
const KNOWN: [Known; 3] = [
    Known { id: "openai", base_url: "https://api.openai.com/v1", variable: "OPENAI_API_KEY", model: "gpt-4o-transcribe" },
    Known { id: "groq", base_url: "https://api.groq.com/openai/v1", variable: "GROQ_API_KEY", model: "whisper-large-v3-turbo" },
    Known { id: "mistral", base_url: "https://api.mistral.ai/v1", variable: "MISTRAL_API_KEY", model: "voxtral-mini-latest" },
];

impl Models {
    /// Providers tell the format by the ending of the file's `name`. The caller limits the time.
    pub async fn transcribe(
        &self,
        agent: &AgentId,
        entry: &MediaModel,
        language: Option<&str>,
        (name, bytes): (String, Vec<u8>),
    ) -> Result<String, Failure> {
        let wrong = |problem: String| FailureKind::Config.because(problem);
        let provider = entry.provider.as_deref().map(str::to_lowercase).ok_or_else(|| {
            wrong(
                "An entry of tools.media has neither a provider nor a command. Give it one."
                    .to_owned(),
            )
        })?;
        let (known, settings) =
            (KNOWN.iter().find(|it| it.id == provider), self.settings(&provider));
        let base_url = entry.base_url.as_deref().or_else(|| settings?.base_url.as_deref());
        let usual = known.filter(|_| base_url.is_none());
        let (Some(base_url), Some(model)) = (
            base_url.or(known.map(|it| it.base_url)),
            entry.model.as_deref().or(known.map(|it| it.model)),
        ) else {
            return Err(wrong(format!(
                "Drover knows no transcription API of {provider}. In tools.media, name openai, groq or \
                 mistral, or give the baseUrl and the model of an API like OpenAI's."
            )));
        };
        let key = self.keys(agent, &provider)?.into_iter().next();
        let key = match (key.or_else(|| Key::in_variable(&self.env, known?.variable)), usual) {
            (Some(key), _) => Some(self.reveal(&key).await?),
            (None, Some(Known { variable, .. })) => {
                return Err(FailureKind::Auth.because(format!(
                    "There is no key for {provider}. Set {variable}, or run `drover models auth add {provider}`."
                )));
            }
            (None, None) => None,
        };

        let failed = |words: &str| {
            let words = self.config.redactor.clean(words.to_owned());
            FailureKind::Agent.because(format!(
                "{provider}/{model} {}.",
                excerpt(&words, 300).trim_end_matches('.')
            ))
        };
        let broke = |error: reqwest::Error| {
            failed(&format!("could not be reached: {}", root_cause(&error)))
        };
        let client = drover_web::client_through(settings.and_then(Provider::proxy))
            .map_err(|cause| failed(&format!("could not be reached: {cause}")))?;
        let form = Form::new()
            .text("model", model.to_owned())
            .part("file", Part::bytes(bytes).file_name(name));
        let form = language.into_iter().fold(form, |form, it| form.text("language", it.to_owned()));
        let mut request =
            client.post(format!("{}/audio/transcriptions", base_url.trim().trim_end_matches('/')));
        request = key.iter().fold(request, reqwest::RequestBuilder::bearer_auth);
        for (name, value) in settings.iter().flat_map(|it| &it.headers) {
            request = request.header(name, &value.0);
        }

        let mut response = request.multipart(form).send().await.map_err(broke)?;
        let mut body = Vec::new();
        while body.len() <= MAX_ANSWER_BYTES
            && let Some(chunk) = response.chunk().await.map_err(broke)?
        {
            body.extend(chunk);
        }
        if !response.status().is_success() {
            let (status, body) = (response.status().as_u16(), String::from_utf8_lossy(&body));
            return Err(failed(&Fault::answered(status, &body, response.headers()).words));
        }
        let answer: Value = drover_domain::json::from_slice(&body).unwrap_or_default();
        answer.parsed("/text").ok_or_else(|| failed("gave an answer that holds no transcript"))
    }
}
