//! What the names in a query mean.

use bfsiena_model::FilterError;
use bfsiena_model::ast::{
    AttributePath, EnvelopeName, Expr, SmolStr, Spanned, Step, Term, abridge,
};

use super::{Lowering, Result, Span, tree, unnest, window};

/// The rows that `FROM` gives: events, or pairs of them under their aliases, and in either case
/// with the elements of `UNNEST` added.
#[derive(Default)]
pub struct Scope {
    /// One, or two in a join.
    pub aliases: Vec<SmolStr>,
    pub elements: Vec<Element>,
    /// The `unnest` among the columns: its call in print, and the attribute that holds its element.
    pub selected_element: Option<(String, SmolStr)>,
    /// The parts of each side's envelope that are used after the join.
    pub envelopes: [Vec<EnvelopeName>; 2],
    /// The expressions that give the event time of every pair.
    pub pair_times: Vec<Expr>,
}

pub struct Element {
    pub table: Option<SmolStr>,
    pub name: SmolStr,
}

impl Scope {
    pub fn is_join(&self) -> bool {
        self.aliases.len() == 2
    }

    pub fn uses_element(&self, expr: &Expr) -> bool {
        let selected = self.selected_element.iter().map(|(_, name)| name);
        let mut names = self.elements.iter().map(|element| &element.name).chain(selected);
        names.any(|name| tree::mentions(expr, name))
    }

    /// The one side of a join whose event `expr` reads.
    pub fn side_of(&self, expr: &Expr) -> Option<usize> {
        let mut sides = (0..self.aliases.len()).filter(|&i| tree::mentions(expr, &self.aliases[i]));
        sides.next().filter(|_| sides.next().is_none())
    }

    pub fn note_envelopes(&mut self, expr: &Expr) {
        expr.visit(&mut |node| {
            if let Expr::Path(path) = node
                && let Some(name) = carried_envelope(path).filter(|_| self.is_join())
                && let Some(side) = self.side_of(node)
                && !self.envelopes[side].contains(&name)
            {
                self.envelopes[side].push(name);
            }
        });
    }

    fn is_element(&self, name: &str) -> bool {
        self.elements.iter().any(|element| element.name == name)
    }
}

/// A pair has no envelope for each side, so `a.$time` is read from the attribute `a."$time"`.
pub fn carried_envelope(path: &AttributePath) -> Option<EnvelopeName> {
    let [Step::Name(name)] = &*path.steps else { return None };
    EnvelopeName::ALL.into_iter().find(|known| known.name() == name)
}

impl Lowering<'_> {
    /// `value` in terms of the rows that `FROM` gives.
    pub(super) fn resolve(&self, value: &Spanned) -> Result<Spanned> {
        self.resolve_with(value, |_| Ok(None))
    }

    /// The same, but `known` has the first say on each path.
    pub(super) fn resolve_with(
        &self,
        value: &Spanned,
        mut known: impl FnMut(&AttributePath) -> Result<Option<Expr>>,
    ) -> Result<Spanned> {
        let mut resolved = value.clone();
        tree::replace(&mut resolved.expr, &mut |node| {
            let place = || self.notes.place(node, &value.span);
            match node {
                Expr::Path(path) => match known(path)? {
                    None => self.resolve_path(path, place).map(Some),
                    found => Ok(found),
                },
                Expr::Envelope(_) if self.scope.is_join() => Err(self.unqualified(&place())),
                _ => self.resolve_term(node),
            }
        })?;
        Ok(resolved)
    }

    /// Where a resolved leaf was written, with or without its alias.
    pub(super) fn place(&self, leaf: &Expr, within: &Span) -> Span {
        let place = self.notes.place(leaf, within);
        let Expr::Path(path) = leaf else { return place };
        if place != *within {
            return place;
        }
        let steps = [&[Step::Name(path.name.clone())], &*path.steps].concat();
        self.notes.place(&tree::path(&self.scope.aliases[0], &steps), within)
    }

    fn resolve_path(&self, path: &AttributePath, place: impl Fn() -> Span) -> Result<Expr> {
        let scope = &self.scope;
        let is_alias = scope.aliases.contains(&path.name);
        if let [Step::Name(name), rest @ ..] = &*path.steps {
            let is_its = |it: &Element| it.table.as_ref() == Some(&path.name) && it.name == *name;
            if is_alias && !scope.is_join() && scope.is_element(name) {
                let error = self.refuse(&place(), "is hidden by the element of the same name");
                return Err(error.with_hint("give the element of UNNEST another name"));
            } else if is_alias && !scope.is_join() || scope.elements.iter().any(is_its) {
                return Ok(tree::path(name, rest));
            } else if is_alias && carried_envelope(path).is_some() {
                return Err(self.refuse(&place(), "has the name of a part of the envelope"));
            }
        }
        if scope.is_element(&path.name) {
            Ok(Expr::Path(path.clone()))
        } else if window::is_bound(path) {
            Err(self.refuse(&place(), "has no window here").with_hint(format!(
                "it is known after `GROUP BY TUMBLE(..)`; for an attribute, write `{}.{path}`",
                scope.aliases[0]
            )))
        } else if scope.is_join() && !is_alias {
            Err(self.unqualified(&place()))
        } else {
            Ok(Expr::Path(path.clone()))
        }
    }

    fn resolve_term(&self, node: &Expr) -> Result<Option<Expr>> {
        if let Some((selected, element)) = &self.scope.selected_element
            && self.call(node, &unnest::NAMES).is_some()
            && self.spelling(node) == *selected
        {
            return Ok(Some(tree::path(element, &[])));
        }
        let Some((Term::Envelope(alias, name), span)) = self.notes.term(node) else {
            return Ok(None);
        };
        if !self.scope.aliases.contains(alias) {
            return Err(self.refuse(&span, "does not start with the alias of a table"));
        }
        let carried = tree::path(alias, &[Step::Name(name.name().into())]);
        Ok(Some(match name {
            _ if !self.scope.is_join() => Expr::Envelope(*name),
            EnvelopeName::Time => carried.into_time(),
            _ => carried,
        }))
    }

    fn unqualified(&self, span: &Span) -> FilterError {
        let name = abridge(&self.text[span.clone()]);
        let choices: Vec<_> =
            self.scope.aliases.iter().map(|alias| format!("`{alias}.{name}`")).collect();
        self.refuse(span, "does not say which side of the join it is from")
            .with_hint(format!("write {}", choices.join(" or ")))
    }
}
