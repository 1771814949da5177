//! A push and its acknowledgement, as datagrams.

use std::io::{self, BufWriter, Cursor};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use rollcall_core::push::StampedList;
use rollcall_wire::json::Writer;
use serde::Serialize;
use serde_json::Value;

use crate::nacos::list_head::{Naming, write_list_head};

/// A packet of this size or more is compressed, as in Nacos.
const GZIP_FROM_BYTES: usize = 1024;
/// The most that UDP carries.
const PACKET_BYTES_MAX: usize = 65_507;
/// A list above this size cannot be compressed into a datagram, so that is not tried.
const LIST_BYTES_MAX: usize = 64 * PACKET_BYTES_MAX;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Packet<'a> {
    r#type: &'static str,
    /// The list, as JSON within a string.
    data: &'a str,
    /// Clients only echo this field in their acknowledgement, so it carries the push's id.
    last_ref_time: u64,
}

/// Makes the datagram for the push `id`. Returns `None` if the list does not fit one.
pub(super) fn encode(id: u64, list: &StampedList) -> Option<Bytes> {
    let hosts = list.content.encoded();
    if hosts.len() > LIST_BYTES_MAX {
        return None;
    }
    let mut data = Writer::with_capacity(hosts.len() + 512);
    write_list_head(&mut data, list, Naming::Datagram);
    let data = str::from_utf8(data.raw(hosts).raw("}").as_bytes()).ok()?;
    let packet = Packet { r#type: "dom", data, last_ref_time: id };
    if data.len() < GZIP_FROM_BYTES {
        let plain = serde_json::to_vec(&packet).ok()?;
        if plain.len() < GZIP_FROM_BYTES {
            return Some(plain.into());
        }
    }
    compress(&packet).ok()
}

/// Fails as soon as the datagram is full, and so wastes little on a list that will not fit.
fn compress(packet: &Packet) -> io::Result<Bytes> {
    let mut datagram = [0; PACKET_BYTES_MAX];
    let mut gzip =
        BufWriter::new(GzEncoder::new(Cursor::new(&mut datagram[..]), Compression::new(2)));
    serde_json::to_writer(&mut gzip, packet)?;
    let bytes = gzip.into_inner()?.finish()?.position() as usize;
    Ok(Bytes::copy_from_slice(&datagram[..bytes]))
}

/// The id of the push that `packet` acknowledges. Java sends it as text, and Node as a number.
pub(super) fn acknowledged(packet: &[u8]) -> Option<u64> {
    let id = &serde_json::from_slice::<Value>(packet).ok()?["lastRefTime"];
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}
