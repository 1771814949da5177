//! Creates, reads, changes and deletes the records that give namespaces a name and a description.

use http::StatusCode;
use rollcall_core::Error;
use rollcall_core::durable::{Rejection, Write};
use rollcall_model::{DEFAULT_NAMESPACE, Namespace};
use serde_json::{Value, json};

use super::refusal::Code;
use super::reply::Outcome;
use super::{Call, Dialect};

/// Serves v1's one route for reading. By its parameters, it checks an id, shows one namespace, or
/// lists all.
pub(super) async fn read(call @ Call { params, .. }: &Call<'_>) -> Outcome {
    if params.flag("checkNamespaceIdExist")? == Some(true) {
        let exists = params.get("customNamespaceId").and_then(|id| find(call, id)).is_some();
        Ok(call.dialect.data(&exists))
    } else if params.get("show").is_some() {
        get(call).await
    } else {
        list(call).await
    }
}

pub(super) async fn list(call @ Call { registry, dialect, .. }: &Call<'_>) -> Outcome {
    let public = Namespace::default();
    let others = registry.durable().namespaces();
    let all = [&public].into_iter().chain(others.values().map(AsRef::as_ref));
    let all = all.filter(|namespace| may_see(call, namespace.id()));
    Ok(dialect.result(&Vec::from_iter(all.map(|namespace| describe(namespace, *dialect)))))
}

pub(super) async fn get(call @ Call { dialect, params, .. }: &Call<'_>) -> Outcome {
    let id = params.namespace()?;
    let namespace = find(call, id).ok_or_else(|| Rejection::NoNamespace(id.into()))?;
    Ok(dialect.data(&describe(&namespace, *dialect)))
}

pub(super) async fn count(call: &Call<'_>) -> Outcome {
    Ok(call.dialect.data(&find(call, call.params.required("namespaceId")?).iter().count()))
}

pub(super) async fn create(Call { registry, dialect, params, .. }: &Call<'_>) -> Outcome {
    let id = params.get(dialect.pick("customNamespaceId", "namespaceId"));
    let id = id.map_or_else(|| uuid::Uuid::new_v4().to_string(), String::from);
    let name = params.required("namespaceName")?;
    let namespace = Namespace::new(&id, name, params.text(&["namespaceDesc"]))?;
    match (registry.durable().commit(Write::CreateNamespace(namespace)).await, dialect) {
        (Err(Error::Rejected(Rejection::NamespaceExists(_))), Dialect::V1) => {
            Ok(dialect.data(&false))
        }
        (Err(Error::Rejected(Rejection::NamespaceExists(_))), Dialect::V3) => {
            let code = Code(StatusCode::BAD_REQUEST, 22002, "namespace already exist");
            Err(code.saying(format!("namespaceId [{id}] already exist.")))
        }
        (outcome, _) => Ok(outcome.map(|()| dialect.data(&true))?),
    }
}

pub(super) async fn update(Call { registry, dialect, params, .. }: &Call<'_>) -> Outcome {
    let id = params.required(dialect.pick("namespace", "namespaceId"))?;
    let name = params.required(dialect.pick("namespaceShowName", "namespaceName"))?;
    let namespace = Namespace::new(id, name, params.text(&["namespaceDesc"]))?;
    registry.durable().commit(Write::UpdateNamespace(namespace)).await?;
    Ok(dialect.data(&true))
}

pub(super) async fn delete(Call { registry, dialect, params, .. }: &Call<'_>) -> Outcome {
    let id = params.required("namespaceId")?;
    registry.durable().commit(Write::DeleteNamespace(Namespace::check_id(id)?.into())).await?;
    Ok(dialect.data(&true))
}

fn find(call: &Call, id: &str) -> Option<Namespace> {
    let stored = call.registry.durable().namespaces().get(id).map(|one| Namespace::clone(one));
    stored
        .or_else(|| (id == DEFAULT_NAMESPACE).then(Namespace::default))
        .filter(|_| may_see(call, id))
}

fn may_see(call: &Call, id: &str) -> bool {
    call.identity.as_ref().is_none_or(|user| call.registry.durable().accounts().reaches(user, id))
}

fn describe(namespace: &Namespace, dialect: Dialect) -> Value {
    let (id, kind) = match (namespace.id(), dialect) {
        (DEFAULT_NAMESPACE, Dialect::V3) => (DEFAULT_NAMESPACE, 0),
        (DEFAULT_NAMESPACE, _) => ("", 0),
        (id, Dialect::V3) => (id, 1),
        (id, _) => (id, 2),
    };
    json!({
        "namespace": id,
        "namespaceShowName": namespace.name(),
        "namespaceDesc": Some(namespace.description()).filter(|text| !text.is_empty()),
        "quota": 200,
        "configCount": 0,
        "type": kind,
    })
}
