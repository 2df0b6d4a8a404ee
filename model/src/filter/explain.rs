//! Says why a filter does or does not match an event. Every result comes from the evaluator that
//! matching uses; this file only adds the words.

use std::{fmt, ptr};

use foldhash::HashMap;

use super::ast::{
    AttributePath, CastType, Comparison, Expr, Function, LikePattern, Literal, Operator,
    Quantified, Step,
};
use super::datum::Datum;
use super::error::{abridge, abridge_to};
use super::limits::MAX_QUANTIFIER_STEPS;
use super::place::Coordinate;
use super::program::{Evaluator, NodeId, Program};
use super::survey::hazard::{date_cure, is_date};
use super::text::Words;
use super::types::Type;
use super::{Filter, function, print};
use crate::{EventRef, RawValue, Value};

/// How a filter judged an event. `Display` gives a tree of conditions, each with its result, the
/// values that it saw, and hints. The wording is for people and may change.
#[derive(Clone, Debug)]
pub struct Explanation {
    matched: bool,
    lines: Vec<String>,
}

impl Explanation {
    /// Whether the filter matches the event.
    pub fn matched(&self) -> bool {
        self.matched
    }

    pub(super) fn new(filter: &Filter, event: EventRef<'_>) -> Self {
        let mut nodes = HashMap::default();
        let program = Program::with_nodes(filter.expr(), |expr, id| {
            _ = nodes.insert(ptr::from_ref(expr), id)
        });
        let mut explainer = Explainer { event, lines: Vec::new(), depth: 0 };
        if filter.is_blind_to(event) {
            let topic = abridge(event.topic().unwrap_or_default());
            explainer.line("false", format!("the topic {} is reserved", print::text(&topic)));
            explainer
                .hint(format!("only a filter with `$topic = {}` sees it", print::text(&topic)));
        } else {
            let at = Scope { evaluator: Evaluator::new(&program, event, ()), nodes: &nodes };
            explainer.condition(&at, filter.expr());
        }
        Self { matched: filter.matches_ref(event), lines: explainer.lines }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines.join("\n"))
    }
}

/// Beyond this many operands of one node, only the one that settled its result is shown.
const MAX_OPERANDS_SHOWN: usize = 20;

/// Evaluates the parts of a filter, with the variables of the quantifiers around them.
struct Scope<'a> {
    evaluator: Evaluator<'a>,
    nodes: &'a HashMap<*const Expr, NodeId>,
}

impl<'a> Scope<'a> {
    fn node(&self, expr: &Expr) -> NodeId {
        self.nodes[&ptr::from_ref(expr)]
    }

    fn test(&self, expr: &Expr) -> Option<bool> {
        self.evaluator.fork().test(self.node(expr))
    }

    fn value(&self, expr: &'a Expr) -> Datum<'a> {
        match expr {
            Expr::Literal(literal) => literal.into(),
            _ => self.evaluator.fork().value(self.node(expr)),
        }
    }

    fn is_missing(&self, expr: &Expr) -> bool {
        self.evaluator.fork().is_missing(self.node(expr))
    }

    fn with_variable(&self, element: RawValue<'a>) -> Self {
        let evaluator = self.evaluator.fork().with_variable(element, |inner| inner.fork());
        Self { evaluator, nodes: self.nodes }
    }
}

struct Explainer<'a> {
    event: EventRef<'a>,
    lines: Vec<String>,
    depth: usize,
}

impl<'a> Explainer<'a> {
    fn condition(&mut self, at: &Scope<'a>, expr: &'a Expr) {
        let result = at.test(expr);
        let verdict = result.map_or("unknown", |truth| if truth { "true" } else { "false" });
        let heading = match expr {
            Expr::And(_) => "AND".into(),
            Expr::Or(_) => "OR".into(),
            Expr::Not(operand) if !operand.has_negated_form() => "NOT".into(),
            _ => expr.to_string(),
        };
        self.line(verdict, abridge_to(100, &heading));
        self.depth += 1;
        match expr {
            Expr::And(operands) | Expr::Or(operands) => self.operands(at, operands, result),
            Expr::Not(operand) if operand.has_negated_form() => self.predicate(at, operand),
            Expr::Not(operand) => self.condition(at, operand),
            Expr::Quantified(quantified) => self.quantified(at, expr, quantified),
            _ => self.predicate(at, expr),
        }
        self.depth -= 1;
    }

    fn operands(&mut self, at: &Scope<'a>, operands: &'a [Expr], result: Option<bool>) {
        let (shown, rest) = operands.split_at(operands.len().min(MAX_OPERANDS_SHOWN));
        let agrees = |operand: &&'a Expr| at.test(operand) == result;
        let decisive = rest.iter().find(agrees).filter(|_| !shown.iter().any(|x| agrees(&x)));
        shown.iter().chain(decisive).for_each(|operand| self.condition(at, operand));
        let hidden = rest.len() - usize::from(decisive.is_some());
        if hidden > 0 {
            self.line("", format!("and {hidden} more"));
        }
    }

    fn quantified(&mut self, at: &Scope<'a>, expr: &Expr, quantified: &'a Quantified) {
        let Quantified { variable, array, condition, .. } = quantified;
        self.values(at, array);
        let Datum::Array(elements) = at.value(array) else {
            return self.expect(at, array, Type::Array);
        };
        let search = at.evaluator.fork().search(at.node(expr));
        if search.gave_up {
            return self
                .hint(format!("it takes more than the limit of {MAX_QUANTIFIER_STEPS} steps"));
        }
        if let Some((index, element)) =
            search.witness.or_else(|| elements.raw_values().enumerate().next())
        {
            self.line("", format!("with {} as element {index}:", print::name(variable)));
            self.condition(&at.with_variable(element), condition);
        }
    }

    fn predicate(&mut self, at: &Scope<'a>, expr: &'a Expr) {
        self.values(at, expr);
        if at.test(expr) == Some(true) && !matches!(expr, Expr::Compare(Comparison::Ne, _)) {
            return;
        }
        let value = |expr| at.value(expr);
        match expr {
            Expr::Compare(comparison, operands) => {
                // Advice is about the side that comes from the event.
                let [left, right] = &**operands;
                let (subject, other) =
                    if let Expr::Literal(_) = left { (right, left) } else { (left, right) };
                self.mismatch(at, subject, &[value(other)]);
                if let Expr::Path(path) = other
                    && at.is_missing(other)
                    && matches!(comparison, Comparison::Eq | Comparison::Ne)
                    && path.steps.is_empty()
                {
                    self.hint(format!("for text, write {}", print::text(&abridge(&path.name))));
                }
            }
            Expr::Between(operands) => self.mismatch(at, &operands[0], &[value(&operands[1])]),
            Expr::InSet(subject, set) => {
                self.mismatch(at, subject, &set.iter().map(Datum::from).collect::<Vec<_>>());
            }
            Expr::InList(subject, items) => {
                self.mismatch(at, subject, &items.iter().map(value).collect::<Vec<_>>());
            }
            Expr::InArray(operands) => self.expect(at, &operands[1], Type::Array),
            Expr::Like(subject, like) => {
                self.expect(at, subject, Type::String);
                if let Datum::String(text) = value(subject)
                    && LikePattern::new(&like.source, like.escape, true)
                        .is_ok_and(|x| x.matches(&text))
                {
                    self.hint("only the case differs; try ILIKE");
                }
            }
            Expr::Regexp(subject, _) => self.expect(at, subject, Type::String),
            Expr::Call(Function::InCidr, arguments) => self.expect(at, &arguments[0], Type::String),
            Expr::Call(Function::HasWords | Function::HasPhrase, arguments) => {
                self.expect(at, &arguments[0], Type::String);
                if let (Datum::String(text), Expr::Literal(Literal::String(words))) =
                    (value(&arguments[0]), &arguments[1])
                    && let Ok(words) = Words::new(words, false)
                {
                    self.hint(match words.first_missing(&text) {
                        Some(word) => format!("it lacks the word {}", print::text(word)),
                        None => "the words are there, but not in a row; try has_words".into(),
                    });
                }
            }
            Expr::Path(_) | Expr::Variable(_) => self.expect(at, expr, Type::Bool),
            _ => {}
        }
    }

    /// Shows the values that `expr` reads, and where a computation on them came to nothing.
    fn values(&mut self, at: &Scope<'a>, expr: &'a Expr) {
        let name = || abridge(&expr.to_string()).into_owned();
        if let Expr::Path(_) | Expr::Variable(_) | Expr::Envelope(_) = expr {
            if !at.is_missing(expr) {
                return self.line("", format!("{} is {}", name(), describe(&at.value(expr))));
            }
            self.line("", format!("{} is absent", name()));
            if let Expr::Path(path) = expr
                && let Some(similar) = similar_path(path, self.event)
            {
                self.hint(format!("the event has {}", abridge(&similar.to_string())));
            }
            return;
        }
        let operands = operands_of(expr);
        operands.iter().take(MAX_OPERANDS_SHOWN).for_each(|operand| self.values(at, operand));
        let wanted = match expr {
            Expr::Call(Function::HasWords | Function::HasPhrase, _) => return,
            Expr::Call(Function::InPolygon, arguments) => {
                return self.coordinates(at, &arguments[..2]);
            }
            // These are constants, as the user wrote them.
            _ if expr.constant_time().is_some() => return,
            Expr::Arithmetic(Operator::Subtract, sides) if sides.iter().all(Expr::may_be_time) => {
                None
            }
            Expr::Arithmetic(..)
            | Expr::Negate(_)
            | Expr::Call(Function::Abs | Function::Round, _) => Some(Type::Number),
            Expr::Call(Function::Lower | Function::Upper, _) => Some(Type::String),
            Expr::Concat(_) | Expr::TimeCast(..) | Expr::Shift(..) => None,
            Expr::Cast(..) | Expr::Call(..) | Expr::Case(_) => None,
            _ => return,
        };
        match at.value(expr) {
            Datum::Null => self.line("", format!("{} is unknown", name())),
            value => self.line("", format!("{} is {}", name(), describe(&value))),
        }
        if let Some(wanted) = wanted {
            operands.iter().for_each(|operand| self.expect(at, operand, wanted));
        } else if let Expr::Call(Function::Distance, arguments) = expr {
            self.coordinates(at, arguments);
        } else if let Expr::Cast(operand, CastType::Time) | Expr::TimeCast(operand, _) = expr
            && at.value(expr).is_null()
            && matches!(at.value(operand), Datum::String(_) | Datum::Number(_))
        {
            self.hint("say how it is spelt, as in CAST(t AS time FORMAT '%d.%m.%Y %H:%M')");
        }
    }

    /// Gives a hint for each of some latitudes and longitudes that is none.
    fn coordinates(&mut self, at: &Scope<'a>, arguments: &'a [Expr]) {
        for (argument, coordinate) in arguments.iter().zip(Coordinate::BOTH.into_iter().cycle()) {
            self.expect(at, argument, Type::Number);
            if at.value(argument).as_number().is_some_and(|it| !coordinate.admits(it.as_f64())) {
                let name = argument.to_string();
                self.hint(format!("{} is not {}", abridge(&name), coordinate.description()));
            }
        }
    }

    /// Looks for a reason why `subject` equals none of `candidates`, other than its value.
    fn mismatch(&mut self, at: &Scope<'a>, subject: &'a Expr, candidates: &[Datum]) {
        let value = at.value(subject);
        let mut types = candidates.iter().map(Datum::type_of).filter(|&found| found != Type::Null);
        if let Some(wanted) = types.clone().next()
            && types.all(|other| other != value.type_of())
        {
            if let (Datum::Number(_), Some(Datum::String(text))) = (&value, candidates.first())
                && is_date(text)
                && text.parse::<u64>().is_err()
            {
                let name = abridge(&subject.to_string()).into_owned();
                return self.hint(format!("{name} is a number, not text; {}", date_cure(text)));
            }
            return self.expect(at, subject, wanted);
        }
        let Datum::String(text) = &value else { return };
        let lowered = text.to_lowercase();
        let hint = candidates.iter().find_map(|candidate| match candidate {
            Datum::String(other) if other == text => None,
            Datum::String(other) if other.trim() == text.trim() => {
                Some("only spaces at the ends differ")
            }
            Datum::String(other) if other.to_lowercase() == lowered => {
                Some("only the case differs; try ILIKE or lower()")
            }
            _ => None,
        });
        hint.into_iter().for_each(|hint| self.hint(hint));
    }

    /// Gives a hint if `subject` has a value of another type than `wanted`.
    fn expect(&mut self, at: &Scope<'a>, subject: &'a Expr, wanted: Type) {
        let value = at.value(subject);
        let found = value.type_of();
        if found == wanted || found == Type::Null {
            return;
        }
        let name = abridge(&subject.to_string()).into_owned();
        let fits = |&to: &CastType| function::cast(value.clone(), to).is_some();
        let time = (wanted == Type::Number).then_some(CastType::Time);
        let advice = match wanted.cast().into_iter().chain(time).find(fits) {
            Some(to) => format!("; try CAST({name} AS {})", to.name()),
            None if found == Type::Array => format!("; try `... IN {name}`, or ANY"),
            None => String::new(),
        };
        self.hint(format!("{name} is {found}, not {wanted}{advice}"));
    }

    fn hint(&mut self, hint: impl fmt::Display) {
        self.line("", format!("hint: {hint}"));
    }

    fn line(&mut self, verdict: &str, text: impl fmt::Display) {
        let line = format!("{verdict:9}{:indent$}{text}", "", indent = 2 * self.depth);
        if !verdict.is_empty() || self.lines.last() != Some(&line) {
            self.lines.push(line);
        }
    }
}

/// The operands that are evaluated with the same variables as `expr` itself.
fn operands_of(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::Quantified(quantified) => vec![&quantified.array],
        _ => expr.operands(),
    }
}

/// A path that is present and differs from `path` only in case, or in whether its dots are steps.
fn similar_path(path: &AttributePath, event: EventRef<'_>) -> Option<AttributePath> {
    let respell = |parent: Value<'_>, name: &str| {
        let Value::Object(object) = parent else { return None };
        let name = name.to_lowercase();
        object.iter().find(|(key, _)| key.trim().to_lowercase() == name).map(|(key, _)| key.into())
    };
    let in_other_case = || {
        let name = respell(Value::Object(event.attributes()), &path.name)?;
        let mut similar = AttributePath { name, steps: path.steps.clone() };
        let mut parent = event.attributes().get_raw(&similar.name)?;
        for step in &mut similar.steps {
            if let Step::Name(name) = step {
                *name = respell(parent.decode(), name)?;
            }
            parent = step.get_raw(parent)?;
        }
        Some(similar)
    };
    let with_dots_reread = || match path.steps.is_empty() {
        true => AttributePath::parse(&path.name).ok(),
        false => Some(AttributePath { name: path.to_string().into(), steps: Box::default() }),
    };
    in_other_case().or_else(with_dots_reread).filter(|similar| similar.get(event).is_some())
}

fn describe(value: &Datum) -> String {
    match value {
        Datum::String(text) => print::text(&abridge(text)).to_string(),
        Datum::Array(array) => format!("an array of {}", array.raw_values().count()),
        _ => match function::cast(value.clone(), CastType::String) {
            Some(Datum::String(text)) if value.type_of() != Type::Bytes => text.into(),
            _ => value.type_of().to_string(),
        },
    }
}
