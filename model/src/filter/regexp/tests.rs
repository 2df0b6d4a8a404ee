//! Split patterns against whole ones, and the budget.

use fastrand::Rng;

use super::piece::Shelf;
use super::*;
use crate::filter::text::fold;

fn holds(need: &Need, text: &str) -> bool {
    match need {
        Need::All(needs) => needs.iter().all(|need| holds(need, text)),
        Need::Any(needs) => needs.iter().any(|need| holds(need, text)),
        Need::Needle(needle) => {
            let text = if needle.kind.is_folded { fold(text) } else { text.into() };
            needle.kind.place.finds(needle.text.as_bytes(), text.as_bytes())
        }
    }
}

#[test]
fn a_split_pattern_matches_as_the_whole_does_and_needs_nothing_more() {
    #[rustfmt::skip]
    let items = [
        "abk", "abk", "aba", "éa", "b", "k", " ", r"\b", r"\B", "^", "$", r"\z", ".", ".*", "a?",
        "[a-k]+", "[Aa]", "[ab]", "[bkÉ]", "|", "(abk|aba)", "(?:aba)", "(abk)+", "(?i:abk)", "(?i)", "(a|bk)", r"\n",
        r"\w", r"\W", r"\p{Lu}", r"[\d\s界]",
    ];
    let flags = ["", "", "", "(?i)", "(?i)", "(?m)", "(?s)", "(?x)", "(?-u)"];
    let pieces = [
        "abk",
        "ABK",
        "aba",
        "ab\u{212a}",
        "ba",
        "éa",
        "Éa",
        "a",
        "b",
        "k",
        " ",
        "\n",
        "界",
        "ж",
        "’",
        "٣",
    ];
    let mut matched = 0;
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let draw = |rng: &mut Rng, from: &[&str], most: usize| -> String {
            (0..rng.usize(..=most)).map(|_| *rng.choice(from).unwrap()).collect()
        };
        let source = rng.choice(flags).unwrap().to_owned() + &draw(&mut rng, &items, 5);
        let whole = regex_automata::meta::Regex::new(&source);
        let split = RegexpReader::default().read(&source);
        assert_eq!(split.is_ok(), whole.is_ok(), "{source}");
        let (Ok(split), Ok(whole)) = (split, whole) else { continue };
        let Needs { need, is_enough } = split.needs();
        for most in [2, 2, 3, 3, 3, 4, 4, 5, 8, 300].repeat(3) {
            let text = draw(&mut rng, &pieces, most);
            let (expected, has_needles) = (whole.is_match(&text), holds(&need, &text));
            assert_eq!(split.matches(&text), expected, "{source} on {text:?}");
            assert!(has_needles == expected || has_needles && !is_enough, "{source} on {text:?}");
            matched += usize::from(expected);
        }
    }
    assert!(matched > 10_000, "only {matched} matched");
}

#[test]
fn patterns_that_differ_in_their_literals_share_one_automaton() {
    let read = |n| RegexpReader::default().read(&format!(r"^\w{{3,32}}@corp{n}\.com$")).unwrap();
    for n in 0..200 {
        let pattern = read(n);
        assert_eq!(format!("{:?}", Vec::from_iter(pattern.pieces())), r#"["^\\w{3,32}(?s:.)\\z"]"#);
        assert_eq!(pattern.matches_by_parts(&format!("åsa@corp{n}.com")), Some(true));
        assert_eq!(pattern.matches_by_parts(&format!("å@corp{n}.com")), Some(false));
    }
}

#[test]
fn large_classes_make_small_automata() {
    let shelf = &*Box::leak(Box::new(Shelf::new(usize::MAX)));
    for most in 4..44 {
        let piece = shelf.piece(&format!(r"^\w{{3,{most}}}é\b")).unwrap();
        assert!(piece.matches("Å界ж_é’") && !piece.matches("Å界’ж_é") && !piece.matches("Å界жéж"));
    }
    assert!(shelf.held_bytes() < 2 << 20, "{}", shelf.held_bytes());
}

#[test]
fn automata_are_compiled_when_needed_and_keep_to_the_budget() {
    const BUDGET_BYTES: usize = 200 << 10;
    let shelf = &*Box::leak(Box::new(Shelf::new(BUDGET_BYTES)));
    let pieces = Vec::from_iter((1..200).map(|n| shelf.piece(&format!("^[ab]{{{n}}}$")).unwrap()));
    assert_eq!(shelf.held_bytes(), 0);
    for (len, piece) in [pieces.iter(), pieces.iter()].into_iter().flat_map(|it| (1..).zip(it)) {
        assert!(piece.matches(&"a".repeat(len)) && !piece.matches(&"a".repeat(len + 1)));
        assert!((1..=BUDGET_BYTES).contains(&shelf.held_bytes()), "{}", shelf.held_bytes());
    }
}
