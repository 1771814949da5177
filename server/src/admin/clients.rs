//! Who publishes and who subscribes, across the cluster.
//!
//! As in Nacos, an instance that beats or is persistent counts as a client named `ip:port#ephemeral`.

use std::collections::BTreeSet;
use std::future::ready;

use futures_util::stream::{self, Stream, StreamExt, TryStreamExt};
use rollcall_core::runtime::WALK_AHEAD;
use rollcall_core::store::Holder;
use rollcall_core::{Registry, Unavailable};
use rollcall_model::{Address, Search, ServiceKey};
use rollcall_transport::nacos::http::{Call, Code, Dialect, Outcome, Paging, Refusal};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::admin::Admin;
use crate::admin::scatter_gather::{ClientReport, Clients, Published, Question};

/// Roughly how much memory a client's id takes, for the memory budget.
const ID_BYTES: usize = 96;
/// Roughly how much memory a report on a client or an instance takes.
const REPORT_BYTES: usize = 256;

/// Each request may gather all clients of the cluster in memory, so only a few run at once. The
/// gathered data counts against the memory budget while the answer is being written.
static GATHER_PERMITS: Semaphore = Semaphore::const_new(4);

/// All clients of the cluster, and this node's share of them.
#[derive(Debug, Default)]
pub(super) struct ClientSummary {
    pub(super) ids: BTreeSet<String>,
    /// How many clients are connected to this node, send their beats to it, or stand for a
    /// persistent instance. As in Nacos, every node is responsible for all persistent instances.
    pub(super) responsible: usize,
    pub(super) persistent_instances: usize,
}

/// An instance that no connection holds: it is persistent, or is kept alive by HTTP beats.
struct Unconnected {
    client_id: String,
    holder: Holder,
    published: Published,
}

pub(super) async fn list(call: &Call<'_>, admin: &Admin) -> Outcome {
    let ids = summarize(call, admin).await?.ids;
    stream_all(call.dialect, ids.len() * ID_BYTES, ids.into_iter()).await
}

pub(super) async fn summarize(
    call: &Call<'_>,
    admin: &Admin,
) -> Result<ClientSummary, Unavailable> {
    let _permit = GATHER_PERMITS.acquire().await;
    let mut summary = ClientSummary::default();
    let mut own_ids = BTreeSet::from_iter(
        call.context.directory.all().iter().map(|(_, client)| client.id.clone()),
    );
    let gathering = by_address(call.registry, Search::default()).await?.try_for_each(|found| {
        for Unconnected { client_id, holder, .. } in found {
            summary.persistent_instances += usize::from(holder == Holder::Disk);
            match holder {
                Holder::Beats { is_own: false } => summary.ids.insert(client_id),
                _ => own_ids.insert(client_id),
            };
        }
        ready(Ok(()))
    });
    gathering.await?;
    summary.responsible = own_ids.len();
    summary.ids.append(&mut own_ids);
    let connected = Clients::All.everywhere(call.front, admin).await?;
    summary.ids.extend(connected.into_iter().map(|report| report.client.id.clone()));
    Ok(summary)
}

/// Answers with a list of `items`, which take `bytes` of memory until they have been written.
async fn stream_all(
    dialect: Dialect,
    bytes: usize,
    items: impl Iterator<Item: Serialize> + 'static,
) -> Outcome {
    let answering = dialect.stream(async move |json| {
        let _charge = json.charge(bytes);
        json.array(items).await;
        Ok(())
    });
    answering.await
}

pub(super) async fn get(call @ Call { dialect, .. }: &Call<'_>, admin: &Admin) -> Outcome {
    let (id, report, published) = find(call, admin).await?;
    let client = report.as_ref().map(|report| &report.client);
    let (ip, port) = match (client, published.first()) {
        (Some(client), _) => (client.address.ip().to_string(), client.address.port()),
        (None, one) => {
            one.map(|one| (one.address.ip().into(), one.address.port())).unwrap_or_default()
        }
    };
    let connection = client.filter(|client| client.is_grpc);
    let mut json = json!({
        "clientId": id,
        "ephemeral": !id.ends_with("#false"),
        "lastUpdatedTime": client.map_or(0, |client| client.since_ms),
        "clientType": if connection.is_some() { "connection" } else { "ipPort" },
        "clientIp": ip,
        "clientPort": if *dialect == Dialect::V2 { json!(port.to_string()) } else { json!(port) },
    });
    if connection.is_some() || *dialect == Dialect::V3 {
        json["connectType"] = connection.map(|_| "GRPC").into();
        json["appName"] = connection.map(|client| &*client.app).into();
        json["version"] = connection.map(|client| &*client.agent).into();
    }
    Ok(dialect.data(&json))
}

pub(super) async fn published(call: &Call<'_>, admin: &Admin) -> Outcome {
    let (id, _, published) = find(call, admin).await?;
    let id = id.to_owned();
    let dialect = call.dialect;
    let show = move |one: Published| match dialect {
        Dialect::V2 => {
            let instance = json!({ "ip": one.address.ip(), "port": one.address.port(), "cluster": one.cluster });
            service_entry(&one.service, dialect, "registeredInstance", instance)
        }
        _ => service_entry(&one.service, dialect, "publisherInfo", publisher(&id, &one, dialect)),
    };
    stream_all(dialect, published.len() * REPORT_BYTES, published.into_iter().map(show)).await
}

pub(super) async fn subscribed(call: &Call<'_>, admin: &Admin) -> Outcome {
    let dialect = call.dialect;
    let (_, report, _) = find(call, admin).await?;
    let Some(report) = report else { return Ok(dialect.data(&json!([]))) };
    let info = match dialect {
        Dialect::V2 => {
            json!({ "app": report.client.app, "agent": report.client.agent, "addr": report.client.address })
        }
        _ => subscriber(&report),
    };
    let show = move |(service, _)| service_entry(&service, dialect, "subscriberInfo", info.clone());
    let bytes = size_of_val(&*report.subscribed);
    stream_all(dialect, bytes, report.subscribed.into_iter().map(show)).await
}

pub(super) async fn publishers(
    call @ &Call { dialect, ref params, .. }: &Call<'_>,
    admin: &Admin,
) -> Outcome {
    let service = params.service()?;
    let is_wanted = address_filter(call)?;
    let _permit = GATHER_PERMITS.acquire().await;
    let unconnected = of_service(call.registry, &service).await?;
    let mut all = Vec::from_iter(unconnected.into_iter().map(|one| (one.client_id, one.published)));
    let connected = Clients::Publishers(service).everywhere(call.front, admin).await?;
    for ClientReport { client, published, .. } in connected {
        all.extend(published.into_iter().map(|one| (client.id.clone(), one)));
    }
    all.retain(|(_, one)| is_wanted(one.address.ip(), one.address.port()));
    all.sort_by(|a, b| a.1.address.cmp(&b.1.address));
    let show = move |(id, one): (String, _)| publisher(&id, &one, dialect);
    stream_all(dialect, all.capacity() * REPORT_BYTES, all.into_iter().map(show)).await
}

pub(super) async fn subscribers(
    call @ &Call { dialect, ref params, .. }: &Call<'_>,
    admin: &Admin,
) -> Outcome {
    let is_wanted = address_filter(call)?;
    let _permit = GATHER_PERMITS.acquire().await;
    let mut all = Clients::Subscribers(params.service()?).everywhere(call.front, admin).await?;
    all.retain(|one| is_wanted(&one.client.address.ip().to_string(), one.client.address.port()));
    let show = move |report: ClientReport| match (dialect, &report.client) {
        (Dialect::V2, client) => {
            json!({ "clientId": client.id, "ip": client.address.ip(), "port": client.address.port() })
        }
        _ => subscriber(&report),
    };
    stream_all(dialect, all.capacity() * REPORT_BYTES, all.into_iter().map(show)).await
}

/// Lists a service's subscribers a page at a time, for the routes under `/service`.
pub(super) async fn subscriber_page(
    call @ &Call { dialect, ref params, .. }: &Call<'_>,
    admin: &Admin,
) -> Outcome {
    let service = params.service()?;
    let paging = Paging::read(params, dialect, Some(dialect.pick(1000, 100)))?;
    let question = Clients::Subscribers(service.clone());
    let _permit = GATHER_PERMITS.acquire().await;
    let all = match params.flag("aggregation")? {
        Some(false) => question.answer(call.front, admin).await?,
        _ => question.everywhere(call.front, admin).await?,
    };
    let show = move |ClientReport { client, subscribed, .. }: &ClientReport| {
        let mut json = json!({
            "namespaceId": service.namespace(),
            "serviceName": dialect.pick(service.grouped_name(), service.name()),
            "ip": client.address.ip(),
            "port": client.address.port(),
            "agent": client.agent,
            dialect.pick("app", "appName"): client.app,
            dialect.pick("addrStr", "address"): client.address,
        });
        let clusters = subscribed.first().map_or("", |(_, clusters)| clusters);
        json[dialect.pick("cluster", "groupName")] = dialect.pick(clusters, service.group()).into();
        json
    };
    let answering = dialect.stream(async move |json| {
        let _charge = json.charge(all.len() * REPORT_BYTES);
        let fields = dialect.pick(json!({ "count": all.len() }), paging.page(all.len(), &()));
        json.open_object_at(&fields, dialect.pick("subscribers", "pageItems"));
        json.array(paging.of(&all).iter().map(show)).await;
        Ok(())
    });
    answering.await
}

/// Finds the client that the request names. Returns its id, the report on its session if it has
/// one, and the instances that it publishes.
async fn find<'a>(
    call: &'a Call<'_>,
    admin: &Admin,
) -> Result<(&'a str, Option<ClientReport>, Vec<Published>), Refusal> {
    let id = call.params.required("clientId")?;
    let _permit = GATHER_PERMITS.acquire().await;
    let mut report = Clients::One(id.into()).everywhere(call.front, admin).await?.pop();
    let mut published =
        report.as_mut().map(|it| std::mem::take(&mut it.published)).unwrap_or_default();
    if let Some(address) =
        id.rsplit_once('#').and_then(|(address, _)| address.parse::<Address>().ok())
    {
        let search = Search { address: Some(address), ..Search::default() };
        let there = by_address(call.registry, search).await?.try_concat().await?;
        published
            .extend(there.into_iter().filter(|one| one.client_id == id).map(|one| one.published));
    }
    if report.is_none() && published.is_empty() {
        return Err(Code::NOT_FOUND.saying(format!("clientId [ {id} ] not exist")));
    }
    published.sort_by(|a, b| (&a.service, &a.address).cmp(&(&b.service, &b.address)));
    report.iter_mut().for_each(|report| report.subscribed.sort());
    Ok((id, report, published))
}

/// Yields the instances that no connection holds, for each service that `search` selects. Their
/// client ids are made from their addresses.
async fn by_address(
    registry: &Registry,
    search: Search,
) -> Result<impl Stream<Item = Result<Vec<Unconnected>, Unavailable>>, Unavailable> {
    let services = registry.search(search.into(), 0, usize::MAX).await?.services;
    let parts = stream::iter(services).map(async |service| of_service(registry, &service).await);
    Ok(parts.buffered(WALK_AHEAD))
}

async fn of_service(
    registry: &Registry,
    service: &ServiceKey,
) -> Result<Vec<Unconnected>, Unavailable> {
    let publishers = registry.publishers(service).await?.into_iter();
    let unconnected = publishers.filter(|(holder, _)| !matches!(holder, Holder::Session(_)));
    let unconnected = unconnected.map(|(holder, instance)| Unconnected {
        client_id: format!("{}#{}", instance.address(), holder != Holder::Disk),
        holder,
        published: Published::new(service, &instance),
    });
    Ok(unconnected.collect())
}

/// Returns a test for whether an address matches the optional parameters `ip` and `port`.
fn address_filter(
    Call { params, .. }: &Call,
) -> Result<impl Fn(&str, u16) -> bool + use<>, Refusal> {
    let only_ip = params.get("ip").map(String::from);
    let only_port = params.number::<u16>("port")?;
    Ok(move |ip: &str, port| {
        only_ip.as_ref().is_none_or(|only| only == ip) && only_port.is_none_or(|only| only == port)
    })
}

/// Makes one entry in a client's list of publications or subscriptions, with `info` under `key`.
fn service_entry(service: &ServiceKey, dialect: Dialect, key: &str, info: Value) -> Value {
    let mut json = match dialect {
        Dialect::V2 => json!({ "namespace": service.namespace(), "group": service.group() }),
        _ => json!({
            "namespaceId": service.namespace(),
            "groupName": service.group(),
            "publisherInfo": null,
            "subscriberInfo": null,
        }),
    };
    json["serviceName"] = service.name().into();
    json[key] = info;
    json
}

fn publisher(id: &str, Published { address, cluster, .. }: &Published, dialect: Dialect) -> Value {
    let cluster_key = if dialect == Dialect::V2 { "cluster" } else { "clusterName" };
    json!({ "clientId": id, "ip": address.ip(), "port": address.port(), cluster_key: cluster })
}

fn subscriber(ClientReport { client, .. }: &ClientReport) -> Value {
    json!({ "clientId": client.id, "appName": client.app, "agent": client.agent, "address": client.address })
}
