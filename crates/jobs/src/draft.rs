//! From what a person or an agent says of a job to a job that can run. Nothing is stored here.

use std::path::PathBuf;

use drover_delivery::Destination;
use drover_domain::chat::ReplyTo;
use drover_domain::text::excerpt;
use drover_domain::{
    AgentId, Failure, Job, JobEdit, JobId, JobSpec, JobState, PermissionProfile, Recipient, Sender,
    Workplace,
};
use drover_engine::{ConfigSnapshot, Selector, TurnRequest};
use drover_projects::{Naming, Projects};
use drover_shipping::repository_at;
use jiff::Timestamp;

use crate::catalogue::Jobs;
use crate::refusal;
use crate::schedule::{self, Slots};

pub const MAX_NAME_CHARS: usize = 40;
pub const MAX_MESSAGE_BYTES: usize = 64 << 10;

/// Who makes a job, and what it takes from where they are.
#[derive(Debug, Clone, Default)]
pub struct Maker {
    pub sender: Sender,
    /// Where a relative path begins.
    pub caller_dir: Option<PathBuf>,
    pub folder: Option<PathBuf>,
    pub agent: Option<AgentId>,
    pub chat: Option<ReplyTo>,
    /// The job's profile is at least as strict.
    pub ceiling: Option<PermissionProfile>,
    pub needs_sandbox: bool,
}

pub struct Draft {
    pub job: Job,
    /// What its maker should know.
    pub notices: Vec<String>,
}

impl Maker {
    pub fn owner() -> Self {
        Self { sender: Sender::owner(), ..Self::default() }
    }
}

/// The profile under which a run with this spec would begin now.
pub fn permissions(spec: &JobSpec, snapshot: &ConfigSnapshot) -> PermissionProfile {
    let configured = snapshot.config.permissions_on(&snapshot.harness_named_by(&spec.agent));
    let stricter = Some(configured).filter(|it| it.is_stricter_than_usual());
    spec.permissions.or(stricter).unwrap_or(PermissionProfile::ApproveSandboxed)
}

/// One with nothing but defaults.
pub fn bare_spec(name: String, message: String, agent: AgentId, sender: Sender) -> JobSpec {
    JobSpec {
        name,
        message,
        agent,
        folder: None,
        workplace: Workplace::Folder,
        permissions: None,
        needs_sandbox: false,
        model: None,
        thinking: None,
        timeout_seconds: None,
        recipient: Recipient::Owner,
        sender,
        issue: None,
    }
}

impl Jobs {
    pub async fn draft(&self, edit: &JobEdit, maker: Maker) -> Result<Draft, Failure> {
        let (now, snapshot) = (Timestamp::now(), self.engine.snapshot());
        let schedule =
            schedule::read(edit, None, now)?.ok_or_else(|| refusal(schedule::ONE_KIND))?;
        let agent = maker.agent.clone().unwrap_or_else(|| snapshot.config.agents.default_id());
        let spec = JobSpec {
            folder: maker.folder.clone(),
            needs_sandbox: maker.needs_sandbox,
            recipient: maker.chat.clone().map_or(Recipient::Owner, Recipient::Chat),
            ..bare_spec(String::new(), String::new(), agent, maker.sender.clone())
        };
        let mut spec = self.edited(spec, edit, &maker).await?;
        let own = permissions(&spec, &snapshot);
        spec.permissions = maker.ceiling.filter(|it| *it > own).or(spec.permissions);
        let mut job = Job {
            id: JobId::random(),
            spec,
            schedule,
            state: if edit.enabled == Some(false) { JobState::Disabled } else { JobState::Enabled },
            due_at: None,
            planned_at: now,
            failures: 0,
            is_kept: edit.keep_after_run.unwrap_or_default(),
            created_at: now,
        };
        plan(&mut job, now);
        let mut notices = Slots::of(&job.schedule)?.clock_changes(now);
        notices.extend(Box::pin(self.shipping_notice(&job.spec)).await);
        Ok(Draft { job, notices })
    }

    /// It is no refusal, since the work stays in its worktree, and a remote can be added in time.
    pub(crate) async fn shipping_notice(&self, spec: &JobSpec) -> Option<String> {
        let folder = spec.folder.as_ref().filter(|_| spec.workplace == Workplace::Draft)?;
        repository_at(&self.engine.snapshot().workspaces, folder).await.err()?;
        Some(format!(
            "Its runs cannot open a pull request until {} has a remote on a forge. `git remote add origin <address>` adds one.",
            folder.display()
        ))
    }

    /// `spec` with the changes of `edit`, if it can then run.
    pub(crate) async fn edited(
        &self,
        mut spec: JobSpec,
        edit: &JobEdit,
        maker: &Maker,
    ) -> Result<JobSpec, Failure> {
        let (snapshot, edit) = (self.engine.snapshot(), edit.clone());
        let words = |it: String| it.split_whitespace().collect::<Vec<_>>().join(" ");
        spec.name = edit.name.clone().map_or(spec.name, words);
        spec.message = edit.message.as_ref().map_or(spec.message, |it| it.trim().to_owned());
        check_words(&spec)?;
        if let Some(name) = &edit.project {
            let projects =
                Projects::find(&snapshot.config, self.engine.store(), &snapshot.paths).await?;
            let folder =
                projects.locate(maker.caller_dir.as_deref(), name.trim(), Naming::Whole)?;
            let folder = folder.canonicalize().unwrap_or(folder);
            let is_new = spec.folder.as_ref() != Some(&folder);
            let own = projects.at(&folder).and_then(|it| it.agent.clone()).filter(|_| is_new);
            (spec.agent, spec.folder) = (own.unwrap_or(spec.agent), Some(folder));
        }
        spec.recipient = recipient(&edit, &snapshot)?.unwrap_or(spec.recipient);
        let given = |new: Option<String>, old| {
            new.map_or(old, |it| Some(it).filter(|it| !it.trim().is_empty()))
        };
        spec.model = given(edit.model, spec.model);
        spec.thinking = given(edit.thinking, spec.thinking).map(|it| it.to_lowercase());
        spec.agent = edit.agent.unwrap_or(spec.agent);
        spec.workplace = edit.workplace.unwrap_or(spec.workplace);
        spec.permissions = edit.permissions.or(spec.permissions);
        spec.timeout_seconds = edit.timeout_seconds.or(spec.timeout_seconds);
        self.check_place(&spec).await.map(|()| spec)
    }

    /// Refuses an agent that does not exist, and a folder that is gone or cannot have a worktree.
    pub(crate) async fn check_place(&self, spec: &JobSpec) -> Result<(), Failure> {
        let selector = Selector { agent: Some(spec.agent.clone()), ..Selector::default() };
        let request = TurnRequest::new(selector, "");
        let route = self.engine.route(&request).await?;
        let folder = spec.folder.clone().or_else(|| self.engine.first_folder(&route, &request));
        let is_in_git = || {
            folder.as_ref().is_some_and(|it| self.engine.snapshot().workspaces.find(it).is_some())
        };
        match &folder {
            Some(folder) if !folder.is_dir() => Err(refusal(format!(
                "There is no folder {}. Restore it, or give the job another with --project.",
                folder.display()
            ))),
            _ if spec.workplace != Workplace::Folder && !is_in_git() => {
                Err(refusal("A worktree needs a git repository. Give the job one with --project."))
            }
            _ => Ok(()),
        }
    }
}

/// Gives a job its first slot after `now`, if it is enabled.
pub fn plan(job: &mut Job, now: Timestamp) {
    let slots = Slots::of(&job.schedule).ok().filter(|_| job.state == JobState::Enabled);
    (job.due_at, job.planned_at) = (slots.and_then(|it| it.after(now)), now);
}

fn check_words(JobSpec { name, message, .. }: &JobSpec) -> Result<(), Failure> {
    // A job's name stands in quotes in the commands that are offered for it.
    let is_unfit = |it: char| it.is_control() || "\"“”".contains(it);
    Err(refusal(if name.is_empty() {
        "A job needs a name. Give one with --name.".to_owned()
    } else if name.chars().count() > MAX_NAME_CHARS
        || name.contains(is_unfit)
        || name.starts_with('-')
    {
        format!(
            "“{}” cannot name a job. Use up to {MAX_NAME_CHARS} characters, with no quotation mark and no dash at the start.",
            excerpt(name, 60)
        )
    } else if message.is_empty() {
        "A job needs a message that says what is to be done.".to_owned()
    } else if message.len() > MAX_MESSAGE_BYTES {
        format!(
            "A job's message can have {} KiB. Put the rest in a file that it names.",
            MAX_MESSAGE_BYTES >> 10
        )
    } else {
        return Ok(());
    }))
}

/// `None` if `edit` says nothing of it.
pub fn recipient(edit: &JobEdit, snapshot: &ConfigSnapshot) -> Result<Option<Recipient>, Failure> {
    let channel = edit.channel.as_deref().filter(|it| !it.eq_ignore_ascii_case("last"));
    let names_chat = channel.is_some()
        || [&edit.to, &edit.account, &edit.thread_id].iter().any(|it| it.is_some());
    match edit.announce {
        Some(false) => return Ok(Some(Recipient::Nobody)),
        announce if !names_chat => return Ok(announce.map(|_| Recipient::Owner)),
        _ => {}
    }
    let mut destination = Destination::on(channel)?;
    (destination.account, destination.target) = (edit.account.clone(), edit.to.clone());
    destination.thread.clone_from(&edit.thread_id);
    let address = destination.resolve(&snapshot.channels, None).map_err(|why| {
        refusal(format!(
            "That names no chat to send results to ({}). Give a channel that is set up and a chat's id, or \
             neither for the owner's chat.",
            why.reason()
        ))
    })?;
    // With no asker, requests go to an owner, and not to whoever reads that chat.
    Ok(Some(Recipient::Chat(ReplyTo { address, asker: None })))
}
