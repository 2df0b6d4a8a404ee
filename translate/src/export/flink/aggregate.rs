//! The aggregates that Flink computes as the engine does.

use bfsiena_model::ast::Call;

use super::expression::{Scope, is_ordered};
use super::refusal::{Refusal, Result};
use super::syntax::bare;
use super::value::{Type, Value};

const KNOWN: [&str; 6] = ["count", "sum", "avg", "min", "max", "median"];

/// A value of the wrong type is skipped, and here that is all of them or none.
pub fn aggregate(scope: Scope, text: &str) -> Result<Value> {
    let call = Call::parse(text)?;
    if !KNOWN.contains(&call.name.as_str()) {
        let refusal = Refusal::of(text, "Flink has no aggregate that gives the same result");
        return Err(refusal.hint(format_args!("these do: {}", KNOWN.join(", "))));
    }
    let Some(argument) = call.arguments.first() else {
        return Ok(Value::new(Type::Int, "COUNT(*)"));
    };
    // Times rank by their instants, and not as their text does.
    let ranks = matches!(call.name.as_str(), "min" | "max");
    let mut value = if ranks { scope.held(argument)? } else { scope.value(argument)? };
    if call.is_distinct {
        value = value.key().map_err(|Refusal(reason)| Refusal::of(text, reason))?;
    }
    let distinct = if call.is_distinct { "DISTINCT " } else { "" };
    let apply = |name: &str, ty: &Type| {
        format!("{name}({distinct}{})", bare(&value.clone().widened(ty).sql))
    };
    let total = if value.ty == Type::Float { Type::Float } else { Type::Wide };
    let (count, sum) = (apply("COUNT", &value.ty), Value::new(total.clone(), apply("SUM", &total)));
    Ok(match call.name.as_str() {
        "count" => Value::new(Type::Int, count),
        "min" if is_ordered(&value.ty) => Value::new(value.ty.clone(), apply("MIN", &value.ty)),
        "max" if is_ordered(&value.ty) => Value::new(value.ty.clone(), apply("MAX", &value.ty)),
        "sum" if value.ty.is_number() => sum,
        // Flink's own mean of integers is an integer.
        "avg" if value.ty.is_number() => {
            Value::new(Type::Float, format!("({} / {count})", sum.widened(&Type::Float)))
        }
        "median" if value.ty.is_number() => {
            Value::new(Type::Float, format!("PERCENTILE({}, 0.5)", value.widened(&Type::Float)))
        }
        _ => Value::null(Type::Null),
    })
}
