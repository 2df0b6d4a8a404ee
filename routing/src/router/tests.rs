use bfsiena_model::{Event, Filter};

use super::*;

/// A router with two other homes. The first has the filters, and the second wants `x = 1`.
fn router_with(filters: impl Iterator<Item = String>) -> (Router, Vec<FilterId>) {
    let mut router = Router::new(BrokerId(1), Strategy::Edge);
    let mut home = |id, texts: Vec<String>| {
        let slot = router.add_home(BrokerId(id));
        let mut installer = router.installer(slot);
        let install = |text: &String| {
            installer.install(&text.as_str().into(), Normal::new(&Filter::parse(text).unwrap()))
        };
        texts.iter().map(install).collect()
    };
    let ids = home(2, filters.collect());
    home(3, vec!["x = 1".to_owned()]);
    (router, ids)
}

/// The homes that an event goes to, and the number of entries that were read to find that out.
fn route(router: &Router, json: &str) -> (Vec<Slot>, usize) {
    let (event, scratch) = (Event::from_json(json).unwrap(), &mut Scratch::default());
    let search = Search { with_apart: false, ..Search::WHOLE };
    let filters = router.index.search(&[event.view()], search, scratch).matches(0);
    let entries = filters.iter().map(|&filter| router.announcers(filter).len()).sum();
    (router.demand.homes_of(filters, &mut Vec::new()).to_vec(), entries)
}

fn retire(router: &mut Router, filters: &[FilterId]) {
    filters.iter().for_each(|&filter| router.installer(1).retire(filter));
    while router.needs_sweep() {
        router.sweep();
    }
}

#[test]
fn filters_with_one_outline_cost_as_much_as_one() {
    let (mut router, ids) = router_with((0..1000).map(|n| format!("t = 'a' AND x > y * {n}")));
    ids.iter().for_each(|&id| router.simplify(id));
    assert_eq!(route(&router, r#"{"t": "a", "x": 1}"#), (vec![1, 2], 2));
    assert_eq!(route(&router, r#"{"t": "b", "x": 1}"#), (vec![2], 1));

    retire(&mut router, &ids[1..]);
    assert_eq!(route(&router, r#"{"t": "a"}"#), (vec![1], 1));
    retire(&mut router, &ids[..1]);
    assert_eq!(route(&router, r#"{"t": "a"}"#), (vec![], 0));
    assert_eq!((router.index.len(), router.filter_count()), (1, 1));
}

#[test]
fn an_outline_that_costs_too_much_twice_gives_way_to_everything() {
    let (mut router, ids) = router_with((0..1000).map(|n| format!("z > -{n} AND x > y * {n}")));
    ids.iter().for_each(|&id| router.simplify(id));
    let outlines: Vec<_> = router.outlines.values().copied().collect();

    outlines.iter().for_each(|&id| router.simplify(id));
    assert_eq!(route(&router, r#"{"z": 1}"#), (vec![1], 1000));
    assert_eq!(route(&router, "{}"), (vec![], 0));
    outlines.iter().for_each(|&id| router.simplify(id));
    assert_eq!(route(&router, r#"{"z": 1}"#), (vec![1], 1));
    assert_eq!(route(&router, "{}"), (vec![1], 1));

    retire(&mut router, &ids);
    assert_eq!(route(&router, "{}"), (vec![], 0));
    assert_eq!(router.index.len(), 1);
    assert!(router.outlines.is_empty() && router.suspects.is_empty());
}
