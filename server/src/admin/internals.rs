//! Routes for parts of Nacos that Rollcall does not have, or that it manages in another way.
//!
//! A request that reads gets the answer of a Nacos in which that part is unused. A command that
//! Rollcall cannot carry out is refused, and the refusal says what to do instead.

use http::StatusCode;
use rollcall_transport::nacos::http::{Call, Code, Dialect, Outcome, Refusal, reply};
use serde_json::{Value, json};

const MEMBERS_ARE_IN_THE_FILE: &str = "nodes are added and removed only by editing cluster.conf";

/// Answers that the console has no announcement, or no guide.
pub(super) async fn no_notice(call: &Call<'_>) -> Outcome {
    Ok(call.dialect.result(&Value::Null))
}

/// Answers that a host has no label in Nacos's CMDB.
pub(super) async fn no_label(_: &Call<'_>) -> Outcome {
    Ok(reply::text(""))
}

/// Answers with an empty list of the id generators that Nacos has for its database tables.
pub(super) async fn no_id_generators(call: &Call<'_>) -> Outcome {
    Ok(match call.dialect {
        Dialect::V1 => Dialect::V1.result(&json!({})),
        Dialect::V2 => Dialect::V1.result(&json!([])),
        Dialect::V3 => Dialect::V3.result(&json!([])),
    })
}

/// In Nacos, this route chooses where the list of members comes from. Rollcall accepts only `file`.
pub(super) async fn set_lookup(call: &Call<'_>) -> Outcome {
    if !call.params.required("type")?.eq_ignore_ascii_case("file") {
        return Err(unsupported("the only type is file: members are read from cluster.conf"));
    }
    Ok(call.dialect.result(&call.dialect.pick(None, Some(true))))
}

/// Nacos has turned these routes off too, and says so with status 200.
pub(super) async fn remove_members(_: &Call<'_>) -> Outcome {
    Ok(Dialect::V1.data(&json!({ "code": 405, "message": MEMBERS_ARE_IN_THE_FILE, "data": null })))
}

pub(super) async fn update_members(_: &Call<'_>) -> Outcome {
    Err(unsupported(MEMBERS_ARE_IN_THE_FILE))
}

pub(super) async fn raft_command(_: &Call<'_>) -> Outcome {
    Err(unsupported(
        "Raft takes no commands: it follows cluster.conf, and takes snapshots by itself. \
         If a majority is lost, see `rollcall recover`",
    ))
}

fn unsupported(why: &str) -> Refusal {
    Code::other(StatusCode::NOT_IMPLEMENTED).saying(why)
}
