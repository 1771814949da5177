//! Starts a node's threads, sees it through its life, and stops them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use rollcall_core::layout::Layout;
use rollcall_core::runtime::{Builder, Clock, Executor, Lag, Leaving, Relocation, Shards, Signal};
use rollcall_core::shard::ShardConfig;
use rollcall_model::Origin;
use rollcall_transport::front::{Fronts, Listener};
use rollcall_transport::peers::Peers;
use rollcall_transport::{NodeContext, NodeState, Phase, Worker, dns, grpc, http, office, udp};
use rollcall_wire::Endpoint;
use rollcall_wire::json::encode_hosts;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, sleep};

use crate::balance::{self, Balancer};
use crate::clock_file::ClockFile;
use crate::data_dir::DataDir;
use crate::journal::Journal;
use crate::members::Members;
use crate::raft::{self, Freshness, Wiring};
use crate::readiness::Readiness;
use crate::{Error, Settings, open_files, prober};

/// A draining node fails its readiness probe for at least the first, so that balancers notice.
/// It waits for its clients to leave for at most the second, as some SDKs never do.
const DRAIN_MIN: Duration = Duration::from_secs(1);
const DRAIN_MAX: Duration = Duration::from_secs(3);
const DRAIN_POLL: Duration = Duration::from_millis(20);

/// A running node. Dropping it closes its connections and waits for its threads.
#[derive(Debug)]
pub struct Node {
    // Shards stop first. Connections that closed before them would take their instances along,
    // and the journal and the peers would be told.
    _shards: Shards,
    fronts: Fronts,
    _workers: Vec<Worker>,
    /// None ends unless it fails, or has done its one job.
    tasks: JoinSet<Result<(), Error>>,
    _data_dir: DataDir,
    context: Arc<NodeContext>,
    clock: Arc<Clock>,
    signals: flume::Receiver<Signal>,
    clock_file: ClockFile,
    freshness: watch::Receiver<Freshness>,
    readiness: Readiness,
    balancer: Balancer,
}

impl Node {
    /// Returns once the node listens. If it stands alone, it is then also ready.
    pub async fn start(settings: &Settings) -> Result<Self, Error> {
        settings.check()?;
        let files = open_files::allowance(settings.demand_for_files())?;
        let listeners = vec![
            settings.listen("HTTP", settings.port, |address| {
                Listener::bind(address, &http::TRANSPORT)
            })?,
            settings.listen("gRPC", settings.grpc_port()?, |address| {
                Listener::bind(address, &grpc::TRANSPORT)
            })?,
        ];
        let dns_sockets = settings.listen_for_dns(|address| {
            Ok((std::net::UdpSocket::bind(address)?, Listener::bind(address, &dns::TRANSPORT)?))
        })?;
        let (acceptor, admin, mut certificates) =
            (settings.acceptor(files.connections), settings.admin()?, settings.certificates());
        certificates.iter_mut().try_for_each(|certificates| certificates.install(&acceptor))?;
        let mut tasks = JoinSet::new();
        let (address, members, is_listed, peers) = match &settings.cluster_conf {
            None => (settings.address()?, 1, watch::channel(true).1, None),
            Some(path) => {
                let (list, peers) = join(settings, path).await?;
                let (address, members) = (list.own.clone(), 1 + list.others.borrow().len());
                let is_listed = list.is_listed.subscribe();
                tasks.spawn(list.follow().map(Ok));
                (address, members, is_listed, Some(peers))
            }
        };

        let bad_data_dir = |source| Error::DataDir { path: settings.data_dir(), source };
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

        let (signal, signals) = flume::unbounded();
        let on_signal = move |news| signal.send(news).unwrap_or_default();
        let on_death = {
            let on_signal = on_signal.clone();
            move || on_signal(Signal::Died)
        };
        let executor = Executor::best();
        let front_connectors =
            Vec::from_iter((0..settings.front_threads().get()).map(|_| builder.connector()));
        let raft_connector = builder.connector();
        let prober_connector = builder.connector();
        let admin_connector = builder.connector();
        let udp_connector = builder.connector();
        let dns = dns_sockets.map(|sockets| (sockets, builder.connector()));
        let (shards, ports) = builder.start(executor, on_signal.clone())?;
        let state = Arc::new(NodeState::new(origin, address));
        state.raft.send_modify(|it| (it.group, it.members) = (store.group(), members));

        let context = Arc::new(NodeContext::new(
            state.clone(),
            acceptor,
            settings.authenticator(),
            settings.context_path.clone(),
            settings.dns_namespaces()?,
        ));
        certificates.map(|certificates| tasks.spawn(certificates.follow(context.clone()).map(Ok)));

        let (prober, facts) = flume::unbounded();
        let (freshness_sender, freshness) = watch::channel(Freshness::Unknown);
        let wiring = Wiring {
            connector: raft_connector,
            requests: ports.requests,
            state: state.clone(),
            is_listed,
            prober,
            freshness: freshness_sender,
        };
        let mut workers = vec![
            prober::start(
                facts,
                files.health_checks,
                prober_connector,
                state.clone(),
                on_death.clone(),
            )?,
            office::start(admin_connector, context.clone(), on_death.clone())?,
            udp::start(settings.bind, udp_connector, context.clone(), on_death.clone())?,
            raft::start(store, wiring, on_death.clone())?,
            journal.start(ports.journal, on_death.clone())?,
        ];
        if let Some((sockets, connector)) = dns {
            workers.push(dns::start(sockets, connector, context.clone(), on_death.clone())?);
        }
        if let Some(peers) = peers {
            workers.push(peers.start(ports.link, state.clone(), on_death.clone())?);
        }
        let directory = data_dir.path.clone();
        let mut catching_up = freshness.clone();
        let preparing = async move {
            let is_fresh = |freshness: &_| *freshness == Freshness::Fresh;
            catching_up.wait_for(is_fresh).await.map_err(|_| Error::ThreadDied)?;
            if let Some(admin) = admin {
                admin.ensure(&ports.durable, &directory).await?;
            }
            on_signal(Signal::Ready);
            Ok(())
        };
        if members == 1 {
            preparing.await?;
        } else {
            tasks.spawn(preparing);
        }
        let mut readiness = Readiness::new(layout.shards() + 1);
        readiness.durable = *freshness.borrow();
        // A lone node is ready before it takes its first connection.
        while members == 1 && readiness.parts_waiting > 0 {
            readiness.handle_signal(signals.recv_async().await.unwrap_or(Signal::Died))?;
        }
        readiness.publish(&state);
        let fronts = Fronts::start(front_connectors, listeners, &context, on_death)?;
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
            context,
            clock,
            signals,
            clock_file,
            freshness,
            readiness,
            balancer: Balancer::default(),
        })
    }

    /// The levels of logging that operators ask for.
    pub fn log_levels(&self) -> watch::Receiver<Option<tracing::Level>> {
        self.context.log_level.subscribe()
    }

    /// Where the node is in its life.
    pub fn phases(&self) -> watch::Receiver<(Phase, Option<Lag>)> {
        self.context.state.phases()
    }

    /// Looks after the node. Completes only if it can no longer serve.
    pub async fn run(&mut self) -> Error {
        let mut steps = interval(balance::STEP_INTERVAL);
        steps.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let outcome = tokio::select! {
                signal = self.signals.recv_async() => {
                    self.readiness.handle_signal(signal.unwrap_or(Signal::Died))
                }
                Ok(()) = self.freshness.changed() => Ok(()),
                Some(ended) = self.tasks.join_next() => ended.unwrap_or(Err(Error::ThreadDied)),
                Ok(order) = self.context.relocations.recv_async() => {
                    self.fronts.relocate(&order);
                    Ok(())
                }
                _ = steps.tick() => {
                    self.check_clock();
                    self.balance();
                    Ok(())
                }
            };
            if let Err(error) = outcome {
                return error;
            }
            self.readiness.durable = *self.freshness.borrow();
            self.readiness.publish(&self.context.state);
            if self.readiness.must_evict() {
                self.send_clients_away(Leaving::All);
            }
        }
    }

    fn check_clock(&self) {
        if let Some(step_us) = self.clock.check_system() {
            let seconds = (step_us as f64 / 1e6).round();
            tracing::warn!(seconds, "the system's clock has stepped; lists and tokens ignore that");
        }
        self.clock_file.save(&self.clock);
    }

    fn balance(&mut self) {
        let state = &self.context.state;
        let now = self.clock.now().moment;
        if let Some(order) =
            self.balancer.step(state.report().connections, &state.peers.borrow(), now)
        {
            self.fronts.relocate(&order);
        }
    }

    /// Returns whether any peer is ready to take them.
    fn send_clients_away(&self, who: Leaving) -> bool {
        let targets = rollcall_transport::targets(&self.context.state.peers.borrow(), usize::MAX);
        let has_targets = !targets.is_empty();
        if has_targets {
            self.fronts.relocate(&Relocation { who, targets });
        }
        has_targets
    }

    /// Sends the node's clients to its peers, if it has any that are ready, and stops it.
    pub async fn drain(self) {
        // It serves no client, and must not begin to answer from half its data.
        if self.context.state.phase() == Phase::Starting {
            return;
        }
        self.context.state.set_phase(Phase::Draining, None);
        let connections = self.context.state.report().connections;
        let opened_before = self.clock.now().moment + DRAIN_MAX;
        if !self.send_clients_away(Leaving::Some { count: usize::MAX, opened_before }) {
            return;
        }
        tracing::info!(connections, "draining");
        let started = Instant::now();
        sleep(DRAIN_MIN).await;
        while self.context.state.report().connections > 0 && started.elapsed() < DRAIN_MAX {
            sleep(DRAIN_POLL).await;
        }
    }
}

/// Finds this node in the list of members, and binds the port on which it will meet the others.
async fn join(settings: &Settings, cluster_conf: &Path) -> Result<(Members, Peers), Error> {
    let list =
        Members::load(cluster_conf, settings.socket(), settings.advertised()?.as_ref()).await;
    let list = list.map_err(|source| Error::Members { path: cluster_conf.into(), source })?;
    let (secret, others) = (settings.cluster_secret()?, list.others.subscribe());
    let bind = |address| Peers::bind(address, secret, others);
    Ok((list, settings.listen("peers (UDP)", settings.port + Endpoint::PEER_OFFSET, bind)?))
}
