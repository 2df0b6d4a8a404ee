//! Windows, and the first rows of each.

use std::time::Duration;

use bfsiena_model::ast::Expr;
use bfsiena_stream::plan::{Columns, Node, Op, Order, Window};

use super::aggregate::aggregate;
use super::expression::{is_ordered, stored};
use super::refusal::{Refusal, Result};
use super::relation::{Column, Precision, ROWTIME, Ranking, Relation, item};
use super::syntax::{bare, identifier, interval, millis};
use super::value::{Held, Type, Value};
use super::{Translation, bounded, check_job_size};

const DAY_MS: i64 = 86_400_000;
const BOUNDS: [&str; 2] = ["window_start", "window_end"];
/// The bounds as Flink gave them, by which it knows that a ranking is within a window.
const RAW_BOUNDS: [&str; 2] = ["`$start`", "`$end`"];
const PACKED_KEYS: &str = "`$keys`";

/// How a window divides the rows of a view.
#[derive(Default)]
struct Division {
    from: String,
    /// What to group by, besides the keys.
    groups: Vec<String>,
    /// The start and the end, as times.
    bounds: Option<[String; 2]>,
    /// Items for the columns that are no attributes.
    carried: Vec<String>,
    /// Those of them that are equal in the rows that come together, if rows can be ranked.
    together: Option<Vec<String>>,
    time: Option<Precision>,
}

impl Translation<'_> {
    pub(super) fn window(
        &mut self,
        node: &str,
        input: &Relation,
        key: &Columns,
        window: Window,
        aggregates: &Columns,
    ) -> Result<Relation> {
        let (mut keyed, mut columns) = self.keyed(node, input, key)?;
        let mut keys: Vec<_> = columns.iter().map(|column| column.value.sql.clone()).collect();
        if matches!(window, Window::Session { .. }) && !self.is_batch && keys.len() > 1 {
            // Flink loses the parentheses of `PARTITION BY (a, b)` when it stores a view.
            let (view, row) = (identifier(&format!("{node}$packed")), keys.join(", "));
            self.create_view(&view, format!("SELECT *, ROW({row}) AS {PACKED_KEYS} FROM {keyed}"));
            (keyed, keys) = (view, vec![PACKED_KEYS.into()]);
            columns.iter_mut().for_each(|it| it.value.sql = format!("MAX({})", it.value));
        }
        let division = match window {
            Window::Whole if self.is_batch => {
                Division { from: keyed, together: Some(Vec::new()), ..Division::default() }
            }
            Window::Time { size, advance } => self.fixed(&keyed, input, size, advance)?,
            Window::Session { gap } => self.sessions(node, &keyed, input, &keys, gap)?,
            _ => return Err(Refusal::of("rows", "Flink SQL has windows only in time")),
        };
        for (name, sql) in BOUNDS.into_iter().zip(division.bounds.into_iter().flatten()) {
            columns.push(Column {
                name: name.into(),
                value: Value::new(Type::TimeText(Held::Bound), sql),
            });
        }
        let result = |(name, text): &(String, String)| {
            Ok(Column { name: name.clone(), value: stored(aggregate(self.scope(input), text)?) })
        };
        columns.extend(bounded(aggregates.iter().map(result), Column::size)?);
        let (mut relation, select) =
            Relation::select(&identifier(node), columns, &division.carried);
        let groups = [keys, division.groups].concat().join(", ");
        self.create_view(
            &relation.view,
            format!("{select}FROM {}\nGROUP BY ({groups})", division.from),
        );
        let keys = relation.columns[..key.len()].iter().map(|it| it.value.sql.clone()).collect();
        relation.ranking = division.together.map(|together| Ranking { together, keys });
        relation.time = division.time;
        Ok(relation)
    }

    pub(super) fn top(
        &mut self,
        view: &str,
        input: &Relation,
        by: &[Order],
        limit: Option<u64>,
        window: Option<Window>,
    ) -> Result<Relation> {
        let Some(limit) = limit else {
            let refusal = Refusal::of("sort", "Flink's sinks keep no order of rows");
            return Err(refusal.hint("leave out ORDER BY, or add a LIMIT"));
        };
        let fits =
            |it: &&Ranking| window.is_none_or(|own| own == Window::Whole && it.together.is_empty());
        let Some(Ranking { together, keys }) = input.ranking.as_ref().filter(fits) else {
            return Err(Refusal::of("sort", "ties would go by an order that Flink does not keep")
                .hint("it can rank the rows that a window has just given, but for live sessions"));
        };
        let (mut items, mut terms) = (vec!["*".to_owned()], Vec::new());
        for (number, Order { value: text, descending, nulls_first }) in by.iter().enumerate() {
            let value = self.scope(input).held(&Expr::parse(text)?)?;
            if !is_ordered(&value.ty) && !matches!(value.ty, Type::Bool | Type::Null) {
                return Err(Refusal::of(text, "Flink does not order arrays and objects"));
            }
            let id = format!("`$order{number}`");
            items.push(item(&value.key()?.sql, &id));
            check_job_size(items.iter().map(String::len).sum())?;
            let direction = if *descending { "DESC" } else { "ASC" };
            terms.push(format!(
                "{id} {direction} NULLS {}",
                if *nulls_first { "FIRST" } else { "LAST" }
            ));
        }
        terms.extend(keys.iter().map(|key| format!("{key} ASC NULLS LAST")));
        if terms.is_empty() || limit == 0 {
            let condition = if limit == 0 { "FALSE" } else { "TRUE" };
            return self.filter(view, input, condition);
        }
        let within = match &together[..] {
            [] => String::new(),
            columns => format!("PARTITION BY {} ", columns.join(", ")),
        };
        let (relation, select) = input.project(view, input.columns.clone());
        let rank = format!("ROW_NUMBER() OVER ({within}ORDER BY {})", terms.join(", "));
        let rows = format!("SELECT {} FROM {}", items.join(", "), input.view);
        let ranked = format!("\n  SELECT *, {rank} AS `$rank`\n  FROM ({rows})\n");
        let limit = limit.min(i64::MAX as u64);
        self.create_view(view, format!("{select}FROM ({ranked}) WHERE `$rank` <= {limit}"));
        Ok(relation)
    }

    /// A source's time, as the plan's windows count it.
    pub(super) fn on_grid(&self, time: &str) -> String {
        if self.is_civil() { self.zone.clocks_at(bare(time)) } else { time.into() }
    }

    /// Refuses rows whose distance in time cannot be measured.
    pub(super) fn check_exact(&self, what: &str, input: &Relation) -> Result<()> {
        if self.is_civil() {
            Err(mixed_grids(what))
        } else if input.time == Some(Precision::Exact) {
            Ok(())
        } else {
            Err(Refusal::of(what, "Flink does not have the exact time of its input"))
        }
    }

    /// Whether rows are timed by the zone's clocks, for windows whose days may have 23 or 25 hours.
    fn is_civil(&self) -> bool {
        let follows_clocks = |node: &Node| match node.op {
            Op::Window { window: Window::Time { advance, .. }, .. } => {
                advance > Duration::from_hours(1)
            }
            _ => false,
        };
        !self.zone.is_fixed() && self.plan.nodes.iter().any(follows_clocks)
    }

    /// A view that has each key in a column, and those columns.
    fn keyed(
        &mut self,
        node: &str,
        input: &Relation,
        key: &Columns,
    ) -> Result<(String, Vec<Column>)> {
        let (mut computed, mut columns) = (Vec::new(), Vec::new());
        for (name, text) in key {
            let value = stored(self.scope(input).value(&Expr::parse(text)?)?);
            let mut value = value.key().map_err(|Refusal(reason)| Refusal::of(text, reason))?;
            if input.columns.iter().all(|column| column.value.sql != value.sql) {
                let id = format!("`$key{}`", columns.len());
                computed.push(item(&std::mem::replace(&mut value.sql, id.clone()), &id));
                check_job_size(computed.iter().map(String::len).sum())?;
            }
            columns.push(Column { name: name.clone(), value });
        }
        if computed.is_empty() {
            return Ok((input.view.clone(), columns));
        }
        let view = identifier(&format!("{node}$keyed"));
        self.create_view(&view, format!("SELECT *, {} FROM {}", computed.join(", "), input.view));
        Ok((view, columns))
    }

    fn fixed(
        &self,
        view: &str,
        input: &Relation,
        size: Duration,
        advance: Duration,
    ) -> Result<Division> {
        let (size, advance, is_civil) = (millis(size)?, millis(advance)?, self.is_civil());
        if input.time.is_none() {
            return Err(Refusal::of("window", "Flink does not have the time of its input"));
        } else if is_civil && (size % DAY_MS != 0 || advance % DAY_MS != 0) {
            return Err(mixed_grids("window"));
        } else if size < advance || size % advance != 0 && !self.is_batch {
            return Err(Refusal::of("advance", "Flink needs a size that is a multiple of it"));
        }
        let (function, mut lengths) =
            if size == advance { ("TUMBLE", vec![size]) } else { ("HOP", vec![advance, size]) };
        let offset = if is_civil { 0 } else { (-self.zone.offset_ms()).rem_euclid(advance) };
        lengths.extend((offset != 0).then_some(offset));
        let lengths = lengths.into_iter().map(interval).collect::<Vec<_>>().join(", ");
        let bound = |name: &str| if is_civil { self.zone.time_at(name) } else { name.into() };
        let mut carried: Vec<_> =
            BOUNDS.iter().zip(RAW_BOUNDS).map(|(it, id)| item(it, id)).collect();
        carried.push(item("window_time", ROWTIME));
        Ok(Division {
            from: format!("TABLE({function}(TABLE {view}, DESCRIPTOR({ROWTIME}), {lengths}))"),
            groups: ["window_start", "window_end", "window_time"].map(Into::into).into(),
            bounds: Some(BOUNDS.map(bound)),
            carried,
            together: Some(RAW_BOUNDS.map(Into::into).into()),
            time: Some(Precision::Floored),
        })
    }

    fn sessions(
        &mut self,
        node: &str,
        view: &str,
        input: &Relation,
        keys: &[String],
        gap: Duration,
    ) -> Result<Division> {
        self.check_exact("gap", input)?;
        let gap = millis(gap)?;
        let partition = match keys {
            [] => String::new(),
            _ => format!("PARTITION BY {} ", keys.join(", ")),
        };
        if self.is_batch {
            return Ok(self.numbered_sessions(node, view, &partition, &interval(gap)));
        } else if gap == 1 {
            return Err(Refusal::of("gap", "in Flink it must be above a millisecond"));
        }
        // Flink joins two events that are just one gap apart, and the engine does not.
        let arguments = format!("DESCRIPTOR({ROWTIME}), {}", interval(gap - 1));
        Ok(Division {
            from: format!(
                "TABLE(SESSION({}, {arguments}))",
                format!("TABLE {view} {partition}").trim_end()
            ),
            groups: BOUNDS.map(Into::into).into(),
            bounds: Some(["window_start".into(), format!("(window_end + {})", interval(1))]),
            ..Division::default()
        })
    }

    /// A batch job has no session windows, so this counts the gaps before each row.
    fn numbered_sessions(
        &mut self,
        node: &str,
        view: &str,
        partition: &str,
        gap: &str,
    ) -> Division {
        let (over, numbered) =
            (format!("OVER ({partition}ORDER BY {ROWTIME})"), format!("{node}$numbered"));
        let opens =
            format!("CASE WHEN LAG({ROWTIME}) {over} > {ROWTIME} - {gap} THEN 0 ELSE 1 END");
        let marked = format!("\n  SELECT *, {opens} AS `$opens` FROM {view}\n");
        let query = format!("SELECT *, SUM(`$opens`) {over} AS `$session` FROM ({marked})");
        self.create_view(&identifier(&numbered), query);
        let end = format!("(MAX({ROWTIME}) + {gap})");
        Division {
            from: identifier(&numbered),
            groups: vec!["`$session`".into()],
            carried: vec![item(&end, RAW_BOUNDS[1])],
            bounds: Some([format!("MIN({ROWTIME})"), end]),
            together: Some(vec![RAW_BOUNDS[1].into()]),
            time: None,
        }
    }
}

fn mixed_grids(what: &str) -> Refusal {
    let reason = "where the clocks change, a window that advances by over an hour must be of whole \
                  days, and so must the job's others";
    Refusal::of(what, reason).hint("a fixed offset, such as +01:00, has no such limit")
}
