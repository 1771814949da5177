//! Lock-free queues that carry batches from one thread to another.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use crossbeam_queue::ArrayQueue;
use futures_util::task::AtomicWaker;

/// The most batches that a channel holds. When it is full, the sender keeps adding to its unsent
/// batch, and is woken when there is room. Each sender has to bound that batch: see
/// [`Duplex::is_backed_up`].
const BATCHES_MAX: usize = 32;

/// Wakes a thread. Notifying a thread that is already awake costs only an atomic swap.
#[derive(Debug, Default)]
pub(super) struct Notifier {
    notified: AtomicBool,
    waker: AtomicWaker,
}

impl Notifier {
    pub(super) fn notify(&self) {
        if !self.notified.swap(true, Ordering::AcqRel) {
            self.waker.wake();
        }
    }

    /// Ready if there has been a notification since this was last ready.
    pub(super) fn poll(&self, cx: &Context) -> Poll<()> {
        let notified = || self.notified.swap(false, Ordering::AcqRel);
        if notified() {
            return Poll::Ready(());
        }
        self.waker.register(cx.waker());
        if notified() { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Discards the notifications so far, and has the next one wake the task.
    pub(super) fn listen(&self, cx: &Context) {
        while self.poll(cx).is_ready() {}
    }
}

/// A queue in one direction between two threads.
#[derive(Debug)]
struct Channel<T> {
    batches: ArrayQueue<Vec<T>>,
    /// Set by a sender that wants to be notified when the receiver takes a batch.
    sender_waiting: AtomicBool,
}

/// One thread's end of a pair of channels, one in each direction.
#[derive(Debug)]
pub(super) struct Duplex<Out, In> {
    unsent: Vec<Out>,
    backed_up: bool,
    outgoing: Arc<Channel<Out>>,
    incoming: Arc<Channel<In>>,
    /// Wakes the thread at the other end.
    far_notifier: Arc<Notifier>,
}

/// One thread's channels to and from every shard.
#[derive(Debug)]
pub(super) struct Hub<Out, In> {
    pub(super) notifier: Arc<Notifier>,
    /// Indexed by shard.
    pub(super) channels: Vec<Duplex<Out, In>>,
}

impl<Out, In> Default for Hub<Out, In> {
    fn default() -> Self {
        Self { notifier: Arc::default(), channels: Vec::new() }
    }
}

impl<Out, In> Hub<Out, In> {
    /// Adds channels to the shard that `notifier` wakes, and returns that shard's end of them.
    pub(super) fn connect(&mut self, notifier: &Arc<Notifier>) -> Duplex<In, Out> {
        let outgoing = Channel::new();
        let incoming = Channel::new();
        self.channels.push(Duplex::new(outgoing.clone(), incoming.clone(), notifier));
        Duplex::new(incoming, outgoing, &self.notifier)
    }

    pub(super) fn flush(&mut self) {
        self.channels.iter_mut().for_each(Duplex::flush);
    }

    /// Takes the items that have arrived so far. It takes at most a full channel from each shard,
    /// so a busy shard cannot keep the caller here forever.
    pub(super) fn drain(&self) -> impl Iterator<Item = In> {
        let batches = self
            .channels
            .iter()
            .flat_map(|channel| std::iter::from_fn(|| channel.receive()).take(BATCHES_MAX));
        batches.flatten()
    }
}

impl<T> Channel<T> {
    fn new() -> Arc<Self> {
        Arc::new(Self { batches: ArrayQueue::new(BATCHES_MAX), sender_waiting: false.into() })
    }
}

impl<Out, In> Duplex<Out, In> {
    fn new(
        outgoing: Arc<Channel<Out>>,
        incoming: Arc<Channel<In>>,
        far_notifier: &Arc<Notifier>,
    ) -> Self {
        Self {
            unsent: Vec::new(),
            backed_up: false,
            outgoing,
            incoming,
            far_notifier: far_notifier.clone(),
        }
    }

    /// Adds to the batch that the next [`flush`](Self::flush) sends.
    pub(super) fn send(&mut self, item: Out) {
        self.unsent.push(item);
    }

    pub(super) fn flush(&mut self) {
        if self.unsent.is_empty() {
            return;
        }
        let channel = &self.outgoing;
        let sent = channel.batches.push(std::mem::take(&mut self.unsent)).or_else(|batch| {
            // Try again, because the receiver may have emptied the channel just before the flag was
            // set. It would then never notify this thread.
            channel.sender_waiting.swap(true, Ordering::AcqRel);
            channel.batches.push(batch)
        });
        self.backed_up = sent.is_err();
        match sent {
            Ok(()) => self.far_notifier.notify(),
            Err(batch) => self.unsent = batch,
        }
    }

    /// Whether the last flush found the channel full. While that is so, the sender should hold back
    /// whatever can wait.
    pub(super) fn is_backed_up(&self) -> bool {
        self.backed_up
    }

    /// How many items have not been flushed yet.
    pub(super) fn unsent(&self) -> usize {
        self.unsent.len()
    }

    /// Whether fewer than `batches` wait for the other thread. If not, that thread notifies this
    /// one when it takes a batch.
    pub(super) fn has_fewer_than(&self, batches: usize) -> bool {
        let has_fewer = || self.outgoing.batches.len() < batches;
        has_fewer() || {
            self.outgoing.sender_waiting.swap(true, Ordering::AcqRel);
            has_fewer()
        }
    }

    pub(super) fn has_incoming(&self) -> bool {
        !self.incoming.batches.is_empty()
    }

    pub(super) fn receive(&self) -> Option<Vec<In>> {
        let batch = self.incoming.batches.pop()?;
        if self.incoming.sender_waiting.swap(false, Ordering::AcqRel) {
            self.far_notifier.notify();
        }
        Some(batch)
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    #[test]
    fn a_full_channel_loses_nothing_and_wakes_its_sender() {
        let mut hub = Hub::<(), usize>::default();
        let sender_notifier = Arc::default();
        let mut sender = hub.connect(&sender_notifier);
        let receiver = &hub.channels[0];
        let receiver_notifier = &hub.notifier;
        let notified =
            |notifier: &Notifier| notifier.poll(&Context::from_waker(Waker::noop())).is_ready();

        for item in 0..BATCHES_MAX + 3 {
            sender.send(item);
            sender.flush();
        }
        assert!(
            sender.is_backed_up() && notified(receiver_notifier) && !notified(&sender_notifier)
        );

        let mut received = receiver.receive().unwrap();
        assert!(notified(&sender_notifier));
        sender.flush();
        assert!(!sender.is_backed_up());
        received.extend(hub.drain());
        assert_eq!(received, Vec::from_iter(0..BATCHES_MAX + 3));
    }
}
