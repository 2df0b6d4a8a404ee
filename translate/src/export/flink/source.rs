//! Files and subscriptions as tables.

use std::path::Path;
use std::time::Duration;

use bfsiena_model::Filter;
use bfsiena_model::ast::{EnvelopeName, Expr};
use bfsiena_stream::Plan;
use bfsiena_stream::plan::{Clock, Input, Node, Op, Window};

use super::refusal::{Refusal, Result};
use super::relation::{Column, NOTHING, Precision, ROWTIME, Relation, envelope_column, item};
use super::syntax::{identifier, interval, is_quotable, millis, table};
use super::value::{Type, Value};
use super::{Translation, bounded, schema, sink, time};

const LIVE_LATENESS: Duration = Duration::from_secs(5);
const DEFAULT_SKEW: Duration = Duration::from_mins(5);
/// The time of an event that is to be left out. Flink allows no null there.
const NEVER: &str = "TIMESTAMP '0001-01-01 00:00:00.000'";
const ENVELOPE: [EnvelopeName; 4] =
    [EnvelopeName::Time, EnvelopeName::Topic, EnvelopeName::Publisher, EnvelopeName::User];

/// What a job reads of its events.
pub struct Demand {
    /// Without the filters of subscriptions: what the broker tests needs no column.
    plan: Plan,
    envelope: Vec<EnvelopeName>,
}

impl Demand {
    pub fn of(plan: &Plan) -> Self {
        let mut plan = plan.clone();
        for node in &mut plan.nodes {
            if let Op::Subscribe { filter, .. } = &mut node.op {
                *filter = None;
            }
        }
        // A name in a string or a comment costs no more than a column that nothing reads.
        let text = plan.to_toml();
        Self {
            plan,
            envelope: ENVELOPE.into_iter().filter(|it| text.contains(it.name())).collect(),
        }
    }
}

impl Translation<'_> {
    pub(super) fn source(&mut self, node: &Node) -> Result<Relation> {
        match &node.op {
            Op::Subscribe { clock, .. } | Op::Read { clock, .. } if clock.format.is_some() => {
                Err(time::formats_refusal("time_format"))
            }
            Op::Read { .. } if !self.is_batch => {
                Err(Refusal::of("read", "a job reads either files or subscriptions"))
            }
            Op::Read { clock: Clock { lateness: Some(_), .. }, .. } => {
                Err(Refusal::of("lateness", "Flink would find other events of a file late")
                    .hint("without it the answer is exact, in any order of events"))
            }
            Op::Read { files, filter, input, clock } => {
                files.iter().try_for_each(|file| check_file(file, input))?;
                let paths: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
                self.files(node, &paths, filter.as_deref(), clock)
            }
            Op::Subscribe { group: Some(_), .. } => {
                Err(Refusal::of("group", "Flink divides the events among its own tasks"))
            }
            Op::Subscribe { clock, .. } if clock.idle.is_some_and(|idle| idle != Duration::MAX) => {
                Err(Refusal::of("idle", "Flink's watermarks never follow the wall clock"))
            }
            Op::Subscribe { until: Some(_), .. } => {
                Err(Refusal::of("until", "the connector's source has no end"))
            }
            Op::Subscribe { clock, .. }
                if clock.correct_for.is_some_and(|time| !time.is_zero()) =>
            {
                Err(Refusal::of("correct_for", "Flink SQL's windows give each result once"))
            }
            Op::Subscribe { filter, since, clock, .. } => {
                let mut options = self.gateway();
                options.extend(self.subscription(filter.as_deref())?.map(|it| ("filter", it)));
                options.extend(since.map(|since| ("since", since.to_string())));
                options.extend((!self.zone.is_utc()).then(|| ("time-zone", self.zone.id.clone())));
                self.network(node, &options, clock)
            }
            op => Err(Refusal::of(op.kind(), "it is no source")),
        }
    }

    fn files(
        &mut self,
        node: &Node,
        paths: &[impl AsRef<str>],
        filter: Option<&str>,
        clock: &Clock,
    ) -> Result<Relation> {
        let physical = self.columns(node)?;
        let mut tables = Vec::new();
        for (path, number) in paths.iter().zip(1..) {
            let name = identifier(&format!("{}$file{number}", node.name));
            let options = sink::json_files(path.as_ref())?;
            self.statements.push(table(&name, &declarations(&physical), &options));
            tables.push(name);
        }
        let (mut relation, _) = Relation::select(&identifier(&node.name), physical.columns, &[]);
        let scope = self.scope(&relation);
        let mut conditions: Vec<_> =
            filter.map(|it| scope.test(it)).transpose()?.into_iter().collect();
        let time = self.event_time(&relation, clock)?;
        conditions.extend(time.iter().map(|_| format!("{ROWTIME} IS NOT NULL")));
        let timed = time.as_ref().map(|time| format!(", {}", item(&self.on_grid(time), ROWTIME)));
        let scan = |table| {
            format!("SELECT *{} FROM {}", timed.as_deref().unwrap_or(""), renamed(table, &relation))
        };
        let mut query =
            bounded(tables.iter().map(|it| Ok(scan(it))), String::len)?.join("\nUNION ALL\n");
        if !conditions.is_empty() {
            query = format!("SELECT * FROM (\n{query}\n) WHERE {}", conditions.join(" AND "));
        }
        self.create_view(&relation.view, query);
        relation.time = time.map(|_| self.precision());
        Ok(relation)
    }

    fn network(
        &mut self,
        node: &Node,
        options: &[(&str, String)],
        clock: &Clock,
    ) -> Result<Relation> {
        let mut physical = self.columns(node)?;
        physical.envelope.clone_from(&self.demand.envelope);
        let mut columns = declarations(&physical);
        for &name in &physical.envelope {
            let (Value { sql, ty }, key) = (envelope_column(name), &name.name()[1..]);
            let ty =
                if name == EnvelopeName::Time { "TIMESTAMP_LTZ(3)".into() } else { ty.to_string() };
            columns.push(format!("{sql} {ty} METADATA FROM '{key}' VIRTUAL"));
        }
        let time = self.event_time(&nameable(&physical), clock)?;
        if let Some(time) = &time {
            let skew = interval(millis(clock.skew.unwrap_or(DEFAULT_SKEW))?);
            let lateness = interval(millis(clock.lateness.unwrap_or(LIVE_LATENESS))?);
            // A time far in the future would make all honest events late.
            let latest = format!("CAST(CURRENT_ROW_TIMESTAMP() AS TIMESTAMP(3)) + {skew}");
            let on_grid = self.on_grid(time);
            columns.push(format!(
                "{ROWTIME} AS CASE WHEN {time} <= {latest} THEN {on_grid} ELSE {NEVER} END"
            ));
            columns.push(format!("WATERMARK FOR {ROWTIME} AS {ROWTIME} - {lateness}"));
            physical.time = Some(self.precision());
        }
        let name = identifier(&format!("{}$subscription", node.name));
        self.statements.push(table(&name, &columns, options));
        let (relation, _) = physical.project(&identifier(&node.name), physical.columns.clone());
        let timely = time.map_or(String::new(), |_| format!(" WHERE {ROWTIME} > {NEVER}"));
        self.create_view(
            &relation.view,
            format!("SELECT * FROM {}{timely}", renamed(&name, &relation)),
        );
        Ok(relation)
    }

    /// The attributes that the plan reads, in columns of their own names.
    fn columns(&self, node: &Node) -> Result<Relation> {
        let sample = self.options.samples.get(&node.name).unwrap_or(&self.options.sample);
        let mut attributes = schema::attributes(sample, &self.options.types)?;
        match self.demand.plan.needs(node) {
            Some(needed) => attributes.retain(|(name, _)| needed.binary_search(name).is_ok()),
            None if attributes.is_empty() => {
                let refusal = Refusal::new("whole events are needed, and no attribute is known");
                return Err(refusal.hint("give a sample, or name each attribute with `--type`"));
            }
            None => {}
        }
        let column =
            |(name, ty): (String, Type)| Column { value: Value::new(ty, identifier(&name)), name };
        Ok(Relation {
            columns: attributes.into_iter().map(column).collect(),
            ..Relation::default()
        })
    }

    /// The earliest of the clock's times that can be read.
    fn event_time(&self, relation: &Relation, clock: &Clock) -> Result<Option<String>> {
        let read = |text: &String| Ok(self.scope(relation).time(text, self.precision())?.sql);
        let times = bounded(clock.time.iter().map(read), String::len)?;
        Ok(match &times[..] {
            [] => None,
            [only] => Some(only.clone()),
            _ => Some(format!("ARRAY_MIN(ARRAY[{}])", times.join(", "))),
        })
    }

    /// Sessions and joins measure the distance between two times.
    fn precision(&self) -> Precision {
        let measures = |node: &Node| {
            matches!(node.op, Op::Join(_) | Op::Window { window: Window::Session { .. }, .. })
        };
        if self.plan.nodes.iter().any(measures) { Precision::Exact } else { Precision::Floored }
    }

    /// The filter for the broker. The engine skips its own output by a mark that Flink does not
    /// set, so here a topic tells the two apart.
    fn subscription(&self, filter: Option<&str>) -> Result<Option<String>> {
        let topic = |node: &Node| match &node.op {
            Op::Publish { topic, .. } => {
                topic.as_deref().map(|it| format!("'{}'", it.replace('\'', "''")))
            }
            _ => None,
        };
        let topics: Vec<_> = self.plan.nodes.iter().filter_map(topic).collect();
        let filter = filter.map(Expr::parse).transpose()?;
        if topics.is_empty() {
            return Ok(filter.map(|filter| filter.to_string()));
        }
        let foreign = format!("$topic IS NULL OR $topic NOT IN ({})", topics.join(", "));
        let both = filter.map_or(foreign.clone(), |filter| format!("({filter}) AND ({foreign})"));
        Ok(Some(Filter::parse(&both)?.text().into()))
    }
}

/// Flink reads only what `bfsiena match` writes.
fn check_file(file: &Path, input: &Input) -> Result<()> {
    let (path, name) = (file.display(), file.file_name().unwrap_or_default().to_string_lossy());
    let is_lines = |format: &str| ["jsonl", "ndjson"].contains(&&*format.to_lowercase());
    let extension = file.extension().unwrap_or_default().to_string_lossy();
    let has_options = *input != Input { format: input.format.clone(), ..Input::default() };
    if !is_lines(input.format.as_deref().unwrap_or(&extension)) || has_options || name == "-" {
        let reason = "it reads only files of JSON Lines, named *.jsonl, and takes no input options";
        Err(Refusal::of(&path, reason)
            .hint("convert it with `bfsiena match TRUE FILE > events.jsonl`"))
    } else if name.starts_with(['.', '_']) {
        Err(Refusal::of(&path, "it skips files whose names start with `.` or `_`"))
    } else {
        Ok(())
    }
}

fn declared(relation: &Relation) -> impl Iterator<Item = &Column> {
    relation.columns.iter().filter(|column| column.value.ty.is_declared())
}

fn declarations(table: &Relation) -> Vec<String> {
    let columns: Vec<_> =
        declared(table).map(|it| format!("{} {}", it.value, it.value.ty)).collect();
    if columns.is_empty() { vec![format!("{NOTHING} STRING")] } else { columns }
}

/// A table under the column names of its view. They go by position, since a view cannot hold
/// every name that a table can.
fn renamed(table: &str, view: &Relation) -> String {
    if declared(view).all(|column| column.value.sql == identifier(&column.name)) {
        return table.into();
    }
    let ids: Vec<_> = declared(view).map(|it| it.value.sql.clone()).chain(view.carried()).collect();
    format!("{table} AS {} ({})", view.view, ids.join(", "))
}

/// The table as a computed column sees it.
fn nameable(table: &Relation) -> Relation {
    let mut table = table.clone();
    for Column { name, value } in table.columns.iter_mut().filter(|it| !is_quotable(&it.name)) {
        let reason = "the name of a subscription's time cannot have a line break";
        value.ty = Type::Unfit(Refusal::of(name.escape_debug(), reason));
    }
    table
}
