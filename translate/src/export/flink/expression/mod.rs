//! The filter language in Flink SQL.
//!
//! Every type is known here, so what the engine decides for each event is decided once: a
//! comparison of two types becomes a constant, and arithmetic on text becomes null.

mod like;
mod number;

use bfsiena_model::Number;
use bfsiena_model::ast::{
    AttributePath, Case, CastType, Comparison, EnvelopeName, Expr, Function, Literal, Step,
};

use super::refusal::{Refusal, Result};
use super::relation::{Column, Precision, Relation, envelope_column};
use super::schema::untyped;
use super::syntax::{bare, identifier, string};
use super::time::{self, Zone};
use super::value::{Held, Type, Value};

/// Some translations repeat their operand, so nesting them can double the text at each level.
const MAX_SQL_BYTES: usize = 4 << 20;
const AT_THE_BROKER: &str = "it works in the `where` of a subscription, which the broker tests";

/// What names mean.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    rows: Rows<'a>,
    zone: &'a Zone,
}

#[derive(Clone, Copy)]
enum Rows<'a> {
    Of(&'a Relation),
    /// The sides of a join, by name.
    Pair(&'a [(&'a str, Relation); 2]),
}

impl<'a> Scope<'a> {
    pub fn of(relation: &'a Relation, zone: &'a Zone) -> Self {
        Self { rows: Rows::Of(relation), zone }
    }

    pub fn of_pair(sides: &'a [(&'a str, Relation); 2], zone: &'a Zone) -> Self {
        Self { rows: Rows::Pair(sides), zone }
    }

    /// A condition's text, as it stands after `WHERE`.
    pub fn test(self, text: &str) -> Result<String> {
        Ok(self.condition(&Expr::parse(text)?)?.sql)
    }

    /// The attribute that an expression's text gives.
    pub fn column(self, name: &str, text: &str) -> Result<Column> {
        Ok(Column { name: name.into(), value: stored(self.held(&Expr::parse(text)?)?) })
    }

    /// The event time that an expression's text gives.
    pub fn time(self, text: &str, precision: Precision) -> Result<Value> {
        let expr = Expr::parse(text)?;
        let value = match expr {
            Expr::Envelope(name) if precision == Precision::Floored => self.envelope(name),
            _ => self.held(&expr)?,
        };
        Ok(self.zone.read(&value, precision))
    }

    /// The value, with no [`Type::TimeText`].
    pub fn value(self, expr: &Expr) -> Result<Value> {
        let value = self.held(expr)?;
        Ok(if let Type::TimeText(_) = value.ty { self.zone.spelt(value) } else { value })
    }

    /// The same, except that an attribute comes as Flink holds it.
    pub fn held(self, expr: &Expr) -> Result<Value> {
        if let Some(time) = expr.constant_time() {
            return time::literal(time);
        }
        let value = match expr {
            Expr::Literal(literal) => constant(literal)?,
            Expr::Interval(length) => number::literal(Number::Float(length.as_secs_f64())),
            Expr::TimeCast(operand, reading) => {
                Zone::of(expr, reading)?.read(&self.held(operand)?, Precision::Exact)
            }
            Expr::Shift(operator, operands) => {
                time::shifted(expr, &self.held(&operands[0])?, *operator, &operands[1])?
            }
            Expr::Path(path) => self.path(path)?,
            Expr::Envelope(EnvelopeName::Time)
                if self.envelope(EnvelopeName::Time).ty != Type::Null =>
            {
                let refusal = Refusal::of(expr, "it has microseconds, and Flink's times have none");
                return Err(refusal.hint("it can be the time of a tumbling or sliding window"));
            }
            Expr::Envelope(name) => self.envelope(*name),
            Expr::Arithmetic(..) | Expr::Negate(_) => number::arithmetic(self, expr)?,
            Expr::Concat(operands) => {
                let text = |operand| self.cast(expr, operand, CastType::String);
                match [text(&operands[0])?, text(&operands[1])?] {
                    [a, b] if a.ty == Type::String && b.ty == Type::String => {
                        Value::new(Type::String, format!("({a} || {b})"))
                    }
                    _ => Value::null(Type::Null),
                }
            }
            Expr::Cast(operand, to) => self.cast(expr, operand, *to)?,
            Expr::Case(case) => self.case(expr, case)?,
            Expr::Call(function, arguments) => self.call(expr, *function, arguments)?,
            _ => Value::new(Type::Bool, self.predicate(expr)?),
        };
        check_size(&value.sql).map(|()| value)
    }

    fn condition(self, expr: &Expr) -> Result<Value> {
        let value = self.held(expr)?;
        Ok(if value.ty == Type::Bool { value } else { Value::null(Type::Bool) })
    }

    fn predicate(self, expr: &Expr) -> Result<String> {
        let condition = |operand: &Expr| Ok(self.condition(operand)?.sql);
        let against = |value: &Value, comparison, other: &Expr| {
            compare(value, comparison, &self.value(other)?).ok_or_else(|| unlike(expr))
        };
        match expr {
            Expr::And(all) => joined(all.iter().map(condition), " AND "),
            Expr::Or(any) => joined(any.iter().map(condition), " OR "),
            Expr::Not(operand) => Ok(format!("(NOT {})", condition(operand)?)),
            Expr::Compare(comparison, operands) => {
                against(&self.value(&operands[0])?, *comparison, &operands[1])
            }
            Expr::Between(operands) => {
                let value = self.value(&operands[0])?;
                let bounds = [(Comparison::Ge, &operands[1]), (Comparison::Le, &operands[2])];
                joined(
                    bounds.map(|(comparison, bound)| against(&value, comparison, bound)),
                    " AND ",
                )
            }
            Expr::InSet(value, set) => in_set(&self.value(value)?, set),
            Expr::InList(value, items) => {
                let value = self.value(value)?;
                joined(items.iter().map(|item| against(&value, Comparison::Eq, item)), " OR ")
            }
            Expr::Like(value, pattern) => Ok(match self.value(value)? {
                text if text.ty == Type::String => like::test(&text, pattern),
                other => unless_null(&[&other], false),
            }),
            Expr::IsNull(operand) => Ok(format!("({} IS NULL)", self.held(operand)?)),
            Expr::IsMissing(_) => {
                Err(Refusal::of(expr, "to Flink, what is absent is null").hint(AT_THE_BROKER))
            }
            Expr::Regexp(..) | Expr::ComputedPattern(..) => {
                Err(Refusal::of(expr, "Flink reads patterns in another way").hint(AT_THE_BROKER))
            }
            _ => Err(Refusal::of(expr, "Flink has nothing like it").hint(AT_THE_BROKER)),
        }
    }

    fn path(self, path: &AttributePath) -> Result<Value> {
        let absent = || untyped(&Expr::Path(path.clone()).to_string());
        let (relation, name, steps) = match (self.rows, &*path.steps) {
            (Rows::Of(relation), steps) => (relation, &path.name, steps),
            (Rows::Pair(sides), [Step::Name(name), steps @ ..]) => {
                let side = sides.iter().find(|(side, _)| *side == path.name);
                (&side.ok_or_else(absent)?.1, name, steps)
            }
            (Rows::Pair(_), _) => return Err(unlike(&Expr::Path(path.clone()))),
        };
        let mut value = relation.get(name).ok_or_else(absent)?.clone();
        for step in steps {
            value = match (step, &value.ty) {
                (Step::Name(name), Type::Object(fields)) => {
                    let (_, ty) = fields.iter().find(|(it, _)| it == name).ok_or_else(absent)?;
                    Value::new(ty.clone(), format!("{value}.{}", identifier(name)))
                }
                (&Step::Index(index), Type::Array(ty)) if index < i32::MAX as usize => {
                    Value::new((**ty).clone(), format!("{value}[{}]", index + 1))
                }
                (_, Type::Unfit(_)) => break,
                _ => Value::null(Type::Null),
            };
        }
        if !value.ty.is_declared() {
            value.ty.check_whole()?;
        }
        Ok(value)
    }

    fn envelope(self, name: EnvelopeName) -> Value {
        match self.rows {
            Rows::Of(relation) if relation.envelope.contains(&name) => {
                let Value { sql, ty } = envelope_column(name);
                Value::new(ty, format!("{}{sql}", relation.qualifier))
            }
            _ => Value::null(Type::Null),
        }
    }

    fn cast(self, expr: &Expr, operand: &Expr, to: CastType) -> Result<Value> {
        if to == CastType::Time {
            return Ok(Zone::utc().read(&self.held(operand)?, Precision::Exact));
        }
        let value = self.value(operand)?;
        let refuse = |from| Err(Refusal::of(expr, format_args!("Flink converts {from} otherwise")));
        Ok(match (to, &value.ty) {
            (_, Type::Null | Type::Array(_) | Type::Object(_)) => Value::null(Type::Null),
            (CastType::String, Type::Float) => return refuse("floats"),
            (CastType::String, Type::Time) => self.zone.spelt(value),
            (CastType::String, Type::Bool) => {
                Value::new(Type::String, format!("LOWER({})", value.widened(&Type::String)))
            }
            (CastType::String, _) => value.widened(&Type::String),
            (_, Type::Time) => return refuse("times"),
            (CastType::Bool, Type::Bool) => value,
            (CastType::Bool, Type::String) => return refuse("text"),
            (CastType::Bool, _) => Value::new(
                Type::Bool,
                format!("CASE WHEN {value} = 0 THEN FALSE WHEN {value} = 1 THEN TRUE END"),
            ),
            (CastType::Int, _) => number::to_int(value),
            _ => number::to_float(value),
        })
    }

    fn case(self, expr: &Expr, case: &Case) -> Result<Value> {
        let subject = case.subject.as_ref().map(|subject| self.value(subject)).transpose()?;
        let results = case.branches.iter().map(|[_, then]| then).chain([&case.otherwise]);
        let (ty, results) = self.alike(expr, results)?;
        let mut sql = String::from("CASE");
        for ([when, _], then) in case.branches.iter().zip(&results) {
            let when = match &subject {
                Some(subject) => compare(subject, Comparison::Eq, &self.value(when)?)
                    .ok_or_else(|| unlike(expr))?,
                None => self.condition(when)?.sql,
            };
            sql += &format!(" WHEN {} THEN {then}", bare(&when));
            check_size(&sql)?;
        }
        Ok(Value::new(ty, format!("{sql} ELSE {} END", results[case.branches.len()])))
    }

    fn call(self, expr: &Expr, function: Function, arguments: &[Expr]) -> Result<Value> {
        if function == Function::Coalesce {
            let (ty, values) = self.alike(expr, arguments)?;
            let list = joined(values.into_iter().map(|value| Ok(value.sql)), ", ")?;
            return Ok(Value::new(ty, format!("COALESCE{list}")));
        }
        let first = self.value(&arguments[0])?;
        let apply = |name, ty| Value::new(ty, format!("{name}({})", bare(&first.sql)));
        Ok(match (function, &first.ty) {
            (Function::InCidr | Function::HasWords | Function::HasPhrase, _)
            | (Function::Distance | Function::InPolygon, _)
            | (Function::Length, Type::Object(_)) => {
                return Err(Refusal::of(expr, "Flink has nothing like it").hint(AT_THE_BROKER));
            }
            (Function::Lower, Type::String) => apply("LOWER", Type::String),
            (Function::Upper, Type::String) => apply("UPPER", Type::String),
            (Function::Length, Type::String) => apply("CHAR_LENGTH", Type::Int),
            (Function::Length, Type::Array(_)) => apply("CARDINALITY", Type::Int),
            (Function::Abs, ty) if ty.is_number() => number::abs(first),
            (Function::Round, ty) if ty.is_number() => {
                number::round(expr, first, arguments.get(1))?
            }
            _ => Value::null(Type::Null),
        })
    }

    /// The values that `expr` chooses from, in the one type that a column can have.
    fn alike<'e>(
        self,
        expr: &Expr,
        choices: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<(Type, Vec<Value>)> {
        let (mut ty, mut values, mut size) = (Type::Null, Vec::new(), 0);
        for choice in choices {
            let value = self.value(choice)?;
            let mixed = || Refusal::of(expr, "it gives several types, and a column has one");
            ty = ty.common(&value.ty).ok_or_else(mixed)?;
            size += value.sql.len();
            check_length(size)?;
            values.push(value);
        }
        let values = values.into_iter().map(|value| value.widened(&ty)).collect();
        Ok((ty, values))
    }
}

/// A value as an attribute, which is never a time.
pub fn stored(value: Value) -> Value {
    if value.ty == Type::Time {
        Value::new(Type::TimeText(Held::Computed), value.sql)
    } else {
        value
    }
}

/// `None` for two arrays or two objects, unless they are compared for order.
pub fn compare(left: &Value, comparison: Comparison, right: &Value) -> Option<String> {
    let is_equality = matches!(comparison, Comparison::Eq | Comparison::Ne);
    let symbol = match comparison {
        Comparison::Eq => "=",
        Comparison::Ne => "<>",
        Comparison::Lt => "<",
        Comparison::Le => "<=",
        Comparison::Gt => ">",
        Comparison::Ge => ">=",
    };
    Some(match (&left.ty, &right.ty, left.ty.common(&right.ty)) {
        (Type::Null, ..) | (_, Type::Null, _) => Value::null(Type::Bool).sql,
        (Type::Array(_), Type::Array(_), _) | (Type::Object(_), Type::Object(_), _)
            if is_equality =>
        {
            return None;
        }
        (.., Some(ty)) if is_equality || is_ordered(&ty) => {
            format!("({} {symbol} {})", left.clone().widened(&ty), right.clone().widened(&ty))
        }
        _ => unless_null(&[left, right], comparison == Comparison::Ne),
    })
}

pub fn is_ordered(ty: &Type) -> bool {
    ty.is_number() || matches!(ty, Type::String | Type::Time | Type::TimeText(_))
}

pub fn constant(literal: &Literal) -> Result<Value> {
    Ok(match literal {
        Literal::Null => Value::null(Type::Null),
        Literal::Bool(truth) => Value::new(Type::Bool, if *truth { "TRUE" } else { "FALSE" }),
        Literal::Number(number) => number::literal(*number),
        Literal::String(text) => Value::new(Type::String, string(text)),
        Literal::Time(time) => time::literal(*time)?,
    })
}

fn in_set(value: &Value, set: &[Literal]) -> Result<String> {
    let mut items = set.iter().map(constant).collect::<Result<Vec<_>>>()?;
    items.retain(|item| value.ty != Type::Null && value.ty.common(&item.ty).is_some());
    if items.is_empty() {
        return Ok(unless_null(&[value], false));
    }
    let ty = items.iter().fold(value.ty.clone(), |ty, item| ty.common(&item.ty).unwrap_or(ty));
    let list = joined(items.into_iter().map(|item| Ok(item.widened(&ty).sql)), ", ")?;
    Ok(format!("({} IN {list})", value.clone().widened(&ty)))
}

/// A result that the types alone have settled, and that a null still makes unknown.
fn unless_null(operands: &[&Value], truth: bool) -> String {
    let present: Vec<_> = operands.iter().map(|it| format!("{it} IS NOT NULL")).collect();
    format!("CASE WHEN {} THEN {} END", present.join(" AND "), if truth { "TRUE" } else { "FALSE" })
}

/// In parentheses.
fn joined(parts: impl IntoIterator<Item = Result<String>>, separator: &str) -> Result<String> {
    let mut sql = String::new();
    for part in parts {
        sql += if sql.is_empty() { "(" } else { separator };
        sql += &part?;
        check_size(&sql)?;
    }
    Ok(sql + ")")
}

fn unlike(expr: &Expr) -> Refusal {
    Refusal::of(expr, "Flink compares arrays and objects in another way")
}

fn check_size(sql: &str) -> Result<()> {
    check_length(sql.len())
}

fn check_length(bytes: usize) -> Result<()> {
    if bytes <= MAX_SQL_BYTES {
        return Ok(());
    }
    let message = format!("an expression would take over {} MiB of SQL", MAX_SQL_BYTES >> 20);
    Err(Refusal::new(message).hint("compute its parts in `map` nodes of their own"))
}
