//! The routes that Spring Boot's actuator gives Nacos. Start scripts and balancers poll them.

use http::StatusCode;
use http::header::HOST;
use rollcall_transport::nacos::http::{Call, Outcome, reply};
use serde_json::json;

use super::cluster;

pub(super) async fn index(call: &Call<'_>) -> Outcome {
    let scheme = if call.context.acceptor.has_tls() { "https" } else { "http" };
    let own_address = call.context.address.to_string();
    let host = call.header(&HOST).unwrap_or(&own_address);
    let base = format!("{scheme}://{host}{}/actuator", call.context_path.prefix());
    let link =
        |path: &str| json!({ "href": format!("{base}{path}"), "templated": path.ends_with('}') });
    Ok(call.dialect.data(&json!({
        "_links": {
            "self": link(""),
            "health": link("/health"),
            "health-path": link("/health/{*path}"),
        },
    })))
}

pub(super) async fn liveness(call: &Call<'_>) -> Outcome {
    Ok(call.dialect.data(&json!({ "status": "UP" })))
}

pub(super) async fn health(call: &Call<'_>) -> Outcome {
    if cluster::is_ready(call) {
        return liveness(call).await;
    }
    let down = call.dialect.data(&json!({ "status": "DOWN" }));
    Ok(reply::with_status(down, StatusCode::SERVICE_UNAVAILABLE))
}
