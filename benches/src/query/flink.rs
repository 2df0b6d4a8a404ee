//! The same query on Apache Flink, in one JVM that has already run it once.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use bfsiena_load::network::{Error, Process};

use super::{EVENTS, Input, QUERY, Run, seconds};

/// Flink reads a local file on one core, so it gets the lines as a file for each. The exporter
/// wants this extension.
const PARTS: &str = "parts.jsonl";
const RESULTS: &str = "flink-results";
/// The collector with the best throughput, and about the heap of a default TaskManager.
const JVM_OPTIONS: [&str; 2] = ["-XX:+UseParallelGC", "-Xmx512m"];

/// Flink's jars, and an input that is ready for them.
pub struct Flink<'a> {
    input: &'a Input,
    class_path: OsString,
    cores: usize,
    /// Flink's version.
    pub version: String,
}

impl<'a> Flink<'a> {
    /// Where Flink is installed, by `BFSIENA_FLINK`.
    pub fn home() -> Result<PathBuf, Error> {
        let home = std::env::var_os("BFSIENA_FLINK").ok_or_else(|| {
            let message = "set BFSIENA_FLINK to the folder that holds Flink's lib/*.jar, such as \
                DIR/pyflink after `pip install --no-deps --target DIR apache-flink-libraries`";
            Error::Setup(message.into())
        })?;
        Ok(std::path::absolute(home)?)
    }

    /// Compiles the program that runs the jobs, and divides the input.
    pub fn prepare(home: &Path, input: &'a Input) -> Result<Self, Error> {
        let (folder, jars) = (input.folder.path(), home.join("lib"));
        let version_of = |jar: fs::DirEntry| {
            let name = jar.file_name().into_string().ok()?;
            Some(name.strip_prefix("flink-dist-")?.strip_suffix(".jar")?.to_owned())
        };
        let version = fs::read_dir(&jars).into_iter().flatten().flatten().find_map(version_of);
        let version = version
            .ok_or_else(|| Error::Setup(format!("{} has no flink-dist jar", jars.display())))?;
        let class_path = std::env::join_paths([&jars.join("*"), folder])
            .map_err(|error| Error::Setup(error.to_string()))?;

        fs::write(folder.join("Race.java"), include_str!("Race.java"))?;
        let mut javac = Command::new("javac");
        javac.current_dir(folder).args(["-proc:none", "-cp"]).arg(&class_path).arg("Race.java");
        Process::start(&mut javac)?.peak_bytes_until_success()?;
        let cores = std::thread::available_parallelism()?.get();
        divide(input, cores)?;
        Ok(Self { input, class_path, cores, version })
    }

    /// The script that `bfsiena pipeline export` makes of the query.
    pub fn exported(&self, program: &Path) -> Result<String, Error> {
        let mut export = Command::new(program);
        export.args(["pipeline", "export", "--format", "flink-sql", "--sql", QUERY]);
        export.args(["--input", PARTS, "--output", RESULTS]).current_dir(&self.input.folder);
        for column in ["time=time", "symbol=string", "price=float", "volume=int"] {
            export.args(["--type", column]);
        }
        let output = export.output()?;
        if !output.status.success() {
            return Err(Error::Setup(String::from_utf8_lossy(&output.stderr).trim().into()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }

    /// The script that a user of Flink would write, for the runtime mode `batch` or `streaming`.
    pub fn by_hand(&self, mode: &str) -> String {
        let folder = self.input.folder.path();
        let quoted = |name| folder.join(name).to_string_lossy().replace('\'', "''");
        let script = include_str!("by_hand.sql").replace("{mode}", mode);
        script.replace("{parts}", &quoted(PARTS)).replace("{results}", &quoted(RESULTS))
    }

    /// The time is the job's alone, and the memory that of the whole cluster. Rows have no order.
    pub fn run(&self, script: &str) -> Result<Run, Error> {
        let folder = self.input.folder.path();
        fs::write(folder.join("job.sql"), script)?;
        let mut java = Command::new("java");
        java.args(JVM_OPTIONS).arg(format!("-Djava.io.tmpdir={}", folder.display()));
        java.arg("-cp").arg(&self.class_path).current_dir(folder);
        let process =
            Process::start(java.args(["Race", "job.sql", RESULTS, &self.cores.to_string()]))?;
        let peak_bytes = process.peak_bytes_until_success()?;
        let mut rows = Vec::new();
        for part in fs::read_dir(folder.join(RESULTS))? {
            for line in fs::read_to_string(part?.path())?.lines() {
                rows.push(line.parse()?);
            }
        }
        fs::remove_dir_all(folder.join(RESULTS))?;
        Ok(Run { time: seconds(&process)?, peak_bytes, rows })
    }
}

/// Copies the lines into files of about equal size.
fn divide(input: &Input, count: usize) -> io::Result<()> {
    let parts = input.folder.path().join(PARTS);
    fs::create_dir(&parts)?;
    let mut whole = BufReader::new(File::open(input.folder.path().join(EVENTS))?);
    for number in 0..count {
        let mut part = File::create(parts.join(format!("{number}.jsonl")))?;
        io::copy(&mut whole.by_ref().take(input.bytes.div_ceil(count) as u64), &mut part)?;
        let mut rest_of_line = Vec::new();
        whole.read_until(b'\n', &mut rest_of_line)?;
        part.write_all(&rest_of_line)?;
        part.sync_all()?;
    }
    Ok(())
}
