//! Registers one instance of the service `pay`, and keeps it registered until Ctrl-C.
//!
//! Run it with `cargo run -p rollcall-client --example register -- [SERVER]`.

use rollcall_client::Client;
use rollcall_client::model::{Address, InstanceSpec, Metadata, ServiceKey};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:8848".into());
    let client = Client::connect(vec![server.parse()?]).await?;

    // A blank namespace and group stand for `public` and `DEFAULT_GROUP`.
    let pay = ServiceKey::new("", "", "pay")?;
    let spec = InstanceSpec {
        metadata: Metadata::new(&mut [("version", "1.2")])?,
        ..InstanceSpec::at(Address::new("127.0.0.2", 8080)?)
    };
    client.register(&pay, spec.validate()?).await?;
    println!("registered; press Ctrl-C to leave");

    tokio::signal::ctrl_c().await?;
    client.deregister(&pay).await?;
    Ok(())
}
