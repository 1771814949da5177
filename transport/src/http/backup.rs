//! What `rollcall backup` and `rollcall restore` call.

use rollcall_core::durable::{Write, read_rows};

use super::Call;
use super::reply::{self, Outcome};

pub(super) async fn save(call: &Call<'_>) -> Outcome {
    Ok(reply::text(call.registry.durable().backup().await?))
}

/// Takes some of a backup's lines.
pub(super) async fn restore(Call { registry, dialect, params, .. }: &Call<'_>) -> Outcome {
    let rows = read_rows(params.required("rows")?).collect::<Result<_, _>>()?;
    registry.durable().commit(Write::Put(rows)).await?;
    Ok(dialect.ok())
}
