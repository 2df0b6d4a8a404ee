//! `GROUP BY` and aggregates, which become one window node.

use std::collections::HashSet;

use bfsiena_model::ast::{Call, Expr, Spanned};
use bfsiena_model::{FilterError, Type};

use super::syntax::{Item, Query};
use super::{Lowering, MAX_LIST_ITEMS, Result, Span, tree, unused, window};
use crate::columns;
use crate::plan::{Op, Window};

/// The rows of a window node, whose aggregates are gathered as the later clauses name them.
pub struct Groups {
    pub window: Window,
    keys: Vec<Output<Spanned>>,
    aggregates: Vec<Output<String>>,
    names: HashSet<String>,
}

/// A column of a node's rows, and what it is computed from.
pub struct Output<T> {
    pub name: String,
    pub source: T,
    pub is_time: bool,
}

impl<T> Output<T> {
    /// Reads the column. Rows hold times as text, which would not compare or sort as times do.
    pub fn reference(&self) -> Expr {
        let column = tree::path(&self.name, &[]);
        if self.is_time { column.into_time() } else { column }
    }
}

impl Output<Spanned> {
    pub fn new(name: String, source: Spanned) -> Self {
        Self { name, is_time: source.expr.known_type() == Some(Type::Time), source }
    }

    /// `node` in terms of this column, if it is the column or a part of it.
    pub fn read(&self, node: &Expr) -> Option<Expr> {
        match (node, &self.source.expr) {
            (node, source) if node == source => Some(self.reference()),
            (Expr::Path(part), Expr::Path(whole)) if part.name == whole.name => {
                Some(tree::path(&self.name, part.steps.strip_prefix(&*whole.steps)?))
            }
            _ => None,
        }
    }
}

impl Groups {
    pub fn has_bounds(&self) -> bool {
        self.window != Window::Whole
    }

    pub fn has_time_bounds(&self) -> bool {
        matches!(self.window, Window::Time { .. } | Window::Session { .. })
    }

    /// The name of each column in order, and the expression that reads it.
    pub fn columns(&self) -> Vec<(&str, Expr)> {
        let keys = self.keys.iter().map(|key| (&*key.name, key.reference()));
        let bounds = window::BOUNDS.into_iter().filter(|_| self.has_bounds());
        let aggregates = self.aggregates.iter().map(|it| (&*it.name, it.reference()));
        keys.chain(bounds.map(|name| (name, tree::path(name, &[])))).chain(aggregates).collect()
    }

    fn claim(&mut self, wanted: &str) -> String {
        let name = unused(wanted, |name| self.names.contains(name));
        self.names.insert(name.clone());
        name
    }
}

impl Lowering<'_> {
    /// Reads `GROUP BY`, unless the query has no groups.
    pub(super) fn groups(&mut self, query: &Query) -> Result<Option<Groups>> {
        let items = query.items.iter().map(|item| &item.value);
        let mut values = items.chain(query.order_by.iter().map(|ordering| &ordering.value));
        if query.group_by.is_empty()
            && query.having.is_none()
            && !values.any(|value| self.has_aggregate(&value.expr))
        {
            return Ok(None);
        }
        let (mut found, mut keys) = (None, Vec::new());
        for value in &query.group_by {
            match self.call(&value.expr, &window::NAMES) {
                Some((_, span)) if found.is_some() => {
                    return Err(self.error(&span, "a query can have only one window"));
                }
                Some((call, span)) => found = Some(self.window(call, &span)?),
                None => keys.push(self.key_as_selected(query, value)?),
            }
        }
        let names = window::BOUNDS.map(String::from).into();
        let window = found.unwrap_or(Window::Whole);
        let mut groups = Groups { window, keys: Vec::new(), aggregates: Vec::new(), names };
        // An item that does not resolve is no key, and is reported with the other columns.
        let selected: Vec<_> =
            query.items.iter().filter_map(|it| Some((self.resolve(&it.value).ok()?, it))).collect();
        keys.into_iter().try_for_each(|key| self.add_key(&mut groups, key, &selected))?;
        Ok(Some(groups))
    }

    /// `value`, which has been resolved, in terms of the window's rows. `alias` is asked about
    /// each path that is no key. An aggregate that is all of `value` is given `name`.
    pub(super) fn regroup(
        &mut self,
        groups: &mut Groups,
        mut value: Spanned,
        name: Option<&str>,
        mut alias: impl FnMut(&Expr) -> Result<Option<Expr>>,
    ) -> Result<Spanned> {
        let name = name.filter(|_| self.notes.term(&value.expr).is_some());
        tree::replace(&mut value.expr, &mut |node| {
            if let Some(key) = groups.keys.iter().find_map(|key| key.read(node)) {
                return Ok(Some(key));
            } else if let Some((call, span)) = self.call(node, columns::NAMES) {
                return self.aggregate(groups, call, &span, name).map(Some);
            }
            match node {
                Expr::Path(path) if groups.has_bounds() && window::is_bound(path) => Ok(None),
                Expr::Path(_) | Expr::Envelope(_) => match alias(node)? {
                    None => Err(self.ungrouped(node, &value.span)),
                    column => Ok(column),
                },
                _ => Ok(None),
            }
        })?;
        Ok(value)
    }

    pub(super) fn push_window(&mut self, groups: &Groups) -> Result<()> {
        let key = groups.keys.iter().map(|key| Ok((key.name.clone(), self.print(&key.source)?)));
        let key = key.collect::<Result<_>>()?;
        let aggregates =
            groups.aggregates.iter().map(|it| (it.name.clone(), it.source.clone())).collect();
        self.push("window", Op::Window { key, window: groups.window, aggregates });
        Ok(())
    }

    fn has_aggregate(&self, expr: &Expr) -> bool {
        expr.contains(|node| self.call(node, columns::NAMES).is_some())
    }

    /// The column for which an ordinal or an alias stands, or else `key` itself.
    fn key_as_selected<'q>(&self, query: &'q Query, key: &'q Spanned) -> Result<&'q Spanned> {
        if let Some(index) = self.ordinal(query, key)? {
            return Ok(&query.items[index].value);
        }
        let named = query.items.iter().find(|item| Some(&item.name) == tree::bare_name(&key.expr));
        let value = named.map(|item| &item.value).filter(|value| !self.has_aggregate(&value.expr));
        Ok(value.unwrap_or(key))
    }

    fn add_key(
        &self,
        groups: &mut Groups,
        key: &Spanned,
        selected: &[(Spanned, &Item)],
    ) -> Result<()> {
        let is_bound = |expr: &Expr| matches!(expr, Expr::Path(path) if window::is_bound(path));
        if groups.has_bounds() && is_bound(&key.expr) {
            // Other dialects demand them as keys.
            return Ok(());
        }
        let key = self.resolve(key)?;
        self.refuse_terms(&key.expr)?;
        if groups.has_bounds() && key.expr.contains(is_bound) {
            return Err(self.refuse(&key.span, "would be taken for a bound of this window"));
        }
        if groups.keys.iter().all(|other| other.source.expr != key.expr) {
            let item = selected.iter().find(|(value, _)| value.expr == key.expr);
            let name = item.map(|(_, item)| &item.name).or(tree::last_name(&key.expr));
            let name = groups.claim(name.map_or(&self.text[key.span.clone()], |name| name));
            groups.keys.push(Output::new(name, key));
        }
        Ok(())
    }

    /// Reads the column of an aggregate, which is added unless an equal one is there.
    fn aggregate(
        &mut self,
        groups: &mut Groups,
        call: &Call,
        span: &Span,
        name: Option<&str>,
    ) -> Result<Expr> {
        let mut call = call.clone();
        for argument in &mut call.arguments {
            if self.has_aggregate(argument) {
                return Err(self.refuse(span, "has an aggregate within an aggregate"));
            }
            let resolved = self.resolve(&tree::at(span, argument.clone()))?;
            *argument = Expr::parse(&self.print(&resolved)?)?;
        }
        columns::check_call(&call).map_err(|cause| self.error(span, cause))?;
        let source = call.to_string();
        if let Some(equal) = groups.aggregates.iter().find(|other| other.source == source) {
            return Ok(equal.reference());
        } else if groups.aggregates.len() == MAX_LIST_ITEMS {
            let message =
                format!("the query has more than the limit of {MAX_LIST_ITEMS} aggregates");
            return Err(self.error(span, message));
        }
        let is_time = matches!(call.name.as_str(), "min" | "max" | "first" | "last")
            && call.arguments.first().and_then(Expr::known_type) == Some(Type::Time);
        let output = Output { name: groups.claim(name.unwrap_or(&source)), source, is_time };
        let reference = output.reference();
        groups.aggregates.push(output);
        Ok(reference)
    }

    fn ungrouped(&self, leaf: &Expr, within: &Span) -> FilterError {
        self.refuse(&self.place(leaf, within), "is neither in GROUP BY nor in an aggregate")
            .with_hint("add it to GROUP BY, or pick one of its values with `first(..)`")
    }
}
