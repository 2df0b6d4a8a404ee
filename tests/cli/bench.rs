//! `bfsiena bench`, for its output and not its figures.

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use bfsiena_load::network::{Clients, Endpoint, Load, Process, Rig, Route, Traffic};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::process::{Ended, bfsiena, run};

#[test]
fn match_prints_a_row_for_a_generated_workload() {
    let ended = run(".", &["bench", "match", "--workload", "boxes", "--filters", "500"], "");
    let names: Vec<_> = ended.stdout.lines().filter_map(|row| row.split(' ').next()).collect();
    assert_eq!((ended.status, names), (0, vec!["workload", "boxes"]), "{ended:?}");
}

#[test]
fn match_measures_a_users_own_files() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("filters"), "n > 0\nn = 2\n0 < n\n").unwrap();
    let args = ["bench", "match", "--filters-file", "filters", "--events", "-", "--json"];
    let ended = run(&folder, &args, "n\n1\n2\n");
    let report: serde_json::Value = serde_json::from_str(&ended.stdout).unwrap();
    assert_eq!(report["filters"], 3);
    assert_eq!(report["matches_per_event"], 1.5);

    run(&folder, &args, "").check(1, &[], &["no event"]);
    run(&folder, &args[..4], "").check(2, &[], &["--events"]);
    run(&folder, &["bench", "match", "--workload", "tiker"], "").check(2, &[], &["ticker"]);
}

#[test]
fn every_transport_carries_a_checked_run() {
    for transport in ["tcp", "unix", "tls", "quic", "datagrams"] {
        let options = format!("--brokers 2 --filters 50 --rate 1000 --transport {transport}");
        let report = measure(".", &format!("latency {options}"), "");
        assert!(report["latency"]["p50_us"].as_f64().unwrap() > 0.0, "{report}");
        assert!(report["lost"] == 0 || transport == "datagrams", "{report}");
    }
}

#[test]
fn throughput_counts_every_subscriber_and_draws() {
    let folder = TempDir::new().unwrap();
    let report = measure(&folder, "throughput --subscribers 3 --size 740 --plot plot.svg", "");
    assert_eq!(report["delivered"], 3 * report["published"].as_u64().unwrap());
    assert_eq!(report["size_bytes"], 740);
    assert!(fs::read_to_string(folder.path().join("plot.svg")).unwrap().starts_with("<svg"));
}

#[test]
fn several_publishers_share_the_events() {
    for command in ["throughput", "latency --rate 1000"] {
        let report = measure(".", &format!("{command} --publishers 3 --subscribers 2"), "");
        assert_eq!(report["publishers"], 3);
        assert_eq!(report["delivered"], 2 * report["published"].as_u64().unwrap());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_publisher_has_its_turn() {
    let broker = bfsiena_broker::Broker::start(Default::default()).await.unwrap();
    let client = bfsiena_client::Client::connect(broker.in_process()).await.unwrap();
    for rate in [None, Some(1000.0)] {
        let mut everything = client.subscribe("TRUE").await.unwrap();
        let endpoint = Endpoint::Bfsiena(broker.in_process());
        let sending = tokio::task::spawn_blocking(move || {
            let route = Route::new(endpoint.clone(), endpoint);
            let traffic = Traffic::ticker(1, 740, None).unwrap();
            let clients = Clients { publishers: 3, subscribers: 1 };
            let mut rig = Rig::connect(&route, &traffic, clients).unwrap();
            // Even a run of no length takes one turn.
            for _ in 0..3 {
                rig.run(Load { rate, duration: Duration::ZERO }).unwrap();
            }
        });
        sending.await.unwrap();
        everything.drain();
        let mut publishers = HashSet::new();
        while let Some(received) = everything.next().await {
            if let bfsiena_client::Received::Event(event) = received {
                publishers.extend(event.publisher());
            }
        }
        assert_eq!(publishers.len(), 3, "{rate:?}");
    }
}

#[test]
fn data_folders_are_used_and_then_removed_even_after_a_signal() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("mine"), "").unwrap();
    let entries = || WalkDir::new(&folder).min_depth(1).into_iter().flatten();
    let report = measure(&folder, "throughput --brokers 2 --publishers 2 --data .", "");
    assert_ne!(report["delivered"], 0);
    assert_eq!(entries().count(), 1);

    let args = ["bench", "latency", "--rate", "10", "--duration", "1m", "--data", "."];
    let mut child = bfsiena(&args).current_dir(&folder).spawn().unwrap();
    while !entries().any(|entry| entry.path().extension().is_some_and(|it| it == "events")) {
        assert_eq!(child.try_wait().unwrap(), None, "no event was stored");
        thread::sleep(Duration::from_millis(10));
    }
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_eq!(entries().count(), 1);

    bench(&folder, "throughput --data absent", "").check(1, &[], &["absent"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_running_nats_server_gets_small_events_and_is_named_with_its_version() {
    let mut command = Command::new("nats-server");
    let server = Process::start(command.args(["--addr", "127.0.0.1", "--port", "-1"])).unwrap();
    let version = server.word_after("Version: ").unwrap();
    let address = server.word_after("Listening for client connections on ").unwrap();
    let report = measure(".", &format!("throughput --publishers 2 --pub-at nats://{address}"), "");
    assert_eq!(report["size_bytes"], 100);
    assert_eq!(report["version"], version);
    assert_eq!(report["delivered"], report["published"]);
}

#[test]
fn only_the_matching_ones_of_a_users_events_arrive() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("filters"), "n > 1\nn = 2\n").unwrap();
    let report = measure(&folder, "throughput --events - --filters-file filters", "n\n1\n2\n");
    let [published, delivered] =
        ["published", "delivered"].map(|key| report[key].as_u64().unwrap());
    assert!(published.abs_diff(2 * delivered) <= 1, "{report}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_networks_subscribers_see_nothing_of_a_run() {
    let mut config = bfsiena_broker::Config::default();
    config.listen = vec!["127.0.0.1:0".parse().unwrap()];
    let broker = bfsiena_broker::Broker::start(config).await.unwrap();
    let client = bfsiena_client::Client::connect(broker.in_process()).await.unwrap();
    let mut everything = client.subscribe("TRUE").await.unwrap();

    let report = measure(".", &format!("latency --pub-at {}", broker.addresses()[0]), "");
    assert_ne!(report["delivered"], 0);
    everything.drain();
    assert!(everything.next().await.is_none());
}

#[test]
fn what_cannot_be_measured_is_refused() {
    for (options, said) in [
        ("latency --size 10", "at least"),
        ("latency --rate 0", "--rate"),
        ("throughput --brokers 0", "--brokers"),
        ("throughput --publishers 0", "--publishers"),
        ("throughput --data . --pub-at 127.0.0.1:1", "--data"),
    ] {
        bench(".", options, "").check(2, &[], &[said]);
    }
}

fn bench(folder: impl AsRef<Path>, options: &str, stdin: &str) -> Ended {
    let args: Vec<_> = ["bench"].into_iter().chain(options.split(' ')).collect();
    run(folder, &args, stdin)
}

fn measure(folder: impl AsRef<Path>, options: &str, stdin: &str) -> serde_json::Value {
    let ended = bench(folder, &format!("{options} --duration 100ms --json"), stdin);
    assert_eq!(ended.status, 0, "{options}: {ended:?}");
    serde_json::from_str(&ended.stdout).unwrap()
}
