//! The parameters of an HTTP request.

use std::fmt;

use rollcall_model::{Address, Instance, ServiceKey};

/// Encoded as a query or a form is.
#[derive(Clone, Debug, Default)]
pub struct Params(String);

impl Params {
    pub fn of(service: &ServiceKey) -> Self {
        Self(String::with_capacity(256))
            .with("namespaceId", service.namespace())
            .with("groupName", service.group())
            .with("serviceName", service.name())
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        form_urlencoded::Serializer::for_suffix(&mut self.0, 0).append_pair(name, value);
        self
    }

    /// For a number or a flag.
    pub fn with_plain(self, name: &str, value: impl fmt::Display) -> Self {
        self.with(name, &compact_str::format_compact!("{value}"))
    }

    pub fn at(self, address: &Address, cluster: &str) -> Self {
        self.with("ip", address.ip())
            .with_plain("port", address.port())
            .with("clusterName", cluster)
    }

    /// All that a registration says of `instance`.
    pub fn with_instance(self, instance: &Instance) -> Self {
        self.at(instance.address(), instance.cluster())
            .with_plain("weight", instance.weight())
            .with_plain("healthy", instance.is_healthy())
            .with_plain("enabled", instance.is_enabled())
            .with_plain("ephemeral", instance.is_ephemeral())
            .with("metadata", instance.metadata().as_json())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// All as one page, of the largest size that Nacos reads.
    pub fn unpaged(self) -> Self {
        self.page(1, i32::MAX as usize)
    }

    /// `number` is from 1.
    pub fn page(self, number: usize, size: usize) -> Self {
        self.with_plain("pageNo", number).with_plain("pageSize", size)
    }
}
