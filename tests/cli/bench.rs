//! `bfsiena bench`, for its output and not its figures.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::process::{Ended, run};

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
        ("paper latenzy", "latency"),
    ] {
        bench(".", options, "").check(2, &[], &[said]);
    }
}

#[test]
fn the_papers_evaluation_runs() {
    check_suite("paper", &["latency-datagrams", "overlap-events", "strategies", "stamps-test"]);
}

#[test]
#[ignore = "needs nats-server"]
fn the_comparison_with_peers_runs() {
    check_suite("peers", &["throughput-3-740", "latency-3", "transit-10k", "idle", "pub"]);
}

#[test]
#[ignore = "needs nats-server"]
fn every_kind_of_filter_is_measured() {
    let charts = ["match-20-words", "growth-polygon", "substrings-200", "mixed", "shared-rule"];
    check_suite("filters match-short growth substrings mixed shared subscribe", &charts);
}

#[test]
#[ignore = "needs DuckDB"]
fn the_stream_engine_is_measured() {
    // The row against Flink starts three JVMs, so it is left to `.ci/release`.
    let charts = ["file", "file-memory", "maps", "sliding", "threads", "disorder"];
    check_suite("streams file maps sliding threads disorder", &charts);
}

#[test]
#[ignore = "needs nats-server"]
fn the_data_folder_is_measured() {
    let charts = ["synced", "replay", "restart", "restart-memory"];
    check_suite("storage synced replay restart", &charts);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn replay_is_compared_with_rabbitmq_or_its_absence_is_explained() {
    if std::env::var_os("BFSIENA_RABBITMQ").is_some() {
        return check_suite("storage rabbitmq", &["rabbitmq-equality", "rabbitmq-range"]);
    }
    let ended = bench(".", "storage rabbitmq restart --brief", "");
    assert_eq!(ended.status, 1, "{ended:?}");
    assert!(ended.stderr.contains("micromamba create"), "{ended:?}");
    assert!(ended.stdout.contains("from start to ready"), "{ended:?}");
}

#[test]
#[ignore = "needs mosquitto"]
fn the_gateways_are_measured() {
    check_suite("gateways", &["mqtt-qos0", "mqtt-qos1", "stalled", "stalled-flood"]);
}

#[test]
fn the_cost_of_a_console_is_measured() {
    check_suite("gateways console", &["console"]);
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

fn check_suite(suite_and_rows: &str, charts: &[&str]) {
    let (folder, suite) = (TempDir::new().unwrap(), suite_and_rows.split(' ').next().unwrap());
    let ended = bench(&folder, &format!("{suite_and_rows} --brief --out ."), "");
    assert_eq!(ended.status, 0, "{ended:?}");
    let read = |name: String| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!(read(format!("{suite}.md")), ended.stdout);
    assert!(read(format!("{suite}.json")).contains("\"median\""));
    for chart in charts {
        assert!(read(format!("{chart}.svg")).starts_with("<svg"), "{chart}");
    }
}
