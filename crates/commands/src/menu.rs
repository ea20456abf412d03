//! The commands that work in one session, for help, menus and completion.

use drover_domain::chat::MenuItem;
use drover_domain::{AgentCommand, Backend, Failure, Session, escape};
use drover_engine::{ConfigSnapshot, Engine, Route};

use crate::table::{self, Command, Reader};

pub struct Menu {
    /// Drover's, with those of several words.
    pub commands: Vec<Command>,
    /// The agent's own commands and skills, each named as it must be typed.
    pub own: Vec<AgentCommand>,
}

impl Menu {
    /// All of Drover's commands, for a session of which nothing is known.
    pub fn whole(snapshot: &ConfigSnapshot) -> Self {
        Self { commands: table::all_on(snapshot).collect(), own: Vec::new() }
    }

    /// The session of `route` need not exist yet.
    pub async fn of(engine: &Engine, route: &Route, reader: Reader) -> Result<Self, Failure> {
        let session = engine.store().session(&route.key).await?.map(|it| it.session);
        let backend = engine.runtime_of(route).await?.0;
        Ok(Self::new(&engine.snapshot(), backend, session, reader))
    }

    fn new(
        snapshot: &ConfigSnapshot,
        backend: Backend,
        session: Option<Session>,
        reader: Reader,
    ) -> Self {
        let typed = |AgentCommand { name, summary }| {
            let name = format!("/{}", escape::line(&name));
            let is_ours =
                table::parse_for(snapshot, &name).is_some_and(|(it, _)| it.works_on(backend));
            AgentCommand { name: if is_ours { format!("/{name}") } else { name }, summary }
        };
        let works = |it: &Command| it.works_on(backend) && it.is_for(reader);
        Self {
            commands: table::all_on(snapshot).filter(works).collect(),
            own: session.into_iter().flat_map(|it| it.options.commands).map(typed).collect(),
        }
    }

    /// Each command as it is typed.
    pub fn names(&self) -> Vec<String> {
        let ours = self.commands.iter().filter(|it| !it.summary.is_empty()).map(Command::full_name);
        ours.chain(self.own.iter().map(|it| it.name.clone())).collect()
    }

    /// For a platform's menu, which has no place for a command of two words or two slashes.
    pub fn items(&self) -> Vec<MenuItem> {
        let own = self.own.iter().filter_map(|it| {
            let name = it.name.strip_prefix('/').filter(|name| !name.starts_with('/'))?;
            Some(MenuItem {
                name: name.to_owned(),
                summary: it.summary.clone(),
                has_arguments: true,
            })
        });
        self.commands.iter().filter_map(Command::menu_item).chain(own).collect()
    }

    /// The text of `/help`.
    pub fn help(&self) -> String {
        let mut lines: Vec<_> = self.commands.iter().filter_map(Command::help_line).collect();
        if !self.own.is_empty() {
            let names = drover_domain::text::list(self.own.iter().map(|it| &it.name));
            lines.push(format!("\nThe agent's own: {names}"));
        }
        lines.join("\n")
    }
}

/// The message with the agent's own spelling of its command, if it begins with a menu's spelling.
pub fn respelled(session: &Session, message: &str) -> Option<String> {
    let word = message.split_whitespace().next()?;
    let (typed, rest) = (word.strip_prefix('/')?, message.trim_start().strip_prefix(word)?);
    let own = || session.options.commands.iter().map(|it| &it.name);
    let meant = own().find(|name| MenuItem::plain_name(name) == typed)?;
    own().all(|name| name != typed).then(|| format!("/{meant}{rest}"))
}
