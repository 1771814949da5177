//! The operations under `/ns/service`.

use rollcall_core::Registry;
use rollcall_core::model::{Group, Invalid};
use serde_json::json;

use super::reply::Outcome;
use super::{Dialect, Params};

const V2_PAGE_SIZE_MAX: usize = 500;

pub(super) async fn list(registry: &Registry, dialect: Dialect, params: &Params<'_>) -> Outcome {
    let paging = |param, v2_default| {
        params
            .number(param)?
            .or(dialect.pick(None, Some(v2_default)))
            .ok_or(Invalid::Missing(param))
    };
    let (number, size) = (paging("pageNo", 1)?, paging("pageSize", 20)?);
    let size = dialect.pick(size, size.min(V2_PAGE_SIZE_MAX));
    let group = Group::new(params.text(&["namespaceId"]), params.text(&["groupName"]))?;
    let page = registry.list_services(group, number, size).await?;
    let names: Vec<_> = page.services.iter().map(|service| service.name()).collect();
    Ok(dialect.data(&json!({ "count": page.total, dialect.pick("doms", "services"): names })))
}
