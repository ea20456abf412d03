//! Drover's HTTP client and server, and what the chat adapters share: calls whose failures say whether they may
//! have had an effect, the waits that a platform asks for, and a WebSocket.

mod api;
mod cause;
mod certificate;
mod client;
mod dns;
mod json;
mod public;
mod server;
mod slots;
mod socket;

pub use api::{Answer, Api, Credentials, read_with_retries};
pub use cause::root_cause;
pub use certificate::{Certificate, CertificateError};
pub use client::{client, client_through};
pub use json::Json;
pub use public::{Forbidden, PublicClient};
pub use reqwest::{Client, Method, RequestBuilder, multipart};
pub use server::{Transport, serve, serve_until_dropped};
pub use slots::{Slot, Slots, source};
pub use socket::{ByteReader, ByteWriter, Frame, Socket};
pub use url::Url;
