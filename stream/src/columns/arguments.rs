//! The values that a call takes from a row.

use bfsiena_model::Program;
use bfsiena_model::{Datum, EventRef, Number};
use smallvec::SmallVec;

use crate::scalar::{NumberKey, Scalar};

/// Why a row gives a call nothing.
pub(super) enum Skip {
    Null,
    WrongType,
}

pub(super) type Point = SmallVec<[f64; 4]>;

/// A call's arguments in one row. The first is not null, and has been computed once for all calls
/// that share it.
pub(super) struct Arguments<'a> {
    pub first: &'a Datum<'a>,
    pub others: &'a [Program],
    pub event: EventRef<'a>,
}

impl Arguments<'_> {
    #[inline]
    pub fn presence(&self) -> Result<u8, Skip> {
        Ok(1)
    }

    #[inline]
    pub fn value(&self) -> Result<Scalar, Skip> {
        Ok(self.first.clone().into())
    }

    /// The value in the one spelling of all that equal it.
    #[inline]
    pub fn key(&self) -> Result<Scalar, Skip> {
        Ok(Scalar::key(self.first.clone()))
    }

    #[inline]
    pub fn ordered(&self) -> Result<Scalar, Skip> {
        match *self.first {
            Datum::Number(number) => Ok(Scalar::Number(number)),
            Datum::String(_) | Datum::Time(_) => self.value(),
            _ => Err(Skip::WrongType),
        }
    }

    #[inline]
    pub fn number(&self) -> Result<Number, Skip> {
        number(self.first)
    }

    pub fn number_key(&self) -> Result<NumberKey, Skip> {
        self.number().map(NumberKey::new)
    }

    pub fn point(&self) -> Result<Point, Skip> {
        let others = self.others.iter().map(|other| number(&other.value(self.event)));
        [self.number()].into_iter().chain(others).map(|x| x.map(Number::as_f64)).collect()
    }

    pub fn insert(&self) -> Result<(Scalar, Scalar), Skip> {
        match self.other(0) {
            Datum::Null => Err(Skip::Null),
            value => Ok((self.key()?, value.into())),
        }
    }

    /// Null does not delete, so that inserts need not carry the flag.
    pub fn insert_or_delete(&self) -> Result<(Scalar, Option<Scalar>), Skip> {
        match self.other(1) {
            Datum::Bool(true) => Ok((self.key()?, None)),
            Datum::Bool(false) | Datum::Null => self.insert().map(|(id, value)| (id, Some(value))),
            _ => Err(Skip::WrongType),
        }
    }

    pub fn increment(&self) -> Result<(Scalar, Number), Skip> {
        Ok((self.key()?, number(&self.other(0))?))
    }

    fn other(&self, index: usize) -> Datum<'_> {
        self.others.get(index).map_or(Datum::Null, |other| other.value(self.event))
    }
}

#[inline]
fn number(value: &Datum<'_>) -> Result<Number, Skip> {
    match *value {
        Datum::Number(number) => Ok(number),
        Datum::Null => Err(Skip::Null),
        _ => Err(Skip::WrongType),
    }
}
