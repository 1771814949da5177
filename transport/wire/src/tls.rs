//! TLS from PEM files, for the server and for the client.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::ring::kx_group::{SECP256R1, SECP384R1, X25519};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{VerifierBuilderError, WebPkiClientVerifier};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::TlsStream;
use tokio_util::either::Either;

/// A connection, with TLS or without.
pub type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// The PEM files with which one side of a connection proves who it is.
#[derive(Clone, Debug)]
pub struct Certified {
    /// The file with the certificate, followed by its chain.
    pub certificate: PathBuf,
    /// The file with the certificate's private key, which must not be encrypted.
    pub key: PathBuf,
}

/// Why TLS cannot be set up from the given files.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    /// A file is unreadable, or lacks what it should hold.
    #[error("cannot read {what} in PEM from {path:?}: {source}")]
    File {
        /// What the file should hold, such as "a certificate".
        what: &'static str,
        /// The file.
        path: PathBuf,
        /// Why reading it failed.
        source: pem::Error,
    },
    /// rustls refuses a certificate or a key, as when the two do not belong together.
    #[error("cannot use the certificate and key: {0}")]
    Unusable(#[from] rustls::Error),
    /// Clients cannot be verified with the given certificate authority.
    #[error("cannot use the certificate authority: {0}")]
    Authority(#[from] VerifierBuilderError),
}

/// Configures a server that shows the certificate `own`. If `clients` names a certificate
/// authority's file, each client must show a certificate that this authority has signed.
pub fn server_config(own: &Certified, clients: Option<&Path>) -> Result<ServerConfig, TlsError> {
    // P-384 is left out. If it were offered, rustls would make every client that supports it
    // restart the handshake with it, at three times the cost.
    let provider_of_server = provider_with(&[X25519, SECP256R1]);
    let builder = ServerConfig::builder_with_provider(provider_of_server)
        .with_safe_default_protocol_versions()?;
    let builder = match clients {
        None => builder.with_no_client_auth(),
        Some(authority) => {
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots(authority)?.into(), provider());
            builder.with_client_cert_verifier(verifier.build()?)
        }
    };
    Ok(builder.with_single_cert(certificates(&own.certificate)?, key(&own.key)?)?)
}

/// Configures a client that trusts the servers whose certificates `authority` has signed. It shows
/// `own` to a server that asks for a client certificate.
pub fn client_config(authority: &Path, own: Option<&Certified>) -> Result<ClientConfig, TlsError> {
    let provider = provider_with(&[X25519, SECP256R1, SECP384R1]);
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = builder.with_root_certificates(roots(authority)?);
    Ok(match own {
        None => builder.with_no_client_auth(),
        Some(own) => {
            builder.with_client_auth_cert(certificates(&own.certificate)?, key(&own.key)?)?
        }
    })
}

/// The cryptography behind all of Rollcall's TLS, which is that of the `ring` crate.
pub fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "it lacks post-quantum keys, but builds with only a C compiler")]
    Arc::new(rustls::crypto::ring::default_provider())
}

fn provider_with(key_exchanges: &[&'static dyn SupportedKxGroup]) -> Arc<CryptoProvider> {
    CryptoProvider { kx_groups: key_exchanges.into(), ..Arc::unwrap_or_clone(provider()) }.into()
}

fn roots(path: &Path) -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    certificates(path)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
    Ok(roots)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let all = text(path)
        .and_then(|text| CertificateDer::pem_slice_iter(&text).collect::<Result<Vec<_>, _>>());
    all.and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|source| TlsError::File { what: "a certificate", path: path.into(), source })
}

fn key(path: &Path) -> Result<PrivateKeyDer<'static>, TlsError> {
    let key = text(path).and_then(|text| PrivateKeyDer::from_pem_slice(&text));
    // A parse error may quote a line of the secret key, so only I/O errors are passed on.
    let hide =
        |source| if let pem::Error::Io(_) = source { source } else { pem::Error::NoItemsFound };
    key.map_err(|source| TlsError::File {
        what: "an unencrypted key",
        path: path.into(),
        source: hide(source),
    })
}

/// Reads a PEM file, without the byte order mark and white space that editors and pasting add.
fn text(path: &Path) -> Result<Vec<u8>, pem::Error> {
    let text = std::fs::read_to_string(path).map_err(pem::Error::Io)?;
    let lines = text.lines().flat_map(|line| [line.trim_start_matches('\u{feff}').trim(), "\n"]);
    Ok(String::from_iter(lines).into_bytes())
}
