//! Divides up the process's limit on open files, so that clients can never use up the descriptors
//! that the node itself needs.

use rollcall_transport::listener::ConnectionLimits;

/// The files that a node needs whatever its size: the standard streams, listeners, the data
/// directory's files, certificates, lookups of peers' names, and the event loops of the threads
/// other than shards and front threads.
const FILES_OF_NODE: usize = 96;
/// The files reserved for each front thread and shard. A front thread has an event loop, and a
/// shard has three `io_uring` rings and their timers.
const FILES_PER_THREAD: usize = 8;
/// A health check needs one file for its connection, and one to look up the host's name.
const FILES_PER_HEALTH_CHECK: usize = 2;

const HEALTH_CHECKS_MAX: usize = 512;
/// The most connections over its limit that a port holds open in order to refuse them.
const EXCESS_PER_PORT_MAX: usize = 256;
const CONNECTIONS_PER_PORT_DEFAULT: usize = 100_000;
/// The files that the node does not reserve are divided into this many parts. One part is the limit
/// on health checks, and on each port's excess connections. A full port also leaves at least one
/// part to each other port.
const PARTS: usize = 16;

/// What a node is set up to do.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    /// The number of shards and front threads.
    pub(crate) threads: usize,
    /// The number of ports that take TCP connections.
    pub(crate) ports: usize,
    /// What `--max-connections` says.
    pub(crate) connections_per_port: Option<usize>,
}

/// The most that a node may do at once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allowance {
    pub(crate) connections: ConnectionLimits,
    pub(crate) health_checks: usize,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the limit on open files is {limit}, and this node needs {needed}: raise it with ulimit -n"
)]
pub struct TooFewFiles {
    limit: usize,
    needed: usize,
}

/// Shares out this process's limit.
pub(crate) fn allowance(demand: Demand) -> Result<Allowance, TooFewFiles> {
    let limit = rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX);
    let allowance = share_out(limit.min(u32::MAX.into()) as usize, demand)?;
    if demand.connections_per_port.is_some_and(|asked| asked > allowance.connections.per_port) {
        tracing::warn!(
            open_files = limit,
            max_connections = allowance.connections.per_port,
            "the limit on open files allows fewer connections than --max-connections"
        );
    }
    Ok(allowance)
}

fn share_out(limit: usize, demand: Demand) -> Result<Allowance, TooFewFiles> {
    let reserved = FILES_OF_NODE + demand.threads * FILES_PER_THREAD;
    let needed = reserved + 2 * PARTS;
    if limit < needed {
        return Err(TooFewFiles { limit, needed });
    }
    let left = limit - reserved;
    let part = left / PARTS;
    let health_checks = part.min(HEALTH_CHECKS_MAX);
    let excess_per_port = part.min(EXCESS_PER_PORT_MAX);
    let total = left - health_checks * FILES_PER_HEALTH_CHECK - excess_per_port * demand.ports;
    let per_port = match demand.connections_per_port {
        Some(asked) => asked.min(total - part * (demand.ports - 1)),
        None => CONNECTIONS_PER_PORT_DEFAULT.min(total / demand.ports),
    };
    Ok(Allowance {
        connections: ConnectionLimits { per_port, total, excess_per_port },
        health_checks,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn demand(ports: usize, connections_per_port: Option<usize>) -> Demand {
        Demand { threads: 2, ports, connections_per_port }
    }

    #[test]
    fn full_ports_and_health_checks_leave_the_node_its_files_and_each_port_some() {
        for limit in [144, 256, 1024, 65_536, 1 << 30] {
            for (ports, asked) in [(2, None), (3, None), (2, Some(5000)), (3, Some(usize::MAX))] {
                let Allowance { connections, health_checks } =
                    share_out(limit, demand(ports, asked)).unwrap();
                let of_clients = connections.total + ports * connections.excess_per_port;
                assert!(
                    of_clients + health_checks * FILES_PER_HEALTH_CHECK + 112 <= limit,
                    "{limit}"
                );
                assert!((1..connections.total).contains(&connections.per_port), "{limit}");
                assert!(health_checks > 0 && connections.excess_per_port > 0, "{limit}");
            }
        }
        assert!(share_out(143, demand(2, None)).is_err());
    }

    #[test]
    fn one_port_may_be_given_more_than_an_even_share() {
        let per_port =
            |limit, asked| share_out(limit, demand(2, asked)).unwrap().connections.per_port;
        assert_eq!(per_port(65_536, None), 31_944);
        assert_eq!(per_port(65_536, Some(50_000)), 50_000);
        assert_eq!(per_port(1 << 20, None), 100_000);
    }
}
