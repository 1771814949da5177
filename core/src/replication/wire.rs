//! The messages between nodes, as rkyv archives. A change to their layout needs a new frame
//! version. The names of types and fields are not part of the archive.
//!
//! A message borrows its strings when it is written, and is read in place without copying.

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
    /// Beats that the sender received for these leases of the receiver.
    Beats(Vec<Lease>),
    /// The answer to `Beats`: the leases that still existed, and were renewed.
    Renewed(Vec<Lease>),
}

/// The changes that take one ledger from version `from` to version `to`.
#[derive(Archive, Serialize)]
pub(super) struct Delta<'a> {
    pub(super) slot: Slot,
    pub(super) origin: u64,
    pub(super) from: u64,
    pub(super) to: u64,
    /// The new claims, in ascending order of number.
    pub(super) added: Vec<Entry<'a>>,
    /// The numbers of the claims that have ended.
    pub(super) dropped: Vec<u64>,
    /// The versions of other origins' ledgers that the receiver must have before it applies this
    /// delta.
    pub(super) needs: Vec<Version>,
}

/// One claim, with its service. The store's `Record` explains `kind`, `stamp` and `as_of`.
#[derive(Archive, Serialize)]
pub(super) struct Entry<'a> {
    /// The claim's number in its ledger.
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

/// The version at which the sender has one ledger.
#[derive(Archive, Serialize)]
pub(super) struct Version {
    pub(super) slot: Slot,
    pub(super) origin: u64,
    pub(super) version: u64,
}

/// A summary of what the sender has, from which a receiver sees what it is missing.
#[derive(Archive, Serialize)]
pub(super) struct Digest {
    /// The sender's date.
    pub(super) epoch_us: u64,
    pub(super) sender_state: SenderState,
    /// Every ledger that the sender has in the frame's slots.
    pub(super) versions: Vec<Version>,
}

/// How current the sender's data is.
#[derive(Archive, Serialize)]
pub(super) struct SenderState {
    pub(super) is_ready: bool,
    pub(super) sightings: Vec<Sighting>,
}

/// What the sender knows of one origin, which may be itself.
#[derive(Archive, Serialize)]
pub(super) struct Sighting {
    pub(super) origin: u64,
    /// The origin's own clock when it was last heard. Only a higher reading counts as news, so
    /// peers that repeat each other's reports cannot keep a dead origin alive.
    pub(super) clock_us: u64,
    pub(super) heard_us_ago: u64,
    /// The sender has all changes that the origin had made until this long ago.
    pub(super) synced_us_ago: u64,
    pub(super) is_purged: bool,
}

/// A request for the next piece of a repair.
#[derive(Archive, Serialize)]
pub(super) struct Ask {
    pub(super) slot: Slot,
    pub(super) id: u64,
    /// What the asker has already. A ledger that is not named here is sent whole.
    pub(super) have: Vec<Have>,
}

/// How much of one ledger an asker has.
#[derive(Archive, Serialize)]
pub(super) struct Have {
    pub(super) origin: u64,
    pub(super) version: u64,
    /// The asker needs only the claims above this number. Earlier pieces have brought the others.
    pub(super) seq: u64,
}

/// The answer to an [`Ask`].
#[derive(Archive, Serialize)]
pub(super) struct Piece<'a> {
    pub(super) slot: Slot,
    /// The id of the [`Ask`] that this piece answers.
    pub(super) id: u64,
    pub(super) ledgers: Vec<Part<'a>>,
    /// Present only in the last piece, which it marks as such.
    pub(super) sender_state: Option<SenderState>,
}

/// One ledger's share of a [`Piece`].
#[derive(Archive, Serialize)]
pub(super) struct Part<'a> {
    pub(super) origin: u64,
    pub(super) version: u64,
    /// The next claims that the asker lacks, in ascending order of number.
    pub(super) added: Vec<Entry<'a>>,
    /// The numbers of all claims in the ledger at `version`, in ascending order. Only the last
    /// piece has them.
    pub(super) live: Vec<u64>,
}

/// Names a lease by its slot, and by its number in its origin's ledger there.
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

/// Validates a peer's claims by the same rules as a client's registration. Their services must also
/// belong to `slot`, and their numbers must ascend from above the start of `versions` up to its end
/// at most.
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
        let is_in_order = previous < seq && seq <= last;
        previous = seq;
        if !is_in_order || layout.slot_of(&service) != slot {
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
