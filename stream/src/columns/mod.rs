//! The aggregates over rows, for SQL and pipeline files.

mod arguments;
mod call;
mod extreme;
mod function;
mod results;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use bfsiena_model::ast::Call;
use bfsiena_model::time::Reading;
use bfsiena_model::{Datum, Program};
use serde::{Deserialize, Serialize};

use self::arguments::{Arguments, Skip};
pub use self::call::{NAMES, check_call};
use self::function::{Function, Partial};
use crate::scalar::Scalar;
use crate::{Aggregate, Combine, Row, Time};

/// Several calls, as one aggregate.
#[derive(Default)]
pub struct Columns {
    columns: Vec<Column>,
    /// Each different first argument, where `None` is `*`, and the columns that have it.
    by_argument: Vec<(Option<Program>, Vec<usize>)>,
}

struct Column {
    function: Function,
    /// The arguments that it takes from each row, after the first.
    others: Vec<Program>,
}

/// The states of the calls.
#[derive(Clone, Serialize, Deserialize)]
pub struct Partials {
    partials: Box<[Partial]>,
    skipped: BTreeMap<usize, u64>,
}

/// The results of the calls.
pub struct Results {
    /// A float that overflowed is not finite, and fails to be written.
    pub values: Vec<Scalar>,
    /// For each call that met any, its index and how many values were of the wrong type.
    pub skipped: Vec<(usize, u64)>,
}

impl Columns {
    /// `min` and `max` read text by `times`.
    pub fn new(calls: &[Call], times: &Reading) -> Result<Self, String> {
        let (mut this, mut arguments) = (Self::default(), Vec::new());
        for (index, call) in calls.iter().enumerate() {
            let (mut function, inputs) = call::bind(call)?;
            if let Function::Extreme(extreme) = &mut function {
                extreme.times = times.clone();
            }
            let mut inputs = inputs.into_iter();
            let first = inputs.next();
            this.columns
                .push(Column { function, others: inputs.map(|it| Program::new(&it)).collect() });
            let at = arguments.iter().position(|other| *other == first).unwrap_or_else(|| {
                this.by_argument.push((first.as_ref().map(Program::new), Vec::new()));
                arguments.push(first);
                arguments.len() - 1
            });
            this.by_argument[at].1.push(index);
        }
        Ok(this)
    }

    /// Whether [`Combine`] may be used.
    pub fn combines(&self) -> bool {
        self.functions().all(Function::combines)
    }

    fn functions(&self) -> impl Iterator<Item = &Function> {
        self.columns.iter().map(|column| &column.function)
    }
}

impl Aggregate<Row> for Columns {
    type State = Partials;
    type Output = Results;

    fn start(&self) -> Partials {
        let partials = self.functions().map(Function::start).collect();
        Partials { partials, skipped: BTreeMap::new() }
    }

    #[inline]
    fn add(&self, state: &mut Partials, row: &Row, time: Time) {
        let event = row.view();
        for (argument, columns) in &self.by_argument {
            let first = &match argument {
                Some(argument) => argument.value(event),
                None => Datum::Object(event.attributes()),
            };
            if first.is_null() {
                continue;
            }
            for &index in columns {
                let Column { function, others } = &self.columns[index];
                let arguments = Arguments { first, others, event };
                let added = function.add(&mut state.partials[index], &arguments, time);
                if matches!(added, Err(Skip::WrongType)) {
                    *state.skipped.entry(index).or_default() += 1;
                }
            }
        }
    }

    fn finish(&self, state: &Partials) -> Results {
        let states = self.functions().zip(&state.partials);
        Results {
            values: states.map(|(function, partial)| function.finish(partial)).collect(),
            skipped: state.skipped.iter().map(|(&index, &count)| (index, count)).collect(),
        }
    }
}

impl Combine<Row> for Columns {
    fn combine(&self, state: &mut Partials, later: &Partials) {
        let pairs = state.partials.iter_mut().zip(&later.partials);
        for (function, (partial, later)) in self.functions().zip(pairs) {
            function.combine(partial, later);
        }
        for (&index, count) in &later.skipped {
            *state.skipped.entry(index).or_default() += count;
        }
    }

    fn is_large(&self) -> bool {
        self.functions().any(Function::is_large)
    }
}
