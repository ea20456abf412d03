//! A local program that transcribes. No shell is involved, so a file's name stays one argument.

use std::path::Path;
use std::time::Duration;

use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind};
use drover_process::{HelperError, Helpers, Program};

pub struct Call<'a> {
    pub command: &'a Path,
    pub args: &'a [String],
    pub language: Option<&'a str>,
    pub deadline: Duration,
}

impl Call<'_> {
    pub async fn run(&self, helpers: &Helpers, recording: &Path) -> Result<String, Failure> {
        let failed = |error: HelperError| {
            let said = match &error {
                HelperError::Failed { stderr, .. } => {
                    stderr.lines().rfind(|it| !it.trim().is_empty())
                }
                _ => None,
            };
            let said =
                said.map(|it| format!(": {}", excerpt(it.trim().trim_end_matches('.'), 300)));
            let name = self.command.file_name().unwrap_or_default().display();
            FailureKind::Agent.because(format!("`{name}` {error}{}.", said.unwrap_or_default()))
        };
        let output = tempfile::tempdir().map_err(|it| failed(it.into()))?;
        let base = output.path().join(recording.file_stem().unwrap_or_default());
        let values = [
            ("{{MediaPath}}", recording),
            ("{{AttachmentPath}}", recording),
            ("{{MediaDir}}", recording.parent().unwrap_or(recording)),
            ("{{OutputDir}}", output.path()),
            ("{{OutputBase}}", &base),
            ("{{Language}}", self.language.unwrap_or("auto").as_ref()),
        ];
        let fill = |arg: &String| {
            values
                .iter()
                .fold(arg.clone(), |arg, (mark, value)| arg.replace(mark, &value.to_string_lossy()))
        };
        let program = Program {
            command: self.command.to_string_lossy().into_owned(),
            args: self.args.iter().map(fill).collect(),
            cwd: output.path().to_owned(),
            passed: vec!["HF_HOME".to_owned(), "HF_HUB_*".to_owned(), "CUDA_*".to_owned()],
            env: Vec::new(),
        };
        let printed = helpers.run(&program, "", self.deadline).await.map_err(failed)?;
        let text = std::fs::read(base.with_added_extension("txt")).unwrap_or(printed);
        Ok(String::from_utf8_lossy(&text).into_owned())
    }
}
