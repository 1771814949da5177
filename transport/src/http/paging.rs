//! One page of a listing.

use rollcall_core::model::Invalid;
use serde::Serialize;
use serde_json::{Value, json};

use super::Params;

#[derive(Clone, Copy, Debug)]
pub(super) struct Paging {
    /// From 1.
    pub(super) number: usize,
    pub(super) size: usize,
}

impl Paging {
    /// Without a `default_size`, the request must give both numbers.
    pub(super) fn read(params: &Params, default_size: Option<usize>) -> Result<Self, Invalid> {
        let read = |param, default: Option<usize>| match params.number(param)?.or(default) {
            None => Err(Invalid::Missing(param)),
            Some(0) => Err(Invalid::Value { param, expected: "1 or more" }),
            Some(number) => Ok(number),
        };
        Ok(Self {
            number: read("pageNo", default_size.map(|_| 1))?,
            size: read("pageSize", default_size)?,
        })
    }

    pub(super) fn skip(self) -> usize {
        (self.number - 1).saturating_mul(self.size)
    }

    pub(super) fn of<T>(self, all: &[T]) -> &[T] {
        let rest = all.get(self.skip()..).unwrap_or_default();
        &rest[..rest.len().min(self.size)]
    }

    /// Nacos's `Page`, of `items` out of `total`.
    pub(super) fn page(self, total: usize, items: &impl Serialize) -> Value {
        json!({
            "totalCount": total,
            "pageNumber": self.number,
            "pagesAvailable": total.div_ceil(self.size),
            "pageItems": items,
        })
    }
}
