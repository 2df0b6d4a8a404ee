//! The filter language: SQL conditions over nested events.
//!
//! ```text
//! param, builder -> text -> lexer -> parser -> ast -> program  true, false or unknown
//!                                                  -> explain  the same, with reasons
//!                                                  -> print    text again
//! ```
//!
//! Every filter comes through the parser, which enforces `limits`. A result depends on the filter
//! and the event alone: no clock, locale or zone of the machine takes part.

mod arithmetic;
pub mod ast;
mod builder;
mod constant;
mod datum;
mod error;
mod explain;
mod function;
mod lexer;
mod limits;
mod memory;
mod names;
mod network;
mod param;
mod parser;
mod path;
mod pattern;
mod place;
mod print;
mod program;
mod regexp;
pub mod survey;
#[cfg(test)]
mod tests;
mod text;
mod times;
mod types;
mod walk;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

pub use builder::{Attribute, Condition, Location, attr, location};
pub use datum::Datum;
pub use error::{FilterError, FilterWarning};
pub use explain::Explanation;
pub use limits::*;
pub use memory::Memory;
pub use param::Param;
pub use program::{Input, Known, Program};
pub use types::Type;

use crate::time::Reading;
use crate::{Event, EventRef};
use ast::{AttributePath, Comparison, EnvelopeName, Expr, Literal};

/// A condition on events, in the dialect of SQL that JMS selectors use, extended to nested data.
/// Clones share their contents. Filters are equal when they differ at most in spelling.
///
/// ```
/// use bfsiena_model::{Event, Filter};
///
/// let filter = Filter::parse("city IN ('Lund', 'Oslo') AND sensor.temp > 21")?;
/// assert!(filter.matches(&Event::from_json(r#"{"city": "Lund", "sensor": {"temp": 23.5}}"#)?));
/// assert!(!filter.matches(&Event::from_json(r#"{"city": "Lund"}"#)?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Filter(Arc<Parsed>);

struct Parsed {
    expr: Expr,
    /// Most filters go into an index, and are never evaluated whole.
    program: OnceLock<Box<Program>>,
    text: Box<str>,
    warnings: Box<[FilterWarning]>,
    names_reserved_topic: bool,
}

impl Filter {
    /// Parses a filter. To put values into one, use [`with_params`](Self::with_params) or [`attr`].
    pub fn parse(text: &str) -> Result<Self, FilterError> {
        let (expr, warnings) = parser::parse_filter(text)?;
        let names_reserved_topic = names_reserved_topic(&expr, false);
        let (text, warnings) = (text.into(), warnings.into());
        Ok(Self(Arc::new(Parsed {
            expr,
            program: OnceLock::new(),
            text,
            warnings,
            names_reserved_topic,
        })))
    }

    /// Parses a filter in which `$1`, `$2` and so on stand for `params`, each of which must be
    /// used. [`params!`](crate::params) mixes types, and `x IN $1` takes a list.
    ///
    /// ```
    /// use bfsiena_model::{Filter, params};
    ///
    /// let filter = Filter::with_params("name = $1 AND floor IN $2", params!["O'Neil", [2, 3]])?;
    /// assert_eq!(filter.text(), "name = 'O''Neil' AND floor IN (2, 3)");
    /// # Ok::<(), bfsiena_model::FilterError>(())
    /// ```
    pub fn with_params(
        text: &str,
        params: impl IntoIterator<Item: Into<Param>>,
    ) -> Result<Self, FilterError> {
        let params: Vec<Param> = params.into_iter().map(Into::into).collect();
        Self::parse(&param::substitute(text, &params)?)
    }

    /// The text, with any parameters written in. It parses back to the same filter.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// Whether the filter is true of `event`, rather than false or unknown.
    ///
    /// The first call compiles the filter. Later ones allocate only to make or fold text.
    pub fn matches(&self, event: &Event) -> bool {
        self.matches_ref(event.view())
    }

    /// Why the filter does or does not match `event`. Far slower than [`matches`](Self::matches).
    ///
    /// ```
    /// use bfsiena_model::{Event, Filter};
    ///
    /// let event = Event::from_json(r#"{"qty": "25"}"#)?;
    /// let report = Filter::parse("qty > 10")?.explain(&event).to_string();
    /// assert!(report.contains("qty is text, not a number; try CAST(qty AS float)"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn explain(&self, event: &Event) -> Explanation {
        Explanation::new(self, event.view())
    }

    /// What looks like a mistake, such as the double quotes in `city = "London"`.
    pub fn warnings(&self) -> &[FilterWarning] {
        &self.0.warnings
    }

    #[doc(hidden)]
    #[inline]
    pub fn matches_ref(&self, event: EventRef<'_>) -> bool {
        let program = self.0.program.get_or_init(|| Box::new(Program::new(self.expr())));
        program.test(event) == Some(true) && !self.is_blind_to(event)
    }

    #[doc(hidden)]
    #[inline]
    pub fn expr(&self) -> &Expr {
        &self.0.expr
    }

    /// The filter for a command or a pipeline that reads its times in this way.
    #[doc(hidden)]
    pub fn reading_times(
        &self,
        reading: &Reading,
        times: &[AttributePath],
    ) -> Result<Self, FilterError> {
        match self.expr().reading_times(reading, times) {
            Some(expr) if expr != *self.expr() => Self::parse(&expr.to_string()),
            _ => Ok(self.clone()),
        }
    }

    /// Whether the filter can match events with a reserved topic.
    #[doc(hidden)]
    #[inline]
    pub fn names_reserved_topic(&self) -> bool {
        self.0.names_reserved_topic
    }

    #[inline]
    fn is_blind_to(&self, event: EventRef<'_>) -> bool {
        event.is_reserved() && !self.names_reserved_topic()
    }
}

/// Whether `expr` asks for a topic that starts with `$`. Naming one to exclude it does not count.
fn names_reserved_topic(expr: &Expr, negated: bool) -> bool {
    let is_topic = |expr: &Expr| matches!(expr, Expr::Envelope(EnvelopeName::Topic));
    let is_reserved =
        |item: &Literal| matches!(item, Literal::String(text) if text.starts_with('$'));
    let is_reserved_expr = |expr: &Expr| matches!(expr, Expr::Literal(item) if is_reserved(item));
    match expr {
        Expr::And(operands) | Expr::Or(operands) => {
            operands.iter().any(|operand| names_reserved_topic(operand, negated))
        }
        Expr::Not(operand) => names_reserved_topic(operand, !negated),
        _ if negated => false,
        Expr::Compare(Comparison::Eq, sides) => {
            sides.iter().any(is_topic) && sides.iter().any(is_reserved_expr)
        }
        Expr::InSet(value, set) => is_topic(value) && set.iter().any(is_reserved),
        Expr::InList(value, items) => is_topic(value) && items.iter().any(is_reserved_expr),
        Expr::Like(value, pattern) => is_topic(value) && pattern.starts_with('$'),
        _ => false,
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.text())
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Filter").field(&self.text()).finish()
    }
}

impl PartialEq for Filter {
    fn eq(&self, other: &Self) -> bool {
        self.expr() == other.expr()
    }
}

impl Eq for Filter {}

impl Hash for Filter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.expr().hash(state);
    }
}

impl FromStr for Filter {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        Self::parse(text)
    }
}

impl TryFrom<&str> for Filter {
    type Error = FilterError;

    fn try_from(text: &str) -> Result<Self, FilterError> {
        Self::parse(text)
    }
}

impl TryFrom<&String> for Filter {
    type Error = FilterError;

    fn try_from(text: &String) -> Result<Self, FilterError> {
        Self::parse(text)
    }
}

impl TryFrom<String> for Filter {
    type Error = FilterError;

    fn try_from(text: String) -> Result<Self, FilterError> {
        Self::parse(&text)
    }
}

impl From<&Filter> for Filter {
    fn from(filter: &Filter) -> Self {
        filter.clone()
    }
}
