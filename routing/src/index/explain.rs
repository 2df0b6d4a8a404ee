//! Says in words how a filter is indexed, and what to write where it is not.

use std::fmt::{self, Display};

use bfsiena_model::Filter;
use bfsiena_model::ast::{Expr, Function, Literal, Operator, Place, abridge};

use super::terms::MIN_SHARING;
use crate::normal::{Attribute, Normal, Scalar, Sense, Test};

/// Beyond so many alternatives, or constants of a list, the rest are only counted.
const MAX_SHOWN: usize = 4;

type Predicate = crate::normal::Predicate<Attribute>;

/// How an [`Index`](crate::Index) treats a filter. `Display` gives a few lines for people, whose
/// wording may change.
///
/// ```
/// use bfsiena_routing::{Filter, Indexing};
///
/// assert!(Indexing::of(&Filter::parse("text ILIKE '%fox%'")?).is_indexed());
/// let indexing = Indexing::of(&Filter::parse("price > close * 1.05")?);
/// assert!(!indexing.is_indexed() && indexing.to_string().contains("hint:"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Indexing(Normal);

impl Indexing {
    /// Works it out, which takes as long as inserting the filter.
    pub fn of(filter: &Filter) -> Self {
        Self(Normal::new(filter))
    }

    /// False if the filter is evaluated for each event, unless others have the very same expression.
    pub fn is_indexed(&self) -> bool {
        self.0.is_indexed()
    }

    fn conjunctions(&self) -> &[Box<[Predicate]>] {
        &self.0.0.conjunctions
    }
}

impl Normal {
    /// The filter without the predicates by which an index cannot find it. It covers the filter,
    /// and is the same for all that differ only in those.
    pub fn outline(mut self) -> Self {
        for conjunction in &mut self.0.conjunctions {
            *conjunction = conjunction.iter().filter(|it| is_key(it)).cloned().collect();
        }
        if self.0.conjunctions.iter().any(|conjunction| conjunction.is_empty()) {
            self.0.conjunctions = [Box::default()].into();
        }
        self
    }

    /// Whether an index can find the filter, and need not try it on every event.
    pub fn is_indexed(&self) -> bool {
        self.0.conjunctions.iter().all(|conjunction| is_indexed(conjunction))
    }
}

impl Display for Indexing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = self.conjunctions();
        f.write_str(match all {
            [] => "never true, so it costs nothing",
            [only] if only.is_empty() => "always true, so it costs nothing",
            _ if self.is_indexed() => "indexed",
            _ => "not indexed: it is evaluated for each event",
        })?;
        // Those that are the trouble go first.
        let (good, bad): (Vec<_>, Vec<_>) = all.iter().partition(|it| is_indexed(it));
        for (at, conjunction) in bad.into_iter().chain(good).take(MAX_SHOWN).enumerate() {
            if at > 0 {
                f.write_str("\n  or")?;
            }
            for predicate in conjunction {
                let role = if is_key(predicate) { "found by" } else { "verified" };
                write!(f, "\n  {role}  {}", describe(predicate))?;
                if is_key(predicate)
                    && matches!(&predicate.attribute, Attribute::Derived(it) if !it.is_general)
                {
                    write!(f, " (once {MIN_SHARING} conditions share the expression)")?;
                }
            }
            if !is_indexed(conjunction) {
                write!(f, "\n  hint: {}", advice(conjunction))?;
            }
        }
        match all.len().saturating_sub(MAX_SHOWN) {
            0 => Ok(()),
            more => write!(f, "\n  or one of {more} more"),
        }
    }
}

fn is_indexed(conjunction: &[Predicate]) -> bool {
    conjunction.is_empty() || conjunction.iter().any(is_key)
}

/// Whether the index can be expected to find a filter by this predicate. Filters seldom share an
/// expression that is a whole condition, or that calculates with a constant of its own.
fn is_key(predicate: &Predicate) -> bool {
    let is_condition = matches!(predicate.attribute, Attribute::Derived(_))
        && matches!(predicate.constant(), Scalar::Bool(_));
    matches!(predicate.sense, Sense::Is | Sense::Some)
        && !is_condition
        && expression(predicate).is_none_or(|expr| !expr.contains(is_personal))
}

fn is_personal(node: &Expr) -> bool {
    let is_number = |expr: &Expr| matches!(expr, Expr::Literal(Literal::Number(_)));
    match node {
        Expr::Arithmetic(Operator::Remainder, _) => false,
        Expr::Arithmetic(_, operands) => operands.iter().any(is_number),
        Expr::Call(Function::Distance, arguments) => arguments.iter().any(is_number),
        _ => false,
    }
}

fn is_scaled_distance(node: &Expr) -> bool {
    let is_distance = |expr: &Expr| matches!(expr, Expr::Call(Function::Distance, _));
    matches!(node, Expr::Arithmetic(_, operands) if operands.iter().any(is_distance))
}

/// That of an attribute which is derived from one expression.
fn expression(predicate: &Predicate) -> Option<Expr> {
    let Attribute::Derived(derivation) = &predicate.attribute else { return None };
    Expr::parse(&derivation.text).ok()
}

fn advice(conjunction: &[Predicate]) -> String {
    let is_square = |node: &Expr| matches!(node, Expr::Arithmetic(Operator::Multiply, sides) if sides[0] == sides[1]);
    let rewrite = conjunction.iter().filter_map(expression).find_map(|expr| match &expr {
        _ if expr.contains(is_square) => {
            Some("for a circle on the earth, write `distance(lat, lon, 55.7, 13.2) < 500`")
        }
        _ if expr.contains(is_scaled_distance) => {
            Some("compare the distance itself, in metres, as in `distance(...) < 5000`")
        }
        _ if expr.contains(is_personal) => {
            Some("put the filter's own number alone on one side, as in `price / close > 1.05`")
        }
        Expr::Regexp(..) | Expr::Like(..) if conjunction.iter().all(is_affirmed) => {
            Some("give the pattern some text that every match has")
        }
        Expr::ComputedPattern(..) => Some("write the pattern as a constant"),
        _ => None,
    });
    let otherwise = "add with AND an equality, a range, a word or a place that few events have";
    rewrite.map_or(otherwise.into(), |rewrite| format!("{rewrite}; or {otherwise}"))
}

fn is_affirmed(predicate: &Predicate) -> bool {
    predicate.constant() == Scalar::Bool(true)
}

fn describe(predicate: &Predicate) -> String {
    let (attribute, count) = (predicate.attribute.to_string(), predicate.constants.len());
    let attribute = abridge(&attribute);
    let shown = predicate.constants.iter().take(MAX_SHOWN).map(|it| spell(it.scalar()));
    let mut constants = shown.collect::<Vec<_>>().join(" or ");
    if count > MAX_SHOWN {
        constants += &format!(" or {} more", count - MAX_SHOWN);
    }
    let relation = match predicate.test {
        Test::In if count == 0 => return format!("{attribute} is not null"),
        Test::In if count == 1 && is_affirmed(predicate) && predicate.sense != Sense::Not => {
            return attribute.into();
        }
        Test::In => "is",
        Test::AtLeast => ">=",
        Test::Greater => ">",
        Test::AtMost => "<=",
        Test::Less => "<",
        Test::Prefix => "starts with",
        Test::Needle(kind) => {
            constants += if kind.is_folded { " in any case" } else { "" };
            match kind.place {
                Place::Anywhere if attribute.starts_with("the words of") => "contain",
                Place::Anywhere => "contains",
                Place::Start => "starts with",
                Place::End => "ends with",
                Place::Whole => "is",
            }
        }
    };
    let not = if predicate.sense == Sense::Not { "not: " } else { "" };
    format!("{not}{attribute} {relation} {constants}")
}

fn spell(value: Scalar<'_>) -> String {
    let literal = match value {
        Scalar::Null | Scalar::Other => Literal::Null,
        Scalar::Bool(truth) => Literal::Bool(truth),
        Scalar::Number(number) => Literal::Number(number),
        Scalar::Text(text) => Literal::String(abridge(&String::from_utf8_lossy(text)).into()),
        Scalar::Time(time) => Literal::Time(time),
    };
    literal.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn says_what_finds_a_filter_or_how_to_rewrite_it() {
        let check = |text: &str, is_indexed: bool, words: &str| {
            let indexing = Indexing::of(&Filter::parse(text).unwrap());
            assert_eq!(indexing.is_indexed(), is_indexed, "{text}: {indexing}");
            assert!(indexing.to_string().contains(words), "{text}: {indexing}");
        };
        check("x IN (1, 2) AND y <> 3", true, "found by  x is 1 or 2\n  verified  not: y is 3");
        check("has_phrase(t, 'Red foxes')", true, "found by  the words of t contain ' red foxes '");
        check("t ILIKE '%red%fox%'", true, "in any case\n  verified  t ILIKE '%red%fox%'");
        check("n % 8 = 1", true, "n % 8 is 1 (once 4 conditions share the expression)");
        check("in_cidr(ip, '0.0.1.0/24')", true, "the IPv4 address in ip >= 256");
        check("x = 1 AND x = 2", true, "never true");
        check("(x - 1) * (x - 1) + y * y < 4", false, "write `distance(");
        check("x = 1 OR a > b * 2", false, "the filter's own number alone on one side");
        check("distance(a, b, 55, 13) / 1000 < 5", false, "in metres");
        check(r"t REGEXP '\d+'", false, "some text that every match has");
        check("a < b", false, "hint: add with AND");
        check("t NOT LIKE '%a%'", false, "hint: add with AND an equality");
    }
}
