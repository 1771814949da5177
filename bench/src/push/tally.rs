//! Matches what subscribers receive with what was sent.

use std::collections::HashMap;
use std::time::Instant;

use super::audience::Receipt;
use super::{PushScenario, Script};
use crate::Error;
use crate::measure::Latencies;

pub(super) struct Tally<'a> {
    script: &'a Script<'a>,
    /// For each change so far.
    sent_at: Vec<Instant>,
    /// How many changes are the warm-up.
    unmeasured: usize,
    subscribers: Vec<Progress>,
    /// How many changes each distinct list shows, by its number.
    shown: HashMap<u64, usize>,
    /// If pushes show a change only by a stamp that is one higher, the stamp before the first.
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
        // As in an SDK. Replies race with pushes.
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
