//! From a syntax tree to conjunctions, by three rules.
//!
//! - A comparison with a constant is a predicate on its other side, whatever expression that is.
//! - A condition that has a necessary one becomes that, and a predicate that confirms it.
//! - Any other condition is an attribute itself, whose value must be true.

use bfsiena_model::ast::{
    Area, Bounds, Case, Comparison, Expr, Function, Literal, Network, Operator, Pattern, Point,
    Quantified, SmolStr,
};
use bfsiena_model::{AttributePath, Number, Type};

use super::attribute::{AddressPart, Attribute, View};
use super::combine::{Expansion, all, any};
use super::constant::Constant;
use super::{Test, needles};

pub(super) fn expand(expr: &Expr) -> Expansion {
    Expander { scope: &[], must_be_exact: true }.signed(expr, false).confirmed_by(expr, false)
}

#[derive(Clone, Copy)]
struct Expander<'a> {
    /// The quantifiers around the expression, outermost first.
    scope: &'a [&'a Quantified],
    /// False inside a condition that will be confirmed as a whole.
    must_be_exact: bool,
}

impl Expander<'_> {
    /// With `negated`, the events that make `expr` false; those that make it unknown are in neither.
    fn signed(self, expr: &Expr, negated: bool) -> Expansion {
        match expr {
            Expr::Literal(literal) => Expansion::truth(*literal == Literal::Bool(!negated)),
            Expr::Not(operand) => self.signed(operand, !negated),
            Expr::And(operands) | Expr::Or(operands) => {
                let conjoined = matches!(expr, Expr::And(_)) != negated;
                let operands = operands.iter().map(|operand| self.signed(operand, negated));
                if conjoined { all(operands) } else { any(operands) }
            }
            _ if is_plain(expr) => self.leaf(expr, negated),
            _ => match expr.with_constants_folded() {
                Some(folded) => self.signed(&folded, negated),
                None => self.leaf(expr, negated),
            },
        }
    }

    fn leaf(self, expr: &Expr, negated: bool) -> Expansion {
        let expansion = self.by_rule(expr, negated).unwrap_or_else(Expansion::widened);
        if self.must_be_exact { expansion.confirmed_by(expr, negated) } else { expansion }
    }

    fn by_rule(self, expr: &Expr, negated: bool) -> Option<Expansion> {
        if let Some((value, pattern)) = Pattern::of(expr) {
            return self.pattern(value, &pattern, negated);
        }
        match expr {
            Expr::Path(_) | Expr::Variable(_) => {
                self.predicate(expr, Test::In, [Constant::Bool(!negated)], false)
            }
            Expr::Compare(comparison, operands) => {
                self.compare(&operands[0], *comparison, &operands[1], negated)
            }
            Expr::Between(operands) => Some(self.between(operands, negated)),
            Expr::InSet(value, list) => {
                self.predicate(value, Test::In, list.iter().filter_map(Constant::of), negated)
            }
            Expr::InList(value, items) => self.in_list(value, items, negated),
            Expr::InArray(operands) if !negated => self.in_array(&operands[0], &operands[1]),
            Expr::IsNull(value) if negated => self.predicate(value, Test::In, [], true),
            Expr::IsNull(value) => self.predicate(value, Test::In, [Constant::Null], false),
            Expr::Quantified(quantified) if !negated => Some(self.quantified(quantified)),
            Expr::Case(case) => Some(self.case(case, negated)),
            Expr::Call(function, arguments) => self.call(*function, arguments, negated),
            _ => None,
        }
    }

    fn compare(
        self,
        left: &Expr,
        comparison: Comparison,
        right: &Expr,
        negated: bool,
    ) -> Option<Expansion> {
        let (value, comparison, constant) = match (left, right) {
            (value, Expr::Literal(literal)) => (value, comparison, Constant::of(literal)?),
            (Expr::Literal(literal), value) => {
                (value, comparison.mirrored(), Constant::of(literal)?)
            }
            _ => return None,
        };
        let test = match comparison {
            Comparison::Eq | Comparison::Ne => Test::In,
            _ if matches!(constant, Constant::Bool(_)) => return None,
            Comparison::Ge => Test::AtLeast,
            Comparison::Gt => Test::Greater,
            Comparison::Le => Test::AtMost,
            Comparison::Lt => Test::Less,
        };
        let negated = negated != (comparison == Comparison::Ne);
        let is_at_most = match test {
            Test::AtLeast | Test::Greater => negated,
            _ => !negated,
        };
        match (value, &constant) {
            (_, &Constant::Bool(truth)) if value.known_type() == Some(Type::Bool) => {
                return Some(self.signed(value, truth == negated));
            }
            (Expr::Call(Function::Distance, places), _) if is_at_most => {
                if let Some(circle) = self.circle(places, &constant) {
                    return Some(circle);
                }
            }
            (Expr::Call(Function::Abs, difference), _) if is_at_most => {
                if let Some(range) = self.near(&difference[0], &constant) {
                    return Some(range);
                }
            }
            _ => {}
        }
        self.predicate(value, test, [constant], negated)
    }

    fn between(self, [value, low, high]: &[Expr; 3], negated: bool) -> Expansion {
        let sides = [(Comparison::Ge, low), (Comparison::Le, high)].map(|(side, bound)| {
            // The value is expanded twice, which must not double again at each level.
            let this = Self { must_be_exact: false, ..self };
            let expansion = match value.known_type() {
                Some(Type::Bool) => None,
                _ => this.compare(value, side, bound, negated),
            };
            expansion.unwrap_or_else(Expansion::widened)
        });
        if negated { any(sides) } else { all(sides) }
    }

    fn in_list(self, value: &Expr, items: &[Expr], negated: bool) -> Option<Expansion> {
        if let Expr::Literal(Literal::String(text)) = value
            && text.len() > needles::MAX_NEEDLE_BYTES
        {
            return None;
        } else if let Expr::Literal(_) = value {
            let each = |item| self.compare(value, Comparison::Eq, item, negated);
            let each = items.iter().map(|item| each(item).unwrap_or_else(Expansion::widened));
            return Some(if negated { all(each) } else { any(each) });
        }
        let literals =
            items.iter().map(|item| if let Expr::Literal(it) = item { Some(it) } else { None });
        let literals: Vec<&Literal> = literals.collect::<Option<_>>()?;
        if negated && literals.contains(&&Literal::Null) {
            return Some(Expansion::truth(false));
        }
        self.predicate(value, Test::In, literals.into_iter().filter_map(Constant::of), negated)
    }

    /// `'x' IN tags` is true just when `ANY t IN tags SATISFIES t = 'x' END` is, and has no limit.
    fn in_array(self, element: &Expr, array: &Expr) -> Option<Expansion> {
        let Expr::Literal(literal) = element else { return None };
        let variable = SmolStr::new_static("_");
        let element =
            Expr::Variable(AttributePath { name: variable.clone(), steps: [].into() }.into());
        let condition = Expr::Literal(Literal::Null);
        let quantified = Quantified { every: false, variable, array: array.clone(), condition };
        let scope = [self.scope, &[&quantified]].concat();
        let inner = Expander { scope: &scope, ..self };
        inner.predicate(&element, Test::In, [Constant::of(literal)?], false)
    }

    fn quantified(self, quantified: &Quantified) -> Expansion {
        let scope = [self.scope, &[quantified]].concat();
        let inner = Expander { scope: &scope, must_be_exact: false };
        let mut some = inner.signed(&quantified.condition, false);
        if quantified.every {
            let length = Expr::Call(Function::Length, [quantified.array.clone()].into());
            let empty = self.predicate(&length, Test::In, [Constant::Int(0)], false);
            some = any([some, empty.unwrap_or_else(Expansion::widened)]);
        }
        some.inexact()
    }

    fn case(self, Case { subject, branches, otherwise }: &Case, negated: bool) -> Expansion {
        let inner = Self { must_be_exact: false, ..self };
        let taken = branches.iter().map(|[when, then]| {
            let when = match subject {
                None => Some(inner.signed(when, false)),
                Some(subject @ Expr::Path(_)) => {
                    inner.compare(subject, Comparison::Eq, when, false)
                }
                Some(_) => None,
            };
            all(when.into_iter().chain([inner.signed(then, negated)]))
        });
        any(taken.chain([inner.signed(otherwise, negated)])).inexact()
    }

    fn call(self, function: Function, arguments: &[Expr], negated: bool) -> Option<Expansion> {
        match (function, arguments) {
            // This is what `IS TRUE` and `IS FALSE` are read as.
            (Function::Coalesce, [condition, Expr::Literal(Literal::Bool(otherwise))])
                if *otherwise == negated =>
            {
                Some(Self { must_be_exact: false, ..self }.signed(condition, negated))
            }
            (Function::InPolygon, [lat, lon, Expr::Literal(Literal::String(text))]) if !negated => {
                self.within([lat, lon], Area::parse(text).ok()?.bounds())
            }
            _ => None,
        }
    }

    fn pattern(self, value: &Expr, pattern: &Pattern, negated: bool) -> Option<Expansion> {
        let (view, needs) = match pattern {
            Pattern::Like(like) => (View::Value, like.needs()),
            Pattern::Regexp(regexp) => (View::Value, regexp.needs()),
            Pattern::Words(words) => (View::Words, words.needs()),
            Pattern::Network(_) if negated => return None,
            Pattern::Network(network) => return self.network(value, network),
        };
        needles::expand(&Attribute::of(value, view, self.scope)?, needs, negated)
    }

    /// An address is in a network if its first parts are the network's, and the next is in a range.
    fn network(self, value: &Expr, network: &Network) -> Option<Expansion> {
        let mut parts = Vec::new();
        for part in AddressPart::all(network.is_ipv4) {
            let attribute = Attribute::of(value, View::Address(part), self.scope)?;
            let [first, last] = [network.bits.start(), network.bits.end()].map(|&it| part.of(it));
            if first != last {
                parts.push(Expansion::range(attribute, [first, last].map(Number::from)));
                break;
            }
            parts.push(Expansion::of(attribute, Test::In, [Constant::number(first.into())], false));
        }
        Some(all(parts))
    }

    fn circle(self, places: &[Expr], metres: &Constant) -> Option<Expansion> {
        let point = |lat: &Expr, lon: &Expr| match (lat, lon) {
            (Expr::Literal(Literal::Number(lat)), Expr::Literal(Literal::Number(lon))) => {
                Point::new(lat.as_f64(), lon.as_f64())
            }
            _ => None,
        };
        let [a, b, c, d] = places else { return None };
        let (centre, other) = point(c, d).zip(Some([a, b])).or(point(a, b).zip(Some([c, d])))?;
        self.within(other, centre.bounds_within(metres.scalar().number()?.as_f64()))
    }

    /// `abs(x - 20) < 2` is a circle in one dimension.
    fn near(self, difference: &Expr, reach: &Constant) -> Option<Expansion> {
        let Expr::Arithmetic(Operator::Subtract, sides) = difference else { return None };
        let ([value, Expr::Literal(Literal::Number(centre))]
        | [Expr::Literal(Literal::Number(centre)), value]) = &**sides
        else {
            return None;
        };
        let (centre, reach) = (centre.as_f64(), reach.scalar().number()?.as_f64().abs());
        // This is far more than rounding takes.
        let reach = reach + (centre.abs() + reach) * 1e-12;
        let ends = [centre - reach, centre + reach]
            .map(|end| Number::Float(end.clamp(f64::MIN, f64::MAX)));
        Some(Expansion::range(Attribute::of(value, View::Value, self.scope)?, ends).inexact())
    }

    fn within(self, place: [&Expr; 2], boxes: Vec<Bounds>) -> Option<Expansion> {
        let [lat, lon] = place.map(|degrees| Attribute::of(degrees, View::Value, self.scope));
        let attributes = [lat?, lon?];
        let each = boxes.into_iter().map(|Bounds { lat, lon }| {
            all(attributes.iter().zip([lat, lon]).map(|(attribute, range)| {
                let (low, high) = range.into_inner();
                Expansion::range(attribute.clone(), [low, high].map(Number::Float))
            }))
        });
        Some(any(each).inexact())
    }

    fn predicate(
        self,
        value: &Expr,
        test: Test,
        constants: impl IntoIterator<Item = Constant>,
        negated: bool,
    ) -> Option<Expansion> {
        Some(Expansion::of(
            Attribute::of(value, View::Value, self.scope)?,
            test,
            constants,
            negated,
        ))
    }
}

/// Whether `expr` plainly has no constant part to work out. Nearly every condition is so.
fn is_plain(expr: &Expr) -> bool {
    let is_stored = |expr: &Expr| matches!(expr, Expr::Path(_) | Expr::Envelope(_));
    let is_constant = |expr: &Expr| matches!(expr, Expr::Literal(_));
    let operands: &[Expr] = match expr {
        Expr::InSet(value, _) | Expr::Like(value, _) | Expr::Regexp(value, _) => {
            return is_stored(value);
        }
        Expr::Compare(_, operands) => &**operands,
        Expr::Between(operands) => &**operands,
        Expr::Call(_, operands) => operands,
        _ => return false,
    };
    operands.iter().any(is_stored) && operands.iter().all(|it| is_stored(it) || is_constant(it))
}
