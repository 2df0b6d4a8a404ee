//! Checks expressions against the schema of the events that they will meet.

use std::fmt::Display;

use bfsiena_model::ast::{Call, Expr, Function, abridge};
use bfsiena_model::{Filter, FilterError, Type};

use super::Report;
use super::schema::{Column, Schema};
use crate::columns::check_call;

/// Reports on one node. Each method takes the key that holds the text.
pub(super) struct Checker<'a, 'plan> {
    pub report: &'a mut Report<'plan>,
    pub node: usize,
}

impl Checker<'_, '_> {
    pub fn refuse(&mut self, key: &str, message: impl Display) {
        self.report.add(self.node, key, message);
    }

    pub fn value(&mut self, key: &str, text: &str, schema: &Schema) -> Column {
        let Some(expr) = self.parsed(key, Expr::parse(text)) else { return Column::Unknown };
        self.tree(key, &expr, schema);
        schema.result(&expr)
    }

    pub fn values(&mut self, key: &str, texts: &[String], schema: &Schema) -> Vec<Column> {
        texts.iter().map(|text| self.value(key, text, schema)).collect()
    }

    pub fn condition(&mut self, key: &str, text: &str, schema: &Schema) {
        let Some(filter) = self.parsed(key, Filter::parse(text)) else { return };
        self.tree(key, filter.expr(), schema);
        if let Err(fault) = expect(Type::Bool, [filter.expr()], schema) {
            self.refuse(key, fault);
        }
    }

    pub fn aggregate(&mut self, key: &str, text: &str, schema: &Schema) -> Column {
        let Some(call) = self.parsed(key, Call::parse(text)) else { return Column::Unknown };
        call.arguments.iter().for_each(|argument| self.tree(key, argument, schema));
        let result = check_call(&call).and_then(|()| aggregate_result(&call, schema));
        result.map_err(|fault| self.refuse(key, fault)).unwrap_or_default()
    }

    pub fn parsed<T>(&mut self, key: &str, result: Result<T, FilterError>) -> Option<T> {
        let refuse = |error: FilterError| {
            self.refuse(key, error.render().trim_start_matches("error: "));
        };
        result.map_err(refuse).ok()
    }

    fn tree(&mut self, key: &str, expr: &Expr, schema: &Schema) {
        expr.visit(&mut |node| {
            if !self.report.is_full()
                && let Err(fault) = check_node(node, schema)
            {
                self.refuse(key, fault);
            }
        });
    }
}

/// Only what the schema reveals is refused here, so that a filter which is good enough for a
/// subscription is good enough after any source.
fn check_node(node: &Expr, schema: &Schema) -> Result<(), String> {
    let compare = |value, others: &[Expr]| {
        others.iter().try_for_each(|other| check_comparison(value, other, schema))
    };
    match node {
        Expr::Path(path) => schema.resolve(path).map(drop),
        Expr::Compare(_, sides) => compare(&sides[0], &sides[1..]),
        Expr::Between(operands) => compare(&operands[0], &operands[1..]),
        Expr::InList(value, items) => compare(value, items),
        Expr::InSet(value, set) => {
            compare(value, &set.iter().cloned().map(Expr::Literal).collect::<Vec<_>>())
        }
        Expr::And(operands) | Expr::Or(operands) => expect(Type::Bool, operands, schema),
        Expr::Not(operand) => expect(Type::Bool, [&**operand], schema),
        Expr::Arithmetic(_, operands) => expect(Type::Number, &**operands, schema),
        Expr::Negate(operand) => expect(Type::Number, [&**operand], schema),
        Expr::Call(Function::Abs | Function::Round | Function::Distance, all) => {
            expect(Type::Number, all, schema)
        }
        Expr::Call(Function::InPolygon, all) => expect(Type::Number, &all[..2], schema),
        Expr::Call(
            Function::Lower | Function::Upper | Function::HasWords | Function::HasPhrase,
            all,
        ) => expect(Type::String, all, schema),
        Expr::ComputedPattern(_, both) => expect(Type::String, &**both, schema),
        Expr::Concat(both) => both.iter().try_for_each(|part| match schema.type_of(part) {
            Some(found @ (Type::Array | Type::Object)) => {
                Err(format!("{} is {found}, which `||` cannot join", quote(part)))
            }
            _ => Ok(()),
        }),
        Expr::Like(value, _) | Expr::Regexp(value, _) => expect(Type::String, [&**value], schema),
        Expr::InArray(operands) => expect(Type::Array, &operands[1..], schema),
        Expr::Quantified(quantified) => expect(Type::Array, [&quantified.array], schema),
        _ => Ok(()),
    }
}

fn expect<'a>(
    wanted: Type,
    operands: impl IntoIterator<Item = &'a Expr>,
    schema: &Schema,
) -> Result<(), String> {
    let mut columns = operands.into_iter().filter(|operand| is_column(operand));
    columns.try_for_each(|column| match schema.type_of(column) {
        Some(found) if found != wanted => {
            Err(format!("{} is {found}, where {wanted} is needed", quote(column)))
        }
        _ => Ok(()),
    })
}

fn check_comparison(left: &Expr, right: &Expr, schema: &Schema) -> Result<(), String> {
    match (schema.type_of(left), schema.type_of(right)) {
        (Some(a), Some(b)) if a != b && (is_column(left) || is_column(right)) => {
            let (left, right) = (quote(left), quote(right));
            Err(format!("{left} is {a} and {right} is {b}; to compare them, use CAST"))
        }
        _ => Ok(()),
    }
}

fn aggregate_result(call: &Call, schema: &Schema) -> Result<Column, String> {
    let of_numbers =
        |result| expect(Type::Number, call.arguments.first(), schema).map(|()| Column::of(result));
    match call.name.as_str() {
        "sum" | "avg" | "median" | "stddev" | "approx_quantile" | "approx_median"
        | "decayed_sum" | "decayed_avg" => of_numbers(Some(Type::Number)),
        "histogram" | "haar" => of_numbers(None),
        "count" | "approx_count_distinct" | "decayed_count" => Ok(Column::Of(Type::Number)),
        "min" | "max" | "first" | "last" => {
            Ok(call.arguments.first().map(|value| schema.result(value)).unwrap_or_default())
        }
        "collect" => Ok(Column::Of(Type::Array)),
        _ => Ok(Column::Unknown),
    }
}

fn is_column(expr: &Expr) -> bool {
    matches!(expr, Expr::Path(_))
}

fn quote(expr: &Expr) -> String {
    format!("`{}`", abridge(&expr.to_string()))
}
