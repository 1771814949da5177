//! The routes that `rollcall backup` and `rollcall restore` call.

use http::StatusCode;
use rollcall_core::durable::{BACKUP_END, BACKUP_START, Row, Write, read_rows};
use rollcall_transport::budget::Block;
use rollcall_transport::nacos::http::{Call, Code, Outcome, reply};
use rollcall_wire::json::Secrets;

use crate::auth::new_token_key;

/// Streams all durable data, as one line of JSON for each row.
pub(super) async fn save(call: &Call<'_>) -> Outcome {
    let rows = call.registry.durable().backup().await?;
    // A backup without its secrets would restore health checkers that fail. So a caller who may not
    // see secrets is refused, and does not get a partial backup.
    if call.secrets() == Secrets::Hidden && rows.iter().any(Row::has_secret) {
        let why = "the backup has health checkers' passwords or headers: take it on the node's own \
                   host with no proxy, at 127.0.0.1 or the address that the node is listed by; or \
                   start the node with ROLLCALL_ADMIN_PASSWORD and log in";
        return Err(Code::other(StatusCode::FORBIDDEN).saying(why));
    }
    let saving = reply::stream_text(async move |output| {
        let _charge = output.account.charge_shared(0, Block::of(&rows));
        output.buffer.raw(BACKUP_START).raw("\n");
        for row in rows.iter() {
            output.buffer.value(row).raw("\n");
            output.flush_if_full().await;
        }
        output.buffer.raw(BACKUP_END).raw("\n");
        Ok(())
    });
    saving.await
}

/// Commits the rows in the request. `rollcall restore` sends a backup in many such requests.
pub(super) async fn restore(
    call @ Call { registry, dialect, params, identity, .. }: &Call<'_>,
) -> Outcome {
    let mut rows: Vec<_> = read_rows(params.required("rows")?).collect::<Result<_, _>>()?;
    if identity.is_none() && rows.iter().any(Row::is_account) {
        let why =
            "the backup has accounts: start the node with ROLLCALL_ADMIN_PASSWORD, and log in";
        return Err(Code::other(StatusCode::FORBIDDEN).saying(why));
    }
    for row in &rows {
        if let Row::Instance { instance, .. } = row {
            call.context.serving.check_weight(instance)?;
        }
    }
    for user in rows.iter_mut().filter_map(Row::user_mut) {
        if !user.public_keys.is_empty() && call.context.serving.has_older_peer() {
            let why = "some nodes run a release that cannot read this backup: upgrade them first";
            return Err(Code::other(StatusCode::CONFLICT).saying(why));
        }
        user.token_key = Some(new_token_key()?);
    }
    registry.commit(Write::Put(rows), Some(call.author())).await?;
    Ok(dialect.ok())
}
