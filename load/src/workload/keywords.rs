//! Filters on the texts of events, chosen so that together they match as often as they should.

use std::collections::HashSet;

use bfsiena_model::{Event, Filter, Value};
use bfsiena_routing::{Index, Scratch};
use fastrand::Rng;

use super::prose::{Prose, keyword};
use super::rules::Rule;

/// So many more candidates are tried than there are filters to choose.
const SPARE_CANDIDATES: usize = 20_000;

/// `count` filters that each match about `share` of the events. Where the texts have too few words
/// that are so rare, the rest ask for words that they lack, as most alerts do on most days.
pub(super) fn choose(
    rule: Rule,
    (count, share): (usize, f64),
    events: &[Event],
    prose: &Prose,
    rng: &mut Rng,
) -> Vec<String> {
    let texts: Vec<&str> =
        events.iter().filter_map(|it| it.get("text").and_then(Value::as_str)).collect();
    let mut seen = HashSet::new();
    let drawn = (0..2 * count + SPARE_CANDIDATES).filter_map(|_| {
        let words: Vec<&str> = rng.choice(&texts)?.split(' ').collect();
        candidate(rule, &words, rng)
    });
    let mut pool: Vec<String> = drawn.filter(|text| seen.insert(text.clone())).collect();
    let (from_texts, tries) = (pool.len(), 4 * count + SPARE_CANDIDATES);
    let rare = (0..tries).filter_map(|_| {
        let words = [(); 3].map(|()| prose.rare_word(rng));
        candidate(rule, &words.each_ref().map(String::as_str), rng)
    });
    pool.extend(rare.filter(|text| seen.insert(text.clone())).take(2 * count));

    let wanted = share * events.len() as f64;
    let mut rated: Vec<(String, usize)> =
        pool.iter().cloned().zip(count_matches(&pool, events)).collect();
    let absent = rated.split_off(from_texts).into_iter().filter(|&(_, matches)| matches == 0);
    rated.retain(|&(_, matches)| matches > 0);
    let misfit = |matches: usize| (matches as f64 / wanted).ln().abs();
    rated.sort_by(|a, b| misfit(a.1).total_cmp(&misfit(b.1)));
    let mut left = wanted * count as f64;
    let present = rated.into_iter().take_while(|&(_, matches)| {
        left -= matches as f64;
        left + matches as f64 > 0.0
    });
    present.chain(absent).map(|(text, _)| text).take(count).collect()
}

/// A filter that a text of these words matches.
fn candidate(rule: Rule, words: &[&str], rng: &mut Rng) -> Option<String> {
    let at = rng.usize(..words.len());
    let word = keyword(words[at])?;
    let quoted = |words: &[&str]| words.join(" ").replace('\'', "''");
    let mut other = || keyword(words[rng.usize(..words.len())]).filter(|&other| other != word);
    let others = [other(), other()];
    Some(match (rule, rng.u8(..10), others) {
        (Rule::Like, ..) => format!("text LIKE '%{word}%'"),
        (Rule::Ilike, ..) => format!("text ILIKE '%{}%'", word.to_lowercase()),
        (Rule::Suffix, ..) => {
            let ending = quoted(&words[words.len().saturating_sub(rng.usize(1..=4))..]);
            format!("text LIKE '%{}'", ending.replace('%', "_"))
        }
        (Rule::Regexp, 0..4, _) => format!(r"text REGEXP '(?i)\b{}s?\b'", word.to_lowercase()),
        (Rule::Regexp, 4..7, [Some(other), _]) => format!("text REGEXP '{word}.*{other}'"),
        (Rule::Regexp, ..) => format!(r"text REGEXP '{word}\W+\w+'"),
        (Rule::Phrase, ..) => {
            format!("has_phrase(text, '{}')", quoted(words.get(at..at + rng.usize(2..=3))?))
        }
        (_, 0, [Some(second), Some(third)]) => {
            format!("has_words(text, '{word} {second} {third}')")
        }
        (_, 1..4, [Some(second), _]) => format!("has_words(text, '{word} {second}')"),
        _ => format!("has_words(text, '{}')", word.to_lowercase()),
    })
}

/// For each filter, the events that match it.
fn count_matches(filters: &[String], events: &[Event]) -> Vec<usize> {
    let (mut index, mut scratch) = (Index::new(), Scratch::default());
    let parse = |text: &String| Filter::parse(text).expect("generated filters are valid");
    let ids: Vec<_> = filters.iter().map(|text| index.insert(&parse(text))).collect();
    let mut counts = vec![0; filters.len()];
    for event in events {
        index.matches(event, &mut scratch).iter().for_each(|id| counts[id.index()] += 1);
    }
    // Of filters that the index takes for one, only the first counts.
    ids.iter().map(|id| std::mem::take(&mut counts[id.index()])).collect()
}
