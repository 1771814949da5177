//! One client's fuzzy watches: which services that match its patterns have instances.
//!
//! The client ignores what it knows already, so only the latest news of each service is kept.

use std::collections::{BTreeMap, BTreeSet};

use rollcall_model::{FuzzyPattern, ServiceKey};

/// The most services in one message.
const BATCH: usize = 100;
/// The most news that waits for a stalled client. The client learns the rest when it renews its
/// watch, which it does every three minutes.
const NEWS_MAX: usize = 100_000;

/// A message for the client.
#[derive(Debug, PartialEq)]
pub enum FuzzyPush {
    /// Some of the services that matched when the client asked. This is batch `number` of `total`,
    /// counted from 1.
    Found {
        pattern: FuzzyPattern,
        is_initial: bool,
        number: usize,
        total: usize,
        services: Vec<ServiceKey>,
    },
    /// The client has been sent all services that matched when it first asked.
    Complete(FuzzyPattern),
    /// The service has got its first instance, or lost its last.
    Changed { service: ServiceKey, is_populated: bool },
}

/// One client's patterns, and the messages about them that wait to be sent.
#[derive(Debug, Default)]
pub struct FuzzyWatches {
    watches: Vec<Watch>,
    /// The changes that are still to be sent: services, and whether each now has instances.
    news: BTreeMap<ServiceKey, bool>,
    /// About how much memory `news` takes.
    news_bytes: usize,
    /// How many searches are under way. News is held back until they end, because a search's result
    /// may be older than the news and must not be sent after it.
    searching: usize,
}

#[derive(Debug)]
struct Watch {
    pattern: FuzzyPattern,
    /// The unsent results of the latest search, in reverse order so that `pop` gives the next.
    found: Vec<FuzzyPush>,
}

impl FuzzyWatches {
    pub fn is_empty(&self) -> bool {
        self.watches.is_empty()
    }

    /// How many patterns the client watches besides `pattern`.
    pub fn others(&self, pattern: &FuzzyPattern) -> usize {
        self.watches.iter().filter(|watch| watch.pattern != *pattern).count()
    }

    pub fn has(&self, pattern: &FuzzyPattern) -> bool {
        self.watches.iter().any(|watch| watch.pattern == *pattern)
    }

    /// How many searches are under way.
    pub fn searches(&self) -> usize {
        self.searching
    }

    /// About how much memory the messages take that are still to be sent.
    pub fn unsent_bytes(&self) -> usize {
        let batches: usize = self.watches.iter().map(|watch| watch.found.len()).sum();
        self.news_bytes + batches * BATCH * size_of::<ServiceKey>()
    }

    /// Starts to collect news for `pattern`. Call this before searching for what matches, and
    /// [`finish`](Self::finish) afterwards.
    pub fn start(&mut self, pattern: &FuzzyPattern) {
        self.searching += 1;
        if !self.has(pattern) {
            self.watches.push(Watch { pattern: pattern.clone(), found: Vec::new() });
        }
    }

    /// Queues the difference between what the client has `received` and what was `found`, unless
    /// the search has failed.
    pub fn finish(
        &mut self,
        pattern: &FuzzyPattern,
        is_initial: bool,
        mut received: BTreeSet<ServiceKey>,
        found: Option<Vec<ServiceKey>>,
    ) {
        self.searching -= 1;
        let watch = self.watches.iter_mut().find(|watch| watch.pattern == *pattern);
        let Some(watch) = watch else { return };
        let Some(mut found) = found else { return };
        found.retain(|service| !received.remove(service));
        let batches = found.chunks(BATCH);
        let total = batches.len();
        let batches = (1..total + 1).zip(batches).map(|(number, services)| FuzzyPush::Found {
            pattern: pattern.clone(),
            is_initial,
            number,
            total,
            services: services.into(),
        });
        watch.found =
            batches.chain(is_initial.then(|| FuzzyPush::Complete(pattern.clone()))).rev().collect();
        // Services that have gone are sent as news, because the Java SDK takes a deletion within a
        // batch for an addition.
        let gone = received.into_iter().filter(|service| pattern.matches(service));
        for service in gone.take(NEWS_MAX.saturating_sub(self.news.len())) {
            if !self.news.contains_key(&service) {
                self.add_news(service, false);
            }
        }
    }

    pub fn cancel(&mut self, pattern: &FuzzyPattern) {
        self.watches.retain(|watch| watch.pattern != *pattern);
        self.news
            .retain(|service, _| self.watches.iter().any(|watch| watch.pattern.matches(service)));
        self.news_bytes = self.news.keys().map(bytes_of_news).sum();
    }

    /// Queues the news if the service matches a pattern and there is room. Returns whether it did.
    pub fn handle_change(&mut self, service: &ServiceKey, is_populated: bool) -> bool {
        let is_news = self.watches.iter().any(|watch| watch.pattern.matches(service))
            && (self.news.len() < NEWS_MAX || self.news.contains_key(service));
        if is_news {
            self.add_news(service.clone(), is_populated);
        }
        is_news
    }

    /// Whether [`poll_send`](Self::poll_send) has something to give.
    pub fn can_send(&self) -> bool {
        self.searching == 0 && !self.news.is_empty()
            || self.watches.iter().any(|watch| !watch.found.is_empty())
    }

    pub fn poll_send(&mut self) -> Option<FuzzyPush> {
        if let Some(found) = self.watches.iter_mut().find_map(|watch| watch.found.pop()) {
            return Some(found);
        }
        if self.searching > 0 {
            return None;
        }
        let (service, is_populated) = self.news.pop_first()?;
        self.news_bytes -= bytes_of_news(&service);
        Some(FuzzyPush::Changed { service, is_populated })
    }

    fn add_news(&mut self, service: ServiceKey, is_populated: bool) {
        let bytes = bytes_of_news(&service);
        if self.news.insert(service, is_populated).is_none() {
            self.news_bytes += bytes;
        }
    }
}

/// Estimates the memory of one piece of news. The map's nodes are about half full, and the entry
/// may be all that keeps the name in memory.
fn bytes_of_news(service: &ServiceKey) -> usize {
    2 * size_of::<ServiceKey>() + service.as_str().len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn news_that_comes_during_a_search_outranks_what_it_finds() {
        let pattern: FuzzyPattern = ">>*>>p*".parse().unwrap();
        let [gone, new, old, back] =
            ["p1", "p2", "p3", "p4"].map(|name| name.parse::<ServiceKey>().unwrap());
        let mut watches = FuzzyWatches::default();
        watches.start(&pattern);
        assert!(watches.handle_change(&new, false) && watches.handle_change(&back, true));
        assert!(!watches.handle_change(&"other".parse().unwrap(), true) && !watches.can_send());

        let received = [gone.clone(), old.clone(), back.clone()].into();
        watches.finish(&pattern, true, received, Some(vec![new.clone(), old]));
        let changed = |service, is_populated| FuzzyPush::Changed { service, is_populated };
        let expected = [
            FuzzyPush::Found {
                pattern: pattern.clone(),
                is_initial: true,
                number: 1,
                total: 1,
                services: vec![new.clone()],
            },
            FuzzyPush::Complete(pattern),
            changed(gone, false),
            changed(new, false),
            changed(back, true),
        ];
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| watches.poll_send())), expected);
        assert_eq!(watches.unsent_bytes(), 0);
    }
}
