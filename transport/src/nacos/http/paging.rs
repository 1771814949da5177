//! One page of a listing.

use rollcall_model::Invalid;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Dialect, Params};

/// The page that a request asks for with `pageNo` and `pageSize`.
#[derive(Clone, Copy, Debug)]
pub struct Paging {
    /// The page's number, counted from 1.
    pub number: usize,
    /// How many items a page has. A client that wants only the total asks for 0.
    pub size: usize,
    /// Whether the request's number was below 1, and has been raised.
    is_raised: bool,
}

impl Paging {
    /// Reads the page from a request. Without a `default_size`, the request must give both numbers.
    /// As in Nacos, v1 and v2 read a page number below 1 as the first page, and v3 refuses it.
    pub fn read(
        params: &Params,
        dialect: Dialect,
        default_size: Option<usize>,
    ) -> Result<Self, Invalid> {
        let number = params.number::<i64>("pageNo")?.or(default_size.map(|_| 1));
        let number = number.ok_or(Invalid::Missing("pageNo"))?;
        let size = params.number("pageSize")?.or(default_size);
        let size = size.ok_or(Invalid::Missing("pageSize"))?;
        let not_positive = |param| Invalid::Value { param, expected: "1 or more" };
        match dialect {
            Dialect::V3 if number < 1 => Err(not_positive("pageNo")),
            Dialect::V3 if size == 0 => Err(not_positive("pageSize")),
            _ => Ok(Self { number: number.max(1) as usize, size, is_raised: number < 1 }),
        }
    }

    /// Makes the page empty if the request's number was below 1, as v1's catalog of instances does
    /// in Nacos. A script that counts that route's pages from 0 must not get the first page twice.
    pub fn empty_before_first(self) -> Self {
        Self { size: if self.is_raised { 0 } else { self.size }, ..self }
    }

    /// How many items come before this page.
    pub fn skip(self) -> usize {
        (self.number - 1).saturating_mul(self.size)
    }

    /// The items of `all` that are on this page.
    pub fn of<T>(self, all: &[T]) -> &[T] {
        let rest = all.get(self.skip()..).unwrap_or_default();
        &rest[..rest.len().min(self.size)]
    }

    /// Nacos's `Page` object, for `items` out of a listing of `total` items.
    pub fn page(self, total: usize, items: &impl Serialize) -> Value {
        json!({
            "totalCount": total,
            "pageNumber": self.number,
            "pagesAvailable": if self.size == 0 { 0 } else { total.div_ceil(self.size) },
            "pageItems": items,
        })
    }
}
