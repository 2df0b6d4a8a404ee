//! The webhook sink.

use std::collections::BTreeSet;
use std::fs;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bfsiena_connectors::{Secret, Webhook};
use bfsiena_model::Event;
use bfsiena_stream::{Pipeline, ReportKind, Supply};
use ring::hmac;
use rustls::version::{TLS12, TLS13};
use tempfile::TempDir;

use crate::certificates::{self, Certificates};
use crate::http::{Hook, Request};
use crate::live::{Live, numbered, pipeline, plan};

const OK: &str = "200 OK";

fn posting(count: u64, hook: Webhook) -> Pipeline {
    let pipeline = Pipeline::new("p");
    pipeline.iter(numbered(0..count)).stream().sink(hook);
    pipeline
}

fn hasty(url: String) -> Webhook {
    Webhook::to(url).backoff(Duration::from_millis(1))
}

fn bodies(numbers: &[u64]) -> Vec<String> {
    numbers.iter().map(|n| format!(r#"{{"n":{n}}}"#)).collect()
}

#[test]
fn an_event_is_sent_again_until_it_is_taken_and_order_is_kept() {
    let hook = Hook::start(|request, _| match request {
        1 => Some("503 Busy".into()),
        2 => Some("429 Slow\r\nretry-after: 1".into()),
        3 => None,
        _ => Some(OK.into()),
    });
    let start = Instant::now();
    let live = Live::start(posting(3, hasty(hook.url()).timeout(Duration::from_secs(2))));
    live.end().unwrap();
    assert_eq!(hook.bodies(), bodies(&[0, 1, 1, 1, 1, 2]));
    assert!(start.elapsed() >= Duration::from_secs(3));
    live.reported("it answered 503");
    live.reported("is back");
    assert!(hook.requests()[0].head.contains("content-type: application/json"));
}

#[test]
fn by_default_it_outlasts_an_outage_and_heeds_a_date() {
    let hook = Hook::start(|request, _| match request {
        0..9 => Some("503 Busy".into()),
        9 => Some(
            "503 Busy\r\ndate: Sun, 06 Nov 1994 08:49:37 GMT\r\n\
             retry-after: Sun, 06 Nov 1994 08:49:39 GMT"
                .into(),
        ),
        _ => Some(OK.into()),
    });
    let start = Instant::now();
    let sink = Webhook::to(hook.url()).backoff(Duration::from_micros(10));
    Live::start(posting(1, sink)).end().unwrap();
    assert_eq!(hook.bodies(), bodies(&[0; 11]));
    assert!(start.elapsed() >= Duration::from_secs(2));
}

#[test]
fn an_event_keeps_its_id_through_retries_and_each_request_is_signed() {
    let hook = Hook::start(|request, _| Some(if request == 0 { "503 Busy" } else { OK }.into()));
    let key = [7; 32];
    for _run in 0..2 {
        let sink = hasty(hook.url()).signing_secret(format!("whsec_{}", STANDARD.encode(key)));
        let pipeline = Pipeline::new("p");
        pipeline.iter([numbered(0..1), numbered(0..1)].concat()).stream().sink(sink);
        Live::start(pipeline).end().unwrap();
    }
    let now_secs = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let verified_id = |Request { head, body }: Request| {
        let header = |name| head.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        let [id, time] = ["webhook-id: ", "webhook-timestamp: "].map(header);
        assert!(now_secs - time.parse::<u64>().unwrap() < 300);
        let key = hmac::Key::new(hmac::HMAC_SHA256, &key);
        let signature = STANDARD.encode(hmac::sign(&key, format!("{id}.{time}.{body}").as_bytes()));
        assert_eq!(header("webhook-signature: v1,"), signature.to_lowercase());
        id.to_owned()
    };
    let ids = Vec::from_iter(hook.requests().into_iter().map(verified_id));
    assert_eq!(ids[0], ids[1]);
    assert_eq!(BTreeSet::from_iter(&ids[1..]).len(), 4);
}

#[test]
fn what_is_not_taken_goes_to_the_dead_letters_and_no_redirect_is_followed() {
    let elsewhere = Hook::start(|_, _| Some(OK.into()));
    let redirect = format!("307 Moved\r\nlocation: {}", elsewhere.url());
    let hook = Hook::start(move |_, body| match body {
        r#"{"n":0}"# => Some("500 Broken".into()),
        r#"{"n":1}"# => Some("400 Bad".into()),
        r#"{"n":2}"# => Some(redirect.clone()),
        _ => Some(OK.into()),
    });
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("dead.jsonl");
    fs::write(&file, "{\"cut").unwrap();
    let live = Live::start(posting(4, hasty(hook.url()).retries(2).dead_letter(&file)));
    assert_eq!(live.end().unwrap().reports()[&ReportKind::Rejected], 3);
    assert_eq!(hook.bodies(), bodies(&[0, 0, 0, 1, 2, 3]));
    assert!(elsewhere.requests().is_empty());
    let expected = r#"{"cut
{"reason":"it answered 500 Internal Server Error (attempt 3)","event":{"n":0}}
{"reason":"it answered 400 Bad Request (attempt 1)","event":{"n":1}}
{"reason":"it answered 307 Temporary Redirect, and redirects are not followed (attempt 1)","event":{"n":2}}
"#;
    assert_eq!(fs::read_to_string(&file).unwrap(), expected);
}

#[test]
fn without_a_dead_letter_the_pipeline_fails_and_shows_no_secret() {
    let hook = Hook::start(|_, _| Some("401 No".into()));
    let sink = hasty(hook.url() + "/hunter2").token("hunter2");
    assert!(!format!("{sink:?}").contains("hunter2"));
    let error = Live::start(posting(2, sink)).end().unwrap_err();
    assert!(error.contains("401") && !error.contains("hunter2"), "{error}");
    assert_eq!(hook.bodies(), bodies(&[0]));

    let error = Live::refusal(posting(1, hasty(hook.url()).token("hunter2\r\nx: y")));
    assert!(error.contains("control character") && !error.contains("hunter2"), "{error}");
    let error = Live::refusal(posting(1, hasty(hook.url()).token(Secret::env("BFSIENA_UNSET"))));
    assert!(error.contains("`BFSIENA_UNSET` is not set"), "{error}");
}

#[test]
fn a_stop_ends_the_retries_and_makes_no_dead_letter() {
    let (hook, folder) = (Hook::start(|_, _| Some("503 Busy".into())), TempDir::new().unwrap());
    let file = folder.path().join("dead.jsonl");
    let sink = Webhook::to(hook.url()).backoff(Duration::from_mins(1)).dead_letter(&file);
    let live = Live::start(posting(2, sink));
    live.reported("trying again");
    assert!(live.stop().unwrap_err().contains("had confirmed 2 messages"));
    assert_eq!(fs::read_to_string(&file).unwrap(), "");
}

#[test]
fn a_pipeline_file_posts_over_tls_with_a_token() {
    let (certificates, folder) = (Certificates::new(), TempDir::new().unwrap());
    let [input, token] = ["in.jsonl", "token"].map(|name| folder.path().join(name));
    fs::write(&input, r#"{"n":0}"#).unwrap();
    fs::write(&token, "hunter2\n").unwrap();
    for version in [&TLS12, &TLS13] {
        let acceptor = certificates.acceptor(version);
        let hook = Hook::start_over(move |it| acceptor.accept(it), |_, _| Some(OK.into()));
        let run = |tls| {
            let (address, tls) = (hook.address, certificates::keys(tls));
            let nodes = format!(
                r#"{{ name = "in", op = "read", file = {input:?} }},
                {{ name = "out", op = "produce", from = "in", connector = "webhook", retries = 0,
                   url = "https://{address}/", {tls}, token = {{ file = {token:?} }},
                   headers = {{ X-Source = "test" }} }}"#
            );
            Live::start(pipeline(&nodes)).end()
        };
        run(&certificates.client).unwrap();
        let error = run(&Certificates::new().client).unwrap_err();
        assert!(error.contains("certificate"), "{error}");
        assert_eq!(hook.bodies(), bodies(&[0]));
        let head = &hook.requests()[0].head;
        assert!(
            head.contains("authorization: bearer hunter2\r\n") && head.contains("x-source: test")
        );
    }
}

#[test]
fn a_trial_reaches_nothing() {
    let (hook, folder) = (Hook::start(|_, _| Some(OK.into())), TempDir::new().unwrap());
    let (url, address, file) = (hook.url(), hook.address, folder.path().join("dead.jsonl"));
    let plan = plan(&format!(
        r#"{{ name = "in", op = "consume", connector = "rabbitmq", url = "amqp://{address}",
              queue = "q", user = "u", password = {{ env = "BFSIENA_UNSET" }} }},
           {{ name = "out", op = "produce", from = "in", connector = "webhook", url = "{url}",
              dead_letter = {file:?} }}"#
    ));
    let sample = Supply::Sample([Event::from_json(r#"{"n":0}"#).unwrap().into()].into());
    let (sender, rows) = mpsc::channel();
    let on_rows = Arc::new(move |_: &str, row: &str| Ok(sender.send(row.to_owned())?));
    Live::start(Pipeline::preview(&plan, sample, on_rows).unwrap()).end().unwrap();
    assert_eq!(Vec::from_iter(rows.try_iter()), bodies(&[0]));
    assert!(hook.requests().is_empty() && !file.exists());
}
