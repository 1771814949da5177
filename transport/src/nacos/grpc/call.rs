//! Answers one unary call.

use std::cell::{OnceCell, RefCell};
use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::Bytes;
use compact_str::CompactString;
use h2::RecvStream;
use h2::server::SendResponse;
use rollcall_core::Session;
use rollcall_core::push::StampedList;
use rollcall_model::{Filter, FuzzyPattern, Group, ServiceKey};
use rollcall_wire::grpc::{Message, ReadError};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::MESSAGE_BYTES_MAX;
use super::charged_reader::ChargedReader;
use super::grants::Grants;
use super::pacing::{Pacing, Wanted};
use super::request::{self, Operation, Refusal, RequestKind};
use super::response::{self, Answer};
use super::status::{StreamError, ok_trailers, response_head};
use crate::auth::{Credentials, Denied, Identity, TokenCache, permit};
use crate::budget::outgoing::{Charged, OutgoingBytes};
use crate::budget::{Account, Charge, Evicted};
use crate::listener::directory::{ClientInfo, Entry};
use crate::listener::{Front, NodeContext, directory};

/// Some SDKs do not wait for their setup to arrive, so a call may overtake it by this much.
const SETUP_WAIT: Duration = Duration::from_secs(1);
/// How long a request's message may take to arrive.
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(30);

/// How the SDKs that act on a `ConnectResetRequest` name themselves. The Rust SDK ignores that
/// request, and the Python SDK logs an error for it.
const SDKS_THAT_MOVE: [&str; 4] =
    ["Nacos-Java-Client", "Nacos-Go-Client", "Nacos-CSharp-Client", "Rollcall-Rust-Client"];

/// What the calls of one connection share.
#[derive(Debug)]
pub(super) struct Caller {
    pub(super) session: Session,
    /// Whether the client has an open stream on which it has sent its `ConnectionSetupRequest`.
    pub(super) is_set_up: watch::Sender<bool>,
    pub(super) grants: RefCell<Grants>,
    pub(super) account: Account,
    /// Notified when the memory budget evicts this client. That fails the calls whose requests are
    /// still arriving.
    pub(super) eviction: Notify,
    pacing: Pacing,
    context: Arc<NodeContext>,
    peer: SocketAddr,
    opened_ms: u64,
    token_cache: TokenCache,
    listed: OnceCell<Entry>,
}

/// A request that has been read.
struct Received {
    id: CompactString,
    kind: RequestKind,
    request: Result<(Operation, Identity), Refusal>,
    charge: Charge,
}

/// A request whose long answer has to wait. Keeping the request takes less memory than keeping the
/// answer, which is made again when there is room.
enum Question {
    List(ServiceKey, Filter),
    Services(Box<(Group, usize, usize)>),
}

impl Caller {
    pub(super) fn new(Front { registry, context }: Front, peer: SocketAddr) -> Self {
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        Self {
            session: registry.open_session(peer.ip()),
            is_set_up: watch::Sender::default(),
            grants: RefCell::default(),
            account: Account::default(),
            eviction: Notify::new(),
            pacing: Pacing::default(),
            context,
            peer,
            opened_ms: registry.clock().now().epoch_ms(),
            token_cache: TokenCache::default(),
            listed: OnceCell::new(),
        }
    }

    pub(super) fn connection_id(&self) -> String {
        format!("{}_{}_{}", self.opened_ms, self.peer.ip(), self.peer.port())
    }

    /// Enters the client in the directory, with the names from its first setup. Also notes whether
    /// its SDK can be asked to move to another node.
    pub(super) fn introduce(&self, app: &str, agent: &str) {
        if SDKS_THAT_MOVE.iter().any(|sdk| agent.starts_with(sdk)) {
            self.session.allow_moves();
        }
        self.listed.get_or_init(|| {
            let client = ClientInfo {
                id: self.connection_id(),
                address: self.peer,
                is_grpc: true,
                app: directory::label(app),
                agent: directory::label(agent),
                since_ms: self.opened_ms,
            };
            self.context.directory.enter(self.session.id(), client)
        });
    }

    pub(super) async fn answer(&self, body: RecvStream, mut respond: SendResponse<Charged>) {
        let started = Instant::now();
        let Received { id, kind, request, charge } = match self.read(body).await {
            Ok(read) => read,
            Err(error) => return reject(respond, &error),
        };
        let outcome = match request {
            Ok((operation, identity)) => self.run(operation, identity).await,
            Err(refusal) => Err(refusal),
        };
        drop(charge);
        let requests = self.session.registry().meter().requests("grpc", kind.purpose());
        requests.record(started.elapsed(), outcome.is_err());
        let encode = |outcome: &Result<_, _>| match outcome {
            Ok(answer) => response::success(kind, &id, answer),
            Err(refusal) => response::failure(kind, &id, refusal),
        };
        let message = match self.try_admit(outcome, encode) {
            Ok(message) => message,
            Err(postponed) => Box::pin(self.answer_later(postponed, encode)).await,
        };
        // This fails only if the client has cancelled the call.
        let _ = respond.send_response(response_head(), false).and_then(|mut stream| {
            stream.send_data(message, false)?;
            stream.send_trailers(ok_trailers())
        });
    }

    /// Encodes the reply, unless the client has to read some of its earlier ones first.
    fn try_admit(
        &self,
        outcome: Result<Answer, Refusal>,
        encode: impl Fn(&Result<Answer, Refusal>) -> OutgoingBytes,
    ) -> Result<Charged, Box<(Question, Wanted)>> {
        let message = encode(&outcome);
        let permit = match (self.pacing.try_admit(&message), outcome) {
            (Err(wanted), Ok(Answer::List(StampedList { content, .. }))) => {
                let question = Question::List(content.service().clone(), content.filter().clone());
                return Err(Box::new((question, wanted)));
            }
            (Err(wanted), Ok(Answer::Services(_, asked))) => {
                return Err(Box::new((Question::Services(asked), wanted)));
            }
            (admitted, _) => admitted.unwrap_or_default(),
        };
        Ok(Charged::new(message, &self.account).holding(permit))
    }

    /// Waits for room, and then answers with what the registry has at that time.
    async fn answer_later(
        &self,
        postponed: Box<(Question, Wanted)>,
        encode: impl Fn(&Result<Answer, Refusal>) -> OutgoingBytes,
    ) -> Charged {
        let (question, wanted) = *postponed;
        let permit = self.pacing.wait_for(wanted).await;
        let outcome = match question {
            Question::List(service, filter) => self.query(service, filter).await,
            Question::Services(asked) => self.list_services(asked).await,
        };
        Charged::new(encode(&outcome), &self.account).holding(permit)
    }

    async fn query(&self, service: ServiceKey, filter: Filter) -> Result<Answer, Refusal> {
        Ok(Answer::List(self.session.registry().query(service, filter).await?))
    }

    async fn list_services(&self, asked: Box<(Group, usize, usize)>) -> Result<Answer, Refusal> {
        let (group, number, size) = *asked.clone();
        let page = self.session.registry().list_services(group, number, size).await?;
        Ok(Answer::Services(page, asked))
    }

    /// Reads and decodes a request, and finds its user. No part of the message is kept, so the
    /// connection's buffer is free while the call waits.
    async fn read(&self, body: RecvStream) -> Result<Received, StreamError> {
        let mut reader = ChargedReader::new(body, MESSAGE_BYTES_MAX, &self.account);
        // Nearly every message arrives together with its headers. Only one that does not needs a
        // timer and a watch for eviction.
        let message = match poll_fn(|cx| Poll::Ready(reader.poll_next(cx))).await {
            Poll::Ready(message) => message,
            Poll::Pending => Box::pin(self.wait_for_message(&mut reader)).await,
        };
        let message = message?.ok_or(ReadError::Malformed)?;
        let (id, kind, operation) = request::decode(&message);
        // Readiness is checked before the login, because a node that is behind may have outdated
        // accounts.
        let operation = self.context.serving.check_serving().map_err(Refusal::from).and(operation);
        let request = match operation {
            Ok(operation) if self.context.authenticator.is_on() && operation.need().is_some() => {
                self.identify(&message).await.map(|identity| (operation, identity))
            }
            operation => operation.map(|operation| (operation, None)),
        };
        Ok(Received { id, kind, request, charge: reader.into_charge() })
    }

    async fn wait_for_message(
        &self,
        reader: &mut ChargedReader,
    ) -> Result<Option<Message>, StreamError> {
        tokio::select! {
            biased;
            message = poll_fn(|cx| reader.poll_next(cx)) => message,
            () = self.eviction.notified() => Err(Evicted.into()),
            () = sleep(MESSAGE_TIMEOUT) => Err(StreamError::Slow(MESSAGE_TIMEOUT)),
        }
    }

    async fn identify(&self, message: &Message) -> Result<Identity, Refusal> {
        let token = message.header("accessToken").or_else(|| message.header("Authorization"));
        let token =
            token.as_ref().map(|token: &Bytes| token.strip_prefix(b"Bearer ").unwrap_or(token));
        let credentials =
            token.filter(|token| !token.is_empty()).map_or(Credentials::None, Credentials::Token);
        let authenticator = &self.context.authenticator;
        let client = self.peer.ip();
        let user = authenticator.identify(
            self.session.registry(),
            &self.token_cache,
            || client,
            &credentials,
        );
        let log = |cause: &Denied| {
            authenticator.log_refusal(client, cause.explanation(), &|| {
                authenticator.claimed_user(&credentials)
            })
        };
        Ok(Some(user.await.inspect_err(log)?))
    }

    // The futures of rare operations are boxed, since they would add to the size of every call's.
    async fn run(&self, operation: Operation, identity: Identity) -> Result<Answer, Refusal> {
        if !matches!(operation, Operation::ServerCheck) && !*self.is_set_up.borrow() {
            Box::pin(self.wait_for_setup()).await?;
        }
        let session = &self.session;
        let registry = self.session.registry();
        identity.iter().for_each(|user| session.set_user(&user.name));
        // A subscription is ended before the permission is checked. Otherwise one that a client has
        // given up would resume when its user got the permission back.
        match &operation {
            Operation::Unsubscribe(service, _) => self.unsubscribe(service.clone()),
            Operation::Unwatch(pattern) => self.unwatch(pattern),
            _ => {}
        }
        if let Some(Err(cause)) = operation.need().map(|need| permit(registry, &identity, need)) {
            let user = || identity.as_ref().map(|user| user.name.as_str().into());
            self.context.authenticator.log_refusal(self.peer.ip(), cause.explanation(), &user);
            return Err(cause.into());
        }
        match operation {
            Operation::ServerCheck => return Ok(Answer::Connection(self.connection_id())),
            Operation::HealthCheck | Operation::Unwatch(_) => {}
            Operation::Publish(service, instances) => {
                instances
                    .iter()
                    .try_for_each(|instance| self.context.serving.check_weight(instance))?;
                session.publish(service, instances).await?;
            }
            Operation::Withdraw(service, address) => session.withdraw(service, address).await?,
            Operation::RegisterPersistent(service, instance) => {
                self.context.serving.check_weight(&instance)?;
                Box::pin(registry.register_persistent(service, instance, session.author())).await?;
            }
            Operation::DeregisterPersistent(service, address) => {
                Box::pin(registry.deregister_persistent(service, address, session.author()))
                    .await?;
            }
            Operation::Subscribe(service, filter) => {
                let list = session.subscribe(&service, &filter)?;
                self.grants.borrow_mut().note_service(&service, &filter, identity);
                return Ok(Answer::List(list.await?));
            }
            Operation::Query(service, filter) | Operation::Unsubscribe(service, filter) => {
                return self.query(service, filter).await;
            }
            Operation::ListServices { group, number, size } => {
                return Box::pin(self.list_services(Box::new((group, number, size)))).await;
            }
            Operation::Watch { pattern, is_initial, received } => {
                self.grants.borrow_mut().note_pattern(&pattern, identity);
                let watching = Box::pin(session.watch(pattern.clone(), is_initial, received));
                let outcome = watching.await;
                if !session.is_watching(&pattern) {
                    self.grants.borrow_mut().forget_pattern(&pattern);
                }
                outcome?;
            }
        }
        Ok(Answer::Done)
    }

    fn unsubscribe(&self, service: ServiceKey) {
        self.grants.borrow_mut().forget_service(&service);
        self.session.unsubscribe(service);
    }

    fn unwatch(&self, pattern: &FuzzyPattern) {
        self.grants.borrow_mut().forget_pattern(pattern);
        self.session.unwatch(pattern);
    }

    async fn wait_for_setup(&self) -> Result<(), Refusal> {
        let mut state = self.is_set_up.subscribe();
        let set_up = timeout(SETUP_WAIT, state.wait_for(|&is_set_up| is_set_up));
        set_up.await.map(drop).map_err(|_| Refusal::NoSetup)
    }
}

/// Ends a stream that has had no response with a gRPC status.
pub(super) fn reject(mut respond: SendResponse<Charged>, error: &StreamError) {
    let mut response = response_head();
    response.headers_mut().extend(error.to_trailers());
    // This fails only if the client has cancelled the call.
    let _ = respond.send_response(response, true);
}
