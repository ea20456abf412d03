//! What a link to the page holds in place of a token. A link ends up in histories, so it works once, and not for long.

use std::time::Duration;

use tokio::time::Instant;

use super::digest;

pub const PREFIX: &str = "ticket-";
const LIFETIME: Duration = Duration::from_mins(5);
/// For each token, so that none can void another's.
const MAX_OPEN: usize = 16;

/// Each stands for a `T`.
pub struct Tickets<T>(Vec<Ticket<T>>);

struct Ticket<T> {
    digest: String,
    maker: String,
    worth: T,
    issued: Instant,
}

impl<T> Tickets<T> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn issue(&mut self, maker: &str, worth: T) -> String {
        let ticket = format!("{PREFIX}{}", uuid::Uuid::new_v4().simple());
        let own = || self.0.iter().enumerate().filter(|(_, it)| it.maker == maker);
        if let Some((oldest, _)) = own().next().filter(|_| own().count() >= MAX_OPEN) {
            self.0.remove(oldest);
        }
        let (digest, maker) = (digest(&ticket), maker.to_owned());
        self.0.push(Ticket { digest, maker, worth, issued: Instant::now() });
        ticket
    }

    /// What the ticket stands for, which may have been revoked since.
    pub fn redeem(&mut self, ticket: &str) -> Option<T> {
        self.0.retain(|it| it.issued.elapsed() < LIFETIME);
        let given = digest(ticket);
        self.0.extract_if(.., |it| it.digest == given).next().map(|it| it.worth)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_ticket_works_once_and_not_for_long() {
        let mut tickets = Tickets::new();
        let [first, second] = ["a", "b"].map(|token| tickets.issue("owner", token.to_owned()));
        for _ in 0..2 * MAX_OPEN {
            tickets.issue("guest", String::new());
        }
        assert_eq!(tickets.0.len(), 2 + MAX_OPEN);
        assert_eq!(
            [tickets.redeem("other"), tickets.redeem(&first), tickets.redeem(&first)],
            [None, Some("a".to_owned()), None]
        );
        tokio::time::advance(LIFETIME).await;
        assert_eq!(tickets.redeem(&second), None);
    }
}
