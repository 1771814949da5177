//! Which shard owns which service.

use std::num::NonZeroU16;

use rollcall_model::ServiceKey;

/// A fixed share of all services. Nodes replicate slot by slot, whatever shards they have.
pub type Slot = u8;

/// Services hash to slots, and shards own slots in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    slots: u16,
    shards: u16,
}

impl Layout {
    /// The number of slots, and so the most shards that a node can use. This number and the hash of
    /// a service's key are part of the wire format.
    pub const SLOTS: u16 = Slot::MAX as u16 + 1;

    pub fn new(shards: NonZeroU16) -> Self {
        Self { slots: Self::SLOTS, shards: shards.get().min(Self::SLOTS) }
    }

    /// Uses fewer slots. Simulations do so to make their few services share slots.
    pub fn with_slots(self, slots: NonZeroU16) -> Self {
        let slots = slots.get().min(Self::SLOTS);
        Self { slots, shards: self.shards.min(slots) }
    }

    pub fn slots(self) -> usize {
        self.slots.into()
    }

    pub fn shards(self) -> usize {
        self.shards.into()
    }

    pub fn slot_of(self, service: &ServiceKey) -> Slot {
        (service.stable_hash() % u64::from(self.slots)) as Slot
    }

    pub fn shard_of(self, service: &ServiceKey) -> usize {
        usize::from(self.slot_of(service)) % self.shards()
    }

    /// The slots that `shard` owns. Of 4 shards, shard 1 owns slots 1, 5, 9 and so on.
    pub fn slots_of(self, shard: usize) -> SlotSet {
        (shard..self.slots()).step_by(self.shards()).map(|slot| slot as Slot).collect()
    }
}

/// A set of slots, as a bitmap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlotSet([u64; 4]);

impl SlotSet {
    pub(crate) const BYTES: usize = 32;

    pub fn contains(self, slot: Slot) -> bool {
        self.0[usize::from(slot / 64)] >> (slot % 64) & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// The slots that are in both sets.
    pub fn and(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }

    pub fn without(self, other: Self) -> Self {
        self.and(Self(other.0.map(|word| !word)))
    }

    /// Yields the slots in ascending order.
    pub fn iter(mut self) -> impl Iterator<Item = Slot> {
        std::iter::from_fn(move || self.pop())
    }

    pub(crate) fn insert(&mut self, slot: Slot) {
        self.0[usize::from(slot / 64)] |= 1 << (slot % 64);
    }

    /// Removes and returns the lowest slot.
    pub(crate) fn pop(&mut self) -> Option<Slot> {
        let (index, word) = (0..).zip(&mut self.0).find(|(_, word)| **word != 0)?;
        let bit = word.trailing_zeros();
        *word &= *word - 1;
        Some((index * 64 + bit) as Slot)
    }

    pub(crate) fn to_bytes(self) -> [u8; Self::BYTES] {
        std::array::from_fn(|index| self.0[index / 8].to_le_bytes()[index % 8])
    }

    pub(crate) fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
        Self(std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word])))
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        let mut set = Self::default();
        slots.into_iter().for_each(|slot| set.insert(slot));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_own_each_slot_once() {
        let layout = Layout::new(NonZeroU16::new(7).unwrap());
        let sets = (0..7).map(|shard| SlotSet::from_bytes(&layout.slots_of(shard).to_bytes()));
        let mut owned: Vec<_> = sets.flat_map(SlotSet::iter).collect();
        owned.sort_unstable();
        assert_eq!(owned, Vec::from_iter(0..=255));
    }
}
