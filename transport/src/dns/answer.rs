//! Answers one query.

use std::net::IpAddr;
use std::time::Instant;

use hashbrown::HashSet;
use hickory_proto::op::{
    Edns, Header, Message, MessageType, Metadata, OpCode, Query, ResponseCode,
};
use hickory_proto::rr::rdata::{NS, SOA, SRV};
use hickory_proto::rr::{DNSClass, Name, RData, Record, RecordType};
use hickory_proto::serialize::binary::{BinDecodable, BinEncodable, BinEncoder};
use rollcall_core::metrics::Purpose;
use rollcall_core::push::StampedList;
use rollcall_model::{Filter, Instance, ServiceKey};
use rollcall_wire::Endpoint;

use super::Zone;
use super::name::{self, Subject};
use crate::listener::Front;

/// No answer is cached, so a change shows in the next one.
const TTL: u32 = 0;
/// The largest datagram that no path has to split.
const UDP_BYTES_MAX: u16 = 1232;
/// The smallest size of an A record and of an SRV record. They bound how many records can fit an
/// answer, so that no more are made.
const A_BYTES_MIN: usize = 16;
const SRV_BYTES_MIN: usize = 20;
/// SRV weights are whole numbers, so they are scaled to give the heaviest instance this.
const WEIGHT_SCALE: f64 = 1000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Carrier {
    Udp,
    Tcp,
}

/// Makes the response to `query`. Returns `None` if the message is not a query, and gets no answer.
pub(super) async fn answer(
    front: &Front,
    zone: &Zone,
    query: &[u8],
    carrier: Carrier,
) -> Option<Vec<u8>> {
    let started = Instant::now();
    let head = Header::from_bytes(query).ok()?.metadata;
    if head.message_type != MessageType::Query {
        return None;
    }
    let mut response = Message::response(head.id, head.op_code);
    response.metadata = Metadata::response_from_request(&head);
    let request = Message::from_vec(query).ok();
    let bytes_max = match (carrier, &request) {
        (Carrier::Udp, Some(request)) => request.max_payload().min(UDP_BYTES_MAX),
        _ => u16::MAX,
    };
    let outcome = match request {
        Some(request) => fill(front, zone, request, &mut response, bytes_max.into()).await,
        None => Err(ResponseCode::FormErr),
    };
    response.metadata.response_code = outcome.err().unwrap_or(ResponseCode::NoError);
    response.metadata.authoritative = matches!(outcome, Ok(()) | Err(ResponseCode::NXDomain));
    if response.metadata.authoritative && response.answers.is_empty() {
        response.authorities.push(start_of_authority());
    }
    let is_refused = !response.metadata.authoritative;
    front.registry.meter().requests("dns", Purpose::Query).record(started.elapsed(), is_refused);

    // The addresses that go with SRV records are optional. If they do not fit, leave them out, so
    // that the client need not ask again over TCP.
    let (bytes, is_cut) = encode(&response, bytes_max)?;
    if !is_cut || std::mem::take(&mut response.additionals).is_empty() {
        return Some(bytes);
    }
    Some(encode(&response, bytes_max)?.0)
}

/// Encodes `message` in at most `bytes_max` bytes. Also returns whether records had to be left out.
fn encode(message: &Message, bytes_max: u16) -> Option<(Vec<u8>, bool)> {
    let mut bytes = Vec::with_capacity(512);
    let mut encoder = BinEncoder::new(&mut bytes);
    encoder.set_max_size(bytes_max);
    message.emit(&mut encoder).ok()?;
    let is_cut = Header::from_bytes(&bytes).ok()?.metadata.truncation;
    Some((bytes, is_cut))
}

async fn fill(
    front: &Front,
    zone: &Zone,
    request: Message,
    response: &mut Message,
    bytes_max: usize,
) -> Result<(), ResponseCode> {
    if let Some(asked) = &request.edns {
        // RFC 3225 has the DO bit copied, even by a server that signs nothing.
        let edns = response.edns.insert(Edns::new());
        edns.set_max_payload(UDP_BYTES_MAX).set_dnssec_ok(asked.flags().dnssec_ok);
    }
    let version = request.version();
    let [query] = <[Query; 1]>::try_from(request.queries).map_err(|_| ResponseCode::FormErr)?;
    response.queries.push(query.clone());
    let Query { name, query_type, query_class, .. } = query;
    if version > 0 {
        return Err(ResponseCode::BADVERS);
    }
    if request.metadata.op_code != OpCode::Query {
        return Err(ResponseCode::NotImp);
    }
    if query_class != DNSClass::IN || matches!(query_type, RecordType::AXFR | RecordType::IXFR) {
        return Err(ResponseCode::Refused);
    }
    match name::read(&name) {
        Subject::Foreign => return Err(ResponseCode::Refused),
        Subject::Impossible => return Err(ResponseCode::NXDomain),
        Subject::Parent => {}
        Subject::Apex => {
            let records = [Some(start_of_authority()), name_server(&front.context.address)];
            let records = records.into_iter().flatten();
            response.answers.extend(records.filter(|it| selects(query_type, it.record_type())));
        }
        Subject::Address(ip) => {
            let record = Some(address(&name, ip));
            response.answers.extend(record.filter(|it| selects(query_type, it.record_type())));
        }
        Subject::Service(service) => match find(front, zone, &service).await? {
            Some(list) => {
                add_instances(response, &name, query_type, list.content.instances(), bytes_max)
            }
            None => {
                // RFC 8020 lets a resolver take NXDOMAIN to deny all longer names too. So `pay`
                // must exist, without records, if there is a service `shop.pay`.
                let is_suffix = front.registry.is_suffix(&service).await;
                if !is_suffix.map_err(|_| ResponseCode::ServFail)? {
                    return Err(ResponseCode::NXDomain);
                }
            }
        },
    }
    Ok(())
}

fn selects(query_type: RecordType, record_type: RecordType) -> bool {
    query_type == record_type || query_type == RecordType::ANY
}

fn add_instances(
    response: &mut Message,
    owner: &Name,
    query_type: RecordType,
    instances: &[Instance],
    bytes_max: usize,
) {
    let usable = || shuffled(instances).filter(|it| it.weight() > 0.0);
    // Make one record more than can fit, so that the encoder marks the answer as truncated.
    let most = |record_bytes_min| bytes_max / record_bytes_min + 1;
    for (record_type, is_v6) in [(RecordType::A, false), (RecordType::AAAA, true)] {
        if selects(query_type, record_type) {
            let mut seen = HashSet::new();
            let of_family = usable().filter(|it| it.address().ip().contains(':') == is_v6);
            let ips = of_family.filter_map(ip_of).filter(|&ip| seen.insert(ip));
            response.answers.extend(ips.take(most(A_BYTES_MIN)).map(|ip| address(owner, ip)));
        }
    }
    if selects(query_type, RecordType::SRV) {
        let heaviest = instances.iter().map(Instance::weight).fold(0.0, f64::max);
        add_services(response, owner, usable().take(most(SRV_BYTES_MIN)), heaviest);
    }
}

/// Finds a service's healthy instances. DNS ignores letter case, but service names do not. So the
/// service that is spelt exactly as `asked` wins, or else the only one that differs just in case.
async fn find(
    Front { registry, context }: &Front,
    zone: &Zone,
    asked: &ServiceKey,
) -> Result<Option<StampedList>, ResponseCode> {
    let is_served = |is_it: &dyn Fn(&String) -> bool| {
        zone.namespaces.as_ref().is_none_or(|namespaces| namespaces.iter().any(is_it))
    };
    if !is_served(&|id| id.eq_ignore_ascii_case(asked.namespace())) {
        return Err(ResponseCode::Refused);
    }
    if context.serving.check_serving().is_err() {
        return Err(ResponseCode::ServFail);
    }
    let is_open = |service: &ServiceKey| is_served(&|id| id == service.namespace());
    // With this filter, no protect threshold passes a dead instance off as healthy.
    let list = async |service| {
        registry.query(service, Filter::healthy_only()).await.map_err(|_| ResponseCode::ServFail)
    };
    if is_open(asked) {
        let list = list(asked.clone()).await?;
        if !list.content.instances().is_empty() {
            return Ok(Some(list));
        }
    }
    let mut alike = registry.spellings(asked).await.map_err(|_| ResponseCode::ServFail)?;
    alike.retain(is_open);
    match &alike[..] {
        [] => Ok(None),
        [only] => list(only.clone()).await.map(Some),
        _ if alike.contains(asked) => list(asked.clone()).await.map(Some),
        _ => {
            tracing::debug!(
                ?asked,
                ?alike,
                "a name in DNS fits services that differ only in letter case"
            );
            Err(ResponseCode::ServFail)
        }
    }
}

fn add_services<'a>(
    response: &mut Message,
    owner: &Name,
    instances: impl Iterator<Item = &'a Instance>,
    heaviest: f64,
) {
    let mut named = HashSet::new();
    for instance in instances {
        let Some(target) = name::of_host(instance.address().host()) else { continue };
        let ip = ip_of(instance).filter(|&ip| named.insert(ip));
        response.additionals.extend(ip.map(|ip| address(&target, ip)));
        let weight = (instance.weight() / heaviest * WEIGHT_SCALE).ceil() as u16;
        let data = RData::SRV(SRV::new(1, weight, instance.address().port(), target));
        response.answers.push(Record::from_rdata(owner.clone(), TTL, data));
    }
}

/// Yields the instances in random order, because many clients use only the first record.
fn shuffled(instances: &[Instance]) -> impl Iterator<Item = &Instance> {
    let mut left = Vec::from_iter(instances);
    std::iter::from_fn(move || {
        (!left.is_empty()).then(|| left.swap_remove(fastrand::usize(..left.len())))
    })
}

fn ip_of(instance: &Instance) -> Option<IpAddr> {
    instance.address().host().parse().ok()
}

fn address(owner: &Name, ip: IpAddr) -> Record {
    Record::from_rdata(owner.clone(), TTL, ip.into())
}

/// Names the node that answers. One that listens on every address knows no better name for itself
/// than `localhost`, unless it has been told one.
fn name_server(node: &Endpoint) -> Option<Record> {
    let is_anywhere = node.host().parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
    let target = name::of_host(if is_anywhere { "localhost" } else { node.host() })?;
    Some(Record::from_rdata(name::zone(), TTL, RData::NS(NS(target))))
}

/// The zone's SOA record. Its last field is 0, which keeps resolvers from caching that a name is
/// missing.
fn start_of_authority() -> Record {
    let data = SOA::new(name::zone(), name::zone(), 1, 3600, 600, 86_400, TTL);
    Record::from_rdata(name::zone(), TTL, RData::SOA(data))
}
