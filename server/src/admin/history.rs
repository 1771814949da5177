//! Serves the history of the whole cluster, either as a page of past events or as a stream of new
//! ones (server-sent events). A reader of that stream is called a follower here.
//!
//! Events are recorded with the cluster's date. Requests and answers use the system's clock, so
//! times are converted on the way in and out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use http::header::HeaderName;
use rollcall_core::history::{Detail, Event, EventKind, Excerpt, Order, Query, Reason};
use rollcall_core::runtime::Clock;
use rollcall_model::{AccountName, Action, Invalid, Resource};
use rollcall_transport::auth::{Identity, Need, permit};
use rollcall_transport::listener::Front;
use rollcall_transport::nacos::http::{Call, Code, Outcome, Output, Params, reply};
use serde::Serialize;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::admin::Admin;
use crate::admin::scatter_gather::{History, ask_all};
use crate::cluster::Member;

const PAGE_DEFAULT: usize = 100;
const PAGE_MAX: usize = 1000;
/// Roughly how much memory an event takes while it waits to be written.
const EVENT_BYTES: usize = size_of::<Event>() + size_of::<EventJson>();
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
/// How often all nodes are asked for a follower's new events, once the follower has caught up.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A stream without events is still written to this often, because only a failed write shows that
/// its reader has gone.
const HEARTBEAT: Duration = Duration::from_secs(5);

/// The most streams that a node serves at once.
const FOLLOWERS_MAX: usize = 256;
static FOLLOWERS: Semaphore = Semaphore::const_new(FOLLOWERS_MAX);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct EventJson<'a> {
    time_us: u64,
    #[serde(rename = "type")]
    kind: EventKind,
    namespace_id: &'a str,
    group_name: &'a str,
    service_name: &'a str,
    #[serde(flatten)]
    detail: &'a Detail,
    reason: Reason,
    client_ip: Option<std::net::IpAddr>,
    user: Option<&'a AccountName>,
    node: String,
}

pub(super) async fn page(call @ Call { params, .. }: &Call<'_>, admin: &Admin) -> Outcome {
    let limit = params.number("limit")?.unwrap_or(PAGE_DEFAULT);
    if !(1..=PAGE_MAX).contains(&limit) {
        return Err(Invalid::Value { param: "limit", expected: "from 1 to 1000" }.into());
    }
    let clock = call.registry.clock();
    let since_us = params.number("since")?.map_or(0, |us| clock.to_epoch_us(us));
    let before_us = params.number("before")?.map_or(u64::MAX, |us| clock.to_epoch_us(us));
    let time_us = since_us..before_us;
    let query = Query { time_us, order: Order::NewestFirst, limit, ..selection(params)? };
    let question = History { query, starts_us: BTreeMap::new() };
    let answers = ask_all(call.front, admin, &question).await?;
    let excerpts = answers.iter().filter_map(|(_, excerpt)| excerpt.clone());
    let unread_us = Excerpt::merge(excerpts, &question.query).unread_us;
    let missing = answers.iter().filter(|(_, excerpt)| excerpt.is_none());
    let fields = json!({
        "before": (!unread_us.is_empty()).then(|| clock.to_system_us(unread_us.end)),
        "missingNodes": Vec::from_iter(missing.map(|(member, _)| member.address.to_string())),
    });
    let registry = call.registry.clone();
    let answering = call.dialect.stream(async move |json| {
        let clock = registry.clock();
        let mut events = in_order(&answers, clock);
        let _charge = json.charge(events.len() * EVENT_BYTES);
        events.retain(|event| !unread_us.contains(&clock.to_epoch_us(event.time_us)));
        json.open_object_at(&fields, "events").array(events.iter().rev()).await;
        Ok(())
    });
    answering.await
}

pub(super) async fn follow(call @ Call { params, .. }: &Call<'_>, admin: &Arc<Admin>) -> Outcome {
    let clock = call.registry.clock();
    let now_us = clock.to_system_us(clock.now().epoch_us);
    let malformed = Invalid::Value { param: "since", expected: "microseconds, or an event's id" };
    let since = call.header(&LAST_EVENT_ID).or(params.get("since"));
    let (start, starts_us) =
        since.map_or(Some((now_us, BTreeMap::new())), read_id).ok_or(malformed)?;
    let time_us = clock.to_epoch_us(start)..u64::MAX;
    let question = History { query: Query { time_us, ..selection(params)? }, starts_us };
    let follower_permit = FOLLOWERS.try_acquire().map_err(|_| {
        let reason = format!("a node serves at most {FOLLOWERS_MAX} followers; try again");
        Code::other(StatusCode::SERVICE_UNAVAILABLE).saying(reason)
    })?;
    let front = call.front.clone();
    let admin = admin.clone();
    let identity = call.identity.clone();
    let following = reply::stream_events(async move |output| {
        stream(&front, &admin, &identity, question, output).await;
        drop(follower_permit);
    });
    following.await
}

/// Polls all nodes, and writes their new events to `output`. Returns when the reader has lost its
/// permission, or this node can no longer answer.
async fn stream(
    front: &Front,
    admin: &Admin,
    identity: &Identity,
    mut question: History,
    output: &mut Output,
) -> Option<()> {
    let clock = front.registry.clock();
    let mut written_at = None;
    loop {
        let answers = ask_all(front, admin, &question).await.ok()?;
        let need = Need::To(Action::Read, resource(&question.query));
        permit(&front.registry, identity, need).ok()?;
        let events = in_order(&answers, clock);
        let _charge = output.account.charge(events.len() * EVENT_BYTES);
        let mut has_news = !events.is_empty();
        let mut is_behind = false;
        for (member, excerpt) in &answers {
            let (Some(node), Some(excerpt)) = (member.node, excerpt) else { continue };
            question.starts_us.insert(node, excerpt.unread_us.start);
            is_behind |= !excerpt.unread_us.is_empty();
            if excerpt.has_gap {
                let node = json!({ "node": member.address.to_string() });
                output.buffer.raw("event: gap\ndata: ").value(&node).raw("\n\n");
                has_news = true;
            }
        }
        for event in events {
            output.buffer.raw("data: ").value(&event).raw("\n\n");
            output.flush_if_full().await;
        }
        if has_news || written_at.is_none_or(|at: Instant| at.elapsed() >= HEARTBEAT) {
            output.buffer.raw("id: ").raw(write_id(&question, clock)).raw("\n\n");
            output.flush().await;
            written_at = Some(Instant::now());
        }
        if !is_behind {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

/// Makes the event id with which a follower can resume on any node. The id holds the time at which
/// the follower started, and how far it has read on each node that has answered:
/// `START,NODE:TIME,NODE:TIME`.
fn write_id(History { query, starts_us }: &History, clock: &Clock) -> String {
    let of_nodes = starts_us.iter().map(|(node, start)| format!(",{node}:{start}"));
    [clock.to_system_us(query.time_us.start).to_string()].into_iter().chain(of_nodes).collect()
}

/// Parses an id that [`write_id`] has made. A plain time is an id without any nodes.
fn read_id(id: &str) -> Option<(u64, BTreeMap<u32, u64>)> {
    let of_node = |part: &str| {
        let (node, start) = part.split_once(':')?;
        Some((node.parse().ok()?, start.parse().ok()?))
    };
    let mut parts = id.split(',');
    let start_us = parts.next()?.parse().ok()?;
    let starts_by_node_us = parts.map(of_node).collect::<Option<_>>()?;
    Some((start_us, starts_by_node_us))
}

/// Makes a query for all events that the parameters select, oldest first.
fn selection(params: &Params) -> Result<Query, Invalid> {
    let kind = |name: &str| {
        let name = name.trim().to_ascii_uppercase().replace('-', "_");
        let name = name.strip_suffix("_TRACE_EVENT").unwrap_or(&name);
        let unknown =
            Invalid::Value { param: "type", expected: "types such as DEREGISTER_INSTANCE" };
        serde_json::from_value(name.into()).map_err(|_| unknown)
    };
    let kinds = params.text(&["type"]).split(',').filter(|name| !name.trim().is_empty());
    let service = params.service_if_any()?;
    Ok(Query {
        namespace: params.namespace_if_any()?.map(String::from),
        group: params.get("groupName").filter(|_| service.is_none()).map(String::from),
        service,
        address: params.get("ip").or(params.get("port")).map(|_| params.address()).transpose()?,
        kinds: kinds.map(kind).collect::<Result<_, _>>()?,
        time_us: 0..u64::MAX,
        order: Order::OldestFirst,
        limit: PAGE_MAX,
    })
}

fn resource(query: &Query) -> Resource<'_> {
    let all = Resource { namespace: query.namespace.as_deref(), ..Resource::default() };
    query.service.as_ref().map_or(all, Resource::from)
}

/// Merges the events of all nodes, oldest first.
fn in_order<'a>(answers: &'a [(Member, Option<Excerpt>)], clock: &Clock) -> Vec<EventJson<'a>> {
    let mut all = Vec::new();
    for (member, excerpt) in answers {
        all.extend(
            excerpt.iter().flat_map(|it| &it.events).map(|event| show(member, event, clock)),
        );
    }
    all.sort_by_key(|event| event.time_us);
    all
}

fn show<'a>(node: &Member, event: &'a Event, clock: &Clock) -> EventJson<'a> {
    let Event { time_us, kind, service, reason, author, detail } = event;
    EventJson {
        time_us: clock.to_system_us(*time_us),
        kind: *kind,
        namespace_id: service.namespace(),
        group_name: service.group(),
        service_name: service.name(),
        detail,
        reason: *reason,
        client_ip: author.as_ref().map(|author| author.ip),
        user: author.as_ref().and_then(|author| author.user.as_ref()),
        node: node.address.to_string(),
    }
}
