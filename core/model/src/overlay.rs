//! What an operator lays over the instance at an address, whoever registers it and however often.

use serde::{Deserialize, Serialize};

use super::{Instance, Invalid, Metadata, Weight};

/// Whatever it leaves unset shows as it was registered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Overlay {
    pub weight: Option<Weight>,
    pub enabled: Option<bool>,
    /// Shadows the registered map, key by key.
    pub metadata: Metadata,
}

/// A change to an [`Overlay`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OverlayEdit {
    /// Replaces the fields that it gives.
    Patch {
        weight: Option<Weight>,
        enabled: Option<bool>,
        metadata: Option<Metadata>,
    },
    AddMetadata(Metadata),
    /// Removes these keys, whatever their values. A registered key shows again.
    RemoveMetadata(Metadata),
    /// Removes the overlay, if it is still this one.
    Expire(Overlay),
}

impl Overlay {
    pub fn lay_over(&self, instance: &Instance) -> Instance {
        instance.with_settings(
            self.weight.map_or(instance.weight(), f64::from),
            self.enabled.unwrap_or(instance.is_enabled()),
            instance.metadata().shadowed_by(&self.metadata),
        )
    }

    pub fn edited(mut self, edit: &OverlayEdit) -> Result<Self, Invalid> {
        let mut keys = self.metadata.to_map();
        match edit {
            OverlayEdit::Expire(seen) if *seen == self => return Ok(Self::default()),
            OverlayEdit::Expire(_) => {}
            OverlayEdit::Patch { weight, enabled, metadata } => {
                (self.weight, self.enabled) = (weight.or(self.weight), enabled.or(self.enabled));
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
