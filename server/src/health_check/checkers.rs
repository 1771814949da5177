//! Asks a persistent instance whether it is up: over TCP, HTTP or MySQL's protocol.

use std::io;
use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;
use http::StatusCode;
use http::header::HOST;
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, SslOpts};
use rollcall_core::health_check::{Finding, HealthCheck};
use rollcall_model::Checker;
use tokio::net::TcpStream;

// These three timeouts are the same as Nacos's.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);
const RESPONSE_TIMEOUT: Duration = Duration::from_millis(500);
const QUERY_TIMEOUT: Duration = Duration::from_secs(1);
/// A lookup that takes longer gives no finding, because a slow name server says nothing about the
/// instance.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// With this as its query, a checker finds a read-only server unhealthy.
const READ_ONLY_QUERY: &str = "show global variables where variable_name='read_only'";

/// The error codes with which a MySQL server refuses a login without TLS. The first is for
/// `require_secure_transport`. The second is for an account that requires TLS, as well as for a
/// wrong password.
const ER_SECURE_TRANSPORT_REQUIRED: u16 = 3159;
const ER_ACCESS_DENIED: u16 = 1045;

/// Runs one health check. It ends within a few seconds, whatever the instance does.
pub(super) async fn check(check: &HealthCheck) -> Finding {
    // The MySQL library panics if the server asks for an authentication method that the library
    // lacks. A server must not be able to stop this thread.
    AssertUnwindSafe(ask(check)).catch_unwind().await.unwrap_or(Finding::Faulty)
}

async fn ask(HealthCheck { address, settings, .. }: &HealthCheck) -> Finding {
    let host = address.host();
    let port = if settings.use_instance_port { address.port() } else { settings.check_port };
    let started = Instant::now();
    let outcome = match &settings.checker {
        Checker::None => Err(Finding::Unknown),
        Checker::Tcp => connect(host, port).await.map(drop),
        Checker::Http { path, headers, expected_status } => {
            get((host, port), path, headers, *expected_status).await
        }
        Checker::Mysql { user, password, query } => {
            ask_mysql((host, address.port()), user, password, query).await
        }
    };
    outcome.err().unwrap_or_else(|| Finding::Up(started.elapsed()))
}

async fn resolve(host: &str, port: u16) -> Result<Vec<SocketAddr>, Finding> {
    match tokio::time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((host, port))).await {
        Ok(Ok(addresses)) => Ok(addresses.collect()),
        // A temporary failure of DNS (EAI_AGAIN) is not the instance's fault. The standard library
        // reports it only by this text.
        Ok(Err(error)) if !error.to_string().contains("Temporary failure") => Err(failure(&error)),
        _ => Err(Finding::Unknown),
    }
}

async fn connect(host: &str, port: u16) -> Result<TcpStream, Finding> {
    let addresses = resolve(host, port).await?;
    within(CONNECT_TIMEOUT, TcpStream::connect(&addresses[..]))
        .await?
        .map_err(|error| failure(&error))
}

async fn get(
    (host, port): (&str, u16),
    path: &str,
    headers: &str,
    expected_status: u16,
) -> Result<(), Finding> {
    let request = rollcall_wire::checker_request(path, headers).map_err(|_| Finding::Unknown)?;
    let mut request = request.map(|()| Empty::<Bytes>::new());
    let authority = rollcall_wire::authority((host, port));
    request.headers_mut().entry(HOST).or_insert(authority.try_into().map_err(|_| Finding::Faulty)?);
    let socket = TokioIo::new(connect(host, port).await?);
    let (mut sender, driver) = http1::handshake(socket).await.map_err(|_| Finding::Faulty)?;
    // The connection ends once the response has been dropped, whatever body is still to come.
    let status = async { sender.send_request(request).await.map(|response| response.status()) };
    let exchange = async {
        let mut status = std::pin::pin!(status);
        tokio::select! { status = &mut status => status, _ = driver => status.await }
    };
    match within(RESPONSE_TIMEOUT, exchange).await?.map_err(|_| Finding::Faulty)? {
        status if status == expected_status => Ok(()),
        StatusCode::FOUND | StatusCode::SERVICE_UNAVAILABLE => Err(Finding::Slow),
        _ => Err(Finding::Down),
    }
}

async fn ask_mysql(
    (host, port): (&str, u16),
    user: &str,
    password: &str,
    query: &str,
) -> Result<(), Finding> {
    let options = OptsBuilder::default()
        .ip_or_hostname(host)
        .resolved_ips(Some(
            resolve(host, port).await?.iter().map(SocketAddr::ip).collect::<Vec<_>>(),
        ))
        .tcp_port(port)
        .user(Some(user))
        .pass(Some(password))
        // By default the library switches to whatever Unix socket the server names.
        .prefer_socket(false)
        .max_allowed_packet(Some(64 * 1024))
        .wait_timeout(Some(60));
    let mut connection = log_in_to_mysql(options).await?;
    let query = Some(query.trim()).filter(|query| !query.is_empty()).unwrap_or("select 1");
    let row = within(QUERY_TIMEOUT, connection.query_first::<mysql_async::Row, _>(query)).await?;
    // A MySQL server blocks a host that too often closes its connection without logging out.
    let _ = within(RESPONSE_TIMEOUT, connection.disconnect()).await;
    let value = row.map_err(mysql_failure)?.and_then(|row| row.get_opt::<String, _>(1)?.ok());
    let is_read_only =
        query.eq_ignore_ascii_case(READ_ONLY_QUERY) && value.is_some_and(|on| on != "OFF");
    if is_read_only { Err(Finding::Faulty) } else { Ok(()) }
}

/// Logs in, with TLS only where the server insists. A health check logs in every few seconds, and
/// many servers offer only versions of TLS that are too old to use.
async fn log_in_to_mysql(options: OptsBuilder) -> Result<Conn, Finding> {
    let log_in =
        async |options| within(CONNECT_TIMEOUT + RESPONSE_TIMEOUT, Conn::new(options)).await;
    match log_in(options.clone()).await? {
        Err(mysql_async::Error::Server(refusal))
            if matches!(refusal.code, ER_SECURE_TRANSPORT_REQUIRED | ER_ACCESS_DENIED) =>
        {
            // Like Nacos's JDBC driver, this accepts any certificate, since most are self-signed.
            let tls = SslOpts::default()
                .with_danger_accept_invalid_certs(true)
                .with_danger_skip_domain_validation(true);
            log_in(options.ssl_opts(tls)).await?.map_err(|_| Finding::Down)
        }
        outcome => outcome.map_err(mysql_failure),
    }
}

fn mysql_failure(error: mysql_async::Error) -> Finding {
    match error {
        mysql_async::Error::Server(_) => Finding::Down,
        mysql_async::Error::Io(mysql_async::IoError::Io(error)) => failure(&error),
        _ => Finding::Faulty,
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, Finding> {
    tokio::time::timeout(limit, work).await.map_err(|_| Finding::Slow)
}

/// Classifies an I/O error. A lack of ports, memory or files on this node says nothing about the
/// instance.
fn failure(error: &io::Error) -> Finding {
    // ENFILE and EMFILE.
    let is_out_of_files = matches!(error.raw_os_error(), Some(23 | 24));
    match error.kind() {
        io::ErrorKind::ConnectionRefused => Finding::Down,
        io::ErrorKind::TimedOut => Finding::Slow,
        io::ErrorKind::AddrNotAvailable | io::ErrorKind::OutOfMemory => Finding::Unknown,
        _ if is_out_of_files => Finding::Unknown,
        _ => Finding::Faulty,
    }
}
