//! The load generator against a real node.

#![allow(clippy::unwrap_used)]

use std::net::Ipv4Addr;
use std::process::{Command, Output};

use clap::Parser;
use rollcall::{Node, Settings};
use tempfile::TempDir;

/// Starts the `index`th node of this process, and returns it with its address.
async fn node(index: u32) -> ((Node, TempDir), String) {
    let ip = Ipv4Addr::from_bits(0x7f00_0001 + ((1 + std::process::id() % 0x3fff) << 10) + index);
    let home = TempDir::new().unwrap();
    let flags =
        ["--bind", &ip.to_string(), "--port", "18848", "--data-dir", home.path().to_str().unwrap()];
    let settings = Settings::parse_from(["rollcall"].into_iter().chain(flags));
    ((Node::start(&settings).await.unwrap(), home), format!("{ip}:18848"))
}

fn bench(arguments: &[&str]) -> Output {
    let small = "--seconds 0.2 --rounds 1 --services 8 --connections 12 --subscribers 5 --rate 50";
    let mut command = Command::new(env!("CARGO_BIN_EXE_rollcall-bench"));
    command.args(small.split(' ')).args(arguments).output().unwrap()
}

#[tokio::test]
async fn every_workload_gives_a_row_for_each_server() {
    let [(_first, a), (_second, b)] = [node(0).await, node(1).await];
    let output = bench(&["--server", &format!("a={a}"), "--server", &format!("b={b}")]);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report = String::from_utf8(output.stdout).unwrap();
    let rows = |name| report.lines().filter(|line| line.starts_with(name)).count();
    assert_eq!((rows("| a |"), rows("| b |")), (6, 6), "{report}");
}

#[tokio::test]
#[ignore = "waits 15 s for the server to catch up"]
async fn a_server_that_does_not_show_its_writes_gets_no_figures() {
    let [(_first, writes), (_second, unrelated)] = [node(2).await, node(3).await];
    let output = bench(&["grpc-register", "--server", &format!("{writes},{unrelated}")]);
    assert!(!output.status.success());
    assert!(String::from_utf8(output.stderr).unwrap().contains("the server gave a wrong list"));
}
