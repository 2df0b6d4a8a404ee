//! One query over a large file, run as a whole process by us, by DuckDB and by Flink.

mod flink;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use bfsiena_stream::Time;
use tempfile::TempDir;

pub use self::flink::Flink;
use bfsiena_load::network::{Error, Process};

const EVENTS: &str = "events.jsonl";
const QUERY: &str = "SELECT symbol, window_start, count(*) AS n, sum(volume) AS volume, \
    min(price) AS low, max(price) AS high FROM events GROUP BY symbol, TUMBLE(time, '1h')";

/// DuckDB is told the columns that it needs and their types, and its clock starts once Python has
/// loaded it.
const PEER: &str = r#"
import duckdb, sys, time
start = time.perf_counter()
duckdb.execute("""
    COPY (SELECT symbol, strftime(hour, '%Y-%m-%dT%H:%M:%SZ') AS window_start, n, volume, low, high
          FROM (SELECT symbol, time_bucket(INTERVAL 1 HOUR, time) AS hour, count(*) AS n,
                       sum(volume) AS volume, min(price) AS low, max(price) AS high
                FROM read_json('events.jsonl', format = 'newline_delimited', columns =
                     {time: 'TIMESTAMP', symbol: 'VARCHAR', price: 'DOUBLE', volume: 'BIGINT'})
                GROUP BY ALL)
          ORDER BY hour, symbol) TO 'results.jsonl' (FORMAT json)""")
print("seconds", time.perf_counter() - start, file=sys.stderr)
"#;

/// A file of trades with ten attributes, 50 a second, in 1,000 symbols.
pub struct Input {
    folder: TempDir,
    /// Its size.
    pub bytes: usize,
    /// The number of its lines.
    pub events: u64,
}

/// A Python that has the package `duckdb`.
pub struct DuckDb {
    python: PathBuf,
    /// The package's version.
    pub version: String,
}

/// One run of the query.
pub struct Run {
    /// How long it took.
    pub time: Duration,
    /// The most resident memory that was seen.
    pub peak_bytes: u64,
    /// Its results.
    pub rows: Vec<bfsiena_model::Event>,
}

impl DuckDb {
    /// The one that `BFSIENA_PYTHON` names, or else `python3`.
    pub fn find() -> Result<Self, Error> {
        let python = std::env::var_os("BFSIENA_PYTHON").unwrap_or("python3".into());
        let script = "import duckdb, sys; print('version', duckdb.__version__, file=sys.stderr)";
        let version = Process::start(Command::new(&python).args(["-c", script]))
            .and_then(|process| process.word_after("version "))
            .map_err(|error| Error::Setup(format!("this needs `pip install duckdb`: {error}")))?;
        Ok(Self { python: python.into(), version })
    }
}

impl Input {
    /// Writes at least this much into a temporary folder.
    pub fn generate(min_bytes: usize) -> Result<Self, Error> {
        let folder = tempfile::tempdir()?;
        let mut file = BufWriter::new(File::create(folder.path().join(EVENTS))?);
        let (mut rng, mut bytes, mut id) = (fastrand::Rng::with_seed(1), 0, 0_i64);
        while bytes < min_bytes {
            let time = Time::from_micros(1_767_225_600_000_000 + id * 20_000);
            let (symbol, cents, volume) =
                (rng.u32(..1_000), rng.u32(100..100_000), rng.u32(1..5_000));
            let (side, venue) = (["buy", "sell"][rng.usize(..2)], rng.u8(..12));
            let (price, account, is_odd) = (f64::from(cents) / 100.0, rng.u32(..), volume < 100);
            let line = format!(
                "{{\"id\":{id},\"time\":\"{time}\",\"symbol\":\"S{symbol:04}\",\"price\":{price:?},\
                 \"volume\":{volume},\"side\":\"{side}\",\"venue\":\"venue-{venue}\",\
                 \"account\":\"{account:08x}\",\"odd_lot\":{is_odd},\"currency\":\"SEK\"}}\n"
            );
            file.write_all(line.as_bytes())?;
            (bytes, id) = (bytes + line.len(), id + 1);
        }
        file.into_inner().map_err(|error| error.into_error())?.sync_all()?;
        Ok(Self { folder, bytes, events: id.cast_unsigned() })
    }

    /// Runs `bfsiena query`, and times the whole process.
    pub fn query(&self, program: &Path) -> Result<Run, Error> {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"exec "$0" query "$1" events.jsonl > results.jsonl"#]);
        self.run(shell.arg(program).arg(QUERY)).map(|(run, _)| run)
    }

    /// Runs DuckDB.
    pub fn query_duckdb(&self, peer: &DuckDb) -> Result<Run, Error> {
        let (run, process) = self.run(Command::new(&peer.python).args(["-c", PEER]))?;
        Ok(Run { time: seconds(&process)?, ..run })
    }

    fn run(&self, command: &mut Command) -> Result<(Run, Process), Error> {
        let start = Instant::now();
        let process = Process::start(command.current_dir(&self.folder))?;
        let (peak_bytes, time) = (process.peak_bytes_until_success()?, start.elapsed());
        let results = self.folder.path().join("results.jsonl");
        let rows: Result<_, _> = fs::read_to_string(&results)?.lines().map(str::parse).collect();
        fs::remove_file(results)?;
        Ok((Run { time, peak_bytes, rows: rows? }, process))
    }
}

/// The time that a peer says it took.
fn seconds(peer: &Process) -> Result<Duration, Error> {
    let seconds = peer.word_after("seconds ")?.parse();
    let seconds = seconds.map_err(|error| Error::Setup(format!("the peer's time: {error}")))?;
    Ok(Duration::from_secs_f64(seconds))
}
