//! Writes JSON that may be of any length, a few items at a time.

use rollcall_model::{Instance, ServiceKey};
use serde::Serialize;
use serde_json::Value;

use super::body::Output;
use crate::budget::{Block, Charge};

/// About what an instance takes in memory besides its metadata.
const INSTANCE_BYTES: usize = 128;

/// Writes the JSON of a streamed answer, with its commas and brackets.
/// [`Dialect::stream`](super::Dialect::stream) makes one.
#[derive(Debug)]
pub struct JsonStream<'a> {
    output: &'a mut Output,
    /// What closes each object and array that is open, outermost first.
    closers: Vec<&'static str>,
    needs_comma: bool,
}

impl<'a> JsonStream<'a> {
    pub(super) fn new(output: &'a mut Output) -> Self {
        Self { output, closers: Vec::new(), needs_comma: false }
    }

    /// Starts an array. Its items are written next.
    pub fn open_array(&mut self) -> &mut Self {
        self.open("[", "]")
    }

    /// Starts an object. Its keys and values are written next.
    pub fn open_object(&mut self) -> &mut Self {
        self.open("{", "}")
    }

    /// Opens an object that has all of `fields`, except that the value of `key` is written next.
    pub fn open_object_at(&mut self, fields: &Value, key: &str) -> &mut Self {
        self.open_object();
        for (name, value) in fields.as_object().into_iter().flatten() {
            if name != key {
                self.key(name).value(value);
            }
        }
        self.key(key)
    }

    /// Writes a key of the open object. Its value is written next.
    pub fn key(&mut self, key: &str) -> &mut Self {
        self.value(key);
        self.output.buffer.raw(":");
        self.needs_comma = false;
        self
    }

    /// Writes a value, and then waits if the client is slow.
    pub async fn item(&mut self, item: &(impl Serialize + ?Sized)) {
        self.value(item);
        self.output.flush_if_full().await;
    }

    /// Writes a whole array, and waits between items if the client is slow.
    pub async fn array(&mut self, items: impl IntoIterator<Item: Serialize>) {
        self.open_array();
        for item in items {
            self.item(&item).await;
        }
        self.close().await;
    }

    /// Closes the innermost object or array.
    pub async fn close(&mut self) {
        self.output.buffer.raw(self.closers.pop().unwrap_or_default());
        self.needs_comma = true;
        self.output.flush_if_full().await;
    }

    /// Closes all that is still open.
    pub(super) fn finish(self) {
        for closer in self.closers.iter().rev() {
            self.output.buffer.raw(closer);
        }
    }

    /// Counts `bytes` that the handler keeps in memory against the client, until the result is
    /// dropped.
    pub fn charge(&self, bytes: usize) -> Charge {
        self.output.account.charge(bytes)
    }

    /// Charges for a list of services that the handler keeps while it writes.
    pub fn charge_names(&self, services: &[ServiceKey]) -> Charge {
        self.charge(size_of_val(services))
    }

    /// Charges for instances that the handler keeps while it writes. They are shared with the shard
    /// at first, but a slow client may keep them alive after the shard has dropped them. Clients
    /// that read the same instances are charged for them once, and each for its own pointers.
    pub fn charge_instances(&self, instances: &[Instance]) -> Charge {
        let bytes = instances.iter().map(|one| INSTANCE_BYTES + one.metadata().as_json().len());
        let shared = Block::of_parts(instances.iter().map(Instance::address), bytes.sum());
        self.output.account.charge_shared(size_of_val(instances), shared)
    }

    fn open(&mut self, opener: &str, closer: &'static str) -> &mut Self {
        self.separate();
        self.output.buffer.raw(opener);
        self.closers.push(closer);
        self.needs_comma = false;
        self
    }

    fn value(&mut self, value: &(impl Serialize + ?Sized)) {
        self.separate();
        self.output.buffer.value(value);
        self.needs_comma = true;
    }

    fn separate(&mut self) {
        if self.needs_comma {
            self.output.buffer.raw(",");
        }
    }
}
