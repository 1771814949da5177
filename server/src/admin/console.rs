//! Serves the console's files, which are embedded in the binary. The console calls the same routes
//! as any other client.

use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use rollcall_transport::nacos::http::{Call, Code, Outcome, reply};

/// The content security policy. Only the console's own scripts run, nothing is loaded from
/// elsewhere, and no other page may show the console in a frame.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../console/", $name)))),*]
    };
}

static FILES: &[(&str, &str)] = files![
    "accounts.js",
    "api.js",
    "app.js",
    "cluster.js",
    "console.css",
    "dom.js",
    "forms.js",
    "history.js",
    "icon.svg",
    "index.html",
    "instances.js",
    "login.js",
    "namespaces.js",
    "plot.js",
    "service.js",
    "services.js",
    "widgets.js",
];

/// The page names its files by relative URLs, so its own URL must end in a slash.
pub(super) async fn page(call: &Call<'_>) -> Outcome {
    let path = call.head.uri.path();
    if path.ends_with('/') {
        return file(call).await;
    }
    let last_segment = path.rsplit('/').next().unwrap_or_default();
    Ok(reply::redirect(&format!("{last_segment}/")))
}

pub(super) async fn file(call: &Call<'_>) -> Outcome {
    let wanted = call.params.get("consoleFile").unwrap_or("index.html");
    let found = FILES.iter().find(|(name, _)| *name == wanted);
    let (name, text) = found.ok_or_else(|| Code::NOT_FOUND.saying("no such file"))?;
    let content_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    let mut response = reply::typed(content_type, *text);
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-cache"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Ok(response)
}
