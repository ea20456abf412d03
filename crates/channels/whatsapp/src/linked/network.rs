//! The library's way out, through Drover's client: the same certificates and proxy, bounded answers,
//! and no host but WhatsApp's.

use std::sync::Arc;

use async_trait::async_trait;
use drover_domain::Failure;
use drover_domain::chat::ChannelError;
use drover_web::{Api, ByteWriter, Credentials, Method, Url};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;
use whatsapp_rust::anyhow::{Context, Result};
use whatsapp_rust::async_channel::{self, Receiver};
use whatsapp_rust::bytes::Bytes;
use whatsapp_rust::wacore::net::{
    DisconnectReason, HttpClient, HttpRequest, HttpResponse, Transport, TransportEvent,
    TransportFactory, WHATSAPP_WEB_ORIGIN,
};

use super::folder::Folder;

const DOMAINS: [&str; 2] = ["whatsapp.com", "whatsapp.net"];
/// For what the library fetches by itself, such as the phone's settings.
const MAX_ANSWER_BYTES: u64 = 32 << 20;
const QUEUED_FRAMES: usize = 64;

#[derive(Clone)]
pub struct Network {
    api: Arc<Api>,
    /// An `apiRoot` stands in for all of WhatsApp's hosts.
    has_stand_in: bool,
    max_bytes: u64,
}

impl Network {
    pub fn new(credentials: &Credentials) -> Result<Self, Failure> {
        Ok(Self {
            api: Arc::new(Api::new("WhatsApp", WHATSAPP_WEB_ORIGIN, credentials)?),
            has_stand_in: credentials.api_root.is_some(),
            max_bytes: MAX_ANSWER_BYTES,
        })
    }

    pub fn limited_to(&self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self.clone() }
    }

    pub fn dialer(
        &self,
        folder: &Folder,
        report: impl Fn(ChannelError) + Send + Sync + 'static,
    ) -> Dialer {
        Dialer { network: self.clone(), folder: folder.clone(), report: Arc::new(report) }
    }

    /// A file's path comes from its sender, who could make the URL name another host with it.
    fn locate(&self, url: &str) -> Result<Url, ChannelError> {
        let url = self.api.own_url(url, &DOMAINS)?;
        if !self.has_stand_in {
            return Ok(url);
        }
        let mut local = self.api.url([]);
        local.set_path(&format!("{}{}", self.api.root_path(), url.path()));
        local.set_query(url.query());
        Ok(local)
    }

    async fn fetch(&self, request: HttpRequest) -> Result<HttpResponse, ChannelError> {
        let method = if request.method == "POST" { Method::POST } else { Method::GET };
        let mut call = self.api.transfer(method, self.locate(&request.url)?)?;
        for (name, value) in request.headers {
            call = call.header(name, value);
        }
        if let Some(body) = request.body {
            call = call.body(body);
        }
        let (status_code, body) = self.api.fetch(call, self.max_bytes).await?;
        Ok(HttpResponse { status_code, body })
    }
}

#[async_trait]
impl HttpClient for Network {
    async fn execute(&self, request: HttpRequest) -> Result<HttpResponse> {
        Ok(self.fetch(request).await?)
    }
}

/// Reports why a connection could not be made, which the library only logs. Its connections end
/// when the folder has no room for what arrives.
pub struct Dialer {
    network: Network,
    folder: Folder,
    report: Arc<dyn Fn(ChannelError) + Send + Sync>,
}

#[async_trait]
impl TransportFactory for Dialer {
    async fn create_transport(&self) -> Result<(Arc<dyn Transport>, Receiver<TransportEvent>)> {
        let api = &self.network.api;
        let socket = api.connect_from(Some(WHATSAPP_WEB_ORIGIN), api.url(["ws", "chat"])).await;
        let (writer, mut reader) = socket.inspect_err(|it| (self.report)(it.clone()))?.into_bytes();
        let (events, received) = async_channel::bounded(QUEUED_FRAMES);
        let folder = self.folder.clone();
        let report = Arc::clone(&self.report);
        let read = async move {
            let reason = loop {
                let bytes = match reader.read().await {
                    Ok(Some(bytes)) => bytes,
                    Ok(None) => break DisconnectReason::StreamEnded,
                    Err(cause) => break DisconnectReason::ReadError(cause),
                };
                if let Err(error) = folder.check_room().await {
                    report(error);
                    break DisconnectReason::StreamEnded;
                }
                drop(events.send(TransportEvent::DataReceived(bytes)).await);
            };
            let _ = events.send(TransportEvent::Disconnected(reason)).await;
        };
        let reading = AbortOnDropHandle::new(tokio::spawn(read));
        Ok((Arc::new(Wire { writer: Mutex::new(Some(writer)), reading }), received))
    }
}

struct Wire {
    writer: Mutex<Option<ByteWriter>>,
    reading: AbortOnDropHandle<()>,
}

#[async_trait]
impl Transport for Wire {
    async fn send(&self, data: Bytes) -> Result<()> {
        let mut writer = self.writer.lock().await;
        Ok(writer.as_mut().context("the socket is closed")?.write(data).await?)
    }

    async fn disconnect(&self) {
        if let Some(writer) = self.writer.lock().await.take() {
            writer.close().await;
        }
        self.reading.abort();
    }
}
