use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::*;

const SAMPLE: &str = r#"{"n":null,"t":true,"i":-70000,"u":18446744073709551615,"f":0.5,"s":"é\n","a":[1,[],{"k":"v"}],"o":{"p":{}}}"#;

fn event(json: &str) -> Event {
    json.parse().unwrap()
}

fn validate(event: &Event) -> Result<(), EventError> {
    Validator::default().check(event.view().record())
}

#[test]
fn the_encoding_is_pinned() {
    let check = |event: Event, parts: &[&[u8]]| assert_eq!(event.view().record(), parts.concat());
    check(event("{}"), &[b"\x02\x00\x00"]);
    check(
        event(r#"{"a":null,"bc":[false,true]}"#),
        &[b"\x0f\0\x05\x01a\x02bc\0\x0b\x02\0\0\0\x01\x02"],
    );
    check(event(r#"{"o":{"s":"hi"}}"#), &[b"\x0f\0\x02\x01o", b"\x0c\x06\0\0\0\x02\x01s\x82hi"]);
    check(event("{}").with_topic("t").unwrap(), &[b"\x0b\x09\x06\x05topic\x81t\0"]);
    check(
        event(r#"{"n":[-1,256,65536,4294967296,9223372036854775808,1.0]}"#),
        &[
            b"\x2e\0\x02\x01n\x0b\x25\0\0\0",
            b"\x03\xff\x04\0\x01\x05\0\0\x01\0\x06\0\0\0\0\x01\0\0\0",
            b"\x07\0\0\0\0\0\0\0\x80\x08\0\0\0\0\0\0\xf0\x3f",
        ],
    );
    let long = "x".repeat(128);
    let header = b"\x89\x01\0\x02\x01s\x09\x80\0\0\0";
    check(Event::from_serialize(&json!({"s": long})).unwrap(), &[header, long.as_bytes()]);
}

#[test]
fn json_comes_back_as_it_was_published() {
    for json in [
        SAMPLE,
        r#"{"z":1,"a":2,"":3,"a.b":4}"#,
        r#"{"n":[-9223372036854775808,9007199254740993,12,12.0,-0.0,5e-324,0.30000000000000004]}"#,
        r#"{"\"\\":"\u0000\u001f\t\r 😀 longer than eight bytes \"quoted\""}"#,
    ] {
        assert_eq!(event(json).to_string(), json);
        assert_eq!(serde_json::to_string(&event(json).attributes()).unwrap(), json);
        assert_eq!(validate(&event(json)), Ok(()));
    }
    let spaced = " {\r\n\t\"a\" : [ 1E2 , \"\\ud83d\\ude00\\/\\u00e9\" ] } ";
    assert_eq!(event(spaced).to_string(), r#"{"a":[100.0,"😀/é"]}"#);
}

#[test]
fn floats_are_rounded_correctly() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let digits = rng.u64(..) >> rng.u32(..64);
        let decimal =
            format!("{}.{:0width$}", digits >> rng.u32(..64), digits, width = rng.usize(..15));
        let any = Some(f64::from_bits(rng.u64(..))).filter(|float| float.is_finite());
        for literal in [decimal, format!("{:e}", any.unwrap_or(0.0))] {
            let printed = event(&format!(r#"{{"x":{literal}}}"#)).to_string();
            let read = event(&printed).get("x").and_then(Value::as_f64);
            assert_eq!(read, literal.parse().ok(), "{literal}");
        }
    }
}

#[test]
fn bad_json_is_refused_with_its_reason() {
    for (json, reason) in [
        ("", "byte 1: it ends too soon"),
        ("[{}]", "must be an object, not an array"),
        ("{} x", "byte 4: more follows"),
        ("{a:1}", "double quotes"),
        (r#"{"a":1,}"#, "double quotes"),
        (r#"{"a":01}"#, "starts with a zero"),
        (r#"{"a":1.}"#, "expected a digit"),
        (r#"{"a":"\ud83d"}"#, "surrogate"),
        (r#"{"a":"C:\dir"}"#, "unknown escape"),
        (r#"{"a":NaN}"#, "not finite"),
        (r#"{"a":1e999}"#, "not finite"),
        (r#"{"a":18446744073709551616}"#, "18446744073709551616 does not fit 64 bits"),
        (r#"{"a":-9223372036854775809}"#, "does not fit 64 bits"),
        (r#"{"a":1,"\u0061":2}"#, r#""a" appears twice"#),
        (r#"{"o":{"a":1,"a":2}}"#, r#""a" appears twice"#),
    ] {
        let error = Event::from_json(json).unwrap_err().to_string();
        assert!(error.contains(reason), "{json}: {error}");
    }
}

#[test]
fn mutated_json_reads_as_serde_json_reads_it() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut writer = Writer::default();
    for _ in 0..50_000 {
        let json = mutate(SAMPLE.as_bytes(), &mut rng, |rng| {
            *rng.choice(b"{}[]\",:\\ue.-01 \n\xff").unwrap()
        });
        let shown = String::from_utf8_lossy(&json);
        let theirs = serde_json::from_slice::<serde_json::Value>(&json);
        match (writer.json(&json).and_then(|()| writer.finish()), theirs) {
            // serde_json reads `-0` as a float, which is equal by value.
            (Ok(ours), Ok(theirs)) => {
                assert_eq!(Ok(ours), Event::from_serialize(&theirs), "{shown}")
            }
            (Ok(_), Err(error)) => panic!("{shown} was accepted: {error}"),
            (Err(error @ EventError::Json { .. }), Ok(theirs)) if theirs.is_object() => {
                panic!("{shown} was refused: {error}")
            }
            (Err(_), _) => {}
        }
    }
}

#[test]
fn repairs_make_valid_events_and_leave_good_json_alone() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut writer = Writer::tolerating(Repairs::ALL);
    let mut repaired = 0;
    for _ in 0..20_000 {
        let json = mutate(SAMPLE.as_bytes(), &mut rng, |rng| {
            *rng.choice(b"{}[]\"',:\\ude.+-01 \n\0\xff").unwrap()
        });
        let shown = String::from_utf8_lossy(&json);
        let strict = Writer::build(|writer| writer.json(&json)).ok();
        let lenient = writer.json(&json).and_then(|()| writer.finish()).ok();
        match lenient {
            Some(event) if !writer.repairs().is_empty() => {
                assert_eq!((validate(&event), strict), (Ok(()), None), "{shown}");
                repaired += 1;
            }
            lenient => assert_eq!(lenient, strict, "{shown}"),
        }
    }
    assert!(repaired > 100, "{repaired}");
}

#[test]
fn limits_are_exact() {
    let nested =
        |levels: usize| format!(r#"{{"a":{}{}}}"#, "[".repeat(levels - 1), "]".repeat(levels - 1));
    assert_eq!(validate(&event(&nested(MAX_EVENT_DEPTH))), Ok(()));
    assert_eq!(event(&nested(MAX_EVENT_DEPTH)).to_string(), nested(MAX_EVENT_DEPTH));
    assert_eq!(Event::from_json(&nested(MAX_EVENT_DEPTH + 1)), Err(EventError::TooDeep));
    assert_eq!(Event::from_json(&nested(1 << 20)), Err(EventError::TooDeep));

    let of_size = |bytes: usize| Event::from_serialize(&json!({"s": "x".repeat(bytes - 13)}));
    let largest = of_size(MAX_EVENT_BYTES).unwrap();
    assert_eq!((largest.view().record().len(), validate(&largest)), (MAX_EVENT_BYTES, Ok(())));
    assert_eq!(of_size(MAX_EVENT_BYTES + 1).err(), Some(EventError::TooLarge));
    assert_eq!(largest.with_topic("t").err(), Some(EventError::TooLarge));
}

#[test]
fn the_validator_refuses_what_no_writer_makes() {
    let check = |attributes: &[u8]| {
        let mut record = Vec::new();
        varint::put_prefixed(&mut record, &[b"\0", attributes].concat());
        Validator::default().check(&record).unwrap_err().to_string()
    };
    assert!(check(b"\x04\x01a\x01a\0\0").contains("appears twice"));
    assert!(check(b"\x03\x81\0a\0").contains("padded"));
    assert!(check(b"\x02\x01a\0\0").contains("differ in number"));
    assert!(check(b"\x02\x01a\x81\xff").contains("not UTF-8"));
    assert!(check(b"\x02\x01a\x0d").contains("unknown type"));
    assert!(check(b"\x02\x01a\x08\0\0\0\0\0\0\xf8\x7f").contains("not finite"));
    let arrays = (0..MAX_EVENT_DEPTH as u32)
        .rev()
        .flat_map(|inner| [tag::ARRAY].into_iter().chain((inner * 5).to_le_bytes()));
    assert!(
        check(&b"\x02\x01a".iter().copied().chain(arrays).collect::<Vec<_>>()).contains("deeper")
    );
}

#[test]
fn mutated_records_never_panic_and_valid_ones_print_as_json() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut validator = Validator::default();
    let original = event(SAMPLE).with_topic("t").unwrap();
    for _ in 0..50_000 {
        let record = mutate(original.view().record(), &mut rng, |rng| rng.u8(..) >> rng.u32(..8));
        let mutant = Event::from_record(record.clone().into(), None);
        let _ = (mutant.get("o"), mutant.topic(), mutant == original, format!("{mutant:?}"));
        let _ = (Records(&record).count(), mutant.deserialize::<serde_json::Value>());
        let json = mutant.to_string();
        if validator.check(&record).is_ok() {
            assert!(Event::from_json(&json).is_ok(), "{record:?} prints as {json}");
        }
    }
}

fn mutate(bytes: &[u8], rng: &mut fastrand::Rng, byte: fn(&mut fastrand::Rng) -> u8) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..bytes.len());
        match rng.u8(..4) {
            0 => drop(bytes.remove(at)),
            1 => bytes.insert(at, byte(rng)),
            _ => bytes[at] = byte(rng),
        }
    }
    bytes
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order<'a> {
    customer: &'a str,
    note: Option<char>,
    items: Vec<Item>,
    by_hour: BTreeMap<u8, (bool, f32)>,
    origin: std::net::Ipv4Addr,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Item {
    Gift,
    Coupon(u128),
    Size(i8, i8),
    Goods { count: u32 },
}

#[test]
fn rust_values_take_the_form_they_have_in_json() {
    let order = Order {
        customer: "Ada",
        note: None,
        items: vec![Item::Gift, Item::Coupon(7), Item::Size(1, -2), Item::Goods { count: 3 }],
        by_hour: [(9, (true, 0.1))].into(),
        origin: [10, 0, 0, 1].into(),
    };
    let event = Event::from_serialize(&order).unwrap();
    assert_eq!(event.to_string(), serde_json::to_string(&order).unwrap());
    assert_eq!(event.deserialize(), Ok(order));
    assert_eq!(
        Event::from_serialize(&event.attributes()).unwrap().view().record(),
        event.view().record()
    );

    let variant = Event::from_serialize(&Item::Goods { count: 3 }).unwrap();
    assert_eq!(variant.deserialize(), Ok(Item::Goods { count: 3 }));
}

#[test]
fn values_that_cannot_be_events_leave_the_writer_clean() {
    let mut writer = Writer::default();
    assert_eq!(writer.serialize(&[1]), Err(EventError::NotAnObject("an array")));
    assert_eq!(writer.serialize("{}"), Err(EventError::NotAnObject("a string")));
    assert_eq!(writer.serialize(&BTreeMap::from([("x", [f32::NAN])])), Err(EventError::NotFinite));
    assert!(matches!(
        writer.serialize(&Item::Coupon(1 << 64)),
        Err(EventError::IntegerOutOfRange(_))
    ));
    assert!(matches!(writer.serialize(&BTreeMap::from([((), 1)])), Err(EventError::Serialize(_))));
    assert_eq!(writer.finish(), Ok(event("{}")));
}

#[test]
fn deserialize_errors_name_the_attribute() {
    let error = |json| event(json).deserialize::<Order<'_>>().unwrap_err().to_string();
    assert_eq!(error("{}"), "missing field `customer`");
    assert_eq!(
        error(r#"{"items":[{"Goods":{"count":2.0}},{"Goods":{"count":-1}}]}"#),
        "attribute `items[1].Goods.count`: invalid value: integer `-1`, expected u32"
    );
    assert_eq!(
        error(r#"{"by_hour":{"9":[true,1,2]}}"#),
        "attribute `by_hour.9`: more than 2 elements"
    );
}

#[test]
fn bytes_stay_bytes_and_print_as_base64() {
    let event = Event::from_serialize(&BTreeMap::from([("b", Value::Bytes(b"\0\xff"))])).unwrap();
    assert_eq!(event.to_string(), r#"{"b":"AP8="}"#);
    assert_eq!(event.deserialize(), Ok(BTreeMap::from([("b", &b"\0\xff"[..])])));
    assert_eq!(event.deserialize(), Ok(BTreeMap::from([("b", vec![0_u8, 255])])));
}

#[test]
fn a_topic_is_replaced_and_stays_out_of_the_attributes() {
    let event = event(SAMPLE).with_topic("old").unwrap().with_topic("new").unwrap();
    assert_eq!((event.topic(), event.user()), (Some("new"), None));
    assert_eq!(event.to_string(), SAMPLE);
}
