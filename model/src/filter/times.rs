//! Writes into an expression what its command or pipeline says of times, so that it means the same
//! wherever it is evaluated, a broker included.

use jiff::Timestamp;

use super::ast::{AttributePath, CastType, Comparison, Expr, Literal, Operator, Step};
use super::datum::Datum;
use super::function;
use super::types::Type;
use crate::time::{self, Reading};

/// No date is spelt in fewer, though the pattern `%s` would read any number.
const SHORTEST_DATE_BYTES: usize = 6;

impl Expr {
    /// `CAST(self AS time)`, unless it is a time already.
    pub fn into_time(self) -> Self {
        match self.known_type() {
            Some(Type::Time) => self,
            _ => Self::Cast(Box::new(self), CastType::Time),
        }
    }

    /// The same, with each cast to a time following `reading` where it says nothing itself. The
    /// attributes in `times` are known to hold times, and are compared and subtracted as such.
    ///
    /// `None` if it has nothing to do with times. The casts may take the result past a limit, so
    /// print it and parse it again before use.
    pub fn reading_times(&self, reading: &Reading, times: &[AttributePath]) -> Option<Self> {
        let is_concerned = |node: &Self| match node {
            Self::Path(path) => times.contains(path),
            Self::Literal(literal) if literal.by_pattern(reading).is_some() => true,
            _ => node.known_type() == Some(Type::Time),
        };
        if !self.contains(is_concerned) {
            return None;
        }
        let mut expr = self.clone();
        expr.read_literals(reading, times);
        expr.cast_attributes(times);
        // The parser casts what those attributes meet.
        let mut expr = Self::parse(&expr.to_string()).unwrap_or(expr);
        expr.settle_casts(reading);
        expr.contains(|node| node.known_type() == Some(Type::Time)).then_some(expr)
    }

    /// The value of a cast of a literal to a time.
    pub fn constant_time(&self) -> Option<Timestamp> {
        let (operand, reading) = match self {
            Self::Cast(operand, CastType::Time) => (operand, &Reading::default()),
            Self::TimeCast(operand, reading) => (operand, &**reading),
            _ => return None,
        };
        let Self::Literal(literal) = &**operand else { return None };
        function::to_time(&literal.into(), reading)
    }

    /// Text in the format is a time where its order counts, or where it meets a time.
    fn read_literals(&mut self, reading: &Reading, times: &[AttributePath]) {
        let is_time = |operand: &Self| match operand {
            Self::Path(path) => times.contains(path),
            _ => operand.known_type() == Some(Type::Time),
        };
        let read = |literal: &mut Literal| {
            if let Some(time) = literal.by_pattern(reading) {
                *literal = Literal::Time(time);
            }
        };
        let wants_times = match self {
            Self::InSet(value, set) if is_time(value) => {
                set.iter_mut().for_each(read);
                false
            }
            Self::Compare(Comparison::Eq | Comparison::Ne, _)
            | Self::InList(..)
            | Self::Arithmetic(Operator::Subtract, _) => self.operands().into_iter().any(is_time),
            Self::Compare(..) | Self::Between(_) => true,
            _ => false,
        };
        for operand in self.operands_mut() {
            match operand {
                Self::Literal(literal) if wants_times => read(literal),
                _ => operand.read_literals(reading, times),
            }
        }
    }

    fn cast_attributes(&mut self, times: &[AttributePath]) {
        let fits = |operand: &Self| match operand {
            Self::Literal(literal) => literal.is_text_of_time(),
            _ => !matches!(operand.known_type(), Some(Type::Number | Type::Bool)),
        };
        let meets_times = match &*self {
            Self::InSet(_, set) => set.iter().all(Literal::is_text_of_time),
            Self::Compare(..)
            | Self::Between(_)
            | Self::InList(..)
            | Self::Arithmetic(Operator::Subtract, _) => self.operands().into_iter().all(fits),
            _ => false,
        };
        for operand in self.operands_mut() {
            match operand {
                Self::Path(path) if meets_times && times.contains(path) => {
                    *operand = operand.clone().into_time();
                }
                _ => operand.cast_attributes(times),
            }
        }
    }

    fn settle_casts(&mut self, reading: &Reading) {
        self.operands_mut().into_iter().for_each(|operand| operand.settle_casts(reading));
        let (operand, mut own) = match &*self {
            Self::Cast(operand, CastType::Time) => (operand, Reading::default()),
            Self::TimeCast(operand, own) => (operand, Reading::clone(own)),
            _ => return,
        };
        own.zone = own.zone.or_else(|| reading.zone.clone());
        // The format is that of the data. A constant has the usual spellings, if it has any.
        if self.constant_time().is_none() {
            own.format = own.format.or_else(|| reading.format.clone());
        }
        if own != Reading::default() {
            *self = Self::TimeCast(operand.clone(), Box::new(own));
        }
        if let Some(time) = self.constant_time() {
            *self = Self::Literal(Literal::Time(time));
        }
    }
}

impl AttributePath {
    /// What `--type` may mean by a name: a column, or a path with dots between its names.
    pub fn of_column(name: &str) -> [Self; 2] {
        let (first, rest) = name.split_once('.').unwrap_or((name, ""));
        let steps = rest.split_terminator('.').map(|name| Step::Name(name.into())).collect();
        [Self { name: name.into(), steps: [].into() }, Self { name: first.into(), steps }]
    }
}

impl Literal {
    /// Whether `CAST` makes a time of it.
    pub(super) fn reads_as_time(&self) -> bool {
        function::to_time(&Datum::from(self), &Reading::default()).is_some()
    }

    /// The time that it spells in the format. With the year first, it keeps its usual meaning.
    fn by_pattern(&self, reading: &Reading) -> Option<Timestamp> {
        let Self::String(text) = self else { return None };
        let time = reading.by_pattern(text).filter(|_| text.len() >= SHORTEST_DATE_BYTES)?;
        time::from_year_first(text, reading.zone()).is_none().then_some(time)
    }

    fn is_text_of_time(&self) -> bool {
        !matches!(self, Self::Number(_)) && self.reads_as_time()
    }
}
