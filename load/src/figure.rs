//! Numbers for people to read.

/// About three significant digits, with `k` or `M` from ten thousand on.
pub fn short(value: f64) -> String {
    let (value, suffix) = match value {
        1e6.. => (value / 1e6, " M"),
        1e4.. => (value / 1e3, " k"),
        _ => (value, ""),
    };
    let decimals = match value {
        _ if value.fract() == 0.0 => 0,
        ..1.0 => 3,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}{suffix}")
}

/// `1 broker` or `3 brokers`.
pub fn count(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", short(count as f64), if count == 1 { "" } else { "s" })
}
