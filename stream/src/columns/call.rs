//! Checks a call, and binds its constants.

use std::cmp::Ordering;
use std::time::Duration;

use bfsiena_model::ast::{Call, Expr, Literal};
use bfsiena_model::{Number, Type};

use super::extreme::Extreme;
use super::function::Function;
use crate::aggregate::approx_distinct::ApproxDistinct;
use crate::aggregate::approx_quantile::ApproxQuantile;
use crate::aggregate::approx_top_k::ApproxTopK;
use crate::aggregate::collect::Collect;
use crate::aggregate::count::Count;
use crate::aggregate::decayed::Decayed;
use crate::aggregate::distinct::Distinct;
use crate::aggregate::end::End;
use crate::aggregate::haar::Haar;
use crate::aggregate::histogram::Histogram;
use crate::aggregate::median::Median;
use crate::aggregate::micro_clusters::MicroClusters;
use crate::aggregate::min_wise::MinWise;
use crate::aggregate::reservoir::Reservoir;
use crate::aggregate::stddev::Stddev;
use crate::aggregate::sum::{Avg, SumOrNull};
use crate::aggregate::table::Table;
use crate::units::parse_duration;

/// The most values of a sample, frequent items, or kept coefficients.
const MAX_KEPT: usize = 65_536;
const MAX_BOUNDS: usize = 1_024;
/// Low, because one point may cost a comparison of every two clusters.
const MAX_CLUSTERS: usize = 256;

const ANY: &[Type] = &[];
const NUMBER: &[Type] = &[Type::Number];
const ORDERED: &[Type] = &[Type::Number, Type::String, Type::Time];

/// Each aggregate's name, and its arguments as a message shows them.
const SIGNATURES: [(&str, &str); 25] = [
    ("count", "* or value"),
    ("sum", "number"),
    ("min", "value"),
    ("max", "value"),
    ("avg", "number"),
    ("median", "number"),
    ("stddev", "number"),
    ("first", "value"),
    ("last", "value"),
    ("collect", "* or value"),
    ("approx_count_distinct", "value"),
    ("approx_quantile", "number, quantile"),
    ("approx_median", "number"),
    ("approx_top_k", "value, k"),
    ("insert_only", "id, value"),
    ("insert_delete", "id, value, deleted"),
    ("additive", "id, number"),
    ("decayed_count", "value, factor, 'period'"),
    ("decayed_sum", "number, factor, 'period'"),
    ("decayed_avg", "number, factor, 'period'"),
    ("reservoir", "value, k [, seed]"),
    ("min_wise", "value, k"),
    ("histogram", "number, bound, ..."),
    ("micro_clusters", "max, radius, number, ..."),
    ("haar", "number [, keep]"),
];

/// The names of the aggregates.
pub const NAMES: &[&str] = &{
    let mut names = [""; SIGNATURES.len()];
    let mut at = 0;
    while at < names.len() {
        names[at] = SIGNATURES[at].0;
        at += 1;
    }
    names
};

/// Says what is wrong with a call, if that can be told without an event.
pub fn check_call(call: &Call) -> Result<(), String> {
    bind(call).map(drop)
}

/// The call's function, and those of its arguments that come from each row. `*` has none.
pub(super) fn bind(call: &Call) -> Result<(Function, Vec<Expr>), String> {
    let name = call.name.as_str();
    let Some((_, signature)) = SIGNATURES.iter().find(|(known, _)| *known == name) else {
        return Err(unknown(name));
    };
    let mut binder = Binder { inputs: Vec::new() };
    match binder.function(call) {
        Ok(Some(function)) => Ok((function, binder.inputs)),
        Ok(None) => Err(format!("wrong arguments: write {name}({signature})")),
        Err(problem) => Err(format!("in {name}({signature}), {problem}")),
    }
}

fn unknown(name: &str) -> String {
    format!("unknown aggregate `{name}`{}", crate::plan::suggest(name, NAMES.iter().copied()))
}

struct Binder {
    inputs: Vec<Expr>,
}

type Problem = Box<dyn std::error::Error>;

impl Binder {
    /// `None` if the number of arguments is wrong.
    fn function(&mut self, call: &Call) -> Result<Option<Function>, Problem> {
        let (name, arguments) = (call.name.as_str(), &call.arguments[..]);
        if call.is_distinct && !matches!(name, "count" | "sum" | "avg" | "min" | "max") {
            return Err("DISTINCT is not allowed: it goes with count, sum, avg, min and max".into());
        }
        match (name, arguments) {
            ("count", []) if !call.is_distinct => Ok(Some(Function::Count(Count))),
            ("collect", []) => Ok(Some(Function::Collect(Collect))),
            (_, [value]) => {
                let Some((function, types)) = of_one(name, call.is_distinct)? else {
                    return Ok(None);
                };
                self.input(value, types)?;
                Ok(Some(function))
            }
            _ => self.of_several(name, arguments),
        }
    }

    fn of_several(&mut self, name: &str, arguments: &[Expr]) -> Result<Option<Function>, Problem> {
        Ok(Some(match (name, arguments) {
            ("approx_quantile", [value, q]) => {
                self.input(value, NUMBER)?;
                Function::ApproxQuantile(ApproxQuantile::new(number(q, "the quantile")?.as_f64())?)
            }
            ("approx_top_k", [value, k]) => {
                self.input(value, ANY)?;
                Function::ApproxTopK(ApproxTopK { k: size(k, "k", MAX_KEPT)? })
            }
            ("insert_only", [id, value]) => {
                self.input(id, ANY)?.input(value, ANY)?;
                Function::InsertOnly(Table::insert_only())
            }
            ("insert_delete", [id, value, deleted]) => {
                self.input(id, ANY)?.input(value, ANY)?.input(deleted, &[Type::Bool])?;
                Function::InsertDelete(Table::insert_delete())
            }
            ("additive", [id, increment]) => {
                self.input(id, ANY)?.input(increment, NUMBER)?;
                Function::Additive(Table::additive())
            }
            ("decayed_count" | "decayed_sum" | "decayed_avg", [value, factor, per]) => {
                self.input(value, if name == "decayed_count" { ANY } else { NUMBER })?;
                let decayed = Decayed::new(number(factor, "the factor")?.as_f64(), period(per)?)?;
                match name {
                    "decayed_count" => Function::DecayedCount(decayed),
                    "decayed_sum" => Function::DecayedSum(decayed),
                    _ => Function::DecayedAvg(decayed),
                }
            }
            ("reservoir", [value, k, seed @ ..]) if seed.len() <= 1 => {
                self.input(value, ANY)?;
                let seed =
                    seed.first().map_or(Ok(0), |seed| whole(seed, "the seed", 0, u64::MAX))?;
                Function::Reservoir(Reservoir { k: size(k, "k", MAX_KEPT)?, seed })
            }
            ("min_wise", [value, k]) => {
                self.input(value, ANY)?;
                Function::MinWise(MinWise { k: size(k, "k", MAX_KEPT)? })
            }
            ("histogram", [value, bounds @ ..]) => {
                self.input(value, NUMBER)?;
                Function::Histogram(histogram(bounds)?)
            }
            ("micro_clusters", [max, radius, point @ ..]) if !point.is_empty() => {
                point.iter().try_for_each(|x| self.input(x, NUMBER).map(drop))?;
                let (max, radius) =
                    (size(max, "max", MAX_CLUSTERS)?, number(radius, "the radius")?);
                Function::MicroClusters(MicroClusters::new(max, radius.as_f64())?)
            }
            ("haar", [value, keep]) => {
                self.input(value, NUMBER)?;
                Function::HaarSynopsis(Haar { keep: size(keep, "keep", MAX_KEPT)? })
            }
            _ => return Ok(None),
        }))
    }

    fn input(&mut self, argument: &Expr, types: &[Type]) -> Result<&mut Self, Problem> {
        let known = argument.known_type().filter(|&known| known != Type::Null);
        if let Some(known) = known.filter(|known| types != ANY && !types.contains(known)) {
            let wanted: Vec<_> = types.iter().map(Type::to_string).collect();
            return Err(format!("`{argument}` is {known}, not {}", wanted.join(" or ")).into());
        }
        self.inputs.push(argument.clone());
        Ok(self)
    }
}

/// The function that takes one argument under this name, and the types of that.
fn of_one(name: &str, is_distinct: bool) -> Result<Option<(Function, &'static [Type])>, Problem> {
    Ok(Some(match name {
        "count" if is_distinct => (Function::CountDistinct(Distinct(Count)), ANY),
        "sum" if is_distinct => (Function::SumDistinct(Distinct(SumOrNull)), NUMBER),
        "avg" if is_distinct => (Function::AvgDistinct(Distinct(Avg)), NUMBER),
        "count" => (Function::Count(Count), ANY),
        "sum" => (Function::Sum(SumOrNull), NUMBER),
        "avg" => (Function::Avg(Avg), NUMBER),
        "min" => (Function::Extreme(Extreme::new(Ordering::Less)), ORDERED),
        "max" => (Function::Extreme(Extreme::new(Ordering::Greater)), ORDERED),
        "median" => (Function::Median(Median), NUMBER),
        "stddev" => (Function::Stddev(Stddev), NUMBER),
        "first" => (Function::End(End::First), ANY),
        "last" => (Function::End(End::Last), ANY),
        "collect" => (Function::Collect(Collect), ANY),
        "approx_count_distinct" => (Function::ApproxDistinct(ApproxDistinct), ANY),
        "approx_median" => (Function::ApproxQuantile(ApproxQuantile::new(0.5)?), NUMBER),
        "haar" => (Function::Haar(Haar { keep: usize::MAX }), NUMBER),
        _ => return Ok(None),
    }))
}

fn histogram(bounds: &[Expr]) -> Result<Histogram, Problem> {
    if bounds.len() > MAX_BOUNDS {
        return Err(format!("there may be {MAX_BOUNDS} bounds, not {}", bounds.len()).into());
    }
    let bounds = bounds.iter().map(|bound| number(bound, "a bound"));
    Ok(Histogram::new(bounds.collect::<Result<_, _>>()?)?)
}

fn number(argument: &Expr, what: &str) -> Result<Number, Problem> {
    match argument {
        Expr::Literal(Literal::Number(number)) => Ok(*number),
        _ => Err(format!("{what} must be a constant number, not `{argument}`").into()),
    }
}

fn whole(argument: &Expr, what: &str, least: u64, most: u64) -> Result<u64, Problem> {
    let whole = number(argument, what)?.as_integer().and_then(|n| u64::try_from(n).ok());
    whole.filter(|n| (least..=most).contains(n)).ok_or_else(|| {
        format!("{what} must be a whole number from {least} to {most}, not {argument}").into()
    })
}

fn size(argument: &Expr, what: &str, most: usize) -> Result<usize, Problem> {
    whole(argument, what, 1, most as u64).map(|size| size as usize)
}

fn period(argument: &Expr) -> Result<Duration, Problem> {
    let Expr::Literal(Literal::String(text)) = argument else {
        return Err(format!("the period must be text such as '1m', not `{argument}`").into());
    };
    parse_duration(text).map_err(|problem| format!("the period is {argument}: {problem}").into())
}
