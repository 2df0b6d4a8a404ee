//! Quotes, and alerts on one symbol each.

use std::fmt;

use bfsiena_model::{EventError, Writer};
use fastrand::Rng;

use super::{Generator, admitted_share, selectivity, write_unread};

const SYMBOLS: usize = 5000;
const MAX_CENTS: f64 = 100_000.0;
const MAX_VOLUME: f64 = 1_000_000.0;

pub(super) struct Ticker {
    /// The weights of the symbols, summed up to each.
    cumulative: Vec<f64>,
    /// The mean share of quotes that one bound admits.
    bound_share: f64,
}

pub(super) struct Quote {
    symbol: u32,
    volume: u32,
    price: f64,
}

/// The same symbol, a higher price and a lower volume.
pub(super) struct Alert(Quote);

impl Ticker {
    /// Fewer than 20 filters a symbol could not give five matches, so few filters have few symbols.
    pub fn uniform(filters: usize) -> Self {
        Self::new(filters, vec![1.0; (filters / 20).clamp(1, SYMBOLS)])
    }

    pub fn zipf(filters: usize) -> Self {
        Self::new(filters, (1..=SYMBOLS).map(|rank| 1.0 / rank as f64).collect())
    }

    fn new(filters: usize, mut weights: Vec<f64>) -> Self {
        let squares: f64 = weights.iter().map(|weight| weight * weight).sum();
        let mut total = 0.0;
        for weight in &mut weights {
            total += *weight;
            *weight = total;
        }
        let same_symbol = squares / (total * total);
        Self { cumulative: weights, bound_share: (selectivity(filters) / same_symbol).sqrt() }
    }

    /// A quote with the given shares of all quotes above its price and below its volume.
    fn quote(&self, shares: [f64; 2], rng: &mut Rng) -> Quote {
        let point = rng.f64() * self.cumulative[self.cumulative.len() - 1];
        Quote {
            symbol: self.cumulative.partition_point(|&sum| sum < point) as u32,
            price: ((1.0 - shares[0]) * MAX_CENTS).round() / 100.0,
            volume: (shares[1] * MAX_VOLUME) as u32,
        }
    }
}

impl Quote {
    /// Writes the three attributes that alerts read, and no others.
    pub fn write_own(&self, writer: &mut Writer) -> Result<(), EventError> {
        writer.name("symbol");
        writer.string(&format!("S{:04}", self.symbol))?;
        writer.name("price");
        writer.float(self.price)?;
        writer.name("volume");
        writer.int(self.volume.into());
        Ok(())
    }
}

impl Generator for Ticker {
    type Filter = Alert;
    type Event = Quote;

    fn filter(&self, rng: &mut Rng) -> Alert {
        Alert(self.quote([(); 2].map(|()| admitted_share(self.bound_share, rng)), rng))
    }

    fn event(&self, rng: &mut Rng) -> Quote {
        self.quote([rng.f64(), rng.f64()], rng)
    }

    fn write(quote: &Quote, writer: &mut Writer, rng: &mut Rng) -> Result<(), EventError> {
        write_unread(&["id", "venue"], writer, rng)?;
        writer.name("symbol");
        writer.string(&format!("S{:04}", quote.symbol))?;
        writer.name("price");
        writer.float(quote.price)?;
        write_unread(&["bid", "desk", "ask"], writer, rng)?;
        writer.name("volume");
        writer.int(quote.volume.into());
        write_unread(&["lot", "book"], writer, rng)
    }

    fn matches(Alert(limit): &Alert, quote: &Quote) -> bool {
        quote.symbol == limit.symbol && quote.price > limit.price && quote.volume < limit.volume
    }
}

impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(Quote { symbol, price, volume }) = self;
        write!(f, "symbol = 'S{symbol:04}' AND price > {price} AND volume < {volume}")
    }
}
