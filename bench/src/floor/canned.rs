//! The floor's messages. Its lists are as long as real ones, and never change.

use bytes::Bytes;
use rollcall_wire::grpc::encode;
use rollcall_wire::json::encode_hosts;

use crate::Error;
use crate::fleet::Fleet;

const SUCCESS: &str = r#""resultCode":200,"errorCode":0,"success":true"#;

#[derive(Debug)]
pub(super) struct Canned {
    hosts: String,
    pub(super) done: Bytes,
    pub(super) grpc_list: Bytes,
    pub(super) http_list: Bytes,
}

impl Canned {
    pub(super) fn new(fleet: &Fleet) -> Result<Self, Error> {
        let instances = (0..fleet.instances).map(|index| fleet.instance(0, index, 1));
        let hosts = encode_hosts(&fleet.services[0], &instances.collect::<Result<Vec<_>, _>>()?);
        let hosts = String::from_utf8_lossy(&hosts).into_owned();
        let name = fleet.services[0].name();
        Ok(Self {
            done: encode("InstanceResponse", format!("{{{SUCCESS}}}").as_bytes()),
            grpc_list: message("QueryServiceResponse", &list(name, 1, &hosts)),
            http_list: list(name, 1, &hosts).into(),
            hosts,
        })
    }

    /// A message of type `kind` that holds the canned list, with the given service name and stamp.
    pub(super) fn stamped(&self, kind: &str, name: &str, stamp: u64) -> Bytes {
        message(kind, &list(name, stamp, &self.hosts))
    }
}

fn list(name: &str, stamp: u64, hosts: &str) -> String {
    format!(
        r#"{{"name":"{name}","groupName":"DEFAULT_GROUP","lastRefTime":{stamp},"hosts":{hosts}}}"#
    )
}

fn message(kind: &str, list: &str) -> Bytes {
    encode(kind, format!(r#"{{{SUCCESS},"requestId":"1","serviceInfo":{list}}}"#).as_bytes())
}
