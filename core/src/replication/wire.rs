//! The messages between nodes, as rkyv archives. A change here needs a new frame version.
//!
//! They borrow their text when they are written, and are read where they lie.

use rkyv::with::InlineAsBox;
use rkyv::{Archive, Serialize};
use rollcall_model::{Address, InstanceSpec, Metadata, Origin, ServiceKey};

use super::FrameError;
use crate::layout::{Layout, Slot};
use crate::store::{self, ClaimKind, Record};

#[derive(Archive, Serialize)]
pub(super) enum Message<'a> {
    Deltas(Vec<Delta<'a>>),
    Digest(Digest),
    Ask(Ask),
    Piece(Piece<'a>),
    /// Beats for these leases of the receiver's.
    Beats(Vec<Lease>),
    /// The beats that counted.
    Renewed(Vec<Lease>),
}

#[derive(Archive, Serialize)]
pub(super) struct Delta<'a> {
    pub(super) slot: Slot,
    pub(super) origin: u64,
    pub(super) from: u64,
    pub(super) to: u64,
    /// In ascending order.
    pub(super) added: Vec<Entry<'a>>,
    pub(super) dropped: Vec<u64>,
    /// What the receiver must have before it applies this.
    pub(super) needs: Vec<Version>,
}

#[derive(Archive, Serialize)]
pub(super) struct Entry<'a> {
    seq: u64,
    kind: ClaimKind,
    stamp: u64,
    as_of: u64,
    #[rkyv(with = InlineAsBox)]
    namespace: &'a str,
    #[rkyv(with = InlineAsBox)]
    grouped_name: &'a str,
    #[rkyv(with = InlineAsBox)]
    ip: &'a str,
    port: u16,
    #[rkyv(with = InlineAsBox)]
    cluster: &'a str,
    #[rkyv(with = InlineAsBox)]
    id: &'a str,
    weight: f64,
    healthy: bool,
    enabled: bool,
    #[rkyv(with = InlineAsBox)]
    metadata: &'a str,
}

/// How far one ledger has got.
#[derive(Archive, Serialize)]
pub(super) struct Version {
    pub(super) slot: Slot,
    pub(super) origin: u64,
    pub(super) version: u64,
}

#[derive(Archive, Serialize)]
pub(super) struct Digest {
    pub(super) epoch_us: u64,
    pub(super) sender_state: SenderState,
    /// Every ledger that the sender has in the frame's slots.
    pub(super) versions: Vec<Version>,
}

/// What the sender's data is worth.
#[derive(Archive, Serialize)]
pub(super) struct SenderState {
    pub(super) is_ready: bool,
    pub(super) sightings: Vec<Sighting>,
}

/// What the sender knows of one origin, which may be itself.
#[derive(Archive, Serialize)]
pub(super) struct Sighting {
    pub(super) origin: u64,
    /// The origin's own clock when it was last heard. A higher one is news; an echo is not.
    pub(super) clock_us: u64,
    pub(super) heard_us_ago: u64,
    /// The sender has all that the origin had done by then.
    pub(super) synced_us_ago: u64,
    pub(super) is_purged: bool,
}

#[derive(Archive, Serialize)]
pub(super) struct Ask {
    pub(super) slot: Slot,
    pub(super) id: u64,
    pub(super) have: Vec<Have>,
}

#[derive(Archive, Serialize)]
pub(super) struct Have {
    pub(super) origin: u64,
    pub(super) version: u64,
    /// Earlier pieces have brought the claims up to this one.
    pub(super) seq: u64,
}

#[derive(Archive, Serialize)]
pub(super) struct Piece<'a> {
    pub(super) slot: Slot,
    /// That of the [`Ask`].
    pub(super) id: u64,
    pub(super) ledgers: Vec<Part<'a>>,
    /// Only in the last piece.
    pub(super) sender_state: Option<SenderState>,
}

#[derive(Archive, Serialize)]
pub(super) struct Part<'a> {
    pub(super) origin: u64,
    pub(super) version: u64,
    /// In ascending order.
    pub(super) added: Vec<Entry<'a>>,
    /// Only in the last piece: every claim in the ledger at `version`, in ascending order.
    pub(super) live: Vec<u64>,
}

#[derive(Archive, Serialize)]
pub(super) struct Lease {
    pub(super) slot: Slot,
    pub(super) seq: u64,
}

impl<'a> Delta<'a> {
    pub(super) fn new(delta: &'a store::Delta, needs: Vec<Version>) -> Self {
        let store::Delta { slot, origin, from, to, .. } = *delta;
        let added = delta.added.iter().map(Entry::new).collect();
        Self {
            slot,
            origin: origin.to_bits(),
            from,
            to,
            added,
            dropped: delta.dropped.to_vec(),
            needs,
        }
    }
}

impl ArchivedDelta<'_> {
    pub(super) fn validate(&self, layout: Layout) -> Result<store::Delta, FrameError> {
        let origin = Origin::from_bits(self.origin.into());
        let mut delta = store::Delta::new(self.slot, origin, self.from.into(), self.to.into());
        for entry in validate_entries(&self.added, self.slot, delta.from..=delta.to, layout) {
            delta.add(entry?);
        }
        self.dropped.iter().for_each(|seq| delta.drop_claim(seq.into()));
        Ok(delta)
    }
}

impl<'a> Entry<'a> {
    pub(super) fn new(store::Entry { seq, service, record }: &'a store::Entry) -> Self {
        let Record { kind, stamp, as_of, ref instance } = *record;
        Self {
            seq: *seq,
            kind,
            stamp,
            as_of,
            namespace: service.namespace(),
            grouped_name: service.grouped_name(),
            ip: instance.address().ip(),
            port: instance.address().port(),
            cluster: instance.cluster(),
            id: instance.id().unwrap_or(""),
            weight: instance.weight(),
            healthy: instance.is_healthy(),
            enabled: instance.is_enabled(),
            metadata: instance.metadata().as_json(),
        }
    }
}

/// Holds a peer's claims to the rules for a client's. They must be of `slot`, and numbered in
/// ascending order from above the start of `versions` up to its end.
pub(super) fn validate_entries(
    entries: &[ArchivedEntry],
    slot: Slot,
    versions: std::ops::RangeInclusive<u64>,
    layout: Layout,
) -> impl Iterator<Item = Result<store::Entry, FrameError>> {
    let (mut previous, last) = versions.into_inner();
    entries.iter().map(move |entry| {
        let seq = entry.seq.to_native();
        let service = ServiceKey::from_grouped(&entry.namespace, "", &entry.grouped_name)?;
        if seq <= std::mem::replace(&mut previous, seq)
            || seq > last
            || layout.slot_of(&service) != slot
        {
            return Err(FrameError::Inconsistent);
        }
        let spec = InstanceSpec {
            address: Address::new(&entry.ip, entry.port.to_native().into())?,
            cluster: &entry.cluster,
            id: &entry.id,
            weight: entry.weight.into(),
            healthy: entry.healthy,
            enabled: entry.enabled,
            metadata: Metadata::from_json(&entry.metadata)?,
        };
        let kind = rkyv::deserialize::<ClaimKind, rkyv::rancor::Error>(&entry.kind)?;
        let record = Record {
            kind,
            stamp: entry.stamp.into(),
            as_of: entry.as_of.into(),
            instance: spec.validate()?,
        };
        Ok(store::Entry { seq, service, record })
    })
}
