//! A server under test.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use rollcall_client::Servers;
use rollcall_wire::Endpoint;
use tokio::net::{UdpSocket, lookup_host};

#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub(crate) name: String,
    pub(crate) pid: Option<u32>,
    pub(crate) is_floor: bool,
    /// The login and TLS settings with which the server is reached.
    pub(crate) credentials: Servers,
    writes: Endpoint,
    reads: Endpoint,
}

impl Target {
    pub(crate) fn writes(&self) -> Servers {
        self.credentials.at(&self.writes)
    }

    pub(crate) fn reads(&self) -> Servers {
        self.credentials.at(&self.reads)
    }

    /// Binds a UDP socket to the local address that routes to the node for reads. Also returns that
    /// node's IP address.
    pub(crate) async fn datagram_socket(&self) -> io::Result<(UdpSocket, IpAddr)> {
        let server = lookup_host(self.reads.http()).await?.next().ok_or(io::ErrorKind::NotFound)?;
        let any: IpAddr = if server.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let route = UdpSocket::bind((any, 0)).await?;
        route.connect(server).await?;
        Ok((UdpSocket::bind((route.local_addr()?.ip(), 0)).await?, server.ip()))
    }
}

impl FromStr for Target {
    type Err = Box<dyn std::error::Error + Send + Sync>;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (text, pid) =
            text.split_once('@').map_or((text, None), |(text, pid)| (text, Some(pid)));
        let (name, nodes) = text.split_once('=').unwrap_or((text, text));
        let (writes, reads) = nodes.split_once(',').unwrap_or((nodes, nodes));
        let pid = pid.map(|pid| pid.trim().parse()).transpose()?;
        let writes = writes.parse()?;
        let reads = reads.parse()?;
        Ok(Self {
            name: name.trim().into(),
            pid,
            is_floor: false,
            writes,
            reads,
            credentials: Servers::default(),
        })
    }
}
