//! A command in the background. Every wait is for a condition, and fails if that never comes.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Command};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::process::Ended;

/// Only a test that fails waits this long, so it can allow for a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A child process, which is killed when this is dropped.
pub struct Running {
    child: Child,
    transcript: Arc<(Mutex<Transcript>, Condvar)>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut running = Self::start_unread(command);
        running.read_stdout();
        running
    }

    /// Leaves stdout to fill up and block, until [`read_stdout`](Self::read_stdout).
    pub fn start_unread(command: &mut Command) -> Self {
        let mut running = Self { child: command.spawn().unwrap(), transcript: Arc::default() };
        let stderr = running.child.stderr.take().unwrap();
        running.record(stderr, |transcript| &mut transcript.stderr);
        running
    }

    pub fn read_stdout(&mut self) {
        let stdout = self.child.stdout.take().unwrap();
        self.record(stdout, |transcript| &mut transcript.stdout);
    }

    /// Closes a stdout that was left unread.
    pub fn close_stdout(&mut self) {
        self.child.stdout.take().unwrap();
    }

    pub fn write_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Hands stdin over, to be written from another thread.
    pub fn take_stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    pub fn close_stdin(&mut self) {
        self.child.stdin.take().unwrap();
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// The most memory that it has had resident so far.
    #[cfg(target_os = "linux")]
    pub fn peak_memory_bytes(&self) -> u64 {
        self.memory_bytes("VmHWM:")
    }

    #[cfg(target_os = "linux")]
    pub fn memory_bytes(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let size = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        size.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
    }

    #[cfg(target_os = "linux")]
    pub fn open_files(&self) -> u64 {
        std::fs::read_dir(format!("/proc/{}/fd", self.child.id())).unwrap().count() as u64
    }

    /// Waits for a line on stderr that contains `part`, and returns the first such.
    #[track_caller]
    pub fn said(&self, part: &str) -> String {
        self.wait(part, |seen| seen.stderr.iter().find(|line| line.contains(part)).cloned())
    }

    /// Waits until stdout or stderr has one of these parts, and returns all of both.
    #[track_caller]
    pub fn showed(&self, parts: &[&str]) -> String {
        self.wait(&parts.join(" or "), |seen| {
            let all = [&seen.stderr[..], &seen.stdout].concat().join("\n");
            parts.iter().any(|part| all.contains(part)).then_some(all)
        })
    }

    /// How many lines on stderr have contained `part` so far.
    pub fn times_said(&self, part: &str) -> usize {
        self.transcript.0.lock().unwrap().stderr.iter().filter(|line| line.contains(part)).count()
    }

    /// Waits until stdout has `count` lines, and returns them.
    #[track_caller]
    pub fn printed(&self, count: usize) -> Vec<String> {
        self.wait(&format!("{count} lines"), |seen| seen.stdout.get(..count).map(<[_]>::to_vec))
    }

    /// How many lines stdout has had so far.
    pub fn lines_printed(&self) -> usize {
        self.transcript.0.lock().unwrap().stdout.len()
    }

    /// Waits until `line` is the last on stdout.
    #[track_caller]
    pub fn printed_last(&self, line: &str) {
        self.wait(line, |seen| (seen.stdout.last()? == line).then_some(()));
    }

    /// Waits for the command to end by itself.
    #[track_caller]
    pub fn ended(mut self) -> Ended {
        let text = |lines: &[String]| lines.iter().flat_map(|line| [line, "\n"]).collect();
        let (stdout, stderr) = self.wait("the end", |seen| {
            (seen.open_streams == 0).then(|| (text(&seen.stdout), text(&seen.stderr)))
        });
        let status = self.child.wait().unwrap().code().expect("a signal ended the command");
        Ended { status, stdout, stderr }
    }

    /// Waits for a command that has been sent SIGKILL, and returns its stdout and stderr.
    #[track_caller]
    pub fn killed(self) -> (String, String) {
        self.wait("the end", |seen| {
            (seen.open_streams == 0).then(|| (seen.stdout.join("\n"), seen.stderr.join("\n")))
        })
    }

    /// Sends SIGTERM, and waits for the end.
    #[track_caller]
    pub fn stop(self) -> Ended {
        self.signal(Signal::TERM);
        self.ended()
    }

    fn record(
        &self,
        stream: impl Read + Send + 'static,
        lines: fn(&mut Transcript) -> &mut Vec<String>,
    ) {
        self.transcript.0.lock().unwrap().open_streams += 1;
        let shared = self.transcript.clone();
        thread::spawn(move || {
            let (transcript, changed) = &*shared;
            for line in BufReader::new(stream).lines().map_while(Result::ok) {
                lines(&mut transcript.lock().unwrap()).push(line);
                changed.notify_all();
            }
            transcript.lock().unwrap().open_streams -= 1;
            changed.notify_all();
        });
    }

    #[track_caller]
    fn wait<T>(&self, what: &str, find: impl Fn(&Transcript) -> Option<T>) -> T {
        let (transcript, changed) = &*self.transcript;
        let may_come = |seen: &mut Transcript| seen.open_streams > 0 && find(seen).is_none();
        let (seen, _) =
            changed.wait_timeout_while(transcript.lock().unwrap(), PATIENCE, may_come).unwrap();
        let Some(found) = find(&seen) else {
            let (printed, said) = (seen.stdout.len(), seen.stderr.join("\n"));
            drop(seen);
            panic!("waited in vain for {what}; {printed} lines on stdout, and on stderr:\n{said}");
        };
        found
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Default)]
struct Transcript {
    stdout: Vec<String>,
    stderr: Vec<String>,
    open_streams: usize,
}
