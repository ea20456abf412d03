//! How other machines reach the gateway: by its own TLS, behind a proxy, or through Tailscale.

mod tailscale;
mod tls;

use std::net::{IpAddr, SocketAddr};

use drover_config::{PublicOrigin, TailscaleMode};
use drover_domain::Failure;
use drover_engine::Engine;
use drover_process::Helpers;
use drover_web::Certificate;

use self::tailscale::Tailscale;
use self::tls::CertificateFiles;

pub const NO_WAY: &str = "No other device can reach the gateway by HTTPS yet. Set up one of these:
  Tailscale, on this machine and the phone:
    drover config set gateway.tailscale.mode serve
  A reverse proxy or a tunnel that leads to the gateway's port:
    drover config set gateway.publicOrigin https://box.example.com
  A certificate of your own:
    set gateway.tls.enabled, gateway.tls.certPath, gateway.tls.keyPath, and gateway.bind to lan";
const ONLY_HERE: &str = "The gateway listens only on this machine. \
    Run `drover config set gateway.bind lan`, and then `drover gateway restart`.";
const NO_ADDRESS: &str = "This machine has no address on a network. Connect it to one.";
const NO_NAME: &str = "The certificate is for no name or address by which another device could reach \
    this machine. Use one that is, or name the address in gateway.publicOrigin.";

pub struct Reach {
    engine: Engine,
    address: SocketAddr,
    files: CertificateFiles,
    tailscale: Tailscale,
}

impl Reach {
    pub fn new(engine: Engine, address: SocketAddr) -> Result<Self, Failure> {
        let files = CertificateFiles::read(&engine.snapshot().config.gateway.tls)?;
        Ok(Self { engine, address, files, tailscale: Tailscale::default() })
    }

    pub fn is_loopback(&self) -> bool {
        self.address.ip().is_loopback()
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn certificate(&self) -> Option<Certificate> {
        self.files.current(&self.engine.snapshot().config.gateway.tls).ok().flatten()
    }

    /// Has Tailscale offer the gateway whenever the config asks for that.
    pub async fn keep_tailscale(&self, helpers: Helpers) {
        self.tailscale.keep(self.engine.snapshots(), &helpers, self.address).await;
    }

    /// Those at which another program offers the gateway.
    pub fn proxied_origins(&self) -> Vec<String> {
        let named = self.engine.snapshot().config.gateway.public_origin.clone();
        named.map(|it| it.0).into_iter().chain(self.tailscale.origin()).collect()
    }

    /// Where another device finds the page. The error says what is missing.
    pub async fn origin(&self) -> Result<String, String> {
        let snapshot = self.engine.snapshot();
        let settings = &snapshot.config.gateway;
        if let Some(PublicOrigin(origin)) = &settings.public_origin {
            return Ok(origin.clone());
        } else if settings.tailscale.mode != TailscaleMode::Off {
            return self.tailscale.outcome().await;
        }
        let port = self.port();
        match self.files.current(&settings.tls).map_err(|it| it.message)? {
            None if !settings.allow_plaintext => Err(NO_WAY.to_owned()),
            _ if self.is_loopback() => Err(ONLY_HERE.to_owned()),
            None => Ok(format!("http://{}:{port}", self.own_hosts().first().ok_or(NO_ADDRESS)?)),
            Some(certificate) => {
                let names = certificate.names().into_iter().filter(|it| it != "localhost");
                let addresses = self.own_hosts().into_iter().filter(|it| certificate.is_for(it));
                Ok(format!("https://{}:{port}", names.chain(addresses).next().ok_or(NO_NAME)?))
            }
        }
    }

    /// The addresses on which the gateway listens, as they stand in a URL. Those of home networks go
    /// before those that containers tend to have.
    fn own_hosts(&self) -> Vec<String> {
        let bound = self.address.ip();
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
        let mut own: Vec<_> =
            (interfaces.iter().filter(|it| !it.is_link_local()).map(if_addrs::Interface::ip))
                .filter(|it| !it.is_loopback() && (*it == bound || bound.is_unspecified()))
                .filter(|it| it.is_ipv4() || bound.is_ipv6())
                .collect();
        own.sort_by_key(|it| match it {
            IpAddr::V4(address) => address.octets().starts_with(&[172]).into(),
            IpAddr::V6(_) => 2_u8,
        });
        own.iter().map(|it| if it.is_ipv4() { it.to_string() } else { format!("[{it}]") }).collect()
    }
}
