//! The routes that serve the console.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::curl::{Answer, ask, post_to};
use super::{ANN, AS_ADMIN, AS_ANN, HTTP, USERS, start, start_with};
use crate::network::Broker;

const PLAN: &str = r#"version = 1
name = "p"
node = [
    { name = "in", op = "subscribe", where = "$topic = 't'" },
    { name = "sum", op = "window", from = "in", window = { size = "1m" }, aggregates = { n = "sum(n)" } },
    { name = "out", op = "publish", from = "sum", set = { kind = "sum" } },
]"#;

const FILES: &str = r#"version = 1
name = "p"
node = [
    { name = "in", op = "read", file = "absent.csv" },
    { name = "out", op = "write", from = "in", file = 'OUT' },
]"#;

fn try_out(broker: &Broker, plan: &str, events: &str) -> Answer {
    post_to(broker, "/v1/plans/try", &[], json!({ "plan": plan, "events": events }).to_string())
}

#[test]
#[ignore = "needs curl"]
fn the_page_takes_no_login_and_the_data_takes_rights() {
    let (broker, _file) = start_with(&format!("{USERS}{ANN}"));
    let page = ask(&broker, "/", &[]);
    assert_eq!((page.status, page.header("cache-control")), (200, Some("no-cache")));
    assert_eq!(page.header("content-type"), Some("text/html; charset=utf-8"));
    assert!(page.header("content-security-policy").unwrap().contains("frame-ancestors 'none'"));
    match page.body.split('"').find(|part| part.contains("assets/") && part.ends_with(".js")) {
        Some(script) => {
            let script = ask(&broker, script.trim_start_matches('.'), &[]);
            assert_eq!(script.header("content-type"), Some("text/javascript; charset=utf-8"));
            assert!(script.header("cache-control").unwrap().contains("immutable"));
        }
        None => assert!(page.body.contains("has no console")),
    }
    ask(&broker, "/assets/absent.js", &[]).error(404, "not-found");

    for path in ["/v1/network", "/v1/clients"] {
        ask(&broker, path, &AS_ANN).error(403, "forbidden");
        ask(&broker, path, &AS_ADMIN).ok();
    }
    for path in ["/v1/explain", "/v1/plans/check", "/v1/plans/try"] {
        post_to(&broker, path, &[], "{}").error(401, "unauthorized");
    }
    post_to(&broker, "/v1/plans/try", &AS_ANN, "{}").error(403, "forbidden");
    let explained = post_to(&broker, "/v1/explain", &AS_ANN, r#"{"filter":"a","event":{}}"#).ok();
    assert_eq!((&explained["matches"], &explained["wanted_by"]), (&json!(false), &Value::Null));
    let clients = ask(&broker, "/v1/clients", &AS_ADMIN).ok();
    assert!(clients["clients"].as_array().unwrap().iter().any(|client| client["user"] == "admin"));
}

#[test]
#[ignore = "needs curl"]
fn the_network_is_described_also_while_a_broker_is_frozen() {
    let [a, b, c] = Broker::chain(["a", "b", "c"], &HTTP);
    let _subscribers = [&a, &c].map(|at| at.subscribe(&["$topic = 't'", "--name", "reader"]));
    let clients = ask(&a, "/v1/clients?broker=c", &[]).ok();
    let reader = json!({ "name": "reader", "user": null, "subscriptions": 1, "protocol": 2 });
    assert!(clients["clients"].as_array().unwrap().contains(&reader), "{clients}");

    let explain = |body: Value| post_to(&a, "/v1/explain", &[], body.to_string());
    let explained = explain(json!({ "filter": "x = \"y\"", "event": {}, "topic": "t" })).ok();
    assert_eq!(explained["wanted_by"], json!(["a", "c"]));
    assert_eq!(explained["links"], json!([["a", "b"], ["b", "c"]]));
    assert_eq!(explained["warnings"][0]["span"], json!({ "start": 4, "end": 7 }));
    assert_eq!(explain(json!({ "event": {} })).ok()["wanted_by"], json!([]));
    assert!(explain(json!({ "filter": "x >" })).error(400, "bad-filter")["span"].is_object());
    explain(json!({ "flter": "x" })).error(400, "bad-request");

    c.process.signal(Signal::STOP);
    let network = ask(&b, "/v1/network", &[]).ok();
    c.process.signal(Signal::CONT);
    assert_eq!(network["unanswered"], json!(["c"]));
    for (broker, name) in [0, 1].map(|at| &network["brokers"][at]).into_iter().zip(["b", "a"]) {
        assert_eq!(broker["status"]["name"], name);
        if cfg!(target_os = "linux") {
            assert!(broker["process"]["memory_bytes"].as_u64() > Some(1 << 20), "{broker}");
            assert!(broker["process"]["cpu_seconds"].as_f64() > Some(0.0), "{broker}");
        }
    }
}

#[test]
#[ignore = "needs curl"]
fn a_trial_that_doubles_its_events_forty_times_is_stopped() {
    let double = |n| format!("{{ name = 'n{}', op = 'union', from = ['n{n}', 'n{n}'] }},", n + 1);
    let plan = format!(
        "version = 1
        node = [{{ name = 'n0', op = 'subscribe' }}, {} {{ name = 'out', op = 'publish', from = 'n40' }}]",
        (0..40).map(double).collect::<String>()
    );
    let tried = try_out(&start(&[]), &plan, r#"{"n":1}"#).ok();
    assert!(tried["problems"].to_string().contains("over 64.0 MiB of one bundle"), "{tried}");
}

#[test]
#[ignore = "needs curl"]
fn plans_are_checked_and_tried_without_any_effect() {
    let broker = start(&[]);
    let check = |plan: &str| post_to(&broker, "/v1/plans/check", &[], plan).ok()["problems"].take();
    assert_eq!(check(PLAN), json!([]));
    let problem = &check(&PLAN.replace("sum(n)", "summ(n)"))[0];
    assert_eq!((&problem["node"], &problem["line"]), (&json!("sum"), &json!(5)));
    assert!(check(FILES)[1]["message"].as_str().unwrap().contains("cannot `write`"));

    let sample = [("t", 1, 1), ("t", 1, 2), ("u", 1, 4), ("t", 2, 8)].map(|(topic, minute, n)| {
        let time = format!("2020-01-01T00:0{minute}:00Z");
        json!({ "$topic": topic, "$time": time, "n": n }).to_string()
    });
    let tried = try_out(&broker, PLAN, &sample.join("\n")).ok();
    let rows = &tried["sinks"][0]["events"];
    assert_eq!(
        json!([rows[0]["n"], rows[1]["n"], rows[1]["kind"]]),
        json!([3, 8, "sum"]),
        "{tried}"
    );
    assert_eq!(broker.status()["events_published"], 0);
    assert_eq!(try_out(&broker, PLAN, "{}\n\n{").error(400, "bad-event")["line"], 3);
    try_out(&broker, PLAN, &"{}\n".repeat(10_001)).error(413, "too-large");

    let folder = tempfile::TempDir::new().unwrap();
    let out = folder.path().join("out");
    let plan = FILES.replace("OUT", out.to_str().unwrap());
    let tried = try_out(&broker, &plan, &"{}\n".repeat(1005)).ok();
    assert_eq!(tried["sinks"][0]["events"].as_array().unwrap().len(), 1000);
    assert_eq!(tried["reports"], json!(["warning: out: 5 more rows are not shown"]));
    assert!(!out.exists());

    let tried = try_out(&broker, &format!("state_limit = \"1B\"\n{PLAN}"), &sample[0]).ok();
    assert!(tried["problems"][0]["message"].as_str().unwrap().contains("limit"), "{tried}");
}
