//! rmcp's HTTP client, but with each answer pruned before it is parsed.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use drover_domain::json;
use drover_domain::text::excerpt;
use futures_util::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, ServerJsonRpcMessage};
use rmcp::transport::common::http_header::HEADER_SESSION_ID;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Answer,
};
use sse_stream::{Sse, SseStream};
use tokio_util::bytes::Bytes;

use super::MAX_MESSAGE_BYTES;

type Error = StreamableHttpError<reqwest::Error>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub struct PruningClient(pub reqwest::Client);

impl StreamableHttpClient for PruningClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Answer, Error> {
        // rmcp's own client reads a JSON answer at once, so it gets only what needs its fallbacks.
        let has_a_result = matches!(&message, ClientJsonRpcMessage::Request(it)
            if !matches!(it.request, ClientRequest::DiscoverRequest(_)));
        if !has_a_result {
            return Ok(match self.0.post_message(uri, message, session, token, headers).await? {
                Answer::Sse(events, session) => Answer::Sse(pruned(events), session),
                other => other,
            });
        }
        let post = self.0.post(&*uri).headers(headers.into_iter().collect()).json(&message);
        let post = post.header(header::ACCEPT, "text/event-stream, application/json");
        let post = token.iter().fold(post, reqwest::RequestBuilder::bearer_auth);
        let post = session.iter().fold(post, |post, id| post.header(HEADER_SESSION_ID, &**id));
        let response = post.send().await?;
        if response.status() == StatusCode::NOT_FOUND && session.is_some() {
            return Err(Error::SessionExpired);
        }
        read(response).await
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        self.0.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Events, Error> {
        self.0.get_stream(uri, session, last_event, token, headers).await.map(pruned)
    }
}

async fn read(response: reqwest::Response) -> Result<Answer, Error> {
    let header = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
    let status = response.status();
    let session = header(HEADER_SESSION_ID);
    let kind = header("content-type").unwrap_or_default().to_ascii_lowercase();
    if [StatusCode::ACCEPTED, StatusCode::NO_CONTENT].contains(&status) {
        return Ok(Answer::Accepted);
    } else if status.is_success() && kind.starts_with("text/event-stream") {
        return Ok(Answer::Sse(pruned(SseStream::from_bytes_stream(chunks(response))), session));
    }
    let body: Vec<u8> = chunks(response).map_ok(Vec::from).try_concat().await?;
    let is_refused = [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status);
    match json::from_slice(&body) {
        Ok(error @ ServerJsonRpcMessage::Error(_)) if !is_refused => {
            Ok(Answer::Json(error, session))
        }
        Ok(message) if status.is_success() => Ok(Answer::Json(message, session)),
        _ => Err(Error::UnexpectedServerResponse(
            format!("HTTP {status}: {}", excerpt(&String::from_utf8_lossy(&body), 300)).into(),
        )),
    }
}

fn chunks(response: reqwest::Response) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold((response, MAX_MESSAGE_BYTES), |(mut response, room)| async move {
        let Some(chunk) = response.chunk().await.map_err(io::Error::other)? else {
            return Ok(None);
        };
        let room = room.checked_sub(chunk.len()).ok_or_else(|| {
            io::Error::other(format!("its answer is over {} MiB", MAX_MESSAGE_BYTES >> 20))
        })?;
        Ok(Some((chunk, (response, room))))
    })
}

fn pruned(events: impl Stream<Item = Result<Sse, SseError>> + Send + 'static) -> Events {
    let prune = |data: String| json::prune(&data).into_owned();
    events.map_ok(move |event| Sse { data: event.data.map(prune), ..event }).boxed()
}
