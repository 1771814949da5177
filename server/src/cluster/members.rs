//! The list of members in Nacos's `cluster.conf`, and this node's place in it.

mod aliases;

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::path::{Path, PathBuf};
use std::time::Duration;

use aliases::Resolved;
use futures_util::future::join_all;
use rollcall_wire::{Endpoint, EndpointError};
use tokio::sync::watch;
use tokio::time::Instant;

const REREAD_INTERVAL: Duration = Duration::from_secs(1);
/// How often names are looked up once all of them resolve.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(30);
/// Every node holds all data and links to every other, so clusters are small.
const MEMBERS_MAX: usize = 64;

/// Why a `cluster.conf` cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum MembersError {
    #[error("line {line}, {entry:?}: {source}")]
    Entry { line: usize, entry: String, source: EndpointError },
    #[error("it lists no node")]
    Empty,
    #[error("it lists more than {MEMBERS_MAX} nodes")]
    TooMany,
    #[error("no entry is this node ({0}); add one, or set --advertise to the entry that is")]
    NotListed(String),
    #[error("several entries could be this node ({0}); set --advertise to the one that is")]
    Ambiguous(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A `cluster.conf` in which this node has found itself.
#[derive(Debug)]
pub(crate) struct Members {
    /// This node's entry.
    pub(crate) own: Endpoint,
    /// One entry for each other node.
    pub(crate) others: watch::Sender<Vec<Endpoint>>,
    /// Whether the file still names this node.
    pub(crate) is_listed: watch::Sender<bool>,
    path: PathBuf,
    bound: SocketAddr,
    /// The file's entries, as they last resolved.
    entries: Vec<Resolved>,
    /// The node's own entry, as it resolved when the node started.
    own_resolved: Resolved,
    looked_up_at: Instant,
}

impl Members {
    pub(crate) async fn load(
        path: &Path,
        bound: SocketAddr,
        advertised: Option<&Endpoint>,
    ) -> Result<Self, MembersError> {
        let entries = look_up(&read(path, bound.port())?).await;
        let own = find_own(&entries, bound, advertised).await?;
        let members = Self {
            own: own.entry.clone(),
            others: watch::Sender::default(),
            is_listed: watch::Sender::new(true),
            path: path.into(),
            bound,
            entries,
            own_resolved: own,
            looked_up_at: Instant::now(),
        };
        members.others.send_replace(members.other_nodes());
        Ok(members)
    }

    /// Rereads the file for ever, to pick up edits and names that resolve late. While the file is
    /// empty or invalid, the last good list stays in force.
    pub(crate) async fn follow(mut self) {
        let mut last_warning = String::new();
        loop {
            tokio::time::sleep(REREAD_INTERVAL).await;
            let warning = match read(&self.path, self.bound.port()) {
                Ok(listed) => {
                    self.refresh(&listed).await;
                    self.publish();
                    String::new()
                }
                Err(error) => error.to_string(),
            };
            if !warning.is_empty() && warning != last_warning {
                tracing::warn!(file = ?self.path, why = warning, "keeping the list of members");
            }
            last_warning = warning;
        }
    }

    async fn refresh(&mut self, listed: &BTreeSet<Endpoint>) {
        let is_current = listed.iter().eq(self.entries.iter().map(|known| &known.entry))
            && self.entries.iter().all(|known| !known.addresses.is_empty())
            && self.looked_up_at.elapsed() < LOOKUP_INTERVAL;
        if is_current {
            return;
        }
        let mut entries = look_up(listed).await;
        // A name that fails to resolve keeps its last addresses. Otherwise, during an outage of
        // DNS, a node that is listed by both name and address would count as two.
        for failed in entries.iter_mut().filter(|found| found.addresses.is_empty()) {
            if let Some(known) = self.entries.iter().find(|known| known.entry == failed.entry) {
                failed.addresses.clone_from(&known.addresses);
            }
        }
        self.entries = entries;
        self.looked_up_at = Instant::now();
    }

    fn publish(&self) {
        self.is_listed.send_replace(self.entries.iter().any(|entry| self.is_own(entry)));
        let others = self.other_nodes();
        if *self.others.borrow() != others {
            tracing::info!(nodes = others.len() + 1, "the list of members has changed");
            self.others.send_replace(others);
        }
    }

    fn other_nodes(&self) -> Vec<Endpoint> {
        let others = aliases::distinct(&self.entries).into_iter().filter(|node| !self.is_own(node));
        others.map(|node| node.entry.clone()).collect()
    }

    fn is_own(&self, entry: &Resolved) -> bool {
        // The node's own name may have begun to resolve only after the node started.
        let own_now = self.entries.iter().find(|listed| listed.entry == self.own);
        entry.addresses.contains(&self.bound)
            || entry.is_alias_of(own_now.unwrap_or(&self.own_resolved))
    }
}

async fn look_up(entries: &BTreeSet<Endpoint>) -> Vec<Resolved> {
    join_all(entries.iter().map(Resolved::look_up)).await
}

fn read(path: &Path, default_port: u16) -> Result<BTreeSet<Endpoint>, MembersError> {
    parse(&String::from_utf8_lossy(&std::fs::read(path)?), default_port)
}

fn parse(text: &str, default_port: u16) -> Result<BTreeSet<Endpoint>, MembersError> {
    let mut members = BTreeSet::new();
    for (line, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let uncommented = text.split('\r').flat_map(|text| text.split('#').next());
        for entry in uncommented
            .flat_map(|text| text.split(','))
            .map(str::trim)
            .filter(|entry| !entry.is_empty())
        {
            // Nacos's sample file has a suffix such as `?raft_port=8807`.
            let address = entry.split_once('?').map_or(entry, |(address, _)| address);
            let member = Endpoint::parse(address, default_port);
            members.insert(member.map_err(|source| MembersError::Entry {
                line,
                entry: entry.into(),
                source,
            })?);
        }
    }
    match members.len() {
        0 => Err(MembersError::Empty),
        1..=MEMBERS_MAX => Ok(members),
        _ => Err(MembersError::TooMany),
    }
}

/// Finds this node's entry: the one that `advertised` names, or else the one that resolves to the
/// `bound` address.
async fn find_own(
    entries: &[Resolved],
    bound: SocketAddr,
    advertised: Option<&Endpoint>,
) -> Result<Resolved, MembersError> {
    if let Some(own) = entries.iter().find(|listed| Some(&listed.entry) == advertised) {
        return Ok(own.clone());
    }
    let known_as = match advertised {
        Some(advertised) => Resolved::look_up(advertised).await.addresses,
        None => BTreeSet::from([bound]),
    };
    let is_own = |address: &SocketAddr| {
        let is_here = |own: &SocketAddr| {
            own.ip() == address.ip() || own.ip().is_unspecified() && is_local(address.ip())
        };
        known_as.iter().any(|own| own.port() == address.port() && is_here(own))
    };
    // A name that does not resolve yet is assumed to be another node's.
    let mut here = aliases::distinct(entries);
    here.retain(|node| node.addresses.iter().any(is_own));
    let is_alias = |node: &&Resolved| here.iter().any(|other| node.is_local_name_for(other));
    let found = Vec::from_iter(here.iter().copied().filter(|node| !is_alias(node)));
    match found[..] {
        [own] => Ok(own.clone()),
        [] => Err(MembersError::NotListed(
            advertised.map_or_else(|| bound.to_string(), Endpoint::to_string),
        )),
        _ => Err(MembersError::Ambiguous(
            found.iter().map(|node| node.entry.to_string()).collect::<Vec<_>>().join(", "),
        )),
    }
}

/// Whether this host has the address `ip`, which is so if a socket can be bound to it.
fn is_local(ip: IpAddr) -> bool {
    UdpSocket::bind((ip, 0)).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(text: &str) -> Result<Vec<String>, String> {
        let members = parse(text, 8844).map_err(|error| error.to_string())?;
        Ok(members.iter().map(Endpoint::to_string).collect())
    }

    #[test]
    fn a_file_as_people_write_it() {
        let text = "\u{feff}#2027-01-01T00:00:00\r\n\r\n 127.0.0.2 # old, slow\r\n\
                    LocalHost:8848?raft_port=8807 , 127.0.0.3:80,\r[::1]:8846\n::1\n127.0.0.2:8844";
        let expected =
            ["127.0.0.2:8844", "127.0.0.3:80", "[::1]:8844", "[::1]:8846", "localhost:8848"];
        assert_eq!(listed(text).unwrap(), expected);
    }

    #[test]
    fn a_wrong_file_is_refused_with_its_line() {
        assert_eq!(listed("# nothing\n"), Err("it lists no node".into()));
        let refusal = r#"line 2, "127.0.0.2:88a8": the port must be from 1 to 64534"#;
        assert_eq!(listed("127.0.0.1\n127.0.0.2:88a8"), Err(refusal.into()));
    }

    #[tokio::test]
    async fn a_node_finds_itself_or_says_how() {
        let text = "localhost:8844, 127.0.0.1:8844, 127.0.0.2:8846, 127.0.0.3:8846, 127.0.0.4:8848";
        let all = look_up(&parse(text, 1).unwrap()).await;
        for (bound, advertised, expected) in [
            ("127.0.0.1:8844", None, "localhost:8844"),
            ("127.0.0.3:8846", None, "127.0.0.3:8846"),
            ("0.0.0.0:8848", None, "127.0.0.4:8848"),
            ("0.0.0.0:8846", Some("127.0.0.2:8846"), "127.0.0.2:8846"),
            ("0.0.0.0:1", Some("127.0.0.1:8844"), "127.0.0.1:8844"),
            ("0.0.0.0:1", Some("127.1:8844"), "localhost:8844"),
            (
                "0.0.0.0:8846",
                None,
                "several entries could be this node (127.0.0.2:8846, 127.0.0.3:8846); set --advertise",
            ),
            (
                "127.0.0.1:8848",
                None,
                "no entry is this node (127.0.0.1:8848); add one, or set --advertise",
            ),
        ] {
            let advertised = advertised.map(|text: &str| text.parse().unwrap());
            let found = find_own(&all, bound.parse().unwrap(), advertised.as_ref()).await;
            let found = found.map_or_else(|error| error.to_string(), |own| own.entry.to_string());
            assert!(found.starts_with(expected), "{bound}: {found}");
        }
    }
}
