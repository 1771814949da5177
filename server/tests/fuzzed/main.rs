//! Sends a node seeded damage to good requests. `server/fuzz` does the same under libFuzzer.
//!
//! `ROLLCALL_CORPUS=directory` writes the good requests there, for libFuzzer to start from.

#![allow(clippy::unwrap_used)]

mod victim;

use std::sync::atomic::{AtomicBool, Ordering};

use victim::{REQUEST_TYPES, Victim};

const GRPC: &str = concat!(
    r#"{"requestId":"1","namespace":"","groupName":"g","serviceName":"pay","type":"TYPE","subscribe":true,"#,
    r#""instance":{"ip":"127.0.0.2","port":80,"weight":1.5,"metadata":{"a":"\u00e9","b":1}},"clusters":"a,b","#,
    r#""instances":[{"ip":"::1","port":1,"instanceId":"x"}],"pageNo":1,"pageSize":2147483647,"#,
    r#""groupKeyPattern":"public>>*>>p*","watchType":"WATCH","receivedGroupKeys":["public@@g@@p"]}"#,
);

fn corpus() -> Vec<Vec<u8>> {
    let transcripts = [
        include_str!("../conformance/v1.txt"),
        include_str!("../conformance/v2.txt"),
        include_str!("../conformance/v3.txt"),
    ];
    let mut corpus = Vec::new();
    for request in
        transcripts.iter().flat_map(|text| text.lines()).filter_map(|line| line.strip_prefix("> "))
    {
        let (method, rest) = request.split_once(' ').unwrap();
        let (path, params) = rest.split_once(['?', ' ']).unwrap_or((rest, ""));
        let route =
            rollcall::http_routes().position(|route| route.method == method && route.path == path);
        let route = route.map(|index| u8::try_from(index).unwrap());
        corpus.extend(route.map(|route| [&[0, route], params.as_bytes()].concat()));
        corpus.push(format!("\x02\x00{method} /nacos{path}?{params} HTTP/1.1\r\nAuthorization: Basic YTpi\r\n\r\n").into());
    }
    for (choice, kind) in (0..).zip(REQUEST_TYPES.iter().chain(&["ConnectionSetupRequest"])) {
        for action in ["registerInstance", "deregisterInstance", "batchRegisterInstance"] {
            let json = GRPC.replace("TYPE", action);
            corpus.push([&[1, choice], json.as_bytes()].concat());
            let field = |tag: u8, content: &[u8]| {
                [&[tag << 3 | 2, content.len() as u8 | 0x80, (content.len() >> 7) as u8], content]
                    .concat()
            };
            let payload =
                [field(2, &field(3, kind.as_bytes())), field(3, &field(2, json.as_bytes()))]
                    .concat();
            corpus.push(
                [&[3, choice / 8, 0][..], &(payload.len() as u32).to_be_bytes(), &payload].concat(),
            );
        }
    }
    corpus
}

#[tokio::test]
async fn no_input_makes_a_node_panic_or_fail() {
    static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        HAS_PANICKED.store(true, Ordering::Relaxed);
        report(panic);
    }));

    let corpus = corpus();
    let victim = Victim::start().await;
    let mut random = fastrand::Rng::with_seed(1);
    if let Some(directory) = std::env::var_os("ROLLCALL_CORPUS") {
        (0..).zip(&corpus).for_each(|(n, input)| {
            std::fs::write(format!("{}/{n}", directory.display()), input).unwrap()
        });
    }
    let pieces: [&[u8]; 9] = [
        b"%",
        b"@@",
        b"##",
        b"-1",
        b"1e999",
        b"18446744073709551615",
        b"null",
        b"\xff",
        b"%F0%9F%98%80",
    ];
    for _ in 0..6000 {
        let mut input = random.choice(&corpus).unwrap().clone();
        for _ in 0..random.u8(..4) {
            let at = random.usize(2..=input.len());
            let end = input.len().min(at + random.usize(..6));
            let byte = [random.u8(..)];
            input.splice(
                at..end,
                random
                    .choice(pieces.into_iter().chain([&byte[..], b""]).collect::<Vec<_>>())
                    .unwrap()
                    .iter()
                    .copied(),
            );
        }
        victim.take(&input).await;
        assert!(!HAS_PANICKED.load(Ordering::Relaxed), "{}", input.escape_ascii());
    }
}
