//! Warnings about filters that are valid, but unlikely to mean what their author thinks.

use std::ops::Range;

use super::{Parser, Spanned};
use crate::filter::ast::{Expr, Function, Literal, Operator};
use crate::filter::error::{FilterWarning, abridge};
use crate::filter::types::Type;

/// One mistake repeated down a long list needs no more.
const MAX_WARNINGS: usize = 8;

/// For text that is no filter, but a topic as other brokers take it.
pub(super) fn topic_hint(text: &str) -> Option<&'static str> {
    let is_topic = text.starts_with(char::is_alphabetic)
        && text.contains('/')
        && text.chars().all(|c| c.is_alphanumeric() || "/+#_-.".contains(c));
    is_topic.then_some("to ask by topic, write `$topic = 'a/b'` or `$topic LIKE 'a/%'`")
}

impl Parser<'_> {
    #[inline]
    pub(super) fn lint_comparison(&mut self, left: &Spanned, right: &Spanned) {
        // The first arm is nearly every comparison, and this is on the way of a million filters.
        match (&left.expr, &right.expr) {
            (Expr::Path(_), Expr::Literal(Literal::Number(_) | Literal::String(_))) => {}
            _ if self.warnings.len() >= MAX_WARNINGS => {}
            (Expr::Literal(_), _) => self.lint_types(left, right),
            _ => {
                self.lint_quoted_name(right);
                self.lint_types(left, right);
            }
        }
    }

    /// Many languages put text in double quotes; this one, like SQL, puts names there.
    pub(super) fn lint_quoted_name(&mut self, operand: &Spanned) {
        if let Expr::Path(path) = &operand.expr
            && path.steps.is_empty()
            && self.source[operand.span.start..].starts_with('"')
        {
            let name = abridge(&path.name);
            self.warn(
                operand.span.clone(),
                format!("\"{name}\" in double quotes is an attribute, not text"),
                &format!("write '{}' for the text", name.replace('\'', "''")),
            );
        }
    }

    pub(super) fn lint_arguments(&mut self, function: Function, arguments: &[Spanned]) {
        match function {
            Function::HasWords | Function::HasPhrase => self.lint_quoted_name(&arguments[1]),
            Function::Distance | Function::InPolygon => {
                for [first, second] in arguments.as_chunks().0 {
                    if self.is_named(first, &["lon", "lng", "long", "longitude"])
                        && self.is_named(second, &["lat", "latitude"])
                    {
                        let message = "by their names, these are the wrong way round".into();
                        let span = first.span.start..second.span.end;
                        self.warn(span, message, "put the latitude first");
                    }
                }
            }
            _ => {}
        }
    }

    /// Whether the last word of `operand` is one of `names`.
    fn is_named(&self, operand: &Spanned, names: &[&str]) -> bool {
        let last = self.source[operand.span.clone()].rsplit(['.', '_']).next();
        names.iter().any(|name| last.is_some_and(|last| last.eq_ignore_ascii_case(name)))
    }

    fn lint_types(&mut self, left: &Spanned, right: &Spanned) {
        let span = left.span.start..right.span.end;
        let (message, hint) = match (left.expr.known_type(), right.expr.known_type()) {
            (Some(Type::Null), _) | (_, Some(Type::Null)) => {
                ("nothing is equal or unequal to NULL".into(), "test for it with `IS NULL`")
            }
            // The other side is read as a time, or gets a warning there.
            (Some(Type::Time), _) | (_, Some(Type::Time)) => return,
            (Some(a), Some(b)) if a != b => {
                let hint = match left.expr {
                    Expr::Arithmetic(Operator::Subtract, _) => {
                        "put a name that contains `-` in double quotes"
                    }
                    _ => "convert one side with CAST",
                };
                (format!("this compares {a} with {b}, which are never equal or ordered"), hint)
            }
            _ => return,
        };
        self.warn(span, message, hint);
    }

    pub(super) fn warn(&mut self, span: Range<usize>, message: String, hint: &str) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(FilterWarning(self.error(span, message).with_hint(hint)));
        }
    }
}
