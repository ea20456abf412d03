//! What the chat adapters share: HTTP calls whose failures say whether they may have had an effect,
//! the waits that a platform asks for, and a WebSocket.

mod api;
mod dns;
mod json;
mod socket;

pub use api::{Answer, Api, Credentials, read_patiently};
pub use json::Json;
pub use reqwest::{Method, RequestBuilder, multipart};
pub use socket::{Frame, Socket};
pub use url::Url;
