//! Ordinary awkward input comes back as it went in, whichever way it goes and comes.

use rollcall_client::HttpClient;
use rollcall_model::{Address, Filter, Instance, InstanceSpec, Metadata, ServiceKey};
use serde_json::Value;

use crate::support::{Server, pushed};

const TEXT: &str = "100% a+b & c=\"d\"\r\n\\ 东区 😀 <b> %41 ";

fn instances() -> Vec<Instance> {
    let metadata =
        Metadata::new(&mut [(TEXT, TEXT), ("blank", ""), (" ", " "), ("flag", "True")]).unwrap();
    let at = |ip| InstanceSpec {
        metadata: metadata.clone(),
        weight: 0.1 + 0.2,
        ..InstanceSpec::at(Address::new(ip, 1).unwrap())
    };
    ["::1", "[::1]", "localhost"].map(|ip| at(ip).validate().unwrap()).into()
}

#[tokio::test]
async fn every_way_in_gives_the_same_on_every_way_out() {
    let server = Server::start();
    server.ok("PUT /v1/ns/operator/switches", "entry=check&value=False").await;
    let grpc = server.client().await;
    let http = HttpClient::new(&server.endpoint());
    for way in ["grpc", "http", "grpc-persistent", "http-persistent"] {
        let service = ServiceKey::new("dev-1", "a:b.c", &format!("{way}:%+&=\"é😀#?/")).unwrap();
        let mut sent = instances();
        if way.ends_with("persistent") {
            sent = sent.into_iter().map(Instance::into_persistent).collect();
        }
        let mut lists = grpc.subscribe(&service, &Filter::default()).await.unwrap();
        for instance in sent.clone() {
            match way {
                "grpc" => grpc.register_batch(&service, sent.clone()).await,
                "grpc-persistent" => grpc.register(&service, instance).await,
                _ => http.register(&service, instance).await,
            }
            .unwrap();
        }
        pushed(&mut lists, &sent).await;
        assert_eq!(server.list(&service).await, sent);

        let pairs = [
            ("namespaceId", "dev-1"),
            ("serviceName", service.grouped_name()),
            ("pageNo", "1"),
            ("pageSize", "9"),
        ];
        let about = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        for (route, pointer) in [
            ("/v2//ns/instance/list/", "/data/hosts/0/metadata"),
            ("/v3/client/ns/instance/list", "/data/0/metadata"),
            ("/v3/admin/ns/instance/list", "/data/0/metadata"),
            ("/v2/ns/catalog/instances", "/data/instances/0/metadata"),
        ] {
            let answer = server
                .json(&format!("GET {route}?{about}&healthyOnly=True&clusterName="), "")
                .await;
            assert_eq!(
                answer.pointer(pointer),
                Some(&serde_json::from_str(sent[0].metadata().as_json()).unwrap()),
                "{route}"
            );
        }
    }
    let targets = server.json("GET /prometheus", "").await;
    assert_eq!(
        Vec::from_iter((0..3).map(|index| &targets[index]["targets"][0])),
        ["[::1]:1", "[::1]:1", "localhost:1"]
    );
    let labels = targets[0]["labels"].as_object().unwrap();
    assert_eq!(
        labels.iter().find(|(name, _)| name.starts_with("_100__a_b")).unwrap().1,
        &Value::from(TEXT)
    );
}
