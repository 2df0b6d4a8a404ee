//! Pipelines that are stopped or abandoned, and go on from their checkpoints.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use bfsiena_broker::{Broker, Config};
use bfsiena_client::{Client, Received, Subscription};
use bfsiena_stream::{BoxError, Context, Format, Operator, Pipeline, Plan, ReportKind, Row};
use bfsiena_stream::{Running, Sink, Window, aggregate};
use fastrand::Rng;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::live::{TEN_SECONDS, brief, until, until_taken};
use crate::network::{Network, reported, tens, timed, until_watermark};

const END_S: u64 = 100_000;

/// Emits the number of a key's values, seven seconds after the first.
struct Bursts;

impl Operator<u64, (u64, u64)> for Bursts {
    type State = u64;
    type Output = (u64, u64);

    fn event(
        &self,
        cx: &mut Context<'_, u64, (u64, u64)>,
        count: &mut Option<u64>,
        _: (u64, u64),
    ) -> Result<(), BoxError> {
        if count.is_none() {
            cx.set_timer(cx.time() + Duration::from_secs(7));
        }
        *count.get_or_insert(0) += 1;
        Ok(())
    }

    fn timer(
        &self,
        cx: &mut Context<'_, u64, (u64, u64)>,
        count: &mut Option<u64>,
    ) -> Result<(), BoxError> {
        cx.emit((*cx.key(), count.take().ok_or("a timer has lost its state")?));
        Ok(())
    }
}

/// Once blown it fails its pipeline, which like a crash leaves no last checkpoint.
struct Fuse(Arc<AtomicBool>);

impl<T> Sink<T> for Fuse {
    fn write(&mut self, _: Vec<T>) -> Result<(), BoxError> {
        if self.0.load(Relaxed) { Err("blown".into()) } else { Ok(()) }
    }
}

/// Operators of each kind, whose results are both published and written to `file`.
fn all_kinds(client: &Client, file: &Path, fuse: Fuse) -> Pipeline {
    let pipeline = Pipeline::new("all").threads(2).on_report(drop);
    let field = |row: &Row, name| row.get(name).and_then(|value| value.as_u64()).unwrap();
    let input = timed(&pipeline, client, "t").matching("k >= 0").since(UNIX_EPOCH).stream();
    let [fused, rest @ ..] = input.map(move |row| (field(&row, "k"), field(&row, "t"))).tee::<7>();
    fused.sink(fuse);
    let [windows, sessions, left, right, own, firsts] =
        rest.map(|stream| stream.key_by(|&(k, _)| k));
    let count = |keyed: bfsiena_stream::Keyed<u64, (u64, u64), _>, window| {
        let counts = keyed.aggregate(window, aggregate::count());
        counts.map(|counted| format!("{} {}", counted.key, brief(counted.clone()))).boxed()
    };
    let pairs = left.join(right, Duration::from_secs(2), Duration::ZERO);
    let results = count(windows, Window::hopping(2 * TEN_SECONDS, TEN_SECONDS))
        .union(count(sessions, Window::session(Duration::from_secs(4))))
        .union(pairs.map(|pair| format!("pair {pair:?}")).boxed())
        .union(own.process(Bursts).map(|burst| format!("burst {burst:?}")).boxed())
        .union(firsts.distinct(None).map(|first| format!("first {first:?}")).boxed());
    let [published, written] = results.map(|result| json!({ "result": result })).tee();
    published.publish(client);
    written.write(file, Format::Csv);
    pipeline
}

fn stop(network: &Network, running: &Running) {
    running.stop();
    network.soon(running.wait()).unwrap();
}

fn drained(network: &Network, mut subscription: Subscription) -> Vec<String> {
    subscription.drain();
    let items = std::iter::from_fn(|| network.soon(subscription.next()));
    sorted(items.map(|item| match item {
        Received::Event(event) => event.to_string(),
        other => panic!("{other:?}"),
    }))
}

fn sorted(lines: impl Iterator<Item = impl Into<String>>) -> Vec<String> {
    let mut lines: Vec<_> = lines.map(Into::into).collect();
    lines.sort_unstable();
    lines
}

#[test]
fn interruptions_change_no_result() {
    for seed in 0..4 {
        let (mut rng, network) = (Rng::with_seed(seed), Network::new());
        let (folder, publisher, client) =
            (TempDir::new().unwrap(), network.publisher(), network.client());
        let listen = || network.soon(client.subscribe("result IS NOT NULL")).unwrap();
        let start = |name: &str, is_blown: &Arc<AtomicBool>| {
            let (path, fuse) = (folder.path().join(name), Fuse(is_blown.clone()));
            let pipeline = all_kinds(&client, &path.with_extension("csv"), fuse);
            network.soon(pipeline.checkpoint(path).start()).unwrap()
        };
        let mut second = 0;
        let mut publish = |rng: &mut Rng, count| {
            for _ in 0..count {
                second += rng.u64(1..3);
                publisher.publish(json!({ "t": second, "k": rng.u64(..5) }));
            }
        };
        let published = listen();
        for _ in 0..8 {
            let is_blown = Arc::default();
            let running = start("interrupted", &is_blown);
            let counts = [rng.u8(..30), rng.u8(..10)];
            publish(&mut rng, counts[0]);
            if rng.bool() {
                stop(&network, &running);
            } else {
                is_blown.store(true, Relaxed);
                publish(&mut rng, 1);
                network.soon(running.wait()).unwrap_err();
            }
            publish(&mut rng, counts[1]);
        }
        publisher.publish(json!({ "t": END_S, "k": 0 }));
        let finish = |name: &str, published| {
            let running = start(name, &Arc::default());
            until_watermark(&running, END_S as i64);
            stop(&network, &running);
            let file = fs::read_to_string(folder.path().join(name).with_extension("csv")).unwrap();
            (drained(&network, published), sorted(file.lines()))
        };
        let interrupted = finish("interrupted", published);
        assert!(interrupted.0.len() > 50, "seed {seed}");
        assert_eq!(interrupted, finish("whole", listen()), "seed {seed}");
    }
}

#[test]
fn what_cannot_be_restored_is_refused() {
    let (network, folder) = (Network::new(), TempDir::new().unwrap());
    let start = |name| {
        let pipeline = Pipeline::new(name).checkpoint(folder.path());
        pipeline.subscribe(&network.client()).stream().for_each(drop);
        network.soon(pipeline.start())
    };
    let check = |name, expected: &str| {
        let error = start(name).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    };
    let running = start("p").unwrap();
    check("p", "another pipeline is using it");
    stop(&network, &running);
    check("q", "a different pipeline");

    let file = folder.path().join("checkpoint");
    let sound = fs::read(&file).unwrap();
    let with = |at: usize, byte| [&sound[..at], &[byte], &sound[at + 1..]].concat();
    for (bytes, expected) in [
        (with(0, 2), "its format is 2"),
        (with(20, !sound[20]), "damaged"),
        (sound[..sound.len() - 1].to_vec(), "damaged"),
        (Vec::new(), "damaged"),
    ] {
        fs::write(&file, bytes).unwrap();
        check("p", expected);
    }
    fs::remove_file(&file).unwrap();
    check("p", "missing");

    let pipeline = Pipeline::new("p").checkpoint(folder.path());
    pipeline.iter([1]).stream().for_each(drop);
    assert!(pipeline.run().unwrap_err().to_string().contains("only a subscription"));
}

#[test]
fn windows_of_another_size_do_not_go_on_from_a_checkpoint() {
    let (network, folder) = (Network::new(), TempDir::new().unwrap());
    let start = |size| {
        let pipeline = Pipeline::new("p").checkpoint(folder.path());
        let events = timed(&pipeline, &network.client(), "t").stream();
        events.aggregate(Window::tumbling(size), aggregate::count()).for_each(drop);
        network.soon(pipeline.start()).unwrap()
    };
    stop(&network, &start(TEN_SECONDS));
    let error = network.soon(start(2 * TEN_SECONDS).wait()).unwrap_err();
    assert!(error.to_string().contains("another size"), "{error}");
}

#[test]
fn a_restored_member_of_a_group_marks_its_open_windows() {
    let (network, folder) = (Network::new(), TempDir::new().unwrap());
    let start = || {
        let pipeline = Pipeline::new("p").checkpoint(folder.path()).on_report(drop);
        let results = tens(timed(&pipeline, &network.client(), "t").group("g", None).stream());
        (network.soon(pipeline.start()).unwrap(), results)
    };
    let (publisher, (running, _results)) = (network.publisher(), start());
    publisher.at(&[1, 2]);
    until_taken(&running, 2);
    stop(&network, &running);
    let (running, results) = start();
    publisher.at(&[3, 10]);
    assert_eq!(results.next(1), ["0..10: 3?"]);
    until(|| reported(&running, ReportKind::Gap) > 0);
}

#[test]
fn no_edges_history_is_late_for_coming_after_anothers() {
    for declares in [false, true] {
        let network = Network::new();
        for publisher in [network.publisher(), network.publisher_at_home()] {
            for second in [1, 11, 21, 31] {
                if declares {
                    publisher.declare(second);
                }
                publisher.at(&[second]);
            }
        }
        let (running, results) = network.count(|input| input.since(UNIX_EPOCH));
        assert_eq!(results.next(3), ["0..10: 2", "10..20: 2", "20..30: 2"], "{declares}");
        assert_eq!(reported(&running, ReportKind::Late), 0);
    }
}

#[tokio::test]
async fn the_first_format_is_restored() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoint-1");
    let folder = TempDir::new().unwrap();
    fs::copy(fixture.join("checkpoint"), folder.path().join("checkpoint")).unwrap();
    let plan = Plan::from_toml(&fs::read_to_string(fixture.join("plan.toml")).unwrap()).unwrap();
    let mut config = Config::default();
    config.name = Some("a".into());
    let broker = Broker::start(config).await.unwrap();
    let client = Client::connect(broker.in_process()).await.unwrap();
    let mut results = client.subscribe("total > 0").await.unwrap();

    let pipeline = Pipeline::from_plan(&plan, Some(&client)).unwrap().checkpoint(folder.path());
    let _running = pipeline.start().await.unwrap();
    for (t, v) in [(3, 3), (4, 4), (10, 1)] {
        client.publish(&json!({ "t": t, "v": v })).await.unwrap();
    }
    let result = tokio::time::timeout(crate::live::PATIENCE, results.next()).await.unwrap();
    let Some(Received::Event(result)) = result else { panic!("{result:?}") };
    assert_eq!(result.to_string().parse::<Value>().unwrap()["total"], 9);
}
