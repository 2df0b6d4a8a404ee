//! Tests of the real binary. They share one test binary, because linking is what takes the time.

mod bench;
mod matching;
mod process;
