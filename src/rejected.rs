//! Tells of the rows that are left out: each of the first ones, and then how many.

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::stderr;

const NAMED_ROWS: u64 = 100;

static COUNT: AtomicU64 = AtomicU64::new(0);

/// Later rows are named at each power of ten, since a pipe may have no end at which to count them.
pub fn row(place_and_cause: impl Display) {
    let count = COUNT.fetch_add(1, Relaxed) + 1;
    if count <= NAMED_ROWS {
        stderr::line(format_args!("rejected: {place_and_cause}"));
    } else if count == NAMED_ROWS + 1 {
        stderr::line("rejected: further rows, which are counted but not named");
    } else if count == 10_u64.pow(count.ilog10()) {
        stderr::line(format_args!("rejected: {count} rows so far, the last at {place_and_cause}"));
    }
}

/// Gives the count, if there were any.
pub fn sum_up() {
    match COUNT.load(Relaxed) {
        0 => {}
        1 => stderr::line("1 row rejected"),
        count => stderr::line(format_args!("{count} rows rejected")),
    }
}
