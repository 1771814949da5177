//! The load generator against a real node.

#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader};
use std::net::Ipv4Addr;
use std::process::{Command, Output, Stdio};

use clap::Parser;
use rollcall::{Node, Settings};
use tempfile::TempDir;

const BENCH: &str = env!("CARGO_BIN_EXE_rollcall-bench");
const SMALL: &str =
    "--seconds 0.2 --rounds 1 --services 8 --connections 12 --subscribers 5 --rate 50";

/// Starts the `index`th node of this process, and returns it with its address.
async fn node(index: u32) -> ((Node, TempDir), String) {
    let ip = Ipv4Addr::from_bits(0x7f00_0001 + ((1 + std::process::id() % 0x3fff) << 10) + index);
    let home = TempDir::new().unwrap();
    let flags = format!("rollcall --bind {ip} --port 18848 --dns-port 8600 --data-dir");
    let settings = Settings::parse_from(flags.split(' ').chain(home.path().to_str()));
    ((Node::start(&settings).await.unwrap(), home), format!("{ip}:18848"))
}

fn bench(arguments: &[&str]) -> Output {
    Command::new(BENCH).args(SMALL.split(' ')).args(arguments).output().unwrap()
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
async fn the_workloads_beyond_the_usual_ones_each_give_a_row() {
    let (_node, address) = node(5).await;
    let workloads = ["udp-push", "deploy", "fuzzy-watch", "http-beat", "dns-query", "reconnect"];
    let output = bench(&[&workloads[..], &["--server", &format!("a={address}")]].concat());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report = String::from_utf8(output.stdout).unwrap();
    let rows = report.lines().filter(|line| line.starts_with("| a |") && !line.contains("| 0 ("));
    assert_eq!(rows.count(), workloads.len(), "{report}");
}

#[tokio::test]
#[ignore = "waits 15 s for the server to catch up"]
async fn a_server_that_does_not_show_its_writes_gets_no_figures() {
    let [(_first, writes), (_second, unrelated)] = [node(2).await, node(3).await];
    let output = bench(&["grpc-register", "--server", &format!("{writes},{unrelated}")]);
    assert!(!output.status.success());
    assert!(String::from_utf8(output.stderr).unwrap().contains("the server gave a wrong list"));
}

#[tokio::test]
async fn a_comparison_with_the_floor_writes_tables_json_and_plots() {
    let ((_node, home), address) = node(4).await;
    let floor_address = address.replace(":18848", ":18846");
    let mut floor =
        Command::new(BENCH).args(["floor", &floor_address]).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(floor.stderr.take().unwrap()).read_line(&mut String::new()).unwrap();
    let server = format!("a<b={address}@{}", std::process::id());
    let out = home.path().join("out");
    let footprint = "--footprint --idle-connections 4 --held-services 9".split(' ');
    let mut compare = Command::new(BENCH);
    compare.arg("compare").args(SMALL.split(' ')).args(footprint).arg("--out").arg(&out);
    let output =
        compare.args(["--server", &server, "--floor", &format!("floor={floor_address}")]).output();
    let _ = floor.kill();
    let _ = floor.wait();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let read = |name| std::fs::read_to_string(out.join(name)).unwrap();
    assert_eq!(read("results.md").as_bytes(), output.stdout);
    let results: serde_json::Value = serde_json::from_str(&read("results.json")).unwrap();
    let contests = results["workloads"].as_array().unwrap();
    let servers = contests.iter().map(|contest| contest["servers"].as_array().unwrap());
    assert_eq!(Vec::from_iter(servers.clone().map(Vec::len)), [2, 2, 1, 2, 2, 2, 2]);
    assert!(servers.flatten().all(|server| server["rates"][0].as_f64() > Some(0.0)));
    assert!(results["footprints"][0]["bytes_per_instance"].is_number());
    let plot = read("push.svg");
    assert!(
        plot.matches("<polyline").count() == 2 && plot.contains("a&lt;b") && !plot.contains("NaN")
    );
}
