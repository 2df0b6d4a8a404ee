//! Runs the binary.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

/// What a finished command left behind.
#[derive(Debug)]
pub struct Ended {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// The binary with these arguments, and with all three of its streams piped.
pub fn bfsiena(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bfsiena"));
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Runs the binary to its end in `folder`.
pub fn run(folder: impl AsRef<Path>, args: &[&str], stdin: &str) -> Ended {
    let mut child = bfsiena(args).current_dir(folder).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    let output = thread::scope(|scope| {
        // A command may end without reading its input.
        scope.spawn(move || drop(pipe.write_all(stdin.as_bytes())));
        child.wait_with_output().unwrap()
    });
    Ended {
        status: output.status.code().expect("a signal ended the command"),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

impl Ended {
    /// Checks the status, all of stdout, and that stderr holds each of `said`, or else nothing.
    #[track_caller]
    pub fn check(&self, status: i32, stdout: &[&str], said: &[&str]) {
        assert_eq!(
            (self.status, &self.stdout.lines().collect::<Vec<_>>()[..]),
            (status, stdout),
            "{}",
            self.stderr
        );
        assert_eq!(self.stderr.is_empty(), said.is_empty(), "{}", self.stderr);
        for part in said {
            assert!(self.stderr.contains(part), "{part:?} is not in:\n{}", self.stderr);
        }
    }
}
