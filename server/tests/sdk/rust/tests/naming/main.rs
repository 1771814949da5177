//! The official Rust SDK, unmodified, against a real server.

mod client;
mod watcher;

use std::env;
use std::sync::Arc;

use nacos_sdk::api::error::Result;
use nacos_sdk::api::naming::ServiceInstance;

use client::{connect, connect_anonymously};
use watcher::Watcher;

fn instance(port: i32) -> ServiceInstance {
    ServiceInstance { ip: "127.0.0.2".into(), port, ..ServiceInstance::default() }
}

#[tokio::test]
async fn register_and_query() -> Result<()> {
    let provider = connect().await?;
    let consumer = connect().await?;
    let group = || Some("shop".to_owned());
    let sent = ServiceInstance {
        instance_id: Some("first".into()),
        service_name: Some("shop@@query".into()),
        cluster_name: Some("east".into()),
        weight: 2.5,
        metadata: [("区域".into(), "东区 🚀".into())].into(),
        ..instance(80)
    };
    provider.register_instance("query".into(), group(), sent.clone()).await?;

    let listed = consumer.get_all_instances("query".into(), group(), vec![], false).await?;
    assert!(matches!(&listed[..], [host] if host.is_same_instance(&sent)), "{listed:?}");
    assert_eq!(consumer.get_service_list(1, 10, group()).await?, (vec!["query".into()], 1));
    Ok(())
}

#[tokio::test]
async fn additions_and_removals_are_pushed() -> Result<()> {
    let provider = connect().await?;
    let consumer = connect().await?;
    let service = || "pushed".to_owned();
    let watcher = Arc::new(Watcher::default());
    provider.register_instance(service(), None, instance(1)).await?;
    consumer.subscribe(service(), None, vec![], watcher.clone()).await?;
    watcher.assert_sees(&[1]).await;

    provider.batch_register_instance(service(), None, vec![instance(1), instance(2)]).await?;
    watcher.assert_sees(&[1, 2]).await;
    provider.deregister_instance(service(), None, instance(1)).await?;
    watcher.assert_sees(&[]).await;
    Ok(())
}

#[tokio::test]
async fn a_stranger_is_refused_only_with_auth_on() -> Result<()> {
    let stranger = connect_anonymously().await?;
    let outcome = stranger.register_instance("stranger".into(), None, instance(80)).await;
    if env::var_os("SDK_USERNAME").is_none() {
        return outcome;
    }
    let refusal = outcome.unwrap_err().to_string();
    assert!(refusal.contains("403"), "{refusal}");
    Ok(())
}
