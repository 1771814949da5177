//! A subscriber as 1.x SDKs are: it polls over HTTP, and is pushed to over UDP.

use std::convert::Infallible;
use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use flate2::read::GzDecoder;
use parking_lot::Mutex;
use rollcall_client::{Params, Servers};
use serde::Deserialize;
use tokio::net::UdpSocket;
use tokio::time::interval_at;
use tokio_util::task::AbortOnDropHandle;

use super::audience::Reporter;
use crate::lean::Http;
use crate::{Error, Fleet, Target};

const POLL_INTERVAL: Duration = Duration::from_secs(10);
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// The last packet and its contents. All subscribers get the same packet, so it is unpacked only
/// once.
#[derive(Clone, Default)]
pub(super) struct Packets(Arc<Mutex<(Vec<u8>, Unpacked)>>);

#[derive(Clone, Default)]
struct Unpacked {
    list: Bytes,
    acknowledgement: Bytes,
}

impl Packets {
    fn unpack(&self, packet: &[u8]) -> Result<Unpacked, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Push {
            data: String,
            last_ref_time: u64,
        }

        let mut last = self.0.lock();
        if last.0 != packet {
            let mut json = packet.to_vec();
            if packet.starts_with(GZIP_MAGIC) {
                json.clear();
                GzDecoder::new(packet).read_to_end(&mut json)?;
            }
            let Push { data, last_ref_time } =
                serde_json::from_slice(&json).map_err(|_| Error::unexpected(&json))?;
            let ack = format!(r#"{{"type":"push-ack","lastRefTime":"{last_ref_time}","data":""}}"#);
            *last = (packet.into(), Unpacked { list: data.into(), acknowledgement: ack.into() });
        }
        Ok(last.1.clone())
    }
}

pub(super) async fn subscribe(
    reporter: Reporter,
    packets: Packets,
    fleet: &Fleet,
    target: &Target,
) -> Result<AbortOnDropHandle<()>, Error> {
    let (socket, _) = target.datagram_socket().await?;
    let server = target.reads();
    let own = socket.local_addr()?;
    let params = (Params::of(&fleet.services[0]).with_plain("clientIP", own.ip()))
        .with_plain("udpPort", own.port());
    reporter.report_list(Instant::now(), &poll(&server, &params).await?);
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        let polling = async {
            let mut polls = interval_at((Instant::now() + POLL_INTERVAL).into(), POLL_INTERVAL);
            loop {
                polls.tick().await;
                poll(&server, &params).await?;
            }
        };
        let Err(error): Result<Infallible, Error> = tokio::select! {
            failed = polling => failed,
            failed = receive(&socket, &reporter, &packets) => failed,
        };
        reporter.report(Instant::now(), Err(error));
    })))
}

/// Polls on a new connection, because a server may close one that is idle between polls.
async fn poll(server: &Servers, params: &Params) -> Result<Bytes, Error> {
    Http::open(server.clone()).await?.call("GET", "/instance/list", params).await
}

async fn receive(
    socket: &UdpSocket,
    reporter: &Reporter,
    packets: &Packets,
) -> Result<Infallible, Error> {
    let mut packet = Vec::with_capacity(u16::MAX.into());
    loop {
        packet.clear();
        let (_, from) = socket.recv_buf_from(&mut packet).await?;
        let at = Instant::now();
        let Unpacked { list, acknowledgement } = packets.unpack(&packet)?;
        reporter.report_list(at, &list);
        socket.send_to(&acknowledgement, from).await?;
    }
}
