//! The command line: glue between options, files, the terminal and the libraries.

mod commands;
mod exit;
mod filters;
mod input;
mod output;
mod stderr;

use std::process::ExitCode;

use clap::Parser;

/// A content-based publish/subscribe network
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    exit::report(Cli::parse().command.run())
}
