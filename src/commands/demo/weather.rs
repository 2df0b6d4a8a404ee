//! Made-up weather.

use serde_json::{Value, json};

/// Each city's name and country, and the temperature around which its readings lie.
const CITIES: [(&str, &str, f64); 8] = [
    ("Oslo", "NO", 7.0),
    ("Lund", "SE", 11.0),
    ("Siena", "IT", 19.0),
    ("Lisbon", "PT", 20.0),
    ("Cairo", "EG", 29.0),
    ("Nairobi", "KE", 22.0),
    ("Osaka", "JP", 17.0),
    ("Lima", "PE", 19.0),
];

const DIRECTIONS: [&str; 8] = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"];

/// Readings from each city in turn.
#[derive(Default)]
pub struct Weather {
    random: fastrand::Rng,
    count: usize,
}

impl Weather {
    pub fn next_reading(&mut self) -> Value {
        let Self { random, count } = self;
        let (city, country, usual) = CITIES[*count % CITIES.len()];
        *count += 1;
        let temp = usual + 8.0 * (random.f64() - random.f64());
        // The product of two draws makes strong wind rare.
        let speed = 20.0 * random.f64() * random.f64();
        json!({
            "city": city,
            "country": country,
            "temp": tenths(temp),
            "rain": random.f64() < 0.25,
            "wind": { "speed": tenths(speed), "from": random.choice(DIRECTIONS) },
        })
    }
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}
