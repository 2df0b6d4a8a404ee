//! A pipeline as the user names it: a pipeline file, a file of SQL, or SQL itself.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use bfsiena_model::time;
use bfsiena_server::read_text;
use bfsiena_stream::plan::Op;
use bfsiena_stream::units::parse_size;
use bfsiena_stream::{Binding, Format, Plan};
use clap::builder::NonEmptyStringValueParser;

use super::sql::{self, SqlArgs};
use crate::exit::Stopped;
use crate::filters;

#[derive(clap::Args)]
pub struct Definition {
    /// A pipeline file, or a query in a file whose name ends in .sql
    #[arg(required_unless_present = "sql", conflicts_with = "sql")]
    file: Option<PathBuf>,

    /// A query in place of FILE; its rows are published
    #[arg(long, allow_hyphen_values = true)]
    sql: Option<String>,

    /// The pipeline's name [default: the one in the file, or else the file's own]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pipeline: Option<String>,

    /// The zone of times that name none, and of the midnight to which windows align [default: UTC]
    #[arg(long, value_name = "TZ", allow_hyphen_values = true)]
    #[arg(value_parser = |arg: &str| time::zone(arg).map(|_| arg.to_owned()))]
    time_zone: Option<String>,

    /// How times are spelt: a pattern such as '%d.%m.%Y %H:%M', or excel, days, s, ms, us or ns
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<time::Format>,

    /// The most memory that one operator may hold [default: 4GiB, or what the broker allows]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    state_limit: Option<u64>,

    #[command(flatten)]
    query: SqlArgs,
}

impl Definition {
    /// The checked plan.
    pub fn plan(self) -> Result<Plan, Stopped> {
        self.plan_on(Vec::new(), None)
    }

    /// The same, but a query reads these files and writes to this one, as far as they are given.
    pub fn plan_on(self, inputs: Vec<PathBuf>, output: Option<PathBuf>) -> Result<Plan, Stopped> {
        let prints = !inputs.is_empty() && !self.query.amends();
        let has_options = self.query != SqlArgs::default() || prints || output.is_some();
        let mut binding = Binding { files: inputs, ..self.query.binding() };
        if let Some(file) = output.or(prints.then(|| "-".into())) {
            binding.results = Op::Write { file, format: Format::JsonLines };
        }
        let mut plan = match &self.file {
            Some(path) => read(path, binding, has_options)?,
            None => sql::plan(&self.sql.unwrap_or_default(), binding)?,
        };
        plan.name = self.pipeline.unwrap_or(plan.name);
        plan.time_zone = self.time_zone.or(plan.time_zone);
        plan = plan.with_time_format(self.time_format);
        plan.state_limit = self.state_limit.or(plan.state_limit);
        plan.check().map_err(Stopped::usage)?;
        Ok(plan)
    }
}

fn read(path: &Path, binding: Binding, has_options: bool) -> Result<Plan, Stopped> {
    let refuse = |error: &dyn Display| Stopped::usage(format_args!("{}: {error}", path.display()));
    let text = read_text(path).map_err(|error| refuse(&error))?;
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sql")) {
        return Ok(Plan { name: stem, ..sql::plan(&text, binding)? });
    } else if has_options {
        return Err(refuse(&"query options go with SQL; a pipeline file sets them in its nodes"));
    }
    let plan = Plan::from_toml(&text).map_err(|error| refuse(&error))?;
    for node in &plan.nodes {
        let place = format!("{}: node `{}`", path.display(), node.name);
        node.op.conditions().into_iter().for_each(|condition| filters::warn_in(&place, condition));
    }
    Ok(if plan.name().is_empty() { Plan { name: stem, ..plan } } else { plan })
}
