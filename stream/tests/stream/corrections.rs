//! Late events that correct a window's results.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use bfsiena_stream::{BoxError, Input, Pipeline, ReportKind, Source, Span, Time, Window};
use bfsiena_stream::{Windowed, aggregate};
use fastrand::Rng;

use crate::live::{Results, TEN_SECONDS, brief, start, until};

/// A key and a second.
type Reading = (u8, i64);

/// A live source whose bundles are given.
struct Bundles(std::vec::IntoIter<Vec<Reading>>);

impl Source for Bundles {
    type Item = Reading;

    fn read(&mut self) -> Result<Option<Vec<Reading>>, BoxError> {
        Ok(self.0.next())
    }
}

fn bundles(pipeline: &Pipeline, all: Vec<Vec<Reading>>) -> Input<Reading> {
    pipeline.source(Bundles(all.into_iter())).time(|&(_, second): &Reading| Time::from_secs(second))
}

fn one_by_one(pipeline: &Pipeline, readings: &[Reading]) -> Input<Reading> {
    bundles(pipeline, readings.iter().map(|&reading| vec![reading]).collect())
}

fn keyed(result: Windowed<u8, u64>) -> String {
    format!("{} {}", result.key, brief(result.clone()))
}

fn late(pipeline: Pipeline) -> u64 {
    pipeline.on_report(drop).run().unwrap().reports().remove(&ReportKind::Late).unwrap_or(0)
}

#[test]
fn a_late_event_brings_its_row_again_until_the_window_is_settled() {
    let pipeline = Pipeline::new("p");
    let readings = [(1, 1), (2, 2), (1, 16), (1, 3), (3, 4), (1, 615), (1, 5), (1, 11)];
    let by_key = one_by_one(&pipeline, &readings).stream().key_by(|&(key, _)| key);
    let rows = by_key.aggregate(Window::tumbling(TEN_SECONDS), aggregate::count()).map(keyed);
    let rows = rows.collect();
    assert_eq!(late(pipeline), 1);
    let expected =
        "1 0..10: 1|2 0..10: 1|1 0..10: 2!|3 0..10: 1!|1 10..20: 1|1 10..20: 2!|1 610..620: 1";
    assert_eq!(rows.take().join("|"), expected);
}

#[test]
fn the_last_rows_are_those_of_the_same_events_in_a_file() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let [size, advance] = [rng.u64(1..40), rng.u64(1..15)].map(Duration::from_secs);
        let mut now = 0;
        let mut reading = |rng: &mut Rng| {
            now += if rng.u8(..30) == 0 { 100 } else { rng.i64(0..3) };
            (rng.u8(..4), now - if rng.u8(..4) == 0 { rng.i64(0..300) } else { 0 })
        };
        let mut bundle = |rng: &mut Rng| (0..rng.u8(1..6)).map(|_| reading(rng)).collect();
        let all: Vec<Vec<Reading>> = (0..60).map(|_| bundle(&mut rng)).collect();
        let last_rows = |is_live: bool| {
            let pipeline = Pipeline::new("p").threads(2);
            let input = match is_live {
                true => bundles(&pipeline, all.clone()),
                false => pipeline.iter(all.concat()).time(|it: &Reading| Time::from_secs(it.1)),
            };
            let sum = aggregate::sum(|&(_, second): &Reading| second);
            let by_key = input.stream().key_by(|&(key, _)| key);
            let results = by_key.aggregate(Window::hopping(size, advance), sum).collect();
            assert_eq!(late(pipeline), 0, "seed {seed}");
            let mut last = BTreeMap::new();
            for Windowed { key, span, value, is_correction, .. } in results.take() {
                let Span::Time(times) = span else { panic!("{span}") };
                let earlier = last.insert((times.start, key), value);
                assert!(earlier.is_none() || is_correction, "seed {seed}");
            }
            last
        };
        assert_eq!(last_rows(true), last_rows(false), "seed {seed}");
    }
}

#[test]
fn very_many_corrections_all_come_before_the_next_window_closes() {
    let pipeline = Pipeline::new("p");
    let all = vec![vec![(0, 1000)], (0..250).map(|key| (key, 400)).collect(), vec![(0, 1001)]];
    let by_key = bundles(&pipeline, all).stream().key_by(|&(key, _)| key);
    let window = Window::hopping(Duration::from_mins(10), Duration::from_secs(1));
    let rows = by_key.aggregate(window, aggregate::count()).map(|row| row.is_correction).collect();
    assert_eq!(late(pipeline), 0);
    // Of the 600 windows that cover them, 595 had closed.
    let rows = rows.take();
    assert_eq!(rows.iter().take_while(|&&is_correction| is_correction).count(), 250 * 595);
    assert_eq!(rows.len(), 250 * 600 + 601);
}

#[test]
fn a_ranking_is_given_again_whole() {
    let pipeline = Pipeline::new("p");
    let readings = [(1, 1), (1, 1), (2, 2), (3, 2), (1, 16), (3, 3), (3, 4)];
    let by_key = one_by_one(&pipeline, &readings).stream().key_by(|&(key, _)| key);
    let counts = by_key.aggregate(Window::tumbling(TEN_SECONDS), aggregate::count());
    let top = counts.rank(Some(2), |a, b| b.value.cmp(&a.value)).map(keyed).collect();
    assert_eq!(late(pipeline), 0);
    let expected =
        "1 0..10: 2|2 0..10: 1|1 0..10: 2!|3 0..10: 2!|3 0..10: 3!|1 0..10: 2!|1 10..20: 1";
    assert_eq!(top.take().join("|"), expected);
}

#[test]
fn a_row_that_another_window_has_counted_is_not_corrected() {
    let pipeline = Pipeline::new("p");
    let readings = one_by_one(&pipeline, &[(1, 1), (1, 16), (1, 2)]).stream();
    let tens = readings.aggregate(Window::tumbling(TEN_SECONDS), aggregate::count());
    let minutes = tens.aggregate(Window::tumbling(6 * TEN_SECONDS), aggregate::count());
    let minutes = minutes.map(brief).collect();
    assert_eq!((late(pipeline), minutes.take()), (1, vec!["0..60: 2".into()]));
}

#[test]
fn closed_windows_give_way_before_the_state_limit() {
    let pipeline = Pipeline::new("p").state_limit(512 << 10);
    let seconds = (0..500).map(|second| (0..100).map(|key| (key, second)).collect());
    let all = seconds.chain([vec![(1, 1)], vec![(1, 493)]]).collect();
    let by_key = bundles(&pipeline, all).stream().key_by(|&(key, _)| key);
    let rows = by_key.aggregate(Window::tumbling(Duration::from_secs(1)), aggregate::count());
    let corrections = rows.filter(|row| row.is_correction).map(keyed).collect();
    assert_eq!((late(pipeline), corrections.take()), (1, vec!["1 493..494: 2!".into()]));
}

fn channel(pipeline: &Pipeline) -> (Sender<i64>, Input<i64>) {
    let (sender, receiver) = mpsc::channel();
    (sender, pipeline.channel(receiver).time(|&second: &i64| Time::from_secs(second)))
}

#[test]
fn silence_makes_no_later_window_late() {
    let pipeline = Pipeline::new("p");
    let (sender, input) = channel(&pipeline);
    let input = input.lateness(Duration::ZERO).idle(Duration::from_millis(200));
    let counts = input.stream().aggregate(Window::tumbling(TEN_SECONDS), aggregate::count());
    let results = Results::of(counts.map(brief).boxed());
    let running = start(pipeline);
    for (second, expected) in [(1, "0..10: 1"), (10, "10..20: 1"), (35, "30..40: 1")] {
        sender.send(second).unwrap();
        assert_eq!(results.next(1), [expected]);
    }
    assert!(running.stats().reports().is_empty());
}

#[test]
fn a_fast_clock_moves_the_watermark_no_further_than_a_true_one() {
    let now = || Time::from(std::time::SystemTime::now());
    let pipeline = Pipeline::new("p");
    let (sender, input) = channel(&pipeline);
    let input = input.correct_for(Duration::ZERO);
    input.stream().aggregate(Window::tumbling(TEN_SECONDS), aggregate::count()).for_each(drop);
    let running = start(pipeline);
    let second = now().as_micros() / 1_000_000;
    [second + 240, second + 10].into_iter().for_each(|second| sender.send(second).unwrap());
    until(|| running.stats().operators[0].events_out == 2);
    assert!(running.stats().operators[0].watermark < Some(now()));
}
