//! Which user made each of a connection's subscriptions, so that they follow that user's rights.

use std::sync::Arc;

use hashbrown::HashMap;
use rollcall_core::Session;
use rollcall_core::durable::Accounts;
use rollcall_model::{Action, Filter, FuzzyPattern, ServiceKey};

use crate::auth::{Identity, Need, permit};

/// The users behind one connection's subscriptions and fuzzy watches. With auth off, none is
/// recorded.
#[derive(Debug, Default)]
pub(super) struct Grants {
    services: HashMap<ServiceKey, Grant>,
    patterns: Vec<(FuzzyPattern, Identity)>,
    /// The accounts at the last review.
    reviewed: Option<Arc<Accounts>>,
}

#[derive(Debug)]
struct Grant {
    identity: Identity,
    filter: Filter,
    is_revoked: bool,
}

impl Grants {
    pub(super) fn note_service(
        &mut self,
        service: &ServiceKey,
        filter: &Filter,
        identity: Identity,
    ) {
        if identity.is_some() {
            self.services.insert(
                service.clone(),
                Grant { identity, filter: filter.clone(), is_revoked: false },
            );
        }
    }

    pub(super) fn forget_service(&mut self, service: &ServiceKey) {
        self.services.remove(service);
    }

    pub(super) fn note_pattern(&mut self, pattern: &FuzzyPattern, identity: Identity) {
        self.forget_pattern(pattern);
        self.patterns.extend(identity.is_some().then(|| (pattern.clone(), identity)));
    }

    pub(super) fn forget_pattern(&mut self, pattern: &FuzzyPattern) {
        self.patterns.retain(|(other, _)| other != pattern);
    }

    /// Ends the subscriptions and watches that are no longer permitted. Call it before each push.
    ///
    /// An SDK is not told, and would never subscribe again. So a subscription resumes by itself
    /// when its permission is back, as when an administrator replaces one with another.
    pub(super) fn review(&mut self, session: &Session) {
        if self.services.is_empty() && self.patterns.is_empty() {
            return;
        }
        let registry = session.registry();
        let accounts = session.registry().durable().accounts();
        if self.reviewed.as_ref().is_some_and(|reviewed| Arc::ptr_eq(reviewed, &accounts)) {
            return;
        }
        self.reviewed = Some(accounts.clone());
        for (service, Grant { identity, filter, is_revoked }) in &mut self.services {
            let may_read =
                permit(registry, identity, Need::To(Action::Read, service.into())).is_ok();
            match (std::mem::replace(is_revoked, !may_read), may_read) {
                (false, false) => session.unsubscribe(service.clone()),
                (true, true) => session.resubscribe(service, filter),
                _ => {}
            }
        }
        let revoked = self.patterns.extract_if(.., |(pattern, identity)| {
            permit(registry, identity, Need::To(Action::Read, pattern.resource())).is_err()
        });
        revoked.for_each(|(pattern, _)| session.unwatch(&pattern));
    }
}
