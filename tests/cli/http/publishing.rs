//! `POST /v1/events`.

use std::process::Command;

use serde_json::Value;
use tempfile::NamedTempFile;

use super::curl::{ask, post};
use super::{ANN, AS_ANN, start, start_with};

#[test]
#[ignore = "needs curl"]
fn objects_arrays_and_lines_arrive_in_order_from_one_publisher() {
    let broker = start(&[]);
    let subscriber = broker.subscribe(&["$topic = 'a/b'", "--envelope"]);
    let bodies = [
        ("{\n  \"n\": 0\n}", 1),
        (r#"[{"n":1}, {"n":2}]"#, 2),
        ("[]", 0),
        ("\u{feff}{\"n\":3}\r\n\r\n{\"n\":18446744073709551615}\r\n", 2),
    ];
    for (body, count) in bodies {
        assert_eq!(post(&broker, "?topic=a/b&ttl=1m", &[], body).ok()["published"], count);
    }
    let events: Vec<Value> = subscriber.printed(5).iter().map(|l| l.parse().unwrap()).collect();
    let numbers: Vec<_> = events.iter().map(|event| event["n"].as_u64().unwrap()).collect();
    assert_eq!(numbers, [0, 1, 2, 3, u64::MAX]);
    assert!(events.iter().all(|event| event["$publisher"] == events[0]["$publisher"]));
}

#[test]
#[ignore = "needs curl"]
fn a_bad_body_publishes_nothing_and_names_its_line() {
    let broker = start(&[]);
    let subscriber = broker.subscribe(&["TRUE"]);
    for bad in ["{\"n\":}", "{'n':1}", "7", "{\"n\":", "[{}"] {
        let error = post(&broker, "", &[], format!("{{}}\n{bad}")).error(400, "bad-event");
        assert_eq!(error["line"], 2, "{error}");
    }
    post(&broker, "", &[], "").error(400, "bad-event");
    post(&broker, "", &[], b"{\"s\":\"\xe9\"}").error(400, "bad-request");
    post(&broker, "?ttl=5", &[], "{}").error(400, "bad-request");
    post(&broker, "?topik=t", &[], "{}").error(400, "bad-request");
    for header in ["Content-Type: text/csv", "Content-Encoding: br"] {
        post(&broker, "", &["-H", header], "{}").error(415, "unsupported-media-type");
    }
    post(&broker, "", &[], " ".repeat((16 << 20) + 1)).error(413, "too-large");
    post(&broker, "", &[], format!("{{\"s\":\"{}\"}}", "x".repeat(9 << 20)))
        .error(413, "too-large");
    post(&broker, "", &[], r#"{"last":true}"#).ok();
    assert_eq!(subscriber.printed(1), [r#"{"last":true}"#]);
}

#[test]
#[ignore = "needs curl"]
fn each_mode_of_cloud_events_gives_the_same_event() {
    let broker = start(&[]);
    let subscriber = broker.subscribe(&["type = 'sold'"]);
    let context =
        ["ce-type: sold", "ce-subject: %E2%82%AC%20x", "ce-id: \"1\"", "ce-source: /shop"];
    let context = context.iter().chain(&["ce-specversion: 1.0"]).flat_map(|line| ["-H", line]);
    let context: Vec<_> = context.collect();
    let cases: [(_, &[u8], _); 3] = [
        ("application/json", br#"{"px":5}"#, r#""data":{"px":5}"#),
        ("text/plain", b"one\ntwo", r#""data":"one\ntwo""#),
        ("image/png", b"\xff\x00", r#""data_base64":"/wA=""#),
    ];
    for (index, (kind, body, data)) in cases.into_iter().enumerate() {
        let content_type = format!("Content-Type: {kind}");
        // The events share an id, so each request needs a key to be more than a repeat.
        let [binary, single, batch] = [0, 1, 2].map(|n| format!("Idempotency-Key: {index}.{n}"));
        let headers = [&context[..], &["-H", &content_type, "-H", &binary]].concat();
        post(&broker, "", &headers, body).no_content();
        let required = r#""specversion":"1.0","id":"1","source":"/shop","type":"sold""#;
        let optional = format!(r#""datacontenttype":"{kind}","subject":"€ x""#);
        let sent = format!(r#"{{{data},{optional},"time":null,{required}}}"#);
        post(
            &broker,
            "",
            &["-H", "Content-Type: application/cloudevents+json", "-H", &single],
            &sent,
        )
        .no_content();
        let batch =
            ["-H", "Content-Type: application/cloudevents-batch+json; charset=utf-8", "-H", &batch];
        post(&broker, "", &batch, format!("[{sent}]")).no_content();
        let expected = format!("{{{required},{optional},{data}}}");
        assert_eq!(subscriber.printed(3 * index + 3)[3 * index..], [&*expected; 3]);
    }
    let error = post(&broker, "", &context[2..], "x").error(400, "bad-event");
    assert_eq!(error["message"], "a CloudEvent needs `type`, as a string");
    let json = [&context[..], &["-H", "Content-Type: application/json"]].concat();
    let answer = post(&broker, "", &json, r#"{"px":NaN}"#);
    answer.no_content();
    assert!(answer.header("bfsiena-warning").unwrap().contains("null"));
    post(&broker, "", &[&json[..], &["-H", "ce-id: 2"]].concat(), "{}").error(400, "bad-event");
}

#[test]
#[ignore = "needs curl"]
fn odd_values_are_repaired_before_the_rule_judges_them() {
    let (broker, _config) = start_with(ANN);
    let subscriber = broker.subscribe(&["TRUE", "--token", AS_ANN[1]]);
    post(&broker, "", &AS_ANN, r#"{"tenant":"a","tenant":"b"}"#).error(403, "forbidden");
    let body = "\x1e{\"tenant\":\"a\",\"n\":NaN}\n{\"tenant\":\"b\",\"n\":NaN,\"tenant\":\"a\"}";
    let answer = post(&broker, "", &AS_ANN, body).ok();
    let lines: Vec<_> =
        answer["warnings"].as_array().unwrap().iter().map(|it| &it["line"]).collect();
    assert_eq!(lines, [1, 2]);
    assert_eq!(subscriber.printed(2), [r#"{"tenant":"a","n":null}"#; 2]);
}

#[test]
#[ignore = "needs curl and gzip"]
fn a_compressed_body_has_the_limits_of_a_plain_one() {
    let gzip = |text: &str| {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Command::new("gzip").arg("-c").arg(file.path()).output().unwrap().stdout
    };
    let broker = start(&[]);
    let subscriber = broker.subscribe(&["TRUE"]);
    let coding = ["-H", "Content-Encoding: gzip"];
    let body = gzip(r#"{"n":1}"#);
    let refused = post(&broker, "", &coding, gzip(&" ".repeat((16 << 20) + 1)));
    assert!(refused.body.contains("after decompression"), "{}", refused.body);
    refused.error(413, "too-large");
    post(&broker, "", &coding, &body[..body.len() - 1]).error(400, "bad-request");
    post(&broker, "", &[], &body).error(415, "unsupported-media-type");
    post(&broker, "", &coding, &body).ok();
    assert_eq!(subscriber.printed(1), [r#"{"n":1}"#]);
}

#[test]
#[ignore = "needs curl"]
fn headers_become_attributes_and_a_form_is_named() {
    let broker = start(&[]);
    let subscriber = broker.subscribe(&["TRUE"]);
    let kind = ["-H", "X-Kind: push"];
    let error = post(&broker, "", &[], "payload=%7B%7D&n=1").error(415, "unsupported-media-type");
    assert!(error["message"].as_str().unwrap().contains("form"), "{error}");
    post(&broker, "?headers=X-Kind:n", &kind, r#"{"n":0}"#).error(400, "bad-event");
    post(&broker, "?headers=Authorization", &kind, "{}").error(400, "bad-request");
    post(&broker, "?headers=X-Kind:kind,X-Try", &kind, r#"{"n":"a=b"}"#).ok();
    assert_eq!(subscriber.printed(1), [r#"{"n":"a=b","kind":"push","x_try":null}"#]);
}

#[test]
#[ignore = "needs curl"]
fn a_webhook_with_a_login_is_let_in() {
    let (broker, _config) = start_with(ANN);
    let query = format!("?access_token={}", AS_ANN[1]);
    let path = format!("/v1/events{query}");
    let asking = ["-X", "OPTIONS", "-H", "WebHook-Request-Origin: sender.test"];
    let refused = ask(&broker, "/v1/events", &asking);
    assert_eq!((refused.status, refused.header("webhook-allowed-origin")), (401, None));
    let allowed = ask(&broker, &path, &asking);
    assert_eq!(allowed.header("webhook-allowed-origin"), Some("sender.test"));
    assert_eq!(allowed.header("webhook-allowed-rate"), Some("*"));
    assert!(allowed.header("allow").unwrap().contains("POST"));
    let paced = ask(&broker, &path, &[&asking[..], &["-H", "WebHook-Request-Rate: 120"]].concat());
    assert_eq!(paced.header("webhook-allowed-rate"), Some("120"));

    let event = r#"{"tenant":"a"}"#;
    post(&broker, &query, &["-H", "Origin: sender.test"], event).ok();
    post(&broker, &query, &AS_ANN, event).error(400, "bad-request");
    post(&broker, "?access_token=wrong", &[], event).error(401, "unauthorized");
    assert_ne!(ask(&broker, &format!("{path}&filter=TRUE"), &[]).status, 200);
}
