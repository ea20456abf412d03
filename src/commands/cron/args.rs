//! The flags that say what a job is. They are OpenClaw's, with a few of ours.

use drover_domain::{AgentId, Failure, FailureKind, JobEdit, PermissionProfile, Workplace};

#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct JobFlags {
    /// What the job is called
    #[arg(long)]
    name: Option<String>,
    /// Run once: at a time such as 2027-03-01T07:00 or 07:00, or after a delay such as 20m
    #[arg(long, value_name = "WHEN", conflicts_with_all = ["every", "cron"])]
    at: Option<String>,
    /// Run at an interval such as 30m, 2h or 1d
    #[arg(long, value_name = "INTERVAL", conflicts_with = "cron")]
    every: Option<String>,
    /// Run by a cron expression such as "0 7 * * 1-5"
    #[arg(long, value_name = "EXPR")]
    cron: Option<String>,
    /// The time zone of --cron or --at, such as Europe/Berlin [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// What the agent is to do in each run
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// The agent [default: the project's, else the default one]
    #[arg(long, value_name = "ID")]
    agent: Option<AgentId>,
    /// The project or folder [default: this one if it is in git, else the agent's usual one]
    #[arg(long, alias = "cwd", value_name = "NAME")]
    project: Option<String>,
    /// Work in a fresh worktree, and run the project's check
    #[arg(long)]
    worktree: bool,
    /// The same, and open a draft pull request if the check passes
    #[arg(long)]
    ship: bool,
    /// Work in the folder itself (the default)
    #[arg(long, conflicts_with_all = ["worktree", "ship"])]
    no_worktree: bool,
    /// How permission requests are answered [default: approve-sandboxed]
    #[arg(long, value_name = "PROFILE")]
    permissions: Option<PermissionProfile>,
    /// The model of its runs
    #[arg(long)]
    model: Option<String>,
    /// Their thinking level
    #[arg(long, value_name = "LEVEL")]
    thinking: Option<String>,
    /// The time limit of each turn; 0 is unlimited
    #[arg(long, value_name = "SECONDS")]
    timeout_seconds: Option<u64>,
    /// Send results to a chat: that of --to, or else the owner's (the default)
    #[arg(long, alias = "deliver")]
    announce: bool,
    /// Show results only on the page. Requests still reach the owner's chat
    #[arg(long, conflicts_with_all = ["announce", "channel", "to"])]
    no_deliver: bool,
    /// The channel of --to
    #[arg(long)]
    channel: Option<String>,
    /// The chat that gets the results
    #[arg(long, value_name = "CHAT", allow_hyphen_values = true)]
    to: Option<String>,
    /// The bot that sends them
    #[arg(long, value_name = "ID")]
    account: Option<String>,
    /// The thread or topic in that chat
    #[arg(long, value_name = "ID")]
    thread_id: Option<String>,
    /// Keep a job of --at after it has run well
    #[arg(long)]
    keep_after_run: bool,
    /// Remove it then (the default)
    #[arg(long, conflicts_with = "keep_after_run")]
    delete_after_run: bool,
    /// Keep it from running until it is enabled
    #[arg(long, alias = "disable")]
    disabled: bool,
    /// Each run has a fresh session, so only `isolated` is taken
    #[arg(long, hide = true)]
    session: Option<String>,
    /// No slot is ever shifted
    #[arg(long, hide = true)]
    exact: bool,
}

impl JobFlags {
    pub fn into_edit(self) -> Result<JobEdit, Failure> {
        if self.session.is_some_and(|it| it != "isolated") {
            return Err(FailureKind::Usage
                .because("Each run of a job has a fresh session. Leave out --session."));
        }
        let either = |yes: bool, no: bool| (yes || no).then_some(yes);
        let workplaces = [
            (self.ship, Workplace::Draft),
            (self.worktree, Workplace::Worktree),
            (self.no_worktree, Workplace::Folder),
        ];
        Ok(JobEdit {
            name: self.name,
            at: self.at,
            every: self.every,
            cron: self.cron,
            tz: self.tz,
            message: self.message,
            agent: self.agent,
            project: self.project,
            workplace: workplaces.into_iter().find_map(|(is_given, it)| is_given.then_some(it)),
            permissions: self.permissions,
            model: self.model,
            thinking: self.thinking,
            timeout_seconds: self.timeout_seconds,
            announce: either(self.announce, self.no_deliver),
            channel: self.channel,
            to: self.to,
            account: self.account,
            thread_id: self.thread_id,
            keep_after_run: either(self.keep_after_run, self.delete_after_run),
            enabled: self.disabled.then_some(false),
        })
    }
}
