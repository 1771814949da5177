//! Nodes with another context path, and another gRPC port.

use std::process::Command;

use rollcall_client::{HttpClient, Method};

use crate::support::{ADMIN_PASSWORD, BINARY, Child, Server, refusal, unused_ip};

#[tokio::test]
async fn every_route_and_command_moves_with_the_flags() {
    for (context_path, prefix, offset) in
        [("/", "", "7"), ("infra/registry/", "/infra/registry", "-9")]
    {
        let flags = ["--context-path", context_path, "--grpc-port-offset", offset];
        let server = Server::launch(Server::guarded_command().args(flags), unused_ip());
        let command = |words: &str| {
            let mut command = Command::new(BINARY);
            command.args(words.split(' ')).envs([
                ("ROLLCALL_SERVER", &*server.endpoint().to_string()),
                ("ROLLCALL_PASSWORD", ADMIN_PASSWORD),
                ("ROLLCALL_CONTEXT_PATH", context_path),
                ("ROLLCALL_GRPC_PORT_OFFSET", offset),
            ]);
            Child::spawn(&mut command)
        };
        let provider = command("register pay 127.0.0.2:80");
        provider.line_with("127.0.0.2:80");
        for words in ["instances pay", "watch pay", "history"] {
            command(words).line_with("127.0.0.2:80");
        }

        let admin = server.servers.clone().with_context_path(context_path.parse().unwrap());
        let client = HttpClient::new(admin);
        for (target, status, text) in [
            (format!("{prefix}/"), 200, "<title>Rollcall"),
            (format!("{prefix}/rollcall/console/api.js"), 200, "fetch"),
            (format!("{prefix}/prometheus/namespaceId/public/service/pay"), 200, "127.0.0.2:80"),
            (format!("{prefix}/v1/ns/unknown"), 501, "no such api"),
            (format!("{prefix}/v1/cs/configs"), 501, "no configuration centre"),
            ("/nacos/v1/console/health/readiness".into(), 404, "no such api"),
        ] {
            let answer = client.request(Method::GET, &target, "").await.unwrap();
            let body = String::from_utf8_lossy(&answer.1);
            assert!(answer.0 == status && body.contains(text), "{target}: {answer:?}");
        }
    }
}

#[tokio::test]
async fn the_root_and_the_bare_context_path_lead_to_the_console() {
    let server = Server::start_with(&["--context-path", "/infra/registry"]);
    for (path, location) in [("/", "/infra/registry/"), ("/infra/registry", "registry/")] {
        let answer = server.raw(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await;
        assert!(answer.contains(&format!("location: {location}\r\n")), "{answer}");
    }
}

#[test]
fn a_wrong_path_or_offset_says_what_is_allowed() {
    for (flag, value, allowed) in [
        ("--context-path", "/a b", "a path such as /nacos"),
        ("--grpc-port-offset", "0", "from 1 to 65535"),
        ("--grpc-port-offset", "60000", "from 1 to 65535"),
    ] {
        let text = refusal(Command::new(BINARY).args(["serve", flag, value]));
        assert!(text.contains(allowed), "{text}");
    }
}
