//! An agent that gets its model from Bedrock, Vertex or Foundry needs that cloud's login. Such a login
//! opens far more than a model, so it is passed on only where the agent is set up for it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use drover_domain::Endpoint;
use drover_process::Environment;
use serde_json::Value;

use crate::catalogue::Row;
use crate::model_hosts::read_settings;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cloud {
    Aws,
    Google,
    Azure,
}

/// How to tell that an agent uses a cloud.
#[derive(Debug, Clone, Copy)]
pub enum Switch {
    /// This variable is on, in its environment or in the user's settings for it.
    Variable(&'static str),
    /// The setting at this JSON pointer holds this word.
    Setting(&'static str, &'static str),
    /// OpenCode's settings set this provider up, enable it or name a model of it.
    Provider(&'static str),
}

/// An agent's variables, and the user's settings for it, which may set more.
pub struct Setup<'a> {
    row: &'static Row,
    env: &'a Environment,
    settings: Vec<Value>,
}

impl Cloud {
    #[rustfmt::skip]
    pub fn variables(self) -> &'static [&'static str] {
        match self {
            Self::Aws => &["AWS_*", "ANTHROPIC_BEDROCK_*", "ANTHROPIC_AWS_*"],
            Self::Google => &[
                "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_*", "GCLOUD_PROJECT", "CLOUDSDK_CONFIG",
                "CLOUD_ML_REGION", "VERTEX_*", "ANTHROPIC_VERTEX_*",
            ],
            Self::Azure => &["ANTHROPIC_FOUNDRY_*", "AZURE_CLIENT_*", "AZURE_TENANT_ID"],
        }
    }
}

impl<'a> Setup<'a> {
    pub fn read(row: &'static Row, env: &'a Environment) -> Self {
        let settings = row.sandbox_needs.map(|it| read_settings(it, env)).unwrap_or_default();
        Self { row, env, settings }
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        let in_settings =
            self.settings.iter().filter_map(|it| it.get("env").unwrap_or(it).get(name)?.as_str());
        in_settings.chain(self.env.get(name).and_then(|it| it.to_str())).next()
    }

    pub fn is_on(&self, switch: Switch) -> bool {
        match switch {
            Switch::Variable(name) => {
                self.variable(name).is_some_and(|it| !["", "0", "false"].contains(&it))
            }
            Switch::Setting(pointer, word) => self
                .settings
                .iter()
                .filter_map(|it| it.pointer(pointer))
                .any(|it| it.to_string().contains(word)),
            Switch::Provider(name) => {
                let is_in = |pointer| self.is_on(Switch::Setting(pointer, name));
                ["/provider", "/enabled_providers", "/model", "/small_model", "/agent"]
                    .into_iter()
                    .any(is_in)
                    && !is_in("/disabled_providers")
            }
        }
    }

    pub fn clouds(&self) -> impl Iterator<Item = Cloud> {
        self.row.clouds.iter().filter(|(_, switch)| self.is_on(*switch)).map(|(cloud, _)| *cloud)
    }

    /// The files of its logins and its company's certificates, which a sandbox must let it read.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut names = vec![
            "NODE_EXTRA_CA_CERTS",
            "SSL_CERT_FILE",
            "CODEX_CA_CERTIFICATE",
            "CLAUDE_CODE_CLIENT_CERT",
            "CLAUDE_CODE_CLIENT_KEY",
        ];
        let home = Path::new(self.env.get("HOME").unwrap_or_default());
        let place = |name, usual| self.variable(name).map_or(home.join(usual), PathBuf::from);
        let mut files = Vec::new();
        for cloud in self.clouds() {
            match cloud {
                Cloud::Aws => {
                    names.extend(["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CA_BUNDLE"]);
                    // With a login in a variable, the other profiles stay hidden.
                    let keys = ["AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID"];
                    if keys.iter().all(|it| self.variable(it).is_none()) {
                        files.extend([
                            place("AWS_CONFIG_FILE", ".aws/config"),
                            place("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
                            home.join(".aws/sso"),
                        ]);
                    }
                }
                Cloud::Google => {
                    let usual = place("CLOUDSDK_CONFIG", ".config/gcloud")
                        .join("application_default_credentials.json");
                    files.push(
                        self.variable("GOOGLE_APPLICATION_CREDENTIALS")
                            .map_or(usual, PathBuf::from),
                    );
                }
                Cloud::Azure => {}
            }
        }
        files.extend(names.into_iter().filter_map(|it| self.variable(it)).map(PathBuf::from));
        // A file that lies in some workspace may have been replaced by a link to a hidden one.
        files.retain(|it| it.is_absolute() && !it.is_symlink());
        files.iter().filter_map(|it| it.canonicalize().ok()).collect()
    }

    fn aws_regions(&self) -> BTreeSet<String> {
        let home = Path::new(self.env.get("HOME").unwrap_or_default());
        let file = self.variable("AWS_CONFIG_FILE").map_or(home.join(".aws/config"), PathBuf::from);
        let config = std::fs::read_to_string(file).unwrap_or_default();
        let pairs = config.lines().filter_map(|it| it.split_once('='));
        let in_file = pairs
            .filter(|(name, _)| ["region", "sso_region"].contains(&name.trim()))
            .map(|(_, it)| it.trim());
        let in_settings = [
            "/model_providers/amazon-bedrock/aws/region",
            "/provider/amazon-bedrock/options/region",
        ]
        .into_iter()
        .flat_map(|pointer| {
            self.settings.iter().filter_map(move |it| it.pointer(pointer)?.as_str())
        });
        let in_variables =
            ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().filter_map(|it| self.variable(it));
        in_file
            .chain(in_settings)
            .chain(in_variables)
            .chain(["us-east-1"])
            .map(str::to_owned)
            .collect()
    }

    pub fn hosts(&self) -> Vec<Endpoint> {
        let values =
            |names: &[&str]| names.iter().filter_map(|it| self.variable(it)).collect::<Vec<_>>();
        let mut hosts = Vec::new();
        for cloud in self.clouds() {
            match cloud {
                Cloud::Aws => {
                    for region in self.aws_regions() {
                        let services = ["bedrock", "bedrock-runtime", "sts", "oidc", "portal.sso"];
                        hosts.extend(services.map(|it| format!("{it}.{region}.amazonaws.com")));
                        hosts.push(format!("bedrock-mantle.{region}.api.aws"));
                    }
                }
                Cloud::Google => {
                    hosts.extend(
                        ["aiplatform", "oauth2", "sts"].map(|it| format!("{it}.googleapis.com")),
                    );
                    for region in
                        values(&["CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION", "VERTEX_LOCATION"])
                    {
                        hosts.push(format!("{region}-aiplatform.googleapis.com"));
                        hosts.push(format!("aiplatform.{region}.rep.googleapis.com"));
                    }
                }
                Cloud::Azure => {
                    hosts.push("login.microsoftonline.com".to_owned());
                    hosts.extend(
                        self.variable("ANTHROPIC_FOUNDRY_RESOURCE")
                            .map(|it| format!("{it}.services.ai.azure.com")),
                    );
                }
            }
        }
        hosts.iter().filter_map(|it| it.parse().ok()).collect()
    }
}
