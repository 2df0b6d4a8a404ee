//! The filters of the generated workloads, taken apart to be written in the peers' languages.

/// What a filter asks of one attribute.
pub struct Condition<'a> {
    pub attribute: &'a str,
    pub test: Test<'a>,
}

/// Constants are as the filter spells them, with text in single quotes.
pub enum Test<'a> {
    OneOf(Vec<&'a str>),
    /// Each an operator and a number.
    Bounds(Vec<(&'a str, &'a str)>),
    /// Without quotes.
    Prefix(&'a str),
}

/// Reads a conjunction whose texts hold no spaces or punctuation but `/`, as the workloads write.
pub fn parse(filter: &str) -> Result<Vec<Condition<'_>>, String> {
    let words: Vec<&str> = filter.split([' ', '(', ',', ')']).filter(|it| !it.is_empty()).collect();
    let (mut conditions, mut words) = (Vec::new(), &words[..]);
    while let [attribute, rest @ ..] = words {
        let (test, len) = match *rest {
            ["=", value, ..] => (Test::OneOf(vec![value]), 2),
            ["IN", ref rest @ ..] => {
                let len = rest.iter().take_while(|&&word| word != "AND").count();
                (Test::OneOf(rest[..len].to_vec()), 1 + len)
            }
            [operator @ ("<" | ">"), limit, ..] => (Test::Bounds(vec![(operator, limit)]), 2),
            ["BETWEEN", low, "AND", high, ..] => (Test::Bounds(vec![(">=", low), ("<=", high)]), 4),
            ["LIKE", pattern, ..] => (Test::Prefix(pattern.trim_matches(['\'', '%'])), 2),
            _ => return Err(format!("cannot translate `{filter}`")),
        };
        conditions.push(Condition { attribute, test });
        words = rest[len..].strip_prefix(&["AND"]).unwrap_or(&rest[len..]);
    }
    Ok(conditions)
}
