//! What `rollcall backup` and `rollcall restore` call.

use http::StatusCode;
use rollcall_core::durable::{Row, Write, read_rows, write_backup};

use super::Call;
use super::refusal::Code;
use super::reply::{self, Outcome};
use crate::auth::new_token_key;

pub(super) async fn save(call: &Call<'_>) -> Outcome {
    let rows = call.registry.durable().backup().await?;
    let mut backup = Vec::new();
    let failed = Code::other(StatusCode::INTERNAL_SERVER_ERROR);
    write_backup(&rows, &mut backup).map_err(|error| failed.saying(error.to_string()))?;
    Ok(reply::text(backup))
}

/// Takes some of a backup's lines.
pub(super) async fn restore(
    call @ Call { registry, dialect, params, identity, .. }: &Call<'_>,
) -> Outcome {
    let mut rows: Vec<_> = read_rows(params.required("rows")?).collect::<Result<_, _>>()?;
    if identity.is_none() && rows.iter().any(Row::is_account) {
        let why =
            "the backup has accounts: start the node with ROLLCALL_ADMIN_PASSWORD, and log in";
        return Err(Code::other(StatusCode::FORBIDDEN).saying(why));
    }
    for user in rows.iter_mut().filter_map(Row::user_mut) {
        user.token_key = Some(new_token_key()?);
    }
    registry.commit(Write::Put(rows), Some(call.author())).await?;
    Ok(dialect.ok())
}
