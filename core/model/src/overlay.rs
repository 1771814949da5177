//! An operator's changes to an instance, which are kept apart from what its client registered.

use serde::{Deserialize, Serialize};

use super::{Instance, Invalid, Metadata, Weight};

/// An operator's settings for the instance at one address. They apply whoever registers that
/// address, and however often. Whatever the overlay leaves unset shows as it was registered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Overlay {
    /// Replaces the registered weight.
    pub weight: Option<Weight>,
    /// Replaces the registered `enabled` flag.
    pub enabled: Option<bool>,
    /// Is added to the registered metadata. Where both have a key, this value wins.
    pub metadata: Metadata,
}

/// A change to an [`Overlay`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OverlayEdit {
    /// Replaces those fields of the overlay that are `Some`.
    Patch {
        /// The new weight.
        weight: Option<Weight>,
        /// Whether the instance is to take traffic.
        enabled: Option<bool>,
        /// Replaces all of the overlay's metadata.
        metadata: Option<Metadata>,
    },
    /// Adds these entries to the overlay's metadata.
    AddMetadata(Metadata),
    /// Removes these keys from the overlay, whatever their values. If the client registered such a
    /// key, its own value shows again.
    RemoveMetadata(Metadata),
    /// Removes the overlay if it still equals the given one, so that an edit made meanwhile stays.
    Expire(Overlay),
}

impl Overlay {
    /// Returns `instance` as it is listed with this overlay.
    pub fn lay_over(&self, instance: &Instance) -> Instance {
        instance.with_settings(
            self.weight.map_or(instance.weight(), f64::from),
            self.enabled.unwrap_or(instance.is_enabled()),
            instance.metadata().shadowed_by(&self.metadata),
        )
    }

    /// Applies `edit`. Fails if the resulting metadata is not valid.
    pub fn edited(mut self, edit: &OverlayEdit) -> Result<Self, Invalid> {
        let mut keys = self.metadata.to_map();
        match edit {
            OverlayEdit::Expire(seen) if *seen == self => return Ok(Self::default()),
            OverlayEdit::Expire(_) => {}
            OverlayEdit::Patch { weight, enabled, metadata } => {
                self.weight = weight.or(self.weight);
                self.enabled = enabled.or(self.enabled);
                keys = metadata.as_ref().map_or(keys, Metadata::to_map);
            }
            OverlayEdit::AddMetadata(added) => keys.extend(added.to_map()),
            OverlayEdit::RemoveMetadata(removed) => {
                let removed = removed.to_map();
                keys.retain(|key, _| !removed.contains_key(key));
            }
        }
        Ok(Self { metadata: keys.try_into()?, ..self })
    }
}
