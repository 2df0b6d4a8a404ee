use super::*;
use crate::{MAX_WORDS_BYTES, attr};

#[test]
fn words_are_found_in_any_order_and_case() {
    let e = event(r#"{"t": "The RED fox's den, 3.5 km from Åre; a Fox: ΟΔΟΣ 東京都", "n": 1}"#);
    let check = |expected, function: &str, all: &[&str]| {
        for words in all {
            check(&e, expected, &[&format!("{function}(t, '{words}')")]);
        }
    };
    check(TRUE, "has_words", &["fox red", "FOX''S", "åre, the", "3.5", "οδος", "京東"]);
    check(FALSE, "has_words", &["re", "red wolf", "3", "are", "s"]);
    check(TRUE, "has_phrase", &["the red", "DEN 3.5 km", "åre a fox", "東京", "km"]);
    check(FALSE, "has_phrase", &["red the", "red fox", "the fox", "京東"]);
}

#[test]
fn words_of_what_is_not_text() {
    let e = event(r#"{"t": "red fox", "n": 1, "q": "Fox", "none": "?"}"#);
    check(&e, TRUE, &["has_words(t, q)", "has_phrase(t || ' den', q || ' den')"]);
    check(&e, FALSE, &["has_words(n, '1')", "has_phrase(n, q)"]);
    check(&e, UNKNOWN, &["has_words(x, 'a')", "has_words(t, n)", "has_phrase(t, none)"]);
}

#[test]
fn words_are_built_explained_and_limited() {
    let e = event(r#"{"t": "a red-brown fox"}"#);
    let explain = |condition: crate::Condition| condition.build().unwrap().explain(&e).to_string();
    assert!(explain(attr("t").has_words("Fox's red")).contains("it lacks the word 'fox''s'"));
    assert!(explain(attr("t").has_phrase("red fox")).contains("not in a row"));
    let error = attr("t").has_words(&"a ".repeat(MAX_WORDS_BYTES)).build().unwrap_err();
    assert!(error.message().contains("limit of 4 KiB"), "{error}");
}
