//! The subcommands, one to a file. Each has an `Args` and a `run`.

mod bench;
mod r#match;

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    Match(r#match::Args),
    Bench(bench::Args),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Match(args) => r#match::run(args),
            Self::Bench(args) => bench::run(args),
        }
    }
}
