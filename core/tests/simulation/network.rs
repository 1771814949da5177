//! Frames in flight between nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use rollcall_model::Origin;

use crate::{Time, ms};

pub(crate) struct Flight {
    pub(crate) from: Origin,
    pub(crate) to: Origin,
    pub(crate) frame: Bytes,
}

#[derive(Default)]
pub(crate) struct Network {
    /// The share of frames that is lost. A quarter as many are sent twice, with the copy out of
    /// order.
    pub(crate) loss: f64,
    pub(crate) delay_max: Duration,
    /// The pairs of nodes, as sender and receiver, between which no frame passes.
    pub(crate) cuts: BTreeSet<(u32, u32)>,
    flights: BTreeMap<(Time, u64), Flight>,
    last_arrival: BTreeMap<(u32, u32), Time>,
    sent: u64,
    history: DefaultHasher,
}

impl Network {
    pub(crate) fn send(&mut self, flight: Flight, now: Time, random: &mut Rng) {
        let way = (flight.from.node, flight.to.node);
        (now, way, flight.frame.len(), flight.frame.rchunks(256).next()).hash(&mut self.history);
        if self.cuts.contains(&way) || random.f64() < self.loss {
            return;
        }
        if random.f64() < self.loss / 4.0 {
            let copy = Flight { frame: flight.frame.clone(), ..flight };
            self.launch(copy, now + ms(random.u64(..1000)));
        }
        let last = self.last_arrival.entry(way).or_default();
        *last = (now + self.delay_max.mul_f64(random.f64())).max(*last);
        let arrival = *last;
        self.launch(flight, arrival);
    }

    pub(crate) fn next_arrival(&self) -> Option<Time> {
        self.flights.first_key_value().map(|((at, _), _)| *at)
    }

    /// Takes the next frame that has arrived by `now`.
    pub(crate) fn land(&mut self, now: Time) -> Option<Flight> {
        (self.next_arrival()? <= now).then(|| self.flights.pop_first().unwrap().1)
    }

    /// A hash of every frame so far and its time, by which two runs are compared.
    pub(crate) fn fingerprint(&self) -> u64 {
        self.history.finish()
    }

    fn launch(&mut self, flight: Flight, arrival: Time) {
        self.sent += 1;
        self.flights.insert((arrival, self.sent), flight);
    }
}
