//! Checks the arguments of a call, as far as they are constants.

use std::ops::Range;

use super::{Parser, Result, Spanned};
use crate::filter::ast::{Expr, Function, Literal};
use crate::filter::error::{FilterError, abridge};
use crate::filter::network::Network;
use crate::filter::place::{Area, Coordinate};
use crate::filter::text::Words;

const POLYGON_HINT: &str =
    "write WKT or GeoJSON, with the longitude first: 'POLYGON((13 55, 14 55, 14 56, 13 55))'";

impl Parser<'_> {
    pub(super) fn check_arguments(
        &mut self,
        call: Range<usize>,
        function: Function,
        arguments: &[Spanned],
    ) -> Result<()> {
        let (name, (counts, parameters)) = (function.name(), function.signature());
        if !counts.contains(&arguments.len()) {
            let error = self.error(call, format!("wrong number of arguments for `{name}`"));
            return Err(error.with_hint(format!("write `{name}({parameters})`")));
        }
        self.lint_arguments(function, arguments);
        match (function, arguments) {
            (Function::InCidr, [_, network]) => self
                .check_text(network, |text| match Network::parse(text) {
                    Some(_) => Ok(()),
                    None => Err(format!("{} is not a network", self.spelling(network))),
                })
                .map_err(|it| it.with_hint("a network looks like '10.0.0.0/8' or '2001:db8::/32'")),
            (Function::HasWords | Function::HasPhrase, [_, words]) => {
                self.check_text(words, |text| Words::new(text, false)).map_err(|it| {
                    it.with_hint("a word has a letter or a digit; LIKE finds other text")
                })
            }
            (Function::Distance, _) => self.check_coordinates(arguments),
            (Function::InPolygon, [coordinates @ .., polygon]) => {
                self.check_coordinates(coordinates)?;
                self.check_text(polygon, Area::parse).map_err(|it| it.with_hint(POLYGON_HINT))
            }
            _ => Ok(()),
        }
    }

    fn check_text<T, E: std::fmt::Display>(
        &self,
        argument: &Spanned,
        read: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<()> {
        match &argument.expr {
            Expr::Literal(Literal::String(text)) => {
                read(text).map(drop).map_err(|cause| self.error(argument.span.clone(), cause))
            }
            Expr::Literal(literal) => {
                let found = crate::Datum::from(literal).type_of();
                Err(self.unfit(argument, &format!("{found}, not text")))
            }
            _ => Ok(()),
        }
    }

    fn check_coordinates(&self, arguments: &[Spanned]) -> Result<()> {
        for (argument, coordinate) in arguments.iter().zip(Coordinate::BOTH.into_iter().cycle()) {
            if let Expr::Literal(literal) = &argument.expr
                && !matches!(literal, Literal::Number(it) if coordinate.admits(it.as_f64()))
            {
                let error = match literal {
                    Literal::String(_) => self.unfit(argument, "text, not a number"),
                    _ => self.unfit(argument, &format!("not {}", coordinate.description())),
                };
                return Err(
                    error.with_hint("a place is two numbers of degrees, the latitude first")
                );
            }
        }
        Ok(())
    }

    fn unfit(&self, argument: &Spanned, what: &str) -> FilterError {
        self.error(argument.span.clone(), format!("{} is {what}", self.spelling(argument)))
    }

    fn spelling(&self, argument: &Spanned) -> String {
        abridge(&self.source[argument.span.clone()]).into_owned()
    }
}
