//! Ways to write files that survive a crash or a full disk.

pub(crate) mod files;
pub(crate) mod note;
