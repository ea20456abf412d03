//! The gateway as a service of the user's: what it runs with, and whether it came up.

mod launchd;
mod manager;
mod spec;
mod systemd;

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use clap::Subcommand;
use drover_config::{create_private, replace_file};
use drover_domain::{Failure, FailureKind};
use drover_gateway::Running;
use tokio::time::{Instant, sleep};

use self::manager::Manager;
pub use self::spec::this_program;
use self::spec::{MARK, Spec};
use crate::cli::Context;
use crate::output;

const START_DEADLINE: Duration = Duration::from_mins(1);
const POLL: Duration = Duration::from_millis(50);

#[derive(Subcommand)]
pub enum Action {
    /// Run it as a service from now on, under systemd or launchd
    Install {
        /// Give the service this variable of yours, such as a key
        #[arg(long = "env", value_name = "NAME")]
        variables: Vec<String>,
    },
    /// Stop the service and remove it; the state and the config stay
    Uninstall,
    /// Start the service
    Start,
}

pub async fn run(action: Action, context: &Context) -> Result<(), Failure> {
    let service = Service { manager: manager::find(context)?, context };
    let manager = &service.manager;
    let is_installed = service.written()?.is_some();
    let done = match action {
        Action::Install { variables } => service.install(&variables).await?,
        Action::Uninstall if !is_installed => "No service is installed.".to_owned(),
        _ if !is_installed => {
            return Err(FailureKind::Input.because(format!(
                "No service is installed for {}. `drover gateway install` makes one.",
                context.paths.state().display()
            )));
        }
        Action::Uninstall => {
            if Running::find(&context.paths).is_none()
                || service.runs(Running::find(&context.paths).as_ref())?
            {
                Box::pin(super::control::stop_all(context, Some(&service))).await?;
            }
            manager.disable()?;
            fs::remove_file(manager.file()).map_err(unusable(manager.file()))?;
            manager.reload()?;
            format!("Stopped the service, and removed {}.", manager.file().display())
        }
        Action::Start => {
            service.check_it_can_start()?;
            manager.start()?;
            running_at(&service.ready().await?)
        }
    };
    output::text(&format!("{done}\n"))
}

fn running_at(Running { url, pid }: &Running) -> String {
    format!("The gateway is running at {url} (pid {pid}).")
}

pub struct Service<'a> {
    manager: Box<dyn Manager>,
    context: &'a Context,
}

impl<'a> Service<'a> {
    /// `None` also on a system that has no service manager.
    pub fn installed(context: &'a Context) -> Result<Option<Self>, Failure> {
        let Ok(manager) = manager::find(context) else { return Ok(None) };
        let service = Self { manager, context };
        Ok(service.written()?.map(|_| service))
    }

    /// Whether this gateway is the service's.
    pub fn runs(&self, gateway: Option<&Running>) -> Result<bool, Failure> {
        Ok(self.manager.pid()? == gateway.map(|it| it.pid))
    }

    /// When it runs, in words.
    pub fn lifetime(&self) -> &'static str {
        self.manager.lifetime()
    }

    pub async fn restart(&self) -> Result<Running, Failure> {
        self.manager.restart()?;
        self.ready().await
    }

    pub fn stop(&self) -> Result<(), Failure> {
        self.manager.stop()
    }
    /// The text of its file, if there is one. One that a person has made is never touched.
    fn written(&self) -> Result<Option<String>, Failure> {
        let file = self.manager.file();
        match fs::read_to_string(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(unusable(file)(error)),
            Ok(text) if text.contains(MARK) => Ok(Some(text)),
            Ok(_) => Err(FailureKind::Input.because(format!(
                "{} was not written by Drover, so it is left alone. Move it away first.",
                file.display()
            ))),
        }
    }

    async fn install(&self, variables: &[String]) -> Result<String, Failure> {
        self.check_it_can_start()?;
        let manager = &self.manager;
        let spec = Spec::new(self.context, variables)?;
        let file = manager.file();
        let text = manager.describe(&spec)?;
        let old = self.written()?;
        if let Some(warning) = spec.lacks(self.context)? {
            output::warn(&warning);
        }
        let is_same = old.as_ref() == Some(&text);
        if !is_same {
            (file.parent().map_or(Ok(()), create_private))
                .and_then(|()| replace_file(file, &text))
                .map_err(unusable(file))?;
        }
        manager.reload()?;
        manager.enable()?;
        // Running turns are not cut off for nothing.
        if is_same { manager.start() } else { manager.restart() }?;
        Ok(format!(
            "Installed {}.\n{}\n{}",
            file.display(),
            running_at(&self.ready().await?),
            manager.lifetime()
        ))
    }

    /// A gateway that works is never stopped for one that would not.
    fn check_it_can_start(&self) -> Result<(), Failure> {
        self.context.config.load()?;
        let own = self.manager.pid()?;
        match Running::find(&self.context.paths).filter(|it| Some(it.pid) != own) {
            Some(Running { pid, url }) => Err(FailureKind::Busy.because(format!(
                "A gateway that is no service is running already (pid {pid}, {url}). Stop it first."
            ))),
            None => Ok(()),
        }
    }

    /// The manager calls it a success once the program runs, even if that ends at once.
    async fn ready(&self) -> Result<Running, Failure> {
        let deadline = Instant::now() + START_DEADLINE;
        while let Some(pid) = self.manager.pid()?.filter(|_| Instant::now() < deadline) {
            if let Some(running) = Running::find(&self.context.paths).filter(|it| it.pid == pid) {
                return Ok(running);
            }
            sleep(POLL).await;
        }
        Err(FailureKind::Gateway.because(
            "The service is installed, but its gateway did not come up, and will be tried again and again. \
             See why with `drover logs`, or with `drover gateway stop` and then `drover gateway`.",
        ))
    }
}

fn unusable(file: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| {
        FailureKind::Storage.because(format!(
            "Cannot use {}: {error}. Check its folder's permissions.",
            file.display()
        ))
    }
}
