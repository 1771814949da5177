//! Reads and writes selectors and health checkers.

use rollcall_model::{Checker, Invalid, Selector};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Text, parse_param};
use crate::checker_request;

/// Replaces a checker's password or headers in answers. A caller that sends this text back keeps
/// the stored value.
const HIDDEN: &str = "******";

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct SelectorJson<'a> {
    #[serde(rename = "type")]
    kind: Text<'a>,
    expression: Text<'a>,
}

/// The fields of all kinds of checker together.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct CheckerJson<'a> {
    #[serde(rename = "type")]
    kind: Text<'a>,
    path: Text<'a>,
    headers: Text<'a>,
    expected_response_code: Option<i64>,
    user: Text<'a>,
    pwd: Text<'a>,
    cmd: Text<'a>,
}

/// Whether a caller may see the credentials that checkers hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrets {
    /// The caller sees an HTTP checker's headers.
    Shown,
    /// The caller sees asterisks in place of the headers.
    Hidden,
}

/// Reads the HTTP parameter `selector`. Returns `None` if it names an unknown type of selector.
pub fn read_selector(text: &str) -> Result<Option<Selector>, Invalid> {
    // Nacos URL-decodes this parameter a second time, so some callers encode it twice.
    let decoded = form_urlencoded::parse(text.as_bytes()).next().filter(|_| text.starts_with('%'));
    let json: SelectorJson =
        parse_param("selector", decoded.as_ref().map_or(text, |(text, _)| text))?;
    Ok(match &*json.kind.to_lowercase() {
        "none" => Some(Selector::None),
        "label" => Some(Selector::Label(json.expression.to_string().try_into()?)),
        _ => None,
    })
}

/// Writes a selector as Nacos shows it.
pub fn selector_json(selector: &Selector) -> Value {
    match selector {
        Selector::None => json!({ "type": "none", "contextType": "NONE" }),
        Selector::Label(expression) => json!({
            "type": "label",
            "expression": expression.as_str(),
            "labels": expression.labels(),
            "contextType": "CMDB",
        }),
    }
}

/// Reads the checker that is to replace `current`.
pub fn read_checker(text: &str, current: &Checker) -> Result<Checker, Invalid> {
    let invalid = |expected| Invalid::Value { param: "healthChecker", expected };
    let json: CheckerJson = parse_param("healthChecker", text)?;
    let checker = match &*json.kind.to_uppercase() {
        "NONE" => Checker::None,
        "TCP" => Checker::Tcp,
        "HTTP" => {
            let headers = match current {
                Checker::Http { headers, .. } if &*json.headers == HIDDEN => headers,
                _ => &*json.headers,
            };
            checker_request(&json.path, headers)?;
            // A blank code reads as 0, and means the default.
            let expected_status = match json.expected_response_code {
                None | Some(0) => 200,
                Some(status @ 200..600) => status as u16,
                Some(_) => return Err(invalid("one that expects a status from 200 to 599")),
            };
            Checker::Http {
                path: json.path.to_string(),
                headers: headers.to_owned(),
                expected_status,
            }
        }
        "MYSQL" => {
            let password = match current {
                Checker::Mysql { password, .. } if &*json.pwd == HIDDEN => password.clone(),
                _ => json.pwd.to_string(),
            };
            Checker::Mysql { user: json.user.to_string(), password, query: json.cmd.to_string() }
        }
        _ => return Err(invalid("one of type TCP, HTTP, MYSQL or NONE")),
    };
    checker.check_size().map(|()| checker)
}

/// Writes a checker as Nacos shows it. Any HTTP header may be a credential, so `secrets` shows or
/// hides them all. A MySQL password is never shown.
pub fn checker_json(checker: &Checker, secrets: Secrets) -> Value {
    let kind = checker.kind();
    match checker {
        Checker::None | Checker::Tcp => json!({ "type": kind }),
        Checker::Http { path, headers, expected_status } => json!({
            "type": kind,
            "path": path,
            "headers": if secrets == Secrets::Shown || headers.is_empty() { headers } else { HIDDEN },
            "expectedResponseCode": expected_status,
        }),
        Checker::Mysql { user, query, .. } => {
            json!({ "type": kind, "user": user, "pwd": HIDDEN, "cmd": query })
        }
    }
}

/// Widens an `f32` to the `f64` with the same decimal digits: 0.1 stays 0.1, where a cast would
/// give 0.10000000149011612.
pub fn decimal(value: impl Into<f32>) -> f64 {
    value.into().to_string().parse().unwrap_or_default()
}
