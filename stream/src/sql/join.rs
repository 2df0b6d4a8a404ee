//! Interval joins of `events` with itself. Both sides read one source, so that they have one
//! watermark and a file is read once.

use std::mem;

use bfsiena_model::Type;
use bfsiena_model::ast::{Case, Comparison, EnvelopeName, Expr, Literal, Spanned, Step};

use super::bounds::Bounds;
use super::scope::carried_envelope;
use super::{EVENTS, Lowering, Result, Span, syntax, tree};
use crate::plan::{Join, Node, Op, Side};

const SIDES: [&str; 2] = ["left", "right"];

/// One side, in terms of its own events.
struct Input {
    filter: Option<Spanned>,
    key: Vec<Spanned>,
    time: Spanned,
}

impl Lowering<'_> {
    /// Appends the source and the join, and returns the conditions that are left for its rows.
    pub(super) fn join(
        &mut self,
        join: &syntax::Join,
        on: Vec<Spanned>,
        filter: Vec<Spanned>,
    ) -> Result<Vec<Spanned>> {
        let span = join.on.as_ref().map_or(&join.table.span, |on| &on.span);
        let (mut own, mut pairing, mut after) = ([Vec::new(), Vec::new()], Vec::new(), Vec::new());
        let on = on.into_iter().map(|condition| (condition, true));
        for (condition, is_on) in on.chain(filter.into_iter().map(|condition| (condition, false))) {
            // In a left join ON cannot drop a left event, and WHERE sees the nulls on the right.
            match self.scope.side_of(&condition.expr) {
                Some(side) if !join.is_left || side == usize::from(is_on) => {
                    own[side].push(condition);
                }
                _ if is_on || !join.is_left => pairing.push(condition),
                _ => after.push(condition),
            }
        }
        let bounds = self.bounds(&mut pairing, span)?;
        let keys = self.keys(&mut pairing);
        let input = |side: usize| -> Result<Input> {
            let key = keys.iter().map(|pair| self.unpaired(&pair[side], span));
            let filter = tree::conjunction(&own[side]);
            Ok(Input {
                filter: filter.map(|all| self.unpaired(&all.expr, &all.span)).transpose()?,
                key: key.collect::<Result<_>>()?,
                time: self.unpaired(&bounds.times[side], span)?,
            })
        };
        let inputs = [input(0)?, input(1)?];
        let has_one_time = inputs[0].time.expr == inputs[1].time.expr;
        self.shared_source(&inputs, has_one_time)?;
        let sides =
            [self.side(0, &inputs[0], has_one_time)?, self.side(1, &inputs[1], has_one_time)?];
        let condition = self.print_all(&pairing)?;
        let op = Join { sides, within_us: bounds.within_us, condition, left: join.is_left };
        self.push_after(SIDES.map(String::from).into(), "join", Op::Join(op));
        self.scope.pair_times = if join.is_left { Vec::new() } else { later_times(bounds) };
        Ok(after)
    }

    /// Copies into each side's events the parts of their envelopes that are used after the join.
    pub(super) fn carry_envelopes(&mut self) {
        for (side, envelope) in mem::take(&mut self.scope.envelopes).into_iter().enumerate() {
            let join = self.nodes.iter().position(|node| matches!(node.op, Op::Join(_)));
            let Some(join) = join.filter(|_| !envelope.is_empty()) else { continue };
            let name = format!("{}_envelope", SIDES[side]);
            let from = vec![mem::replace(&mut self.nodes[join].from[side], name.clone())];
            let columns = envelope.iter().map(|it| (it.name().into(), it.name().into())).collect();
            self.nodes.insert(join, Node { name, from, op: Op::Map { columns, keep: true } });
        }
    }

    /// Takes the equalities between the sides out of `conditions`.
    fn keys(&self, conditions: &mut Vec<Spanned>) -> Vec<[Expr; 2]> {
        let mut keys = Vec::new();
        conditions.retain(|condition| {
            let Some((Comparison::Eq, pair)) = self.across(&condition.expr) else { return true };
            let has_time = pair.iter().any(|side| side.known_type() == Some(Type::Time));
            keys.push(
                pair.map(|side| if has_time { side.clone().into_time() } else { side.clone() }),
            );
            false
        });
        keys
    }

    fn shared_source(&mut self, inputs: &[Input; 2], has_one_time: bool) -> Result<()> {
        let filter = match (&inputs[0].filter, &inputs[1].filter) {
            (Some(left), Some(right)) if left.expr == right.expr => Some(left.clone()),
            (Some(left), Some(right)) => {
                let either = Expr::Or([left.expr.clone(), right.expr.clone()].into());
                Some(tree::at(&left.span, either))
            }
            _ => None,
        };
        let filter = self.print_all(filter.as_slice())?;
        let times = match has_one_time {
            true => vec![inputs[0].time.clone()],
            false => inputs.iter().map(Input::time_if_chosen).collect(),
        };
        let times = times.iter().map(|time| self.print(time)).collect::<Result<_>>()?;
        self.push_source(filter, times);
        Ok(())
    }

    fn side(&mut self, side: usize, input: &Input, has_one_time: bool) -> Result<Side> {
        let condition = self.print_all(input.filter.as_slice())?.unwrap_or("TRUE".into());
        self.push_after(vec![EVENTS.into()], SIDES[side], Op::Filter { condition });
        Ok(Side {
            name: self.scope.aliases[side].to_string(),
            key: input.key.iter().map(|key| self.print(key)).collect::<Result<_>>()?,
            time: (!has_one_time).then(|| self.print(&input.time)).transpose()?,
        })
    }

    /// An expression over one side of a pair, in terms of that side's event.
    fn unpaired(&self, expr: &Expr, span: &Span) -> Result<Spanned> {
        let mut expr = expr.clone();
        tree::replace(&mut expr, &mut |node| {
            if let Expr::Path(path) = tree::without_time_cast(node)
                && let Some(name) = carried_envelope(path)
                && (matches!(node, Expr::Path(_)) || name == EnvelopeName::Time)
            {
                return Ok(Some(Expr::Envelope(name)));
            }
            let Expr::Path(path) = node else { return Ok(None) };
            let [Step::Name(name), rest @ ..] = &*path.steps else {
                return Err(self.refuse(&self.notes.place(node, span), "names no attribute"));
            };
            Ok(Some(tree::path(name, rest)))
        })?;
        Ok(tree::at(span, expr))
    }
}

impl Input {
    /// The other side's events may have the same attribute, with another meaning.
    fn time_if_chosen(&self) -> Spanned {
        let Some(filter) = &self.filter else { return self.time.clone() };
        let branches = Box::new([[filter.expr.clone(), self.time.expr.clone()]]);
        let case = Case { subject: None, branches, otherwise: Expr::Literal(Literal::Null) };
        tree::at(&self.time.span, Expr::Case(Box::new(case)))
    }
}

/// A pair has the later of its two times. These are the ones that the bounds prove to be that.
fn later_times(Bounds { times: [left, right], within_us: [least, most] }: Bounds) -> Vec<Expr> {
    [(most <= 0).then_some(left), (least >= 0).then_some(right)].into_iter().flatten().collect()
}
