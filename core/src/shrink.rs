//! Gives back the memory of collections that were once much fuller than they are now.

use std::collections::VecDeque;
use std::hash::Hash;

use hashbrown::HashMap;
use slab::Slab;

/// A collection with less capacity than this is not worth shrinking.
const CAPACITY_MIN: usize = 1024;

/// Whether over three quarters of a collection's capacity are unused. The margin is wide so that a
/// collection whose size merely fluctuates is not shrunk and grown again and again.
pub(crate) fn is_sparse(len: usize, capacity: usize) -> bool {
    capacity >= CAPACITY_MIN && len < capacity / 4
}

pub(crate) trait Shrink {
    fn shrink_if_sparse(&mut self);
}

macro_rules! shrink_by_fitting {
    ($([$($generics:tt)*] $collection:ty),*) => {$(
        impl<$($generics)*> Shrink for $collection {
            fn shrink_if_sparse(&mut self) {
                if is_sparse(self.len(), self.capacity()) {
                    self.shrink_to_fit();
                }
            }
        }
    )*};
}

shrink_by_fitting!([T] Vec<T>, [T] VecDeque<T>, [T] Slab<T>, [K: Eq + Hash, V] HashMap<K, V>);
