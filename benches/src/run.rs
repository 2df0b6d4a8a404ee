//! Runs the rows of a suite, and prints their findings as one Markdown table.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use bfsiena_load::figure::count;
use bfsiena_load::network::process;
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use crate::suite::{Finding, Plan, Row, Suite};

/// By how much `--brief` divides the numbers of filters, connections and events.
const BRIEF_SHRINK: usize = 100;
const BRIEF_TURN: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Args {
    /// Measure only the row of this name, or else those whose names start like this [default: all]
    #[arg(value_name = "ROW")]
    rows: Vec<String>,

    /// The binary to measure [default: the bfsiena beside this program]
    #[arg(long, value_name = "FILE", env = "BFSIENA_BIN")]
    bfsiena: Option<PathBuf>,

    /// How many turns each contender gets
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    rounds: Option<u8>,

    /// The length of a turn
    #[arg(long, value_parser = parse_turn)]
    duration: Option<Duration>,

    /// Only check that it works: one short round, with a hundredth of the filters
    #[arg(long)]
    brief: bool,

    /// Also write the table, the figures as JSON and SVG plots into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// Why a suite did not give all its figures.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("no row is named {name}; there are {known}")]
    UnknownRow { name: String, known: String },
    #[error("cannot start {}: {cause}; build it, or name another with --bfsiena", path.display())]
    NoBinary { path: PathBuf, cause: io::Error },
    #[error("cannot write into {}: {cause}", folder.display())]
    NotSaved { folder: PathBuf, cause: io::Error },
    #[error("{} failed", count(*.0, "row"))]
    Rows(usize),
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Args {
    pub fn run(self, suite: &'static Suite) -> Result<(), Failure> {
        let rows = select(suite.rows, &self.rows)?;
        let plan = self.plan(suite)?;
        let about = about(&plan)?;
        self.save(|folder| fs::create_dir_all(folder))?;
        if cfg!(debug_assertions) {
            eprintln!("warning: this is a debug build; for true figures build with --release");
        }
        supervise(move || self.measure(suite, &rows, &plan, &about))
    }

    fn plan(&self, suite: &Suite) -> Result<Plan, Failure> {
        let program = match &self.bfsiena {
            Some(program) => program.clone(),
            None => env::current_exe()?.with_file_name("bfsiena"),
        };
        let rounds = self.rounds.unwrap_or(if self.brief { 1 } else { suite.rounds });
        let turn = |usual| self.duration.unwrap_or(if self.brief { BRIEF_TURN } else { usual });
        Ok(Plan {
            program,
            rounds: rounds.into(),
            turn: suite.turn.map_or(Duration::ZERO, turn),
            shrink: if self.brief { BRIEF_SHRINK } else { 1 },
        })
    }

    /// A row that fails does not cost the others their figures.
    fn measure(
        &self,
        suite: &Suite,
        rows: &[&Row],
        plan: &Plan,
        about: &str,
    ) -> Result<(), Failure> {
        let mut table = format!("{about}\n\n{}\n", Finding::TABLE_HEAD);
        io::stdout().write_all(table.as_bytes())?;
        let mut findings = Vec::new();
        let mut failures = 0;
        for row in rows {
            let found = (row.measure)(plan).unwrap_or_else(|error| {
                eprintln!("error: {}: {error}", row.name);
                failures += 1;
                Vec::new()
            });
            for finding in found {
                let lines = finding.table_rows() + "\n";
                io::stdout().write_all(lines.as_bytes())?;
                table += &lines;
                self.save(|folder| save_charts(folder, &finding))?;
                findings.push(finding);
            }
            let json = serde_json::json!({ "about": about, "findings": findings });
            self.save(|folder| {
                let file = folder.join(suite.name);
                fs::write(file.with_extension("json"), format!("{json:#}\n"))?;
                fs::write(file.with_extension("md"), &table)
            })?;
        }
        if failures == 0 { Ok(()) } else { Err(Failure::Rows(failures)) }
    }

    fn save(&self, write: impl FnOnce(&Path) -> io::Result<()>) -> Result<(), Failure> {
        let Some(folder) = &self.out else { return Ok(()) };
        write(folder).map_err(|cause| Failure::NotSaved { folder: folder.clone(), cause })
    }
}

fn select(all: &'static [Row], names: &[String]) -> Result<Vec<&'static Row>, Failure> {
    let selects = |name: &String, row: &Row| match all.iter().any(|row| row.name == name) {
        true => row.name == name,
        false => row.name.starts_with(name),
    };
    if let Some(name) = names.iter().find(|name| !all.iter().any(|row| selects(name, row))) {
        let known = all.iter().map(|row| row.name).collect::<Vec<_>>().join(", ");
        return Err(Failure::UnknownRow { name: name.clone(), known });
    }
    let is_named = |row: &Row| names.iter().any(|name| selects(name, row));
    Ok(all.iter().filter(|row| names.is_empty() || is_named(row)).collect())
}

/// The line above the table, which says what was measured and how.
fn about(plan: &Plan) -> Result<String, Failure> {
    let missing = |cause| Failure::NoBinary { path: plan.program.clone(), cause };
    let version = Command::new(&plan.program).arg("--version").output().map_err(missing)?.stdout;
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut about = format!(
        "{} ({}), on {}: {}",
        String::from_utf8_lossy(&version).trim(),
        plan.program.display(),
        count(cores, "core"),
        count(plan.rounds, "round"),
    );
    if !plan.turn.is_zero() {
        about += &format!(" of {:?}", plan.turn);
    }
    Ok(about)
}

/// Runs `work`, and leaves no child and no temporary file behind if a signal comes first.
fn supervise(work: impl FnOnce() -> Result<(), Failure> + Send + 'static) -> Result<(), Failure> {
    process::raise_file_limit();
    let scratch = TempDir::new()?;
    // It fails only if a folder has been set before, and this runs once.
    let _ = tempfile::env::override_temp_dir(scratch.path());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            ended = tokio::task::spawn_blocking(work) => ended.map_err(io::Error::other)?,
            _ = interrupt.recv() => Err(Failure::Interrupted),
            _ = terminate.recv() => Err(Failure::Interrupted),
        }
    });
    process::end_all();
    runtime.shutdown_background();
    outcome
}

fn save_charts(folder: &Path, finding: &Finding) -> io::Result<()> {
    finding.charts()?.into_iter().try_for_each(|(name, svg)| fs::write(folder.join(name), svg))
}

fn parse_turn(text: &str) -> Result<Duration, String> {
    let turn = humantime::parse_duration(text).ok();
    turn.filter(|turn| !turn.is_zero() && *turn <= Duration::from_hours(24))
        .ok_or_else(|| "expected a duration of up to 24h, such as 500ms".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::suite::peers;

    #[test]
    fn a_whole_name_selects_one_row_and_a_start_selects_all_that_have_it() {
        for (name, expected) in [
            ("requests-1", &["requests-1"][..]),
            ("requests", &["requests-1", "requests-100"]),
            ("pub", &["pub"]),
        ] {
            let rows = select(peers::SUITE.rows, &[name.into()]).unwrap();
            assert_eq!(Vec::from_iter(rows.iter().map(|row| row.name)), expected);
        }
    }
}
