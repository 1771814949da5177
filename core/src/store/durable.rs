//! A service's durable data, laid over what its claims elect.
//!
//! A service has either ephemeral or persistent instances, except after a race between nodes, a
//! restore or an import. Both kinds are then listed, and if they share an address the persistent
//! one wins.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use rollcall_model::{Address, Instance, Overlay, OverlayEdit, ServiceKey, ServiceRecord};

use super::{Cause, Change, ServiceId, Store};
use crate::durable::{Fact, Write};
use crate::time::Moment;

/// How long an overlay outlives its instance, as in Nacos.
pub const OVERLAY_LIFE: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct Durable {
    pub(super) record: Option<Arc<ServiceRecord>>,
    pub(super) places: HashMap<Address, Place>,
    /// How many places have a persistent instance.
    pub(super) persistent: u32,
}

/// An address that has a persistent instance, an overlay or both.
#[derive(Debug, Default)]
pub(super) struct Place {
    pub(super) persistent: Option<Instance>,
    overlay: Option<Arc<Overlay>>,
    /// The instance that is listed at this address: the persistent one or else the elected claim's,
    /// with the overlay applied.
    pub(super) shown: Option<Instance>,
    /// When the overlay may be removed, if no instance is listed here before then.
    expires_at: Option<Moment>,
}

impl Store {
    pub(crate) fn apply_fact(&mut self, key: &ServiceKey, fact: Fact, now: Moment) {
        // The node that proposed the write records it in its history.
        let cause = Cause::unrecorded(now);
        let service = self.find_or_create(key);
        match fact {
            Fact::Record(record) => {
                let threshold = |record: &Option<Arc<ServiceRecord>>| {
                    record.as_ref().map(|record| record.settings.protect_threshold)
                };
                let durable = self.services.get_mut(service).durable.get_or_insert_default();
                if threshold(&durable.record) != threshold(&record) {
                    self.changes.push((service, Change::Threshold));
                }
                durable.record = record;
                if durable.record.is_none() {
                    self.services.unlist_if_empty(service);
                }
            }
            Fact::Overlay(address, overlay) => {
                self.edit_place(service, &address, cause, |place| place.overlay = overlay);
            }
            Fact::Instance(address, instance) => {
                self.edit_place(service, &address, cause, |place| place.persistent = instance);
            }
        }
        let durable = &mut self.services.get_mut(service).durable;
        durable.take_if(|durable| durable.record.is_none() && durable.places.is_empty());
        self.services.review(service, now);
    }

    /// The writes that remove at most `limit` of the overlays that have outlived their instances.
    pub(crate) fn expired_overlays(&self, now: Moment, limit: usize) -> Vec<Write> {
        let expire = |(id, address): &(ServiceId, Address)| {
            let edit =
                OverlayEdit::Expire(Overlay::clone(self.place(*id, address)?.overlay.as_ref()?));
            Some(Write::EditOverlays {
                service: self.key(*id).clone(),
                addresses: vec![address.clone()],
                edit,
            })
        };
        self.overlay_expiries.due(now).take(limit).filter_map(expire).collect()
    }

    pub(super) fn place(&self, service: ServiceId, address: &Address) -> Option<&Place> {
        self.services.get(service).durable.as_ref()?.places.get(address)
    }

    /// Runs `edit` on the place at `address`, and then works out again what is listed there.
    pub(super) fn edit_place(
        &mut self,
        service: ServiceId,
        address: &Address,
        cause: Cause,
        edit: impl FnOnce(&mut Place),
    ) {
        let claimed = self.claimed_at(service, address).cloned();
        let durable = self.services.get_mut(service).durable.get_or_insert_default();
        let new = || Place { shown: claimed.clone(), ..Place::default() };
        let place = durable.places.entry_ref(address).or_insert_with(new);
        durable.persistent -= u32::from(place.persistent.is_some());
        edit(place);
        durable.persistent += u32::from(place.persistent.is_some());

        let after = place.persistent.clone().or(claimed).map(|instance| match &place.overlay {
            Some(overlay) => overlay.lay_over(&instance),
            None => instance,
        });
        let before = std::mem::replace(&mut place.shown, after.clone());
        if let Some(due) = place.expires_at.take() {
            self.overlay_expiries.cancel(due, (service, address.clone()));
        }
        if place.persistent.is_none() && place.overlay.is_none() {
            durable.places.remove(address);
        } else if after.is_none() {
            let due = *place.expires_at.insert(cause.at + OVERLAY_LIFE);
            self.overlay_expiries.set(due, (service, address.clone()));
        }
        self.note_change(service, before, after, cause.reason);
    }
}
