//! Clients of the server that `with-server` describes in the environment.

use std::env;

use nacos_sdk::api::error::Result;
use nacos_sdk::api::naming::{NamingService, NamingServiceBuilder};
use nacos_sdk::api::props::ClientProps;

/// Logs in if the server has auth on.
pub async fn connect() -> Result<NamingService> {
    let (Ok(username), Ok(password)) = (env::var("SDK_USERNAME"), env::var("SDK_PASSWORD")) else {
        return connect_anonymously().await;
    };
    let props = props().auth_username(username).auth_password(password);
    NamingServiceBuilder::new(props).enable_auth_plugin_http().build().await
}

pub async fn connect_anonymously() -> Result<NamingService> {
    NamingServiceBuilder::new(props()).build().await
}

fn props() -> ClientProps {
    ClientProps::new()
        .server_addr(env::var("SDK_SERVER").expect("with-server sets SDK_SERVER"))
        .cache_dir(env::temp_dir())
        .naming_push_empty_protection(false)
}
