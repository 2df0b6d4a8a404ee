//! Child processes that never outlive their measurement, and what they cost.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit, setrlimit};

use super::Error;

const PATIENCE: Duration = Duration::from_secs(30);

/// The children live here, where a signal's handler can reach them. `None` once it has.
static CHILDREN: Mutex<Option<Vec<Child>>> = Mutex::new(Some(Vec::new()));

/// Ends every child and refuses new ones, for a program that is about to exit without unwinding.
pub fn end_all() {
    CHILDREN.lock().take().into_iter().flatten().for_each(end);
}

/// Lets this process, and the children that it starts from now on, open as many files as they may.
pub fn raise_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
}

/// A running program. Dropping it kills and reaps it.
pub struct Process {
    id: u32,
    log: mpsc::Receiver<String>,
}

impl Process {
    /// Starts it with its stderr captured, and its other streams closed.
    pub fn start(command: &mut Command) -> Result<Self, Error> {
        let mut children = CHILDREN.lock();
        let children = children.as_mut().ok_or_else(|| Error::Setup("interrupted".into()))?;
        let spawned =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
        let program = command.get_program().display();
        let mut child =
            spawned.map_err(|error| Error::Setup(format!("cannot start {program}: {error}")))?;
        let (id, stderr, (lines, log)) = (child.id(), child.stderr.take(), mpsc::channel());
        children.push(child);
        // Read to the end, since a full pipe would stop the child.
        thread::spawn(move || {
            let stderr = stderr.into_iter().flat_map(|stderr| BufReader::new(stderr).lines());
            stderr.map_while(Result::ok).for_each(|line| _ = lines.send(line));
        });
        Ok(Self { id, log })
    }

    /// Waits for a line on stderr that holds `marker`, and returns the word after that.
    pub fn word_after(&self, marker: &str) -> Result<String, Error> {
        let mut last = String::from("it said nothing");
        while let Ok(line) = self.log.recv_timeout(PATIENCE) {
            match line.split_once(marker).and_then(|(_, rest)| rest.split_whitespace().next()) {
                Some(word) => return Ok(word.to_owned()),
                None => last = line,
            }
        }
        Err(Error::Setup(format!("a child process did not get ready: {last}")))
    }

    /// Does `work`, and returns the time that its threads ran meanwhile, to the nanosecond. That
    /// leaves out threads that have ended, which a broker's do after seconds of rest. Needs Linux.
    pub fn cpu_time_during<T>(&self, work: impl FnOnce() -> T) -> Result<(T, Duration), Error> {
        let before_ns = self.thread_times_ns()?;
        let result = work();
        let after_ns = self.thread_times_ns()?;
        let spent = |(id, &ns): (&OsString, &u64)| ns - before_ns.get(id).unwrap_or(&0).min(&ns);
        Ok((result, Duration::from_nanos(after_ns.iter().map(spent).sum())))
    }

    fn thread_times_ns(&self) -> Result<HashMap<OsString, u64>, Error> {
        let mut times_ns = HashMap::new();
        for thread in fs::read_dir(format!("/proc/{}/task", self.id))? {
            let thread = thread?;
            // A thread may have ended since it was listed.
            let text = fs::read_to_string(thread.path().join("schedstat")).unwrap_or_default();
            times_ns.extend(first_number(&text).map(|ns| (thread.file_name(), ns)));
        }
        if times_ns.values().all(|&ns| ns == 0) {
            return Err(Error::Setup(
                "this kernel does not report the time that threads run".into(),
            ));
        }
        Ok(times_ns)
    }

    /// Its resident memory. Needs Linux.
    pub fn resident_bytes(&self) -> Result<u64, Error> {
        self.memory_bytes("VmRSS:")
    }

    /// Waits for it to end well, and returns the most memory that it was seen with. Needs Linux.
    pub fn peak_bytes_until_success(&self) -> Result<u64, Error> {
        let mut peak_bytes = 0;
        loop {
            peak_bytes = self.memory_bytes("VmHWM:").unwrap_or(peak_bytes);
            let mut children = CHILDREN.lock();
            let child = children.iter_mut().flatten().find(|child| child.id() == self.id);
            match child.ok_or_else(|| Error::Setup("interrupted".into()))?.try_wait()? {
                None => drop(children),
                Some(status) if status.success() => return Ok(peak_bytes),
                Some(status) => {
                    let last = self.log.iter().last().unwrap_or_default();
                    return Err(Error::Setup(format!(
                        "a child process ended with {status}: {last}"
                    )));
                }
            }
            thread::sleep(Duration::from_millis(5));
        }
    }

    fn memory_bytes(&self, field: &str) -> Result<u64, Error> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id))?;
        let kib = status.split_once(field).and_then(|(_, rest)| first_number(rest));
        kib.map(|kib| kib << 10).ok_or_else(|| Error::Setup("a child process has ended".into()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(children) = CHILDREN.lock().as_mut() {
            children.extract_if(.., |child| child.id() == self.id).for_each(end);
        }
    }
}

fn end(mut child: Child) {
    let _ = child.kill();
    let _ = child.wait();
}

fn first_number(text: &str) -> Option<u64> {
    text.split_whitespace().next()?.parse().ok()
}
