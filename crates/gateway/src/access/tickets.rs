//! What a link to the page holds in place of a token. A link ends up in histories, so it works once, and not for long.

use std::time::Duration;

use tokio::time::Instant;

use super::digest;

const LIFETIME: Duration = Duration::from_mins(5);
const MAX_OPEN: usize = 16;

#[derive(Default)]
pub struct Tickets(Vec<Ticket>);

struct Ticket {
    digest: String,
    token: String,
    issued: Instant,
}

impl Tickets {
    pub fn issue(&mut self, token: String) -> String {
        let ticket = format!("ticket-{}", uuid::Uuid::new_v4().simple());
        self.0.truncate(MAX_OPEN - 1);
        self.0.insert(0, Ticket { digest: digest(&ticket), token, issued: Instant::now() });
        ticket
    }

    /// The token that the ticket stands for, which must still be checked.
    pub fn redeem(&mut self, ticket: &str) -> Option<String> {
        self.0.retain(|it| it.issued.elapsed() < LIFETIME);
        let given = digest(ticket);
        self.0.extract_if(.., |it| it.digest == given).next().map(|it| it.token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_ticket_works_once_and_not_for_long() {
        let mut tickets = Tickets::default();
        let [first, second] = ["a", "b"].map(|token| tickets.issue(token.to_owned()));
        assert_eq!(
            [tickets.redeem("other"), tickets.redeem(&first), tickets.redeem(&first)],
            [None, Some("a".to_owned()), None]
        );
        tokio::time::advance(LIFETIME).await;
        assert_eq!(tickets.redeem(&second), None);
    }
}
