//! The cluster's secret, and the TLS identity that every node derives from it.
//!
//! All nodes derive the same Ed25519 key, and trust only the certificate that it signs. So each
//! end of a handshake proves that it knows the secret, and there is nothing to issue or renew.

use std::collections::BTreeSet;
use std::error::Error;
use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use ring::pbkdf2;
use rustls::RootCertStore;
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::server::WebPkiClientVerifier;

/// The name in the certificate.
pub(super) const SERVER_NAME: &str = "cluster.rollcall";
const PROTOCOL: &[u8] = b"rollcall/1";

const CHARS_MIN: usize = 32;
const DISTINCT_CHARS_MIN: usize = 8;
/// The rounds of PBKDF2. Whoever reaches the port can see the public key and test guesses of the
/// secret against it. Many rounds make each guess slow.
const ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).expect("it is not zero");
/// PKCS #8 for an Ed25519 key (RFC 8410), up to its 32 bytes.
const PKCS8_PREFIX: [u8; 16] = *b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// How many calls one peer may have open at once. Further calls wait on that peer's side.
const CALLS_MAX: u16 = 256;
const KEEP_ALIVE: Duration = Duration::from_secs(1);
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// The assumed round trip, which paces the retries of a handshake. quinn's default is meant for the
/// internet, and is too long for a cluster.
const INITIAL_RTT: Duration = Duration::from_millis(20);

/// A secret that is long and varied enough.
pub struct ClusterSecret(String);

/// The secret is too short, or has too few different characters.
#[derive(Debug, thiserror::Error)]
#[error(
    "the cluster secret needs {CHARS_MIN} or more characters, of {DISTINCT_CHARS_MIN} or more kinds; \
     make one with `openssl rand -hex 32`"
)]
pub struct WeakSecret;

impl ClusterSecret {
    /// Checks a secret. White space at either end is ignored, so a file's last line break does no
    /// harm.
    pub fn new(text: &str) -> Result<Self, WeakSecret> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.chars().count() < CHARS_MIN
            || BTreeSet::from_iter(text.chars()).len() < DISTINCT_CHARS_MIN
        {
            return Err(WeakSecret);
        }
        Ok(Self(text.into()))
    }

    pub(super) fn quic_configs(
        &self,
    ) -> Result<(quinn::ServerConfig, quinn::ClientConfig), Box<dyn Error + Send + Sync>> {
        let mut seed = [0; 32];
        pbkdf2::derive(
            pbkdf2::PBKDF2_HMAC_SHA256,
            ROUNDS,
            SERVER_NAME.as_bytes(),
            self.0.as_bytes(),
            &mut seed,
        );
        let key = PrivatePkcs8KeyDer::from([&PKCS8_PREFIX[..], &seed].concat());
        let signer = rcgen::KeyPair::from_pkcs8_der_and_sign_algo(&key, &rcgen::PKCS_ED25519)?;
        let certificate = rcgen::CertificateParams::new([SERVER_NAME.into()])?
            .self_signed(&signer)?
            .der()
            .clone();
        let chain = vec![certificate.clone()];
        let key = PrivateKeyDer::from(key);
        let mut roots = RootCertStore::empty();
        roots.add(certificate)?;
        let roots = Arc::new(roots);

        let ring = rollcall_wire::tls::provider();
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.clone(), ring.clone()).build()?;
        let server = rustls::ServerConfig::builder_with_provider(ring.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier);
        let mut server = server.with_single_cert(chain.clone(), key.clone_key())?;
        let mut client = rustls::ClientConfig::builder_with_provider(ring)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)?;
        server.alpn_protocols = vec![PROTOCOL.into()];
        client.alpn_protocols = vec![PROTOCOL.into()];

        let mut transport = quinn::TransportConfig::default();
        transport
            .keep_alive_interval(Some(KEEP_ALIVE))
            .max_idle_timeout(Some(IDLE_TIMEOUT.try_into()?));
        transport.initial_rtt(INITIAL_RTT).max_concurrent_uni_streams(1u8.into());
        transport.max_concurrent_bidi_streams(CALLS_MAX.into()).datagram_receive_buffer_size(None);
        let transport = Arc::new(transport);

        let mut server =
            quinn::ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(server)?));
        let mut client = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(client)?));
        server.transport_config(transport.clone());
        client.transport_config(transport);
        Ok((server, client))
    }
}

impl fmt::Debug for ClusterSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ClusterSecret(..)")
    }
}
