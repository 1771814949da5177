//! What the names in the zone stand for.

use std::net::IpAddr;

use hickory_proto::rr::Name;
use rollcall_model::ServiceKey;

const ZONE: &str = "rollcall";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Subject {
    /// `<name>.service[.<group>.group][.<namespace>.ns].rollcall`, in the query's letter case.
    Service(ServiceKey),
    /// `<hexadecimal>.addr.rollcall`, as an SRV record has to name an address.
    Address(IpAddr),
    /// The zone itself.
    Apex,
    /// The end of a name of one of those forms, such as `service.rollcall`. It has no records.
    Parent,
    /// The name is in the zone, but neither it nor any longer name can exist.
    Impossible,
    /// The name is not in the zone.
    Foreign,
}

pub(super) fn zone() -> Name {
    Name::from_labels([ZONE.as_bytes()]).unwrap_or_default()
}

/// The name by which a record refers to `host`, which is an IP address or a host name.
pub(super) fn of_host(host: &str) -> Option<Name> {
    match host.parse() {
        Ok(ip) => of_address(ip),
        Err(_) => Name::from_labels(host.trim_end_matches('.').split('.').map(str::as_bytes)).ok(),
    }
}

fn of_address(ip: IpAddr) -> Option<Name> {
    let digits = match ip {
        IpAddr::V4(ip) => format!("{:08x}", ip.to_bits()),
        IpAddr::V6(ip) => format!("{:032x}", ip.to_bits()),
    };
    Name::from_labels([&*digits, "addr", ZONE].map(str::as_bytes)).ok()
}

pub(super) fn read(name: &Name) -> Subject {
    let labels = Vec::from_iter(name.iter().map(String::from_utf8_lossy));
    let labels = Vec::from_iter(labels.iter().map(|label| &**label));
    match without(&labels, ZONE) {
        None => Subject::Foreign,
        Some([]) => Subject::Apex,
        Some(rest) => (address(rest).map(Subject::Address))
            .or_else(|| service(rest).map(Subject::Service))
            .unwrap_or_else(|| if is_parent(rest) { Subject::Parent } else { Subject::Impossible }),
    }
}

/// Whether more labels in front could make `labels` an address or a service.
fn is_parent(labels: &[&str]) -> bool {
    // If `labels` are the end of a service's name in DNS, one of these prefixes makes them a whole
    // one.
    const STARTS: [&[&str]; 3] = [&["x"], &["x", "service"], &["x", "service", "x"]];
    let completes = |start: &&[&str]| service(&[start, labels].concat()).is_some();
    without(labels, "addr").is_some_and(<[_]>::is_empty) || STARTS.iter().any(completes)
}

fn address(labels: &[&str]) -> Option<IpAddr> {
    let [digits] = without(labels, "addr")? else { return None };
    match digits.len() {
        8 => Some(IpAddr::V4(u32::from_str_radix(digits, 16).ok()?.into())),
        32 => Some(IpAddr::V6(u128::from_str_radix(digits, 16).ok()?.into())),
        _ => None,
    }
}

/// Reads a service from the labels before the zone. It reads from the right, because the names of a
/// service and of its group may contain dots.
fn service(labels: &[&str]) -> Option<ServiceKey> {
    let (namespace, labels) =
        without(labels, "ns").map_or(Some((&"", labels)), <[_]>::split_last)?;
    let (labels, group) = match without(labels, "group") {
        None => (labels, &[][..]),
        Some(labels) => {
            let before_group = labels.split_last()?.1;
            let is_keyword = |label: &&str| label.eq_ignore_ascii_case("service");
            let keyword_at = before_group.iter().rposition(is_keyword)?;
            labels.split_at(keyword_at + 1)
        }
    };
    let labels = without(labels, "service")?;
    // RFC 2782's form, `_name._tcp`.
    let name = without(labels, "_tcp").unwrap_or(labels).join(".");
    let name =
        name.strip_prefix('_').filter(|_| without(labels, "_tcp").is_some()).unwrap_or(&name);
    ServiceKey::new(namespace, &group.join("."), name).ok()
}

/// The labels before the last one, if the last one is `word`.
fn without<'a>(labels: &'a [&'a str], word: &str) -> Option<&'a [&'a str]> {
    labels.split_last().filter(|(last, _)| last.eq_ignore_ascii_case(word)).map(|(_, rest)| rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subject(text: &str) -> Subject {
        read(&Name::from_labels(text.split('.').map(str::as_bytes)).unwrap())
    }

    #[test]
    fn a_name_is_read_from_the_right() {
        for (text, key) in [
            ("pay.service.rollcall", "public##DEFAULT_GROUP@@pay"),
            ("_pay._tcp.SERVICE.Rollcall", "public##DEFAULT_GROUP@@pay"),
            ("com.shop.Pay.service.dev.ns.rollcall", "dev##DEFAULT_GROUP@@com.shop.Pay"),
            ("pay.service.a.b.group.dev.ns.rollcall", "dev##a.b@@pay"),
            ("service.service.service.group.rollcall", "public##service@@service"),
            ("a.group.b.ns.service.rollcall", "public##DEFAULT_GROUP@@a.group.b.ns"),
        ] {
            assert_eq!(subject(text), Subject::Service(key.parse().unwrap()), "{text}");
        }
        for text in [
            "service.rollcall",
            "dev.ns.rollcall",
            "ns.rollcall",
            "group.rollcall",
            "addr.rollcall",
            "_tcp.service.rollcall",
            "a.b.group.dev.ns.rollcall",
            "service.shop.group.rollcall",
        ] {
            assert_eq!(subject(text), Subject::Parent, "{text}");
        }
        for text in [
            "pay.rollcall",
            "pay.dev.ns.rollcall",
            "7f.addr.rollcall",
            "x.7f000001.addr.rollcall",
            "a b.service.rollcall",
            "a/b.group.rollcall",
        ] {
            assert_eq!(subject(text), Subject::Impossible, "{text}");
        }
        assert_eq!(subject("pay.service.example"), Subject::Foreign);
    }

    #[test]
    fn an_address_comes_back_from_its_name() {
        for ip in ["127.0.0.2", "::1"].map(|ip| ip.parse().unwrap()) {
            assert_eq!(read(&of_address(ip).unwrap()), Subject::Address(ip));
        }
    }
}
