//! The words of a voice note. A recording goes only where `tools.media` says, never to a provider just
//! because its key is set.

mod program;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use drover_config::{Config, Media, MediaModel, StatePaths};
use drover_domain::{AgentId, Attachment, Failure, FailureKind};
use drover_models::Models;
use drover_process::Helpers;

/// What providers take.
const MAX_BYTES: u64 = 25_000_000;
const MAX_MINUTES: u64 = 15;
const USUAL_TIMEOUT_SECONDS: u16 = 120;

const NOT_SET_UP: &str = "Drover has nothing set up to transcribe voice notes. Type the message \
    instead. To use OpenAI's transcription, run this on Drover's machine:\n\
    drover config set tools.media.models '[{provider: \"openai\"}]'\n\
    The manual's page on voice also has the steps for a local Whisper.";
const OFF: &str =
    "Voice notes are turned off by tools.media.audio.enabled. Type the message instead.";

pub struct Transcriber {
    media: Media,
    agent: AgentId,
    models: Models,
    helpers: Helpers,
}

/// Displays as the bare words.
pub struct Transcript(String);

impl Transcript {
    /// For a prompt. The marks keep it from being a command, or the number of a choice.
    pub fn labelled(&self) -> String {
        format!("“{self}”\n[Transcribed from a voice message]")
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Refuses what is past a limit, as far as that is known before it is fetched.
pub fn check_size(seconds: Option<u64>, bytes: Option<u64>) -> Result<(), Failure> {
    let limit = if seconds > Some(MAX_MINUTES * 60) {
        format!("longer than {MAX_MINUTES} minutes")
    } else if bytes > Some(MAX_BYTES) {
        format!("larger than {} MB", MAX_BYTES / 1_000_000)
    } else {
        return Ok(());
    };
    Err(FailureKind::Input.because(format!("The recording is {limit}. Send it in shorter parts.")))
}

impl Transcriber {
    pub fn new(
        config: &Arc<Config>,
        paths: &StatePaths,
        helpers: &Helpers,
        agent: &AgentId,
    ) -> Result<Self, Failure> {
        let mut settings = config.tool_settings(agent).map(|it| &it.media);
        if settings.clone().any(Media::is_off) {
            return Err(FailureKind::Config.because(OFF));
        }
        let media = settings.find(|it| it.transcribers().next().is_some());
        Ok(Self {
            media: media.ok_or_else(|| FailureKind::Config.because(NOT_SET_UP))?.clone(),
            agent: agent.clone(),
            models: Models::new(Arc::clone(config), paths.clone(), helpers.env.clone()),
            helpers: helpers.clone(),
        })
    }

    pub async fn transcribe(&self, recording: &Attachment) -> Result<Transcript, Failure> {
        let bytes = recording.path.metadata().map_or(0, |it| it.len());
        check_size(None, Some(bytes))?;
        if bytes == 0 {
            return Err(FailureKind::Input.because("The recording is empty. Record it again."));
        }
        let mut problems = Vec::new();
        for entry in self.media.transcribers() {
            match self.try_entry(entry, recording).await {
                Ok(text) => return words_in(&text),
                Err(failure) => problems.push(failure.message),
            }
        }
        Err(FailureKind::Agent.because(format!(
            "The recording could not be transcribed. {} Send it again, or type the message.",
            problems.join(" ")
        )))
    }

    async fn try_entry(
        &self,
        entry: &MediaModel,
        recording: &Attachment,
    ) -> Result<String, Failure> {
        let audio = &self.media.audio;
        let language = entry.language.as_deref().or(audio.language.as_deref());
        let seconds = entry
            .timeout_seconds
            .or(audio.timeout_seconds)
            .map_or(USUAL_TIMEOUT_SECONDS, Into::into);
        let deadline = Duration::from_secs(seconds.into());
        if let Some(command) = entry.program() {
            let call = program::Call { command: &command, args: &entry.args, language, deadline };
            return call.run(&self.helpers, &recording.path).await;
        }
        let bytes = std::fs::read(&recording.path)
            .map_err(|error| FailureKind::Input.because(format!("It cannot be read: {error}.")))?;
        let name = recording.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let call = self.models.transcribe(&self.agent, entry, language, (name, bytes));
        tokio::time::timeout(deadline, call).await.unwrap_or_else(|_| {
            Err(FailureKind::Agent
                .because(format!("The provider gave no answer within {seconds} s.")))
        })
    }
}

fn words_in(text: &str) -> Result<Transcript, Failure> {
    // This is what whisper.cpp prints for silence.
    let words = text.replace("[BLANK_AUDIO]", "").split_whitespace().collect::<Vec<_>>().join(" ");
    if words.contains(char::is_alphanumeric) {
        Ok(Transcript(words))
    } else {
        Err(FailureKind::Input
            .because("No words were heard in the recording. Record it again, or type the message."))
    }
}
