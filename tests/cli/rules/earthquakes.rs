//! 100,000 rules two hops from the feed. What each should get is worked out here, without the
//! product's filters.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use fastrand::Rng;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::chain::shared_data;
use crate::network::{Broker, link};

const RULES: usize = 100_000;
/// Each condition on text is shared by some users, who differ in the magnitude that they ask for.
const TEXT_CONDITIONS: usize = 3000;
const PLACE: &str = "geometry.coordinates[1], geometry.coordinates[0]";

#[test]
fn generated_earthquakes_reach_the_right_rules() {
    let mut rng = Rng::with_seed(1);
    let feature = |id: usize| {
        let (km, way) = (rng.u8(..), ["N", "SSW", "NW"][rng.usize(..3)]);
        let place =
            format!("{km}km {way} of Ísa{} Bay{}, Land{}", rng.u16(..500), id % 90, id % 40);
        let coordinates = [rng.f64() * 360.0 - 180.0, rng.f64() * 180.0 - 90.0];
        json!({
            "type": "Feature",
            "properties": { "mag": (!id.is_multiple_of(50)).then(|| rng.f64() * 6.0), "place": place },
            "geometry": { "coordinates": coordinates },
            "id": format!("q{id}"),
        })
    };
    let features: Vec<_> = (0..1000).map(feature).collect();
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("quakes.geojson");
    fs::write(&file, json!({ "type": "FeatureCollection", "features": features }).to_string())
        .unwrap();
    check(&file);
}

#[test]
#[ignore = "reads $BFSIENA_SHARED/data"]
fn real_data_of_earthquakes_reaches_the_right_rules() {
    let file = shared_data("usgs-earthquakes.geojson");
    check(&file);
}

struct Quake {
    /// Its place in the file.
    number: usize,
    id: String,
    place: String,
    lowered: String,
    words: Vec<String>,
    mag: Option<f64>,
    lat: f64,
    lon: f64,
}

/// A filter, and the earthquakes that match it.
type Rule<'a> = (String, Vec<&'a Quake>);

fn check(file: &Path) {
    let mut quakes = read(file);
    quakes.sort_by(|a, b| a.lat.total_cmp(&b.lat));
    let mut rng = Rng::with_seed(2);
    let on_text = Vec::from_iter((0..TEXT_CONDITIONS).map(|_| text_rule(&quakes, &mut rng)));
    let (mut rules, mut expected) = (String::new(), BTreeSet::new());
    for line in 1..=RULES {
        let (text, matching) = match line % 3 {
            0 => place_rule(&quakes, &mut rng),
            _ => with_magnitude(rng.choice(&on_text).unwrap(), &mut rng),
        };
        rules += &(text + "\n");
        expected.extend(matching.into_iter().map(|quake| (quake.number, line, quake.id.as_str())));
    }
    let wanted = BTreeSet::from_iter(expected.iter().map(|&(number, ..)| number)).len();
    assert!(wanted > quakes.len() / 2 && expected.len() > 5000, "{wanted}, {}", expected.len());

    let folder = TempDir::new().unwrap();
    let rules_file = folder.path().join("rules");
    fs::write(&rules_file, rules).unwrap();
    let [a, _b, c] = Broker::chain(["a", "b", "c"], &[]);
    let subscriber = c.subscribe(&["--filters", rules_file.to_str().unwrap(), "--select", "id"]);
    a.publish(&[file.to_str().unwrap()], "").check(0, &[], &[]);
    subscriber.printed(expected.len());

    let ended = subscriber.stop();
    assert_eq!((ended.status, &*ended.stderr), (0, "ready\n"));
    assert_eq!(ended.stdout.lines().count(), expected.len());
    for (found, (_, line, id)) in ended.stdout.lines().zip(expected) {
        assert_eq!(found, json!({ "filter": line, "event": { "id": id } }).to_string());
    }
    assert_eq!(link(&a.status(), "b")["events_out"], wanted);
}

fn read(file: &Path) -> Vec<Quake> {
    let collection: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let features = collection["features"].as_array().unwrap().iter().enumerate();
    let quake = |(number, feature): (usize, &Value)| {
        let place = feature["properties"]["place"].as_str().unwrap().to_owned();
        let (lowered, coordinates) = (place.to_lowercase(), &feature["geometry"]["coordinates"]);
        let words =
            lowered.split([' ', ',', '-']).map(|word| word.trim_matches(['.', '(', ')', '\'']));
        Quake {
            number,
            id: feature["id"].as_str().unwrap().to_owned(),
            words: words.filter(|word| !word.is_empty()).map(str::to_owned).collect(),
            place,
            lowered,
            mag: feature["properties"]["mag"].as_f64(),
            lat: coordinates[1].as_f64().unwrap(),
            lon: coordinates[0].as_f64().unwrap(),
        }
    };
    features.map(quake).collect()
}

fn text_rule<'a>(quakes: &'a [Quake], rng: &mut Rng) -> Rule<'a> {
    let rule = |text: String, holds: &dyn Fn(&Quake) -> bool| {
        (text, quakes.iter().filter(|quake| holds(quake)).collect())
    };
    let is_plain = |word: &String| word.chars().all(char::is_alphanumeric);
    let mut plain = std::iter::repeat_with(|| rng.choice(quakes).unwrap())
        .filter(|quake| quake.words.len() > 4 && quake.words.iter().all(is_plain));
    let Quake { words, place, .. } = plain.next().unwrap();
    let (km, way, last) = (&words[0], words[1].to_uppercase(), &words[words.len() - 1]);
    // Half of the towns are misspelt.
    let town = format!("{}{}", words[3], ["", "x"][rng.usize(..2)]);
    let ending = place.split_once(' ').unwrap().1;
    match rng.u8(..5) {
        0 => {
            rule(format!("has_words(properties.place, '{} {last}')", town.to_uppercase()), &|it| {
                it.words.contains(&town) && it.words.contains(last)
            })
        }
        1 => rule(format!("has_phrase(properties.place, '{way} of {town}')"), &|it| {
            it.words.array_windows().any(|[a, b, c]| (a, b.as_str(), c) == (&words[1], "of", &town))
        }),
        2 => rule(format!("properties.place ILIKE '{km}%{town}%'"), &|it| {
            it.lowered.strip_prefix(km).is_some_and(|rest| rest.contains(&town))
        }),
        3 => rule(format!("properties.place LIKE '% {ending}'"), &|it| {
            it.place.strip_suffix(ending).is_some_and(|rest| rest.ends_with(' '))
        }),
        _ => rule(format!(r"properties.place REGEXP '(?i)^\d+km {way} of {town}'"), &|it| {
            let rest = it.lowered.trim_start_matches(|c: char| c.is_ascii_digit());
            rest.len() < it.lowered.len() && rest.starts_with(&format!("km {} of {town}", words[1]))
        }),
    }
}

fn with_magnitude<'a>((text, matching): &Rule<'a>, rng: &mut Rng) -> Rule<'a> {
    let least = f64::from(rng.u16(200..900)) / 100.0;
    let strong = matching.iter().copied().filter(|quake| quake.mag >= Some(least));
    (format!("{text} AND properties.mag >= {least}"), strong.collect())
}

/// `quakes` are sorted by latitude. Some of the shapes cross the date line, or lie over a pole.
fn place_rule<'a>(quakes: &'a [Quake], rng: &mut Rng) -> Rule<'a> {
    let (lat, lon, reach) = (rng.f64() * 178.0 - 89.0, rng.f64() * 360.0 - 180.0, rng.f64());
    let first = quakes.partition_point(|quake| quake.lat < lat - 2.0 * reach);
    let near = quakes[first..].iter().take_while(|quake| quake.lat <= lat + 2.0 * reach);
    let east_of = |from: f64, to: f64| (to - from + 540.0) % 360.0 - 180.0;
    if rng.bool() {
        let (west, east) = (east_of(reach, lon), east_of(-reach, lon));
        let ring =
            format!("{west} {lat}, {lon} {}, {east} {lat}, {lon} {}", lat - reach, lat + reach);
        let inside = near.filter(|it| (it.lat - lat).abs() + east_of(lon, it.lon).abs() <= reach);
        return (
            format!("in_polygon({PLACE}, 'POLYGON(({ring}, {west} {lat}))')"),
            inside.collect(),
        );
    }
    // By the law of cosines, and not by the haversine as the product does.
    let (angle, from) = ((2.0 * reach).to_radians(), lat.to_radians());
    let inside = near.filter(|it| {
        let (to, turn) = (it.lat.to_radians(), (it.lon - lon).to_radians());
        from.sin() * to.sin() + from.cos() * to.cos() * turn.cos() > angle.cos()
    });
    (format!("distance({PLACE}, {lat}, {lon}) < {}", angle * 6_371_008.8), inside.collect())
}
