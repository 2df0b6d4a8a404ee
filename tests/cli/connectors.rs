//! Pipelines that reach other systems. The servers are those of the `connectors` crate's tests.

#![cfg(feature = "webhook")]

#[path = "../../connectors/tests/connectors/http.rs"]
mod hook;
#[cfg(feature = "rabbitmq")]
#[expect(dead_code, reason = "these tests need only a part of it")]
#[path = "../../connectors/tests/connectors/rabbitmq/server.rs"]
mod rabbitmq;

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tempfile::TempDir;

use self::hook::Hook;
use crate::network::{Broker, numbered_events};
use crate::process::{Ended, bfsiena, run};
use crate::running::PATIENCE;

#[track_caller]
fn until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn write_plan(folder: &TempDir, name: &str, nodes: &str) {
    fs::write(folder.path().join(name), format!("version = 1\nnode = [{nodes}]")).unwrap();
}

#[test]
fn check_judges_connectors_and_names_a_missing_feature() {
    let folder = TempDir::new().unwrap();
    let check = |keys: &str| {
        let sink = format!("{{ name = 'b', op = 'produce', from = 'a', {keys} }}");
        write_plan(&folder, "p.toml", &format!("{{ name = 'a', op = 'subscribe' }}, {sink}"));
        run(&folder, &["pipeline", "check", "p.toml"], "")
    };
    check("connector = 'webhook'").check(2, &[], &["node `b`: `url` is missing"]);
    let checked = check("connector = 'kafka', servers = '127.0.0.1:1', topic = 't'");
    match cfg!(feature = "kafka") {
        true => checked.check(0, &[], &["ok: p has 2 nodes"]),
        false => checked.check(2, &[], &["--features kafka"]),
    }
}

#[test]
fn a_deployed_pipeline_reaches_only_what_its_broker_allows() {
    let [allowed, other] = [(); 2].map(|()| Hook::start(|_, _| Some("200 OK".into())));
    let folder = TempDir::new().unwrap();
    let config = format!(
        "user = [{{ name = 'ops', token = 'ops-token-12345678', deploy = true, status = true }},
                 {{ name = 'ann', token = 'ann-token-12345678', deploy = true }}]
         [[pipeline-allow]]\nusers = ['ops']\naddresses = ['{}']\nvariables = ['HOOK_TOKEN']",
        allowed.url()
    );
    fs::write(folder.path().join("broker.toml"), config).unwrap();
    let mut command = bfsiena(&["broker", "--listen", "127.0.0.1:0", "--config", "broker.toml"]);
    command.current_dir(&folder).env("HOOK_TOKEN", "hunter2").env("OTHER", "hunter2");
    let broker = Broker::spawn(&mut command);
    let as_user = |user: &str, args: &[&str], stdin| {
        let token = format!("{user}-token-12345678");
        run(&folder, &[args, &["-b", &broker.url, "--token", &token]].concat(), stdin)
    };
    let deploy = |user, hook: &Hook, more: &str| {
        let nodes = format!(
            "{{ name = 'a', op = 'subscribe' }},
             {{ name = 'b', op = 'produce', from = 'a', connector = 'webhook', url = '{}', {more} }}",
            hook.url()
        );
        write_plan(&folder, "p.toml", &nodes);
        as_user(user, &["pipeline", "deploy", "p.toml"], "")
    };
    deploy("ann", &allowed, "").check(1, &[], &["no `[[pipeline-allow]]`"]);
    deploy("ops", &other, "").check(1, &[], &["reach this address"]);
    deploy("ops", &allowed, "token = { env = 'OTHER' }").check(1, &[], &["variable `OTHER`"]);
    deploy("ops", &allowed, "token = { file = 'broker.toml' }").check(1, &[], &["read `broker"]);
    deploy("ops", &allowed, "dead_letter = 'dead'").check(1, &[], &["write `dead`"]);
    deploy("ops", &allowed, "token = 'hunter2'").check(1, &[], &["holds no secret"]);
    deploy("ops", &allowed, "token = { env = 'HOOK_TOKEN' }").check(0, &[], &["deployed p"]);

    as_user("ops", &["pub"], r#"{"n":1}"#).check(0, &[], &[]);
    until(|| allowed.bodies() == [r#"{"n":1}"#]);
    assert!(allowed.requests()[0].head.contains("bearer hunter2"));
    assert!(other.requests().is_empty() && !folder.path().join("dead").exists());
    let listed = as_user("ops", &["pipeline", "list", "--json"], "").stdout;
    let log = broker.process.stop().stderr;
    assert!(listed.contains("HOOK_TOKEN") && !(listed + &log).contains("hunter2"));
}

/// A pipeline `p` that posts all events, and a webhook that takes only so many requests.
struct Alerts {
    folder: TempDir,
    hook: Hook,
    /// The number of the first request that is refused.
    down_from: Arc<AtomicUsize>,
}

impl Alerts {
    fn new(down_from: usize, each_takes: Duration) -> Self {
        let down_from = Arc::new(AtomicUsize::new(down_from));
        let limit = down_from.clone();
        let hook = Hook::start(move |request, _| {
            std::thread::sleep(each_takes);
            Some(if request < limit.load(SeqCst) { "200 OK" } else { "503 Busy" }.into())
        });
        let folder = TempDir::new().unwrap();
        let url = hook.url();
        let config = format!("[[pipeline-allow]]\naddresses = ['{url}']");
        fs::write(folder.path().join("broker.toml"), config).unwrap();
        let nodes = format!(
            "{{ name = 'a', op = 'subscribe' }},
             {{ name = 'b', op = 'produce', from = 'a', connector = 'webhook', url = '{url}',
                backoff = '1m' }}"
        );
        write_plan(&folder, "p.toml", &nodes);
        Self { folder, hook, down_from }
    }

    fn broker(&self, options: &[&str]) -> Broker {
        let mut command =
            bfsiena(&["broker", "--listen", "127.0.0.1:0", "--config", "broker.toml"]);
        Broker::spawn(command.args(options).current_dir(&self.folder))
    }

    fn pipeline(&self, broker: &Broker, args: &[&str]) -> Ended {
        run(&self.folder, &[&["pipeline"], args, &["-b", &broker.url]].concat(), "")
    }

    fn start(&self, options: &[&str], events: usize) -> Broker {
        let broker = self.broker(options);
        self.pipeline(&broker, &["deploy", "p.toml"]).check(0, &[], &["deployed p"]);
        broker.publish(&[], &numbered_events(events, 0)).check(0, &[], &[]);
        broker
    }

    /// The id and the event's number of each request, once there are this many.
    fn requests(&self, count: usize) -> Vec<(String, u64)> {
        until(|| self.hook.requests().len() >= count);
        let read = |hook::Request { head, body }| {
            let id = head.lines().find_map(|line| line.strip_prefix("webhook-id: ")).unwrap();
            let event: serde_json::Value = body.parse().unwrap();
            (id.to_owned(), event["n"].as_u64().unwrap())
        };
        self.hook.requests().into_iter().map(read).collect()
    }
}

const DATA: &[&str] = &["--data", "data"];

#[test]
fn a_stop_counts_what_it_drops() {
    for options in [&[], DATA] {
        let alerts = Alerts::new(0, Duration::ZERO);
        let broker = alerts.start(options, 1);
        alerts.requests(1);
        let said = ["is dropped", "had confirmed 1 messages"];
        let stopped = alerts.pipeline(&broker, &["stop", "p"]);
        assert_eq!(stopped.status, 1);
        alerts.pipeline(&broker, &["stop", "p"]).check(1, &[], &["there is no pipeline"]);
        for text in [stopped.stderr, broker.process.stop().stderr] {
            assert!(said.iter().all(|part| text.contains(part)), "{text}");
        }
    }
}

#[test]
fn a_replacement_goes_on_with_the_event_that_was_refused() {
    let alerts = Alerts::new(3, Duration::ZERO);
    let broker = alerts.start(DATA, 10);
    alerts.requests(4);
    alerts.down_from.store(usize::MAX, SeqCst);
    let replaced = alerts.pipeline(&broker, &["deploy", "p.toml", "--replace"]);
    assert!(replaced.status == 0 && replaced.stderr.contains("goes on"), "{}", replaced.stderr);
    let mut requests = alerts.requests(11);
    assert_eq!(requests.remove(3), requests[3]);
    assert!(requests.is_sorted_by(|a, b| a.1 + 1 == b.1), "{requests:?}");
}

#[test]
fn a_slow_webhook_gets_each_event_once_across_a_shutdown() {
    let alerts = Alerts::new(usize::MAX, Duration::from_millis(50));
    let broker = alerts.start(DATA, 140);
    alerts.requests(1);
    let ended = broker.process.stop();
    assert!(ended.status == 0 && ended.stderr.contains("had confirmed"), "{}", ended.stderr);
    let _broker = alerts.broker(DATA);
    let requests = alerts.requests(140);
    assert!(requests.is_sorted_by(|a, b| a.1 + 1 == b.1), "{requests:?}");
}

#[test]
fn what_is_posted_again_after_a_crash_has_its_first_id() {
    let alerts = Alerts::new(3, Duration::ZERO);
    let broker = alerts.start(DATA, 10);
    let first = alerts.requests(4);
    broker.process.signal(Signal::KILL);
    broker.process.killed();
    alerts.down_from.store(usize::MAX, SeqCst);
    let _broker = alerts.broker(DATA);
    until(|| alerts.requests(4).last().is_some_and(|last| last.1 == first[0].1 + 9));
    let requests = BTreeSet::from_iter(alerts.requests(11));
    assert_eq!(requests.len(), 10, "{requests:?}");
}

#[cfg(feature = "rabbitmq")]
mod kills {
    use std::ops::Range;

    use serde_json::Value;

    use super::rabbitmq::{PASSWORD, Server, USER};
    use super::*;
    use crate::running::Running;

    /// The messages of one filling of a queue.
    const COUNT: usize = 6000;
    const MOST_FILLS: usize = 10;

    #[test]
    #[ignore = "needs conda-forge's RabbitMQ in BFSIENA_RABBITMQ"]
    fn of_pipelines_at_the_rabbitmq_of_conda_forge_lose_nothing() {
        lose_nothing(&Server::of_conda_forge());
    }

    #[test]
    #[ignore = "needs Debian's RabbitMQ in BFSIENA_RABBITMQ_DEBIAN"]
    fn of_pipelines_at_the_rabbitmq_of_debian_lose_nothing() {
        lose_nothing(&Server::of_debian());
    }

    fn lose_nothing(server: &Server) {
        let folder = TempDir::new().unwrap();
        let mq = format!(
            "connector = 'rabbitmq', url = 'amqp://127.0.0.1:{}', user = '{USER}',
             password = {{ env = 'MQ' }}, declare = true",
            server.port
        );
        let start = |nodes: &str, options: &[&str]| {
            write_plan(&folder, "p.toml", nodes);
            let mut command = bfsiena(&["pipeline", "run", "p.toml", "--threads", "2"]);
            Running::start(command.args(options).current_dir(&folder).env("MQ", PASSWORD))
        };
        let fill = |queue: &str, numbers: Range<usize>| {
            let events = String::from_iter(numbers.map(|n| format!("{{\"n\":{n}}}\n")));
            fs::write(folder.path().join("in.jsonl"), events).unwrap();
            let nodes = format!(
                "{{ name = 'a', op = 'read', file = 'in.jsonl' }},
                 {{ name = 'b', op = 'produce', from = 'a', {mq}, queue = '{queue}' }}"
            );
            start(&nodes, &[]).ended().check(0, &[], &[]);
        };
        let from = |queue: &str| {
            format!("{{ name = 'a', op = 'consume', {mq}, queue = '{queue}', prefetch = 30 }}")
        };

        // With no checkpoints, into the network.
        let broker = Broker::start("a", &[]);
        let subscriber = broker.subscribe(&["TRUE"]);
        let nodes = from("plain") + ", { name = 'b', op = 'publish', from = 'a' }";
        kill_thrice(
            |numbers| fill("plain", numbers),
            || start(&nodes, &["-b", &broker.url]),
            || numbers(&subscriber.printed(subscriber.lines_printed()).join("\n")),
        );

        // Through a window, which holds more than the server gives on credit.
        let nodes = from("held")
            + ", { name = 'b', op = 'window', from = 'a', window = { size = '200ms' },
                   aggregates = { n = 'collect(n)' } },
                 { name = 'c', op = 'write', from = 'b', file = 'out.jsonl' }";
        start(&nodes, &[]).ended().check(2, &[], &["checkpoint folder"]);
        kill_thrice(
            |numbers| fill("held", numbers),
            || start(&nodes, &["--checkpoint", "state"]),
            || numbers(&fs::read_to_string(folder.path().join("out.jsonl")).unwrap_or_default()),
        );
    }

    /// Only a kill in mid-flow counts. If all had arrived before it, the queue is filled again.
    fn kill_thrice(
        fill: impl Fn(Range<usize>),
        start: impl Fn() -> Running,
        arrived: impl Fn() -> BTreeSet<u64>,
    ) {
        let mut sent = 0;
        let mut kills = 0;
        while kills < 3 {
            let before = arrived().len();
            if before == sent {
                assert!(sent < MOST_FILLS * COUNT, "only {kills} kills came in mid-flow");
                fill(sent..sent + COUNT);
                sent += COUNT;
            }
            let pipeline = start();
            until(|| arrived().len() >= sent.min(before + 100));
            pipeline.signal(Signal::KILL);
            pipeline.killed();
            kills += usize::from(arrived().len() < sent);
        }
        let pipeline = start();
        pipeline.said("ready");
        until(|| arrived().len() == sent);
        let ended = pipeline.stop();
        assert_eq!(ended.status, 0, "{}", ended.stderr);
    }

    /// Each line has one in `n`, or a list. The last line may be unfinished.
    fn numbers(lines: &str) -> BTreeSet<u64> {
        let rows = lines.lines().filter_map(|line| line.parse::<Value>().ok());
        let lists =
            rows.flat_map(|row| row["n"].as_array().cloned().unwrap_or(vec![row["n"].clone()]));
        lists.map(|n| n.as_u64().unwrap()).collect()
    }
}
