//! SQL, lowered to a plan.
//!
//! ```text
//! text -> syntax -> from, join -> unnest -> group, window -> select
//!                   events, join  unnest    window, having   order, limit, select, distinct
//! ```
//!
//! Each step appends the nodes named below it. Expressions are trees of the filter language, with
//! placeholders for what only a query can hold. A step replaces the placeholders that it knows,
//! and [`Lowering::print`] refuses the rest, so none reaches the plan.

mod bind;
mod bounds;
mod duration;
mod from;
mod group;
mod join;
mod scope;
mod select;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;
mod unnest;
mod window;

use std::fmt::Display;
use std::ops::Range;

use bfsiena_model::ast::{Call, Expr, Notes, Spanned, Term, abridge};
use bfsiena_model::{Filter, FilterError, FilterWarning};
use xxhash_rust::xxh3::xxh3_64;

use crate::columns;
use crate::plan::{Node, Op, Plan};
pub use bind::Binding;
use scope::Scope;

type Result<T> = std::result::Result<T, FilterError>;
type Span = Range<usize>;

/// The most columns, keys, aggregates, terms of an ordering, or items after `FROM`.
const MAX_LIST_ITEMS: usize = 1024;
/// The only table, and the name of the plan's source.
const EVENTS: &str = "events";

impl Plan {
    /// Lowers a query. The plan's first node is its only source, a subscription named `events`,
    /// and its last node gives the results.
    ///
    /// ```
    /// # use bfsiena_stream::Plan;
    /// Plan::from_sql("SELECT city, avg(temp) FROM events GROUP BY city, TUMBLE(at, '1h')")?;
    /// let error = Plan::from_sql("SELECT city, avg(temp) FROM events").unwrap_err();
    /// assert_eq!(error.span(), 7..11);
    /// # Ok::<(), bfsiena_model::FilterError>(())
    /// ```
    pub fn from_sql(text: &str) -> Result<Self> {
        Self::from_sql_with_warnings(text).map(|(plan, _)| plan)
    }

    /// The same, with what looks like a mistake in the query.
    #[doc(hidden)]
    pub fn from_sql_with_warnings(text: &str) -> Result<(Self, Vec<FilterWarning>)> {
        let calls = [columns::NAMES, &window::NAMES, &unnest::NAMES].concat();
        let (query, notes) = syntax::parse(text, &calls)?;
        let mut lowering =
            Lowering { text, notes: &notes, scope: Scope::default(), nodes: Vec::new() };
        lowering.from(&query)?;
        lowering.select(&query)?;
        lowering.carry_envelopes();
        let name = format!("query-{:08x}", xxh3_64(text.as_bytes()) as u32);
        let plan = Self { name, nodes: lowering.nodes, ..Self::default() };
        Ok((plan, notes.warnings))
    }
}

/// A plan in the making.
struct Lowering<'a> {
    text: &'a str,
    notes: &'a Notes,
    scope: Scope,
    nodes: Vec<Node>,
}

impl<'a> Lowering<'a> {
    /// Appends a node that reads the last one.
    fn push(&mut self, name: &str, op: Op) {
        let from = self.nodes.last().map(|last| last.name.clone()).into_iter().collect();
        self.push_after(from, name, op);
    }

    fn push_after(&mut self, from: Vec<String>, name: &str, op: Op) {
        let name = unused(name, |name| self.nodes.iter().any(|node| node.name == name));
        self.nodes.push(Node { name, from, op });
    }

    /// The call for which `node` stands, if it has one of these names.
    fn call(&self, node: &Expr, names: &[&str]) -> Option<(&'a Call, Span)> {
        match self.notes.term(node)? {
            (Term::Call(call), span) if names.contains(&call.name.as_str()) => Some((call, span)),
            _ => None,
        }
    }

    /// An expression as the plan holds it.
    fn print(&mut self, value: &Spanned) -> Result<String> {
        self.refuse_terms(&value.expr)?;
        self.scope.note_envelopes(&value.expr);
        let text = tree::without_capture(value.expr.clone()).to_string();
        // Putting an expression in place of its alias can pass a limit, or compare with NULL.
        Expr::parse(&text).map_err(|error| self.error(&value.span, error.message()))?;
        Ok(text)
    }

    /// The conjunction of `conditions`, unless there are none.
    fn print_all(&mut self, conditions: &[Spanned]) -> Result<Option<String>> {
        let Some(all) = tree::conjunction(conditions) else { return Ok(None) };
        let text = self.print(&all)?;
        Filter::parse(&text).map_err(|error| self.error(&all.span, error.message()))?;
        Ok(Some(text))
    }

    fn push_filter(&mut self, name: &str, conditions: &[Spanned]) -> Result<()> {
        if let Some(condition) = self.print_all(conditions)? {
            self.push(name, Op::Filter { condition });
        }
        Ok(())
    }

    fn refuse_terms(&self, expr: &Expr) -> Result<()> {
        let mut first = None;
        expr.visit(&mut |node| first = first.take().or_else(|| self.notes.term(node)));
        let Some((term, span)) = first else { return Ok(()) };
        let hint = match term {
            Term::Call(call) if window::NAMES.contains(&call.name.as_str()) => {
                "a window is an item of GROUP BY; select `window_start` and `window_end`"
            }
            Term::Call(call) if unnest::NAMES.contains(&call.name.as_str()) => {
                "write `FROM events, UNNEST(..) AS x`, and use `x`"
            }
            Term::Call(_) => "an aggregate goes in SELECT, HAVING or ORDER BY",
            Term::Envelope(..) => "write it without the alias",
        };
        Err(self.refuse(&span, "cannot stand here").with_hint(hint))
    }

    fn error(&self, span: &Span, message: impl Display) -> FilterError {
        FilterError::new(self.text, span.clone(), message)
    }

    /// An error that quotes the text at `span`, and goes on with `complaint`.
    fn refuse(&self, span: &Span, complaint: impl Display) -> FilterError {
        self.error(span, format!("`{}` {complaint}", abridge(&self.text[span.clone()])))
    }
}

/// `wanted`, with a number after it if it is taken.
fn unused(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let (mut name, mut number) = (wanted.to_owned(), 1);
    while is_taken(&name) {
        number += 1;
        name = format!("{wanted}_{number}");
    }
    name
}
