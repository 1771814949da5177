//! Writes the start of Nacos's `ServiceInfo`, which is a service's list of instances.
//!
//! `hosts` comes last. The shard encodes it once, and every reply and push is a short head of its
//! own followed by those shared bytes.

use rollcall_core::push::StampedList;
use rollcall_wire::json::Writer;

/// How a list names its service.
#[derive(Clone, Copy)]
pub(crate) enum Naming {
    /// `name`, over gRPC.
    Bare,
    /// `group@@name`, over HTTP.
    Grouped,
    /// `group@@name` without the field `groupName`, over UDP.
    Datagram,
}

/// Writes a `ServiceInfo` up to the value of `hosts`. The caller appends that value and `}`.
pub(crate) fn write_list_head(out: &mut Writer, list: &StampedList, naming: Naming) {
    let service = list.content.service();
    let name = match naming {
        Naming::Bare => service.name(),
        Naming::Grouped | Naming::Datagram => service.grouped_name(),
    };
    out.raw(r#"{"name":"#).value(name);
    if !matches!(naming, Naming::Datagram) {
        out.raw(r#","groupName":"#).value(service.group());
    }
    out.raw(r#","clusters":"#).value(list.content.filter().clusters());
    out.raw(r#","cacheMillis":"#).value(&list.content.cache_ms());
    out.raw(r#","lastRefTime":"#).value(&list.stamp_ms);
    out.raw(r#","checksum":"","allIPs":false,"reachProtectionThreshold":"#);
    out.value(&list.content.is_protected()).raw(r#","valid":true,"hosts":"#);
}
