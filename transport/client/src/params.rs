//! The parameters of an HTTP request.

use std::fmt;

use rollcall_model::{Address, Instance, ServiceKey};

/// The parameters of an HTTP request, URL-encoded for a query or a form.
#[derive(Clone, Debug, Default)]
pub struct Params(String);

impl Params {
    /// Starts with the parameters that name `service`.
    pub fn of(service: &ServiceKey) -> Self {
        Self(String::with_capacity(256))
            .with("namespaceId", service.namespace())
            .with("groupName", service.group())
            .with("serviceName", service.name())
    }

    /// Adds a parameter.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        form_urlencoded::Serializer::for_suffix(&mut self.0, 0).append_pair(name, value);
        self
    }

    /// Adds a parameter whose value is a number or a boolean.
    pub fn with_plain(self, name: &str, value: impl fmt::Display) -> Self {
        self.with(name, &compact_str::format_compact!("{value}"))
    }

    /// Adds the parameters that name an instance within its service.
    pub fn at(self, address: &Address, cluster: &str) -> Self {
        self.with("ip", address.ip())
            .with_plain("port", address.port())
            .with("clusterName", cluster)
    }

    /// Adds the parameters with which `instance` is registered.
    pub fn with_instance(self, instance: &Instance) -> Self {
        self.at(instance.address(), instance.cluster())
            .with_plain("weight", instance.weight())
            .with_plain("healthy", instance.is_healthy())
            .with_plain("enabled", instance.is_enabled())
            .with_plain("ephemeral", instance.is_ephemeral())
            .with("metadata", instance.metadata().as_json())
    }

    /// The encoded text, such as `ip=127.0.0.2&port=80`.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Asks for everything on one page, by giving the largest page size that Nacos accepts.
    pub fn unpaged(self) -> Self {
        self.page(1, i32::MAX as usize)
    }

    /// Asks for page `number` (from 1), with `size` items on each page.
    pub fn page(self, number: usize, size: usize) -> Self {
        self.with_plain("pageNo", number).with_plain("pageSize", size)
    }
}
