//! Reads and writes selectors and health checkers.
//!
//! They are read as plain values, because Jackson writes their `type` twice.

use rollcall_core::model::{Checker, Invalid, Selector};
use serde_json::{Value, json};

use crate::probe;

/// Stands for a checker's password in what is shown. Sent back, it keeps the password.
const HIDDEN: &str = "******";

/// `None` for a type that does not exist.
pub(crate) fn read_selector(text: &str) -> Result<Option<Selector>, Invalid> {
    // Nacos decodes it a second time, so some callers encode it twice.
    let decoded = form_urlencoded::parse(text.as_bytes()).next().filter(|_| text.starts_with('%'));
    let json = object("selector", decoded.as_ref().map_or(text, |(text, _)| text))?;
    Ok(match &*field(&json, "type").to_lowercase() {
        "none" => Some(Selector::None),
        "label" => Some(Selector::Label(field(&json, "expression").try_into()?)),
        _ => None,
    })
}

pub(crate) fn selector_json(selector: &Selector) -> Value {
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
pub(crate) fn read_checker(text: &str, current: &Checker) -> Result<Checker, Invalid> {
    let invalid = |expected| Invalid::Value { param: "healthChecker", expected };
    let json = object("healthChecker", text)?;
    let checker = match &*field(&json, "type").to_uppercase() {
        "NONE" => Checker::None,
        "TCP" => Checker::Tcp,
        "HTTP" => {
            let (path, headers) = (field(&json, "path"), field(&json, "headers"));
            probe::http_request(&path, &headers)?;
            let status = match &*field(&json, "expectedResponseCode") {
                "" => Some(200),
                code => code.parse().ok().filter(|code| (200..600).contains(code)),
            };
            let expected_status =
                status.ok_or(invalid("one that expects a status from 200 to 599"))?;
            Checker::Http { path, headers, expected_status }
        }
        "MYSQL" => {
            let password = match (field(&json, "pwd"), current) {
                (given, Checker::Mysql { password, .. }) if given == HIDDEN => password.clone(),
                (given, _) => given,
            };
            Checker::Mysql { user: field(&json, "user"), password, query: field(&json, "cmd") }
        }
        _ => return Err(invalid("one of type TCP, HTTP, MYSQL or NONE")),
    };
    checker.check_size().map(|()| checker)
}

pub(crate) fn checker_json(checker: &Checker) -> Value {
    let kind = checker.kind();
    match checker {
        Checker::None | Checker::Tcp => json!({ "type": kind }),
        Checker::Http { path, headers, expected_status } => json!({
            "type": kind,
            "path": path,
            "headers": headers,
            "expectedResponseCode": expected_status,
        }),
        Checker::Mysql { user, query, .. } => {
            json!({ "type": kind, "user": user, "pwd": HIDDEN, "cmd": query })
        }
    }
}

/// The number that `value` was written as, without the digits that widening it would add.
pub(crate) fn decimal(value: impl Into<f32>) -> f64 {
    value.into().to_string().parse().unwrap_or_default()
}

fn object(param: &'static str, text: &str) -> Result<Value, Invalid> {
    let value = serde_json::from_str(text).ok().filter(Value::is_object);
    value.ok_or(Invalid::Value { param, expected: "a JSON object" })
}

fn field(object: &Value, name: &str) -> String {
    match &object[name] {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
