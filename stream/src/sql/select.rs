//! The columns, `HAVING`, `DISTINCT`, `ORDER BY` and `LIMIT`.

use bfsiena_model::ast::{AttributePath, Expr, Literal, Spanned, abridge};
use bfsiena_model::{FilterError, MAX_FILTER_BYTES};

use super::group::{Groups, Output};
use super::syntax::Query;
use super::{Lowering, Result, Span, tree, window};
use crate::plan::{Op, Order, Window};

/// The columns of the result, in terms of the rows from which they are computed.
struct Selection {
    columns: Vec<Output<Spanned>>,
    groups: Option<Groups>,
    /// How much text aliases have stood for. Unbounded, it could be the square of the query's.
    expanded_bytes: usize,
}

impl Lowering<'_> {
    pub(super) fn select(&mut self, query: &Query) -> Result<()> {
        self.unnest_column(query)?;
        let mut selection = self.selection(query)?;
        let having = query.having.as_ref().map(|it| self.with_aliases(&mut selection, it));
        let having = having.transpose()?;
        let order = query.order_by.iter().map(|it| self.sort_key(query, &mut selection, &it.value));
        let mut order: Vec<Spanned> = order.collect::<Result<_>>()?;
        if let Some(groups) = &selection.groups {
            self.push_window(groups)?;
            self.push_filter("having", having.as_slice())?;
        }
        let window = selection.groups.as_ref().map_or(Window::Whole, |groups| groups.window);
        if !query.is_distinct {
            // Sorting comes first, as it may need what the columns leave out.
            self.push_order(query, &order, window)?;
            return self.push_columns(query, &selection);
        }
        self.push_columns(query, &selection)?;
        self.push("distinct", Op::Distinct { key: Vec::new(), within: None });
        order.iter_mut().try_for_each(|key| self.read_from_columns(query, &selection, key))?;
        self.push_order(query, &order, window)
    }

    /// The index of the column that `value` names by its number, if it is a number.
    pub(super) fn ordinal(&self, query: &Query, value: &Spanned) -> Result<Option<usize>> {
        let Expr::Literal(literal) = &value.expr else { return Ok(None) };
        let index = tree::whole_number(&value.expr)
            .and_then(|number| usize::try_from(number).ok()?.checked_sub(1))
            .filter(|&index| index < query.items.len());
        match literal {
            Literal::Number(_) if query.star.is_some() => {
                Err(self.error(&value.span, "columns have no numbers beside `*`"))
            }
            Literal::Number(_) if index.is_some() => Ok(index),
            _ => Err(self.refuse(&value.span, "is a constant, and not the number of a column")),
        }
    }

    fn selection(&mut self, query: &Query) -> Result<Selection> {
        let mut groups = self.groups(query)?;
        self.check_star(query, groups.is_some())?;
        let has_bounds = groups.as_ref().is_some_and(Groups::has_bounds);
        let mut columns: Vec<Output<_>> = Vec::new();
        for item in &query.items {
            if columns.iter().any(|column| column.name == item.name) {
                let message = format!("two columns are named `{}`", abridge(&item.name));
                return Err(self
                    .error(&item.value.span, message)
                    .with_hint("rename one with `AS`"));
            }
            let mut value = self.resolve_with(&item.value, |path| {
                Ok((has_bounds && window::is_bound(path)).then(|| Expr::Path(path.clone())))
            })?;
            if let Some(groups) = &mut groups {
                value = self.regroup(groups, value, Some(&item.name), |_| Ok(None))?;
            }
            columns.push(Output::new(item.name.to_string(), value));
        }
        Ok(Selection { columns, groups, expanded_bytes: 0 })
    }

    fn check_star(&self, query: &Query, is_grouped: bool) -> Result<()> {
        let Some(star) = &query.star else { return Ok(()) };
        let (complaint, hint) = match &star.alias {
            _ if is_grouped => ("cannot be grouped", "list the keys and the aggregates"),
            None => return Ok(()),
            Some(alias) if !self.scope.aliases.contains(alias) => {
                ("does not start with the alias of a table", "write `*`")
            }
            Some(_) if self.scope.is_join() => {
                ("cannot be spread after a join", "the alias alone gives its event as one column")
            }
            Some(_) if self.scope.elements.is_empty() => return Ok(()),
            Some(_) => ("cannot leave out the elements of UNNEST", "write `*`"),
        };
        Err(self.refuse(&star.span, complaint).with_hint(hint))
    }

    fn sort_key(
        &mut self,
        query: &Query,
        selection: &mut Selection,
        value: &Spanned,
    ) -> Result<Spanned> {
        let named =
            query.items.iter().position(|it| Some(&it.name) == tree::bare_name(&value.expr));
        let mut key = match self.ordinal(query, value)?.or(named) {
            Some(index) => {
                let column = &selection.columns[index].source;
                count_expansion(self.text, &mut selection.expanded_bytes, column, &value.span)?;
                tree::at(&value.span, column.expr.clone())
            }
            None => self.with_aliases(selection, value)?,
        };
        if selection.groups.as_ref().is_some_and(Groups::has_time_bounds)
            && matches!(&key.expr, Expr::Path(path) if window::is_bound(path))
        {
            key.expr = key.expr.into_time();
        }
        Ok(key)
    }

    /// An expression that may name the columns. As in SQL, an attribute goes before a column of
    /// the same name, but it is known to exist only if it is a key or that column reads it.
    fn with_aliases(&mut self, selection: &mut Selection, value: &Spanned) -> Result<Spanned> {
        let (Selection { columns, groups, expanded_bytes }, text) = (selection, self.text);
        let column = |path: &AttributePath| columns.iter().find(|it| it.name == path.name);
        let mut expand = |path: &AttributePath| {
            let Some(Output { source, .. }) = column(path) else { return Ok(None) };
            count_expansion(text, expanded_bytes, source, &value.span)?;
            tree::descend(&source.expr, &path.steps).map(Some).ok_or_else(|| {
                let message = format!(
                    "the column `{}` is computed, so no path leads into it",
                    abridge(&path.name)
                );
                FilterError::new(text, value.span.clone(), message)
            })
        };
        let is_qualified = |path: &AttributePath| {
            !path.steps.is_empty() && self.scope.aliases.contains(&path.name)
        };
        let Some(groups) = groups else {
            return self.resolve_with(value, |path| match column(path) {
                Some(it) if is_qualified(path) || tree::mentions(&it.source.expr, &it.name) => {
                    Ok(None)
                }
                _ => expand(path),
            });
        };
        let resolved = self.resolve_with(value, |path| {
            let is_later = column(path).is_some() && !is_qualified(path)
                || groups.has_bounds() && window::is_bound(path);
            Ok(is_later.then(|| Expr::Path(path.clone())))
        })?;
        self.regroup(groups, resolved, None, |node| match node {
            Expr::Path(path) => expand(path),
            _ => Ok(None),
        })
    }

    /// After `DISTINCT` only the columns are left to sort by.
    fn read_from_columns(
        &self,
        query: &Query,
        selection: &Selection,
        key: &mut Spanned,
    ) -> Result<()> {
        tree::replace(&mut key.expr, &mut |node| {
            let column = selection.columns.iter().find_map(|column| column.read(node));
            let is_kept = match node {
                Expr::Path(path) => {
                    query.star.is_some() && query.items.iter().all(|item| item.name != path.name)
                }
                _ => !matches!(node, Expr::Envelope(_)),
            };
            if column.is_none() && !is_kept {
                return Err(self.refuse(&key.span, "must be selected to order a SELECT DISTINCT"));
            }
            Ok(column)
        })
    }

    fn push_order(&mut self, query: &Query, keys: &[Spanned], window: Window) -> Result<()> {
        let first = keys.first().map(|key| &key.span).or(query.limit.as_ref().map(|(_, at)| at));
        let Some(span) = first else { return Ok(()) };
        if let Window::Rows { .. } = window {
            let error = self.error(span, "ORDER BY and LIMIT cannot follow a ROWS window");
            return Err(error.with_hint("they apply to each window, and this one has a single row"));
        }
        let by = keys.iter().zip(&query.order_by).map(|(key, ordering)| {
            let (descending, nulls_first) = (ordering.descending, ordering.nulls_first);
            Ok(Order { value: self.print(key)?, descending, nulls_first })
        });
        let by: Vec<Order> = by.collect::<Result<_>>()?;
        let limit = query.limit.as_ref().map(|&(count, _)| count);
        let window = (window == Window::Whole).then_some(window);
        let name = if by.is_empty() { "limit" } else { "order" };
        match limit {
            Some(count) if by.is_empty() && window.is_some() => {
                self.push(name, Op::Limit { count })
            }
            _ => self.push(name, Op::Sort { by, limit, window }),
        }
        Ok(())
    }

    fn push_columns(&mut self, query: &Query, selection: &Selection) -> Result<()> {
        let wanted = selection.columns.iter().map(|it| (it.name.as_str(), it.source.expr.clone()));
        let is_there = match (&selection.groups, &self.scope.selected_element) {
            (Some(groups), _) => wanted.eq(groups.columns()),
            (None, _) if query.star.is_none() => false,
            (None, Some((_, element))) => wanted.eq([(element.as_str(), tree::path(element, &[]))]),
            (None, None) => selection.columns.is_empty(),
        };
        if !is_there {
            let columns =
                selection.columns.iter().map(|it| Ok((it.name.clone(), self.print(&it.source)?)));
            let columns = columns.collect::<Result<_>>()?;
            self.push("select", Op::Map { columns, keep: query.star.is_some() });
        }
        Ok(())
    }
}

fn count_expansion(text: &str, total_bytes: &mut usize, column: &Spanned, at: &Span) -> Result<()> {
    *total_bytes += column.span.len();
    if *total_bytes <= MAX_FILTER_BYTES {
        return Ok(());
    }
    let message = format!("the aliases stand for more than {} MiB of text", MAX_FILTER_BYTES >> 20);
    Err(FilterError::new(text, at.clone(), message))
}
