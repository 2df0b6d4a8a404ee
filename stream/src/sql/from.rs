//! `FROM` and `WHERE`. Each condition is tested as early as its meaning allows, because an event
//! that the source's filter refuses never crosses the network.

use bfsiena_model::ast::Spanned;

use super::syntax::Query;
use super::{EVENTS, Lowering, Result, tree};
use crate::plan::{Clock, Op};

impl Lowering<'_> {
    pub(super) fn from(&mut self, query: &Query) -> Result<()> {
        self.scope.aliases.push(query.table.alias.clone());
        let mut on = Vec::new();
        if let Some(join) = &query.join {
            if join.table.alias == query.table.alias {
                let error = self.error(&join.table.span, "the sides of a join need two aliases");
                return Err(error.with_hint("write `FROM events a JOIN events b`"));
            }
            self.scope.aliases.push(join.table.alias.clone());
            on = self.conjuncts(join.on.as_ref())?;
        }
        let flat_maps = query.unnests.iter().map(|unnest| self.declare_element(unnest));
        let flat_maps: Vec<Op> = flat_maps.collect::<Result<_>>()?;
        let (mut late, early): (Vec<_>, Vec<_>) = (self.conjuncts(query.filter.as_ref())?)
            .into_iter()
            .partition(|condition| self.scope.uses_element(&condition.expr));
        if let Some(join) = &query.join {
            late.splice(..0, self.join(join, on, early)?);
        } else {
            let filter = self.print_all(&early)?;
            self.push_source(filter, Vec::new());
        }
        flat_maps.into_iter().for_each(|op| self.push("unnest", op));
        self.push_filter("where", &late)
    }

    pub(super) fn push_source(&mut self, filter: Option<String>, time: Vec<String>) {
        let clock = Clock { time, ..Clock::default() };
        let (group, key, since, until) = Default::default();
        self.push(EVENTS, Op::Subscribe { filter, group, key, since, until, clock });
    }

    fn conjuncts(&self, condition: Option<&Spanned>) -> Result<Vec<Spanned>> {
        condition.map_or(Ok(Vec::new()), |all| self.resolve(all).map(tree::conjuncts))
    }
}
