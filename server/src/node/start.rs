//! Starts a node: binds its ports, opens its data, and wires its threads together.

use std::sync::Arc;

use futures_util::FutureExt;
use rollcall_core::layout::Layout;
use rollcall_core::runtime::{Builder, Clock, Executor, Signal};
use rollcall_core::shard::ShardConfig;
use rollcall_model::Origin;
use rollcall_transport::auth::Authenticator;
use rollcall_transport::listener::directory::Directory;
use rollcall_transport::listener::{NodeContext, Port, Setup, Transport};
use rollcall_transport::peer::Peers;
use rollcall_wire::Endpoint;
use rollcall_wire::json::encode_hosts;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::transports::Transports;
use super::{ClockFile, DataDir, Node, NodeError, Readiness, Settings, open_files};
use crate::admin::Admin;
use crate::cluster::balance::Balancer;
use crate::cluster::members::Members;
use crate::cluster::{NodeState, Topology};
use crate::health_check;
use crate::journal::Journal;
use crate::raft::{self, Freshness, Wiring};

impl Node {
    /// Starts a node, and returns once it listens. A node that stands alone is then also ready.
    pub async fn start(settings: &Settings) -> Result<Self, NodeError> {
        Self::start_with(settings, Vec::new()).await
    }

    /// As [`start`](Self::start), with further transports beside the built-in ones.
    pub async fn start_with(
        settings: &Settings,
        further: Vec<Arc<dyn Transport>>,
    ) -> Result<Self, NodeError> {
        // Ports and settings come first, so that a node that cannot start leaves no files behind.
        settings.check()?;
        let logins = Arc::new(settings.logins());
        let transports = Transports::new(settings)?;
        let mut setup = Setup::new(settings.bind, logins.is_on());
        for transport in transports.all.iter().cloned().chain(further) {
            transport.set_up(&mut setup)?;
        }
        let files = open_files::allowance(settings.demand_for_files(setup.tcp_port_count()))?;
        let acceptor = settings.acceptor(files.connections);
        let administrator = settings.administrator()?;
        let mut certificates = settings.certificates();
        if let Some(certificates) = &mut certificates {
            certificates.install(&acceptor)?;
        }
        let mut tasks = JoinSet::new();
        let Place { address, members, is_listed, peers } =
            find_place(settings, &setup, &mut tasks).await?;

        // Open the data, and restore the shards from the journal.
        let bad_data_dir = |source| NodeError::DataDir { path: settings.data_dir(), source };
        let (data_dir, store) = DataDir::open(&settings.data_dir()).map_err(bad_data_dir)?;
        let origin = Origin { node: data_dir.node, run: fastrand::u32(..) };
        let layout = Layout::new(settings.shards());
        let clock_file = ClockFile::new(&data_dir.path);
        let resumption = clock_file.load();
        let config = ShardConfig { origin, layout, members, encoder: encode_hosts };
        let clock = Arc::new(Clock::start(resumption.epoch_us));
        let new_shards = || Builder::with_clock(config, clock.clone());
        let (journal, mut builder) = Journal::open(&data_dir.path, resumption.downtime, new_shards)
            .map_err(|error| bad_data_dir(error.into()))?;
        clock_file.save(&clock);

        // Start the shards. Each thread that will call them needs its connector before that.
        let (signal_sender, signals) = flume::unbounded();
        let on_signal = move |signal| signal_sender.send(signal).unwrap_or_default();
        let on_death = {
            let on_signal = on_signal.clone();
            move || on_signal(Signal::Died)
        };
        let setup = setup.connect(settings.front_threads(), &mut builder);
        let raft_connector = builder.connector();
        let health_check_connector = builder.connector();
        let admin_connector = builder.connector();
        let executor = Executor::best();
        let (shards, ports) = builder.start(executor, on_signal.clone())?;

        // Make the state that the threads share.
        let state = Arc::new(NodeState::new(origin, address.clone()));
        state.raft.send_modify(|raft| {
            raft.group = store.group();
            raft.members = members;
        });
        let admin = Arc::new(Admin::new(state.clone(), transports.udp.clone()));
        transports.add_routes(&admin, &logins);
        let context = Arc::new(NodeContext {
            address,
            serving: state.serving.clone(),
            acceptor,
            authenticator: logins,
            directory: Directory::default(),
        });
        if let Some(certificates) = certificates {
            tasks.spawn(certificates.follow(context.clone()).map(Ok));
        }

        // Start the threads that work behind the transports.
        let (fact_sender, facts) = flume::unbounded();
        let (freshness_sender, freshness) = watch::channel(Freshness::Unknown);
        let wiring = Wiring {
            connector: raft_connector,
            requests: ports.requests,
            state: state.clone(),
            is_listed,
            health_checks: fact_sender,
            freshness: freshness_sender,
        };
        let mut workers = vec![
            health_check::start(
                facts,
                files.health_checks,
                health_check_connector,
                state.clone(),
                on_death.clone(),
            )?,
            admin.clone().spawn(
                transports.http,
                admin_connector,
                context.clone(),
                on_death.clone(),
            )?,
            raft::start(store, wiring, on_death.clone())?,
            journal.start(ports.journal, on_death.clone())?,
        ];
        if let Some(peers) = peers {
            let topology = Topology::new(state.clone());
            workers.push(peers.start(ports.link, topology, state.rpc.clone(), on_death.clone())?);
        }

        // The node is ready when each shard has its data, and its accounts are prepared.
        let directory = data_dir.path.clone();
        let mut catching_up = freshness.clone();
        let preparing_accounts = async move {
            let is_fresh = |freshness: &_| *freshness == Freshness::Fresh;
            catching_up.wait_for(is_fresh).await.map_err(|_| NodeError::ThreadDied)?;
            if let Some(administrator) = administrator {
                administrator.ensure(&ports.durable, &directory).await?;
            }
            on_signal(Signal::Ready);
            Ok(())
        };
        let mut readiness = Readiness::new(layout.shards() + 1);
        if members == 1 {
            // A lone node is ready before it takes its first connection.
            preparing_accounts.await?;
            while readiness.parts_waiting > 0 {
                readiness.handle_signal(signals.recv_async().await.unwrap_or(Signal::Died))?;
            }
        } else {
            tasks.spawn(preparing_accounts);
        }
        readiness.durable = *freshness.borrow();
        readiness.publish(&state);

        let fronts = setup.start(&context, on_death)?;
        tracing::info!(
            version = env!("CARGO_PKG_VERSION"),
            http = %settings.socket(),
            grpc_port = settings.grpc_port()?,
            auth = context.authenticator.is_on(),
            members,
            data_dir = ?data_dir.path,
            shards = layout.shards(),
            front_threads = settings.front_threads(),
            ?executor,
            "listening"
        );
        Ok(Self {
            _shards: shards,
            fronts,
            _workers: workers,
            tasks,
            _data_dir: data_dir,
            state,
            admin,
            clock,
            signals,
            clock_file,
            freshness,
            readiness,
            balancer: Balancer::default(),
        })
    }
}

/// A node's place in its cluster.
struct Place {
    /// Where clients and peers reach the node.
    address: Endpoint,
    /// How many nodes the cluster has, this one included.
    members: usize,
    /// Whether the node is still in its own list of members.
    is_listed: watch::Receiver<bool>,
    /// `None` if the node stands alone.
    peers: Option<Peers>,
}

/// Finds this node in the list of members, and binds the port on which it will meet the others.
/// Adds the task that follows changes of the list to `tasks`.
async fn find_place(
    settings: &Settings,
    setup: &Setup,
    tasks: &mut JoinSet<Result<(), NodeError>>,
) -> Result<Place, NodeError> {
    let Some(path) = &settings.cluster_conf else {
        let (_, is_listed) = watch::channel(true);
        return Ok(Place { address: settings.address()?, members: 1, is_listed, peers: None });
    };
    let list = Members::load(path, settings.socket(), settings.advertised()?.as_ref()).await;
    let list = list.map_err(|source| NodeError::Members { path: path.clone(), source })?;
    let secret = settings.cluster_secret()?;
    let number = settings.port + Endpoint::PEER_OFFSET;
    let port = Port { number, purpose: "peers (UDP)", flag: "--port" };
    let peers =
        setup.bind(port, |address| Peers::bind(address, secret, list.others.subscribe()))?;
    let place = Place {
        address: list.own.clone(),
        members: 1 + list.others.borrow().len(),
        is_listed: list.is_listed.subscribe(),
        peers: Some(peers),
    };
    tasks.spawn(list.follow().map(Ok));
    Ok(place)
}
