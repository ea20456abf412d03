//! The certificate of `gateway.tls`, which follows its files.

use drover_config::Tls;
use drover_domain::{Failure, FailureKind};
use drover_service::FileWatch;
use drover_web::Certificate;
use parking_lot::Mutex;

pub struct CertificateFiles(Mutex<Loaded>);

struct Loaded {
    settings: Tls,
    files: FileWatch,
    certificate: Result<Option<Certificate>, Failure>,
}

impl CertificateFiles {
    pub fn read(settings: &Tls) -> Result<Self, Failure> {
        let loaded = Loaded::of(settings);
        loaded.certificate.clone().map(|_| Self(Mutex::new(loaded)))
    }

    /// A renewal writes its two files one after the other, so the last good pair stays in use meanwhile.
    pub fn current(&self, settings: &Tls) -> Result<Option<Certificate>, Failure> {
        let mut loaded = self.0.lock();
        if loaded.settings != *settings || loaded.files.has_changed() {
            let earlier = std::mem::replace(&mut *loaded, Loaded::of(settings)).certificate;
            if let Err(failure) = &loaded.certificate {
                tracing::error!("{failure}");
                if let Ok(Some(_)) = earlier {
                    loaded.certificate = earlier;
                }
            }
        }
        loaded.certificate.clone()
    }
}

impl Loaded {
    fn of(settings: &Tls) -> Self {
        let Tls { enabled, cert_path, key_path } = settings;
        let files = FileWatch::new(cert_path.iter().chain(key_path).cloned());
        let problem = |cause: &dyn std::fmt::Display| {
            FailureKind::Config.because(format!(
                "TLS cannot be used: {cause}. Check gateway.tls.certPath and gateway.tls.keyPath, or set \
                 gateway.tls.enabled to false."
            ))
        };
        let certificate = match (cert_path, key_path) {
            _ if !enabled => Ok(None),
            (Some(chain), Some(key)) => {
                Certificate::read(chain, key).map(Some).map_err(|it| problem(&it))
            }
            _ => Err(problem(&"a file is not named")),
        };
        Self { settings: settings.clone(), files, certificate }
    }
}
