//! Replays requests, and compares the answers with those of a real Nacos.
//!
//! A transcript has a request after `>`, and Nacos's answer after `<`. Where Rollcall differs on
//! purpose, `!` names the row of `docs/compatibility.md` that says so, and `=` has its answer.
//!
//! A request is a method, a target and perhaps a body: a form, or JSON if it starts with a bracket.
//! A line that starts with `#` is a comment.
//!
//! `ROLLCALL_AGAINST=host:port` sends a test's requests to a newly started Nacos instead, and
//! expects the `<` lines. With `ROLLCALL_RECORD=1` as well, it writes them.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::time::Duration;
use std::{env, fs};

use rollcall_client::HttpClient;
use rollcall_wire::Endpoint;
use serde_json::Value;
use support::{ADMIN_PASSWORD, Server};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance");
const TRANSCRIPTS: [&str; 8] =
    ["v1", "v2", "v3", "v1-auth", "v3-auth", "lenient", "v2-core", "v3-core"];
/// Nacos shows a write only after its push delay.
const NACOS_LAG: Duration = Duration::from_millis(800);

fn transcript(name: &str) -> String {
    fs::read_to_string(format!("{HERE}/{name}.txt")).unwrap()
}

/// Hides what differs from run to run, and orders what Nacos does not.
fn normalize(json: &mut Value, has_ids: bool) {
    match json {
        Value::Array(items) => {
            items.iter_mut().for_each(|item| normalize(item, has_ids));
            items.sort_by_key(Value::to_string);
        }
        Value::Object(fields) => {
            fields.retain(|name, _| has_ids || name != "instanceId");
            for (name, value) in fields {
                match &**name {
                    "lastRefTime" | "lastUpdatedTime" | "timestamp" | "accessToken"
                    | "tokenTtl" | "nodeId" | "lastRefreshTime" | "cpu" | "load" | "mem"
                    | "raftRole" | "raftMetaData" | "password" => *value = "*".into(),
                    _ => normalize(value, has_ids),
                }
            }
        }
        _ => {}
    }
}

/// Returns the cases whose answer is not the expected one.
async fn replay(name: &str, server: &Endpoint, is_nacos: bool) -> Vec<String> {
    let client = HttpClient::new(server);
    let text = transcript(name);
    let mut tokens = BTreeMap::<String, String>::new();
    let mut has_written = false;
    let mut recorded = String::new();
    let mut faults = Vec::new();
    for case in text.split_inclusive("\n\n") {
        let line = |mark| case.lines().find_map(|line| line.strip_prefix(mark));
        let request = line("> ").unwrap();
        let sent = tokens.iter().fold(request.to_owned(), |text, (user, token)| {
            text.replace(&format!("${user}"), token)
        });
        let [method, target, form] =
            [0, 1, 2].map(|index| sent.split(' ').nth(index).unwrap_or(""));
        if is_nacos && has_written && (method != "POST" || target.contains("auth")) {
            tokio::time::sleep(NACOS_LAG).await;
        }
        has_written = method != "GET";

        let method = method.parse().unwrap();
        let target = format!("/nacos{target}");
        let response = if form.starts_with(['{', '[']) {
            client.request_with_json(method, &target, form).await
        } else {
            client.request(method, &target, form).await
        };
        let (status, body) = response.unwrap();
        let body = String::from_utf8(body.into()).unwrap().replace(&server.to_string(), "NODE");
        let body = body.replace(&server.http().1.to_string(), "0").replace(server.host(), "HOST");
        let body = body.replace(concat!('"', env!("CARGO_PKG_VERSION"), '"'), r#""VERSION""#);
        let body = serde_json::from_str(&body).map_or(
            body.trim().replace('\n', " "),
            |mut json: Value| {
                if let (Some(user), Some(token)) =
                    (json["username"].as_str(), json["accessToken"].as_str())
                {
                    tokens.insert(user.into(), token.into());
                }
                // Nacos gives no id to an instance that came through v2 or v3.
                normalize(&mut json, name == "v1");
                json.to_string()
            },
        );
        let answer = format!("{} {body}", status.as_u16());
        let expected = line("= ").filter(|_| !is_nacos).or(line("< "));
        if expected != Some(answer.trim()) {
            faults.push(format!("> {request}\n< {}\n= {answer}\n", expected.unwrap_or("")));
        }
        for kept in case.lines().filter(|line| !line.starts_with("< ")) {
            recorded += &if kept.starts_with("> ") {
                format!("{kept}\n< {}\n", answer.trim())
            } else {
                format!("{kept}\n")
            };
        }
    }
    if is_nacos && env::var_os("ROLLCALL_RECORD").is_some() {
        fs::write(format!("{HERE}/{name}.txt"), recorded).unwrap();
        faults.clear();
    }
    faults
}

async fn check(names: &[&str], start: fn() -> Server) {
    let nacos =
        env::var("ROLLCALL_AGAINST").ok().map(|address| address.parse::<Endpoint>().unwrap());
    let rollcall = nacos.is_none().then(start);
    let server = nacos.clone().or(rollcall.as_ref().map(Server::endpoint)).unwrap();
    let mut faults = Vec::new();
    for name in names {
        faults.extend(replay(name, &server, nacos.is_some()).await);
    }
    assert!(faults.is_empty(), "{names:?}:\n{}", faults.join("\n"));
}

#[tokio::test]
async fn nacos_2_open() {
    check(&["v1", "v2"], Server::start).await;
}

#[tokio::test]
async fn nacos_3_open() {
    check(&["v3"], Server::start).await;
}

#[tokio::test]
async fn nacos_2_lenient() {
    check(&["lenient"], Server::start).await;
}

#[tokio::test]
async fn nacos_2_core() {
    check(&["v2-core"], Server::start).await;
}

#[tokio::test]
async fn nacos_3_core() {
    check(&["v3-core"], Server::start).await;
}

#[tokio::test]
async fn nacos_2_guarded() {
    assert!(transcript("v1-auth").contains(ADMIN_PASSWORD));
    check(&["v1-auth"], Server::start_guarded).await;
}

#[tokio::test]
async fn nacos_3_guarded() {
    check(&["v3-auth"], Server::start_guarded).await;
}

#[test]
fn every_route_is_asked_and_every_difference_is_documented() {
    let all = TRANSCRIPTS.map(transcript).concat();
    let docs = include_str!("../../../docs/compatibility.md");
    let requests =
        Vec::from_iter(all.lines().filter_map(|line| line.strip_prefix("> ")?.split('?').next()));
    let is_asked = |method: &str, path: &str| {
        let fits = |request: &&str| {
            let mut words = request.split(' ');
            let asked_method = words.next().unwrap();
            let asked = Vec::from_iter(words.next().unwrap().split('/'));
            let parts = Vec::from_iter(path.split('/'));
            asked_method == method
                && asked.len() == parts.len()
                && parts
                    .iter()
                    .zip(asked)
                    .all(|(part, asked)| part.starts_with('{') || *part == asked)
        };
        requests.iter().any(fits)
    };
    // The console and the metrics have tests of their own. Nacos has the actuator's two probes only
    // in Kubernetes.
    let is_own = |path: &str| {
        path.starts_with("/rollcall")
            || path.starts_with("/actuator/health/")
            || ["/", "/index.html", "/actuator/prometheus"].contains(&path)
    };
    let of_nacos = rollcall::http_routes().filter(|route| !is_own(route.path));
    let unasked = of_nacos.filter(|route| !is_asked(route.method.as_str(), route.path));
    assert_eq!(
        Vec::from_iter(unasked.map(|route| format!("{} {}", route.method, route.path))),
        [""; 0]
    );

    let differences = Vec::from_iter(all.lines().filter_map(|line| line.strip_prefix("! ")));
    assert_eq!(differences.len(), all.lines().filter(|line| line.starts_with("= ")).count());
    for name in differences {
        assert!(docs.contains(&format!("\n| {name} |")), "{name}");
    }
}
