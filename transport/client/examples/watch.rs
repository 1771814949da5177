//! Prints the healthy instances of the service `pay` whenever the service changes.
//!
//! Run it with `cargo run -p rollcall-client --example watch -- [SERVER]`.

use rollcall_client::Client;
use rollcall_client::model::{Filter, ServiceKey};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:8848".into());
    let client = Client::connect(vec![server.parse()?]).await?;

    let pay = ServiceKey::new("", "", "pay")?;
    let mut subscription = client.subscribe(&pay, &Filter::default()).await?;
    while let Some(list) = subscription.next().await {
        let mut instances = list.instances()?;
        instances.retain(|instance| instance.is_healthy());
        println!("{} healthy", instances.len());
        for instance in &instances {
            println!("  {}:{}", instance.address().ip(), instance.address().port());
        }
    }
    match subscription.error() {
        Some(error) => Err(error.into()),
        None => Ok(()),
    }
}
