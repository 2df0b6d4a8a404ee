//! A process for each row, so that a peer which exhausts its memory or hangs spoils no other.

use std::error::Error;
use std::io::{self, Read, Seek};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::process::{Resource, Rlimit, setrlimit};

use crate::contest::{self, Outcome, Settings};
use crate::rows::Row;

/// The time that a child has beyond its peer's building and the turns.
const GRACE: Duration = Duration::from_secs(20);

/// Runs one row. A failure of the peer is an outcome; any other, or a disagreement, is an error.
pub fn run(row: Row, settings: Settings) -> Result<Outcome, Box<dyn Error>> {
    // Files, because a pipe that filled would stop the child.
    let (mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut child = Command::new(env::current_exe()?)
        .args(["--child", &serde_json::to_string(&(row, settings))?])
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        .spawn()?;
    // quamina does much of its building in the first match, where no deadline can stop it.
    let limit = 2 * settings.build_limit + 3 * settings.rounds * settings.turn + GRACE;
    let status = reap(&mut child, limit)?;

    let [mut output, mut errors] = [String::new(), String::new()];
    for (file, text) in [(&mut stdout, &mut output), (&mut stderr, &mut errors)] {
        file.rewind()?;
        file.read_to_string(text)?;
    }
    match status {
        Some(status) if status.success() => Ok(serde_json::from_str(&output)?),
        Some(_) if errors.contains("memory allocation of") => {
            Ok(Outcome::Failed(format!("out of memory at {} GiB", settings.memory_limit_gib)))
        }
        Some(status) => Err(format!("{row}: {status}: {}", errors.trim()).into()),
        None => Ok(Outcome::Failed(format!("not finished in {} s", limit.as_secs()))),
    }
}

/// The child's side of [`run`].
pub fn serve(job: &str) -> Result<(), Box<dyn Error>> {
    let (row, settings): (Row, Settings) = serde_json::from_str(job)?;
    let bytes = settings.memory_limit_gib.saturating_mul(1 << 30);
    for (resource, limit) in [(Resource::Data, Some(bytes)), (Resource::Core, Some(0))] {
        setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    Ok(serde_json::to_writer(io::stdout(), &contest::run(row, settings)?)?)
}

/// Waits for a child to exit. After `limit` it is killed, and has no status.
fn reap(child: &mut Child, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    while start.elapsed() < limit {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(Duration::from_millis(50));
    }
    child.kill()?;
    child.wait().map(|_| None)
}
