//! Everything that is not data: messages, and a progress bar beneath them.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Prints a line in one write. Unlike `eprintln!`, it does not panic if stderr is closed.
pub fn line(text: impl Display) {
    let line = format!("{text}\n");
    let _ = above_progress(|| io::stderr().write_all(line.as_bytes()));
}

pub fn error(text: impl Display) {
    line(format_args!("error: {text}"));
}

pub fn warning(text: impl Display) {
    line(format_args!("warning: {text}"));
}

/// A bar that counts bytes. It is drawn only on a terminal.
pub fn progress(name: &str, total_bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left");
    BARS.add(ProgressBar::new(total_bytes))
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(name.to_owned())
}

/// Lines that `set_message` redraws in place. They are drawn only on a terminal.
pub fn live_text() -> ProgressBar {
    let style = ProgressStyle::with_template("{msg}");
    BARS.add(ProgressBar::no_length())
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
}

/// Takes any bar off the terminal while `write` runs.
pub fn above_progress<T>(write: impl FnOnce() -> T) -> T {
    BARS.suspend(write)
}
