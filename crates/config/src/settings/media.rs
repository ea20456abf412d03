use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Media {
    /// The ways to transcribe a voice note. They are tried in order, until one works.
    models: Vec<MediaModel>,
    pub audio: Audio,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Audio {
    /// Set this to `false` to transcribe nothing.
    enabled: Option<bool>,
    /// Ways to transcribe that come before those in `tools.media.models`, and are written alike.
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    models: Vec<MediaModel>,
    /// The language that people speak, such as `en`. Unless this is set, the model finds it out.
    pub language: Option<String>,
    /// How many seconds a transcription may take. The default is 120.
    pub timeout_seconds: Option<NonZeroU16>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct MediaModel {
    /// `provider` or `cli`. You can leave it out, since an entry that has a `command` is a `cli`.
    r#type: Option<MediaModelType>,
    /// What the entry is for. Drover passes over one that has such a list without `audio`.
    capabilities: Option<Vec<String>>,
    /// A provider that has OpenAI's transcription API: `openai`, `groq`, `mistral`, or one under
    /// `models.providers`.
    pub provider: Option<String>,
    /// The provider's id for the model. The three named providers have a default.
    pub model: Option<String>,
    /// The address of the API, in place of the provider's.
    pub base_url: Option<String>,
    /// A program that prints the transcript, or writes it to `{{OutputBase}}.txt`.
    command: Option<String>,
    /// The program's arguments. `{{MediaPath}}` stands for the recording, `{{MediaDir}}` for its
    /// folder, `{{OutputDir}}` for an empty folder, `{{OutputBase}}` for a name in that, and
    /// `{{Language}}` for the language.
    pub args: Vec<String>,
    /// The language, in place of `tools.media.audio.language`.
    pub language: Option<String>,
    /// The time limit, in place of `tools.media.audio.timeoutSeconds`.
    pub timeout_seconds: Option<NonZeroU16>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum MediaModelType {
    Provider,
    Cli,
}

impl Media {
    pub fn is_off(&self) -> bool {
        self.audio.enabled == Some(false)
    }

    /// In the order in which they are tried.
    pub fn transcribers(&self) -> impl Iterator<Item = &MediaModel> {
        let hears =
            |it: &&MediaModel| it.capabilities.iter().all(|all| all.iter().any(|it| it == "audio"));
        self.audio.models.iter().chain(&self.models).filter(hears)
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.transcribers().filter_map(MediaModel::program).filter(|it| it.is_absolute())
    }
}

impl MediaModel {
    /// `None` for a provider.
    pub fn program(&self) -> Option<PathBuf> {
        let command =
            self.command.as_ref().filter(|_| self.r#type != Some(MediaModelType::Provider))?;
        Some(crate::expand_home(Path::new(command.trim())))
    }
}
