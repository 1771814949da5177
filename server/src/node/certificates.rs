//! The node's TLS files, which are read again when they change.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rollcall_transport::listener::{Acceptor, NodeContext};
use rollcall_wire::tls;
use rollcall_wire::tls::{Certified, TlsError};

const REREAD_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Certificates {
    own: Certified,
    /// The authority that must have signed a client's certificate.
    clients: Option<PathBuf>,
    /// The files' contents, read just before they were last installed. A difference means that they
    /// have been renewed.
    known: Vec<Option<Vec<u8>>>,
}

impl Certificates {
    pub(crate) fn new(own: Certified, clients: Option<PathBuf>) -> Self {
        Self { own, clients, known: Vec::new() }
    }

    pub(crate) fn install(&mut self, acceptor: &Acceptor) -> Result<(), TlsError> {
        self.known = self.contents();
        tls::server_config(&self.own, self.clients.as_deref())
            .map(|config| acceptor.set_tls(config))
    }

    /// Installs the files again whenever they change. While they are invalid, or only some have
    /// been replaced, the old certificate stays in use.
    pub(crate) async fn follow(mut self, context: Arc<NodeContext>) {
        loop {
            tokio::time::sleep(REREAD_INTERVAL).await;
            if self.contents() != self.known {
                match self.install(&context.acceptor) {
                    Ok(()) => tracing::info!("the TLS certificate has been renewed"),
                    Err(error) => tracing::warn!(%error, "keeping the TLS certificate"),
                }
            }
        }
    }

    fn contents(&self) -> Vec<Option<Vec<u8>>> {
        let paths = [&self.own.certificate, &self.own.key].into_iter().chain(&self.clients);
        paths.map(|path| std::fs::read(path).ok()).collect()
    }
}
