//! All of a message that is for the agent: its words, what it quotes, its files and its voice notes.

use std::path::PathBuf;

use drover_config::AccountSettings;
use drover_delivery::media::{MAX_FILES, safe_name, write};
use drover_delivery::{ChannelHandle, persist};
use drover_domain::chat::{Anchor, Message, Quote, QuoteKind, RemoteFile};
use drover_domain::text::{excerpt, list};
use drover_domain::{AgentId, Attachment, Failure, FailureKind};
use drover_speech::Transcript;
use drover_store::OutgoingMessage;

use super::Ingress;

const UNFIT: &str =
    "There is nothing in that message that an agent can be given. Send text, an image or a file.";
const CORRECTION: &str = "[The sender has edited an earlier message, which now reads as follows. Act \
    on what has changed, and do not repeat what is done.]";
const UNKNOWN_QUOTE: &str = "(an earlier message, which the platform does not pass on)";
/// A transcript that is longer is shown back only this far.
const MAX_SHOWN_CHARS: usize = 3000;

pub struct Prompt {
    pub text: String,
    pub attachments: Vec<Attachment>,
}

/// Takes the files of one message into a folder of that message's own.
struct Files<'a> {
    ingress: &'a Ingress,
    handle: &'a ChannelHandle,
    agent: &'a AgentId,
    folder: PathBuf,
    limit: u64,
    count: usize,
    attachments: Vec<Attachment>,
    /// What the sender is told.
    heard: Vec<String>,
    problems: Vec<String>,
}

/// What some files add to the words that they came with.
#[derive(Default)]
struct Added {
    spoken: Vec<String>,
    names: Vec<String>,
}

impl Ingress {
    /// Tells the chat what was heard and what was left out. It fails if nothing of the sender's is left.
    pub(super) async fn prompt(
        &self,
        message: &Message,
        handle: &ChannelHandle,
        agent: &AgentId,
    ) -> Result<Prompt, Failure> {
        let (at, words) = (&message.conversation.address, message.words());
        if message.edits.is_some() {
            return Ok(Prompt { text: format!("{CORRECTION}\n{words}"), attachments: Vec::new() });
        }
        let snapshot = self.engine().snapshot();
        let mut files = Files {
            ingress: self,
            handle,
            agent,
            folder: snapshot.paths.media().join(message.run_id().as_str()),
            limit: snapshot
                .config
                .accounts
                .get(&at.account)
                .map_or(0, AccountSettings::media_limit),
            count: 0,
            attachments: Vec::new(),
            heard: Vec::new(),
            problems: Vec::new(),
        };
        let own = files.take(&message.files).await.beside(&words, false);
        // "@bot" alone, in reply to a message or under a thread's first, asks for a look at that.
        let is_bare_mention =
            message.mentions_us && message.answers.is_none() && message.files.is_empty();
        if own.is_empty() && !message.is_forward() && !is_bare_mention {
            return Err(files.refusal());
        }
        let mut paragraphs = vec![own];
        for quote in message.quotes.iter().chain(&self.untold_quotes(message, handle).await?) {
            let text = files.take(&quote.files).await.beside(&quote.text, true);
            paragraphs.extend((!text.is_empty()).then(|| quote.labelled(&text)));
        }
        paragraphs.retain(|it| !it.is_empty());
        if paragraphs.is_empty() {
            return Err(files.refusal());
        }

        let problems = files.problems();
        paragraphs.extend(problems.iter().map(|it| format!("[{it}]")));
        let told: Vec<_> = files.heard.into_iter().chain(problems).collect();
        if !told.is_empty() {
            self.store().post(at.clone(), OutgoingMessage::plain(told.join("\n")), false).await?;
        }
        Ok(Prompt { text: paragraphs.join("\n\n"), attachments: files.attachments })
    }

    /// What a message refers to without holding it.
    async fn untold_quotes(
        &self,
        message: &Message,
        handle: &ChannelHandle,
    ) -> Result<Vec<Quote>, Failure> {
        let (store, at) = (self.store(), &message.conversation.address);
        let mut quotes = Vec::new();
        if let Some(id) = &message.unquoted {
            let text =
                store.text_of(at.clone(), id.clone(), message.run_id_of(id.as_str())).await?;
            let kind = QuoteKind::reply(message.answers.is_some());
            quotes.extend(Quote::new(kind, text.as_deref().unwrap_or(UNKNOWN_QUOTE), Vec::new()));
        }
        if at.thread.is_some() && store.is_first_in(at, message.run_id()).await? {
            let start = persist(|| handle.channel.thread_start(at, message.id.as_ref())).await;
            let start = start.inspect_err(
                |error| tracing::warn!(%at, %error, "a thread's first message cannot be read"),
            );
            // A thread that was opened for a session begins with just its title.
            let is_bound = store.binding(Anchor::Chat(at.clone())).await?.is_some();
            quotes.extend(
                start.ok().flatten().filter(|it| !is_bound || it.kind != QuoteKind::OurThreadStart),
            );
        }
        Ok(quotes)
    }
}

impl Added {
    /// Files are named where there are no words, or where it would be unclear whose they are.
    fn beside(self, words: &str, is_quoted: bool) -> String {
        let has_words = !words.trim().is_empty();
        let names = (!self.names.is_empty() && (is_quoted || !has_words))
            .then(|| format!("[Attached: {}]", list(self.names)));
        let words = has_words.then(|| words.to_owned());
        words.into_iter().chain(self.spoken).chain(names).collect::<Vec<_>>().join("\n")
    }
}

impl Files<'_> {
    async fn take(&mut self, files: &[RemoteFile]) -> Added {
        let mut added = Added::default();
        for file in files {
            self.count += 1;
            if self.count > MAX_FILES {
                continue;
            }
            let mut name = safe_name(&file.name);
            if self.attachments.iter().any(|it| it.path.ends_with(&name)) {
                name = format!("{}-{name}", self.count);
            }
            let attachment = Attachment {
                path: self.folder.join(&name),
                media_type: file.media_type.clone(),
                is_voice: file.voice.is_some(),
            };
            if attachment.is_voice {
                match self.hear(file, &attachment).await {
                    Ok(words) => {
                        self.heard.push(format!(
                            "Heard: “{}”",
                            excerpt(&words.to_string(), MAX_SHOWN_CHARS)
                        ));
                        added.spoken.push(words.labelled());
                        self.attachments.push(attachment);
                    }
                    Err(failure) => {
                        self.problems.push(format!("The voice note was not passed on. {failure}"));
                    }
                }
            } else if let Err(failure) = self.save(file, &attachment).await {
                self.problems.push(format!("{name} was not passed on. {failure}"));
            } else {
                added.names.push(name);
                self.attachments.push(attachment);
            }
        }
        added
    }

    async fn hear(&self, file: &RemoteFile, to: &Attachment) -> Result<Transcript, Failure> {
        let transcriber = self.ingress.dispatcher.transcriber(self.agent)?;
        drover_speech::check_size(file.voice.and_then(|it| it.seconds), file.bytes)?;
        self.save(file, to).await?;
        transcriber.transcribe(to).await
    }

    async fn save(&self, file: &RemoteFile, to: &Attachment) -> Result<(), Failure> {
        let refused = |cause: String| FailureKind::Input.because(cause);
        let fixed = self.handle.channel.traits().download_limit;
        let limits = [
            (fixed, "the most that the platform gives to a bot"),
            (Some(self.limit), "mediaMaxMb"),
        ];
        for (limit, reason) in limits {
            if let Some(limit) = limit.filter(|it| file.bytes > Some(*it)) {
                return Err(refused(format!(
                    "It is larger than {} MiB ({reason}). Put it in the workspace instead.",
                    limit >> 20
                )));
            }
        }
        let bytes = persist(|| self.handle.channel.download(file, self.limit)).await;
        write(&to.path, bytes.map_err(|it| refused(it.message))?).await.map_err(refused)
    }

    fn problems(&self) -> Option<String> {
        let excess = (self.count > MAX_FILES).then(|| {
            format!(
                "Only the first {MAX_FILES} of {} files were passed on. Send the others in further messages.",
                self.count
            )
        });
        let lines: Vec<_> = self.problems.iter().cloned().chain(excess).collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    fn refusal(&self) -> Failure {
        FailureKind::Input.because(self.problems().unwrap_or_else(|| UNFIT.to_owned()))
    }
}
