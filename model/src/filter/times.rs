//! Writes into an expression what its command or pipeline says of times, so that it means the same
//! wherever it is evaluated, a broker included.

use jiff::Timestamp;

use super::ast::{AttributePath, CastType, Expr, Literal, Operator, Step};
use super::datum::Datum;
use super::function;
use super::types::Type;
use crate::time::Reading;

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
            _ => node.known_type() == Some(Type::Time),
        };
        if !self.contains(is_concerned) {
            return None;
        }
        let mut expr = self.clone();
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

    fn is_text_of_time(&self) -> bool {
        !matches!(self, Self::Number(_)) && self.reads_as_time()
    }
}
