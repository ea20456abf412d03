//! A server's certificate and key, from PEM files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::TlsAcceptor;
use webpki::EndEntityCert;

#[derive(Clone)]
pub struct Certificate {
    pub(crate) acceptor: TlsAcceptor,
    leaf: CertificateDer<'static>,
}

#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error("{} cannot be read: {source}", path.display())]
    Unreadable { path: PathBuf, source: std::io::Error },
    #[error("{} holds no {wanted} in PEM form", path.display())]
    NotPem { path: PathBuf, wanted: &'static str },
    #[error("the key is not that of the certificate")]
    Mismatch,
    #[error("the certificate or its key cannot be used: {0}")]
    Unusable(#[from] rustls::Error),
}

impl Certificate {
    pub fn read(chain: &Path, key: &Path) -> Result<Self, CertificateError> {
        let key: PrivateKeyDer<'_> = items(key, "unencrypted private key")?.swap_remove(0);
        let chain: Vec<CertificateDer<'_>> = items(chain, "certificate")?;
        let leaf = chain.first().cloned().ok_or(rustls::Error::NoCertificatesPresented)?;
        let builder = ServerConfig::builder_with_provider(crate::client::ciphers().into());
        match builder
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
        {
            Ok(config) => Ok(Self { acceptor: Arc::new(config).into(), leaf }),
            Err(rustls::Error::InconsistentKeys(_)) => Err(CertificateError::Mismatch),
            Err(error) => Err(error.into()),
        }
    }

    /// The host names that it is for, without patterns.
    pub fn names(&self) -> Vec<String> {
        let Ok(leaf) = EndEntityCert::try_from(&self.leaf) else { return Vec::new() };
        leaf.valid_dns_names().filter(|it| !it.starts_with('*')).map(str::to_owned).collect()
    }

    /// `host` is a name or an address.
    pub fn is_for(&self, host: &str) -> bool {
        let name = ServerName::try_from(host.trim_matches(['[', ']']));
        (EndEntityCert::try_from(&self.leaf).ok().zip(name.ok()))
            .is_some_and(|(leaf, name)| leaf.verify_is_valid_for_subject_name(&name).is_ok())
    }
}

/// At least one.
fn items<T: PemObject>(path: &Path, wanted: &'static str) -> Result<Vec<T>, CertificateError> {
    let text = std::fs::read(path)
        .map_err(|source| CertificateError::Unreadable { path: path.to_owned(), source })?;
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let items: Result<Vec<T>, pem::Error> = T::pem_slice_iter(text).collect();
    (items.ok().filter(|it| !it.is_empty()))
        .ok_or_else(|| CertificateError::NotPem { path: path.to_owned(), wanted })
}
