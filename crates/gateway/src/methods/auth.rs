//! `auth.ticket`: logging in by a link that holds no token.

use drover_protocol::{AuthTicketParams, AuthTicketResponse};

use super::{Call, Handled, Reply, invalid};

/// A ticket gives no more than the token that its caller has shown.
pub async fn ticket(
    call: Call,
    AuthTicketParams { token }: AuthTicketParams,
) -> Handled<AuthTicketResponse> {
    if !call.client.grant.is_opened_by(&token) {
        return Err(invalid("A ticket is made only for the token of this connection."));
    }
    let ticket = call.state.tickets.lock().issue(&call.client.grant.name, token);
    Ok(Reply::Now(AuthTicketResponse { ticket }))
}
