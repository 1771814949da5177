//! Matches what subscribers receive with what was sent.

use std::collections::HashMap;
use std::time::Instant;

use super::audience::Receipt;
use super::{PushScenario, Script};
use crate::Error;
use crate::measure::Latencies;

/// Checks the lists that subscribers receive, and records how long each change took to reach each.
pub(super) struct Tally<'a> {
    script: &'a Script<'a>,
    /// When each change so far was sent.
    sent_at: Vec<Instant>,
    /// How many of the first changes belong to the warm-up.
    unmeasured: usize,
    subscribers: Vec<Progress>,
    /// How many changes each distinct list shows, by the list's number.
    shown: HashMap<u64, usize>,
    /// `Some` if pushes show a change only by a stamp that is one higher, as the floor's and a
    /// fuzzy watch's do. The inner value is the stamp before the first change, once that is known.
    counts_from: Option<Option<u64>>,
    pub(super) latencies: Latencies,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    changes: usize,
    stamp: u64,
}

impl<'a> Tally<'a> {
    pub(super) fn new(
        script: &'a Script,
        subscribers: usize,
        unmeasured: usize,
        is_floor: bool,
    ) -> Result<Self, Error> {
        Ok(Self {
            script,
            sent_at: Vec::new(),
            unmeasured,
            subscribers: vec![Progress::default(); subscribers],
            shown: HashMap::new(),
            counts_from: (is_floor || script.scenario == PushScenario::Fuzzy).then_some(None),
            latencies: Latencies::new()?,
        })
    }

    pub(super) fn note_sent(&mut self, at: Instant) {
        self.sent_at.push(at);
    }

    pub(super) fn receive(&mut self, receipt: &Receipt) -> Result<(), Error> {
        let wrong = |fault| self.script.fleet.wrong(0, fault);
        let progress = &mut self.subscribers[receipt.subscriber];
        // A reply can arrive after a newer push. An SDK ignores such a list, and so does this.
        if receipt.stamp < progress.stamp {
            return Ok(());
        }
        let shown = match (&mut self.counts_from, self.shown.get(&receipt.list.number)) {
            (Some(first), _) => receipt.stamp.checked_sub(*first.get_or_insert(receipt.stamp)),
            (None, Some(&known)) => Some(known as u64),
            (None, None) => self.script.shown(&receipt.list.hosts)?.map(|shown| shown as u64),
        };
        let shown = shown.map(|shown| shown as usize).filter(|&shown| shown <= self.sent_at.len());
        let shown = shown.ok_or_else(|| wrong("it shows a change that was never made"))?;
        if shown < progress.changes {
            return Err(wrong("it is older than the list before it, but not stamped so"));
        }
        self.shown.insert(receipt.list.number, shown);
        for change in progress.changes.max(self.unmeasured)..shown {
            self.latencies.record(receipt.at.saturating_duration_since(self.sent_at[change]));
        }
        *progress = Progress { changes: shown, stamp: receipt.stamp };
        Ok(())
    }

    /// How many subscribers lack the latest change.
    pub(super) fn behind(&self) -> usize {
        self.subscribers.iter().filter(|progress| progress.changes < self.sent_at.len()).count()
    }
}
