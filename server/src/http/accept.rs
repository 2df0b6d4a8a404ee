//! The choice among the forms of an answer.

use axum::http::{HeaderMap, header};

/// The form that the `Accept` header likes best: by weight, then a name before a wildcard, then the
/// first. `form` gives the form for a media range, and no header is taken as `*/*`.
pub fn best<T>(headers: &HeaderMap, form: impl Fn(&str) -> Option<T>) -> Option<T> {
    let values = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let accept = values.collect::<Vec<_>>().join(",").to_ascii_lowercase();
    if accept.trim().is_empty() {
        return form("*/*");
    }
    let offers = accept.rsplit(',').filter_map(|range| {
        let mut parts = range.split(';').map(str::trim);
        let name = parts.next()?;
        let form = form(name)?;
        let weight = parts.find_map(|part| part.strip_prefix("q=")?.parse::<f32>().ok());
        let weight = (weight.unwrap_or(1.0) * 1000.0) as u16;
        (weight > 0).then_some(((weight, !name.contains('*')), form))
    });
    offers.max_by_key(|&(rank, _)| rank).map(|(_, form)| form)
}
