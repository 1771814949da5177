//! The node's record of what it holds for each client, in the order in which it would evict them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::convert::Infallible;

use tokio::sync::oneshot;

/// Memory that the node may hold for several clients at once. Two blocks are the same if they have
/// the same address and size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    address: usize,
    bytes: usize,
}

impl Block {
    /// The block that `items` occupies.
    pub fn of<T>(items: &[T]) -> Self {
        Self { address: items.as_ptr().addr(), bytes: size_of_val(items) }
    }

    /// A block of `bytes` that consists of many allocations, each of which contains one of `parts`.
    /// The sum of the parts' addresses serves as its address, so readers of the very same parts
    /// share a block.
    pub fn of_parts<'a, T: 'a>(parts: impl Iterator<Item = &'a T>, bytes: usize) -> Self {
        let addresses = parts.map(|part| std::ptr::from_ref(part).addr());
        Self { address: addresses.fold(0, usize::wrapping_add), bytes }
    }

    pub(super) fn bytes(self) -> usize {
        self.bytes
    }
}

/// What the node holds for one client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Holdings {
    pub(super) own_bytes: usize,
    pub(super) shared: Vec<Block>,
}

impl Holdings {
    pub(super) fn exceed(&self, bytes: usize) -> bool {
        self.own_bytes + self.shared.iter().map(|block| block.bytes).sum::<usize>() > bytes
    }
}

/// The node's use of its memory budget.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// The bytes that count against the budget now.
    pub held_bytes: usize,
    /// How many clients have been evicted since the node started.
    pub evictions: u64,
}

/// A client's key to its entry.
#[derive(Debug)]
pub(super) struct Place {
    rank: u64,
    /// Completes when the entry has been evicted.
    pub(super) evicted: oneshot::Receiver<Infallible>,
}

#[derive(Debug)]
struct Client {
    holdings: Holdings,
    _evict_on_drop: oneshot::Sender<Infallible>,
}

#[derive(Debug)]
pub(super) struct Tracker {
    budget_bytes: usize,
    usage: Usage,
    /// The clients by rank. The first has gone longest without progress, and is evicted first.
    clients: BTreeMap<u64, Client>,
    next_rank: u64,
    /// How many times each shared block is held.
    holders: BTreeMap<Block, usize>,
}

impl Tracker {
    pub(super) const fn new(budget_bytes: usize) -> Self {
        Self {
            budget_bytes,
            usage: Usage { held_bytes: 0, evictions: 0 },
            clients: BTreeMap::new(),
            next_rank: 0,
            holders: BTreeMap::new(),
        }
    }

    pub(super) fn usage(&self) -> Usage {
        self.usage
    }

    /// Adds a client that holds nothing yet.
    pub(super) fn enter(&mut self) -> Place {
        let (evict, evicted) = oneshot::channel();
        let rank = self.rank_last(Client { holdings: Holdings::default(), _evict_on_drop: evict });
        Place { rank, evicted }
    }

    /// Makes the client the last to be evicted.
    pub(super) fn note_progress(&mut self, place: &mut Place) {
        if let Some(client) = self.clients.remove(&place.rank) {
            place.rank = self.rank_last(client);
        }
    }

    /// Sets what the client holds, and evicts clients until the total is within the budget.
    pub(super) fn update(&mut self, place: &Place, holdings: Holdings) {
        let Some(mut client) = self.clients.remove(&place.rank) else { return };
        self.add(&holdings);
        self.subtract(&client.holdings);
        client.holdings = holdings;
        self.clients.insert(place.rank, client);

        while self.usage.held_bytes > self.budget_bytes
            && let Some((_, stalled)) = self.clients.pop_first()
        {
            self.subtract(&stalled.holdings);
            self.usage.evictions += 1;
        }
    }

    pub(super) fn leave(&mut self, place: &Place) {
        if let Some(client) = self.clients.remove(&place.rank) {
            self.subtract(&client.holdings);
        }
    }

    fn rank_last(&mut self, client: Client) -> u64 {
        self.next_rank += 1;
        self.clients.insert(self.next_rank, client);
        self.next_rank
    }

    fn add(&mut self, holdings: &Holdings) {
        self.usage.held_bytes += holdings.own_bytes;
        for &block in &holdings.shared {
            let holders = self.holders.entry(block).or_default();
            *holders += 1;
            if *holders == 1 {
                self.usage.held_bytes += self.weight_of(block);
            }
        }
    }

    fn subtract(&mut self, holdings: &Holdings) {
        self.usage.held_bytes -= holdings.own_bytes;
        for &block in &holdings.shared {
            let Entry::Occupied(mut holders) = self.holders.entry(block) else { continue };
            *holders.get_mut() -= 1;
            if *holders.get() == 0 {
                holders.remove();
                self.usage.held_bytes -= self.weight_of(block);
            }
        }
    }

    /// How many bytes `block` counts for. A list that is larger than the budget must still be
    /// readable, so no block counts for more than three quarters of the budget. The node then holds
    /// one such list at a time.
    fn weight_of(&self, block: Block) -> usize {
        block.bytes.min(self.budget_bytes / 4 * 3)
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot::error::TryRecvError;

    use super::*;

    fn enter(tracker: &mut Tracker, own_bytes: usize, shared: &[u8]) -> Place {
        let place = tracker.enter();
        tracker.update(&place, Holdings { own_bytes, shared: vec![Block::of(shared)] });
        place
    }

    fn is_evicted(place: &mut Place) -> bool {
        place.evicted.try_recv() == Err(TryRecvError::Closed)
    }

    #[test]
    fn shared_bytes_count_once_and_until_their_last_holder_leaves() {
        let mut tracker = Tracker::new(100);
        let list = vec![0; 60];
        let [first, second] = [1, 2].map(|own_bytes| enter(&mut tracker, own_bytes, &list));
        assert_eq!(tracker.usage().held_bytes, 63);
        tracker.leave(&first);
        assert_eq!(tracker.usage().held_bytes, 62);
        tracker.leave(&second);
        assert_eq!((tracker.usage().held_bytes, tracker.usage().evictions), (0, 0));
    }

    #[test]
    fn whoever_has_gone_longest_without_progress_is_evicted_first() {
        let mut tracker = Tracker::new(100);
        let [mut reading, mut stalled, mut later] = [(); 3].map(|()| enter(&mut tracker, 30, &[]));
        tracker.note_progress(&mut reading);
        let mut new = enter(&mut tracker, 30, &[]);
        let evicted = [&mut reading, &mut stalled, &mut later, &mut new].map(is_evicted);
        assert_eq!(evicted, [false, true, false, false]);

        // An evicted client's task may report once more before it hears of it.
        tracker.update(&stalled, Holdings { own_bytes: 99, shared: Vec::new() });
        tracker.leave(&stalled);
        assert_eq!(tracker.usage().held_bytes, 90);
    }

    #[test]
    fn lists_that_are_larger_than_the_budget_are_held_one_at_a_time() {
        let mut tracker = Tracker::new(100);
        let [old, new] = [vec![0; 500], vec![1; 500]];
        let mut readers = [(); 2].map(|()| enter(&mut tracker, 1, &old));
        assert_eq!(readers.each_mut().map(is_evicted), [false; 2]);
        assert!(!is_evicted(&mut enter(&mut tracker, 1, &new)));
        assert_eq!(readers.each_mut().map(is_evicted), [true; 2]);
    }
}
