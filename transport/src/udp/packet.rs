//! A push and its acknowledgement, as datagrams.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use rollcall_core::client::Parcel;
use serde_json::Value;

use crate::json::{Naming, Writer, write_list_head};

/// A packet of this size or more is compressed, as in Nacos.
const GZIP_FROM_BYTES: usize = 1024;
/// The most that UDP carries.
const PACKET_BYTES_MAX: usize = 65_507;
/// No longer list compresses that far, so it is not tried.
const LIST_BYTES_MAX: usize = 64 * PACKET_BYTES_MAX;

/// The packet, which all subscribers share. It is empty if the list does not fit one.
pub(super) fn push(parcel: &Parcel) -> &Bytes {
    parcel.message.get_or_init(|| {
        encode(parcel).ok().filter(|it| it.len() <= PACKET_BYTES_MAX).unwrap_or_default()
    })
}

fn encode(Parcel { id, list, .. }: &Parcel) -> io::Result<Bytes> {
    let hosts = list.listing.encoded();
    if hosts.len() > LIST_BYTES_MAX {
        return Ok(Bytes::new());
    }
    let mut data = Writer::with_capacity(hosts.len() + 512);
    write_list_head(&mut data, list, Naming::Datagram);
    let data = str::from_utf8(data.raw(hosts).raw("}").as_bytes()).map_err(io::Error::other)?;
    // Clients only send the outer `lastRefTime` back, so it is the push's id.
    let mut packet = Writer::with_capacity(data.len() * 5 / 4);
    packet.raw(r#"{"type":"dom","data":"#).value(data).raw(r#","lastRefTime":"#).value(id).raw("}");
    if packet.as_bytes().len() < GZIP_FROM_BYTES {
        return Ok(packet.finish());
    }
    let mut compressed = GzEncoder::new(Vec::new(), Compression::new(2));
    compressed.write_all(packet.as_bytes())?;
    compressed.finish().map(Bytes::from)
}

/// The id of the push that `packet` acknowledges. Java sends it as text, and Node as a number.
pub(super) fn acknowledged(packet: &[u8]) -> Option<u64> {
    let id = &serde_json::from_slice::<Value>(packet).ok()?["lastRefTime"];
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}
